"""Tolerance validation and row sampling for `check_axioms` and `check_matrix`."""

from typing import Any

import numpy as np

from proxim._axioms._evidence import RELATIVE_TOLERANCES
from proxim._data.columns import Array
from proxim._utils.allocation import require_memory
from proxim._utils.validation import check_finite

_WORKING_MATRICES = 10


def read_tolerances(rtol: Any, atol: Any, dtype: np.dtype[Any]) -> tuple[float, float | None]:
    rtol = RELATIVE_TOLERANCES[dtype.itemsize] if rtol is None else check_finite(rtol, "rtol")
    if rtol >= 1:
        raise ValueError(f"rtol must be below 1, not {rtol}")
    return rtol, None if atol is None else check_finite(atol, "atol")


def sample_rows(row_count: int, max_rows: int, seed: int, name: str) -> Array | None:
    if not row_count:
        raise ValueError(f"{name} has no rows, so there is nothing to check")
    sample_size = min(row_count, max_rows)
    require_memory(
        8 * _WORKING_MATRICES * sample_size**2, f"checking {sample_size:,} rows", "lower max_rows"
    )
    if row_count <= max_rows:
        return None
    return np.sort(np.random.default_rng(seed).choice(row_count, max_rows, replace=False))
