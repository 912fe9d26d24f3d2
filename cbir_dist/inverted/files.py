"""The inverted index on disk: files that are written once, and a manifest that names those in use.

The catalog holds the manifest. A file is whole and synced before a manifest names it, and is deleted only
when none does. So a crash leaves the old index or the new one.
"""

import json
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO, Self

FOLDER = "inverted"
_VERSION = 2


@dataclass(frozen=True)
class File:
    name: str
    checksum: int


@dataclass(frozen=True)
class Manifest:
    vocabulary: File
    learned_from: int
    """The number of pictures when the vocabulary was learned."""
    segments: tuple[File, ...]
    gone: tuple[int, ...]
    """Pictures that searches skip, until their segment is next written."""
    position: int
    """The others are the pictures that were live at this position of the outbox."""

    @property
    def files(self) -> tuple[File, ...]:
        return self.vocabulary, *self.segments

    def to_json(self) -> str:
        return json.dumps({"version": _VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | None) -> Self | None:
        """None if there is none, or if another release wrote it: the index is then built again."""
        fields = json.loads(text or "{}")
        if fields.get("version") != _VERSION:
            return None
        segments = tuple(File(**file) for file in fields["segments"])
        vocabulary, gone = File(**fields["vocabulary"]), tuple(fields["gone"])
        return cls(vocabulary, fields["learned_from"], segments, gone, fields["position"])


def write_file(folder: Path, suffix: str, write: Callable[[BinaryIO], None]) -> File:
    """Write a file under a name that was never used, so that no reader can mistake it for an older one."""
    path = folder / f"{secrets.token_hex(8)}.{suffix}"
    try:
        with path.open("xb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    return File(path.name, _checksum(path))


def copy_file(source: Path, target: Path, file: File) -> Path:
    """Copy it from one folder to another. Raises ValueError if it is damaged."""
    with (source / file.name).open("rb") as original:
        copy = write_file(target, file.name.rpartition(".")[2], partial(shutil.copyfileobj, original))
    if copy.checksum != file.checksum:
        raise ValueError("A file of the inverted index is damaged.")
    return (target / copy.name).replace(target / file.name)


def is_intact(folder: Path, file: File) -> bool:
    try:
        return _checksum(folder / file.name) == file.checksum
    except OSError:
        return False


def delete_others(folder: Path, manifests: Iterable[Manifest]) -> None:
    """Delete the files that no manifest names. Searches that have one open can still read it."""
    named = {file.name for manifest in manifests for file in manifest.files}
    for path in [*folder.glob("*.words"), *folder.glob("*.postings")]:
        if path.name not in named:
            path.unlink(missing_ok=True)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum
