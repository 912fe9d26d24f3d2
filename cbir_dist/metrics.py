"""Prometheus metrics of `index` and `serve`. docs/monitoring.md describes each.

Actors send their counts back with their results, and the writer or the server records them here.
So one process holds the totals, and they outlive any actor. No label holds a path or user text.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    start_http_server,
)

from cbir_dist.errors import UsageError

# A registry of our own keeps these out of the metrics of a program that imports us.
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, text: str, label: str, values: str) -> Counter:
    """Each series starts at 0, or Prometheus would miss its first increase."""
    counter = Counter(name, text, [label], registry=REGISTRY)
    for value in values.split():
        counter.labels(value)
    return counter


IMAGES = _counter(
    "cbir_images", "Files seen by indexing.", "outcome", "added updated moved missing unchanged failed"
)
STAGE_SECONDS = _counter(
    "cbir_stage_seconds",
    "Time spent in each stage of indexing, summed over the workers.",
    "stage",
    "scan learn read decode encode write cluster load",
)
IN_FLIGHT = Gauge("cbir_images_in_flight", "Files handed to encoders and not yet written.", registry=REGISTRY)
ERRORS = _counter(
    "cbir_errors",
    "Errors, by their class.",
    "kind",
    "ImageError ReadError StorageError ClusterError OverloadedError InternalError",
)
INDEX_IMAGES = Gauge("cbir_index_images", "Pictures that can be found.", registry=REGISTRY)
INDEX_BYTES = Gauge("cbir_index_bytes", "Size of the index on disk.", registry=REGISTRY)

REQUESTS = Counter("cbir_requests", "HTTP requests answered.", ["route", "status"], registry=REGISTRY)
QUERY_SECONDS = Histogram(
    "cbir_query_seconds",
    "Time to answer a query, its wait for an actor included.",
    ["query"],
    buckets=(0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30),
    registry=REGISTRY,
)
CLUSTERS_SEARCHED = Counter("cbir_clusters_searched", "Clusters that queries searched.", registry=REGISTRY)
ROWS_SEARCHED = Counter("cbir_rows_searched", "Rows that queries were compared with.", registry=REGISTRY)
ACTORS = Gauge("cbir_actors", "Query actors.", ["state"], registry=REGISTRY)
ACTOR_RESTARTS = Counter("cbir_actor_restarts", "Actors replaced after a crash or a hang.", registry=REGISTRY)
CALLS_IN_FLIGHT = Gauge(
    "cbir_queries_in_flight", "Calls that run on an actor or wait for one.", registry=REGISTRY
)
WRITES_IN_FLIGHT = Gauge("cbir_writes_in_flight", "Writes that run or wait their turn.", registry=REGISTRY)
LAG = Gauge(
    "cbir_index_lag", "Changes that a derived index has yet to take in.", ["index"], registry=REGISTRY
)
CATALOG_UP = Gauge("cbir_catalog_up", "Whether the catalog answered at the last scrape.", registry=REGISTRY)
CATALOG_UP.set(1)  # `cbir index` ends if it does not
CATALOG_SECONDS = Gauge("cbir_catalog_seconds", "Time that the catalog took for that.", registry=REGISTRY)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Add the time that the block takes to a stage of indexing."""
    start = time.perf_counter()
    try:
        yield
    finally:
        STAGE_SECONDS.labels(stage).inc(time.perf_counter() - start)


@contextmanager
def exporting(host: str, port: int | None) -> Iterator[None]:
    """Serve `/metrics` from a thread while the block runs. With no port, do nothing."""
    if port is None:
        yield
        return
    try:
        server, thread = start_http_server(port, host, REGISTRY)
    except OSError as error:
        raise UsageError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. Choose another --metrics-port."
        ) from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
