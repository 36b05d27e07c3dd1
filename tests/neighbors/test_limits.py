"""Counts, masks and thresholds per query equal the matrix's, under every index."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from engine.cases import DATA_STYLES, make_clustered_rows
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import CASES, REGISTRY, make_rows_and_measure, parametrize_cases, parametrize_dtype

import proxim as px

PARALLEL = Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y | Algorithm.MIRRORED
INDEX_PLANS = (
    Algorithm.KD_TREE | Algorithm.MIRRORED,
    Algorithm.KD_TREE | Algorithm.SORTED_QUERIES | Algorithm.PACKET_QUERY | Algorithm.PARALLEL_ON_X,
    Algorithm.METRIC_TREE | Algorithm.SORTED_BLOCKS | Algorithm.MIRRORED,
    Algorithm.SCALAR_QUANTIZER | Algorithm.BIT_SLICED_INDEX | Algorithm.MIRRORED,
)
PLANS = (PARALLEL | Algorithm.BATCHED_TOP_K, *INDEX_PLANS)


def get_sign(measure):
    return -1 if measure.kind == "similarity" else 1


def restrict_matrix(matrix, measure, threshold, mask=True, skip_self=False):
    """Return `matrix` with NaN for the pairs that are beyond `threshold` or masked."""
    is_kept = (get_sign(measure) * matrix.T <= get_sign(measure) * threshold).T & mask
    if skip_self:
        np.fill_diagonal(is_kept, False)
    return np.where(is_kept, matrix, np.nan)


def count_pairs(matrix, weights=None):
    is_kept = ~np.isnan(matrix)
    return is_kept.sum(axis=1) if weights is None else is_kept @ weights


def draw_thresholds(rng, matrix):
    """Return one value of each row of `matrix`, so that every threshold equals a value."""
    return np.nan_to_num(
        matrix[np.arange(len(matrix)), rng.integers(matrix.shape[1], size=len(matrix))]
    )


def check_limited_searches(X, Y, measure, rng, plans, algorithm_sets):
    """Compare the searches of X (None for Y itself) in an Index of Y with the matrix."""
    matrix = px.pairwise(Y, None, measure) if X is None else px.pairwise(X, Y, measure)
    thresholds, weights = draw_thresholds(rng, matrix), rng.integers(0, 5, matrix.shape[1])
    mask = rng.random(matrix.shape[1]) < 0.7
    restricted = restrict_matrix(matrix, measure, thresholds, mask, X is None)
    uniform = restrict_matrix(matrix, measure, thresholds[0], skip_self=X is None)
    limits = {"threshold": thresholds, "mask": mask, "workers": 2}
    for algorithms in algorithm_sets:
        plans.force_algorithms(algorithms)
        index = px.Index(Y, measure)
        assert_same(index.nearest(X, 4, **limits), select_nearest(restricted, measure, 4))
        assert_same(
            index.within(X, **limits),
            select_within(restricted, measure, get_sign(measure) * math.inf),
        )
        assert_same(index.count_within(X, **limits), count_pairs(restricted))
        assert_same(index.count_within(X, threshold=thresholds[0]), count_pairs(uniform))
        assert_same(
            index.count_within(X, threshold=thresholds[0], sample_weight=weights, workers=2),
            count_pairs(uniform, weights.astype(float)),
        )


@parametrize_cases(CASES)
@parametrize_dtype
@pytest.mark.kernels
def test_limits_match_matrix_under_every_plan(case, dtype, rng, plans):
    Y = case.make_rows(rng, 250, 3, dtype)
    Y[200:210] = Y[:10]
    check_limited_searches(Y[:30], Y, case.fit(Y), rng, plans, PLANS)


@parametrize_cases(REGISTRY)
def test_self_search_with_missing_values_matches_matrix(case, rng, plans):
    X, measure = make_rows_and_measure(case, rng, 150, "f8")
    check_limited_searches(None, X, measure, rng, plans, PLANS)


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
def test_counts_of_extreme_data_match_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 3, style)
    for measure in (px.Euclidean(), px.Cosine(), px.Angular(), px.Chebyshev()):
        matrix = px.pairwise(X[:40], Y[:1500], measure)
        thresholds = draw_thresholds(rng, matrix)
        thresholds[:3] = 0, np.inf, -1
        expected = count_pairs(restrict_matrix(matrix, measure, thresholds))
        for algorithms in INDEX_PLANS:
            plans.force_algorithms(algorithms)
            assert_same(px.count_within(X[:40], Y[:1500], measure, threshold=thresholds), expected)


@pytest.mark.parametrize(
    "measure",
    [
        px.to_similarity("euclidean"),
        px.to_similarity("sqeuclidean", "exponential", scale=0.05),
        px.to_similarity("manhattan", "complement", bound=30),
        px.to_dissimilarity("ruzicka_similarity", "reciprocal"),
        px.Euclidean(periods=[3, None]),
        px.GreatCircle(),
    ],
    ids=repr,
)
def test_limits_under_conversions_and_wrapping(measure, rng, plans):
    Y = rng.integers(0, 40, (600, 2)) / 4
    check_limited_searches(Y[:50], Y, measure, rng, plans, INDEX_PLANS)


@pytest.mark.parametrize(
    "measure", [px.Cosine(), px.Euclidean(), px.TanimotoSimilarity(), px.InnerProduct()], ids=repr
)
def test_limits_on_sparse_rows(measure, rng, plans):
    Y = scipy.sparse.csr_array((rng.random((300, 200)) < 0.05) * rng.integers(1, 4, (300, 200)))
    for X in (None, Y[:20]):
        check_limited_searches(X, Y, measure, rng, plans, (PARALLEL, Algorithm.INVERTED_INDEX))


@pytest.mark.parametrize("allowed_count", [0, 2, 40])
def test_selective_mask_returns_the_allowed_rows(allowed_count, rng):
    X = rng.normal(size=(3000, 2))
    mask = rng.permutation(3000) < allowed_count
    matrix = restrict_matrix(px.pairwise(X[:200], X), px.Euclidean(), np.inf, mask)
    expected = select_nearest(matrix, px.Euclidean(), 3)
    assert_same(px.nearest(X[:200], X, k=3, mask=mask), expected)
    assert_same(px.Index(X).nearest(X[:200], 3, mask=pd.Series(mask)), expected)
    assert_same(px.count_within(X, threshold=np.inf, mask=mask), allowed_count - mask)
    assert_same(np.diff(px.within(X, threshold=99, mask=mask).indptr), allowed_count - mask)


def test_mask_excludes_the_first_copies():
    X, mask = np.zeros((3000, 2)), np.arange(3000) >= 1000
    assert px.Index(X).nearest(X[:300], 2, mask=mask).indices[0].tolist() == [1000, 1001]
    assert px.nearest(X[:300], X, k=2, mask=mask).indices[0].tolist() == [1000, 1001]


def test_nearly_empty_rows_are_not_counted(rng):
    X, measure = rng.normal(size=(60, 6)), px.Euclidean(missing="skip")
    X[:5, 1:] = np.nan
    expected = np.diff(px.within(X, None, measure, threshold=3).indptr)
    assert_same(px.count_within(X, None, measure, threshold=3), expected)


def test_weights_of_any_magnitude_keep_their_digits(rng):
    X, weights = rng.random((2500, 1)), 10 ** rng.uniform(-200, 200, 2500)
    is_near = ~np.isnan(restrict_matrix(px.pairwise(X), px.Euclidean(), 0.001, skip_self=True))
    actual = px.count_within(X, threshold=0.001, sample_weight=weights, workers=1)
    np.testing.assert_allclose(actual, [math.fsum(weights[row]) for row in is_near], rtol=1e-12)
    assert_same(px.count_within(X, threshold=0.001, sample_weight=weights, workers=3), actual)


def test_declared_metric_counts_whole_cells(rng):
    X, call_count = rng.random((1000, 1)), 0

    def compute_distance(x, y):
        nonlocal call_count
        call_count += 1
        return abs(x[0] - y[0])

    actual = px.count_within(X, None, px.Custom(compute_distance, is_metric=True), threshold=0.4)
    assert_same(actual, (px.pairwise(X) <= 0.4).sum(axis=1) - 1)
    assert call_count < actual.sum() / 3


FRAME = pd.DataFrame({"x": [0.0, 1, 2]}, index=list("abc"))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"mask": [True, False]}, ValueError, "mask has length 2, but there are 3 rows"),
        ({"mask": [0, 1, 2]}, TypeError, "one boolean per row of X, but has 2 at row 2"),
        ({"mask": True}, TypeError, "mask must have one boolean per row"),
        ({"mask": pd.array([True, None, False])}, ValueError, "mask has a missing value at row 1"),
        (
            {"mask": (FRAME.x > 0)[::-1]},
            ValueError,
            "mask has the index of the rows, but in another",
        ),
        ({"threshold": [1, 2]}, ValueError, "threshold has length 2"),
        ({"threshold": [1, np.nan, 2]}, ValueError, "threshold has a missing value at row 1"),
        ({"threshold": list("123")}, TypeError, "threshold must have one number per row"),
        ({"threshold": FRAME.x[::-1]}, ValueError, "threshold has the index of the rows"),
    ],
)
@pytest.mark.parametrize("search", [px.nearest, px.within, px.count_within])
def test_invalid_limits_are_rejected(search, arguments, error, message):
    with pytest.raises(error, match=message):
        search(FRAME, **{"threshold": 1, **arguments})


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], "must not be negative, but is -2.0 at row 1"),
        ([1, 1, np.inf], "missing or infinite at row 2"),
        ([None, 1, 1], "missing value at row 0"),
        ([1e308] * 3, "overflows"),
        ([10**400] * 3, "too large for float64"),
        (FRAME.x[::-1], "in another order"),
        ([[1], [1], [1]], "one-dimensional|one number"),
    ],
)
def test_invalid_weights_are_rejected(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.count_within(FRAME, threshold=1, sample_weight=weights)


def test_masked_rows_are_still_validated():
    with pytest.raises(ValueError, match="row 1"):
        px.nearest([[0]], [[1], [np.nan]], mask=[True, False])
