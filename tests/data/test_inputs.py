"""Checks that results are independent of the input container, and that invalid input raises."""

import collections
import decimal
import fractions

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from oracles import assert_same
from samples import REGISTRY, make_unaligned, parametrize_cases

import proxim as px
from proxim import cluster

NAMES = ["a", "b", "c"]
Record = collections.namedtuple("Record", NAMES)


def to_column_dict(X):
    return dict(zip(NAMES, X.T.tolist(), strict=True))


def to_structured_array(X):
    return np.array(list(map(tuple, X)), [(name, X.dtype) for name in NAMES])


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned and read-only": make_unaligned,
    "field": lambda X: np.rec.fromarrays([X, np.zeros(X.shape, "u1")]).f0,
    "unmasked": np.ma.array,
    "matrix": lambda X: X.view(np.matrix),
    "list of arrays": list,
    "structured": to_structured_array,
    "list of structured rows": lambda X: list(to_structured_array(X)),
    "dict of arrays": lambda X: dict(zip(NAMES, X.T, strict=True)),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES, orient="row"),
    "arrow": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}
CONTAINERS = {
    "lists": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X.tolist())),
    "objects": lambda X: X.astype(object),
    "dict": to_column_dict,
    "records": lambda X: [dict(zip(NAMES, row, strict=True)) for row in X.tolist()],
    "named tuples": lambda X: list(map(Record._make, X.tolist())),
    "pandas objects": lambda X: pd.DataFrame(to_column_dict(X), dtype=object),
    "pandas nullable": lambda X: pd.DataFrame(to_column_dict(X)).convert_dtypes(),
    "pandas arrow": lambda X: pd.DataFrame(to_column_dict(X)).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "polars": lambda X: pl.DataFrame(to_column_dict(X)),
    "arrow": lambda X: pa.table(to_column_dict(X)),
    "arrow batch": lambda X: pa.record_batch(to_column_dict(X)),
}
ENTRY_POINTS = {
    "pairwise": lambda X, Y, measure: px.pairwise(X, Y, measure),
    "paired": lambda X, Y, measure: px.paired(X, Y, measure),
    "nearest": lambda X, Y, measure: px.nearest(X, Y, measure),
    "within": lambda X, Y, measure: px.within(X, Y, measure, threshold=1),
    "Index": lambda X, Y, measure: px.Index(Y, measure).nearest(X),
    "point_to_set": lambda X, Y, measure: px.point_to_set(X, Y, measure, how="average"),
    "point_to_medoid": lambda X, Y, measure: px.point_to_set(X, Y, measure, how="medoid"),
    "set_to_set": lambda X, Y, measure: px.set_to_set(X, Y, measure, how="hausdorff"),
    "medoid_to_medoid": lambda X, Y, measure: px.set_to_set(X, Y, measure, how="medoid"),
}
parametrize_entry_points = pytest.mark.parametrize(
    "entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS
)


@pytest.mark.kernels
@parametrize_cases(REGISTRY)
def test_results_are_independent_of_memory_layout(case, rng):
    for dtype in ("f8", "f4", "i8"):
        X = case.make_rows(rng, 19, 3) if dtype != "i8" else rng.integers(0, 2, (19, 3))
        X = X.astype(dtype) + (case.info.domain == "positive")
        original, expected = X.copy(), px.pairwise(X, X[:9], case.fit(X))
        for convert in LAYOUTS.values():
            assert_same(px.pairwise(convert(X), convert(X[:9]), case.fit(convert(X))), expected)
        assert_same(X, original)


