# Score accumulation over the dense columns of an inverted index; see _engine/indexes/inverted_index.

cdef enum:
    SCORE_BATCH_SIZE = 128  # the number of 16-bit scores per batch, two per bit of a 64-bit mask
    COLUMN_UNROLL_FACTOR = 4  # vectors per iteration of add_column


cdef void add_column(double weight, double x, const double* column_data, Py_ssize_t row_count,
                     double* sum_data) noexcept nogil:
    """Add `weight` * (`x` * column) to the sums. It uses no FMA, so that it rounds like the posting-list loop."""
    cdef const real[::1] column = view_reals(<const real*>column_data, row_count)
    cdef real[::1] sums = view_reals(<real*>sum_data, row_count)
    cdef vector factor = broadcast(weight * x)
    cdef Py_ssize_t start = 0, j, v
    if weight == 1 or weight == -2:  # The weights of unweighted measures are powers of two, whose products are exact.
        while start + COLUMN_UNROLL_FACTOR * <int>LANES <= row_count:
            for v in range(COLUMN_UNROLL_FACTOR):
                j = start + v * <int>LANES
                store(&sums[j], load(&sums[j]) + factor * load(&column[j]))
            start += COLUMN_UNROLL_FACTOR * <int>LANES
    for j in range(start, row_count):
        sums[j] += weight * (x * column[j])


cdef void add_quantized_columns(const uint8_t** columns, const uint16_t* factors, Py_ssize_t row_count,
                                uint16_t* score_data) noexcept nogil:
    """Add four byte `columns`, each multiplied by its entry of `factors`, to the scores."""
    cdef const uint8_t[::1] column_0 = view_bytes(columns[0], row_count), column_1 = view_bytes(columns[1], row_count)
    cdef const uint8_t[::1] column_2 = view_bytes(columns[2], row_count), column_3 = view_bytes(columns[3], row_count)
    cdef uint16_t factor_0 = factors[0], factor_1 = factors[1], factor_2 = factors[2], factor_3 = factors[3]
    cdef uint16_t[::1] scores = view_uint16s(score_data, row_count)
    cdef Py_ssize_t j
    for j in range(row_count):
        scores[j] += factor_0 * column_0[j] + factor_1 * column_1[j] + factor_2 * column_2[j] + factor_3 * column_3[j]


cdef inline unsigned int find_high_lanes(int_vector score_pairs, word high_bits) noexcept nogil:
    """Return one bit per lane in which either 16-bit score has one of the `high_bits`.

    The bits are compared as the mantissa of a float between 1 and 2.
    """
    cdef vector one = broadcast_constant(1)
    return get_mask_bits(less(one, as_vector((score_pairs | score_pairs >> 16) & high_bits | as_int_vector(one))))


cdef inline uint64_t find_high_score_pairs(const uint16_t[::1] scores, Py_ssize_t start, word high_bits) noexcept nogil:
    """Return one bit per pair of adjacent `scores` in the batch at `start`, set if either has any of `high_bits`."""
    cdef int_vector all_bits = as_int_vector(broadcast_constant(0)), score_pairs
    cdef uint64_t pair_bits = 0
    cdef Py_ssize_t v
    for v in range(64 // <int>LANES):
        all_bits = all_bits | as_int_vector(load(&scores[start + 2 * v * <int>LANES]))
    if not find_high_lanes(all_bits, high_bits):
        return 0
    for v in range(64 // <int>LANES):
        score_pairs = as_int_vector(load(&scores[start + 2 * v * <int>LANES]))
        pair_bits |= <uint64_t>find_high_lanes(score_pairs, high_bits) << (v * <int>LANES)
    return pair_bits


cdef Py_ssize_t collect_above_threshold(uint16_t* score_data, Py_ssize_t row_count, int threshold,
                                        uint32_t* out) noexcept nogil:
    """Store row * 2**16 + score in `out` for each score above `threshold`, zero all scores, and return the count.

    `threshold` + 1 is a power of two below 2**16, so that one test of their bitwise OR covers a batch of scores.
    `row_count` is a multiple of SCORE_BATCH_SIZE.
    """
    cdef uint16_t[::1] scores = view_uint16s(score_data, row_count)
    cdef uint32_t[::1] candidates = view_uint32s(out, row_count + 1)
    cdef Py_ssize_t candidate_count = 0, start = 0, row, n
    cdef uint64_t pair_bits
    while start < row_count:
        pair_bits = find_high_score_pairs(scores, start, 0xFFFF - threshold)
        while pair_bits:
            for n in range(2):
                row = start + 2 * count_trailing_zeros(pair_bits) + n
                candidates[candidate_count] = row << 16 | scores[row]
                candidate_count += scores[row] > threshold
            pair_bits &= pair_bits - 1
        for n in range(64 // <int>LANES):
            store(<real*>&scores[start + 2 * n * <int>LANES], broadcast_constant(0))
        start += SCORE_BATCH_SIZE
    return candidate_count
