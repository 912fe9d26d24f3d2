"""Keeping a pool at strength: starting workers, giving them the model, and noticing when that fails."""

import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from cbir_dist.errors import ClusterError
from cbir_dist.ingest.pools import Pool, Worker

_RESIZE_SECONDS = 2
_START_SECONDS = 600  # long enough for an autoscaler to bring a node
_FALSE_STARTS = 5


@dataclass(eq=False)
class Hand:
    """A worker, and what it has been told."""

    worker: Worker
    hello: Future[str]
    model: Any = None
    loading: Future[None] | None = None
    tickets: list[Any] = field(default_factory=list)


class Crew:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.hands: list[Hand] = []
        self._size, self._sized = pool.size(), time.monotonic()
        self._last_ready = time.monotonic()
        self._false_starts = 0

    def ready(self) -> list[Hand]:
        """The workers that can take work, after starting as many as are lacking."""
        now = time.monotonic()
        if now - self._sized > _RESIZE_SECONDS:
            self._size, self._sized = self.pool.size(), now
        for hand in [hand for hand in self.hands if hand.hello.done() and hand.hello.exception()]:
            self.dismiss(hand)
        while len(self.hands) < self._size:
            worker = self.pool.spawn()
            self.hands.append(Hand(worker, worker.call("hello")))
            self._last_ready = now
        ready = [hand for hand in self.hands if hand.hello.done() and not hand.hello.exception()]
        if ready:
            self._last_ready = now
        elif now - self._last_ready > _START_SECONDS:
            raise ClusterError("No encoder has started for ten minutes: check that Ray has a free CPU.")
        return ready

    def starting(self) -> list[Future[str]]:
        return [hand.hello for hand in self.hands if not hand.hello.done()]

    def equip(self, hand: Hand, model: tuple[str, Any]) -> None:
        """Send the recipe and the shared arrays, unless this worker has them."""
        if hand.model is not model:
            hand.model, hand.loading = model, hand.worker.call("use", *model)

    def made_progress(self) -> None:
        self._false_starts = 0

    def dismiss(self, hand: Hand) -> bool:
        """Drop a failed worker. True if it failed while starting, so that no file is to blame."""
        setup = (future for future in (hand.hello, hand.loading) if future is not None and future.done())
        error = next(filter(None, (future.exception() for future in setup)), None)
        self.hands.remove(hand)
        hand.worker.kill()
        if error is None:
            return False
        self._false_starts += 1
        if not self.pool.died(error) or self._false_starts > _FALSE_STARTS + self._size:
            cause = str(error).strip().rpartition("\n")[2]
            raise ClusterError(
                f"Encoders cannot start ({cause}): check that cbir-dist is installed on every node."
            )
        return True

    def close(self) -> None:
        while self.hands:
            self.hands.pop().worker.kill()
