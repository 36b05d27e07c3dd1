"""Compares proxim.dask with the local functions, in process and on a two-worker cluster."""

import contextlib
import os
import sys
from fractions import Fraction

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import polars as pl
import pytest
from dask.sizeof import sizeof
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

import proxim as px
import proxim.dask as pxd
from proxim._data.readers.dispatch import read_dataset

MEASURE_NAMES = [info.name for info in px.list_measures()]
DOMAINS = {info.name: info.domain for info in px.list_measures()}
MOMENT_BASED_MEASURES = ("mahalanobis", "standardized_euclidean")
SET_RULES = ["min", "max", "average", "centroid", "medoid", "hyperplane", "mahalanobis"]
TIMEOUT = 120  # in seconds; expires only in a failing test


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def make_rows(row_count, seed=0, domain="real"):
    values = np.random.default_rng(seed).random((row_count, 5))
    return {
        "binary": values > 0.5,
        "places": 80 * values[:, :2],
        "symbols": (3 * values).astype(int),
    }.get(domain, values)


def insert_missing_values(values, fraction, seed=0):
    is_missing = np.random.default_rng(seed).random(values.shape) < fraction
    return np.where(is_missing, nan, values)


def to_dask_array(values, chunk_sizes=12):
    return da.from_array(values, (chunk_sizes, 3), asarray=False)


def assert_computed_array_equal(actual, expected, tolerance=0.0):
    value = actual.compute()
    assert actual.shape == value.shape == expected.shape
    assert actual.dtype == value.dtype == expected.dtype
    assert_allclose(value, expected, rtol=tolerance, atol=tolerance)


def assert_same_nearest_result(actual, expected, tolerance=0.0):
    values, indices = dask.compute(*actual)
    assert actual.values.shape == expected.values.shape
    assert actual.values.dtype == values.dtype == expected.values.dtype
    assert_allclose(values, expected.values, rtol=tolerance)
    assert_array_equal(indices, expected.indices, strict=True)


@pytest.mark.parametrize("name", MEASURE_NAMES)
def test_every_measure_matches_local_result(name):
    X, Y = make_rows(14, 1, DOMAINS[name]), make_rows(25, 2, DOMAINS[name])
    x, y, labels = to_dask_array(X), to_dask_array(Y), np.arange(25) % 3
    tolerance = 1e-12 * (name in MOMENT_BASED_MEASURES)
    assert_computed_array_equal(pxd.pairwise(x, y, name), px.pairwise(X, Y, name), tolerance)
    assert_same_nearest_result(
        pxd.nearest(y, None, name, k=13), px.nearest(Y, None, name, k=13), tolerance
    )
    options = {"how": "average", "labels": labels}
    assert_computed_array_equal(
        pxd.point_to_set(x, y, name, **options), px.point_to_set(X, Y, name, **options), 1e-12
    )


@pytest.mark.parametrize("chunk_sizes", [2, (0, 1, 30, 0, 9), 40])
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_chunks_and_dtypes(chunk_sizes, dtype):
    X, Y = (9 * make_rows(7, 1)).astype(dtype), (9 * make_rows(40, 2)).astype(dtype)
    y = to_dask_array(Y, chunk_sizes)
    assert_computed_array_equal(pxd.pairwise(X, y), px.pairwise(X, Y))
    assert_computed_array_equal(
        pxd.pairwise(y, X.tolist(), dtype="f4"), px.pairwise(Y, X.tolist(), dtype="f4")
    )
    assert_same_nearest_result(pxd.nearest(X, y, k=40, workers=2), px.nearest(X, Y, k=40))
    for how in SET_RULES:
        tolerance = 1e-5 if dtype == "f4" else 1e-12
        assert_computed_array_equal(
            pxd.point_to_set(X, y, how=how), px.point_to_set(X, Y, how=how), tolerance
        )


def test_self_comparison():
    X = make_rows(30)
    x = to_dask_array(X)
    assert_computed_array_equal(pxd.pairwise(x), px.pairwise(X))
    assert_same_nearest_result(pxd.nearest(x, x, k=2), px.nearest(X, X, k=2))
    asymmetric = px.Custom(lambda u, v: max(v[0] - u[0], 0))
    assert_computed_array_equal(
        pxd.pairwise(x, measure=asymmetric), px.pairwise(X, measure=asymmetric)
    )


