# Branch-free SIMD sorts of short lists: rank sort, which counts the predecessors of each item, and insertion sort.
# Neighbors are ordered by value, and ties by index.

cdef inline mask mask_preceding(vector value, vector index, vector other_value, vector other_index) noexcept nogil:
    """Return the lanes in which (`value`, `index`) precedes (`other_value`, `other_index`)."""
    return less(value, other_value) | (equal(value, other_value) & less(index, other_index))


cdef inline void count_predecessors(const real[::1] values, const real[::1] indices, int neighbor_count,
                                    real[::1] ranks) noexcept nogil:
    """Set the `ranks` of the first `neighbor_count` neighbors. All three arrays are padded to pairs of vectors."""
    cdef vector value[2]
    cdef vector index[2]
    cdef vector rank[2]
    cdef mask is_predecessor
    cdef Py_ssize_t start = 0, n, v
    while start < neighbor_count:
        for v in range(2):
            value[v] = load(&values[start + v * <int>LANES])
            index[v] = load(&indices[start + v * <int>LANES])
            rank[v] = broadcast_constant(0)
        for n in range(neighbor_count):
            for v in range(2):
                is_predecessor = mask_preceding(broadcast(values[n]), broadcast(indices[n]), value[v], index[v])
                rank[v] = select_lanes(is_predecessor, rank[v] + broadcast_constant(1), rank[v])
        for v in range(2):
            store(&ranks[start + v * <int>LANES], rank[v])
        start += 2 * <int>LANES


cdef inline void count_smaller_keys(int vector_count, const word[::1] keys, int key_count, Py_ssize_t start,
                                    uint32_t[::1] ranks) noexcept nogil:
    """Set the `ranks` of `vector_count` vectors of `keys` from `start`, by summing the sign bits of differences."""
    cdef int_vector key[4]
    cdef int_vector rank[4]
    cdef int n, v
    for v in range(vector_count):
        key[v] = as_int_vector(load(&keys[start + v * <int>LANES]))
        rank[v] = as_int_vector(broadcast_constant(0))
    for n in range(key_count):
        for v in range(vector_count):
            rank[v] += (as_int_vector(broadcast_bits(<const real*>&keys[n])) - key[v]) >> 31
    for v in range(vector_count):
        store_uint32s(&ranks[start + v * <int>LANES], rank[v])


