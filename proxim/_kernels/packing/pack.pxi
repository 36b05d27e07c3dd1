# Packing converts the caller's rows into the layout that the microkernel reads: groups of LANES rows, stored as
# [group, feature, lane], so that one SIMD load gets one feature of LANES rows.
#
# pack_rows runs these stages on a block of rows:
#
#   load.pxi       converts each storage type to `real` and selects the features; impute.pxi fills missing values
#   transpose.pxi  transposes LANES rows into a group, by SIMD shuffles; int8.pxi does so for 8-bit integers
#   scan.pxi       finds missing values, values outside the measure's domain, and magnitudes that may overflow
#   transform.pxi  applies the row transform and computes the row norms; distributions.pxi, ranks.pxi, geodesic.pxi
#                  and periodic.pxi hold the float64-only transforms
#
# The caller's data is untyped bytes with arbitrary strides, so it is read through pointers.

cdef enum:
    CONVERSION_BUFFER_SIZE = 1024  # the number of values converted per batch, for short rows and for column-major data


cdef inline real[:, :, ::1] view_padded_block(const MeasureParams* params, const PackedBlock* block) noexcept nogil:
    """Return the values of `block` as [group, feature, lane], with the rows padded to a multiple of TILE_ROWS."""
    cdef Py_ssize_t padded_row_count = (block.row_count + <int>TILE_ROWS - 1) // <int>TILE_ROWS * <int>TILE_ROWS
    return view_packed_rows(<real*>block.values, padded_row_count, params.packed_feature_count)


cdef Py_ssize_t pack_native_rows(const MeasureParams* params, const PackedBlock* block) noexcept nogil:
    """Pack rows that need no conversion, and return the number of groups packed.

    The transposition reads up to one vector past the end of a row, so the last rows of the data are excluded.
    """
    cdef const RawRows* rows = block.rows
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef Py_ssize_t readable_row_count = rows.row_count - block.start, g
    cdef Py_ssize_t last_word = params.packed_feature_count - 1
    cdef real symbol_mask = 0
    cdef int_vector symbols
    if (readable_row_count - block.row_count) * rows.row_stride < <Py_ssize_t>sizeof(vector):
        readable_row_count -= 1 + <Py_ssize_t>sizeof(vector) // rows.row_stride
    cdef Py_ssize_t group_count = max(0, min(readable_row_count, block.row_count)) // <int>LANES
    transpose_groups(rows.data + block.start * rows.row_stride, rows.row_stride, packed[:group_count])
    if params.symbol_bits and params.feature_count * params.symbol_bits % 64:
        memset(&symbol_mask, 255, sizeof(real))
        clear_padding_bits(&symbol_mask, params.feature_count * params.symbol_bits % 64)
        for g in range(group_count):
            symbols = as_int_vector(load(&packed[g, last_word, 0])) & as_int_vector(broadcast_bits(&symbol_mask))
            store(&packed[g, last_word, 0], as_vector(symbols))
    return group_count


cdef Py_ssize_t pack_converted_rows(const MeasureParams* params, const PackedBlock* block,
                                    void* scratch) noexcept nogil:
    """Pack C-contiguous rows whose storage type is not `real`, and return the number of groups packed."""
    cdef const RawRows* rows = block.rows
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef real buffer[CONVERSION_BUFFER_SIZE + LANES]
    cdef Py_ssize_t row_offsets[LANES]
    cdef Py_ssize_t row_size = params.packed_feature_count * sizeof(real)
    cdef Py_ssize_t group_size = params.packed_feature_count * <int>LANES
    cdef Py_ssize_t group_count = block.row_count // <int>LANES, g = 0, batch_size
    cdef Py_ssize_t max_batch_size = CONVERSION_BUFFER_SIZE // group_size  # 0 if only `scratch` can hold a group
    fill_row_offsets(row_offsets, row_size)
    while g < group_count:
        batch_size = max(1, min(max_batch_size, group_count - g))
        read_values(rows.storage, get_row_address(rows, block.start + g * <int>LANES), rows.column_stride, NULL,
                    batch_size * group_size, &buffer[0] if max_batch_size else <real*>scratch)
        if max_batch_size:
            transpose_groups(<const char*>buffer, row_size, packed[g:g + batch_size])
        else:
            transpose_rows(<const char*>scratch, row_offsets, packed[g], 0, False)
        g += batch_size
    return group_count


cdef Py_ssize_t pack_column_major_rows(const MeasureParams* params, const PackedBlock* block) noexcept nogil:
    """Pack column-major data, which needs no transposition, and return the number of groups packed."""
    cdef const RawRows* rows = block.rows
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef const int64_t[::1] feature_indices = view_feature_indices(params)
    cdef real buffer[CONVERSION_BUFFER_SIZE]
    cdef Py_ssize_t group_count = min(block.row_count, CONVERSION_BUFFER_SIZE) // <int>LANES, k, g
    cdef Py_ssize_t column_stride = rows.column_stride
    cdef const char* first_row = get_row_address(rows, block.start)
    cdef const char* column
    cdef bint needs_conversion = not is_native(rows)
    for k in range(packed.shape[1]):
        column = first_row + get_column_index(feature_indices, k) * column_stride
        if needs_conversion:
            read_values(rows.storage, column, rows.row_stride, NULL, group_count * <int>LANES, buffer)
            column = <const char*>buffer
        for g in range(group_count):
            store(&packed[g, k, 0], load(column + g * sizeof(vector)))
            prefetch(<const char*>(<size_t>column + (g + group_count) * sizeof(vector)))
    return group_count


