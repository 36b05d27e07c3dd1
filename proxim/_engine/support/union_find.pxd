# Union-find (a disjoint-set forest) with path halving. parents[node] is the parent of `node`, or `node` for a root.

from libc.stdint cimport int64_t


cdef inline int64_t find_root(int64_t[::1] parents, int64_t node) noexcept nogil:
    """Return the root of `node`, and halve its path. No root is written, so other threads may link roots meanwhile."""
    cdef int64_t parent = parents[node], grandparent = parents[parent]
    while parent != grandparent:
        parents[node] = grandparent
        node = grandparent
        parent = parents[node]
        grandparent = parents[parent]
    return parent


cdef inline bint union_sets(int64_t[::1] parents, int64_t i, int64_t j) noexcept nogil:
    """Merge the sets of nodes `i` and `j` under the lower root, and return whether the sets were distinct."""
    cdef int64_t i_root = find_root(parents, i), j_root = find_root(parents, j)
    parents[max(i_root, j_root)] = min(i_root, j_root)
    return i_root != j_root
