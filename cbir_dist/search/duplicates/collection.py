"""The indexed pictures, numbered from 0 with those first that are likeliest to be a best copy."""

from functools import partial

import numpy as np

from cbir_dist.progress import Progress
from cbir_dist.search.duplicates.neighbours import ROWS, Nearest, Rows
from cbir_dist.search.duplicates.specimens import Specimens
from cbir_dist.search.view import View

NEIGHBOURS = 6
"""Candidates for a picture in each space."""
SECOND_LOOK = 3
"""More candidates, by what is peculiar to it."""


class Collection:
    def __init__(self, view: View, progress: Progress) -> None:
        self.view = view
        self.progress = progress
        # "shape" ignores colour, turning and mirroring. "fusion" holds up better under crops and captions.
        self.spaces: list[str] = [space for space in ("shape", "fusion") if space in view.generation.spaces]
        rows = view.catalog.run(
            "SELECT f.picture, width, height, max(f.size), count(*) FROM present f "
            f"CROSS JOIN {view.generation.encoded} e ON e.picture = f.picture "
            "CROSS JOIN pictures p ON p.id = f.picture GROUP BY f.picture "
            "ORDER BY width * height DESC, max(f.size) DESC, hash"
        )
        self.table: np.ndarray = np.fromiter(rows, np.dtype((np.int64, 5)))
        self.pictures, self.files = self.table[:, 0], self.table[:, 4]
        self._by_id = np.argsort(self.pictures)
        self._homes: dict[str, np.ndarray] = {}
        self.specimen = Specimens(view.catalog, view.generation, self.table).get

    def __len__(self) -> int:
        return len(self.pictures)

    def numbers(self, pictures: np.ndarray) -> np.ndarray:
        """The number of each picture id, which must be in the collection."""
        return self._by_id[np.searchsorted(self.pictures, pictures, sorter=self._by_id)]

    def vectors(self, space: str, numbers: np.ndarray) -> np.ndarray:
        return self.view.features.vectors(space, self.pictures[numbers])

    def nearest(
        self, space: str, queries: np.ndarray, own: np.ndarray, among: np.ndarray, k: int
    ) -> np.ndarray:
        """(queries, k): numbers from `among`, or -1. No query finds its `own` number."""
        placed = None
        if self.view.clustering is not None and len(among) > ROWS:
            placed = self.view.tree(space), self._clusters(space)[among]
        nearest = Nearest(queries, own, k)
        nearest.search(self._rows(space, among), placed)
        return nearest.ids

    def peculiar(self, space: str, queries: np.ndarray, lookalikes: np.ndarray) -> np.ndarray:
        """Each query less the mean of its `lookalikes`, which are numbers or -1.

        Pictures with one style of caption, border or black corners are each other's nearest neighbours.
        What they do not share is the photo, so the difference finds the plain copy.
        """
        queries, counts = queries.copy(), (lookalikes >= 0).sum(1, dtype=np.float32)
        for column in lookalikes.T:
            rows = np.flatnonzero(column >= 0)
            queries[rows] -= self.vectors(space, column[rows]) / counts[rows, None]
        return queries

    def _rows(self, space: str, numbers: np.ndarray) -> Rows:
        return Rows(numbers, partial(self.vectors, space))

    def _clusters(self, space: str) -> np.ndarray:
        if space not in self._homes:
            assert self.view.clustering is not None
            rows = self.view.catalog.run(
                f"SELECT picture, {space} FROM {self.view.clustering.placements} WHERE {space} IS NOT NULL"
            )
            placed = np.fromiter(rows, np.dtype((np.int64, 2)))
            placed = placed[np.isin(placed[:, 0], self.pictures)]
            homes = self._homes[space] = np.full(len(self), -1)
            homes[self.numbers(placed[:, 0])] = placed[:, 1]
            if len(new := np.flatnonzero(homes < 0)):
                homes[new] = self._rows(space, new).clusters(self.view.tree(space))
        return self._homes[space]
