"""A connection to Milvus, embedded or a server, that mends itself."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

# Before gRPC loads: it would log to stderr whenever a process is started beside it.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
from pymilvus import MilvusClient, MilvusException
from tenacity import Retrying, retry_if_exception, stop_before_delay, wait_exponential

from cbir_dist.errors import DamagedError, StorageError
from cbir_dist.settings import Settings
from cbir_dist.storage.layout import Layout
from cbir_dist.storage.lite import LiteHost

T = TypeVar("T")

CALL_SECONDS = 300
_CONNECT_SECONDS = 5
_REFUSED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED)
# The server's codes for not ready, unavailable, out of memory, too many requests and rate limit.
_PASSING_CODES = {1, 2, 3, 4, 8}

for _name in ("pymilvus", "pymilvus.milvus_client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # they log, with tracebacks, what they also raise


class _DroppedError(MilvusException):
    """The connection is gone."""


class Connection:
    """`uri` names a server; None means the Lite in the index folder."""

    def __init__(self, layout: Layout, uri: str | None, settings: Settings) -> None:
        self.uri = uri
        self._layout = layout
        self._settings = settings
        self._lite = LiteHost(layout)
        self._client: MilvusClient | None = None
        self._lock = threading.Lock()

    def call(self, action: Callable[[MilvusClient], T], patience: float | None = None) -> T:
        """Run `action`, again and with back-off while Milvus is away. It must be safe to repeat."""
        if self.uri is None:
            patience = CALL_SECONDS
        elif patience is None:
            patience = self._settings.milvus_patience
        retrying = Retrying(
            retry=retry_if_exception(self._may_pass),
            wait=wait_exponential(multiplier=0.02, max=5),
            stop=stop_before_delay(patience),
            reraise=True,
        )
        try:
            return retrying(self._attempt, action)
        except (MilvusException, grpc.RpcError) as error:
            raise self._explain(error) from error

    def close(self) -> None:
        self._forget(self._client)
        self._lite.close()

    def _attempt(self, action: Callable[[MilvusClient], T]) -> T:
        with self._lock:
            client = self._client = self._client or self._connect()
        try:
            return action(client)
        except (_DroppedError, grpc.RpcError):
            self._forget(client)
            raise
        except MilvusException as error:
            if self._client is not client:  # another thread closed it under us
                raise _DroppedError(message=error.message) from error
            raise

    def _connect(self) -> MilvusClient:
        settings = self._settings
        # A shared subchannel would remember its back-off from before Milvus came back.
        options: dict[str, Any] = {"grpc_options": {"grpc.use_local_subchannel_pool": 1}}
        if self.uri is None:
            options["grpc_options"]["grpc.keepalive_time_ms"] = 2**31 - 1  # Lite hangs up on pings
        else:
            options["token"] = settings.milvus_token.get_secret_value() if settings.milvus_token else ""
            if settings.milvus_ca_file:
                options |= {"secure": True, "server_pem_path": str(settings.milvus_ca_file)}
            if settings.milvus_server_name:
                options["server_name"] = settings.milvus_server_name
        client = MilvusClient(
            self.uri or self._lite.uri(), dedicated=True, timeout=_CONNECT_SECONDS, **options
        )
        # pymilvus would keep dialling a dead socket, where we must take Lite over instead.
        client._get_connection()._on_rpc_error = _stop_retrying
        return client

    def _forget(self, client: MilvusClient | None) -> None:
        with self._lock:
            if client is not None and self._client is client:
                self._client = None
                with suppress(MilvusException):
                    client.close()

    def _may_pass(self, error: BaseException) -> bool:
        if _refused(error):
            return False
        if isinstance(error, _DroppedError | grpc.RpcError):
            return True
        if not isinstance(error, MilvusException):
            return False
        return "Fail connecting" in error.message or (self.uri is not None and error.code in _PASSING_CODES)

    def _explain(self, error: MilvusException | grpc.RpcError) -> StorageError:
        text = str(error.message if isinstance(error, MilvusException) else error.details())
        cause = " ".join(text.split())[:200]
        if self.uri is None:
            self._layout.need_room()
            return DamagedError(f"Milvus cannot use {self._layout.milvus} ({cause}): run `cbir check`.")
        if _refused(error):
            return StorageError(f"Milvus at {self.uri} refused the credentials: check CBIR_MILVUS_TOKEN.")
        if self._may_pass(error):
            return StorageError(
                f"Milvus at {self.uri} does not answer ({cause}). Nothing is lost: "
                "run the command again when it is back."
            )
        return DamagedError(f"Milvus at {self.uri} failed ({cause}): run `cbir check`.")


def _stop_retrying(error: Exception) -> bool:
    if isinstance(error, grpc.RpcError):
        raise _DroppedError(message=str(error.details())) from error
    return False


def _refused(error: BaseException) -> bool:
    causes = (error, error.__cause__, error.__context__)
    return any(isinstance(cause, grpc.RpcError) and cause.code() in _REFUSED for cause in causes)
