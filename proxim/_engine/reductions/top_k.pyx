"""The k-nearest-neighbor reduction. Each task fills a TopKBuffer, whose sorted rows are merged into the result.

Under MIRRORED, a chunk of x is compared only with itself and with later rows, so the task also collects the chunk's
rows as neighbors of those later rows. Neighbors have a total order, so the result is independent of the merge order.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint8_t
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.brute_force.scan cimport make_search_reduction, process_tile_by_threshold
from proxim._engine.parallel cimport Worker, acquire_lock, record_progress, release_lock
from proxim._engine.sources.source cimport get_output_index
from proxim._engine.support.hints cimport prefetch, unlikely
from proxim._engine.support.memory cimport (
    ALIGNMENT, align_address, allocate_bytes, get_entry, get_entry_address, set_entry,
)
from proxim._engine.support.selection cimport precedes
from proxim._engine.support.top_k_buffer cimport (
    TopKBuffer, allocate_top_k_buffer, clear_top_k_row, get_kth_neighbor, get_neighbor_at_rank, push_neighbors,
    sort_top_k_row,
)
from proxim._engine.types cimport (
    BATCHED_TOP_K, MAX_BATCHED_NEIGHBOR_COUNT, MIRRORED, PARALLEL_ON_X, PARALLEL_ON_Y, Task, Workspace, evaluate_tile,
    get_length, get_query_threshold, get_tile_values, has_threshold, is_last_tile_of_chunk,
)
from proxim._kernels.interface cimport MAXIMUM, MINIMUM, NO_MEMORY, Neighbor, Tile
from proxim._kernels.views cimport view_bytes, view_double_matrix, view_doubles, view_int64_matrix, view_neighbors

cdef enum:  # the time per neighbor, in terms, which determines how often a task polls for interrupts
    CLEAR_WORK = 64
    MERGE_WORK = 256

cdef enum:
    ROW_PREFETCH_DISTANCE = 12

cdef struct TopKTaskState:
    TopKBuffer row_neighbors
    TopKResult scratch_row  # one sorted row, before it is merged into the result
    # The following buffers are used under MIRRORED, and have one element per row of the current chunk of y.
    TopKBuffer column_neighbors
    Neighbor* column_thresholds
    double* column_extremes  # each column's best value in the current tile
    uint8_t* has_candidates


# Reading and merging rows of the TopKResult

cdef inline const TopKResult* get_result(const Task* task) noexcept nogil:
    return &(<const TopKReduction*>task.reduction).result


cdef inline int64_t[:, ::1] view_indices(const TopKResult* result) noexcept nogil:
    cdef Py_ssize_t k = result.values.column_count
    return view_int64_matrix(result.indices, result.values.row_count, k, k)


cdef inline Neighbor load_neighbor(const TopKResult* result, const int64_t[:, ::1] indices, Py_ssize_t i,
                                   Py_ssize_t rank) noexcept nogil:
    """Return the neighbor of `rank` in row `i`, with its value times the sign. `indices` is view_indices(result)."""
    if indices[i, rank] == result.sentinel_index:
        return Neighbor(INFINITY, result.sentinel_index)
    return Neighbor(result.sign * get_entry(&result.values, i, rank), indices[i, rank])


cdef inline void store_neighbor(const TopKResult* result, int64_t[:, ::1] indices, Py_ssize_t i, Py_ssize_t rank,
                                Neighbor neighbor) noexcept nogil:
    indices[i, rank] = neighbor.index
    set_entry(&result.values, i, rank, NAN if neighbor.index == result.sentinel_index else result.sign * neighbor.value)


cdef void merge_result_row(const TopKResult* total, Py_ssize_t i, const TopKResult* other, Py_ssize_t j) noexcept nogil:
    """Replace row `i` of `total` by the k best neighbors of that row and row `j` of `other`.

    A first pass counts the neighbors that each row contributes, so that the second can merge backward, in place.
    """
    cdef int64_t[:, ::1] total_indices = view_indices(total), other_indices = view_indices(other)
    cdef Py_ssize_t total_count = 0, other_count = 0
    cdef Neighbor neighbor
    while total_count + other_count < total.values.column_count:
        neighbor = load_neighbor(other, other_indices, j, other_count)
        if precedes(neighbor, load_neighbor(total, total_indices, i, total_count)):
            other_count += 1
        else:
            total_count += 1
    while other_count:
        neighbor = load_neighbor(other, other_indices, j, other_count - 1)
        if total_count and precedes(neighbor, load_neighbor(total, total_indices, i, total_count - 1)):
            total_count -= 1
            neighbor = load_neighbor(total, total_indices, i, total_count)
        else:
            other_count -= 1
        store_neighbor(total, total_indices, i, total_count + other_count, neighbor)


cdef inline void store_buffer_row(const TopKResult* result, Py_ssize_t i, const TopKBuffer* buffer,
                                  Py_ssize_t row) noexcept nogil:
    """Sort `row` of `buffer`, and overwrite row `i` of `result` with it."""
    cdef int64_t[:, ::1] indices = view_indices(result)
    cdef Py_ssize_t rank
    sort_top_k_row(buffer, row)
    for rank in range(buffer.neighbor_count):
        store_neighbor(result, indices, i, rank, get_neighbor_at_rank(buffer, row, rank))


cdef void merge_buffer_row(const Task* task, Py_ssize_t i, const TopKBuffer* buffer, Py_ssize_t row) noexcept nogil:
    """Sort `row` of `buffer`, and merge it into row `i` of the result. The caller holds the lock."""
    cdef const TopKResult* scratch_row = &(<TopKTaskState*>task.state).scratch_row
    store_buffer_row(scratch_row, 0, buffer, row)
    merge_result_row(get_result(task), i, scratch_row, 0)


cdef int clear_result(const TopKResult* result, Worker* worker) noexcept nogil:
    cdef int64_t[:, ::1] indices = view_indices(result)
    cdef Py_ssize_t i, rank
    cdef int status
    for i in range(indices.shape[0]):
        for rank in range(indices.shape[1]):
            store_neighbor(result, indices, i, rank, Neighbor(INFINITY, result.sentinel_index))
        status = record_progress(worker, CLEAR_WORK * indices.shape[1], 0)
        if status:
            return status
    return 0


# Selection under BATCHED_TOP_K

cdef void process_batched_tile(Workspace* workspace) noexcept nogil:
    """Select the top k of a tile that spans all of y, with one row per SIMD lane, and store them in the result."""
    cdef const TopKResult* result = get_result(workspace.task)
    cdef const Tile* tile = &workspace.tile
    cdef Py_ssize_t lane_count = F64_KERNELS.lane_count, k = result.values.column_count
    cdef Py_ssize_t column_count = tile.y.row_count, row, lane, rank, j
    cdef double sign = result.sign
    cdef char[2 * MAX_BATCHED_NEIGHBOR_COUNT * ALIGNMENT + ALIGNMENT] batch_memory
    # The first k rows hold the values, and the next k rows the indices.
    cdef double[:, ::1] batch = view_double_matrix(<double*>align_address(batch_memory), 2 * k, lane_count, lane_count)
    cdef double[:, ::1] values = get_tile_values(workspace)
    cdef int64_t[:, ::1] indices = view_indices(result)
    cdef Neighbor neighbor
    evaluate_tile(workspace)
    if workspace.task.reduction.excludes_self:
        for row in range(tile.x.row_count):
            values[row, tile.x.start + row] = NAN
    for row in range(tile.x.row_count):
        lane = row & (lane_count - 1)
        if lane == 0:
            F64_KERNELS.select_top_k_batch(&values[row, 0], tile.stride, column_count, sign, k, &batch[0, 0])
        j = 0
        for rank in range(k):
            neighbor = Neighbor(batch[rank, lane], <int64_t>batch[k + rank, lane])
            if neighbor.value == INFINITY:  # The kernel does not rank infinite values, so find the next one.
                while j < column_count and sign * values[row, j] != INFINITY:
                    j += 1
                neighbor.index = j if j < column_count else result.sentinel_index
                j += 1
            store_neighbor(result, indices, tile.x.start + row, rank, neighbor)


# Collection of column neighbors under MIRRORED

cdef int start_mirrored_task(Task* task, TopKTaskState* state) noexcept nogil:
    cdef TopKReduction* top_k = <TopKReduction*>task.reduction
    cdef Py_ssize_t column_count = task.plan.y_chunk_size
    state.column_neighbors = allocate_top_k_buffer(&task.arena, column_count, top_k.reduction.neighbor_count,
                                                   top_k.result.sentinel_index)
    state.column_thresholds = <Neighbor*>allocate_bytes(&task.arena, column_count * sizeof(Neighbor))
    state.column_extremes = <double*>allocate_bytes(&task.arena, column_count * sizeof(double))
    state.has_candidates = <uint8_t*>allocate_bytes(&task.arena, column_count)
    if task.arena.has_failed:
        return NO_MEMORY
    cdef int status = 0
    acquire_lock(task.worker)
    if not top_k.is_initialized:
        status = clear_result(&top_k.result, task.worker)
        top_k.is_initialized = not status
    release_lock(task.worker)
    return status


cdef void load_column_thresholds(const Workspace* workspace, TopKTaskState* state,
                                 Py_ssize_t column_start) noexcept nogil:
    """Copy from the result the k-th neighbor of each row of the chunk of y, from `column_start` on."""
    cdef const TopKResult* result = get_result(workspace.task)
    cdef const int64_t[:, ::1] indices = view_indices(result)
    cdef Neighbor[::1] thresholds = view_neighbors(state.column_thresholds, workspace.y_chunk.row_count)
    cdef Py_ssize_t j
    memset(state.has_candidates, False, workspace.y_chunk.row_count)
    acquire_lock(workspace.task.worker)
    for j in range(column_start, workspace.y_chunk.row_count):
        thresholds[j] = load_neighbor(result, indices, workspace.y_chunk.start + j, indices.shape[1] - 1)
    release_lock(workspace.task.worker)


cdef void collect_column_neighbors(Workspace* workspace, TopKTaskState* state, Py_ssize_t column_start) noexcept nogil:
    """Add the tile's rows as candidates to each of its columns from `column_start` on."""
    cdef const Tile* tile = &workspace.tile
    cdef Py_ssize_t column_count = tile.y.row_count, row_start = tile.x.start, row, j
    cdef const double[:, ::1] values = get_tile_values(workspace)
    cdef const double[::1] extremes = view_doubles(state.column_extremes, column_count)
    cdef uint8_t[::1] has_candidates = view_bytes(state.has_candidates, column_count)
    cdef Neighbor[::1] thresholds = view_neighbors(state.column_thresholds, column_count)
    cdef Neighbor[::1] candidates = view_neighbors(workspace.neighbors, tile.stride)
    cdef double sign = workspace.task.reduction.sign
    cdef Neighbor kth_neighbor
    cdef int candidate_count
    memset(state.column_extremes, 255, column_count * sizeof(double))  # An all-ones double is NaN.
    F64_KERNELS.aggregate_columns(tile.values, tile.stride, tile.x.row_count, column_count, MINIMUM if sign > 0
                                  else MAXIMUM, state.column_extremes)
    for j in range(column_start, column_count):
        if (unlikely(sign * extremes[j] <= thresholds[j].value) and precedes(Neighbor(sign * extremes[j], row_start),
                                                                             thresholds[j])):
            candidate_count = 0
            for row in range(tile.x.row_count):
                candidates[candidate_count] = Neighbor(sign * values[row, j], row_start + row)
                candidate_count += precedes(candidates[candidate_count], thresholds[j])
            push_neighbors(&state.column_neighbors, j, workspace.neighbors, candidate_count)
            has_candidates[j] = True
            kth_neighbor = get_kth_neighbor(&state.column_neighbors, j)
            if precedes(kth_neighbor, thresholds[j]):
                thresholds[j] = kth_neighbor


