"""Latency, throughput and endurance of `cbir serve`, on a copy of the photo sets' index.

Clients are threads of this process, on the same cores as the server.
"""

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from PIL import Image

from cbir_dist import CbirError, Index, connect

from .derived import SETS, smaller_copy
from .measure import CBIR, seconds, table

WARM_UP = 20


@contextmanager
def serving(index, actors, program=CBIR):
    command = [program, "serve", "--index", index, "--port", "0", "--actors", str(actors)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = server.stdout.readline().strip()
            # No second tries: a refusal counts as a failure.
            yield server, connect(link, token=os.environ.get("CBIR_TOKEN"), retries=0), link.partition("?")[0]
        finally:
            server.terminate()


def one_by_one(calls, queries):
    for query in queries[:WARM_UP]:
        calls.search(query)
    return [1000 * seconds(calls.search, query) for query in queries]


def load(search, queries, clients, duration):
    """Each client sends its next query as soon as it has an answer."""
    turn, start = itertools.cycle(queries), time.perf_counter()

    def work(_):
        times = []
        while time.perf_counter() - start < duration:
            times.append(1000 * seconds(search, next(turn)))
        return times

    with ThreadPoolExecutor(clients) as threads:
        times = [one for some in threads.map(work, range(clients)) for one in some]
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    rate = len(times) / (time.perf_counter() - start)
    return {
        "clients": clients,
        "per_second": rate,
        "median_ms": cuts[49],
        "p95_ms": cuts[94],
        "p99_ms": cuts[98],
    }


def memory_mb(server):
    """Proportional set size, so that shared pages count once."""
    total = 0
    for process in [server, *server.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return round(total / 1e6)


def ingest(index, paths, folder, stop):
    """Keep `cbir index` adding new pictures, the lower halves of the photos, until told to stop."""
    folder.mkdir()
    added, fresh = 0, enumerate(itertools.cycle(paths))
    while not stop.is_set():
        for number, path in itertools.islice(fresh, 100):
            with Image.open(path) as image:
                half = image.convert("RGB").crop((number // len(paths), image.height // 2, *image.size))
                half.save(folder / f"{number}.jpg")
        command = ["nice", CBIR, "index", folder, "--index", index, "--json"]
        added += json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["added"]
    return added


def endure(server, client, index, paths, queries, requests):
    """Uploads and ids in turn, beside an ingest. An answer is right if the query's own file comes first."""
    known = [client.search(query)[0] for query in queries]
    assert all(hit.identical for hit in known), "the index does not hold these photos"
    outcomes, memory, stop = Counter(), [], threading.Event()

    def ask(number):
        which = number // 2 % len(queries)
        try:
            hits = client.search_id(known[which].id) if number % 2 else client.search(queries[which])
        except CbirError as error:
            return type(error).__name__
        own = {hit.id for hit in itertools.takewhile(lambda hit: hit.identical, hits)}
        return "right" if known[which].id in own and len(hits) == 10 else "wrong"

    start = time.perf_counter()
    with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(8) as threads:
        added = writer.submit(ingest, index, paths, index.with_name("new"), stop)
        try:
            for number, outcome in enumerate(threads.map(ask, range(requests)), 1):
                outcomes[outcome] += 1
                if number % max(1, requests // 10) == 0:
                    memory.append(memory_mb(server))
                if number == requests // 4:
                    children = server.children(recursive=True)
                    next(one for one in children if "ray::QueryActor" in "".join(one.cmdline())).kill()
        finally:
            stop.set()
        took = time.perf_counter() - start
    return {
        "outcomes": outcomes,
        "seconds": took,
        "ingested": added.result(),
        "memory_mb_by_tenth": memory,
    }


def run(data: Path, work: Path, photos: int = 200, duration: float = 15, requests: int = 2_000) -> dict:
    paths = [path for name in SETS for path in sorted((data / name).glob("*.jpg"))]
    random.Random(0).shuffle(paths)
    queries = [path.read_bytes() for path in paths[:photos]]
    copies = list(map(smaller_copy, paths[photos : 2 * photos]))
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        index = Path(scratch, "index")
        shutil.copytree(work / "photos-default", index, ignore=shutil.ignore_patterns("run"))
        with Index(index) as local:
            images, direct = local.status().images, one_by_one(local, copies)
        with serving(index, 1) as (_, client, _):
            served = one_by_one(client, copies)
            single = load(client.search, copies, 8, duration)
        with serving(index, 2) as (server, client, _):
            load(client.search, copies, 8, 3)  # warms both actors
            return {
                "images": images,
                "in_process_ms": statistics.median(direct),
                "served_ms": statistics.median(served),
                "added_ms": statistics.median(
                    there - here for here, there in zip(direct, served, strict=True)
                ),
                "one_actor": single,
                "two_actors": [load(client.search, copies, clients, duration) for clients in (1, 8, 64)],
                "endurance": endure(server, client, index, paths, queries, requests),
            }


def tables(result: dict) -> str:
    loads = [(1, result["one_actor"]), *((2, one) for one in result["two_actors"])]
    speed = table(
        ["actors", "clients", "queries/s", "median ms", "95% ms", "99% ms"],
        [
            [
                actors,
                one["clients"],
                *(f"{one[key]:.0f}" for key in ("per_second", "median_ms", "p95_ms", "p99_ms")),
            ]
            for actors, one in loads
        ],
    )
    gain = result["two_actors"][1]["per_second"] / result["one_actor"]["per_second"]
    long = result["endurance"]
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in long["outcomes"].items())
    checks = table(
        [f"on {result['images']:,} photos", "measured"],
        [
            ["a search in process, median", f"{result['in_process_ms']:.1f} ms"],
            ["the same through the server", f"{result['served_ms']:.1f} ms"],
            ["added by the server, median over the queries", f"{result['added_ms']:.1f} ms"],
            ["two actors against one, 8 clients", f"{gain:.2f} times"],
            [f"answers while {long['ingested']:,} photos are added and an actor is killed", outcomes],
            [
                "MB of all the server's processes, after each tenth",
                ", ".join(map(str, long["memory_mb_by_tenth"])),
            ],
        ],
    )
    return f"{speed}\n{checks}"
