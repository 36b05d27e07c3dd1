"""Checks that uncleaned tables are read correctly, or rejected with the column and a remedy."""

import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from oracles import assert_same

import proxim as px
from proxim._data.readers.dispatch import read_dataset, read_queries

FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table, "dict": dict}
READERS = {"pandas": pd.read_csv, "polars": pl.read_csv, "arrow": pyarrow.csv.read_csv}
ENTRY_POINTS = {
    "pairwise": px.pairwise,
    "paired": lambda X, Y, measure: px.paired(X, Y, px.Index(Y, measure).measure),
    "nearest": px.nearest,
    "within": lambda X, Y, measure: px.within(X, Y, measure, threshold=1),
    "Index": lambda X, Y, measure: px.Index(Y, measure).nearest(X),
    "pickled Index": lambda X, Y, measure: pickle.loads(pickle.dumps(px.Index(Y, measure))).nearest(
        X
    ),
    "point_to_set": lambda X, Y, measure: px.point_to_set(X, Y, measure, how="min"),
}
parametrize_frames = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
NOON = dt.datetime(2020, 1, 1, 12)


@pytest.fixture(params=READERS)
def read_csv(request):
    return lambda text: READERS[request.param](io.BytesIO(text.encode()))


def compute_gower(table, **options):
    return px.pairwise(table, None, px.Gower(**options), condensed=True).tolist()


# Numbers and dates stored as text


@pytest.mark.parametrize("invalid_cell", ["?", " ", "1,200", "ten", "$5"])
def test_non_numeric_cell_in_numeric_column_is_rejected(read_csv, invalid_cell):
    table = read_csv(f'fee\n10\n11\n110\n"{invalid_cell}"\n')
    with pytest.raises(ValueError, match=r"'fee'.*looks like numbers.*row 3.*kinds=") as error_info:
        compute_gower(table)
    assert repr(invalid_cell) in str(error_info.value)
    assert compute_gower(table, kinds={"fee": "nominal"}) == [1] * 6


@parametrize_frames
@pytest.mark.parametrize(
    ("cells", "content"),
    [
        (["0.5", "1.5"], "numbers"),
        (["0,5", "1,5"], "numbers"),
        (["12%", "7%"], "numbers"),
        (["1 200,50 €", "7 €"], "numbers"),
        (["3", "?", "?", "?", "N/A"], "numbers"),
        (["1", "2"] * 9 + ["refused", "not asked"], "numbers"),
        (["2020-01-01", "2020-01-02"], "dates"),
        (["2020-01-01T08:00:00Z", "2020-01-02 09:30:00+01:00", "-"], "dates"),
        (["1/2/2020", "31.12.2020"], "dates"),
        (["5 Jan 2020", "March 3, 2021", "05-Jan-20"], "dates"),
        (["8:00", "6:30 PM"], "dates"),
    ],
)
def test_numbers_and_dates_as_text_are_rejected(frame, cells, content):
    for call in (compute_gower, px.Gower.fit, lambda table: px.Index(table, "gower_similarity")):
        with pytest.raises(ValueError, match=f"'a'.*looks like {content}.*kinds="):
            call(frame({"a": cells}))


@parametrize_frames
@pytest.mark.parametrize(
    "cells",
    [["01234", "90210", None], ["101", "102", "10A"], ["May", "June"], ["?", "-"], ["1-5", "6-9"]],
)
def test_codes_stay_nominal(frame, cells):
    assert px.Gower.fit(frame({"a": cells})).kinds == {"a": "nominal"}


def test_categories_stay_nominal():
    cells = ["0.5", "1.5", "9.5"]
    for table in (
        pd.DataFrame({"a": pd.Categorical(cells)}),
        pl.DataFrame({"a": pl.Series(cells, dtype=pl.Categorical)}),
        pa.table({"a": pa.array(cells).dictionary_encode()}),
        {"a": pd.Categorical([0.5, 1.5, 9.5])},
    ):
        assert compute_gower(table) == [1, 1, 1]


