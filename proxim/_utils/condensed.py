"""Index arithmetic for condensed matrices, which hold the pairs i < j in row-major order."""

import math
from typing import Any


def get_condensed_row_count(length: int) -> int | None:
    """Return the n for which n (n - 1) / 2 equals `length`, or None if there is none."""
    row_count = (1 + math.isqrt(1 + 8 * length)) // 2
    return row_count if row_count * (row_count - 1) == 2 * length else None


def get_condensed_index(row_count: int, i: Any, j: Any) -> Any:
    """Return the index of each pair `i` < `j` in the condensed matrix of `row_count` rows."""
    return i * (2 * row_count - i - 1) // 2 + j - i - 1
