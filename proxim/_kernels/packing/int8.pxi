# Packing of int8 and uint8 rows, eight features per word, for the integer SIMD instructions. The totals are exact, so
# they are bit-identical to those of the same rows in float64.
#
# For products, the bytes are made signed: s = v - o, where o is 128 for uint8 and 0 for int8. With d features,
#     sum of vx vy        =    sum of sx sy + correction(x) + correction(y),  correction = o (sum of s) + o^2 d / 2
#     sum of (vx - vy)^2  = -2 sum of sx sy + correction(x) + correction(y),  correction = sum of s^2
# Two words follow a row's bytes: its correction as x, which also cancels BYTE_OFFSET, and its correction as y.
#
# Each word is expanded to two where the microkernel would otherwise do that for every tile: under WIDENS_BYTES, the
# bytes of a product become 16-bit integers, and under SPLITS_NIBBLES, each nibble of a row of bits becomes a byte.

cdef enum:
    CORRECTION_WORD_COUNT = 2


cdef bint make_int8_params(const MeasureParams* params, const RawRows* x, const RawRows* y,
                           MeasureParams* int8_params) noexcept nogil:
    """Fill `int8_params` and return True if `x` and `y` can be packed as bytes under `params`."""
    cdef Term term = <Term>params.terms[0]
    cdef Py_ssize_t word_count = (params.feature_count + 7) // 8
    if not HAS_INT8 or params.term_count != 1 or (params.row_term and term != PRODUCT):
        return False
    if term == UNEQUAL_BITS:
        if not SPLITS_NIBBLES or x.storage != PACKED_BITS or y.storage != PACKED_BITS:
            return False
    elif (not are_int8_rows(params.feature_count, x, y) or params.feature_indices != NULL
          or params.row_transform != NO_TRANSFORM or params.domain != REAL or params.by_precision[1].weights != NULL
          or term not in (PRODUCT, SQUARED_DIFF, ABSOLUTE_DIFF)):
        return False
    int8_params[0] = params[0]
    int8_params.is_int8 = True
    int8_params.context = params
    int8_params.row_term = BYTE_PRODUCT if params.row_term else NO_TERM
    if term == UNEQUAL_BITS:
        int8_params.terms[0], int8_params.packed_feature_count = UNEQUAL_NIBBLE_BITS, 2 * params.packed_feature_count
    elif term == ABSOLUTE_DIFF:
        int8_params.terms[0], int8_params.packed_feature_count = BYTE_ABSOLUTE_DIFF, word_count
    else:
        int8_params.terms[0] = BYTE_PRODUCT
        int8_params.packed_feature_count = word_count * (2 if WIDENS_BYTES else 1) + CORRECTION_WORD_COUNT
    return True


cdef inline const MeasureParams* get_original_params(const MeasureParams* params) noexcept nogil:
    return <const MeasureParams*>params.context if params.is_int8 else params


cdef inline real get_product_factor(const MeasureParams* params) noexcept nogil:
    """Return the factor of the sum of sx sy in the total."""
    return 1 if get_original_params(params).terms[0] == PRODUCT else -2


cdef inline void transpose_bytes(const RawRows* rows, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t feature_count,
                                 uint8_t padding, real[:, ::1] group) noexcept nogil:
    """Pack LANES rows from row `start`, and fill the last word with `padding`. Row indices are clamped below `stop`."""
    cdef uint8_t[:, ::1] group_bytes = view_byte_matrix(<uint8_t*>&group[0, 0], group.shape[0], sizeof(vector),
                                                        sizeof(vector))
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t full_word_count = feature_count // 8 if rows.column_stride == 1 else 0, k
    cdef Py_ssize_t prefetch_distance = 0 if rows.row_indices else max(<int>LANES * rows.row_stride, READ_AHEAD)
    cdef int i
    for i in range(<int>LANES):
        row_offsets[i] = get_row_address(rows, min(start + i, stop - 1)) - rows.data
    transpose_rows(rows.data, row_offsets, group[:full_word_count], prefetch_distance, False)
    for k in range(8 * full_word_count, (feature_count + 7) // 8 * 8):
        for i in range(<int>LANES):
            group_bytes[k // 8, 8 * i + k % 8] = (rows.data[row_offsets[i] + k * rows.column_stride]
                                                  if k < feature_count else padding)


cdef inline void append_corrections(const MeasureParams* params, bint is_signed, real[:, ::1] group) noexcept nogil:
    """Set the last two words of each row of `group` to its corrections."""
    cdef Py_ssize_t word_count = (params.feature_count + 7) // 8, start = 0, k
    cdef int_vector zero = as_int_vector(broadcast_constant(0)), value, block_total, block_squares
    cdef vector total = broadcast_constant(-128.0 * 8 * word_count), squares = broadcast_constant(0), correction
    while start < word_count:
        block_total = block_squares = zero
        for k in range(start, min(word_count, start + FEATURE_BLOCK_SIZE)):
            value = as_int_vector(load(&group[k, 0]))
            block_total = add_absolute_diffs(block_total, value ^ broadcast_byte(128), zero)
            block_squares = add_byte_products(block_squares, value, value)
        total = total + sum_int32_fields(block_total)
        squares = squares + sum_int32_fields(block_squares)
        start += FEATURE_BLOCK_SIZE
    if get_product_factor(params) < 0:
        correction = squares - broadcast_constant(<int>BYTE_OFFSET) * total
    elif is_signed:
        correction = broadcast_constant(0)
    else:
        correction = broadcast_constant(128) * (total + broadcast_constant(64.0 * params.feature_count))
    store(&group[group.shape[0] - 2, 0],
          correction - broadcast_constant(get_product_factor(params) * <int>BYTE_OFFSET) * total)
    store(&group[group.shape[0] - 1, 0], correction)


cdef inline void expand_words(Term term, real[:, ::1] words, Py_ssize_t word_count) noexcept nogil:
    """Replace each of the first `word_count` vectors of `words` by the two that `term` reads."""
    cdef int_vector value, low, high
    cdef Py_ssize_t k
    for k in reversed(range(word_count)):
        value = as_int_vector(load(&words[k, 0]))
        if term == BYTE_PRODUCT:
            low, high = widen_high_bytes(value << 8), widen_high_bytes(value)
        else:
            low = value & broadcast_byte(15)
            high = value >> 4 & broadcast_byte(15)
        store(&words[2 * k, 0], as_vector(low))
        store(&words[2 * k + 1, 0], as_vector(high))


cdef void pack_int8_rows(const MeasureParams* params, const PackedBlock* block) noexcept nogil:
    """Pack the rows of `block` as signed bytes for products, or as unsigned bytes for absolute differences."""
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef bint is_signed = block.rows.storage == INT8, is_product = params.terms[0] == BYTE_PRODUCT
    cdef bint flips_sign_bit = is_signed != is_product
    cdef Py_ssize_t word_count = (params.feature_count + 7) // 8, g, k
    for g in range(packed.shape[0]):
        transpose_bytes(block.rows, block.start + g * <int>LANES, block.start + block.row_count, params.feature_count,
                        128 if flips_sign_bit else 0, packed[g])
        if flips_sign_bit:
            for k in range(word_count):
                store(&packed[g, k, 0], as_vector(as_int_vector(load(&packed[g, k, 0])) ^ broadcast_byte(128)))
        if is_product:
            append_corrections(params, is_signed, packed[g])
            if WIDENS_BYTES:
                expand_words(BYTE_PRODUCT, packed[g], word_count)