@pytest.mark.parametrize(
    "cells", [[NOON, "?"], [dt.time(8), "?"], [pd.Period("2020-01"), pd.Period("2020")]]
)
def test_times_mixed_with_other_types_are_rejected(cells):
    with pytest.raises(TypeError, match=r"'a'.*mixes.*kinds="):
        compute_gower({"a": cells})


# Type and name mismatches between X and Y


@pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
@parametrize_frames
@pytest.mark.parametrize(
    ("first_cells", "second_cells"),
    [
        ([102, 101, 102], ["101", "102", "10A"]),
        ([NOON.date()], ["2020-01-01"]),
        ([True], ["True"]),
        ([b"a"], ["a"]),
        ([NOON], [NOON.replace(tzinfo=dt.UTC)]),
    ],
)
def test_column_type_mismatch_between_inputs_is_rejected(
    entry_point, frame, first_cells, second_cells
):
    for measure in (
        px.Gower(kinds=["nominal"]),
        px.Hamming(),
        px.DiscreteTanimotoDistance(absent="-"),
    ):
        for x, y in ((first_cells, second_cells), (second_cells, first_cells)):
            with pytest.raises(TypeError, match="different types in column 'a'"):
                entry_point(frame({"a": x}), frame({"a": y}), measure)


@pytest.mark.parametrize("name", ["gower", "hamming", "matching_similarity"])
def test_column_type_mismatch_between_files_is_rejected(read_csv, name):
    with pytest.raises(TypeError, match="different types in column 'ward': X has numbers"):
        px.pairwise(read_csv("ward\n102\n"), read_csv("ward\n101\n102\n10A\n"), name)


def test_type_mismatch_in_single_pair_is_rejected():
    for call in (px.Hamming(), px.Gower.fit([["a"]]), px.contingency_table):
        with pytest.raises(TypeError, match="different types"):
            call([102], ["102"])
    assert px.Hamming(weights=[0, 1])([102, "a"], ["102", "a"]) == 0
    assert px.Hamming()([True, "a"], [1.0, "a"]) == 0
    assert px.DiscreteTanimotoDistance(absent="-")([1, "-", 2], ["-", "-", 2]) == 0.5


@parametrize_frames
def test_time_zones_are_normalized_and_not_mixed_with_naive_times(frame):
    times = [NOON, NOON + dt.timedelta(hours=4)]
    utc = [time.replace(tzinfo=dt.UTC) for time in times]
    tokyo = pd.Series(utc).dt.tz_convert("Asia/Tokyo")
    actual = px.pairwise(tokyo.to_frame("at"), frame({"at": utc}), "gower")
    assert actual.tolist() == [[0, 1], [1, 0]]
    assert px.Hamming()(tokyo, utc) == 0
    with pytest.raises(TypeError, match="give the naive times their zone"):
        px.pairwise(frame({"at": times}), frame({"at": utc}), "gower")
    with pytest.raises(TypeError, match="give the naive times their zone"):
        px.Hamming()(tokyo, times)
    with pytest.raises(TypeError, match="mixes naive and zone-aware times in column 'at'"):
        compute_gower({"at": times + utc})


def test_all_missing_reference_column_is_skipped(read_csv):
    actual = px.pairwise(read_csv("note,a\nx,1\n"), read_csv("note,a\n,1\n,2\n"), "gower")
    assert actual.tolist() == [[0, 1]]


def test_record_batches_are_matched_by_name():
    x, y = pa.record_batch({"a": [0], "b": [10]}), pa.record_batch({"b": [14], "a": [3]})
    assert px.pairwise(x, y) == px.Euclidean()(x, y) == 5
    assert px.drop_incomplete(pa.record_batch({"a": [1, None]})).rows.equals(
        pa.record_batch({"a": [1]})
    )


