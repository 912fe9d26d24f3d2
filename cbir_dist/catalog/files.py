"""Files, and the pictures that they hold, as the writer changes them."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation
from cbir_dist.items import Facts

_COLUMNS = '(path, size, stamp, inode, "offset", picture, missing, error, retry)'
_UNUSED = (
    "SELECT id FROM pictures p WHERE NOT EXISTS (SELECT 1 FROM files WHERE picture = p.id) "
    "AND NOT EXISTS (SELECT 1 FROM parts t CROSS JOIN files f WHERE t.picture = p.id AND f.picture = t.whole)"
)
FAILED = (
    "(SELECT path, error FROM files WHERE error IS NOT NULL UNION ALL SELECT path, u.error "
    "FROM unreadable u CROSS JOIN files f WHERE id = file AND f.error IS NULL AND NOT missing) f"
)
"""A subquery: the path and error of every file that has failed."""


class NewFile(NamedTuple):
    file: Sequence
    """It starts with path, size, stamp, inode and offset."""
    hash: bytes
    width: int
    height: int
    facts: Facts


class FileTable:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def at(self, path: str) -> tuple[int | None, int | None]:
        """The ids of the file at this path and of its picture. None for whichever is lacking."""
        row = self._catalog.run("SELECT id, picture FROM files WHERE path = ?", os.fsencode(path)).fetchone()
        return row or (None, None)

    def picture_id(self, digest: bytes | None) -> int:
        """The picture with this hash, or 0."""
        return self._catalog.value("SELECT id FROM pictures WHERE hash = ?", digest) or 0

    def add_picture(self, digest: bytes | None, width: int, height: int, facts: Facts) -> int:
        sql = "INSERT INTO pictures (hash, width, height) VALUES (?, ?, ?) RETURNING id"
        picture = self._catalog.value(sql, digest, width, height)
        self.add_facts(picture, facts)
        return picture

    def add_new(self, found: Sequence[NewFile]) -> dict[bytes, tuple[int, int]]:
        """Add those whose path and content are both new. Gives the ids of picture and file, by hash."""
        catalog = self._catalog
        new = {one.hash: one._replace(file=(os.fsencode(one.file[0]), *one.file[1:5])) for one in found}
        known = {
            *self._held("pictures", "hash", list(new)),
            *self._held("files", "path", [o.file[0] for o in new.values()]),
        }
        rest = [one for one in new.values() if known.isdisjoint((one.hash, one.file[0]))]
        sql = "INSERT INTO pictures (hash, width, height) VALUES {} RETURNING hash, id"
        pictures = dict(catalog.run_rows(sql, [(one.hash, one.width, one.height) for one in rest]))
        catalog.run_rows("INSERT INTO facts VALUES {}", [(pictures[one.hash], *one.facts) for one in rest])
        sql = (
            'INSERT INTO files (path, size, stamp, inode, "offset", picture) VALUES {} RETURNING picture, id'
        )
        files = dict(catalog.run_rows(sql, [(*one.file, pictures[one.hash]) for one in rest]))
        return {hash: (picture, files[picture]) for hash, picture in pictures.items()}

    def _held(self, table: str, column: str, values: list[bytes]) -> list[bytes]:
        sql = f"SELECT {column} FROM {table} WHERE {column} IN (NULL{', ?' * len(values)})"
        return self._catalog.column(sql, *values)

    def add_facts(self, picture: int, facts: Facts) -> None:
        self._catalog.run("INSERT INTO facts VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", picture, *facts)

    def format_of(self, picture: int) -> str | None:
        return self._catalog.value("SELECT format FROM facts WHERE picture = ?", picture)

    def lack_facts(self) -> bool:
        """Whether any picture is without facts, as those of format 1 are."""
        return self._catalog.value("SELECT (SELECT count(*) FROM facts) < (SELECT count(*) FROM pictures)")

    def delete(self, id: int) -> None:
        self._catalog.run("DELETE FROM files WHERE id = ?", id)

    def put(
        self, id: int | None, file: Sequence, picture: int | None, error: str | None, *, retry: bool
    ) -> int:
        """Add a file or replace the one with this id. `file` starts with path, size, stamp, inode, offset."""
        fields = os.fsencode(file[0]), *file[1:5], picture, False, error, retry
        marks = f"({', '.join('?' * len(fields))})"
        if id is None:
            return self._catalog.value(f"INSERT INTO files {_COLUMNS} VALUES {marks} RETURNING id", *fields)
        self._catalog.run(f"UPDATE files SET {_COLUMNS} = {marks} WHERE id = ?", *fields, id)
        self._catalog.run("DELETE FROM unreadable WHERE file = ?", id)
        return id

    def set_transient_error(self, id: int, error: str) -> None:
        """Mark a file to be tried again. It keeps its last picture."""
        self._catalog.run("UPDATE files SET error = ?, retry = TRUE, missing = FALSE WHERE id = ?", error, id)

    def keep_unreadable(self, id: int, error: str) -> bool:
        """Record that a file cannot be read just now, if it is in the results. It stays in them."""
        sql = "INSERT INTO unreadable SELECT id, ? FROM present WHERE id = ? ON CONFLICT (file) DO UPDATE"
        return bool(self._catalog.run(f"{sql} SET error = excluded.error", error, id).rowcount)

    def missing_with(self, picture: int) -> int | None:
        """A missing file that held this picture."""
        return self._catalog.value(
            "SELECT id FROM files WHERE picture = ? AND missing = TRUE LIMIT 1", picture
        )

    def holding(self, picture: int) -> list[tuple[int, str, str | None]]:
        """The id, path and inode of a picture's first hundred files."""
        sql = "SELECT id, path, inode FROM present WHERE picture = ? LIMIT 100"
        return [(id, os.fsdecode(path), inode) for id, path, inode in self._catalog.run(sql, picture)]

    def leave_sources(self, id: int) -> None:
        self._catalog.run("DELETE FROM members WHERE file = ?", id)

    def count_live_after(self, picture: int) -> int:
        """The pictures with a higher id that have a present file."""
        return self._catalog.value("SELECT count(DISTINCT picture) FROM present WHERE picture > ?", picture)

    def count_known_up_to(self, picture: int) -> int:
        """The pictures up to this id that have any file, missing or not."""
        return self._catalog.value("SELECT count(DISTINCT picture) FROM files WHERE picture <= ?", picture)

    def delete_missing(self) -> int:
        return self._catalog.run("DELETE FROM files WHERE missing").rowcount

    def unused_pictures(self, generation: Generation) -> list[int]:
        """The pictures with features in this generation that no file holds."""
        return self._catalog.column(f"SELECT picture FROM {generation.encoded} WHERE picture IN ({_UNUSED})")

    def delete_unused_pictures(self, generations: Iterable[Generation]) -> None:
        """Delete the pictures that no file holds, and their features in these generations."""
        if self._catalog.value(f"{_UNUSED} LIMIT 1"):
            for table in (table for generation in generations for table in generation.tables):
                self._catalog.run(f"DELETE FROM {table} WHERE picture IN ({_UNUSED})")
            self._catalog.run(f"DELETE FROM pictures WHERE id IN ({_UNUSED})")
