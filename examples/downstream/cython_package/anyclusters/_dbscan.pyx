# cython: boundscheck=False, wraparound=False
from libc.stdint cimport int64_t

from proxim cimport capi

import numpy as np

capi.proxim_import()


cdef void expand_clusters(const capi.proxim_neighbors* neighbors, Py_ssize_t min_samples, int64_t[::1] labels,
                          int64_t[::1] stack) noexcept nogil:
    """Fill `labels` by a depth-first search through core rows, from each unlabeled core row."""
    cdef int64_t start, row, n, stack_size, cluster = 0
    for start in range(neighbors.count):
        if labels[start] >= 0 or neighbors.indptr[start + 1] - neighbors.indptr[start] + 1 < min_samples:
            continue
        labels[start], stack[0], stack_size = cluster, start, 1
        while stack_size:
            stack_size -= 1
            row = stack[stack_size]
            if neighbors.indptr[row + 1] - neighbors.indptr[row] + 1 < min_samples:
                continue
            for n in range(neighbors.indptr[row], neighbors.indptr[row + 1]):
                if labels[neighbors.indices[n]] < 0:
                    labels[neighbors.indices[n]], stack[stack_size] = cluster, neighbors.indices[n]
                    stack_size += 1
        cluster += 1


def dbscan(X, measure="euclidean", *, double threshold, Py_ssize_t min_samples=5):
    """Return the cluster label of each row of `X`, with -1 for noise."""
    cdef int64_t[::1] labels, stack
    cdef capi.proxim_neighbors* neighbors = NULL
    cdef capi.proxim_rows* rows = capi.proxim_rows_new(X, measure)
    try:
        labels, stack = np.full((2, capi.proxim_rows_count(rows)), -1, np.int64)
        with nogil:
            capi.proxim_check(capi.proxim_rows_within(rows, NULL, threshold, &neighbors))
            expand_clusters(neighbors, min_samples, labels, stack)
    finally:
        capi.proxim_neighbors_free(neighbors)
        capi.proxim_rows_free(rows)
    return np.array(labels)