@parametrize_frames
def test_similar_column_name_error_suggests_rename(frame):
    with pytest.raises(ValueError, match="rename ' Age' to 'age'"):
        px.pairwise(frame({" Age": [1]}), frame({"age": [1]}))
    for options in ({"kinds": {"age": "nominal"}}, {"weights": {"age": 2}}):
        with pytest.raises(ValueError, match="rename ' Age' to 'age'"):
            px.Gower.fit(frame({" Age": [1]}), **options)


# Times and decimals


def test_pandas_periods_are_numeric():
    months = pd.PeriodIndex(["2020-01", "2020-02", "2020-11"], freq="M")
    for table in (pd.DataFrame({"a": months}), {"a": months}, {"a": list(months)}):
        assert compute_gower(table) == pytest.approx([0.1, 1, 0.9], abs=1e-15)
    with pytest.raises(TypeError, match="periods of D"):
        px.pairwise({"a": months.asfreq("D")}, {"a": months}, "gower")


@parametrize_frames
def test_times_of_day_are_numeric(frame):
    table = frame({"a": [dt.time(8), dt.time(9), dt.time(18), None]})
    expected = [0.1, 1, np.nan, 0.9, np.nan, np.nan]
    assert compute_gower(table) == pytest.approx(expected, abs=1e-15, nan_ok=True)


@parametrize_frames
@pytest.mark.parametrize("start", ["2020-01-01T00:00:00.9", "1960-01-01T00:00:00.999999998"])
def test_timestamps_keep_nanosecond_precision(frame, start):
    times = np.datetime64(start, "ns") + np.array([0, 1, 3], "m8[ns]")
    assert compute_gower(frame({"a": times})) == pytest.approx([1 / 3, 1, 2 / 3], abs=1e-15)
    actual = px.pairwise(frame({"a": times[:1]}), frame({"a": times[1:]}), "gower")
    assert actual[0] == pytest.approx([0.5, 1.5], abs=1e-15)


@parametrize_frames
@pytest.mark.parametrize(("start", "step"), [(2**60, 1), (2**60, "0.25"), (10**14, "0.001")])
def test_decimals_keep_full_precision(frame, start, step):
    cells = [Decimal(start) + Decimal(step) * k for k in (1, 2, 5)]
    assert px.HammingCount()(cells[:1], cells[1:2]) == 1
    assert px.pairwise(frame({"a": cells}), None, "hamming", condensed=True).tolist() == [1, 1, 1]
    assert compute_gower(frame({"a": cells})) == pytest.approx([0.25, 1, 0.75], abs=1e-12)
    assert px.between_sets([[0], [1], [2]], frame({"a": cells})["a"], how="min").shape == (3, 3)


def test_dates_as_imputed_value_and_absent_symbol():
    other = NOON.replace(day=2)
    measure = pickle.loads(pickle.dumps(px.Hamming.fit({"a": [NOON, NOON, other]}, missing="mean")))
    assert px.pairwise({"a": [None]}, {"a": [NOON, other]}, measure).tolist() == [[0, 1]]
    measure = pickle.loads(pickle.dumps(px.DiscreteTanimotoDistance(absent=NOON)))
    assert measure([NOON, other], [NOON, NOON]) == 1


def test_short_decimals_equal_their_floats():
    assert px.Hamming()([Decimal("0.10"), Decimal(3)], [0.1, 3]) == 0


# Label containers and label order

ROWS = pd.DataFrame({"a": [0.0, 1, 5, 7], "b": [1.0, 0, 2, 9]}, index=[7, 5, 6, 4])
LABELED_CALLS = {
    "point_to_set": lambda X, labels: px.point_to_set([[0, 0]], X, how="min", labels=labels),
    "centroids": lambda X, labels: px.point_to_set([[0, 0]], X, how="centroid", labels=labels),
    "between_sets": lambda X, labels: px.between_sets(X, labels, how="average"),
    "fitted": lambda X, labels: px.between_sets(
        X, labels, px.Gower.fit(ROWS[["b", "a"]]), how="min"
    ),
    "silhouette": lambda X, labels: px.cluster.silhouette(X, labels),
    "refine": lambda X, labels: px.cluster.refine(X, labels),
}


