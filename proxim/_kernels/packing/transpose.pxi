# Matrix transposition by SIMD shuffles, in blocks of LANES rows by HALF_LANES features.
#
# Source row i starts `row_offsets[i]` bytes after `base`, and out[k, i] receives its feature k.

cdef inline void fill_row_offsets(Py_ssize_t* row_offsets, Py_ssize_t row_stride) noexcept nogil:
    """Set the LANES offsets of rows that are `row_stride` bytes apart."""
    cdef int i
    for i in range(<int>LANES):
        row_offsets[i] = i * row_stride


cdef inline void prefetch_rows(const char* base, const Py_ssize_t* row_offsets, Py_ssize_t k,
                               Py_ssize_t distance) noexcept nogil:
    """Prefetch `distance` bytes past feature `k`, unless `distance` is 0.

    Successive steps alternate between the even and the odd rows, so that each prefetches as much as it reads.
    """
    cdef int i
    if not distance:
        return
    distance += row_offsets[LANES > 1] if k & <int>HALF_LANES else 0
    for i in range(<int>HALF_LANES):
        prefetch(<const char*>(<size_t>base + k * sizeof(real) + row_offsets[2 * i] + distance))


cdef inline void transpose_features(const char* base, const Py_ssize_t* row_offsets, Py_ssize_t start,
                                    int max_feature_count, Py_ssize_t feature_count, real[:, ::1] out) noexcept nogil:
    """Read HALF_LANES features from feature `start`, and store the first `feature_count` of them.

    `max_feature_count` is a constant upper bound, which lets the C compiler remove the unused shuffles.
    """
    cdef vector features[HALF_LANES]
    cdef int i
    base += start * sizeof(real)
    for i in range(<int>HALF_LANES):
        features[i] = load_halves(base + row_offsets[i], base + row_offsets[i + <int>LANES // 2])
    transpose_halves(features)
    for i in range(max_feature_count):
        if i < feature_count:
            store(&out[start + i, 0], features[i])


cdef inline void transpose_rows(const char* base, const Py_ssize_t* row_offsets, real[:, ::1] out,
                                Py_ssize_t prefetch_distance, bint can_overread) noexcept nogil:
    """Transpose LANES rows of `out.shape[0]` features. `can_overread` permits reading past the end of a row."""
    cdef Py_ssize_t feature_count = out.shape[0], k = 0
    cdef int i
    while k + <int>HALF_LANES <= feature_count:
        prefetch_rows(base, row_offsets, k, prefetch_distance)
        transpose_features(base, row_offsets, k, HALF_LANES, HALF_LANES, out)
        k += HALF_LANES
    if k == feature_count:
        return
    prefetch_rows(base, row_offsets, k, prefetch_distance)
    if can_overread and feature_count - k <= <int>HALF_LANES // 2:
        transpose_features(base, row_offsets, k, <int>HALF_LANES // 2, feature_count - k, out)
    elif can_overread or k:
        k = k if can_overread else feature_count - <int>HALF_LANES  # overlaps the previous step
        transpose_features(base, row_offsets, k, HALF_LANES, feature_count - k, out)
    else:
        for i in range(<int>LANES):
            for k in range(feature_count):
                memcpy(&out[k, i], base + row_offsets[i] + k * sizeof(real), sizeof(real))


cdef inline void transpose_groups(const char* source, Py_ssize_t row_stride, real[:, :, ::1] packed) noexcept nogil:
    """Fill `packed` from rows that are `row_stride` bytes apart. It may read one vector past the last row."""
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t group_stride = <int>LANES * row_stride, g
    cdef Py_ssize_t prefetch_distance = max(group_stride, READ_AHEAD)
    fill_row_offsets(row_offsets, row_stride)
    if packed.shape[1] <= HALF_LANES:  # for these row lengths, the branches of transpose_rows would dominate the time
        for g in range(packed.shape[0]):
            prefetch_rows(source + g * group_stride, row_offsets, 0, prefetch_distance)
            transpose_features(source + g * group_stride, row_offsets, 0, HALF_LANES, packed.shape[1], packed[g])
        return
    for g in range(packed.shape[0]):
        transpose_rows(source + g * group_stride, row_offsets, packed[g], prefetch_distance, True)


cdef void transpose_matrix(const void* source_data, Py_ssize_t source_stride, void* target_data,
                           Py_ssize_t target_stride, Py_ssize_t row_count, Py_ssize_t column_count) noexcept nogil:
    """Write the transpose of a `row_count` by `column_count` matrix. The strides are in elements."""
    cdef const real[:, ::1] source = view_real_matrix(<const real*>source_data, row_count, column_count, source_stride)
    cdef real[:, ::1] target = view_real_matrix(<real*>target_data, column_count, row_count, target_stride)
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t start = 0, i, k
    if not column_count:
        return
    fill_row_offsets(row_offsets, source.strides[0])
    while start + <int>LANES <= row_count:
        transpose_rows(<const char*>&source[start, 0], row_offsets, target[:, start:], 0, False)
        start += LANES
    for i in range(start, row_count):
        for k in range(column_count):
            target[k, i] = source[i, k]
