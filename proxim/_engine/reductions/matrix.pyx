"""The reduction that stores every value: in a dense matrix, a condensed matrix, or one row for paired rows."""

from proxim._engine.cpu cimport F32_KERNELS, F64_KERNELS
from proxim._engine.support.memory cimport get_condensed_index, get_region_address
from proxim._engine.types cimport (
    MIRRORED, PARALLEL_ON_X, PARALLEL_ON_Y, TRANSPOSED, UPPER_TRIANGLE, Workspace, evaluate_tile, get_tile_values,
    has_external_values, is_last_tile_of_chunk, make_reduction,
)
from proxim._kernels.interface cimport Kernels, PackedBlock, Tile


cdef void mirror_chunk(const Matrix* out, const PackedBlock* x_chunk, const PackedBlock* y_chunk) noexcept nogil:
    """Copy the values of `x_chunk` against the later rows in `y_chunk` to the lower triangle of `out`."""
    cdef Py_ssize_t column_start = max(y_chunk.start, x_chunk.start + x_chunk.row_count)
    cdef Py_ssize_t column_count = y_chunk.start + y_chunk.row_count - column_start
    if column_count <= 0:
        return
    cdef const Kernels* kernels = F64_KERNELS if out.item_size == 8 else F32_KERNELS
    cdef Py_ssize_t stride = out.row_stride // out.item_size
    cdef char* source = get_region_address(out, x_chunk.start, column_start, x_chunk.row_count, column_count)
    cdef char* target = get_region_address(out, column_start, x_chunk.start, column_count, x_chunk.row_count)
    kernels.transpose_matrix(source, stride, target, stride, x_chunk.row_count, column_count)


cdef inline void store_tile_row(const double[:, ::1] values, Py_ssize_t row, Py_ssize_t column_start, const Matrix* out,
                                Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Copy values[row, column_start:] to out[i, j:], in the precision of `out`."""
    cdef Py_ssize_t value_count = values.shape[1] - column_start
    if value_count > 0:
        F64_KERNELS.store_values(&values[row, column_start], value_count, get_region_address(out, i, j, 1, value_count),
                                 out.column_stride, out.item_size)


cdef void store_condensed_tile(Workspace* workspace) noexcept nogil:
    cdef const MatrixReduction* matrix = <const MatrixReduction*>workspace.task.reduction
    cdef const Tile* tile = &workspace.tile
    cdef Py_ssize_t row, i, column_start, condensed_index
    evaluate_tile(workspace)
    cdef const double[:, ::1] values = get_tile_values(workspace)
    for row in range(tile.x.row_count):
        i = tile.x.start + row
        column_start = max(0, i + 1 - tile.y.start)
        condensed_index = get_condensed_index(tile.y.rows.row_count, i, tile.y.start + column_start)
        store_tile_row(values, row, column_start, &matrix.out, 0, condensed_index)


cdef inline bint can_write_directly(const Workspace* workspace, const Matrix* out) noexcept nogil:
    """Return whether the kernels' output needs no conversion before it is stored in `out`."""
    return (out.column_stride == out.item_size == workspace.kernels.item_size and not has_external_values(workspace)
            and not workspace.params.conversion_count and not (workspace.params.has_f32_result and out.item_size == 8))


cdef void store_tile(Workspace* workspace) noexcept nogil:
    cdef const MatrixReduction* matrix = <const MatrixReduction*>workspace.task.reduction
    cdef Tile* tile = &workspace.tile
    cdef Matrix out = matrix.out
    cdef int options = workspace.task.plan.options
    if options & TRANSPOSED:
        out = Matrix(out.data, out.column_count, out.row_count, out.column_stride, out.row_stride, out.item_size)
    cdef Py_ssize_t i = 0 if tile.is_paired else tile.x.start - matrix.row_start
    cdef Py_ssize_t j = tile.y.start - matrix.column_start, row
    cdef const double[:, ::1] values = get_tile_values(workspace)
    if out.column_stride == out.item_size:
        tile.destination = get_region_address(&out, i, j, values.shape[0], values.shape[1])
        tile.destination_stride = out.row_stride
        tile.destination_size = out.item_size
    if can_write_directly(workspace, &out):
        workspace.kernels.compute_tile(tile, tile.destination, out.row_stride // out.item_size)
    else:
        evaluate_tile(workspace)
        for row in range(values.shape[0]):
            store_tile_row(values, row, 0, &out, i + row, j)
    if options & MIRRORED and is_last_tile_of_chunk(workspace):
        mirror_chunk(&out, &workspace.x_chunk, &workspace.y_chunk)


cdef MatrixReduction make_matrix_reduction(const Problem* problem, Matrix out) noexcept nogil:
    """Return the reduction that stores the values of `problem` in `out`."""
    cdef bint has_contiguous_rows = out.column_stride == out.item_size
    cdef int symmetry_option = MIRRORED if has_contiguous_rows and problem.x == problem.y else TRANSPOSED
    cdef Reduction reduction = make_reduction(store_condensed_tile if problem.layout == UPPER_TRIANGLE else store_tile,
                                              PARALLEL_ON_X | PARALLEL_ON_Y | symmetry_option)
    reduction.prefers_transposed = not has_contiguous_rows and out.row_stride == out.item_size
    return MatrixReduction(reduction, out, problem.rows.start, problem.columns.start)
