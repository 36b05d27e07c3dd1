"""Locates the missing cells of a dataset, and returns a copy of the table with them filled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from proxim._data.column_names import normalize_names
from proxim._data.columns import Array, Column, make_object_array, read_column
from proxim._data.dataset import Dataset, find_column_indices
from proxim._data.storages import DenseDataset, replace_storage


class Fill(NamedTuple):
    """The new `values` of the `rows` of one column."""

    rows: Array
    values: Column


def contains_numbers(column: Column) -> bool:
    """Return whether `column` holds numbers or booleans, and is not categorical."""
    return column.content in ("numbers", "booleans") and not column.is_category


def find_missing_cells(dataset: Dataset) -> Array:
    """Return the mask of the missing cells of `dataset`. It is cached, so do not modify it."""
    return dataset.get_or_compute(
        "missing cells", lambda: np.array([column.missing for column in dataset.get_columns()]).T
    )


def mark_missing_values(dataset: Dataset, placeholder: Any) -> Dataset:
    """Return `dataset` with the cells that equal `placeholder` missing too."""
    if isinstance(dataset, DenseDataset):
        matrix = dataset.matrix
        return replace_storage(dataset, np.where(matrix == placeholder, np.nan, matrix))
    columns = []
    for column in dataset.get_columns():
        is_missing = column.missing.copy()
        is_missing[~column.missing] = column.get_non_missing_values() == placeholder
        if column.content == "symbols" and not column.is_category:  # the rest may be numbers
            columns.append(read_column(np.ma.array(column.values, mask=is_missing)))
        else:
            columns.append(replace(column, missing=is_missing))
    return replace_storage(dataset, columns)


def fill_matrix(
    dataset: Dataset, fills: Mapping[int, Fill], columns: Array, is_numeric: bool
) -> Array:
    """Return the `columns` of `dataset` after `fills`: floats if `is_numeric`, or else objects."""
    if is_numeric:
        matrix = dataset.to_numbers().astype(np.float32 if dataset.is_f32 else np.float64)
    else:
        matrix = np.column_stack([_convert_to_objects(c.values) for c in dataset.get_columns()])
    for index, (rows, fill) in fills.items():
        matrix[rows, index] = fill.values if is_numeric else _convert_to_objects(fill.values)
    return matrix if len(columns) == dataset.feature_count else matrix[:, columns]


def _convert_to_objects(values: Array) -> Array:
    # astype would turn times in nanoseconds into integers.
    return make_object_array(values) if values.dtype.kind in "mM" else values.astype(object)


def fill_frame(
    data: Any,
    dataset: Dataset,
    fills: Mapping[int, Fill],
    columns: Array,
    new_columns: Mapping[str, Array],
) -> Any:
    """Return the `columns` of the frame `data` after `fills`, followed by `new_columns`.

    `dataset` holds `data`, in the column order that `fills` and `columns` refer to. A filled
    column of numbers becomes float64 if its fill is, and any other column keeps its type.
    """
    frame = nw.from_native(data, eager_only=True)
    names = normalize_names(frame.columns)
    positions = find_column_indices(names, dataset.names or names, "X", "its dataset")
    frame = frame[:, positions].clone()
    backend, replacements = frame.implementation, []
    for index, series in enumerate(frame.iter_columns()):
        if index in fills:
            replacements.append(_fill_series(series, dataset.get_columns()[index], fills[index]))
    frame = frame.with_columns(replacements)[:, columns.tolist()]
    return frame.with_columns(
        nw.new_series(name, values, backend=backend) for name, values in new_columns.items()
    ).to_native()


def _fill_series(series: Any, column: Column, fill: Fill) -> Any:
    """Return the narwhals `series`, whose values are `column`, after `fill`."""
    rows, values = fill.rows, fill.values.values
    backend, is_categorical = series.implementation, series.dtype in (nw.Categorical, nw.Enum)
    if values.dtype.kind == "f" and not (is_categorical and fill.values.is_category):
        numbers = np.zeros(len(series))
        if len(rows) < len(series):
            numbers[~column.missing] = column.get_non_missing_values()
        numbers[rows] = values
        return nw.new_series(series.name, numbers, backend=backend)
    is_python_value = values.dtype in (object, "M8[D]")
    filler = nw.new_series(
        series.name, values.tolist() if is_python_value else values, backend=backend
    )
    if fill.values.is_zoned and fill.values.content == "dates":
        zone = getattr(series.dtype, "time_zone", None) or "UTC"
        filler = filler.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if len(rows) == len(series) and not is_categorical and series.dtype != type(filler.dtype):
        return filler  # A column without values may have any type.
    if backend.is_pandas_like():
        native = _fill_pandas_series(series.to_native(), rows, filler.to_native(), fill.values)
        return nw.from_native(native, series_only=True)
    native = series.to_native()
    if backend.is_pyarrow() and is_categorical:  # Arrow casts only strings to a dictionary.
        filler = backend.to_native_namespace().chunked_array([filler.to_list()], native.type)
    else:
        filler = filler.to_native().cast(native.type if backend.is_pyarrow() else native.dtype)
    parts = [series, nw.from_native(filler, series_only=True).alias(series.name)]
    sources = np.arange(len(series))
    sources[rows] = len(series) + np.arange(len(rows))
    return nw.concat([part.to_frame() for part in parts]).get_column(series.name)[sources]


def _fill_pandas_series(series: Any, rows: Array, filler: Any, values: Column) -> Any:
    if hasattr(series, "cat") and len(new := filler[~filler.isin(series.cat.categories)].unique()):
        series = (
            series.cat.add_categories(new)
            if values.levels is None
            else series.cat.set_categories(values.levels, ordered=True)
        )
    series = series.copy()
    series.iloc[rows] = filler.array
    return series
