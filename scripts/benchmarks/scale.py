"""Indexes of 1,000, 10,000 and 100,000 derived photos, each from nothing."""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cbir_dist import Index
from cbir_dist.progress import Progress

from .derived import derive, originals
from .measure import recall, table, watched
from .race import Product, race, workers

SIZES = 1_000, 10_000, 100_000


class Stopwatch(Progress):
    """Notes when the encoders have warmed up."""

    def __init__(self):
        self.encoding, self.first = False, None

    def start(self, stage, total=None):
        self.encoding = stage == "Encoding"

    def advance(self, steps):
        if self.encoding and self.first is None:
            self.first = time.perf_counter()


def build(folder: Path, sources: list[Path]) -> float | None:
    """The seconds from the first encoded batch to the end. None if learning has encoded every picture."""
    with Index(folder, progress=(watch := Stopwatch())) as index:
        index.sync(*sources)
    return watch.first and time.perf_counter() - watch.first


def run(data: Path, work: Path) -> dict:
    folders = derive(data, work / "derived", 100_000)
    strangers = [path.read_bytes() for path in originals(data)[1]]
    rows = []
    for size in SIZES:
        folder = work / f"scale-default-{size}"
        shutil.rmtree(folder, ignore_errors=True)
        sources = [work / "derived"] if size == 100_000 else folders[: size // 1000]
        with watched() as figures, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            steady = process.submit(build, folder, sources).result()
        row = figures | {"images": size}
        if size == 100_000:
            paths = [str(path) for subfolder in folders[:4] for path in sorted(subfolder.iterdir())]
            with workers() as pool:
                bare = race(pool, Product.learn("default", paths), paths)
            row["overhead"] = steady / size / (bare.seconds / bare.images) - 1
        with Index(folder) as index:
            row |= recall(index, strangers) | {"kb": index.status().bytes / size / 1000}
        rows.append(row)
    return {"rows": rows}


def tables(result: dict) -> str:
    headers = ["images", "images a second", "over the bare encoder", "peak memory", "disk an image"]
    headers += ["recall@10", "rows searched"]
    return table(
        headers,
        [
            [
                f"{r['images']:,}",
                f"{r['images'] / r['seconds']:.0f}",
                f"{r['overhead']:.0%}" if "overhead" in r else "",
                f"{r['peak_gb']:.1f} GB",
                f"{r['kb']:.1f} kB",
                f"{r['recall']:.3f}",
                f"{r['rows']:.0%}",
            ]
            for r in result["rows"]
        ],
    )
