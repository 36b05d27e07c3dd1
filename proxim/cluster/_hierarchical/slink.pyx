"""Sibson's SLINK algorithm: single linkage from all pairs, in memory linear in the rows."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._kernels.interface cimport Neighbor

import numpy as np

from proxim.cluster._hierarchical.linkage_matrix import EDGE_DTYPE


cdef inline bint is_shorter(Neighbor a, Neighbor b) noexcept nogil:
    return a.value <= b.value and (a.value < b.value or a.index < b.index)


cdef inline double find_minimum(const double* values, Py_ssize_t stop) noexcept nogil:
    """Return the minimum of values[:stop]. Four accumulators hide the latency of the comparison."""
    cdef double[4] minima = [INFINITY, INFINITY, INFINITY, INFINITY]
    cdef Py_ssize_t j, k
    for j in range(stop // 4):
        for k in range(4):
            minima[k] = min(minima[k], values[4 * j + k])
    for j in range(stop - stop % 4, stop):
        minima[0] = min(minima[0], values[j])
    return min(minima[0], minima[1], minima[2], minima[3])


@cython.final
cdef class Slink:
    """The pointer representation of a single linkage hierarchy, to which rows are added in order.

    At `edges[j]` (Sibson's lambda), row j stops being the last row of its cluster, and `targets[j]` (pi) is the last
    row of the cluster that it joins. An edge's index encodes its pair of rows and breaks ties. Without that, tied
    merges could join two clusters that are connected only through a third.
    """

    cdef Neighbor[::1] edges
    cdef Neighbor[::1] candidates  # Sibson's M: the shortest edges to the row that is being added
    cdef int64_t[::1] targets
    cdef double max_edge_value

    def __init__(self, Py_ssize_t row_count):
        self.edges = np.empty(row_count, EDGE_DTYPE)
        self.candidates = np.empty(row_count, EDGE_DTYPE)
        self.targets = np.empty(row_count, np.int64)

    def add_rows(self, const double[:, ::1] chunk not None, Py_ssize_t start):
        """Add the rows from `start` on. `chunk` holds their values to all earlier rows."""
        cdef Neighbor[::1] edges = self.edges, candidates = self.candidates
        cdef int64_t[::1] targets = self.targets
        cdef Py_ssize_t i, j, target, is_target_stale, row_count = edges.shape[0], stop = start + chunk.shape[0]
        cdef Neighbor candidate, edge
        cdef double threshold, max_edge_value, value
        with nogil:
            for i in range(start, stop):
                # A pair that exceeds both the row's minimum and every tree edge is the longest edge of a cycle, so it
                # is not in the tree. That holds for most pairs, and skipping them makes the branches predictable.
                threshold = max(find_minimum(&chunk[i - start, 0], i), self.max_edge_value)
                max_edge_value = -INFINITY
                for j in range(i):
                    value = chunk[i - start, j]
                    candidates[j] = Neighbor(value if value <= threshold else INFINITY, i * row_count + j)
                edges[i] = candidates[i] = Neighbor(INFINITY, row_count * row_count)
                targets[i] = i
                for j in range(i):
                    candidate, edge, target = candidates[j], edges[j], targets[j]
                    # SLINK's second loop for row i - 1. It is branchless, as the condition is unpredictable.
                    is_target_stale = edges[target].value < edge.value
                    if edges[target].value == edge.value:
                        is_target_stale = edges[target].index < edge.index
                    target = targets[j] = target + (i - 1 - target) * is_target_stale
                    if candidate.value <= threshold:
                        if is_shorter(candidate, edge):
                            edges[j], candidate = candidate, edge
                            targets[j] = i
                        if is_shorter(candidate, candidates[target]):
                            candidates[target] = candidate
                    max_edge_value = max(max_edge_value, edges[j].value)
                self.max_edge_value = max_edge_value

    def get_edges(self):
        """Return the unsorted edges of the minimum spanning tree. All rows must have been added."""
        return self.edges.base[:len(self.edges) - 1]
