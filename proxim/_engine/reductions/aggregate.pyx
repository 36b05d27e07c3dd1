"""The segmented reduction of each row's values: a mean, an extreme or a count per segment of columns.

Each task accumulates private states, which are merged in a fixed order, so sums do not depend on the thread count.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.brute_force.scan cimport process_tile_by_threshold
from proxim._engine.parallel cimport acquire_lock, release_lock
from proxim._engine.sources.source cimport get_output_index
from proxim._engine.support.memory cimport allocate_bytes
from proxim._engine.types cimport (
    IS_BRUTE_FORCE, PARALLEL_ON_X, PARALLEL_ON_Y, TILE_PADDING, Task, evaluate_tile, get_length, get_tile_values,
    is_last_tile_of_chunk, is_monotonic_in_total, make_reduction,
)
from proxim._kernels.interface cimport NO_MEMORY, ROOT, SPARSE, Neighbor, Tile, merge_aggregate
from proxim._kernels.views cimport view_aggregate_matrix, view_neighbors

cdef enum:
    MIN_MEAN_SEGMENT_LENGTH = 16  # from this length on, it is faster to postprocess only each segment's extreme total

cdef int64_t[2] SINGLE_SEGMENT_OFFSETS = [0, 1LL << 62]

cdef struct AggregateTaskState:
    AggregateState* states  # indexed by [row of the task][segment that overlaps the task's columns]
    Py_ssize_t segment_start, segment_count
    double* chunk_extremes  # the extreme of each column of the current chunks, or NULL


cdef Segments make_single_segment() noexcept nogil:
    """Return one segment that contains every index."""
    return Segments(&SINGLE_SEGMENT_OFFSETS[0], 1)


cdef Segments make_segments(const int64_t[::1] offsets) noexcept:
    """Return the segments between `offsets`, or a single segment if `offsets` is None."""
    return make_single_segment() if offsets is None else Segments(&offsets[0], offsets.shape[0] - 1)


cdef inline AggregateState[:, ::1] view_task_states(const Task* task) noexcept nogil:
    cdef const AggregateTaskState* state = <const AggregateTaskState*>task.state
    return view_aggregate_matrix(state.states, get_length(task.problem.rows), state.segment_count, state.segment_count)


cdef inline AggregateState* get_row_state(const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the state of `row` in a reduction with a single segment."""
    return (<const AggregateTaskState*>task.state).states + (row - task.problem.rows.start)


cdef int start_task(Task* task) noexcept nogil:
    cdef const AggregateReduction* aggregate = <const AggregateReduction*>task.reduction
    cdef const int64_t[::1] offsets = view_offsets(aggregate.segments)
    cdef Py_ssize_t segment_start = find_segment(offsets, task.problem.columns.start)
    cdef Py_ssize_t segment_count = find_segment(offsets, task.problem.columns.stop - 1) + 1 - segment_start
    cdef Py_ssize_t row_count = get_length(task.problem.rows), i, segment
    cdef AggregateTaskState* state = <AggregateTaskState*>allocate_bytes(
        &task.arena, sizeof(AggregateTaskState) + row_count * segment_count * sizeof(AggregateState))
    if not state:
        return NO_MEMORY
    state[0] = AggregateTaskState(<AggregateState*>(state + 1), segment_start, segment_count, NULL)
    task.state = state
    cdef AggregateState[:, ::1] states = view_task_states(task)
    cdef AggregateState empty_state = make_empty_state(aggregate.aggregation)
    for i in range(row_count):
        for segment in range(segment_count):
            states[i, segment] = empty_state
    if aggregate.column_extremes:
        state.chunk_extremes = <double*>allocate_bytes(&task.arena, (task.plan.y_chunk_size + TILE_PADDING)
                                                       * sizeof(double))
    return NO_MEMORY if task.arena.has_failed else 0


cdef void update_column_extremes(Workspace* workspace, const AggregateReduction* aggregate,
                                 double* chunk_extremes) noexcept nogil:
    """Add the tile to `chunk_extremes`, and merge those into the shared result once per chunk of x, under the lock."""
    cdef const Tile* tile = &workspace.tile
    if tile.x.start == workspace.x_chunk.start:
        memset(chunk_extremes, 255, tile.y.row_count * sizeof(double))  # An all-ones double is NaN.
    F64_KERNELS.aggregate_columns(tile.values, tile.stride, tile.x.row_count, tile.y.row_count, aggregate.aggregation,
                                  chunk_extremes)
    if is_last_tile_of_chunk(workspace):
        acquire_lock(workspace.task.worker)
        F64_KERNELS.aggregate_columns(chunk_extremes, 0, 1, tile.y.row_count, aggregate.aggregation,
                                      aggregate.column_extremes + tile.y.start)
        release_lock(workspace.task.worker)


cdef inline bint can_aggregate_totals(const Workspace* workspace, const AggregateReduction* aggregate) noexcept nogil:
    """Return whether to select each extreme among the totals, before postprocessing.

    ROOT is excluded, because pow() may reorder totals that differ in their last bits.
    """
    return (is_extreme(aggregate.aggregation) and not aggregate.column_extremes
            and not aggregate.reduction.excludes_self and MIN_MEAN_SEGMENT_LENGTH
            * aggregate.segments.segment_count <= workspace.tile.y.rows.row_count
            and workspace.params.postprocess != ROOT and is_monotonic_in_total(workspace))


cdef inline void mask_self_pairs(const Tile* tile, double[:, ::1] values) noexcept nogil:
    """Set the value of each row with itself to NaN."""
    cdef Py_ssize_t i, j
    for i in range(tile.x.row_count):
        j = get_output_index(tile.x.rows, tile.x.start + i) - tile.y.start
        if 0 <= j < tile.y.row_count:
            values[i, j] = NAN


