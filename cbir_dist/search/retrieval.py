"""What ranking reads during one search call: nearest neighbours, vectors and keypoints."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbir_dist.catalog.entries import Entries
from cbir_dist.catalog.generations import last_picture
from cbir_dist.catalog.selection import Selection
from cbir_dist.inverted.index import InvertedIndex, Scan
from cbir_dist.search.nearest import NearestSearch
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.vectors.top_k import Neighbours


class VectorRetriever:
    """Finds nearest neighbours for one search call. With `milvus` off, it scans the catalog.

    With a `selection`, it finds only the pictures of those items. `scan` reads the inverted lists, if this
    process is not to.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        selection: Selection | None,
        *,
        exact: bool,
        k: int,
        milvus: bool = True,
        scan: Scan | None = None,
    ) -> None:
        self.entries = Entries(snapshot.catalog, snapshot.generation, selection)
        self.allowed = None if selection is None else selection.pictures
        self.lock = threading.Lock()
        """Held by the thread that is reading the catalog."""
        self._snapshot, self._scan = snapshot, scan
        subset = None if self.allowed is None else snapshot.subset(self.allowed)
        self._search = NearestSearch(snapshot, subset, exact=exact, depth=k, milvus=milvus)

    @property
    def clusters_searched(self) -> int:
        return self._search.clusters_searched

    @property
    def rows_searched(self) -> int:
        return self._search.rows_searched

    def vectors(self, space: str, ids: Sequence[int]) -> np.ndarray:
        with self.lock:
            return self._snapshot.features.vectors(space, ids)

    def details(self, ids: Sequence[int]) -> list[tuple[bytes, bytes]]:
        with self.lock:
            return self._snapshot.features.keypoints_and_thumbnails(ids)

    def count(self) -> int:
        with self.lock:
            return len(self._snapshot.inverted() or ()) or last_picture(self._snapshot.catalog)

    def inverted(self) -> InvertedIndex | None:
        with self.lock:
            index = self._snapshot.inverted(self.allowed)
        return replace(index, scan=self._scan) if index and self._scan else index

    def live(self, ids: np.ndarray) -> np.ndarray:
        with self.lock:
            return self.entries.live(ids)

    def nearest(self, space: str, vectors: np.ndarray, k: int, *, words: bool = False) -> list[Neighbours]:
        with self.lock:
            return self._search.nearest(space, vectors, k, words=words)
