"""Compares the clustering estimators with scikit-learn's, and with proxim's functions."""

import numpy as np
import pandas as pd
import pytest
from cluster.cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.sparse import csr_array
from sklearn import clone, cluster, neighbors
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import manhattan_distances

import proxim as px
from proxim.sklearn import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans

DISSIMILARITY_CASES = [name for name, case in CASES.items() if case[1].kind == "dissimilarity"]


@pytest.fixture
def blobs(rng):
    X = make_blobs(300, centers=5, cluster_std=[0.3, 0.5, 0.8, 1, 1.2], random_state=3)[0]
    return rng.permutation(np.vstack([X, rng.uniform(-12, 12, (40, 2))]))


def renumber_labels(labels):
    numbers = {-1: -1}
    return np.array([numbers.setdefault(label, len(numbers) - 1) for label in labels])


# DBSCAN


def assert_dbscan_equals_scikit_learn(X, weights, **options):
    model, expected = (
        cls(**options).fit(X, sample_weight=weights) for cls in (DBSCAN, cluster.DBSCAN)
    )
    assert model.labels_.max() > 1 and 0 < len(model.core_sample_indices_) < X.shape[0]
    assert_array_equal(model.labels_, expected.labels_, strict=True)
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_, strict=True)
    assert type(model.components_) is type(expected.components_)
    assert not (csr_array(model.components_) != csr_array(expected.components_)).nnz


@pytest.mark.parametrize("container", [np.array, csr_array, pd.DataFrame])
def test_dbscan_equals_scikit_learn(blobs, rng, container):
    for weights in (None, 2, rng.uniform(0.1, 2, len(blobs))):
        assert_dbscan_equals_scikit_learn(container(blobs), weights, eps=0.4, min_samples=6)


@pytest.mark.parametrize("includes_self", [False, True])
@pytest.mark.parametrize(
    "make_graph", [neighbors.radius_neighbors_graph, neighbors.kneighbors_graph]
)
def test_dbscan_on_a_graph_equals_scikit_learn(blobs, rng, make_graph, includes_self):
    """The graph of the nearest neighbors is directed. Copies are stored as explicit zeros."""
    X = np.vstack([blobs, blobs[:20]])
    graph = make_graph(X, 4, mode="distance", include_self=includes_self)
    for weights in (None, rng.uniform(0.1, 2, len(X))):
        assert_dbscan_equals_scikit_learn(
            graph, weights, eps=0.4, min_samples=4, metric="precomputed"
        )


