"""Hands out batches of files to the encoders, bounds the work in flight, and survives their deaths."""

import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

from cbir_dist import metrics
from cbir_dist.errors import CbirError, ClusterError
from cbir_dist.images.formats import PDF, VIDEO
from cbir_dist.ingest.jobs import Decoded, FileError, Job, Outcome
from cbir_dist.model.encoding import Share
from cbir_dist.sources.contents import open_content
from cbir_dist.sources.locations import resolved
from cbir_dist.sources.names import suffix
from cbir_dist.workers.supervisor import MAX_CRASHES, Supervisor, WorkerState

BATCH_FILES = 64
BATCH_BYTES = 48 << 20
BATCHES_PER_WORKER = 3  # so that a worker has its next call while the writer commits
_LONG = {*VIDEO.extensions.split(), PDF.extensions}
_numbers = itertools.count()


def is_long(path: str) -> bool:
    """Whether it is a video or a document. One ends its batch, so that the workers share them."""
    return suffix(path) in _LONG


@dataclass(eq=False)
class _Batch:
    """A batch in flight."""

    jobs: list[Job]
    worker: WorkerState
    future: Future[Any]
    number: int
    alone: bool
    started: float = field(default_factory=time.monotonic)
    digests: list[bytes | FileError] | None = None
    wanted: list[int] = field(default_factory=list)
    same_bytes: list[tuple[Job, bytes]] = field(default_factory=list)
    """Files, of any batch, with the same bytes as a wanted one."""


