"""Runs tasks, with the verdicts that are known and with workers for the rest.

A task is first run here. If it needs a new verdict, a worker runs it and returns those that it reached.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np

from cbir_dist.catalog.verdicts import VerdictCache, VerdictKey
from cbir_dist.duplicates.picture import StoredPicture
from cbir_dist.duplicates.tasks import Task
from cbir_dist.duplicates.worker import PairWorker
from cbir_dist.errors import ClusterError
from cbir_dist.progress import Progress
from cbir_dist.queries import Level
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.workers.backends import ProcessBackend
from cbir_dist.workers.base import WorkerDiedError
from cbir_dist.workers.supervisor import Supervisor
from cbir_dist.workers.threads import cores

_MOST_WORKERS = 8  # Each may hold two pictures of 64 megapixels.
_PAIRS_PER_CALL = 512
_SAVE_SECONDS = 5


class _UnknownError(Exception):
    """A verdict is needed that only a worker may reach."""


def _unknown(*pair: object) -> None:
    raise _UnknownError


class Comparer:
    """Keeps its workers until the `with` block ends. None starts unless there is work."""

    def __init__(self, snapshot: Snapshot, cache: VerdictCache, timeout: float, progress: Progress) -> None:
        catalog = snapshot.catalog
        index = catalog.layout, catalog.identity, snapshot.generation, timeout
        self._supervisor = Supervisor(ProcessBackend(min(cores(), _MOST_WORKERS), PairWorker, *index))
        self._cache, self._progress = cache, progress
        self._known: dict[bytes, dict[VerdictKey, str | None]] = {}
        for key, verdict in cache.verdicts().items():
            self._known.setdefault(key[1], {})[key] = verdict

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._supervisor.__exit__()

    def start(self) -> None:
        """Start the workers now, so that they are ready when the work is."""
        self._supervisor.ready()

    def distances(self, rows: np.ndarray, edges: np.ndarray, level: Level) -> np.ndarray:
        """For each column of `edges`, which are numbers of `rows`: the length of its link, or NaN."""
        self._progress.start("Comparing", edges.shape[1])
        distances = np.empty(edges.shape[1])
        starts = range(0, len(distances), _PAIRS_PER_CALL)
        calls = ((start, level, rows[edges[:, start : start + _PAIRS_PER_CALL].T, :4]) for start in starts)
        for (start, _, pairs), found in self._supervisor.map("screen", calls):
            distances[start : start + len(pairs)] = _unless_died(found)
            self._progress.advance(len(pairs))
        return distances

    def results[T](self, tasks: Sequence[Task[T]]) -> list[T]:
        """The result of each task, after which its `unreadable` is complete."""
        results: dict[Task[T], T] = {}
        for task in tasks:
            hashes = {content.hash for content in task.contents.values()}
            task.known = {k: v for h in hashes for k, v in self._known.get(h, {}).items() if k[2] in hashes}
            with suppress(_UnknownError):
                results[task] = task.result(_unknown)
        if waiting := sorted(set(tasks) - results.keys(), key=lambda task: -len(task.contents)):
            self._progress.start("Confirming", sum(len(task.contents) for task in waiting))
            for task in self._completed(waiting):
                results[task] = task.result(_unknown)
                self._progress.advance(len(task.contents))
        return [results[task] for task in tasks]

    def _completed[T](self, tasks: list[Task[T]]) -> Iterator[Task[T]]:
        """Yields each task once workers have reached all its verdicts, which go to the cache."""
        fresh: dict[VerdictKey, str | None] = {}
        saved = time.monotonic()
        try:
            for task, (reached, unreadable) in self._despite_crashes(tasks):
                task.known, task.unreadable = task.known | reached, unreadable
                outside = {c.hash for c in task.contents.values() if isinstance(c.stored, StoredPicture)}
                fresh |= {key: verdict for key, verdict in reached.items() if outside.isdisjoint(key[1:])}
                if fresh and time.monotonic() - saved > _SAVE_SECONDS:
                    self._cache.add_verdicts(fresh)
                    fresh, saved = {}, time.monotonic()
                yield task
        finally:
            if fresh:
                self._cache.add_verdicts(fresh)

    def _despite_crashes[T](self, tasks: list[Task[T]]) -> Iterator[tuple[Task[T], Any]]:
        """A task that kills its workers runs again without the files that do so alone, then without any."""
        for attempt in range(3):
            died: list[Task[T]] = []
            for task, answer in self._supervisor.map("run", tasks):
                if isinstance(answer, WorkerDiedError) and attempt < 2:
                    died.append(task)
                else:
                    yield task, _unless_died(answer)
            for task in (tasks := died):
                probes = () if attempt else self._supervisor.map("probe", task.contents.items())
                task.unreadable = {number for (number, _), answer in probes if answer} or set(task.contents)


def _unless_died(answer: Any) -> Any:
    if isinstance(answer, WorkerDiedError):
        raise ClusterError("The workers that compare pictures keep dying: see whether memory ran out.")
    return answer
