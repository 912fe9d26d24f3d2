"""This checkout beside an earlier release, whose `cbir` command the variable RELEASE names."""

import os
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import urllib3

from .derived import SETS, originals, smaller_copy
from .measure import CBIR, seconds, table
from .serving import load, serving

TOKEN = "for-the-benchmark"


def run(data: Path, work: Path) -> dict:
    programs = {"release": os.environ["RELEASE"], "this": CBIR}
    photos, strangers = originals(data)
    result: dict = {name: {} for name in programs}

    def call(name, *args, index=None, **variables):
        command = [programs[name], *map(str, args), "--index", str(index or work / f"release-{name}")]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(command, check=True, env=os.environ | variables, **quiet)

    for name in programs:
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch, "photos")).mkdir()
            for path in strangers[::6][:50]:
                shutil.copy(path, folder)
            first = partial(call, name, "search", strangers[0], "--in", folder)
            result[name]["the first `cbir search --in`, on 50 photos, with nothing compiled"] = seconds(
                first, index=f"{scratch}/first", NUMBA_CACHE_DIR=f"{scratch}/compiled"
            )
            first(index=f"{scratch}/second")  # compiles the kernels for what follows
        shutil.rmtree(work / f"release-{name}", ignore_errors=True)
        result[name]["`cbir index` of the four sets, from nothing"] = seconds(
            call, name, "index", *(data / folder for folder in SETS)
        )
        call(name, "search", photos[0])
    (copies := work / "release-copies").mkdir(exist_ok=True)
    for path in photos[::997]:
        (copies / path.name).write_bytes(smaller_copy(path))
    commands = {
        "`cbir search` with a copy, cold": [("search", copy) for copy in copies.iterdir()],
        "`cbir search` with an indexed photo, cold": [("search", photo) for photo in photos[::997]],
        "`cbir index`, nothing changed": [("index",)] * 3,
        "`cbir status`": [("status",)] * 5,
        "`cbir duplicates`": [("duplicates",)],
        "the same again": [("duplicates",)],
    }
    for title, runs in commands.items():
        times = [[seconds(call, name, *args) for name in programs] for args in runs]  # in turn
        for name, column in zip(programs, zip(*times, strict=True), strict=True):
            result[name][title] = statistics.median(column)
    uploads = {
        "copies": [smaller_copy(path) for path in photos[::33]],
        "indexed photos": [path.read_bytes() for path in photos[::33]],
    }
    for name, program in programs.items():
        with (
            patch.dict(os.environ, CBIR_TOKEN=TOKEN),
            serving(work / f"release-{name}", 2, program) as served,
        ):
            search = partial(_post, urllib3.PoolManager(maxsize=8), served[2])
            load(search, uploads["copies"], 8, 3)  # warms both actors
            for kind, queries in uploads.items():
                rate = load(search, queries, 8, 15)["per_second"]
                result[name][f"100 searches with {kind}, through the server"] = 100 / rate
    return result


def _post(pool: urllib3.PoolManager, url: str, picture: bytes) -> None:
    """Plain HTTP, which every release speaks."""
    headers = {"Authorization": f"Bearer {TOKEN}"}
    answer = pool.request("POST", f"{url.rstrip('/')}/api/search", body=picture, headers=headers)
    assert answer.status == 200, answer.data


def tables(result: dict) -> str:
    old, new = result["release"], result["this"]
    rows = [
        [title, f"{old[title]:.2f} s", f"{new[title]:.2f} s", f"{old[title] / new[title]:.2f}"]
        for title in old
    ]
    return table(["6,811 photos", "release 0.1.0", "now", "times as fast"], rows)
