"""Gonzalez's farthest-first traversal. Values are signed, so smaller is closer.

Each row keeps its minimum value to the selected rows. That minimum only decreases, so a stale one is an upper bound.
A tournament tree holds such a bound per block of rows, and a block is refreshed when it wins (lazy greedy).
A selected row is applied to the minima in one of two ways:

- If the planner finds a tree worth building, by one radius search at once. The rows are then kept in leaf order.
- Otherwise lazily: a block computes all of its pending selected rows together when it wins, and all blocks do so in
  parallel once per batch. Pairs are then computed in tiles, with a fraction of the memory traffic.

A row's slot is its position in the arrays of the traversal. Functions that return an int return a status.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport NAN
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from proxim._engine.executor cimport execute_problem, plan_job
from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.cost_model cimport estimate_pair_cost
from proxim._engine.indexes.interface cimport Job
from proxim._engine.indexes.kd_tree.box_distances cimport compute_squared_box_distances
from proxim._engine.indexes.kd_tree.build cimport KdTree
from proxim._engine.indexes.kd_tree.index cimport KD_TREE
from proxim._engine.indexes.kd_tree.query cimport LEAF_WORK
from proxim._engine.indexes.queries cimport record_search_progress
from proxim._engine.parallel cimport Worker, acquire_lock, check_status, release_lock, run_tasks
from proxim._engine.planner cimport choose_thread_count, report_plan, uses_sparse_kernels
from proxim._engine.prepared cimport PreparedRows, ensure_packed_source, init_prepared_rows, release_prepared_rows
from proxim._engine.reductions.top_k cimport TopKReduction, make_top_k_reduction
from proxim._engine.sources.source cimport (
    ROW_ALIGNMENT, EncodedDataset, Source, get_output_index, get_packed_block, make_source,
)
from proxim._engine.sources.sparse cimport is_decomposable
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.hints cimport count_trailing_zeros, unlikely
from proxim._engine.support.memory cimport Matrix, ceil_div, release_arena, view_doubles
from proxim._engine.types cimport (
    INT8_PACKING, PARALLEL_ON_Y, RECTANGLE, Problem, Range, Reduction, Task, Workspace, evaluate_tile, get_tile_values,
    make_problem, make_reduction, make_task,
)
from proxim._kernels.interface cimport (
    ALWAYS_DEFINED, FANOUT, RAISED, RANKS_BY_DISTANCE, SIMILARITY, WRAP, Neighbor, Tile, TreeLevel, get_original_index,
)
from proxim._neighbors.tournament_tree cimport TournamentTree, Winner

import numpy as np

from proxim._engine.indexes.registry import list_indexes

cdef enum:
    TREE_BLOCK_SIZE = ROW_ALIGNMENT
    SCAN_BLOCK_SIZE = 8 * ROW_ALIGNMENT  # It amortizes the planning of a job, and the packing of the pending rows.
    BATCH_SIZE = 5 * ROW_ALIGNMENT  # the maximum number of pending selected rows
    BLOCKS_PER_TASK = 4
    # The planner sees the traversal as a top-k search, with these factors:
    QUERIES_PER_SELECTED_ROW = 2  # The early searches have a larger radius than the last.
    CELLS_PER_RADIUS = 4  # the number of rows within the radius, relative to the mean size of a Voronoi cell
    MAX_PLANNED_NEIGHBOR_COUNT = 64

cdef double UPDATE_NANOSECONDS = 0.7  # per pair; a scan takes this time in addition to that of the planner's model

# The set of the indexes that pass tiles of one sorted copy of the rows, which `start_job` makes the queries too.
cdef int TREE_INDEXES = sum([1 << i for i, name in enumerate(list_indexes()) if name in ("kd_tree", "metric_tree")])

cdef struct MinimumUpdate:  # the reduction that lowers the minima of the rows of y, given selected rows as x
    Reduction reduction
    PyObject* traversal  # a borrowed reference
    Py_ssize_t label_offset, slot_offset  # They convert a row of x to its label, and a row of y to its slot.


cdef inline void lower_minima(const double[::1] values, double sign, double label, double[::1] minima,
                              double[::1] labels) noexcept nogil:
    """Replace the `minima` that exceed `sign` * `values`, and set their `labels` to `label`.

    Labels are floating-point numbers, and the conditions differ, so that the loop compiles to branchless SIMD code.
    """
    cdef double value, old_minimum, minimum, old_label
    cdef Py_ssize_t j
    for j in range(values.shape[0]):
        value, old_minimum, old_label = sign * values[j], minima[j], labels[j]
        minimum = value if value < old_minimum else old_minimum
        labels[j] = label if minimum < old_minimum else old_label
        minima[j] = minimum


cdef void update_tile_minima(Workspace* workspace) noexcept nogil:
    cdef const MinimumUpdate* update = <const MinimumUpdate*>workspace.task.reduction
    evaluate_tile(workspace)
    (<FarthestTraversal>update.traversal).apply_tile(workspace, update)


cdef Neighbor get_search_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the covering radius, exclusive: no row has a larger minimum."""
    return Neighbor((<FarthestTraversal>(<const MinimumUpdate*>task.reduction).traversal).radius, 0)


