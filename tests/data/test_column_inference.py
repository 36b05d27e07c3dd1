"""Tests integers stored as text, single-row references, extreme times and wrong separators."""

import datetime
import io
import pickle

import numpy as np
import pytest

import proxim as px

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])


def compute_gower(table):
    return px.pairwise(table, None, "gower", condensed=True)


def make_dask_frame(columns):
    return pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(columns), 2)


@pytest.mark.parametrize(
    "cells", [["20", "21", "80"], ["0", "-1", "12345"], ["20", None, "21", "80"]]
)
def test_integers_as_text_are_rejected(make_frame, cells):
    with pytest.raises(ValueError, match=r"column 'age'.*looks like numbers.*'nominal'"):
        compute_gower(make_frame({"age": cells}))
    assert (
        px.pairwise(make_frame({"age": cells}), None, px.Gower(kinds={"age": "nominal"}))[0, 2] == 1
    )


@pytest.mark.parametrize(
    "cells", [["020", "21", "80"], ["10001", "10002", "902101"], ["1", "2", "1"]]
)
def test_codes_as_text_are_nominal(make_frame, cells):
    assert px.Gower.fit(make_frame({"code": cells})).kinds["code"] == "nominal"


@pytest.mark.parametrize("converts_strings", [False, True])
def test_dask_detects_integers_as_text_across_partitions(converts_strings):
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": converts_strings}):
        with pytest.raises(ValueError, match=r"column 'age'.*looks like numbers"):
            px.dask.fit("gower", make_dask_frame({"age": ["20", "20", "21", "80"]})).compute()
        for cells in (["1", "2", "3", "4", "5", "06"], ["1", "2", "1", "2"]):
            assert (
                px.dask.fit("gower", make_dask_frame({"a": cells})).compute().kinds["a"]
                == "nominal"
            )


@pytest.mark.parametrize(
    "name", ["gower", "gower_similarity", "log_range", "seuclidean", "mahalanobis"]
)
def test_scale_fit_rejects_single_row(make_frame, name):
    queries, reference = make_frame({"x": [1, 2, 9]}), make_frame({"x": [3]})
    for call in (
        lambda: px.pairwise(queries, reference, name),
        lambda: px.nearest(queries, reference, name),
        lambda: px.point_to_set(queries, reference, name, how="min"),
        lambda: px.Index(reference, name),
        lambda: px.fit(name, reference),
    ):
        with pytest.raises(ValueError, match=r"at least 2 rows.*px\.fit"):
            call()
    assert len(np.unique(px.pairwise(queries, reference, px.fit(name, queries)))) == 3
    assert px.pairwise(reference, None, name).item() == name.endswith("similarity")


@pytest.mark.parametrize("name", ["gower", "log_range"])
def test_dask_scale_fit_rejects_single_row(name):
    with pytest.raises(ValueError, match=r"at least 2 rows.*px\.fit"):
        px.dask.fit(name, make_dask_frame({"x": [3]})).compute()
    columns = {"x": [3, 3, 3, 3]}
    assert px.dask.fit(name, make_dask_frame(columns)).compute() == px.fit(name, columns)


def test_nominal_fit_accepts_single_row():
    assert px.pairwise({"a": ["x", "y"]}, {"a": ["y"]}, "gower").tolist() == [[1], [0]]


EXTREME_TIMES = [
    [pd.Timestamp.min, pd.Timestamp(0), pd.Timestamp.max],
    [pd.Timedelta.min, pd.Timedelta(0), pd.Timedelta.max],
]


@pytest.mark.parametrize("times", EXTREME_TIMES)
@pytest.mark.parametrize(
    "convert", [lambda frame: frame.to_dict("list"), pd.DataFrame, pl.from_pandas, pa.table]
)
def test_extreme_times_do_not_overflow(times, convert):
    np.testing.assert_allclose(
        compute_gower(convert(pd.DataFrame({"t": times}))), [0.5, 1, 0.5], 1e-12
    )


def test_longest_timedelta_does_not_overflow():
    cells = [datetime.timedelta(0, 0, 1), datetime.timedelta(250_000_000), datetime.timedelta.max]
    np.testing.assert_allclose(compute_gower({"t": cells}), [0.25, 1, 0.75], 1e-12)


def test_nanosecond_timestamps_mixed_with_year_9999():
    max_datetime = datetime.datetime(9999, 1, 1)
    frame = pd.DataFrame(
        {"t": pd.Series([pd.Timestamp(1), pd.Timestamp(2), max_datetime], dtype=object)}
    )
    range_nanoseconds = (max_datetime - datetime.datetime(1970, 1, 1)).total_seconds() * 1e9
    np.testing.assert_allclose(compute_gower(frame), [1 / range_nanoseconds, 1, 1], 1e-12)
    assert px.pairwise(frame, {"t": [max_datetime]}, "hamming").tolist() == [[1], [1], [0]]
    assert px.center([[0], [1], [2]], how="centroid", labels=frame["t"]).point.tolist() == [
        [0],
        [1],
        [2],
    ]
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
        assert px.dask.fit("gower", make_dask_frame(frame)).compute() == px.fit("gower", frame)


@pytest.mark.parametrize(
    "convert", [pa.table, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_times_of_day_keep_nanoseconds(convert):
    frame = convert(pa.table({"t": pa.array([0, 1, 4, None], pa.time64("ns"))}))
    expected = np.abs(np.subtract.outer(*[[0, 1, 4, np.nan]] * 2))
    np.testing.assert_allclose(px.pairwise(frame, None, "gower"), expected / 4, 1e-12)
    hamming = px.Hamming(missing="skip")
    np.testing.assert_array_equal(px.pairwise(frame, None, hamming), np.sign(expected))
    index = pickle.loads(pickle.dumps(px.Index(frame, px.Gower(kinds=["ordinal"]))))
    assert index.nearest({"t": datetime.time()}, k=3).values.tolist() == [[0, 0.5, 1]]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_file_read_with_the_wrong_separator_is_rejected(read_csv, separator):
    text = "age,town\n20,Ayr\n21,Ely\n80,Ayr\n".replace(",", separator)
    with pytest.raises(ValueError, match="read the file with that separator"):
        px.pairwise(read_csv(io.BytesIO(text.encode())), measure="gower")
