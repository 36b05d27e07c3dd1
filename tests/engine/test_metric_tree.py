"""The metric tree returns exactly what a scan returns, and is chosen for data with structure."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import CASES, parametrize_cases, parametrize_dtype

import proxim as px
from engine.cases import DATA_STYLES, make_clustered_rows
from proxim._kernels.interface import Trait
from proxim._pairwise.problem import Problem

METRIC_TREE = Algorithm.METRIC_TREE | Algorithm.SORTED_BLOCKS | Algorithm.MIRRORED


def check_searches(X, Y, measure, plans, algorithms=METRIC_TREE):
    """Compare searches under `algorithms` with the matrix, and return the algorithms that ran."""
    matrix = px.pairwise(X, Y, measure)
    expected = select_nearest(matrix, measure, 5, skip_self=Y is None)
    threshold = np.nan_to_num(expected[0][1, 2])  # exactly one of the values
    plans.force_algorithms(algorithms)
    assert_same(px.nearest(X, Y, measure, k=5, workers=2), expected)
    assert_same(
        px.within(X, Y, measure, threshold=threshold, workers=2),
        select_within(matrix, measure, threshold, skip_self=Y is None),
    )
    return plans.pop_used_algorithms()


@parametrize_cases(CASES)
@parametrize_dtype
@pytest.mark.kernels
def test_every_metric_matches_matrix(case, dtype, rng, plans):
    Y = case.make_rows(rng, 500, 4, dtype)
    Y[400:420] = Y[:20]
    measure = case.fit(Y)
    spec = Problem.from_query_and_reference(measure, Y, None).y.compiled_measure.kernel_spec
    if "triangle" in measure.axioms and measure.kind == "dissimilarity":
        assert spec.traits & Trait.RANKS_BY_METRIC
    is_supported = bool(spec.traits & (Trait.RANKS_BY_METRIC | Trait.RANKS_BY_DISTANCE))
    assert (Algorithm.METRIC_TREE in check_searches(Y, None, measure, plans)) == is_supported


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
@pytest.mark.kernels
def test_extreme_data_matches_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 6, style)
    for measure in (px.Euclidean(), px.SqEuclidean(), px.CosineSimilarity(), px.Manhattan()):
        assert Algorithm.METRIC_TREE in check_searches(X[:60], Y[:1500], measure, plans)


@pytest.mark.parametrize(
    "measure",
    [
        px.to_similarity("canberra"),
        px.to_similarity("manhattan", "exponential", scale=1e-3),
        px.to_similarity("hamming", "complement", bound=7),
        px.to_dissimilarity("ruzicka_similarity"),
        px.to_dissimilarity("ruzicka_similarity", "reciprocal"),
    ],
    ids=repr,
)
def test_conversions_match_matrix(measure, rng, plans):
    Y = rng.integers(0, 12, (600, 4)).astype(float)
    assert Algorithm.METRIC_TREE in check_searches(Y, None, measure, plans)


@pytest.mark.parametrize("row_count", [6, 49, 300])
def test_degenerate_references_match_matrix(row_count, plans):
    for Y in (np.ones((row_count, 3)), np.zeros((row_count, 3)), np.eye(row_count)):
        for measure in (px.Cosine(), px.Manhattan()):
            assert Algorithm.METRIC_TREE in check_searches(Y, None, measure, plans)


def test_mixed_table_is_pruned_by_default(rng, plans):
    size = rng.gamma(2, size=6000)
    table = pd.DataFrame({
        "size": size, "price": size**2 + rng.random(6000), "age": rng.integers(0, 50, 6000),
        "grade": rng.choice(list("ABC"), 6000), "is_sold": rng.random(6000) < 0.2,
    })  # fmt: skip
    table.loc[::500, "price"] = np.nan
    for measure in (px.Gower.fit(table), px.GowerSimilarity.fit(table)):
        matrix = px.pairwise(table[:600], table, measure)
        plans.pop_used_algorithms()
        assert_same(
            px.nearest(table[:600], table, measure, k=3), select_nearest(matrix, measure, 3)
        )
        index = px.Index(table, measure)
        assert_same(index.nearest(table[1:5], 3), select_nearest(matrix[1:5], measure, 3))
        assert plans.executed[-1].index_name == "metric_tree"


@pytest.mark.parametrize("measure", ["manhattan", "canberra"])
def test_data_without_structure_is_scanned(measure, rng, plans):
    px.nearest(rng.normal(size=(2500, 24)), None, measure)
    assert [plan.index_name for plan in plans.executed] == ["brute_force"]


@pytest.mark.parametrize("feature_count", [16, 17, 33, 70])
def test_low_rank_data_gets_a_tree_at_any_feature_count(feature_count, rng, plans):
    px.nearest(rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, feature_count)))
    assert plans.executed[0].index_name in ("kd_tree", "metric_tree")


def test_gower_with_presence_columns_is_a_metric_only_if_clipped():
    rows, kinds = [[0, False], [1, True]], ["numeric", "presence"]
    x, y, z = [0, False], [50, True], [100, False]
    for clip in (False, True):
        gower = px.Gower.fit(rows, kinds=kinds, clip=clip, missing="raise")
        assert (gower(x, z) <= gower(x, y) + gower(y, z)) == gower.is_metric == clip


@pytest.mark.parametrize("objects", [False, True])
def test_declared_metric_saves_calls(objects, rng):
    points, call_count = rng.random((800, 2)), 0

    def compute_chebyshev(x, y):
        nonlocal call_count
        call_count += 1
        return max(abs(x[0] - y[0]), abs(x[1] - y[1]))

    X = list(map(tuple, points.tolist())) if objects else points
    measure = px.Custom(compute_chebyshev, is_metric=True, objects=objects)
    assert measure.is_metric
    assert_same(px.nearest(X, None, measure, k=3), px.nearest(points, None, "chebyshev", k=3))
    assert call_count < len(X) ** 2 / 6
    call_count = 0
    assert_same(px.cluster.hdbscan(X, measure), px.cluster.hdbscan(points, "chebyshev"))
    assert call_count < len(X) ** 2 / 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x, y: (x[0] - y[0]) ** 2,
            r"d\(0, 2\) = 4 exceeds d\(0, 1\) = 1 plus d\(1, 2\) = 1",
        ),
        (lambda x, y: max(x[0] - y[0], 0), r"d\(1, 0\) = 1, but d\(0, 1\) = 0"),
        (lambda x, y: x[0] - y[0], r"d\(0, 1\) = -1 is negative"),
    ],
)
def test_false_metric_claim_raises_with_counterexample(function, message):
    X, measure = [[0], [1], [2]], px.Custom(function, is_metric=True)
    for search in (
        lambda: px.nearest(X, None, measure),
        lambda: px.point_to_set(X, X, measure, how="min"),
        lambda: px.cluster.dbscan(X, measure, threshold=1),
    ):
        with pytest.raises(ValueError, match=message):
            search()


def test_similarity_cannot_be_declared_a_metric():
    with pytest.raises(ValueError, match="declares a distance"):
        px.Custom(np.dot, kind="similarity", is_metric=True)


def test_exception_in_a_declared_metric_propagates(rng):
    X = rng.random((400, 1))
    for failing_call in (700, 2000, 9000, 14_000):
        remaining_calls = iter(range(failing_call, -1, -1))

        def compute_distance(x, y, remaining_calls=remaining_calls):
            return abs(x[0] - y[0]) + 0 // next(remaining_calls)

        with pytest.raises(ZeroDivisionError):
            px.nearest(X, None, px.Custom(compute_distance, is_metric=True))
