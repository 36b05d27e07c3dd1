"""Connected components by union-find."""

from proxim._engine.support.union_find cimport union_sets

import numpy as np


cpdef void flatten_forest(int64_t[::1] parents) noexcept nogil:
    """Set each entry of `parents` to the root of its tree."""
    cdef Py_ssize_t i
    for i in range(parents.shape[0]):
        parents[i] = find_root(parents, i)


def find_component_roots(Py_ssize_t node_count, const int64_t[:] sources not None, const int64_t[:] targets not None):
    """Return the lowest node of each node's component, in the graph of the edges (sources[i], targets[i])."""
    roots = np.arange(node_count, dtype=np.int64)
    cdef int64_t[::1] parents = roots
    cdef Py_ssize_t i
    with nogil:
        for i in range(sources.shape[0]):
            union_sets(parents, sources[i], targets[i])
        flatten_forest(parents)
    return roots
