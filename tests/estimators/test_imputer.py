"""Compares KNNImputer with scikit-learn's on numbers, and with a direct oracle on mixed tables."""

import datetime
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import impute

import proxim as px
from proxim.sklearn import KNNImputer


def make_incomplete_rows(rng, row_count, missing_fractions):
    X = rng.normal(size=(row_count, len(missing_fractions)))
    return np.where(rng.random(X.shape) < missing_fractions, np.nan, X)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize(
    "missing_fractions",
    [[0.3] * 8, [0, 0, 0.2], [0, 0.5, 0.5, 0.99, 1, 0.6], [0.8] * 4],
    ids=["shared search", "one column", "few donors", "undefined pairs"],
)
def test_numbers_equal_those_of_scikit_learn(rng, missing_fractions, weights):
    train, test = (make_incomplete_rows(rng, count, missing_fractions) for count in (300, 100))
    actual, expected = (
        cls(weights=weights, add_indicator=True).fit(train).transform(test)
        for cls in (KNNImputer, impute.KNNImputer)
    )
    assert_allclose(actual, expected, 1e-6, 1e-6)  # scikit-learn expands the norms


@pytest.mark.parametrize("dtype", ["i8", "f4"])
@pytest.mark.parametrize(("keep_empty_features", "output"), [(True, "default"), (False, "pandas")])
def test_placeholder_and_output_equal_those_of_scikit_learn(dtype, keep_empty_features, output):
    rows = np.array([[1, -1, 2], [-1, -1, 3], [4, -1, 9], [8, -1, -1]], dtype)
    X = pd.DataFrame(rows, [7, 7, 5, 1], ["a", "b", "c"])
    options = {"missing_values": -1, "n_neighbors": 1, "keep_empty_features": keep_empty_features}
    actual, expected = (
        cls(add_indicator=True, **options).set_output(transform=output).fit_transform(X)
        for cls in (KNNImputer, impute.KNNImputer)
    )
    assert type(actual) is type(expected)
    assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected))
    assert_array_equal(X, rows)


def test_row_does_not_depend_on_its_batch(rng):
    X = make_incomplete_rows(rng, 200, [0.3] * 8).round()  # many ties
    model = KNNImputer().fit(X)
    assert_array_equal(model.transform(X)[:20], [model.transform([row])[0] for row in X[:20]])


def test_mixed_frame_equals_the_oracle(penguins, rng):
    frame = penguins[0].mask(rng.random(penguins[0].shape) < 0.1).dropna(how="all")
    matrix, expected = px.pairwise(frame, measure="gower"), frame.copy()
    known_counts = frame.notna().sum(axis=1).to_numpy()
    for row, index in np.argwhere(frame.isna()):
        column = frame.iloc[:, index]
        is_donor = column.notna() & (2 * known_counts >= np.median(known_counts))
        donors = np.flatnonzero(is_donor & ~np.isnan(matrix[row]))
        values = column.iloc[donors[matrix[row, donors].argsort(kind="stable")[:5]]]
        is_number = column.dtype == float
        expected.iloc[row, index] = (
            values.mean() if is_number else Counter(values).most_common()[0][0]
        )
    model = pickle.loads(pickle.dumps(KNNImputer(metric="gower").fit(frame)))
    assert_frame_equal(model.transform(frame[frame.columns[::-1]]), expected)


