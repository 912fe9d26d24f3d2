"""The protocol of a vector store, and the stores that one open index uses."""

import threading
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from cbir_dist.layout import Layout
from cbir_dist.settings import EMBEDDED, Settings

if TYPE_CHECKING:
    import numpy as np

    from cbir_dist.vectors.scope import Scope
    from cbir_dist.vectors.top_k import Neighbours


class VectorStore(Protocol):
    """Collections of unit vectors, with a partition for each cluster. Every write is safe to repeat.

    Keys come from `tree.keys_of`, and vectors have the catalog's float16 values.
    Lost data raises DamagedError, and any other fault StorageError.
    `ours` is False if the index is a copy of the one that made the collection, or has been moved since.
    """

    uri: str | None
    """What the catalog records, to get this store again from `Stores.at`."""
    search_may_rebuild: bool
    """Whether a search that meets damage may rebuild the collections."""
    filters_rows: bool
    """Whether a search skips the rows that its scope refuses, and need not ask for more in their place."""
    quantised: bool
    """Whether its scores are estimates, to be taken again from the catalog's vectors."""

    def in_place(self, names: Iterable[str], *, ours: bool) -> bool:
        """Whether this index can go on using these collections. It does not connect."""

    def holds(self, names: Iterable[str]) -> bool:
        """Whether Milvus says that it has all these collections."""

    def need_room(self, floats: int) -> None:
        """Raise StorageError if so many more floats are known not to fit."""

    def create(self, name: str, dimensions: int, clusters: int) -> None: ...

    def put(self, name: str, keys: np.ndarray, vectors: np.ndarray) -> None: ...

    def delete(self, name: str, keys: np.ndarray) -> None: ...

    def flush(self, name: str) -> None:
        """Return once every search will see the writes so far, at full speed."""

    def erase_deleted(self, name: str) -> None:
        """Leave no deleted row in any file of the index folder."""

    def prepare_search(self, name: str, rows: int, *, ours: bool) -> None:
        """Raise DamagedError if searching would silently miss some of `rows`. Cheap to repeat."""

    def search(
        self, name: str, vectors: np.ndarray, limit: int, clusters: Sequence[int] | None, scope: Scope = ...
    ) -> list[Neighbours]:
        """The nearest keys for each vector in `clusters`: the nearest first, or None for all."""

    def count(self, name: str) -> int: ...

    def check_count(self, name: str, rows: int) -> None:
        """Raise DamagedError if the collection holds fewer rows."""

    def get(self, name: str, keys: np.ndarray) -> dict[int, np.ndarray]:
        """The vectors of those keys that the collection holds."""

    def drop(self, name: str, *, ours: bool = True) -> None:
        """Delete the collection, unless another index may be using it."""

    def drop_others(self, keep: Collection[str]) -> None:
        """Delete this index's stray collections, where they can be told from those of other indexes."""

    def close(self) -> None: ...


class Stores:
    """One store for each address. None connects or imports pymilvus before it is used."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._layout = layout
        self._settings = settings
        self._open: dict[str | None, VectorStore] = {}
        self._lock = threading.Lock()

    def at(self, uri: str | None) -> VectorStore:
        """The store with this recorded address."""
        from cbir_dist.vectors.lite.store import LiteStore  # with NumPy, which `status` does without
        from cbir_dist.vectors.server import ServerStore

        with self._lock:
            if uri not in self._open:
                self._open[uri] = LiteStore(self._layout) if uri is None else ServerStore(uri, self._settings)
            return self._open[uri]

    def wanted(self, current: str | None) -> str | None:
        """Where the vectors belong: where the settings say, else where they are."""
        uri = self._settings.milvus_uri or current
        return None if uri == EMBEDDED else uri

    def for_search(self, recorded: str | None) -> VectorStore:
        """Settings may give a server's new address, but only a writer moves vectors to or from Lite."""
        return self.at(recorded and (self.wanted(recorded) or recorded))

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()
