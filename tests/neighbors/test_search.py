"""Tests nearest, within and Index, mainly against the full pairwise matrix."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same, select_nearest, select_within
from samples import CASES, REGISTRY, make_rows_and_measure, parametrize_cases, parametrize_dtype

import proxim as px


@pytest.mark.kernels
@parametrize_cases(CASES)
@parametrize_dtype
def test_searches_match_pairwise_matrix(case, dtype, rng, both_plans):
    X, measure = make_rows_and_measure(case, rng, 110, dtype)
    matrix, index = px.pairwise(X, None, measure), px.Index(X, measure)
    for queries, rows in ((None, matrix), (X[:9], matrix[:9]), (X[:1], matrix[:1])):
        is_self, datasets = queries is None, (X, None) if queries is None else (queries, X)
        for k in (1, 4, 109):
            expected = select_nearest(rows, measure, k, is_self)
            assert_same(px.nearest(*datasets, measure, k=k), expected)
            assert_same(index.nearest(queries, k=k), expected)
        for threshold in (np.nan_to_num(matrix[0, 1]), np.inf, -np.inf):
            expected = select_within(rows, measure, threshold, is_self)
            assert_same(px.within(*datasets, measure, threshold=threshold), expected)
            assert_same(index.within(queries, threshold=threshold), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["bray_curtis", "inner_product"])
def test_nearest_includes_infinity_and_excludes_nan(name, rng, both_plans):
    X = rng.choice([-1e200, 1e200, np.nan], (40, 1))
    measure = next(case for case in REGISTRY if case.info.name == name).fit(X, missing="skip")
    matrix = px.pairwise(X, None, measure)
    assert np.isinf(matrix).any()
    for k in (1, 3, 20, 39):
        assert_same(px.nearest(X, None, measure, k=k), select_nearest(matrix, measure, k, True))


@pytest.mark.kernels
@pytest.mark.parametrize("k", [49, 130, 700, 1500])
@pytest.mark.parametrize(
    "distribution", ["even", "skewed", "few values", "one value", "overflowing"]
)
def test_large_k_matches_stable_sort(distribution, k, rng):
    values = rng.normal(size=(1500, 1))
    Y = {
        "even": values,
        "skewed": np.exp(40 * values),
        "few values": np.round(values),
        "one value": 0 * values,
        "overflowing": np.clip(values, -1, 1) * 1.7e308,
    }[distribution]
    for measure in (px.Manhattan(), px.InnerProduct()):
        assert_same(
            px.nearest(Y[:5], Y, measure, k=k),
            select_nearest(px.pairwise(Y[:5], Y, measure), measure, k),
        )


def test_index_copies_reference_rows():
    Y = np.array([[0.0], [5.0]])
    index = px.Index(Y)
    Y[:] = np.nan
    assert index.nearest([[4]]).indices.tolist() == [[1]]


def test_within_to_scipy_keeps_explicit_zeros():
    actual = px.within([[0], [0], [1], [9]], threshold=1).to_scipy()
    assert (actual.shape, actual.nnz, actual.sum()) == ((4, 4), 6, 4)


def test_vector_series_or_record_is_single_query():
    Y = pd.DataFrame({"a": [0, 3], "b": [0, 4]})
    for query in ([3, 3], np.array([3, 3]), pd.Series({"b": 3, "a": 3}), {"a": 3, "b": 3}):
        for actual in (px.nearest(query, Y), px.Index(Y).nearest(query)):
            assert_same(actual, px.nearest([[3, 3]], Y))
        assert px.within(query, Y, threshold=1).indices.tolist() == [1]
    with pytest.raises(ValueError, match="two-dimensional"):
        px.nearest([1, 2, 3], [[1], [2]])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_inner_product_search_is_independent_of_query_count(dtype, rng):
    X, Y = (rng.normal(size=(row_count, 129)).astype(dtype) for row_count in (100, 300))
    full_result = px.nearest(X, Y, "inner_product", k=5)
    for row_count in (1, 3, 17):
        partial_result = px.nearest(X[:row_count], Y, "inner_product", k=5)
        assert_same(
            partial_result, (full_result.values[:row_count], full_result.indices[:row_count])
        )


def test_heavily_tied_rows_are_not_compared_with_each_other(rng, plans):
    Y = rng.integers(0, 3, (20_000, 2)).astype(float)
    actual = px.nearest(Y, None, px.Minkowski(3))
    assert max(plan.task_column_count for plan in plans.executed) < len(Y) / 100
    assert not actual.values.any()
    assert actual.indices[-1, 0] == (Y[-1] == Y).all(axis=1).argmax()


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(100, 2), (6000, 200)])
@pytest.mark.parametrize("workers", [1, 2, 7])
def test_ties_are_broken_by_lowest_index(shape, workers):
    Y = np.full(shape, 0.1)
    assert px.nearest(Y[:50], Y, k=3, workers=workers).indices.tolist() == [[0, 1, 2]] * 50