def test_empty_query_array():
    X, Y = make_rows(0), make_rows(20)
    assert_computed_array_equal(pxd.pairwise(X, to_dask_array(Y)), px.pairwise(X, Y))
    assert_computed_array_equal(pxd.pairwise(to_dask_array(Y), X), px.pairwise(Y, X))
    assert_same_nearest_result(pxd.nearest(X, to_dask_array(Y), k=2), px.nearest(X, Y, k=2))
    for how in SET_RULES:
        assert_computed_array_equal(pxd.point_to_set(X, to_dask_array(Y), how=how), np.empty(0))


def test_undefined_pairs():
    X = make_rows(26)
    X[[0, 12, 13, 24, 25]] = 0
    expected = px.nearest(X, None, "cosine", k=24)
    assert (expected.indices == 26).any()
    assert_same_nearest_result(pxd.nearest(to_dask_array(X), None, "cosine", k=24), expected)
    for how in ("min", "max", "average"):
        options = {"measure": "cosine", "how": how, "labels": np.arange(26) // 12}
        assert_computed_array_equal(
            pxd.point_to_set(to_dask_array(X), to_dask_array(X), **options),
            px.point_to_set(X, X, **options),
            1e-14,
        )
    with pytest.raises(ValueError, match="the set 2 of C has no medoid"):
        pxd.point_to_set(X, to_dask_array(X), **options | {"how": "medoid"}).compute()


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e200, 0)])
@pytest.mark.parametrize("how", SET_RULES)
def test_point_to_set_with_labels(how, scale, offset):
    X, C = make_rows(14, 1) * scale + offset, make_rows(45, 2) * scale + offset
    labels = np.array(list("cab"))[np.arange(45) * 7 // 45 % 3]
    expected = px.point_to_set(X, C, how=how, labels=labels)
    if how in ("hyperplane", "mahalanobis"):  # `offset` adds rounding error to the local mean
        expected = px.point_to_set(X - offset, C - offset, how=how, labels=labels)
    actual = pxd.point_to_set(
        to_dask_array(X), to_dask_array(C), how=how, labels=da.from_array(labels, 10)
    )
    assert_allclose(actual.compute(), expected, rtol=1e-10)


@pytest.mark.parametrize("how", ["min", "max", "centroid", "medoid"])
@pytest.mark.parametrize(
    "measure",
    [
        px.CosineSimilarity(missing="mean"),
        px.Manhattan(missing="skip", weights=[1, 0, 2, 1, 1]),
        px.StandardizedEuclidean(missing="conditional"),
    ],
    ids=repr,
)
def test_point_to_set_with_missing_values(measure, how):
    X, C = insert_missing_values(make_rows(8, 1), 0.2), insert_missing_values(make_rows(30, 2), 0.2)
    C[:12, 0] = nan
    options = {"how": how, "labels": [0] + [1, 2] * 14 + [1]}
    expected = px.point_to_set(X, C, measure, **options)
    assert_computed_array_equal(
        pxd.point_to_set(X, to_dask_array(C), measure, **options), expected, 1e-12
    )


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e200, 0), (1e-200, 0)])
@pytest.mark.parametrize(
    ("measure", "fraction"),
    [
        (px.StandardizedEuclidean(), 0),
        (px.StandardizedEuclidean(missing="mean", weights=[1, 1, 0, 1, 1]), 0.2),
        (px.Mahalanobis(), 0),
        (px.Mahalanobis(missing="mean"), 0.05),
        (px.Euclidean(missing="conditional"), 0.05),
        (px.Euclidean(missing="conditional"), 0.5),
        (px.LogRange(missing="mean"), 0.2),
    ],
    ids=repr,
)
def test_statistics_merge(measure, fraction, scale, offset):
    X = make_rows(60) * scale + offset
    X[:, 3] = 0.1
    X = insert_missing_values(X, fraction)
    actual, expected = pxd.fit(measure, to_dask_array(X, 6)).compute(), measure.fit(X)
    for name in ("mean", "deviations", "ranges", "covariance", "units"):
        if (value := getattr(expected, name, None)) is None:
            assert getattr(actual, name, None) is None
        else:
            assert_allclose(getattr(actual, name), value, rtol=1e-11)


def make_mixed_array():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": insert_missing_values(rng.random(40), 0.2),
            "town": rng.choice(np.array(["Ayr", "Ely", None]), 40),
            "grade": rng.integers(0, 30, 40),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, 40), "D"),
            "ill": rng.random(40) < 0.3,
            "serial": 2**60 + rng.integers(0, 99, 40),
        }
    )
    frame.loc[:11, ["size", "town"]] = None
    return frame.to_numpy(object)


