"""Time and score searches in an index of a million derived pictures, and build it first if it is absent.

    python scripts/million.py DATA STRANGERS --work DIR

DATA holds the four photo sets, and STRANGERS photos that are unrelated to them. DIR needs 60 GB.
"""

import argparse
import statistics
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from benchmarks.derived import derive, originals
from benchmarks.measure import table

from cbir_dist import Index

QUERIES, STRANGERS = 100, 400


def saved(image):
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()


def crop(image, share, rng):
    size = np.round(np.array(image.shape[:2]) * share**0.5).astype(int)
    top, left = rng.integers(0, image.shape[:2] - size + 1)
    return image[top : top + size[0], left : left + size[1]]


def collage(images):
    tiles = [
        cv2.copyMakeBorder(cv2.resize(image, (360, 270)), *[8] * 4, cv2.BORDER_CONSTANT) for image in images
    ]
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def timed(index, queries):
    hits, times = [], []
    for query in queries:
        start = time.perf_counter()
        hits.append(index.search(query))
        times.append(1000 * (time.perf_counter() - start))
    return hits, f"{statistics.median(times):.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("strangers", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    derived, (sources, kept_out) = arguments.work / "derived", originals(arguments.data)
    with Index(arguments.work / "million") as index:
        if not index.settings.index.exists():
            derive(arguments.data, derived, 1_000_000)
            index.sync(derived)
        index.warm()
        kinds = {
            "a smaller copy": (1, lambda images: cv2.resize(images[0], None, fx=0.75, fy=0.75)),
            "a crop of a tenth": (1, lambda images: crop(images[0], 0.1, rng)),
            "a crop of a twenty-fifth": (1, lambda images: crop(images[0], 0.04, rng)),
            "a collage of four": (4, collage),
        }
        rows = []
        for name, (count, make) in kinds.items():
            chosen = rng.choice(len(sources), (QUERIES, count), replace=False).tolist()
            images = (
                [cv2.imread(str(derived / f"{n // 1000:03d}/{n}.jpg")) for n in some] for some in chosen
            )
            hits, took = timed(index, [saved(make(some)) for some in images])
            firsts = [[int(Path(hit.path).stem) for hit in found[:count]] for found in hits]
            photo = np.mean(
                [
                    np.isin(some, np.mod(first, len(sources)))
                    for some, first in zip(chosen, firsts, strict=True)
                ]
            )
            window = np.mean(list(map(np.isin, chosen, firsts, strict=True)))
            rows.append([name, took, f"{photo:.0%}", f"{window:.0%}"])
        rows.append(
            ["a photo that was kept out", timed(index, kept_out[:: len(kept_out) // QUERIES])[1], "", ""]
        )
        strangers = sorted(arguments.strangers.rglob("*.jpg"))
        hits, took = timed(index, strangers[:: len(strangers) // STRANGERS][:STRANGERS])
        rows.append(
            [
                f"unrelated: {sum(found[0].verified for found in hits)} of {len(hits)} had a verified hit",
                took,
                "",
                "",
            ]
        )
        status, memory = index.status(), psutil.Process().memory_info()
    print(table(["query", "warm search, median", "the right photo first", "its own window first"], rows))
    print(f"{status.images:,} pictures, of {status.bytes / status.images / 1000:.1f} kB each.")
    print(f"The process held {memory.rss / 1e9:.1f} GB, with {memory.shared / 1e9:.1f} GB of mapped files.")


if __name__ == "__main__":
    main()
