import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel

from cbir_dist.evaluate import distances as module
from cbir_dist.evaluate.distances import distances, rank_euclidean, rank_sparse

PLAIN = {
    "l1": lambda a, b: cdist(a, b, "cityblock"),
    "l2": cdist,
    "linf": lambda a, b: cdist(a, b, "chebyshev"),
    "chi2": lambda a, b: -additive_chi2_kernel(a, b),
}


@pytest.fixture(scope="module")
def rows():
    """More rows than a block and more columns than a band, neither a multiple, and one row empty."""
    rng = np.random.default_rng(0)
    rows = rng.random((150, 2500), np.float32) * (rng.random((150, 2500)) < 0.2)
    rows[3] = 0
    return rows


@pytest.mark.parametrize("distance", PLAIN)
def test_sparse_distances_equal_their_definitions(rows, distance):
    found = distances(csr_array(rows[:20]), csr_array(rows), distance)
    np.testing.assert_allclose(found, PLAIN[distance](rows[:20], rows), rtol=1e-5, atol=0.02)


def test_batches_of_queries_change_nothing(rows, monkeypatch):
    queries = [5, 140, 7, 0, 99]
    monkeypatch.setattr(module, "_QUERIES_AT_ONCE", 2)
    found = np.array(list(rank_sparse(csr_array(rows), queries, "l1")))
    np.testing.assert_array_equal(found[:, :20], PLAIN["l1"](rows[queries], rows).argsort()[:, :20])
    found = np.array(list(rank_euclidean(rows - 0.5, queries)))
    np.testing.assert_array_equal(found, cdist(rows[queries], rows).argsort())


def test_a_query_sees_only_its_own_cluster():
    points = np.array([[0.0], [1], [5], [2]])
    assert [r.tolist() for r in rank_euclidean(points, [0, 1], np.array([0, 1, 0, 0]))] == [[0, 3, 2], [1]]


def test_ties_do_not_favour_the_first_files():
    ranking = next(rank_sparse(csr_array(np.ones((1000, 2), np.float32)), [0], "linf"))
    assert (ranking[:20] < 100).sum() < 8