@pytest.mark.parametrize(
    ("X", "measure"),
    [
        (make_mixed_array(), px.Gower()),
        (
            make_mixed_array(),
            px.GowerSimilarity(kinds={2: "ordinal", 4: "presence"}, weights={0: 0}),
        ),
        (make_mixed_array(), px.to_similarity(px.Gower(kinds={1: ["Ely", "Ayr", "Rye"]}))),
        (make_mixed_array()[:, [1, 2, 4]], px.Hamming(missing="mean")),
        (insert_missing_values(make_rows(40, domain="binary"), 0.2), px.Jaccard(missing="mean")),
        (np.ma.array(make_rows(40, domain="symbols"), mask=np.eye(40, 5)), px.Gower()),
    ],
)
def test_categorical_and_mixed_arrays(X, measure):
    assert pxd.fit(measure, to_dask_array(X, 4)).compute() == px.Index(X, measure).measure
    assert_computed_array_equal(
        pxd.pairwise(to_dask_array(X), measure=measure), px.pairwise(X, measure=measure)
    )
    options = {"measure": measure, "how": "medoid", "labels": np.arange(40) % 3}
    assert_computed_array_equal(
        pxd.point_to_set(X, to_dask_array(X), **options), px.point_to_set(X, X, **options)
    )


def make_customer_frame(row_count=40):
    """Return a mixed frame whose 8-row partitions differ in their categories; some have none."""
    rng = np.random.default_rng(1)
    sizes = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
    frame = pd.DataFrame(
        {
            "spent": insert_missing_values(rng.random(row_count), 0.2),
            "ward": pd.Categorical(rng.choice([101, 102, 350], row_count)),
            "size": pd.Categorical.from_codes(rng.integers(-1, 3, row_count), dtype=sizes),
            "stars": pd.Categorical(np.repeat([50, 7, 3, 1, 2], row_count // 5), ordered=True),
            "town": rng.choice(["Ayr", "Ely", "Rye"], row_count),
            "visits": pd.array(rng.choice(np.array([1, 5, None]), row_count), "Int64"),
            "serial": 2**60 + rng.integers(0, 99, row_count),
            "member": rng.random(row_count) < 0.5,
            "seen": pd.to_datetime(rng.integers(0, 99, row_count), unit="D", utc=True),
        }
    )
    frame.loc[:7, ["ward", "town", "visits", "seen"]] = None
    return frame


def to_dask_frame(frame, categories="known"):
    lazy = dd.from_pandas(frame, chunksize=8, sort=False)
    if categories == "known":
        return lazy

    def drop_unused_categories(partition):
        return partition.assign(
            **{name: partition[name].cat.remove_unused_categories() for name in ("ward", "stars")}
        )

    lazy = lazy.map_partitions(drop_unused_categories)
    return lazy.assign(ward=lazy["ward"].cat.as_unknown(), stars=lazy["stars"].cat.as_unknown())


def assert_same_within_result(actual, expected):
    actual = actual.compute()
    assert actual.shape == expected.shape
    for name in ("indptr", "indices", "values"):
        assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize("categories", ["known", "unknown"])
@pytest.mark.parametrize(
    "measure",
    [
        px.Gower(),
        px.GowerSimilarity(kinds={"member": "presence"}, weights={"town": 0, "size": 3}),
        px.to_similarity(px.Gower()),
        px.Hamming(missing="mean"),
    ],
    ids=repr,
)
def test_frames_preserve_column_names_and_kinds(measure, categories):
    Y = make_customer_frame()
    X = Y.iloc[3:20, ::-1]
    x, y = to_dask_frame(X), to_dask_frame(Y, categories)
    assert pxd.fit(measure, y).compute() == px.Index(Y, measure).measure
    assert_computed_array_equal(pxd.pairwise(y, None, measure), px.pairwise(Y, None, measure))
    assert_computed_array_equal(pxd.pairwise(x, Y, measure), px.pairwise(X, Y, measure))
    assert_same_nearest_result(pxd.nearest(X, y, measure, k=9), px.nearest(X, Y, measure, k=9))
    assert_same_within_result(
        pxd.within(x, y, measure, threshold=0.6), px.within(X, Y, measure, threshold=0.6)
    )
    for how in ("average", "medoid"):
        actual = pxd.point_to_set(x, y, measure, how=how, labels=y["stars"])
        assert_computed_array_equal(
            actual, px.point_to_set(X, Y, measure, how=how, labels=Y["stars"]), 1e-14
        )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("measure", "how"),
    [
        *(("euclidean", how) for how in SET_RULES),
        ("mahalanobis", "centroid"),
        (px.Manhattan(weights=dict(zip("cabed", range(5), strict=True))), "centroid"),
        (px.StandardizedEuclidean(weights=pd.Series(range(5), list("cabed"))), "centroid"),
        (px.to_similarity(px.LogRange(columns=list("cabed"))), "average"),
    ],
    ids=repr,
)
def test_columns_are_matched_by_name(measure, how, dtype):
    C = pd.DataFrame(make_rows(30) * [1, 2, 3, 4, 5], columns=list("abcde"), dtype=dtype)
    X = C.iloc[:9, ::-1] / 2
    expected = px.point_to_set(X, C, measure, how=how)
    actual = pxd.point_to_set(to_dask_frame(X), to_dask_frame(C), measure, how=how)
    assert_computed_array_equal(actual, expected, 1e-5 if dtype == "f4" else 1e-12)


def test_fitted_measure_stores_column_names():
    Y = pd.DataFrame(make_rows(30), columns=list("abcde"))
    for measure in (px.LogRange(), px.Euclidean(weights=[1, 2, 3, 4, 5])):
        assert pxd.fit(measure, to_dask_frame(Y)).compute() == measure.fit(Y)


def test_csv_and_filtered_frames(tmp_path):
    frame = make_customer_frame().drop(columns=["seen", "stars", "size", "visits"])
    for partition_index in range(5):
        frame[8 * partition_index : 8 * partition_index + 8].to_csv(
            tmp_path / f"{partition_index}.csv", index=False
        )
    frame.to_csv(tmp_path / "whole", index=False)
    dtype = {"ward": "category", "town": "category"}
    lazy = dd.read_csv(tmp_path / "*.csv", dtype=dtype)
    local_frame = pd.read_csv(tmp_path / "whole", dtype=dtype)
    assert_computed_array_equal(
        pxd.pairwise(lazy, measure="gower"), px.pairwise(local_frame, measure="gower")
    )
    lazy, local_frame = (
        lazy[lazy["town"].notnull()],
        local_frame[local_frame["town"].notnull()],
    )  # an empty partition
    options = {"measure": "gower", "how": "min"}
    expected = px.point_to_set(local_frame, local_frame, labels=local_frame["town"], **options)
    assert_computed_array_equal(
        pxd.point_to_set(lazy, lazy, labels=lazy["town"], **options), expected
    )
    assert_computed_array_equal(
        pxd.pairwise(lazy[lazy["spent"] > 9], lazy, "gower"), np.empty((0, 32))
    )


def test_series_bits_and_record_inputs():
    X, bits = make_rows(20), px.Bits.pack(make_rows(20, domain="binary"))
    with dask.config.set({"dataframe.convert-string": False}):
        vectors = dd.from_pandas(pd.Series(list(X)), chunksize=8)
    assert_computed_array_equal(pxd.pairwise(vectors, to_dask_array(X)), px.pairwise(X))
    assert_computed_array_equal(
        pxd.pairwise(bits, to_dask_array(bits.unpack()), "jaccard"),
        px.pairwise(bits, bits, "jaccard"),
    )
    records = [{"b": 1, "a": 5}]
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    assert_computed_array_equal(
        pxd.pairwise(records, to_dask_frame(frame)), px.pairwise(records, frame)
    )


def test_numeric_text_check_spans_all_partitions():
    names = pd.DataFrame({"name": (["Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gil", "0.5"]) * 3})
    assert_computed_array_equal(
        pxd.pairwise(to_dask_frame(names), measure="gower"), px.pairwise(names, measure="gower")
    )
    fees = pd.DataFrame({"fee": ["10", "?", *map(str, range(20))]})
    with pytest.raises(ValueError, match=r"'fee' of X is text that looks like numbers, with '\?'"):
        pxd.fit("gower", to_dask_frame(fees)).compute()


def test_records_may_lack_a_column():
    Y, X = make_customer_frame(), [{"town": "Ely", "spent": 0.5}]
    assert_computed_array_equal(
        pxd.pairwise(X, to_dask_frame(Y), "gower"), px.pairwise(X, Y, "gower")
    )


def test_misaligned_labels_raise():
    Y = make_customer_frame()
    with pytest.raises(ValueError, match="reindex"):
        pxd.point_to_set(Y, to_dask_frame(Y), "gower", how="min", labels=Y["member"][::-1])


def test_errors_in_frames():
    frame = pd.DataFrame(make_rows(30), columns=list("abcde"))
    frame.loc[27, "b"] = np.inf
    lazy = to_dask_frame(frame)
    with pytest.raises(ValueError, match="X at row 27, column 'b' is infinite"):
        pxd.pairwise(lazy[list("edcba")], frame[:5]).compute()
    with pytest.raises(ValueError, match=r"X lacks the columns \['e'\]"):
        pxd.nearest(lazy.rename(columns={"e": "f"}), lazy)
    orders = [["low", "high"], ["mid", "high"]]
    partitions = [pd.DataFrame({"risk": pd.Categorical(o, o, ordered=True)}) for o in orders]
    with pytest.raises(ValueError, match="order the categories of column 'risk' differently"):
        pxd.fit("gower", dd.from_map(lambda index: partitions[index], [0, 1]))
    source = [frame[:9]]
    result = pxd.pairwise(dd.from_map(lambda index: source[index], [0], meta=frame[:0]))
    source[0] = frame[:7]
    with pytest.raises(ValueError, match="had 9 rows and now has 7"):
        result.compute()


@pytest.mark.parametrize("chunk_sizes", [7, (0, 1, 30, 0, 9), 40])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("measure", "threshold"), [("euclidean", 0.6), ("cosine_similarity", 0.9), ("log_range", -1)]
)
def test_within_matches_local_result(measure, threshold, dtype, chunk_sizes):
    X, Y = make_rows(15, 1).astype(dtype), make_rows(40, 2).astype(dtype)
    options = {"measure": measure, "threshold": threshold}
    assert_same_within_result(
        pxd.within(to_dask_array(X), to_dask_array(Y, chunk_sizes), **options),
        px.within(X, Y, **options),
    )
    assert_same_within_result(
        pxd.within(to_dask_array(Y, chunk_sizes), **options), px.within(Y, **options)
    )
    assert_same_within_result(
        pxd.within(X[:0], to_dask_array(Y, chunk_sizes), **options), px.within(X[:0], Y, **options)
    )


