"""What Milvus Lite and a Milvus server do alike: a collection per space, a partition per cluster."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir_dist.errors import DamagedError
from cbir_dist.vectors.scope import EVERY_ROW, Scope
from cbir_dist.vectors.top_k import NO_NEIGHBOURS, Neighbours
from cbir_dist.vectors.tree import split_keys

if TYPE_CHECKING:
    from cbir_dist.vectors.connection import Action, Connection
    from cbir_dist.vectors.imports import MilvusClient

MAX_LIMIT = 16_384  # a server's limit on hits per query, and on queries per call
CALL_SECONDS = 300
CALL: dict[str, Any] = {"timeout": CALL_SECONDS, "retry_on_rate_limit": False}
"""Keywords for every call. pymilvus would retry a rate limit for the whole timeout, not for our own time."""
_BATCH = 1_000


class MilvusStore(ABC):
    """The shared part of the two implementations of `store.VectorStore`, which documents the methods."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _search(
        self, name: str, vectors: np.ndarray, limit: int, partitions: list[str] | None, scope: Scope
    ) -> list[Neighbours]: ...

    @abstractmethod
    def count(self, name: str) -> int: ...

    def _call[T](self, action: Action[T], retry_seconds: float | None = None) -> T:
        with self._lock:
            connection = self._connection = self._connection or self._connect()
        return connection.call(action, retry_seconds)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def holds(self, names: Iterable[str]) -> bool:
        return set(names) <= set(self._call(lambda client: client.list_collections(**CALL)))

    def search(
        self,
        name: str,
        vectors: np.ndarray,
        limit: int,
        clusters: Sequence[int] | None,
        scope: Scope = EVERY_ROW,
    ) -> list[Neighbours]:
        if clusters is not None and not len(clusters):  # Milvus reads an empty list as all
            return [NO_NEIGHBOURS] * len(vectors)
        limit, vectors = min(limit, MAX_LIMIT), vectors.astype(np.float32, copy=False)
        partitions = None if clusters is None else list(map(_partition, clusters))
        step = max(1, min(256, 200_000 // limit))
        blocks = (vectors[start : start + step] for start in range(0, len(vectors), step))
        return [found for block in blocks for found in self._search(name, block, limit, partitions, scope)]

    def check_count(self, name: str, rows: int) -> None:
        if (held := self.count(name)) < rows:
            raise DamagedError(f"Milvus holds {held:,} of {rows:,} rows in {name}: run `cbir check`.")


def create_collection(client: MilvusClient, name: str, dimensions: int, clusters: int) -> list[str]:
    """Create the collection unless it exists. Returns the partitions that it still lacks."""
    from cbir_dist.vectors.imports import DataType

    if not client.has_collection(name, **CALL):
        schema = client.create_schema()
        schema.add_field("key", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        client.create_collection(name, schema=schema, **CALL)
    present = set(client.list_partitions(name, **CALL))
    return [partition for partition in map(_partition, range(clusters)) if partition not in present]


def delete_rows(name: str, partition: str, keys: np.ndarray, client: MilvusClient) -> None:
    client.delete(name, ids=keys.tolist(), partition_name=partition, **CALL)


def by_partition(keys: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Batches of row numbers, each within one partition."""
    clusters = split_keys(keys)[1]
    order = np.argsort(clusters, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1):
        for start in range(0, len(rows), _BATCH):
            yield _partition(int(clusters[rows[0]])), rows[start : start + _BATCH]


def _partition(cluster: int) -> str:
    return f"c{cluster}"
