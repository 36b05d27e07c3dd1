"""A tournament tree that finds the maximum of an array whose values only decrease. NaN marks a removed value.

A leaf covers a block of slots, and each parent has FANOUT children, so that its nodes can coincide with those of a k-d
tree. The owner changes the array directly. A node then holds an upper bound, until `refresh_block` is called.
"""

cimport cython
from libc.math cimport INFINITY

from proxim._engine.indexes.distance_bounds cimport get_squared_search_radius
from proxim._engine.support.hints cimport unlikely
from proxim._engine.support.memory cimport ceil_div, view_doubles
from proxim._kernels.interface cimport FANOUT

import numpy as np

WINNER_DTYPE = np.dtype([("value", float), ("slot", np.int64), ("squared_radius", float)])


cdef inline double find_maximum(const double[::1] values) noexcept nogil:
    """Return the maximum of `values`, ignoring NaN. Four accumulators hide the latency of the comparison."""
    cdef double[4] maxima = [-INFINITY, -INFINITY, -INFINITY, -INFINITY]
    cdef Py_ssize_t length = values.shape[0], j, k
    for j in range(length // 4):
        for k in range(4):
            maxima[k] = max(maxima[k], values[4 * j + k])
    for j in range(length - length % 4, length):
        maxima[0] = max(maxima[0], values[j])
    return max(maxima[0], maxima[1], maxima[2], maxima[3])


cdef inline bint wins_tie(TournamentTree tree, int64_t slot, int64_t other_slot) noexcept nogil:
    """Return whether `slot` has the lower row. Either may be -1, which loses."""
    return other_slot < 0 or (slot >= 0 and tree.slot_rows[slot] < tree.slot_rows[other_slot])


@cython.final
cdef class TournamentTree:
    """`values` is not empty, and its ties go to the lowest of `slot_rows`. The root is the last of `nodes`."""

    def __init__(self, const double[::1] values not None, const int64_t[::1] slot_rows not None, Py_ssize_t block_size):
        cdef Py_ssize_t node_count = ceil_div(values.shape[0], block_size)
        self.values, self.slot_rows, self.block_size = values, slot_rows, block_size
        self.level_count, self.level_offsets[1] = 1, node_count
        while node_count > 1:
            node_count = ceil_div(node_count, FANOUT)
            self.level_count += 1
            self.level_offsets[self.level_count] = self.level_offsets[self.level_count - 1] + node_count
        self.nodes = np.empty(self.level_offsets[self.level_count], WINNER_DTYPE)

    cdef int build_levels(self, const MeasureParams* params, double point_error) except -1:
        """Fill all nodes. The arguments are those of `get_squared_search_radius`, and `params` may be NULL."""
        cdef Py_ssize_t tree_level, offset, node
        self.params, self.point_error = params, point_error
        for tree_level in range(self.level_count):
            offset = self.level_offsets[tree_level]
            for node in range(self.level_offsets[tree_level + 1] - offset):
                self.nodes[offset + node] = (self.compare_children(tree_level, node) if tree_level
                                             else self.scan_block(node))
        return 0

    cdef Winner scan_block(self, Py_ssize_t block) noexcept nogil:
        cdef Py_ssize_t start = block * self.block_size, stop = min(start + self.block_size, self.values.shape[0]), slot
        cdef Winner winner = Winner(find_maximum(view_doubles(&self.values[start], stop - start)), -1, 0)
        for slot in range(start, stop):
            if unlikely(self.values[slot] >= winner.value) and wins_tie(self, slot, winner.slot):
                winner.slot = slot
        if self.params and winner.value > -INFINITY:
            winner.squared_radius = get_squared_search_radius(self.params, winner.value, self.point_error)
        return winner

    cdef Winner compare_children(self, Py_ssize_t tree_level, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t start = self.level_offsets[tree_level - 1] + node * FANOUT, child
        cdef Py_ssize_t stop = min(start + FANOUT, self.level_offsets[tree_level])
        cdef Winner winner = Winner(-INFINITY, -1, 0)
        cdef double max_value = -INFINITY
        for child in range(start, stop):
            max_value = max(max_value, self.nodes[child].value)
        for child in range(start, stop):
            if unlikely(self.nodes[child].value >= max_value) and wins_tie(self, self.nodes[child].slot, winner.slot):
                winner = self.nodes[child]
        return winner

    cdef bint refresh_block(self, Py_ssize_t block) noexcept nogil:
        """Update the leaf of `block` and its ancestors if its maximum has changed, and return whether it has."""
        cdef Py_ssize_t slot = self.nodes[block].slot, node = block, tree_level
        if slot < 0 or self.values[slot] == self.nodes[block].value:
            return False
        self.nodes[block] = self.scan_block(block)
        for tree_level in range(1, self.level_count):
            node //= FANOUT
            if self.nodes[self.level_offsets[tree_level] + node].slot != slot:
                break
            self.nodes[self.level_offsets[tree_level] + node] = self.compare_children(tree_level, node)
        return True
