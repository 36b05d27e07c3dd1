"""Converts rows to the storage of another dataset, where that changes no value."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from proxim._data.columns import Array, Column, make_object_array
from proxim._data.dataset import Dataset
from proxim._data.packed_bits import PackedBits
from proxim._data.sparse import CsrRows
from proxim._data.storages import (
    BitDataset,
    ColumnarDataset,
    DenseDataset,
    SparseDataset,
    Storage,
    replace_storage,
)
from proxim._data.symbols import get_column_types
from proxim._data.value_checks import get_finite_rows

_NUMERIC_CONTENTS = {"numbers", "booleans"}


def convert_storage(rows: Dataset, template: Dataset) -> Dataset:
    """Return a copy of `rows` in the storage and the dtypes of `template`.

    Values that `template` cannot hold keep a wider type, which `has_storage_of` detects.
    """
    storage: Storage | None = None
    if isinstance(template, SparseDataset):
        storage = _convert_to_sparse(rows, template.rows.dtype)
    elif isinstance(template, BitDataset):
        storage = _convert_to_bits(rows, template.packed_bits)
    elif isinstance(template, DenseDataset):
        storage = _convert_to_dense(rows, template.matrix.dtype)
    if storage is None:
        storage = _convert_to_columns(rows, template)
    return replace_storage(rows, storage, is_counter=template.is_counter)


def has_storage_of(rows: Dataset, template: Dataset) -> bool:
    """Return whether `rows` has the storage and dtypes of `template`, and no other value types."""
    if isinstance(rows, DenseDataset) and isinstance(template, DenseDataset):
        return rows.matrix.dtype == template.matrix.dtype
    if isinstance(rows, SparseDataset) and isinstance(template, SparseDataset):
        return rows.rows.dtype == template.rows.dtype
    if isinstance(rows, ColumnarDataset) and isinstance(template, ColumnarDataset):
        column_pairs = zip(rows.get_columns(), template.get_columns(), strict=True)
        return all(
            (column.content, column.values.dtype) == (other.content, other.values.dtype)
            for column, other in column_pairs
        ) and all(map(set.issubset, get_column_types(rows), get_column_types(template)))
    return type(rows) is type(template)


def _cast_exactly(values: Array, dtype: DTypeLike) -> Array | None:
    """Return a copy of `values` as `dtype`, or None if that changes a value."""
    if values.dtype == dtype:
        return values.copy("K")
    try:
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            # The round trip misses a change of sign, and the direct comparison misses rounding.
            is_exact = all(
                np.array_equal(other, values, equal_nan=True)
                for other in (cast.astype(values.dtype), cast)
            )
    except OverflowError:  # between units of time
        return None
    return cast if is_exact else None


def _convert_to_dense(rows: Dataset, dtype: np.dtype) -> Array | None:
    """Return a matrix of `rows`, as `dtype` if that is exact, or None if they need columns."""
    try:
        matrix = rows.matrix if isinstance(rows, DenseDataset) else rows.to_numbers()
    except (TypeError, ValueError):  # text, categories, or integers that float64 would round
        return None
    if (cast := _cast_exactly(matrix, dtype)) is not None:
        return cast
    # Booleans with missing values select other kernels than floats do.
    return None if dtype.kind == "b" and rows.contains_booleans else matrix.copy("K")


def _convert_to_bits(rows: Dataset, template: PackedBits) -> PackedBits | Array | None:
    bits = None if isinstance(rows, ColumnarDataset) else rows.to_bits()
    if bits is not None:
        packed = bits.pack_bits() if isinstance(bits, CsrRows) else bits.packed.copy()
        return template._with_packed(packed)
    matrix = _convert_to_dense(rows, np.dtype(bool))
    if matrix is None or matrix.dtype != bool:
        return matrix
    return template._with_packed(np.packbits(np.ascontiguousarray(matrix), axis=1))


def _convert_to_sparse(rows: Dataset, dtype: np.dtype) -> CsrRows:
    values = (
        rows.rows if isinstance(rows, SparseDataset) else get_finite_rows(rows, allows_missing=True)
    )
    if not isinstance(values, CsrRows):
        indptr = np.append(0, np.count_nonzero(values, axis=1).cumsum()).astype(np.int64)
        entries = np.nonzero(values)
        columns, source_dtype = entries[1].astype(np.int64), np.dtype("f4" if rows.is_f32 else "f8")
        values = CsrRows(indptr, columns, values[entries], rows.feature_count, source_dtype)
    return values if _cast_exactly(values.values, dtype) is None else replace(values, dtype=dtype)


def _convert_to_columns(rows: Dataset, template: Dataset) -> list[Column]:
    columns = [column.take(np.arange(len(rows))) for column in rows.get_columns()]
    if not isinstance(template, ColumnarDataset):
        return columns
    return list(map(_convert_column, columns, template.get_columns()))


def _convert_column(column: Column, template: Column) -> Column:
    """Return `column` with the type of `template` if that is exact, and otherwise unchanged."""
    values = np.zeros(len(column.missing), template.values.dtype)
    if not column.missing.all():
        if template.missing.all() or (cells := _convert_cells(column, template)) is None:
            return column
        values[~column.missing] = cells
    return replace(template, values=values, missing=column.missing)


def _convert_cells(column: Column, template: Column) -> Array | None:
    """Return the non-missing values of `column` for a column like `template`, or None."""
    cells, contents = column.get_non_missing_values(), {column.content, template.content}
    if len(contents) > 1 and contents != _NUMERIC_CONTENTS and template.content != "symbols":
        return None
    if template.values.dtype == object:
        # astype(object) would turn nanosecond times into integers.
        return make_object_array(cells) if cells.dtype.kind in "mM" else cells.astype(object)
    return None if cells.dtype == object else _cast_exactly(cells, template.values.dtype)
