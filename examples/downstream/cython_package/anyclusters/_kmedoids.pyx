# cython: boundscheck=False, wraparound=False
from libc.stdint cimport int64_t

from proxim cimport capi

import numpy as np

capi.proxim_import()


cdef int assign_labels(const capi.proxim_rows* rows, const int64_t[::1] medoids, double[::1] values,
                       int64_t[::1] labels) except -1 nogil:
    cdef capi.proxim_rows* centers
    cdef int status = (capi.proxim_rows_take(rows, &medoids[0], medoids.shape[0], &centers)
                       or capi.proxim_rows_nearest(rows, centers, 1, &values[0], &labels[0]))
    capi.proxim_rows_free(centers)
    return capi.proxim_check(status)


cdef int update_medoids(const capi.proxim_rows* rows, int64_t[::1] medoids, const int64_t[::1] labels,
                        int64_t[::1] members) except -1 nogil:
    """Set `medoids` to the medoid of each cluster, and return how many changed."""
    cdef int64_t cluster, row, member_count, previous, changed_count = 0
    for cluster in range(medoids.shape[0]):
        member_count, previous = 0, medoids[cluster]
        for row in range(labels.shape[0]):
            members[member_count] = row
            member_count += labels[row] == cluster
        if member_count:
            capi.proxim_check(capi.proxim_rows_medoid(rows, &members[0], member_count, &medoids[cluster]))
        changed_count += medoids[cluster] != previous
    return changed_count


def kmedoids(X, measure="euclidean", *, Py_ssize_t n_clusters, int rounds=100):
    """Return (labels, medoids) by alternating k-medoids with farthest-first initialization.

    A row with no defined value gets the label `n_clusters`.
    """
    cdef capi.proxim_rows* rows = capi.proxim_rows_new(X, measure)
    cdef Py_ssize_t medoid_count, row_count = capi.proxim_rows_count(rows)
    cdef int64_t[::1] medoids, labels, members
    cdef double[::1] values
    try:
        if not 1 <= n_clusters <= row_count:
            raise ValueError(f"n_clusters must be from 1 to {row_count}")
        medoids, values = np.zeros(n_clusters, np.int64), np.empty(row_count)
        labels, members = np.empty((2, row_count), np.int64)
        find_farthest = np.nanargmin if capi.proxim_rows_is_similarity(rows) else np.nanargmax
        for medoid_count in range(1, n_clusters):
            assign_labels(rows, medoids[:medoid_count], values, labels)
            medoids[medoid_count] = find_farthest(values)
        with nogil:
            assign_labels(rows, medoids, values, labels)
            while rounds > 0 and update_medoids(rows, medoids, labels, members):
                assign_labels(rows, medoids, values, labels)
                rounds -= 1
    finally:
        capi.proxim_rows_free(rows)
    return np.array(labels), np.array(medoids)
