"""What requests may carry. None names a path or URL to read."""

from typing import Annotated, Any, Literal

from fastapi import Path, Request
from pydantic import BaseModel, ConfigDict, Field

from cbir_dist.errors import UsageError
from cbir_dist.queries import MAX_K, Options

MAX_ID = 2**63 - 1  # SQLite's largest integer

Id = Annotated[int, Path(ge=0, le=MAX_ID, description="The `id` of a hit or an entry.")]


class SearchParams(BaseModel):
    # A misspelt option must not pass for a search that obeyed it.
    model_config = ConfigDict(extra="forbid")

    k: int = Field(10, ge=1, le=MAX_K, description="How many hits.")
    by: Literal["fusion", "lcf"] = Field("fusion", description="The space to search.")
    exact: bool = Field(False, description="Search every cluster.")
    verify: bool = Field(True, description="Run the geometric check.")
    verified_only: bool = Field(False, description="Leave out hits that fail the geometric check.")
    region: str | None = Field(None, description="`X,Y,W,H` in pixels of the upright query.")
    folder: int | None = Field(None, ge=0, le=MAX_ID, description="The `id` of a source in `/api/status`.")

    def options(self) -> Options:
        region = None
        if self.region is not None:
            try:
                x, y, width, height = map(float, self.region.split(","))
            except ValueError:
                raise UsageError("A region is four numbers, X,Y,W,H, as in region=10,20,300,200.") from None
            region = x, y, width, height
        return Options(self.k, self.by, self.exact, self.verify, self.verified_only, region, self.folder)


class ColorParams(SearchParams):
    color: list[str] = Field(description="One to five times: `#c0392b:70` (with `#` as `%23`), `navy`.")


async def pictures(request: Request, most: int) -> list[tuple[str, bytes]]:
    """The name and bytes of each file of a multipart form, or else the whole body as one picture."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        found = [("upload", await request.body())]
    else:
        async with request.form(max_files=most) as form:
            found = []
            for name, part in form.multi_items():
                if isinstance(part, str):
                    raise UsageError(
                        f"The field {name[:40]!r} is not a file. Options go in the query string."
                    )
                found.append((part.filename or "upload", await part.read()))
    if not found:
        raise UsageError("The form holds no file: add a picture to it.")
    return found


def body_schema(many: bool) -> dict[str, Any]:
    """What `pictures` reads, for OpenAPI. FastAPI itself would take only one kind of body."""
    file = {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"image": {"type": "array", "items": file} if many else file}}
    content: dict[str, Any] = {} if many else {"application/octet-stream": {"schema": file}}
    return {
        "requestBody": {"required": True, "content": {**content, "multipart/form-data": {"schema": form}}}
    }
