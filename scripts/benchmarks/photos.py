"""The four photo sets in one index, from nothing, through the CLI."""

import os
import shutil
from pathlib import Path

from cbir_dist import Index

from .derived import SETS
from .measure import cbir, recall, table, watched


def run(data: Path, work: Path) -> dict:
    queries = [path for name in SETS for path in sorted((data / name).glob("*.jpg"))][::10]
    result = {}
    for recipe in ("default", "fast"):
        folder = work / f"photos-{recipe}"
        shutil.rmtree(folder, ignore_errors=True)
        with watched() as figures:
            cbir("index", *(data / name for name in SETS), "--recipe", recipe, "--index", folder)
        with Index(folder) as index:
            images = index.status().images
            result[recipe] = figures | {
                "images": images,
                "cpu_ms": 1000 * figures["seconds"] * figures["busy"] * os.cpu_count() / images,
                "fusion": recall(index, queries),
                "lcf": recall(index, queries, "lcf"),
            }
    return result


def tables(result: dict) -> str:
    rows = {
        "seconds, start-up and learning included": lambda r: f"{r['seconds']:.1f}",
        "ms of CPU an image, all processes": lambda r: f"{r['cpu_ms']:.1f}",
        "cores busy": lambda r: f"{r['busy']:.0%}",
        "peak memory, all processes": lambda r: f"{r['peak_gb']:.2f} GB",
        "recall@10 (rows searched), fusion": lambda r: "{recall:.3f} ({rows:.0%})".format(**r["fusion"]),
        "recall@10 (rows searched), LCF": lambda r: "{recall:.3f} ({rows:.0%})".format(**r["lcf"]),
    }
    headers = [f"`cbir index`, {result['default']['images']:,} photos", *(f"`{name}`" for name in result)]
    return table(headers, [[title, *map(cell, result.values())] for title, cell in rows.items()])