def test_task_names_are_equal_only_for_equal_calls():
    def get_task_names(seed=0, weight=1, labels=3, power=1):
        X, frame = (
            to_dask_array(make_rows(30, seed)),
            to_dask_frame(make_customer_frame().assign(spent=float(seed))),
        )
        options = {"labels": np.arange(30) % labels}
        measure = px.Mahalanobis() if weight == 1 else px.LogRange()
        results = [
            pxd.pairwise(X, measure=measure),
            pxd.pairwise(X, measure=lambda x, y: abs(x - y).sum() ** power),
            pxd.nearest(frame, make_customer_frame(), px.Gower(weights={"town": weight})).indices,
            *(pxd.point_to_set(X, X, how=how, **options) for how in SET_RULES),
        ]
        delayed = [pxd.fit("gower", frame), pxd.within(X, measure=measure, threshold=power)]
        return np.array([result.name for result in results] + [result.key for result in delayed])

    baseline = get_task_names()
    assert_array_equal(baseline, get_task_names())
    assert (baseline != get_task_names(seed=1)).all()
    assert np.flatnonzero(baseline != get_task_names(weight=2)).tolist() == [0, 2, 11]
    assert np.flatnonzero(baseline != get_task_names(labels=2)).tolist() == list(range(3, 10))
    assert np.flatnonzero(baseline != get_task_names(power=2)).tolist() == [1, 11]


