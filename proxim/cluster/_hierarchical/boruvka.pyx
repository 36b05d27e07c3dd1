"""Borůvka's minimum spanning tree algorithm, on the engine's searches.

In each round, every component adds its shortest outgoing edge. Precomputed k-nearest-neighbor lists supply most of
those edges. A row is searched again only if a row outside its list could be closer than its component's shortest edge.

An edge's length is the mutual reachability distance: the maximum of the signed value and its two rows' core distances.
Ties are ordered by the higher row index and then by the lower, as in SLINK, so both algorithms give the same tree.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from proxim._engine.executor cimport PlannedJob, bind_problem, execute_without_gil, plan_job, run_job
from proxim._engine.indexes.cost_model cimport estimate_pair_cost
from proxim._engine.indexes.interface cimport Job
from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress
from proxim._engine.reductions.top_k cimport TopKReduction, make_top_k_reduction
from proxim._engine.sources.source cimport EncodedDataset, Source, select_rows
from proxim._engine.support.hints cimport count_trailing_zeros, prefetch, unlikely
from proxim._engine.support.memory cimport Arena, release_arena, view_neighbors, wrap_matrix
from proxim._engine.support.selection cimport precedes
from proxim._engine.support.union_find cimport union_sets
from proxim._engine.types cimport (
    INT8_PACKING, IS_PRUNING, RECTANGLE, Problem, Range, Task, get_length, make_problem,
)
from proxim._kernels.interface cimport NOT_PRUNED, NO_MEMORY, Neighbor, RawRows
from proxim.cluster._components cimport is_range_connected
from proxim.cluster._row_search cimport RowSearch, get_query_index, get_search_state, make_row_search

import numpy as np

from proxim._utils.allocation import allocate_prefaulted_array
from proxim.cluster._hierarchical.linkage_matrix import EDGE_DTYPE

cdef enum:
    SAMPLE_STRIDE = 32  # A component's rows are first searched at this stride, to tighten `upper_bounds`.
    MIN_UNCACHED_SLINK_ROWS = 8000  # From this row count, the arrays of SLINK exceed the cache.
    MIN_ROWS_PER_SCANNED_QUERY = 4  # Below this ratio of rows to queries, a full scan is slower than SLINK.
    ROW_BLOCK_SIZE = 512  # the number of rows that pass each stage of `update_row_block` together
    PREFETCH_DISTANCE = 8
    MAX_LIST_LENGTH = 63  # Each entry of a neighbor list has one bit of a 64-bit mask.
    WORK_PER_LIST = 256  # the cost of reading one neighbor list, in the units of `record_progress`

cdef double MAX_RESCANNED_PAIR_NANOSECONDS = 1.2


cdef allocate_workspace(tuple shape, dtype):
    """Return an uninitialized array. Its page faults would otherwise delay the polls of its first writer."""
    return allocate_prefaulted_array(shape, dtype, "the workspace of the spanning tree", "cluster fewer rows")


cdef bint is_scan_faster_than_slink(const Problem* problem) noexcept nogil:
    """Return whether Borůvka's method is faster than SLINK even if it scans all pairs a few times.

    SLINK computes half of the pairs once, but adds 3 ns to each when its arrays exceed the cache.
    """
    return (get_length(problem.rows) >= MIN_UNCACHED_SLINK_ROWS
            and estimate_pair_cost(problem) < MAX_RESCANNED_PAIR_NANOSECONDS)


def compute_neighbor_lists(EncodedDataset x not None, scheduler, Py_ssize_t k, bint are_required):
    """Return the values and indices of each row's `k` nearest neighbors.

    Unless `are_required`, return None if SLINK is faster than Borůvka's algorithm.
    """
    cdef Problem problem = bind_problem(x, x, RECTANGLE, None, None)
    values, indices = allocate_workspace((len(x), k), float), allocate_workspace((len(x), k), np.int64)
    cdef int64_t[:, ::1] index_view = indices
    cdef TopKReduction top_k = make_top_k_reduction(&problem, wrap_matrix(values), &index_view[0, 0], True)
    if are_required or is_scan_faster_than_slink(&problem):
        execute_without_gil(&problem, &top_k.reduction, scheduler)
        return values, indices
    cdef PlannedJob job = PlannedJob()
    job.plan_search(&problem, &top_k.reduction, scheduler)
    if not job.plan.is_pruning:
        return None
    job.run()
    return values, indices


# The hooks of the search for outgoing edges

cdef Neighbor get_edge_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    return (<Boruvka>get_search_state(task)).get_threshold(get_query_index(task, row))


cdef bint can_skip_component(const Task* task, Py_ssize_t row, const RawRows* y, Range span) noexcept nogil:
    return (<Boruvka>get_search_state(task)).contains_range(task, get_query_index(task, row), y, span)


cdef int add_edge_candidates(Task* task, Py_ssize_t row, const Neighbor* candidates,
                             int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] neighbors = view_neighbors(candidates, candidate_count)
    (<Boruvka>get_search_state(task)).add_candidates(get_query_index(task, row), neighbors)
    return 0


@cython.final
cdef class Boruvka:
    """Every pair of `x` must be defined. `list_values`, which are signed, and `list_indices` are the neighbor lists.

    `core_distances` is None for plain single linkage.
    """

    cdef EncodedDataset dataset
    cdef Problem problem
    cdef object scheduler
    cdef Worker worker
    cdef Py_ssize_t row_count, component_count
    cdef bint has_core_distances
    cdef Py_ssize_t largest_root  # the root of the largest component, whose search is the costliest and is skipped
    cdef int32_t[::1] component_roots  # Its first `component_count` entries are valid.
    cdef int64_t[::1] run_lengths  # the cache of `is_range_connected`
    cdef bint has_valid_run_lengths  # whether that cache follows the row order of the dataset's own index
    cdef int64_t[::1] queries
    # These arrays are indexed by row.
    cdef const double[:, ::1] list_values
    cdef const int64_t[:, ::1] list_indices
    cdef const double[::1] core_distances
    cdef int64_t[::1] roots  # the union-find forest, which is flat during a round. Entry `row_count` is a sentinel.
    cdef Neighbor[::1] best_neighbors  # the nearest known row of another component; the index is `row_count` if none
    cdef Neighbor[::1] lower_bounds  # No outgoing edge that is missing from the row's list precedes this.
    # These arrays are indexed by component root.
    cdef Neighbor[::1] shortest_edges  # the shortest known outgoing edge, indexed as in EDGE_DTYPE
    cdef double[::1] upper_bounds  # an outgoing edge's length. A race may keep a longer one, which only costs time.
    cdef int32_t[::1] sizes
    cdef int32_t[::1] counters  # scratch for the stride of `sample_queries`

    def __init__(self, EncodedDataset x not None, scheduler, const double[:, ::1] list_values not None,
                 const int64_t[:, ::1] list_indices not None, const double[::1] core_distances):
        cdef Py_ssize_t i, last_rank = list_values.shape[1] - 1, row_count = len(x)
        if list_values.shape[1] > MAX_LIST_LENGTH:
            raise ValueError(f"list_values has {list_values.shape[1]} columns, expected at most {MAX_LIST_LENGTH}")
        self.dataset, self.row_count, self.component_count = x, row_count, row_count
        self.problem = bind_problem(x, x, RECTANGLE, None, None)
        self.scheduler = scheduler
        self.worker = make_worker(<PyObject*>scheduler)
        self.list_values, self.list_indices, self.core_distances = list_values, list_indices, core_distances
        self.has_core_distances = core_distances is not None
        self.best_neighbors, self.lower_bounds, self.shortest_edges = allocate_workspace(
            (3, 2 * row_count), np.int64).view(EDGE_DTYPE)
        workspace = allocate_workspace((4, row_count + 1), np.int64)
        self.roots, self.run_lengths, self.queries = workspace[:3]
        self.upper_bounds = workspace[3].view(float)
        self.component_roots, self.sizes, self.counters = allocate_workspace((3, row_count), np.int32)
        self.roots[row_count] = row_count
        memset(&self.run_lengths[0], 0, row_count * sizeof(int64_t))  # The planner's trials read it.
        for i in range(row_count):
            self.roots[i], self.component_roots[i], self.sizes[i] = i, i, 1
            self.best_neighbors[i] = self.select_list_entry(i, (<uint64_t>2 << last_rank) - 1)
            if self.has_core_distances and core_distances[i] > list_values[i, last_rank]:
                self.lower_bounds[i] = Neighbor(core_distances[i], -1)
            else:
                self.lower_bounds[i] = Neighbor(list_values[i, last_rank], list_indices[i, last_rank])
            check_status(record_progress(&self.worker, WORK_PER_LIST, 0))

    cdef inline Neighbor get_threshold(self, Py_ssize_t i) noexcept nogil:
        """Return the neighbor that a candidate must precede to improve both row `i` and its component."""
        cdef double upper_bound = self.upper_bounds[self.roots[i]]
        if upper_bound < self.lower_bounds[i].value:
            return Neighbor(-INFINITY, 0)
        if upper_bound < self.best_neighbors[i].value:
            return Neighbor(upper_bound, self.row_count)
        return self.best_neighbors[i]

    cdef inline bint contains_range(self, const Task* task, Py_ssize_t i, const RawRows* y, Range span) noexcept nogil:
        return is_range_connected(task, self.roots, self.run_lengths, i, y, span)

    cdef inline void add_candidates(self, Py_ssize_t i, const Neighbor[::1] neighbors) noexcept nogil:
        cdef Py_ssize_t n
        for n in range(neighbors.shape[0]):
            if self.roots[neighbors[n].index] != self.roots[i]:
                self.update_best_neighbor(&self.best_neighbors[i], i, neighbors[n])
        if self.best_neighbors[i].value < self.upper_bounds[self.roots[i]]:
            self.upper_bounds[self.roots[i]] = self.best_neighbors[i].value

    cdef inline void update_best_neighbor(self, Neighbor* best, Py_ssize_t i, Neighbor neighbor) noexcept nogil:
        """Replace `best` if `neighbor` is closer to row `i` by mutual reachability."""
        if self.has_core_distances:
            neighbor.value = max(neighbor.value, self.core_distances[i], self.core_distances[neighbor.index])
        if precedes(neighbor, best[0]):
            best[0] = neighbor

    cdef inline Neighbor make_edge(self, Py_ssize_t i, Neighbor neighbor) noexcept nogil:
        return Neighbor(neighbor.value, max(i, neighbor.index) * self.row_count + min(i, neighbor.index))

    cdef inline void update_shortest_edge(self, Py_ssize_t i) noexcept nogil:
        """Make the best edge of row `i` the shortest edge of its component, if it precedes that."""
        cdef Neighbor edge = self.make_edge(i, self.best_neighbors[i])
        if precedes(edge, self.shortest_edges[self.roots[i]]):
            self.shortest_edges[self.roots[i]] = edge

    cdef inline Neighbor select_list_entry(self, Py_ssize_t i, uint64_t rank_bits) noexcept nogil:
        """Return the nearest of the entries in the list of row `i` that have a bit in `rank_bits`."""
        cdef Neighbor best = Neighbor(INFINITY, self.row_count)
        cdef Py_ssize_t rank
        while rank_bits:
            rank = count_trailing_zeros(rank_bits)
            if not self.list_values[i, rank] <= best.value:
                break
            self.update_best_neighbor(&best, i, Neighbor(self.list_values[i, rank], self.list_indices[i, rank]))
            rank_bits &= rank_bits - 1 if self.has_core_distances else 0
        return best

    cdef inline uint64_t find_outgoing_ranks(self, Py_ssize_t i) noexcept nogil:
        """Return a mask with one bit for each entry in the list of row `i` that is in another component."""
        cdef uint64_t rank_bits = 0
        cdef Py_ssize_t rank
        for rank in range(self.list_indices.shape[1] - 1, -1, -1):
            rank_bits += rank_bits + (self.roots[self.list_indices[i, rank]] != self.roots[i])
        return rank_bits

    cdef void update_row_block(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Replace the best neighbors that have joined their row's component, and update `shortest_edges`.

        Each stage has its own loop without unpredictable branches, so that its cache misses overlap.
        """
        cdef Py_ssize_t linked_rows[ROW_BLOCK_SIZE]
        cdef Py_ssize_t stale_rows[ROW_BLOCK_SIZE]
        cdef uint64_t rank_bits[ROW_BLOCK_SIZE]
        cdef Py_ssize_t linked_count = 0, stale_count = 0, i, n
        for i in range(start, stop):
            linked_rows[linked_count] = i
            linked_count += self.best_neighbors[i].index < self.row_count
        for n in range(linked_count):
            prefetch(&self.roots[self.best_neighbors[linked_rows[n]].index])
        for n in range(linked_count):
            i = stale_rows[stale_count] = linked_rows[n]
            stale_count += self.roots[self.best_neighbors[i].index] == self.roots[i]
        for n in range(stale_count):
            prefetch(&self.list_indices[stale_rows[min(n + PREFETCH_DISTANCE, stale_count - 1)], 0])
            prefetch(&self.list_values[stale_rows[n], 0])
            rank_bits[n] = self.find_outgoing_ranks(stale_rows[n])
        for n in range(stale_count):
            self.best_neighbors[stale_rows[n]] = self.select_list_entry(stale_rows[n], rank_bits[n])
        for n in range(linked_count):
            prefetch(&self.shortest_edges[self.roots[linked_rows[min(n + PREFETCH_DISTANCE, linked_count - 1)]]])
            if self.best_neighbors[linked_rows[n]].index < self.row_count:
                self.update_shortest_edge(linked_rows[n])

    cdef int start_round(self) noexcept nogil:
        """Find each component's shortest known edge, and the largest component. Return a status."""
        cdef Py_ssize_t start = 0, root, n
        cdef int status = 0
        self.largest_root = 0
        for n in range(self.component_count):
            root = self.component_roots[n]
            self.shortest_edges[root], self.counters[root] = Neighbor(INFINITY, 1LL << 62), 0
            if self.sizes[root] > self.sizes[self.largest_root]:
                self.largest_root = root
        while start < self.row_count and not status:
            self.update_row_block(start, min(start + ROW_BLOCK_SIZE, self.row_count))
            status = record_progress(&self.worker, WORK_PER_LIST * ROW_BLOCK_SIZE, 0)
            start += ROW_BLOCK_SIZE
        return status

    cdef inline bint needs_search(self, Py_ssize_t i) noexcept nogil:
        """Return whether row `i` may have an unknown edge that precedes the shortest edge of its component."""
        cdef Py_ssize_t root = self.roots[i]
        return (unlikely((self.lower_bounds[i].value <= self.shortest_edges[root].value) & (root != self.largest_root))
                and precedes(self.make_edge(i, self.lower_bounds[i]), self.shortest_edges[root])
                and precedes(self.lower_bounds[i], self.best_neighbors[i]))

    cdef Py_ssize_t select_queries(self) noexcept nogil:
        """Fill `queries` with the rows that need a search, and return their number."""
        cdef Py_ssize_t i, query_count = 0
        for i in range(self.row_count):
            if self.needs_search(i):
                self.queries[query_count] = i
                query_count += 1
        return query_count

    cdef Py_ssize_t sample_queries(self, Py_ssize_t query_count) noexcept nogil:
        """Move one in SAMPLE_STRIDE of each component's `queries` to the front, and return their number."""
        cdef Py_ssize_t n, root, sample_size = 0
        for n in range(query_count):
            root = self.roots[self.queries[n]]
            if not self.counters[root]:
                self.queries[n], self.queries[sample_size] = self.queries[sample_size], self.queries[n]
                sample_size += 1
            self.counters[root] = (self.counters[root] or SAMPLE_STRIDE) - 1
        return sample_size

    cdef Py_ssize_t filter_queries(self, Py_ssize_t query_count) noexcept nogil:
        """Keep those of `queries` that still need a search, and return their number."""
        cdef Py_ssize_t n, kept_count = 0
        for n in range(query_count):
            self.queries[kept_count] = self.queries[n]
            kept_count += self.needs_search(self.queries[n])
        return kept_count

    cdef int run_planned_search(self, Job* job) noexcept nogil:
        """Run `job`, and return a status. `run_lengths` is cleared unless the job reads the rows in the same order."""
        cdef bint is_persistent_index = job.plan.index_id == self.problem.y.index_id
        if not (is_persistent_index and self.has_valid_run_lengths):
            memset(&self.run_lengths[0], 0, self.row_count * sizeof(int64_t))
        self.has_valid_run_lengths = is_persistent_index
        return run_job(job, &self.worker)

    cdef int search_queries(self, Py_ssize_t query_count) noexcept nogil:
        """Search for the first `query_count` of `queries`. Return a status, which is NOT_PRUNED if SLINK is faster."""
        cdef bint needs_pruning = (query_count > self.row_count // MIN_ROWS_PER_SCANNED_QUERY
                                   and not is_scan_faster_than_slink(&self.problem))
        cdef RowSearch search = make_row_search(&self.problem, <PyObject*>self, get_edge_threshold, add_edge_candidates,
                                                True)
        search.reduction.can_skip_range = can_skip_component
        cdef Arena arena = Arena(NULL, False)
        cdef Source queries = select_rows(self.problem.x, &self.queries[0], query_count, &arena)
        if arena.has_failed:
            release_arena(&arena)
            return NO_MEMORY
        cdef Problem problem = make_problem(self.problem.params, self.problem.kernels, &queries, self.problem.y,
                                            RECTANGLE)
        cdef Job job
        cdef int status = plan_job(&job, &problem, &search.reduction, <int>INT8_PACKING if needs_pruning else 0,
                                   &self.worker)
        if not status and needs_pruning and not job.plan.index_traits & IS_PRUNING:
            status = NOT_PRUNED
        if not status:
            status = self.run_planned_search(&job)
        release_arena(&job.arena)
        release_arena(&arena)
        return status

    cdef int search_outgoing_edges(self, Py_ssize_t query_count) noexcept nogil:
        """Search for the first `query_count` of `queries`, update their bounds, and return a status."""
        cdef Py_ssize_t i, n
        cdef Neighbor lower_bound
        for n in range(query_count):
            i = self.roots[self.queries[n]]
            self.upper_bounds[i] = self.shortest_edges[i].value
        cdef int status = self.search_queries(query_count) if query_count else 0
        if status:
            return status
        for n in range(query_count):
            self.update_shortest_edge(self.queries[n])
        for n in range(query_count):
            i = self.queries[n]
            lower_bound = Neighbor(self.shortest_edges[self.roots[i]].value, self.row_count)
            if precedes(self.best_neighbors[i], lower_bound):
                lower_bound = self.best_neighbors[i]
            if precedes(self.lower_bounds[i], lower_bound):
                self.lower_bounds[i] = lower_bound
        return 0

    cdef int find_shortest_edges(self) noexcept nogil:
        """Complete `shortest_edges` for every component but the largest, and return a status."""
        cdef int status = self.start_round()
        if status:
            return status
        cdef Py_ssize_t query_count = self.select_queries()
        status = self.search_outgoing_edges(self.sample_queries(query_count))
        if status:
            return status
        return self.search_outgoing_edges(self.filter_queries(query_count))

    cdef void relabel_components(self) noexcept nogil:
        """Flatten `roots`, and update `component_roots` and `sizes`."""
        cdef Py_ssize_t i, n, root, kept_count = 0
        for i in range(self.row_count):  # A row's parent precedes it, and so points to its root already.
            self.roots[i] = self.roots[self.roots[i]]
        for n in range(self.component_count):
            i = self.component_roots[kept_count] = self.component_roots[n]
            root = self.roots[i]
            self.sizes[root] += self.sizes[i] * (root != i)
            kept_count += root == i
        self.component_count = kept_count

    cdef int merge_components(self, Neighbor[::1] edges, Py_ssize_t* edge_count) noexcept nogil:
        """Append the shortest edges that close no cycle to the first `edge_count` `edges`, and return a status."""
        cdef Py_ssize_t root, n
        cdef Neighbor edge
        cdef int status
        for n in range(self.component_count):
            root = self.component_roots[n]
            edge = self.shortest_edges[root]
            if (edge.index < self.row_count * self.row_count and root != self.largest_root
                    and union_sets(self.roots, edge.index // self.row_count, edge.index % self.row_count)):
                edges[edge_count[0]] = edge
                edge_count[0] += 1
            status = record_progress(&self.worker, WORK_PER_LIST, 0)
            if status:
                return status
        self.relabel_components()
        return 0

    def compute_edges(self):
        """Return the unsorted edges of the tree, or None if a search would cost more than SLINK."""
        result = allocate_workspace((2 * (self.row_count - 1),), np.int64).view(EDGE_DTYPE)
        cdef Neighbor[::1] edges = result
        cdef Py_ssize_t edge_count = 0, previous_count
        cdef int status = 0
        with nogil:
            while edge_count < edges.shape[0]:
                previous_count, status = edge_count, self.find_shortest_edges()
                if not status:
                    status = self.merge_components(edges, &edge_count)
                if status:
                    break
                if edge_count == previous_count:  # Only undefined pairs remain, which SLINK reports.
                    status = NOT_PRUNED
                    break
        check_status(status)
        return None if status else result