@parametrize_cases(REGISTRY)
def test_results_are_independent_of_dtype(case, rng):
    X = rng.integers(0, 2 if case.info.domain in ("binary", "fuzzy") else 100, (9, 3))
    X += case.info.domain == "positive"
    measure = case.fit(X)
    expected = px.pairwise(X.astype("f8"), None, measure)
    for dtype in np.typecodes["AllInteger"] + "g":
        assert_same(px.pairwise(X.astype(dtype), None, measure), expected)
    assert_same(px.pairwise(X.astype("f4"), X, measure), expected)
    assert_same(
        px.pairwise(X.astype("f2"), X.astype("f4"), measure),
        px.pairwise(X.astype("f4"), None, measure),
    )
    assert px.pairwise(X.astype("f2"), None, measure).dtype == np.float32


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("name", ["euclidean", "hamming", "gower", "jaccard"])
@pytest.mark.parametrize("scalar_type", [float, int, bool])
def test_containers_with_and_without_missing_values(convert, name, scalar_type, rng):
    case = next(case for case in REGISTRY if case.info.name == name)
    X = rng.integers(0, 2, (8, 3)).astype(float)
    object_rows = X.astype(scalar_type).astype(object)
    for missing in ("raise", "skip"):
        expected = px.pairwise(X, None, case.fit(X, missing=missing))
        measure = case.fit(convert(object_rows), missing=missing)
        assert_same(px.pairwise(convert(object_rows), None, measure), expected)
        assert_same(px.pairwise(convert(object_rows), X, measure), expected)
        X[2, 1], object_rows[2, 1] = np.nan, None
    with pytest.raises(ValueError, match=r"X at row 2, column (1|'b') is missing"):
        px.pairwise(convert(object_rows), None, case.info.measure(missing="raise"))


@pytest.mark.parametrize(
    "missing_value",
    [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.ma.masked, decimal.Decimal("nan")],
)
def test_every_missing_value_marker_is_recognized(missing_value):
    assert px.Manhattan(missing="skip")([1, missing_value], [3, 9]) == 4
    assert px.Hamming(missing="skip")(["a", missing_value], ["b", "c"]) == 1
    with pytest.raises(ValueError, match="x at row 0, column 1 is missing"):
        px.Manhattan()([1, missing_value], [3, 9])


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?", "O", "U1"])
def test_masked_entries_are_missing(dtype):
    X = np.ma.array([[1, 1], [1, 0]], dtype=dtype, mask=[[0, 1], [0, 0]])
    for rows in (X, list(X)):
        assert not px.pairwise(rows, None, px.Hamming(missing="skip")).any()


def test_decimals_fractions_and_scalar_arrays_are_accepted():
    assert px.Manhattan()([decimal.Decimal("0.5"), fractions.Fraction(1, 4)], range(2)) == 1.25
    frame = pl.DataFrame({"a": [decimal.Decimal("0.5"), decimal.Decimal("2.0")]})
    assert px.pairwise(frame, condensed=True).tolist() == [1.5]
    assert px.Manhattan()([np.array(1.0), np.array(2.0)], [0, 0]) == 3


@pytest.mark.parametrize("name", ["jaccard", "hamming", "canberra", "chebyshev", "gower"])
def test_true_may_be_any_non_zero_byte(name, rng):
    X = rng.random((6, 19)) < 0.5
    raw = (X * rng.integers(1, 256, X.shape)).astype("u1")
    assert_same(px.pairwise(raw.view(bool), X, name), px.pairwise(X, X, name))


def test_column_of_vectors_is_read_as_rows():
    rows = [[0.0, 0.0], [3.0, 4.0]]
    for column in (pd.Series(list(np.array(rows)), [5, 6]), pl.Series(rows), pa.array(rows)):
        assert px.pairwise(column, condensed=True).tolist() == [5]


def test_rows_of_different_dtypes_keep_their_symbols():
    actual = px.pairwise([np.array([1, 2]), np.array(["1", "2"])], [[1, 2]], "hamming")
    assert actual.tolist() == [[0], [1]]


def test_column_names_may_shadow_frame_attributes():
    frame = pd.DataFrame({"nnz": [0, 3], "_asdict": [0, 4], "to_pylist": 0, "keys": 0, "dtype": 0})
    assert px.pairwise(frame, condensed=True).tolist() == [5]
    assert px.Euclidean()(frame.iloc[0], frame.iloc[1]) == 5


