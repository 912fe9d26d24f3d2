"""The worker that reads, decodes and encodes files.

A batch takes two calls. `read` returns content hashes and keeps the bytes; the driver then names the
files that it has not seen. So each file is read once, and known bytes are never decoded. The frames and
pages of a long file come back a few at a time, each lot in answer to `resume`.
"""

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from cbir_dist.errors import CbirError
from cbir_dist.images.formats import Content
from cbir_dist.ingest.jobs import Decoded, Encoded, FileError, Job, LaterParts
from cbir_dist.items import Facts
from cbir_dist.model.encoding import Share
from cbir_dist.sources.contents import digest_of, open_content
from cbir_dist.sources.locations import resolved
from cbir_dist.workers.base import Worker, watchdog

_PARTS_AT_ONCE = 32


@dataclass(frozen=True)
class Reply:
    values: list[Any]
    seconds: dict[str, float]
    """By stage."""
    later: tuple[int, LaterParts] | None = None
    """In place of the values: a file's number in its batch, and some of its parts."""


class Encoder(Worker):
    def __init__(self, file_timeout: float, device: str = "cpu") -> None:
        self._timeout, self._device = file_timeout, device
        self._held: dict[int, tuple[list[tuple[Job, Content]], ExitStack]] = {}
        self._running: dict[int, Iterator[Reply]] = {}
        self._seconds: Counter[str] = Counter()

    def load_model(self, recipe: str, arrays: dict[str, np.ndarray]) -> None:
        """Load the model and run it once, so that its own failures are not blamed on a file."""
        import cv2
        from threadpoolctl import threadpool_limits

        from cbir_dist.model.model import Model
        from cbir_dist.model.recipe import Recipe

        cv2.setNumThreads(1)
        self._model = Model.from_arrays(Recipe.from_json(recipe), arrays, self._device)
        self._model.encode([np.zeros((32, 32, 3), np.uint8)])
        threadpool_limits(1)

    def read(self, batch: int, jobs: list[Job]) -> Reply:
        """A hash or a FileError for each job."""
        held, open_files = self._held[batch] = [], ExitStack()
        values: list[bytes | FileError] = []
        for job in jobs:
            content: Content = b""
            try:
                with self._stage("read") as alive, ExitStack() as opening:
                    if (content := job.data) is None:  # type: ignore[assignment]
                        content = opening.enter_context(open_content(resolved(job.path), job.span))
                    values.append(job.digest or digest_of(content, alive))
                    open_files.push(opening.pop_all())
            except CbirError as error:
                values.append(FileError.of(error))
            held.append((job, content))
        return self._reply(values)

    def sample(self, batch: int, wanted: list[int], side: int, parts: int) -> Reply:
        """A Decoded or a FileError for each wanted file of the batch, with up to so many of its parts."""
        held, open_files = self._held.pop(batch)
        with open_files:
            return self._reply([self._decoded(*held[number], side, parts) for number in wanted])

    def encode(self, batch: int, wanted: list[int], side: int, shares: Mapping[int, Share]) -> Reply:
        """An Encoded or a FileError for each wanted file. Of those in `shares`, only that share is made."""
        self._running[batch] = self._encoding(batch, wanted, side, shares)
        return self.resume(batch)

    def resume(self, batch: int) -> Reply:
        if (reply := next(self._running[batch])).later is None:
            del self._running[batch]
        return reply

    def _encoding(
        self, batch: int, wanted: list[int], side: int, shares: Mapping[int, Share]
    ) -> Iterator[Reply]:
        held, open_files = self._held.pop(batch)
        with open_files:
            values: dict[int, Any] = {number: self._decoded(*held[number], side, 0) for number in wanted}
            for share in {shares.get(number) for number in wanted}:
                still = [
                    n for n, value in values.items() if isinstance(value, Decoded) and shares.get(n) == share
                ]
                encodings = self._encode([values[n].rgb for n in still], share)
                values |= {
                    n: values[n].encoded(encoding) for n, encoding in zip(still, encodings, strict=True)
                }
            for number in [number for number in wanted if values[number] is None]:
                try:
                    values[number] = yield from self._parts(number, held[number][1], side, shares.get(number))
                except CbirError as error:
                    values[number] = FileError.of(error)
        yield self._reply([values[number] for number in wanted])

    def _decoded(self, job: Job, content: Content, side: int, sampled: int) -> Decoded | FileError | None:
        """None for a file with parts, if none is to be sampled. An upload is one picture."""
        from cbir_dist.images import parts

        try:
            with self._stage("decode") as alive:
                if isinstance(content, bytes) and (job.data is not None or not parts.has_parts(content)):
                    return decode_file(content, side, keep=job.data is not None and not job.current)
                if not sampled:
                    return None
                with closing(parts.parts(content, side, alive, quick=True)) as found:
                    first, *rest = islice(found, sampled)
                return Decoded(first.rgb, first.width, first.height, Facts(), None, [p.rgb for p in rest])
        except CbirError as error:
            return FileError.of(error)

    def _parts(
        self, number: int, content: Content, side: int, share: Share | None
    ) -> Generator[Reply, None, Encoded]:
        """Yield the later parts of a file, and return the first, with which it counts as encoded."""
        from cbir_dist.images.facts import facts_of
        from cbir_dist.images.parts import parts

        facts, first = facts_of(content) if isinstance(content, bytes) else Facts("video"), None
        with self._stage("decode") as alive:
            found = parts(content, side, alive)
        with closing(found):
            while True:
                with self._stage("decode"):
                    some = list(islice(found, _PARTS_AT_ONCE))
                pairs = zip(some, self._encode([part.rgb for part in some], share), strict=True)
                encoded = [
                    Encoded(p.width, p.height, encoding, facts, None, p.place) for p, encoding in pairs
                ]
                first = first or encoded.pop(0)
                if encoded:
                    yield replace(self._reply([]), later=(number, LaterParts(first, encoded)))
                if len(some) < _PARTS_AT_ONCE:
                    return first

    def _encode(self, images: list[np.ndarray], share: Share | None) -> list[Any]:
        with self._stage("encode", len(images) + 1):
            return self._model.encode(images, share) if images else []

    @contextmanager
    def _stage(self, name: str, files: int = 1) -> Iterator[Callable[[], None]]:
        """Time a block, under the watchdog."""
        start = time.perf_counter()
        try:
            with watchdog(files * self._timeout) as alive:
                yield alive
        finally:
            self._seconds[name] += time.perf_counter() - start  # type: ignore[assignment]

    def _reply(self, values: list[Any]) -> Reply:
        seconds, self._seconds = self._seconds, Counter()
        return Reply(values, dict(seconds))


def decode_file(data: bytes, side: int, *, keep: bool) -> Decoded:
    """A file's pixels and facts. With `keep`, also the copy that an index keeps of an upload."""
    from cbir_dist.images.decode import decode
    from cbir_dist.images.facts import facts_of
    from cbir_dist.images.reduced import decode_and_reduce

    image, jpeg = decode_and_reduce(data, side) if keep else (decode(data, side), None)
    return Decoded(image.rgb, image.width, image.height, facts_of(data), jpeg)
