"""Inserting into Milvus Lite by whole columns, where pymilvus and Lite would handle each float in Python."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pymilvus.client.utils import check_status
from pymilvus.grpc_gen import milvus_pb2, schema_pb2


def insert_request(collection: str, partition: str, keys: np.ndarray, vectors: np.ndarray) -> Any:
    """The vectors go as the bytes of their float32 rows."""
    data = np.ascontiguousarray(vectors, "<f4").tobytes()
    fields = [
        schema_pb2.FieldData(
            scalars=schema_pb2.ScalarField(long_data=schema_pb2.LongArray(data=keys.tolist()))
        ),
        schema_pb2.FieldData(vectors=schema_pb2.VectorField(dim=vectors.shape[1], binary_vector=data)),
    ]
    return milvus_pb2.InsertRequest(
        collection_name=collection, partition_name=partition, num_rows=len(keys), fields_data=fields
    )


def send_insert(client: Any, request: Any, timeout: float) -> None:
    check_status(client._get_connection()._stub.Insert(request, timeout=timeout).status)


def is_columnar(request: Any) -> bool:
    """Lite itself has no binary vectors, so such a request is always ours."""
    return any(field.vectors.binary_vector for field in request.fields_data)


def insert_columns(collection: Any, request: Any) -> None:
    """What `Collection.insert` does, for a request made by `insert_request`."""
    from milvus_lite.engine.operation import InsertOp

    partition, count = request.partition_name, request.num_rows
    if not collection.has_partition(partition):
        raise KeyError(f"no partition {partition}")
    keys, vectors = request.fields_data[0].scalars.long_data.data, request.fields_data[1].vectors
    columns = [
        np.arange(collection._next_seq, collection._next_seq + count, dtype=np.uint64),
        [partition] * count,
        list(keys),
        pa.FixedSizeListArray.from_arrays(np.frombuffer(vectors.binary_vector, "<f4"), vectors.dim),
    ]
    batch = pa.record_batch(columns, schema=collection._wal_data_schema)
    collection._next_seq += count
    memtable = collection._memtable
    memtable._build_data_table = partial(_take_rows, memtable._insert_batches, memtable._data_schema)
    collection._apply(InsertOp(partition=partition, batch=batch))
    if collection._should_flush():
        collection._trigger_flush()


def _take_rows(batches: list[pa.RecordBatch], schema: pa.Schema, rows: list[tuple[int, int]]) -> pa.Table:
    """The rows, given as (batch, row), that a flush writes to one segment."""
    numbers, places = np.array(rows).T
    taken = [batches[number].take(places[numbers == number]) for number in np.unique(numbers)]
    return pa.Table.from_batches(taken).select(schema.names).cast(schema)