@parametrize_entry_points
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_frames_are_matched_by_name(entry_point, convert, rng):
    X, Y = rng.random((2, 6, 3))
    shuffled = convert({name: to_column_dict(X)[name] for name in "cab"})
    measure = px.Euclidean(weights=[1, 2, 3])
    for weights in ({"b": 2, "c": 3, "a": 1}, pd.Series([1, 2, 3], NAMES)):
        actual = entry_point(shuffled, convert(to_column_dict(Y)), px.Euclidean(weights=weights))
        expected = entry_point(X, Y, measure)
        if isinstance(actual, px.Within):
            actual, expected = actual.values, expected.values
        np.testing.assert_allclose(actual, expected, rtol=1e-14)
    with pytest.raises(ValueError, match=r"lacks the columns \['[cd]'\]"):
        entry_point(
            convert({"a": [1], "b": [1], "d": [1]}),
            convert({"a": [1], "b": [1], "c": [1]}),
            measure,
        )


@parametrize_cases(REGISTRY)
def test_fitted_measures_align_frames_and_records_by_name(case, rng):
    X = case.make_rows(rng, 12, 3)
    frame = pd.DataFrame(X, columns=NAMES)
    measure, reordered = case.fit(frame), frame[["c", "a", "b"]]
    expected = px.pairwise(X, None, measure)
    assert_same(px.pairwise(reordered, None, measure), expected)
    records = [
        reordered.iloc[0], reordered.iloc[[0]], reordered.iloc[0].to_dict(), Record(*X[0]),
        to_structured_array(X)[0], pl.from_pandas(reordered).row(0, named=True),
        pl.Series(X[0]), pa.array(X[0]), pd.Series(X[0]),
        next(reordered.itertuples(index=False)), reordered.to_records(index=False)[0],
    ]  # fmt: skip
    assert [measure(x, X[1]) for x in records] == pytest.approx([expected[0, 1]] * len(records))
    rows = list(reordered.to_records(index=False))
    assert_same(px.pairwise(rows, None, measure), expected)


def test_rows_of_a_frame_with_numbered_columns_are_matched_by_name():
    frame = pd.DataFrame([[1, 2, 3]])
    assert px.Euclidean()(frame.iloc[0], frame[[2, 0, 1]].iloc[0]) == 0


@parametrize_cases(REGISTRY)
def test_empty_inputs_give_empty_results(case, rng):
    X = case.make_rows(rng, 9, 3)
    measure, empty = case.fit(X), X[:0]
    assert px.pairwise(empty, X, measure).shape == (0, 9)
    assert px.pairwise(X, empty, measure, workers=2).shape == (9, 0)
    assert px.pairwise(pd.DataFrame(empty), None, measure).shape == (0, 0)
    assert px.paired(empty, empty, measure).shape == (0,)
    assert px.nearest(empty, X, measure, k=2).indices.shape == (0, 2)
    assert px.within(X, empty, measure, threshold=1).indptr.tolist() == [0] * 10
    assert px.Index(empty, measure).within(X, threshold=1).shape == (9, 0)
    for how in ("min", "max", "average", "medoid"):
        assert px.point_to_set(empty, X, measure, how=how).shape == (0,)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u1", "u2", "u4"])
