"""The table of indexed pictures and its neighbour search. Likely best copies get the lowest numbers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbir_dist.catalog.copies import IndexedFile, dismissals, files_of, media_pictures, picture_hashes
from cbir_dist.catalog.placements import clusters_of_all
from cbir_dist.catalog.selection import Selection
from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.neighbours import ROWS, Nearest, Rows
from cbir_dist.duplicates.pair.shots import are_other_shots
from cbir_dist.duplicates.picture import StoredPicture
from cbir_dist.features.arrays import unit
from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.model.encoding import unpack_thumbnail
from cbir_dist.progress import Progress
from cbir_dist.search.snapshot import Snapshot
from cbir_dist.workers.threads import cores

if TYPE_CHECKING:
    from cbir_dist.inverted.index import InvertedIndex

_SKETCH = 32, 32  # The size to which thumbnails are reduced for their search.


class PictureTable:
    """The pictures of a selection, or all of them. No other picture or file takes part in a search."""

    def __init__(
        self,
        snapshot: Snapshot,
        progress: Progress,
        selection: Selection | None = None,
        *,
        media: bool | None = False,
    ) -> None:
        """It holds the photos or, with `media`, the videos and documents. With None, it holds both."""
        self.snapshot, self.selection = snapshot, selection
        self.progress = progress
        # "shape" ignores colour, turning and mirroring. "fusion" holds up better under crops and captions.
        self.spaces: list[str] = [
            space for space in ("shape", "fusion") if space in snapshot.generation.spaces
        ]
        self.rows: np.ndarray = snapshot.features.sizes()
        if media is not None:
            self.rows = self.rows[np.isin(self.rows[:, 0], media_pictures(snapshot.catalog)) == media]
        chosen = (
            np.ones(len(self.rows), bool) if selection is None else selection.has_pictures(self.rows[:, 0])
        )
        self.rows, self.whole = self.rows[chosen], bool(chosen.all())
        self.pictures, self.files = self.rows[:, 0], self.rows[:, 4]
        hashes = picture_hashes(snapshot.catalog)
        self.hashes = [hashes[picture] for picture in self.pictures.tolist()]
        self.by_hash = {hash: number for number, hash in enumerate(self.hashes)}
        self.dismissed = dismissals(snapshot.catalog)
        self._by_id = np.argsort(self.pictures)
        self._placements: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.pictures)

    def numbers(self, pictures: np.ndarray) -> np.ndarray:
        """The number of each picture id, which must be in the table."""
        return self._by_id[np.searchsorted(self.pictures, pictures, sorter=self._by_id)]

    def files_of(self, pictures: list[int]) -> dict[int, list[IndexedFile]]:
        found, selection = files_of(self.snapshot.catalog, pictures), self.selection
        if selection is None:
            return found
        return {
            p: [file for file in files if selection.has_files(file.id or 0)] for p, files in found.items()
        }

    def picture(self, number: int) -> StoredPicture:
        picture, width, height, size = self.rows[number, :4].tolist()
        return StoredPicture(width, height, size, *self.snapshot.features.details(picture))

    def vectors(self, space: str, numbers: np.ndarray) -> np.ndarray:
        return self.snapshot.features.vectors(space, self.pictures[numbers])

    @cached_property
    def inverted(self) -> InvertedIndex | None:
        return self.snapshot.inverted(self.selection.pictures if self.selection else None)

    def partners(self, blobs: Sequence[bytes], keypoints: int, sizes: np.ndarray | None = None) -> np.ndarray:
        """(blobs, PARTNERS): the numbers that so many of each blob's keypoints vote for most, or -1.

        An indexed picture is among its own partners. Given each blob's width and height in `sizes`, those
        that are plainly other shots are left out.
        """
        found = np.full((len(blobs), t.PARTNERS), -1)
        if (index := self.inverted) is None:
            return found
        scores, transforms = np.zeros(found.shape), np.zeros((*found.shape, 2, 3))

        def ask(row: int) -> None:
            stored = unpack_keypoints(blobs[row])  # the strongest first
            strongest = replace(
                stored, points=stored.points[:, :keypoints].copy(), codes=stored.codes[:, :keypoints]
            )
            votes = index.partners(strongest, t.PARTNERS, t.PARTNER_SCORE, t.PARTNER_WORDS)
            at = row, slice(len(votes.pictures))
            found[at], scores[at], transforms[at] = votes.pictures, votes.scores, votes.transforms

        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(ask, range(len(blobs))))
        # The inverted index may be newer than the table.
        known = np.isin(found, self.pictures)
        found[known], found[~known] = self.numbers(found[known]), -1
        if sizes is not None:
            both = np.array([sizes[known.nonzero()[0]], self.rows[found[known], 1:3]])
            found[known] = np.where(are_other_shots(both, scores[known], transforms[known]), -1, found[known])
        return found

    def nearest(self, space: str, queries: np.ndarray, own: np.ndarray, among: np.ndarray, k: int) -> Nearest:
        """Its `ids` are numbers from `among`. No query finds its `own` number."""
        placed = None
        if self.snapshot.clustering is not None and len(among) > ROWS:
            placed = self.snapshot.tree(space), self._clusters(space)[among]
        nearest = Nearest(queries, own, k)
        nearest.search(self._rows(space, among), placed)
        return nearest

    def nearest_thumbnails(self, asking: np.ndarray, among: np.ndarray, k: int) -> np.ndarray:
        """(asking, k): numbers or -1, by what sets each thumbnail apart from the mean of those `among`."""

        def read(numbers: np.ndarray) -> np.ndarray:
            blobs = self.snapshot.features.thumbnails(self.pictures[numbers])
            small = [
                cv2.resize(unpack_thumbnail(b).astype(np.float32), _SKETCH, interpolation=cv2.INTER_AREA)
                for b in blobs
            ]
            return np.reshape(small, (len(numbers), -1))

        mean = read(among[:: len(among) // 256 + 1]).mean(0)
        rows = Rows(among, lambda numbers: unit(read(numbers) - mean))
        nearest = Nearest(rows.read(asking), asking, k)
        nearest.search(rows)
        return nearest.ids

    def minus_neighbour_mean(self, space: str, queries: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        """Each query less the mean of its `neighbours`, which are numbers or -1.

        Pictures with one style of caption, border or black corners are each other's nearest neighbours.
        What they do not share is the photo, so the difference finds the plain copy.
        """
        queries, counts = queries.copy(), (neighbours >= 0).sum(1, dtype=np.float32)
        for column in neighbours.T:
            rows = np.flatnonzero(column >= 0)
            queries[rows] -= self.vectors(space, column[rows]) / counts[rows, None]
        return queries

    def _rows(self, space: str, numbers: np.ndarray) -> Rows:
        return Rows(numbers, partial(self.vectors, space))

    def _clusters(self, space: str) -> np.ndarray:
        if space not in self._placements:
            assert self.snapshot.clustering is not None
            placed = clusters_of_all(self.snapshot.catalog, self.snapshot.clustering, space)
            placed = placed[np.isin(placed[:, 0], self.pictures)]
            clusters = self._placements[space] = np.full(len(self), -1)
            clusters[self.numbers(placed[:, 0])] = placed[:, 1]
            if len(new := np.flatnonzero(clusters < 0)):
                clusters[new] = self._rows(space, new).clusters(self.snapshot.tree(space))
        return self._placements[space]