cdef void flush_column_neighbors(const Workspace* workspace, TopKTaskState* state) noexcept nogil:
    """Merge `state.column_neighbors` into the result, and clear them for the next chunk of y."""
    cdef const uint8_t[::1] has_candidates = view_bytes(state.has_candidates, workspace.y_chunk.row_count)
    cdef Py_ssize_t j
    acquire_lock(workspace.task.worker)
    for j in range(has_candidates.shape[0]):
        if has_candidates[j]:
            merge_buffer_row(workspace.task, workspace.y_chunk.start + j, &state.column_neighbors, j)
            clear_top_k_row(&state.column_neighbors, j, state.scratch_row.sentinel_index)
    release_lock(workspace.task.worker)


cdef void process_mirrored_tile(Workspace* workspace) noexcept nogil:
    cdef TopKTaskState* state = <TopKTaskState*>workspace.task.state
    # Pairs within the chunk of x are computed in both orders, so only the columns after that chunk are mirrored.
    cdef Py_ssize_t x_chunk_stop = workspace.x_chunk.start + workspace.x_chunk.row_count
    cdef Py_ssize_t column_start = max(0, x_chunk_stop - workspace.y_chunk.start)
    process_tile_by_threshold(workspace)
    if column_start >= workspace.y_chunk.row_count or workspace.tile.status:
        return
    if workspace.tile.x.start == workspace.x_chunk.start:
        load_column_thresholds(workspace, state, column_start)
    collect_column_neighbors(workspace, state, column_start)
    if is_last_tile_of_chunk(workspace):
        flush_column_neighbors(workspace, state)


