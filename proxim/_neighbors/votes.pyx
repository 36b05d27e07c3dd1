"""Weighted votes among neighbors, in time and memory that do not grow with the classes times the queries."""

from libc.stdint cimport int64_t

import numpy as np


def sum_weights_by_code(const int64_t[:, :] codes not None, const double[:, :] weights not None):
    """Return, for each entry of the non-negative `codes`, the sum of `weights` over the equal codes in its row."""
    cdef Py_ssize_t i, j, row_count = codes.shape[0], column_count = codes.shape[1]
    if weights.shape[0] != row_count or weights.shape[1] != column_count or np.min(codes, initial=0) < 0:
        raise ValueError("codes must be non-negative, and have the shape of weights")
    result = np.empty((row_count, column_count))
    cdef double[:, ::1] totals = result
    cdef double[::1] totals_by_code = np.zeros(np.max(codes, initial=0) + 1)
    with nogil:
        for i in range(row_count):
            for j in range(column_count):
                totals_by_code[codes[i, j]] += weights[i, j]
            for j in range(column_count):
                totals[i, j] = totals_by_code[codes[i, j]]
            for j in range(column_count):
                totals_by_code[codes[i, j]] = 0
    return result
