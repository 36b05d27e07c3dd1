from libc.stdint cimport int64_t

from proxim._engine.indexes.kd_tree.build cimport KdTree
from proxim._engine.types cimport Workspace

cdef int search_kd_tree_by_packets(Workspace*, const KdTree*, const int64_t* cumulative_weights) noexcept nogil
