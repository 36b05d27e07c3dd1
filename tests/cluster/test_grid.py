"""DBSCAN on the uniform grid, and with sample weights, equals scikit-learn's on the matrix."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

import proxim as px
from proxim import cluster
from proxim.cluster._density import dbscan as dbscan_module

ROW_COUNT = 1200


def compute_expected_labels(X, measure, threshold, min_samples):
    sign = -1 if measure.kind == "similarity" else 1
    is_far = (sign * px.pairwise(X, None, measure) > sign * threshold).astype(float)
    return renumber_labels(
        DBSCAN(0.5, min_samples=min_samples, metric="precomputed").fit(is_far).labels_
    )


def renumber_labels(labels):
    numbers = {-1: -1}
    return [numbers.setdefault(label, len(numbers) - 1) for label in labels.tolist()]


def make_blobs(rng, feature_count, row_count=ROW_COUNT):
    centers, spreads = rng.uniform(1, 9, (8, feature_count)), rng.uniform(0.05, 0.3, (8, 1))
    labels = rng.integers(8, size=row_count)
    X = centers[labels] + spreads[labels] * rng.normal(size=(row_count, feature_count))
    X[::20] = rng.uniform(1, 9, X[::20].shape)
    return X


@pytest.fixture
def grids(monkeypatch):
    """Return the list of the grids that DBSCAN builds, which it then does at any density."""
    built_grids, build_grid = [], dbscan_module.build_grid

    def build_and_record_grid(*arguments):
        built_grids.append(build_grid(*arguments[:-1], np.inf))
        return built_grids[-1]

    monkeypatch.setattr(dbscan_module, "build_grid", build_and_record_grid)
    return built_grids


@pytest.mark.parametrize("style", ["plain", "rounded", "outliers", "offset", "float32"])
@pytest.mark.parametrize("feature_count", [1, 2, 3])
def test_grid_matches_matrix(feature_count, style, rng, grids):
    X, measure = make_blobs(rng, feature_count), px.Euclidean()
    if style == "outliers":
        X[0], X[7, 0], X[9, -1] = 1e12, -1e30, 9999
    X = {"rounded": X.round(1), "offset": X + 1.7e9, "float32": X.round(1).astype("f4")}.get(
        style, X
    )
    for threshold, min_samples in [(0.1, 1), (0.1, 4), (0.2, 30), (0.5, 90)]:
        actual = cluster.dbscan(X, threshold=threshold, min_samples=min_samples)
        assert actual.tolist() == compute_expected_labels(X, measure, threshold, min_samples)
    assert all(grids) and len(grids) == 4


@pytest.mark.parametrize(
    ("measure", "threshold"),
    [
        (px.GreatCircle(), 15),
        (px.Euclidean(weights=[9, 0.1]), 0.2),
        (px.SqEuclidean(), 0.01),
        (px.CosineSimilarity(), 0.99999),
        (px.to_similarity("euclidean", "exponential"), 0.9),
        (px.Mahalanobis(), 0.05),
    ],
    ids=repr,
)
def test_grid_serves_every_euclidean_ranking(measure, threshold, rng, grids):
    X = make_blobs(rng, 2)
    actual = cluster.dbscan(X, measure, threshold=threshold)
    assert actual.tolist() == compute_expected_labels(X, measure, threshold, 5)
    assert grids[0]


def test_large_cells_without_a_close_pair_stay_apart(rng, grids):
    along = rng.random(ROW_COUNT)
    X = np.c_[along, along + 1.4143 * (np.arange(ROW_COUNT) % 2)]
    assert cluster.connected(X, threshold=1).tolist() == [0, 1] * (ROW_COUNT // 2)
    assert grids[0]


@pytest.mark.parametrize(("feature_count", "threshold"), [(2, 0.15), (5, 0.4)])
@pytest.mark.parametrize("copy_count", [0, 1000])
def test_whole_weights_equal_repeated_rows(feature_count, threshold, copy_count, rng):
    X = make_blobs(rng, feature_count, ROW_COUNT + copy_count)
    X[ROW_COUNT:] = X[1]
    weights = rng.integers(0, 4, len(X))
    labels = cluster.dbscan(X, threshold=threshold, min_samples=12, sample_weight=weights)
    expected = cluster.dbscan(X.repeat(weights, axis=0), threshold=threshold, min_samples=12)
    assert renumber_labels(labels.repeat(weights)) == expected.tolist()


def test_fractional_weights_equal_scikit_learn(rng):
    X, weights = make_blobs(rng, 2), rng.random(ROW_COUNT)
    expected = DBSCAN(0.15, min_samples=4).fit(X, sample_weight=weights).labels_
    actual = cluster.dbscan(X, threshold=0.15, min_samples=4, sample_weight=weights)
    assert actual.tolist() == renumber_labels(expected)


@pytest.mark.parametrize("cluster_count", [2, 30])
def test_fractional_weights_of_copies_are_summed_exactly(cluster_count):
    expected = np.arange(cluster_count).repeat(100)
    X, weights = 9.0 * expected[:, None], np.full(len(expected), 0.1)
    labels = cluster.dbscan(X, threshold=1, min_samples=10, sample_weight=weights)
    assert labels.tolist() == expected.tolist()


@pytest.mark.parametrize("copy_count", [50, 1500])
def test_copies_of_weight_zero_do_not_select_cluster_of_border_row(copy_count):
    X = np.append(np.repeat([0.0, 2, 0], copy_count), 1)[:, None]
    weights = np.append(np.repeat([0, 1, 1], copy_count), 0)
    labels = cluster.dbscan(X, threshold=1, min_samples=3, sample_weight=weights)
    assert labels.tolist() == np.append(np.repeat([0, 1, 0], copy_count), 1).tolist()


def test_row_of_weight_zero_links_no_clusters():
    labels = cluster.dbscan([[0], [1], [2]], threshold=1, min_samples=2, sample_weight=[2, 0, 2])
    assert labels.tolist() == [0, 0, 1]
