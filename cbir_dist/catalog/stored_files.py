"""Files that PostgreSQL holds for every machine: models and the inverted index. The index folder caches them.

A file never changes under its name. A cached one is read-only, which tells it from one still being written.
"""

import os
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from cbir_dist.layout import Layout

_PIECE = 4 << 20
_CACHED = 0o400


def store(db: Any, layout: Layout, path: Path) -> None:
    """Outside a transaction it keeps no other writer waiting. What a crash leaves, `keep_only` deletes."""
    name = _name(layout, path)
    db.execute("DELETE FROM stored_files WHERE name = $1", [name])
    with path.open("rb") as file:
        for piece, data in enumerate(iter(lambda: file.read(_PIECE), b"")):
            db.execute("INSERT INTO stored_files VALUES ($1, $2, $3)", [name, piece, data])
    path.chmod(_CACHED)


def fetch(db: Any, layout: Layout, paths: Collection[Path], *, again: bool) -> None:
    """A file that the catalog lacks is left absent. Cached files that it no longer has are deleted."""
    if not again and all(path.exists() for path in paths):
        return
    with FileLock(layout.private("run") / "fetch.lock"):
        stored = {name for (name,) in db.execute("SELECT name FROM stored_files WHERE piece = 0")}
        for path in (*layout.models.glob("*/*"), *layout.inverted.glob("*")):
            with suppress(FileNotFoundError):
                if _name(layout, path) not in stored and path.stat().st_mode & 0o777 == _CACHED:
                    path.unlink()
        for path in paths:
            if _name(layout, path) in stored and (again or not path.exists()):
                _download(db, layout, path)


def _download(db: Any, layout: Layout, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    (partial := layout.private("run") / "fetching").unlink(missing_ok=True)
    sql = "SELECT data FROM stored_files WHERE name = $1 AND piece = $2"
    with partial.open("wb") as file:
        for piece in count():
            if not (row := db.execute(sql, [_name(layout, path), piece], binary=True).fetchone()):
                break
            file.write(row[0])
        file.flush()
        os.fsync(file.fileno())
    partial.chmod(_CACHED)
    partial.replace(path)


def keep_only(db: Any, layout: Layout, folder: Path, paths: Collection[Path]) -> None:
    sql = "DELETE FROM stored_files WHERE starts_with(name, $1) AND name != ALL($2)"
    db.execute(sql, [f"{_name(layout, folder)}/", [_name(layout, path) for path in paths]])


def _name(layout: Layout, path: Path) -> str:
    return path.relative_to(layout.root).as_posix()
