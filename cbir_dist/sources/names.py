"""Which names are pictures, shards or lists, and which are passed over."""

import glob
import os
import re
from collections.abc import Sequence

from cbir_dist.images.formats import FORMATS, is_installed
from cbir_dist.sources.locations import is_url

PICTURES = frozenset(
    extension for format in FORMATS if is_installed(format.extra) for extension in format.extensions.split()
)
LISTS = frozenset({"txt", "lst", "list"})
MANIFESTS = frozenset({"csv", "tsv", "jsonl", "ndjson", "parquet"})
SHARD = "tar"

RECLAIMED = "cbir-reclaimed"
"""The folder that `cbir reclaim` moves spare copies into."""

# Recycle bins, snapshots, and the thumbnails that file servers make.
_SYSTEM = frozenset(
    {
        RECLAIMED,
        "#recycle",
        "#snapshot",
        "$recycle.bin",
        "@eadir",
        "@recently-snapshot",
        "@recycle",
        "__macosx",
        "lost+found",
        "recycler",
        "system volume information",
    }
)


def suffix(name: str) -> str:
    """The extension in lower case, without its dot."""
    _, dot, last = name.rpartition(".")
    return last.lower() if dot and "/" not in last else ""


def hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM


class Excludes:
    """Patterns that match the end of a path, or all of it if they are absolute, in any letter case."""

    def __init__(self, patterns: Sequence[str]) -> None:
        choices = [choice for pattern in patterns for choice in _expressions(pattern)]
        self._search = (
            re.compile(f"(?:{'|'.join(choices)})\\Z", re.IGNORECASE | re.DOTALL).search if choices else None
        )

    def __bool__(self) -> bool:
        return self._search is not None

    def match(self, path: str) -> bool:
        return self._search is not None and self._search(path.replace(os.sep, "/")) is not None

    def match_below(self, folder: str, path: str) -> bool:
        """Whether the path, or a folder on the way to it from `folder`, matches."""
        if self._search is None:
            return False
        path, folder = path.replace(os.sep, "/"), folder.replace(os.sep, "/") + "/"
        while path and not folder.startswith(path + "/"):
            if self.match(path):
                return True
            path = path.rpartition("/")[0]
        return False


def _expressions(pattern: str) -> list[str]:
    text = os.path.expanduser(pattern)
    if is_url(text):
        start, spellings = r"\A", {text}
    elif os.path.isabs(text):
        start, spellings = r"\A", {os.path.normpath(text), os.path.realpath(text)}
    else:
        # Patterns are remembered and used from any working folder, so `./` and `../` cannot anchor them.
        start, spellings = "/", {re.sub(r"\A(?:\.\.?(?:[/\\]|\Z))+", "", os.path.normpath(text))}
    spellings = {spelling.replace(os.sep, "/").rstrip("/") for spelling in spellings} - {""}
    # Brackets are common in real names, so a pattern also matches itself.
    return [start + form for text in spellings for form in (re.escape(text), *_translate(text))]


def _translate(pattern: str) -> set[str]:
    """A shell pattern as regular expressions."""
    # `glob` takes `**` only as a whole name. Inside one, as in `**.gif`, it may or may not cross folders.
    globs = {re.sub(r"(?<=[^/*])\*\*+|\*\*+(?=[^/*])", stars, pattern) for stars in ("*", "*/**/*")}
    return {glob.translate(text, recursive=True, include_hidden=True, seps="/") for text in globs}