@pytest.mark.parametrize("call", LABELED_CALLS.values(), ids=LABELED_CALLS)
def test_labels_with_permuted_index_are_rejected(call):
    labels = pd.Series([0, 0, 1, 1], ROWS.index)
    with pytest.raises(ValueError, match=r"\.reindex.*\.to_numpy\(\)"):
        call(ROWS, labels.sort_index())
    for variant in (labels, labels.reset_index(drop=True)):
        assert_same(call(ROWS, variant), call(ROWS, [0, 0, 1, 1]))


@pytest.mark.parametrize("order", [["low", "mid", "unused", "high"], ["1", "2", "3", "10"]])
def test_sets_follow_category_order(order):
    cells = [order[k] for k in (3, 0, 1)]
    containers = [pl.Series(cells, dtype=pl.Enum(order))]
    for ordered in (False, True):
        categorical = pd.Categorical(cells, order, ordered)
        containers += [
            categorical,
            pd.Series(categorical),
            pd.CategoricalIndex(categorical),
            pa.array(categorical),
        ]
        containers.append(pd.Series(pd.arrays.ArrowExtensionArray(pa.array(categorical))))
    for labels in containers:
        actual = px.point_to_set([[0]], [[3], [1], [2]], how="min", labels=labels)
        assert actual.tolist() == [[1, 2, 3]]


def test_labels_from_a_multi_index():
    labels = pd.MultiIndex.from_tuples([(1, "a"), (0, "b")])
    assert px.point_to_set([[0]], [[3], [1]], how="min", labels=labels).tolist() == [[1, 3]]


def test_polars_categorical_labels_are_sorted_lexically():
    labels = pl.Series(["z", "x", "y"], dtype=pl.Categorical)
    assert px.point_to_set([[0]], [[3], [1], [2]], how="min", labels=labels).tolist() == [[1, 2, 3]]


# Row containers: masked arrays, embedding columns and records


class Variable:
    """A mock of netCDF4.Variable, whose `__array__` returns a masked array."""

    def __init__(self, values):
        self.values = np.ma.masked_equal(values, -999)

    def __len__(self):
        return len(self.values)

    def __array__(self, dtype=None, copy=None):
        return self.values


def test_mask_from_array_protocol_is_preserved():
    measure = px.Manhattan(missing="skip")
    assert measure(Variable([1, -999]), [3, 9]) == 4
    for rows in (Variable([[1, -999], [3, 9]]), {"a": [1, 3], "b": Variable([-999, 9])}):
        assert px.pairwise(rows, None, measure, condensed=True) == 4
        assert px.drop_incomplete(rows).kept.tolist() == [1]
    with pytest.raises(ValueError, match="labels has a missing value"):
        px.between_sets([[0], [1]], Variable([1, -999]), how="min")


@pytest.mark.parametrize("vector", [list, tuple, np.float32])
def test_column_of_embeddings_is_read_as_rows(vector):
    column = pd.Series([vector([0, 0]), vector([3, 4])], ["x", "y"])
    for rows in (column, column.to_numpy(), column.array):
        assert px.pairwise(rows, condensed=True).tolist() == [5]
        assert px.Index(rows).nearest(rows, k=2).values.tolist() == [[0, 5], [0, 5]]
    with pytest.raises(ValueError, match="row 0 is nan, not a vector"):
        px.pairwise(column.reindex(["w", "x"]))
    with pytest.raises(TypeError, match="pass that column by itself"):
        px.pairwise(column.to_frame())


def test_embeddings_keep_their_precision(rng):
    X = rng.random((5, 3), np.float32)
    fixed = pa.FixedSizeListArray.from_arrays(X.ravel(), 3)
    for column in (fixed, pa.array(list(X)), pl.Series(X), pl.Series(X).arr.to_list()):
        assert_same(px.pairwise(column), px.pairwise(X))
    assert_same(px.pairwise(pd.Series(pd.arrays.ArrowExtensionArray(fixed))), px.pairwise(X))


