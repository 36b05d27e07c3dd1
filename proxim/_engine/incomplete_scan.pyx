"""Compares the queries of a task with the reference rows that have missing values, which no index holds.

The index has usually sorted the queries, and has tightened their thresholds. So each block of queries lies in a small
ball, and the triangle inequality of `is_rescaled_sum` excludes the incomplete rows that are far from its center.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.indexes.brute_force.scan cimport estimate_pair_work, init_workspace, load_chunk
from proxim._engine.indexes.metric_space cimport (
    MetricSpace, bound_distance_error, compute_tile_distances, get_distance_scale, get_search_radius, init_metric_space,
    is_rescaled_sum, is_safe_distance,
)
from proxim._engine.indexes.queries cimport record_search_progress
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_output_index, get_packed_block, make_source
from proxim._engine.support.memory cimport allocate_bytes, round_up
from proxim._engine.types cimport Range, Workspace, get_length, select_tile_rows
from proxim._kernels.interface cimport (
    HAS_MISSING, NO_MEMORY, RANKS_BY_DISTANCE, RANKS_BY_METRIC, PackedBlock, get_original_index,
)
from proxim._kernels.views cimport view_double_matrix, view_doubles, view_int64s

cdef enum:
    # The filter is skipped for fewer rows or queries, as its own pairs would cost more than it can save.
    MIN_FILTERED_ROW_COUNT = 16
    MIN_FILTERED_QUERY_COUNT = 8

cdef struct IncompleteScan:
    Workspace workspace
    const Source* rows  # the incomplete rows, which are packed
    const uint8_t* is_deferred  # as in Job
    MetricSpace space
    double* scales  # from get_distance_scale, for each of `rows`; NULL if the filter does not apply
    double* distances  # from the center of the block to each row of a tile
    Source candidates  # the rows that have passed the filter, and are not yet processed

cdef struct QueryBall:  # bounds on the exact distances from the center of a block of queries
    double query_radius  # to each query
    double search_radius  # to each query, plus its own search radius


cdef void process_rows(IncompleteScan* scan, const Source* source, Range rows) noexcept nogil:
    """Pass the block's queries that are not deferred, against `rows` of `source`, to the reduction."""
    cdef Workspace* workspace = &scan.workspace
    cdef Py_ssize_t start = 0, row_count, max_row_count = 1 if scan.is_deferred else workspace.kernels.tile_rows
    cdef int64_t work_per_row = get_length(rows) * estimate_pair_work(workspace.params)
    cdef PackedBlock block = load_chunk(workspace, source, &workspace.y_buffer, rows.start, get_length(rows))
    while start < workspace.x_chunk.row_count and not workspace.tile.status:
        row_count = min(max_row_count, workspace.x_chunk.row_count - start)
        if not (scan.is_deferred and scan.is_deferred[workspace.x_chunk.start + start]):
            select_tile_rows(workspace, start, row_count)
            workspace.tile.y = block
            workspace.task.reduction.process_tile(workspace)
            record_search_progress(workspace, row_count * work_per_row, 0)
        start += row_count