cdef void rank_indices(const int64_t* index_data, int index_count, uint32_t* out) noexcept nogil:
    """Store the rank of each index in `out`, which is padded to whole vectors.

    The indices are distinct and below 2**31, and `index_count` is at most MAX_COUNTING_SORT_SIZE.
    """
    cdef word buffer[MAX_COUNTING_SORT_SIZE]
    cdef word[::1] keys = view_words(buffer, MAX_COUNTING_SORT_SIZE)
    cdef const int64_t[::1] indices = view_int64s(index_data, index_count)
    cdef uint32_t[::1] ranks = view_uint32s(out, (index_count + <int>LANES - 1) // <int>LANES * <int>LANES)
    cdef int start = 0, n
    for n in range(index_count):
        keys[n] = <word>indices[n]
    while index_count - start > 3 * <int>LANES:
        count_smaller_keys(4, keys, index_count, start, ranks)
        start += 4 * <int>LANES
    if index_count - start > 2 * <int>LANES:
        count_smaller_keys(3, keys, index_count, start, ranks)
    elif index_count - start > <int>LANES:
        count_smaller_keys(2, keys, index_count, start, ranks)
    elif index_count > start:
        count_smaller_keys(1, keys, index_count, start, ranks)


cdef inline void fill_sorted_list(real[:, ::1] top_k, const Neighbor[::1] neighbors) noexcept nogil:
    """Sort `neighbors` into the empty list `top_k`, whose rows hold values and indices. All neighbors must fit."""
    cdef real buffer[3 * MAX_COUNTING_SORT_SIZE]
    cdef real[:, ::1] scratch = view_real_matrix(buffer, 3, MAX_COUNTING_SORT_SIZE, MAX_COUNTING_SORT_SIZE)
    cdef real[::1] values = scratch[0], indices = scratch[1], ranks = scratch[2]
    cdef Py_ssize_t n
    for n in range(neighbors.shape[0]):
        values[n] = <real>neighbors[n].value
        indices[n] = <real>neighbors[n].index
    count_predecessors(values, indices, neighbors.shape[0], ranks)
    for n in range(neighbors.shape[0]):
        top_k[0, <int>ranks[n]] = values[n]
        top_k[1, <int>ranks[n]] = indices[n]


cdef void insert_neighbors(double* top_k_data, int capacity, const Neighbor* neighbor_data,
                           int neighbor_count) noexcept nogil:
    """Insert each neighbor into a sorted list, and drop the list's last entry.

    `top_k_data` holds `capacity` ascending values and then their indices. `capacity` is a multiple of LANES.
    """
    cdef real[:, ::1] top_k = view_real_matrix(<real*>top_k_data, 2, capacity, capacity)
    cdef real[::1] values = top_k[0], indices = top_k[1]
    cdef const Neighbor[::1] neighbors = view_neighbors(neighbor_data, neighbor_count)
    cdef vector value, index, old_value, old_index, left_value, left_index, new_index
    cdef Py_ssize_t n, start
    if 3 < neighbor_count <= capacity and values[0] == INFINITY and indices[0] == indices[1]:  # the list is empty
        fill_sorted_list(top_k, neighbors)
        return
    for n in range(neighbor_count):
        value = broadcast_constant(neighbors[n].value)
        index = broadcast_constant(neighbors[n].index)
        old_value = old_index = broadcast_constant(-INFINITY)
        start = 0
        while start < capacity:
            left_value = shift_in_lane(old_value, load(&values[start]))
            left_index = shift_in_lane(old_index, load(&indices[start]))
            old_value = load(&values[start])
            old_index = load(&indices[start])
            new_index = select_lanes(mask_preceding(value, index, old_value, old_index), index, old_index)
            new_index = select_lanes(mask_preceding(value, index, left_value, left_index), left_index, new_index)
            store(&values[start], vector_min(old_value, vector_max(left_value, value)))
            store(&indices[start], new_index)
            start += LANES


cdef inline void insert_lane_values(vector value, vector index, int last_rank, vector[::1] best_values,
                                    vector[::1] best_indices) noexcept nogil:
    """Insert each lane of `value` into that lane's sorted list, and drop the entry at `last_rank`."""
    cdef vector current = best_values[last_rank], previous
    cdef mask precedes_current = less(value, current), precedes_previous
    cdef int n
    for n in range(last_rank, 0, -1):
        previous = best_values[n - 1]
        precedes_previous = less(value, previous)
        best_values[n] = vector_min(vector_max(previous, value), current)
        best_indices[n] = select_lanes(precedes_previous, best_indices[n - 1],
                                       select_lanes(precedes_current, index, best_indices[n]))
        current = previous
        precedes_current = precedes_previous
    best_values[0] = vector_min(value, current)
    best_indices[0] = select_lanes(precedes_current, index, best_indices[0])


cdef inline void select_top_k_in_lanes(const real[:, ::1] values, real sign, vector[::1] best_values,
                                       vector[::1] best_indices) noexcept nogil:
    """Fill lane i of `best_values` and `best_indices` with the smallest of `sign` * `values[i]`, in ascending order."""
    cdef real buffer[HALF_LANES * LANES]
    cdef real[:, ::1] columns = view_real_matrix(buffer, HALF_LANES, LANES, LANES)
    cdef Py_ssize_t row_offsets[LANES]
    cdef vector index = broadcast_constant(0)
    cdef int k = best_values.shape[0], column_count = values.shape[1], start = 0, j, n
    for n in range(k):
        best_values[n] = broadcast_constant(INFINITY)
        best_indices[n] = broadcast_constant(-1)
    fill_row_offsets(row_offsets, values.strides[0])
    while start < column_count:
        transpose_features(<const char*>&values[0, start], row_offsets, 0, HALF_LANES, HALF_LANES, columns)
        for j in range(<int>HALF_LANES):
            if start + j == column_count:
                break
            insert_lane_values(broadcast(sign) * load(&columns[j, 0]), index, 0 if k == 1 else min(k - 1, start + j),
                               best_values, best_indices)
            index += broadcast_constant(1)
        start += HALF_LANES


cdef void select_top_k_batch(const double* value_data, Py_ssize_t stride, int column_count, double sign, int k,
                             double* out) noexcept nogil:
    """Select the `k` smallest `sign` * value below infinity in each of LANES rows, one row per lane.

    `out` receives `k` vectors of values, and then `k` vectors of their columns, which are -1 for unfilled entries.
    """
    cdef const real[:, ::1] values = view_real_matrix(<const real*>value_data, LANES, column_count, stride)
    cdef vector best_value, best_index
    if k > 1:
        select_top_k_in_lanes(values, <real>sign, view_vectors(<vector*>out, k), view_vectors(<vector*>out + k, k))
        return
    select_top_k_in_lanes(values, <real>sign, view_vectors(&best_value, 1), view_vectors(&best_index, 1))
    store(<real*>out, best_value)
    store(<real*>out + <int>LANES, best_index)
