"""Where workers run: in child processes for a small job, else in Ray actors."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Protocol

from cbir_dist.errors import CbirError, ClusterError
from cbir_dist.settings import Settings
from cbir_dist.workers.base import Handle, Worker, WorkerDiedError
from cbir_dist.workers.process import ProcessHandle
from cbir_dist.workers.ray_session import callers_ray, ray_session
from cbir_dist.workers.threads import cores

RAY_FROM = 500  # files: below this, starting and stopping Ray would take longer than the job
_FILES_PER_WORKER = 24  # fewer would not repay a worker's start


class Backend(Protocol):
    """Starts workers of one class."""

    remote: bool = False
    """Workers may be on machines that see other files."""

    def size(self) -> int:
        """How many workers there should be now."""

    def spawn(self) -> Handle: ...

    def share(self, value: Any) -> Any:
        """What to pass to the workers in place of a large value."""
        return value


class ProcessBackend(Backend):
    """`size` child processes, each with a `kind(*args)`."""

    def __init__(self, size: int, kind: type[Worker], *args: Any) -> None:
        self._size, self._kind, self._args = size, kind, args

    def size(self) -> int:
        return self._size

    def spawn(self) -> Handle:
        return ProcessHandle(self._kind, *self._args)


class RayBackend(Backend):
    """Ray actors, each with a `kind(*args)`. `size` gives their number from the cluster's CPUs."""

    def __init__(
        self, ray: Any, size: Callable[[int], int], kind: type[Worker], *args: Any, remote: bool
    ) -> None:
        self.remote = remote
        self._ray, self._size, self._args = ray, size, args
        # No restarts by Ray: a new actor would lack the state that the old one held.
        self._actors = ray.remote(
            num_cpus=1, max_restarts=0, scheduling_strategy="SPREAD", enable_task_events=False
        )(_with_version_check(kind))

    def size(self) -> int:
        try:
            return self._size(max(int(self._ray.cluster_resources().get("CPU", 0)), 1))
        except self._ray.exceptions.RayError as error:
            raise ClusterError("Ray's head node has gone: run the command again when it is back.") from error

    def spawn(self) -> Handle:
        return ActorHandle(self._ray, self._actors.remote(*self._args))

    def share(self, value: Any) -> Any:
        return self._ray.put(value)


class ActorHandle:
    """A Ray actor as a `Handle`. `restarts` says that Ray starts it again after a death or a `kill`."""

    def __init__(self, ray: Any, actor: Any, *, restarts: bool = False) -> None:
        self._ray, self._actor, self._new = ray, actor, True
        self._restarts, self._died = restarts, False

    def call(self, method: str, *args: Any) -> Future[Any]:
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()

        def relay(call: Future[Any]) -> None:
            if (error := call.exception()) is None:
                answer.set_result(call.result())
            elif not isinstance(error, self._ray.exceptions.RayTaskError):
                self._died = isinstance(error, self._ray.exceptions.RayActorError)
                answer.set_exception(WorkerDiedError(str(error)))
            else:
                answer.set_exception(error.cause if isinstance(error.cause, CbirError) else error)

        call = getattr(self._actor, method)
        if self._new:  # only a call that may be retried waits for an actor that Ray is restarting
            call, self._new = call.options(max_task_retries=3), False
        call.remote(*args).future().add_done_callback(relay)
        return answer

    def kill(self) -> None:
        if not (self._restarts and self._died):  # or the kill could hit its replacement
            self._ray.kill(self._actor, no_restart=False)


def _with_version_check(kind: type[Worker]) -> type:
    """Subclass a worker to refuse a node with another cbir-dist, which could make other vectors."""
    from importlib.metadata import version

    ours = version("cbir-dist")

    def ping(self: Worker) -> str:  # local, so that this code travels to nodes of any version
        host = kind.ping(self)
        if (theirs := version("cbir-dist")) != ours:
            raise RuntimeError(f"{host} has cbir-dist {theirs}, not {ours}")
        return host

    return type(kind.__name__, (kind,), {"ping": ping})


@contextmanager
def open_backend(
    settings: Settings, files: int, kind: type[Worker], *args: Any, local: bool = False, slow: bool = False
) -> Iterator[Backend]:
    """Choose the backend and the number of workers for a job. `local` keeps them on this machine.

    If files are `slow`, each one repays the start of a worker.
    """

    def size(cpus: int) -> int:
        # The user's number may exceed the cluster: the waiting actors make an autoscaler add nodes.
        return max(1, min(settings.workers or cpus, files if slow else math.ceil(files / _FILES_PER_WORKER)))

    if local or (settings.ray_address is None and files < RAY_FROM):
        yield ProcessBackend(size(cores()), kind, *args)
        return
    remote = settings.ray_address is not None or callers_ray()
    with ray_session(settings.ray_address, size(cores())) as ray:
        yield RayBackend(ray, size, kind, *args, remote=remote)
