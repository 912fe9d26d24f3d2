"""Searching on Ray actors, for postings that do not fit one machine's memory.

A shard is a range of words, so any index splits evenly into any number of them, with no file rewritten.
The actors get their lists through Ray, and need no shared disk.
"""

import hashlib
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbir_dist.errors import ClusterError
from cbir_dist.inverted.index import NEIGHBOURS, scan
from cbir_dist.inverted.mapping import release
from cbir_dist.inverted.segment import Segment
from cbir_dist.inverted.vocabulary import Probes
from cbir_dist.workers.placement import nth_node
from cbir_dist.workers.ray_session import ray_session

_ATTEMPTS = 6


class Shard:
    """An actor. It holds its words' lists of the segments that it was last asked about, by file name."""

    def __init__(self) -> None:
        self._segments: dict[str, Segment] = {}

    def load(self, name: str, segment: Segment) -> None:
        self._segments[name] = deepcopy(segment)  # or it would fill Ray's object store

    def scan(self, masks: Mapping[str, np.ndarray], probes: Probes) -> np.ndarray | list[str]:
        """The neighbours among these segments, or the names of those to `load` first."""
        self._segments = {name: segment for name, segment in self._segments.items() if name in masks}
        if missing := [name for name in masks if name not in self._segments]:
            return missing
        return scan([replace(self._segments[name], allowed=masks[name].copy()) for name in masks], probes)


class ShardActors:
    """`count` actors, which all searchers of one index folder share. Ray is joined at the first scan."""

    def __init__(self, folder: Path, count: int, address: str | None) -> None:
        self._count, self._address = count, address
        self._name = f"shard-{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:12]}-{count}"
        self._lock, self._session = threading.Lock(), ExitStack()
        self._ray: Any = None
        self._actors: dict[int, Any] = {}

    def close(self) -> None:
        self._ray, self._actors = None, {}
        self._session.close()

    def scan(self, segments: Sequence[Segment], probes: Probes) -> np.ndarray:
        """As `index.scan`, with the same result. Segments in memory are searched here."""
        stored = {segment.path.name: segment for segment in segments if segment.path}
        found = [scan([segment for segment in segments if not segment.path], probes)]
        if stored:
            found += self._ask(stored, probes)
        return np.sort(np.hstack(found))[:, :NEIGHBOURS]

    def _ask(self, stored: Mapping[str, Segment], probes: Probes) -> list[np.ndarray]:
        words = len(next(iter(stored.values())).starts) - 1
        bounds = [words * n // self._count for n in range(self._count + 1)]
        masks = {name: segment.allowed for name, segment in stored.items()}
        # Words before a shard's first wrap around, and so lie past its last.
        shifted = [probes._replace(words=probes.words - np.uint32(first)) for first in bounds[:-1]]
        ray = self._joined()
        calls = [self._actor(n).scan.remote(masks, own) for n, own in enumerate(shifted)]

        def answer(n: int, call: Any) -> np.ndarray:
            for attempt in range(_ATTEMPTS):
                try:
                    if not isinstance(found := ray.get(call), list):
                        return found
                    for name in found:
                        ray.get(self._actor(n).load.remote(name, stored[name].of_words(*bounds[n : n + 2])))
                        release(stored[name].heads)
                except ray.exceptions.RayActorError:  # An actor also ends with the searcher that started it.
                    self._actors.pop(n, None)
                    time.sleep(0.1 * 2**attempt)  # until Ray has noticed, the name gives the dead actor again
                call = self._actor(n).scan.remote(masks, shifted[n])
            raise ClusterError("A shard of the inverted index keeps dying: see whether its memory ran out.")

        return [answer(n, call) for n, call in enumerate(calls)]

    def _joined(self) -> Any:
        with self._lock:
            self._ray = self._ray or self._session.enter_context(ray_session(self._address))
            return self._ray

    def _actor(self, number: int) -> Any:
        """Find or start a shard's actor. One that we started lives only as long as we hold its handle."""
        with self._lock:
            if (actor := self._actors.get(number)) is None:
                # It claims no CPU: an ingest may hold them all.
                place = nth_node(self._ray, number)
                kind = self._ray.remote(num_cpus=0, enable_task_events=False, **place)
                options = kind(Shard).options(name=f"{self._name}-{number}", get_if_exists=True)
                actor = self._actors[number] = options.remote()
            return actor
