from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena
from proxim._kernels.interface cimport Neighbor

cdef enum SortKey:
    BY_INDEX
    BY_VALUE  # Ties are ordered by index.

cdef struct NeighborLists:  # a matrix in CSR format
    const int64_t* indptr
    int64_t* indices
    void* values
    int item_size  # the bytes per value: 4 for float32, or 8 for float64
    Py_ssize_t row_count, column_count

cdef Neighbor* allocate_row_scratch(const NeighborLists*, Arena*) noexcept nogil
cdef void sort_row(const NeighborLists*, Py_ssize_t row, SortKey, Neighbor* scratch) noexcept nogil
cdef int sort_rows_by_value(void* neighbor_lists, Worker*) noexcept nogil
