"""The catalog in PostgreSQL, which many machines share. It takes the schema that the connection is in."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from cbir_dist.catalog import dialect, stored_files
from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.dialect import in_postgres
from cbir_dist.catalog.migrate import FORMAT, SCHEMA, definitions
from cbir_dist.errors import BusyError, NotFoundError, StorageError, UsageError
from cbir_dist.layout import Layout

_OLDEST = 16
# Each side gives up on a peer that has been silent for about half a minute, which frees its locks.
_CONNECTION = {
    "application_name": "cbir",
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SESSION = """
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 30000; SET default_transaction_isolation = 'read committed';
    -- The statements are written for indexes and in their order of loops. A new table has no statistics.
    SET join_collapse_limit = 1; SET enable_seqscan = off; SET jit = off; SET work_mem = '32MB'
"""
_STATE = "SELECT version, format, concat(id, ' ', tableoid, ' ', current_database()) FROM cbir_state"
_NEEDS_NO_TURN = re.compile(r"SELECT|(INSERT INTO|DELETE FROM|CREATE TEMPORARY TABLE|CREATE INDEX) seen_")
_WRITER, _JOBS = "'cbir_state'::regclass::oid::int, 1", "'cbir_state'::regclass::oid::int, 2"
_CREATION = 0x43424952
_BRIEFLY = 5  # seconds that a command waits for the lock


class PostgresCatalog(Catalog):
    IDS = dialect.IDS
    CONTAINS = "position(? in {}) > 0"
    LIST = "string_agg({}::text, ',')"

    def __init__(self, layout: Layout, *, write: bool = False, create: bool = False) -> None:
        self.layout, self._write, self._inside, self._version = layout, write, False, 0
        settings: Any = _CONNECTION | _parsed(layout) | {"client_encoding": "UTF8"}
        self._db = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **settings)
        try:
            self._db.execute(_SESSION)
            if create:
                self._create()
            elif not self._exists():
                raise NotFoundError(
                    f"There is no index in {layout.place}: make one with `cbir index FOLDER`."
                )
            _, self._format, self.identity = self.run(_STATE).fetchone()
            if self._format != FORMAT:
                raise StorageError(
                    f"The index in {layout.place} has format {self._format}: upgrade cbir-dist."
                )
            layout.claim()
        except BaseException:
            self._db.close()
            raise

    def _exists(self) -> bool:
        return bool(self.value("SELECT to_regclass('cbir_state')"))

    def _create(self) -> None:
        info = self._db.info
        if info.server_version < _OLDEST * 10_000 or info.parameter_status("server_encoding") not in (
            "UTF8",
            "SQL_ASCII",
        ):
            raise UsageError(f"{self.layout.place} must be a UTF8 database of PostgreSQL {_OLDEST} or later.")
        self._db.execute(f"SELECT pg_advisory_lock({_CREATION})")  # two first jobs may start together
        try:
            with self._db.transaction():
                if not self._exists():
                    own = (SCHEMA / "postgres.sql").read_text(encoding="utf-8")
                    self._db.execute(in_postgres(definitions(0)) + in_postgres(own) + "DROP TABLE removed")
                    self._db.execute(f"INSERT INTO cbir_state VALUES (gen_random_uuid(), {FORMAT}, 0)")
        except errors.DuplicateTable, errors.DuplicateFunction:
            raise StorageError(
                f"{self.layout.place} holds another program's tables: name an empty database or schema."
            ) from None
        self._db.execute(f"SELECT pg_advisory_unlock({_CREATION})")

    def run(self, sql: str, *params: Any) -> Any:
        if self._inside or _NEEDS_NO_TURN.match(sql):
            return self._db.execute(in_postgres(sql), params, binary=True)
        with self.transaction():
            return self.run(sql, *params)

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        if self._inside or _NEEDS_NO_TURN.match(sql):
            return self._db.cursor().executemany(in_postgres(sql), rows)
        with self.transaction():
            return self.run_many(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self._inside:
            yield
            return
        self._inside = True
        try:
            if self._write:
                cursor = self._db.execute(
                    "BEGIN; UPDATE cbir_state SET version = version + 1 RETURNING version"
                )
            else:
                cursor = self._db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_STATE}")
            cursor.nextset()
            self._version = next(cursor)[0]
            yield
            if self._db.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
                raise StorageError(f"A statement failed in {self.layout.place}, and nothing was changed.")
            self._db.execute("COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                self._db.execute("ROLLBACK")
            raise
        finally:
            self._inside = False

    def version(self) -> int:
        return self._version if self._inside else self.value(_STATE)

    def format(self) -> int:
        return self._format

    def replaced(self) -> bool:
        try:
            return (
                self.run(_STATE).fetchone()[1:] != (self._format, self.identity)
                or not self.layout.root.is_dir()
            )
        except psycopg.Error:
            return True

    def owner(self) -> str:
        return str(self.identity)  # a dump that is loaded elsewhere gets other ids for its tables

    def size(self) -> int:
        return int(self.value(f"SELECT sum(pg_total_relation_size(oid)) FROM {_OUR_TABLES}"))

    def last_id(self, table: str) -> int:
        return self.value("SELECT pg_sequence_last_value(?::regclass)", _sequence(table)) or 0

    def set_last_id(self, table: str, id: int) -> None:
        self.run("SELECT setval(?::regclass, ?, ?)", _sequence(table), max(id, 1), id > 0)

    def check_integrity(self) -> None:
        """The server checks its pages as it reads them."""

    def erase_deleted(self) -> None:
        for table in self.column(f"SELECT oid::regclass::text FROM {_OUR_TABLES}"):
            self._db.execute(f"VACUUM {table}")

    def release_space(self) -> None:
        """The server does that by itself. It is slower to notice that a table has grown, so it is told."""
        grown = "pg_relation_size(oid) > 8192 * (2 * relpages::bigint + 20)"
        for table in self.column(f"SELECT oid::regclass::text FROM {_OUR_TABLES} AND {grown}"):
            self._db.execute(f"ANALYZE (SKIP_LOCKED) {table}")

    def close(self) -> None:
        if self._write:
            with suppress(psycopg.Error):  # the server would free them only a moment after the call returns
                self._db.execute("SELECT pg_advisory_unlock_all()")
        self._db.close()

    def rows(self, table: str) -> Iterator[Sequence[Any]]:
        with psycopg.ServerCursor(self._db, "rows") as cursor:
            cursor.itersize = 500
            yield from cursor.execute(f"SELECT * FROM {table}", binary=True)

    def insert(self, table: str, columns: int, rows: Iterable[Sequence[Any]]) -> None:
        with self._db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def drop_tables(self, tables: Iterable[str]) -> bool:
        try:
            with self._db.transaction():  # a savepoint
                self._db.execute(f"SET LOCAL lock_timeout = '1s'; DROP TABLE {', '.join(tables)}")
        except errors.LockNotAvailable:
            return False
        return True

    def lock(self, wait: float | None, *, alone: bool) -> None:
        """Take the writer's lock, for as long as the connection lasts. -1 waits for good."""
        end = time.monotonic() + (_BRIEFLY if wait is None else wait)
        while True:
            if self.value(f"SELECT pg_try_advisory_lock({_WRITER})"):
                if not alone or self.is_alone():
                    return
                self.run(f"SELECT pg_advisory_unlock({_WRITER})")  # the jobs need it to finish
            if wait != -1 and time.monotonic() >= end:
                raise BusyError(
                    f"Another process is writing to the index in {self.layout.place}: "
                    "try again when it has finished."
                )
            time.sleep(0.05)

    def is_alone(self) -> bool:
        return (
            self.value(f"SELECT CASE WHEN pg_try_advisory_lock({_JOBS}) THEN pg_advisory_unlock({_JOBS}) END")
            is True
        )

    @contextmanager
    def beside_others(self) -> Iterator[None]:
        # While a job holds its share of the second lock, nobody changes the model or deletes pictures.
        self._db.execute(f"SELECT pg_advisory_lock_shared({_JOBS}); SELECT pg_advisory_unlock({_WRITER})")
        yield
        self._db.execute(f"SELECT pg_advisory_lock({_WRITER}); SELECT pg_advisory_unlock_shared({_JOBS})")

    @contextmanager
    def with_writer_lock(self) -> Iterator[None]:
        self.run(f"SELECT pg_advisory_lock({_WRITER})")
        yield
        self.run(f"SELECT pg_advisory_unlock({_WRITER})")

    def store_file(self, path: Path) -> None:
        stored_files.store(self._db, self.layout, path)

    def fetch_files(self, paths: Collection[Path], *, again: bool = False) -> None:
        stored_files.fetch(self._db, self.layout, paths, again=again)

    def keep_only_files(self, folder: Path, paths: Collection[Path]) -> None:
        stored_files.keep_only(self._db, self.layout, folder, paths)


_OUR_TABLES = (
    "pg_class WHERE relkind = 'r' "
    "AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = 'cbir_state'::regclass)"
)


def _sequence(table: str) -> str:
    return f"{table}_{'seq' if table == 'outbox' else 'id'}_seq"


def _parsed(layout: Layout) -> dict[str, Any]:
    try:
        return conninfo_to_dict(layout.catalog_uri or "")
    except psycopg.Error:  # its message may quote the password
        raise UsageError(
            "CBIR_CATALOG_URI cannot be read: write it as postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with signs such as % and @ percent-encoded."
        ) from None


@contextmanager
def postgres_errors(layout: Layout) -> Iterator[None]:
    """Turn what psycopg raises into one line. The error itself is dropped: it knows the password."""
    try:
        yield
    except psycopg.Error as error:
        cause = str(error).partition("\n")[0]
        if password := _parsed(layout).get("password"):
            cause = cause.replace(str(password), "***")
        advice = "check that the server runs, and CBIR_CATALOG_URI"
        if isinstance(error, errors.ProgramLimitExceeded):
            advice = "PostgreSQL takes paths of up to 2,600 bytes"
        raise StorageError(f"Cannot use the catalog in {layout.place} ({cause}): {advice}.") from None
