# cython: language_level=3, boundscheck=False, wraparound=False
"""Calls the C API as a downstream package does."""

import numpy as np

from libc.stdint cimport int64_t

from proxim cimport capi


def compute_block(const double[:, ::1] X, const double[:, ::1] Y, measure):
    cdef double[:, ::1] out = np.empty((X.shape[0], Y.shape[0]))
    cdef Py_ssize_t feature_count = X.shape[1]
    cdef capi.proxim_measure* m = capi.proxim_measure_new(measure)
    with nogil:
        capi.proxim_block_f64(m, &X[0, 0], X.shape[0], feature_count, &Y[0, 0], Y.shape[0], feature_count,
                              feature_count, &out[0, 0], Y.shape[0])
    capi.proxim_measure_free(m)
    return out.base


def compute_pairs(const double[:, ::1] X, const double[:, ::1] Y, measure):
    cdef double[::1] out = np.empty(X.shape[0])
    cdef Py_ssize_t i
    cdef capi.proxim_measure* m = capi.proxim_measure_new(measure)
    with nogil:
        for i in range(X.shape[0]):
            capi.proxim_pair_f64(m, &X[i, 0], &Y[i, 0], X.shape[1], &out[i])
    capi.proxim_measure_free(m)
    return out.base


cdef class Assigner:
    cdef capi.proxim_rows* rows

    def __init__(self, X, measure):
        self.rows = capi.proxim_rows_new(X, measure)

    def __dealloc__(self):
        capi.proxim_rows_free(self.rows)

    def assign_labels(self, const double[:, ::1] points):
        cdef Py_ssize_t row_count = capi.proxim_rows_count(self.rows), feature_count = points.shape[1]
        cdef double[::1] values = np.empty(row_count)
        cdef int64_t[::1] labels = np.empty(row_count, np.int64)
        cdef capi.proxim_rows* centers
        cdef int status
        with nogil:
            status = (capi.proxim_rows_from_f64(self.rows, &points[0, 0], points.shape[0], feature_count,
                                                feature_count, &centers)
                      or capi.proxim_rows_nearest(self.rows, centers, 1, &values[0], &labels[0]))
            capi.proxim_rows_free(centers)
        capi.proxim_check(status)
        return labels.base
