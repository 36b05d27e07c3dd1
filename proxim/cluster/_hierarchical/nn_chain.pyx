"""The nearest-neighbor chain algorithm on a condensed matrix, with Lance-Williams updates.

It requires a reducible linkage method: a merged cluster is never closer to a third cluster than the closer of its two
parts was. The run time is dominated by cache misses along the matrix's columns.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memmove

from proxim._engine.support.hints cimport prefetch, unlikely
from proxim._engine.support.memory cimport get_condensed_index
from proxim._kernels.interface cimport binary_search

import numpy as np

cdef enum:
    PREFETCH_DISTANCE = 96  # the lookahead in `active_slots`
    CACHE_SIZE = 16  # the number of matrix rows in the LRU cache

cpdef enum LanceWilliamsRule:
    COMPLETE
    AVERAGE
    WEIGHTED  # AVERAGE with equal fractions for the two parts
    WARD

cdef struct ChainNeighbor:
    double value
    Py_ssize_t slot

cdef struct RowCacheEntry:
    Py_ssize_t slot  # -1 if the entry is empty
    Py_ssize_t last_access
    bint is_dirty  # the matrix does not have this row's values yet
    bint is_nearest_valid
    ChainNeighbor nearest

cdef RowCacheEntry EMPTY_ENTRY  # the other fields are zero
EMPTY_ENTRY.slot = -1

cdef struct LanceWilliamsUpdate:  # the coefficients for the merge of clusters a and b
    LanceWilliamsRule rule
    double height, size_a, size_b, fraction_a, fraction_b


cdef inline void update_nearest_neighbor(ChainNeighbor* nearest, const double* values, Py_ssize_t slot) noexcept nogil:
    if unlikely(values[slot] < nearest.value):
        nearest.value, nearest.slot = values[slot], slot


cdef inline double compute_merged_value(const LanceWilliamsUpdate* update, double a, double b,
                                        double third_size) noexcept nogil:
    """Return a third cluster's value to the merged cluster, from its values `a` and `b` to the two parts.

    The result is at least min(a, b), so that rounding cannot break reducibility.
    """
    cdef double low = min(a, b), high = max(a, b), height = update.height, scale = 1, value
    if update.rule == COMPLETE:
        return high
    if update.rule != WARD:
        value = update.fraction_a * a + update.fraction_b * b
        return min(value, high) if value > low else low
    if not 1e-140 < high < 1e140:  # A square times a cluster size could overflow or underflow.
        if high == 0 or high == INFINITY:
            return high
        a, b, height, scale = a / high, b / high, height / high, high
    value = (third_size + update.size_a) * a * a + (third_size + update.size_b) * b * b - third_size * height * height
    return max(low, scale * sqrt(value / (third_size + update.size_a + update.size_b)))


@cython.final
cdef class NearestNeighborChain:
    """Merges the clusters of a condensed matrix, which it overwrites. The merges are not sorted by height.

    A cluster's slot is its row in the matrix. A write-back LRU cache holds contiguous copies of the rows used last,
    which are always up to date. A merged cluster's row is written to the matrix only when it is evicted.
    """

    cdef double[::1] matrix
    cdef int64_t[::1] row_offsets  # the pair i < j is at matrix[row_offsets[i] + j]
    cdef double[::1] cluster_sizes
    cdef int64_t[::1] active_slots  # sorted, and padded by PREFETCH_DISTANCE
    cdef int64_t[::1] chain
    cdef double[::1] chain_values  # chain_values[i] is the value between chain[i - 1] and chain[i]
    cdef RowCacheEntry[CACHE_SIZE] cache
    cdef double[::1] cached_values  # indexed by entry * row_count + slot
    cdef int64_t[:, ::1] pairs
    cdef double[::1] heights
    cdef Py_ssize_t row_count, cluster_count, chain_length, access_count
    cdef LanceWilliamsRule rule
    cdef readonly Py_ssize_t merge_count

    def __init__(self, double[::1] matrix not None, LanceWilliamsRule rule, int64_t[:, ::1] pairs not None,
                 double[::1] heights not None):
        """Store the outputs: each merge writes one row of each cluster to `pairs`, and its height to `heights`."""
        cdef Py_ssize_t slot, entry, row_count = heights.shape[0] + 1
        self.matrix, self.rule, self.pairs, self.heights = matrix, rule, pairs, heights
        self.row_count = self.cluster_count = row_count
        self.cluster_sizes = np.empty(row_count)
        self.row_offsets = np.empty(row_count, np.int64)
        self.chain = np.empty(row_count, np.int64)
        self.chain_values = np.empty(row_count)
        self.cached_values = np.empty(CACHE_SIZE * row_count)
        self.active_slots = np.empty(row_count + PREFETCH_DISTANCE, np.int64)
        for slot in range(row_count):
            self.row_offsets[slot] = get_condensed_index(row_count, slot, 0)
            self.cluster_sizes[slot] = 1
        for slot in range(row_count + PREFETCH_DISTANCE):
            self.active_slots[slot] = min(slot, row_count - 1)
        for entry in range(CACHE_SIZE):
            self.cache[entry] = EMPTY_ENTRY

    cdef Py_ssize_t find_active_index(self, Py_ssize_t slot) noexcept nogil:
        return binary_search(&self.active_slots[0], 0, self.cluster_count, slot)

    cdef void store_row(self, Py_ssize_t slot, const double* values) noexcept nogil:
        """Scatter `values` to the matrix's pairs of `slot` with the other active slots."""
        cdef double* matrix = &self.matrix[0]
        cdef const int64_t* active = &self.active_slots[0]
        cdef const int64_t* row_offsets = &self.row_offsets[0]
        cdef Py_ssize_t k, active_index = self.find_active_index(slot), offset = row_offsets[slot]
        for k in range(active_index):
            prefetch(matrix + (row_offsets[active[k + PREFETCH_DISTANCE]] + slot))
            matrix[row_offsets[active[k]] + slot] = values[active[k]]
        for k in range(active_index + 1, self.cluster_count):
            prefetch(matrix + (offset + active[k + PREFETCH_DISTANCE]))
            matrix[offset + active[k]] = values[active[k]]

    cdef ChainNeighbor load_row(self, Py_ssize_t slot, double* values) noexcept nogil:
        """Gather the row of `slot` into `values`, and return its minimum. Memory latency hides the comparisons."""
        cdef const double* matrix = &self.matrix[0]
        cdef const int64_t* active = &self.active_slots[0]
        cdef const int64_t* row_offsets = &self.row_offsets[0]
        cdef Py_ssize_t k, active_index = self.find_active_index(slot), offset = row_offsets[slot]
        cdef ChainNeighbor nearest = ChainNeighbor(INFINITY, active[active_index == 0])
        for k in range(active_index):
            prefetch(matrix + (row_offsets[active[k + PREFETCH_DISTANCE]] + slot))
            values[active[k]] = matrix[row_offsets[active[k]] + slot]
            update_nearest_neighbor(&nearest, values, active[k])
        values[slot] = INFINITY
        for k in range(active_index + 1, self.cluster_count):
            prefetch(matrix + (offset + active[k + PREFETCH_DISTANCE]))
            values[active[k]] = matrix[offset + active[k]]
            update_nearest_neighbor(&nearest, values, active[k])
        return nearest

    cdef Py_ssize_t fetch_row(self, Py_ssize_t slot) noexcept nogil:
        """Return the cache entry of `slot`. On a miss, its row replaces the least recently used one."""
        cdef Py_ssize_t entry, oldest = 0
        self.access_count += 1
        for entry in range(CACHE_SIZE):
            if self.cache[entry].slot == slot:
                self.cache[entry].last_access = self.access_count
                return entry
            if self.cache[entry].last_access < self.cache[oldest].last_access:
                oldest = entry
        cdef double* values = &self.cached_values[oldest * self.row_count]
        cdef RowCacheEntry* target = &self.cache[oldest]
        if target.is_dirty:
            self.store_row(target.slot, values)
        target[0] = RowCacheEntry(slot, self.access_count, False, True, self.load_row(slot, values))
        for entry in range(CACHE_SIZE):  # The matrix's values for dirty rows are stale.
            if self.cache[entry].is_dirty:
                values[self.cache[entry].slot] = self.cached_values[entry * self.row_count + slot]
                target.is_nearest_valid &= target.nearest.slot != self.cache[entry].slot
                update_nearest_neighbor(&target.nearest, values, self.cache[entry].slot)
        return oldest

    cdef ChainNeighbor find_nearest_neighbor(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t k, entry = self.fetch_row(slot)
        if self.cache[entry].is_nearest_valid:
            return self.cache[entry].nearest
        cdef const double* values = &self.cached_values[entry * self.row_count]
        cdef const int64_t* active = &self.active_slots[0]
        cdef ChainNeighbor nearest = ChainNeighbor(INFINITY, active[active[0] == slot])
        for k in range(self.cluster_count):
            update_nearest_neighbor(&nearest, values, active[k])
        self.cache[entry].nearest = nearest
        self.cache[entry].is_nearest_valid = True
        return nearest

    cdef void merge_clusters(self, Py_ssize_t a, Py_ssize_t b, double height) noexcept nogil:
        """Merge slot `b` into the lower slot `a`, which has fewer strided values in the matrix."""
        cdef Py_ssize_t entry_a = self.fetch_row(a), entry_b = self.fetch_row(b)
        cdef Py_ssize_t k, slot, entry, index_b = self.find_active_index(b)
        cdef double* values_a = &self.cached_values[entry_a * self.row_count]
        cdef const double* values_b = &self.cached_values[entry_b * self.row_count]
        cdef int64_t* active = &self.active_slots[0]
        cdef double* sizes = &self.cluster_sizes[0]
        cdef double merged_size = sizes[a] + sizes[b]
        cdef LanceWilliamsUpdate update = LanceWilliamsUpdate(
            self.rule, height, sizes[a], sizes[b], sizes[a] / merged_size, sizes[b] / merged_size)
        if self.rule == WEIGHTED:
            update.fraction_a = update.fraction_b = 0.5
        self.cluster_count -= 1
        memmove(active + index_b, active + index_b + 1, (self.cluster_count - index_b) * sizeof(int64_t))
        cdef ChainNeighbor nearest = ChainNeighbor(INFINITY, active[active[0] == a])
        for k in range(self.cluster_count):  # The diagonal value stays infinite.
            slot = active[k]
            values_a[slot] = compute_merged_value(&update, values_a[slot], values_b[slot], sizes[slot])
            update_nearest_neighbor(&nearest, values_a, slot)
        sizes[a] = merged_size
        self.cache[entry_b] = EMPTY_ENTRY
        for entry in range(CACHE_SIZE):
            if self.cache[entry].slot >= 0:
                self.cached_values[entry * self.row_count + a] = values_a[self.cache[entry].slot]
                self.cache[entry].is_nearest_valid &= self.cache[entry].nearest.slot not in (a, b)
        self.cache[entry_a].nearest = nearest
        self.cache[entry_a].is_dirty = self.cache[entry_a].is_nearest_valid = True

    def run_steps(self, Py_ssize_t step_count):
        """Run up to `step_count` steps. A step extends the chain, or merges the reciprocal neighbors at its end."""
        cdef Py_ssize_t tail, previous
        cdef ChainNeighbor nearest
        with nogil:
            while step_count and self.cluster_count > 1:
                step_count -= 1
                if not self.chain_length:
                    self.chain[0] = self.active_slots[0]
                    self.chain_length = 1
                tail = self.chain[self.chain_length - 1]
                nearest = self.find_nearest_neighbor(tail)
                if self.chain_length == 1 or nearest.value < self.chain_values[self.chain_length - 1]:
                    self.chain[self.chain_length] = nearest.slot
                    self.chain_values[self.chain_length] = nearest.value
                    self.chain_length += 1
                    continue
                self.chain_length -= 2
                previous = self.chain[self.chain_length]
                self.pairs[self.merge_count, 0], self.pairs[self.merge_count, 1] = previous, tail
                self.heights[self.merge_count] = nearest.value
                self.merge_clusters(min(previous, tail), max(previous, tail), nearest.value)
                self.merge_count += 1
