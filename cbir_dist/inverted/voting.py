"""From each keypoint's nearest postings to a score and a rough transform for each picture."""

import math
from dataclasses import dataclass

import numpy as np

from cbir_dist.features.jit import kernel
from cbir_dist.inverted.posting import DISTANCE_SHIFT, NO_NEIGHBOUR, PLACE_BITS, PLACE_MASK, unpack_places

_SEEDS = 12  # The heaviest votes for a picture, each of which proposes a transform.
_TURN, _ZOOM = 0.5, 0.45  # How far a vote may be from the seed: in radians, and in the logarithm of scale.
_NEAR, _SLACK = 0.05, 0.3  # The same in place: a share of the longest side, plus one of the way to the seed.
_MARGIN, _POWER = 10.0, 1.8  # A vote weighs 1 if it is this many bits nearer than the last neighbour.
_LIGHTEST, _HEAVIEST = 0.05, 2.0
_FARTHEST = 64
# For each margin in bits.
_WEIGHTS = np.minimum((np.arange(_FARTHEST + 1, dtype=np.float32) / _MARGIN) ** _POWER, _HEAVIEST) + _LIGHTEST
_LIGHTNESS = (255 * (1 - _WEIGHTS / (_HEAVIEST + 1))).astype(np.int64)


@dataclass(frozen=True)
class Votes:
    """Pictures by falling score."""

    pictures: np.ndarray
    scores: np.ndarray
    """The summed weight of the votes that agree on one transform."""
    transforms: np.ndarray
    """(n, 2, 3): a similarity from the query to the picture, both in units of their longest side."""


def vote(points: np.ndarray, neighbours: np.ndarray, count: int, least: float, wanted: float = 0) -> Votes:
    """The best `count` pictures, given the query's points (4, n) and their sorted neighbours (n, k).

    A seed too light to give the score `least` is not tried. Scores under that or under `wanted` are left out.
    A neighbour weighs by how much nearer it is than the last. So a pattern that many pictures have, such as
    a letter or a logo, counts for little.
    """
    found, keys = np.empty((2, neighbours.size), np.int64)
    starts, weights = np.zeros(neighbours.size + 1, np.int64), np.empty(neighbours.size, np.float32)
    keys = keys[: _sort_keys(neighbours, keys, weights)]
    keys.sort()
    pictures = _contenders(keys, weights, float(max(least, wanted)), found, starts)
    starts, found = starts[: pictures + 1], found[: starts[pictures]]
    voters, postings = found // neighbours.shape[1], neighbours.ravel()[found]
    places, scores, transforms = postings & PLACE_MASK, np.zeros(pictures), np.zeros((pictures, 2, 3))
    _score(starts, voters, places, weights[found], points, *unpack_places(places), least, scores, transforms)
    best = np.flatnonzero((scores > 0) & (scores >= wanted))
    best = best[np.argsort(-scores[best], kind="stable")[:count]]
    return Votes(postings[starts[best]] >> PLACE_BITS & 0xFFFFFFFF, scores[best], transforms[best])


@kernel
def _sort_keys(neighbours: np.ndarray, keys: np.ndarray, weights: np.ndarray) -> int:
    """Weigh the votes, and write a key for each, which sorts by picture and then by falling weight."""
    count, k = 0, neighbours.shape[1]
    for voter in range(len(neighbours)):
        last = min(neighbours[voter, k - 1] >> DISTANCE_SHIFT, _FARTHEST)
        for n in range(k):
            neighbour, at = neighbours[voter, n], voter * k + n
            margin = last - min(neighbour >> DISTANCE_SHIFT, _FARTHEST)
            weights[at] = _WEIGHTS[margin]
            keys[count] = (neighbour >> PLACE_BITS & 0xFFFFFFFF) << 31 | _LIGHTNESS[margin] << 23 | at
            count += neighbour != NO_NEIGHBOUR
    return count


@kernel
def _contenders(
    keys: np.ndarray, weights: np.ndarray, least: float, found: np.ndarray, starts: np.ndarray
) -> int:
    """Count the pictures whose votes weigh over `least`. Write those votes, and where each one starts."""
    pictures, count, total = 0, 0, 0.0
    for i in range(len(keys)):
        at = found[count] = keys[i] & (1 << 23) - 1
        count, total = count + 1, total + weights[at]
        if i + 1 == len(keys) or keys[i + 1] >> 31 != keys[i] >> 31:
            if total > least:
                pictures += 1
                starts[pictures] = count
            count, total = starts[pictures], 0.0
    return pictures


@kernel
def _score(
    starts: np.ndarray,
    voters: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    targets: np.ndarray,
    mirrored: np.ndarray,
    least: float,
    scores: np.ndarray,
    transforms: np.ndarray,
) -> None:
    """Score each picture by its heaviest set of votes that agree with one seed.

    Against bursts, each keypoint of the query and each of the picture's 32 x 32 cells votes once.
    """
    voter_used, cell_used, trial = np.zeros(points.shape[1], np.int64), np.zeros(1024, np.int64), 0
    for picture in range(len(scores)):
        start, stop = starts[picture], starts[picture + 1]
        for seed in range(start, min(stop, start + _SEEDS)):
            if weights[seed] * (stop - start - 0.5) < max(least, scores[picture]):
                break
            trial += 1
            own, flip = voters[seed], 1.0 - 2 * mirrored[seed]
            zoom, turn = targets[2, seed] - points[2, own], targets[3, seed] - flip * points[3, own]
            cos = sin = total = x = y = u = v = zooms = turns = 0.0
            for i in range(start, stop):
                voter, cell = voters[i], places[i] >> 12
                more_zoom = targets[2, i] - points[2, voter] - zoom
                more_turn = targets[3, i] - flip * points[3, voter] - turn
                more_turn -= 2 * math.pi * np.rint(more_turn / (2 * math.pi))
                # One branch, which is nearly always taken. Three would often be mispredicted.
                if (mirrored[i] != mirrored[seed]) | (abs(more_zoom) > _ZOOM) | (abs(more_turn) > _TURN):
                    continue
                if i != seed:
                    if cos == sin == 0:  # Most seeds never get this far.
                        cos, sin = math.exp(zoom) * math.cos(turn), math.exp(zoom) * math.sin(turn)
                    dx, dy = points[0, voter] - points[0, own], flip * (points[1, voter] - points[1, own])
                    du, dv = targets[0, i] - targets[0, seed], targets[1, i] - targets[1, seed]
                    error = (cos * dx - sin * dy - du) ** 2 + (sin * dx + cos * dy - dv) ** 2
                    if error > _NEAR**2 + _SLACK**2 * (du * du + dv * dv):
                        continue
                if voter_used[voter] == trial or cell_used[cell] == trial:
                    continue
                voter_used[voter] = cell_used[cell] = trial
                w = weights[i]
                total, zooms, turns = total + w, zooms + w * more_zoom, turns + w * more_turn
                x, y = x + w * points[0, voter], y + w * points[1, voter]
                u, v = u + w * targets[0, i], v + w * targets[1, i]
            score = total - 0.5 * weights[seed]
            if score > max(least, scores[picture]):
                gain, turn = math.exp(zoom + zooms / total), turn + turns / total
                cos, sin, out = gain * math.cos(turn), gain * math.sin(turn), transforms[picture]
                out[0, 0], out[0, 1], out[0, 2] = cos, -flip * sin, (u - cos * x + flip * sin * y) / total
                out[1, 0], out[1, 1], out[1, 2] = sin, flip * cos, (v - sin * x - flip * cos * y) / total
                scores[picture] = score
