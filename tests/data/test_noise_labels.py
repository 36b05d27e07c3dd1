"""The label -1 marks noise in every function that takes labels."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_samples

import proxim as px
import proxim.dask
from proxim._sets.rules import POINT_RULES, SET_RULES

ROWS = np.random.default_rng(0).normal(size=(24, 2))
TWO_CLUSTERS = np.array([-1] * 4 + [0, 1, 1, -1, 0] * 4)
parametrize_noise_labels = pytest.mark.parametrize(
    "labels", [TWO_CLUSTERS, np.minimum(TWO_CLUSTERS, 0)]
)
IS_CLUSTERED = TWO_CLUSTERS >= 0


def test_silhouette_of_dbscan_labels_ignores_noise():
    X = np.array([[0], [1], [2], [50], [51], [52], [-90], [140]])
    labels = px.cluster.dbscan(X, threshold=1, min_samples=2)
    scores = px.cluster.silhouette(X, labels)
    np.testing.assert_allclose(scores[:6], silhouette_samples(X[:6], labels[:6]))
    assert np.isnan(scores[6:]).all()
    scores = px.cluster.silhouette(X, labels, noise=None)
    np.testing.assert_allclose(scores, silhouette_samples(X, labels))


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.float32,
        pd.Series,
        pl.Series,
        pa.array,
        lambda labels: labels.astype(object),
        lambda labels: pd.Series(pd.Categorical(labels, [0, -1, 1])),
    ],
)
def test_noise_is_detected_in_every_container(convert):
    scores = px.cluster.silhouette(ROWS, convert(TWO_CLUSTERS))
    expected = silhouette_samples(ROWS[IS_CLUSTERED], TWO_CLUSTERS[IS_CLUSTERED])
    np.testing.assert_allclose(scores[IS_CLUSTERED], expected)
    assert np.isnan(scores[~IS_CLUSTERED]).all()


@pytest.mark.parametrize("classes", [[-1, 1], [-2, -1, 0], [-1, 0.5, 2], ["-1", "0"]])
def test_other_labels_are_all_classes(classes):
    labels = np.resize(classes, len(ROWS))
    assert px.center(ROWS, how="centroid", labels=labels).labels.tolist() == classes


def test_labels_of_only_noise_are_rejected():
    with pytest.raises(ValueError, match="every row has the noise label -1"):
        px.center(ROWS, how="medoid", labels=[-1] * len(ROWS))


@parametrize_noise_labels
@pytest.mark.parametrize("how", POINT_RULES)
def test_point_to_set_ignores_noise(how, labels):
    expected = px.point_to_set(ROWS, ROWS[IS_CLUSTERED], how=how, labels=labels[IS_CLUSTERED])
    np.testing.assert_allclose(px.point_to_set(ROWS, ROWS, how=how, labels=labels), expected)
    if how not in ("median_center", "hypersphere"):
        chunked = da.from_array(ROWS, chunks=(4, 2))  # The first chunk holds only noise.
        actual = proxim.dask.point_to_set(ROWS, chunked, how=how, labels=labels)
        np.testing.assert_allclose(actual.compute(scheduler="sync"), expected, atol=1e-12)


@parametrize_noise_labels
@pytest.mark.parametrize(
    "options", [*({"how": how} for how in SET_RULES), {"how": "hausdorff", "quantile": 0.5}]
)
def test_between_sets_ignores_noise(options, labels):
    expected = px.between_sets(ROWS[IS_CLUSTERED], labels[IS_CLUSTERED], as_frame=True, **options)
    pd.testing.assert_frame_equal(px.between_sets(ROWS, labels, as_frame=True, **options), expected)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_refine_keeps_noise(convert):
    refined = px.cluster.refine(convert(ROWS), TWO_CLUSTERS)
    expected = px.cluster.refine(ROWS[IS_CLUSTERED], TWO_CLUSTERS[IS_CLUSTERED])
    assert refined[IS_CLUSTERED].tolist() == expected.tolist()
    assert (refined[~IS_CLUSTERED] == -1).all()


def test_matrix_plot_omits_noise():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = px.plot.matrix([[0], [99], [5], [1]], [0, -1, 1, 0], ax=figure.subplots())
    assert ax.images[0].get_array()[0].tolist() == [0, 1, 5]


@pytest.mark.parametrize("how", ["centroid", "medoid", "median_center"])
def test_center_has_labels(how):
    result = px.center([[1], [1], [50], [7], [7]], how=how, labels=[2, 2, -1, 0, 0])
    point, index = result
    assert point.tolist() == [[7], [1]]
    assert index is None if how == "centroid" else index.tolist() == [3, 0]
    assert pickle.loads(pickle.dumps(result)).labels.tolist() == [0, 2]
    assert px.center(ROWS, how=how).labels is None
    tuples = [("a", 1), ("b", 2)]
    assert px.center([[1], [2]], how=how, labels=tuples).labels.tolist() == tuples
