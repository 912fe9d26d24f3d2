"""Writes over HTTP, beside `cbir index` on the same photos and from the same index."""

import os
import shutil
import statistics
from unittest.mock import patch

from .measure import cbir, seconds, table
from .serving import serving

TOKEN = "for-the-benchmark"
WARM_UP = 10


def photos(folder):
    return sorted(folder.rglob("*.jpg"))


def over_http(index, batch, singles):
    """Seconds until a batch is acknowledged, and then the milliseconds of each single `add`."""
    with (
        patch.dict(os.environ, CBIR_TOKEN=TOKEN, CBIR_WRITE_TOKEN=TOKEN),
        serving(index, os.process_cpu_count()) as (_, client, _),
    ):
        times = [1000 * seconds(client.add, path.read_bytes(), path.name, {"n": 1}) for path in singles]
        took = seconds(client.add_many, ((path, str(path), {"n": 2}) for path in batch))
        assert sum(1 for _ in client.items("n=2")) == len(batch)
    return took, times[WARM_UP:]


def run(data, work):
    shutil.rmtree(work := work / "writes", ignore_errors=True)
    work.mkdir()
    new, result = photos(data / "ukbench2000"), {}
    singles = photos(data / "holidays811")[: 100 + WARM_UP]
    cbir("index", data / "distractors", "--index", work / "base")
    for start in ("3,000 photos", "nothing"):
        for copy in ("command", "server"):
            shutil.rmtree(work / copy, ignore_errors=True)
            if start != "nothing":
                shutil.copytree(work / "base", work / copy, ignore=shutil.ignore_patterns("run"))
        command = seconds(cbir, "index", data / "ukbench2000", "--index", work / "command")
        server, times = over_http(work / "server", new, singles if start != "nothing" else [])
        result[start] = {"command": len(new) / command, "server": len(new) / server, "add_ms": times}
    return result


def tables(result):
    rows = [
        [start, f"{r['command']:.0f}", f"{r['server']:.0f}", f"{r['server'] / r['command']:.0%}"]
        for start, r in result.items()
    ]
    cuts = statistics.quantiles(result["3,000 photos"]["add_ms"], n=100)
    return (
        table(["2,000 photos added to", "`cbir index`, a second", "`add_many` over HTTP", "ratio"], rows)
        + f"\nOne `add` over HTTP takes {cuts[49]:.0f} ms (median), and {cuts[94]:.0f} ms (95%).\n"
    )