def test_dbscan_rejects_invalid_graphs():
    damaged = csr_array(np.ones((3, 3)))
    damaged.indices[4] = 7
    for graph, message in [
        (damaged, "valid, square"),
        (csr_array(np.ones((3, 4))), r"X has shape \(3, 4\)"),
        (csr_array(-np.eye(3)), "Negative values"),
        (csr_array(np.eye(3)) * np.nan, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            DBSCAN(metric="precomputed").fit(graph)


def test_dbscan_on_a_mixed_frame(penguins):
    frame = penguins[0]
    model = DBSCAN(0.06, metric="gower").fit(frame)
    expected = px.cluster.dbscan(frame, "gower", threshold=0.06)
    assert_array_equal(renumber_labels(model.labels_), expected)
    assert model.components_.equals(frame.iloc[model.core_sample_indices_])


# HDBSCAN


@pytest.mark.parametrize("allow_single_cluster", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_cluster_size": 200},
        {"max_cluster_size": 30},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_method": "leaf", "min_cluster_size": 200},
        {"cluster_selection_epsilon": 1.5, "min_cluster_size": 200},
    ],
    ids=str,
)
def test_hdbscan_selection_equals_that_of_scikit_learn(blobs, options, allow_single_cluster):
    """With min_samples=2 no heights tie."""
    options = options | {"allow_single_cluster": allow_single_cluster}
    expected = cluster.HDBSCAN(min_samples=2, copy=True, **options).fit(blobs)
    labels, probabilities = px.cluster.hdbscan(
        blobs, min_samples=2, return_probabilities=True, **options
    )
    assert_array_equal(labels, renumber_labels(expected.labels_))
    assert_allclose(probabilities, expected.probabilities_, 1e-12)
    for model in (HDBSCAN(min_samples=2, **options).fit(blobs), HDBSCAN(2).fit(blobs)):
        if model.min_samples is None:
            model.reselect(**{"min_cluster_size": 5} | options)
        assert_array_equal(model.labels_, labels)
        assert_array_equal(model.probabilities_, probabilities)
        assert_array_equal(model.predict(blobs), labels)
        assert_array_equal(clone(model).fit_predict(blobs), labels)


@pytest.mark.parametrize(("method", "epsilon"), [("leaf", 0.3), ("leaf", 0.6), ("eom", 2)])
def test_hdbscan_merges_the_clusters_that_split_below_epsilon(blobs, method, epsilon):
    """scikit-learn's own implementation of this raises TypeError on NumPy 2.4."""
    options = {"min_samples": 2, "cluster_selection_method": method}
    unmerged = cluster.HDBSCAN(copy=True, **options).fit(blobs)
    cores = [
        np.where(unmerged.labels_ == label, unmerged.probabilities_, 0).argmax()
        for label in range(unmerged.labels_.max() + 1)
    ]
    expected = renumber_labels(unmerged.dbscan_clustering(epsilon, 1)[cores])
    labels = px.cluster.hdbscan(blobs, cluster_selection_epsilon=epsilon, **options)
    assert_array_equal(renumber_labels(labels[cores]), expected)
    assert 1 < labels.max() + 1 < len(cores) and (labels[unmerged.labels_ >= 0] >= 0).all()


@pytest.mark.parametrize("case", DISSIMILARITY_CASES)
def test_hdbscan_under_every_measure(case):
    X, measure = CASES[case]
    model = HDBSCAN(3, metric=measure).fit(X)
    assert_array_equal(model.labels_, px.cluster.hdbscan(X, measure, min_cluster_size=3))
    if "self" in measure.axioms and measure.missing != "skip":
        assert_array_equal(model.predict(X), model.labels_)


def test_hdbscan_reselects_without_computing_pairs(blobs):
    calls = []
    model = HDBSCAN(metric=lambda x, y: calls.append(1) or abs(x - y).sum()).fit(blobs[:80])
    calls.clear()
    labels = model.labels_
    assert model.reselect(min_cluster_size=30).labels_.max() < labels.max() and not calls
    with pytest.raises(TypeError, match="to change min_samples, call set_params and fit"):
        model.reselect(min_samples=3)
    with pytest.raises(ValueError, match="cluster_selection_method must be one of"):
        model.reselect(cluster_selection_method="root")
    assert model.cluster_selection_method == "eom"


def test_hdbscan_predicts_new_rows():
    X, y = make_blobs(900, centers=[[0, 0], [10, 0], [0, 10]], random_state=0)
    model = HDBSCAN(20).fit(X[:600])
    assert_array_equal(model.predict(X[600:]), renumber_labels(y)[600:])
    assert_array_equal(model.predict([[40, 40], [-20, 0]]), [-1, -1])


@pytest.mark.parametrize("container", [np.array, csr_array])
def test_hdbscan_centers_and_cut_equal_those_of_scikit_learn(blobs, container):
    options = {"min_cluster_size": 15, "min_samples": 2, "store_centers": "both", "copy": True}
    model = HDBSCAN(**options).fit(container(blobs))
    expected = cluster.HDBSCAN(**options).fit(blobs)
    order = list(dict.fromkeys(expected.labels_[expected.labels_ >= 0]))
    assert_allclose(model.centroids_, expected.centroids_[order], 1e-12)
    assert_array_equal(csr_array(model.medoids_).toarray(), expected.medoids_[order])
    assert_array_equal(
        model.dbscan_clustering(0.6, 4), renumber_labels(expected.dbscan_clustering(0.6, 4))
    )


def test_hdbscan_on_a_mixed_frame(penguins):
    frame = penguins[0]
    model = HDBSCAN(10, metric="gower", store_centers="medoid").fit(frame)
    assert_array_equal(model.labels_, px.cluster.hdbscan(frame, "gower", min_cluster_size=10))
    assert_array_equal(model.predict(model.medoids_), np.arange(model.labels_.max() + 1))
    assert model.probabilities_.shape == model.dbscan_clustering(0.1).shape == (len(frame),)


def test_hdbscan_probabilities_of_duplicates_and_of_tiny_inputs():
    X = [[0]] * 3 + [[1]] + [[9]] * 3
    labels, probabilities = px.cluster.hdbscan(X, min_cluster_size=3, return_probabilities=True)
    assert (labels.tolist(), probabilities.tolist()) == ([0] * 4 + [1] * 3, [1, 1, 1, 0, 1, 1, 1])
    for row_count in (0, 1):
        result = px.cluster.hdbscan(
            np.ones((row_count, 1)), min_samples=1, return_probabilities=True
        )
        assert np.array(result).tolist() == [[-1] * row_count, [0] * row_count]


# AgglomerativeClustering


@pytest.mark.parametrize("cut", [{"n_clusters": 6}, {"n_clusters": None, "distance_threshold": 2}])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"linkage": "single"},
        {"linkage": "complete", "metric": "l1"},
        {"linkage": "average", "metric": manhattan_distances},
    ],
)
def test_agglomerative_equals_scikit_learn(blobs, options, cut):
    model, expected = (
        cls(compute_distances=True, **options, **cut).fit(blobs)
        for cls in (AgglomerativeClustering, cluster.AgglomerativeClustering)
    )
    assert_array_equal(model.labels_, renumber_labels(expected.labels_))
    assert_array_equal(model.children_, np.sort(expected.children_))
    assert_allclose(model.distances_, expected.distances_, 1e-12)
    assert (model.n_clusters_, model.n_leaves_) == (expected.n_clusters_, expected.n_leaves_)


