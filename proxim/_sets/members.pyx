"""Selection of the set member with the minimum signed mean or median proximity."""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport uint64_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.support.memory cimport view_neighbors
from proxim._engine.support.selection cimport find_min_index, partition_neighbors, precedes
from proxim._kernels.interface cimport COUNT_GREATER_EQUAL, COUNT_LESS_EQUAL, AggregateState, Neighbor

import numpy as np


def find_first_minimum(const double[:] means, double sign):
    """Return the lowest index with the minimum of sign * means, or None if all are NaN."""
    cdef Py_ssize_t index = find_min_index(means, sign)
    return None if index < 0 else index


cdef Neighbor scan_medians(const double[:, ::1] matrix, double sign, Neighbor[::1] neighbors) noexcept nogil:
    cdef Py_ssize_t row_count = matrix.shape[0], column_count = matrix.shape[1], i = 0, j, candidate_count
    cdef Neighbor best = Neighbor(INFINITY, row_count)
    cdef AggregateState count_state
    cdef double limit
    cdef uint64_t period = 1
    while period < <uint64_t>row_count:
        period *= 2
    for _ in range(<Py_ssize_t>period):
        i = (i + (<uint64_t>(0.618 * period) | 1)) % period  # an odd stride; sorted order is the worst case
        if i >= row_count:
            continue
        count_state, limit = AggregateState(0, 0, 0), best.value if i < best.index else nextafter(best.value, -INFINITY)
        F64_KERNELS.aggregate_rows(&matrix[i, 0], 0, 1, column_count, COUNT_LESS_EQUAL if sign > 0
                                   else COUNT_GREATER_EQUAL, sign * limit, NULL, &count_state, 0)
        if not count_state.defined_count or 2 * count_state.result < count_state.defined_count:
            continue
        candidate_count = 0
        for j in range(column_count):
            neighbors[candidate_count] = Neighbor(sign * matrix[i, j], j)
            candidate_count += sign * matrix[i, j] <= limit
        j = (<Py_ssize_t>count_state.defined_count - 1) // 2
        partition_neighbors(&neighbors[0], candidate_count, j)
        if precedes(Neighbor(neighbors[j].value, i), best):
            best = Neighbor(neighbors[j].value, i)
    return best


def find_min_median(const double[:, ::1] matrix, double sign):
    """Return the first row with the minimum lower median of sign * matrix, and that median.

    NaN is ignored. If all values are NaN, the result is (None, infinity).
    """
    cdef double[::1] buffer = np.empty(2 * matrix.shape[1])
    cdef Neighbor best
    with nogil:
        best = scan_medians(matrix, sign, view_neighbors(<Neighbor*>&buffer[0], matrix.shape[1]))
    return best.index if best.index < matrix.shape[0] else None, best.value
