"""Searches under measures monotonic in a norm are pruned, and match the full matrix."""

import numpy as np
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import parametrize_dtype
from scipy.spatial import KDTree

import proxim as px
from engine.cases import DATA_STYLES, make_clustered_rows
from proxim._engine.cpu import HAS_INT8_KERNELS

pytestmark = pytest.mark.kernels
ROW_COUNT = 900
PACKET_SEARCH = Algorithm.KD_TREE | Algorithm.SORTED_QUERIES | Algorithm.PACKET_QUERY


def check_searches(measure, X, Y, plans, *forced_plans):
    """Compare the searches under `forced_plans` with the matrix; return the algorithms used."""
    plans.force_algorithms(Algorithm(0))
    matrix, square = px.pairwise(X, Y, measure), px.pairwise(Y[:300], None, measure)
    values, indices = select_nearest(matrix, measure, 10)
    used = Algorithm(0)
    for algorithms in forced_plans:
        plans.force_algorithms(algorithms)
        for k in (1, 10):
            assert_same(px.nearest(X, Y, measure, k=k), (values[:, :k], indices[:, :k]))
        assert_same(
            px.nearest(Y[:300], None, measure, k=3), select_nearest(square, measure, 3, True)
        )
        for threshold in np.nan_to_num(values[1, [0, 9]]):
            assert_same(
                px.within(X, Y, measure, threshold=threshold),
                select_within(matrix, measure, threshold),
            )
        how = "min" if measure.kind == "dissimilarity" else "max"
        assert_same(px.point_to_set(X, Y, measure, how=how), values[:, 0])
        used |= plans.pop_used_algorithms()
    return used


def make_conversions(measure):
    """Return conversions of `measure`. The small scale and the large bound round values to ties."""
    if measure.kind == "similarity":
        measure = px.to_dissimilarity(measure, bound=1.5)
    reciprocal = px.to_similarity(measure, offset=0)
    saturating = [
        px.to_similarity(measure, "exponential", scale=1e-4),
        px.to_similarity(measure, "complement", bound=1e15),
    ]
    return [
        reciprocal,
        *saturating,
        px.to_dissimilarity(px.to_similarity(measure, "exponential"), "reciprocal"),
    ]


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
def test_ill_conditioned_data_matches_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 3, style)
    X, Y, weights = X[:21], Y[:ROW_COUNT], [0.01, 1, 70]
    for measure in (
        px.Euclidean(), px.SqEuclidean(weights=weights), px.Euclidean(periods=[1, None, 3]),
        px.Euclidean(periods=[2, 2, 2], weights=weights), px.Manhattan(periods=[1, 2, None]),
        px.Minkowski(3, periods=[1, 2, 3]), px.Cosine(weights=weights), px.CosineSimilarity(),
        px.Angular(weights=weights), px.Correlation(), px.Spearman(),
        px.Mahalanobis(np.eye(3) + 0.3), px.Hellinger(), px.Aitchison(1e-3, weights=weights),
    ):  # fmt: skip
        rows = (X, Y) if measure.domain == "real" else (abs(X), abs(Y))
        used = check_searches(
            measure, *rows, plans, Algorithm.KD_TREE, PACKET_SEARCH, Algorithm.SCALAR_QUANTIZER
        )
        assert Algorithm.KD_TREE in used or style != "plain"


@parametrize_dtype
@pytest.mark.parametrize(
    "name", ["euclidean", "manhattan", "cosine_similarity", "angular", "hellinger"]
)
def test_converted_measures_match_matrix(name, dtype, rng, plans):
    Y, X = map(abs, make_clustered_rows(rng, dtype, 4, "duplicates"))
    for measure in make_conversions(px.fit(name, Y)):
        used = check_searches(
            measure,
            X[:21],
            Y[:ROW_COUNT],
            plans,
            Algorithm.KD_TREE,
            PACKET_SEARCH,
            Algorithm.SCALAR_QUANTIZER,
        )
        assert Algorithm.KD_TREE in used
        assert (Algorithm.SCALAR_QUANTIZER in used) == (HAS_INT8_KERNELS and name != "manhattan")


@parametrize_dtype
@pytest.mark.parametrize("center", [(0, 180), (90, 0), (-30, 20)])
@pytest.mark.parametrize("spread", [1e-9, 1e-3, 1, 100])
def test_antimeridian_and_poles(center, spread, dtype, rng, plans):
    rows = center + spread * rng.normal(size=(ROW_COUNT + 21, 2))
    rows = np.column_stack([90 - abs(90 - rows[:, 0]) % 180, (rows[:, 1] + 180) % 360 - 180])
    X, Y = np.split(rows.astype(dtype), [21])
    X[-1] = -X[-1, 0], X[-1, 1] + 180
    for measure in (px.GreatCircle(), px.to_similarity("great_circle")):
        assert Algorithm.PACKET_QUERY in check_searches(
            measure, X, Y, plans, Algorithm.KD_TREE, PACKET_SEARCH
        )