cdef void aggregate_tile(Workspace* workspace) noexcept nogil:
    """Add the tile to the task's states. For AVERAGE, the tile holds its final values afterward."""
    cdef const Task* task = workspace.task
    cdef const AggregateReduction* aggregate = <const AggregateReduction*>task.reduction
    if aggregate.reduction.get_threshold and not task.plan.index_traits & IS_BRUTE_FORCE:
        process_tile_by_threshold(workspace)
        return
    cdef const AggregateTaskState* state = <const AggregateTaskState*>task.state
    cdef Tile* tile = &workspace.tile
    cdef double[:, ::1] values = get_tile_values(workspace)
    cdef bint uses_totals = can_aggregate_totals(workspace, aggregate)
    if uses_totals:
        workspace.kernels.accumulate_terms(tile)
    else:
        evaluate_tile(workspace)
    if aggregate.reduction.excludes_self:
        mask_self_pairs(tile, values)

    cdef const int64_t[::1] offsets = view_offsets(aggregate.segments)
    cdef AggregateState[:, ::1] states = view_task_states(task)
    cdef Py_ssize_t segment = find_segment(offsets, tile.y.start), column_start, column_count
    cdef AggregateState* tile_states
    while segment < aggregate.segments.segment_count and offsets[segment] < tile.y.start + tile.y.row_count:
        column_start = max(0, offsets[segment] - tile.y.start)
        column_count = min(tile.y.row_count, offsets[segment + 1] - tile.y.start) - column_start
        tile_states = &states[tile.x.start - task.problem.rows.start, segment - state.segment_start]
        if uses_totals:
            workspace.kernels.aggregate_totals(tile, column_start, column_count, aggregate.aggregation, tile_states,
                                               state.segment_count)
        else:
            F64_KERNELS.aggregate_rows(&values[0, column_start], tile.stride, tile.x.row_count, column_count,
                                       aggregate.aggregation, aggregate.threshold, aggregate.weights + tile.y.start
                                       + column_start if aggregate.weights else NULL, tile_states, state.segment_count)
        segment += 1
    if aggregate.column_extremes:
        update_column_extremes(workspace, aggregate, state.chunk_extremes)


cdef Neighbor get_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the best value of `row` so far, or -INFINITY once that value has reached `aggregate.threshold`."""
    cdef const AggregateReduction* aggregate = <const AggregateReduction*>task.reduction
    cdef const AggregateState* state = get_row_state(task, row)
    if not state.defined_count:
        return Neighbor(INFINITY, 1LL << 62)
    cdef double best_value = aggregate.reduction.sign * state.result
    return Neighbor(-INFINITY if best_value <= aggregate.reduction.sign * aggregate.threshold else best_value, -1)


cdef int add_candidates(Task* task, Py_ssize_t row, const Neighbor* candidate_data, int candidate_count) noexcept nogil:
    cdef const AggregateReduction* aggregate = <const AggregateReduction*>task.reduction
    cdef const Neighbor[::1] candidates = view_neighbors(candidate_data, candidate_count)
    cdef AggregateState* state = get_row_state(task, row)
    cdef double sign = aggregate.reduction.sign
    cdef int n
    for n in range(candidate_count):
        merge_aggregate(aggregate.aggregation, state, AggregateState(sign * candidates[n].value, 1, 0))
    return 0


cdef int merge_task(Task* task) noexcept nogil:
    cdef const AggregateReduction* aggregate = <const AggregateReduction*>task.reduction
    cdef Py_ssize_t segment_start = (<const AggregateTaskState*>task.state).segment_start
    cdef Py_ssize_t segment_count = aggregate.segments.segment_count, i, output_row, segment
    cdef AggregateState[:, ::1] states = view_aggregate_matrix(aggregate.states, aggregate.row_count, segment_count,
                                                               segment_count)
    cdef AggregateState[:, ::1] task_states = view_task_states(task)
    for i in range(task_states.shape[0]):
        output_row = get_output_index(&task.problem.x.rows, task.problem.rows.start + i) - aggregate.row_start
        for segment in range(task_states.shape[1]):
            merge_aggregate(aggregate.aggregation, &states[output_row, segment_start + segment],
                            task_states[i, segment])
    return 0


cdef AggregateReduction make_aggregate_reduction(const Problem* problem, Aggregation aggregation,
                                                 AggregateState* states, Segments segments, double threshold,
                                                 bint excludes_self) noexcept nogil:
    """Return the reduction that adds the values of `problem` to `states`.

    The extreme of a single segment is a search for the nearest or the farthest row, which can use an index.
    """
    cdef Reduction reduction = make_reduction(aggregate_tile, PARALLEL_ON_X | PARALLEL_ON_Y)
    reduction.start_task = start_task
    reduction.merge_task = merge_task
    reduction.excludes_self = excludes_self
    reduction.depends_on_partition = True
    cdef bint is_farthest = is_extreme(aggregation) and not selects_nearest(problem.params, aggregation)
    cdef bint is_sparse = problem.x.rows.storage == SPARSE or problem.y.rows.storage == SPARSE
    if segments.segment_count == 1 and is_extreme(aggregation) and not (is_farthest and is_sparse):
        reduction.get_threshold = get_threshold
        reduction.add_candidates = add_candidates
        reduction.sign = 1 if aggregation == MINIMUM else -1
        reduction.neighbor_count = 1
        reduction.is_farthest = is_farthest
    return AggregateReduction(reduction, aggregation, states, problem.rows.start, get_length(problem.rows), segments,
                              threshold, NULL, NULL)
