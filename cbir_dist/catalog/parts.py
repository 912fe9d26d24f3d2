"""The frames, pages and figures of files. Each is a picture, and the file holds the first of them."""

import hashlib
import json
from collections.abc import Iterable
from typing import NamedTuple

from cbir_dist.catalog.database import Catalog, id_list
from cbir_dist.catalog.generations import Generation
from cbir_dist.items import Place


class StoredPart(NamedTuple):
    whole: int
    """The picture that its file holds."""
    place: Place
    width: int
    height: int
    colors: bytes


def part_hash(digest: bytes, place: Place) -> bytes:
    """What a later part of the file with this hash is known by."""
    return hashlib.sha256(b"part" + digest + json.dumps(place).encode()).digest()


class PartTable:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def put(self, picture: int, whole: int, place: Place) -> None:
        self._catalog.run(
            "INSERT INTO parts VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(picture, whole, place.time, place.page, place.box and json.dumps(place.box)),
        )

    def exist(self) -> bool:
        return bool(self._catalog.value("SELECT 1 FROM parts LIMIT 1"))

    def among(self, generation: Generation, pictures: Iterable[int]) -> dict[int, StoredPart]:
        """Those of these pictures that are parts."""
        return self._select(generation, f"t.picture IN {self._catalog.IDS}", id_list(pictures))

    def of(self, generation: Generation, whole: int) -> dict[int, StoredPart]:
        """All parts of one file, in its order."""
        return self._select(generation, "whole = ? ORDER BY time, page, t.picture", whole)

    def _select(self, generation: Generation, where: str, *params: object) -> dict[int, StoredPart]:
        rows = self._catalog.run(
            "SELECT t.picture, whole, time, page, box, width, height, colors "
            f"FROM parts t CROSS JOIN pictures p CROSS JOIN {generation.encoded} e "
            f"WHERE p.id = t.picture AND e.picture = t.picture AND {where}",
            *params,
        )
        return {
            picture: StoredPart(whole, Place(time, page, box and tuple(json.loads(box))), *rest)
            for picture, whole, time, page, box, *rest in rows
        }
