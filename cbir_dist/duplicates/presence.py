"""Looks at files to see whether they are still what was indexed. None is decoded here."""

import os
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from cbir_dist.catalog.copies import IndexedFile
from cbir_dist.errors import CbirError
from cbir_dist.images.formats import VIDEO
from cbir_dist.items import is_upload
from cbir_dist.sources import files, local
from cbir_dist.sources.contents import digest_of, open_content
from cbir_dist.sources.locations import is_url, resolved
from cbir_dist.sources.names import suffix

_THREADS = 4
_SIDECARS = ".xmp", ".XMP", ".aae", ".AAE"
_OF_PHOTOS, _OF_VIDEOS = (".mov", ".MOV"), (".srt", ".vtt", ".heic", ".HEIC", ".jpg", ".JPG")


@dataclass(frozen=True, slots=True)
class SeenFile:
    file: IndexedFile
    present: bool
    """It is there now, with the indexed bytes."""
    identity: str
    """Equal for all names of one file."""
    names: int = 1
    """Its hard links."""
    linked: bool = False
    """Its path now leads through a symbolic link."""
    modified: int = 0
    sidecars: frozenset[str] = frozenset()
    """The extensions of the files that go with it by name, such as its notes or a Live Photo's video."""


def look_at(wanted: Sequence[tuple[IndexedFile, bytes]]) -> list[SeenFile]:
    """Each file, given with its hash. A local file whose stamp is unchanged is not read."""
    seen = [_by_stamp(file) for file, _ in wanted]
    unsure = [number for number, found in enumerate(seen) if not found.present]
    with ThreadPoolExecutor(_THREADS) as threads:
        for number, present in zip(unsure, threads.map(lambda n: _has_hash(*wanted[n]), unsure), strict=True):
            seen[number] = replace(seen[number], present=present)
    return seen


def _by_stamp(file: IndexedFile) -> SeenFile:
    if is_upload(file.path):
        return SeenFile(file, True, file.path)
    if file.span or is_url(file.path):
        return SeenFile(file, False, file.path)
    try:
        status = os.stat(file.path)
    except OSError:
        return SeenFile(file, False, f"gone {file.inode or file.path}")
    identity = f"{status.st_dev}:{status.st_ino}" if status.st_ino else file.path
    same = stat.S_ISREG(status.st_mode) and (status.st_size, local.stamp(status)) == (file.size, file.stamp)
    # Indexed paths have their links resolved, so one that has appeared since leads to another inode.
    moved = identity != file.inode or os.path.islink(file.path)
    linked = moved and os.path.realpath(file.path) != file.path
    return SeenFile(file, same, identity, status.st_nlink, linked, status.st_mtime_ns, _sidecars(file.path))


def _sidecars(path: str) -> frozenset[str]:
    stem = os.path.splitext(path)[0]
    own = _OF_VIDEOS if suffix(path) in VIDEO.extensions.split() else _OF_PHOTOS
    names = [(stem, extension) for extension in _SIDECARS + own] + [(path, ".xmp"), (path, ".json")]
    return frozenset(end.lower() for start, end in names if os.access(start + end, os.F_OK))


def _has_hash(file: IndexedFile, hash: bytes) -> bool:
    try:
        stamped = is_url(file.path) and not file.span and file.stamp
        if stamped and files.stat(file.path) == (file.size, file.stamp):
            return True
        with open_content(resolved(file.path), file.span) as content:
            return digest_of(content) == hash
    except CbirError:
        return False
