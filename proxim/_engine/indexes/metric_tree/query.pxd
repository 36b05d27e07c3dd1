from libc.stdint cimport int64_t

from proxim._engine.indexes.metric_tree.build cimport MetricTree
from proxim._engine.types cimport Task

cdef struct SearchCounts:  # what a search has computed, for the cost model
    int64_t pivot_pair_count, leaf_pair_count
    int64_t visit_count  # the number of times that a query has entered a node or a leaf

cdef int search_metric_tree(Task*, const MetricTree*, const int64_t* cumulative_weights, SearchCounts*) noexcept nogil
