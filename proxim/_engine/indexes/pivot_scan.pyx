"""The distances from selected rows to a few pivots, which are rows of y. No reduction takes part.

Rows are selected by the `index` fields of an array of Neighbor. Every function returns a status.
"""

from proxim._engine.indexes.brute_force.scan cimport estimate_pair_work, init_workspace, load_chunk
from proxim._engine.indexes.metric_space cimport compute_tile_distances, init_metric_space
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport pack_source, select_rows
from proxim._engine.types cimport IS_PRUNING, RECTANGLE, make_problem, make_task, select_tile_rows
from proxim._kernels.interface cimport NO_MEMORY, get_original_index
from proxim._kernels.views cimport view_neighbors


cdef int pack_pivots(const Problem* problem, const Neighbor* rows, Py_ssize_t pivot_count, Source* pivots, Arena* arena,
                     Worker* worker) noexcept nogil:
    """Set `pivots` to `pivot_count` `rows` of `problem.y`, packed into memory from `arena`."""
    cdef const Neighbor[::1] selection = view_neighbors(rows, pivot_count)
    cdef int64_t row_indices[MAX_PIVOT_COUNT]
    cdef Py_ssize_t i
    for i in range(pivot_count):
        row_indices[i] = selection[i].index
    pivots[0] = select_rows(problem.y, row_indices, pivot_count, arena)
    if arena.has_failed:
        return NO_MEMORY
    return pack_source(problem.params, problem.kernels, pivots, arena, worker, 1)


cdef int init_pivot_scan(PivotScan* scan, const Problem* problem, const Source* source, const Source* pivots,
                         Worker* worker) noexcept nogil:
    """Initialize `scan` for rows of `source`, under the measure of `problem`."""
    init_metric_space(&scan.space, problem.params)
    scan.source = source
    scan.chunk = source[0]
    scan.chunk.values = NULL
    scan.chunk.rows.row_indices, scan.chunk.rows.output_indices = scan.row_indices, NULL
    scan.plan = ExecutionPlan(-1, IS_PRUNING, 0, 0, 1, 0, 0, 0, ROW_ALIGNMENT, MAX_PIVOT_COUNT)
    cdef Problem chunk_problem = make_problem(problem.params, problem.kernels, &scan.chunk, pivots, RECTANGLE)
    scan.task = make_task(&chunk_problem, &scan.plan, NULL, worker)
    return init_workspace(&scan.workspace, &scan.task)


cdef int scan_pivots(PivotScan* scan, const Neighbor* rows, Py_ssize_t row_count) noexcept nogil:
    """Compute the distances of `row_count` `rows`, which are at most ROW_ALIGNMENT. See `view_pivot_distances`."""
    cdef Workspace* workspace = &scan.workspace
    cdef const Source* pivots = scan.task.problem.y
    cdef const Neighbor[::1] selection = view_neighbors(rows, row_count)
    cdef Py_ssize_t tile_rows = 1 if workspace.params.is_per_pair else workspace.kernels.tile_rows, start = 0, i
    cdef int64_t tile_work = tile_rows * pivots.rows.row_count * estimate_pair_work(workspace.params)
    for i in range(row_count):
        scan.row_indices[i] = get_original_index(&scan.source.rows, selection[i].index)
    scan.chunk.rows.row_count = row_count
    workspace.x_chunk = load_chunk(workspace, &scan.chunk, &workspace.x_buffer, 0, row_count)
    workspace.tile.y = load_chunk(workspace, pivots, &workspace.y_buffer, 0, pivots.rows.row_count)
    while start < row_count and not workspace.tile.status:
        select_tile_rows(workspace, start, min(tile_rows, row_count - start))
        compute_tile_distances(workspace, &scan.space, view_pivot_distances(scan), start)
        if not workspace.tile.status:
            workspace.tile.status = record_progress(scan.task.worker, tile_work, 0)
        start += tile_rows
    return workspace.tile.status
