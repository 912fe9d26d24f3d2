"""gRPC and pymilvus, imported so that they stay quiet and leave the environment alone. Get them from here."""

import logging
import os

from cbir_dist.vectors.deferred import deferred

_SELDOM_USED = "pandas", "pandas.api", "pandas.api.types", "requests", "dns", "dns.exception", "dns.resolver"

# gRPC would log to stderr whenever a process is started beside it.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

# As it loads, pymilvus would copy any .env file above its own folder into our environment.
_NO_DOTENV = "PYTHON_DOTENV_DISABLED"
_was_set = _NO_DOTENV in os.environ
os.environ.setdefault(_NO_DOTENV, "1")
try:
    from grpc import RpcError, StatusCode

    with deferred(*_SELDOM_USED):
        from pymilvus import DataType, MilvusClient, MilvusException
    from pymilvus.client.utils import check_status
    from pymilvus.grpc_gen import common_pb2, milvus_pb2, schema_pb2
finally:
    if not _was_set:
        del os.environ[_NO_DOTENV]

for _name in ("pymilvus", "pymilvus.milvus_client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # they log, with tracebacks, what they also raise

__all__ = ["DataType", "MilvusClient", "MilvusException", "RpcError", "StatusCode"]
__all__ += ["check_status", "common_pb2", "milvus_pb2", "schema_pb2"]
