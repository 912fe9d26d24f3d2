"""The files that have to be read, in a temporary table."""

import os
from collections.abc import Callable, Iterable, Iterator

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation
from cbir_dist.catalog.scans import ScanTables

_PAGE = 4_096
_COLUMNS = 'path, size, stamp, inode, "offset", current'


class JobTable[Job]:
    """`job` makes a job of a path, size, stamp, inode and offset, and of whether its entry is up to date."""

    def __init__(self, catalog: Catalog, scan: ScanTables, job: Callable[..., Job]) -> None:
        self._catalog, self._scan, self._seen, self._job = catalog, scan, scan.seen, job
        self._table = f"{scan.seen}_jobs"
        catalog.run(
            f"CREATE TEMPORARY TABLE {self._table} (number INTEGER PRIMARY KEY AUTOINCREMENT, "
            'path BLOB UNIQUE, size BIGINT, stamp TEXT, inode TEXT, "offset" BIGINT, current BOOLEAN)'
        )
        self._uploads = f"{scan.seen}_uploads"
        catalog.run(
            f"CREATE TEMPORARY TABLE {self._uploads} (path BLOB PRIMARY KEY, key BLOB, meta TEXT, data BLOB)"
        )

    def add_upload(self, path: str, key: str, meta: str, data: bytes) -> None:
        """Make a job of an upload, in place of an earlier one with its key."""
        self.done([path])
        name = os.fsencode(path)
        self._catalog.run(
            f"INSERT INTO {self._uploads} VALUES (?, ?, ?, ?)", name, os.fsencode(key), meta, data
        )
        sql = f"INSERT INTO {self._table} (path, size, stamp, current) VALUES (?, ?, '', FALSE)"
        self._catalog.run(sql, name, len(data))

    def upload_item(self, path: str) -> tuple[str, str]:
        """The key and metadata of an upload that is waiting."""
        sql = f"SELECT key, meta FROM {self._uploads} WHERE path = ?"
        key, meta = self._catalog.run(sql, os.fsencode(path)).fetchone()
        return os.fsdecode(key), meta

    def upload_data(self, path: str) -> bytes:
        return self._catalog.value(f"SELECT data FROM {self._uploads} WHERE path = ?", os.fsencode(path))

    def count_relabelled(self) -> int:
        """The files that need no reading, and whose keys or metadata have changed."""
        return self._scan.count_relabelled(self._table)

    def add_new_and_changed(self) -> None:
        self._add_found(
            f"{self._seen} s LEFT JOIN files f ON f.path = s.path",
            "(f.id IS NULL OR f.retry OR (f.size, f.stamp) != (s.size, s.stamp) "
            "OR f.id IN (SELECT file FROM unreadable))",
        )

    def add_failed(self) -> None:
        """Give every failed file another try."""
        self._add_found(f"files f CROSS JOIN {self._seen} s", "f.path = s.path AND f.error IS NOT NULL")

    def add_unencoded(self, generation: Generation | None) -> None:
        """Make jobs of the indexed files that `generation` has no features for: all of them, for None."""
        lacking = (
            generation and f"NOT EXISTS (SELECT 1 FROM {generation.encoded} e WHERE e.picture = f.picture)"
        )
        self._catalog.run(f"DELETE FROM {self._table} WHERE current")
        self._add(
            f'path, size, stamp, inode, "offset", TRUE FROM present f WHERE {lacking or "TRUE"} ORDER BY path'
        )

    def count(self) -> int:
        return self._catalog.value(f"SELECT count(*) FROM {self._table}")

    def count_changed(self) -> int:
        return self._catalog.value(f"SELECT count(*) FROM {self._table} WHERE NOT current")

    def count_surely_new(self) -> int:
        """The jobs that cannot be moves or copies, as no other file has their size."""
        return self._catalog.value(
            f"SELECT count(*) FROM (SELECT size FROM {self._table} WHERE NOT current "
            "EXCEPT SELECT size FROM files) sizes"
        )

    def jobs(self) -> Iterator[Job]:
        """The jobs not yet done. They are read a page at a time, so that the writer can commit in between."""
        last = 0
        sql = f"SELECT number, {_COLUMNS} FROM {self._table} WHERE number > ? ORDER BY number LIMIT {_PAGE}"
        while rows := self._catalog.run(sql, last).fetchall():
            last = rows[-1][0]
            yield from (self._job(os.fsdecode(path), *rest) for _, path, *rest in rows)

    def sample(self, size: int) -> list[Job]:
        """Jobs evenly spaced in order of path, so that every folder has its share."""
        total = self.count()
        picks = {step * total // min(size, total) for step in range(min(size, total))}
        rows = enumerate(self._catalog.run(f"SELECT {_COLUMNS} FROM {self._table} ORDER BY path"))
        return [self._job(os.fsdecode(path), *rest) for number, (path, *rest) in rows if number in picks]

    def done(self, paths: Iterable[str]) -> None:
        rows = [(os.fsencode(path),) for path in paths]
        for table in (self._table, self._uploads):
            self._catalog.run_rows(f"DELETE FROM {table} WHERE path IN ({{}})", rows)

    def _add_found(self, tables: str, where: str) -> None:
        columns = "s.path, s.size, s.stamp, s.inode, s.offset, FALSE"
        self._add(f"{columns} FROM {tables} WHERE s.error IS NULL AND {where}")

    def _add(self, select: str) -> None:
        self._catalog.run(f"INSERT INTO {self._table} ({_COLUMNS}) SELECT {select} ON CONFLICT DO NOTHING")
