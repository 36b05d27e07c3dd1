# Typed memoryviews of raw memory, created without the GIL. The kernels and the engine both use this module.
#
# A struct cannot hold a memoryview, so it holds an address and a size. A function wraps each such buffer once, and
# passes the view to its loops. The view's owner is the constant None, so the C compiler removes the reference
# counting and keeps the fields in registers. A build with PROXIM_BOUNDS_CHECKS=1 checks every index against the shape.
#
# These macros are the only code that depends on Cython's slice struct. To view another element type, declare a
# function with a macro as its C name, as below.

from libc.stdint cimport int64_t, uint8_t

from proxim._kernels.interface cimport AggregateState, Moment, Neighbor

cdef extern from * nogil:
    """
    #define VIEW(start, ...) \
        ((__Pyx_memviewslice){.memview = (void *)Py_None, .data = (char *)(start), __VA_ARGS__})
    #define VIEW_ITEM_SIZE(start) ((Py_ssize_t)sizeof *(start))
    #define VIEW_1D(start, length) VIEW(start, .shape = {length}, .strides = {VIEW_ITEM_SIZE(start)})

    /* The strides of the STRIDED_VIEW macros are in bytes. */
    #define STRIDED_VIEW_1D(start, length, stride) VIEW(start, .shape = {length}, .strides = {stride})
    #define STRIDED_VIEW_2D(start, row_count, column_count, row_stride, column_stride) \
        VIEW(start, .shape = {row_count, column_count}, .strides = {row_stride, column_stride})

    /* The strides of VIEW_2D and VIEW_3D are in elements, and the last axis is contiguous. */
    #define VIEW_2D(start, row_count, column_count, row_stride) \
        STRIDED_VIEW_2D(start, row_count, column_count, (row_stride) * VIEW_ITEM_SIZE(start), VIEW_ITEM_SIZE(start))
    #define VIEW_3D(start, plane_count, row_count, column_count, plane_stride, row_stride) \
        VIEW(start, .shape = {plane_count, row_count, column_count}, .strides = { \
             (plane_stride) * VIEW_ITEM_SIZE(start), (row_stride) * VIEW_ITEM_SIZE(start), VIEW_ITEM_SIZE(start)})
    """
    # (start, length)
    double[::1] view_doubles "VIEW_1D"(const double*, Py_ssize_t) noexcept
    float[::1] view_floats "VIEW_1D"(const float*, Py_ssize_t) noexcept
    int64_t[::1] view_int64s "VIEW_1D"(const int64_t*, Py_ssize_t) noexcept
    uint8_t[::1] view_bytes "VIEW_1D"(const uint8_t*, Py_ssize_t) noexcept
    Neighbor[::1] view_neighbors "VIEW_1D"(const Neighbor*, Py_ssize_t) noexcept
    Moment[::1] view_moments "VIEW_1D"(const Moment*, Py_ssize_t) noexcept

    # (start, row_count, column_count, row_stride in elements)
    double[:, ::1] view_double_matrix "VIEW_2D"(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    int64_t[:, ::1] view_int64_matrix "VIEW_2D"(const int64_t*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    AggregateState[:, ::1] view_aggregate_matrix "VIEW_2D"(const AggregateState*, Py_ssize_t, Py_ssize_t,
                                                           Py_ssize_t) noexcept

    # (start, row_count, column_count, row_stride in bytes, column_stride in bytes)
    char[:, :] view_strided_bytes "STRIDED_VIEW_2D"(char*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept

cdef extern from * nogil:
    """
    #include <stddef.h>

    #define VIEW_HEADER_SIZE (2 * sizeof(void *))
    #define VIEW_ARRAY_SIZE (8 * sizeof(Py_ssize_t))
    #define ASSERT_VIEW_FIELD(field, offset, size) \
        _Static_assert(offsetof(__Pyx_memviewslice, field) == (offset) \
                       && sizeof(((__Pyx_memviewslice *)0)->field) == (size), \
                       "__Pyx_memviewslice." #field " has an unexpected offset or size; update views.pxd")
    #define ASSERT_VIEW_LAYOUT() \
        ASSERT_VIEW_FIELD(memview, 0, sizeof(void *)); \
        ASSERT_VIEW_FIELD(data, sizeof(void *), sizeof(char *)); \
        ASSERT_VIEW_FIELD(shape, VIEW_HEADER_SIZE, VIEW_ARRAY_SIZE); \
        ASSERT_VIEW_FIELD(strides, VIEW_HEADER_SIZE + VIEW_ARRAY_SIZE, VIEW_ARRAY_SIZE); \
        ASSERT_VIEW_FIELD(suboffsets, VIEW_HEADER_SIZE + 2 * VIEW_ARRAY_SIZE, VIEW_ARRAY_SIZE); \
        _Static_assert(sizeof(__Pyx_memviewslice) == VIEW_HEADER_SIZE + 3 * VIEW_ARRAY_SIZE, \
                       "__Pyx_memviewslice has a field that VIEW does not initialize; update views.pxd")
    """
    void ASSERT_VIEW_LAYOUT() noexcept


cdef inline void check_view_layout() noexcept nogil:
    """Fail the build if Cython's slice struct does not have the layout that VIEW assumes.

    Nothing calls this function. Cython emits it into every module that cimports this file, after the struct.
    """
    ASSERT_VIEW_LAYOUT()
