"""K-d trees of several levels return the result of a scan, for queries apart from the reference."""

import numpy as np
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from scipy.cluster.hierarchy import linkage

import proxim as px

PACKETS = Algorithm.KD_TREE | Algorithm.SORTED_QUERIES | Algorithm.PACKET_QUERY
ROW_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(-20, 21, shape) / 8,
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
}
MEASURE_FACTORIES = {
    "plain": lambda count: px.Euclidean(),
    "scaled": lambda count: px.StandardizedEuclidean(np.logspace(-1, 1, count)),
    "periodic": lambda count: px.Euclidean(periods=np.full(count, 4.0)),
}


@pytest.mark.parametrize("make_rows", ROW_GENERATORS.values(), ids=ROW_GENERATORS)
@pytest.mark.parametrize("make_measure", MEASURE_FACTORIES.values(), ids=MEASURE_FACTORIES)
@pytest.mark.parametrize("feature_count", [1, 2, 3, 5])
def test_packets_match_matrix(feature_count, make_measure, make_rows, rng, plans):
    X, Y = (make_rows(rng, (row_count, feature_count)) for row_count in (3001, 13_003))
    measure, checked_rows = make_measure(feature_count), np.arange(0, len(X), 150)
    matrix = px.pairwise(X[checked_rows], Y, measure)
    values, indices = select_nearest(matrix, measure, 9)
    threshold = np.quantile(values[:, -1], 0.25, method="lower")
    plans.force_algorithms(PACKETS | Algorithm.PARALLEL_ON_X)
    for k, workers in ((1, 1), (8, 2), (9, 1)):
        actual = px.nearest(X, Y, measure, k=k, workers=workers)
        assert_same(tuple(part[checked_rows] for part in actual), (values[:, :k], indices[:, :k]))
    assert_same(
        px.within(X[checked_rows], Y, measure, threshold=threshold),
        select_within(matrix, measure, threshold),
    )


@pytest.mark.parametrize("complete_count", [0, 5])
@pytest.mark.parametrize("feature_count", [3, 40])
def test_index_serves_mostly_incomplete_queries(feature_count, complete_count, rng, plans):
    rows = rng.normal(size=(8500, 3)) @ rng.normal(size=(3, feature_count))
    X, Y = rows[:500], rows[500:]
    X[complete_count:, 0] = Y[::400, 1] = np.nan
    measure = px.Manhattan(missing="skip")
    index, expected = px.Index(Y, measure), select_nearest(px.pairwise(X, Y, measure), measure, 3)
    plans.pop_used_algorithms()
    assert_same(index.nearest(X, 3), expected)
    tree = Algorithm.KD_TREE if feature_count == 3 else Algorithm.METRIC_TREE
    assert tree in plans.pop_used_algorithms()


@pytest.mark.parametrize("make_rows", ROW_GENERATORS.values(), ids=ROW_GENERATORS)
def test_single_linkage_matches_scipy(make_rows, rng, plans):
    X = make_rows(rng, (2500, 2)) + 30 * rng.integers(0, 3, (2500, 2))
    actual = px.cluster.linkage(X, how="single")
    assert Algorithm.KD_TREE in plans.pop_used_algorithms()
    np.testing.assert_allclose(actual[:, 2], linkage(X, "single")[:, 2], rtol=1e-12)
    assert_same(actual, px.cluster.linkage(px.pairwise(X), "precomputed", how="single"))


@pytest.mark.parametrize("make_rows", ROW_GENERATORS.values(), ids=ROW_GENERATORS)
def test_hausdorff_of_unequal_sets_matches_matrix(make_rows, rng):
    A, B = make_rows(rng, (9000, 3)), make_rows(rng, (300, 3))
    for offset in (0, 3):  # With the offset, the smaller set has the worst row.
        B[::50] += offset
        matrix = px.pairwise(A, B)
        expected = max(matrix.min(axis=0).max(), matrix.min(axis=1).max())
        assert px.set_to_set(A, B, how="hausdorff") == expected
        assert px.set_to_set(B, A, how="hausdorff") == expected


@pytest.mark.parametrize("label", "AB")
@pytest.mark.parametrize("bad_value", [np.nan, np.inf])
@pytest.mark.parametrize("bad_rows", [[101], list(range(101, 400))], ids=["one", "many"])
def test_hausdorff_reports_first_bad_value(bad_rows, bad_value, label, rng):
    sets = {"A": rng.normal(size=(400, 3)), "B": rng.normal(size=(9000, 3))}
    sets[label][bad_rows, 1] = bad_value
    with pytest.raises(ValueError, match=rf"(?s)(?=.*\b{label}\b).*\b101\b"):
        px.set_to_set(sets["A"], sets["B"], how="hausdorff")
