"""Checks the decoded contents of a file, which may be arbitrary even if its checksums match."""

import datetime
import decimal
import numbers
from typing import Any

import numpy as np

from proxim._data.bits import Bits
from proxim._data.columns import Column
from proxim._data.storages import SparseDataset
from proxim._neighbors.segments.snapshot import Snapshot
from proxim._pairwise.problem import Problem

_MAX_NEXT_INDEX = 2**62  # the indices of added rows cannot overflow int64
# For each content of a Column: the dtype kinds of its values, and their type if they are objects.
_COLUMN_TYPES: dict[str, tuple[str, Any]] = {
    "numbers": ("iufO", numbers.Real | decimal.Decimal),
    "booleans": ("b", ()),
    "dates": ("MO", np.datetime64),
    "durations": ("mO", np.timedelta64),
    "times of day": ("O", datetime.time),
    "periods": ("O", object),
    "symbols": ("O", object),
    "naive and zone-aware times": ("O", object),
    "unsupported values": ("biufcmMO", object),
}


def check_rows(rows: Any) -> None:
    """Raise a ValueError unless the stored `rows` have the shapes and types of a dataset."""
    if isinstance(rows, list):
        shapes = {column[key].shape for column in rows for key in ("values", "gaps")}
        is_valid = [*map(len, shapes)] == [1] and all(c["gaps"].dtype == bool for c in rows)
    elif isinstance(rows, np.ndarray):
        is_valid = rows.ndim == 2 and rows.dtype.kind in "biuf"
    elif isinstance(rows, dict):
        kinds = {"indptr": "i", "indices": "i", "values": "biuf"}
        is_valid = all(rows[key].dtype.kind in kinds[key] for key in kinds)
    else:
        is_valid = len(rows.shape) == 2 if isinstance(rows, Bits) else type(rows) is tuple
    if not is_valid:
        raise ValueError("the rows do not form a table")
    if isinstance(rows, list):
        for column in rows:
            _check_column(Column.from_state(column))


def check_snapshot(snapshot: Snapshot, row_indices: Any) -> None:
    """Raise an error if `snapshot` violates an invariant that the kernels do not check."""
    dataset, next_index = snapshot.segments[0].dataset, snapshot.next_index
    if dataset.names is not None and len(dataset.names) != dataset.feature_count:
        raise ValueError("names does not have one entry per column")
    if dataset.names is not None and type(dataset.names) is not tuple:
        raise ValueError(f"names is a {type(dataset.names).__name__}, not a tuple")
    hash(dataset.names)  # raises for an unhashable name
    if dataset.index is not None and dataset.index.shape != (len(dataset),):
        raise ValueError("labels does not have one entry per row")
    if isinstance(dataset, SparseDataset):
        rows = dataset.rows
        is_ascending = (np.diff(rows.indices) > 0) | (np.diff(rows.get_entry_rows()) > 0)
        if rows.values.ndim != 1 or rows.dtype.kind not in "biuf" or not is_ascending.all():
            raise ValueError("the sparse rows are not in canonical form")
        with np.errstate(invalid="raise", over="raise"):
            rows.values.astype(rows.dtype)  # raises for a value that the dtype cannot hold
    if row_indices is None:
        is_valid = next_index == len(dataset)
    else:
        is_valid = row_indices.dtype.str == "<i8" and row_indices.shape == (len(dataset),)
        bounds = np.concatenate([[-1], row_indices, [np.int64(next_index)]])
        is_valid = is_valid and bool((bounds[:-1] < bounds[1:]).all())
    if type(next_index) is not int or next_index > _MAX_NEXT_INDEX or not is_valid:
        raise ValueError("row_indices must ascend, one per row, from 0 to below next_index")
    # Binding raises if the parameters of the measure do not match the columns of the rows.
    Problem.from_datasets(snapshot.measure, dataset, dataset)


def _check_column(column: Column) -> None:
    """Raise a ValueError unless the values of `column` have the type that its content declares."""
    dtype_kinds, item_type = _COLUMN_TYPES[column.content]
    is_valid = column.values.dtype.kind in dtype_kinds
    if is_valid and column.values.dtype == object:
        types = set(map(type, column.get_non_missing_values().tolist()))
        is_valid = all(issubclass(cls, item_type) for cls in types) and (
            column.content != "periods" or all(cls.__name__ == "Period" for cls in types)
        )
    if not is_valid:
        raise ValueError(f"a column of {column.content} holds values of another type")
