"""The web application: the API, its docs, the page and the routes for monitoring."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from cbir_dist.client import protocol
from cbir_dist.errors import NotFoundError, UsageError
from cbir_dist.serve import api, items
from cbir_dist.serve.actors import QueryActors
from cbir_dist.serve.audit import audit_routes
from cbir_dist.serve.duplicates import Duplicates
from cbir_dist.serve.middleware import WEB, Guard, problem
from cbir_dist.serve.monitoring import monitoring_routes
from cbir_dist.serve.writes import Writes

if TYPE_CHECKING:
    from cbir_dist.index import Index


def create_app(
    index: Index,
    actors: QueryActors,
    writes: Writes,
    duplicates: Duplicates,
    token: str,
    write_token: str | None,
    upload_limit: int,
) -> FastAPI:
    app = FastAPIOffline(
        title="cbir-dist",
        version=version("cbir-dist"),
        description=f"Find pictures by picture. A request may carry up to {upload_limit} MiB.",
        redoc_url=None,
        static_url="/swagger",
        redirect_slashes=False,
        exception_handlers={RequestValidationError: _invalid, HTTPException: _unserved},
    )
    app.add_middleware(Guard, token=token, write_token=write_token, upload_limit=upload_limit)
    for router in (
        api.search_routes(actors),
        api.collection_routes(index, actors),
        api.duplicate_routes(index, duplicates),
        items.read_routes(index, actors),
        items.write_routes(writes),
        audit_routes(index),
    ):
        failed = {"model": protocol.Problem, "description": "What went wrong, and what to do."}
        app.include_router(router, prefix="/api", responses={"4XX": failed, "5XX": failed})
    app.include_router(monitoring_routes(index, actors))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(WEB / "index.html")

    app.mount("/static", StaticFiles(directory=WEB), "static")

    # The guard checks the token before any route is chosen, so FastAPI cannot know of it.
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    schema["security"] = [{"token": []}]
    return app


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    name = str(first["loc"][1])[:40]
    if first["type"] == "extra_forbidden":
        return problem(UsageError(f"Unknown parameter {name!r}: /docs lists the parameters."))
    return problem(UsageError(f"Bad parameter {name!r}: {first['msg']}."))


async def _unserved(request: Request, error: HTTPException) -> Response:
    """Starlette's own refusals, such as an unknown route or a broken form, in our shape."""
    kind = NotFoundError if error.status_code == 404 else UsageError
    response = problem(kind(f"{error.detail.rstrip('.')}: /docs describes the API."), error.status_code)
    response.headers.update(error.headers or {})
    return response
