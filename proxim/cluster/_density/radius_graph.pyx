"""The three radius searches of DBSCAN. None stores the graph of the pairs within the threshold.

They sum the weights of each row's neighbors, join the core rows in a union-find forest shared between threads, and
attach the border rows. Connected components need only the second search, with every row as a core row. Each search can
be limited to the rows that grid_graph.pyx has left undecided.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.executor cimport PlannedJob, bind_problem, execute_without_gil
from proxim._engine.indexes.brute_force.scan cimport process_tile_by_threshold
from proxim._engine.parallel cimport Worker, acquire_lock, release_lock
from proxim._engine.sources.row_subset cimport execute_row_subset
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport view_neighbors
from proxim._engine.support.union_find cimport find_root, union_sets
from proxim._engine.types cimport RECTANGLE, UPPER_TRIANGLE, Problem, Range, Task, Workspace, get_count_weight
from proxim._kernels.interface cimport Neighbor, RawRows
from proxim.cluster._components cimport flatten_forest, is_range_connected
from proxim.cluster._row_search cimport (
    RowCandidatesHook, RowSearch, RowThresholdHook, get_query_index, get_search_state, make_row_search,
)

import numpy as np


@cython.final
cdef class RadiusGraph:
    """The state of one search. Each search sets only the arrays that it uses."""

    cdef Problem problem
    cdef RowSearch search
    cdef double signed_threshold
    cdef int64_t[::1] neighborhood_weights
    cdef int64_t min_weight  # A row's search may stop at this weight.
    cdef const uint8_t[::1] is_core
    cdef int64_t[::1] parents, run_lengths  # the union-find forest, and the cache of `is_range_connected`
    cdef const int64_t[::1] query_rows

    cdef int bind_search(self, EncodedDataset x, double threshold, RowThresholdHook get_threshold,
                         RowCandidatesHook add_candidates, bint excludes_self) except -1:
        if not len(x):
            raise ValueError("x has no rows, expected at least one")
        self.problem = bind_problem(x, x, RECTANGLE, None, None)
        self.search = make_row_search(&self.problem, <PyObject*>self, get_threshold, add_candidates, excludes_self)
        self.search.reduction.process_tile = process_active_tile
        self.signed_threshold = self.search.reduction.sign * threshold
        return 0

    cdef int search_rows(self, const int64_t[::1] rows, scheduler) except -1:
        """Run the search for `rows`, or for all rows if that is None."""
        if rows is None:
            return execute_without_gil(&self.problem, &self.search.reduction, scheduler)
        self.query_rows = rows
        return call_with_worker(search_query_rows, <void*>self, scheduler, True) if rows.shape[0] else 0

    cdef inline bint contains_range(self, const Task* task, int64_t row, const RawRows* y, Range span) noexcept nogil:
        return is_range_connected(task, self.parents, self.run_lengths, row, y, span)

    cdef inline void join_core_rows(self, int64_t row, const Neighbor[::1] neighbors, Worker* worker) noexcept nogil:
        """Join `row` with its core `neighbors`. Trees never split, so only the union of two roots needs the lock."""
        cdef int64_t neighbor, root = find_root(self.parents, row)
        cdef Py_ssize_t n
        if not self.is_core[root]:
            return
        for n in range(neighbors.shape[0]):
            neighbor = neighbors[n].index
            if self.parents[neighbor] != root and self.is_core[neighbor] and find_root(self.parents, neighbor) != root:
                acquire_lock(worker)
                union_sets(self.parents, root, neighbor)
                release_lock(worker)
                root = find_root(self.parents, root)

    cdef inline void attach_row(self, int64_t row, const Neighbor[::1] neighbors) noexcept nogil:
        """Set the parent of `row` to the lowest root of its core `neighbors`. The forest must be flat."""
        cdef int64_t neighbor
        cdef Py_ssize_t n
        for n in range(neighbors.shape[0]):
            neighbor = neighbors[n].index
            if self.is_core[neighbor] and (self.parents[row] == row or self.parents[neighbor] < self.parents[row]):
                self.parents[row] = self.parents[neighbor]


cdef int search_query_rows(void* graph, Worker* worker) noexcept nogil:
    cdef const int64_t[::1] rows = (<RadiusGraph>graph).query_rows
    return execute_row_subset(&(<RadiusGraph>graph).problem, &rows[0], rows.shape[0],
                              &(<RadiusGraph>graph).search.reduction, worker)


cdef int check_row_count(str name, Py_ssize_t length, EncodedDataset x) except -1:
    if length != len(x):
        raise ValueError(f"{name} has length {length}, expected {len(x)}")
    return 0


cdef inline Neighbor make_threshold(const Task* task, bint is_active) noexcept nogil:
    """Return the inclusive threshold of the search if `is_active`, and otherwise one that excludes every pair."""
    return Neighbor((<RadiusGraph>get_search_state(task)).signed_threshold if is_active else -INFINITY, 1LL << 62)


cdef void process_active_tile(Workspace* workspace) noexcept nogil:
    """Process the tile, unless none of its rows is active."""
    cdef const Task* task = workspace.task
    cdef double signed_threshold = (<RadiusGraph>get_search_state(task)).signed_threshold
    cdef Py_ssize_t row
    for row in range(workspace.tile.x.start, workspace.tile.x.start + workspace.tile.x.row_count):
        if task.reduction.get_threshold(task, row).value >= signed_threshold:
            process_tile_by_threshold(workspace)
            return


# The hooks and entry point of the search that weighs each row's neighborhood

cdef int reset_weights(Task* task) noexcept nogil:
    cdef Py_ssize_t row
    cdef int64_t query
    for row in range(task.problem.rows.start, task.problem.rows.stop):
        query = get_query_index(task, row)
        (<RadiusGraph>get_search_state(task)).neighborhood_weights[query] = get_count_weight(task.reduction, query)
    return 0


cdef bint has_enough_neighbors(const Task* task, Py_ssize_t row, const RawRows* y, Range span) noexcept nogil:
    """Return whether `row` is known to be a core row.

    As the `can_skip_range` hook, it also excludes the plans that find all of a row's pairs before reporting any.
    """
    cdef PyObject* graph = get_search_state(task)
    return (<RadiusGraph>graph).neighborhood_weights[get_query_index(task, row)] >= (<RadiusGraph>graph).min_weight


cdef Neighbor get_counting_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    return make_threshold(task, not has_enough_neighbors(task, row, NULL, Range(0, 0)))


cdef int add_weights(Task* task, Py_ssize_t row, const Neighbor* candidates, int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] neighbors = view_neighbors(candidates, candidate_count)
    cdef int64_t weight = 0
    cdef int n
    for n in range(candidate_count):
        weight += get_count_weight(task.reduction, neighbors[n].index)
    (<RadiusGraph>get_search_state(task)).neighborhood_weights[get_query_index(task, row)] += weight
    return 0


def sum_neighborhood_weights(EncodedDataset x not None, scheduler, double threshold, const int64_t[::1] weights,
                             int64_t min_weight, const int64_t[::1] rows=None):
    """Return the total of the `weights` (None for 1) of each row and of the others within `threshold`.

    A sum may stop at `min_weight`. If `rows` is given, the other rows get 0.
    """
    cdef RadiusGraph graph = RadiusGraph()
    graph.bind_search(x, threshold, get_counting_threshold, add_weights, True)
    graph.search.reduction.start_task = reset_weights
    graph.search.reduction.can_skip_range = has_enough_neighbors
    if weights is not None:
        check_row_count("weights", weights.shape[0], x)
        graph.search.reduction.weights = &weights[0]
    graph.neighborhood_weights = neighborhood_weights = np.zeros(len(x), np.int64)
    graph.min_weight = min_weight
    graph.search_rows(rows, scheduler)
    return neighborhood_weights


# The hooks and entry point of the search that joins core rows by union-find

cdef Neighbor get_core_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    return make_threshold(task, (<RadiusGraph>get_search_state(task)).is_core[get_query_index(task, row)])


cdef bint can_skip_joined_range(const Task* task, Py_ssize_t row, const RawRows* y, Range span) noexcept nogil:
    """Return whether `span` is already in the component of `row`, or its pairs are left to other queries.

    If x and y are in the same order, only the later row of a pair searches for it. The earlier rows are joined by then.
    """
    if y == &task.problem.x.rows and task.problem.layout == RECTANGLE and span.start >= row:
        return True
    return (<RadiusGraph>get_search_state(task)).contains_range(task, get_query_index(task, row), y, span)


cdef int join_candidates(Task* task, Py_ssize_t row, const Neighbor* candidates, int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] neighbors = view_neighbors(candidates, candidate_count)
    (<RadiusGraph>get_search_state(task)).join_core_rows(get_query_index(task, row), neighbors, task.worker)
    return 0


cdef int link_all_rows(RadiusGraph graph, scheduler) except -1:
    cdef PlannedJob job = PlannedJob()
    graph.search.reduction.can_skip_range = can_skip_joined_range
    graph.run_lengths = np.zeros(graph.parents.shape[0], np.int64)
    job.plan_search(&graph.problem, &graph.search.reduction, scheduler)
    if job.plan.is_pruning:
        job.run()
        return 0
    graph.problem.layout = UPPER_TRIANGLE  # A scan needs each pair only once.
    return graph.search_rows(None, scheduler)


def link_core_rows(EncodedDataset x not None, scheduler, double threshold, const uint8_t[::1] is_core not None,
                   int64_t[::1] roots not None, const int64_t[::1] rows=None):
    """Join the core rows within `threshold` in the forest `roots`, and set it to the lowest row of each component.

    A row that is not a core row is its own component. If `rows` is given, only their pairs are searched.
    """
    check_row_count("is_core", is_core.shape[0], x)
    check_row_count("roots", roots.shape[0], x)
    cdef RadiusGraph graph = RadiusGraph()
    graph.bind_search(x, threshold, get_core_threshold, join_candidates, False)
    graph.parents, graph.is_core = roots, is_core
    if rows is None:
        link_all_rows(graph, scheduler)
    else:
        graph.search_rows(rows, scheduler)
    flatten_forest(roots)


# The hooks and entry point of the search that assigns border rows to clusters

cdef Neighbor get_border_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    return make_threshold(task, True)


cdef int attach_border_row(Task* task, Py_ssize_t row, const Neighbor* candidates, int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] neighbors = view_neighbors(candidates, candidate_count)
    (<RadiusGraph>get_search_state(task)).attach_row(get_query_index(task, row), neighbors)
    return 0


def attach_border_rows(EncodedDataset x not None, scheduler, double threshold, const uint8_t[::1] is_core not None,
                       int64_t[::1] roots not None, const int64_t[::1] rows not None):
    """Set the `roots` of `rows`, which are not core rows, to the lowest root of a core row within `threshold`."""
    check_row_count("is_core", is_core.shape[0], x)
    check_row_count("roots", roots.shape[0], x)
    cdef RadiusGraph graph = RadiusGraph()
    graph.bind_search(x, threshold, get_border_threshold, attach_border_row, True)
    graph.parents, graph.is_core = roots, is_core
    graph.search_rows(rows, scheduler)
