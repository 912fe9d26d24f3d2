"""The catalog in a SQLite file, which is the default."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.migrate import APPLICATION_ID, FORMAT, stand_in, upgrade
from cbir_dist.errors import NotFoundError, StorageError
from cbir_dist.layout import Layout

_PATIENCE = 60  # seconds


class SqliteCatalog(Catalog):
    IDS = "(SELECT value FROM json_each(?))"
    CONTAINS = "instr({}, ?) > 0"
    LIST = "group_concat({})"

    def __init__(self, layout: Layout, *, write: bool = False, durable: bool = False) -> None:
        """A reader changes nothing. A writer upgrades an older format, under the writer's lock.

        A `durable` commit survives a power cut. Other commits may be lost then, and the next run redoes them.
        """
        self.layout = layout
        self._write = write
        if not layout.catalog.is_file():
            raise self._absent()
        self.identity = layout.catalog.stat().st_ino
        # To read in WAL mode, SQLite must find or create the log's files, or be told that nothing changes.
        self._frozen = None if write or layout.writable() or self._has_log() else self._modified()
        self._db = self._connect("rw" if write else "ro&immutable=1" if self._frozen else "ro")
        try:
            self._format = self._check_format()
            self._db.execute("PRAGMA cache_size = -65536")
            if write:
                self._db.execute("PRAGMA journal_mode = WAL")  # a restored backup may have lost it
                self._db.execute("PRAGMA foreign_keys = ON")
                self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._db.execute("PRAGMA wal_autocheckpoint = 8192")
            if self._format < FORMAT and write:
                upgrade(self._db, layout, self._format)
                self._format = FORMAT
            elif self._format < FORMAT:
                stand_in(self._db, self._format)
        except BaseException:
            self._db.close()
            raise

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.layout.catalog.as_uri()}?mode={mode}"
        return sqlite3.connect(
            uri, uri=True, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
        )

    def _check_format(self) -> int:
        if not self.value("SELECT count(*) FROM sqlite_schema"):
            if not self._write:
                raise self._absent()
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            return 0
        if self.value("PRAGMA application_id") != APPLICATION_ID:
            raise StorageError(
                f"{self.layout.catalog} belongs to another program: name another index folder."
            )
        if (version := self.format()) > FORMAT:
            raise StorageError(
                f"The index in {self.layout.root} has format {version}, newer than format {FORMAT} "
                "that this cbir-dist reads: upgrade cbir-dist."
            )
        return version

    def _has_log(self) -> bool:
        return os.path.exists(f"{self.layout.catalog}-wal")

    def _modified(self) -> int:
        return self.layout.catalog.stat().st_ctime_ns

    def _absent(self) -> NotFoundError:
        return NotFoundError(f"There is no index in {self.layout.root}: make one with `cbir index FOLDER`.")

    def replaced(self) -> bool:
        """Whether this connection is out of date: the file was restored, made anew or upgraded."""
        try:
            thawed = self._frozen and (self._has_log() or self._modified() != self._frozen)
            return (
                bool(self.layout.catalog.stat().st_ino != self.identity or thawed)
                or self.format() != self._format
            )
        except FileNotFoundError:
            return True

    def close(self) -> None:
        if not self._write:
            self._db.close()
            return
        # The last writable connection would delete the log's files, and then a reader
        # would have to create them, which it cannot on a full disk.
        keeper = self._connect("ro")
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA busy_timeout = 200")
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            keeper.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        self._db.close()
        keeper.close()

    def run(self, sql: str, *params: Any) -> sqlite3.Cursor:
        return self._db.execute(sql, params)

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._db.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        self._wait_for_turn() if self._write else self._db.execute("BEGIN")
        try:
            yield
            self._db.commit()
        except BaseException:
            self._db.rollback()
            raise

    def _wait_for_turn(self) -> None:
        """Begin once no other connection is writing, however long that takes."""
        self._db.execute("PRAGMA busy_timeout = 100")  # SQLite's own waiting cannot be interrupted
        try:
            while not self._db.in_transaction:
                try:
                    self._db.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorcode not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY):
                        raise
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")

    def version(self) -> int:
        self.value("SELECT 1 FROM meta")  # the first read fixes what a transaction sees
        return int(self.value("PRAGMA data_version"))

    def format(self) -> int:
        return int(self.value("PRAGMA user_version"))

    def last_id(self, table: str) -> int:
        return self.value("SELECT seq FROM main.sqlite_sequence WHERE name = ?", table) or 0

    def check_integrity(self) -> None:
        if (verdict := self.value("PRAGMA quick_check(1)")) != "ok":
            raise StorageError(
                f"{self.layout.catalog} is damaged ({' '.join(verdict.split())}): restore a backup."
            )

    def erase_deleted(self) -> None:
        """Write the file anew and empty its log, so that no deleted row can be read in either.

        `secure_delete` is not enough: it misses the old copies of rows that SQLite has moved between pages.
        """
        with sqlite_errors(self.layout):
            self.layout.need_room(self.layout.catalog.stat().st_size)
            self._db.execute("VACUUM")
            if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                raise StorageError("A long search is still reading the old state of the catalog.")

    def release_space(self) -> None:
        if self.value("PRAGMA freelist_count") > 256:
            self._db.executescript("PRAGMA incremental_vacuum")

    def owner(self) -> str:
        return json.dumps([str(self.layout.root.resolve()), self.identity])

    def size(self) -> int:
        return self.layout.size()

    def set_last_id(self, table: str, id: int) -> None:
        self.run("DELETE FROM sqlite_sequence WHERE name = ?", table)
        self.run("INSERT INTO sqlite_sequence VALUES (?, ?)", table, id)

    def copy_to(self, file: Path) -> None:
        """Write one state of the whole file."""
        with closing(sqlite3.connect(file)) as copy:
            self._db.backup(copy)


@contextmanager
def sqlite_errors(layout: Layout) -> Iterator[None]:
    """Turn what the disk and SQLite raise into one line that says what to do."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError | BrokenPipeError):
            raise
        if os.path.isdir(layout.root):
            layout.need_room()
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            message = f"{layout.catalog} is damaged ({error}): restore it from a backup, or use a new folder."
        elif code == sqlite3.SQLITE_FULL:
            message = f"The disk of {layout.root}, or of TMPDIR, is full: free some space and try again."
        else:
            message = (
                f"Cannot use the index in {layout.root} ({error}): check its permissions and free space."
            )
        raise StorageError(message) from error
