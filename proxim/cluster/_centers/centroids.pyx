"""Clusters that are represented by their means: BSAS, and centroid and median linkage by Müllner's generic algorithm.

A cluster's slot is its row among the means. All values are signed, so smaller is closer.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from proxim._engine.executor cimport bind_problem, execute_problem
from proxim._engine.parallel cimport check_status, make_worker
from proxim._engine.planner cimport uses_sparse_kernels
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.sources.source cimport ROW_ALIGNMENT, EncodedDataset, Source, get_packed_block, get_scratch_size
from proxim._engine.support.hints cimport unlikely
from proxim._engine.support.memory cimport Matrix, allocate_bytes
from proxim._engine.types cimport RECTANGLE, Problem, Range
from proxim._kernels.interface cimport ALWAYS_DEFINED, FAILED, NO_MEMORY, RAISED, SIMILARITY, Kernels, PackedBlock

import numpy as np

# A function that raises, if called through this type, returns -1 and leaves its exception set.
ctypedef int (*SparseMeansUpdate)(PyObject*, MeanOperation, Py_ssize_t, Py_ssize_t) noexcept nogil


def can_use_sparse_kernels(EncodedDataset rows not None):
    """Return whether the engine compares `rows` from their stored entries, without making them dense."""
    cdef Problem problem = bind_problem(rows, rows, RECTANGLE, None, None)
    return uses_sparse_kernels(&problem)


cdef int call_sparse_means(PyObject* means, MeanOperation operation, Py_ssize_t slot,
                           Py_ssize_t source_slot) except -1 with gil:
    if operation == MERGE:
        (<object>means).merge_means(slot, source_slot)
    elif operation == MOVE:
        (<object>means).move_mean(source_slot, slot)
    else:
        (<object>means).reset_member_counts(slot)
    return 0


cdef inline void update_weighted_mean(double* mean, const double* other_mean, Py_ssize_t feature_count, double weight,
                                      double other_weight) noexcept nogil:
    """Replace `mean` with the weighted average of `mean` and `other_mean`."""
    cdef Py_ssize_t k
    for k in range(feature_count):
        if mean[k] != other_mean[k]:  # Equal values must not be changed by rounding.
            mean[k] = (weight * mean[k] + other_weight * other_mean[k]) / (weight + other_weight)


cdef class Centroids:
    """One cluster per row of `means`, which are overwritten: a SparseMeans, or an EncodedDataset of a float64 array.

    NaN is a missing value. If an undefined value stops the loop, `undefined_pair` holds one row of each cluster.
    """

    def __init__(self, means not None, scheduler):
        self.sparse_means = None if isinstance(means, EncodedDataset) else means
        cdef EncodedDataset dataset = means if self.sparse_means is None else means.encoded
        self.dataset = dataset
        self.sign = -1 if dataset.params.traits & SIMILARITY else 1
        self.scheduler = scheduler
        self.worker = make_worker(<PyObject*>scheduler)
        self.values = np.empty(len(dataset))
        self.representative_rows = np.arange(len(dataset), dtype=np.int64)
        if self.sparse_means is not None:
            return
        self.means = dataset.array
        self.scratch = allocate_bytes(&dataset.arena, get_scratch_size(&dataset.params, dataset.kernels))
        check_status(0 if self.scratch else NO_MEMORY)
        self.weight_scale = 2.0 ** -len(dataset).bit_length()
        is_present = ~np.isnan(dataset.array)
        self.member_counts = np.ones((len(dataset), 1)) if is_present.all() else is_present.astype(np.float64)

    cdef void repack_mean(self, Py_ssize_t slot) noexcept nogil:
        """Repack the panel of means that contains `slot`."""
        cdef Source* source = &self.dataset.source
        cdef const Kernels* kernels = self.dataset.kernels
        cdef Py_ssize_t panel_size = max(kernels.lane_count, kernels.tile_rows), start = slot - slot % panel_size
        cdef PackedBlock block = get_packed_block(&self.dataset.params, kernels, source, start,
                                                  min(panel_size, source.rows.row_count - start))
        cdef double[2 * ROW_ALIGNMENT] norms  # Packing may write more than `block.row_count` norms.
        block.norms = <char*>&norms[0]
        cdef int flags = kernels.pack_rows(&self.dataset.params, &block, self.scratch, True)
        memcpy(source.norms + start * sizeof(double), norms, block.row_count * sizeof(double))
        source.flags[slot // ROW_ALIGNMENT] |= flags
        self.status |= flags & FAILED

    cdef bint compute_values(self, Py_ssize_t slot) noexcept nogil:
        """Fill `values` from `slot` to the first `cluster_count` slots. Return False if the loop must stop."""
        if self.status:
            return False
        cdef double* values = &self.values[0]
        cdef const Source* source = &self.dataset.source
        cdef Problem problem = Problem(&self.dataset.params, self.dataset.kernels, source, source,
                                       Range(slot, slot + 1), Range(0, self.cluster_count), RECTANGLE)
        cdef Matrix output = Matrix(<char*>values, 1, self.cluster_count, 0, sizeof(double), sizeof(double))
        cdef MatrixReduction matrix = make_matrix_reduction(&problem, output)
        cdef Py_ssize_t k
        self.status = execute_problem(&problem, &matrix.reduction, &self.worker)
        if self.status:
            return False
        if self.sign < 0:
            for k in range(self.cluster_count):
                values[k] = -values[k]
        if self.dataset.params.traits & ALWAYS_DEFINED:
            return True
        for k in range(self.cluster_count):
            if unlikely(values[k] != values[k]) and k != slot:
                with gil:
                    self.undefined_pair = self.representative_rows[k], self.representative_rows[slot]
                return False
        return True

    cdef void update_sparse_means(self, MeanOperation operation, Py_ssize_t slot,
                                  Py_ssize_t source_slot) noexcept nogil:
        """Apply `operation` to the sparse mean of `slot`, with that of `source_slot`. An exception sets `status`."""
        if self.status:
            return
        if (<SparseMeansUpdate>call_sparse_means)(<PyObject*>self.sparse_means, operation, slot, source_slot):
            self.status = RAISED

    cdef void merge_means(self, Py_ssize_t slot, Py_ssize_t other_slot) noexcept nogil:
        """Replace the mean of `slot` with the mean of its members and those of `other_slot`."""
        if self.sparse_means is not None:
            self.update_sparse_means(MERGE, slot, other_slot)
            return
        cdef double* mean = &self.means[slot, 0]
        cdef const double* other_mean = &self.means[other_slot, 0]
        cdef Py_ssize_t k, features_per_count = self.means.shape[1] // self.member_counts.shape[1]
        cdef double weight, other_weight
        for k in range(self.member_counts.shape[1]):
            weight = self.member_counts[slot, k] * self.weight_scale
            other_weight = self.member_counts[other_slot, k] * self.weight_scale
            if not weight:
                mean[k] = other_mean[k]
            elif other_weight:
                update_weighted_mean(mean + k, other_mean + k, features_per_count, weight, other_weight)
            self.member_counts[slot, k] += self.member_counts[other_slot, k]
        self.repack_mean(slot)

    cdef void move_mean(self, Py_ssize_t source_slot, Py_ssize_t slot) noexcept nogil:
        """Overwrite `slot` with the cluster in `source_slot`."""
        if source_slot == slot:
            return
        self.representative_rows[slot] = self.representative_rows[source_slot]
        if self.sparse_means is not None:
            self.update_sparse_means(MOVE, slot, source_slot)
            return
        memcpy(&self.means[slot, 0], &self.means[source_slot, 0], self.means.shape[1] * sizeof(double))
        memcpy(&self.member_counts[slot, 0], &self.member_counts[source_slot, 0], self.member_counts.shape[1]
               * sizeof(double))
        self.repack_mean(slot)


@cython.final
cdef class SequentialCentroids(Centroids):
    """BSAS with means. The clusters reuse the slots of the rows that are already labeled."""

    def assign_labels(self, int64_t[::1] labels, double threshold, Py_ssize_t max_clusters, bint is_f32):
        """Fill `labels` in order. If `is_f32`, values are rounded to float32 before the comparison with `threshold`."""
        cdef Py_ssize_t row, k, cluster
        cdef double value
        with nogil:
            for row in range(labels.shape[0]):
                if self.cluster_count and not self.compute_values(row):
                    break
                cluster = 0
                for k in range(self.cluster_count):
                    if self.values[k] < self.values[cluster]:
                        cluster = k
                value = <float>self.values[cluster] if is_f32 else self.values[cluster]
                if not self.cluster_count or (value > threshold and self.cluster_count < max_clusters):
                    cluster = self.cluster_count
                    self.move_mean(row, cluster)
                    self.cluster_count += 1
                else:
                    self.merge_means(cluster, row)
                labels[row] = cluster
        check_status(self.status)


@cython.final
cdef class MergingCentroids(Centroids):
    """Centroid linkage: repeatedly merges the two closest clusters.

    Each cluster caches its nearest neighbor. After that neighbor is merged, its value remains as a lower bound, and the
    cluster is searched again only when no other bound is lower.
    """

    cdef double[::1] lower_bounds
    cdef int64_t[::1] nearest_slots  # -1 if only the lower bound is known

    def __init__(self, means, scheduler, double[::1] lower_bounds, int64_t[::1] nearest_slots):
        Centroids.__init__(self, means, scheduler)
        self.lower_bounds, self.nearest_slots = lower_bounds, nearest_slots
        self.cluster_count = len(self.dataset)

    cdef bint update_nearest_neighbor(self, Py_ssize_t slot) noexcept nogil:
        """Find the nearest neighbor of `slot`, and update `lower_bounds`. Return False if the loop must stop."""
        cdef double* values = &self.values[0]
        cdef double* lower_bounds = &self.lower_bounds[0]
        cdef int64_t* nearest_slots = &self.nearest_slots[0]
        cdef Py_ssize_t k, cluster_count = self.cluster_count, nearest_slot = slot == 0
        if not self.compute_values(slot):
            return False
        values[slot] = INFINITY
        cdef double min_value = values[nearest_slot]
        for k in range(cluster_count):
            if unlikely(values[k] < min_value):
                min_value, nearest_slot = values[k], k
            if unlikely(values[k] < lower_bounds[k]):
                lower_bounds[k], nearest_slots[k] = values[k], slot
        lower_bounds[slot], nearest_slots[slot] = min_value, nearest_slot
        return True

    cdef Py_ssize_t find_lowest_bound(self) noexcept nogil:
        """Return the slot with the lowest bound. Among ties, prefer the first whose nearest neighbor is known."""
        cdef const double* lower_bounds = &self.lower_bounds[0]
        cdef const int64_t* nearest_slots = &self.nearest_slots[0]
        cdef Py_ssize_t k, slot = 0
        cdef double min_bound = lower_bounds[0]
        for k in range(self.cluster_count):
            if unlikely(lower_bounds[k] <= min_bound) and (
                    lower_bounds[k] < min_bound or nearest_slots[slot] < 0 <= nearest_slots[k]):
                min_bound, slot = lower_bounds[k], k
        return slot

    cdef void merge_clusters(self, Py_ssize_t slot, Py_ssize_t other_slot) noexcept nogil:
        """Merge `other_slot` into the lower `slot`, and move the last cluster to `other_slot`."""
        cdef Py_ssize_t k, last_slot = self.cluster_count - 1
        self.merge_means(slot, other_slot)
        self.move_mean(last_slot, other_slot)
        self.lower_bounds[other_slot] = self.lower_bounds[last_slot]
        self.nearest_slots[other_slot] = self.nearest_slots[last_slot]
        self.cluster_count = last_slot
        cdef int64_t* nearest_slots = &self.nearest_slots[0]
        for k in range(last_slot):
            if unlikely(nearest_slots[k] == slot or nearest_slots[k] == other_slot or nearest_slots[k] == last_slot):
                nearest_slots[k] = -1 if nearest_slots[k] == slot or nearest_slots[k] == other_slot else other_slot

    cdef void reset_member_counts(self, Py_ssize_t slot) noexcept nogil:
        """Give the mean of `slot` the weight of a single row."""
        cdef Py_ssize_t k
        if self.sparse_means is not None:
            self.update_sparse_means(RESET_COUNTS, slot, slot)
            return
        for k in range(self.member_counts.shape[1]):
            self.member_counts[slot, k] = min(self.member_counts[slot, k], 1.0)

    def merge_all_clusters(self, int64_t[:, ::1] pairs, double[::1] heights, bint uses_midpoints):
        """Merge all clusters. Each merge writes one row of each cluster to `pairs`, and its height to `heights`.

        If `uses_midpoints`, a merged cluster is represented by the midpoint of its two parts, as in median linkage.
        """
        cdef Py_ssize_t slot, other_slot, merge_count = 0
        with nogil:
            while merge_count < heights.shape[0]:
                slot = self.find_lowest_bound()
                if self.nearest_slots[slot] >= 0:
                    heights[merge_count] = self.lower_bounds[slot]
                    slot, other_slot = min(slot, self.nearest_slots[slot]), max(slot, self.nearest_slots[slot])
                    pairs[merge_count, 0] = self.representative_rows[slot]
                    pairs[merge_count, 1] = self.representative_rows[other_slot]
                    self.merge_clusters(slot, other_slot)
                    if uses_midpoints:
                        self.reset_member_counts(slot)
                    merge_count += 1
                if self.cluster_count < 2 or not self.update_nearest_neighbor(slot):
                    break
        check_status(self.status)
