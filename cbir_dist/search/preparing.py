"""From a query by picture, in any of its forms, to what is ranked."""

import hashlib
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from cbir_dist.catalog.entries import Entries, StoredFile
from cbir_dist.errors import ImageError, ReadError
from cbir_dist.images.decode import UprightImage, to_picture
from cbir_dist.images.geometry import Box, Geometry, Region
from cbir_dist.queries import Indexed, Options
from cbir_dist.results import Entry
from cbir_dist.search.candidates import QueryPicture
from cbir_dist.search.originals import read_picture
from cbir_dist.search.retrieval import VectorRetriever
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.sources.read import read_indexed
from cbir_dist.sources.scan import canonical


@dataclass(frozen=True)
class PreparedQuery:
    """A picture query, ready to be ranked."""

    picture: QueryPicture
    box: Box
    """The part that is searched with, in pixels of the whole upright query."""
    path: str | None = None


def prepare(
    snapshot: Snapshot, retriever: VectorRetriever, query: Any, side: int, options: Options
) -> PreparedQuery:
    if isinstance(query, Indexed):
        return _prepare_indexed(snapshot, retriever, query, side, options)
    if isinstance(query, str | os.PathLike):
        return _prepare_file(retriever, canonical(query), None, side, options)
    return _prepare_image(retriever, query, side, options)


def _prepare_indexed(
    snapshot: Snapshot, retriever: VectorRetriever, query: Indexed, side: int, options: Options
) -> PreparedQuery:
    """Search with the file, as any query does, or with its stored features if it is away or has changed."""
    with retriever.lock:
        file = Entries(snapshot.catalog, snapshot.generation).by_id(query.id, query.at)
        entry, encoding = file.entry, snapshot.features.encoding(file.picture)
    if file.place and (options.region or options.verify):
        with suppress(*([] if options.region else [ImageError, ReadError])):
            return _prepare_part(retriever, file, side, options.region)
    if options.region is not None and file.copy:
        return _prepare_copy(retriever, file.copy, entry, side, options.region)
    if options.region is not None:
        return _prepare_file(retriever, entry.path, file.span, side, options)

    def load(side: int) -> np.ndarray | None:
        if file.copy:
            return to_picture(file.copy, side).rgb
        with suppress(ImageError, ReadError):
            if hashlib.sha256(data := read_indexed(entry.path, file.span)).hexdigest() == entry.hash:
                return to_picture(data, side).rgb
        return None

    identical = file.picture if retriever.live(np.array([file.picture]))[0] else None
    rgb = load(side) if options.verify and snapshot.generation.has_keypoints else None
    picture = QueryPicture(rgb, encoding, identical, max(entry.width, entry.height), load)
    return PreparedQuery(picture, (0, 0, entry.width, entry.height), entry.path)


def _prepare_part(
    retriever: VectorRetriever, file: StoredFile, side: int, region: Region | None
) -> PreparedQuery:
    """Search with a frame or a page."""
    live = region is None and retriever.live(np.array([file.picture]))[0]
    prepared = _prepare_pixels(
        partial(read_picture, file, region=region), side, region, file.picture if live else None
    )
    return replace(prepared, path=file.entry.path)


def _prepare_copy(
    retriever: VectorRetriever, copy: bytes, entry: Entry, side: int, region: Region
) -> PreparedQuery:
    """Search with a region of an upload, which is given in pixels of the original and not of its copy."""
    box = left, top, right, bottom = Geometry((entry.width, entry.height)).box(region)
    scale = to_picture(copy, 1).width / entry.width
    reduced = left * scale, top * scale, max((right - left) * scale, 1), max((bottom - top) * scale, 1)
    return replace(_prepare_image(retriever, copy, side, Options(region=reduced)), box=box, path=entry.path)


def _prepare_file(
    retriever: VectorRetriever, path: str, span: tuple[int, int] | None, side: int, options: Options
) -> PreparedQuery:
    try:
        return replace(_prepare_image(retriever, read_indexed(path, span), side, options), path=path)
    except (ImageError, ReadError) as error:
        raise type(error)(f"Cannot search with {path}: {error}") from None


def _prepare_image(retriever: VectorRetriever, image: Any, side: int, options: Options) -> PreparedQuery:
    def decode(side: int) -> UprightImage:
        # A PIL image loads itself on first use, and a batch may hold the same one twice.
        with retriever.lock if isinstance(image, Image.Image) else nullcontext():
            return to_picture(image, side, options.region)

    identical = None
    if options.region is None and isinstance(image, bytes):
        digest = hashlib.sha256(image).digest()
        with retriever.lock:
            identical = retriever.entries.with_hash(digest)
    return _prepare_pixels(decode, side, options.region, identical)


def _prepare_pixels(
    decode: Callable[[int], UprightImage], side: int, region: Region | None, identical: int | None
) -> PreparedQuery:
    upright = decode(side)
    left, top, right, bottom = box = Geometry((upright.width, upright.height)).box(region)
    longest = round(max(right - left, bottom - top))
    return PreparedQuery(QueryPicture(upright.rgb, None, identical, longest, lambda n: decode(n).rgb), box)
