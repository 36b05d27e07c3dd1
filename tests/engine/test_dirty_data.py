"""Copies and incomplete rows change no result, and do not defeat the indexes."""

from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import CASES, REGISTRY, make_rows_and_measure, parametrize_cases
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import proxim as px
from proxim._engine.cpu import HAS_INT8_KERNELS
from proxim._engine.sources.duplicates import estimate_copy_count, find_representatives
from proxim._pairwise.duplicates import MIN_ROW_COUNT
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

TREES = [
    Algorithm.KD_TREE | Algorithm.SORTED_QUERIES | Algorithm.PACKET_QUERY,
    Algorithm.METRIC_TREE | Algorithm.SORTED_BLOCKS,
]
CLUSTERING_CALLS = {
    "connected": lambda X, measure, t: px.cluster.connected(X, measure, threshold=t),
    "dbscan": lambda X, measure, t: px.cluster.dbscan(X, measure, threshold=t, min_samples=6),
    "hdbscan": lambda X, measure, _: px.cluster.hdbscan(X, measure, min_cluster_size=6),
    "single": lambda X, measure, _: px.cluster.linkage(X, measure, how="single"),
}


def insert_copies(rng, rows):
    """Return `rows` with about half replaced by copies of three of them."""
    is_copy = rng.random(len(rows)) < 0.5
    return rows[np.where(is_copy, rng.integers(50, 53, len(rows)), np.arange(len(rows)))]


@parametrize_cases([case for case in CASES if "skip" in case.missing_policies])
@pytest.mark.parametrize("tree", TREES, ids=["kd_tree", "metric_tree"])
def test_incomplete_rows_match_matrix(case, tree, rng, plans):
    X, Y = (case.make_rows(rng, row_count, 4, missing_rate=0.04) for row_count in (100, 250))
    measure = case.fit(Y, missing="skip", min_shared=1)
    for queries, reference in ((X, Y), (Y, None)):
        matrix, skip_self = px.pairwise(queries, reference, measure), reference is None
        expected = select_nearest(matrix, measure, 3, skip_self)
        threshold = np.nan_to_num(expected[0][0, 2])
        plans.force_algorithms(tree | Algorithm.MIRRORED | Algorithm.PARALLEL_ON_X)
        assert_same(px.nearest(queries, reference, measure, k=3, workers=2), expected)
        assert_same(px.Index(Y, measure).nearest(None if skip_self else X, 3), expected)
        assert_same(
            px.within(queries, reference, measure, threshold=threshold, workers=2),
            select_within(matrix, measure, threshold, skip_self),
        )


@pytest.mark.parametrize("call", CLUSTERING_CALLS.values(), ids=CLUSTERING_CALLS)
def test_clustering_with_missing_values_uses_an_index(call, rng, plans):
    X, measure = rng.normal(size=(3000, 3)), px.Euclidean(missing="skip")
    X[np.arange(0, 3000, 100), rng.integers(0, 3, 30)] = np.nan
    actual = call(X, measure, 0.25)
    assert Algorithm.KD_TREE in plans.pop_used_algorithms()
    assert_same(actual, call(px.pairwise(X, None, measure), "precomputed", 0.25))


def test_clustering_reports_undefined_pair_among_few_incomplete_rows(rng):
    X = rng.normal(size=(3000, 2))
    X[7, 0] = X[2900, 1] = np.nan
    with pytest.raises(ValueError, match="undefined for rows 7 and 2900"):
        px.cluster.hdbscan(X, px.Euclidean(missing="skip"))


@pytest.mark.parametrize(
    ("convert", "measure"),
    [
        (np.asarray, "euclidean"),
        (lambda rows: np.asfortranarray(rows, "f4"), "euclidean"),
        (scipy.sparse.csr_array, "euclidean"),
        (lambda rows: rows > 0, "jaccard"),
    ],
)
def test_representatives_are_the_first_copies(convert, measure, rng):
    rows = rng.integers(0, 2, (400, 5))
    dataset = Problem.from_query_and_reference(measure, convert(rows), None).y
    is_equal = (rows[:, None] == rows).all(axis=2)
    expected = [min(i, np.flatnonzero(is_equal[i])[:3][-1]) for i in range(len(rows))]
    assert find_representatives(dataset, Scheduler(), 3).tolist() == expected
    assert estimate_copy_count(dataset, Scheduler()) == pytest.approx(is_equal.sum(1).mean(), 0.5)


