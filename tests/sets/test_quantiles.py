"""Tests the quantile Hausdorff distance."""

import numpy as np
import pytest

import proxim as px


def compute_quantile_hausdorff(A, B, measure, quantile):
    sign = 1 if measure.kind == "dissimilarity" else -1
    matrix = sign * px.pairwise(A, B, measure)
    return sign * max(np.nanquantile(np.fmin.reduce(matrix, axis), quantile) for axis in (0, 1))


@pytest.mark.parametrize(
    "measure", [px.Euclidean(), px.CosineSimilarity(), px.KullbackLeibler()], ids=repr
)
@pytest.mark.parametrize("quantile", [0, 0.5, 0.95, 1])
def test_quantile_hausdorff_matches_pairwise_matrix(measure, quantile, rng):
    X, labels = rng.random((90, 3)), rng.integers(0, 3, 90)
    X[5] = 0
    sets = [X[labels == label] for label in range(3)]
    expected = [[compute_quantile_hausdorff(A, B, measure, quantile) for B in sets] for A in sets]
    actual = [
        [px.set_to_set(A, B, measure, how="hausdorff", quantile=quantile) for B in sets]
        for A in sets
    ]
    np.testing.assert_allclose(actual, expected, 1e-14)
    actual = px.between_sets(X, labels, measure, how="hausdorff", quantile=quantile)
    np.testing.assert_allclose(actual, expected, 1e-14)


def test_quantiles_of_infinite_and_undefined_values():
    A, B = [[1, 0], [1, 1], [1, 2]], [[1, 0]]
    for quantile, value in ((0, 0), (0.25, np.inf), (0.9, np.inf)):
        assert px.set_to_set(A, B, "kullback_leibler", how="hausdorff", quantile=quantile) == value
    assert np.isnan(px.set_to_set([[0, 0]], B, "cosine", how="hausdorff", quantile=0.5))


@pytest.mark.parametrize(("how", "quantile"), [("min", 0.5), ("hausdorff", 95), ("hausdorff", "1")])
def test_invalid_quantile_is_rejected(how, quantile):
    with pytest.raises((ValueError, TypeError), match="quantile"):
        px.set_to_set([[0]], [[1]], how=how, quantile=quantile)