@pytest.mark.parametrize("scale", [1e-300, 3e-308, 1e-310])
def test_average_is_accurate_near_underflow(scale):
    C = np.zeros((3000, 1))
    C[:, 0] = (1 + np.random.default_rng(0).random(3000)) * scale
    exact = float(sum(map(Fraction, C[:, 0])) / len(C))
    actual = pxd.point_to_set([[0.0]], to_dask_array(C, 100), "manhattan", how="average").compute()
    assert_allclose(actual, [exact], rtol=1e-12, atol=0)


def test_evaluation_is_lazy_and_fits_measure_once(monkeypatch):
    loaded, fits, replace = [], [], px.Mahalanobis._replace

    def load_block(block):
        loaded.append(len(block))
        return block

    monkeypatch.setattr(
        px.Mahalanobis,
        "_replace",
        lambda measure, **p: fits.append(measure) or replace(measure, **p),
    )
    y = da.from_array(make_rows(40), (10, 5)).map_blocks(load_block, meta=np.empty((0, 0)))
    pxd.pairwise(y, measure="mahalanobis")
    for how in SET_RULES:
        pxd.point_to_set(y, y, how=how)
    actual = pxd.nearest(to_dask_array(make_rows(30)), y, "mahalanobis")
    assert not loaded and not fits
    dask.compute(*actual)
    assert loaded == [10] * 4 and len(fits) == 1