def test_packet_query_fallback(rng, plans):
    Y = rng.normal(size=(5000, 3))
    Y[:3000] = Y[0]  # more ties than a packet's candidate buffer holds
    X = np.vstack([Y[:3], np.zeros((1, 3)), 1e200 * Y[-2:], Y[-20:]])
    for measure in (px.Euclidean(), px.Cosine()):
        assert Algorithm.PACKET_QUERY in check_searches(measure, X, Y, plans, PACKET_SEARCH)


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
def test_mirrored_self_search_matches_matrix(style, dtype, rng, plans):
    X = make_clustered_rows(rng, dtype, 3, style)[0][:150]
    for measure in (px.Euclidean(), px.Euclidean(periods=[1, None, 3]), px.CosineSimilarity()):
        plans.force_algorithms(Algorithm(0))
        square = px.pairwise(X, X.copy(), measure)
        values = select_nearest(square, measure, 100, True)[0]
        for algorithms in (Algorithm.KD_TREE, PACKET_SEARCH | Algorithm.PARALLEL_ON_X):
            plans.force_algorithms(algorithms | Algorithm.MIRRORED)
            assert_same(px.nearest(X, None, measure), select_nearest(square, measure, 1, True))
            for threshold in np.nan_to_num(values[1, [0, 99]]):
                for Y in (None, X):
                    actual = px.within(X, Y, measure, threshold=threshold, workers=3)
                    assert_same(actual, select_within(square, measure, threshold, Y is None))
            assert (
                Algorithm.KD_TREE | Algorithm.MIRRORED in plans.pop_used_algorithms()
                or style != "plain"
            )


@parametrize_dtype
def test_large_radius_results_are_sorted_by_index(dtype, rng, plans):
    X = rng.normal(size=(2500, 2)).astype(dtype)
    expected = select_within(px.pairwise(X), px.Euclidean(), 2.5, True)
    plans.force_algorithms(PACKET_SEARCH | Algorithm.MIRRORED)
    assert_same(px.within(X, threshold=2.5), expected)


@pytest.mark.parametrize("feature_count", [2, 3, 4])
def test_deep_trees_against_scipy(feature_count, rng, plans):
    X = rng.random((15_000, feature_count))
    radius = (3 / len(X)) ** (1 / feature_count)
    for period in (None, 1):
        tree, measure = KDTree(X, boxsize=period), px.Euclidean(periods=[period] * feature_count)
        actual = px.within(X, None, measure, threshold=radius)
        assert PACKET_SEARCH | Algorithm.MIRRORED in plans.pop_used_algorithms()
        expected = tree.query_ball_point(X, radius, return_sorted=True)
        assert_same(actual.indices, [j for i, row in enumerate(expected) for j in row if j != i])
        for k in (1, 3):
            assert_same(px.nearest(X, None, measure, k=k).indices, tree.query(X, k + 1)[1][:, 1:])


@parametrize_dtype
@pytest.mark.parametrize("zero_row_count", [1, 200, ROW_COUNT - 4])
def test_zero_rows_do_not_disable_kd_tree(zero_row_count, dtype, rng, plans):
    Y = rng.random((ROW_COUNT, 3)).astype(dtype)
    Y[rng.permutation(ROW_COUNT)[:zero_row_count]] = 0
    X = np.vstack([np.zeros(3, dtype), rng.random((20, 3)).astype(dtype)])
    for measure in (
        px.Cosine(weights=[1e-6, 1, 70]), px.CosineSimilarity(), px.Angular(), px.Correlation(),
        px.Spearman(), px.Hellinger(), px.to_similarity("cosine", "exponential", scale=1e-4),
    ):  # fmt: skip
        for algorithms in (Algorithm.KD_TREE, PACKET_SEARCH):
            assert algorithms in check_searches(measure, X, Y, plans, algorithms)


def test_large_searches_use_packet_query_by_default(rng, plans):
    X = rng.uniform(-90, 90, (20_000, 2))
    for measure in ("euclidean", "great_circle", "angular", px.Euclidean(periods=[180, 180])):
        actual = px.nearest(X, None, measure, k=4, workers=2)
        assert Algorithm.PACKET_QUERY in plans.pop_used_algorithms()
        assert_same(actual.values[:50], np.sort(px.pairwise(X[:50], X, measure))[:, 1:5])
