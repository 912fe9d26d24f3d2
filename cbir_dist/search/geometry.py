"""The geometric check: do two pictures show the same thing, and where?"""

from dataclasses import dataclass

import cv2
import numpy as np

from cbir_dist.features.codes import StoredKeypoints, unpack_keypoints
from cbir_dist.results import Point
from cbir_dist.search.matching import agreeing_pairs

VERIFIED_EVIDENCE = 6.0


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
        hull = cv2.convexHull(self.second.astype(np.float32)).reshape(-1, 2).clip(0, 1)
        return tuple((x, y) for x, y in hull.tolist())


def match(first: bytes | StoredKeypoints, second: bytes | StoredKeypoints) -> Match:
    """Compare two stored blobs, as they are and mirrored. Unpack a blob that is used often."""
    a, b = (side if isinstance(side, StoredKeypoints) else unpack_keypoints(side) for side in (first, second))
    pairs, evidence, affine = agreeing_pairs(a, b)
    transform = affine * (*a.extent, 1) / np.array([*b.extent, 1])[:, None]
    mirrored = affine[0, 0] * affine[1, 1] < affine[0, 1] * affine[1, 0]
    places = a.points[:2, pairs[0]].T / a.extent, b.points[:2, pairs[1]].T / b.extent
    return Match(pairs.shape[1], evidence, bool(mirrored), transform, *places)