# The hooks of the Reduction interface

cdef int start_task(Task* task) noexcept nogil:
    if task.plan.options & BATCHED_TOP_K:
        return 0
    cdef const TopKResult* result = get_result(task)
    cdef Py_ssize_t k = result.values.column_count
    cdef TopKTaskState* state = <TopKTaskState*>allocate_bytes(
        &task.arena, sizeof(TopKTaskState) + k * (sizeof(double) + sizeof(int64_t)))
    if not state:
        return NO_MEMORY
    task.state = state
    state.row_neighbors = allocate_top_k_buffer(&task.arena, get_length(task.problem.rows), k, result.sentinel_index)
    cdef Matrix scratch_values = Matrix(<char*>(state + 1), 1, k, 0, sizeof(double), sizeof(double))
    state.scratch_row = TopKResult(scratch_values, <int64_t*>(state + 1) + k, result.sentinel_index, result.sign)
    if task.arena.has_failed:
        return NO_MEMORY
    return start_mirrored_task(task, state) if task.plan.options & MIRRORED else 0


cdef Neighbor get_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    cdef Neighbor kth = get_kth_neighbor(&(<TopKTaskState*>task.state).row_neighbors, row - task.problem.rows.start)
    if unlikely(has_threshold(&task.reduction.limits)) and precedes(get_query_threshold(task, row), kth):
        return get_query_threshold(task, row)
    return kth


