"""The geometric check: do two pictures show the same thing, and where?"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cbir_dist.features.codes import StoredKeypoints, unpack_keypoints
from cbir_dist.results import Point
from cbir_dist.search.matching import agreeing_pairs

CHANCE_EVIDENCE = 1.5
"""Unrelated pictures often reach this."""
VERIFIED_EVIDENCE = 9.0
_STRIP = 0.04  # Half the width of a thin strip, as a share of the shorter side.
_STRIP_EVIDENCE = 6.0  # The most that such a strip gives,
_MOST = 0.3  # unless it holds this share of the keypoints.


@dataclass(frozen=True)
class Match:
    """How a first picture lies on a second. Places are fractions, 0 to 1, of width and height."""

    inliers: int
    """Pairs of keypoints that look alike and agree on one transform."""
    evidence: float
    """The inliers, each weighted from 0 to 1 by how distinctive it is."""
    mirrored: bool
    transform: np.ndarray
    """(3, 3), affine: takes (x, y, 1) in the first picture to the second, mirroring included."""
    first: np.ndarray
    """(inliers, 2): where the inliers are in the first picture."""
    second: np.ndarray

    @property
    def verified(self) -> bool:
        return self.evidence >= VERIFIED_EVIDENCE

    def outline(self) -> tuple[Point, ...]:
        """The convex hull of the inliers in the second picture."""
        if not self.inliers:
            return ()
        hull = cv2.convexHull(self.second.astype(np.float32)).reshape(-1, 2).clip(0, 1)
        return tuple((x, y) for x, y in hull.tolist())


def match(first: bytes | StoredKeypoints, second: bytes | StoredKeypoints) -> Match:
    """Compare two stored blobs, as they are and mirrored. Unpack a blob that is used often."""
    a, b = (side if isinstance(side, StoredKeypoints) else unpack_keypoints(side) for side in (first, second))
    pairs, evidence, affine = agreeing_pairs(a, b)
    transform = affine * (*a.extent, 1) / np.array([*b.extent, 1])[:, None]
    mirrored = affine[0, 0] * affine[1, 1] < affine[0, 1] * affine[1, 0]
    here, there = a.points[:2, pairs[0]].T, b.points[:2, pairs[1]].T
    if evidence > _STRIP_EVIDENCE and len(here) < _MOST * min(a.points.shape[1], b.points.shape[1]):
        # A caption, a watermark or a border may be all that two pictures share: a thin strip in both.
        breadth = max(_breadth(here) / min(a.extent), _breadth(there) / min(b.extent))
        evidence = min(evidence, _STRIP_EVIDENCE * max(breadth / _STRIP, 1) ** 4)
    return Match(len(here), evidence, bool(mirrored), transform, here / a.extent, there / b.extent)


def _breadth(points: np.ndarray) -> float:
    """How far from the line that fits them best three quarters of the points lie."""
    centred = points - points.mean(0)
    (xx, xy), (_, yy) = (centred.T @ centred).tolist()
    along = math.atan2(2 * xy, xx - yy) / 2
    across = np.sort(centred @ (-math.sin(along), math.cos(along)))
    return float(across[-1 - len(across) // 8] - across[len(across) // 8]) / 2
