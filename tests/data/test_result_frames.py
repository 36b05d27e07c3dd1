"""Compares labeled result frames with matrices from SciPy."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import proxim as px

X = pd.DataFrame({"a": [0.0, 3, 0], "b": [1.0, 4, 0]}, pd.Index(["p", "q", "zero"], name="id"))
Y = pd.DataFrame({"b": [1.0, 0, 8, 2], "a": [0.0, 2, 6, 2]}, index=[40, 30, 20, 10])
MATRIX = cdist(X, Y[["a", "b"]])
SET_LABELS = ["z", "y", "z", "y"]
parametrize_unindexed_frames = pytest.mark.parametrize("frame_class", [pl.DataFrame, pa.Table])


def convert_frame(frame, frame_class):
    columns = frame.to_dict("list")
    return pl.DataFrame(columns) if frame_class is pl.DataFrame else pa.table(columns)


def to_column_dict(frame):
    return pl.DataFrame(frame).to_dict(as_series=False)


def test_pandas_result_frames_keep_labels():
    expected = pd.DataFrame(MATRIX, X.index, Y.index)
    pd.testing.assert_frame_equal(px.pairwise(X, Y, as_frame=True), expected)
    expected_min = expected.T.groupby(SET_LABELS).min().T
    actual = px.point_to_set(X, Y, how="min", labels=SET_LABELS, as_frame=True)
    pd.testing.assert_frame_equal(actual, expected_min)
    actual = px.point_to_set(X, Y, how="max", as_frame=True)
    pd.testing.assert_frame_equal(actual, expected.max(axis=1).to_frame("max"))
    expected_max = (
        pd.DataFrame(cdist(Y, Y)).groupby(SET_LABELS).max().T.groupby(np.array(SET_LABELS)).max()
    )
    pd.testing.assert_frame_equal(
        px.between_sets(Y, SET_LABELS, how="max", as_frame=True), expected_max
    )
    from_array = px.pairwise(X.to_numpy("f4"), as_frame=True)
    pd.testing.assert_frame_equal(from_array, pd.DataFrame(cdist(X, X), dtype="f4"))


@parametrize_unindexed_frames
def test_polars_and_arrow_result_frames(frame_class):
    x, y = convert_frame(X, frame_class), convert_frame(Y, frame_class)
    actual = px.pairwise(x, y, as_frame=True)
    assert isinstance(actual, frame_class)
    assert to_column_dict(actual) == {str(j): MATRIX[:, j].tolist() for j in range(4)}
    assert list(to_column_dict(px.pairwise(x[:0], Y, as_frame=True))) == ["40", "30", "20", "10"]
    actual = px.point_to_set(X.to_numpy()[:, ::-1], y, how="min", labels=SET_LABELS, as_frame=True)
    assert to_column_dict(actual) == {
        "y": MATRIX[:, 1::2].min(axis=1).tolist(),
        "z": MATRIX[:, ::2].min(axis=1).tolist(),
    }
    actual = px.between_sets(y, [7, 5, 7, 5], how="min", as_frame=True)
    assert to_column_dict(actual) == {"set": ["5", "7"], "5": [0, 5**0.5], "7": [5**0.5, 0]}
    for labels in (["set", "a"] * 2, [1, "1"] * 2):
        with pytest.raises(ValueError, match="rename one"):
            px.between_sets(y, labels, how="min", as_frame=True)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Categorical(SET_LABELS, ["z", "unused", "y"]),
        pd.to_datetime(["2021-01-01", "2020-01-01"] * 2).tz_localize("Asia/Tokyo"),
        np.array(["2021-01-01", "2020-01-01"] * 2, "M8[ns]"),
        [True, False] * 2,
        pl.Series(SET_LABELS),
    ],
)
def test_sets_keep_their_labels(labels):
    actual = px.point_to_set(X, Y, how="min", labels=labels, as_frame=True)
    assert actual.shape == (3, 2)
    assert_allclose(actual[labels[0]], MATRIX[:, ::2].min(axis=1), rtol=1e-12)


def test_invalid_as_frame_is_rejected():
    for options in ({"condensed": True}, {"out": np.empty((3, 3))}):
        with pytest.raises(ValueError, match="as_frame=True cannot"):
            px.pairwise(X, as_frame=True, **options)
    with pytest.raises(TypeError, match="as_frame must be True or False"):
        px.pairwise(X, as_frame="polars")


def assert_cosine_neighbors(actual):
    """Assert that `actual` has the two cosine neighbors in Y of each non-zero row of X."""
    frame = actual.to_frame()
    assert frame.drop(columns="value").to_dict("list") == {
        "row": ["p", "p", "q", "q"],
        "neighbor": [40, 20, 20, 10],
        "rank": [1, 2, 1, 2],
    }
    assert_allclose(frame["value"], [0, 0.2, 0, 1 - 1.4 / 2**0.5], atol=1e-12)


def test_nearest_to_frame_and_to_scipy():
    actual = px.nearest(X, Y, "cosine", k=2)
    assert_cosine_neighbors(actual)
    assert_cosine_neighbors(pickle.loads(pickle.dumps(actual)))
    graph = actual.to_scipy()
    assert (graph.shape, graph.nnz, graph.indptr.tolist()) == ((3, 4), 4, [0, 2, 4, 4])
    assert_array_equal(graph.toarray()[[0, 0, 1, 1], [0, 2, 2, 3]], actual.values[:2].ravel())
    unlabeled = px.Nearest(*actual)
    assert unlabeled.to_frame()["neighbor"].tolist() == [0, 2, 2, 3]
    assert (unlabeled.to_scipy(columns=4) != graph).nnz == 0
    with pytest.raises(ValueError, match="give columns="):
        unlabeled.to_scipy()
    with pytest.raises(ValueError, match="columns must be at least 4"):
        unlabeled.to_scipy(columns=3)


def test_pickled_index_keeps_row_labels():
    """The stored index.pickle was written by `pickle.dumps(index, 4)`."""
    index = px.Index(Y, "cosine")
    stored = (Path(__file__).parents[1] / "stored/labelled/index.pickle").read_bytes()
    for copy in (index, pickle.loads(pickle.dumps(index)), pickle.loads(stored)):
        assert_cosine_neighbors(copy.nearest(X, k=2))
    index = pickle.loads(pickle.dumps(px.Index(convert_frame(Y, pl.DataFrame))))
    assert isinstance(index.nearest().to_frame(), pl.DataFrame)


def test_within_to_frame_and_indexing():
    actual, (rows, columns) = px.within(X, Y, threshold=2.1), np.nonzero(MATRIX <= 2.1)
    expected = {"row": X.index[rows], "neighbor": Y.index[columns], "value": MATRIX[rows, columns]}
    pd.testing.assert_frame_equal(actual.to_frame(), pd.DataFrame(expected))
    assert len(actual) == len(list(actual)) == 3
    for i in (0, 1, 2, -1, np.int64(-3)):
        assert_array_equal(actual[i].indices, np.flatnonzero(MATRIX[i] <= 2.1))
        assert_array_equal(actual[i].values, MATRIX[i, actual[i].indices])
    with pytest.raises(IndexError):
        actual[3]
    with pytest.raises(TypeError, match="position"):
        actual["p"]
    multi_indexed = X.set_index(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]))
    assert px.within(multi_indexed, threshold=1).to_frame()["row"].tolist() == [("a", 1), ("b", 1)]


@parametrize_unindexed_frames
def test_polars_and_arrow_neighbor_frames(frame_class):
    x, (rows, columns) = convert_frame(X, frame_class), np.nonzero(MATRIX <= 2.1)
    actual = px.within(x, convert_frame(Y, frame_class), threshold=2.1).to_frame()
    assert isinstance(actual, frame_class)
    assert_array_equal(
        list(to_column_dict(actual).values()), [rows, columns, MATRIX[rows, columns]]
    )
    assert to_column_dict(px.nearest(x, X).to_frame())["neighbor"] == ["p", "q", "zero"]
    assert len(px.within(x, threshold=-1).to_frame()) == 0