cdef int add_candidates(Task* task, Py_ssize_t row, const Neighbor* candidates, int candidate_count) noexcept nogil:
    cdef const TopKTaskState* state = <const TopKTaskState*>task.state
    push_neighbors(&state.row_neighbors, row - task.problem.rows.start, candidates, candidate_count)
    return 0


cdef void process_tile(Workspace* workspace) noexcept nogil:
    if workspace.task.plan.options & BATCHED_TOP_K:
        process_batched_tile(workspace)
    elif workspace.task.plan.options & MIRRORED:
        process_mirrored_tile(workspace)
    else:
        process_tile_by_threshold(workspace)


cdef inline void prefetch_result_row(const TopKResult* result, Py_ssize_t i) noexcept nogil:
    """Prefetch both ends of row `i`. An index may have sorted the queries, so their rows are scattered."""
    cdef const int64_t[:, ::1] indices = view_indices(result)
    prefetch(&indices[i, 0])
    prefetch(&indices[i, indices.shape[1] - 1])
    prefetch(get_entry_address(&result.values, i, 0))
    prefetch(get_entry_address(&result.values, i, indices.shape[1] - 1))


cdef int merge_task(Task* task) noexcept nogil:
    if not task.state:  # BATCHED_TOP_K has stored the result already.
        return 0
    cdef const TopKBuffer* buffer = &(<const TopKTaskState*>task.state).row_neighbors
    cdef bint can_overwrite = task.is_first and not task.plan.options & MIRRORED
    cdef Py_ssize_t row, i
    cdef int status
    for row in range(buffer.row_count):
        i = task.problem.rows.start + min(row + ROW_PREFETCH_DISTANCE, buffer.row_count - 1)
        prefetch_result_row(get_result(task), get_output_index(&task.problem.x.rows, i))
        i = get_output_index(&task.problem.x.rows, task.problem.rows.start + row)
        if can_overwrite:
            store_buffer_row(get_result(task), i, buffer, row)
        else:
            acquire_lock(task.worker)
            merge_buffer_row(task, i, buffer, row)
            release_lock(task.worker)
        status = record_progress(task.worker, MERGE_WORK * buffer.neighbor_count, 0)
        if status:
            return status
    return 0


cdef TopKReduction make_top_k_reduction(const Problem* problem, Matrix values, int64_t* indices,
                                        bint excludes_self) noexcept nogil:
    """Return the reduction that fills `values` and `indices`, both of shape (row count of x, k)."""
    cdef Reduction reduction = make_search_reduction(problem, get_threshold, add_candidates, excludes_self)
    reduction.start_task = start_task
    reduction.process_tile = process_tile
    reduction.merge_task = merge_task
    reduction.neighbor_count = values.column_count
    reduction.options = PARALLEL_ON_X | PARALLEL_ON_Y | BATCHED_TOP_K
    if not problem.x.rows.output_indices:
        reduction.options |= MIRRORED
    return TopKReduction(reduction, TopKResult(values, indices, problem.y.rows.row_count, reduction.sign), False)
