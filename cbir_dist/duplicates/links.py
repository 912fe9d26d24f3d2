"""Finds the links: pairs of pictures that their stored features show to be worth comparing.

Only pictures that are new since the last search look for candidates.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cbir_dist.catalog.verdicts import VerdictCache
from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.candidates import PictureTable
from cbir_dist.duplicates.comparer import Comparer
from cbir_dist.duplicates.grouping import Pair, components
from cbir_dist.queries import Level

_MOST_ROUNDS = 5
_BATCH, _BLOBS = 32_768, 1_024  # The vectors and the blobs of keypoints in memory at a time.


class Links:
    def __init__(self, table: PictureTable, comparer: Comparer, cache: VerdictCache, level: Level) -> None:
        self._table, self._comparer, self._cache, self._level = table, comparer, cache, level
        self._lengths: dict[Pair, float] = {}
        self._tried = np.empty(0, np.int64)

    def among(self, numbers: np.ndarray) -> list[Pair]:
        """The links after each of these pictures has been searched for among them, the closest first."""
        # What is found in a part of the index says nothing about the rest, and is not kept.
        whole = self._table.whole
        searched, hashes = self._recall() if whole else set(), self._table.hashes
        if len(new := numbers[[hashes[number] not in searched for number in numbers.tolist()]]):
            old = set(self._lengths)
            self._comparer.start()
            self._search(new, numbers)
            links = [(hashes[a], hashes[b], self._lengths[a, b]) for a, b in self._lengths.keys() - old]
            if whole:
                self._cache.add_links(self._level, [hashes[number] for number in new], links)
        return sorted(self._lengths, key=lambda link: (self._lengths[link], link))

    def _recall(self) -> set[bytes]:
        """Takes the links of earlier searches, and returns the hashes that need no new one."""
        searched = self._cache.searched(self._level)
        for first, second, length in self._cache.links(self._level):
            a, b = self._table.by_hash.get(first), self._table.by_hash.get(second)
            if a is None or b is None:  # Two copies may have been linked only through the one that has gone.
                searched -= {first, second}
            else:
                self._lengths[min(a, b), max(a, b)] = length
        return searched

    def _search(self, new: np.ndarray, among: np.ndarray) -> None:
        # In a first search each picture is also found by others. A few new ones must look farther.
        few, table = 2 * len(new) <= len(among), self._table
        k = 2 * t.NEIGHBOURS if few else t.NEIGHBOURS
        large = len(among) > t.SMALL_COLLECTION
        partners = self._partners(new, t.PARTNER_KEYPOINTS if large and not few else t.ALL_KEYPOINTS)
        if self._level == "scene":
            self._screen(new, partners, self._nearest(new, among, k)[0])
            return
        if large and table.inverted is not None:
            # Votes find every edit. Vectors add pictures without keypoints, and those with many copies.
            nearest, cosines = self._nearest(new, among, k, table.spaces[-1:])
            least = min(np.quantile(cosines.clip(-1), 1 - t.CLOSE_SHARE), t.CLOSE_COSINE)
            self._screen(new, partners, np.where(cosines >= least, nearest, -1))
        else:
            self._screen(new, partners, nearest := self._nearest(new, among, k)[0])
            # Lists of neighbours fill up with mere look-alikes, so their mean is subtracted from the query.
            labels = self._labels()
            unrelated = np.where(labels[nearest] == labels[new, None, None], -1, nearest)[..., : t.NEIGHBOURS]
            self._screen(new, self._nearest(new, among, t.SECOND_SEARCH, subtract=unrelated)[0])
        self._join_large_sets(new)
        self._link_look_alikes(new)

    def _join_large_sets(self, new: np.ndarray) -> None:
        """Lists also fill up with copies of one kind. So large sets search among one picture of each set."""
        grown = new
        for _ in range(_MOST_ROUNDS):
            labels = self._labels()
            sizes = np.bincount(labels, minlength=len(labels))
            asking = np.unique(labels[grown])
            if not len(asking := asking[sizes[asking] > t.NEIGHBOURS // 2]):
                return
            self._screen(asking, self._nearest(asking, np.flatnonzero(sizes), t.NEIGHBOURS)[0])
            after = self._labels()
            grown = asking[np.bincount(after, minlength=len(labels))[after[asking]] > sizes[asking]]

    def _link_look_alikes(self, new: np.ndarray) -> None:
        """Among many documents of one layout, thumbnails tell a copy from the rest better than vectors do."""
        labels = self._labels()
        sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")
        ends, edges = np.cumsum(sizes), [np.empty((2, 0), np.int64)]
        for label in np.unique(labels[new][sizes[labels[new]] > t.NEIGHBOURS]):
            members = order[ends[label] - sizes[label] : ends[label]]
            asking = np.intersect1d(members, new)
            edges.append(_edges(asking, self._table.nearest_thumbnails(asking, members, t.LOOK_ALIKES)))
        self._screen_edges(np.hstack(edges))

    def _partners(self, asking: np.ndarray, keypoints: int) -> np.ndarray:
        """(asking, k): numbers, or -1."""
        table, found = self._table, []
        table.progress.start("Matching keypoints", len(asking))
        for start in range(0, len(asking), _BLOBS):
            rows = table.rows[asking[start : start + _BLOBS]]
            blobs = table.snapshot.features.keypoints(rows[:, 0])
            found.append(table.partners(blobs, keypoints, rows[:, 1:3] if self._level == "photo" else None))
            table.progress.advance(len(blobs))
        partners = np.vstack(found)
        return np.where(partners == asking[:, None], -1, partners)

    def _nearest(
        self,
        asking: np.ndarray,
        among: np.ndarray,
        k: int,
        spaces: Sequence[str] = (),
        subtract: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(asking, spaces, k): numbers or -1, and cosines. The mean of `subtract` is taken from a query."""
        table, spaces = self._table, spaces or self._table.spaces
        numbers, cosines = (np.empty((len(asking), len(spaces), k), kind) for kind in (np.int64, np.float32))
        table.progress.start("Finding candidates", len(asking) * len(spaces))
        for (column, space), start in product(enumerate(spaces), range(0, len(asking), _BATCH)):
            rows = slice(start, start + _BATCH)
            queries = table.vectors(space, asking[rows])
            if subtract is not None:
                queries = table.minus_neighbour_mean(space, queries, subtract[rows, column])
            nearest = table.nearest(space, queries, asking[rows], among, k)
            numbers[rows, column], cosines[rows, column] = nearest.ids, nearest.scores
            table.progress.advance(len(queries))
        return numbers, cosines

    def _screen(self, asking: np.ndarray, *candidates: np.ndarray) -> None:
        self._screen_edges(np.hstack([_edges(asking, numbers) for numbers in candidates]))

    def _screen_edges(self, edges: np.ndarray) -> None:
        """Adds the links among these pairs."""
        size = len(self._table)
        keys = np.setdiff1d(edges.min(0) * size + edges.max(0), self._tried)
        self._tried = np.concatenate([self._tried, keys])
        edges = np.array(np.divmod(keys, size))
        lengths = self._comparer.distances(self._table.rows, edges, self._level)
        linked = ~np.isnan(lengths)
        self._lengths.update(
            zip(map(tuple, edges[:, linked].T.tolist()), lengths[linked].tolist(), strict=True)
        )

    def _labels(self) -> np.ndarray:
        return components(len(self._table), self._lengths)


def _edges(asking: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    return np.stack([asking[np.nonzero(nearest >= 0)[0]], nearest[nearest >= 0]])