cdef int run_batch_task(void* traversal, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef Py_ssize_t start = task_index * BLOCKS_PER_TASK, block
    cdef int status
    for block in range(start, min(start + BLOCKS_PER_TASK, (<FarthestTraversal>traversal).applied_counts.shape[0])):
        status = (<FarthestTraversal>traversal).update_block(block, worker)
        if status:
            return status
    return 0


cdef int call_prepare_rows(void* traversal, Worker* worker) noexcept nogil:
    return (<FarthestTraversal>traversal).prepare_rows(worker)


cdef int call_select_rows(void* traversal, Worker* worker) noexcept nogil:
    return (<FarthestTraversal>traversal).select_rows(worker)


@cython.final
cdef class FarthestTraversal:
    """Continues a traversal of `dataset`, once. The measure's first argument is the selected row.

    If a value was undefined, `undefined_pair` holds the selected row and the other row.
    """

    cdef EncodedDataset dataset
    cdef Problem problem
    cdef PreparedRows prepared
    cdef Job job
    cdef Source planned_queries, planned_reference
    cdef TopKReduction planned_search
    cdef MinimumUpdate tree_update
    cdef Task task
    cdef Workspace workspace
    cdef bint has_tree
    cdef const KdTree* kd_tree  # NULL unless the tree is a k-d tree whose points have a Euclidean distance
    cdef const Source* leading_rows  # the rows of the first slots: those in the tree, or all rows
    cdef const Source* trailing_rows  # the rows with missing values, which a tree omits, or NULL
    cdef int64_t[::1] slot_rows
    cdef double[::1] minima, labels  # per slot; a selected row's minimum is NaN, and an unchanged label is 0
    cdef int64_t[::1] indices, data_indices  # the selected rows, in the dataset and in its array
    cdef double[::1] radii
    cdef TournamentTree tournament
    cdef int64_t[::1] applied_counts  # per block, the number of selected rows that its minima include
    cdef Py_ssize_t block_size
    cdef double sign, threshold, radius
    cdef int64_t undefined_label, undefined_row
    cdef readonly Py_ssize_t selected_count

    def __dealloc__(self):
        release_arena(&self.job.arena)
        release_prepared_rows(&self.prepared)

    def __init__(self, EncodedDataset dataset not None, int64_t[::1] indices not None, double[::1] radii not None,
                 Py_ssize_t selected_count):
        """`indices` has `selected_count` valid entries. It and `radii` are filled, at most to their length."""
        if not 0 < selected_count <= indices.shape[0] == radii.shape[0] <= len(dataset):
            raise ValueError(f"indices has length {indices.shape[0]} and radii {radii.shape[0]}, expected equal "
                             f"lengths from selected_count={selected_count} to {len(dataset)}")
        self.dataset, self.indices, self.radii, self.selected_count = dataset, indices, radii, selected_count
        self.problem = make_problem(&dataset.params, dataset.kernels, &dataset.source, &dataset.source, RECTANGLE)
        self.sign = -1 if dataset.params.traits & SIMILARITY else 1
        self.undefined_label = INT64_MAX
        check_status(init_prepared_rows(&self.prepared, &dataset.params, dataset.kernels, &dataset.source))

    @property
    def undefined_pair(self):
        return None if self.undefined_label == INT64_MAX else (self.indices[self.undefined_label], self.undefined_row)

    def extend_selection(self, scheduler, double[::1] minima not None, int64_t[::1] labels not None,
                         double threshold):
        """Select rows until the covering radius is at most `threshold`, and update `minima` and `labels`.

        Both have one entry per row. `minima` is NaN for the selected rows. With no other row, the radius is -infinity.
        """
        cdef Py_ssize_t row_count = len(self.dataset), complete_count, slot
        if not minima.shape[0] == labels.shape[0] == row_count:
            raise ValueError(f"minima has length {minima.shape[0]} and labels {labels.shape[0]}, expected {row_count}")
        call_with_worker(call_prepare_rows, <void*>self, scheduler, True)
        self.slot_rows = np.empty(row_count, np.int64)
        complete_count = self.leading_rows.rows.row_count
        for slot in range(complete_count):
            self.slot_rows[slot] = get_output_index(&self.leading_rows.rows, slot)
        for slot in range(complete_count, row_count):
            self.slot_rows[slot] = get_output_index(&self.trailing_rows.rows, slot - complete_count)
        self.minima, self.labels = np.empty(row_count), np.zeros(row_count)
        for slot in range(row_count):
            self.minima[slot] = minima[self.slot_rows[slot]]
        self.data_indices = np.empty(self.indices.shape[0], np.int64)
        self.threshold = threshold
        self.applied_counts = np.full(ceil_div(row_count, self.block_size), self.selected_count, np.int64)
        self.tournament = TournamentTree(self.minima, self.slot_rows, self.block_size)
        self.tournament.build_levels(self.problem.params if self.kd_tree else NULL,
                                     self.kd_tree.error_bound if self.kd_tree else 0)
        call_with_worker(call_select_rows, <void*>self, scheduler, True)
        for slot in range(row_count):
            minima[self.slot_rows[slot]] = self.minima[slot]
            if self.labels[slot]:
                labels[self.slot_rows[slot]] = <int64_t>self.labels[slot]

    # Planning

    cdef MinimumUpdate make_update(self, Py_ssize_t label_offset, Py_ssize_t slot_offset) noexcept nogil:
        cdef MinimumUpdate update = MinimumUpdate(make_reduction(update_tile_minima, PARALLEL_ON_Y), <PyObject*>self,
                                                  label_offset, slot_offset)
        update.reduction.sign = self.sign
        return update

    cdef int plan_tree(self, Worker* worker) noexcept nogil:
        """Set `has_tree` to whether the planner has built a tree in `job`."""
        cdef Py_ssize_t row_count = self.problem.rows.stop, sample_count = self.indices.shape[0]
        cdef double pair_cost = estimate_pair_cost(&self.problem)
        cdef double query_factor = <int>QUERIES_PER_SELECTED_ROW * (pair_cost + UPDATE_NANOSECONDS) / pair_cost
        self.planned_queries = self.planned_reference = self.problem.y[0]
        self.planned_queries.rows.row_count = min(<Py_ssize_t>(sample_count * query_factor), row_count)
        self.planned_reference.rejected_indexes = ~TREE_INDEXES
        cdef Problem problem = make_problem(self.problem.params, self.problem.kernels, &self.planned_queries,
                                            &self.planned_reference, RECTANGLE)
        cdef Py_ssize_t neighbor_count = min(CELLS_PER_RADIUS * row_count // sample_count, row_count,
                                             <Py_ssize_t>MAX_PLANNED_NEIGHBOR_COUNT)
        self.planned_search = make_top_k_reduction(&problem, Matrix(NULL, 0, neighbor_count, 0, 0, sizeof(double)),
                                                   NULL, False)
        cdef int status = plan_job(&self.job, &problem, &self.planned_search.reduction, INT8_PACKING, worker)
        self.has_tree = not status and TREE_INDEXES >> self.job.plan.index_id & 1
        return status

    cdef int start_tree_job(self, Worker* worker) noexcept nogil:
        """Turn `job` into searches for single rows of the tree."""
        self.tree_update = self.make_update(0, 0)
        self.tree_update.reduction.get_threshold = get_search_threshold
        self.job.reduction = &self.tree_update.reduction
        self.job.problem.x = self.job.problem.y
        self.job.plan.variants = 0
        cdef int status = self.job.index.start_job(&self.job, worker)
        self.leading_rows = self.job.problem.x
        self.trailing_rows = &self.job.split.y.incomplete if self.job.split.y else NULL
        self.block_size = TREE_BLOCK_SIZE
        if (self.job.index == &KD_TREE and self.problem.params.traits & RANKS_BY_DISTANCE
                and self.problem.params.row_transform != WRAP):
            self.kd_tree = <const KdTree*>self.job.index_data
        return status or report_plan(&self.job.plan, worker)

    cdef int prepare_rows(self, Worker* worker) noexcept nogil:
        cdef int status = self.plan_tree(worker)
        if status:
            return status
        if self.has_tree:
            return self.start_tree_job(worker)
        release_arena(&self.job.arena)
        self.leading_rows, self.block_size = &self.prepared.packed, SCAN_BLOCK_SIZE
        if uses_sparse_kernels(&self.problem) and is_decomposable(self.problem.params):
            self.block_size = self.problem.rows.stop  # An inverted index computes all rows at once.
        return ensure_packed_source(&self.prepared, True, worker)

    # Updates of the minima

    cdef void record_undefined_pair(self, int64_t label, int64_t row, Worker* worker) noexcept nogil:
        """Keep the first pair in the order of `label` and then `row`, so that the error does not depend on threads."""
        acquire_lock(worker)
        if row != self.indices[label] and (
                label < self.undefined_label or (label == self.undefined_label and row < self.undefined_row)):
            self.undefined_label, self.undefined_row = label, row
        release_lock(worker)

    cdef inline void apply_tile(self, Workspace* workspace, const MinimumUpdate* update) noexcept nogil:
        cdef const double[:, ::1] values = get_tile_values(workspace)
        cdef const Tile* tile = &workspace.tile
        cdef Py_ssize_t slot = update.slot_offset + tile.y.start, length = values.shape[1], label, i, j
        for i in range(values.shape[0]):
            label = update.label_offset + tile.x.start + i
            lower_minima(view_doubles(&values[i, 0], length), self.sign, label,
                         view_doubles(&self.minima[slot], length), view_doubles(&self.labels[slot], length))
            if self.problem.params.traits & ALWAYS_DEFINED:
                continue
            for j in range(length):
                if unlikely(values[i, j] != values[i, j]):
                    self.record_undefined_pair(label, self.slot_rows[slot + j], workspace.task.worker)

    cdef int scan_rows(self, Py_ssize_t first_label, const Source* source, Range rows, Worker* worker) noexcept nogil:
        """Apply the selected rows from `first_label` on to `rows` of `source`, the leading or the trailing rows."""
        cdef Source selected = make_source(self.problem.x.rows)
        selected.evaluate, selected.context = self.problem.x.evaluate, self.problem.x.context
        selected.rows.row_indices = &self.data_indices[first_label]
        selected.rows.row_count = self.selected_count - first_label
        cdef Problem problem = make_problem(self.problem.params, self.problem.kernels, &selected, source, RECTANGLE)
        problem.columns = rows
        cdef MinimumUpdate update = self.make_update(
            first_label, 0 if source == self.leading_rows else self.leading_rows.rows.row_count)
        return execute_problem(&problem, &update.reduction, worker)

    cdef void visit_kd_nodes(self, const double[::1] point, int tree_level, Py_ssize_t start_node) noexcept nogil:
        """Apply `workspace.tile.x`, at `point`, to the FANOUT nodes from `start_node` whose maximum it may lower."""
        cdef const TreeLevel* level = &self.kd_tree.levels[tree_level]
        cdef Py_ssize_t node_count = min(<Py_ssize_t>FANOUT, level.box_count - start_node), node, i
        cdef Py_ssize_t offset = self.tournament.level_offsets[tree_level] + start_node
        cdef uint64_t near_nodes = 0
        cdef double squared_distances[FANOUT]
        compute_squared_box_distances(self.problem.params, level, start_node, point, False,
                                      view_doubles(squared_distances, node_count))
        for i in range(node_count):  # The comparisons are unpredictable, so they are collected without branches.
            near_nodes |= <uint64_t>(squared_distances[i] <= self.tournament.nodes[offset + i].squared_radius) << i
        while near_nodes:
            node = start_node + count_trailing_zeros(near_nodes)
            near_nodes &= near_nodes - 1
            if tree_level:
                self.visit_kd_nodes(point, tree_level - 1, node * FANOUT)
            elif not self.workspace.tile.status:
                self.update_kd_leaf(node)

    cdef inline void update_kd_leaf(self, Py_ssize_t leaf) noexcept nogil:
        cdef Py_ssize_t start = leaf * TREE_BLOCK_SIZE
        cdef Py_ssize_t row_count = min(<Py_ssize_t>TREE_BLOCK_SIZE, self.leading_rows.rows.row_count - start)
        self.workspace.tile.y = get_packed_block(self.problem.params, self.problem.kernels, self.leading_rows, start,
                                                 row_count)
        update_tile_minima(&self.workspace)
        self.tournament.refresh_block(leaf)
        record_search_progress(&self.workspace, LEAF_WORK, 0)

    cdef int search_kd_tree(self, Py_ssize_t slot) noexcept nogil:
        """Search as the index does, but with each node's own maximum as the radius, which visits far fewer leaves."""
        cdef Py_ssize_t feature_count = self.problem.params.packed_feature_count
        self.workspace.tile.x = get_packed_block(self.problem.params, self.problem.kernels, self.leading_rows, slot, 1)
        self.visit_kd_nodes(view_doubles(self.kd_tree.points + slot * feature_count, feature_count),
                            self.kd_tree.level_count - 1, 0)
        record_search_progress(&self.workspace, LEAF_WORK, self.leading_rows.rows.row_count)
        return self.workspace.tile.status

    cdef int search_tree(self, Py_ssize_t slot, Worker* worker) noexcept nogil:
        """Apply the last selected row, which is in `slot`, to all rows."""
        cdef Py_ssize_t label = self.selected_count - 1, complete_count = self.leading_rows.rows.row_count
        cdef int status
        self.tree_update.label_offset = label - slot
        if slot >= complete_count:
            status = self.scan_rows(label, self.leading_rows, Range(0, complete_count), worker)
        elif self.kd_tree:
            status = self.search_kd_tree(slot)
        else:
            self.task.problem.rows = Range(slot, slot + 1)
            status = self.job.index.search(&self.job, &self.task)
            release_arena(&self.task.arena)
        if status or not self.trailing_rows:
            return status
        return self.scan_rows(label, self.trailing_rows, Range(0, self.trailing_rows.rows.row_count), worker)

    cdef inline Range get_block_slots(self, Py_ssize_t block) noexcept nogil:
        return Range(block * self.block_size, min((block + 1) * self.block_size, self.minima.shape[0]))

    cdef int update_block(self, Py_ssize_t block, Worker* worker) noexcept nogil:
        """Apply the selected rows that are pending for `block`."""
        cdef Py_ssize_t first_label = self.applied_counts[block]
        if first_label == self.selected_count:
            return 0
        self.applied_counts[block] = self.selected_count
        return self.scan_rows(first_label, self.leading_rows, self.get_block_slots(block), worker)

    cdef int update_all_blocks(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t block_count = self.applied_counts.shape[0], block
        cdef double pair_count = 0
        for block in range(block_count):
            pair_count += (self.selected_count - self.applied_counts[block]) * self.block_size
        cdef int thread_count = choose_thread_count(&self.problem, pair_count * estimate_pair_cost(&self.problem),
                                                    worker)
        if thread_count < 0:
            return RAISED
        return run_tasks(worker, run_batch_task, <void*>self, ceil_div(block_count, BLOCKS_PER_TASK), thread_count)

    # Selection

    cdef inline Winner get_winner(self) noexcept nogil:
        return self.tournament.nodes[self.tournament.nodes.shape[0] - 1]

    cdef int refresh_winner(self, Worker* worker) noexcept nogil:
        """Refresh blocks until the winner is the farthest of all rows, or no row remains."""
        cdef Py_ssize_t block
        cdef int status
        while self.get_winner().slot >= 0:
            block = self.get_winner().slot // self.block_size
            status = 0 if self.has_tree else self.update_block(block, worker)
            if status or not self.tournament.refresh_block(block):
                return status
        return 0

    cdef int select_row(self, Winner winner, Worker* worker) noexcept nogil:
        cdef Py_ssize_t label = self.selected_count
        self.indices[label] = self.slot_rows[winner.slot]
        self.data_indices[label] = get_original_index(&self.problem.x.rows, self.indices[label])
        self.minima[winner.slot], self.labels[winner.slot] = NAN, label
        self.selected_count += 1
        if self.has_tree:
            return self.search_tree(winner.slot, worker)
        return 0 if label % BATCH_SIZE else self.update_all_blocks(worker)

    cdef int select_rows(self, Worker* worker) noexcept nogil:
        self.task = make_task(&self.job.problem, &self.job.plan, self.job.reduction, worker)
        cdef int status = init_workspace(&self.workspace, &self.task) if self.kd_tree else 0
        cdef Winner winner
        while not status:
            status = self.refresh_winner(worker)
            winner = self.get_winner()
            self.radii[self.selected_count - 1] = self.radius = winner.value
            if (status or self.radius <= self.threshold or winner.slot < 0
                    or self.selected_count == self.indices.shape[0] or self.undefined_label != INT64_MAX):
                break
            status = self.select_row(winner, worker)
        release_arena(&self.task.arena)
        return status if status or self.has_tree else self.update_all_blocks(worker)
