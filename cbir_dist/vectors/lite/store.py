"""Vectors in the Milvus Lite of one index folder."""

import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cbir_dist.errors import DamagedError
from cbir_dist.layout import Layout
from cbir_dist.vectors import milvus
from cbir_dist.vectors.milvus import CALL, MilvusStore, by_partition
from cbir_dist.vectors.scope import Scope
from cbir_dist.vectors.top_k import Neighbours

if TYPE_CHECKING:
    from cbir_dist.vectors.connection import Connection
    from cbir_dist.vectors.imports import MilvusClient


class LiteStore(MilvusStore):
    """The collections lie in the index folder, so a copy of an index has its own and `ours` is ignored."""

    uri: str | None = None
    search_may_rebuild = True
    filters_rows = True
    quantised = False

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout = layout

    def _connect(self) -> Connection:
        from cbir_dist.vectors.lite.host import LiteConnection

        return LiteConnection(self._layout)

    def in_place(self, names: Iterable[str], *, ours: bool) -> bool:
        return all((self._layout.collections / name / "manifest.json").is_file() for name in names)

    def need_room(self, floats: int) -> None:
        self._layout.need_room(floats * 8)  # Lite writes each float to its log, and again to a segment

    def create(self, name: str, dimensions: int, clusters: int) -> None:
        # With no index Lite scans exactly as FLAT does, and keeps no second copy on disk and in memory.
        def action(client: MilvusClient) -> None:
            if lacking := milvus.create_collection(client, name, dimensions, clusters):
                client.create_partition(name, ",".join(lacking), **CALL)

        self._call(action)

    def put(self, name: str, keys: np.ndarray, vectors: np.ndarray) -> None:
        from cbir_dist.vectors.lite.columns import send_insert

        for partition, rows in by_partition(keys):  # Lite's insert overwrites
            self._call(partial(send_insert, name, partition, keys[rows], vectors[rows]))

    def delete(self, name: str, keys: np.ndarray) -> None:
        for partition, rows in by_partition(keys):
            self._call(partial(milvus.delete_rows, name, partition, keys[rows]))

    def flush(self, name: str) -> None:
        self._call(lambda client: client.flush(name, **CALL))

    def erase_deleted(self, name: str) -> None:
        self._call(lambda client: client.compact(name, **CALL))

    def prepare_search(self, name: str, rows: int, *, ours: bool) -> None:
        """Each search counts the rows of its own partitions, so that the others need not be read."""

    def _search(
        self, name: str, vectors: np.ndarray, limit: int, partitions: list[str] | None, scope: Scope
    ) -> list[Neighbours]:
        from cbir_dist.vectors.lite.columns import send_search

        return self._call(partial(send_search, name, partitions or [], vectors, limit, scope))

    def count(self, name: str) -> int:
        return int(self._call(lambda client: client.get_collection_stats(name, **CALL))["row_count"])

    def get(self, name: str, keys: np.ndarray) -> dict[int, np.ndarray]:
        from cbir_dist.vectors.lite.columns import send_get

        found: dict[int, np.ndarray] = {}
        for partition, rows in by_partition(keys):
            found |= self._call(partial(send_get, name, partition, keys[rows].tolist()))
        return found

    def drop(self, name: str, *, ours: bool = True) -> None:
        with suppress(DamagedError):
            self._call(lambda client: client.drop_collection(name, **CALL))
        # Lite does not know a collection whose creation was cut short.
        shutil.rmtree(self._layout.collections / name, ignore_errors=True)

    def drop_others(self, keep: Collection[str]) -> None:
        for folder in self._layout.collections.glob("cbir_*"):
            if folder.name not in keep:
                self.drop(folder.name)
