"""The inner loops of the leader algorithm, and of BSAS under the rules that compare a row with cluster members.

All values are signed, so smaller is closer.
"""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t

from proxim._engine.support.selection cimport add_tie_tolerance

import numpy as np

cpdef enum AssignmentRule:
    NEAREST_MEMBER
    FARTHEST_MEMBER
    MEAN
    MEDOID
    MEDIAN_CENTER


def assign_chunk_to_leaders(const double[:, ::1] values, int64_t[::1] candidates, Py_ssize_t cluster_count,
                            Py_ssize_t start, double threshold, Py_ssize_t max_clusters, int64_t[::1] labels,
                            double[::1] best_values):
    """Select new leaders from `candidates` in the chunk of rows from `start`, and reassign the later rows of the chunk.

    On entry, `labels` and `best_values` describe each row's nearest of the `cluster_count` existing leaders.
    `candidates` are the rows beyond `threshold` from all of those, and are overwritten. `values` holds each candidate
    against the chunk. Return the new leaders, and an undefined pair or None.
    """
    cdef Py_ssize_t candidate, row, leader = 0, new_leader_count = 0, undefined_row = -1
    with nogil:
        for candidate in range(candidates.shape[0]):
            leader = candidates[candidate] - start
            if cluster_count and (best_values[leader] <= threshold or cluster_count >= max_clusters):
                continue
            labels[leader] = cluster_count
            for row in range(leader + 1, labels.shape[0]):
                if values[candidate, row] < best_values[row] or not cluster_count:
                    labels[row], best_values[row] = cluster_count, values[candidate, row]
                if isnan(values[candidate, row]) and undefined_row < 0:
                    undefined_row = row
            if undefined_row >= 0:
                break
            candidates[new_leader_count] = start + leader
            new_leader_count += 1
            cluster_count += 1
    undefined_pair = None if undefined_row < 0 else (start + leader, start + undefined_row)
    return np.asarray(candidates)[:new_leader_count], undefined_pair


