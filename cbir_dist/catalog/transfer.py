"""Copying one catalog into an empty one, on either engine. What is derived in Milvus is left behind."""

from collections.abc import Iterator, Sequence
from typing import Any

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation, create_tables
from cbir_dist.progress import Progress

# Each after those that it refers to. `parts` follows the outbox, which would else be filled by its trigger.
TABLES = (
    *("sources", "listings", "pictures", "files", "members", "dismissals", "unreadable", "removals"),
    *("folders", "facts", "uploads", "items", "fields", "overridden", "outbox", "parts"),
)
_NUMBERED = "sources", "pictures", "files", "items", "outbox", "generations"
_OF_ONE_PLACE = ("milvus_uri",)


def is_empty(catalog: Catalog) -> bool:
    return not any(catalog.value(f"SELECT 1 FROM {table} LIMIT 1") for table in (*TABLES, "generations"))


def copy_catalog(source: Catalog, target: Catalog, generation: Generation, progress: Progress) -> None:
    """Copy all but other generations and the clusterings. Call it inside a transaction of each."""
    row = source.run("SELECT * FROM generations WHERE id = ?", generation.id).fetchone()
    target.insert("generations", len(row), [row])
    create_tables(target, generation)
    progress.start("Copying the catalog", len(tables := (*TABLES, *generation.tables)))
    for table in tables:
        if table == "outbox":
            target.run("DELETE FROM outbox")
        columns = len(source.run(f"SELECT * FROM {table} LIMIT 0").description)
        rows: Iterator[Sequence[Any]] = source.rows(table)
        target.insert(table, columns, rows)
        progress.advance(1)
    for key, value in source.run("SELECT key, value FROM meta").fetchall():
        if key not in _OF_ONE_PLACE:
            target.set_meta(key, value)
    for table in _NUMBERED:  # an id is never given twice, nor in a copy
        target.set_last_id(table, source.last_id(table))
