"""A pruned search returns exactly the result of sorting the full matrix."""

import numpy as np
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm
from samples import parametrize_dtype

import proxim as px
from engine.cases import DATA_STYLES, make_clustered_rows
from proxim._engine.cpu import HAS_INT8_KERNELS
from proxim._sets.hausdorff import MIN_SAMPLED_SIZE

QUERY_COUNT = 16


def make_weights(rng, feature_count):
    return np.append(0, 10 ** rng.uniform(-2, 2, feature_count - 1))


KD_TREE_MEASURES = {
    "euclidean": lambda Y, rng: px.Euclidean(),
    "weighted manhattan": lambda Y, rng: px.Manhattan(weights=make_weights(rng, 3)),
    "chebyshev": lambda Y, rng: px.Chebyshev(),
    "squares": lambda Y, rng: px.SqEuclidean(weights=make_weights(rng, 3)),
    "any power": lambda Y, rng: px.Minkowski(rng.choice([0.5, 1.5, 3, 6])),
    "standardized": lambda Y, rng: px.StandardizedEuclidean(np.logspace(0, 1, 3)),
}
QUANTIZER_MEASURES = {
    "euclidean": lambda Y, rng: px.Euclidean(),
    "weighted squares": lambda Y, rng: px.SqEuclidean(weights=make_weights(rng, 29)),
    "standardized": lambda Y, rng: px.StandardizedEuclidean(np.logspace(0, 1, 29)),
    "mahalanobis": lambda Y, rng: px.Mahalanobis(np.eye(29) + 0.3, mean=Y[1]),
    "weighted cosine": lambda Y, rng: px.Cosine(weights=make_weights(rng, 29)),
    "cosine similarity": lambda Y, rng: px.CosineSimilarity(),
    "correlation": lambda Y, rng: px.Correlation(),
    "inner product": lambda Y, rng: px.InnerProduct(),
    "weighted inner product": lambda Y, rng: px.InnerProduct(weights=make_weights(rng, 29)),
}


def check_index(measure, X, Y, plans, algorithm):
    """Compare Index searches with the matrix; return how many of them used `algorithm`."""
    matrix, index, pruned_count = px.pairwise(X, Y, measure), px.Index(Y, measure), 0
    values, indices = select_nearest(matrix, measure, 10)
    plans.pop_used_algorithms()
    for k in (1, 10):
        assert_same(index.nearest(X, k), (values[:, :k], indices[:, :k]))
        pruned_count += algorithm in plans.pop_used_algorithms()
    for threshold in np.nan_to_num(values[1, [0, 9]]):
        assert_same(index.within(X, threshold=threshold), select_within(matrix, measure, threshold))
        pruned_count += algorithm in plans.pop_used_algorithms()
    large_threshold = np.nan_to_num(matrix[0, 0])  # too many neighbors to prune
    assert_same(
        index.within(X[:3], threshold=large_threshold),
        select_within(matrix[:3], measure, large_threshold),
    )
    return pruned_count


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
@pytest.mark.kernels
def test_kd_tree_matches_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 3, style)
    plans.force_algorithms(Algorithm.KD_TREE)
    for make_measure in KD_TREE_MEASURES.values():
        pruned_count = check_index(
            make_measure(Y, rng), X[:QUERY_COUNT], Y, plans, Algorithm.KD_TREE
        )
        assert pruned_count == 4


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
@pytest.mark.kernels
def test_scalar_quantizer_matches_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 29, style)
    plans.force_algorithms(Algorithm.SCALAR_QUANTIZER)
    pruned_counts = {
        check_index(make_measure(Y, rng), X[:QUERY_COUNT], Y, plans, Algorithm.SCALAR_QUANTIZER)
        for make_measure in QUANTIZER_MEASURES.values()
    }
    assert 4 in pruned_counts or style in ("huge", "tiny")
    assert pruned_counts == {4} or style in ("huge", "large", "tiny")


