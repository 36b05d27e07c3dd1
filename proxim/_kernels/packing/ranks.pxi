# The rank transform. A bitonic sorting network sorts all rows of a group at once, one row per lane.

cdef inline void compare_exchange(real[:, ::1] values, real[:, ::1] indices, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Order `values[i]` before `values[j]` in each lane, and exchange the `indices` with them."""
    cdef vector left = load(&values[i, 0]), right = load(&values[j, 0])
    cdef vector left_index = load(&indices[i, 0]), right_index = load(&indices[j, 0])
    cdef mask is_reversed = less(right, left)
    store(&values[i, 0], vector_min(left, right))
    store(&values[j, 0], vector_max(left, right))
    store(&indices[i, 0], select_lanes(is_reversed, right_index, left_index))
    store(&indices[j, 0], select_lanes(is_reversed, left_index, right_index))


cdef inline void merge_sorted_runs(real[:, ::1] values, real[:, ::1] indices, Py_ssize_t start, Py_ssize_t middle,
                                   Py_ssize_t stop) noexcept nogil:
    """Merge the sorted runs `values[start:middle]` and `values[middle:stop]`.

    The first run's length is a power of two, and `start` is a multiple of twice that length. The first stage compares
    mirrored positions, so that every comparator sorts in ascending order.
    """
    cdef Py_ssize_t gap = (middle - start) // 2, i
    for i in range(middle, stop):
        compare_exchange(values, indices, 2 * middle - 1 - i, i)
    while gap:
        i = start
        while i + gap < stop:
            compare_exchange(values, indices, i, i + gap)
            i = (i + 1 + gap) & ~gap if (i + 1) & gap else i + 1
        gap //= 2


cdef inline void sort_lanes(real[:, ::1] values, real[:, ::1] indices) noexcept nogil:
    """Sort each lane of `values`, with its `indices`. Runs merge as soon as they are sorted, while they are cached."""
    cdef Py_ssize_t value_count = values.shape[0], stop = 0, start, run_length
    while stop < value_count:
        stop = min(stop + 2, value_count)
        run_length = 1
        while run_length < value_count and (stop == value_count or not stop & (2 * run_length - 1)):
            start = (stop - 1) & -(2 * run_length)
            if start + run_length < stop:
                merge_sorted_runs(values, indices, start, start + run_length, stop)
            run_length *= 2


cdef int transform_to_ranks(real* group_data, Py_ssize_t feature_count) noexcept nogil:
    """Replace each row of a group with twice its centered average ranks, and return status flags. NaN stays NaN."""
    cdef real[:, ::1] group = view_real_matrix(group_data, feature_count, LANES, LANES)
    cdef Py_ssize_t k
    cdef void* buffer = malloc((3 * feature_count + 1) * sizeof(vector))
    if not buffer:
        return NO_MEMORY
    cdef size_t aligned_address = (<size_t>buffer + sizeof(vector) - 1) // sizeof(vector) * sizeof(vector)
    cdef real[:, :, ::1] planes = view_packed_rows(<real*>aligned_address, 3 * <int>LANES, feature_count)
    cdef real[:, ::1] values = planes[0], indices = planes[1], ranks = planes[2]
    cdef vector previous = broadcast_constant(NAN), tie_boundary = broadcast_constant(0), value, rank
    cdef vector present_count = broadcast_constant(0)
    cdef int lane
    for k in range(feature_count):
        value = load(&group[k, 0])
        present_count = select_lanes(ordered(value, value), present_count + broadcast_constant(1), present_count)
        store(&values[k, 0], vector_min(value, broadcast_constant(INFINITY)))  # NaN becomes infinity, and sorts last
        store(&indices[k, 0], broadcast_constant(k))
    sort_lanes(values, indices)
    for k in range(feature_count):  # finds the start of each run of ties
        value = load(&values[k, 0])
        tie_boundary = select_lanes(equal(value, previous), tie_boundary, broadcast_constant(k))
        previous = value
        store(&ranks[k, 0], tie_boundary)
    previous = broadcast_constant(NAN)
    for k in range(feature_count - 1, -1, -1):  # finds the stop of each run of ties
        value = load(&values[k, 0])
        tie_boundary = select_lanes(equal(value, previous), tie_boundary, broadcast_constant(k + 1))
        previous = value
        rank = load(&ranks[k, 0]) + tie_boundary - present_count
        store(&ranks[k, 0], select_lanes(less(value, broadcast_constant(INFINITY)), rank, broadcast_constant(NAN)))
        for lane in range(<int>LANES):
            group[<Py_ssize_t>indices[k, lane], lane] = ranks[k, lane]
    free(buffer)
    return 0
