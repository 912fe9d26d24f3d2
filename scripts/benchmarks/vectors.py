"""Vector search for queries from outside the index: recall, time and memory, beside stock Milvus Lite.

The rows are the fusion vectors of the index WORK/crowd. If there is none, it is made from the photo sets.
"""

import json
import os
import resource
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from cbir_dist import Index
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.entries import Entries
from cbir_dist.catalog.generations import activate_generation, add_generation
from cbir_dist.catalog.selection import Selection
from cbir_dist.catalog.status import read_status
from cbir_dist.ingest import maintenance
from cbir_dist.ingest.jobs import Encoded, Job, Outcome
from cbir_dist.ingest.plan import Plan
from cbir_dist.ingest.scheduler import BATCH_FILES
from cbir_dist.ingest.writer import Writer
from cbir_dist.layout import Layout
from cbir_dist.model.encoding import Encoding
from cbir_dist.progress import Progress
from cbir_dist.search.retrieval import VectorRetriever
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.settings import Settings
from cbir_dist.vectors.imports import DataType
from cbir_dist.vectors.store import Stores
from cbir_dist.vectors.top_k import TopK

from .derived import SETS
from .measure import median_ms, stock_milvus, table

SIZES = (None, 100_000, 1_000_000)  # None stands for the real vectors alone
OUTSIDE = "holidays811"  # this set gives the queries, and no row
SHARES = (0.0001, 0.01, 0.02, 0.1, 0.5, 1)
_QUERIES, _PEER_QUERIES = 200, 40


def run(data: Path, work: Path) -> dict:
    real, queries = photo_vectors(data, work)
    rows = [
        _in_own_process(load, real, size, work) | _in_own_process(search, queries, size, work)
        for size in SIZES
    ]
    return {"sizes": rows, "filters": filters(queries, SIZES[1], work), "peers": peers(real, queries)}


def _in_own_process(function, *arguments) -> dict:
    """So that its peak memory is its own."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


@contextmanager
def _opened(folder: Path):
    with (
        closing(open_catalog(layout := Layout(folder))) as catalog,
        closing(Stores(layout, Settings())) as stores,
    ):
        yield Snapshot.current(catalog, stores, None)


def photo_vectors(data: Path, work: Path) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the queries."""
    if not (work / "crowd").exists():
        with Index(work / "crowd") as index:
            index.sync(*(data / name for name in SETS))
    with _opened(work / "crowd") as snapshot:
        files = Entries(snapshot.catalog, snapshot.generation).by_picture(snapshot.pictures(None))
        outside = np.array([OUTSIDE in own[0].entry.path for own in files.values()])
        vectors = snapshot.features.vectors("fusion", list(files))
    return vectors[~outside], np.random.default_rng(0).permutation(vectors[outside])[:_QUERIES]


