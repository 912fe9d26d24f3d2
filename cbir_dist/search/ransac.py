"""The compiled loops of the geometric check: pairing codes, and RANSAC from single pairs."""

import math
from typing import Any

import cv2
import numpy as np

from cbir_dist.features.binary_codes import HALF, StoredKeypoints
from cbir_dist.features.jit import inner, kernel
from cbir_dist.search.hamming import NO_CODE, hamming_distances

_FARTHEST = 56  # Bits of 192 in which a pair may differ.
_SEEDS = 24  # The best pairs, each of which proposes a transform.
_TURN = 0.5  # How far, in radians, a pair's turn may be from the transform's.
_ZOOM = 0.5  # The same for the logarithm of its change of scale.
_TOLERANCE = 0.02  # Of the longest side.
# A rough transform errs more far from its centre. This squared error per distance is allowed at each fit.
_SLACKS = (0.06, 0.008, 0.001, 0.001)
_RIDGE = 0.001
_FEWEST_FOR_HOMOGRAPHY = 10
_IDENTITY = np.eye(3)


def agreeing_pairs(
    a: StoredKeypoints, b: StoredKeypoints, guess: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    """Pairs as `_weigh` lays them out, a mask of the inliers, the number tried, and the affine map.

    With a `guess` (2, 3) of that map from a to b, only the keypoints of `a` that `b` could have are paired.
    A large query's other keypoints would cost time and take the place of right ones.
    """
    points, codes = a.points, a.codes
    if guess is not None and b.points.size:
        zoom = 0.5 * math.log(abs(guess[0, 0] * guess[1, 1] - guess[0, 1] * guess[1, 0]))
        near = _inside(points, guess, *b.extent, b.points[2].min() - zoom - _ZOOM)
        points, codes = points.compress(near, axis=1), codes.compress(near, axis=1)
    found = mutual_pairs(codes, b.codes)
    _weigh(found, points, b.points, pairs := np.empty((10, len(found))))
    if guess is not None and len(found):
        flip, turn = (
            np.sign(guess[0, 0] * guess[1, 1] - guess[0, 1] * guess[1, 0]),
            math.atan2(guess[1, 0], guess[0, 0]),
        )
        alike = (np.cos(pairs[7] - flip * pairs[3] - turn) > 0.6) & (np.abs(pairs[6] - pairs[2] - zoom) < 0.8)
        pairs = pairs.compress(alike, axis=1)
    inliers, affine = np.zeros((2, pairs.shape[1]), np.bool_), _IDENTITY.copy()
    _ransac(pairs, inliers[0], inliers[1], affine)
    return pairs, inliers[1], len(found), affine


def fit_homography(
    pairs: np.ndarray, inliers: np.ndarray, affine: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Allow for perspective, if that gains inliers or there are many. Returns inliers and transform."""
    transform, tolerance = affine, (0.75 * _TOLERANCE) ** 2 * max(abs(np.linalg.det(affine)) ** 0.5, 1)
    for _ in range(3):
        if (count := np.count_nonzero(inliers)) < _FEWEST_FOR_HOMOGRAPHY:
            break
        fitted = cv2.findHomography(pairs[:2, inliers].T, pairs[4:6, inliers].T)[0]
        if fitted is None:
            break
        mapped = fitted[:, :2] @ pairs[:2] + fitted[:, 2:]
        depths = mapped[2, inliers]
        near = ((mapped[:2] - pairs[4:6] * mapped[2]) ** 2).sum(0) < tolerance * mapped[2] ** 2
        gained = np.count_nonzero(near) - count
        if depths.min() * depths.max() <= 0 or gained < (
            1 if count < 20 and transform is affine else -0.2 * count
        ):
            break
        inliers, transform = near, fitted / depths.mean()
        if gained <= 0.05 * count:
            break
    return inliers, transform


def _inside(points: np.ndarray, guess: np.ndarray, width: float, height: float, finest: float) -> np.ndarray:
    x, y = guess[:, :2].astype(np.float32) @ points[:2] + guess[:, 2:].astype(np.float32)
    return (
        (abs(x - width / 2) < width / 2 + 0.25)
        & (abs(y - height / 2) < height / 2 + 0.25)
        & (points[2] > finest)
    )


def mutual_pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Codes that are each other's nearest, mirrored or not: rows of i, j, distance and next best distance."""
    distances, found = hamming_distances(a, b, mirror=True), np.empty((a.shape[1], 4), np.int32)
    return found[: _pair(distances, np.full(distances.shape[1], NO_CODE, np.uint8), found)]


@kernel
def _pair(distances: np.ndarray, least: np.ndarray, found: np.ndarray) -> int:
    """Write the mutual nearest neighbours into `found`, and return their number. Of equals, the first wins.

    `least` gets each column's minimum. The casts keep the loops on short integers, which are quicker.
    """
    count = 0
    for i in range(len(distances)):
        row, best = distances[i], np.uint8(NO_CODE)
        for j in range(len(row)):
            best = min(best, row[j])
        if best > _FARTHEST:  # No pair lies in this row, and none of it can rival a pair.
            continue
        nearest = last = np.uint16(0xFFFF)
        for j in range(len(row)):
            nearest = min(nearest, np.uint16(j) if row[j] == best else last)
        if best < least[nearest]:
            row[nearest] = second = np.uint8(HALF)
            for j in range(len(row)):
                second = min(second, row[j])
            row[nearest] = best
            found[count, 0], found[count, 1], found[count, 2], found[count, 3] = i, nearest, best, second
            count += 1
        for j in range(len(row)):
            least[j] = min(least[j], row[j])
    kept = 0
    for n in range(count):
        if least[found[n, 1]] == found[n, 2]:
            for column in range(4):
                found[kept, column] = found[n, column]
            kept += 1
    return kept


@kernel
def _weigh(found: np.ndarray, a: np.ndarray, b: np.ndarray, pairs: np.ndarray) -> None:
    """Write a column for each pair, the heaviest first: its points in a and in b, its weight, and the
    distance of the next best code.

    The weight is a soft ratio test: 1 for a pair far nearer than the next best, little for a tie.
    The distances in `found` are overwritten.
    """
    weights = pairs[9]  # until the last loop
    for n in range(len(found)):
        weights[n] = min(0.1 + 2.5 * ((found[n, 3] - found[n, 2]) / (found[n, 3] + 4)), 1.0)
    for n in range(len(found)):
        # For a few hundred pairs, counting is as quick as Numba's sort, which takes a second to compile.
        column = 0
        for other in range(len(found)):
            column += (weights[other] > weights[n]) | ((weights[other] == weights[n]) & (other < n))
        for row in range(4):
            pairs[row, column], pairs[4 + row, column] = a[row, found[n, 0]], b[row, found[n, 1]]
        pairs[8, column], found[n, 2] = weights[n], column
    for n in range(len(found)):
        pairs[9, found[n, 2]] = found[n, 3]


@kernel
def _ransac(pairs: np.ndarray, trial: np.ndarray, inliers: np.ndarray, affine: np.ndarray) -> float:
    """Find the heaviest set of pairs that agree on an affine map, and return its weight.

    Keypoints have a scale and an angle, so one pair fixes a similarity. Each of the best pairs seeds
    one, plain and mirrored, which is refined by least squares on the pairs that agree with it.
    """
    best = 0.0
    for attempt in range(2 * min(pairs.shape[1], _SEEDS)):
        seed, flip = attempt // 2, 1.0 - 2 * (attempt % 2)
        if inliers[seed] and best > 10:
            continue
        x, y, scale, angle = pairs[0, seed], pairs[1, seed], pairs[2, seed], pairs[3, seed]
        zoom, turn = pairs[6, seed] - scale, pairs[7, seed] - flip * angle
        cos, sin = math.exp(zoom) * math.cos(turn), math.exp(zoom) * math.sin(turn)
        matrix, centres = (cos, -flip * sin, sin, flip * cos), (x, y, pairs[4, seed], pairs[5, seed])
        for step in range(len(_SLACKS)):
            total, moments = _mark_inliers(pairs, matrix, centres, (zoom, turn, flip), _SLACKS[step], trial)
            if total <= 0.5 * best or step == len(_SLACKS) - 1:
                break
            matrix, centres = _least_squares(total, moments, matrix, centres)
        if total > best:
            best, (m00, m01, m10, m11), (cx, cy, cu, cv) = total, matrix, centres
            for i in range(len(trial)):
                inliers[i] = trial[i]
            affine[0, 0], affine[0, 1], affine[0, 2] = m00, m01, cu - m00 * cx - m01 * cy
            affine[1, 0], affine[1, 1], affine[1, 2] = m10, m11, cv - m10 * cx - m11 * cy
    return best


@inner
def _mark_inliers(pairs: Any, matrix: Any, centres: Any, pose: Any, slack: float, marks: Any) -> Any:
    """Mark the pairs that agree in place, angle and scale. Return their weight and weighted moments."""
    (m00, m01, m10, m11), (cx, cy, cu, cv), (zoom, turn, flip) = matrix, centres, pose
    tolerance, slack = _TOLERANCE**2 * math.exp(zoom), slack * math.exp(2 * zoom)
    total = sx = sy = su = sv = xx = xy = yy = xu = yu = xv = yv = 0.0
    for i in range(len(marks)):
        dx, dy, du, dv = pairs[0, i] - cx, pairs[1, i] - cy, pairs[4, i] - cu, pairs[5, i] - cv
        eu, ev = m00 * dx + m01 * dy - du, m10 * dx + m11 * dy - dv
        turns = (pairs[7, i] - flip * pairs[3, i] - turn) * (0.5 / math.pi)
        agrees = marks[i] = (
            (eu * eu + ev * ev < tolerance + slack * (dx * dx + dy * dy))
            & (abs(turns - np.rint(turns)) < _TURN * 0.5 / math.pi)
            & (abs(pairs[6, i] - pairs[2, i] - zoom) < _ZOOM)
        )
        w = pairs[8, i] * agrees
        total, sx, sy, su, sv = total + w, sx + w * dx, sy + w * dy, su + w * du, sv + w * dv
        xx, xy, yy = xx + w * dx * dx, xy + w * dx * dy, yy + w * dy * dy
        xu, yu, xv, yv = xu + w * dx * du, yu + w * dy * du, xv + w * dx * dv, yv + w * dy * dv
    return total, (sx, sy, su, sv, xx, xy, yy, xu, yu, xv, yv)


@inner
def _least_squares(total: float, moments: Any, matrix: Any, centres: Any) -> Any:
    """The best affine map. A ridge towards the last one keeps it sound when pairs are few or in a line."""
    sx, sy, su, sv, xx, xy, yy, xu, yu, xv, yv = moments
    sx, sy, su, sv = sx / total, sy / total, su / total, sv / total
    xx, xy, yy = xx - total * sx * sx + _RIDGE, xy - total * sx * sy, yy - total * sy * sy + _RIDGE
    xu, yu = xu - total * sx * su + _RIDGE * matrix[0], yu - total * sy * su + _RIDGE * matrix[1]
    xv, yv = xv - total * sx * sv + _RIDGE * matrix[2], yv - total * sy * sv + _RIDGE * matrix[3]
    det = xx * yy - xy * xy
    m00, m01 = (xu * yy - yu * xy) / det, (yu * xx - xu * xy) / det
    m10, m11 = (xv * yy - yv * xy) / det, (yv * xx - xv * xy) / det
    return (m00, m01, m10, m11), (centres[0] + sx, centres[1] + sy, centres[2] + su, centres[3] + sv)