def make_quantizer_worst_case(rng, dtype, feature_count):
    """Return rows whose quantized values are all extreme and whose residuals are aligned."""
    signs = np.repeat(rng.choice([-1.0, 1.0], (300, feature_count // 8 + 1)), 8, axis=1)[
        :, :feature_count
    ]
    magnitudes = 1 - rng.choice([0, 0.5, 1.5], signs.shape) / rng.choice([90, 127], (300, 1))
    return np.concatenate([signs * magnitudes, -signs * magnitudes]).astype(dtype)


@parametrize_dtype
@pytest.mark.parametrize("feature_count", [3, 8, 37, 1100])
@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
@pytest.mark.kernels
def test_scalar_quantizer_with_extreme_codes(feature_count, dtype, rng, plans):
    Y = make_quantizer_worst_case(rng, dtype, feature_count)
    X = np.concatenate([Y[:8], Y[8:16] * 0.01, np.sign(Y[16:24]) * 30])
    for measure in (px.Euclidean(), px.Cosine(), px.InnerProduct()):
        matrix = px.pairwise(X, Y, measure)
        plans.force_algorithms(Algorithm.SCALAR_QUANTIZER)
        assert_same(px.nearest(X, Y, measure, k=2), select_nearest(matrix, measure, 2))
        for row, threshold in enumerate(select_nearest(matrix, measure, 2)[0][:, 1]):
            actual = px.within(X[[row]], Y, measure, threshold=threshold)
            assert_same(actual, select_within(matrix[[row]], measure, threshold))
        assert Algorithm.SCALAR_QUANTIZER in plans.pop_used_algorithms()


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
@pytest.mark.kernels
def test_pca_filter_matches_matrix(style, dtype, rng, plans):
    Y, X = make_clustered_rows(rng, dtype, 70, style)
    decay = np.maximum(0.85 ** np.arange(70), 0 if style == "ties" else 1e-3).astype(dtype)
    Y, X = Y * decay, np.concatenate([X[:4] * decay, X[4:6] * decay[::-1], Y[5:7]])
    plans.force_algorithms(
        Algorithm.SCALAR_QUANTIZER | Algorithm.PCA_FILTER | Algorithm.PARALLEL_ON_Y
    )
    pruned_counts = {
        check_index(measure, X, Y, plans, Algorithm.PCA_FILTER)
        for measure in (px.Euclidean(), px.Cosine(weights=make_weights(rng, 70)), px.InnerProduct())
    }
    assert pruned_counts == {4} or style != "plain"


@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
def test_index_builds_pca_filter_only_for_low_rank_data(rng, plans):
    isotropic = rng.standard_normal((30_000, 128), "f4")
    for Y, algorithm in (
        (isotropic, Algorithm.SCALAR_QUANTIZER),
        (
            isotropic / np.arange(1, 129, dtype="f4"),
            Algorithm.SCALAR_QUANTIZER | Algorithm.PCA_FILTER,
        ),
    ):
        index = px.Index(Y)
        plans.pop_used_algorithms()
        actual = index.nearest(Y[:2] * 0.9, 5)
        assert (
            plans.pop_used_algorithms() & (Algorithm.SCALAR_QUANTIZER | Algorithm.PCA_FILTER)
            == algorithm
        )
        assert_same(actual, select_nearest(px.pairwise(Y[:2] * 0.9, Y), index.measure, 5))


PRUNING_CASES = [
    pytest.param(2, Algorithm.KD_TREE, id="kd_tree"),
    pytest.param(
        40,
        Algorithm.SCALAR_QUANTIZER,
        id="scalar_quantizer",
        marks=pytest.mark.skipif(not HAS_INT8_KERNELS, reason="needs int8 kernels"),
    ),
]


@parametrize_dtype
@pytest.mark.parametrize(("feature_count", "algorithm"), PRUNING_CASES)
@pytest.mark.parametrize("style", ["duplicates", "ties", "outliers", "offset"])
@pytest.mark.kernels
def test_searches_without_an_index(feature_count, algorithm, style, dtype, rng, plans):
    Y = make_clustered_rows(rng, dtype, feature_count, style)[0]
    Y = np.concatenate([Y, Y[:, ::-1]]) if feature_count == 2 else Y
    measure, rows = px.Euclidean(), np.r_[0:20, len(Y) - 20 : len(Y)]
    matrix = px.pairwise(Y[rows], Y)
    matrix[np.arange(len(rows)), rows] = np.nan
    expected = select_nearest(matrix, measure, 5)
    actual = px.nearest(Y, k=5, workers=2)
    assert_same((actual.values[rows], actual.indices[rows]), expected)
    if style == "duplicates":  # These rows form tight groups, which a tree separates in any space.
        algorithm = Algorithm[plans.executed[-1].index_name.upper()]
    assert algorithm in plans.pop_used_algorithms()
    threshold = np.median(expected[0][:, 2])
    actual = px.within(Y, threshold=threshold, workers=2)
    entry_indices = np.concatenate([np.arange(*actual.indptr[row : row + 2]) for row in rows])
    assert_same(
        (actual.indices[entry_indices], actual.values[entry_indices]),
        select_within(matrix, measure, threshold)[1:],
    )
    assert algorithm in plans.pop_used_algorithms()


@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
@pytest.mark.parametrize("dense_row_count", [0, 100, 500])
def test_mirrored_scalar_quantizer_computes_each_pair_once(dense_row_count, rng, plans):
    """Rows in the dense cluster have so many neighbors that they fall back to brute force."""
    Y = rng.normal(size=(600, 30))
    Y[rng.permutation(len(Y))[:dense_row_count]] *= 0.01
    measure, matrix = px.Euclidean(), px.pairwise(Y)
    np.fill_diagonal(matrix, np.nan)
    plans.force_algorithms(
        Algorithm.SCALAR_QUANTIZER | Algorithm.MIRRORED | Algorithm.PARALLEL_ON_X
    )
    assert_same(px.within(Y, threshold=4.5, workers=2), select_within(matrix, measure, 4.5))
    assert Algorithm.SCALAR_QUANTIZER | Algorithm.MIRRORED in plans.pop_used_algorithms()


@pytest.mark.parametrize(("feature_count", "algorithm"), PRUNING_CASES)
@pytest.mark.kernels
def test_missing_and_invalid_values(feature_count, algorithm, rng, plans):
    Y, X = make_clustered_rows(rng, "f8", feature_count, "plain")
    X = X[:QUERY_COUNT]
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="X at row 3, column 1"):
        px.Index(Y).nearest(X)
    Y[::50, 0] = np.nan
    with pytest.raises(ValueError, match="at row 0, column 0"):
        px.nearest(Y)
    for missing in ("skip", "mean", "conditional"):
        pruned_count = check_index(px.Euclidean.fit(Y, missing=missing), X, Y, plans, algorithm)
        assert pruned_count or (missing == "skip" and algorithm == Algorithm.SCALAR_QUANTIZER)


@pytest.mark.parametrize(("feature_count", "algorithm"), PRUNING_CASES)
@pytest.mark.kernels
def test_index_accepts_queries_of_any_dtype(feature_count, algorithm, rng, plans):
    Y, X = (np.round(rows * 20) for rows in make_clustered_rows(rng, "f4", feature_count, "plain"))
    index = px.Index(Y)
    for dtype in ("f4", "f8", "i8", "i2", "f4"):
        queries = np.asfortranarray(X[:QUERY_COUNT], dtype)
        assert_same(
            index.nearest(queries, 3), select_nearest(px.pairwise(queries, Y), index.measure, 3)
        )
        assert algorithm in plans.pop_used_algorithms()


@parametrize_dtype
@pytest.mark.parametrize("style", DATA_STYLES)
def test_hausdorff_matches_matrix(style, dtype, rng):
    for feature_count, measure in (
        (2, px.Euclidean()),
        (3, px.CosineSimilarity()),
        (9, px.Manhattan()),
    ):
        A, B = make_clustered_rows(rng, dtype, feature_count, style)
        A, sign = A[-(MIN_SAMPLED_SIZE + 64) :], 1 if measure.kind == "dissimilarity" else -1
        matrix = sign * px.pairwise(A, B, measure)
        nearest_values = np.concatenate([np.fmin.reduce(matrix, axis) for axis in (0, 1)])
        assert px.set_to_set(A, B, measure, how="hausdorff") == sign * np.fmax.reduce(
            nearest_values
        )
        assert px.set_to_set(B, A, measure, how="hausdorff") == sign * np.fmax.reduce(
            nearest_values
        )


@pytest.mark.parametrize(
    ("feature_count", "algorithm"), [*PRUNING_CASES, pytest.param(14, None, id="neither")]
)
def test_chamfer_matches_nearest_values(feature_count, algorithm, rng, plans):
    A, B = rng.normal(size=(2, 14_000 if algorithm is None else 4000, feature_count)).astype("f4")
    nearest_values = [px.pairwise(X, Y).min(axis=1) for X, Y in ((A[:500], B), (B[:500], A))]
    forward, backward = (px.nearest(X, Y).values[:, 0].astype(float) for X, Y in ((A, B), (B, A)))
    assert_same(
        (forward[:500], backward[:500]), tuple(side.astype(float) for side in nearest_values)
    )
    plans.pop_used_algorithms()
    assert px.set_to_set(A, B, how="chamfer") == np.float32(forward.mean() + backward.mean())
    assert plans.pop_used_algorithms() & (Algorithm.KD_TREE | Algorithm.SCALAR_QUANTIZER) == (
        algorithm or 0
    )
