"""What is ruled out early must be what the full checks refuse too."""

from types import SimpleNamespace

import numpy as np
import pytest

from cbir_dist.duplicates import thresholds as t
from cbir_dist.duplicates.originals.tones import _BIN, _FEWEST_IN_BIN, _curve
from cbir_dist.duplicates.pair.alignment import Alignment, _are_crops
from cbir_dist.duplicates.pair.shots import are_other_shots


def similarity(first, second, zoom, angle, shift, flip=1):
    """It takes the centre of the first frame to `shift` from that of the second."""
    cos, sin = zoom * np.cos(angle), zoom * np.sin(angle)
    linear = np.array([[cos, -flip * sin], [sin, flip * cos]])
    own, other = (np.divide(size, max(size)) / 2 for size in (first, second))
    return np.column_stack([linear, other + shift - linear @ own])


def ruled_out(first, second, matrix, score=10):
    return are_other_shots(np.array([[first], [second]]), np.array([score]), matrix[None])[0]


@pytest.mark.parametrize("second", [(400, 300), (300, 400), (250, 250)])
def test_no_pair_of_crops_is_ruled_out_and_most_other_shots_are(second):
    rng, first, outcomes = np.random.default_rng(0), (400, 300), []
    pictures = [SimpleNamespace(width=width, height=height) for width, height in (first, second)]
    for _ in range(600):
        angle = rng.integers(4) * np.pi / 2 + rng.choice([0, rng.normal(0, 0.3)])
        zoom, shift = np.exp(rng.normal(0, 0.5)), rng.normal(0, 0.15, 2)
        matrix = similarity(first, second, zoom, angle, shift, rng.choice([-1, 1]))
        own, other = (np.array([*np.divide(size, max(size)), 1]) for size in (first, second))
        way = Alignment(*pictures, np.vstack([matrix, (0, 0, 1)]) * own / other[:, None])
        outcomes.append((_are_crops(way), ruled_out(first, second, matrix)))
    assert (True, True) not in outcomes
    assert outcomes.count((True, False)) > 20 and outcomes.count((False, True)) > 100


def test_a_picture_turned_in_its_frame_stays_and_so_does_one_with_few_votes():
    size = 400, 300
    assert not ruled_out(size, size, similarity(size, size, 1, 0.3, 0))
    panned = similarity(size, size, 1, 0, 0.2)
    assert ruled_out(size, size, panned) and not ruled_out(size, size, panned, t.TELLING_VOTE - 1)


def test_a_curve_of_tones_passes_through_the_median_of_each_bin():
    rng = np.random.default_rng(0)
    before = rng.integers(30, 220, 3001).astype(np.uint8)
    after = 255 * (before / 255) ** 0.6 + rng.normal(0, 2, len(before))
    bins = [part for n in range(256 // _BIN) if (part := before // _BIN == n).sum() >= _FEWEST_IN_BIN]
    x, y = ([np.median(values[part]) for part in bins] for values in (before, after))
    levels = np.arange(np.ceil(x[0]), x[-1]).astype(int)
    assert np.array_equal(_curve(before, after)[levels], np.rint(np.interp(levels, x, y)))
