"""The table from which the kernels compute x ** p without a logarithm."""

import functools

import numpy as np
from numpy.typing import NDArray

_COEFFICIENT_COUNT = 14  # POWER_COEFFICIENT_COUNT in _kernels/simd/math.pxi
_MAX_POWER = 12  # Below this, the polynomial's relative error is under 1e-14 * p.


def should_tabulate_power(p: float) -> bool:
    """Return whether the table is accurate for `p`, and faster than products and a square root.

    The table treats a subnormal x as 0, which is negligible only for p above 1.
    """
    return 1 < p < _MAX_POWER and 2 * p % 1 != 0


@functools.lru_cache(maxsize=16)
def make_power_table(p: float) -> NDArray[np.float64]:
    """Return polynomial coefficients, followed by (2 ** e) ** p for each float64 exponent e.

    The polynomial interpolates ((1 + t) ** p - 1) / t at the Chebyshev nodes of [0, 1].
    """
    nodes = (1 + np.cos(np.pi * (np.arange(_COEFFICIENT_COUNT) + 0.5) / _COEFFICIENT_COUNT)) / 2
    values = np.expm1(p * np.log1p(nodes)) / nodes
    coefficients = np.linalg.solve(np.vander(nodes, increasing=True), values)
    powers_of_two = (np.arange(2048, dtype=np.uint64) << 52).view(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        return np.concatenate([coefficients, powers_of_two**p])
