"""Reads pandas, Polars and Arrow data through narwhals. Imported on first use."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from proxim._data.column_names import normalize_names
from proxim._data.columns import MAX_EXACT_INTEGER, Array, Column, make_object_array, read_column
from proxim._data.times import make_time

_MAX_SCHEMA_COLUMNS = 8
_LONG_INTEGERS = (nw.Int128, nw.UInt128)  # NumPy has no such dtypes
_MAX_EXACT_INTEGER_BY_ITEMSIZE = {2: 2.0**11, 4: 2.0**24}


def as_frame_or_series(data: Any, label: str) -> Any:
    """Return `data` as a narwhals frame or series, or None if it is neither."""
    if pyarrow := nw.dependencies.get_pyarrow():  # narwhals accepts only chunked Arrow data
        if isinstance(data, pyarrow.RecordBatch):
            data = pyarrow.Table.from_batches([data])
        elif isinstance(data, pyarrow.Array):
            data = pyarrow.chunked_array([data])
    try:
        wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{label} has columns of the same name: {error}") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"{label} is a lazy frame; collect or compute it first")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def is_frame(wrapped: Any) -> bool:
    return isinstance(wrapped, nw.DataFrame)


def as_series(data: Any, label: str) -> Any:
    """Return `data` as a narwhals series, or None unless it is a series or a column's array."""
    pandas = nw.dependencies.get_pandas()
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        data = pandas.Series(data.to_flat_index() if isinstance(data, pandas.Index) else data)
    wrapped = as_frame_or_series(data, label)
    return None if is_frame(wrapped) else wrapped


def get_pandas_index(wrapped: Any) -> Any:
    """Return the index of a pandas frame or series, or None for another library."""
    return nw.maybe_get_index(wrapped)


def extract_array(series: Any) -> Array | None:
    """Return a `series` of floats, lists, arrays or structs as an array; otherwise None."""
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if not dtype.is_nested():
        return None
    if isinstance(dtype, nw.List | nw.Array) and (matrix := _flatten_lists(series)) is not None:
        return matrix
    is_embedding = isinstance(dtype, nw.List | nw.Array) and dtype.inner.is_float()
    return series.to_numpy() if is_embedding else make_object_array(series.to_list())


def _flatten_lists(series: Any) -> Array | None:
    """Return Arrow's lists of numbers as a matrix, or None given nulls or unequal lengths."""
    if not (series.implementation.is_pyarrow() or _has_arrow_dtype(series)):
        return None
    if _get_dtype_kind(series.dtype.inner) == "O" or not len(series) or series.null_count():
        return None
    from pyarrow import compute

    lists = series.to_native() if series.implementation.is_pyarrow() else series.to_arrow()
    lengths, values = np.asarray(compute.list_value_length(lists)), compute.list_flatten(lists)
    if values.null_count or (lengths != lengths[0]).any():
        return None
    return np.asarray(values).reshape(len(series), lengths[0])


def _has_arrow_dtype(series: Any) -> bool:
    return hasattr(getattr(series.to_native(), "dtype", None), "pyarrow_dtype")


def read_frame(frame: Any) -> Array | list[Column]:
    """Return `frame` as one matrix if that is exact, which is much faster, or else as columns."""
    if frame.implementation.is_pandas_like() and np.nan in normalize_names(frame.columns):
        # narwhals selects columns by name, and NaN does not equal itself.
        frame = nw.from_native(frame.to_native().set_axis(range(frame.shape[1]), axis=1))
    matrix = _read_exact_matrix(frame)
    return list(map(read_series, frame.iter_columns())) if matrix is None else matrix


