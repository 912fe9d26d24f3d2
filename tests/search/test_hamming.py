import numpy as np
import pytest

from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.search import nbnn, ransac
from cbir_dist.search.hamming import NO_CODE, hamming_distances


def plain(a, b, mirror):
    bits = np.bitwise_count(a[:, :, None] ^ b[:, None, :]).astype(int)
    odd = bits[3:].sum(0)
    return bits[:3].sum(0) + (np.minimum(odd, 96 - odd) if mirror else odd)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize(("n", "m"), [(0, 5), (5, 0), (1, 1), (70, 64), (3, 65), (130, 128), (9, 301)])
def test_distances_agree_with_counting_bits(n, m, mirror):
    rng = np.random.default_rng(n + m)
    a, b = (rng.integers(2**32, size=(6, count), dtype=np.uint32) for count in (n, m))
    if n and m:
        b[:, 0] = ~a[:, 0]  # the greatest distance
    found = hamming_distances(a, b, mirror=mirror)
    assert np.array_equal(found[:, :m], plain(a, b, mirror)) and (found[:, m:] == NO_CODE).all()


def test_of_equal_codes_the_first_two_are_paired():
    codes = np.random.default_rng(0).integers(2**32, size=(6, 2), dtype=np.uint32)
    pairs = ransac.mutual_pairs(codes[:, [0, 1, 0]], codes[:, [1, 0, 0, 1]])
    assert pairs.tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]


def test_the_nearest_code_in_a_keypoints_own_direction_agrees_with_a_plain_reference():
    rng = np.random.default_rng(0)
    a, b = (unpack_keypoints(b"\1\0\1\0" + rng.bytes(30 * count)) for count in (200, 150))
    table, found = hamming_distances(a.codes, b.codes, mirror=False) // 2, np.empty((2, 200), np.int32)
    nbnn._nearest(table, nbnn._directions(a, 200), nbnn._directions(b, table.shape[1]), found)
    bits, upright = table[:, :150], np.cos(a.points[3, :, None] - b.points[3]) > np.cos(0.5)
    assert np.array_equal(found, [bits.min(1), np.where(upright, bits, nbnn._FARTHEST).min(1)])
