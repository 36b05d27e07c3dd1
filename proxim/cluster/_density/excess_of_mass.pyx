"""HDBSCAN's condensed tree, and the selection of its clusters by excess of mass or as its leaves.

The density of a merge is 1 / height. From the root down, a subtree with fewer than `min_cluster_size` rows is pruned
from its cluster, and a cluster ends where it splits into several subtrees of at least that size. A cluster's stability
is the sum, over its rows, of the range of densities at which they belong to it. Merges of equal height count as one
split, so the result does not depend on the order of the rows.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress

import numpy as np

cdef enum:
    WORK_PER_MERGE = 256  # in the units of `record_progress`


cdef inline double get_density(double height) noexcept nogil:
    return 1 / height if height > 0 else INFINITY


cdef inline double get_node_size(const double[:, ::1] matrix, Py_ssize_t node) noexcept nogil:
    return 1 if node <= matrix.shape[0] else matrix[node - matrix.shape[0] - 1, 3]


cdef inline bint has_equal_height(const double[:, ::1] matrix, Py_ssize_t step, Py_ssize_t child) noexcept nogil:
    """Return whether the node `child` is a merge at the same height as merge `step`."""
    return child > matrix.shape[0] and matrix[child - matrix.shape[0] - 1, 2] == matrix[step, 2]


@cython.final
cdef class CondensedTree:
    """The clusters of the linkage `matrix` with at least `min_cluster_size` rows, which is at least 2.

    Cluster 0 is the root, and a parent precedes its children.
    """

    cdef const double[:, ::1] matrix
    cdef Py_ssize_t row_count, min_cluster_size, cluster_count
    # Per merge, the number of subtrees of at least min_cluster_size rows in its split:
    cdef int64_t[::1] large_subtree_counts
    # These arrays are indexed by node of the hierarchy.
    cdef int64_t[::1] node_clusters  # the deepest cluster that contains the node
    cdef uint8_t[::1] is_pruned
    cdef double[::1] pruning_heights  # the height at which a pruned node left its cluster
    # These arrays are indexed by cluster.
    cdef int64_t[::1] parents
    cdef double[::1] birth_heights, death_heights, stabilities
    cdef double[::1] sizes  # The root's size is that of its children, as in scikit-learn.

    def __init__(self, const double[:, ::1] matrix not None, Py_ssize_t min_cluster_size, scheduler):
        cdef Py_ssize_t row_count = matrix.shape[0] + 1, max_cluster_count = 2 * (row_count // min_cluster_size) + 1
        self.matrix, self.row_count, self.min_cluster_size, self.cluster_count = matrix, row_count, min_cluster_size, 1
        self.large_subtree_counts = np.zeros(row_count, np.int64)
        self.node_clusters = np.zeros(2 * row_count - 1, np.int64)
        self.is_pruned = np.zeros(2 * row_count - 1, np.uint8)
        self.pruning_heights = np.zeros(2 * row_count - 1)
        self.parents = np.zeros(max_cluster_count, np.int64)
        self.birth_heights, self.death_heights, self.stabilities, self.sizes = np.zeros((4, max_cluster_count))
        self.birth_heights[0] = INFINITY
        cdef Worker worker = make_worker(<PyObject*>scheduler)
        cdef int status
        with nogil:
            status = self.condense_hierarchy(&worker)
        check_status(status)

    cdef int condense_hierarchy(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t step
        cdef int status
        for step in range(self.row_count - 1):
            self.count_large_subtrees(step)
            status = record_progress(worker, WORK_PER_MERGE, 0)
            if status:
                return status
        for step in range(self.row_count - 2, -1, -1):
            self.split_merge(step)
            status = record_progress(worker, WORK_PER_MERGE, 0)
            if status:
                return status
        return 0

    cdef inline void count_large_subtrees(self, Py_ssize_t step) noexcept nogil:
        cdef Py_ssize_t side, child
        for side in range(2):
            child = <Py_ssize_t>self.matrix[step, side]
            if has_equal_height(self.matrix, step, child):
                self.large_subtree_counts[step] += self.large_subtree_counts[child - self.row_count]
            else:
                self.large_subtree_counts[step] += get_node_size(self.matrix, child) >= self.min_cluster_size

    cdef inline void split_merge(self, Py_ssize_t step) noexcept nogil:
        """Assign the children of merge `step` to clusters. All later merges have been split."""
        cdef Py_ssize_t side, child, node = self.row_count + step, cluster = self.node_clusters[node]
        cdef double child_size, height = self.matrix[step, 2]
        cdef double density = get_density(height), birth_density = get_density(self.birth_heights[cluster])
        cdef bint is_split = self.large_subtree_counts[step] >= 2, is_pruned = self.is_pruned[node]
        if not is_pruned:
            self.death_heights[cluster] = height
        for side in range(2):
            child = <Py_ssize_t>self.matrix[step, side]
            self.node_clusters[child] = cluster
            self.pruning_heights[child] = self.pruning_heights[node] if is_pruned else height
            if has_equal_height(self.matrix, step, child):
                self.is_pruned[child] = is_pruned
                self.large_subtree_counts[child - self.row_count] = self.large_subtree_counts[step]
                continue
            child_size = get_node_size(self.matrix, child)
            self.is_pruned[child] = child_size < self.min_cluster_size
            if not is_pruned and (is_split or self.is_pruned[child]) and density > birth_density:
                self.stabilities[cluster] += (density - birth_density) * child_size
            if is_split and not self.is_pruned[child]:
                self.node_clusters[child] = self.add_cluster(cluster, height, child_size)

    cdef inline Py_ssize_t add_cluster(self, Py_ssize_t parent, double birth_height, double size) noexcept nogil:
        cdef Py_ssize_t cluster = self.cluster_count
        self.parents[cluster], self.birth_heights[cluster], self.sizes[cluster] = parent, birth_height, size
        if parent == 0:
            self.sizes[0] += size
        self.cluster_count += 1
        return cluster

    def get_rows(self):
        """Return the deepest cluster of each row, and the height at which the row leaves it."""
        return np.asarray(self.node_clusters[:self.row_count]), np.array(self.pruning_heights[:self.row_count])

    def get_cluster_heights(self):
        """Return the height at which each cluster splits from its parent, and the height at which it ends."""
        return np.array(self.birth_heights[:self.cluster_count]), np.array(self.death_heights[:self.cluster_count])

    def mark_leaves(self):
        """Return a mask of the clusters without children, which never includes the root."""
        is_marked = np.ones(self.cluster_count, np.uint8)
        is_marked[np.asarray(self.parents[:self.cluster_count])] = False
        return is_marked

    def mark_stable_clusters(self, double max_size, bint allows_root):
        """Return a mask of the clusters of at most `max_size` rows that are as stable as their best descendants."""
        result = np.zeros(self.cluster_count, np.uint8)
        cdef uint8_t[::1] is_marked = result
        cdef double[::1] descendant_stabilities = np.zeros(self.cluster_count)
        cdef Py_ssize_t cluster
        for cluster in range(self.cluster_count - 1, -1, -1):
            is_marked[cluster] = (self.stabilities[cluster] >= descendant_stabilities[cluster]
                                  and self.sizes[cluster] <= max_size and (cluster > 0 or allows_root))
            descendant_stabilities[self.parents[cluster]] += (
                self.stabilities[cluster] if is_marked[cluster] else descendant_stabilities[cluster])
        return result

    def select_clusters(self, uint8_t[::1] is_marked not None, double min_birth_height, bint allows_root):
        """Return the highest marked cluster that contains each cluster, or -1.

        First, a marked cluster that splits from its parent below `min_birth_height` marks the parent too.
        """
        if is_marked.shape[0] != self.cluster_count:
            raise ValueError(f"is_marked has length {is_marked.shape[0]}, expected {self.cluster_count}")
        result = np.full(self.cluster_count, -1, np.int64)
        cdef int64_t[::1] selected = result
        cdef Py_ssize_t cluster, parent
        for cluster in range(self.cluster_count - 1, 0, -1):
            parent = self.parents[cluster]
            if is_marked[cluster] and self.birth_heights[cluster] < min_birth_height and (parent > 0 or allows_root):
                is_marked[parent] = True
        for cluster in range(self.cluster_count):
            selected[cluster] = selected[self.parents[cluster]]
            if selected[cluster] < 0 and is_marked[cluster]:
                selected[cluster] = cluster
        return result
