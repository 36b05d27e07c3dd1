# Helpers for sources that compute their own values. Each row of such a source holds one integer: the index of its item
# in a matrix or a list.

from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._kernels.interface cimport PackedBlock, Tile, get_original_index
from proxim._kernels.views cimport view_double_matrix


cdef inline int64_t get_item_index(const PackedBlock* block, Py_ssize_t row) noexcept nogil:
    return (<const int64_t*>block.rows.data)[get_original_index(block.rows, block.start + row)]


cdef inline double[:, ::1] view_tile_values(const Tile* tile) noexcept nogil:
    """Return `tile.values` as a matrix, which has one row if `tile.is_paired`."""
    return view_double_matrix(tile.values, 1 if tile.is_paired else tile.x.row_count, tile.y.row_count, tile.stride)


cdef inline void convert_tile_values(Tile* tile) noexcept nogil:
    """Apply the measure's conversions to `tile.values`."""
    if not tile.params.conversion_count:
        return
    cdef double[:, ::1] values = view_tile_values(tile)
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        F64_KERNELS.apply_conversions(tile.params, &values[i, 0], values.shape[1])