def _read_exact_matrix(frame: Any) -> Array | None:
    kinds = set(map(_get_dtype_kind, _get_distinct_dtypes(frame)))
    if not kinds or not (kinds == {"b"} or kinds <= {"i", "f"}):
        return None
    matrix = frame.to_numpy()
    if matrix.dtype.kind not in ("b" if "b" in kinds else "iuf"):
        return None
    if matrix.dtype.kind != "f" or kinds == {"f"}:
        return matrix
    max_magnitude = np.fmax.reduce(np.abs(matrix), axis=None, initial=0)
    is_exact = max_magnitude < _MAX_EXACT_INTEGER_BY_ITEMSIZE.get(
        matrix.itemsize, MAX_EXACT_INTEGER
    )
    return matrix.astype(np.float64, copy=False) if is_exact else None


def _get_distinct_dtypes(frame: Any) -> Iterable[Any]:
    """Return the dtypes of `frame`, each at least once.

    Building the schema takes microseconds per column, so a wide frame of one dtype skips it.
    """
    if frame.shape[1] > _MAX_SCHEMA_COLUMNS:
        native_dtypes = list(getattr(frame.to_native(), "dtypes", ()))
        if native_dtypes and native_dtypes.count(native_dtypes[0]) == len(native_dtypes):
            return [frame.get_column(frame.columns[0]).dtype]
    return {type(dtype): dtype for dtype in frame.schema.values()}.values()


def _get_dtype_kind(dtype: Any) -> str:
    if dtype.is_float():
        return "f"
    if dtype.is_integer() and not isinstance(dtype, _LONG_INTEGERS):
        return "i"
    return "b" if isinstance(dtype, nw.Boolean) else "O"


def read_series(series: Any) -> Column:
    """Return the column of a narwhals `series`."""
    dtype = series.dtype
    if dtype.is_nested():
        return Column(np.zeros(len(series)), np.zeros(len(series), bool), "unsupported values")
    # narwhals would pad Polars strings to the length of the longest.
    if isinstance(dtype, _LONG_INTEGERS) or (
        dtype == nw.String and series.implementation.is_polars()
    ):
        return read_column(series.to_list())
    if dtype == nw.Time:
        return _read_times_of_day(series)
    if isinstance(dtype, nw.Categorical | nw.Enum):
        series = _expose_categories(series)
        levels = get_categories(series) if _is_ordered(series) else None
        return replace(read_column(series.to_list()), is_category=True, levels=levels)
    if _get_dtype_kind(dtype) in "ib" and series.null_count():
        filled = series.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        return read_column(np.ma.array(filled, mask=series.is_null().to_numpy()))
    column = read_column(series.to_numpy())
    is_zoned = isinstance(dtype, nw.Datetime) and dtype.time_zone is not None
    return replace(column, is_zoned=True) if is_zoned else column


def _read_times_of_day(series: Any) -> Column:
    """Read `series` as integers, since the libraries' conversions drop or reject nanoseconds."""
    if series.implementation.is_polars():
        nanoseconds = series.cast(nw.Int64).to_list()
    else:
        nanoseconds = series.to_arrow().cast("time64[ns]").cast("int64").to_pylist()
    return read_column([None if value is None else make_time(value) for value in nanoseconds])


def _expose_categories(series: Any) -> Any:
    """Return `series`, converted to Arrow if it is a pandas dictionary column without `.cat`."""
    return as_series(series.to_arrow(), "a column") if _has_arrow_dtype(series) else series


def _is_ordered(series: Any) -> bool:
    if series.implementation.is_polars():  # Polars < 1.32 reports any Categorical as ordered
        return bool(series.dtype == nw.Enum)
    return nw.is_ordered_categorical(series)


def get_categories(series: Any) -> tuple[Hashable, ...] | None:
    """Return the categories of `series` in order, or None if they are unordered, as in Polars."""
    series = _expose_categories(series)
    if series.dtype == nw.Enum:
        categories = series.dtype.categories
    elif series.dtype == nw.Categorical and not series.implementation.is_polars():
        categories = series.cat.get_categories().to_list()
    else:
        return None
    return tuple(read_column(categories).to_symbols())
