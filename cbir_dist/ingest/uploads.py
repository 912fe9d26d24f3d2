"""Uploads: checking what a program sends, and recording one in the catalog."""

import io
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.files import FileTable
from cbir_dist.catalog.items import ItemRow, ItemTable
from cbir_dist.catalog.uploads import UploadTable
from cbir_dist.errors import ImageError, UsageError
from cbir_dist.images.formats import PDF, VIDEO
from cbir_dist.images.limits import check_bytes
from cbir_dist.ingest.jobs import Encoded
from cbir_dist.items import NewItem, check_key, check_meta, is_upload, upload_path
from cbir_dist.sources.locations import canonical
from cbir_dist.sources.read import read_bytes

DELETED = "deleted"
"""The key in `meta` that is set from a write that deletes something until the next `prune` erases it."""


class Upload(NamedTuple):
    key: str
    meta: str
    """As JSON."""
    data: bytes


def check_upload(item: NewItem) -> Upload:
    from cbir_dist.images.facts import format_of

    upload = Upload(check_key(item.key), check_meta(item.meta), _file_bytes(item.image))
    if format_of(upload.data) in (PDF, VIDEO):  # the index keeps only one small picture of an upload
        raise ImageError(
            "A video or a PDF cannot be uploaded: index the file, with a manifest for its key and metadata."
        )
    return upload


def _file_bytes(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        return read_bytes(canonical(image))
    if isinstance(image, bytes | bytearray | memoryview):
        check_bytes(len(image))
        return bytes(image)
    from PIL import Image

    from cbir_dist.images.decode import to_picture

    buffer = io.BytesIO()
    Image.fromarray(to_picture(image, 65_500).rgb).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def is_listed(item: ItemRow | None) -> bool:
    """Whether the item's file comes from a source. Taking such an item away needs the writer's lock."""
    return item is not None and not is_upload(item.path)


def check_replaceable(item: ItemRow | None) -> None:
    if item is not None and item.key is None:
        raise UsageError(f"{item.path} is the key of an indexed file: give the upload another key.")


def record_upload(
    catalog: Catalog, key: str, meta: str, size: int, picture: int, jpeg: Callable[[], bytes]
) -> str:
    """Add or replace an item, inside a transaction. Returns "added", "updated" or "unchanged"."""
    items, files, copies, path = (
        ItemTable(catalog),
        FileTable(catalog),
        UploadTable(catalog),
        upload_path(key),
    )
    old = items.find(key)
    if old is not None and old.key is not None and is_listed(old):
        items.override(old)
    file, before = files.at(path)
    if old is not None and (before, old.meta) == (picture, meta):
        return "unchanged"
    if not copies.has(picture):
        copies.put(picture, jpeg())
    if file is None or before != picture:
        file = files.put(file, (path, size, "", None, None), picture, None, retry=False)
        copies.release(before)
    items.put(os.fsencode(key), file, meta)
    if old is not None:
        catalog.set_meta(DELETED, "due")
    return "added" if old is None else "updated"


def kept_copy(encoded: object, data: Callable[[], bytes]) -> Callable[[], bytes]:
    """A way to get the copy to keep. Bytes that the index already knew have not been decoded yet."""
    from cbir_dist.images.reduced import decode_and_reduce

    return lambda: (isinstance(encoded, Encoded) and encoded.jpeg) or decode_and_reduce(data(), 1)[1]


def merged(meta: Any, patch: Any) -> Any:
    """A JSON merge patch (RFC 7396): objects are merged, and null removes a name."""
    if not isinstance(patch, Mapping):
        return patch
    old = meta if isinstance(meta, Mapping) else {}
    kept = {name: value for name, value in old.items() if patch.get(name, ...) is not None}
    return kept | {name: merged(old.get(name), value) for name, value in patch.items() if value is not None}
