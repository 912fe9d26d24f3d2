"""Milvus Lite, shared between processes.

One process can own a Lite folder. The rule: connect to the index's socket if someone serves it, else
take the folder's lock and serve it. Whoever loses the connection applies the rule again.
"""

import atexit
import logging
import threading
import time
from pathlib import Path
from typing import Any

from cbir_dist.errors import DamagedError, StorageError
from cbir_dist.layout import Layout, is_listening
from cbir_dist.vectors.connection import Connection, new_client
from cbir_dist.vectors.deferred import deferred
from cbir_dist.vectors.errors import DroppedError, cause, transport_error
from cbir_dist.vectors.imports import MilvusClient, StatusCode
from cbir_dist.vectors.milvus import CALL_SECONDS

SOCKET = "milvus:1"  # pymilvus wants a port in every address
_HANDOVER_SECONDS = 120  # an owner that is leaving finishes its compaction first
_GONE = {StatusCode.UNAVAILABLE, StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED}


class LiteConnection(Connection):
    """A lost connection means that the owner has left. Any other error means damage, or a full disk."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(CALL_SECONDS)
        self._layout, self._host = layout, LiteHost(layout)

    def _connect(self) -> MilvusClient:
        return new_client(self._host.uri(), {"grpc.keepalive_time_ms": 2**31 - 1})  # Lite hangs up on pings

    def _transient(self, error: BaseException) -> bool:
        rpc = transport_error(error)
        return rpc.code() in _GONE if rpc else isinstance(error, DroppedError)

    def _explain(self, error: BaseException) -> StorageError:
        self._layout.need_room()
        return DamagedError(
            f"Milvus cannot use {self._layout.milvus} ({cause(error)[:300]}): run `cbir check`."
        )

    def close(self) -> None:
        super().close()
        self._host.close()


class LiteHost:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._owned: tuple[Any, Any, Path] | None = None
        self._lock = threading.Lock()

    def uri(self) -> str:
        """The address of a running Lite on this folder, started here if no one else has."""
        path = self._layout.socket_path(SOCKET)
        deadline = time.monotonic() + _HANDOVER_SECONDS
        with self._lock:
            while not (is_listening(path) or self._serve(path)):
                if time.monotonic() > deadline:
                    raise StorageError(f"Another process holds {self._layout.milvus} and does not answer.")
                time.sleep(0.02)
        return f"unix:{path}"

    def _serve(self, path: Path) -> bool:
        with deferred("faiss"):
            from milvus_lite.exceptions import DataDirLockedError

            from cbir_dist.vectors.lite.lazy import LazyLite
            from cbir_dist.vectors.lite.server import serve

        self._stop()  # ours, if its socket was deleted
        logging.getLogger("milvus_lite").setLevel(logging.CRITICAL)  # each error also reaches its caller
        folder = self._layout.private(self._layout.milvus.name)
        try:
            database = LazyLite(str(folder))
        except DataDirLockedError:
            return False
        self._owned = serve(database, f"unix:{path}"), database, path
        atexit.register(self.close)
        return True

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._owned is not None:
            (server, database, path), self._owned = self._owned, None
            atexit.unregister(self.close)
            server.stop(grace=5).wait()
            path.unlink(missing_ok=True)  # before the lock is freed, or it might be the next owner's
            database.close()
