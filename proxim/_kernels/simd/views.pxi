# Typed memoryviews of the kernels' element types, built with the macros of views.pxd.
#
# A SIMD load or store takes the address of its first element, as in `load(&rows[group, k, 0])`. A bounds-checked
# build checks that element's indices. Views are passed only to inline functions: a function that is not inlined takes
# addresses and wraps them once, because a view would be copied there and would lose its constant strides.
# A function that indexes a view returns a vector through a pointer, because Cython's error path would return 0.

# The groups of packed rows that a microkernel reads, indexed as [group, feature, lane]. The first axis is indirect,
# so each group has its own base register.
ctypedef const real[::view.indirect_contiguous, :, ::1] Panel

cdef extern from * nogil:
    """
    #define VIEW_PACKED_ROWS(start, row_count, feature_count) \
        VIEW_3D(start, (size_t)((row_count) + LANES - 1) / LANES, feature_count, LANES, (feature_count) * LANES, LANES)
    #define VIEW_REAL_ROWS(start, row_count, column_count, row_stride) \
        STRIDED_VIEW_2D(start, row_count, column_count, row_stride, sizeof(real))
    #define VIEW_PANEL(addresses, group_count, feature_count) \
        VIEW(addresses, .shape = {group_count, feature_count, LANES}, \
             .strides = {sizeof(char *), sizeof(vector), sizeof(real)})
    """
    # (start, length)
    real[::1] view_reals "VIEW_1D"(const real*, Py_ssize_t) noexcept
    word[::1] view_words "VIEW_1D"(const word*, Py_ssize_t) noexcept
    vector[::1] view_vectors "VIEW_1D"(const vector*, Py_ssize_t) noexcept
    int[::1] view_ints "VIEW_1D"(const int*, Py_ssize_t) noexcept
    uint16_t[::1] view_uint16s "VIEW_1D"(const uint16_t*, Py_ssize_t) noexcept
    uint32_t[::1] view_uint32s "VIEW_1D"(const uint32_t*, Py_ssize_t) noexcept
    # (start, length, stride in bytes)
    real[:] view_strided_reals "STRIDED_VIEW_1D"(const void*, Py_ssize_t, Py_ssize_t) noexcept
    # (start, row_count, column_count, row_stride in elements)
    real[:, ::1] view_real_matrix "VIEW_2D"(const real*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    word[:, ::1] view_word_matrix "VIEW_2D"(const word*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    uint8_t[:, ::1] view_byte_matrix "VIEW_2D"(const uint8_t*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    uint32_t[:, ::1] view_uint32_matrix "VIEW_2D"(const uint32_t*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    # (start, row_count, column_count, row_stride in bytes)
    real[:, ::1] view_real_rows "VIEW_REAL_ROWS"(const void*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept
    # (start, row_count, column_count, row_stride in bytes, column_stride in bytes)
    real[:, :] view_strided_real_matrix "STRIDED_VIEW_2D"(const void*, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                                                          Py_ssize_t) noexcept
    # (start, plane_count, row_count, column_count, plane_stride in elements, row_stride in elements)
    real[:, :, ::1] view_real_planes "VIEW_3D"(const real*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                                               Py_ssize_t) noexcept
    # (start, row_count, feature_count), indexed as [group, feature, lane]. `row_count` is rounded up to whole groups.
    real[:, :, ::1] view_packed_rows "VIEW_PACKED_ROWS"(const real*, Py_ssize_t, Py_ssize_t) noexcept
    # (the address of each group, group_count, feature_count)
    Panel view_panel "VIEW_PANEL"(char**, Py_ssize_t, Py_ssize_t) noexcept


cdef inline const real[:, :, ::1] slice_packed_rows(const real[:, :, ::1] rows, Py_ssize_t i) noexcept nogil:
    """Return the view whose element [0, k, 0] is feature k of row `i` of `rows`."""
    cdef Py_ssize_t group = <size_t>i // <int>LANES, lane = <size_t>i % <int>LANES
    return view_real_planes(&rows[group, 0, lane], rows.shape[0] - group, rows.shape[1], <int>LANES - lane,
                            rows.shape[1] * <int>LANES, LANES)


cdef inline const real* get_address(const real[::1] values) noexcept nogil:
    """Return the address of `values` for a function that is not inlined, or NULL if the view is empty."""
    return &values[0] if values.shape[0] else <const real*>NULL


cdef inline const real[::1] view_optional_factors(const void* factors, Py_ssize_t feature_count) noexcept nogil:
    """Return a measure's weights or scales, or an empty view if `factors` is NULL, which means all ones."""
    return view_reals(<const real*>factors, feature_count if factors else 0)


cdef inline real get_factor(const real[::1] optional_factors, Py_ssize_t k) noexcept nogil:
    return optional_factors[k] if optional_factors.shape[0] else 1
