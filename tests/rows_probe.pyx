"""Wraps the proxim_rows functions for test_capi_rows.py: arrays replace pointers, and error statuses raise."""

from libc.stdint cimport int64_t, uint8_t

from proxim cimport capi

import numpy as np

AGGREGATIONS = {"min": capi.PROXIM_MIN, "max": capi.PROXIM_MAX, "average": capi.PROXIM_AVERAGE}


cdef class RowSelection:
    """Row indices. An integer n selects the first n rows, and None selects all rows."""

    cdef object array
    cdef const int64_t* indices
    cdef Py_ssize_t count

    def __init__(self, Rows rows, selection):
        if selection is None or isinstance(selection, int):
            self.count = len(rows) if selection is None else selection
        else:
            self.array = np.array(selection, np.int64)
            self.indices, self.count = <int64_t*>get_pointer(self.array), len(selection)


cdef void* get_pointer(array) except? NULL:
    if array is None:
        return NULL
    return <void*><size_t>array.ctypes.data


cdef tuple copy_and_free(capi.proxim_neighbors* neighbors):
    indptr = [neighbors.indptr[n] for n in range(neighbors.count + 1)]
    indices = [neighbors.indices[n] for n in range(indptr[-1])]
    values = [neighbors.values[n] for n in range(indptr[-1])]
    capi.proxim_neighbors_free(neighbors)
    return indptr, indices, values


