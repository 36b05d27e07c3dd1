"""Tests standardize, discretize, drop_incomplete, balance_weights and contingency_table."""

import statistics

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same

import proxim as px


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e300, 0), (1e-300, 0), (1, 1024)])
def test_standardize_matches_numpy(scale, offset, rng):
    X = rng.normal(size=(30, 3))
    X[4, 1] = np.nan
    low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
    z_scores = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0, ddof=1)
    transformed = np.c_[X * scale + offset, [0.1] * 30]
    for how, expected in (("zscore", z_scores), ("range", (X - low) / (high - low))):
        values, transform = px.standardize(transformed, how)
        np.testing.assert_allclose(values[:, :3], expected, atol=1e-12, rtol=0)
        assert not values[:, 3].any()
        assert_same(transform(transformed[5:9]), values[5:9])
        assert_same(transform(transformed[5]), values[5])


def test_transforms_match_columns_by_name():
    frame = pd.DataFrame({"a": [0, 1, 2], "b": [50, 10, 30]})
    for values, transform in (px.standardize(frame), px.discretize(frame, 2)):
        assert_same(transform(frame[["b", "a"]]), values)
        with pytest.raises(ValueError, match="lacks"):
            transform(frame[["a"]])
    assert px.standardize(frame.astype("f4")).values.to_numpy().dtype == np.float32


def test_discretize_matches_histogram(rng):
    X = rng.exponential(size=(200, 2))
    for column, codes in zip(X.T, px.discretize(X, 7).values.T, strict=True):
        assert_same(np.bincount(codes), np.histogram(column, 7)[0])
    assert np.bincount(px.discretize(X, 4, "frequency").values[:, 0]).tolist() == [50] * 4
    tenths = np.arange(11)[:, None] / 10
    assert px.discretize(tenths, 10).values.ravel().tolist() == [*range(10), 9]


@pytest.mark.parametrize("how", ["width", "frequency"])
def test_discretize_constant_huge_and_incomplete_features(how):
    codes = px.discretize([[7, -1e308, 0], [7, 1e308, 1], [7, None, None]], 2, how).values
    assert_same(codes, np.array([[0, 0, 0], [0, 1, 1], [0, np.nan, np.nan]]))
    assert not px.discretize([[1], [2]], 1, how).values.any()


def test_discretize_with_explicit_edges():
    table = {"a": [0, 1, 2], "b": [0, 1, 2]}
    assert px.discretize(table, edges=[1, 2]).values.T.tolist() == [[0, 1, 2]] * 2
    for edges in ([[1], [-1, 2]], {"b": [-1, 2], "a": [1]}):
        assert px.discretize(table, edges=edges).values.T.tolist() == [[0, 1, 1], [1, 1, 2]]


