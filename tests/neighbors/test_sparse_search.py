"""Compares the inverted index, the bit-sliced index and mirrored searches with brute force."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype
from sparse_samples import (
    BRUTE_FORCE,
    INVERTED_INDEX_PLAN,
    SPARSE_BIT_COUNT,
    SPARSE_FEATURE_COUNT,
    make_term_counts,
)

import proxim as px
from proxim.measures._registry import as_measure

pytestmark = pytest.mark.kernels


def check_searches(X, measure, algorithms, plans):
    """Compare searches under `algorithms` with brute force, at thresholds equal to a value."""
    plans.force_algorithms(BRUTE_FORCE)
    matrix = px.pairwise(X, X, measure)
    ordered = np.sort(matrix[np.isfinite(matrix)] * measure._sign) * measure._sign
    plans.force_algorithms(algorithms)
    index = px.Index(X, measure)
    for k in (1, 4, 60):
        assert_same(
            index.nearest(k=k, workers=2), select_nearest(matrix, measure, k, skip_self=True)
        )
    for quantile in (0.001, 0.004, 0.02, 0.6):
        threshold = ordered[int(quantile * len(ordered))]
        assert_same(
            px.within(X, X, measure, threshold=threshold), select_within(matrix, measure, threshold)
        )
        assert_same(
            index.within(threshold=threshold), select_within(matrix, measure, threshold, True)
        )
    how, best = ("min", np.fmin) if measure._sign > 0 else ("max", np.fmax)
    assert_same(
        px.point_to_set(X[:50], X[50:], measure, how=how), best.reduce(matrix[:50, 50:], axis=1)
    )
    assert (
        plans.pop_used_algorithms()
        & algorithms
        & (Algorithm.INVERTED_INDEX | Algorithm.BIT_SLICED_INDEX)
    )


SEARCH_MEASURE_NAMES = [
    "cosine", "cosine_similarity", "inner_product", "tanimoto_similarity", "tanimoto_distance",
    "euclidean", "sqeuclidean", "angular", "manhattan", "correlation",
]  # fmt: skip


@pytest.mark.parametrize("name", SEARCH_MEASURE_NAMES)
@pytest.mark.parametrize("kind", ["counts", "signed", "unit", "f32", "extreme", "weighted"])
def test_inverted_index_matches_brute_force(name, kind, rng, plans):
    rows = make_term_counts(rng, 400).astype("f4" if kind == "f32" else "f8")
    if kind == "signed":
        rows *= rng.normal(size=rows.shape)
    if kind == "unit":
        rows = rows[rows.any(axis=1)]
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    if kind == "extreme":
        rows[::40] *= 10.0 ** rng.integers(-120, 120, (10, 1))
    weights = rng.integers(name == "correlation", 5, rows.shape[1]) if kind == "weighted" else None
    check_searches(
        sp.csr_array(rows), type(as_measure(name))(weights=weights), INVERTED_INDEX_PLAN, plans
    )


@pytest.mark.parametrize("name", ["cosine_similarity", "tanimoto_similarity"])
@pytest.mark.parametrize(
    ("row_count", "feature_count", "nonzeros_per_row"),
    [(17_000, 100, 8), (150, 4090, 1e6), (150, 4200, 1e6), (60, 11_000, 1e6)],
)
def test_inverted_index_at_16_bit_accumulator_limits(
    name, row_count, feature_count, nonzeros_per_row, rng, plans
):
    """Cross the limits: 8,192 rows and 4,096 features per scan, and 8,192 scored features."""
    X, measure = (
        sp.csr_array(
            make_term_counts(rng, row_count, feature_count, nonzeros_per_row).astype(float)
        ),
        as_measure(name),
    )
    plans.force_algorithms(BRUTE_FORCE)
    matrix = px.pairwise(X[-30:], X, measure)
    plans.force_algorithms(INVERTED_INDEX_PLAN)
    expected = select_nearest(matrix, measure, 4)
    assert_same(px.nearest(X[-30:], X, measure, k=4), expected)
    threshold = np.nanmin(expected[0])
    assert_same(
        px.within(X[-30:], X, measure, threshold=threshold),
        select_within(matrix, measure, threshold),
    )


@pytest.mark.parametrize("name", ["cosine", "inner_product", "manhattan", "euclidean"])
def test_matrix_of_many_chunks_matches_brute_force(name, rng, plans):
    rows = make_term_counts(rng, 2000, SPARSE_FEATURE_COUNT)
    rows = sp.csr_array(rows * rng.normal(size=rows.shape))
    X, Y = rows[:300], rows[300:]
    plans.force_algorithms(BRUTE_FORCE)
    expected = px.pairwise(X, Y, name)
    plans.force_algorithms(Algorithm.INVERTED_INDEX)
    assert_same(px.pairwise(X, Y, name, workers=1), expected)


BIT_MEASURES = [
    *(case.info.measure(**case.parameters) for case in CASES if case.info.domain == "binary"),
    px.TanimotoSimilarity(), px.Cosine(), px.InnerProduct(), px.Euclidean(), px.Hamming(),
    px.HammingCount(), px.MatchingSimilarity(), px.TverskySimilarity(1, 0),
]  # fmt: skip


@pytest.mark.parametrize("measure", BIT_MEASURES, ids=repr)
def test_inverted_index_on_binary_rows(measure, rng, plans):
    rows = make_term_counts(rng, 300, SPARSE_BIT_COUNT) > 0
    assert_same(px.pairwise(sp.csr_array(rows), None, measure), px.pairwise(rows, None, measure))
    check_searches(sp.csr_array(rows), measure, INVERTED_INDEX_PLAN, plans)


@pytest.mark.parametrize(
    "measure", [measure for measure in BIT_MEASURES if not isinstance(measure, px.Yule)], ids=repr
)
@pytest.mark.parametrize(
    ("row_count", "feature_count", "nonzeros_per_row"), [(1100, 333, 25), (200, 70, 900)]
)
def test_bit_sliced_index_matches_brute_force(
    measure, row_count, feature_count, nonzeros_per_row, rng, plans
):
    rows = make_term_counts(rng, row_count, feature_count, nonzeros_per_row) > 0
    rows[5], rows[6] = False, True
    check_searches(
        px.Bits.pack(rows),
        measure,
        Algorithm.BIT_SLICED_INDEX | Algorithm.PARALLEL_ON_X | Algorithm.MIRRORED,
        plans,
    )


def test_bit_sliced_index_is_chosen_only_for_sparse_fingerprints(rng, plans):
    for density, is_index_used in ((0.02, True), (0.4, False)):
        rows = (rng.random((4100, 512)) < density).astype(np.uint8)
        expected = px.nearest(rows[:2].astype(float), rows, "tanimoto_similarity", k=3)
        for reference in (rows, px.Bits.pack(rows), sp.csr_array(rows)):
            plans.pop_used_algorithms()
            assert_same(px.Index(reference, "tanimoto_similarity").nearest(rows[:2], 3), expected)
            assert bool(plans.pop_used_algorithms() & Algorithm.BIT_SLICED_INDEX) == is_index_used


@parametrize_cases(REGISTRY)
@pytest.mark.parametrize(
    "algorithms",
    [Algorithm.MIRRORED, Algorithm.MIRRORED | Algorithm.PARALLEL_ON_X | Algorithm.PREPACKED],
)
def test_mirrored_self_search_matches_full_matrix(case, algorithms, rng, plans):
    X = case.make_rows(rng, 130, 5)
    X[100:110] = X[:10]
    measure = case.fit(X)
    matrix = px.pairwise(X, X, measure)
    threshold = np.nanquantile(matrix, 0.5 - 0.4 * measure._sign, method="lower")
    plans.force_algorithms(algorithms)
    actual = px.within(X, None, measure, threshold=threshold, workers=2)
    assert bool(plans.pop_used_algorithms() & Algorithm.MIRRORED) == ("symmetry" in measure.axioms)
    assert_same(actual, select_within(matrix, measure, threshold, skip_self=True))
    for k, workers in ((1, 1), (7, 3), (129, 2)):
        actual = px.nearest(X, None, measure, k=k, workers=workers)
        assert bool(plans.pop_used_algorithms() & Algorithm.MIRRORED) == (
            "symmetry" in measure.axioms
        )
        assert_same(actual, select_nearest(matrix, measure, k, skip_self=True))


@pytest.mark.parametrize("name", ["manhattan", "correlation", "inner_product", "cosine"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@parametrize_dtype
def test_many_blocks_with_ties(name, convert, dtype, rng, plans):
    X, measure = (
        convert(make_term_counts(rng, 1700, SPARSE_FEATURE_COUNT, 3).astype(dtype)),
        as_measure(name),
    )
    plans.force_algorithms(BRUTE_FORCE)
    matrix = px.pairwise(X, X, measure)
    plans.force_algorithms(INVERTED_INDEX_PLAN)
    assert_same(px.pairwise(X, X, measure), matrix)
    assert_same(px.pairwise(X, None, measure, condensed=True), matrix[np.triu_indices(1700, 1)])
    expected = select_nearest(matrix, measure, 5, skip_self=True)
    for workers in (1, 4):
        assert_same(px.nearest(X, None, measure, k=5, workers=workers), expected)


def test_only_expensive_self_searches_are_mirrored(rng, plans):
    X = rng.random((2000, 200))
    for rows, name, is_mirrored in (
        (X, "canberra", True),
        (X[:300, :3], "manhattan", False),
        (sp.csr_array(X * (X < 0.05)), "chebyshev", True),
        (sp.csr_array(X * (X < 0.5)), "cosine", False),
    ):
        px.nearest(rows, None, name, workers=1)
        assert bool(plans.pop_used_algorithms() & Algorithm.MIRRORED) == is_mirrored
