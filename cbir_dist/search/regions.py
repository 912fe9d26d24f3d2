"""Which regions of a query its hits explain, where a photo may have thousands of near copies."""

import cv2
import numpy as np

from cbir_dist.search.candidates import Search

GRID = 32
_LEAST_VERIFIED = 12
_FRAME = np.array([[0, 0], [0.7, 0], [0.7, 0.7], [0, 0.7]])  # Of the longest side: what most pictures cover.
_EXPLAINED = 0.25  # Of a hit's region: with more of it under better hits, it is no picture of its own.


def enough(search: Search) -> int:
    """How many verified hits one region of the query needs. A photo may have thousands of copies."""
    return max(search.wanted + 2, _LEAST_VERIFIED)


class Crowding:
    """Passes over pictures that lie where the query has enough hits with better votes."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._admitted = 0
        self._counts, self._counted = np.zeros((GRID, GRID), np.int16), set[int]()

    def admits(self, candidate: tuple[int, tuple[float, np.ndarray]]) -> bool:
        search, (_, (_, transform)) = self._search, candidate
        if len(search.verified) < enough(search):
            return True
        # The best few votes are checked in any case: they may be for a better hit than the vectors found.
        if self._admitted >= _LEAST_VERIFIED // 2:
            for other in search.verified - self._counted:
                self._counts += cells_of(search.verdicts[other].regions[0])
            self._counted |= search.verified
            corners = cv2.transform(_FRAME[None], cv2.invertAffineTransform(transform))[0]
            counts = self._counts[cells_of((corners / search.keypoints.extent).clip(-4, 5)) > 0]
            if len(counts) and np.median(counts) >= enough(search) / 2:
                return False
        self._admitted += 1
        return True


def cells_of(polygon: np.ndarray) -> np.ndarray:
    """The cells of a grid over the query that a convex polygon covers."""
    covered = np.zeros((GRID, GRID), np.uint8)
    return cv2.fillConvexPoly(covered, np.rint((polygon * GRID - 0.5) * 16).astype(np.int32), 1, shift=4)


def best_of_each_region_first(search: Search, ids: list[int], scores: np.ndarray) -> np.ndarray:
    """Lower the other verified scores, in their order, below the best hit of each picture in a collage."""
    verified = [n for n in np.argsort(-scores, kind="stable").tolist() if ids[n] in search.verified]
    covered, leaders = np.zeros((GRID, GRID), bool), []
    for n in verified:
        if covered.mean() > 0.95:
            break
        cells = cells_of(search.verdicts[ids[n]].regions[0]) > 0
        if search.is_exact(ids[n]) and (covered & cells).sum() <= _EXPLAINED * cells.sum():
            leaders.append(n)
        covered |= cells
    others = [n for n in verified if n not in leaders]
    if len(leaders) < 2 or not others or scores[others[0]] < scores[leaders[-1]]:
        return scores
    scores = scores.copy()
    scores[others] = 0.5 + (scores[others] - 0.5) * 0.99 * (scores[leaders[-1]] - 0.5) / (
        scores[others[0]] - 0.5
    )
    return scores
