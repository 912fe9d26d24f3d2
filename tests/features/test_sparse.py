import numpy as np
import pytest
from sklearn.linear_model import Lasso

from cbir_dist.features.arrays import unit
from cbir_dist.features.sparse import lasso, learn_dictionary


def costs(points, atoms, penalty):
    chosen, values = lasso(points, atoms, penalty)
    residuals = points - np.einsum("ns,nsd->nd", values, atoms[chosen])
    return residuals, (residuals**2).sum(1) / 2 + penalty * np.abs(values).sum(1)


@pytest.mark.parametrize("penalty", [0.01, 0.1, 1.0])
def test_codes_equal_those_of_scikit_learns_lasso(penalty):
    rng = np.random.default_rng(0)
    points, atoms = rng.normal(size=(40, 4)), unit(rng.normal(size=(30, 4)))
    chosen, values = lasso(points, atoms, penalty)
    codes = np.zeros((40, 30))
    np.add.at(codes, (np.arange(40)[:, None], chosen), values)
    reference = Lasso(penalty / 4, fit_intercept=False, tol=1e-12, max_iter=1_000_000).fit(atoms.T, points.T)
    np.testing.assert_allclose(codes, reference.coef_, atol=1e-5)


@pytest.mark.parametrize("flaw", ["none", "repeated", "flat", "zero"])
def test_codes_are_optimal_even_for_a_degenerate_dictionary(flaw):
    rng = np.random.default_rng(1)
    points, atoms = rng.normal(size=(3000, 4)), unit(rng.normal(size=(250, 4)))
    if flaw == "repeated":
        atoms[100:200] = atoms[:100]
    elif flaw == "flat":
        atoms[:, 2:] = 0
    elif flaw == "zero":
        atoms[::2], points[::2] = 0, 0
    residuals, primal = costs(points, atoms, 0.1)
    dual = (residuals * points).sum(1) - (residuals**2).sum(1) / 2
    assert np.abs(residuals @ atoms.T).max() <= 0.1 + 1e-7
    np.testing.assert_allclose(primal, dual, atol=1e-7)


def test_a_learned_dictionary_codes_better_than_a_random_one():
    rng = np.random.default_rng(2)
    directions = unit(rng.normal(size=(6, 4)))
    points = directions[rng.integers(6, size=20_000)] * 2 + rng.normal(0, 0.2, (20_000, 4))
    atoms = learn_dictionary(points, 12, 0.1, rng)
    assert np.linalg.norm(atoms, axis=1).max() <= 1 + 1e-9
    assert (
        costs(points, atoms, 0.1)[1].mean()
        < 0.9 * costs(points, unit(rng.normal(size=(12, 4))), 0.1)[1].mean()
    )
