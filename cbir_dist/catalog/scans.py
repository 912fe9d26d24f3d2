"""What a scan has found, in temporary tables, and its comparison with the indexed files."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cbir_dist.catalog.database import AT_OR_BELOW, Catalog, below, id_list
from cbir_dist.catalog.files import FAILED
from cbir_dist.catalog.listed import ListedTable
from cbir_dist.catalog.sources import KnownSource

_numbers = itertools.count()


class LostFile(NamedTuple):
    source: KnownSource
    id: int
    path: str
    inode: str | None
    member: bool
    """Whether that source found it before."""


class ScanTables:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.seen = f"seen_{next(_numbers)}"
        self._lost = f"{self.seen}_lost"
        catalog.run(
            f"CREATE TEMPORARY TABLE {self.seen} (path BLOB, source INTEGER, size BIGINT, stamp TEXT, "
            'inode TEXT, "offset" BIGINT, error TEXT, PRIMARY KEY (path, source)) WITHOUT ROWID'
        )
        catalog.run(f"CREATE TEMPORARY TABLE {self._lost} (file INTEGER PRIMARY KEY)")
        self._relabelled = f"{self.seen}_relabelled"
        catalog.run(f"CREATE TEMPORARY TABLE {self._relabelled} (path BLOB PRIMARY KEY)")
        self.listed = ListedTable(catalog, self.seen)

    def add(self, source: KnownSource, files: Iterable[Sequence]) -> None:
        """Record found files, each as its path, size, stamp, inode, offset and error."""
        self._catalog.run_many(
            f"INSERT INTO {self.seen} VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            [(os.fsencode(path), source.id, *rest) for path, *rest in files],
        )

    def discard_source(self, source: KnownSource) -> None:
        self._catalog.run(f"DELETE FROM {self.seen} WHERE source = ?", source.id)
        self.listed.discard_source(source.id)

    def count_found_below(self, path: str) -> int:
        sql = f"SELECT count(DISTINCT path) FROM {self.seen} WHERE {AT_OR_BELOW} AND error IS NULL"
        return self._catalog.value(sql, *below(path))

    def found(self, path: str) -> bool:
        return bool(self._catalog.value(f"SELECT 1 FROM {self.seen} WHERE path = ?", os.fsencode(path)))

    def not_found(self, source: KnownSource) -> list[LostFile]:
        """A source's files, and those below it, that the scan did not find."""
        unseen = f"NOT EXISTS (SELECT 1 FROM {self.seen} s WHERE s.path = f.path"
        rows = self._catalog.run(
            "SELECT id, path, inode, TRUE FROM members CROSS JOIN files f "
            f"WHERE id = file AND source = ? AND {unseen} AND s.source = members.source) UNION ALL "
            f"SELECT id, path, inode, FALSE FROM files f WHERE {AT_OR_BELOW} AND NOT missing AND {unseen})",
            source.id,
            *below(source.location),
        )
        return [LostFile(source, id, os.fsdecode(path), *rest) for id, path, *rest in rows]

    def leave_source(self, source: KnownSource, file: int) -> None:
        self._catalog.run("DELETE FROM members WHERE source = ? AND file = ?", source.id, file)

    def join_sources(self, files: Mapping[int, str]) -> None:
        """Make files, given with their paths, members of each source that found them, with its items."""
        catalog = self._catalog
        catalog.run(
            f"INSERT INTO members SELECT source, id FROM files f CROSS JOIN {self.seen} s "
            f"WHERE id IN {catalog.IDS} AND s.path = f.path ON CONFLICT DO NOTHING",
            id_list(files),
        )
        for path in files.values():
            self.listed.apply_to(path)

    def lose(self, file: int) -> None:
        """Add a file to those that `mark_missing` marks."""
        sql = f"INSERT INTO {self._lost} SELECT id FROM files WHERE id = ? AND NOT missing"
        self._catalog.run(f"{sql} ON CONFLICT DO NOTHING", file)

    def mark_missing(self) -> None:
        lost = f"id IN (SELECT file FROM {self._lost}) AND NOT missing"
        self._catalog.run(f"DELETE FROM files WHERE {lost} AND picture IS NULL")
        self._catalog.run(f"UPDATE files SET missing = TRUE, error = NULL, retry = FALSE WHERE {lost}")

    def apply(self) -> None:
        """Record what needs no file to be read: files that have gone, come back, or cannot be opened."""
        catalog, seen = self._catalog, self.seen
        self.mark_missing()
        catalog.run(
            f"UPDATE files SET missing = FALSE WHERE missing AND EXISTS (SELECT 1 FROM {seen} s "
            "WHERE s.path = files.path AND s.size = files.size AND s.stamp = files.stamp)"
        )
        catalog.run(
            "INSERT INTO files (path, size, stamp, error, retry) SELECT path, 0, '', min(error), TRUE "
            f"FROM {seen} WHERE error IS NOT NULL GROUP BY path ON CONFLICT (path) DO UPDATE "
            "SET error = excluded.error, retry = TRUE, missing = FALSE "
            "WHERE coalesce(files.error, '') != excluded.error"
        )
        catalog.run(
            f"INSERT INTO members SELECT source, id FROM {seen} s CROSS JOIN files f WHERE f.path = s.path "
            "ON CONFLICT DO NOTHING"
        )

    def apply_items(self, sources: Iterable[KnownSource]) -> None:
        """Record the keys and metadata that these sources now give to the files that are known."""
        changed = self.listed.apply(source.id for source in sources)
        sql = f"INSERT INTO {self._relabelled} VALUES (?) ON CONFLICT DO NOTHING"
        self._catalog.run_many(sql, [(os.fsencode(path),) for path in changed])

    def count_relabelled(self, jobs: str) -> int:
        """The found files in the results whose items have changed, and that are not in this table of jobs."""
        return self._catalog.value(
            f"SELECT count(*) FROM {self._relabelled} r CROSS JOIN present f WHERE f.path = r.path "
            f"AND r.path IN (SELECT path FROM {self.seen}) "
            f"AND NOT EXISTS (SELECT 1 FROM {jobs} j WHERE j.path = r.path)"
        )

    def without_facts(self) -> list[tuple[int, str, tuple[int, int] | None]]:
        """The pictures that lack facts, each with the path and span of a found, unchanged file."""
        rows = self._catalog.run(
            f"SELECT f.picture, f.path, f.offset, f.size FROM present f CROSS JOIN {self.seen} s "
            "WHERE s.path = f.path AND s.stamp = f.stamp "
            "AND NOT EXISTS (SELECT 1 FROM facts t WHERE t.picture = f.picture)"
        )
        return [(p, os.fsdecode(path), None if at is None else (at, size)) for p, path, at, size in rows]

    def count_found(self) -> int:
        return self._catalog.value(f"SELECT count(DISTINCT path) FROM {self.seen}")

    def count_missing(self) -> int:
        """The files that went missing in this run and did not turn up elsewhere."""
        sql = f"SELECT count(*) FROM {self._lost} CROSS JOIN files WHERE id = file AND missing"
        return self._catalog.value(sql)

    def failures(self) -> Iterator[tuple[str, str]]:
        """The path and error of each found file that has failed."""
        found = f"EXISTS (SELECT 1 FROM {self.seen} s WHERE s.path = f.path)"
        rows = self._catalog.run(f"SELECT path, error FROM {FAILED} WHERE {found}")
        return ((os.fsdecode(path), error) for path, error in rows)
