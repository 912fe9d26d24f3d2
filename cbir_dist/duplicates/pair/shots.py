"""Tells plainly different shots by the votes of the inverted index, before anything of them is read."""

import numpy as np

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.pair.alignment import CORNERS


def are_other_shots(sizes: np.ndarray, scores: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """Which pairs lie as `alignment.by_keypoints` would refuse, with wide margins for the votes' errors.

    `sizes` is (2, n, 2): the widths and heights of each side. The rest is as in `Votes`.
    """
    first, second = sizes / sizes.max(2, keepdims=True)
    transforms = np.tile(np.eye(3), (len(scores), 1, 1))
    transforms[:, :2] = similarities / second[:, :, None]
    transforms[:, :2, :2] *= first[:, None]
    areas = np.abs(np.linalg.det(transforms))
    inwards = np.where(areas[:, None, None] < 1, transforms, np.linalg.inv(transforms))
    sticks_out = np.abs((inwards @ CORNERS)[:, :2] - 0.5).max((1, 2)) - 0.5 > t.VOTED_OVERHANG
    angles = np.arctan2(similarities[:, 1, 0], similarities[:, 0, 0])
    tilted = np.abs((angles + np.pi / 4) % (np.pi / 2) - np.pi / 4) > t.VOTED_TILT
    centres = np.abs(transforms[:, :2] @ (0.5, 0.5, 1) - 0.5).max(1)
    in_place = (centres < t.VOTED_OVERHANG / 2) & (np.abs(np.log(areas)) < 2 * t.VOTED_OVERHANG)
    same_size = (np.sort(sizes[0]) == np.sort(sizes[1])).all(1)
    moved = np.where(same_size, sticks_out | tilted, sticks_out & tilted)
    return moved & ~in_place & (scores >= t.TELLING_VOTE)
