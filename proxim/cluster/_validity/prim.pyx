"""Prim's minimum spanning tree under the mutual reachability distance, one row of the matrix at a time.

That distance has many ties, and DBCV depends on how they are broken. Here the tree grows from row 0, and both ends of
each edge are the lowest rows among the tied ones, as in the hdbscan package.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memmove

from proxim._engine.executor cimport bind_problem, execute_problem
from proxim._engine.parallel cimport Worker
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.hints cimport unlikely
from proxim._engine.support.memory cimport Matrix
from proxim._engine.types cimport RECTANGLE, Problem, Range
from proxim._kernels.interface cimport SIMILARITY

import numpy as np


@cython.final
cdef class SpanningTree:
    cdef Problem problem
    cdef double offset
    cdef const double[::1] core_distances
    cdef double[::1] values, lengths  # `lengths` and `parents` describe each row's shortest edge to the tree.
    cdef int64_t[::1] parents
    cdef int64_t[::1] outside_rows  # ascending

    cdef int compute_values(self, int64_t row, Worker* worker) noexcept nogil:
        cdef Matrix output = Matrix(<char*>&self.values[0], 1, self.values.shape[0], 0, sizeof(double), sizeof(double))
        self.problem.rows = Range(row, row + 1)
        cdef MatrixReduction matrix = make_matrix_reduction(&self.problem, output)
        return execute_problem(&self.problem, &matrix.reduction, worker)

    cdef Py_ssize_t relax_edges(self, int64_t row, Py_ssize_t outside_count) noexcept nogil:
        """Update the edges with the `values` of `row`. Return the position of the shortest in `outside_rows`."""
        cdef double sign = -1 if self.problem.params.traits & SIMILARITY else 1, offset = self.offset
        cdef double core_distance = self.core_distances[row], min_length = INFINITY, length
        cdef Py_ssize_t best_position = 0, position, j
        for position in range(outside_count):
            j = self.outside_rows[position]
            length = max(offset + sign * self.values[j], core_distance, self.core_distances[j])
            if unlikely(length <= self.lengths[j]) and (length < self.lengths[j] or row < self.parents[j]):
                self.lengths[j], self.parents[j] = length, row
            if unlikely(self.lengths[j] < min_length):
                min_length, best_position = self.lengths[j], position
        return best_position

    cdef int add_all_rows(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t outside_count, position, row = 0
        cdef int status
        for outside_count in range(self.outside_rows.shape[0], 0, -1):
            status = self.compute_values(row, worker)
            if status:
                return status
            position = self.relax_edges(row, outside_count)
            row = self.outside_rows[position]
            memmove(&self.outside_rows[position], &self.outside_rows[position] + 1,
                    (outside_count - position - 1) * sizeof(int64_t))
        return 0


cdef int call_add_all_rows(void* tree, Worker* worker) noexcept nogil:
    return (<SpanningTree>tree).add_all_rows(worker)


def build_reachability_tree(EncodedDataset x not None, scheduler, const double[::1] core_distances not None,
                            double offset):
    """Return the parent and the edge length of each row of `x` but the first.

    A distance is `offset` plus the signed value. No pair may be undefined.
    """
    if not 0 < len(x) == core_distances.shape[0]:
        raise ValueError(f"core_distances has length {core_distances.shape[0]}, expected {len(x)}, and at least 1")
    cdef SpanningTree tree = SpanningTree()
    tree.problem, tree.offset, tree.core_distances = bind_problem(x, x, RECTANGLE, None, None), offset, core_distances
    tree.values, tree.outside_rows = np.empty(len(x)), np.arange(1, len(x), dtype=np.int64)
    tree.parents = parents = np.zeros(len(x), np.int64)
    tree.lengths = lengths = np.full(len(x), np.inf)
    call_with_worker(call_add_all_rows, <void*>tree, scheduler, True)
    return parents[1:], lengths[1:]
