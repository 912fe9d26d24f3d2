"""Local naive Bayes nearest neighbour (McCann and Lowe, 2012): likeness by keypoints, with no geometry.

It ranks other views of a scene that share its textures, and too few places for the geometric check.
"""

from collections.abc import Sequence

import numpy as np

from cbir_dist.features.binary_codes import StoredKeypoints
from cbir_dist.features.jit import kernel
from cbir_dist.search.hamming import hamming_distances

_BACKGROUND = 5  # A keypoint speaks for the pictures that match it better than the one in this place does.
_FARTHEST = 70
_UPRIGHT = 20  # 256ths of a turn between two keypoints that count as one direction.
_WEIGHTS = np.array([0.24, 0.08])  # In cosine: for any direction, and for the same one.
_USUAL = 0.24  # Things of one kind gain up to this much by chance, which would only shuffle them.


def likeness(query: StoredKeypoints, pictures: Sequence[StoredKeypoints]) -> np.ndarray:
    """What each picture gains in cosine. It is above 0 only for those that stand out from the others."""
    if len(pictures) <= 4 * _BACKGROUND:
        return np.zeros(len(pictures))
    distances = np.empty((len(pictures), 2, query.codes.shape[1]), np.int32)
    own = _directions(query, distances.shape[2])
    for picture, out in zip(pictures, distances, strict=True):
        table = hamming_distances(query.codes, picture.codes, mirror=False)
        _nearest(table, own, _directions(picture, table.shape[1]), out)
    background = np.partition(distances, _BACKGROUND, axis=0)[_BACKGROUND]
    margins = np.maximum(background - distances, 0).sum(2) + 10
    return np.log((1 + margins / np.median(margins, axis=0)) / 2) @ _WEIGHTS - _USUAL


def _directions(keypoints: StoredKeypoints, size: int) -> np.ndarray:
    """The angles in 256ths of a turn, as they are stored, filled up to `size`."""
    steps = np.zeros(size, np.uint8)
    steps[: keypoints.points.shape[1]] = np.rint(keypoints.points[3] * (128 / np.pi)).astype(np.int32)
    return steps


@kernel
def _nearest(distances: np.ndarray, own: np.ndarray, others: np.ndarray, out: np.ndarray) -> None:
    """Write each row's least distance: in any direction, and in its own."""
    far, wedge = np.uint8(_FARTHEST), np.uint8(2 * _UPRIGHT)
    for i in range(len(distances)):
        row, start = distances[i], np.uint8(own[i] - _UPRIGHT)
        best = upright = far
        for j in range(len(row)):
            bits = row[j]
            best, upright = (
                min(best, bits),
                min(upright, bits if np.uint8(others[j] - start) <= wedge else far),
            )
        out[0, i], out[1, i] = best, upright