cdef class Rows:
    cdef capi.proxim_rows* rows

    def __init__(self, X, measure="euclidean"):
        self.rows = capi.proxim_rows_new(X, measure)

    def __dealloc__(self):
        with nogil:
            capi.proxim_rows_free(self.rows)

    def __len__(self):
        return capi.proxim_rows_count(self.rows)

    def get_properties(self):
        return (capi.proxim_rows_width(self.rows), capi.proxim_rows_is_similarity(self.rows),
                capi.proxim_rows_is_symmetric(self.rows))

    def take(self, selection):
        cdef RowSelection rows = RowSelection(self, selection)
        cdef Rows subset = Rows.__new__(Rows)
        with nogil:
            capi.proxim_check(capi.proxim_rows_take(self.rows, rows.indices, rows.count, &subset.rows))
        return subset

    def from_buffer(self, X, n_bits=None):
        cdef Py_ssize_t itemsize = X.itemsize, count = len(X)
        cdef Py_ssize_t stride = X.strides[0] // itemsize, width = n_bits or X.shape[1]
        cdef void* data = get_pointer(X)
        cdef Rows result = Rows.__new__(Rows)
        with nogil:
            if itemsize == 8:
                capi.proxim_check(capi.proxim_rows_from_f64(self.rows, <double*>data, count, stride, width,
                                                            &result.rows))
            elif itemsize == 4:
                capi.proxim_check(capi.proxim_rows_from_f32(self.rows, <float*>data, count, stride, width,
                                                            &result.rows))
            else:
                capi.proxim_check(
                    capi.proxim_rows_from_bits(self.rows, <uint8_t*>data, count, stride, width, &result.rows))
        return result

    def pair(self, Py_ssize_t i, Py_ssize_t j):
        cdef double value = 0
        with nogil:
            capi.proxim_check(capi.proxim_rows_pair(self.rows, i, j, &value))
        return value

    def block(self, Rows other not None, x_selection=None, y_selection=None):
        cdef RowSelection x = RowSelection(self, x_selection), y = RowSelection(other, y_selection)
        padded = np.full((max(x.count, 0), max(y.count, 0) + 2), -7.0)
        cdef double* out = <double*>get_pointer(padded) + 1
        with nogil:
            capi.proxim_check(capi.proxim_rows_block(self.rows, x.indices, x.count, other.rows, y.indices, y.count, out,
                                                     y.count + 2))
        assert (padded[:, [0, -1]] == -7).all()
        return padded[:, 1:-1]

    def nearest(self, Rows other, Py_ssize_t k):
        cdef capi.proxim_rows* reference = NULL if other is None else other.rows
        values, indices = np.empty((len(self), max(k, 0))), np.empty((len(self), max(k, 0)), np.int64)
        cdef double* values_pointer = <double*>get_pointer(values)
        cdef int64_t* indices_pointer = <int64_t*>get_pointer(indices)
        with nogil:
            capi.proxim_check(capi.proxim_rows_nearest(self.rows, reference, k, values_pointer, indices_pointer))
        return values, indices

    def find_nearest_with_gil(self, Rows other):
        """Return the index in `other` of the nearest row to this handle's only row, without releasing the GIL."""
        cdef double value
        cdef int64_t index
        capi.proxim_check(capi.proxim_rows_nearest(self.rows, other.rows, 1, &value, &index))
        return index

    def within(self, Rows other, double threshold):
        cdef capi.proxim_rows* reference = NULL if other is None else other.rows
        cdef capi.proxim_neighbors* neighbors = NULL
        with nogil:
            capi.proxim_check(capi.proxim_rows_within(self.rows, reference, threshold, &neighbors))
        return copy_and_free(neighbors)

    def search_with_limits(self, Rows other, Py_ssize_t k, thresholds, mask, weights):
        """Return the results of the masked nearest, within and count functions."""
        cdef capi.proxim_rows* reference = NULL if other is None else other.rows
        cdef capi.proxim_neighbors* neighbors = NULL
        cdef const double* limits = <double*>get_pointer(thresholds)
        cdef const uint8_t* flags = <uint8_t*>get_pointer(mask)
        values, indices, counts = np.empty((len(self), k)), np.empty((len(self), k), np.int64), np.empty(len(self))
        capi.proxim_check(capi.proxim_rows_nearest_masked(self.rows, reference, k, limits, len(thresholds), flags,
                                                          <double*>get_pointer(values), <int64_t*>get_pointer(indices)))
        capi.proxim_check(capi.proxim_rows_count_within(self.rows, reference, limits, len(thresholds),
                                                        <double*>get_pointer(weights), flags,
                                                        <double*>get_pointer(counts)))
        capi.proxim_check(capi.proxim_rows_within_masked(self.rows, reference, limits, len(thresholds), flags,
                                                         &neighbors))
        return (values, indices), copy_and_free(neighbors), counts

    def sum_pairwise(self, Rows other not None, weights, x_selection=None, y_selection=None):
        cdef RowSelection x = RowSelection(self, x_selection), y = RowSelection(other, y_selection)
        sums = np.empty((1 if weights is None else len(weights), x.count))
        capi.proxim_check(capi.proxim_rows_sum_pairwise(self.rows, x.indices, x.count, other.rows, y.indices, y.count,
                                                        <double*>get_pointer(weights), len(sums),
                                                        <double*>get_pointer(sums)))
        return sums

    def point_to_set(self, Rows other not None, how, x_selection=None, y_selection=None):
        cdef RowSelection x = RowSelection(self, x_selection), y = RowSelection(other, y_selection)
        values = np.empty(x.count)
        cdef double* out = <double*>get_pointer(values)
        cdef int aggregation = AGGREGATIONS.get(how, 99)
        with nogil:
            capi.proxim_check(capi.proxim_rows_point_to_set(self.rows, x.indices, x.count, other.rows, y.indices,
                                                            y.count, aggregation, out))
        return values

    def set_to_set(self, Rows other not None, how, x_selection=None, y_selection=None):
        cdef RowSelection x = RowSelection(self, x_selection), y = RowSelection(other, y_selection)
        cdef double value = 0
        cdef int aggregation = AGGREGATIONS.get(how, 99)
        with nogil:
            capi.proxim_check(capi.proxim_rows_set_to_set(self.rows, x.indices, x.count, other.rows, y.indices, y.count,
                                                          aggregation, &value))
        return value

    def medoid(self, selection=None):
        cdef RowSelection rows = RowSelection(self, selection)
        cdef int64_t medoid = -1
        with nogil:
            capi.proxim_check(capi.proxim_rows_medoid(self.rows, rows.indices, rows.count, &medoid))
        return medoid

    def call_with_null_outputs(self):
        return [
            capi.proxim_rows_take(self.rows, NULL, 1, NULL),
            capi.proxim_rows_from_f64(self.rows, NULL, 0, 0, 1, NULL),
            capi.proxim_rows_pair(self.rows, 0, 0, NULL),
            capi.proxim_rows_block(self.rows, NULL, 1, self.rows, NULL, 1, NULL, 1),
            capi.proxim_rows_nearest(self.rows, NULL, 1, NULL, NULL),
            capi.proxim_rows_within(self.rows, NULL, 1, NULL),
            capi.proxim_rows_point_to_set(self.rows, NULL, 1, self.rows, NULL, 1, capi.PROXIM_MIN, NULL),
            capi.proxim_rows_set_to_set(self.rows, NULL, 1, self.rows, NULL, 1, capi.PROXIM_MIN, NULL),
            capi.proxim_rows_medoid(self.rows, NULL, 1, NULL),
            capi.proxim_rows_count_within(self.rows, NULL, NULL, 1, NULL, NULL, NULL),
            capi.proxim_rows_within_masked(self.rows, NULL, NULL, 1, NULL, NULL),
            capi.proxim_rows_sum_pairwise(self.rows, NULL, 1, self.rows, NULL, 1, NULL, 1, NULL),
        ]
