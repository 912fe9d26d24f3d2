"""The query actors behind one bounded queue."""

import asyncio
import hashlib
import logging
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from cachetools import TTLCache

from cbir_dist import metrics
from cbir_dist.errors import CbirError, ClusterError, ImageError, OverloadedError, TimedOutError
from cbir_dist.serve.actor import QueryActor, actor_name
from cbir_dist.serve.supervised import SupervisedWorker, WorkerHungError
from cbir_dist.settings import EMBEDDED, Settings
from cbir_dist.workers.backends import ActorHandle, Backend
from cbir_dist.workers.base import Handle, WorkerDiedError
from cbir_dist.workers.placement import nth_node
from cbir_dist.workers.ray_session import NAMESPACE

log = logging.getLogger(__name__)

_IDLE_CHECK_SECONDS = 2
_BAN_SECONDS = 60  # short, since a hang may have been the fault of a disk or of Milvus
_BUSY = "The server is busy: try again in a moment."


@dataclass
class _Job:
    method: str
    args: tuple[Any, ...]
    input_key: bytes | int | None
    """The upload, or the id of the file, that the call decodes."""
    taken: asyncio.Event = field(default_factory=asyncio.Event)
    result: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class _NamedActor(Backend):
    """One actor that Ray restarts under its name, so that handles which other programs hold stay good."""

    def __init__(self, ray: Any, kind: Any, settings: Settings, number: int) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._ray, self._settings = ray, settings
        # Unless catalog and vectors are both on servers, only this node has the index.
        anywhere = settings.catalog_uri and settings.milvus_uri not in (None, EMBEDDED)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
        for free in count(number):
            self._options = kind.options(
                name=actor_name(settings.index, free),
                namespace=NAMESPACE,
                max_restarts=-1,
                num_cpus=0,  # a head node often offers none, and an ingest may hold them all
                enable_task_events=False,  # or Ray keeps a record of each call
                **nth_node(ray, free) if anywhere else {"scheduling_strategy": here},
            )
            try:
                self.actor = self._options.remote(settings)
                return
            except ray.exceptions.ActorAlreadyExistsError:
                if not settings.catalog_uri:
                    raise ClusterError(
                        "This Ray cluster already serves this index: stop that server."
                    ) from None

    def size(self) -> int:
        return 1

    def spawn(self) -> Handle:
        # The name is free only if Ray has given the actor up, as after another program's `ray.kill`.
        with suppress(self._ray.exceptions.ActorAlreadyExistsError):
            self.actor = self._options.remote(self._settings)
        return ActorHandle(self._ray, self.actor, restarts=True)


class QueryActors:
    """Each actor takes the oldest waiting call. Use it as `async with`, on one event loop."""

    def __init__(self, ray: Any, settings: Settings, size: int, actor: type = QueryActor) -> None:
        self.size = size
        self._ray, self._settings, self._class = ray, settings, ray.remote(actor)
        self._backends: list[_NamedActor] = []
        self._workers: list[SupervisedWorker] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._queue: asyncio.Queue[_Job] = asyncio.Queue()
        self._admitted = 0
        # Thumbnails read originals, and a slow disk or bucket must not hold every actor.
        self._low_priority = asyncio.Semaphore(max(1, size - 1))
        # Inputs that killed an actor. Sent again and again, one would keep them all restarting.
        self._banned: TTLCache[bytes | int, tuple[type[CbirError], str]] = TTLCache(1024, _BAN_SECONDS)
        metrics.CALLS_IN_FLIGHT.set_function(lambda: self._admitted)
        metrics.ACTORS.labels("ready").set_function(lambda: self.ready)
        metrics.ACTORS.labels("starting").set_function(lambda: size - self.ready)

    @property
    def ready(self) -> int:
        return sum(worker.is_ready for worker in self._workers)

    async def __aenter__(self) -> Self:
        try:
            for number in range(self.size):
                self._backends.append(_NamedActor(self._ray, self._class, self._settings, number))
            self._workers = [SupervisedWorker(backend) for backend in self._backends]
            for worker in self._workers:
                await worker.started()
        except BaseException:
            await self.__aexit__()
            raise
        self._tasks = [asyncio.create_task(self._work(worker)) for worker in self._workers]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for backend in self._backends:
            self._ray.kill(backend.actor)

    async def call(
        self, method: str, *args: Any, input_key: bytes | int | None = None, low_priority: bool = False
    ) -> Any:
        """Run a method of `QueryActor` on the first free actor. Calls of low priority leave one free."""
        if input_key is not None and self._banned and (ban := self._banned.get(_hashed(input_key))):
            raise ban[0](ban[1])
        if self._admitted >= self.size + self._settings.queue_limit:
            raise OverloadedError(_BUSY)
        job = _Job(method, args, input_key)
        self._admitted += 1
        try:
            async with asyncio.timeout(self._settings.query_timeout) as queued:
                async with self._low_priority if low_priority else nullcontext():
                    self._queue.put_nowait(job)
                    await job.taken.wait()
                    queued.reschedule(None)  # from here `_run` watches the time
                    return await job.result
        except TimeoutError:
            if queued.expired():
                raise OverloadedError(_BUSY) from None
            raise
        finally:
            self._admitted -= 1
            job.result.cancel()  # `_work` skips it, if it still waits
            if not job.taken.is_set():
                job.args, job.input_key = (), None

    async def _work(self, worker: SupervisedWorker) -> None:
        """Give the queue's jobs to one actor."""
        while True:
            try:
                await worker.started()
            except CbirError as error:
                log.warning("A query actor cannot start: %s", error)
                await asyncio.sleep(_IDLE_CHECK_SECONDS)
                continue
            try:
                async with asyncio.timeout(_IDLE_CHECK_SECONDS):
                    job = await self._queue.get()
            except TimeoutError:
                # An actor that dies while idle should be noticed before a request needs it.
                with suppress(Exception):
                    await worker.run("ping", seconds=self._settings.query_timeout)
                continue
            if not job.result.done():
                job.taken.set()
                with suppress(asyncio.InvalidStateError):  # the caller has gone meanwhile
                    try:
                        job.result.set_result(await self._run(worker, job))
                    except Exception as error:
                        job.result.set_exception(error)

    async def _run(self, worker: SupervisedWorker, job: _Job) -> Any:
        seconds = self._settings.query_timeout
        error: CbirError
        try:
            return await worker.run(job.method, *job.args, seconds=seconds)
        except WorkerHungError:
            error = TimedOutError(f"The query was stopped after {seconds:g} s (CBIR_QUERY_TIMEOUT).")
        except WorkerDiedError:
            if job.input_key is None:
                raise ClusterError(
                    "Two query actors died on this query: see whether memory ran out."
                ) from None
            error = ImageError("This picture crashes the decoder: save it again in another format.")
        if job.input_key is not None:
            self._banned[_hashed(job.input_key)] = type(error), str(error)
        raise error


def _hashed(key: bytes | int) -> bytes | int:
    return hashlib.sha256(key).digest() if isinstance(key, bytes) else key
