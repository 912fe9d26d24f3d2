"""The routes under /api. The docstrings are the OpenAPI descriptions."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cbir_dist import metrics
from cbir_dist.client import protocol
from cbir_dist.errors import ImageError
from cbir_dist.queries import MAX_ID, Indexed, Level, Options, Palette, Words
from cbir_dist.results import Answer, DuplicateGroup, Entry, Status, TreePage
from cbir_dist.serve.actors import QueryActors
from cbir_dist.serve.duplicates import Duplicates
from cbir_dist.serve.inputs import (
    WRITES,
    At,
    ColorParams,
    Id,
    IdParams,
    SearchParams,
    TextParams,
    Where,
    body_schema,
    pictures,
)

if TYPE_CHECKING:
    from cbir_dist.index import Index

_JPEG: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {"image/jpeg": {}}}}}

_FileId = Annotated[int, Field(ge=0, le=MAX_ID)]
Search = Annotated[SearchParams, Query()]
Side = Annotated[int, Query(ge=16, le=4096, description="The longer side, at most, in pixels.")]
Offset = Annotated[int, Query(ge=0, le=MAX_ID >> 1, description="`next_offset` of the page before.")]


def as_json(value: Any, status: int = 200) -> Response:
    return Response(protocol.dumps(value), status, {"Cache-Control": "no-store"}, "application/json")


async def for_each[T](
    files: list[tuple[str, bytes]], at_once: int, call: Callable[[bytes], Awaitable[T]]
) -> list[T]:
    """The result for each file, a few at a time so that other requests get their turn. A bad one is named."""
    turn = asyncio.Semaphore(at_once)

    async def one(name: str, data: bytes) -> T:
        async with turn:
            try:
                return await call(data)
            except ImageError as error:
                raise type(error)(f"{name[:200]!r}: {error}" if len(files) > 1 else str(error)) from None

    tasks = [asyncio.create_task(one(*file)) for file in files]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def search_routes(actors: QueryActors) -> APIRouter:
    router = APIRouter(tags=["search"])

    async def ask(kind: str, query: bytes | Indexed | Palette | Words, options: Options) -> Answer:
        start = time.perf_counter()
        picture = query.image if isinstance(query, Words) else query
        upload = picture if isinstance(picture, bytes) else None
        (answer,) = await actors.call("answer", [query], options, input_key=upload)
        # Only answers are timed: quick refusals would make an overloaded server look fast.
        metrics.QUERY_SECONDS.labels(kind).observe(time.perf_counter() - start)
        metrics.CLUSTERS_SEARCHED.inc(answer.clusters_searched)
        metrics.ROWS_SEARCHED.inc(answer.rows_searched)
        return answer

    for kind in ("upload", "id", "colors", "text"):
        metrics.QUERY_SECONDS.labels(kind)

    @router.post("/search", response_model=Answer, openapi_extra=body_schema(many=False))
    async def search(request: Request, params: Search) -> Response:
        """The best matches for one picture, sent as the body or as the file of a form."""
        options = Options.parse(**dict(params))
        ((_, data),) = await pictures(request, most=1)
        return as_json(await ask("upload", data, options))

    @router.post("/search/batch", response_model=list[Answer], openapi_extra=body_schema(many=True))
    async def search_batch(request: Request, params: Search) -> Response:
        """An answer for each of up to 64 files, in their order. One bad file fails the request."""
        options = Options.parse(**dict(params))
        files = await pictures(request, protocol.MAX_BATCH)
        return as_json(await for_each(files, actors.size, lambda data: ask("upload", data, options)))

    @router.get("/search/colors", response_model=Answer)
    async def search_colors(params: Annotated[ColorParams, Query()]) -> Response:
        """Pictures with these colours, in these shares."""
        options = Options.parse(**params.model_dump(exclude={"color"}))
        return as_json(await ask("colors", Palette(tuple(params.color)), options))

    async def by_words(params: TextParams, upload: bytes | None) -> Response:
        options = Options.parse(**params.model_dump(exclude={"text", "id", "at"}))
        indexed = None if params.id is None else Indexed(params.id, params.at)
        return as_json(await ask("text", Words(params.text, indexed if upload is None else upload), options))

    @router.get("/search/text", response_model=Answer)
    async def search_text(params: Annotated[TextParams, Query()]) -> Response:
        """The pictures that these words describe. The index needs the recipe `text`."""
        return await by_words(params, None)

    @router.post("/search/text", response_model=Answer, openapi_extra=body_schema(many=False))
    async def search_text_and_picture(request: Request, params: Annotated[TextParams, Query()]) -> Response:
        """The pictures that are like the one sent, and that these words describe."""
        return await by_words(params, (await pictures(request, most=1))[0][1])

    @router.get("/images/{id}/similar", response_model=Answer)
    async def search_id(id: Id, params: Annotated[IdParams, Query()]) -> Response:
        """The best matches for an indexed picture, itself first."""
        return as_json(
            await ask("id", Indexed(id, params.at), Options.parse(**params.model_dump(exclude={"at"})))
        )

    return router


def collection_routes(index: Index, actors: QueryActors) -> APIRouter:
    """Catalog reads run in this process's threads. Whatever decodes a picture runs on an actor."""
    router = APIRouter(tags=["collection"])

    @lru_cache(1)
    def summary(version: Hashable) -> Status:
        """Every open page asks for it again and again."""
        return replace(index.status(), failures=())

    @router.get("/status", response_model=Status)
    def status(failures: Annotated[bool, Query(description="List the failed files.")] = True) -> Response:
        """The state of the index, as `cbir status` shows it."""
        return as_json(index.status() if failures else summary(index.version()))

    @router.get("/access", response_model=protocol.Access)
    async def access(request: Request) -> Response:
        """Whether this token may change the index, and how much a request may carry."""
        settings = index.settings
        may_write = request.state.may_write
        return as_json(protocol.Access(may_write, str(settings.index), settings.upload_limit << 20))

    @router.get("/tree", response_model=TreePage)
    def browse(
        where: Where,
        node: Annotated[int | None, Query(ge=0, le=MAX_ID, description="Leave out for the root.")] = None,
        offset: Offset = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 60,
    ) -> Response:
        """A node of the cluster tree. Node numbers change when the index clusters again."""
        return as_json(index.browse(node, offset, limit, where))

    @router.get("/images/{id}", response_model=Entry)
    def entry(id: Id, at: Annotated[At, Query()] = None) -> Response:
        """An indexed file's path, size and main colours. With `at`, those of a frame or page."""
        return as_json(index.entry(id, at))

    @router.get("/images/{id}/thumbnail", **_JPEG)
    async def thumbnail(
        id: Id,
        side: Side = 320,
        at: Annotated[At, Query()] = None,
        v: Annotated[str, Query(description="The file's `hash`. It lets the answer be cached.")] = "",
    ) -> Response:
        """An indexed picture as an upright JPEG. It is made from the original, which must be at hand."""
        data = await actors.call("thumbnail", id, side, at, input_key=id, low_priority=True)
        # An id outlives its content, so only an address that names the content may be cached.
        caching = "private, max-age=600" if v else "no-store"
        return Response(data, headers={"Cache-Control": caching}, media_type="image/jpeg")

    @router.post("/preview", openapi_extra=body_schema(many=False), **_JPEG)
    async def preview(request: Request, side: Side = 640) -> Response:
        """An upload as a JPEG, for formats that browsers cannot show. `Image-Size` gives its own `W,H`."""
        ((_, data),) = await pictures(request, most=1)
        jpeg, width, height = await actors.call("preview", data, side, input_key=data)
        return Response(jpeg, headers={"Image-Size": f"{width},{height}"}, media_type="image/jpeg")

    return router