@pytest.mark.parametrize("measure", ["euclidean", "seuclidean", "hamming", "gower"])
@pytest.mark.parametrize("side", [0, 1])
def test_errors_name_global_rows(side, measure):
    arrays = [make_rows(30), make_rows(30)]
    arrays[side][27, 3] = np.inf
    x, y = map(to_dask_array, arrays)
    results = [("XY", pxd.pairwise(x, y, measure)), ("XY", pxd.nearest(x, y, measure).indices)]
    for how in SET_RULES if measure == "euclidean" else ["average"]:
        results.append(("XC", pxd.point_to_set(x, y, measure, how=how)))
    for names, result in results:
        with pytest.raises(ValueError, match=f"{names[side]} at row 27, column 3 is infinite"):
            result.compute()


def test_errors_in_statistics():
    X = make_rows(30)
    X[:, 2] = 1
    with pytest.raises(ValueError, match="C is degenerate: its 30 rows"):
        pxd.point_to_set(X, to_dask_array(X), how="mahalanobis").compute()
    X[:, 2] = nan
    for measure in (px.Euclidean(missing="mean"), px.Hamming(missing="mean")):
        with pytest.raises(ValueError, match="X has only missing values in column 2"):
            pxd.fit(measure, to_dask_array(X)).compute()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: pxd.pairwise(x[0]), ValueError, "two-dimensional"),
        (lambda x: pxd.pairwise(x, x[:, :2]), ValueError, "X has 5 features, but Y has 2"),
        (lambda x: pxd.pairwise(x[x[:, 0] > 0.5]), ValueError, "compute_chunk_sizes"),
        (lambda x: pxd.pairwise(x * 1j), TypeError, "complex"),
        (lambda x: pxd.pairwise(dask.delayed(make_rows)(3)), TypeError, "not Delayed"),
        (lambda x: pxd.within(x, threshold="1"), TypeError, "threshold"),
        (lambda x: pxd.pairwise(x, dtype=int), TypeError, "dtype"),
        (lambda x: pxd.pairwise(x, workers=0), ValueError, "workers"),
        (lambda x: pxd.pairwise(x, x[:0], "seuclidean"), ValueError, "Y is empty"),
        (lambda x: pxd.pairwise(x, None, px.Euclidean(weights=[1])), ValueError, "features"),
        (lambda x: pxd.fit("mahalanobis", da.ones((9, 10**6), chunks=(3, -1))), MemoryError, "GB"),
        (lambda x: pxd.nearest(x, k=30), ValueError, "29 candidates"),
        (lambda x: pxd.point_to_set(x, x[:0], how="min"), ValueError, "empty set"),
        (lambda x: pxd.point_to_set(x, x, how="ward"), ValueError, "how must be"),
        (lambda x: pxd.point_to_set(x, x, how="median_center"), ValueError, "not distributed"),
        (lambda x: pxd.point_to_set(x, x, how="hypersphere"), ValueError, "not distributed"),
        (lambda x: pxd.point_to_set(x, x, "gower", how="centroid"), ValueError, "mean vectors"),
        (lambda x: pxd.point_to_set(x, x, "cosine", how="hyperplane"), ValueError, "own distance"),
        (lambda x: pxd.point_to_set(x, x, how="min", labels=[1]), ValueError, "length 1"),
    ],
)
def test_invalid_arguments_raise_before_compute(call, error, message):
    with pytest.raises(error, match=message):
        call(to_dask_array(make_rows(30)))


