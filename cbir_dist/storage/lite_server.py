"""Milvus Lite's gRPC server, with a quicker way through its search.

For every search, Lite works out in Python which rows are live, copies their vectors, and turns each
hit's vector into a list. That is nine tenths of its time. Here the first is kept until the collection
changes, and the others are left out. It reads Lite's own segments by private names, so the version of
milvus-lite is bounded and a test compares the two ways.
"""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import grpc
import numpy as np
from milvus_lite.adapter.grpc.servicer import MilvusServicer
from milvus_lite.adapter.grpc.translators.search import parse_search_request
from milvus_lite.db import MilvusLite
from milvus_lite.search.bitmap import build_valid_mask
from pymilvus.grpc_gen import milvus_pb2, milvus_pb2_grpc, schema_pb2

from cbir_dist.storage.lite import FLUSHED_ONLY
from cbir_dist.storage.pruning import TopK

_MESSAGE_BYTES = 256 << 20
_SCORES_AT_ONCE = 1 << 22


def serve(database: MilvusLite, address: str) -> grpc.Server:
    # One thread: two would race to open a collection, and Lite allows one writer.
    limits = [(f"grpc.max_{way}_message_length", _MESSAGE_BYTES) for way in ("receive", "send")]
    server = grpc.server(ThreadPoolExecutor(1), options=limits)
    milvus_pb2_grpc.add_MilvusServiceServicer_to_server(_Servicer(database), server)
    server.add_insecure_port(address)
    server.start()
    return server


class _Flushed:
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


class _Servicer(MilvusServicer):
    def __init__(self, database: MilvusLite) -> None:
        super().__init__(database)
        self._flushed: WeakKeyDictionary[Any, _Flushed] = WeakKeyDictionary()

    def Search(self, request: Any, context: Any) -> Any:
        if not any(FLUSHED_ONLY in pair.value for pair in request.search_params):
            return super().Search(request, context)
        try:
            collection = self._get_collection(request, context)
        except Exception:
            return super().Search(request, context)  # which words the error as clients expect
        flushed = self._flushed.get(collection)
        if flushed is None or flushed.version != collection._manifest.version:
            flushed = self._flushed[collection] = _Flushed(collection)
        asked = parse_search_request(request)
        queries = np.array(asked["query_vectors"], np.float32)
        keys, scores = flushed.search(queries, asked["top_k"], asked["partition_names"])
        results = schema_pb2.SearchResultData(
            num_queries=len(queries),
            top_k=asked["top_k"],
            topks=[keys.shape[1]] * len(queries),
            ids=schema_pb2.IDs(int_id=schema_pb2.LongArray(data=keys.ravel().tolist())),
            scores=scores.ravel().tolist(),
            primary_field_name=collection.pk_field,
        )
        return milvus_pb2.SearchResults(results=results)
