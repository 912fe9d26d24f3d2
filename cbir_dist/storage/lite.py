"""Milvus Lite, shared between processes.

One process can own a Lite folder. The rule: connect to the index's socket if someone serves it, else
take the folder's lock and serve it. Whoever loses the connection applies the rule again.
"""

import atexit
import logging
import socket
import threading
import time
from pathlib import Path
from typing import Any

from cbir_dist.errors import StorageError
from cbir_dist.storage.layout import Layout

_HANDOVER_SECONDS = 120  # an owner that is leaving finishes its compaction first


class LiteHost:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._owned: tuple[Any, Any, Path] | None = None
        self._lock = threading.Lock()

    def uri(self) -> str:
        """The address of a running Lite on this folder, started here if no one else has."""
        path = self._layout.socket_path("milvus")
        deadline = time.monotonic() + _HANDOVER_SECONDS
        # Lite adds a port to whatever it binds, a Unix socket too.
        bound = path.with_name(f"{path.name}:1")
        with self._lock:
            while not (_answers(bound) or self._serve(path, bound)):
                if time.monotonic() > deadline:
                    raise StorageError(f"Another process holds {self._layout.milvus} and does not answer.")
                time.sleep(0.02)
        return f"unix:{bound}"

    def _serve(self, path: Path, bound: Path) -> bool:
        from milvus_lite.adapter.grpc.server import start_server_in_thread
        from milvus_lite.exceptions import DataDirLockedError

        self._stop()  # ours, if its socket was deleted
        logging.getLogger("milvus_lite").setLevel(logging.CRITICAL)  # each error also reaches its caller
        folder = self._layout.private(self._layout.milvus.name)
        try:
            # One thread: two would race to open a collection, and searches hold the GIL anyway.
            server, database, _ = start_server_in_thread(str(folder), f"unix:{path}", 1, max_workers=1)
        except DataDirLockedError:
            return False
        self._owned = server, database, bound
        atexit.register(self.close)
        return True

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        if self._owned is not None:
            (server, database, bound), self._owned = self._owned, None
            atexit.unregister(self.close)
            server.stop(grace=5).wait()
            bound.unlink(missing_ok=True)  # before the lock is freed, or it might be the next owner's
            database.close()


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
