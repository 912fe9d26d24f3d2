"""Timing commands and calls, and writing tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from cbir_dist.queries import Options

CBIR = str(Path(sys.executable).with_name("cbir"))


@contextmanager
def watched():
    """Yields a dict that ends up with the block's seconds, its peak memory and how busy the cores were.

    Memory is the proportional set size of the child processes, so that shared pages count once.
    """
    figures, done = {"peak_gb": 0.0}, threading.Event()

    def sample():
        while not done.wait(1):
            total = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            figures["peak_gb"] = max(figures["peak_gb"], total / 1e9)

    sampler = threading.Thread(target=sample)
    psutil.cpu_percent()
    start = time.perf_counter()
    sampler.start()
    try:
        yield figures
    finally:
        figures |= {"seconds": time.perf_counter() - start, "busy": psutil.cpu_percent() / 100}
        done.set()
        sampler.join()


@contextmanager
def stock_milvus():
    """A client of an empty Milvus Lite as its makers ship it, on a private socket."""
    from milvus_lite.adapter.grpc.server import start_server_in_thread

    from cbir_dist.vectors.imports import MilvusClient

    with tempfile.TemporaryDirectory() as folder:
        server, database, _ = start_server_in_thread(f"{folder}/data", f"unix:{folder}/s", 1)
        quiet = {"grpc.keepalive_time_ms": 2**31 - 1}  # Lite hangs up on pings
        try:
            with closing(MilvusClient(f"unix:{folder}/s:1", dedicated=True, grpc_options=quiet)) as client:
                yield client
        finally:
            server.stop(0).wait()
            database.close()


def cbir(*args, env=None) -> str:
    command = [CBIR, *map(str, args)]
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=os.environ | (env or {})
    ).stdout


def seconds(call, *args, **options) -> float:
    start = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - start


def median_ms(call, inputs) -> float:
    call(inputs[0])
    return 1000 * statistics.median(seconds(call, value) for value in inputs)


def recall(index, queries, by: str = "fusion") -> dict:
    """Of the exact top 10, without the geometric check. An indexed query is left out of its own answer."""
    pruned, exact = (index.answer(queries, Options(10, by, exact, verify=False)) for exact in (False, True))
    shares = []
    for found, truth in zip(pruned, exact, strict=True):
        wanted = {hit.path for hit in truth.hits if not hit.identical}
        shares.append(len(wanted & {hit.path for hit in found.hits}) / len(wanted))
    rows = statistics.mean(a.rows_searched for a in pruned) / exact[0].rows_searched
    return {"recall": statistics.mean(shares), "rows": rows}


def table(headers, rows) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
