"""Locates invalid values, such as one that a kernel rejected, and reports their cell."""

from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from proxim._data.columns import MAX_EXACT_INTEGER, Array
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows
from proxim._kernels.interface import Domain

MISSING_ADVICE = "give the measure a missing= policy, or remove such rows with drop_incomplete"
_BLOCK_SIZE = 1 << 20  # elements per block
_DOMAIN_REQUIREMENTS = {
    Domain.NON_NEGATIVE: "non-negative values",
    Domain.UNIT_INTERVAL: "values in [0, 1]",
    Domain.BINARY: "binary values, 0 or 1; compare `X != 0` for presence, wrap packed bytes in "
    "Bits, or use Ruzicka (Tanimoto on counts) or BrayCurtis for counts and Hamming for symbols",
}


def check_values(
    dataset: Dataset,
    values: Array | CsrRows,
    *,
    allows_missing: bool,
    ignored: Collection[int] = (),
    domain: Domain = Domain.REAL,
    user: str = "the measure",
    missing_advice: str = MISSING_ADVICE,
) -> None:
    """Raise a ValueError for the first of `values` that is not finite or is outside `domain`.

    `values` holds the numbers of `dataset`, and `user` names the measure in the message.
    """

    def compute_invalid_mask(block: Array) -> Array:
        is_invalid = np.isinf(block) if allows_missing else ~np.isfinite(block)
        if domain != Domain.REAL:
            is_invalid |= block < 0
        if domain in (Domain.UNIT_INTERVAL, Domain.BINARY):
            is_invalid |= block > 1
        if domain == Domain.BINARY:
            is_invalid |= (block > 0) & (block < 1)
        return is_invalid

    def raise_invalid_value(value: Any, row: int, column: int) -> NoReturn:
        cell = dataset.describe_cell(row, column)
        if np.isnan(value):
            raise ValueError(f"{cell} is missing (NaN or null); {missing_advice}")
        if np.isinf(value):
            raise ValueError(f"{cell} is infinite ({value}), but {user} needs finite values")
        raise ValueError(f"{cell} is {value}, but {user} needs {_DOMAIN_REQUIREMENTS[domain]}")

    if isinstance(values, CsrRows):
        rows = values.clear_columns(ignored)
        for entry in np.flatnonzero(compute_invalid_mask(rows.values))[:1]:
            raise_invalid_value(rows.dtype.type(rows.values[entry]), *rows.locate_entry(entry))
        return
    if values.dtype.kind in "iu" and values.itemsize == 8:
        is_large = (values > MAX_EXACT_INTEGER) | (values < -MAX_EXACT_INTEGER)
        for index in np.flatnonzero(is_large.any(axis=0)):
            if index not in ignored:
                dataset.convert_column_to_floats(int(index), dataset.get_columns()[int(index)])
    block_row_count = max(1, _BLOCK_SIZE // dataset.feature_count)
    for start in range(0, len(values), block_row_count):
        is_invalid = compute_invalid_mask(values[start : start + block_row_count])
        if ignored:
            is_invalid[:, list(ignored)] = False
        if is_invalid.any():
            row, column = divmod(int(is_invalid.argmax()), dataset.feature_count)
            raise_invalid_value(values[start + row, column], start + row, column)


def get_finite_rows(
    dataset: Dataset,
    *,
    allows_missing: bool,
    ignored: Collection[int] = (),
    missing_advice: str = MISSING_ADVICE,
    allows_f32: bool = False,
) -> Array | CsrRows:
    """Return `dataset` as validated float64, with 0 in the `ignored` columns. Do not modify it.

    Sparse rows stay sparse, and with `allows_f32` dense float32 is not converted.
    """
    values = dataset.to_matrix(ignored)
    check_values(
        dataset,
        values,
        allows_missing=allows_missing,
        ignored=ignored,
        user="proxim",
        missing_advice=missing_advice,
    )
    if isinstance(values, CsrRows):
        return values.as_float64()
    if not ignored:
        return values if allows_f32 and values.dtype == np.float32 else np.asarray(values, float)
    values = values.astype(np.float64)
    values[:, list(ignored)] = 0
    return values


def get_finite_array(dataset: Dataset, missing_advice: str = MISSING_ADVICE) -> Array:
    """Return a small `dataset` without missing values as dense float64. Do not modify it."""
    rows = get_finite_rows(dataset, allows_missing=False, missing_advice=missing_advice)
    return rows.to_dense() if isinstance(rows, CsrRows) else rows


def require_non_missing_values(dataset: Dataset, counts: Array) -> None:
    """Raise a ValueError if one of `counts`, the non-missing values per column, is 0."""
    if not counts.all():
        column = dataset.describe_column(int(counts.argmin()))
        raise ValueError(
            f"{dataset.label} has only missing values in {column}, so nothing can be fitted to it"
        )
