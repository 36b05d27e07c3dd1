"""Sorts the rows of a CSR matrix in place.

By value, it uses quicksort. By index, it uses a comparison counting sort in SIMD for short rows, and a
least-significant-digit radix sort for long ones.
"""

from cython cimport floating
from libc.stdint cimport INT32_MAX, uint32_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, release_arena
from proxim._engine.support.selection cimport sort_neighbors
from proxim._kernels.interface cimport MAX_COUNTING_SORT_SIZE, NO_MEMORY
from proxim._kernels.views cimport view_doubles, view_floats, view_int64s, view_neighbors

cdef enum:
    MAX_DIGIT_BITS = 11
    MAX_COUNTING_SORT_VECTORS = 16  # the longest row for the counting sort, in SIMD vectors
    MAX_UNCHECKED_LENGTH = 16  # Sorting a row of this length is faster than first checking whether it is sorted.
    SORT_WORK = 256  # the cost of sorting per entry, in term evaluations


cdef Neighbor* allocate_row_scratch(const NeighborLists* lists, Arena* arena) noexcept nogil:
    """Return a buffer for the longest row of `lists`, or NULL."""
    cdef const int64_t[::1] indptr = view_int64s(lists.indptr, lists.row_count + 1)
    cdef Py_ssize_t row, max_length = 0
    for row in range(lists.row_count):
        max_length = max(max_length, indptr[row + 1] - indptr[row])
    return <Neighbor*>allocate_bytes(arena, max_length * sizeof(Neighbor))


cdef inline bint is_ascending(const int64_t[::1] indices) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(1, indices.shape[0]):
        if indices[n] < indices[n - 1]:
            return False
    return True


cdef inline void store_entry(floating[::1] values, int64_t[::1] indices, Py_ssize_t rank,
                             Neighbor neighbor) noexcept nogil:
    values[rank] = <floating>neighbor.value
    indices[rank] = neighbor.index


cdef inline void radix_sort_entries(floating[::1] values, int64_t[::1] indices, Neighbor[::1] scratch,
                                    Py_ssize_t column_count) noexcept nogil:
    """Sort the entries by index, with a radix sort. All `indices` are below `column_count`."""
    cdef int64_t bucket_memory[(1 << MAX_DIGIT_BITS) + 1]
    cdef Py_ssize_t index_bits = 1, shift = 0, n, digit
    while column_count >> index_bits:
        index_bits += 1
    cdef Py_ssize_t digit_bits = ceil_div(index_bits, ceil_div(index_bits, MAX_DIGIT_BITS))
    cdef Py_ssize_t digit_mask = (1 << digit_bits) - 1
    cdef int64_t[::1] bucket_starts = view_int64s(bucket_memory, digit_mask + 2)
    while shift < index_bits:
        memset(bucket_memory, 0, bucket_starts.shape[0] * sizeof(int64_t))
        for n in range(indices.shape[0]):
            scratch[n] = Neighbor(values[n], indices[n])
            bucket_starts[(indices[n] >> shift & digit_mask) + 1] += 1
        for digit in range(digit_mask):
            bucket_starts[digit + 1] += bucket_starts[digit]
        for n in range(indices.shape[0]):
            digit = scratch[n].index >> shift & digit_mask
            bucket_starts[digit] += 1
            store_entry(values, indices, bucket_starts[digit] - 1, scratch[n])
        shift += digit_bits


cdef inline void sort_entries(floating[::1] values, int64_t[::1] indices, Neighbor[::1] scratch, SortKey key,
                              Py_ssize_t column_count) noexcept nogil:
    cdef Py_ssize_t length = indices.shape[0], n
    cdef uint32_t ranks[MAX_COUNTING_SORT_SIZE]
    if key == BY_INDEX:
        if length > MAX_UNCHECKED_LENGTH and is_ascending(indices):
            return
        if length > MAX_COUNTING_SORT_VECTORS * F32_KERNELS.lane_count or column_count > INT32_MAX:
            radix_sort_entries(values, indices, scratch, column_count)
            return
        F32_KERNELS.rank_indices(&indices[0], length, ranks)
    for n in range(length):
        scratch[n] = Neighbor(values[n], indices[n])
    if key == BY_VALUE:
        sort_neighbors(&scratch[0], length)
    for n in range(length):
        store_entry(values, indices, ranks[n] if key == BY_INDEX else n, scratch[n])


cdef void sort_row(const NeighborLists* lists, Py_ssize_t row, SortKey key, Neighbor* scratch_data) noexcept nogil:
    """Sort `row` of `lists` by `key`. `scratch_data` comes from allocate_row_scratch."""
    cdef Py_ssize_t start = lists.indptr[row], length = lists.indptr[row + 1] - start
    if length < 2:
        return
    cdef int64_t[::1] indices = view_int64s(lists.indices + start, length)
    cdef Neighbor[::1] scratch = view_neighbors(scratch_data, length)
    if lists.item_size == sizeof(double):
        sort_entries(view_doubles(<double*>lists.values + start, length), indices, scratch, key, lists.column_count)
    else:
        sort_entries(view_floats(<float*>lists.values + start, length), indices, scratch, key, lists.column_count)


cdef int sort_rows_by_value(void* arguments, Worker* worker) noexcept nogil:
    """Sort every row of the NeighborLists in `arguments`, and return a status."""
    cdef const NeighborLists* lists = <const NeighborLists*>arguments
    cdef Arena arena = Arena(NULL, False)
    cdef Neighbor* scratch = allocate_row_scratch(lists, &arena)
    if not scratch:
        return NO_MEMORY
    cdef const int64_t[::1] indptr = view_int64s(lists.indptr, lists.row_count + 1)
    cdef Py_ssize_t row
    cdef int status = 0
    for row in range(lists.row_count):
        sort_row(lists, row, BY_VALUE, scratch)
        status = record_progress(worker, SORT_WORK * (indptr[row + 1] - indptr[row]), 0)
        if status:
            break
    release_arena(&arena)
    return status
