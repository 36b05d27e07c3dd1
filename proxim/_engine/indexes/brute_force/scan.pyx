"""The cache-blocked scan of all pairs, and the tile operations with which every index computes its candidates.

As in a blocked matrix product, each chunk of x is computed against each chunk of y, one tile of a few rows at a time.
A failure is stored in `workspace.tile.status`, which ends every loop.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport (
    ROW_ALIGNMENT, estimate_packing_work, get_output_index, get_packed_block, get_packed_size, get_scratch_size,
    make_source,
)
from proxim._engine.support.memory cimport (
    ALIGNMENT, align_address, allocate_bytes, round_up, view_int64s, view_neighbors,
)
from proxim._engine.support.selection cimport precedes
from proxim._engine.types cimport (
    IS_PRUNING, MIRRORED, PAIRED, RECTANGLE, SELECTS_TRIANGLE, TILE_PADDING, UNPACKED_SUM, UPPER_TRIANGLE,
    ExecutionPlan, Range, count_completed_pairs, evaluate_tile, get_length, get_tile_values, is_allowed,
    is_monotonic_in_total, select_tile_rows,
)
from proxim._kernels.interface cimport (
    FAILED, MAY_OVERFLOW, NO_MEMORY, SKIP, UNPACKED, Kernels, MeasureParams, RawRows, Tile, count_total_planes,
    get_original_index,
)

cdef enum:
    STRIDE_PADDING = 16  # It prevents a power-of-two tile stride, which would cause cache conflict misses.
    BUFFER_COUNT = 8  # the number of aligned buffers in a workspace
    GUARD_WORK_PER_PAIR = 4  # in terms
    MAX_PRESELECTED_COUNT = 1024  # the largest k for which the selection kernels estimate a first threshold

cdef double SMALLEST_SUBNORMAL = 5e-324


cdef inline char* suballocate_buffer(char** cursor, Py_ssize_t byte_count) noexcept nogil:
    """Return the address in `cursor`, and advance `cursor` by `byte_count` to the next aligned address."""
    cdef char* start = cursor[0]
    cursor[0] = align_address(start + byte_count)
    return start


cdef int init_workspace(Workspace* workspace, Task* task) noexcept nogil:
    """Initialize `workspace` for `task`, with one allocation from `task.arena`. Return 0 or NO_MEMORY."""
    cdef const Problem* problem = &task.problem
    cdef const ExecutionPlan* plan = task.plan
    cdef const MeasureParams* params = problem.params
    cdef const Kernels* kernels = problem.kernels
    cdef bint is_pruning = plan.index_traits & IS_PRUNING
    cdef bint packs_y = not problem.y.values or is_pruning  # `process_candidates` repacks its rows.
    cdef Py_ssize_t stride = round_up(plan.y_chunk_size, ROW_ALIGNMENT) + STRIDE_PADDING
    cdef Py_ssize_t x_bytes = 0 if problem.x.values else get_packed_size(params, kernels, plan.x_chunk_size)
    cdef Py_ssize_t y_bytes = get_packed_size(params, kernels, plan.y_chunk_size) if packs_y else 0
    cdef Py_ssize_t x_norm_bytes = (plan.x_chunk_size + ROW_ALIGNMENT) * kernels.item_size
    cdef Py_ssize_t y_norm_bytes = stride * kernels.item_size
    cdef Py_ssize_t scratch_bytes = get_scratch_size(params, kernels)
    cdef Py_ssize_t plane_bytes = (kernels.tile_rows * stride + TILE_PADDING) * sizeof(double)
    cdef Py_ssize_t total_bytes = plane_bytes * count_total_planes(params)
    cdef Py_ssize_t value_bytes = plane_bytes if kernels.item_size == 4 else 0  # Float64 values overwrite the totals.
    cdef char* cursor = <char*>allocate_bytes(
        &task.arena, x_bytes + x_norm_bytes + y_bytes + y_norm_bytes + scratch_bytes + total_bytes + value_bytes
        + stride * sizeof(Neighbor) + BUFFER_COUNT * ALIGNMENT)
    if not cursor:
        return NO_MEMORY
    workspace.params = params
    workspace.kernels = kernels
    workspace.task = task
    workspace.always_scans = (params.needs_scan or params.missing_policy == SKIP or problem.layout == UPPER_TRIANGLE
                              or is_pruning)
    workspace.x_buffer.values = suballocate_buffer(&cursor, x_bytes)
    workspace.x_buffer.norms = suballocate_buffer(&cursor, x_norm_bytes)
    workspace.y_buffer.values = suballocate_buffer(&cursor, y_bytes)
    workspace.y_buffer.norms = suballocate_buffer(&cursor, y_norm_bytes)
    workspace.y_chunk.row_count = 0
    workspace.min_column = 0
    workspace.scratch = suballocate_buffer(&cursor, scratch_bytes)
    cdef Tile* tile = &workspace.tile
    tile.totals = suballocate_buffer(&cursor, total_bytes)
    tile.values = <double*>(suballocate_buffer(&cursor, value_bytes) if value_bytes else tile.totals)
    workspace.neighbors = <Neighbor*>cursor
    tile.params = params
    tile.f64_kernels = F64_KERNELS
    tile.is_paired = problem.layout == PAIRED
    tile.stride = stride
    tile.scratch = workspace.scratch
    tile.destination = NULL
    tile.status = 0
    return 0


cdef inline bint should_scan(const Workspace* workspace, const PackedBlock* buffer) noexcept nogil:
    """Return whether to scan the rows packed into `buffer`, which costs a step per feature but avoids guards."""
    if workspace.always_scans:
        return True
    cdef const Problem* problem = &workspace.task.problem
    cdef const Source* other_side = problem.y if buffer == &workspace.x_buffer else problem.x
    cdef Py_ssize_t pairs_per_row = 1 if problem.layout == PAIRED else other_side.rows.row_count
    return workspace.params.packed_feature_count < GUARD_WORK_PER_PAIR * pairs_per_row


cdef PackedBlock load_chunk(Workspace* workspace, const Source* source, const PackedBlock* buffer, Py_ssize_t start,
                            Py_ssize_t row_count) noexcept nogil:
    """Return `row_count` rows of `source` from row `start`, packed into `buffer` unless `source` is packed."""
    if source.values:
        return get_packed_block(workspace.params, workspace.kernels, source, start, row_count)
    cdef PackedBlock block = PackedBlock(&source.rows, start, row_count, buffer.values, buffer.norms, 0)
    if source.evaluate:
        return block
    if workspace.task.plan.options & UNPACKED_SUM:
        block.flags = UNPACKED | MAY_OVERFLOW
        return block
    block.flags = workspace.kernels.pack_rows(workspace.params, &block, workspace.scratch,
                                              should_scan(workspace, buffer))
    if block.flags & FAILED:
        workspace.tile.status |= block.flags & FAILED
    else:
        workspace.tile.status |= record_progress(workspace.task.worker,
                                                 row_count * estimate_packing_work(workspace.params), 0)
    return block


cdef void scan_chunk_pair(Workspace* workspace) noexcept nogil:
    """Pass the pairs of `workspace.x_chunk` and `workspace.y_chunk` to the reduction, one tile at a time."""
    cdef Tile* tile = &workspace.tile
    cdef Py_ssize_t start = 0, row_count, pair_count
    cdef int64_t work_per_pair = estimate_pair_work(workspace.params)
    while start < workspace.x_chunk.row_count and not tile.status:
        row_count = workspace.x_chunk.row_count - start
        if not tile.is_paired:
            row_count = min(row_count, 1 if workspace.params.is_per_pair else workspace.kernels.tile_rows)
        select_tile_rows(workspace, start, row_count)
        tile.y = workspace.y_chunk
        workspace.task.reduction.process_tile(workspace)
        if tile.status:
            return
        start += row_count
        pair_count = row_count if tile.is_paired else row_count * workspace.y_chunk.row_count
        tile.status = record_progress(workspace.task.worker, pair_count * work_per_pair,
                                      count_completed_pairs(workspace.task, pair_count))


cdef int scan_tiles(Workspace* workspace) noexcept nogil:
    """Pass every pair of the task to its reduction, and return a status."""
    cdef const Problem* problem = &workspace.task.problem
    cdef const ExecutionPlan* plan = workspace.task.plan
    cdef Py_ssize_t row = problem.rows.start
    cdef Range columns
    while row < problem.rows.stop and not workspace.tile.status:
        workspace.x_chunk = load_chunk(workspace, problem.x, &workspace.x_buffer, row,
                                       min(plan.x_chunk_size, problem.rows.stop - row))
        columns = problem.columns
        if problem.layout != RECTANGLE:
            columns = Range(row, row + workspace.x_chunk.row_count if problem.layout == PAIRED else columns.stop)
        while columns.start < columns.stop and not workspace.tile.status:
            # If y has only one chunk, it is loaded once for all chunks of x.
            if not workspace.y_chunk.row_count or workspace.y_chunk.start != columns.start:
                workspace.y_chunk = load_chunk(workspace, problem.y, &workspace.y_buffer, columns.start,
                                               min(plan.y_chunk_size, get_length(columns)))
            scan_chunk_pair(workspace)
            columns.start += workspace.y_chunk.row_count
        row += workspace.x_chunk.row_count
    return workspace.tile.status


cdef void process_candidates(Workspace* workspace, const int64_t* candidates,
                             Py_ssize_t candidate_count) noexcept nogil:
    """Pass the pairs of `workspace.tile.x` with the `candidate_count` rows of y in `candidates` to the reduction."""
    cdef const RawRows* rows = &workspace.task.problem.y.rows
    cdef int64_t[::1] candidate_rows = view_int64s(candidates, candidate_count)
    cdef Source panel = make_source(rows[0])
    cdef int64_t row_indices[ROW_ALIGNMENT]
    cdef int64_t output_indices[ROW_ALIGNMENT]
    cdef Py_ssize_t start = 0, i
    panel.rows.row_indices = row_indices
    panel.rows.output_indices = output_indices
    while start < candidate_count and not workspace.tile.status:
        panel.rows.row_count = min(workspace.kernels.panel_rows, candidate_count - start)
        for i in range(panel.rows.row_count):
            row_indices[i] = get_original_index(rows, candidate_rows[start + i])
            output_indices[i] = get_output_index(rows, candidate_rows[start + i])
        workspace.tile.y = load_chunk(workspace, &panel, &workspace.y_buffer, 0, panel.rows.row_count)
        workspace.task.reduction.process_tile(workspace)
        start += panel.rows.row_count


cdef inline int filter_neighbors(Workspace* workspace, Py_ssize_t row, Neighbor threshold,
                                 int selected_count) noexcept nogil:
    """Compact the `selected_count` entries of `workspace.neighbors` to those that the reduction needs for `row` of x.

    Their indices change from columns of the tile to output indices. Return the number of entries that remain.
    """
    cdef const Tile* tile = &workspace.tile
    cdef const Task* task = workspace.task
    cdef Neighbor[::1] neighbors = view_neighbors(workspace.neighbors, tile.y.row_count)
    cdef int64_t excluded_index = get_output_index(tile.x.rows, row) if task.reduction.excludes_self else -1
    cdef int64_t min_column = workspace.min_column, min_index = 0, column
    cdef int kept_count = 0, i
    cdef Neighbor neighbor
    # A mirrored radius search needs each pair once, but tiles cross the diagonal. Where both sides are one source,
    # the triangle follows its order, which an index may have changed.
    if task.plan.options & MIRRORED and not task.reduction.neighbor_count:
        if tile.y.rows == tile.x.rows:
            min_column = max(min_column, row)
        elif not task.plan.index_traits & SELECTS_TRIANGLE:
            min_index = get_output_index(tile.x.rows, row)
    for i in range(selected_count):
        column = tile.y.start + neighbors[i].index
        neighbor = Neighbor(neighbors[i].value, get_output_index(tile.y.rows, column))
        neighbors[kept_count] = neighbor
        kept_count += ((neighbor.index != excluded_index) & (column >= min_column) & (neighbor.index >= min_index)
                       & precedes(neighbor, threshold) & is_allowed(task.reduction, neighbor.index))
    return kept_count


cdef void process_tile_by_threshold(Workspace* workspace) noexcept nogil:
    """Compute the tile, and pass each row's pairs that precede its threshold to the reduction's `add_candidates`."""
    cdef Tile* tile = &workspace.tile
    cdef Task* task = workspace.task
    cdef const Reduction* reduction = task.reduction
    # A mirrored top-k search reads all values of the tile afterwards, to select neighbors for its columns.
    cdef bint needs_all_values = reduction.neighbor_count and task.plan.options & MIRRORED
    cdef bint selects_by_total = reduction.sign > 0 and is_monotonic_in_total(workspace) and not needs_all_values
    cdef double[:, ::1] values = get_tile_values(workspace)
    cdef Neighbor threshold
    cdef double max_value
    cdef int row, preselected_count, selected_count
    if selects_by_total:
        workspace.kernels.accumulate_terms(tile)
    else:
        evaluate_tile(workspace)
    for row in range(tile.x.row_count):
        threshold = reduction.get_threshold(task, tile.x.start + row)
        max_value = threshold.value
        if max_value == 0 and threshold.index < tile.y.start and not tile.y.rows.output_indices:
            max_value = -SMALLEST_SUBNORMAL  # Ties go to the lower index, and 0 is the most common tied value.
        preselected_count = 0
        if reduction.neighbor_count and max_value == INFINITY and not reduction.limits.mask:
            preselected_count = min(reduction.neighbor_count + reduction.excludes_self, <int>MAX_PRESELECTED_COUNT)
        if not selects_by_total:
            selected_count = F64_KERNELS.select_values(&values[row, 0], tile.y.row_count, reduction.sign, max_value,
                                                       preselected_count, workspace.neighbors)
        elif max_value < 0:
            continue
        else:
            selected_count = workspace.kernels.select_totals(tile, row, max_value, preselected_count,
                                                             workspace.neighbors)
        if selected_count:
            selected_count = filter_neighbors(workspace, tile.x.start + row, threshold, selected_count)
            tile.status |= reduction.add_candidates(task, tile.x.start + row, workspace.neighbors, selected_count)