class Scheduler:
    """One pass over some jobs. With a model it encodes them; without, it returns their pixels.

    `attach` gives a job the bytes that a worker cannot read for itself. `shares` says of which hashes only a
    share is to be encoded. A sample takes up to `parts` pictures of a video or a document.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        side: int,
        model: tuple[str, Any] | None,
        known: Callable[[list[bytes]], Collection[bytes]],
        file_timeout: float,
        attach: Callable[[Job], Job] = lambda job: job,
        shares: Callable[[list[bytes]], Mapping[bytes, Share]] = lambda digests: {},
        parts: int = 1,
    ) -> None:
        self._shares, self._parts = shares, parts
        self._attach = attach
        self._supervisor = supervisor
        self._side = side
        self._model = model
        self._known = known
        self._timeout = file_timeout
        self._claims: dict[bytes, _Batch] = {}
        self._queue: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._crashes: Counter[str] = Counter()
        self._unseen: set[str] = set()

    def run(self, jobs: Iterable[Job]) -> Iterator[list[Outcome]]:
        """Yields each job's outcome once, after its later parts. `known` must then include its hash."""
        jobs = iter(jobs)
        try:
            while True:
                if not self._queue:
                    self._queue.extend(itertools.islice(jobs, 8 * BATCH_FILES))
                if not (self._queue or self._suspects or self._batches()):
                    return
                self._dispatch(jobs)
                batches = self._batches()
                metrics.IN_FLIGHT.set(sum(len(batch.jobs) for batch in batches))
                wait([t.future for t in batches] + self._supervisor.starting(), 1, FIRST_COMPLETED)
                for batch in batches:
                    if batch.future.done() and batch in batch.worker.tasks and (done := self._step(batch)):
                        yield done
        finally:
            metrics.IN_FLIGHT.set(0)

    def _batches(self) -> list[_Batch]:
        return [batch for worker in self._supervisor.workers for batch in worker.tasks]

    def _dispatch(self, jobs: Iterator[Job]) -> None:
        workers = self._supervisor.ready()
        # A suspect runs by itself, so that a death names its file. A few workers stand by for that.
        standing_by = set(workers[::-1][: math.ceil(len(self._suspects) / BATCH_FILES)])
        for depth, worker in itertools.product(range(BATCHES_PER_WORKER), workers):
            if len(worker.tasks) > depth or any(batch.alone for batch in worker.tasks):
                continue
            if worker.tasks and self._queue and is_long(self._queue[0].path):  # it waits for a free worker
                continue
            if worker not in standing_by and (chosen := self._next_jobs(jobs)):
                self._send(worker, chosen, alone=False)
            elif self._suspects and not worker.tasks:
                self._send(worker, [self._suspects.popleft()], alone=True)

    def _next_jobs(self, jobs: Iterator[Job]) -> list[Job]:
        spread = len(self._supervisor.workers) * BATCHES_PER_WORKER
        self._queue.extend(itertools.islice(jobs, max(spread * BATCH_FILES - len(self._queue), 0)))
        # Batches shrink toward the end, so that the workers finish together.
        limit = min(BATCH_FILES, max(len(self._queue) // spread, 4))
        chosen: list[Job] = []
        size = 0
        while self._queue and len(chosen) < limit and size < BATCH_BYTES:
            chosen.append(self._queue.popleft())
            size += BATCH_BYTES if is_long(chosen[-1].path) else chosen[-1].size
        return chosen

    def _send(self, worker: WorkerState, jobs: list[Job], *, alone: bool) -> None:
        number = next(_numbers)
        reading = worker.call("read", number, list(map(self._attach, jobs)))
        worker.tasks.append(_Batch(jobs, worker, reading, number, alone))

    def _step(self, batch: _Batch) -> list[Outcome]:
        if batch.future.exception() is not None:
            return self._on_worker_death(batch.worker)
        reply = batch.future.result()
        for stage, seconds in reply.seconds.items():
            metrics.STAGE_SECONDS.labels(stage).inc(seconds)
        if reply.later:
            number, parts = reply.later
            batch.future, batch.started = batch.worker.call("resume", batch.number), time.monotonic()
            return [Outcome(batch.jobs[number], cast(Any, batch.digests)[number], parts)]
        return (
            self._choose(batch, reply.values) if batch.digests is None else self._finish(batch, reply.values)
        )

    def _choose(self, batch: _Batch, digests: list[bytes | FileError]) -> list[Outcome]:
        """Take the hashes of a batch, and ask its worker to decode the files whose bytes are new."""
        batch.digests = digests
        known = self._known([digest for digest in digests if isinstance(digest, bytes)])
        outcomes = []
        for number, (job, digest) in enumerate(zip(batch.jobs, digests, strict=True)):
            if isinstance(digest, FileError):
                if self._is_the_files_fault(job, digest, batch.worker):
                    outcomes.append(Outcome(job, None, digest))
            elif digest in known:
                outcomes.append(Outcome(job, digest, None))
            elif digest in self._claims:
                self._claims[digest].same_bytes.append((job, digest))
            else:
                self._claims[digest] = batch
                batch.wanted.append(number)
        if self._model is not None and batch.wanted:
            batch.worker.load_model(self._model)
        if self._model is None:
            batch.future = batch.worker.call("sample", batch.number, batch.wanted, self._side, self._parts)
        else:
            wanted = {cast(bytes, digests[number]): number for number in batch.wanted}
            shares = {wanted[digest]: share for digest, share in self._shares(list(wanted)).items()}
            batch.future = batch.worker.call("encode", batch.number, batch.wanted, self._side, shares)
        batch.started = time.monotonic()
        return outcomes

    def _finish(self, batch: _Batch, values: list[Any]) -> list[Outcome]:
        if batch.wanted:
            self._supervisor.made_progress()
        batch.worker.tasks.remove(batch)
        outcomes = [
            # Pixels arrive as views of Ray's object store, which a whole sample would fill.
            Outcome(job, digest, deepcopy(value) if isinstance(value, Decoded) else value)
            for (job, digest), value in zip(self._release(batch), values, strict=True)
        ]
        errors = {
            outcome.digest: outcome.value for outcome in outcomes if isinstance(outcome.value, FileError)
        }
        return outcomes + [Outcome(job, digest, errors.get(digest)) for job, digest in batch.same_bytes]

    def _release(self, batch: _Batch) -> list[tuple[Job, bytes]]:
        """Give up the batch's claims, and return the files that they were for."""
        digests: Any = batch.digests
        claimed = [(batch.jobs[number], digests[number]) for number in batch.wanted]
        for _, digest in claimed:
            del self._claims[digest]
        return claimed

    def _on_worker_death(self, worker: WorkerState) -> list[Outcome]:
        """Queue a failed worker's files again. Those that it was working on become suspects."""
        fatal = self._supervisor.remove(worker)
        outcomes = []
        while worker.tasks:
            batch = worker.tasks.pop()
            self._queue.extend(job for job, _ in batch.same_bytes)
            for job in batch.jobs if batch.digests is None else [job for job, _ in self._release(batch)]:
                if batch.future is not fatal:
                    self._queue.append(job)
                elif batch.alone and (error := self._blame_file(job, batch)):
                    outcomes.append(Outcome(job, None, error))
                else:
                    self._suspects.append(job)
        return outcomes

    def _blame_file(self, job: Job, batch: _Batch) -> FileError | None:
        """Count a death against the file that ran alone. Returns its error once that is certain."""
        self._crashes[job.path] += 1
        hung = time.monotonic() - max(batch.started, batch.worker.loaded) >= self._timeout
        # A node that goes silent looks like a file that hangs.
        if self._crashes[job.path] < MAX_CRASHES and (self._supervisor.backend.remote or not hung):
            return None
        what = f"took more than {self._timeout:g} s" if hung else "crashed the encoder"
        if batch.digests is None:
            return FileError(f"Reading it {what}.", "ReadError", transient=True)
        return FileError(f"Decoding it {what}.", "ImageError", transient=False)

    def _is_the_files_fault(self, job: Job, error: FileError, worker: WorkerState) -> bool:
        """Whether to record the error. A worker on another machine may only lack a mount or a key."""
        if not (self._supervisor.backend.remote and error.transient):
            return True
        try:
            with open_content(resolved(job.path), job.span):
                pass
        except CbirError:
            return True
        if job.path in self._unseen:  # once may be a transient error
            raise ClusterError(
                f"A worker on {worker.ping.result()} cannot see {job.path} ({error.reason.rstrip('.')}), "
                "though this machine can: give every node the same mounts and credentials, "
                "then run the command again."
            )
        self._unseen.add(job.path)
        self._queue.append(job)
        return False
