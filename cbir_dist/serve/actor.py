"""The query actor, which runs on Ray."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbir_dist.errors import BusyError
from cbir_dist.index import Index  # not under TYPE_CHECKING: Ray evaluates an actor's annotations
from cbir_dist.queries import Options, Query, SearchCalls
from cbir_dist.results import Answer
from cbir_dist.settings import Settings
from cbir_dist.workers.base import Worker
from cbir_dist.workers.ray_session import NAMESPACE


def actor_name(index: str | os.PathLike[str], number: int = 0) -> str:
    """The Ray name of a query actor. It differs between indexes, which may share a cluster."""
    folder = os.fsencode(Path(index).expanduser().resolve())
    return f"query-{hashlib.sha256(folder).hexdigest()[:12]}-{number}"


def query_actor(index: str | os.PathLike[str], number: int = 0) -> Any:
    """For a program inside the server's Ray: `ray.get(query_actor(folder).search.remote(data, k=10))`."""
    import ray  # the caller has connected it

    return ray.get_actor(actor_name(index, number), namespace=NAMESPACE)


class QueryActor(Worker, SearchCalls):
    """Holds an index warm in a process of its own, and does all decoding of pictures for the server."""

    def __init__(self, settings: Settings) -> None:
        import cv2

        cv2.setNumThreads(1)
        self._settings = settings
        self._index: Index | None = None

    def ping(self) -> str:
        """Load what a search needs. The constructor does not: Ray gives up on an actor if that fails."""
        self._opened()
        return super().ping()

    def answer(self, queries: Sequence[Query], options: Options) -> list[Answer]:
        return self._opened().answer(queries, options)

    def thumbnail(self, id: int, side: int, at: float | None = None) -> bytes:
        return self._opened().thumbnail(id, side, at)

    def embed(self, data: bytes, space: str) -> list[float]:
        return self._opened().embed(data, space).tolist()

    def write(self, method: str, replaced: list[str], args: tuple[Any, ...]) -> tuple[Any, bool]:
        """The result of a writing method of `Index`, and whether maintenance is now due.

        `replaced` are the keys that it may replace or delete. Raises BusyError rather than wait for a lock.
        """
        if (index := self._opened()).write_may_wait(replaced):
            raise BusyError("This write needs the writer's lock.")
        return getattr(index, method)(*args), index.maintenance_due()

    def preview(self, data: bytes, side: int) -> tuple[bytes, int, int]:
        """An upload as a small JPEG, and its upright width and height."""
        from cbir_dist.images.decode import decode, thumbnail_jpeg

        picture = decode(data, side)
        return thumbnail_jpeg(data, side), picture.width, picture.height

    def _opened(self) -> Index:
        if self._index is None:
            index = Index(settings=self._settings, maintain=False)
            index.warm()
            self._index = index
        return self._index
