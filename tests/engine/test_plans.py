"""Every measure gives bit-identical results under every index and option that supports it."""

import numpy as np
import pytest
from oracles import Expected, assert_same, select_nearest, select_within
from plans import INDEX_NAMES, Algorithm
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype

import proxim as px
from proxim._engine.cpu import HAS_INT8_KERNELS
from proxim._kernels.interface import Trait
from proxim._pairwise.problem import Problem

ROW_COUNT, FEATURE_COUNT = 150, 5
NONE, PARALLEL = Algorithm(0), Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y
pytestmark = pytest.mark.kernels


def make_sample(case, rng, dtype):
    """Return X, Y and the measure fitted to Y. Some rows are duplicates, which causes ties."""
    X, Y = (case.make_rows(rng, ROW_COUNT, FEATURE_COUNT, dtype) for _ in "XY")
    Y[100:110] = X[:10] = Y[:10]
    return X, Y, case.fit(Y)


def run_with_algorithms(plans, forced, call):
    """Return the result of `call` with `forced` algorithms, and the algorithms that it used."""
    plans.force_algorithms(forced)
    return call(), plans.pop_used_algorithms()


def get_traits(measure, Y):
    return Problem.from_query_and_reference(measure, Y, None).y.compiled_measure.kernel_spec.traits


@parametrize_cases(CASES)
@parametrize_dtype
def test_matrices_are_identical_under_every_plan(case, dtype, rng, plans):
    X, Y, measure = make_sample(case, rng, dtype)
    baseline, used = run_with_algorithms(plans, NONE, lambda: px.pairwise(X, Y, measure))
    assert used == NONE
    Expected(measure, X[:3], Y[:12]).check_values(baseline[:3, :12])
    is_symmetric = "symmetry" in measure.axioms
    square = px.pairwise(Y, Y.copy(), measure)
    for forced in (
        Algorithm.PREPACKED,
        Algorithm.PARALLEL_ON_X,
        Algorithm.PARALLEL_ON_Y,
        PARALLEL | Algorithm.PREPACKED,
        Algorithm.TRANSPOSED,
    ):
        actual, used = run_with_algorithms(
            plans, forced, lambda: px.pairwise(X, Y, measure, workers=3)
        )
        assert used == (forced if is_symmetric else forced & ~Algorithm.TRANSPOSED)
        assert_same(actual, baseline)
    for forced in (
        Algorithm.MIRRORED,
        Algorithm.MIRRORED | Algorithm.PARALLEL_ON_X | Algorithm.PREPACKED,
    ):
        actual, used = run_with_algorithms(
            plans, forced, lambda: px.pairwise(Y, None, measure, workers=3)
        )
        assert used == (forced if is_symmetric else forced & ~Algorithm.MIRRORED)
        assert_same(actual, square)
    for forced in (NONE, Algorithm.PARALLEL_ON_X):
        actual, used = run_with_algorithms(
            plans, forced, lambda: px.paired(X, Y, measure, workers=3)
        )
        assert used == forced
        assert_same(actual, baseline.diagonal())


@parametrize_dtype
def test_unpacked_sum_matches_baseline(dtype, rng, plans):
    unpacked_names = set()
    for case in CASES:
        X, Y = (case.make_rows(rng, row_count, 137, dtype) for row_count in (ROW_COUNT, ROW_COUNT))
        measure = case.fit(Y)
        baseline = run_with_algorithms(plans, NONE, lambda: px.pairwise(X, Y, measure))[0]  # noqa: B023
        plans.force_algorithms(Algorithm.UNPACKED_SUM)
        for row_count in (1, 2, 3):
            assert_same(px.pairwise(X[:row_count], Y, measure), baseline[:row_count])
            assert_same(
                px.nearest(X[:row_count], Y, measure, k=3),
                select_nearest(baseline[:row_count], measure, 3),
            )
        assert_same(px.paired(X, Y, measure), baseline.diagonal())
        if plans.pop_used_algorithms() == Algorithm.UNPACKED_SUM:
            unpacked_names.add(case.info.name)
    assert unpacked_names >= {"euclidean", "manhattan", "inner_product"}


@parametrize_cases(CASES)
@parametrize_dtype
def test_searches_are_identical_under_every_plan(case, dtype, rng, plans):
    X, Y, measure = make_sample(case, rng, dtype)
    matrix, traits = px.pairwise(X, Y, measure), get_traits(measure, Y)
    threshold = np.nan_to_num(select_nearest(matrix, measure, 3)[0][20, 2])
    indexes = [Algorithm[name.upper()] for name in INDEX_NAMES]
    index_flags = Algorithm(sum(indexes)) | Algorithm.SORTED_QUERIES | Algorithm.PACKET_QUERY
    supported = ~index_flags
    if traits & (Trait.RANKS_BY_DIFFERENCES | Trait.RANKS_BY_DISTANCE):
        supported |= Algorithm.KD_TREE | Algorithm.SORTED_QUERIES
    if traits & Trait.RANKS_BY_DISTANCE:
        supported |= Algorithm.PACKET_QUERY
    if traits & (Trait.RANKS_BY_DISTANCE | Trait.INNER_PRODUCT) and HAS_INT8_KERNELS:
        supported |= Algorithm.SCALAR_QUANTIZER
    kd_tree_variants = (
        Algorithm.KD_TREE | Algorithm.SORTED_QUERIES,
        Algorithm.KD_TREE | Algorithm.PACKET_QUERY,
    )
    for forced in (NONE, Algorithm.PREPACKED, PARALLEL, *indexes, *kd_tree_variants):
        actual, used = run_with_algorithms(
            plans, forced, lambda: px.nearest(X, Y, measure, k=3, workers=3)
        )
        assert forced & supported in used and (used == forced or forced & index_flags)
        assert_same(actual, select_nearest(matrix, measure, 3))
        actual = px.within(X, Y, measure, threshold=threshold, workers=3)
        assert forced & supported in plans.pop_used_algorithms()
        assert_same(actual, select_within(matrix, measure, threshold))
        assert_same(px.Index(Y, measure).nearest(X, k=3), select_nearest(matrix, measure, 3))
    actual, used = run_with_algorithms(
        plans, Algorithm.BATCHED_TOP_K, lambda: px.nearest(X, Y[:40], measure, k=3)
    )
    assert used == Algorithm.BATCHED_TOP_K
    assert_same(actual, select_nearest(matrix[:, :40], measure, 3))


@parametrize_cases(REGISTRY)
def test_aggregates_match_matrix_under_every_plan(case, rng, plans):
    X, Y, measure = make_sample(case, rng, "f8")
    matrix, labels = px.pairwise(X, Y, measure), np.arange(ROW_COUNT) % 4
    for forced in (NONE, Algorithm.PREPACKED, Algorithm.PARALLEL_ON_X, PARALLEL):
        plans.force_algorithms(forced)
        for how, aggregate in (("min", np.nanmin), ("max", np.nanmax), ("average", np.nanmean)):
            actual = px.point_to_set(X, Y, measure, how=how, labels=labels, workers=3)
            assert plans.pop_used_algorithms() == forced
            expected = [aggregate(matrix[:, label::4], axis=1) for label in range(4)]
            np.testing.assert_allclose(actual.T, expected, rtol=1e-13, atol=1e-13)
