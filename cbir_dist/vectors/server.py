"""Vectors on a Milvus server, which other indexes may share."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir_dist.errors import DamagedError
from cbir_dist.settings import Settings
from cbir_dist.vectors import milvus
from cbir_dist.vectors.milvus import CALL, CALL_SECONDS, MAX_LIMIT, MilvusStore, by_partition
from cbir_dist.vectors.scope import Scope, TooDeepError
from cbir_dist.vectors.top_k import Neighbours

if TYPE_CHECKING:
    from cbir_dist.vectors.connection import Action, Connection
    from cbir_dist.vectors.imports import MilvusClient

_ROWS_WORTH_A_FLUSH = 1_024  # in one partition; a server indexes no smaller segment
_SHORT_RETRY = 5  # seconds, where someone is waiting or the call can be left for later
# A server builds the index segment by segment, and scans small segments whatever it is told.
# This one keeps a byte for each dimension.
_LISTS = 32
_INDEX = {"index_type": "IVF_SQ8", "metric_type": "IP", "params": {"nlist": _LISTS}}
_LARGE_PARTITION = 20_000  # rows, from which only half of a segment's lists are read
_LEAST_EF = 256  # for the HNSW collections of release 0.1


class ServerStore(MilvusStore):
    search_may_rebuild = False  # it would add to the load of a server that others use too
    filters_rows = False
    quantised = True

    def __init__(self, uri: str, settings: Settings) -> None:
        super().__init__()
        self.uri: str | None = uri
        self._arguments = uri, settings
        self._unflushed: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._counted: set[str] = set()

    def _connect(self) -> Connection:
        from cbir_dist.vectors.server_connection import ServerConnection

        return ServerConnection(*self._arguments)

    def _on[T](
        self, name: str, partitions: list[str] | None, action: Action[T], retry_seconds: float | None = None
    ) -> T:
        """Run `action` on a collection that should exist, and should have these partitions."""
        from cbir_dist.vectors.server_connection import on_collection

        return self._call(partial(on_collection, name, partitions or [], action), retry_seconds)

    def in_place(self, names: Iterable[str], *, ours: bool) -> bool:
        return ours

    def need_room(self, floats: int) -> None:
        """A server enforces its own quotas."""

    def create(self, name: str, dimensions: int, clusters: int) -> None:
        def action(client: MilvusClient) -> None:
            for partition in milvus.create_collection(client, name, dimensions, clusters):
                client.create_partition(name, partition, **CALL)
            index = client.prepare_index_params()
            index.add_index("vector", **_INDEX)
            client.create_index(name, index, **CALL)
            client.load_collection(name, _async=True, **CALL)  # it takes seconds, and only reads need it

        self._call(action)

    def put(self, name: str, keys: np.ndarray, vectors: np.ndarray) -> None:
        def upsert(partition: str, rows: np.ndarray, client: MilvusClient) -> None:
            data = [{"key": int(keys[row]), "vector": vectors[row].tolist()} for row in rows]
            client.upsert(name, data, partition_name=partition, **CALL)  # an insert would double a key

        for partition, rows in by_partition(keys):
            self._on(name, [partition], partial(upsert, partition, rows))
            self._unflushed[name][partition] += len(rows)

    def delete(self, name: str, keys: np.ndarray) -> None:
        for partition, rows in by_partition(keys):
            self._on(name, [partition], partial(milvus.delete_rows, name, partition, keys[rows]))

    def flush(self, name: str) -> None:
        # Until a flush, a server searches a large partition by a rough index. It allows one in ten
        # seconds, which is no fault, so here pymilvus may wait.
        if max(self._unflushed[name].values(), default=0) >= _ROWS_WORTH_A_FLUSH:
            self._on(name, None, lambda client: client.flush(name, timeout=CALL_SECONDS))
            self._unflushed.pop(name, None)
        # A strong read returns once the server has caught up.
        self._on(
            name, None, lambda client: client.query(name, "key == -1", consistency_level="Strong", **CALL)
        )

    def erase_deleted(self, name: str) -> None:
        """A server compacts its segments, and deletes their old files, on a schedule of its own."""

    def prepare_search(self, name: str, rows: int, *, ours: bool) -> None:
        if not ours:
            raise DamagedError(
                "This index was moved or copied, and the collections on the server are the original's: "
                "give it its own with `cbir check`."
            )
        if name not in self._counted:
            # A strong count takes 0.2 s or more, so it is only used to confirm a shortfall.
            if self._on(name, None, lambda c: _count_rows(c, name, "Bounded"), _SHORT_RETRY) < rows:
                self.check_count(name, rows)
            self._counted.add(name)

    def _search(
        self, name: str, vectors: np.ndarray, limit: int, partitions: list[str] | None, scope: Scope
    ) -> list[Neighbours]:
        # A filter in the request would have to list keys, so rows that it refuses take up places.
        def action(depth: int, client: MilvusClient) -> Any:
            large = not scope.exact and scope.rows > _LARGE_PARTITION * max(len(partitions or ()), 1)
            reach = {"nprobe": _LISTS // 2 if large else _LISTS, "ef": max(2 * depth, _LEAST_EF)}
            settings = {"metric_type": "IP", "params": reach}
            options = {"output_fields": ["key"], "search_params": settings, "partition_names": partitions}
            return client.search(name, list(vectors), limit=depth, **options, **CALL)

        depth = round(limit / scope.share)
        while True:
            depth, found, short = min(depth, MAX_LIMIT), [], False
            for hits in self._on(name, partitions, partial(action, depth), _SHORT_RETRY):
                keys, scores = np.array(hits.ids, np.int64), np.array(hits.distances, np.float32)
                found.append(scope.best(keys, scores, limit))
                short |= len(found[-1][0]) < limit and len(keys) == depth and scores[-1] > scope.above
            if not short:
                return found
            if depth == MAX_LIMIT:
                raise TooDeepError
            depth *= 4

    def count(self, name: str) -> int:
        return self._on(name, None, lambda client: _count_rows(client, name))

    def get(self, name: str, keys: np.ndarray) -> dict[int, np.ndarray]:
        def read(partition: str, ids: list[int], client: MilvusClient) -> dict[int, np.ndarray]:
            for level in ("Bounded", "Strong"):  # a server that lacks rows may only be behind
                rows = client.get(
                    name, ids, ["vector"], partition_names=[partition], consistency_level=level, **CALL
                )
                if len(rows) == len(ids):
                    break
            return {row["key"]: np.asarray(row["vector"], np.float32) for row in rows}

        found: dict[int, np.ndarray] = {}
        for partition, rows in by_partition(keys):
            found |= self._on(name, [partition], partial(read, partition, keys[rows].tolist()))
        return found

    def drop(self, name: str, *, ours: bool = True) -> None:
        if ours:
            self._call(lambda client: client.drop_collection(name, **CALL), _SHORT_RETRY)

    def drop_others(self, keep: Collection[str]) -> None:
        """Any other collection may be another index's."""


def _count_rows(client: MilvusClient, name: str, consistency: str = "Strong") -> int:
    (row,) = client.query(name, output_fields=["count(*)"], consistency_level=consistency, **CALL)
    return int(row["count(*)"])
