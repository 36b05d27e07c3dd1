"""`sum_pairwise` equals the product of the matrix with the weights."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from oracles import assert_same
from samples import CASES, make_rows_and_measure, parametrize_cases, parametrize_dtype

import proxim as px


def check_sums(actual, matrix, weights):
    """Compare `actual` with the product, within a bound relative to the sum of the magnitudes."""
    matrix = matrix.astype(np.longdouble)
    with np.errstate(invalid="ignore"):
        expected, magnitudes = matrix @ weights, np.abs(matrix) @ np.abs(weights)
    is_finite = np.isfinite(expected)
    assert actual.dtype == np.float64
    assert_same(np.isfinite(actual), is_finite)
    assert (np.abs(actual[is_finite] - expected[is_finite]) <= 1e-13 * magnitudes[is_finite]).all()


@parametrize_cases(CASES)
@parametrize_dtype
@pytest.mark.kernels
def test_every_measure_matches_matrix(case, dtype, rng, both_plans):
    Y, measure = make_rows_and_measure(case, rng, 131, dtype)
    X, Y, weights = Y[:14], Y[4:], rng.normal(size=(127, 5))
    actual = px.sum_pairwise(X, Y, measure, sample_weight=weights, workers=2)
    check_sums(actual, px.pairwise(X, Y, measure), weights)


@pytest.mark.parametrize("name", ["euclidean", "cosine_similarity", "kullback_leibler"])
@pytest.mark.parametrize("column_count", [1, 4, 100])
@pytest.mark.kernels
def test_large_sums_do_not_depend_on_workers(name, column_count, rng):
    X, weights = rng.random((1501, 3)), rng.normal(size=(1501, column_count))
    matrix = px.pairwise(X, None, name)
    for arguments in ((X, None, name), (X[:301], X, name)):
        actual = px.sum_pairwise(*arguments, sample_weight=weights, workers=1)
        check_sums(actual[::50], matrix[: len(actual) : 50], weights)
        assert_same(px.sum_pairwise(*arguments, sample_weight=weights, workers=3), actual)


def test_kernel_sum_equals_scipy(rng):
    X = rng.normal(size=(1500, 2))
    density = scipy.stats.gaussian_kde(X.T)
    whitened = X @ np.linalg.cholesky(np.linalg.inv(density.covariance))
    kernel = px.to_similarity("sqeuclidean", "exponential", scale=2)
    volume = len(X) * np.sqrt(np.linalg.det(2 * np.pi * density.covariance))
    np.testing.assert_allclose(px.sum_pairwise(whitened, None, kernel) / volume, density(X.T))


def test_every_kind_of_data_matches_matrix(rng):
    dense, weights = (rng.random((70, 90)) < 0.2).astype(float), rng.normal(size=70)
    table = pd.DataFrame({"size": rng.random(70), "color": rng.choice(["red", "blue"], 70)})
    length_difference = px.Custom(lambda x, y: abs(len(x) - len(y)), objects=True)
    for X, measure in [
        (scipy.sparse.csr_array(dense), "manhattan"),
        (px.Bits.pack(dense), "jaccard"),
        (dense.astype(np.uint8), "euclidean"),
        (table, "gower"),
        (px.pairwise(dense), "precomputed"),
        (["a" * length for length in range(70)], length_difference),
    ]:
        actual = px.sum_pairwise(X, None, measure, sample_weight=weights)
        check_sums(actual, px.pairwise(X, None, measure), weights)


def test_weights_may_be_any_table(make_frame):
    X, expected = [[0], [1], [3]], [[-1, 3], [1, 2], [1, 0]]
    for weights in (make_frame({"a": [1, -1, 0], "b": [0, 0, 1]}), [[1, 0], [-1, 0], [0, 1]]):
        if not isinstance(weights, dict):
            assert px.sum_pairwise(X, sample_weight=weights).tolist() == expected


def test_empty_inputs_give_empty_sums():
    assert px.sum_pairwise(np.ones((2, 1)), np.ones((0, 1))).tolist() == [0, 0]
    assert px.sum_pairwise(np.ones((0, 1)), np.ones((2, 1))).shape == (0,)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "length 2, but there are 3 rows"),
        (np.ones((2, 3)), "length 2, but there are 3 rows"),
        ([[1, 1], [1, np.nan], [1, 1]], "missing or infinite at row 1"),
        (pd.DataFrame({"w": [1, 2, 3]}, index=[2, 1, 0]), "in another order"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises(ValueError, match=message):
        px.sum_pairwise(pd.DataFrame({"x": [0, 1, 2]}), sample_weight=weights)
