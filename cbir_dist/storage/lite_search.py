"""Searching the segments of a Milvus Lite collection.

For every search, Lite works out in Python which rows are live, copies their vectors, and turns each
hit's vector into a list. Here the first is kept until the collection changes, and the rest is left out.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from milvus_lite.search.bitmap import build_valid_mask

from cbir_dist.storage.pruning import TopK

_SCORES_AT_ONCE = 1 << 22


class FlushedRows:
    """The flushed rows of a collection, as of one version of its manifest."""

    def __init__(self, collection: Any) -> None:
        self.version = collection._manifest.version
        segments, self._tombstones = collection._read_snapshot()
        self._segments = defaultdict(list)
        for segment in segments:
            if segment.num_rows:
                self._segments[segment.partition].append(segment)
        self._mean_rows = 1 + sum(segment.num_rows for segment in segments) // max(len(self._segments), 1)
        self._rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def search(
        self, queries: np.ndarray, k: int, partitions: list[str] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Keys and inner products, each (queries, at most k), best first."""
        best, names = TopK(len(queries), k), [n for n in partitions or self._segments if n in self._segments]
        step = max(1, _SCORES_AT_ONCE // (len(queries) * self._mean_rows))
        for start in range(0, len(names), step):
            some = names[start : start + step]
            keys, live = (np.concatenate(column) for column in zip(*map(self._rows_of, some), strict=True))
            scores = np.concatenate([s.vectors @ queries.T for name in some for s in self._segments[name]])
            best.add(keys[live], scores[live].T)
        return best.result()

    def _rows_of(self, partition: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's key, and whether it is neither overwritten nor deleted."""
        if partition not in self._rows:
            segments = self._segments[partition]
            keys = [key for segment in segments for key in segment.pks]
            seqs = np.concatenate([segment.seqs for segment in segments])
            self._rows[partition] = np.array(keys), build_valid_mask(keys, seqs, self._tombstones)
        return self._rows[partition]