cdef inline void heap_push(double* heap, Py_ssize_t stride, Py_ssize_t heap_size, double value) noexcept nogil:
    """Add `value` to a max-heap of `heap_size` entries that are `stride` apart."""
    cdef Py_ssize_t node = heap_size
    while node and heap[(node - 1) // 2 * stride] < value:
        heap[node * stride] = heap[(node - 1) // 2 * stride]
        node = (node - 1) // 2
    heap[node * stride] = value


cdef inline double heap_push_pop(double* heap, Py_ssize_t stride, Py_ssize_t heap_size, double value) noexcept nogil:
    """Add `value` to a max-heap, and then remove and return its maximum."""
    cdef Py_ssize_t parent = 0, child = 1
    if not heap_size or heap[0] <= value:
        return value
    cdef double maximum = heap[0]
    while child < heap_size:
        child += child + 1 < heap_size and heap[(child + 1) * stride] > heap[child * stride]
        if heap[child * stride] <= value:
            break
        heap[parent * stride] = heap[child * stride]
        parent, child = child, 2 * child + 1
    heap[parent * stride] = value
    return maximum


cdef inline double update_running_median(double* heaps, Py_ssize_t value_count, double value) noexcept nogil:
    """Add `value` to the `value_count` values in `heaps`, and return their lower median.

    Two max-heaps are interleaved: the lower half at the even indices, and the negated upper half at the odd ones.
    """
    if value_count % 2:
        heap_push(heaps + 1, 2, value_count // 2, -heap_push_pop(heaps, 2, value_count // 2 + 1, value))
    else:
        heap_push(heaps, 2, value_count // 2, -heap_push_pop(heaps + 1, 2, value_count // 2, -value))
    return heaps[0]


@cython.final
cdef class SequentialClusterer:
    """Writes `labels` row by row. MEDIAN_CENTER requires `median_heaps`, of shape (row count, row count).

    `missing_counts` holds each row's number of skipped values. A center has the minimum count in its cluster.
    """

    cdef int64_t[::1] labels, cluster_sizes, centers
    cdef double[::1] cluster_values  # the signed value from the current row to each cluster
    cdef double[::1] scores  # each row's sum or median within its cluster
    cdef double[:, ::1] median_heaps
    cdef const int64_t[::1] missing_counts
    cdef int64_t[::1] min_missing_counts  # the minimum of `missing_counts` in each cluster
    cdef AssignmentRule rule
    cdef double threshold
    cdef double sum_scale  # multiplies each term of a sum, to prevent overflow
    cdef Py_ssize_t cluster_count, max_clusters
    cdef bint is_f32

    def __init__(self, int64_t[::1] labels, AssignmentRule rule, double threshold, Py_ssize_t max_clusters,
                 double sum_scale, bint is_f32, double[:, ::1] median_heaps,
                 const int64_t[::1] missing_counts not None):
        self.labels, self.rule, self.threshold, self.max_clusters = labels, rule, threshold, max_clusters
        self.sum_scale, self.is_f32, self.median_heaps = sum_scale, is_f32, median_heaps
        self.missing_counts = missing_counts
        self.cluster_sizes, self.centers, self.min_missing_counts = np.zeros((3, len(labels)), np.int64)
        self.cluster_values, self.scores = np.zeros((2, len(labels)))

    cdef void compute_cluster_values(self, Py_ssize_t row, const double* values) noexcept nogil:
        """Fill `cluster_values` from the `values` of `row` to the earlier rows."""
        cdef double* cluster_values = &self.cluster_values[0]
        cdef const int64_t* labels = &self.labels[0]
        cdef Py_ssize_t j
        for j in range(self.cluster_count):
            cluster_values[j] = 0 if self.rule == MEAN else values[self.centers[j]]
        if self.rule == NEAREST_MEMBER:
            for j in range(row):
                if values[j] < cluster_values[labels[j]]:
                    cluster_values[labels[j]] = values[j]
        elif self.rule == FARTHEST_MEMBER:
            for j in range(row):
                if values[j] > cluster_values[labels[j]]:
                    cluster_values[labels[j]] = values[j]
        elif self.rule == MEAN:
            for j in range(row):
                cluster_values[labels[j]] += values[j] * self.sum_scale
            for j in range(self.cluster_count):
                cluster_values[j] /= self.cluster_sizes[j] * self.sum_scale
                if self.is_f32:
                    cluster_values[j] = <float>cluster_values[j]

    cdef void update_center(self, Py_ssize_t row, const double* values) noexcept nogil:
        """Update the scores of the cluster that `row` has joined, and choose its center.

        The center is the first row with the best score among those with the fewest missing values.
        """
        cdef Py_ssize_t j, visited_count = 0, cluster = self.labels[row]
        cdef double* scores = &self.scores[0]
        cdef double best_score = INFINITY
        if self.cluster_sizes[cluster] == 1 or self.missing_counts[row] < self.min_missing_counts[cluster]:
            self.min_missing_counts[cluster] = self.missing_counts[row]
        cdef int64_t min_missing_count = self.min_missing_counts[cluster]
        for j in range(row + 1):
            if self.labels[j] != cluster:
                continue
            if self.rule == MEDIAN_CENTER:
                scores[row] = update_running_median(&self.median_heaps[row, 0], visited_count, values[j])
                if j < row:
                    scores[j] = update_running_median(
                        &self.median_heaps[j, 0], self.cluster_sizes[cluster] - 1, values[j])
                visited_count += 1
            elif j < row:
                scores[j] += values[j] * self.sum_scale
                scores[row] += values[j] * self.sum_scale
            if self.missing_counts[j] == min_missing_count:
                best_score = min(best_score, scores[j])
        if self.rule == MEDOID:
            best_score = add_tie_tolerance(best_score)
        for j in range(row + 1):
            if self.labels[j] == cluster and scores[j] <= best_score and self.missing_counts[j] == min_missing_count:
                self.centers[cluster] = j
                return

    def add_rows(self, const double[:, ::1] chunk, Py_ssize_t start):
        """Label the rows from `start` on. `chunk` holds their values to all rows up to and including themselves."""
        cdef Py_ssize_t row, k, cluster
        with nogil:
            for row in range(start, start + chunk.shape[0]):
                self.compute_cluster_values(row, &chunk[row - start, 0])
                cluster = 0
                for k in range(self.cluster_count):
                    if self.cluster_values[k] < self.cluster_values[cluster]:
                        cluster = k
                if not row or (self.cluster_values[cluster] > self.threshold
                               and self.cluster_count < self.max_clusters):
                    cluster = self.cluster_count
                    self.centers[cluster] = row
                    self.cluster_count += 1
                self.labels[row] = cluster
                self.cluster_sizes[cluster] += 1
                if self.rule == MEDOID or self.rule == MEDIAN_CENTER:
                    self.update_center(row, &chunk[row - start, 0])