def test_integer_differences_do_not_overflow(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert px.pairwise(np.array([[low], [high]], dtype), condensed=True) == high - low


@pytest.mark.parametrize(
    "convert",
    [list, np.array, np.uint64, pd.DataFrame, lambda X: pl.DataFrame(X, orient="row")],
)
def test_integers_that_float64_would_round_are_rejected(convert):
    assert px.pairwise(convert([[2**60], [2**61]]), condensed=True) == 2**60
    with pytest.raises(ValueError, match=r"row 1, .* float64 cannot hold"):
        px.pairwise(convert([[0], [2**53 + 1]]))
    assert px.pairwise(convert([[2**53], [2**53 + 1]]), None, "hamming", condensed=True) == 1


def test_large_integers_mixed_with_floats():
    for convert in (list, pd.DataFrame):
        with pytest.raises(ValueError, match="float64 cannot hold"):
            px.pairwise(convert([[0.5, 2**53 + 1]]))
    assert px.Hamming()([10**400, 0.5], [10**400 + 1, 0.5]) == 0.5
    assert px.Hamming()(np.array([2**53 + 1]), np.array([2.0**53])) == 1
    assert px.Hamming()(np.uint64([2**64 - 1]), np.int64([-1])) == 1


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"]
)
@pytest.mark.parametrize("row_count", [3, 200])
def test_frames_with_mixed_numeric_dtypes(convert, row_count):
    integers, floats = np.arange(row_count), np.linspace(0, 1, row_count, dtype="f4")
    for integer_column in (
        integers,
        integers.astype("i2"),
        integers.astype("u8"),
        integers + 2**24 + 1,
    ):
        frame = convert({"a": integer_column, "b": floats})
        assert_same(
            px.pairwise(frame), px.pairwise(np.column_stack([integer_column.astype(float), floats]))
        )
    with pytest.raises(ValueError, match="row 1, column 'a' is the integer"):
        px.pairwise(convert({"a": integers + 2**53, "b": floats}))
    assert (
        px.pairwise(convert({"a": integers + 2**53, "b": floats * 0}), None, "hamming")[0, 1] == 0.5
    )


@pytest.mark.parametrize("other_columns", [{}, {"b": [1.0, 2.0]}])
def test_numeric_categories_are_not_numbers(other_columns):
    with pytest.raises(TypeError, match="categories"):
        px.pairwise(pd.DataFrame({"a": pd.Categorical([1.0, 5.0]), **other_columns}))


@parametrize_entry_points
def test_symbols_too_large_for_floats_stay_distinct(entry_point):
    X = np.array([[0, 1], [1, 0], [1, 1]])
    for large in (X + 2**60, (X + 2**60).tolist()):
        assert_same(
            entry_point(large, large[::-1], px.Hamming()), entry_point(X, X[::-1], px.Hamming())
        )


def test_strings_in_every_array_type():
    words = ["é", "b"]
    for x in (np.array(words), np.array(words, "T"), np.char.encode(words), pd.Categorical(words)):
        assert px.Hamming()(x, ["é", "c"]) == 0.5
    assert px.Hamming()(np.array([b"\xff", b"a"]), np.array([b"\xfe", b"a"])) == 0.5


VALID_ROWS = np.ones((2, 2))
INVALID_ROWS = {
    "infinity": ([[1, 1], [np.inf, 1]], ValueError, "row 1, column 0 is infinite"),
    "missing": (np.array([[1, 1], [1, np.nan]]), ValueError, "row 1, column 1 is missing"),
    "complex": (VALID_ROWS * 1j, TypeError, "complex"),
    "complex list": ([[1j, 1], [1, 1]], TypeError, "complex"),
    "complex frame": (pd.DataFrame(VALID_ROWS * 1j), TypeError, "complex"),
    "sparse": (scipy.sparse.csr_array(np.multiply(VALID_ROWS, 1j)), TypeError, "real numbers"),
    "strings": ([["1", "2"], ["3", "4"]], TypeError, "column 0"),
    "dates": (VALID_ROWS.astype(int).astype("M8[s]"), TypeError, "dates"),
    "duration": ([[np.timedelta64(1, "s"), 1], [1, 1]], TypeError, "column 0"),
    "categories": (pd.DataFrame(VALID_ROWS).astype("category"), TypeError, "categories"),
    "cube": (np.ones((2, 2, 2)), ValueError, "dimensions"),
    "nested": ([[[1], [1]], [[1], [1]]], ValueError, "dimensions"),
    "ragged": ([[1, 1], [1]], ValueError, "different lengths"),
    "ragged dict": ({"a": [1, 2], "b": [1]}, ValueError, "'b'"),
    "rows and records": ([[1, 1], {0: 5, 1: 5}], TypeError, "records"),
    "unordered rows": ([{1, 2}, {3, 4}], TypeError, "set"),
    "too wide": (np.ones((2, 3)), ValueError, "3"),
    "no columns": (np.ones((2, 0)), ValueError, "no columns"),
    "scalar": (3.0, TypeError, "rows"),
    "name of a measure": ("cosine", TypeError, "measure="),
    "generator": (iter(VALID_ROWS), TypeError, "rows"),
    "lazy": (pl.LazyFrame({"a": [1]}), TypeError, "lazy"),
    "repeated names": (pd.DataFrame(VALID_ROWS, columns=["a", "a"]), ValueError, "same name"),
}


