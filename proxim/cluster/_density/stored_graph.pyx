"""DBSCAN on a stored graph in CSR form, whose absent pairs are beyond any threshold.

The graph may be directed, as one of k nearest neighbors is. A row then joins the lowest core row that reaches it
through core rows.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress

import numpy as np

cdef enum:
    WORK_PER_ENTRY = 32  # in the units of `record_progress`


@cython.final
cdef class StoredGraph:
    """A valid CSR structure, in which `is_near` marks the entries within the threshold."""

    cdef const int64_t[::1] indptr, indices
    cdef const uint8_t[::1] is_near
    cdef object scheduler
    cdef Worker worker

    def __init__(self, const int64_t[::1] indptr not None, const int64_t[::1] indices not None,
                 const uint8_t[::1] is_near not None, scheduler):
        self.indptr, self.indices, self.is_near, self.scheduler = indptr, indices, is_near, scheduler
        self.worker = make_worker(<PyObject*>scheduler)

    cdef inline int record_row(self, Py_ssize_t row) noexcept nogil:
        return record_progress(&self.worker, WORK_PER_ENTRY * (1 + self.indptr[row + 1] - self.indptr[row]), 0)

    def sum_neighbor_weights(self, const double[::1] weights not None):
        """Return the sum of the `weights` of each row's neighbors. A row without a diagonal entry counts itself."""
        result = np.zeros(weights.shape[0])
        cdef double[::1] totals = result
        cdef Py_ssize_t row, entry
        cdef bint has_diagonal
        cdef int status = 0
        with nogil:
            for row in range(totals.shape[0]):
                has_diagonal = False
                for entry in range(self.indptr[row], self.indptr[row + 1]):
                    has_diagonal |= self.indices[entry] == row
                    totals[row] += self.is_near[entry] * weights[self.indices[entry]]
                totals[row] += 0 if has_diagonal else weights[row]
                status = self.record_row(row)
                if status:
                    break
        check_status(status)
        return result

    cdef int expand_cluster(self, Py_ssize_t seed, const uint8_t[::1] is_core, int64_t[::1] seeds,
                            int64_t[::1] stack) noexcept nogil:
        """Assign the unassigned rows that the core row `seed` reaches to it, depth first, and return a status."""
        cdef Py_ssize_t row, entry, neighbor, stack_size = 1
        cdef int status = 0
        stack[0] = seeds[seed] = seed
        while stack_size and not status:
            stack_size -= 1
            row = stack[stack_size]
            for entry in range(self.indptr[row], self.indptr[row + 1]):
                neighbor = self.indices[entry]
                if self.is_near[entry] and seeds[neighbor] < 0:
                    seeds[neighbor] = seed
                    if is_core[neighbor]:
                        stack[stack_size] = neighbor
                        stack_size += 1
            status = self.record_row(row)
        return status

    def find_seeds(self, const uint8_t[::1] is_core not None):
        """Return the lowest core row of each row's cluster, or -1 for noise."""
        result = np.full(is_core.shape[0], -1, np.int64)
        cdef int64_t[::1] seeds = result, stack = np.empty(is_core.shape[0], np.int64)
        cdef Py_ssize_t row
        cdef int status = 0
        with nogil:
            for row in range(is_core.shape[0]):
                if is_core[row] and seeds[row] < 0:
                    status = self.expand_cluster(row, is_core, seeds, stack)
                    if status:
                        break
        check_status(status)
        return result


def label_stored_graph(graph, scheduler, double threshold, double min_samples, weights):
    """Return each row's cluster as its lowest core row or -1, and the mask of the core rows.

    `graph` is a square SciPy CSR matrix of floats, and `weights` has one entry per row or is None. As in `dbscan`, a
    row of weight 0 is never a core row.
    """
    row_count = graph.shape[0]
    indptr, indices = np.asarray(graph.indptr, np.int64), np.asarray(graph.indices, np.int64)
    weights = np.ones(row_count) if weights is None else np.ascontiguousarray(weights, float)
    if (graph.shape[1] != row_count or len(weights) != row_count or len(indptr) != row_count + 1
            or indptr[0] != 0 or (np.diff(indptr) < 0).any() or indptr[row_count] > min(len(indices), len(graph.data))
            or indices.min(initial=0) < 0 or indices.max(initial=0) >= row_count):
        raise ValueError(f"X has shape {graph.shape}, but a precomputed graph must be a valid, square CSR matrix")
    with np.errstate(over="ignore"):
        is_near = graph.data <= graph.dtype.type(threshold)
    cdef StoredGraph search = StoredGraph(indptr, indices, is_near.view(np.uint8), scheduler)
    is_core = (search.sum_neighbor_weights(weights) >= min_samples) & (weights > 0)
    return search.find_seeds(is_core.view(np.uint8)), is_core
