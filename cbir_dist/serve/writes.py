"""Writes to the index, and the maintenance that they make due."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from cbir_dist import metrics
from cbir_dist.client.uploads import in_batches
from cbir_dist.errors import BusyError, CbirError, ClusterError, ImageError, TimedOutError
from cbir_dist.index import Index
from cbir_dist.items import NewItem
from cbir_dist.results import AddReport, Failure, Item
from cbir_dist.serve.actors import QueryActors
from cbir_dist.serve.supervised import SupervisedWorker
from cbir_dist.settings import Settings
from cbir_dist.workers.backends import ProcessBackend
from cbir_dist.workers.base import Worker, WorkerDiedError

log = logging.getLogger(__name__)

# One call of an actor: short enough for a search to wait behind, and far below the query timeout.
_CALL_ITEMS, _CALL_BYTES = 16, 4 << 20
_IDLE_SECONDS = 60


class WriteWorker(Worker):
    """Does what needs the writer's lock, which may take any time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def call(self, method: str, *args: Any) -> Any:
        with Index(settings=self._settings, maintain=False) as index:
            return getattr(index, method)(*args)


class Writes:
    """Writes queue here, then run on the query actors. Use it as `async with`.

    An actor must answer in time, so a write that may wait for the writer's lock goes to a `WriteWorker`.
    """

    def __init__(self, index: Index, actors: QueryActors) -> None:
        self._index, self._actors = index, actors
        self._worker = SupervisedWorker(ProcessBackend(1, WriteWorker, index.settings))
        # Searches share the actors' queue, and find at most this many writes before them.
        self._actors_turn = asyncio.Semaphore(actors.size)
        self._worker_turn = asyncio.Lock()
        self._due = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._maintenance = asyncio.create_task(self._maintain())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._maintenance.cancel()
        self._worker.stop()  # the next run goes on from where it was

    async def add(self, item: NewItem) -> Item:
        return await self._write("add", [item.key], *item, upload=item.image)

    async def update(self, key: str, meta: Any) -> Item:
        return await self._write("update", [], key, meta)

    async def delete(self, key: str) -> bool:
        return await self._write("delete", [key], key)

    async def add_many(self, items: Sequence[NewItem]) -> AddReport:
        """Spread a batch over the actors. If a key comes twice, its last item stays."""
        keys = [item.key for item in items]
        if await asyncio.to_thread(self._index.write_may_wait, keys):
            return await self._in_worker("add_many", items)
        calls = in_batches(items, _CALL_ITEMS, _CALL_BYTES, lambda item: len(item.image))
        if len(set(keys)) < len(keys):
            return AddReport.total([await self._add_some(some) for some in calls])
        return AddReport.total(await asyncio.gather(*map(self._add_some, calls)))

    async def _add_some(self, items: list[NewItem]) -> AddReport:
        """A picture that kills or hangs its actor is found by trying each alone."""
        upload = items[0].image if len(items) == 1 else None
        try:
            return await self._write("add_many", [item.key for item in items], items, upload=upload)
        except (ClusterError, ImageError, TimedOutError) as error:
            if upload is not None:
                return AddReport(failures=(Failure(items[0].key, str(error)),))
        return AddReport.total([await self._add_some([item]) for item in items])

    async def _write(self, method: str, replaced: list[str], *args: Any, upload: bytes | None = None) -> Any:
        with metrics.WRITES_IN_FLIGHT.track_inprogress():
            with suppress(BusyError):
                async with self._actors_turn:
                    result, due = await self._actors.call("write", method, replaced, args, input_key=upload)
                if due:
                    self._due.set()
                return result
            return await self._in_worker(method, *args)

    async def _in_worker(self, method: str, *args: Any) -> Any:
        async with self._worker_turn:
            try:
                return await self._worker.run("call", method, *args)
            except WorkerDiedError:
                raise ClusterError("The writer died twice: see whether memory ran out.") from None
            finally:
                if method != "maintain":
                    self._due.set()

    async def _maintain(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), _IDLE_SECONDS)
            if not self._due.is_set():
                async with self._worker_turn:
                    self._worker.stop()  # which gives its memory back
                continue
            self._due.clear()
            try:
                await self._in_worker("maintain")
            except (CbirError, RuntimeError) as error:
                log.warning("Writes are stored, but the index could not be maintained. %s", error)
                await asyncio.sleep(_IDLE_SECONDS)
