# Loads one of the caller's rows as contiguous `real` values. It handles strides, storage types, byte order, sparse
# rows, packed symbols and feature selection.

cdef enum:
    READ_AHEAD = 8192  # the prefetch distance, in bytes
    DECODE_BUFFER_SIZE = 128  # the number of values that are aligned or byte-swapped per batch

ctypedef fused Stored:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint64_t
    uint32_t
    uint16_t
    uint8_t


cdef inline bint is_native(const RawRows* rows) noexcept nogil:
    """Return whether `rows` holds aligned `real` values in native byte order."""
    return rows.storage == (FLOAT64 if IS_F64 else FLOAT32) and rows.byte_layout == NATIVE


cdef inline const char* get_row_address(const RawRows* rows, Py_ssize_t i) noexcept nogil:
    return rows.data + get_original_index(rows, i) * rows.row_stride


cdef inline bint can_read_directly(const MeasureParams* params, const RawRows* rows) noexcept nogil:
    """Return whether the kernels can read a row of `rows` in place, without a converted copy."""
    if params.symbol_bits:
        return (params.feature_count * params.symbol_bits % 64 == 0 and rows.storage != SPARSE
                and (<size_t>rows.data | <size_t>rows.row_stride) % 8 == 0)
    return (is_native(rows) and rows.column_stride == sizeof(real) and not params.feature_indices
            and not is_imputing(params.missing_policy))


cdef inline const int64_t[::1] view_feature_indices(const MeasureParams* params) noexcept nogil:
    """Return the columns of the selected features, or an empty view if all features are selected."""
    return view_int64s(params.feature_indices, params.packed_feature_count if params.feature_indices else 0)


cdef inline Py_ssize_t get_column_index(const int64_t[::1] feature_indices, Py_ssize_t k) noexcept nogil:
    return feature_indices[k] if feature_indices.shape[0] else k


cdef inline float convert_float16(uint32_t half_bits) noexcept nogil:
    """Return the float16 value with the bit pattern `half_bits`.

    After the shift into float32's fields, the exponent is 112 too low, unless it encodes infinity or NaN.
    """
    cdef uint32_t bits = (half_bits & 0x7fffu) << 13 | (half_bits & 0x8000u) << 16
    cdef float value = 0
    bits |= 0x7f800000u if half_bits & 0x7c00u == 0x7c00u else 0u
    memcpy(&value, &bits, sizeof(float))
    return value * <float>(2.0 ** 112)


cdef inline real convert_value(Storage storage, Stored value) noexcept nogil:
    if Stored is uint16_t:
        return convert_float16(value) if storage == FLOAT16 else <real>value
    elif Stored is uint8_t:
        return <real>(value != 0 if storage == BOOLEAN else value)
    else:
        return <real>value


cdef inline void convert_values(Storage storage, const Stored* source, Py_ssize_t stride,
                                const int64_t[::1] feature_indices, Py_ssize_t start, real[::1] out) noexcept nogil:
    """Fill `out[start:]` from `source`, whose values are `stride` bytes apart.

    An integer that float64 cannot represent exactly becomes infinity, which scan_values reports as BAD_VALUE.
    """
    cdef uint64_t high_bits = 0  # nonzero if an integer lies outside the range in which float64 is exact
    cdef Py_ssize_t k
    cdef Stored value
    stride //= <Py_ssize_t>sizeof(Stored)
    if stride == 1 and not feature_indices.shape[0]:
        for k in range(start, out.shape[0]):
            out[k] = convert_value(storage, source[k])
            if Stored is int64_t:
                high_bits |= (<uint64_t>source[k] + (1ULL << 53)) >> 54
            elif Stored is uint64_t:
                high_bits |= source[k] >> 53
        if not high_bits:
            return
    for k in range(start, out.shape[0]):
        value = source[get_column_index(feature_indices, k) * stride]
        out[k] = convert_value(storage, value)
        if Stored is int64_t or Stored is uint64_t:
            if out[k] >= 2.0 ** (63 + (<Stored>-1 > 0)) or <Stored>out[k] != value:
                out[k] = INFINITY


cdef void read_values(Storage storage, const char* source, Py_ssize_t stride, const int64_t* selected_columns,
                      Py_ssize_t value_count, real* out_data) noexcept nogil:
    """Convert `value_count` values that are `stride` bytes apart: consecutive ones if `selected_columns` is NULL."""
    cdef real[::1] out = view_reals(out_data, value_count)
    cdef const int64_t[::1] columns = view_int64s(selected_columns, value_count if selected_columns else 0)
    cdef Py_ssize_t start = 0, k, column
    if HAS_FLOAT16 and storage == FLOAT16 and stride == 2 and not selected_columns:
        while start + <int>LANES <= out.shape[0]:
            prefetch(<const char*>(<size_t>source + 2 * start + READ_AHEAD))
            store(&out[start], load_float16(source + 2 * start))
            start += LANES
    if storage == FLOAT64:
        convert_values(FLOAT64, <const double*>source, stride, columns, 0, out)
    elif storage == FLOAT32:
        convert_values(FLOAT32, <const float*>source, stride, columns, 0, out)
    elif storage == FLOAT16 or not IS_F64:  # only the float64 kernels get the other storage types
        convert_values(FLOAT16, <const uint16_t*>source, stride, columns, start, out)
    elif storage == INT64:
        convert_values(INT64, <const int64_t*>source, stride, columns, 0, out)
    elif storage == INT32:
        convert_values(INT32, <const int32_t*>source, stride, columns, 0, out)
    elif storage == INT16:
        convert_values(INT16, <const int16_t*>source, stride, columns, 0, out)
    elif storage == INT8:
        convert_values(INT8, <const int8_t*>source, stride, columns, 0, out)
    elif storage == UINT64:
        convert_values(UINT64, <const uint64_t*>source, stride, columns, 0, out)
    elif storage == UINT32:
        convert_values(UINT32, <const uint32_t*>source, stride, columns, 0, out)
    elif storage == UINT16:
        convert_values(UINT16, <const uint16_t*>source, stride, columns, 0, out)
    elif storage == UINT8:
        convert_values(UINT8, <const uint8_t*>source, stride, columns, 0, out)
    elif storage == BOOLEAN:
        convert_values(BOOLEAN, <const uint8_t*>source, stride, columns, 0, out)
    else:  # PACKED_BITS
        for k in range(out.shape[0]):
            column = get_column_index(columns, k)
            out[k] = (<uint8_t>source[column >> 3] >> (7 - (column & 7))) & 1


