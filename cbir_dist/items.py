"""Keys and metadata as users give them, and their limits. Standard library only."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from cbir_dist.errors import UsageError

MAX_KEY_BYTES = 1_024
MAX_META_BYTES = 65_536
MAX_DEPTH = 8
UPLOAD = "upload:"
"""How the path of an upload starts. Nothing on disk has that path."""
FILE_FIELDS = ("folder", "taken", "camera", "width", "height", "size", "format")
"""What a filter can ask of every file."""

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


class NewItem(NamedTuple):
    """A picture to add, as a path, bytes, a PIL image or an RGB array."""

    image: Any
    key: str
    meta: Mapping[str, Any] | None = None


def new_items(items: object) -> Iterator[NewItem]:
    """What `add_many` was given, one item at a time."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise UsageError("add_many takes a list of items, each as (image, key, meta): use add for one.")
    return map(_as_new_item, items)


def _as_new_item(item: object) -> NewItem:
    """Take a tuple of picture, key and metadata, or a mapping with the names `image`, `key` and `meta`."""
    try:
        return NewItem(**item) if isinstance(item, Mapping) else NewItem(*item)  # type: ignore[misc]
    except TypeError:
        raise UsageError(
            f"An item is (image, key), (image, key, meta) or a mapping with those names, not {item!r:.40}."
        ) from None


class ListedItem(NamedTuple):
    """What a row of a manifest, or a sample of a shard, says of a file."""

    path: str
    key: str | None
    meta: str
    """As JSON."""
    row: int | None = None


class Facts(NamedTuple):
    """What a picture's file says of itself."""

    format: str | None = None
    taken: str | None = None
    """As `2020-05-17T12:30:00`, by the camera's clock."""
    camera: str | None = None


class Place(NamedTuple):
    """Where a part lies in its file."""

    time: float | None = None
    page: int | None = None
    box: tuple[int, int, int, int] | None = None
    """A figure's left, top, right and bottom, in pixels of its page."""

    @property
    def at(self) -> float:
        return self.page or self.time or 0


def upload_path(key: str) -> str:
    """A long one ends in a digest, since PostgreSQL indexes no more than 2,600 bytes."""
    name = quote(key, safe=" +,:=@", errors="surrogateescape")
    return UPLOAD + (
        name if len(name) <= 2_000 else f"{name[:2_000]}#{hashlib.sha256(name.encode()).hexdigest()}"
    )


def is_upload(path: str) -> bool:
    return path.startswith(UPLOAD)


def check_key(key: object) -> str:
    if not isinstance(key, str) or not key or "\0" in key:
        raise UsageError(f"A key is text, not empty and with no NUL character, not {key!r:.40}.")
    try:
        size = len(os.fsencode(key[: MAX_KEY_BYTES + 1]))
    except UnicodeEncodeError:
        raise UsageError(f"The key {key!r:.40} is not valid Unicode.") from None
    if size > MAX_KEY_BYTES:
        raise UsageError(f"The key {key!r:.40} is over the limit of {MAX_KEY_BYTES:,} bytes.")
    return key


def check_meta(meta: object) -> str:
    """Metadata as JSON, which must be an object. NumPy's values, dates and decimals are converted."""
    if not isinstance(meta, Mapping | None):
        raise UsageError(f'Metadata is a mapping, such as {{"price": 12}}, not {meta!r:.40}.')
    try:
        text = json.dumps(dict(meta or {}), ensure_ascii=False, allow_nan=False, default=_plain)
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"Metadata must fit into JSON, with finite numbers: {error!s:.100}.") from None
    if size > MAX_META_BYTES:
        raise UsageError(f"The metadata is over the limit of {MAX_META_BYTES:,} bytes, as JSON.")
    if text.count("{") + text.count("[") > MAX_DEPTH:
        list(fields_of(json.loads(text)))
    return text


def _plain(value: Any) -> Any:
    for convert in ("isoformat", "tolist", "__float__"):
        if hasattr(value, convert):
            return getattr(value, convert)()
    raise TypeError(f"a {type(value).__name__} does not")


def fields_of(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str, float | None]]:
    """What filters see of metadata: each lower-case name with its value as text and, if it is one, a number.

    A list gives its name several values, and an object's names follow a dot.
    """
    if depth > MAX_DEPTH:
        raise UsageError(f"The metadata is nested more than {MAX_DEPTH} levels deep.")
    if isinstance(value, dict):
        for inner, part in value.items():
            yield from fields_of(part, f"{name}.{inner.lower()}" if name else inner.lower(), depth + 1)
    elif isinstance(value, list):
        for part in value:
            yield from fields_of(part, name, depth + 1)
    elif isinstance(value, str):
        yield name, value, as_number(value)
    elif value is not None:
        exact = isinstance(value, float) or (type(value) is int and abs(value) < 2**53)
        yield name, json.dumps(value), value if exact and math.isfinite(value) else None


def as_number(text: str) -> float | None:
    """The value of a plain decimal number. Codes such as 007, 1e5 and those of 16 digits are text."""
    return float(text) if _NUMBER.fullmatch(text) else None
