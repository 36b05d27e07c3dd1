"""Narrow codes, early refinement and the symmetric filter give the result of the matrix."""

import numpy as np
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import parametrize_dtype

import proxim as px
from engine.cases import DATA_STYLES, make_clustered_rows
from proxim._engine.cpu import HAS_INT8_KERNELS

pytestmark = [
    pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels"),
    pytest.mark.kernels,
]
NONE, SYMMETRIC = Algorithm(0), Algorithm.SYMMETRIC_FILTER
NARROW = Algorithm.NARROW_CODES if px.get_config()["simd"] in ("avx2", "avx512") else NONE


def force_variants(plans, variants):
    plans.force_algorithms(Algorithm.SCALAR_QUANTIZER | variants)


def count_scanned_jobs(plans):
    return sum(not plan.is_pruning for plan in plans.executed)


def select_self_neighbors(Y, measure, k, rows=slice(None)):
    matrix = px.pairwise(Y[rows], Y, measure)
    matrix[np.arange(len(matrix)), np.arange(len(Y))[rows]] = np.nan
    return select_nearest(matrix, measure, k)


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
@pytest.mark.skipif(not NARROW, reason="this SIMD target has no narrow codes")
def test_narrow_codes_match_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 29, style)
    for measure in (px.Euclidean(), px.Cosine(), px.InnerProduct()):
        matrix = px.pairwise(X[:13], Y, measure)
        expected = select_nearest(matrix, measure, 10)
        threshold = np.nan_to_num(expected[0][1, 9])
        force_variants(plans, NARROW)
        assert_same(px.nearest(X[:13], Y, measure, k=10), expected)
        assert_same(
            px.within(X[:13], Y, measure, threshold=threshold),
            select_within(matrix, measure, threshold),
        )
        assert NARROW in plans.pop_used_algorithms() or style in ("huge", "large", "tiny")


@parametrize_dtype
@pytest.mark.parametrize("nonzero_count", [1, 2, 4, 8, 128, 300])
@pytest.mark.skipif(not NARROW, reason="this SIMD target has no narrow codes")
def test_narrow_products_do_not_overflow(nonzero_count, dtype, rng, plans):
    """Parallel and opposite rows reach the limits of a byte, a product and the sum of a block."""
    rows = np.zeros((200, 300))
    rows[:, :nonzero_count] = rng.choice([0, 1, 1, 1, -1], (200, nonzero_count))
    rows[:8, :nonzero_count] = 1
    rows = np.array([np.roll(row, 2 * i) for i, row in enumerate(rows)])
    rows *= rng.uniform(1, 1.01, rows.shape)
    rows += 1e-3 * rng.normal(size=rows.shape)
    Y = np.concatenate([rows, -rows])[rng.permutation(400)].astype(dtype)
    for measure in (px.Euclidean(), px.InnerProduct()):
        expected = select_nearest(px.pairwise(Y * 0.99, Y, measure), measure, 1)
        force_variants(plans, NARROW)
        assert_same(px.nearest(Y * 0.99, Y, measure), expected)
        assert plans.executed[0].variants == ("narrow_codes",)


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
def test_symmetric_filter_matches_matrix(style, dtype, rng, plans):
    Y = make_clustered_rows(rng, dtype, 29, style)[0][:700]
    for measure, k, variants in (
        (px.Euclidean(), 3, SYMMETRIC | Algorithm.PARALLEL_ON_X),
        (px.Cosine(), 1, SYMMETRIC | NARROW),
        (px.SqEuclidean(weights=np.arange(29)), 2, SYMMETRIC | NARROW),
    ):
        expected = select_self_neighbors(Y, measure, k)
        force_variants(plans, variants)
        assert_same(px.nearest(Y, None, measure, k=k, workers=2), expected)
        assert variants in plans.pop_used_algorithms() or style in ("huge", "large", "tiny")