def duplicate_routes(index: Index, duplicates: Duplicates) -> APIRouter:
    router = APIRouter(tags=["duplicates"])

    @router.get(
        "/duplicates",
        response_model=protocol.DuplicatesPage,
        responses={202: {"model": protocol.DuplicatesPage}},
    )
    async def duplicates_in_index(
        where: Where,
        level: Level = "photo",
        offset: Offset = 0,
        limit: Annotated[int | None, Query(ge=1, le=MAX_ID >> 1, description="Leave out for all.")] = None,
        wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait before a 202.")] = 20,
        refresh: Annotated[bool, Query(description="Search again if the index has changed.")] = True,
    ) -> Response:
        """Groups of copies. After a 202, and for later pages, ask again with `refresh=false`."""
        version = await asyncio.to_thread(index.version)
        groups = await duplicates.in_index(level, where, version, refresh, wait)
        if groups is None:
            return as_json(protocol.DuplicatesPage(done=False), 202)
        end = offset + (limit or len(groups))
        saved = sum(group.reclaimable_bytes for group in groups)
        after = end if end < len(groups) else None
        return as_json(protocol.DuplicatesPage(True, tuple(groups[offset:end]), len(groups), saved, after))

    @router.post(
        "/duplicates",
        response_model=list[DuplicateGroup] | protocol.Comparison,
        openapi_extra=body_schema(many=True),
    )
    async def duplicates_of_uploads(
        request: Request,
        where: Where,
        level: Level = "photo",
        skipped: Annotated[bool, Query(description="Answer with `groups` and the `skipped` files.")] = False,
    ) -> Response:
        """Which of up to 1,000 files the index already has. They are not added, and their `id` is null."""
        found = await duplicates.against(level, where, await pictures(request, protocol.MAX_AGAINST))
        return as_json(found if skipped else found.groups)

    @router.post("/duplicates/dismiss", status_code=204, dependencies=[WRITES])
    async def dismiss(id: Annotated[list[_FileId], Query(min_length=2, max_length=100)]) -> None:
        """These files are not copies: never group them again. It needs the token `CBIR_WRITE_TOKEN`."""
        await asyncio.to_thread(index.dismiss_ids, id)

    return router