@pytest.mark.parametrize("name", INVALID_ROWS)
def test_invalid_rows_error_names_the_argument(name):
    rows, error, message = INVALID_ROWS[name]
    for entry_point in ENTRY_POINTS.values():
        with pytest.raises(error, match=message) as error_info:
            entry_point(rows, VALID_ROWS, "euclidean")
        assert error_info.match(r"\b[XA]\b")
        with pytest.raises(error, match=message) as error_info:
            entry_point(VALID_ROWS, rows, "euclidean")
        assert error_info.match(r"\b[YCB]\b")


@pytest.mark.kernels
@parametrize_cases(REGISTRY)
def test_invalid_values_are_reported_at_any_position(case, rng):
    X = case.make_rows(rng, 60, 19)
    measure = case.fit(X, missing="raise")
    out_of_domain = {"binary": [0.5, 2, -1], "fuzzy": [1.01, -0.01], "non-negative": [-1e-30]}
    for value in [np.nan, np.inf, -np.inf, *out_of_domain.get(case.info.domain, [])]:
        for entry_point in ENTRY_POINTS.values():
            row, column = rng.integers(60), rng.integers(19)
            datasets = [X.astype(rng.choice(["f4", "f8"]))] * 2
            side = rng.integers(2)
            datasets[side] = invalid_rows = datasets[side].copy()
            invalid_rows[row, column] = value
            with pytest.raises(ValueError, match=f"row {row}, column {column} is"):
                entry_point(*datasets, measure)
        with pytest.raises(ValueError, match=f"column {column} is"):
            measure(invalid_rows[row], X[0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: px.pairwise(VALID_ROWS, None, "tanimoto"), ValueError, "_similarity.*_distance"),
        (
            lambda: px.pairwise(VALID_ROWS, None, "euclidian"),
            ValueError,
            "did you mean 'euclidean'",
        ),
        (lambda: px.pairwise(VALID_ROWS, None, px.Cosine), TypeError, "instance"),
        (lambda: px.pairwise(VALID_ROWS, None, 3), TypeError, "measure"),
        (lambda: px.pairwise(VALID_ROWS, VALID_ROWS, condensed=True), ValueError, "condensed"),
        (
            lambda: px.pairwise(VALID_ROWS, None, px.TverskySimilarity(1, 0), condensed=True),
            ValueError,
            "symmetric",
        ),
        (lambda: px.pairwise(VALID_ROWS, dtype=int), TypeError, "dtype"),
        (lambda: px.pairwise(VALID_ROWS, dtype="double precision"), TypeError, "dtype must be"),
        (lambda: px.pairwise(VALID_ROWS, workers=0), ValueError, "workers"),
        (lambda: px.pairwise(VALID_ROWS, workers=1.5), TypeError, "workers"),
        (lambda: px.pairwise(VALID_ROWS, progress="yes"), TypeError, "progress"),
        (lambda: px.paired(VALID_ROWS, VALID_ROWS[:1]), ValueError, "paired"),
        (lambda: px.nearest(VALID_ROWS, k=2), ValueError, "k=2 is more than the 1"),
        (lambda: px.nearest(VALID_ROWS, k=0), ValueError, "k must"),
        (lambda: px.nearest(VALID_ROWS, k=1.0), TypeError, "k must"),
        (lambda: px.within(VALID_ROWS, threshold=np.nan), ValueError, "threshold"),
        (lambda: px.within(VALID_ROWS, threshold=None), TypeError, "threshold"),
        (lambda: px.within(VALID_ROWS, threshold=10**400), ValueError, "threshold"),
        (lambda: px.Euclidean()(VALID_ROWS, VALID_ROWS), ValueError, "one vector"),
        (lambda: px.Bits(np.ones((2, 2))), TypeError, "uint8"),
        (lambda: px.Bits([b"ab", b"c"]), ValueError, "different widths"),
        (lambda: px.Bits(b"ab", 8), ValueError, "n_bits"),
        (lambda: px.Bits.pack([0, 2]), ValueError, "column 1"),
        (lambda: px.Jaccard()(px.Bits(b"ab"), px.Bits(b"a")), ValueError, "16 bits"),
    ],
)
def test_invalid_arguments_are_rejected(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_error_messages_suggest_correction():
    with pytest.raises(ValueError, match="needs its covariance"):
        px.Mahalanobis()([0, 0], [1, 1])
    with pytest.raises(ValueError, match="packed bytes in Bits"):
        px.pairwise(np.packbits(np.eye(8, dtype=bool), axis=1), measure="jaccard")
    with pytest.raises(TypeError, match=r"complex numbers.*real numbers only"):
        px.pairwise([[1j]])


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_last_column_of_wide_frame_keeps_its_dtype(make_frame):
    columns = {f"c{k}": [0.0, 0.0] for k in range(40)}
    assert px.pairwise(make_frame(columns | {"last": [1.0, 3.0]}))[0, 1] == 2
    assert (
        px.pairwise(make_frame(columns | {"last": [2**53, 2**53 + 1]}), measure="hamming")[0, 1] > 0
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: px.pairwise(X, metric="cosine"), "metric=.*measure="),
        (lambda X: px.Index(X, metric="cosine"), "metric=.*measure="),
        (lambda X: cluster.linkage(X, method="ward"), "method=.*how="),
        (lambda X: cluster.discover(X, metric="cosine"), "metric=.*measure="),
        (lambda X: cluster.kmedoids(X, metric="cosine", n_clusters=1), "metric=.*measure="),
        (lambda X: px.pairwise(X, None, px.Euclidean(weights=[1, 2, 3])), "one weight per feature"),
    ],
)
def test_argument_errors_suggest_correction(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call([[0, 1], [2, 2]])


@pytest.mark.kernels
@pytest.mark.parametrize("feature_count", [3, 301])
def test_negative_and_zero_strides(feature_count):
    x = np.arange(1.0, feature_count + 1)[::-1]
    assert px.Euclidean()(x, x.copy()) == 0
    assert not px.pairwise(np.broadcast_to(x, (60, feature_count)), [x.copy()]).any()


@pytest.mark.kernels
def test_last_byte_of_packed_rows_is_read_without_padding_bits():
    for byte_count in [*range(1, 140), 1023, 1024, 1025]:
        packed = np.zeros((2, byte_count), np.uint8)
        packed[1, -1] = 0b10000001
        for n_bits, expected in ((8 * byte_count, 2), (8 * byte_count - 1, 1)):
            bits = px.Bits(np.zeros_like(packed), n_bits)
            bits.packed[:] = packed  # sets a padding bit, which the constructor rejects
            assert px.HammingCount()(bits[0], bits[1]) == expected
            assert px.pairwise(bits, None, "hamming_count").tolist() == [
                [0, expected],
                [expected, 0],
            ]