cdef double[::1] compute_center_distances(IncompleteScan* scan, PackedBlock block) noexcept nogil:
    """Return the distances from the middle query of `workspace.x_chunk` to the rows of `block`."""
    cdef Workspace* workspace = &scan.workspace
    select_tile_rows(workspace, workspace.x_chunk.row_count // 2, 1)
    workspace.tile.y = block
    compute_tile_distances(workspace, &scan.space, view_double_matrix(scan.distances, 1, block.row_count, 0), 0)
    record_search_progress(workspace, block.row_count * estimate_pair_work(workspace.params), 0)
    return view_doubles(scan.distances, block.row_count)


cdef QueryBall bound_queries(IncompleteScan* scan) noexcept nogil:
    """Return the ball of `workspace.x_chunk`. Its `search_radius` is infinite if the filter does not apply."""
    cdef Workspace* workspace = &scan.workspace
    cdef const Task* task = workspace.task
    cdef QueryBall ball = QueryBall(0, -INFINITY)
    cdef double distance, threshold
    cdef Py_ssize_t i
    if (not scan.scales or workspace.x_chunk.flags & HAS_MISSING
            or workspace.x_chunk.row_count < MIN_FILTERED_QUERY_COUNT):
        return QueryBall(0, INFINITY)
    cdef const double[::1] distances = compute_center_distances(scan, workspace.x_chunk)
    for i in range(distances.shape[0]):
        if not is_safe_distance(distances[i]):
            return QueryBall(0, INFINITY)
        distance = distances[i] + bound_distance_error(&scan.space, distances[i])
        threshold = task.reduction.get_threshold(task, workspace.x_chunk.start + i).value
        ball.query_radius = max(ball.query_radius, distance)
        ball.search_radius = max(ball.search_radius, distance + get_search_radius(&scan.space, workspace.params,
                                                                                  threshold))
    return ball


cdef void flush_candidates(IncompleteScan* scan) noexcept nogil:
    if scan.candidates.rows.row_count:
        process_rows(scan, &scan.candidates, Range(0, scan.candidates.rows.row_count))
    scan.candidates.rows.row_count = 0


cdef void filter_rows(IncompleteScan* scan, QueryBall ball, Range rows) noexcept nogil:
    """Add those of the incomplete `rows` that may be within `ball` to `scan.candidates`."""
    cdef Workspace* workspace = &scan.workspace
    cdef Py_ssize_t capacity = workspace.task.plan.y_chunk_size, i
    cdef int64_t[::1] row_indices = view_int64s(scan.candidates.rows.row_indices, capacity)
    cdef int64_t[::1] output_indices = view_int64s(scan.candidates.rows.output_indices, capacity)
    cdef const double[::1] scales = view_doubles(scan.scales + rows.start, get_length(rows))
    cdef const double[::1] distances = compute_center_distances(
        scan, load_chunk(workspace, scan.rows, NULL, rows.start, get_length(rows)))
    for i in range(distances.shape[0]):
        if (distances[i] - bound_distance_error(&scan.space, distances[i]) > ball.search_radius + (scales[i] - 1)
                * ball.query_radius):
            continue
        row_indices[scan.candidates.rows.row_count] = get_original_index(&scan.rows.rows, rows.start + i)
        output_indices[scan.candidates.rows.row_count] = get_output_index(&scan.rows.rows, rows.start + i)
        scan.candidates.rows.row_count += 1
        if scan.candidates.rows.row_count == capacity:
            flush_candidates(scan)


cdef void scan_block(IncompleteScan* scan) noexcept nogil:
    """Pass the pairs of `workspace.x_chunk` that can precede their thresholds to the reduction."""
    cdef Workspace* workspace = &scan.workspace
    cdef Py_ssize_t row_count = scan.rows.rows.row_count
    cdef Py_ssize_t chunk_size = round_up(workspace.task.plan.y_chunk_size, workspace.kernels.panel_rows)
    cdef QueryBall ball = bound_queries(scan)
    cdef Range rows = Range(0, 0)
    while rows.stop < row_count and ball.search_radius >= 0 and not workspace.tile.status:
        rows = Range(rows.stop, min(rows.stop + chunk_size, row_count))
        if ball.search_radius < INFINITY:
            filter_rows(scan, ball, rows)
        else:
            process_rows(scan, scan.rows, rows)
    flush_candidates(scan)
    record_search_progress(workspace, 0, workspace.x_chunk.row_count * row_count)


cdef int init_filter(IncompleteScan* scan, Task* task) noexcept nogil:
    """Allocate the buffers of the filter, set `scan.scales`, and return a status."""
    cdef Workspace* workspace = &scan.workspace
    cdef Py_ssize_t row_count = scan.rows.rows.row_count, capacity = task.plan.y_chunk_size, i
    scan.scales = <double*>allocate_bytes(&task.arena, row_count * sizeof(double))
    scan.distances = <double*>allocate_bytes(&task.arena, workspace.tile.stride * sizeof(double))
    scan.candidates.rows.row_indices = <int64_t*>allocate_bytes(&task.arena, capacity * sizeof(int64_t))
    scan.candidates.rows.output_indices = <int64_t*>allocate_bytes(&task.arena, capacity * sizeof(int64_t))
    if task.arena.has_failed:
        return NO_MEMORY
    cdef double[::1] scales = view_doubles(scan.scales, row_count)
    cdef PackedBlock block = get_packed_block(workspace.params, workspace.kernels, scan.rows, 0, row_count)
    init_metric_space(&scan.space, workspace.params)
    for i in range(row_count):
        scales[i] = get_distance_scale(workspace, &scan.space, &block, i)
    return 0


cdef inline bint can_filter(const Task* task, const Source* incomplete_rows) noexcept nogil:
    return (task.problem.params.traits & (RANKS_BY_METRIC | RANKS_BY_DISTANCE) and is_rescaled_sum(task.problem.params)
            and not task.reduction.is_farthest and incomplete_rows.rows.row_count >= MIN_FILTERED_ROW_COUNT
            and get_length(task.problem.rows) >= MIN_FILTERED_QUERY_COUNT)


cdef int scan_incomplete_rows(Task* task, const Source* incomplete_rows, const uint8_t* is_deferred) noexcept nogil:
    """Pass the queries of `task` against `incomplete_rows` to its reduction, and return a status."""
    cdef IncompleteScan scan
    cdef Workspace* workspace = &scan.workspace
    cdef Py_ssize_t start = task.problem.rows.start, block_size = min(task.plan.x_chunk_size, <Py_ssize_t>ROW_ALIGNMENT)
    scan.rows, scan.is_deferred, scan.scales = incomplete_rows, is_deferred, NULL
    scan.candidates = make_source(incomplete_rows.rows)
    scan.candidates.rows.row_count = 0
    if init_workspace(workspace, task) or (can_filter(task, incomplete_rows) and init_filter(&scan, task)):
        return NO_MEMORY
    while start < task.problem.rows.stop and not workspace.tile.status:
        workspace.x_chunk = load_chunk(workspace, task.problem.x, &workspace.x_buffer, start,
                                       min(block_size, task.problem.rows.stop - start))
        scan_block(&scan)
        start += block_size
    return workspace.tile.status
