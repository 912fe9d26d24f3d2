"""One index on SQLite and on PostgreSQL. BENCHMARK_CATALOG_URI must name an empty database."""

import os
import shutil
import time
from contextlib import closing
from itertools import batched

from cbir_dist import Index
from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import active_generation
from cbir_dist.images.decode import decode, thumbnail_jpeg
from cbir_dist.ingest.jobs import Encoded, Job, Outcome
from cbir_dist.ingest.plan import Plan
from cbir_dist.ingest.scheduler import BATCH_FILES
from cbir_dist.ingest.writer import Writer
from cbir_dist.progress import Progress

from .measure import median_ms, seconds, table

RECORDED = 10_000


def queries(data):
    indexed = [path.read_bytes() for path in sorted((data / "holidays811").glob("*.jpg"))[::20]]
    return {
        "a copy": [thumbnail_jpeg(file, 400) for file in indexed],
        "a crop": [decode(file, 320, (60, 60, 160, 140)).rgb for file in indexed],
        "nothing to find": [path.read_bytes() for path in sorted((data / "corel1k").glob("*.jpg"))[::25]],
    }


def pictures_a_second(layout):
    """What the writer does for each batch, with real encodings under new hashes."""
    with closing(open_catalog(layout, write=True)) as catalog:
        generation = active_generation(catalog)
        features, writer = FeatureTables(catalog, generation), Writer(catalog, Plan(catalog, Progress()))
        real = [Encoded(640, 480, features.encoding(picture)) for picture in features.live()[:500].tolist()]
        outcomes = [
            Outcome(Job(f"/photos/{n}.jpg", n, "", None, None, False), os.urandom(32), real[n % len(real)])
            for n in range(RECORDED)
        ]
        start = time.perf_counter()
        for batch in batched(outcomes, BATCH_FILES, strict=False):
            writer.known(generation, [outcome.digest for outcome in batch])
            writer.record(batch, generation)
        return RECORDED / (time.perf_counter() - start)


def run(data, work):
    shutil.rmtree(work := work / "catalogs", ignore_errors=True)
    result = {}
    with (
        Index(work / "sqlite") as sqlite,
        Index(work / "cache", catalog_uri=os.environ["BENCHMARK_CATALOG_URI"]) as postgres,
    ):
        sqlite.sync(*(data / name for name in ("holidays811", "ukbench2000", "distractors")))
        restore = seconds(postgres.restore, work / "sqlite")
        both = sqlite, postgres
        for name, some in queries(data).items():
            rounds = [[median_ms(index.search, some) for index in both] for _ in range(2)]
            result[f"a search for {name}, ms"] = list(map(min, *rounds, strict=True))
        uploads = queries(data)["nothing to find"]
        result["one `add`, ms"] = [
            median_ms(lambda file, i=i: i.add(file, str(hash(file))), uploads) for i in both
        ]
        result["encoded pictures taken in a second"] = [
            pictures_a_second(index.settings.layout) for index in both
        ]
    return {"rows": result, "restore": restore}


def tables(result):
    rows = [[name, f"{a:,.0f}", f"{b:,.0f}", f"{b / a:.2f}"] for name, (a, b) in result["rows"].items()]
    text = table(["", "SQLite", "PostgreSQL", "ratio"], rows)
    return f"{text}\nRestoring its 5,811 pictures into PostgreSQL took {result['restore']:.0f} s.\n"