@pytest.fixture(scope="module")
def client():
    settings = {
        # Workers retry a terminated peer until this timeout, so keep it far below TIMEOUT.
        "distributed.comm.timeouts.connect": "15s",
        # Otherwise a slow restart times out.
        "distributed.deploy.lost-worker-timeout": f"{TIMEOUT}s",
        "distributed.scheduler.work-stealing": False,
        "distributed.worker.profile.enabled": False,
    }
    with (
        dask.config.set(settings),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # an ephemeral HTTP port
            memory_limit=0,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False, timeout=TIMEOUT) as client,
    ):
        client.wait_for_workers(2, timeout=TIMEOUT)
        yield client


def make_jobs(module, X, Y):
    labels = np.arange(len(Y)) % 4
    return [
        module.pairwise(X, Y, "gower"),
        *module.nearest(X, Y, "log_range", k=7),
        *module.nearest(Y, k=3),
        module.point_to_set(X, Y, "mahalanobis", how="average", labels=labels),
        *(module.point_to_set(X, Y, how=how, labels=labels) for how in SET_RULES[3:]),
    ]


def check_cluster(client):
    X, Y = make_rows(150, 1), make_rows(400, 2)
    lazy = make_jobs(pxd, to_dask_array(X, 100), to_dask_array(Y, 100))
    actual = [future.result(TIMEOUT) for future in client.compute(lazy)]
    for index, (value, expected) in enumerate(zip(actual, make_jobs(px, X, Y), strict=True)):
        assert_allclose(value, expected, rtol=0, atol=0 if index < 5 else 1e-12)
    for value, expected in zip(actual, dask.compute(*lazy), strict=True):
        assert_array_equal(value, expected)


def test_arrays_on_distributed_cluster(client):
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
    check_cluster(client)


def test_frames_on_distributed_cluster(client):
    Y = make_customer_frame()
    X = Y.iloc[3:20, ::-1]
    with dask.config.set(scheduler=client):
        x, y = to_dask_frame(X), to_dask_frame(Y, "unknown").persist()
        assert_computed_array_equal(pxd.pairwise(x, y, "gower"), px.pairwise(X, Y, "gower"))
        assert_same_nearest_result(pxd.nearest(X, y, "gower", k=3), px.nearest(X, Y, "gower", k=3))
        options = {"measure": "gower", "threshold": 0.4}
        assert_same_within_result(pxd.within(y, **options), px.within(Y, **options))
        actual = pxd.point_to_set(x, y, "gower", how="medoid", labels=y["stars"])
        assert_computed_array_equal(
            actual, px.point_to_set(X, Y, "gower", how="medoid", labels=Y["stars"])
        )


def test_results_are_correct_after_worker_crash(client, tmp_path):
    marker = tmp_path / "lost"

    class Crash(distributed.WorkerPlugin):
        """Terminates the first worker that finishes 30 tasks, which discards their results."""

        finished = 0

        def transition(self, key, start, finish, **_):
            self.finished += (start, finish) == ("executing", "memory")
            if self.finished == 30:
                with contextlib.suppress(FileExistsError):
                    with marker.open("x") as file:
                        file.write(str(os.getpid()))
                    os._exit(1)

    before = set(client.run(os.getpid).values())
    client.register_plugin(Crash())
    check_cluster(client)
    assert int(marker.read_text()) in before
    client.wait_for_workers(2, timeout=TIMEOUT)  # avoids a race between shutdown and restart


def test_coordinate_columns_are_selected_from_frame():
    towns = pd.DataFrame({"lon": [2.35, -0.12, 9], "name": list("abc"), "Lat": [48.85, 51.5, 7]})
    frame = dd.from_pandas(towns, 2)
    for measure in (
        "great_circle",
        px.GreatCircle(columns=("Lat", "lon")),
        px.GreatCircle.fit(towns),
    ):
        np.testing.assert_array_equal(
            pxd.pairwise(frame, towns, measure), px.pairwise(towns, None, measure)
        )


def test_precomputed_matrix_raises():
    with pytest.raises(TypeError, match="no precomputed matrix"):
        pxd.pairwise(da.zeros((4, 4), chunks=2), measure="precomputed")


