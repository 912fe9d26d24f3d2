"""Benchmark the product beside its peers, and write the tables and the plot of docs/benchmarks.md.

    python scripts/benchmark.py DATA --work DIR

DATA holds corel1k, holidays811, ukbench2000 and distractors. DIR needs 20 GB. The peers
and the networks need torch, torchvision and transformers.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cbir_dist.workers.base import KEEP_HEAP

PARTS = (
    "release",
    "peers",
    "encoding",
    "photos",
    "serving",
    "writes",
    "scale",
    "commands",
    "items",
    "vectors",
    "audit",
    "networks",
    "catalogs",
)
DOCS = Path(__file__).parent.parent / "docs"


def module(part):
    return importlib.import_module(f"benchmarks.{part}")


def run_part(part, data, work):
    return module(part).run(data, work)


def write_docs(work):
    page = DOCS / "benchmarks.md"
    text = page.read_text()
    for part in PARTS:
        if (saved := work / f"{part}.json").exists():
            result = json.loads(saved.read_text())
            block = f"<!-- {part} -->\n{module(part).tables(result).strip()}\n<!-- /{part} -->"
            text = re.sub(
                f"<!-- {part} -->.*<!-- /{part} -->", lambda _, block=block: block, text, flags=re.S
            )
            if part == "peers":
                module(part).plot(result, DOCS / "images" / "accuracy-speed.png")
    page.write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="for indexes, derived photos and results")
    parser.add_argument(
        "--only", nargs="*", choices=PARTS, default=PARTS, help="a part needs those before it"
    )
    arguments = parser.parse_args()
    data, work = arguments.data.resolve(), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    # Where these are set they slow NumPy. Each part runs in a new process, which starts without them.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    os.environ.update(KEEP_HEAP)  # the product's workers have it, so every peer and baseline gets it too
    for part in arguments.only:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = process.submit(run_part, part, data, work).result()
        (work / f"{part}.json").write_text(json.dumps(result, indent=1))
        print(module(part).tables(result), flush=True)
    write_docs(work)


if __name__ == "__main__":
    main()
