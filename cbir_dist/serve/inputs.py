"""What requests may carry. None names a path or URL to read."""

import json
from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from pydantic import ConfigDict, Field, create_model

from cbir_dist.conditions import check_where
from cbir_dist.errors import ForbiddenError, UsageError
from cbir_dist.queries import MAX_ID, text_options

Id = Annotated[int, Path(ge=0, le=MAX_ID, description="The `id` of a hit or an entry.")]

_OPTIONS: dict[str, Any] = {
    option.name: (
        kind,
        Field([] if option.default == () else option.default, description=option.metadata["help"]),
    )
    for option, kind in text_options()
}
# A misspelt option must not pass for a search that obeyed it.
SearchParams: Any = create_model("SearchParams", __config__=ConfigDict(extra="forbid"), **_OPTIONS)


class ColorParams(SearchParams):
    color: list[str] = Field(description="One to five times: `#c0392b:70` (with `#` as `%23`), `navy`.")


At = Annotated[float | None, Field(ge=0, lt=1e9, description="The `time` or `page` of a hit.")]


class IdParams(SearchParams):
    at: At = None


class TextParams(IdParams):
    text: str = Field(description="Such as `a red bus in the rain`.")
    id: int | None = Field(None, ge=0, le=MAX_ID, description="An indexed picture that hits should be like.")


async def _conditions(
    where: Annotated[list[str] | None, Query(description="Such as `price<20`. All must hold.")] = None,
) -> tuple[str, ...]:
    return check_where(where)


Where = Annotated[tuple[str, ...], Depends(_conditions)]


async def _need_write_token(request: Request) -> None:
    if not request.state.may_write:
        raise ForbiddenError("This token may only read: writes need the server's CBIR_WRITE_TOKEN.")


WRITES = Depends(_need_write_token)
"""Refuses a request before its body is read."""


def only_parameters(*names: str) -> Any:
    """Refuses any other in the query string. A misspelt filter must not pass for one that was obeyed."""

    async def check(request: Request) -> None:
        for name in request.query_params.keys() - set(names):
            raise UsageError(f"Unknown parameter {name[:40]!r}: /docs lists the parameters.")

    return Depends(check)


async def pictures(request: Request, most: int) -> list[tuple[str, bytes]]:
    """The name and bytes of each file of a multipart form, or else the whole body as one picture."""
    return (await form(request, most))[0]


async def form(
    request: Request, most: int, field: str | None = None, field_bytes: int = 1 << 20
) -> tuple[list[tuple[str, bytes]], str | None]:
    """As `pictures`, and also the text of the one field that the form may hold beside its files."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return [("upload", await request.body())], None
    files, text = [], None
    async with request.form(max_files=most, max_fields=8, max_part_size=field_bytes) as parts:
        for name, part in parts.multi_items():
            if not isinstance(part, str):
                files.append((part.filename or "upload", await part.read()))
            elif name == field:
                text = part
            else:
                others = f"The only other field is `{field}`." if field else "Options go in the query string."
                raise UsageError(f"The field {name[:40]!r} is not a file. {others}")
    if not files:
        raise UsageError("The form holds no file: add a picture to it.")
    return files, text


async def json_body(request: Request, most: int) -> Any:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > most:
            raise UsageError(f"The body is over the limit of {most:,} bytes.")
    return parsed(body, "The body")


def parsed(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not valid JSON: {error!s:.100}.") from None


def body_schema(many: bool, field: str | None = None) -> dict[str, Any]:
    """What `form` reads, for OpenAPI. FastAPI itself would take only one kind of body."""
    file = {"type": "string", "format": "binary"}
    parts: dict[str, Any] = {"image": {"type": "array", "items": file} if many else file}
    parts |= {field: {"type": "string", "description": "JSON"}} if field else {}
    content: dict[str, Any] = {} if many else {"application/octet-stream": {"schema": file}}
    content["multipart/form-data"] = {"schema": {"type": "object", "properties": parts}}
    return {"requestBody": {"required": True, "content": content}}
