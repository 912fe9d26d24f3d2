"""The worker process that compares pairs. It contains whatever a stranger's file does to a decoder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from cbir_dist.catalog.engines import open_catalog
from cbir_dist.catalog.features import FeatureTables
from cbir_dist.catalog.generations import Generation
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.catalog.verdicts import ORIGINALS, VerdictKey
from cbir_dist.duplicates.pair.verdict import Verdict
from cbir_dist.duplicates.picture import StoredPicture
from cbir_dist.duplicates.tasks import FEATURES, Content, Row, Task, UnreadableError
from cbir_dist.errors import CbirError
from cbir_dist.images.frames import Original
from cbir_dist.layout import Layout
from cbir_dist.queries import Level
from cbir_dist.sources.read import read_bytes
from cbir_dist.workers.base import Worker, watchdog

_OPEN_BYTES = 256 << 20


class PairWorker(Worker):
    """Compares pairs. It reads the catalog outside the search's transaction, as features never change."""

    def __init__(self, layout: Layout, identity: int | str, generation: Generation, timeout: float) -> None:
        catalog = open_catalog(layout)
        if catalog.identity != identity:
            raise FileNotFoundError("Another index has taken the folder.")
        cv2.setNumThreads(1)
        self._features, self._timeout = FeatureTables(catalog, generation), timeout
        self._uploads = UploadTable(catalog)
        self._stored = lru_cache(2_048)(self._read)
        self._opened: dict[bytes, Original] = {}

    def screen(self, call: tuple[int, Level, np.ndarray]) -> list[float]:
        from cbir_dist.duplicates.pair.scenes import scene_distance
        from cbir_dist.duplicates.pair.screening import link_distance

        measure = scene_distance if call[1] == "scene" else link_distance
        pairs = ([self._stored(tuple(row)) for row in pair] for pair in call[2].tolist())
        return [np.nan if not (a and b) or (found := measure(a, b)) is None else found for a, b in pairs]

    def run(self, task: Task[Any]) -> tuple[dict[VerdictKey, str | None], set[int]]:
        """The verdicts that the task lacked, and the pictures that could not be read."""
        before = set(task.known)
        task.result(lambda kind, a, b: self._verdict(task, kind, a, b))
        return {key: task.known[key] for key in task.known.keys() - before}, task.unreadable

    def probe(self, item: tuple[int, Content]) -> None:
        """Decodes all of one file, to see whether that ends the process."""
        with suppress(CbirError), watchdog(self._timeout):
            for _ in self._open(item[1]).frames():
                pass

    def _verdict(self, task: Task[Any], kind: str, *numbers: int) -> Verdict | None:
        from cbir_dist.duplicates.originals.confirm import confirm
        from cbir_dist.duplicates.originals.frames import compare_frames
        from cbir_dist.duplicates.pair.scenes import same_scene
        from cbir_dist.duplicates.pair.screening import alignments, by_features, unconfirmed

        stored = [task.contents[number].stored for number in numbers]
        a, b = (x if isinstance(x, StoredPicture) else self._stored(x) for x in stored)
        if a is None or b is None:
            return None
        if kind not in (ORIGINALS, FEATURES):
            return same_scene(a, b)
        contents = [task.contents[number] for number in numbers]
        if kind == FEATURES and not (
            any(content.upload for content in contents)
            and all(content.upload or content.source for content in contents)
            and task.unreadable.isdisjoint(numbers)
        ):
            return unconfirmed(a, b)
        for alignment in alignments(a, b):
            with watchdog(4 * self._timeout):
                first, second = (self._open_for(task, number) for number in numbers)
                with _reading(task, numbers):
                    if kind == FEATURES and (found := compare_frames((first, second), alignment)):
                        return by_features(found.alignment, found.words)
                    if kind == ORIGINALS and (verdict := confirm((first, second), alignment)):
                        return verdict
        return None

    def _open_for(self, task: Task[Any], number: int) -> Original:
        with _reading(task, [number]):
            return self._open(task.contents[number])

    def _read(self, row: Row) -> StoredPicture | None:
        """None if the picture has been removed since the search began."""
        details = self._features.details(row[0])
        return StoredPicture(*row[1:], *details) if details else None

    def _open(self, content: Content) -> Original:
        if (original := self._opened.pop(content.hash, None)) is None:
            while len(self._opened) > 1 and sum(o.memory for o in self._opened.values()) > _OPEN_BYTES:
                del self._opened[next(iter(self._opened))]
            original = Original(self._bytes(content))
        self._opened[content.hash] = original
        return original

    def _bytes(self, content: Content) -> bytes:
        if content.upload and (kept := self._uploads.at(content.upload)):
            return kept[0]
        data = read_bytes(*content.source) if isinstance(content.source, tuple) else content.source or b""
        if hashlib.sha256(data).digest() != content.hash:
            raise CbirError("The file has changed.")
        return data


@contextmanager
def _reading(task: Task[Any], numbers: Sequence[int]) -> Iterator[None]:
    """Blames these pictures for a failure."""
    try:
        yield
    except CbirError, MemoryError:
        task.unreadable.update(numbers)
        raise UnreadableError from None
