"""imbalanced-learn and scanpy give their usual results on the classes of proxim.sklearn."""

import anndata
import numpy as np
import pytest
import scanpy
from imblearn import over_sampling, under_sampling
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, neighbors
from sklearn.datasets import make_blobs, make_classification

import proxim.sklearn as estimators

X, Y = make_classification(600, 8, weights=[0.85], class_sep=0.7, random_state=0)


@pytest.mark.parametrize(
    ("sampler", "parameters", "class_name"),
    [
        (over_sampling.SMOTE, ["k_neighbors"], "NearestNeighbors"),
        (over_sampling.BorderlineSMOTE, ["k_neighbors", "m_neighbors"], "NearestNeighbors"),
        (over_sampling.ADASYN, ["n_neighbors"], "NearestNeighbors"),
        (under_sampling.EditedNearestNeighbours, ["n_neighbors"], "NearestNeighbors"),
        (under_sampling.NeighbourhoodCleaningRule, ["n_neighbors"], "NearestNeighbors"),
        (under_sampling.OneSidedSelection, ["n_neighbors"], "KNeighborsClassifier"),
    ],
)
def test_samplers_give_the_same_rows(sampler, parameters, class_name):
    options = {"random_state": 0} if "random_state" in sampler().get_params() else {}
    actual, expected = (
        sampler(
            **options, **dict.fromkeys(parameters, getattr(module, class_name)(n_neighbors=4))
        ).fit_resample(X, Y)
        for module in (estimators, neighbors)
    )
    assert len(actual[1]) != len(Y)
    assert_array_equal(actual[0], expected[0])
    assert_array_equal(actual[1], expected[1])


def test_cluster_centroids_are_the_same():
    actual, expected = (
        under_sampling.ClusterCentroids(estimator=module.KMeans(random_state=0)).fit_resample(X, Y)
        for module in (estimators, cluster)
    )
    assert_allclose(actual[0], expected[0], 1e-9)


def test_smote_takes_a_measure():
    search = estimators.NearestNeighbors(n_neighbors=4, metric="standardized_euclidean")
    labels = over_sampling.SMOTE(k_neighbors=search, random_state=0).fit_resample(X, Y)[1]
    assert np.bincount(labels).tolist() == [np.count_nonzero(Y == 0)] * 2


def test_scanpy_builds_the_same_graph_and_clusters_it():
    rows, labels = make_blobs(500, 60, centers=4, random_state=0)
    actual, expected = anndata.AnnData(rows), anndata.AnnData(rows)
    for data, transformer in [
        (actual, estimators.NeighborsTransformer("manhattan", n_neighbors=15)),
        (expected, neighbors.KNeighborsTransformer(n_neighbors=15, metric="manhattan")),
    ]:
        scanpy.pp.pca(data, 10, dtype="float64")  # In float32, rounding reorders near-ties.
        scanpy.pp.neighbors(data, transformer=transformer)
    for key in ("distances", "connectivities"):
        assert_allclose(actual.obsp[key].toarray(), expected.obsp[key].toarray(), 1e-5)
    scanpy.tl.diffmap(actual)
    graph = actual.obsp["distances"]
    clusters = estimators.DBSCAN(7, metric="precomputed").fit_predict(graph)
    assert_array_equal(clusters, cluster.DBSCAN(7, metric="precomputed").fit_predict(graph))
    assert clusters.max() >= 3
    classifier = estimators.KNeighborsClassifier(metric="precomputed").fit(graph, labels)
    assert classifier.score(graph, labels) == 1