cdef void decode_row(const MeasureParams* params, const RawRows* rows, const char* row, real* out_data) noexcept nogil:
    """Load a `row` that is unaligned or in non-native byte order, through an aligned copy."""
    cdef real[::1] out = view_reals(out_data, params.packed_feature_count)
    cdef uint64_t buffer[DECODE_BUFFER_SIZE]
    cdef Py_ssize_t item_size = get_item_size(rows.storage), start = 0, stop, k, n
    cdef uint8_t[::1] decoded = view_bytes(<uint8_t*>buffer, DECODE_BUFFER_SIZE * item_size)
    cdef const int64_t[::1] feature_indices = view_feature_indices(params)
    cdef const char* item
    while start < out.shape[0]:
        stop = min(out.shape[0], start + DECODE_BUFFER_SIZE)
        for k in range(start, stop):
            item = row + get_column_index(feature_indices, k) * rows.column_stride
            for n in range(item_size):
                decoded[(k - start) * item_size + n] = item[item_size - 1 - n if rows.byte_layout == SWAPPED else n]
        read_values(rows.storage, <const char*>buffer, item_size, NULL, stop - start, &out[start])
        start = stop


cdef void clear_padding_bits(real* last_word, int used_bit_count) noexcept nogil:
    """Zero the bits of `last_word` that follow the first `used_bit_count`."""
    cdef uint8_t[::1] word_bytes = view_bytes(<uint8_t*>last_word, sizeof(real))
    cdef int n
    for n in range(<int>sizeof(real)):
        word_bytes[n] &= <uint8_t>(0xFF00 >> max(0, min(used_bit_count - 8 * n, 8)))


cdef void copy_symbols(const MeasureParams* params, const char* row, real* out_data) noexcept nogil:
    """Copy the packed symbols of `row` into whole words, padded with zero bits."""
    cdef real[::1] out = view_reals(out_data, params.packed_feature_count)
    cdef Py_ssize_t bit_count = params.feature_count * params.symbol_bits, last_word = out.shape[0] - 1
    out[last_word] = 0
    memcpy(&out[0], row, (bit_count + 7) // 8)
    clear_padding_bits(&out[last_word], (bit_count - 1) % 64 + 1)


cdef void densify_row(const MeasureParams* params, const CsrMatrix* matrix, int64_t i, real* out_data) noexcept nogil:
    """Load row `i` of `matrix`, including its implicit entries. Packed symbols are single bits here."""
    cdef real[::1] out = view_reals(out_data, params.packed_feature_count)
    cdef int64_t start = matrix.indptr[i], entry_count = matrix.indptr[i + 1] - start, n, k
    cdef const int64_t[::1] columns = view_int64s(matrix.indices + start, entry_count)
    cdef const double[::1] values = view_doubles(matrix.values + start, entry_count)
    cdef const int64_t[::1] feature_indices = view_feature_indices(params)
    cdef uint8_t[::1] out_bytes = view_bytes(<uint8_t*>out_data, out.shape[0] * sizeof(real))
    cdef real implicit_value = <real>matrix.implicit_value
    if matrix.implicit_value:
        for k in range(out.shape[0]):
            out[k] = implicit_value
    else:
        fill_zeros(out)
    if params.feature_indices:
        for k in range(out.shape[0]):
            n = binary_search(matrix.indices + start, 0, entry_count, feature_indices[k])
            if n >= 0:
                out[k] = <real>values[n]
    elif params.symbol_bits:
        for n in range(entry_count):
            out_bytes[columns[n] >> 3] |= 0x80 >> (columns[n] & 7)
    else:
        for n in range(entry_count):
            out[columns[n]] = <real>values[n]


cdef const void* load_row(const MeasureParams* params, const RawRows* rows, Py_ssize_t i, void* scratch,
                          int* status) noexcept nogil:
    """Return row `i` as `params.packed_feature_count` contiguous values: in place if possible, or else in `scratch`."""
    cdef const char* row = get_row_address(rows, i)
    if can_read_directly(params, rows):
        return row
    cdef real* out = <real*>scratch
    if rows.storage == SPARSE:
        densify_row(params, <const CsrMatrix*>rows.data, get_original_index(rows, i), out)
    elif params.symbol_bits:
        copy_symbols(params, row, out)
    elif rows.byte_layout == NATIVE:
        read_values(rows.storage, row, rows.column_stride, params.feature_indices, params.packed_feature_count, out)
    else:
        decode_row(params, rows, row, out)
    if is_imputing(params.missing_policy):
        status[0] |= impute_missing_values(params, out)
    return scratch