def create_merged_frames():
    rng = np.random.default_rng(0)
    left = pd.DataFrame({"k": rng.integers(0, 9, 90), "a": rng.random(90)})
    right = pd.DataFrame({"k": np.arange(9), "b": rng.random(9)})
    lazy = dd.from_pandas(left, 4).merge(dd.from_pandas(right, 3), on="k", broadcast=False)
    return lazy, left.merge(right, on="k")


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("how", ["min", "average", "centroid", "medoid"])
@pytest.mark.parametrize("is_repartitioned", [False, True])
def test_labels_stay_aligned_after_merge(is_repartitioned, how, scheduler):
    lazy, frame = create_merged_frames()
    reference = lazy[["a"]].repartition(npartitions=2) if is_repartitioned else lazy[["a"]]
    expected = px.point_to_set([[0.3]], frame[["a"]], "sqeuclidean", how=how, labels=frame["k"])
    with dask.config.set(scheduler=scheduler):
        actual = pxd.point_to_set([[0.3]], reference, "sqeuclidean", how=how, labels=lazy["k"])
        assert_computed_array_equal(actual, expected, 1e-12)


def test_labels_stay_aligned_when_partitions_are_permuted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(40), "k": pd.Categorical(list("xyzy") * 10)})
    seeds = iter(range(1000))

    def load_partition(index):
        return frame[20 * index : 20 * index + 20].sample(frac=1, random_state=next(seeds))

    lazy = dd.from_map(load_partition, [0, 1], meta=frame[:0])
    actual = pxd.point_to_set([[0.3]], lazy[["a"]], how="average", labels=lazy["k"])
    assert_computed_array_equal(
        actual, px.point_to_set([[0.3]], frame[["a"]], how="average", labels=frame["k"]), 1e-12
    )
    frame.loc[0, "k"] = "z"
    with pytest.raises(ValueError, match="labels of a partition of C changed.*persist"):
        actual.compute()


@pytest.mark.parametrize("container", ["array", "frame", "mixed_frame", "dict"])
def test_edits_after_call_do_not_affect_result(container):
    values = make_rows(6)
    frame = pd.DataFrame(values, columns=list("abcde"), copy=False)
    X = {
        "array": values,
        "frame": frame,
        "mixed_frame": frame.assign(town=list("xyzxyz")),
        "dict": {"a": values[:, 0], "b": values[:, 1]},
    }[container]
    expected, actual = px.pairwise(X, measure="gower"), pxd.pairwise(X, measure="gower")
    values[0, 0] = 99
    if container == "mixed_frame":
        del frame  # A second reference would trigger copy-on-write in pandas.
        X.iloc[0, 0] = 99
    assert_computed_array_equal(actual, expected)


@pytest.mark.parametrize("partition_count", [1, 2])
@pytest.mark.parametrize("values", [[20, 21, 80, 30], [25000, 26000, 90000, None], [0.5, 1, 9, 2]])
def test_object_column_of_numbers_is_numeric_or_raises(values, partition_count):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=object), "y": [1.0, 2, 3, 5]})
    lazy, expected = dd.from_pandas(frame, partition_count), px.pairwise(frame, measure="gower")
    with pytest.raises(ValueError, match="'x' of X is text that looks like numbers"):
        pxd.pairwise(lazy, measure="gower").compute()
    assert_computed_array_equal(
        pxd.pairwise(lazy.assign(x=dd.to_numeric(lazy["x"])), measure="gower"), expected
    )
    nominal = px.Gower(kinds={"x": "nominal"})
    assert_computed_array_equal(
        pxd.pairwise(lazy, measure=nominal), px.pairwise(frame, measure=nominal)
    )
    with dask.config.set({"dataframe.convert-string": False}):
        assert_computed_array_equal(
            pxd.pairwise(dd.from_pandas(frame, partition_count), measure="gower"), expected
        )


def test_array_query_planning_raises():
    X = to_dask_array(make_rows(6))
    with (
        dask.config.set({"array.query-planning": True}),
        pytest.raises(ValueError, match="array.query-planning; set that option to False"),
    ):
        pxd.pairwise(X)


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame])
def test_sizeof_includes_text(library):
    strings = [f"{index:x<1000}" for index in range(1000)]
    expected = sum(map(sys.getsizeof, strings))
    assert expected <= sizeof(read_dataset(library({"text": strings}), "X")) < 1.1 * expected


@pytest.mark.parametrize("fit", [px.fit, pxd.fit])
@pytest.mark.parametrize("measure", ["log_range", px.LogRange(), lambda x, y: 0.0])
def test_fit_rejects_swapped_arguments(fit, measure):
    for X in (
        make_rows(6),
        to_dask_array(make_rows(6)),
        make_customer_frame(),
        to_dask_frame(make_customer_frame()),
    ):
        with pytest.raises(TypeError, match=r"call fit\(measure, X\)"):
            fit(X, measure)
