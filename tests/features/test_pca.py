import numpy as np
import pytest
from sklearn.decomposition import PCA

from cbir_dist.features.arrays import unit
from cbir_dist.features.pca import Fusion, Pca


def sample(count, width, seed=0):
    return (
        np.random.default_rng(seed).normal(size=(count, width)) / np.arange(1, width + 1) ** 0.5 + 1
    ).astype("f4")


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_pca_agrees_with_scikit_learn(shape):
    rows, others = sample(*shape), sample(10, shape[1], seed=1)
    ours, theirs = Pca(8).fit(rows).transform(others), PCA(8, svd_solver="full").fit(rows).transform(others)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), atol=2e-3)
    np.testing.assert_array_equal(rows, sample(*shape))


@pytest.mark.parametrize("count", [1, 3])
def test_pca_of_a_few_rows_keeps_the_distances_between_other_rows(count):
    others = sample(20, 2000, seed=1)
    reduced = Pca(256).fit(sample(count, 2000)).transform(others)
    ratios = np.linalg.norm(np.diff(reduced, axis=0), axis=1) / np.linalg.norm(
        np.diff(others, axis=0), axis=1
    )
    np.testing.assert_allclose(ratios, 1, atol=0.2)


def test_whitening_evens_out_the_axes():
    rows = sample(500, 50)
    plain, white = (Pca(20, whiten).fit(rows).transform(rows).var(0) for whiten in (0, 0.5))
    assert plain[0] / plain[-1] > 10
    assert white[0] / white[-1] <= 2


def test_fusion_is_the_weighted_mean_of_centred_cosines_whatever_the_units():
    features = {"a": sample(100, 10) * 1000, "b": sample(100, 20, seed=1)}
    fused = Fusion({"a": 3, "b": 1}, 30).fit(features).transform(features)
    a, b = (unit(rows - rows.mean(0)) for rows in features.values())
    np.testing.assert_allclose(fused @ fused.T, 0.75 * a @ a.T + 0.25 * b @ b.T, atol=0.06)


def test_balance_gives_unseen_rows_as_much_weight_on_the_weak_axes():
    seen, unseen = {"a": sample(150, 3000)}, {"a": sample(150, 3000, seed=1)}

    def ratio(balance):
        fusion = Fusion({"a": 1}, 128, balance=balance).fit(seen)
        return (fusion.transform(unseen)[:, 32:] ** 2).sum() / (fusion.transform(seen)[:, 32:] ** 2).sum()

    assert ratio(False) < 0.6
    assert ratio(True) == pytest.approx(1, abs=0.1)


def test_equal_rows_fuse_to_unit_vectors():
    features = {"a": np.ones((5, 40), np.float32)}
    fused = Fusion({"a": 1}, 8, 0.5, balance=True).fit(features).transform(features)
    np.testing.assert_allclose(np.linalg.norm(fused, axis=1), 1, atol=1e-5)
