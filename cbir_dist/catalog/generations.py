"""Generations in the catalog: a learned model, and the tables of the features that it made."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cbir_dist.catalog.checksums import checksum
from cbir_dist.catalog.database import Catalog
from cbir_dist.errors import UsageError

if TYPE_CHECKING:
    import numpy as np

_COLUMNS = "recipe, recipe_name, keypoints, spaces, arrays, learned_from, last_picture"


@dataclass(frozen=True)
class Generation:
    id: int
    recipe: str
    """As JSON."""
    recipe_name: str
    has_keypoints: bool
    spaces: dict[str, int]
    """Dimensions by name."""
    arrays: dict[str, int | None]
    """The checksum of each array of its model, by name. Format 1 has none."""
    learned_from: int
    last_picture: int
    """Pictures with a higher id came after the model was learned."""

    @property
    def encoded(self) -> str:
        """The narrow table that lists its pictures."""
        return f"g{self.id}_encoded"

    @property
    def details(self) -> str:
        return f"g{self.id}_details"

    def vectors(self, space: str) -> str:
        return f"g{self.id}_vectors_{space}"

    def check_space(self, space: str) -> None:
        if space == "text" and space not in self.spaces:
            raise UsageError("This index cannot search by words: add that with `cbir rebuild --recipe text`.")
        if space not in self.spaces:
            raise UsageError(f"This index has no space {space!r}: it has {', '.join(self.spaces)}.")

    @property
    def tables(self) -> list[str]:
        return [self.encoded, self.details, *map(self.vectors, self.spaces)]

    @property
    def live(self) -> str:
        """A subquery: the pictures that searches may return."""
        whole = "coalesce((SELECT whole FROM parts t WHERE t.picture = e.picture), e.picture)"
        held = f"EXISTS (SELECT 1 FROM present f WHERE f.picture = {whole})"
        return f"(SELECT picture FROM {self.encoded} e WHERE {held})"


def generations(catalog: Catalog, state: str) -> list[Generation]:
    rows = catalog.run(f"SELECT id, {_COLUMNS} FROM generations WHERE state = ?", state)
    return [
        Generation(id, recipe, name, bool(keypoints), json.loads(spaces), _checksums(arrays), *rest)
        for id, recipe, name, keypoints, spaces, arrays, *rest in rows
    ]


def _checksums(stored: str) -> dict[str, int | None]:
    arrays = json.loads(stored)
    return arrays if isinstance(arrays, dict) else dict.fromkeys(arrays)


def active_generation(catalog: Catalog) -> Generation | None:
    return next(iter(generations(catalog, "active")), None)


def add_generation(
    catalog: Catalog,
    recipe: str,
    recipe_name: str,
    has_keypoints: bool,
    spaces: dict[str, int],
    arrays: Mapping[str, np.ndarray],
    learned_from: int,
    last_picture: int,
) -> Generation:
    """Begin a generation, in place of any that was being built. Call it inside a transaction."""
    catalog.run("UPDATE generations SET state = 'retired' WHERE state = 'building'")
    catalog.run(
        f"INSERT INTO generations (state, {_COLUMNS}) VALUES ('building', ?, ?, ?, ?, ?, ?, ?)",
        recipe,
        recipe_name,
        has_keypoints,
        json.dumps(spaces),
        json.dumps({name: checksum(arrays[name]) for name in arrays}),
        learned_from,
        last_picture,
    )
    (generation,) = generations(catalog, "building")
    create_tables(catalog, generation)
    return generation


def create_tables(catalog: Catalog, generation: Generation) -> None:
    catalog.run(f"CREATE TABLE {generation.encoded} (picture INTEGER PRIMARY KEY, colors BLOB NOT NULL)")
    catalog.run(
        f"CREATE TABLE {generation.details} (picture INTEGER PRIMARY KEY, thumbnail BLOB, keypoints BLOB)"
    )
    for space in generation.spaces:
        catalog.run(
            f"CREATE TABLE {generation.vectors(space)} (picture INTEGER PRIMARY KEY, vector BLOB NOT NULL)"
        )


def last_picture(catalog: Catalog) -> int:
    """The highest id that a picture has ever had."""
    return catalog.last_id("pictures")


def allow_for_parts(catalog: Catalog, generation: Generation, count: int) -> None:
    """Raise the estimated last picture by the ids that so many frames or pages are about to take."""
    sql = "UPDATE generations SET last_picture = last_picture + ? WHERE id = ? AND last_picture > ?"
    catalog.run(sql, count, generation.id, last_picture(catalog))


def correct_estimates(catalog: Catalog, generation: Generation) -> None:
    """Replace the estimated number of pictures with the true one, once every file has been read."""
    last, sql = last_picture(catalog), "SELECT last_picture FROM generations WHERE id = ?"
    if catalog.value(sql, generation.id) > last:
        catalog.run(
            "UPDATE generations SET learned_from = learned_from - (last_picture - ?), "
            "last_picture = ? WHERE id = ?",
            last,
            last,
            generation.id,
        )


def activate_generation(catalog: Catalog, generation: Generation) -> None:
    catalog.run(
        "UPDATE generations SET state = CASE id WHEN ? THEN 'active' ELSE 'retired' END", generation.id
    )


def drop_retired_generations(catalog: Catalog) -> None:
    for generation in generations(catalog, "retired"):
        with catalog.transaction():
            if catalog.drop_tables(generation.tables):
                catalog.run("DELETE FROM generations WHERE id = ?", generation.id)
