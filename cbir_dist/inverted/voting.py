"""From each keypoint's nearest postings to a score and a rough transform for each picture."""

import math
from dataclasses import dataclass

import numpy as np

from cbir_dist.features.jit import kernel
from cbir_dist.inverted.posting import DISTANCE_SHIFT, NO_NEIGHBOUR, PLACE_BITS, unpack_places

_SEEDS = 12  # The heaviest votes for a picture, each of which proposes a transform.
_TURN, _ZOOM = 0.5, 0.45  # How far a vote may be from the seed: in radians, and in the logarithm of scale.
_NEAR, _SLACK = 0.05, 0.3  # The same in place: a share of the longest side, plus one of the way to the seed.
_MARGIN, _POWER = 10.0, 1.8  # A vote weighs 1 if it is this many bits nearer than the last neighbour.
_LIGHTEST, _HEAVIEST = 0.05, 2.0


@dataclass(frozen=True)
class Votes:
    """Pictures by falling score."""

    pictures: np.ndarray
    scores: np.ndarray
    """The summed weight of the votes that agree on one transform."""
    transforms: np.ndarray
    """(n, 2, 3): a similarity from the query to the picture, both in units of their longest side."""


def vote(points: np.ndarray, neighbours: np.ndarray, count: int, least: float = 0.15) -> Votes:
    """The best `count` pictures, given the query's points (4, n) and their sorted neighbours (n, k).

    Scores under `least` are left out. A neighbour weighs by how much nearer it is than the last. So a
    pattern that many pictures have, such as a letter or a logo, counts for little.
    """
    distances = np.minimum(neighbours >> DISTANCE_SHIFT, 64)
    margins = (distances[:, -1:] - distances).astype(np.float32)
    weights = np.minimum((margins / _MARGIN) ** _POWER, _HEAVIEST) + np.float32(_LIGHTEST)
    found = np.flatnonzero(neighbours != NO_NEIGHBOUR)
    keys, weights = neighbours.ravel()[found], weights.ravel()[found]
    # By picture, and then by falling weight.
    lightness = (255 * (1 - weights / (_HEAVIEST + 1))).astype(np.int64)
    order = np.sort((keys >> PLACE_BITS & 0xFFFFFFFF) << 31 | lightness << 23 | np.arange(len(keys)))
    pictures, order = order >> 31, order & (1 << 23) - 1
    starts = np.flatnonzero(np.diff(pictures, prepend=-1, append=-1))
    voters, places = found[order] // neighbours.shape[1], keys[order] & (1 << PLACE_BITS) - 1
    scores, transforms = np.zeros(max(len(starts) - 1, 0)), np.zeros((max(len(starts) - 1, 0), 2, 3))
    _score(starts, voters, places, weights[order], points, *unpack_places(places), least, scores, transforms)
    best = np.flatnonzero(scores)
    best = best[np.argsort(-scores[best], kind="stable")[:count]]
    return Votes(pictures[starts[best]], scores[best], transforms[best])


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
        most = 0.0
        for i in range(start, stop):
            most += weights[i]
        for seed in range(start, min(stop, start + _SEEDS)):
            if min(most, weights[seed] * (stop - start - 0.5)) < max(least, scores[picture]):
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
