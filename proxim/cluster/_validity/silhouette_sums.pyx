"""A reduction that sums both the rows and the columns of each tile, so that a symmetric job needs half its pairs."""

from libc.stdint cimport int64_t

from proxim._engine.executor cimport bind_problem, execute_without_gil
from proxim._engine.reductions.aggregate cimport (
    AggregateReduction, aggregate_tile, make_aggregate_reduction, make_segments,
)
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.types cimport PARALLEL_ON_Y, RECTANGLE, Problem, Workspace, get_tile_values
from proxim._kernels.interface cimport AVERAGE, AggregateState, Tile
from proxim._kernels.views cimport view_double_matrix, view_int64s

cdef struct RowColumnSumReduction:
    AggregateReduction row_sums
    double* column_sums  # [group of rows][column - column_start]
    const int64_t* row_groups
    Py_ssize_t group_count, column_start
    double scale


cdef void sum_tile_rows_and_columns(Workspace* workspace) noexcept nogil:
    cdef const RowColumnSumReduction* sums = <const RowColumnSumReduction*>workspace.task.reduction
    cdef const Tile* tile = &workspace.tile
    cdef Py_ssize_t row = 0, j, group, column_count = tile.y.rows.row_count - sums.column_start
    cdef Py_ssize_t row_offset = tile.x.start - sums.row_sums.row_start
    cdef Py_ssize_t column_offset = tile.y.start - sums.column_start
    cdef const int64_t[::1] row_groups = view_int64s(sums.row_groups, sums.row_sums.row_count)
    cdef double[:, ::1] column_sums = view_double_matrix(sums.column_sums, sums.group_count, column_count, column_count)
    cdef double[:, ::1] values = get_tile_values(workspace)
    cdef const double* weights = sums.row_sums.weights
    cdef double scale, next_scale
    aggregate_tile(workspace)  # It also writes the postprocessed values to the tile.
    while row < tile.x.row_count:
        group = row_groups[row_offset + row]
        scale = sums.scale * (weights[tile.x.start + row] if weights else 1)
        if row + 1 < tile.x.row_count and row_groups[row_offset + row + 1] == group:
            next_scale = sums.scale * (weights[tile.x.start + row + 1] if weights else 1)
            for j in range(max(0, -column_offset), values.shape[1]):
                column_sums[group, column_offset + j] += values[row, j] * scale + values[row + 1, j] * next_scale
            row += 2
        else:
            for j in range(max(0, -column_offset), values.shape[1]):
                column_sums[group, column_offset + j] += values[row, j] * scale
            row += 1


def sum_rows_and_columns(EncodedDataset x not None, scheduler, rows, const int64_t[::1] group_offsets not None,
                         double[:, :, ::1] states not None, const int64_t[::1] row_groups not None,
                         double[:, ::1] column_sums not None, double scale, const double[::1] weights):
    """Compare the range `rows` of `x` with all rows from `rows.start` on.

    `states` receives each row's sum over each segment of `group_offsets`. For the columns from `rows.stop` on, row i of
    the range also adds `scale` * value to column_sums[row_groups[i]]. `weights` is None, or has a factor in (0, 1]
    for the terms of each row of `x`.
    """
    cdef Problem problem = bind_problem(x, x, RECTANGLE, rows, range(rows.start, len(x)))
    cdef double* column_sums_data = NULL
    if column_sums.shape[1]:
        column_sums_data = &column_sums[0, 0]
    cdef AggregateReduction row_sums = make_aggregate_reduction(
        &problem, AVERAGE, <AggregateState*>&states[0, 0, 0], make_segments(group_offsets), 0, True)
    row_sums.weights = NULL if weights is None else &weights[0]
    cdef RowColumnSumReduction sums = RowColumnSumReduction(
        row_sums, column_sums_data, &row_groups[0], column_sums.shape[0], rows.stop, scale)
    sums.row_sums.reduction.process_tile = sum_tile_rows_and_columns
    sums.row_sums.reduction.options = PARALLEL_ON_Y  # Two tasks with different rows would add to the same columns.
    execute_without_gil(&problem, &sums.row_sums.reduction, scheduler)
