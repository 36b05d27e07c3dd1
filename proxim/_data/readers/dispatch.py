"""The entry points for reading input: many rows, queries, or a single row."""

from typing import Any

import numpy as np

from proxim._data.bits import Bits
from proxim._data.dataset import Dataset
from proxim._data.readers.containers import read_container
from proxim._data.storages import BitDataset, ColumnarDataset, DenseDataset, replace_storage

_REAL_TYPE_CODES = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]


def read_dataset(data: Any, label: str) -> Dataset:
    """Return the dataset of two-dimensional `data`. `label` names the argument in errors."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.char in _REAL_TYPE_CODES:
        return DenseDataset(label, data)
    dataset, is_row = read_rows_or_row(data, label)
    if is_row:
        raise _make_one_dimensional_error(dataset)
    if not dataset.feature_count:
        raise ValueError(f"{label} has no keys, so there is nothing to compare")
    return dataset


def read_queries(data: Any, label: str, reference: Dataset) -> Dataset:
    """Return the dataset of `data`, in which a single vector, series or record is one row.

    If `reference` has a single feature, a longer vector could be many rows, and is rejected.
    Records get missing values for the columns of `reference` that they lack.
    """
    dataset, is_row = read_rows_or_row(data, label)
    has_keys = dataset.is_records or dataset.is_counter
    if is_row and reference.feature_count == 1 and dataset.feature_count > 1 and not has_keys:
        raise _make_one_dimensional_error(dataset)
    if dataset.is_records and reference.names and set(dataset.names or ()) <= set(reference.names):
        return dataset.align_columns(reference.names, reference.feature_count, reference.label)
    return dataset


def _make_one_dimensional_error(row: Dataset) -> ValueError:
    advice = f"use [{row.label}] for one row, or reshape(-1, 1) for one feature"
    content = row.get_columns()[0].content if isinstance(row, ColumnarDataset) else "numbers"
    if content not in ("numbers", "booleans"):
        advice += ". To compare whole strings or other objects, use Custom(function, objects=True)"
    return ValueError(
        f"{row.label} must be two-dimensional, with one row per sample, but it is one vector of "
        f"{row.feature_count} values; {advice}"
    )


def read_row(data: Any, label: str) -> Dataset:
    """Return the dataset of `data`, which must be one vector or record."""
    dataset, _ = read_rows_or_row(data, label)
    if len(dataset) != 1:
        raise ValueError(
            f"{label} must be one vector or record, but it has {len(dataset)} rows; "
            "pairwise and paired compare many"
        )
    return dataset


def read_rows_or_row(data: Any, label: str) -> tuple[Dataset, bool]:
    """Return the dataset of `data`, and whether `data` is a single vector or record."""
    dataset, is_row = read_container(data, label)
    if type(dataset) is BitDataset and not isinstance(dataset.packed_bits, Bits):
        # Records and pickles expose the storage, so it must be of the public class.
        dataset = replace_storage(dataset, Bits._from_bits(dataset.packed_bits))
    return dataset, is_row
