"""Sample weights in the functions on sets, and the energy distance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import REGISTRY, parametrize_cases
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import energy_distance
from sklearn.metrics.pairwise import rbf_kernel
from workloads import make_sources

import proxim as px
from proxim._sets.rules import POINT_RULES, SET_RULES, RuleFamily

SET_OPTIONS = [
    *({"how": how} for how in SET_RULES),
    *({"how": "hausdorff", "quantile": quantile} for quantile in (0, 0.83)),
]


def is_supported(how, measure):
    rule = (POINT_RULES | SET_RULES)[how]
    if rule.family is RuleFamily.SHAPE:
        return measure == px.Euclidean()
    if how == "ward" and measure.kind == "similarity":
        return False
    return rule.family is not RuleFamily.CENTROID or measure._has_means


def assert_equals_repeated_rows(X, measure, weights):
    rows, labels = np.arange(len(weights)).repeat(weights), np.arange(len(weights)) % 2
    repeated, fitted = X[rows], px.fit(measure, X)
    for how in (how for how in POINT_RULES if is_supported(how, measure)):
        for all_labels, repeated_labels in ((None, None), (labels, labels[rows])):
            actual = px.point_to_set(
                X[:5], X, measure, how=how, labels=all_labels, sample_weight=weights
            )
            expected = px.point_to_set(X[:5], repeated, measure, how=how, labels=repeated_labels)
            assert_allclose(actual, expected, 1e-8, 1e-11, err_msg=how, strict=True)
    for options in (options for options in SET_OPTIONS if is_supported(options["how"], measure)):
        actual = px.between_sets(X, labels, measure, sample_weight=weights, **options)
        expected = px.between_sets(repeated, labels[rows], measure, **options)
        assert_allclose(actual, expected, 1e-10, 1e-11, err_msg=str(options))
        pair = weights[::2], weights[1::2]
        actual = px.set_to_set(X[::2], X[1::2], fitted, sample_weight=pair, **options)
        expected = px.set_to_set(*(X[rows[rows % 2 == k]] for k in (0, 1)), fitted, **options)
        assert_allclose(actual, expected, 1e-10, 1e-11, err_msg=str(options))


@parametrize_cases(REGISTRY)
def test_weights_equal_repeated_rows(case, rng):
    X = case.make_rows(rng, 30, 13 if case.info.domain in ("binary", "symbols") else 5)
    assert_equals_repeated_rows(X, case.info.measure(), rng.integers(0, 5, 30))


@pytest.mark.parametrize("measure", [px.Manhattan(missing="skip"), px.Gower()], ids=str)
@pytest.mark.parametrize("incomplete_weight", [2, 40])
def test_weights_with_nearly_empty_rows(measure, incomplete_weight, rng):
    X, weights = rng.normal(size=(30, 6)), rng.integers(0, 5, 30)
    X[:4, 2:], X[4:6, :5], X[6] = np.nan, np.nan, np.nan
    weights[:7] = [incomplete_weight] * 4 + [1, 2, 3]
    assert_equals_repeated_rows(X, measure, weights)


def test_weights_of_sparse_rows(rng):
    X = csr_array(rng.normal(size=(40, 4)) * (rng.random((40, 4)) < 0.7))
    assert_equals_repeated_rows(X, px.Euclidean(), rng.integers(0, 5, 40))


@pytest.mark.parametrize("name", ["bits", "matrix", "condensed", "objects"])
def test_weighted_energy_of_other_sources(name, rng):
    X, measure, _ = make_sources(16)[name]
    labels, weights = np.arange(16) % 2, rng.random(16)
    signed_weights = np.where(labels, weights / weights[1::2].sum(), -weights / weights[::2].sum())
    expected = -signed_weights @ px.pairwise(X, None, measure) @ signed_weights
    actual = px.between_sets(X, labels, measure, how="energy", sample_weight=weights)
    assert_allclose(actual, abs(expected) * (1 - np.eye(2)), 1e-10)


@pytest.mark.kernels
@pytest.mark.parametrize(("value_scale", "weight_scale"), [(1, 1), (1e307, 1e300), (1, 1e-300)])
def test_weighted_averages_match_numpy(value_scale, weight_scale, both_plans, rng):
    X, labels, weights = rng.random((901, 3)), rng.integers(0, 7, 901), rng.random(901)
    columns = (labels[:, None] == np.arange(7)) * weights[:, None]
    columns /= columns.sum(axis=0)
    expected = value_scale * (cdist(X, X) @ columns)
    X, options = value_scale * X, {"how": "average", "sample_weight": weight_scale * weights}
    actual = px.point_to_set(X, X, labels=labels, workers=3, **options)
    assert_allclose(actual, expected, 1e-12)
    assert_array_equal(px.point_to_set(X, X, labels=labels, workers=1, **options), actual)
    assert_allclose(px.between_sets(X, labels, **options), columns.T @ expected, 1e-12)


@pytest.mark.parametrize("options", SET_OPTIONS, ids=str)
def test_one_set_may_have_no_weights(options, rng):
    A, B, weights = rng.normal(size=(60, 2)), rng.normal(size=(4, 2)), rng.integers(0, 4, 60)
    expected = pytest.approx(px.set_to_set(A.repeat(weights, axis=0), B, **options), 1e-12)
    assert px.set_to_set(A, B, sample_weight=(weights, None), **options) == expected
    assert px.set_to_set(B, A, sample_weight=(None, weights), **options) == expected


def test_ward_factor_does_not_overflow():
    actual = px.set_to_set([[0]], [[3]], how="ward", sample_weight=([1e300], [1e300]))
    assert actual == pytest.approx(3e150, 1e-12)


@parametrize_cases(REGISTRY)
def test_energy_matches_its_definition(case, rng):
    X = case.make_rows(rng, 25, 6)
    measure = case.fit(X)
    D, sign = px.pairwise(X, None, measure), 1 if measure.kind == "dissimilarity" else -1
    within = np.nanmean(D[:9, :9]) + np.nanmean(D[9:, 9:])
    expected = sign * (2 * np.nanmean(D[:9, 9:]) - within)
    assert_allclose(px.set_to_set(X[:9], X[9:], measure, how="energy"), expected, 1e-11)
    matrix = px.between_sets(X, np.arange(25) >= 9, measure, how="energy")
    assert_allclose(matrix[0, 1], expected, 1e-11)


def test_energy_matches_scipy_and_the_gaussian_mmd(rng):
    A, B, weights = rng.normal(size=(300, 1)), rng.normal(1, size=(200, 1)), rng.random(300)
    actual = px.set_to_set(A, B, how="energy", sample_weight=(weights, None))
    assert actual == pytest.approx(energy_distance(A[:, 0], B[:, 0], weights) ** 2, 1e-12)
    assert px.set_to_set(A, A.copy(), how="energy") == 0
    expected = rbf_kernel(A).mean() + rbf_kernel(B).mean() - 2 * rbf_kernel(A, B).mean()
    kernel = px.to_similarity("sqeuclidean", "exponential")
    assert px.set_to_set(A, B, kernel, how="energy") == pytest.approx(expected, 1e-11)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "must be a pair"),
        (np.ones(2), "must be a pair"),
        ((None, [1, -1]), "negative"),
        (([1, 2, 3], None), "length 3"),
        (([0, 0], None), "zero for every row"),
        ((pd.Series([1, 2], index=[1, 0]), None), "another order"),
    ],
)
def test_invalid_weight_pairs_raise(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.set_to_set(pd.DataFrame([[0], [1]]), [[2], [3]], how="min", sample_weight=weights)


def test_set_without_weight_raises():
    with pytest.raises(ValueError, match="0 for every row of the set 'b' of X"):
        px.between_sets([[0], [1]], ["a", "b"], how="max", sample_weight=[1, 0])