cdef inline Py_ssize_t pack_full_groups(const MeasureParams* params, const PackedBlock* block,
                                        void* scratch) noexcept nogil:
    """Pack the leading full groups of `block` if its layout has a fast path, and return the number of groups packed."""
    cdef const RawRows* rows = block.rows
    cdef Py_ssize_t item_size = get_item_size(rows.storage)
    if (rows.row_indices or rows.row_stride <= 0 or rows.byte_layout != NATIVE or is_imputing(params.missing_policy)
            or block.row_count < LANES):
        return 0
    if params.symbol_bits or can_read_directly(params, rows):
        return pack_native_rows(params, block)
    if rows.row_stride == item_size:
        return pack_column_major_rows(params, block)
    if (rows.column_stride == item_size and rows.row_stride == params.packed_feature_count * item_size
            and not params.feature_indices):
        return pack_converted_rows(params, block, scratch)
    return 0


cdef inline void pack_column_major_group(const MeasureParams* params, const RawRows* rows, Py_ssize_t start,
                                         int row_count, real[:, ::1] group) noexcept nogil:
    """Pack `row_count` native column-major rows from row `start`, and repeat the last one in the other lanes."""
    cdef const int64_t[::1] feature_indices = view_feature_indices(params)
    cdef const char* first_row = get_row_address(rows, start)
    cdef const real* column
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        column = <const real*>(first_row + get_column_index(feature_indices, k) * rows.column_stride)
        store(&group[k, 0], select_lanes(mask_first_lanes(row_count), load_first(column, row_count),
                                         broadcast(column[row_count - 1])))


cdef int pack_group(const MeasureParams* params, const PackedBlock* block, Py_ssize_t group_index,
                    void* scratch) noexcept nogil:
    """Pack one group of `block` from any layout, and return status flags.

    Padding lanes repeat the block's last row, so that they cannot trigger a scan or a guard.
    """
    cdef const RawRows* rows = block.rows
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef real[:, ::1] loaded_rows = view_real_matrix(<real*>scratch, LANES, packed.shape[1], packed.shape[1])
    cdef Py_ssize_t stop = block.start + block.row_count
    cdef Py_ssize_t start = min(block.start + group_index * <int>LANES, stop - 1)
    cdef Py_ssize_t row_offsets[LANES]
    cdef bint is_direct = can_read_directly(params, rows)
    cdef const char* base = rows.data if is_direct else <const char*>scratch
    cdef int i, status = 0
    if (rows.row_stride == sizeof(real) and is_native(rows) and not is_direct and not rows.row_indices
            and not is_imputing(params.missing_policy)):
        pack_column_major_group(params, rows, start, min(stop - start, <Py_ssize_t>LANES), packed[group_index])
        return 0
    for i in range(<int>LANES):
        if i and start + i >= stop:
            row_offsets[i] = row_offsets[i - 1]
        elif is_direct:
            row_offsets[i] = get_row_address(rows, start + i) - base
        else:
            row_offsets[i] = <const char*>load_row(params, rows, start + i, &loaded_rows[i, 0], &status) - base
    transpose_rows(base, row_offsets, packed[group_index], 0, False)
    return status


cdef inline int scan_unpacked_rows(const MeasureParams* params, const PackedBlock* block, void* scratch) noexcept nogil:
    """Return the flags of the rows of `block` without packing them. `scratch` holds one row."""
    cdef const real[::1] row
    cdef Py_ssize_t i
    cdef int flags = 0
    for i in range(block.start, block.start + block.row_count):
        row = view_reals(<const real*>load_row(params, block.rows, i, scratch, &flags), params.packed_feature_count)
        flags |= scan_row(params, row)
    return flags


cdef int pack_rows(const MeasureParams* params, PackedBlock* block, void* scratch, bint should_scan) noexcept nogil:
    """Fill the values and norms of `block`, and return its flags. `scratch` holds one group.

    Unless `should_scan` is set, the flags include MAY_OVERFLOW, so that the guards check each pair instead.
    """
    if params.is_per_pair:
        return scan_unpacked_rows(params, block, scratch)
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef Py_ssize_t vector_count = packed.shape[0] * packed.shape[1], value_count = vector_count * <int>LANES, g
    cdef int flags = 0
    if IS_F64 and params.terms[0] == UNEQUAL_NIBBLE_BITS:
        flags = pack_rows(get_original_params(params), block, scratch, should_scan)
        expand_words(UNEQUAL_NIBBLE_BITS, view_real_matrix(<real*>block.values, vector_count, LANES, LANES),
                     vector_count // 2)
    elif IS_F64 and params.is_int8:
        integer_kernels.pack_int8_rows(params, block)
    else:
        for g in range(pack_full_groups(params, block, scratch), packed.shape[0]):
            flags |= pack_group(params, block, g, scratch)
        flags |= scan_values(params, <const real*>block.values, value_count) if should_scan else MAY_OVERFLOW
    if params.row_transform != NO_TRANSFORM or params.row_term != NO_TERM:
        flags |= transform_rows(params, block, scratch)
    return flags