@parametrize_cases(REGISTRY)
def test_searches_among_copies_match_matrix(case, rng):
    Y = insert_copies(rng, case.make_rows(rng, MIN_ROW_COUNT, 3))
    measure, rows = case.fit(Y), np.arange(0, len(Y), 10)
    matrix = px.pairwise(Y[rows], Y, measure)
    assert_same(px.nearest(Y[rows], Y, measure, k=16), select_nearest(matrix, measure, 16))
    assert_same(px.point_to_set(Y[rows], Y, measure, how="min"), np.fmin.reduce(matrix, axis=1))


@pytest.mark.parametrize("k", [1, 15, 16, 70])
def test_self_search_among_copies_matches_matrix(k, rng):
    Y, measure = insert_copies(rng, rng.normal(size=(MIN_ROW_COUNT, 3))), px.Cosine()
    matrix, index = px.pairwise(Y, None, measure), px.Index(Y, measure)
    expected = select_nearest(matrix, measure, k, skip_self=True)
    assert_same(px.nearest(Y, None, measure, k=k), expected)
    assert_same(index.nearest(k=k), expected)
    assert_same(index.nearest(Y[50:51], k), select_nearest(matrix[50:51], measure, k))


@parametrize_cases(REGISTRY)
def test_counts_among_copies_match_matrix(case, rng):
    Y = insert_copies(rng, case.make_rows(rng, MIN_ROW_COUNT, 3))
    measure, rows = case.fit(Y), np.arange(0, len(Y), 10)
    matrix = px.pairwise(Y[rows], Y, measure)
    thresholds = np.nan_to_num(matrix[:, 50], posinf=0, neginf=0)
    weights, mask = rng.integers(0, 4, len(Y)), rng.random(len(Y)) < 0.7
    is_within = measure._sign * matrix <= measure._sign * thresholds[:, None]
    options = {"threshold": thresholds, "sample_weight": weights, "mask": mask}
    assert_same(px.count_within(Y[rows], Y, measure, **options), is_within @ (1.0 * weights * mask))


@pytest.mark.parametrize("measure", [px.Cosine(), px.InnerProduct()], ids=repr)
@pytest.mark.parametrize("has_row_thresholds", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_self_counts_among_copies_match_matrix(measure, has_row_thresholds, dtype, rng):
    Y = insert_copies(rng, rng.normal(size=(MIN_ROW_COUNT, 3))).astype(dtype)
    threshold = rng.choice([-0.5, 0, 0.5, 2], len(Y)) if has_row_thresholds else 0.5
    is_within = (measure._sign * px.pairwise(Y, None, measure).T <= measure._sign * threshold).T
    np.fill_diagonal(is_within, False)
    assert_same(px.count_within(Y, None, measure, threshold=threshold), is_within.sum(axis=1))
    index, mask = px.Index(Y, measure), rng.random(len(Y)) < 0.7
    for weights in (rng.integers(0, 4, len(Y)), rng.random(len(Y))):
        actual = index.count_within(threshold=threshold, sample_weight=weights, mask=mask)
        np.testing.assert_allclose(actual, is_within @ (weights * mask), rtol=1e-12)


@pytest.mark.parametrize(
    "search",
    [
        lambda Y, measure: px.nearest(Y, None, measure),
        lambda Y, measure: px.count_within(Y, None, measure, threshold=0.5),
    ],
    ids=["nearest", "count_within"],
)
def test_surplus_copies_are_not_searched(search, rng):
    call_count = 0

    def compute_distance(x, y):
        nonlocal call_count
        call_count += 1
        return abs(x[0] - y[0])

    Y = rng.integers(0, 2, (MIN_ROW_COUNT, 1))
    search(Y, px.Custom(compute_distance))
    assert call_count < 40 * len(Y)


@pytest.mark.parametrize("call", CLUSTERING_CALLS.values(), ids=CLUSTERING_CALLS)
@pytest.mark.parametrize("threshold", [-1, 0, 2])
def test_clustering_of_copies_matches_precomputed(call, threshold, rng):
    X = insert_copies(rng, rng.integers(0, 70, (MIN_ROW_COUNT, 2)))
    expected = call(px.pairwise(X), "precomputed", threshold)
    assert_same(call(X, "euclidean", threshold), expected)


@pytest.mark.parametrize("distinct_row_count", [1, MIN_ROW_COUNT])
def test_ward_of_copies_matches_scipy(distinct_row_count, rng):
    X = np.resize(rng.normal(size=(distinct_row_count, 3)), (MIN_ROW_COUNT, 3))
    X = insert_copies(rng, X)
    actual, expected = px.cluster.linkage(X, how="ward"), linkage(X, "ward")
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], rtol=1e-9)
    is_unique = expected[:, 2] > 0
    assert_same(actual[is_unique, 3], expected[is_unique, 3])


