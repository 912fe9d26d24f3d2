"""Clusterings in the catalog: for one generation, a tree and a Milvus collection per space."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from cbir_dist.catalog.database import Catalog
from cbir_dist.catalog.generations import Generation


@dataclass(frozen=True)
class Clustering:
    id: int
    generation: int
    prefix: str
    """Random, so that indexes which share a server never meet."""
    uri: str | None
    owner: str
    rows: int
    """Pictures when the trees were learned."""
    changes: int
    """Pictures that have come or gone since."""

    @property
    def placements(self) -> str:
        """The table of each picture's cluster in each space, and of whether Milvus holds it."""
        return f"c{self.id}_placements"

    def collection(self, space: str) -> str:
        return f"{self.prefix}_{space}"


def owns(catalog: Catalog, clustering: Clustering) -> bool:
    return clustering.owner == catalog.owner()


def clusterings(catalog: Catalog, *, active: bool) -> list[Clustering]:
    rows = catalog.run(
        "SELECT id, generation, prefix, uri, owner, rows, changes FROM clusterings WHERE active = ?", active
    )
    return [Clustering(*row) for row in rows]


def active_clustering(catalog: Catalog) -> Clustering | None:
    return next(iter(clusterings(catalog, active=True)), None)


def add_clustering(catalog: Catalog, generation: Generation, uri: str | None, rows: int) -> Clustering:
    """Record a new clustering. Call it before making its collections, so that none is ever left unknown."""
    fields = generation.id, f"cbir_{secrets.token_hex(8)}", uri, catalog.owner(), rows, 0
    with catalog.transaction():
        id = catalog.value(
            "INSERT INTO clusterings (active, generation, prefix, uri, owner, rows, changes) "
            "VALUES (FALSE, ?, ?, ?, ?, ?, ?) RETURNING id",
            *fields,
        )
        clustering = Clustering(id, *fields)
        columns = "".join(f", {space} INTEGER" for space in generation.spaces)
        catalog.run(
            f"CREATE TABLE {clustering.placements} (picture INTEGER PRIMARY KEY, loaded BOOLEAN{columns})"
        )
        catalog.run(f"CREATE INDEX {clustering.placements}_by_fusion ON {clustering.placements} (fusion)")
        catalog.run_many("INSERT INTO spaces VALUES (?, ?, '{}', '[]')", [(id, s) for s in generation.spaces])
    return clustering


def activate_clustering(catalog: Catalog, clustering: Clustering | None) -> None:
    catalog.run("UPDATE clusterings SET active = (id = ?)", clustering.id if clustering else -1)


def change_uri(catalog: Catalog, old: str, new: str | None) -> None:
    """Record another address of the same Milvus server."""
    with catalog.transaction():
        catalog.run("UPDATE clusterings SET uri = ? WHERE uri = ?", new, old)
        catalog.set_meta("milvus_uri", new)


def count_changes(catalog: Catalog, clustering: Clustering, changes: int) -> None:
    catalog.run("UPDATE clusterings SET changes = changes + ? WHERE id = ?", changes, clustering.id)


def drop_clustering(catalog: Catalog, clustering: Clustering) -> None:
    with catalog.transaction():
        if catalog.drop_tables([clustering.placements]):
            catalog.run("DELETE FROM clusterings WHERE id = ?", clustering.id)


def space_names(catalog: Catalog, clustering: Clustering) -> list[str]:
    return catalog.column("SELECT name FROM spaces WHERE clustering = ?", clustering.id)


def add_tree(catalog: Catalog, clustering: Clustering, space: str, tree: bytes) -> None:
    catalog.run("INSERT INTO trees VALUES (?, ?, ?)", clustering.id, space, tree)


def tree_bytes(catalog: Catalog, clustering: Clustering, space: str) -> bytes:
    return catalog.value("SELECT tree FROM trees WHERE clustering = ? AND name = ?", clustering.id, space)


def cluster_sizes(catalog: Catalog, clustering: Clustering, space: str) -> list[int]:
    """Rows that Milvus holds in each partition."""
    return _space_field(catalog, clustering, space, "sizes")


def calibration_of(catalog: Catalog, clustering: Clustering, space: str) -> dict[str, Any]:
    """The fields of a `Calibration`."""
    return _space_field(catalog, clustering, space, "calibration")


def _space_field(catalog: Catalog, clustering: Clustering, space: str, field: str) -> Any:
    sql = f"SELECT {field} FROM spaces WHERE clustering = ? AND name = ?"
    return json.loads(catalog.value(sql, clustering.id, space))


def set_space_field(catalog: Catalog, clustering: Clustering, space: str, field: str, value: Any) -> None:
    sql = f"UPDATE spaces SET {field} = ? WHERE clustering = ? AND name = ?"
    catalog.run(sql, json.dumps(value), clustering.id, space)


def pending_pictures(
    catalog: Catalog, generation: Generation, clustering: Clustering | None, after: int
) -> list[int]:
    """The live pictures that the vector store lacks, from the outbox past this position, in order of id."""
    unloaded = (
        f" AND NOT EXISTS (SELECT 1 FROM {clustering.placements} p WHERE p.picture = o.picture AND p.loaded)"
        if clustering
        else ""
    )
    return catalog.column(
        f"SELECT DISTINCT picture FROM outbox o WHERE seq > ?{unloaded} "
        f"AND EXISTS (SELECT 1 FROM {generation.live} l WHERE l.picture = o.picture) ORDER BY 1",
        after,
    )
