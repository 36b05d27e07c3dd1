"""In `kmedoids` and `silhouette`, whole-number weights equal repeated rows."""

import itertools

import numpy as np
import pytest
from workloads import make_sources

import proxim as px
from cluster.cases import CASES, get_sign, make_normal_rows, parametrize_case_name
from proxim.cluster import kmedoids, silhouette
from proxim.cluster._centers import kmedoids as kmedoids_module


def make_weights(row_count):
    return np.random.default_rng(2).integers(0, 5, row_count)


def repeat_matrix(matrix, weights):
    return matrix.repeat(weights, axis=0).repeat(weights, axis=1)


def compute_repeated_loss(signed_matrix, weights, medoids):
    """Return the loss of the repeated rows, with the first copy of each of `medoids` as medoid."""
    values = repeat_matrix(signed_matrix, weights)
    first_copies = (weights.cumsum() - weights)[list(medoids)]
    return np.delete(values[first_copies].min(axis=0), first_copies).sum()


@parametrize_case_name
def test_silhouette_equals_repeated_rows(case):
    X, measure = CASES[case]
    if np.isinf(measure.bounds[1]) and measure.kind == "similarity":
        pytest.skip("an unbounded similarity has no silhouette")
    weights, labels = make_weights(60), np.arange(60) % 4
    weights[:3], labels[:3] = (1, 3, 0), (7, 8, 9)  # clusters of a single row
    rows = np.arange(60).repeat(weights)
    expected = silhouette(X.iloc[rows] if hasattr(X, "iloc") else X[rows], labels[rows], measure)
    actual = silhouette(X, labels, measure, sample_weight=weights)
    np.testing.assert_allclose(actual[rows], expected, atol=1e-6 if case == "float32" else 1e-12)
    assert np.isnan(actual[weights == 0]).all()


@pytest.mark.parametrize("cluster_count", [3, 200])
def test_weighted_silhouette_over_many_chunks(cluster_count, both_plans):
    X, weights, labels = make_normal_rows(900), make_weights(900), np.arange(900) % cluster_count
    rows = np.arange(900).repeat(weights)
    actual = silhouette(X, labels, sample_weight=weights, workers=3)
    np.testing.assert_allclose(actual[rows], silhouette(X[rows], labels[rows]), atol=1e-12)
    np.testing.assert_array_equal(silhouette(X, labels, sample_weight=weights, workers=1), actual)


def test_silhouette_with_weights_below_one_excludes_the_whole_row(rng):
    X, labels, weights = make_normal_rows(30), np.arange(30) % 2, rng.random(30)
    D, is_same = px.pairwise(X), labels[:, None] == labels
    a, b = (
        (D * mask) @ weights / (mask @ weights)
        for mask in (is_same & ~np.eye(30, dtype=bool), ~is_same)
    )
    for scale in (1, 1e-200):
        actual = silhouette(X, labels, sample_weight=scale * weights)
        np.testing.assert_allclose(actual, (b - a) / np.maximum(a, b), atol=1e-12)


@pytest.mark.parametrize("case", [name for name in CASES if name != "inner_product"])
def test_kmedoids_is_a_local_optimum_of_repeated_rows(case):
    X, measure = CASES[case]
    X, weights = X[:24], make_weights(24)
    matrix = get_sign(measure) * px.pairwise(X, None, measure).astype(float)
    result = kmedoids(X, measure, n_clusters=3, sample_weight=weights)
    assert weights[result.medoids].all()
    assert result.loss == pytest.approx(compute_repeated_loss(matrix, weights, result.medoids))
    assert (matrix[result.medoids[result.labels], range(24)] == matrix[result.medoids].min(0)).all()
    if measure.missing == "skip":  # Its medoids are restricted to complete rows.
        return
    for slot, row in itertools.product(range(3), set(np.flatnonzero(weights)) - {*result.medoids}):
        medoids = [*np.delete(result.medoids, slot), row]
        assert compute_repeated_loss(matrix, weights, medoids) >= result.loss - 1e-9


@pytest.mark.parametrize("name", ["sparse", "bits", "matrix", "condensed", "objects"])
@pytest.mark.parametrize("max_matrix_bytes", [0, 1 << 30])
def test_kmedoids_of_other_sources_equals_repeated_rows(name, max_matrix_bytes, monkeypatch):
    monkeypatch.setattr(kmedoids_module, "_MAX_MATRIX_BYTES", max_matrix_bytes)
    X, measure, _ = make_sources(16)[name]
    weights = make_weights(16)
    repeated = repeat_matrix(px.pairwise(X, None, measure), weights)
    actual = kmedoids(X, measure, n_clusters=2, sample_weight=weights)
    assert actual.loss == pytest.approx(kmedoids(repeated, "precomputed", n_clusters=2).loss)


@pytest.mark.parametrize("measure", ["manhattan", "cosine_similarity"])
def test_scale_of_weights_does_not_change_medoids(measure, rng):
    X, weights = make_normal_rows(80), rng.random(80)
    expected = kmedoids(X, measure, n_clusters=4, sample_weight=weights).medoids
    for scale in (2.0**-70, 2.0**70):
        actual = kmedoids(X, measure, n_clusters=4, sample_weight=scale * weights).medoids
        assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("measure", ["euclidean", "inner_product"])
def test_unit_weights_equal_no_weights(measure):
    X = make_normal_rows(80)
    expected = kmedoids(X, measure, n_clusters=4)
    actual = kmedoids(X, measure, n_clusters=4, sample_weight=np.ones(80))
    assert actual.labels.tolist() == expected.labels.tolist()
    assert actual.loss == pytest.approx(expected.loss)


def test_weights_need_no_expansion():
    result = kmedoids([[0], [1], [5], [9]], n_clusters=2, sample_weight=[1e15, 1, 2, 1e12])
    assert (result.medoids.tolist(), result.loss) == ([0, 3], 9)
    assert kmedoids([[0], [1]], n_clusters=2, sample_weight=[2, 3]).loss == 0


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        ([[0], [1], [2]], [1, -1, 1], "must not be negative"),
        ([[0], [1], [2]], [1, 1], "sample_weight has length 2"),
        ([[0], [1], [2]], [1, 0, 0], "sample_weight.* positive"),
        ([[0, np.nan], [np.nan, 1], [2, 2]], [1, 2, 3], "undefined for rows 0 and 1"),
    ],
)
def test_invalid_input_raises(X, weights, message):
    measure = px.Euclidean(missing="skip")
    with pytest.raises(ValueError, match=message):
        kmedoids(X, measure, n_clusters=2, sample_weight=weights)
    with pytest.raises(ValueError, match=message):
        silhouette(X, [0, 1, 1], measure, sample_weight=weights)


def test_kmedoids_counts_distinct_rows_of_positive_weight():
    with pytest.raises(ValueError, match="only 1 distinct rows"):
        kmedoids([[0], [0], [1]], n_clusters=2, sample_weight=[1, 1, 0])
