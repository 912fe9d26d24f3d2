"""Starts and stops everything that serves one index."""

import asyncio
import gc
import logging
import math
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from cbir_dist.catalog.engines import storage_errors
from cbir_dist.client import protocol
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.index import Index
from cbir_dist.layout import Layout, is_listening
from cbir_dist.serve.actors import QueryActors
from cbir_dist.serve.app import create_app
from cbir_dist.serve.duplicates import Duplicates
from cbir_dist.serve.writes import Writes
from cbir_dist.settings import Settings
from cbir_dist.workers.ray_session import ray_session
from cbir_dist.workers.threads import cores

_MAX_DEFAULT_ACTORS = 8
_BACKLOG = 2048


def run(settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or SIGINT, and finish the requests in flight. `on_ready` gets the link to open."""
    given = settings.token and protocol.checked_token(settings.token.get_secret_value())
    write_token = settings.write_token and protocol.checked_token(settings.write_token.get_secret_value())
    token = given or secrets.token_urlsafe(24)
    # An outage of Milvus must end a query with its own error, before the actor counts as hung.
    retry_seconds = min(settings.milvus_patience, settings.query_timeout / 3)
    settings = settings.model_copy(
        update={"token": None, "write_token": None, "milvus_patience": retry_seconds}
    )
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # a broken form gets its own answer
    size = settings.actors or min(cores(), _MAX_DEFAULT_ACTORS)

    async def serve(ray: Any, index: Index, listener: socket.socket) -> None:
        async with QueryActors(ray, settings, size) as actors, Writes(index, actors) as writes:
            tokens = token, write_token or None
            config = uvicorn.Config(
                create_app(index, actors, writes, Duplicates(settings), *tokens, settings.upload_limit),
                lifespan="off",
                ws="none",
                log_level="error",
                access_log=False,  # the link carries the token
                proxy_headers=False,
                server_header=False,
                backlog=_BACKLOG,
                timeout_keep_alive=75,  # longer than the usual 60 s of a proxy in front
                timeout_graceful_shutdown=math.ceil(2 * settings.query_timeout),
            )
            with _local_socket(settings.layout.socket_path(protocol.SOCKET_NAME)) as local:
                # A token that the user chose is not printed: it would end up in logs.
                link = _address(listener) + ("" if given else f"?token={token}")
                await _Server(config, lambda: on_ready(link)).serve([listener, *local])

    with ExitStack() as stack:
        listener = stack.enter_context(_bound(settings.host, settings.port))
        _need_folder(settings.layout, create=bool(write_token))
        index = stack.enter_context(Index(settings=settings))
        # Milvus Lite lives here, where no picture is decoded, so that it outlasts any actor.
        index.host_milvus()
        ray = stack.enter_context(ray_session(settings.ray_address, cpus=size))
        asyncio.run(serve(ray, index, listener))


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What is loaded by now stays for good. A full collection over it would stall every request.
        gc.freeze()
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """As uvicorn's, except that the signal is not raised again: Ray has yet to be stopped."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True


def _need_folder(layout: Layout, *, create: bool) -> None:
    """An empty folder, such as a new volume, is served until it is filled. A missing one may be a typo."""
    if not (create or layout.shared or layout.root.is_dir()):
        raise NotFoundError(f"There is no index in {layout.root}: make one with `cbir index FOLDER`.")
    with storage_errors(layout):
        layout.claim()


def _bound(host: str, port: int) -> socket.socket:
    """Take the port first, so that a taken one is reported before the slow start of Ray."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns off Nagle's delay only on sockets that name their protocol.
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
        return socket.socket(family, kind, protocol, listener.detach())
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port."
        ) from None


@contextmanager
def _local_socket(path: Path) -> Iterator[list[socket.socket]]:
    """The socket by which `cbir search` finds this server. None, if another server of the index has it."""
    if is_listening(path):
        yield []
        return
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as local:
        local.bind(str(path))
        path.chmod(0o600)
        local.listen(_BACKLOG)
        try:
            yield [local]
        finally:
            local.close()
            if not is_listening(path):  # a new server may have taken it while this one drained
                path.unlink(missing_ok=True)


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