@pytest.mark.parametrize("convert", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_drop_incomplete_keeps_the_container(convert):
    table = convert({"a": [1.0, np.nan, 3, 4], "b": ["w", "x", None, "z"]})
    rows, kept_indices = px.drop_incomplete(table)
    assert type(rows) is type(table)
    assert kept_indices.tolist() == [0, 3]
    assert px.pairwise(rows, table, px.HammingCount(missing="skip")).argmin(1).tolist() == [0, 3]
    assert not len(px.drop_incomplete(convert({"a": [np.nan]})).kept)


def test_drop_incomplete_arrays():
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    for X in (masked, masked.astype(float).filled(np.nan)):
        assert px.drop_incomplete(X).rows.tolist() == [[3, 4]]


def test_balance_weights_by_name():
    assert px.balance_weights({"r": 1, "g": 1, "size": 2}) == {"r": 0.75, "g": 0.75, "size": 1.5}


def test_contingency_table_counts_symbol_pairs(rng):
    x, y = rng.integers(0, 5, (2, 500))
    expected = np.zeros((7, 7), np.int64)
    np.add.at(expected, (x, y), 1)
    assert_same(px.contingency_table(x, y, k=7), expected)
    letters = np.array(list("abcde"))
    for convert in (
        np.uint8,
        np.float64,
        np.uint64,
        lambda v: v - 2,
        lambda v: pd.Series(letters[v]),
    ):
        assert_same(px.contingency_table(convert(x), convert(y)), expected[:5, :5])
    assert px.contingency_table([True, True], px.Bits.pack([0, 1])).tolist() == [[0, 0], [1, 1]]
    years = np.array(["2020", "2021"])
    actual = px.contingency_table(years.astype("M8[ns]"), years.astype("M8[D]"))
    assert actual.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.standardize([[1]], "unit"), "how"),
        (lambda: px.standardize([[np.inf]]), "infinite"),
        (lambda: px.standardize([[None, 1]]), "only missing values in column 0"),
        (lambda: px.standardize(np.empty((0, 1))), "empty"),
        (lambda: px.standardize([[-1e308], [1e308]], "range"), "exceeds float64"),
        (lambda: px.Scaler([0], [0]), "scale"),
        (lambda: px.discretize([[1]], 0), "bins"),
        (lambda: px.discretize([[1]], 2, edges=[1]), "not both"),
        (lambda: px.discretize([[1]], edges=3), "edges"),
        (lambda: px.discretize([[1]], edges=[2, 1]), "ascending"),
        (lambda: px.discretize([[1]], edges=[[1], [2]]), "2 lists for 1"),
        (lambda: px.balance_weights([]), "empty"),
        (lambda: px.balance_weights(3), "groups"),
        (lambda: px.balance_weights(["a", None]), "missing"),
        (lambda: px.contingency_table([0, 3], [0, 1], k=3), "x has the symbol 3"),
        (lambda: px.contingency_table([0, 1], [0, -1], k=3), "y has the symbol -1"),
        (lambda: px.contingency_table([0], [0, 1]), "y has 2"),
        (lambda: px.contingency_table([None], [0]), "missing"),
        (lambda: px.contingency_table([10**9], [0]), "too large"),
        (lambda: px.contingency_table([1e300], [0]), "too large"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (129, 5), (700, 9), (3, 70)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e-300, 0), (1e300, 5e300)])
def test_statistics_are_accurate_and_independent_of_layout(shape, scale, offset, rng):
    X = rng.normal(size=shape) * scale + offset
    X[1:][rng.random(shape)[1:] < 0.1] = np.nan
    X = X[::-1]
    scaler = px.standardize(X).transform
    for column, mean, deviation in zip(X.T, scaler.offset, scaler.scale, strict=True):
        non_missing = column[~np.isnan(column)].tolist()
        assert mean == pytest.approx(statistics.mean(non_missing), rel=1e-15, abs=1e-14 * scale)
        expected = statistics.stdev(non_missing) if len(non_missing) > 1 else 1
        assert deviation == pytest.approx(expected, rel=1e-14, abs=0)
    for array in (X.copy(), np.asfortranarray(X), X.astype(">f8"), X.repeat(2, axis=1)[:, ::2]):
        other_scaler = px.standardize(array).transform
        assert (other_scaler.offset == scaler.offset).all()
        assert (other_scaler.scale == scaler.scale).all()


@pytest.mark.parametrize("make_native", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("fit_transform", "expected"),
    [
        (lambda X: px.standardize(X, "range"), {"b": [0, 0.25, 1], "a": [1, 0.5, 0]}),
        (lambda X: px.discretize(X, 2), {"b": [0, 0, 1], "a": [1, 1, 0]}),
    ],
)
def test_transforms_keep_names_and_library(make_native, fit_transform, expected):
    frame = make_native({"b": [0, 1, 4], "a": [9, 7, 5]})
    values, transform = fit_transform(frame)
    for actual in (values, transform(make_native({"a": [9, 7, 5], "b": [0, 1, 4]}))):
        assert type(actual) is type(frame)
        assert list(pa.table(actual).to_pydict().items()) == list(expected.items())


def test_standardize_keeps_the_pandas_index():
    frame = pd.DataFrame({"a": [1.0, 3, 8], 7: [2.0, None, 0]}, index=list("xyz"))
    pd.testing.assert_frame_equal(
        px.standardize(frame).values, (frame - frame.mean()) / frame.std()
    )