@pytest.mark.parametrize("row_count", [40, 96, 97, 190, 241])
def test_symmetric_filter_visits_every_pair_of_blocks_once(row_count, rng, plans):
    Y, measure = rng.normal(size=(row_count, 20)), px.Euclidean()
    expected = select_self_neighbors(Y, measure, 30)
    force_variants(plans, SYMMETRIC | Algorithm.PARALLEL_ON_X)
    assert_same(px.nearest(Y, k=30, workers=3), expected)
    assert [plan.variants for plan in plans.executed] == [("symmetric_filter",)]


def test_symmetric_filter_with_incomplete_rows(rng, plans):
    Y, measure = rng.normal(size=(500, 20)), px.Euclidean(missing="skip")
    Y[::70, 3] = np.nan
    expected = select_self_neighbors(Y, measure, 4)
    force_variants(plans, SYMMETRIC | NARROW)
    assert_same(px.nearest(Y, None, measure, k=4), expected)
    assert SYMMETRIC in plans.pop_used_algorithms()


@pytest.mark.parametrize("variants", [NONE, SYMMETRIC], ids=["ordinary", "symmetric"])
def test_long_candidate_lists_are_refined_without_fallback(variants, rng, plans):
    """The codes cannot resolve a cluster, whose 60 rows exceed a list of the symmetric filter."""
    Y = np.repeat(rng.normal(size=(100, 24)), 60, axis=0)[rng.permutation(6000)]
    Y, rows = (Y + 1e-3 * rng.normal(size=Y.shape)).astype("f4"), slice(None, None, 50)
    expected = select_self_neighbors(Y, px.Euclidean(), 3, rows)
    force_variants(plans, variants | NARROW)
    actual = px.nearest(Y, k=3)
    assert_same((actual.values[rows], actual.indices[rows]), expected)
    assert count_scanned_jobs(plans) == 0


@pytest.mark.parametrize(
    "measure", [px.Cosine(), px.to_similarity(px.Euclidean(), how="reciprocal")], ids=repr
)
@pytest.mark.parametrize("k", [1, 60])
def test_early_refinement_needs_no_fallback(measure, k, rng, plans):
    X, Y = np.split(rng.standard_normal((12_020, 200), "f4"), [20])
    expected = select_nearest(px.pairwise(X, Y, measure), measure, k)
    force_variants(plans, NARROW if k == 1 else NONE)
    assert_same(px.nearest(X, Y, measure, k=k), expected)
    assert count_scanned_jobs(plans) == 0


def test_planner_selects_symmetric_filter_by_sample(rng, plans):
    isotropic = rng.standard_normal((5000, 64), "f4")
    centers = 100 * rng.standard_normal((80, 64), "f4")
    px.nearest(isotropic, k=3)
    assert SYMMETRIC | NARROW in plans.pop_used_algorithms()
    px.nearest(isotropic + centers[np.arange(5000) % 80], k=3)
    assert SYMMETRIC not in plans.pop_used_algorithms()


def test_index_with_narrow_codes_serves_any_query_count(rng, plans):
    X, Y = np.split(rng.standard_normal((20_040, 64), "f4"), [40])
    index = px.Index(Y)
    for query_count, variants in ((1, NONE), (3, NONE), (40, NARROW)):
        for dtype in ("f4", "f8"):
            queries = X[:query_count].astype(dtype)
            matrix = px.pairwise(queries, Y)
            plans.pop_used_algorithms()
            assert_same(index.nearest(queries, 5), select_nearest(matrix, index.measure, 5))
            assert plans.pop_used_algorithms() & Algorithm.NARROW_CODES == variants


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_pca_filter_matches_matrix_where_many_rows_pass(dtype, rng, plans):
    """Only float32 rows are large enough for the row-major codes that the filter gathers."""
    rows = rng.normal(size=(5007, 100)) * np.arange(1, 101) ** -0.6
    X, Y = np.split(rows.astype(dtype), [4])
    for measure in (px.Euclidean(), px.Cosine(), px.InnerProduct()):
        expected = select_nearest(px.pairwise(X, Y, measure), measure, 20)
        force_variants(plans, Algorithm.PCA_FILTER | NARROW)
        assert_same(px.Index(Y, measure).nearest(X, 20), expected)
        assert Algorithm.PCA_FILTER in plans.pop_used_algorithms()
