"""Tar shards, as WebDataset and img2dataset write them. A member's path is `<shard>/<member name>`."""

import functools
import json
import os
import posixpath
import re
import tarfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

from cbir_dist.errors import AbsentError, ReadError
from cbir_dist.images.limits import check_bytes
from cbir_dist.sources import files
from cbir_dist.sources.locations import is_url
from cbir_dist.sources.names import PICTURES, SHARD, hidden, suffix
from cbir_dist.sources.passed_over import kind_of
from cbir_dist.sources.tar_headers import BLOCK, read_headers
from cbir_dist.sources.webdataset import SIDECARS, read_samples, sample_of

type Span = tuple[int, int]
"""The offset and size of a member's bytes in its shard."""


class Listings(Protocol):
    """A place to keep listings, so that an unchanged shard is not read again."""

    def get(self, shard: str, stamp: str) -> bytes | None: ...

    def put(self, shard: str, stamp: str, listing: bytes) -> None: ...


@dataclass(frozen=True)
class Listing:
    members: dict[str, Span]
    """The pictures, by name."""
    damage: str | None
    """Why the listing may be incomplete."""
    others: dict[str, int] = field(default_factory=dict)
    """How many other members it has, by kind."""
    sidecars: dict[str, Span] = field(default_factory=dict)
    """The members that hold a picture's metadata."""
    meta: dict[str, str] | None = None
    """Each picture's metadata, as JSON, if it was read."""
    errors: dict[str, str] = field(default_factory=dict)
    """What is wrong with each sidecar that could not be used."""


def list_shard(shard: str, size: int, stamp: str, listings: Listings | None = None) -> Listing:
    """What a shard holds. With a place to keep the listing, it has the metadata too."""
    if listings is None:
        return _read_listing(shard, size, stamp)
    kept = json.loads(zlib.decompress(data)) if (data := listings.get(shard, stamp)) else None
    # Format 1 kept a list, with no metadata. Which members are read depends on the extras.
    readable = zlib.crc32(" ".join(sorted(PICTURES)).encode())
    if isinstance(kept, dict) and kept.pop("readable", None) == readable:
        members = {name: tuple(span) for name, span in kept.pop("members").items()}
        return Listing(members, **kept)
    listing = _read_listing(shard, size, stamp)
    meta, errors = read_samples(shard, listing.members, listing.sidecars)
    listing = replace(listing, sidecars={}, meta=meta, errors=errors)
    listings.put(shard, stamp, zlib.compress(json.dumps(vars(listing) | {"readable": readable}).encode()))
    return listing


def is_shard(path: str) -> bool:
    """Whether a file is a shard. A local one may have lost its name to a link that was resolved."""
    if suffix(path) == SHARD:
        return True
    return suffix(path) not in PICTURES and not is_url(path) and files.read_range(path, 257, 5) == b"ustar"


def splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to read a path as a shard and a name within it."""
    if is_url(path):
        key = path.find("/", path.index("://") + 3)
        for mark in re.compile(r"\.tar/", re.IGNORECASE).finditer(path, key if key > 0 else len(path)):
            yield path[: mark.end() - 1], path[mark.end() :]
        return
    parent = path
    while not os.path.exists(parent) and parent != os.path.dirname(parent):
        parent = os.path.dirname(parent)
    if parent != path and os.path.isfile(parent) and is_shard(parent):
        yield parent, path[len(parent) + 1 :].replace(os.sep, "/")


def read_member(shard: str, name: str, span: Span | None) -> bytes:
    # A span may be older than the shard, so the header in front of it must still describe this member.
    if span is not None:
        offset, size = span
        check_bytes(size)
        data = files.read_range(shard, offset - BLOCK, BLOCK + size)
        if len(data) == BLOCK + size and _describes(data[:BLOCK], name, size):
            return data[BLOCK:]
    listing = list_shard(shard, *files.stat(shard))
    if name not in listing.members:
        raise ReadError(listing.damage) if listing.damage else AbsentError("No such picture in the shard.")
    offset, size = listing.members[name]
    check_bytes(size)
    return files.read_range(shard, offset, size) if size else b""


def _describes(block: bytes, name: str, size: int) -> bool:
    try:
        header = tarfile.TarInfo.frombuf(block, tarfile.ENCODING, "surrogateescape")
    except tarfile.HeaderError:
        return False
    # A long or non-ASCII name is whole only in an extra header further up.
    partial = len(header.name) >= tarfile.LENGTH_NAME or not name.isascii()
    return header.size == size and (partial or _plain(header.name) == name)


def _plain(name: str) -> str:
    """Without `./`, `..` or a leading slash, so that a member's path stays below its shard."""
    return posixpath.normpath("/" + name.lstrip("/"))[1:]


@functools.lru_cache(8)
def _read_listing(shard: str, size: int, stamp: str) -> Listing:
    headers, whole = read_headers(shard, size)
    members: dict[str, Span] = {}
    for header in headers:
        span = (header.offset_data, header.size) if header.isreg() else None
        span = members.get(_plain(header.linkname)) if header.islnk() else span
        if span and sum(span) <= size and suffix(header.name) in PICTURES:
            members[_plain(header.name)] = span
    damage = "The shard is cut off or damaged." if headers else "Not a whole, uncompressed tar file."
    samples = set(map(sample_of, members))
    rest = {
        _plain(h.name): (h.offset_data, h.size)
        for h in headers
        if h.isreg() and suffix(h.name) not in PICTURES
    }
    rest = {name: span for name, span in rest.items() if not any(map(hidden, name.split("/")))}
    sidecars = {
        name: span for name, span in rest.items() if suffix(name) in SIDECARS and sample_of(name) in samples
    }
    others = Counter(kind_of(name) for name in rest if name not in sidecars)
    return Listing(members, None if whole else damage, others, sidecars)