def make_typed_frame():
    times = pd.to_datetime(["2020-01-01", "2020-03-01", "2029-01-01", "2031-05-05", "2020-03-01"])
    return pd.DataFrame(
        {
            "x": [0, 1, 2, 50, 1],
            "number": [1.0, 2, 6, 70, 3],
            "text": ["a", "b", "b", "c", "b"],
            "category": pd.Categorical([10, 20, 20, 30, 20]),
            "level": pd.Categorical(
                ["low", "high", "low", "top", "low"], ["low", "high", "top"], True
            ),
            "flag": pd.array([True, False, True, False, True], "boolean"),
            "time": times,
            "zoned": times.tz_localize("Europe/Paris"),
            "duration": times - times[0],
            "date": times.date,
        }
    ).set_axis(list("vwxyz"))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_keep_their_library_and_types(convert):
    complete = make_typed_frame()
    if convert == pl.from_pandas:  # Polars has only categories of text.
        complete = complete.drop(columns="category")
    frame = complete.copy()
    frame.iloc[-1, 1:] = None
    options = {"preserve_index": False} if convert == pa.Table.from_pandas else {}
    X, expected = convert(frame, **options), convert(complete, **options)
    model = KNNImputer(n_neighbors=3, metric=px.Gower(min_shared=1)).fit(X)
    for rows in (slice(None), slice(4, 5)):
        actual = model.transform(X[rows])
        assert type(actual) is type(X)
        if isinstance(X, pd.DataFrame):
            assert_frame_equal(actual, expected[rows])
        else:
            assert actual.schema == X.schema
            assert pl.DataFrame(actual).to_dicts() == pl.DataFrame(expected[rows]).to_dicts()
    assert pd.isna(frame["text"].iloc[-1])


def test_query_column_gains_the_categories_and_type_of_its_donors():
    model = KNNImputer(n_neighbors=1, metric="gower", add_indicator=True)
    model.fit(pd.DataFrame({"x": [0, 9, 5], "a": ["p", "q", None], "b": [True, False, True]}))
    query = pd.DataFrame({"x": [1, 8], "a": pd.Categorical([None, "q"]), "b": np.nan})
    assert model.transform(query).to_dict("list") == {
        "x": [1, 8],
        "a": ["p", "q"],
        "b": [True, False],
        "missingindicator_a": [True, False],
    }


def test_declared_kinds_and_symbol_measures_vote():
    X = np.array([[0, 1], [1, 7], [2, 7], [1, np.nan]])
    for metric, expected in [("gower", 5), (px.Gower(kinds={1: "nominal"}), 7), ("hamming", 7)]:
        assert KNNImputer(metric=metric).fit_transform(X)[-1, 1] == expected


def test_columns_outside_the_measure_are_filled():
    stations = pd.DataFrame(
        {"rain": [5, 90, None], "lat": [0, 0, 0], "lon": [179, 100, -179], "zone": ["a", "b", None]}
    )
    filled = KNNImputer(n_neighbors=1, metric=px.GreatCircle()).fit_transform(stations)
    assert filled.iloc[-1].tolist() == [5, 0, -179, "a"]


def test_text_placeholder_in_records():
    day = datetime.date(2020, 1, 1)
    rows = [[1, "a", day], [3, "?", day], ["?", "b", None], [9, "b", day]]
    filled = KNNImputer(missing_values="?", n_neighbors=1, metric="gower").fit_transform(rows)
    assert filled.tolist() == [[1, "a", day], [3, "a", day], [9, "b", day], [9, "b", day]]


def test_cell_without_donors_gets_the_mean_or_mode():
    model = KNNImputer(metric="gower").fit([[1, "a"], [2, "b"], [9, "b"]])
    assert model.transform([[None, None]]).tolist() == [[4, "b"]]


def test_function_receives_missing_values(rng):
    def compute_distance(x, y, missing_values):
        return np.nansum(abs(x - y)) + np.isnan(y).sum()

    X = make_incomplete_rows(rng, 30, [0, 0.2, 0.2])
    actual, expected = (
        cls(metric=compute_distance).fit(X).transform(X[:20] + 0.1)
        for cls in (KNNImputer, impute.KNNImputer)
    )
    assert_allclose(actual, expected, 1e-12)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 1], [1, 0]], {"metric": "precomputed"}, "must not be 'precomputed'"),
        ([[0, "a"], [1, None]], {}, "Gower compares mixed tables"),
        ([[0, "a"], [np.inf, None], [2, "b"]], {"metric": "gower"}, "row 1, column 0 is infinite"),
    ],
)
def test_invalid_input_raises(X, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        KNNImputer(**options).fit(X)