def _variations(real: np.ndarray, size: int):
    """More vectors: each is a real one plus noise, which is another with random signs, for its spectrum."""
    rng = np.random.default_rng(0)
    for _ in range(size // 10_000):
        main, noise = (real[rng.integers(len(real), size=10_000)] for _ in range(2))
        mixed = main + rng.uniform(0.4, 1, (len(main), 1)) * noise * rng.choice([-1, 1], noise.shape)
        yield from mixed / np.linalg.norm(mixed, axis=1, keepdims=True)


def load(real: np.ndarray, size: int | None, work: Path) -> dict:
    """Write an index of vectors alone, and time clustering and loading it. A finished one is kept."""
    layout = Layout(work / f"vectors-{size}")
    if (saved := work / f"vectors-{size}.json").exists():
        return json.loads(saved.read_text())
    shutil.rmtree(layout.root, ignore_errors=True)
    layout.claim()
    with closing(open_catalog(layout, write=True)) as catalog, closing(Stores(layout, Settings())) as stores:
        generation = add_generation(catalog, "{}", "vectors", False, {"fusion": real.shape[1]}, (), 0, 0)
        activate_generation(catalog, generation)
        writer, batch = Writer(catalog, Plan(catalog, Progress())), []
        for number, vector in enumerate(_variations(real, size) if size else real):
            job = Job(f"/photos/{number // 1000}/{number}.jpg", 1, "", None, None, False)
            batch.append(
                Outcome(job, os.urandom(32), Encoded(1, 1, Encoding({"fusion": vector}, b"", b"", b"")))
            )
            if len(batch) == BATCH_FILES:
                writer.record(batch, generation)
                batch = []
        writer.record(batch, generation)
        start = time.process_time()
        maintenance.publish_and_clean(catalog, stores, Progress())
        result = {"size": size or len(real), "load_cpu": time.process_time() - start, "load_gb": _peak_gb()}
        result["stated"] = read_status(catalog).recall
    saved.write_text(json.dumps(result))
    return result


def _truth(blocks, queries: np.ndarray) -> np.ndarray:
    best = TopK(len(queries), 10)
    for ids, rows in blocks:
        best.add(ids, queries @ rows.T)
    return best.result()[0]


def _measured(queries: np.ndarray, truth: np.ndarray, find) -> dict:
    recall = np.mean([np.isin(best, find(query)).mean() for query, best in zip(queries, truth, strict=False)])
    return {"ms": median_ms(find, queries), "recall": float(recall)}


def _find(retriever: VectorRetriever, query: np.ndarray, shortlist: int = 10) -> np.ndarray:
    return retriever.nearest("fusion", query[None], shortlist)[0][0][:10]


def search(queries: np.ndarray, size: int | None, work: Path) -> dict:
    with _opened(work / f"vectors-{size}") as snapshot:
        pictures = snapshot.pictures(None)
        truth = _truth(snapshot.features.blocks("fusion", pictures), queries)
        pruned, exact = (VectorRetriever(snapshot, None, exact=exact, k=10) for exact in (False, True))
        result = {"ours": _measured(queries, truth, partial(_find, pruned))}
        result["rows"] = pruned.rows_searched / (2 * len(queries) + 1) / len(pictures)
        result["shortlist"] = _measured(queries, truth, partial(_find, pruned, shortlist=100))
        result["exact"] = _measured(queries[:_PEER_QUERIES], truth, partial(_find, exact))
    return result | {"search_gb": _peak_gb()}


def filters(queries: np.ndarray, size: int, work: Path) -> list[dict]:
    """Each share is taken at random, and as the rows nearest to one row, which is more like a category."""
    rng, rows = np.random.default_rng(0), []
    with _opened(work / f"vectors-{size}") as snapshot:
        pictures = snapshot.pictures(None)
        vectors = snapshot.features.vectors("fusion", pictures)
        orders = {"random": rng.permutation(size), "alike": np.argsort(-vectors @ vectors[0])}
        for share in SHARES:
            rows.append({"share": share})
            for name, order in orders.items():
                chosen = np.sort(order[: round(share * size)])
                allowed = Selection(*[pictures[chosen]] * 3) if share < 1 else None
                find = partial(_find, VectorRetriever(snapshot, allowed, exact=False, k=10))
                rows[-1][name] = _measured(
                    queries, _truth([(pictures[chosen], vectors[chosen])], queries), find
                )
    return rows


def peers(vectors: np.ndarray, queries: np.ndarray) -> dict:
    measured = partial(
        _measured, queries[:_PEER_QUERIES], _truth([(np.arange(len(vectors)), vectors)], queries)
    )
    numpy = measured(lambda query: np.argpartition(-(vectors @ query), 10)[:10])
    return {"NumPy": numpy} | _unpartitioned(vectors, measured)


def _unpartitioned(vectors: np.ndarray, measured) -> dict:
    """FLAT, then HNSW at the least `ef` that gives recall 0.95."""
    with stock_milvus() as client:
        schema = client.create_schema()
        schema.add_field("id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=vectors.shape[1])
        client.create_collection("all", schema=schema)
        for start in range(0, len(vectors), 1000):
            block = enumerate(vectors[start : start + 1000].tolist(), start)
            client.insert("all", [{"id": id, "vector": vector} for id, vector in block])
        client.flush("all")

        def search(**params):
            settings = {"metric_type": "IP", "params": params}
            return lambda query: client.search("all", [query], limit=10, search_params=settings)[0].ids

        result = {}
        for kind, params in (("FLAT", {}), ("HNSW", {"M": 16, "efConstruction": 64})):
            index = client.prepare_index_params()
            index.add_index("vector", index_type=kind, index_name="vector", metric_type="IP", params=params)
            client.create_index("all", index)
            client.load_collection("all")
            while psutil.Process().cpu_percent(1) > 25:  # compaction goes on in the background
                pass
            for ef in (32, 64, 128, 256, 512):
                result[kind] = measured(search(ef=ef))
                if result[kind]["recall"] >= 0.95:
                    break
            client.release_collection("all")
            client.drop_index("all", "vector")
    return result


def tables(result: dict) -> str:
    def timed(figures):
        return f"{figures['ms']:.1f} ms"

    def both(figures):
        return f"{timed(figures)}, {figures['recall']:.3f}"

    headers = [
        "vectors",
        "top 10",
        "top 100",
        "`--exact`",
        "recall@10",
        "`status` says",
        "rows in its clusters",
    ]
    headers += ["memory", "clustering and loading"]
    sizes = [
        [
            f"{row['size']:,}",
            *(timed(row[name]) for name in ("ours", "shortlist", "exact")),
            f"{row['ours']['recall']:.3f}",
            f"{row['stated']:.3f}",
            f"{row['rows']:.1%}",
            f"{row['search_gb']:.1f} GB",
            f"{row['load_cpu']:.0f} CPU s, {row['load_gb']:.1f} GB",
        ]
        for row in result["sizes"]
    ]
    shares = [
        [f"{100 * row['share']:g}%", both(row["random"]), both(row["alike"])] for row in result["filters"]
    ]
    others = ", ".join(f"{name} {timed(figures)}" for name, figures in result["peers"].items())
    return "\n".join(
        [
            table(headers, sizes),
            f"The peers, on the {result['sizes'][0]['size']:,}: {others}.\n",
            table([f"allowed, of {SIZES[1]:,}", "at random: time, recall@10", "rows that are alike"], shares),
        ]
    )
