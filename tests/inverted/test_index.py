"""The vocabulary and the segments, against plain references."""

from functools import cache

import numpy as np
import pytest

from cbir_dist.features.binary_codes import unpack_keypoints
from cbir_dist.inverted import merging
from cbir_dist.inverted.build import learn_vocabulary
from cbir_dist.inverted.index import NEIGHBOURS, InvertedIndex
from cbir_dist.inverted.merging import merged, plan_merges
from cbir_dist.inverted.posting import DISTANCE_SHIFT, PLACE_BITS, pack_places, unpack_places
from cbir_dist.inverted.segment import Segment
from cbir_dist.inverted.vocabulary import as_rows
from tests.features.samples import collection, learned, photo

IDS = np.arange(40)


def blob(image):
    return learned().keypoints(learned().frame(image))


@cache
def blobs():
    return [blob(image) for image in collection()[: len(IDS)]]


def read(ids):
    return [blobs()[id] for id in ids]


@cache
def vocabulary():
    return learn_vocabulary(read, IDS)


def index_of(*groups):
    return InvertedIndex(vocabulary(), tuple(Segment.build(vocabulary(), ids, read(ids)) for ids in groups))


@cache
def query():
    return unpack_keypoints(blob(photo("coffee")[30:, 40:]))


def test_a_wide_beam_finds_the_nearest_word():
    codes, words = as_rows(query().codes), vocabulary()
    centres = words.centres[-(len(words) // words.centres.shape[2]) :].transpose(0, 2, 1).reshape(-1, 3)
    mirrored = codes ^ np.array([0, 0xFFFFFFFF << 32, 2**64 - 1], np.uint64)
    distances = np.minimum(*(np.bitwise_count(c[:, None] ^ centres).sum(2) for c in (codes, mirrored)))
    found = words.probe(codes, 1, beam=100).words[:, 0]
    assert np.mean(distances[np.arange(len(codes)), found] == distances.min(1)) > 0.97


def test_no_word_is_the_code_of_a_picture():
    codes = {row.tobytes() for blob in blobs()[:3] for row in as_rows(unpack_keypoints(blob).codes)}
    centres = learn_vocabulary(read, IDS[:3]).centres.transpose(0, 2, 1).reshape(-1, 3)
    assert codes.isdisjoint(row.tobytes() for row in [*centres, *~centres])


def test_scanning_agrees_with_a_plain_reference():
    (segment,) = (index := index_of(IDS)).segments
    probes, expected = vocabulary().probe(as_rows(query().codes), 4, 2), []
    payloads = segment.tails.astype(np.int64) << 8 | (segment.heads & 255).astype(np.int64)
    for row in zip(*probes, strict=True):
        found = []
        for word, mirrored, signature, outside in zip(*row, strict=True):
            at = slice(segment.starts[word], segment.starts[word + 1])
            distances = np.bitwise_count(segment.heads[at] >> 8 ^ signature).astype(np.int64) + outside
            found += (distances << DISTANCE_SHIFT | payloads[at] ^ mirrored).tolist()
        expected.append(sorted(found)[:NEIGHBOURS])
    assert index.scan(index.segments, probes).tolist() == expected


def test_splitting_merging_and_filtering_change_no_neighbour(monkeypatch):
    monkeypatch.setattr(merging, "MERGED_AT_ONCE", 1000)
    split, some = index_of(IDS[25:], IDS[:25:2], IDS[1:25:2]), IDS[::3]
    np.testing.assert_array_equal(split.neighbours(query()), index_of(IDS).neighbours(query()))
    expected = index_of(some).neighbours(query())
    for narrowed in split.only(some), split.marked(np.setdiff1d(IDS, some), allowed=False):
        assert narrowed.pictures().tolist() == some.tolist()
        np.testing.assert_array_equal(narrowed.neighbours(query()), expected)
        one = InvertedIndex(vocabulary(), (merged(narrowed.segments),))
        np.testing.assert_array_equal(one.neighbours(query()), expected)
        assert len(one.segments[0].heads) == len(index_of(some).segments[0].heads)


@pytest.mark.parametrize(
    ("edit", "transform"),
    [
        (lambda image: image[:160, 160:], [[0.5, 0, 0.5], [0, 0.5, 0]]),
        (np.fliplr, [[-1, 0, 1], [0, 1, 0]]),
        (np.rot90, [[0, -1, 1], [1, 0, 0]]),
    ],
    ids=["crop", "mirror", "turn"],
)
def test_votes_name_the_source_and_its_transform(edit, transform):
    votes = index_of(IDS).partners(unpack_keypoints(blob(edit(photo("astronaut")))), 2)
    assert votes.pictures[0] == 0 and votes.scores[0] > 10 * votes.scores[1:].sum()
    np.testing.assert_allclose(votes.transforms[0], transform, atol=0.04)


def test_a_place_keeps_its_point_to_half_a_step():
    points = query().points
    places = pack_places(points, np.arange(points.shape[1]) % 2)
    again, mirrored = unpack_places(places)
    assert places.max() < 1 << PLACE_BITS and mirrored[:4].tolist() == [0, 1, 0, 1]
    assert (np.abs(again - points).max(1) < [1 / 63, 1 / 63, 1 / 15, np.pi / 31]).all()


def test_pictures_without_keypoints_give_an_index_that_finds_nothing():
    empty = learn_vocabulary(lambda ids: [b""] * len(ids), IDS)
    index = InvertedIndex(empty, (Segment.build(empty, IDS[:2], [b"", b""]),))
    assert not len(index.partners(query(), 5).pictures)
    assert not len(index_of(IDS).partners(unpack_keypoints(b""), 5).pictures)


def test_merges_keep_segments_few_and_rewrite_little():
    sizes, written, most = [], 0, 0
    for _ in range(3000):
        sizes.append(1)
        groups = plan_merges(sizes, most=1000)
        written += sum(sizes[n] for group in groups if len(group) > 1 for n in group)
        sizes = [sum(sizes[n] for n in group) for group in groups]
        most = max(most, len(sizes))
    assert sum(sizes) == 3000 and max(sizes) <= 1000 and most <= 9 and written < 20 * 3000


@pytest.mark.parametrize("least", [0.5, 1, 3])
def test_asking_for_strong_partners_only_leaves_out_the_weak_ones(least):
    index = index_of(IDS)
    every, strong = index.partners(query(), 50), index.partners(query(), 50, least)
    kept = every.scores >= least
    assert kept.any() and strong.pictures.tolist() == every.pictures[kept].tolist()
    assert np.array_equal(strong.scores, every.scores[kept])
