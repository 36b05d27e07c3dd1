"""Tensors, extension dtypes, Arrow lists and NaN column names give the values of plain arrays."""

import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from oracles import assert_same
from scipy.spatial.distance import cdist

import proxim as px
from proxim._data.readers.dispatch import read_dataset

ROWS = np.array([[0.5, 1, 2], [3, 0.25, 1], [2, 2, 0], [4, 1, 1.5]], np.float32)


class Tensor:
    """A mock of torch.Tensor: conversion to NumPy fails for bfloat16 or with `requires_grad`."""

    def __init__(self, values, requires_grad=False):
        self.values, self.requires_grad = np.asarray(values), requires_grad
        self.shape = self.values.shape

    def __array__(self, dtype=None, copy=None):
        if self.requires_grad:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")
        if self.values.dtype == ml_dtypes.bfloat16:
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self.values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return Tensor(self.values[index], self.requires_grad)

    def detach(self):
        return Tensor(self.values)

    def float(self):
        return Tensor(self.values.astype(np.float32), self.requires_grad)

    def is_floating_point(self):
        return self.values.dtype.kind not in "biu"

    def element_size(self):
        return self.values.itemsize


def make_arrow_lists(rows):
    return pa.FixedSizeListArray.from_arrays(pa.array(rows.ravel()), rows.shape[1])


CONTAINERS = {
    "bfloat16": lambda rows: rows.astype(ml_dtypes.bfloat16),
    "float8_e5m2": lambda rows: rows.astype(ml_dtypes.float8_e5m2),
    "float8_e4m3fn": lambda rows: rows.astype(ml_dtypes.float8_e4m3fn),
    "tensor_with_grad": lambda rows: Tensor(rows, True),
    "bfloat16_tensor": lambda rows: Tensor(rows.astype(ml_dtypes.bfloat16), True),
    "xarray": xr.DataArray,
    "arrow": make_arrow_lists,
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_match_float32_arrays(convert):
    data, expected = convert(ROWS), cdist(ROWS, ROWS, "cityblock").astype(np.float32)
    for rows in (data, list(data), pd.Series(np.fromiter(data, object))):
        actual = px.pairwise(rows, None, "manhattan")
        assert actual.dtype == np.float32
        assert_same(actual, expected)
        assert px.Index(rows).nearest(data[2]).indices.tolist() == [[2]]
        assert len(px.drop_incomplete(rows).rows) == len(ROWS)
    assert_same(px.pairwise([list(row) for row in data], None, "manhattan"), expected)
    assert px.Manhattan()(data[0], list(data[1])) == expected[0, 1]
    assert px.Manhattan(weights=data[2])(ROWS[0], ROWS[1]) == 6.5


def test_labels_may_be_a_list_of_scalar_tensors():
    labels = np.array([0, 0, 1, 1])
    expected = px.between_sets(ROWS, labels, how="min")
    assert_same(px.between_sets(ROWS, list(Tensor(labels)), how="min"), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1"])
def test_arrow_lists_are_read_without_a_copy(dtype):
    rows = np.arange(24, dtype=dtype).reshape(8, 3)
    lists = make_arrow_lists(rows)
    for column in (lists, pd.Series(pd.arrays.ArrowExtensionArray(lists))):
        assert np.shares_memory(read_dataset(column, "X").matrix, rows)
    for column in (
        lists[2:7],
        pa.chunked_array([lists[2:4], lists[4:7]]),
        pa.array(list(rows[2:7])),
    ):
        assert_same(read_dataset(column, "X").matrix, rows[2:7])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1.0, 2], None], "row 1"),
        ([[1, 2], [3, None]], "row 1, column 1 is missing"),
        ([[1.0, 2], [3], [4, 5, 6]], "different lengths"),
    ],
)
def test_irregular_arrow_lists_are_rejected(rows, message):
    with pytest.raises(ValueError, match=message):
        px.pairwise(pa.array(rows))


def test_polars_strings_are_not_padded_to_maximum_length():
    frame = pl.DataFrame({"text": ["a"] * 2000 + ["b" * 10_000]})
    read_dataset(frame[:1], "X")
    tracemalloc.start()
    column = read_dataset(frame, "X").get_columns()[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert column.values.tolist() == frame["text"].to_list()
    assert peak < 1e6


@pytest.mark.parametrize("has_number_column", [False, True])
@pytest.mark.parametrize(
    "values",
    [["a", "b", None, "a"], [1.5, 2.5, None, 1.5], pd.array(["a", "b", None, "a"], "string")],
)
def test_nan_column_name(values, has_number_column):
    frame = pd.get_dummies(pd.Series(values), dummy_na=True)
    if has_number_column:
        frame[7.5] = [0.0, 1, 3, 2]
    reordered = pickle.loads(pickle.dumps(frame.iloc[:, ::-1]))
    rows, is_nan = frame.to_numpy(float), frame.columns.isna()
    expected = cdist(rows, rows, "cityblock")
    for queries in (reordered, reordered.to_dict("records"), [r for _, r in reordered.iterrows()]):
        assert_same(px.pairwise(queries, frame, "manhattan"), expected)
    assert px.Manhattan()(frame.iloc[0], reordered.iloc[2]) == expected[0, 2]
    weights = dict(zip(frame.columns, 1.0 + is_nan, strict=True))
    for measure in (
        px.fit("gower", frame),
        px.fit("log_range", frame),
        px.Manhattan(weights=weights),
        px.Gower(weights={float("nan"): 2}, kinds={float("nan"): "presence"}),
    ):
        restored = pickle.loads(pickle.dumps(measure))
        assert restored == measure and hash(restored) == hash(measure)
        assert_same(px.pairwise(reordered, frame, restored), px.pairwise(frame, None, measure))
    index = pickle.loads(pickle.dumps(px.Index(frame, px.Manhattan(weights=weights))))
    weighted = cdist(rows, rows, "cityblock", w=1.0 + is_nan)
    assert_same(index.nearest(reordered, k=4).values, np.sort(weighted))
    transform = pickle.loads(pickle.dumps(px.standardize(frame).transform))
    assert_same(transform(reordered), transform(frame))
    assert len(px.drop_incomplete(frame).rows) == 4
