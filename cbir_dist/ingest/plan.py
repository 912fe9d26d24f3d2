"""Comparing sources with the catalog. The listing streams into temporary tables, not into memory."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import replace

from cbir_dist.errors import SourceError
from cbir_dist.images.locations import inside
from cbir_dist.images.scan import Found, Unlisted, gone, probe, scan
from cbir_dist.ingest.jobs import Job
from cbir_dist.ingest.sources import KnownSource, StoredListings, known_sources
from cbir_dist.progress import Progress
from cbir_dist.storage.catalog import AT_OR_BELOW, Catalog, below
from cbir_dist.storage.generations import Generation
from cbir_dist.text import printable

_PAGE = 4_096
_numbers = itertools.count()


class Plan:
    """Call `scan` for each source and then `settle`, all in one transaction."""

    def __init__(self, catalog: Catalog, progress: Progress) -> None:
        self._catalog = catalog
        self._progress = progress
        self.sources: list[KnownSource] = []
        self._unlisted: list[Unlisted] = []
        self._vanished: list[int] = []
        number = next(_numbers)
        self.seen, self._lost, self._jobs = (f"temp.{name}{number}" for name in ("seen", "lost", "jobs"))
        catalog.run(
            f"CREATE TABLE {self.seen} (path BLOB, source INTEGER, size INTEGER, stamp TEXT, inode TEXT, "
            "offset INTEGER, error TEXT, PRIMARY KEY (path, source)) WITHOUT ROWID"
        )
        catalog.run(f"CREATE TABLE {self._lost} (file INTEGER PRIMARY KEY)")
        catalog.run(f"CREATE TABLE {self._jobs} (path BLOB UNIQUE, size, stamp, inode, offset, current)")

    def scan(self, source: KnownSource, *, named: bool) -> None:
        """Note what a source holds now. If it is offline or empty, raise SourceError and note nothing."""
        catalog, known = self._catalog, known_sources(self._catalog)
        if source.implicit:
            inherited = [p for s in known if inside(source.location, s.location) for p in s.excludes]
            source = replace(source, excludes=tuple(inherited))
        unlisted = [
            Unlisted(inner.location, why)
            for inner in known
            if inner.id != source.id
            and inside(inner.location, source.location)
            and (why := offline(catalog, inner))
        ]
        try:
            self._list(source, unlisted)
        except SourceError:
            catalog.run(f"DELETE FROM {self.seen} WHERE source = ?", source.id)
            if named or not _may_vanish(catalog, source):
                raise
            if source.implicit:
                self._vanished.append(source.id)
        for removed in map(os.fsdecode, catalog.column("SELECT path FROM removed")):
            if not inside(source.location, removed):
                catalog.run(
                    f"DELETE FROM {self.seen} WHERE {AT_OR_BELOW} AND source = ?", *below(removed), source.id
                )
        self.sources.append(source)
        self._unlisted += unlisted

    def _list(self, source: KnownSource, unlisted: list[Unlisted]) -> None:
        catalog, readable = self._catalog, 0
        items = scan(
            source.location, source.excludes, [str(catalog.layout.root.resolve())], StoredListings(catalog)
        )
        while page := list(itertools.islice(items, _PAGE)):
            rows: list[tuple] = []
            for item in page:
                if isinstance(item, Found):
                    readable += item.error is None
                    rows.append(
                        (os.fsencode(item.path), source.id, *item[1:5], item.error and printable(item.error))
                    )
                else:
                    unlisted.append(item)
                    if not catalog.value("SELECT picture FROM files WHERE path = ?", os.fsencode(item.path)):
                        rows.append(
                            (os.fsencode(item.path), source.id, 0, "", None, None, printable(item.reason))
                        )
            catalog.run_many(f"INSERT OR IGNORE INTO {self.seen} VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            self._progress.advance(len(rows))
        if not readable:
            first = catalog.run(f"SELECT path, error FROM {self.seen} WHERE source = ?", source.id).fetchone()
            detail = f" ({os.fsdecode(first[0])}: {first[1]})" if first else ""
            raise SourceError(f"No pictures were found in {source.location}{detail}.")

    def settle(self) -> None:
        """Apply what needs no file to be read: files that have gone, come back, or cannot be opened."""
        catalog, seen = self._catalog, self.seen
        for source in self.sources:
            self._mark_missing(source)
        lost = f"id IN (SELECT file FROM {self._lost})"
        catalog.run(f"DELETE FROM files WHERE {lost} AND picture IS NULL")
        catalog.run(f"UPDATE files SET missing = 1, error = NULL, retry = 0 WHERE {lost}")
        catalog.run(
            "UPDATE files SET missing = 0 WHERE missing AND EXISTS "
            f"(SELECT 1 FROM {seen} s WHERE s.path = files.path AND s.size = files.size "
            "AND s.stamp = files.stamp)"
        )
        catalog.run(
            f"INSERT INTO files (path, size, stamp, error, retry) SELECT path, 0, '', error, 1 FROM {seen} "
            "WHERE error IS NOT NULL ON CONFLICT (path) "
            "DO UPDATE SET error = excluded.error, retry = 1, missing = 0 WHERE error IS NOT excluded.error"
        )
        catalog.run(
            f"INSERT OR IGNORE INTO members SELECT source, id FROM {seen} CROSS JOIN files USING (path)"
        )
        catalog.run(
            f"INSERT OR IGNORE INTO {self._jobs} SELECT path, s.size, s.stamp, s.inode, s.offset, 0 "
            f"FROM {seen} s LEFT JOIN files f USING (path) "
            "WHERE s.error IS NULL AND (f.id IS NULL OR f.retry OR (f.size, f.stamp) != (s.size, s.stamp))"
        )
        # A searched subfolder that has been deleted is a source no longer.
        catalog.run_many("DELETE FROM sources WHERE id = ?", [(id,) for id in self._vanished])

    def _mark_missing(self, source: KnownSource) -> None:
        catalog, unseen = self._catalog, f"NOT EXISTS (SELECT 1 FROM {self.seen} s WHERE s.path = f.path"
        blind = {item.path for item in self._unlisted}
        candidates = catalog.run(
            f"SELECT id, path, 1 FROM members CROSS JOIN files f ON id = file WHERE source = ? AND {unseen} "
            f"AND s.source = members.source) UNION ALL "
            f"SELECT id, path, 0 FROM files f WHERE {AT_OR_BELOW} AND NOT missing AND {unseen})",
            source.id,
            *below(source.location),
        )
        for id, raw, member in candidates.fetchall():
            path = os.fsdecode(raw)
            # A folder that could not be listed may also hold the link that led to a file elsewhere.
            if blind and (_under_any(path, blind) or not (inside(path, source.location) or gone(path))):
                continue
            if member:
                catalog.run("DELETE FROM members WHERE source = ? AND file = ?", source.id, id)
            if catalog.value(f"SELECT 1 FROM {self.seen} WHERE path = ?", raw):
                continue
            wanted = "SELECT 1 FROM members JOIN sources ON id = source WHERE file = ? AND NOT implicit"
            if (member and not catalog.value(wanted, id)) or gone(path):
                catalog.run(
                    f"INSERT OR IGNORE INTO {self._lost} SELECT id FROM files WHERE id = ? AND NOT missing",
                    id,
                )

    def add_unencoded(self, generation: Generation | None) -> None:
        """Make jobs of the indexed files that `generation` has no features for: all of them, for None."""
        catalog = self._catalog
        lacking = f"WHERE picture NOT IN (SELECT picture FROM {generation.encoded})" if generation else ""
        catalog.run(f"DELETE FROM {self._jobs} WHERE current")
        catalog.run(
            f"INSERT OR IGNORE INTO {self._jobs} SELECT path, size, stamp, inode, offset, 1 FROM present "
            f"{lacking} ORDER BY path"
        )

    def add_failed(self) -> None:
        """Give every failed file another try."""
        self._catalog.run(
            f"INSERT OR IGNORE INTO {self._jobs} SELECT path, s.size, s.stamp, s.inode, s.offset, 0 "
            f"FROM files f CROSS JOIN {self.seen} s USING (path) WHERE f.error IS NOT NULL AND s.error IS NULL"
        )

    def count(self) -> int:
        return self._catalog.value(f"SELECT count(*) FROM {self._jobs}")

    def count_changed(self) -> int:
        return self._catalog.value(f"SELECT count(*) FROM {self._jobs} WHERE NOT current")

    def count_surely_new(self) -> int:
        """Jobs that cannot be moves or copies, as no other file has their size."""
        return self._catalog.value(
            f"SELECT count(DISTINCT size) FROM {self._jobs} "
            "WHERE NOT current AND size NOT IN (SELECT size FROM files)"
        )

    def jobs(self) -> Iterator[Job]:
        """The jobs not yet done, a page at a time, so that the writer can commit in between."""
        last = 0
        sql = f"SELECT rowid, * FROM {self._jobs} WHERE rowid > ? LIMIT {_PAGE}"
        while rows := self._catalog.run(sql, last).fetchall():
            last = rows[-1][0]
            yield from (Job(os.fsdecode(path), *rest) for _, path, *rest in rows)

    def sample(self, size: int) -> list[Job]:
        """Evenly spaced in order of path, so that every folder has its share."""
        total = self.count()
        picks = {step * total // min(size, total) for step in range(min(size, total))}
        rows = self._catalog.run(f"SELECT * FROM {self._jobs} ORDER BY path")
        return [Job(os.fsdecode(path), *rest) for number, (path, *rest) in enumerate(rows) if number in picks]

    def done(self, jobs: list[Job]) -> None:
        self._catalog.run_many(
            f"DELETE FROM {self._jobs} WHERE path = ?", [(os.fsencode(j.path),) for j in jobs]
        )

    def count_seen(self) -> int:
        return self._catalog.value(f"SELECT count(DISTINCT path) FROM {self.seen}")

    def count_missing(self) -> int:
        """Files that went missing in this run and did not turn up elsewhere."""
        return self._catalog.value(
            f"SELECT count(*) FROM {self._lost} CROSS JOIN files ON id = file WHERE missing"
        )

    def failures(self) -> Iterator[tuple[str, str]]:
        rows = self._catalog.run(
            "SELECT path, error FROM files f WHERE error IS NOT NULL "
            f"AND EXISTS (SELECT 1 FROM {self.seen} s WHERE s.path = f.path)"
        )
        return ((os.fsdecode(path), error) for path, error in rows)


def offline(catalog: Catalog, source: KnownSource) -> str | None:
    """Why a source's files cannot be reached, when that does not mean that they were deleted."""
    why = probe(source.location)
    return None if why is None or _may_vanish(catalog, source) else why


def _may_vanish(catalog: Catalog, source: KnownSource) -> bool:
    """A searched subfolder, or a single picture, that was deleted from a folder which is still there."""
    path = os.fsencode(source.location)
    if source.implicit:
        outer = [s for s in known_sources(catalog) if not s.implicit and inside(source.location, s.location)]
        emptied = gone(source.location) or os.access(path, os.R_OK | os.X_OK)
        return emptied and bool(outer) and all(probe(s.location) is None for s in outer)
    single = catalog.value("SELECT 1 FROM files WHERE path = ?", path) or not catalog.value(
        "SELECT 1 FROM members WHERE source = ?", source.id
    )
    return bool(single) and gone(source.location) and probe(os.path.dirname(source.location)) is None


def _under_any(path: str, folders: set[str]) -> bool:
    while path:
        if path in folders:
            return True
        path = path.rpartition("/")[0]
    return False
