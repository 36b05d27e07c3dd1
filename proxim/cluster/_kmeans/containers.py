"""Converts centers to the type of container that held the clustered rows."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from proxim._data.columns import Array, Column
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows, is_sparse
from proxim._data.storages import ColumnarDataset, SparseDataset, replace_storage
from proxim._preprocessing.incomplete import take_rows
from proxim.cluster._kmeans.median_centers import Statistic, get_statistic
from proxim.cluster._kmeans.objective import Objective


def find_source_rows(column: Column, center_column: Column) -> Array:
    """Return a row of `column` that holds each value of `center_column`, or -1 if none does."""
    known_rows = np.flatnonzero(~column.missing).tolist()
    rows_by_symbol = dict(zip(column.to_symbols(), known_rows, strict=True))
    rows = np.full(
        len(center_column.missing), column.missing.argmax() if column.missing.any() else -1
    )
    rows[~center_column.missing] = [
        rows_by_symbol.get(symbol, -1) for symbol in center_column.to_symbols()
    ]
    return rows


def convert_centers(centers: Dataset, objective: Objective, X: Any, dataset: Dataset) -> Any:
    """Return a copy of `centers` in the container type of `X`, which was read as `dataset`.

    `centers` has the measure's columns, with their names. Those of weight zero become missing.
    """
    if isinstance(dataset, SparseDataset):
        return _convert_to_sparse(centers.align_columns(dataset.names, None, "X"), X, dataset)
    if centers.packed_bits is not None:
        return centers.copy().packed_bits
    ignored = sorted(objective.measure._ignored_columns)
    if (
        not isinstance(centers, ColumnarDataset)
        and not centers.is_boolean
        and not centers.is_integer_matrix
    ):
        matrix = centers.to_numbers().copy()
        matrix[:, ignored] = np.nan
        centers = replace_storage(centers, matrix)
    if isinstance(X, Mapping) or (dataset.library and dataset.names and not isinstance(X, Dataset)):
        return _convert_to_columns(centers, objective, X, dataset)
    centers = centers.align_columns(dataset.names, None, "X")
    if dataset.names and not isinstance(X, Dataset):
        columns = centers.get_columns()
        records = ColumnarDataset(centers.label, list(columns), names=centers.names)
        return [records.get_record(row) for row in range(len(centers))]
    if not isinstance(centers, ColumnarDataset):
        return centers.to_numbers().copy()
    cells = np.empty((len(centers), centers.feature_count), object)
    for index, column in enumerate(centers.get_columns()):
        cells[:, index] = [
            None if is_missing else value
            for value, is_missing in zip(column.values, column.missing, strict=True)
        ]
    is_text = isinstance(X, np.ndarray) and X.dtype.kind in "UT" and not ignored
    return cells.astype(X.dtype) if is_text else cells


def _convert_to_sparse(centers: Dataset, X: Any, dataset: Dataset) -> Any:
    rows = centers.to_matrix()
    if not isinstance(rows, CsrRows):
        rows = CsrRows.from_columns(rows.T, len(rows)).astype(rows.dtype)
    if is_sparse(X) or not dataset.is_counter:
        return rows.to_scipy(X)
    keys = [(dataset.names or ())[index] for index in rows.indices.tolist()]
    entries = list(zip(keys, rows.values.astype(rows.dtype).tolist(), strict=True))
    return [Counter(dict(entries[start:stop])) for start, stop in itertools.pairwise(rows.indptr)]


def _convert_to_columns(centers: Dataset, objective: Objective, X: Any, dataset: Dataset) -> Any:
    """Return a frame or a dict. A column of values from X is taken from X, to keep its dtype."""
    from proxim._data.result_frames import get_native_columns, make_frame_like

    native_columns = list(X.values()) if isinstance(X, Mapping) else get_native_columns(X)
    indices = centers.get_column_indices()
    columns = []
    for position, name in enumerate(dataset.names or ()):
        index = indices[name]
        center_column = centers.get_columns()[index]
        statistic = None if objective.has_means else get_statistic(objective, index)
        if statistic is Statistic.NONE:
            columns.append(np.full(len(centers), np.nan))
        elif statistic is None or (statistic is Statistic.MEDIAN and not dataset.is_boolean):
            columns.append(np.where(center_column.missing, np.nan, center_column.values))
        else:
            rows = find_source_rows(dataset.get_columns()[position], center_column)
            columns.append(take_rows(native_columns[position], rows))
    return (
        dict(zip(X, columns, strict=True))
        if isinstance(X, Mapping)
        else make_frame_like(X, columns)
    )
