"""Sums of a matrix over the pairs within groups, for many labelings, by the method of Four Russians.

The columns are processed in tiles of 64. Under one labeling, the columns of a tile that are in a row's group form a bit
mask. A row gets a table of the sums of all subsets of each 8 columns, so each labeling costs 8 lookups per 64 pairs,
whatever the number of groups. No value is ever subtracted.
"""

from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

import numpy as np

ctypedef fused code_t:
    uint8_t
    uint16_t
    uint32_t

cdef enum:
    TABLE_BITS = 8
    TABLE_SIZE = 256
    TABLE_COUNT = 8
    TILE_SIZE = 64


cdef inline void fill_tables(const double[:, :] values, Py_ssize_t row, Py_ssize_t start,
                             double[:, ::1] tables) noexcept nogil:
    """Set tables[t, subset] to the sum of that subset of the 8 values of `row` from column `start + 8 * t`."""
    cdef Py_ssize_t t, bit, subset, column, half
    cdef double value
    for t in range(TABLE_COUNT):
        for bit in range(TABLE_BITS):
            column, half = start + TABLE_BITS * t + bit, 1 << bit
            value = values[row, column] if column < values.shape[1] else 0
            for subset in range(half):
                tables[t, half + subset] = tables[t, subset] + value


cdef inline double look_up_sum(const double* tables, uint64_t mask) noexcept nogil:
    """Return the sum of the values whose bit is set in `mask`."""
    cdef double sums[TABLE_COUNT]
    cdef int t
    for t in range(TABLE_COUNT):
        sums[t] = tables[t * TABLE_SIZE + <uint8_t>(mask >> (TABLE_BITS * t))]
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))


def sum_within_groups(const double[:, :] values not None, const code_t[:, ::1] row_codes not None,
                      const code_t[:, :] column_codes not None, const double[::1] group_weights not None):
    """Return, for each labeling, the sum of the `values` whose row and column are in one group, times its weight.

    Parameters
    ----------
    row_codes, column_codes
        Shapes (row_count, labeling_count) and (labeling_count, column_count). Each code indexes `group_weights`.
    """
    cdef Py_ssize_t labeling_count = row_codes.shape[1], column_count = values.shape[1], start = 0, stop, i, j, k
    if (row_codes.shape[0], column_codes.shape[1], column_codes.shape[0]) != (
            values.shape[0], column_count, labeling_count):
        raise ValueError("the shapes of row_codes and column_codes do not match that of values")
    result = np.zeros(labeling_count)
    cdef double[::1] totals = result, tile_totals = np.zeros(labeling_count)
    cdef double[:, ::1] tables = np.zeros((TABLE_COUNT, TABLE_SIZE))
    cdef uint64_t[:, ::1] masks = np.zeros((labeling_count, group_weights.shape[0]), np.uint64)
    cdef code_t code
    with nogil:
        while start < column_count:
            stop = min(start + TILE_SIZE, column_count)
            for k in range(labeling_count):
                for j in range(start, stop):
                    masks[k, column_codes[k, j]] |= <uint64_t>1 << (j - start)
            for i in range(values.shape[0]):
                fill_tables(values, i, start, tables)
                for k in range(labeling_count):
                    code = row_codes[i, k]
                    tile_totals[k] += group_weights[code] * look_up_sum(&tables[0, 0], masks[k, code])
            for k in range(labeling_count):
                totals[k] += tile_totals[k]
                tile_totals[k] = 0
                for j in range(start, stop):
                    masks[k, column_codes[k, j]] = 0
            start = stop
    return result
