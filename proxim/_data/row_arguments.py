"""Reads the arguments that have one value per row of a dataset, such as weights and masks."""

from typing import Any

import numpy as np

from proxim._data.columns import Array, Column
from proxim._data.dataset import Dataset
from proxim._data.readers.containers import read_container, read_vector
from proxim._utils.validation import is_sequence

_MAX_COPY_COUNT = 2.0**200  # Its product with a sum of squared residuals stays in range.


def check_row_alignment(
    name: str, length: int, argument_index: Any, row_count: int, index: Any, label: str
) -> None:
    """Raise a ValueError unless the argument `name` lines up with `row_count` rows.

    `argument_index` and `index` are the pandas indexes of the argument and of the rows, if any.
    `label` names the argument that holds the rows.
    """
    if length != row_count:
        raise ValueError(f"{name} has length {length}, but there are {row_count} rows")
    if index is None or not hasattr(argument_index, "equals") or argument_index.equals(index):
        return
    if row_count and _is_reordered(argument_index, index):
        raise ValueError(
            f"{name} has the index of the rows, but in another order; use "
            f"{name}.reindex({label}.index) to match them by index, or {name}.to_numpy() to match "
            "them by position"
        )


def _is_reordered(argument_index: Any, index: Any) -> bool:
    """Return whether `argument_index` has all labels of `index`, but some at other positions.

    The labels of an Index that has changed omit its removed rows.
    """
    import pandas as pd

    rows, labels = index.get_live_labels() if hasattr(index, "get_live_labels") else (..., index)
    # Unlike Python's equality, factorize matches NaN, and times of any unit.
    all_labels = argument_index.to_flat_index().append(pd.Index(labels, tupleize_cols=False))
    all_codes, distinct_labels = all_labels.factorize(use_na_sentinel=False)
    codes, expected_codes = np.split(all_codes, [len(argument_index)])
    counts, expected_counts = (
        np.bincount(part, minlength=len(distinct_labels)) for part in (codes, expected_codes)
    )
    return bool((counts >= expected_counts).all() and (codes[rows] != expected_codes).any())


def read_row_values(values: Any, name: str, row_count: int, index: Any, label: str = "X") -> Column:
    """Return the argument `name`, which has one non-missing value for each of `row_count` rows."""
    column = read_vector(values, name)
    argument_index = getattr(values, "index", None)
    check_row_alignment(name, len(column.missing), argument_index, row_count, index, label)
    if column.missing.any():
        raise ValueError(f"{name} has a missing value at row {column.missing.argmax()}")
    return column


def _read_row_array(values: Any, name: str, dataset: Dataset, expected: str) -> Array:
    if not is_sequence(values) and not hasattr(values, "__arrow_c_stream__"):
        raise TypeError(
            f"{name} must have {expected} per row of {dataset.label}, not be {values!r}"
        )
    column = read_row_values(values, name, len(dataset), dataset.index, dataset.label)
    if len(dataset) and column.content not in ("numbers", "booleans"):
        raise TypeError(
            f"{name} must have {expected} per row of {dataset.label}, but has {column.content} "
            f"such as {column.values[:1].tolist()[0]!r}"
        )
    return column.values


def read_row_numbers(values: Any, name: str, dataset: Dataset) -> Array:
    """Return the argument `name` as float64, with one number per row of `dataset`."""
    numbers = _read_row_array(values, name, dataset, "one number")
    try:
        return np.ascontiguousarray(numbers, np.float64)
    except OverflowError:
        raise ValueError(f"{name} has a number that is too large for float64") from None


def _require_finite(weights: Array) -> None:
    is_invalid = ~np.isfinite(weights).reshape(len(weights), weights[:1].size).all(axis=1)
    if is_invalid.any():
        raise ValueError(f"sample_weight is missing or infinite at row {is_invalid.argmax()}")


def read_sample_weight(
    sample_weight: Any, dataset: Dataset, allows_zero_total: bool = False
) -> Array | None:
    """Return one non-negative float64 per row of `dataset`, or None if `sample_weight` is None.

    The result may be the caller's own array, so it must not be modified.
    """
    if sample_weight is None:
        return None
    weights = read_row_numbers(sample_weight, "sample_weight", dataset)
    _require_finite(weights)
    if (is_negative := weights < 0).any():
        row = is_negative.argmax()
        raise ValueError(f"sample_weight must not be negative, but is {weights[row]} at row {row}")
    with np.errstate(over="ignore"):
        total = weights.sum()
    if np.isinf(total):
        raise ValueError("the sum of sample_weight overflows float64; scale the weights down")
    if not total and len(weights) and not allows_zero_total:
        raise ValueError("sample_weight is zero for every row; at least one must be positive")
    return weights


def to_copy_counts(weights: Array) -> Array:
    """Return the number of copies of each row, which is 0 or at least 1, for sample `weights`.

    One copy weighs 1, or the least positive weight if that is smaller. Formulas that subtract one
    row, such as a variance with ddof 1, are then defined for weights of any scale.
    """
    is_positive = weights > 0
    copy_weight = max(weights.min(initial=1, where=is_positive), weights.sum() / _MAX_COPY_COUNT)
    return np.maximum(weights / copy_weight, is_positive)


def read_weight_columns(sample_weight: Any, dataset: Dataset) -> Array:
    """Return finite float64 weights of any sign, of shape (rows,) or (rows, columns)."""
    shape = getattr(sample_weight, "shape", None)
    if shape is None and isinstance(sample_weight, list | tuple) and sample_weight:
        shape = (len(sample_weight), *np.shape(sample_weight[0]))
    if shape is None or len(shape) < 2:
        weights = read_row_numbers(sample_weight, "sample_weight", dataset)
    else:
        columns, _ = read_container(sample_weight, "sample_weight")
        check_row_alignment(
            "sample_weight", len(columns), columns.index, len(dataset), dataset.index, dataset.label
        )
        weights = np.asarray(columns.to_numbers(), np.float64)
    _require_finite(weights)
    return weights


def read_mask(mask: Any, dataset: Dataset) -> Array | None:
    """Return one boolean per row of `dataset`, or None if `mask` is None."""
    if mask is None:
        return None
    values = _read_row_array(mask, "mask", dataset, "one boolean")
    is_allowed = values.view(np.uint8) != 0 if values.dtype == bool else values == 1
    if values.dtype != bool and (is_invalid := ~is_allowed & (values != 0)).any():
        raise TypeError(
            f"mask must have one boolean per row of {dataset.label}, but has "
            f"{values[is_invalid.argmax()]} at row {is_invalid.argmax()}; to allow the rows at "
            "some indices, pass np.isin(np.arange(row_count), indices)"
        )
    return is_allowed
