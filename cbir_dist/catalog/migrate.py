"""Upgrading a catalog to the current format. Every index starts at format 1, so there is one path to test."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from cbir_dist.catalog.checksums import checksum, hashed_path, is_finite
from cbir_dist.layout import Layout

if TYPE_CHECKING:
    from sqlite3 import Connection

FORMAT = 2
SCHEMA = Path(__file__).with_name("schema")
APPLICATION_ID = 0x43424952  # "CBIR"


def definitions(after: int) -> str:
    """The SQL that makes the tables which the formats after this one add."""
    files = (SCHEMA / f"{number}.sql" for number in range(after + 1, FORMAT + 1))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def upgrade(db: Connection, layout: Layout, version: int) -> None:
    """Bring a catalog of this format, or an empty one of format 0, up to date in one transaction."""
    try:
        db.executescript(f"BEGIN IMMEDIATE; {definitions(version)}")
        if version < 2:
            _to_format_2(db, layout)
        db.execute(f"PRAGMA user_version = {FORMAT}")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.commit()
    except BaseException:
        db.rollback()
        raise


def stand_in(db: Connection, version: int) -> None:
    """Let a reader, which never writes, see an older catalog: the tables that it lacks are empty ones."""
    db.execute("PRAGMA temp_store = MEMORY")
    db.executescript(re.sub("CREATE (TABLE|TRIGGER)", r"CREATE TEMPORARY \1", definitions(version)))


def _to_format_2(db: Connection, layout: Layout) -> None:
    removed = [(hashed_path(os.fsdecode(path)),) for (path,) in db.execute("SELECT path FROM removed")]
    db.executemany("INSERT INTO removals (path) VALUES (?)", removed)
    db.execute("DROP TABLE removed")
    if removed:  # release 0.1 left what it removed readable in the file
        db.execute("INSERT INTO meta VALUES ('erase', 'due')")
    for id, names in db.execute("SELECT id, arrays FROM generations").fetchall():
        sums = {name: _sound_checksum(layout.models / str(id) / f"{name}.npy") for name in json.loads(names)}
        db.execute("UPDATE generations SET arrays = ? WHERE id = ?", (json.dumps(sums), id))


def _sound_checksum(file: Path) -> int | None:
    """The checksum of an array, unless it is plainly damaged: the damage must not become the reference."""
    import numpy as np

    try:
        array = np.load(file)
    except Exception:  # NumPy raises many kinds for a damaged header
        return None
    return checksum(array) if is_finite(array) else None