def test_sparse_integers_with_a_dominant_column_are_exact(rng):
    X = np.c_[rng.random((300, 100)) < 0.05, rng.integers(1990, 2025, 300)]
    fractional = X + np.eye(300, 101) / 3  # The first rows are not integers.
    for rows in (X, fractional):
        expected = cdist(rows, rows)
        actual = px.pairwise(csr_array(rows))
        np.testing.assert_allclose(actual, expected, rtol=1e-12 * (rows is fractional))
        assert_same(
            px.nearest(csr_array(rows), k=3), select_nearest(actual, px.Euclidean(), 3, True)
        )


def test_large_unsorted_sparse_rows_equal_sorted_ones(rng):
    columns = rng.integers(0, 5000, 1_200_000)
    rows = csr_array((np.ones(len(columns)), columns, np.arange(0, len(columns) + 1, 600)))
    expected = rows.copy()
    expected.sum_duplicates()
    assert_same(px.pairwise(expected[:2], rows), px.pairwise(expected[:2], expected))
    assert_same(rows.indices, columns.astype(rows.indices.dtype))


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 1e4), ("f4", 1e3), ("f8", 1e7)])
@pytest.mark.parametrize("feature_count", [3, 40])
def test_nearly_parallel_rows_match_matrix(dtype, offset, feature_count, rng, plans):
    Y = (rng.normal(size=(1500, feature_count)) + offset).astype(dtype)
    Y[::100] -= offset
    matrix = px.pairwise(Y[:101], Y, "cosine")
    for index in (Algorithm.SCALAR_QUANTIZER, Algorithm.KD_TREE | Algorithm.PACKET_QUERY):
        plans.force_algorithms(index)
        assert_same(px.nearest(Y[:101], Y, "cosine", k=5), select_nearest(matrix, px.Cosine(), 5))


@pytest.mark.parametrize("measure", [px.Euclidean(), px.Cosine(), px.InnerProduct()], ids=repr)
def test_float64_queries_use_the_codes_of_float32_rows(measure, rng, plans):
    Y = (rng.normal(size=(2500, 70)) * 0.9 ** np.arange(70) + 1).astype("f4")
    X = Y[:40] + 1e-9 * rng.normal(size=(40, 70))
    expected = select_nearest(px.pairwise(X, Y, measure), measure, 3)
    for variant in (Algorithm(0), Algorithm.PCA_FILTER):
        plans.force_algorithms(Algorithm.SCALAR_QUANTIZER | variant)
        index = px.Index(Y, measure)
        with mock.patch.object(Problem, "prepare_reference") if HAS_INT8_KERNELS else nullcontext():
            assert_same(index.nearest(X, 3), expected)


@parametrize_cases(CASES)
def test_farthest_member_matches_matrix(case, rng, plans):
    Y, measure = make_rows_and_measure(case, rng, 400, "f8")
    how, select = ("min", np.fmin) if measure.kind == "similarity" else ("max", np.fmax)
    expected = select.reduce(px.pairwise(Y[:60], Y, measure), axis=1)
    plans.force_algorithms(Algorithm.METRIC_TREE | Algorithm.KD_TREE | Algorithm.SORTED_BLOCKS)
    assert_same(px.point_to_set(Y[:60], Y, measure, how=how), expected)


@pytest.mark.parametrize(
    "measure",
    [
        px.Euclidean,
        px.SqEuclidean,
        px.Manhattan,
        px.Chebyshev,
        px.Canberra,
        px.Gower,
        px.GowerSimilarity,
    ],
)
@pytest.mark.parametrize("weights", [None, [50, 1, 0.02]])
def test_filtered_incomplete_rows_match_matrix(measure, weights, rng, plans):
    X = rng.random((2000, 3))
    X[rng.random(X.shape) < 0.03] = np.nan
    measure = measure.fit(X, weights=weights, missing="skip", min_shared=1)
    expected = select_nearest(px.pairwise(X, None, measure), measure, 4, True)
    for index in (Algorithm.KD_TREE, Algorithm.METRIC_TREE, Algorithm.SCALAR_QUANTIZER):
        plans.force_algorithms(index)
        assert_same(px.nearest(X, None, measure, k=4), expected)
