"""Time spent in the writer's own stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from cbir_dist import metrics


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        metrics.STAGE_SECONDS.labels(stage).inc(time.perf_counter() - start)
