"""Searching the segments of a Milvus Lite collection.

For every search, Lite works out in Python which rows are live, copies their vectors, and scores them all.
Here a partition's live rows are kept until its files change, and their sign codes rule most of them out.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir_dist.vectors.scope import Scope
from cbir_dist.vectors.top_k import NO_NEIGHBOURS, Neighbours

_CODED_FROM = 128  # dimensions; shorter vectors gain little, and a search by colour starts without Numba


@dataclass(frozen=True)
class PlainRows:
    """The rows of one partition, all of which are scored."""

    keys: np.ndarray
    vectors: np.ndarray

    @staticmethod
    def search(parts: Sequence[PlainRows], query: np.ndarray, k: int, scope: Scope) -> Neighbours:
        keys = np.concatenate([part.keys for part in parts])
        return scope.best(keys, np.concatenate([part.vectors @ query for part in parts]), k)


@dataclass
class _Partition:
    version: int
    """The last version of the manifest at which the rest was known to hold."""
    segments: frozenset[str]
    tombstones: frozenset[str]
    seqs: np.ndarray
    rows: Any
    """`PlainRows` or `CodedRows`, or None if no row is live."""


class FlushedRows:
    """The flushed rows of a collection. The caller holds the collection's `_maintenance_lock`."""

    def __init__(self, folder: str, manifest: Any, deleted: Any) -> None:
        self._folder, self._manifest, self._deleted = folder, manifest, deleted
        self._partitions: dict[str, _Partition] = {}

    def search(self, partitions: list[str], queries: np.ndarray, k: int, scope: Scope) -> list[Neighbours]:
        """The best `k` keys for each query. No partition means all of them."""
        manifest = self._manifest
        names = filter(manifest.has_partition, partitions or manifest.list_partitions())
        parts = [rows for name in names if (rows := self._partition(name).rows) is not None]
        if (held := sum(len(part.keys) for part in parts)) < scope.rows:
            raise LookupError(f"the partitions hold {held:,} of {scope.rows:,} rows")
        return [parts[0].search(parts, query, k, scope) if parts else NO_NEIGHBOURS for query in queries]

    def get(self, partition: str, wanted: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Those of the keys that the partition's files hold, and their vectors."""
        names = self._manifest.get_data_files(partition) if self._manifest.has_partition(partition) else []
        if not (blocks := self._read(partition, names)):
            return np.empty(0, np.int64), np.empty((0, 1), np.float32)
        keys, _, vectors = self._live(partition, blocks)
        chosen = np.isin(keys, wanted)
        return keys[chosen], vectors[chosen]

    def count(self) -> int:
        total = 0
        for partition, names in self._manifest.get_all_data_files().items():
            if blocks := self._read(partition, names, with_vectors=False):
                total += len(self._live(partition, blocks)[0])
        return total

    def forget(self, partition: str) -> None:
        self._partitions.pop(partition, None)

    def _partition(self, name: str) -> _Partition:
        manifest, known = self._manifest, self._partitions.get(name)
        if known is None or known.version != manifest.version:
            files = frozenset(manifest.get_data_files(name)), frozenset(manifest.get_delta_files(name))
            if known is None or (known.segments, known.tombstones) != files:
                known = self._partitions[name] = self._load(name, *files, known)
            known.version = manifest.version
        return known

    def _load(
        self, name: str, segments: frozenset[str], tombstones: frozenset[str], old: _Partition | None
    ) -> _Partition:
        if old and old.rows and old.segments <= segments:  # only the new files need be read
            known = old.rows.keys, old.seqs, old.rows.vectors
            blocks = [known, *self._read(name, sorted(segments - old.segments))]
        else:
            blocks = self._read(name, sorted(segments))
        keys, seqs, vectors = self._live(name, blocks) if blocks else np.empty((3, 0))
        rows: Any = None
        if len(keys) and vectors.shape[1] >= _CODED_FROM:
            from cbir_dist.vectors.sign_codes import CodedRows

            rows = CodedRows(keys, vectors)
        elif len(keys):
            rows = PlainRows(keys, vectors)
        return _Partition(0, segments, tombstones, seqs, rows)

    def _read(self, partition: str, names: list[str], *, with_vectors: bool = True) -> list[Any]:
        """For each file: its keys, their sequence numbers and perhaps their vectors."""
        blocks = []
        for name in names:
            path = os.path.join(self._folder, "partitions", partition, name)
            table = read_segment(path, ["key", "_seq", "vector"] if with_vectors else ["key", "_seq"])
            vectors = [vectors_of(table)] if with_vectors else []
            blocks.append(
                (np.from_dlpack(_whole(table["key"])), np.from_dlpack(_whole(table["_seq"])), *vectors)
            )
        return blocks

    def _live(self, partition: str, blocks: list[Any]) -> list[np.ndarray]:
        """The columns of those rows that are neither overwritten nor deleted."""
        keys, seqs, *_ = columns = [np.concatenate(column) for column in zip(*blocks, strict=True)]
        newest_first = np.argsort(seqs)[::-1]
        live = np.sort(newest_first[np.unique(keys[newest_first], return_index=True)[1]])
        if self._manifest.get_delta_files(partition):
            deleted = map(self._deleted.is_deleted, keys[live].tolist(), seqs[live].tolist(), strict=True)
            live = live[~np.fromiter(deleted, bool)]
        return columns if len(live) == len(keys) else [column[live] for column in columns]


def read_segment(path: str, columns: list[str] | None = None) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(columns, use_threads=False)


def vectors_of(table: pa.Table) -> np.ndarray:
    column = _whole(table["vector"])
    return np.from_dlpack(column.flatten()).reshape(
        -1, column.type.list_size
    )  # `to_numpy` would import pandas


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
