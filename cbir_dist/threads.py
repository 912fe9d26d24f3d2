"""Sharing work among the cores, where most of it runs outside the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from cbir_dist.runtime import cores

A = TypeVar("A")
B = TypeVar("B")

_MOST_THREADS = 8  # Each may hold a whole picture, and more would only queue for the GIL.
_AHEAD = 4


def in_threads(action: Callable[[A], B], items: Iterable[A]) -> Generator[B, None, None]:
    """As `map`, working a few items ahead of the caller. A single item starts no thread."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        yield from map(action, first)
        return
    threads = min(cores(), _MOST_THREADS)
    running: deque[Future[B]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        try:
            for item in chain(first, rest):
                running.append(pool.submit(action, item))
                if len(running) > _AHEAD * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
