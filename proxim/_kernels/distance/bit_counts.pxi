# Population-count loops. Counts are exact, so unlike the microkernel these loops may sum in any order.

cdef enum:
    WORD_BITS = 64
    MIN_SPARSE_WORDS = 16  # shorter rows do not amortize the bitmap of their nonzero words
    MAX_BITMAP_WORDS = 4  # the maximum length of a row's bitmap, which has one bit per word of the row
    MAX_NONZERO_PERCENT = 75  # above this percentage of nonzero words, the microkernel is faster

cdef word SINGLE_BITS[WORD_BITS]
for _bit in range(8 * <int>sizeof(word)):
    SINGLE_BITS[_bit] = <word>1 << <int>_bit


cdef inline int_vector mask_nonzero_words(int_vector value) noexcept nogil:
    """Return 1 in each lane where `value` is nonzero, and 0 in the others."""
    return (value | -value) >> (8 * <int>sizeof(word) - 1)


cdef inline int mark_nonzero_words(const real[:, :, ::1] x, word[:, ::1] bitmaps) noexcept nogil:
    """Set bit k % WORD_BITS of bitmaps[k // WORD_BITS, i] for each nonzero word k of row i, and return their count."""
    cdef Py_ssize_t word_count = x.shape[1], start = 0, k
    cdef int_vector zero = as_int_vector(broadcast_constant(0)), nonzero_count = zero, bitmap, bit
    cdef int group
    while start < word_count:
        for group in range(<int>TILE_ROWS // <int>LANES):
            bitmap = zero
            bit = zero + <word>1
            for k in range(start, min(word_count, start + WORD_BITS)):
                bitmap |= bit & -mask_nonzero_words(as_int_vector(load(&x[group, k, 0])))
                bit += bit
            store(<real*>&bitmaps[start // WORD_BITS, group * <int>LANES], as_vector(bitmap))
            nonzero_count += count_bits(bitmap)
        start += WORD_BITS
    return <int>get_first_lane(horizontal_sum(convert_count(nonzero_count)))


cdef inline void count_panel_shared_bits(const LoopArguments* arguments, const real[:, :, ::1] x,
                                         const real[:, :, ::1] y, const word[:, ::1] bitmaps, real[:, ::1] totals,
                                         Py_ssize_t group, int vector_count) noexcept nogil:
    """Sum popcount(x & y) for each row of `x` and `vector_count` groups of `y`, over the words set in `bitmaps`."""
    cdef int_vector zero = as_int_vector(broadcast_constant(0)), x_word
    cdef int_vector fields[4 * TILE_VECTORS]
    cdef int_vector counts[4 * TILE_VECTORS]
    cdef Py_ssize_t bitmap_index, k
    cdef word bitmap
    cdef int i, j, step_count
    for i in range(<int>TILE_ROWS):
        prefetch_target(arguments, i, group * <int>LANES, vector_count)
        step_count = 0
        for j in range(vector_count):
            fields[j] = counts[j] = zero
        for bitmap_index in range(bitmaps.shape[0]):
            bitmap = bitmaps[bitmap_index, i]
            while bitmap:
                k = bitmap_index * WORD_BITS + count_trailing_zeros(bitmap)
                bitmap &= bitmap - 1
                x_word = as_int_vector(broadcast_bits(&x[i // <int>LANES, k, i % <int>LANES]))
                for j in range(vector_count):
                    fields[j] = add_integer_term(SHARED_BITS, fields[j], x_word,
                                                 as_int_vector(load(&y[group + j, k, 0])))
                step_count += 1
                if <int>MAX_BIT_STEPS < MAX_BITMAP_WORDS * WORD_BITS and step_count == MAX_BIT_STEPS:
                    for j in range(vector_count):
                        counts[j] += sum_bit_fields(fields[j])
                        fields[j] = zero
                    step_count = 0
        for j in range(vector_count):
            store(&totals[i, (group + j) * <int>LANES], convert_count(counts[j] + sum_bit_fields(fields[j])))


cdef Py_ssize_t count_sparse_shared_bits(const LoopArguments* arguments) noexcept nogil:
    """Compute SHARED_BITS while skipping the zero words of x, which are half of a typical fingerprint.

    Return the number of leading columns that were computed, which is 0 if the microkernel would be faster.
    """
    cdef LoopArguments local = arguments[0]  # a copy, which the stores cannot alias
    cdef Py_ssize_t word_count = local.params.packed_feature_count, group = 0
    cdef Py_ssize_t full_group_count = local.y_row_count // <int>LANES
    cdef int vector_count = 2 * get_vector_count(get_term_info(SHARED_BITS))
    cdef word buffer[MAX_BITMAP_WORDS * TILE_ROWS]
    cdef word[:, ::1] bitmaps = view_word_matrix(buffer, (word_count + WORD_BITS - 1) // WORD_BITS, TILE_ROWS,
                                                 TILE_ROWS)
    cdef const real[:, :, ::1] x = view_packed_rows(local.x, local.x_row_count, word_count)
    cdef const real[:, :, ::1] y = view_packed_rows(local.y, local.y_row_count, word_count)
    cdef real[:, ::1] totals = view_loop_totals(&local, local.x_row_count)
    if not MIN_SPARSE_WORDS <= word_count <= MAX_BITMAP_WORDS * WORD_BITS:
        return 0
    if full_group_count < vector_count or local.x_row_count < TILE_ROWS:
        return 0
    if 100 * mark_nonzero_words(x, bitmaps) > MAX_NONZERO_PERCENT * <int>TILE_ROWS * word_count:
        return 0
    while group + 2 * vector_count <= full_group_count:
        count_panel_shared_bits(&local, x, y, bitmaps, totals, group, 2 * vector_count)
        group += 2 * vector_count
    if group + vector_count <= full_group_count:
        count_panel_shared_bits(&local, x, y, bitmaps, totals, group, vector_count)
        group += vector_count
    return group * <int>LANES


cdef inline void mark_non_missing_features(const real[:, :, ::1] rows, Py_ssize_t group, Py_ssize_t start,
                                           Py_ssize_t feature_count, bint broadcasts_first_lane,
                                           int_vector* result) noexcept nogil:
    """Store a bitmap per lane of `group` in `result`, in which bit k is set unless feature start + k is missing."""
    cdef int_vector bitmap = as_int_vector(broadcast_constant(0))
    cdef vector value, bit
    cdef Py_ssize_t k
    for k in range(feature_count):
        value = broadcast(rows[group, start + k, 0]) if broadcasts_first_lane else load(&rows[group, start + k, 0])
        bit = broadcast_bits(<const real*>&SINGLE_BITS[k])
        bitmap |= as_int_vector(select_lanes(ordered(value, value), bit, broadcast_constant(0)))
    result[0] = bitmap


cdef void count_non_missing_features(const LoopArguments* arguments) noexcept nogil:
    """Compute WEIGHT for unit weights, as the population count of the intersection of two bitmaps."""
    cdef Py_ssize_t feature_count = arguments.params.packed_feature_count, start = 0, block_size, group, i
    cdef const real[:, :, ::1] x = view_packed_rows(arguments.x, arguments.x_row_count, feature_count)
    cdef const real[:, :, ::1] y = view_packed_rows(arguments.y, arguments.y_row_count, feature_count)
    cdef real[:, ::1] totals = view_loop_totals(arguments, arguments.x_row_count)
    cdef int_vector x_bitmaps[TILE_ROWS]
    cdef int_vector y_bitmap
    cdef vector total
    while start < feature_count:
        block_size = min(feature_count - start, 8 * <int>sizeof(word))
        for i in range(totals.shape[0]):
            mark_non_missing_features(slice_packed_rows(x, i), 0, start, block_size, True, &x_bitmaps[i])
        for group in range(y.shape[0]):
            mark_non_missing_features(y, group, start, block_size, False, &y_bitmap)
            for i in range(totals.shape[0]):
                total = convert_count(count_bits(x_bitmaps[i] & y_bitmap))
                if start:
                    total = total + load(&totals[i, group * <int>LANES])
                store(&totals[i, group * <int>LANES], total)
        start += block_size