def test_agglomerative_threshold_is_exclusive():
    model = AgglomerativeClustering(None, distance_threshold=1, linkage="single")
    assert model.fit_predict([[0], [1], [1.5]]).tolist() == [0, 1, 1]


def test_agglomerative_tree_includes_nearly_empty_rows(penguins):
    frame = penguins[0]
    model = AgglomerativeClustering(3, metric="gower", linkage="average", compute_distances=True)
    expected = px.cluster.agglomerate(frame, "gower", how="average", n_clusters=3)
    assert_array_equal(model.fit_predict(frame), expected)
    assert is_valid_linkage(np.c_[model.children_, model.distances_, np.ones(len(frame) - 1)])
    assert {3, 271} <= set(model.children_[:2].flat)


# KMeans


@pytest.mark.parametrize("container", [np.array, csr_array, pd.DataFrame])
@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_init": 3},
        {"init": "random"},
        {"init": np.linspace([-6, -6], [2, 4], 6), "max_iter": 3},
        {
            "init": lambda X, k, random_state: random_state.permutation(csr_array(X).toarray())[:k],
            "n_init": 2,
        },
    ],
)
def test_kmeans_equals_scikit_learn_for_a_seed(blobs, rng, options, has_weights, container):
    X, weights = container(blobs), rng.uniform(0.5, 2, len(blobs)) if has_weights else None
    model, expected = (
        cls(6, random_state=1, tol=0, **options).fit(X, sample_weight=weights)
        for cls in (KMeans, cluster.KMeans)
    )
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, 1e-9, strict=True)
    assert (model.inertia_, model.n_iter_) == pytest.approx((expected.inertia_, expected.n_iter_))
    X = container(blobs + 0.5)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_allclose(model.transform(X), expected.transform(X), 1e-9)
    assert model.score(X, None, weights) == pytest.approx(expected.score(X, None, weights))


@pytest.mark.parametrize("init", ["k-means++", "random", [[0], [1], [2], [3], [4]]])
def test_kmeans_warns_about_too_few_distinct_rows(init):
    X = np.arange(30)[:, None] % 3 * 7
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, init=init, random_state=0).fit(X)
    assert_array_equal(model.cluster_centers_[model.labels_], X)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.transform(X).shape == (30, 5)


def test_kmeans_reads_its_public_centers(blobs):
    frame = pd.DataFrame(blobs, columns=[5, 3])
    model = KMeans(3, random_state=0).fit(frame)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(frame[[3, 5]]), 2 - model.labels_)


def test_kmeans_on_a_mixed_frame(penguins):
    frame = penguins[0]
    model = KMeans(3, metric="gower", random_state=0).fit(frame)
    assert_array_equal(model.predict(frame), model.labels_)
    distances = px.pairwise(frame, model.cluster_centers_, model.measure_)
    assert_array_equal(model.transform(frame), distances)
    assert model.inertia_ == pytest.approx(np.delete(distances, [3, 271], 0).min(axis=1).sum())
    assert model.score(frame) == pytest.approx(-distances.min(axis=1).sum())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KMeans(2, metric="canberra"), "use kmedoids"),
        (KMeans(2, init=np.eye(9)), "init has 9 rows"),
        (HDBSCAN(alpha=2), "alpha=2 is not supported"),
        (HDBSCAN(10), "min_cluster_size=10 exceeds the n_samples=9"),
        (HDBSCAN(metric="precomputed", store_centers="medoid"), "Cannot store centers"),
        (AgglomerativeClustering(connectivity=np.eye(9)), "connectivity is not supported"),
        (AgglomerativeClustering(linkage="mean"), "linkage must be one of"),
        (AgglomerativeClustering(distance_threshold=1), "Exactly one of"),
    ],
)
def test_unsupported_parameters_raise(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(1 - np.eye(9))
