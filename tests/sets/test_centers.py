"""`center` with weights and on wide sparse rows."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from cluster.cases import CASES, parametrize_case_name
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix

import proxim as px


@parametrize_case_name
@pytest.mark.parametrize("how", ["centroid", "medoid", "median_center"])
def test_whole_weights_equal_repeated_rows(how, case, rng):
    X, measure = CASES[case]
    if how == "centroid" and not measure._has_means:
        return
    counts, labels = rng.choice([0, 1, 2, 9], 60), np.arange(60) % 3
    rows = np.repeat(np.arange(60), counts)
    repeated = X.iloc[rows] if hasattr(X, "iloc") else X[rows]
    actual = px.center(X, measure, how=how, labels=labels, sample_weight=counts)
    expected = px.center(repeated, measure, how=how, labels=labels[rows])
    if how == "centroid":
        assert_allclose(actual.point, expected.point, 1e-15)
    else:
        assert_array_equal(actual.index, rows[expected.index])


@pytest.mark.parametrize("how", ["medoid", "median_center"])
@pytest.mark.parametrize("row_count", [40, 700])
def test_scale_of_weights_keeps_central_member(how, row_count, rng):
    X, counts = rng.normal(size=(row_count, 2)), rng.integers(1, 4, row_count) ** 3
    expected = np.repeat(np.arange(row_count), counts)[
        px.center(X.repeat(counts, 0), how=how).index
    ]
    for scale in (1, 0.1, 1e-200, 1e200):
        assert px.center(X, how=how, sample_weight=counts * scale).index == expected


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_weighted_centroid_is_correctly_rounded(container, rng):
    X, weights = rng.normal(size=(50, 3)) * [1, 1, 1e300] + [1e9, 0, 0], rng.random(50)
    exact_weights = list(map(Fraction, weights.tolist()))
    expected = [
        float(np.dot(list(map(Fraction, column)), exact_weights) / sum(exact_weights))
        for column in X.T.tolist()
    ]
    assert px.center(container(X), how="centroid", sample_weight=weights).point.tolist() == expected


@pytest.mark.parametrize("how", ["centroid", "medoid"])
def test_set_without_weight_raises(how):
    with pytest.raises(ValueError, match="sample_weight is 0 for every row of the set 'b' of C"):
        px.center([[0], [1], [2]], how=how, labels=list("aba"), sample_weight=[1, 0, 1])


def test_many_integer_labels_keep_their_order_and_noise(rng):
    X, labels = rng.random((3000, 1)), rng.choice([-1, 0, 1, 5, 127], 3000).astype("i1")
    result = px.center(X, how="centroid", labels=labels)
    assert result.labels.tolist() == [0, 1, 5, 127]
    assert_allclose(result.point[:, 0], [X[labels == label].mean() for label in result.labels])


def test_sparse_centers_take_memory_in_their_entries(rng):
    columns = np.sort(rng.choice(2**20, 300, replace=False))
    narrow = rng.normal(size=(1000, 300)) * (rng.random((1000, 300)) < 0.05)
    narrow[:, 0] = 1e9 + rng.random(1000)
    entries, labels = csr_array(narrow), np.arange(1000) % 200
    wide = csr_matrix((entries.data, columns[entries.indices], entries.indptr), (1000, 2**20))
    calls = [
        lambda X: px.between_sets(X, labels, "cosine", how="centroid"),
        lambda X: px.point_to_set(X[:9], X, how="centroid", labels=labels),
    ]
    tracemalloc.start()
    try:
        points = [px.center(wide, how=how, labels=labels).point for how in ("centroid", "medoid")]
        values = [call(wide) for call in calls]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 100e6
    for how, point in zip(("centroid", "medoid"), points, strict=True):
        assert type(point) is csr_matrix
        assert_allclose(
            point[:, columns].toarray(), px.center(narrow, how=how, labels=labels).point
        )
    for call, actual in zip(calls, values, strict=True):
        assert_allclose(actual, call(narrow), 1e-12, 1e-12)
