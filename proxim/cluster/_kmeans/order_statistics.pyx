"""The weighted median and mode of each cluster in one column, by one pass over its presorted rows.

`order` holds the rows that have a value, in ascending order of it. `labels` holds the cluster of every row, and
`weights` its weight, or is None. The results are row indices, with -1 for a cluster that has no value.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

ctypedef fused RowIndex:
    int32_t
    int64_t


def find_median_rows(const RowIndex[::1] order not None, const int32_t[::1] labels not None, const double[::1] weights,
                     const double[::1] total_weights not None):
    """Return the rows of the lower and of the upper median, as an array of shape (2, clusters).

    `total_weights` holds the weight of each cluster's rows in `order`.
    """
    result = np.full((2, total_weights.shape[0]), -1, np.int64)
    cdef int64_t[:, ::1] median_rows = result
    cdef double[::1] remaining_weights = np.divide(total_weights, 2)
    cdef bint is_weighted = weights is not None
    cdef double weight_before, weight_after
    cdef Py_ssize_t rank, row, label
    with nogil:
        for rank in range(order.shape[0]):
            row = order[rank]
            label = labels[row]
            weight_before = remaining_weights[label]
            weight_after = weight_before - (weights[row] if is_weighted else 1)
            remaining_weights[label] = weight_after
            if min(weight_before, -weight_after) >= 0:
                if weight_before > 0:
                    median_rows[0, label] = row
                if weight_after < 0:
                    median_rows[1, label] = row
    return result


def find_mode_rows(const RowIndex[::1] order not None, const uint8_t[::1] is_new_value not None,
                   const int32_t[::1] labels not None, const double[::1] weights, Py_ssize_t cluster_count):
    """Return the first row of each cluster's heaviest value. A tie goes to the smallest value.

    `is_new_value` is true for each element of `order` whose value differs from the previous one.
    """
    result = np.full(cluster_count, -1, np.int64)
    cdef int64_t[::1] mode_rows = result
    # A run is the rows of one cluster that have one value.
    cdef int64_t[::1] run_values = np.full(cluster_count, -1, np.int64), run_rows = np.empty(cluster_count, np.int64)
    cdef double[::1] run_weights = np.empty(cluster_count), max_weights = np.zeros(cluster_count)
    cdef bint is_weighted = weights is not None
    cdef Py_ssize_t value_index = 0, rank, row, label
    with nogil:
        for rank in range(order.shape[0]):
            row = order[rank]
            label = labels[row]
            value_index += is_new_value[rank]
            if run_values[label] != value_index:
                run_values[label], run_rows[label], run_weights[label] = value_index, row, 0
            run_weights[label] += weights[row] if is_weighted else 1
            if run_weights[label] > max_weights[label]:
                max_weights[label], mode_rows[label] = run_weights[label], run_rows[label]
    return result
