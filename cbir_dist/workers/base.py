"""What all workers have in common, whether they run in a child process or in a Ray actor."""

import signal
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Protocol

# glibc would hand a picture's arrays back to the system, and fault them in again for the next picture.
KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


class WorkerDiedError(Exception):
    """The worker's process ended before it answered."""


class Worker:
    """The base of classes whose instances live in a worker process."""

    def ping(self) -> str:
        """Return the name of this machine. A worker takes work once it has answered."""
        return socket.gethostname()


class Handle(Protocol):
    """The caller's end of a worker."""

    def call(self, method: str, *args: Any) -> Future[Any]:
        """Run a method of the worker, after earlier calls. It may fail with `WorkerDiedError`.

        A `CbirError` of the method arrives as it was raised.
        """

    def kill(self) -> None: ...


@contextmanager
def watchdog(seconds: float) -> Iterator[Callable[[], None]]:
    """End this process if the block takes longer. The function that it gets starts the time again.

    With no handler, the alarm stops native code too.
    """

    def alive() -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds)

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    alive()
    try:
        yield alive
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
