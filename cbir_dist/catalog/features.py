"""One generation's stored features: float16 vectors, keypoints, thumbnails and main colours."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cbir_dist.catalog.database import Catalog, id_list
from cbir_dist.catalog.generations import Generation
from cbir_dist.model.encoding import Encoding

BLOCK_ROWS = 8_192


def in_blocks(values: np.ndarray) -> list[np.ndarray]:
    return [values[start : start + BLOCK_ROWS] for start in range(0, len(values), BLOCK_ROWS)]


class FeatureTables:
    """Pictures are named by their ids, and answers come in the order asked."""

    def __init__(self, catalog: Catalog, generation: Generation) -> None:
        self.catalog = catalog
        self.generation = generation

    def add(self, pictures: Sequence[int], encodings: Sequence[Encoding]) -> None:
        generation, rows = self.generation, list(zip(pictures, encodings, strict=True))
        self.catalog.run_rows(
            f"INSERT INTO {generation.encoded} VALUES {{}} ON CONFLICT DO NOTHING",
            [(id, e.colors) for id, e in rows],
        )
        self.catalog.run_rows(
            f"INSERT INTO {generation.details} VALUES {{}} ON CONFLICT DO NOTHING",
            [(id, e.thumbnail, e.keypoints) for id, e in rows],
        )
        for space in generation.spaces:
            self.catalog.run_rows(
                f"INSERT INTO {generation.vectors(space)} VALUES {{}} ON CONFLICT DO NOTHING",
                [(id, e.vectors[space].astype("<f2").tobytes()) for id, e in rows],
            )

    def known(self, digests: Sequence[bytes]) -> list[bytes]:
        """Those of a few hundred hashes at most whose pictures have features."""
        return self.catalog.column(
            f"SELECT hash FROM pictures CROSS JOIN {self.generation.encoded} "
            f"WHERE picture = id AND hash IN (NULL{', ?' * len(digests)})",
            *digests,
        )

    def has(self, picture: int) -> bool:
        return bool(self.catalog.value(f"SELECT 1 FROM {self.generation.encoded} WHERE picture = ?", picture))

    def live(self) -> np.ndarray:
        """Every picture that searches may return, in order of id."""
        return self._ids(f"SELECT picture FROM {self.generation.live} l ORDER BY picture")

    def live_by_hash(self) -> np.ndarray:
        """The live pictures in a random order that depends on their bytes alone. Ids depend on timing."""
        live = f"EXISTS (SELECT 1 FROM {self.generation.live} l WHERE l.picture = p.id)"
        return self._ids(f"SELECT id FROM pictures p WHERE {live} ORDER BY hash")

    def _ids(self, sql: str, *params: int) -> np.ndarray:
        return np.fromiter((picture for (picture,) in self.catalog.run(sql, *params)), np.int64)

    def vectors(self, space: str, pictures: Sequence[int] | np.ndarray) -> np.ndarray:
        """(n, d) float32."""
        blobs = self._column(self.generation.vectors(space), "vector", pictures)
        shape = len(blobs), self.generation.spaces[space]
        return np.frombuffer(b"".join(blobs), "<f2").reshape(shape).astype(np.float32)

    def blocks(self, space: str, pictures: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The ids and vectors of a few thousand pictures at a time."""
        return ((ids, self.vectors(space, ids)) for ids in in_blocks(pictures))

    def keypoints(self, pictures: Sequence[int] | np.ndarray) -> list[bytes]:
        return self._column(self.generation.details, "keypoints", pictures)

    def thumbnails(self, pictures: Sequence[int] | np.ndarray) -> list[bytes]:
        return self._column(self.generation.details, "thumbnail", pictures)

    def keypoints_and_thumbnails(self, pictures: Sequence[int]) -> list[tuple[bytes, bytes]]:
        sql = f"SELECT picture, keypoints, thumbnail FROM {self.generation.details} WHERE picture IN"
        found = {
            row[0]: row[1:]
            for row in self.catalog.run(f"{sql} {self.catalog.IDS}", id_list(pictures)).fetchall()
        }
        return [found[picture] for picture in pictures]

    def details(self, picture: int) -> tuple[bytes, bytes, bytes]:
        """A picture's keypoints, thumbnail and main colours."""
        return self.catalog.run(
            f"SELECT keypoints, thumbnail, colors FROM {self.generation.details} "
            f"JOIN {self.generation.encoded} USING (picture) WHERE picture = ?",
            picture,
        ).fetchone()

    def sizes(self) -> np.ndarray:
        """(n, 5), the largest first: each live picture's id, width, height, bytes and number of files."""
        rows = self.catalog.run(
            "SELECT f.picture, width, height, max(f.size), count(*) FROM present f "
            f"CROSS JOIN {self.generation.encoded} e CROSS JOIN pictures p "
            "WHERE e.picture = f.picture AND p.id = f.picture GROUP BY f.picture, width, height, hash "
            "ORDER BY width * height DESC, max(f.size) DESC, hash"
        )
        return np.fromiter(rows, np.dtype((np.int64, 5)))

    def encoding(self, picture: int) -> Encoding:
        return Encoding(
            vectors={space: self.vectors(space, [picture])[0] for space in self.generation.spaces},
            keypoints=self.keypoints([picture])[0],
            thumbnail=self.thumbnails([picture])[0],
            colors=self._column(self.generation.encoded, "colors", [picture])[0],
        )

    def _column(self, table: str, column: str, pictures: Sequence[int] | np.ndarray) -> list[Any]:
        sql = f"SELECT picture, {column} FROM {table} WHERE picture IN {self.catalog.IDS}"
        found = dict(self.catalog.run(sql, id_list(pictures)).fetchall())
        return [found[picture] for picture in np.asarray(pictures).tolist()]
