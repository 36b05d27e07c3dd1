"""Tests numerical edge cases, both as small inputs and embedded in large matrices."""

import math

import numpy as np
import pytest
from oracles import TOLERANCE, assert_same

import proxim as px

pytestmark = pytest.mark.kernels

TIMESTAMP = 1.7e9
parametrize_embedding = pytest.mark.parametrize(
    "shape", [None, (500, 300)], ids=["alone", "embedded"]
)


def embed_rows(rows, shape, rng):
    """Return a random matrix of `shape` that contains `rows` zero-padded, and their indices."""
    rows = np.asanyarray(rows)
    if shape is None:
        return rows, np.arange(len(rows))
    matrix = rng.integers(0, 2, shape).astype(rows.dtype).view(type(rows))
    indices = np.linspace(7, shape[0] - 1, len(rows)).astype(int)
    matrix[indices] = 0
    matrix[indices, 127 : 127 + rows.shape[1]] = rows
    return matrix, indices


def compute_entry_point_values(measure, X, i, j):
    """Return the value for rows `i` and `j` of `X` from each entry point."""
    unbounded_threshold = math.inf if measure.kind == "dissimilarity" else -math.inf
    within_result = px.within(X[[i]], X, measure, threshold=unbounded_threshold)
    nearest_result = px.nearest(X[[i]], X, measure, k=len(X))
    labels = np.arange(len(X)) == j
    return [
        measure(X[i], X[j]),
        px.pairwise(X, None, measure)[i, j],
        px.pairwise(X[[i]], X, measure)[0, j],
        px.pairwise(X, None, measure, condensed=True)[i * (2 * len(X) - i - 1) // 2 + j - i - 1],
        px.paired(X, np.roll(X, i - j, axis=0), measure)[i],
        next(iter(within_result.values[within_result.indices == j]), math.nan),
        next(iter(nearest_result.values[nearest_result.indices == j]), math.nan),
        px.Index(X[[j]], measure).nearest(X).values[i, 0],
        px.point_to_set(X, X, measure, how="average", labels=labels)[i, 1],
        px.set_to_set(X[[i]], X[[j]], measure, how="hausdorff"),
    ]


PAIRS = {
    "cancellation": (px.Euclidean(), [[TIMESTAMP], [TIMESTAMP + 3]], 3),
    "float32 cancellation": (px.Euclidean(), np.float32([[4096], [4097]]), 1),
    "equal rows": (px.Euclidean(), [[0.1, 0.1, 0.3]] * 2, 0),
    "equal directions": (px.Cosine(), [[1.0, 2.0]] * 2, 0),
    "large p": (px.Minkowski(100), [[0, 0], [3000, 4000]], 4000.0000000000127),
    "overflow": (px.Euclidean(), [[3e200, 0], [0, 4e200]], 5e200),
    "small scale": (px.Cosine(), np.float32([[1e-7, 0], [1e-7, 1e-7]]), 1 - 0.5**0.5),
    "large scale": (px.Cosine(), np.float32([[1e20, 0], [1e20, 1e20]]), 1 - 0.5**0.5),
    "integer wraparound": (px.Euclidean(), np.uint8([[1], [4]]), 3),
    "symbols beyond float64 precision": (px.HammingCount(), [[2**53], [2**53 + 1]], 1),
}


@parametrize_embedding
@pytest.mark.parametrize("name", PAIRS)
def test_ill_conditioned_pairs_in_every_entry_point(name, shape, rng):
    measure, rows, expected = PAIRS[name]
    X, indices = embed_rows(rows, shape, rng)
    tolerance = TOLERANCE.get(X.dtype, 1e-12)
    assert compute_entry_point_values(measure, X, *indices) == pytest.approx(
        [expected] * 10, rel=tolerance, abs=0
    )


def test_hamming_distinguishes_large_integers():
    assert px.Hamming()(np.array([2**53]), np.array([2**53 + 1])) == 1


@parametrize_embedding
def test_jensen_shannon_of_nearly_equal_rows(shape, rng):
    X, indices = embed_rows([[0.4, 0.6], [0.4 + 1e-9, 0.6 - 1e-9]], shape, rng)
    assert compute_entry_point_values(px.JensenShannon(), X, *indices) == pytest.approx(
        [7.2e-10] * 10, abs=1e-7
    )


@pytest.mark.parametrize("shape", [(2, 3), (200, 300)])
def test_correlation_of_constant_rows_is_nan(shape, rng):
    X = rng.random(shape)
    X[0], X[-1] = 0.1, 0.7
    assert np.isnan(compute_entry_point_values(px.Correlation(), X, 0, len(X) - 1)).all()


@parametrize_embedding
def test_zero_weight_excludes_feature(shape, rng):
    X, indices = embed_rows([[0, 0], [1e200, 1]], shape, rng)
    measure = px.Euclidean(weights=X.max(axis=0) < 1e200)
    assert compute_entry_point_values(measure, X, *indices) == [1] * 10


@parametrize_embedding
def test_nearest_neighbor_is_correct_at_large_offset(shape, rng):
    Y, indices = embed_rows([[TIMESTAMP + 5], [TIMESTAMP + 1]], shape, rng)
    query = np.where(Y[indices[:1]], TIMESTAMP, 0)
    assert px.nearest(query, Y).indices[0, 0] == indices[1]
    assert px.Index(Y).nearest(query).indices[0, 0] == indices[1]


@parametrize_embedding
def test_self_matrix_is_exactly_symmetric(shape, rng):
    matrix = px.pairwise(embed_rows([[0.3], [0.7]], shape, rng)[0])
    assert_same(matrix, matrix.T)


@parametrize_embedding
@pytest.mark.parametrize(
    ("measure", "rows", "message"),
    [
        (px.Chebyshev(), [[np.nan, np.nan], [5, 1]], "is missing"),
        (px.Euclidean(), np.ma.array([[1, 999], [1, 0]], mask=[[0, 1], [0, 0]]), "is missing"),
        (px.Dice(), [[3, 0], [2, 0]], "binary"),
    ],
    ids=["NaN", "masked", "non-binary"],
)
def test_missing_and_non_binary_values_are_rejected(measure, rows, message, shape, rng):
    X, (i, j) = embed_rows(rows, shape, rng)
    for call in (px.pairwise, px.paired, px.nearest):
        with pytest.raises(ValueError, match=f"row {i}, column .*{message}"):
            call(X, X, measure)
    with pytest.raises(ValueError, match=message):
        measure(X[i], X[j])


@parametrize_embedding
def test_masked_entry_is_skipped(shape, rng):
    X, (i, j) = embed_rows(np.ma.array([[1, 999], [1, 0]], mask=[[0, 1], [0, 0]]), shape, rng)
    assert compute_entry_point_values(px.Euclidean(missing="skip"), X, i, j) == [0] * 10


@pytest.mark.parametrize("constant_features", [0, 200])
def test_mahalanobis_fit_with_constant_features_and_singular_covariance(constant_features):
    def pad_features(rows):
        return np.pad(rows, [(0, 0), (0, constant_features)], constant_values=0.1)

    X = pad_features([[0.0], [1], [2]])
    for queries, reference in ((X, None), (X, X), (X[:1], X)):
        assert px.pairwise(queries, reference, "mahalanobis")[0, 1] == pytest.approx(1, rel=1e-12)
    singular = pad_features(np.array([[1, 2, 7], [3, 3, 4], [6, 1, 3], [2, 5, 3], [4, 4, 2]]) / 10)
    actual = compute_entry_point_values(px.Mahalanobis.fit(singular), singular, 0, 1)
    assert actual == pytest.approx([1.559654] * 10, abs=5e-7)
