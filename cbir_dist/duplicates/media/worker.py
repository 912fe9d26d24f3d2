"""Comparing videos and documents in child processes, where a decoder's crash costs only that pair."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from cbir_dist.catalog.verdicts import ORIGINALS, VerdictCache
from cbir_dist.duplicates.pair.verdict import Verdict
from cbir_dist.duplicates.tasks import Content
from cbir_dist.errors import CbirError
from cbir_dist.progress import Progress
from cbir_dist.sources.contents import open_content
from cbir_dist.sources.locations import resolved
from cbir_dist.workers.base import Worker, WorkerDiedError, watchdog
from cbir_dist.workers.process import ProcessHandle
from cbir_dist.workers.threads import cores

type Source = tuple[str, tuple[int, int] | None] | bytes


class MediaWorker(Worker):
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def compare(self, first: Source, second: Source) -> str | None:
        """A verdict as JSON, or None for different files. Raises a CbirError if one cannot be read."""
        from cbir_dist.duplicates.media import documents, videos
        from cbir_dist.images.decode import decoding
        from cbir_dist.images.facts import format_of
        from cbir_dist.images.formats import PDF

        with watchdog(self._timeout) as alive, ExitStack() as stack:
            a, b = (
                s if isinstance(s, bytes) else stack.enter_context(open_content(resolved(s[0]), s[1]))
                for s in (first, second)
            )
            sizes = [len(file) if isinstance(file, bytes) else file.seek(0, io.SEEK_END) for file in (a, b)]
            pdfs = [file for file in (a, b) if isinstance(file, bytes) and format_of(file) is PDF]
            with decoding():
                if len(pdfs) == 2:
                    found = documents.compare((pdfs[0], pdfs[1]), sizes, alive)
                else:
                    found = None if pdfs else videos.compare((a, b), sizes, alive)
        return found.to_json() if found else None


class MediaComparer:
    """Gives verdicts from the cache, or else from the files."""

    def __init__(self, cache: VerdictCache, timeout: float, progress: Progress) -> None:
        self._cache, self._timeout, self._progress = cache, timeout, progress
        self._known = cache.verdicts()

    def verdicts(self, pairs: Sequence[tuple[Content, Content]]) -> list[Verdict | None]:
        """None for different files, and for those that cannot be read now."""
        ordered = [sorted(pair, key=lambda content: content.hash) for pair in pairs]
        keys = [(ORIGINALS, a.hash, b.hash) for a, b in ordered]
        self._reach({key: pair for key, pair in zip(keys, ordered, strict=True) if key not in self._known})
        found = [Verdict.from_json(text) if (text := self._known.get(key)) else None for key in keys]
        return [
            v and (v if a.hash <= b.hash else v.swapped()) for v, (a, b) in zip(found, pairs, strict=True)
        ]

    def _reach(self, pairs: dict[tuple[str, bytes, bytes], list[Content]]) -> None:
        if not (readable := {key: pair for key, pair in pairs.items() if all(c.source for c in pair)}):
            return
        idle: SimpleQueue[ProcessHandle] = SimpleQueue()
        workers = [ProcessHandle(MediaWorker, self._timeout) for _ in range(min(cores(), len(readable)))]
        for worker in workers:
            idle.put(worker)

        def compare(key: tuple[str, bytes, bytes]) -> None:
            worker = idle.get()
            try:
                with suppress(CbirError):
                    self._known[key] = worker.call("compare", *(c.source for c in readable[key])).result()
            except WorkerDiedError:
                workers.append(worker := ProcessHandle(MediaWorker, self._timeout))
            finally:
                idle.put(worker)

        self._progress.start("Comparing videos and documents", len(readable))
        threads = ThreadPoolExecutor(len(workers))
        try:
            for _ in threads.map(compare, readable):
                self._progress.advance(1)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.kill()
            self._cache.add_verdicts({key: self._known[key] for key in readable if key in self._known})
