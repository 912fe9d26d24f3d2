"""What the search for duplicates needs of the catalog: hashes, files with their stamps, and dismissals."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from cbir_dist.catalog.database import Catalog, id_list


class IndexedFile(NamedTuple):
    """A file as it was when it was last indexed."""

    id: int | None
    path: str
    size: int
    stamp: str
    inode: str | None
    span: tuple[int, int] | None
    """Offset and size, for a member of a shard."""


def picture_hashes(catalog: Catalog) -> dict[int, bytes]:
    return dict(catalog.run("SELECT id, hash FROM pictures").fetchall())


MEDIA = "pdf", "video"
"""The formats that are compared whole, and not as photos."""


def media_pictures(catalog: Catalog) -> list[int]:
    """The pictures that videos and documents hold."""
    sql = "SELECT t.picture FROM parts t CROSS JOIN facts f WHERE t.picture = whole AND f.picture = whole"
    return catalog.column(f"{sql} AND format IN (?, ?)", *MEDIA)


def hashes_with_files(catalog: Catalog) -> set[bytes]:
    return set(
        catalog.column(
            "SELECT hash FROM pictures p WHERE EXISTS (SELECT 1 FROM present WHERE picture = p.id)"
        )
    )


def hash_at(catalog: Catalog, path: str) -> bytes | None:
    return catalog.value(
        "SELECT hash FROM files f CROSS JOIN pictures p WHERE p.id = f.picture AND path = ?",
        os.fsencode(path),
    )


def files_of(catalog: Catalog, pictures: Iterable[int]) -> dict[int, list[IndexedFile]]:
    found = defaultdict(list)
    for picture, id, path, size, stamp, inode, offset in catalog.run(
        f'SELECT picture, id, path, size, stamp, inode, "offset" FROM present WHERE picture IN {catalog.IDS}',
        id_list(pictures),
    ):
        span = None if offset is None else (offset, size)
        found[picture].append(IndexedFile(id, os.fsdecode(path), size, stamp, inode, span))
    return found


def dismissals(catalog: Catalog) -> set[tuple[bytes, bytes]]:
    """The pairs of hashes that a user has marked as not copies, the lesser first."""
    return set(map(tuple, catalog.run("SELECT first, second FROM dismissals")))


def add_dismissals(catalog: Catalog, pairs: Iterable[tuple[bytes, bytes]]) -> None:
    with catalog.transaction():
        catalog.run_many("INSERT INTO dismissals VALUES (?, ?) ON CONFLICT DO NOTHING", map(sorted, pairs))
