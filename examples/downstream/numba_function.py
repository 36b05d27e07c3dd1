"""Dynamic time warping in Numba, with a proxim measure between the frames."""

import numba
import numpy as np

import proxim as px
from proxim.numba import pair_function

distance = pair_function(px.Manhattan(weights=[1, 2]))


@numba.njit(nogil=True)
def compute_dtw_distance(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            previous_cost = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = previous_cost + distance(a[i], b[j])
    return cost[-1, -1]


series = np.column_stack([10.0 * np.arange(50), np.zeros(50)])
stretched_and_shifted = np.repeat(series, 2, axis=0) + np.array([0, 1])
total = compute_dtw_distance(series, stretched_and_shifted)
np.testing.assert_equal(total, 100 * 2)  # each of 100 frames is 1 higher, with a weight of 2
print(f"Numba: the warped series are {total} apart")