PEOPLE = [{"age": 20, "town": "Ayr"}, {"age": 30, "town": "Ely"}]


@pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_key_absent_from_all_records_is_missing(entry_point):
    actual = entry_point([{"age": 25}, {"age": 21}], PEOPLE, "gower")
    expected = entry_point({"age": [25, 21], "town": [None, None]}, PEOPLE, "gower")
    assert_same(getattr(actual, "values", actual), getattr(expected, "values", expected))
    with pytest.raises(ValueError, match="rename 'Age' to 'age'"):
        entry_point([{"Age": 25}], PEOPLE, "gower")


def test_read_queries_accepts_single_row():
    reference = read_dataset(PEOPLE, "Y")
    for query in (
        [25, "Ayr"],
        np.array([25, "Ayr"], object),
        {"town": "Ayr", "age": 25},
        pd.Series({"town": "Ayr", "age": 25}),
        [[25, "Ayr"]],
    ):
        row = read_queries(query, "X", reference)
        assert px.pairwise(row, PEOPLE, "gower").tolist() == [[0.25, 0.75]]
    row = read_queries({"age": 25}, "X", reference)
    assert [column.missing.tolist() for column in row.get_columns()] == [[False], [True]]
    assert px.Gower.fit(PEOPLE)({"age": 25}, PEOPLE[0]) == 0.5
    for vector in (np.ones(2), pl.Series([1, 1]), pa.array([1, 1]), px.Bits.pack([1, 1])):
        assert read_queries(vector, "X", reference).to_numbers().tolist() == [[1, 1]]
        with pytest.raises(ValueError, match=r"reshape\(-1, 1\)"):
            read_queries(vector, "X", read_dataset([[0]], "Y"))


def test_gower_weights_as_a_series():
    assert px.Gower(weights=pd.Series({"town": 3})) == px.Gower(weights={"town": 3})
    table = {"age": [20, 30], "town": ["Ayr", "Ayr"]}
    for weights in (pd.Series({"town": 3}), pd.Series([1, 3]), pl.Series([1, 3])):
        assert compute_gower(table, weights=weights) == [0.25]


def test_gower_column_name_lookup_is_linear():
    comparisons = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    def make_named_values(value):
        return {Name(k): value for k in range(300)}

    table = make_named_values([0, 1]) | {"a": ["x", "x"]}
    assert compute_gower(
        table, kinds=make_named_values("nominal"), weights=make_named_values(0)
    ) == [0]
    assert len(comparisons) < 10 * 300


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"age": 30}, r"X has the keys \['age'\], .* rename 'age' to 'Age'$"),
        ({"Age": 30, "name": "Ann"}, r"X has the keys \['name'\], .* drop or rename them$"),
    ],
)
def test_error_for_partial_record_names_only_unknown_keys(record, message):
    table = {"Age": [21, 24, 66], "Town": ["Ayr", "Ayr", "Ely"], "Plan": ["a", "a", "b"]}
    with pytest.raises(ValueError, match=message):
        px.cluster.kmedoids(table, "gower", n_clusters=2).predict(record)
    with pytest.raises(ValueError, match=message):
        px.nearest([record], table, "gower")


def test_type_mismatch_error_quotes_strings():
    with pytest.raises(TypeError, match=r"text such as '\?', and Y has numbers such as 21;"):
        px.pairwise({"age": ["?"]}, {"age": [21, 24]}, "hamming")


@pytest.mark.parametrize(("name", "value"), [("weights", 2), ("kinds", "nominal")])
def test_error_for_named_parameter_reports_unnamed_columns(name, value):
    with pytest.raises(ValueError, match=f"numbered 0 to 1, .* or give {name} in order"):
        px.pairwise(np.eye(2), measure=px.Gower(**{name: {"age": value}}))
