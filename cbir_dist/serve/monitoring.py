"""/healthz, /readyz and /metrics. Anyone may ask for them, so they read little and name nothing."""

import asyncio
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from cbir_dist import metrics
from cbir_dist.errors import CbirError, NotFoundError
from cbir_dist.serve.actors import QueryActors

if TYPE_CHECKING:
    from cbir_dist.index import Index

_PATIENCE, _FRESH = 3, 1  # seconds
_PUBLIC: dict = {"openapi_extra": {"security": []}}


class _Probe[T]:
    """Runs a call in one thread at a time. An answer serves for a moment, and a slow one is given up."""

    def __init__(self, call: Callable[[], T], fresh: float) -> None:
        self._call, self._fresh = call, fresh
        self._task: asyncio.Future[T] | None = None
        self._started = 0.0

    async def __call__(self) -> T | None:
        if self._task is None or (self._task.done() and time.monotonic() - self._started >= self._fresh):
            self._task, self._started = asyncio.ensure_future(asyncio.to_thread(self._call)), time.monotonic()
        with suppress(TimeoutError):
            return await asyncio.wait_for(asyncio.shield(self._task), _PATIENCE)
        return None


def monitoring_routes(index: Index, actors: QueryActors) -> APIRouter:
    router = APIRouter(tags=["monitoring"])
    measured: Hashable = object()

    def measure() -> None:
        """The index is sized only when it has changed."""
        nonlocal measured
        start = time.perf_counter()
        try:
            current = index.version()
            metrics.CATALOG_SECONDS.set(time.perf_counter() - start)
            metrics.CATALOG_UP.set(1)
            if current != measured:
                status = index.status()
                metrics.INDEX_IMAGES.set(status.images)
                metrics.INDEX_BYTES.set(status.bytes)
                for name, changes in index.lags().items():
                    metrics.LAG.labels(name).set(changes)
                measured = current
        except CbirError as error:  # the other metrics matter most when the index cannot be read
            metrics.CATALOG_UP.set(isinstance(error, NotFoundError))

    measuring, unreachable = _Probe(measure, 0), _Probe(index.unreachable, _FRESH)

    @router.get("/healthz", **_PUBLIC)
    async def health() -> Response:
        """200 while at least one query actor is ready, else 503. A restart may help."""
        return JSONResponse({"ok": actors.ready > 0, "actors": actors.ready}, 200 if actors.ready else 503)

    @router.get("/readyz", **_PUBLIC)
    async def readiness() -> Response:
        """200 while a search can be answered. Else 503, and `waiting` names actors, catalog or milvus."""
        found = await unreachable()
        waiting = ["actors"] * (not actors.ready) + (["catalog or milvus"] if found is None else found)
        return JSONResponse({"ok": not waiting, "waiting": waiting}, 503 if waiting else 200)

    @router.get("/metrics", response_class=Response, **_PUBLIC)
    async def prometheus() -> Response:
        """The metrics, in Prometheus's text format."""
        await measuring()
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return router
