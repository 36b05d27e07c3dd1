"""Conversion of merges or spanning tree edges to SciPy's linkage matrix, by union-find."""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.selection cimport partition_neighbors, select_top_k
from proxim._engine.support.union_find cimport find_root
from proxim._kernels.interface cimport Neighbor

import numpy as np

from proxim._utils.scheduler import Scheduler

cdef enum:
    MAX_BUCKET_SORT_SIZE = 1 << 15  # More edges are partitioned first, so that the sort can poll for interrupts.
    PREFETCH_DISTANCE = 8
    WORK_PER_EDGE = 256  # in the units of `record_progress`

# The layout of Neighbor. The index of the edge between rows i > j is i * row_count + j.
EDGE_DTYPE = np.dtype([("value", float), ("index", np.int64)])


def make_linkage_matrix(const int64_t[:, ::1] pairs not None, const double[::1] heights not None):
    """Return the linkage matrix of the merges, in their order. Each of `pairs` holds one row of each cluster."""
    cdef Py_ssize_t step, side, row_count = heights.shape[0] + 1
    result, scheduler = np.empty((row_count - 1, 4)), Scheduler()  # The scheduler only runs the signal handlers.
    cdef Worker worker = make_worker(<PyObject*>scheduler)
    cdef double[:, ::1] matrix = result
    cdef int64_t[::1] parents = np.arange(row_count, dtype=np.int64)
    # the identifier and the size of each root's cluster
    cdef int64_t[:, ::1] clusters = np.column_stack([parents, np.ones(row_count, np.int64)])
    cdef int64_t[2] roots
    cdef int64_t larger, smaller
    cdef int status = 0
    with nogil:
        for step in range(row_count - 1):
            for side in range(2):
                prefetch(&parents[pairs[min(step + 2 * PREFETCH_DISTANCE, row_count - 2), side]])
                prefetch(&clusters[parents[pairs[min(step + PREFETCH_DISTANCE, row_count - 2), side]], 0])
                roots[side] = find_root(parents, pairs[step, side])
            side = clusters[roots[1], 1] > clusters[roots[0], 1]
            larger, smaller = roots[side], roots[1 - side]
            matrix[step, 0] = min(clusters[larger, 0], clusters[smaller, 0])
            matrix[step, 1] = max(clusters[larger, 0], clusters[smaller, 0])
            parents[smaller], clusters[larger, 0] = larger, row_count + step
            clusters[larger, 1] += clusters[smaller, 1]
            matrix[step, 2], matrix[step, 3] = heights[step], clusters[larger, 1]
            status = record_progress(&worker, WORK_PER_EDGE, 0)
            if status:
                break
    check_status(status)
    return result


cdef int sort_edges(Neighbor[::1] edges, Neighbor[::1] scratch, Worker* worker) noexcept nogil:
    """Sort the one or more `edges`, and return a status. `scratch` is twice as long as a bucket sort's input."""
    cdef Py_ssize_t edge_count = edges.shape[0], middle = edge_count // 2
    cdef int status = record_progress(worker, WORK_PER_EDGE * edge_count, 0)
    if status:
        return status
    if edge_count <= MAX_BUCKET_SORT_SIZE:
        select_top_k(&edges[0], edge_count, edge_count, True, &scratch[0])
        return 0
    partition_neighbors(&edges[0], edge_count, middle)
    status = sort_edges(edges[:middle], scratch, worker)
    if status:
        return status
    return sort_edges(edges[middle:], scratch, worker)


def make_linkage_from_edges(Neighbor[::1] edges not None):
    """Sort the one or more `edges` of a spanning tree in place, and return their linkage matrix."""
    cdef Py_ssize_t i, edge_count = edges.shape[0]
    cdef Neighbor[::1] scratch = np.empty(2 * min(edge_count, <Py_ssize_t>MAX_BUCKET_SORT_SIZE), EDGE_DTYPE)
    cdef int64_t[:, ::1] pairs = np.empty((edge_count, 2), np.int64)
    cdef double[::1] heights = np.empty(edge_count)
    scheduler = Scheduler()
    cdef Worker worker = make_worker(<PyObject*>scheduler)
    cdef int status
    with nogil:
        status = sort_edges(edges, scratch, &worker)
        for i in range(edge_count):
            if status:
                break
            pairs[i, 0], pairs[i, 1] = edges[i].index // (edge_count + 1), edges[i].index % (edge_count + 1)
            heights[i] = edges[i].value
            status = record_progress(&worker, WORK_PER_EDGE, 0)
    check_status(status)
    return make_linkage_matrix(pairs, heights)
