# Memory management without the GIL: an arena allocator, and access to result matrices of either precision.

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from proxim._kernels.views cimport (
    view_aggregate_matrix, view_bytes, view_double_matrix, view_doubles, view_floats, view_int64_matrix, view_int64s,
    view_moments, view_neighbors, view_strided_bytes,
)

cdef extern from * nogil:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define request_huge_pages(start, size) madvise((void *)((size_t)(start) & -4096), size, MADV_HUGEPAGE)
    #else
    #define request_huge_pages(start, size) ((void)0)
    #endif
    """
    void request_huge_pages(void*, size_t) noexcept

cdef enum:
    ALIGNMENT = 64  # in bytes: a cache line, and the widest SIMD register
    MIN_HUGE_PAGE_BYTES = 1 << 22  # NumPy's threshold; first access to small pages takes several times as long

cdef struct Arena:  # allocations that are released together
    void* head  # a linked list: each allocation starts with the address of the previous one
    bint has_failed

cdef struct Matrix:  # float32 or float64 results, with strides in bytes
    char* data
    Py_ssize_t row_count, column_count, row_stride, column_stride
    int item_size


cdef inline Py_ssize_t ceil_div(Py_ssize_t dividend, Py_ssize_t divisor) noexcept nogil:
    return (dividend + divisor - 1) // divisor


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(value, multiple) * multiple


cdef inline char* align_address(const void* address) noexcept nogil:
    return <char*>((<size_t>address + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1))


cdef inline void* allocate_bytes(Arena* arena, Py_ssize_t byte_count) noexcept nogil:
    """Return `byte_count` aligned bytes, or NULL.

    A failure sets `arena.has_failed`, so that one test covers many allocations.
    """
    cdef void** allocation = <void**>malloc(byte_count + sizeof(void*) + ALIGNMENT)
    if not allocation:
        arena.has_failed = True
        return NULL
    if byte_count >= MIN_HUGE_PAGE_BYTES:
        request_huge_pages(allocation, byte_count)
    allocation[0] = arena.head
    arena.head = allocation
    return align_address(allocation + 1)


cdef inline void release_arena(Arena* arena) noexcept nogil:
    cdef void* allocation
    while arena.head:
        allocation = arena.head
        arena.head = (<void**>allocation)[0]
        free(allocation)


cdef inline void merge_arenas(Arena* target, Arena* source) noexcept nogil:
    """Move all allocations of `source` to `target`."""
    cdef void* allocation
    while source.head:
        allocation = source.head
        source.head = (<void**>allocation)[0]
        (<void**>allocation)[0] = target.head
        target.head = allocation


cdef inline Matrix wrap_matrix(array) except *:
    """Return a Matrix that is valid while the caller holds `array`. The caller checks that an output is writable."""
    cdef const double[:, :] f64
    cdef const float[:, :] f32
    cdef Matrix matrix
    if array.itemsize == 8:
        f64 = array
        matrix = Matrix(NULL, f64.shape[0], f64.shape[1], f64.strides[0], f64.strides[1], 8)
        if matrix.row_count and matrix.column_count:
            matrix.data = <char*>&f64[0, 0]
    else:
        f32 = array
        matrix = Matrix(NULL, f32.shape[0], f32.shape[1], f32.strides[0], f32.strides[1], 4)
        if matrix.row_count and matrix.column_count:
            matrix.data = <char*>&f32[0, 0]
    return matrix


cdef inline char* get_region_address(const Matrix* matrix, Py_ssize_t i, Py_ssize_t j, Py_ssize_t row_count,
                                     Py_ssize_t column_count) noexcept nogil:
    """Return the address of the region of `row_count` by `column_count` entries that starts at (i, j).

    The element type is known only at run time, so the view is of each entry's first byte. A bounds-checked build
    checks both corners of the region.
    """
    cdef char[:, :] entries = view_strided_bytes(matrix.data, matrix.row_count, matrix.column_count, matrix.row_stride,
                                                 matrix.column_stride)
    <void>&entries[i + row_count - 1, j + column_count - 1]
    return &entries[i, j]


cdef inline char* get_entry_address(const Matrix* matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return get_region_address(matrix, i, j, 1, 1)


cdef inline double get_entry(const Matrix* matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const char* entry = get_entry_address(matrix, i, j)
    return (<const double*>entry)[0] if matrix.item_size == 8 else (<const float*>entry)[0]


cdef inline void set_entry(const Matrix* matrix, Py_ssize_t i, Py_ssize_t j, double value) noexcept nogil:
    cdef char* entry = get_entry_address(matrix, i, j)
    if matrix.item_size == 8:
        (<double*>entry)[0] = value
    else:
        (<float*>entry)[0] = <float>value


cdef inline int64_t get_condensed_index(int64_t row_count, int64_t i, int64_t j) noexcept nogil:
    """Return the index of the pair i < j in the condensed distance matrix of `row_count` rows."""
    return i * (2 * row_count - i - 1) // 2 + j - i - 1
