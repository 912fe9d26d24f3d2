"""The sources that an index remembers, and what was removed from them."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass

from cbir_dist.errors import NotFoundError
from cbir_dist.images.locations import inside
from cbir_dist.images.scan import canonical
from cbir_dist.storage.catalog import AT_OR_BELOW, Catalog, below


@dataclass(frozen=True)
class KnownSource:
    id: int
    location: str
    excludes: tuple[str, ...]
    implicit: bool
    """A subfolder of another source, known only through `--in`. It may vanish as any subfolder may."""


def known_sources(catalog: Catalog) -> list[KnownSource]:
    rows = catalog.run("SELECT id, location, excludes, implicit FROM sources ORDER BY location").fetchall()
    return [
        KnownSource(id, os.fsdecode(location), tuple(json.loads(excludes)), bool(implicit))
        for id, location, excludes, implicit in rows
    ]


def remember(
    catalog: Catalog, location: str, excludes: Sequence[str], *, clear: bool = False, searched: bool = False
) -> KnownSource:
    """Add or update a source that the user named. `searched` says that it was named by `--in`."""
    others = known_sources(catalog)
    old = next((source for source in others if source.location == location), None)
    enclosed = any(not s.implicit and s is not old and inside(location, s.location) for s in others)
    implicit = searched and enclosed and (old is None or old.implicit)
    patterns = tuple(dict.fromkeys([*(old.excludes if old and not clear else ()), *excludes]))
    fields = json.dumps(patterns), implicit, os.fsencode(location)
    if old is None:
        id = catalog.value(
            "INSERT INTO sources (excludes, implicit, location) VALUES (?, ?, ?) RETURNING id", *fields
        )
    else:
        id = old.id
        catalog.run("UPDATE sources SET excludes = ?, implicit = ? WHERE location = ?", *fields)
    return KnownSource(id, location, patterns, implicit)


def welcome_back(catalog: Catalog, location: str) -> None:
    """What `remove` dropped is let in when it is named again."""
    catalog.run("DELETE FROM removed WHERE path = ?", os.fsencode(location))


def remove(catalog: Catalog, paths: Sequence[str | os.PathLike[str]]) -> int:
    """Drop the entries and sources at or below each path, and keep them out. Returns the entries dropped."""
    with catalog.transaction():
        before = catalog.value("SELECT count(*) FROM files")
        known = known_sources(catalog)
        locations = [canonical(path) for path in paths]
        for location in locations:
            related = any(inside(s.location, location) for s in known)
            indexed = catalog.value(f"SELECT 1 FROM files WHERE {AT_OR_BELOW}", *below(location))
            removed = catalog.value("SELECT 1 FROM removed WHERE path = ?", os.fsencode(location))
            if not (related or indexed or removed):
                raise NotFoundError(f"Nothing is indexed at {location}: `cbir status` lists the sources.")
        for location in locations:
            for source in known:
                if inside(source.location, location):
                    _forget(catalog, source)
            catalog.run(f"DELETE FROM files WHERE {AT_OR_BELOW}", *below(location))
            catalog.run(f"DELETE FROM removed WHERE {AT_OR_BELOW}", *below(location))
            catalog.run("INSERT INTO removed VALUES (?)", os.fsencode(location))
        return before - catalog.value("SELECT count(*) FROM files")


def _forget(catalog: Catalog, source: KnownSource) -> None:
    # Links and lists reach files that lie elsewhere.
    catalog.run(
        "DELETE FROM files WHERE id IN (SELECT file FROM members m WHERE source = ?1 "
        "AND NOT EXISTS (SELECT 1 FROM members o WHERE o.file = m.file AND o.source != ?1))",
        source.id,
    )
    catalog.run("DELETE FROM sources WHERE id = ?", source.id)


class StoredListings:
    """What each shard held when it was last read."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def get(self, shard: str, stamp: str) -> bytes | None:
        sql = "SELECT listing FROM listings WHERE shard = ? AND stamp = ?"
        return self._catalog.value(sql, os.fsencode(shard), stamp)

    def put(self, shard: str, stamp: str, listing: bytes) -> None:
        self._catalog.run("REPLACE INTO listings VALUES (?, ?, ?)", os.fsencode(shard), stamp, listing)
