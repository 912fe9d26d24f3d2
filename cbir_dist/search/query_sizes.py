"""A query's keypoints at other sizes than the one at which pictures are indexed."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import cv2
import numpy as np

from cbir_dist.features.base import WorkingImage
from cbir_dist.features.binary_codes import StoredKeypoints, unpack_keypoints
from cbir_dist.model.model import Model

_TILE = 360  # The longest side of a tile, without its margins.
_MARGIN = 12  # Enough for the patch of a fine keypoint. Coarse ones come from smaller sizes.


def shrunk_keypoints(model: Model, rgb: np.ndarray, side: int) -> StoredKeypoints:
    """The keypoints of a picture shrunk to `side`: those that it has as a small part of an indexed one."""
    return unpack_keypoints(model.keypoints(WorkingImage(shrunk(rgb, side), model.recipe.keypoints // 2)))


def tiled_keypoints(model: Model, rgb: np.ndarray, wanted: np.ndarray) -> StoredKeypoints:
    """The keypoints of a large picture, tile by tile.

    Each tile has its own allowance, so text in one place cannot take the keypoints of a photo in another.
    `wanted` is a grid of booleans over the picture: keypoints in its other cells are left out.
    """
    height, width = rgb.shape[:2]
    longest, parts = max(height, width), []
    rows, columns = (
        np.linspace(0, n, math.ceil(n / _TILE) + 1).astype(int).tolist() for n in (height, width)
    )
    tiles = list(product(pairwise(rows), pairwise(columns)))
    per_tile = round(model.recipe.keypoints * min(max(6 / len(tiles), 0.9), 2.4))
    zoom = np.array(wanted.shape[::-1]) / (width, height)
    for (top, bottom), (left, right) in tiles:
        (a, b), (c, d) = (np.array([(left, top), (right, bottom)]) * zoom).round().astype(int)
        if wanted[b:d, a:c].sum() <= 0.03 * wanted[b:d, a:c].size:
            continue
        x, y = max(left - _MARGIN, 0), max(top - _MARGIN, 0)
        tile = rgb[y : bottom + _MARGIN, x : right + _MARGIN]
        found = unpack_keypoints(model.keypoints(WorkingImage(tile, per_tile)))
        points, side = found.points, max(tile.shape[:2])
        points[:2] = points[:2] * side + np.array([[x], [y]], np.float32)
        inside = (((left, top) <= points[:2].T) & ((right, bottom) > points[:2].T)).all(1)
        column, row = np.minimum((points[:2].T * zoom).astype(int), np.array(wanted.shape[::-1]) - 1).T
        inside &= wanted[row, column]
        points[:2] /= longest
        points[2] += math.log(side / longest)
        parts.append(subset(found, inside))
    return joined(parts, (width / longest, height / longest))


def shrunk(rgb: np.ndarray, side: int) -> np.ndarray:
    """The picture with a longest side of at most `side`."""
    zoom = side / max(rgb.shape[:2])
    size = [max(round(length * zoom), 1) for length in rgb.shape[1::-1]]
    return rgb if zoom >= 1 else cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def subset(keypoints: StoredKeypoints, mask: np.ndarray) -> StoredKeypoints:
    points, codes = (rows.compress(mask, axis=1) for rows in (keypoints.points, keypoints.codes))
    return StoredKeypoints(points, codes, keypoints.extent)


def joined(parts: Sequence[StoredKeypoints], extent: tuple[float, float]) -> StoredKeypoints:
    points = np.hstack([np.empty((4, 0), np.float32), *(part.points for part in parts)])
    codes = np.hstack([np.empty((6, 0), np.uint32), *(part.codes for part in parts)])
    return StoredKeypoints(points, codes, extent)
