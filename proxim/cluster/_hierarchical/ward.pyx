"""Ward linkage of Euclidean points from the clusters' means, by reciprocal nearest neighbors in linear memory.

Ward's method is reducible: a merged cluster is never closer to a third than the closer of its parts was. So any two
reciprocal nearest neighbors can merge immediately. Many nearest-neighbor chains grow concurrently, and the searches
for their last clusters form one job, which the engine can tile, prune and divide among threads.

Ward's distance between two clusters is the distance between their means, divided by the square root of the sum of their
variance factors. A cluster's variance factor is 1 / (2 * size).
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.parallel cimport check_status, record_progress
from proxim._engine.sources.row_subset cimport execute_row_subset
from proxim._engine.sources.source cimport EncodedDataset, Source, estimate_packing_work
from proxim._engine.support.memory cimport view_neighbors
from proxim._engine.support.selection cimport precedes
from proxim._engine.types cimport RECTANGLE, Problem, Task, make_problem
from proxim._kernels.interface cimport Neighbor
from proxim.cluster._centers.centroids cimport Centroids
from proxim.cluster._row_search cimport RowSearch, get_query_index, get_search_state, make_row_search

import numpy as np

from proxim.cluster._hierarchical.linkage_matrix import EDGE_DTYPE

cdef enum:
    UNKNOWN_SLOT = -1
    ROWS_PER_REPACK = 16  # a typical panel size, for the interval between interrupt checks

cdef enum MergeStatus:
    UNCHANGED
    NEEDS_SEARCH
    REMOVED


cdef Neighbor get_ward_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    return (<Ward>get_search_state(task)).get_threshold(get_query_index(task, row))


cdef int add_ward_candidates(Task* task, Py_ssize_t row, const Neighbor* candidates,
                             int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] neighbors = view_neighbors(candidates, candidate_count)
    (<Ward>get_search_state(task)).add_candidates(get_query_index(task, row), neighbors)
    return 0


@cython.final
cdef class Ward(Centroids):
    cdef Neighbor[::1] nearest  # each slot's nearest cluster by Ward's distance
    cdef double[::1] search_radii  # No mean beyond this distance can precede `nearest`.
    cdef double[::1] variance_factors
    cdef double max_variance_factor
    cdef uint8_t[::1] merge_statuses
    cdef int64_t[::1] query_slots, new_slots
    cdef Py_ssize_t query_count
    cdef bint are_sizes_equal

    def __init__(self, EncodedDataset means, sizes, scheduler):
        """`sizes` is a float64 array of the number of rows that each of `means` stands for."""
        Centroids.__init__(self, means, scheduler)
        self.member_counts = sizes[:, None].copy()
        self.weight_scale = 2.0 ** -int(sizes.sum()).bit_length()
        self.are_sizes_equal = sizes.min() == sizes.max()
        self.cluster_count = self.query_count = len(means)
        self.nearest = np.empty(len(means), EDGE_DTYPE)
        self.search_radii = self.values  # `compute_values` is not called, so its buffer is free.
        self.variance_factors = 0.5 / sizes
        self.merge_statuses = np.zeros(len(means), np.uint8)
        self.query_slots = np.arange(len(means), dtype=np.int64)
        self.new_slots = np.empty(len(means), np.int64)

    cdef inline Neighbor get_threshold(self, Py_ssize_t slot) noexcept nogil:
        cdef double radius = self.search_radii[slot]
        return Neighbor(radius, self.cluster_count if radius else self.nearest[slot].index)

    cdef inline void add_candidates(self, Py_ssize_t slot, const Neighbor[::1] neighbors) noexcept nogil:
        """Update the nearest cluster and the search radius of `slot`. `neighbors` holds distances between means."""
        cdef double factor = self.variance_factors[slot]
        cdef Neighbor neighbor, nearest = self.nearest[slot]
        cdef Py_ssize_t n
        for n in range(neighbors.shape[0]):
            neighbor = neighbors[n]
            neighbor.value /= sqrt(factor + self.variance_factors[neighbor.index])
            if precedes(neighbor, nearest):
                nearest = neighbor
        self.nearest[slot] = nearest
        # The factor 1 + 2 ** -50 bounds three rounding errors.
        self.search_radii[slot] = nearest.value * sqrt(factor + self.max_variance_factor) * (1 + 2.0 ** -50)

    cdef int find_nearest_clusters(self) noexcept nogil:
        """Find the nearest cluster of each of `query_slots`, and return a status."""
        cdef Source means = self.dataset.source
        cdef Py_ssize_t n
        means.rows.row_count = self.cluster_count
        cdef Problem problem = make_problem(&self.dataset.params, self.dataset.kernels, &means, &means, RECTANGLE)
        cdef RowSearch search = make_row_search(&problem, <PyObject*>self, get_ward_threshold, add_ward_candidates,
                                                True)
        # While all sizes are equal, this is a top-1 search among the means.
        search.reduction.neighbor_count = self.are_sizes_equal and self.cluster_count == self.means.shape[0]
        cdef double max_factor = 0
        for n in range(self.cluster_count):
            max_factor = max(max_factor, self.variance_factors[n])
        self.max_variance_factor = max_factor
        for n in range(self.query_count):
            self.nearest[self.query_slots[n]] = Neighbor(INFINITY, self.cluster_count)
            self.search_radii[self.query_slots[n]] = INFINITY
        return execute_row_subset(&problem, &self.query_slots[0], self.query_count, &search.reduction, &self.worker)

    cdef inline void record_repack(self) noexcept nogil:
        """Count the work of one `repack_mean` toward the next interrupt check."""
        if self.status:
            return
        self.status = record_progress(&self.worker, ROWS_PER_REPACK * estimate_packing_work(&self.dataset.params), 0)

    cdef void merge_reciprocal_pairs(self, int64_t[:, ::1] pairs, double[::1] heights) noexcept nogil:
        """Merge each cluster with its nearest, unless that one has a strictly nearer neighbor.

        `nearest` need not be reciprocal, so a cycle that is caused by ties or rounding still gives a merge.
        """
        cdef Py_ssize_t a, b, low, high, merge_count = self.means.shape[0] - self.cluster_count
        for a in range(self.cluster_count):
            b = self.nearest[a].index
            if (b == UNKNOWN_SLOT or self.nearest[b].index == UNKNOWN_SLOT
                    or self.nearest[b].value < self.nearest[a].value):
                continue
            low, high = min(a, b), max(a, b)
            pairs[merge_count, 0], pairs[merge_count, 1] = self.representative_rows[low], self.representative_rows[high]
            heights[merge_count] = self.nearest[a].value
            merge_count += 1
            self.merge_means(low, high)
            self.variance_factors[low] = 0.5 / self.member_counts[low, 0]
            self.merge_statuses[low], self.merge_statuses[high] = NEEDS_SEARCH, REMOVED
            self.nearest[a].index = self.nearest[b].index = UNKNOWN_SLOT
            self.record_repack()
            if self.status:
                return

    cdef void compact_slots(self) noexcept nogil:
        """Move the last clusters into the removed slots, and invalidate each nearest neighbor that has merged."""
        cdef Py_ssize_t slot, last_slot, nearest_slot
        for slot in range(self.cluster_count):
            self.new_slots[slot] = slot if self.merge_statuses[slot] == UNCHANGED else UNKNOWN_SLOT
        slot = 0
        while slot < self.cluster_count and not self.status:
            if self.merge_statuses[slot] != REMOVED:
                slot += 1
                continue
            self.cluster_count -= 1
            last_slot = self.cluster_count
            if self.merge_statuses[last_slot] == REMOVED:
                continue
            self.move_mean(last_slot, slot)
            self.nearest[slot] = self.nearest[last_slot]
            self.variance_factors[slot] = self.variance_factors[last_slot]
            self.merge_statuses[slot] = self.merge_statuses[last_slot]
            self.new_slots[last_slot] = slot if self.merge_statuses[last_slot] == UNCHANGED else UNKNOWN_SLOT
            self.record_repack()
        for slot in range(self.cluster_count):
            nearest_slot = self.nearest[slot].index
            self.nearest[slot].index = UNKNOWN_SLOT if nearest_slot == UNKNOWN_SLOT else self.new_slots[nearest_slot]

    cdef void select_queries(self) noexcept nogil:
        """Fill `query_slots` with the merged clusters, and those at which a chain ends.

        Other clusters without a nearest neighbor are deferred. Otherwise all duplicates of a row would be searched
        again after every merge.
        """
        cdef Py_ssize_t slot, nearest_slot
        for slot in range(self.cluster_count):
            nearest_slot = self.nearest[slot].index
            if nearest_slot != UNKNOWN_SLOT and self.nearest[nearest_slot].index == UNKNOWN_SLOT:
                self.merge_statuses[nearest_slot] = NEEDS_SEARCH
        self.query_count = 0
        for slot in range(self.cluster_count):
            self.query_slots[self.query_count] = slot
            self.query_count += self.merge_statuses[slot] == NEEDS_SEARCH
            self.merge_statuses[slot] = UNCHANGED

    def merge_all_clusters(self, int64_t[:, ::1] pairs, double[::1] heights):
        """Merge all clusters. Each merge writes one row of each cluster to `pairs`, and its height to `heights`.

        In later merges, the first row of a pair represents the merged cluster.
        """
        with nogil:
            while self.cluster_count > 1 and not self.status:
                self.status = self.find_nearest_clusters()
                if self.status:
                    break
                self.merge_reciprocal_pairs(pairs, heights)
                self.compact_slots()
                self.select_queries()
        check_status(self.status)


def compute_mean_differences(const double[:, ::1] points not None, const int64_t[:, ::1] pairs not None):
    """Return, for each merge in `pairs`, the difference of the two means, scaled so that its norm is Ward's height.

    A mean is stored as an offset from its cluster's representative row, so clusters far from the origin keep their
    precision.
    """
    result = np.empty((pairs.shape[0], points.shape[1]))
    cdef double[:, ::1] differences = result, offsets = np.zeros((points.shape[0], points.shape[1]))
    cdef double[::1] sizes = np.ones(points.shape[0])
    cdef Py_ssize_t step, k, a, b
    cdef double difference, fraction_b, factor
    with nogil:
        for step in range(pairs.shape[0]):
            a, b = pairs[step, 0], pairs[step, 1]
            fraction_b = sizes[b] / (sizes[a] + sizes[b])
            factor = sqrt(2 * sizes[a] * fraction_b)
            for k in range(points.shape[1]):
                difference = (points[b, k] - points[a, k]) + (offsets[b, k] - offsets[a, k])
                offsets[a, k] += fraction_b * difference
                differences[step, k] = factor * difference
            sizes[a] += sizes[b]
    return result


def make_heights_monotonic(const int64_t[:, ::1] pairs not None, double[::1] heights not None):
    """Raise each of `heights` to at least those of its two child merges. Only rounding makes it lower."""
    cdef double[::1] cluster_heights = np.zeros(pairs.shape[0] + 1)
    cdef Py_ssize_t step
    for step in range(pairs.shape[0]):
        heights[step] = max(heights[step], cluster_heights[pairs[step, 0]], cluster_heights[pairs[step, 1]])
        cluster_heights[pairs[step, 0]] = heights[step]
