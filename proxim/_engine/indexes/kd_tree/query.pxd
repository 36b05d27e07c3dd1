from libc.stdint cimport int64_t

from proxim._engine.indexes.kd_tree.build cimport KdTree
from proxim._engine.types cimport Workspace

cdef enum:
    LEAF_WORK = 4096  # the work per visited leaf and per query that is reported to record_progress

# `cumulative_weights` is the result of `accumulate_count_weights` for the tree's leaves.
cdef int64_t search_single_query(Workspace*, const KdTree*, const int64_t* cumulative_weights,
                                 Py_ssize_t chunk_row) noexcept nogil
cdef int search_kd_tree(Workspace*, const KdTree*, const int64_t* cumulative_weights,
                        int64_t* visited_leaf_count) noexcept nogil
