import numpy as np
import pytest

from cbir_dist.evaluate.datasets import Dataset
from cbir_dist.evaluate.measures import CurvePoint, average_precision, score, score_paths


def dataset(name, labels, asks=None):
    paths = tuple(f"{at}.jpg" for at in range(len(labels)))
    return Dataset(name, paths, tuple(labels), tuple(asks is None or at in asks for at in range(len(labels))))


def test_average_precision_is_the_area_of_the_trapezoids():
    rng = np.random.default_rng(0)
    for _ in range(50):
        right = rng.random(30) < 0.3
        wanted = right.sum() + rng.integers(1, 3)
        found = np.cumsum(right)
        area = np.trapezoid([1, *(found / np.arange(1, 31))], [0, *(found / wanted)])
        assert average_precision(right, wanted) == pytest.approx(100 * area)


@pytest.mark.parametrize(
    ("ranking", "value", "first_hit"),
    [([0, 1, 2, 3], 100, 1), ([1, 2, 0], 100, 1), ([0, 1], 50, 1), ([0, 3, 1, 2], 125 / 3, 0), ([], 0, 0)],
)
def test_holidays_leaves_the_query_out_and_misses_cost(ranking, value, first_hit):
    scores = score(dataset("holidays", "aaab", asks=[0]), [ranking])
    assert (scores.value, scores.first_hit) == (pytest.approx(value), first_hit)


def test_ukbench_counts_the_query_only_where_it_is_found():
    pictures = dataset("ukbench", "aaaabbbb", asks=[0, 4])
    assert score(pictures, [[0, 1, 4, 2, 3], [5, 6, 0, 1, 4]]).value == (3 + 2) / 2


def test_corel_counts_hits_that_a_short_list_lacks_as_wrong():
    pictures = dataset("corel", "a" * 30 + "b" * 30, asks=[0, 1, 30])
    scores = score(pictures, [range(60), range(10), range(25, 60)])
    assert scores.per_label == {"a": 0.75, "b": 0.75}
    assert scores.value == 0.75


def test_the_curve_ends_where_the_hits_do():
    scores = score_paths(dataset("folders", "aaab", asks=[0]), [["0.jpg", "1.jpg", "3.jpg"]])
    assert scores.curve == (CurvePoint(1, 1, 0.5), CurvePoint(2, 0.5, 0.5))


def test_a_ranking_for_every_query_is_required():
    with pytest.raises(ValueError, match="shorter"):
        score(dataset("ukbench", "aa"), [[0, 1]])
