from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport Source
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem, Range

from proxim._engine.indexes.metric_space cimport is_safe_distance
from proxim._engine.indexes.pivot_scan cimport MAX_PIVOT_COUNT

cdef enum:
    MAX_TREE_DEPTH = 16

cdef struct Node

cdef struct Cell:  # the rows of a node that are nearest to one of its pivots
    Range rows  # in `MetricTree.rows`
    const Node* node  # the partition of the cell, or NULL for a leaf

cdef struct Node:
    Source pivots  # packed
    Range unbounded_rows  # the rows without a safe distance to every pivot, which are in no cell
    # In a Euclidean space, [i, j] is a lower bound on 1 / (2 * distance between pivots i and j). Otherwise it is NULL.
    double* bisector_factors
    Cell cells[MAX_PIVOT_COUNT]
    double radii[MAX_PIVOT_COUNT]  # the largest distance from each pivot to a row of its cell

cdef struct MetricTree:
    const Node* root
    Source rows  # the packed reference rows, in leaf order
    double* pivot_distances  # from each row to the pivot of its leaf; ascending within a leaf

cdef int build_metric_tree(const Problem*, MetricTree*, Arena*, Worker*, int thread_count) noexcept nogil
cdef int sort_queries(const Problem*, const MetricTree*, Source* sorted_queries, Arena*, Worker*,
                      int thread_count) noexcept nogil


cdef inline Py_ssize_t find_nearest_pivot(const double[:, ::1] distances, Py_ssize_t row) noexcept nogil:
    """Return the column of the minimum in `row` of `distances`, or the column count if a distance is not safe."""
    cdef Py_ssize_t nearest_pivot = 0, pivot
    cdef double min_distance = distances[row, 0], total = 0
    for pivot in range(distances.shape[1]):
        total += distances[row, pivot]
        nearest_pivot = pivot if distances[row, pivot] < min_distance else nearest_pivot
        min_distance = min(min_distance, distances[row, pivot])
    return nearest_pivot if is_safe_distance(total) else distances.shape[1]
