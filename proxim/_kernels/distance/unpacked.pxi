# Totals of unpacked rows. A row that is compared with only a few others is read in place, since packing it would
# cost more than its sums. The operations and their order are those of the microkernel, so results are bit-identical.
#
# The values are not scanned: a guard rejects the pairs with an invalid value, and the tile is then packed and
# recomputed. Rows are indexed as [row, feature].

cdef enum MemoryOrder:
    STRIDED
    ROW_MAJOR
    COLUMN_MAJOR

cdef enum:
    MAX_UNPACKED_QUERIES = 3
    COLUMN_GROUPS = 4  # the number of groups summed together, so that each column is read in contiguous segments
    COLUMN_PREFETCH_BYTES = 512

cdef struct UnpackedLoop:  # compile-time constants
    TermInfo term
    bint computes_norms, is_paired
    MemoryOrder order

cdef struct GroupSums:
    vector total, x_norm, y_norm


cdef inline bint has_unpacked_loop(const MeasureParams* params) noexcept nogil:
    """Return whether the measure has a single term whose cost is low relative to the cost of packing."""
    cdef Term term = <Term>params.terms[0]
    if params.term_count != 1 or params.row_transform != NO_TRANSFORM or params.domain != REAL:
        return False
    if params.row_term != NO_TERM:
        return term == params.row_term == PRODUCT
    return term in (PRODUCT, WEIGHTED_PRODUCT, SQUARED_DIFF, WEIGHTED_SQUARED_DIFF, ABSOLUTE_DIFF, MAX_DIFF, UNEQUAL)


cdef inline MemoryOrder get_memory_order(const MeasureParams* params, const RawRows* rows) noexcept nogil:
    if (rows.column_stride == sizeof(real) and rows.row_stride == params.packed_feature_count * rows.column_stride
            and params.packed_feature_count >= HALF_LANES):
        return ROW_MAJOR
    return COLUMN_MAJOR if rows.row_stride == sizeof(real) else STRIDED


cdef bint can_sum_unpacked(const MeasureParams* params, const RawRows* x, const RawRows* y,
                           bint is_paired) noexcept nogil:
    """Return whether the engine should leave the blocks of `x` and `y` UNPACKED."""
    if (not is_paired and x.row_count > MAX_UNPACKED_QUERIES) or y.row_count < LANES:
        return False
    if x.row_indices or y.row_indices or not is_native(x) or not is_native(y):
        return False
    if params.is_per_pair or params.feature_indices or params.missing_policy != RAISE or not has_unpacked_loop(params):
        return False
    cdef MemoryOrder order = get_memory_order(params, y)
    return order != STRIDED and (not is_paired or get_memory_order(params, x) == order)


cdef inline const real[:, :] view_unpacked_rows(const MeasureParams* params, const PackedBlock* block,
                                                MemoryOrder order) noexcept nogil:
    """Return the block's rows in the caller's data, with the strides that `order` implies as constants."""
    cdef Py_ssize_t row_stride = block.rows.row_stride, column_stride = block.rows.column_stride
    if order == ROW_MAJOR:
        column_stride = sizeof(real)
        row_stride = params.packed_feature_count * column_stride
    elif order == COLUMN_MAJOR:
        row_stride = sizeof(real)
    return view_strided_real_matrix(get_row_address(block.rows, block.start), block.row_count,
                                    params.packed_feature_count, row_stride, column_stride)


cdef inline void clear_group_sums(GroupSums* sums) noexcept nogil:
    sums.total = sums.x_norm = sums.y_norm = broadcast_constant(0)


cdef inline void add_unpacked_feature(UnpackedLoop loop, GroupSums* sums, vector x, vector y,
                                      real weight) noexcept nogil:
    cdef FeatureParams feature
    feature.weight = broadcast(weight)
    sums.total = add_inline_term(loop.term.code, sums.total, x, y, feature)
    if loop.computes_norms:
        sums.x_norm = multiply_add(x, x, sums.x_norm)
        sums.y_norm = multiply_add(y, y, sums.y_norm)
    elif not loop.term.flags & PROPAGATES:  # x_norm stays 0, or becomes NaN after a NaN or infinite input
        sums.x_norm = multiply_add(x - y, broadcast_constant(0), sums.x_norm)


cdef inline void flush_block_sums(UnpackedLoop loop, GroupSums* sums, GroupSums* block_sums) noexcept nogil:
    """Add `block_sums` to `sums`, and reset them."""
    sums.total = combine_totals(loop.term, sums.total, block_sums.total)
    sums.x_norm = sums.x_norm + block_sums.x_norm
    sums.y_norm = sums.y_norm + block_sums.y_norm
    clear_group_sums(block_sums)


cdef inline void load_transposed_features(const real[:, :] rows, Py_ssize_t row, Py_ssize_t k,
                                          vector* features) noexcept nogil:
    """Load HALF_LANES features from `k` on, of LANES rows from `row` on, as one vector per feature."""
    cdef size_t prefetch_address = (<size_t>&rows[row, 0] + k * sizeof(vector)
                                    + max(rows.shape[1] * <int>sizeof(vector), <int>READ_AHEAD))
    cdef const real[:, ::1] block = view_real_rows(make_opaque_address(&rows[row, k]), LANES, HALF_LANES,
                                                   rows.strides[0])
    cdef int i
    for i in range(<int>HALF_LANES):
        prefetch(<const char*>(prefetch_address + i * sizeof(vector)))
        features[i] = load_halves(&block[i, 0], &block[i + <int>LANES // 2, 0])
    transpose_halves(features)


cdef inline void add_transposed_features(UnpackedLoop loop, GroupSums* sums, const real[:, :] x, const real[:, :] y,
                                         Py_ssize_t i, Py_ssize_t j, const real[::1] weights, Py_ssize_t k,
                                         Py_ssize_t weight_index, int skipped_count) noexcept nogil:
    """Add the HALF_LANES features from `k` on, except the first `skipped_count`."""
    cdef const real[:] x_values = view_strided_reals(&x[i, k], HALF_LANES, x.strides[1])
    cdef vector x_features[HALF_LANES]
    cdef vector y_features[HALF_LANES]
    cdef int n
    if loop.is_paired:
        load_transposed_features(x, j, k, x_features)
    load_transposed_features(y, j, k, y_features)
    for n in range(<int>HALF_LANES):
        if n >= skipped_count:
            add_unpacked_feature(loop, sums, x_features[n] if loop.is_paired else broadcast(x_values[n]), y_features[n],
                                 weights[weight_index + n])


cdef inline void sum_row_major_group(UnpackedLoop loop, const MeasureParams* params, const real[:, :] x,
                                     const real[:, :] y, Py_ssize_t i, Py_ssize_t j, GroupSums* sums) noexcept nogil:
    """Sum row `i` of `x`, or the paired rows, with the LANES rows of `y` from `j` on."""
    cdef Py_ssize_t feature_count = y.shape[1], start = 0, stop, k
    cdef const real[::1] weights = view_reals(NULL, 0)
    cdef GroupSums block_sums
    clear_group_sums(&block_sums)
    while start < feature_count:
        k, stop = start, min(feature_count, start + FEATURE_BLOCK_SIZE)
        weights = view_factors(params.by_precision[<int>IS_F64].weights, start, stop - start)
        while k + <int>HALF_LANES <= stop:
            add_transposed_features(loop, &block_sums, x, y, i, j, weights, k, k - start, 0)
            k += HALF_LANES
        if k < stop:  # the last load overlaps the previous one, and skips the features that were already added
            add_transposed_features(loop, &block_sums, x, y, i, j, weights, stop - <int>HALF_LANES,
                                    stop - <int>HALF_LANES - start, max(1, k + <int>HALF_LANES - stop))
        flush_block_sums(loop, sums, &block_sums)
        start = stop


cdef inline void sum_column_major_groups(UnpackedLoop loop, const MeasureParams* params, const real[:, :] x,
                                         const real[:, :] y, Py_ssize_t i, const Py_ssize_t* group_starts,
                                         GroupSums* sums) noexcept nogil:
    """Sum row `i` of `x`, or the paired rows, with the LANES rows of `y` from each of `group_starts` on."""
    cdef Py_ssize_t feature_count = y.shape[1], start = 0, stop, j, k
    cdef const real[::1] weights = view_reals(NULL, 0)
    cdef GroupSums block_sums[COLUMN_GROUPS]
    cdef int group
    for group in range(COLUMN_GROUPS):
        clear_group_sums(&block_sums[group])
    while start < feature_count:
        stop = min(feature_count, start + FEATURE_BLOCK_SIZE)
        weights = view_factors(params.by_precision[<int>IS_F64].weights, start, stop - start)
        for k in range(start, stop):
            for group in range(COLUMN_GROUPS):
                j = group_starts[group]
                prefetch(<const char*>(<size_t>&y[j, k] + COLUMN_PREFETCH_BYTES))
                if loop.is_paired:
                    prefetch(<const char*>(<size_t>&x[j, k] + COLUMN_PREFETCH_BYTES))
                add_unpacked_feature(loop, &block_sums[group], load(&x[j, k]) if loop.is_paired else broadcast(x[i, k]),
                                     load(&y[j, k]), weights[k - start])
        for group in range(COLUMN_GROUPS):
            flush_block_sums(loop, &sums[group], &block_sums[group])
        start = stop


cdef inline void convert_to_row_norms(const MeasureParams* params, real[::1] norms) noexcept nogil:
    """Replace each row's sum of squares by the norm that the postprocess reads. `norms` is padded to whole vectors."""
    cdef Py_ssize_t j = 0
    while j < norms.shape[0]:
        store(&norms[j], compute_row_norm(params, load_prefix(&norms[j], norms.shape[0] - j)))
        j += LANES


cdef inline void run_unpacked_loop(UnpackedLoop loop, const Tile* tile) noexcept nogil:
    cdef const MeasureParams* params = tile.params
    cdef const real[:, :] x = view_unpacked_rows(params, &tile.x, loop.order if loop.is_paired else STRIDED)
    cdef const real[:, :] y = view_unpacked_rows(params, &tile.y, loop.order)
    cdef real[:, :, ::1] totals = view_tile_totals(tile)
    cdef real[::1] x_norms = view_reals(<real*>tile.x.norms, x.shape[0])
    cdef real[::1] y_norms = view_reals(<real*>tile.y.norms, y.shape[0])
    cdef int group_count = 1 if loop.order == ROW_MAJOR else COLUMN_GROUPS, group
    cdef Py_ssize_t start = 0, i, j
    cdef Py_ssize_t group_starts[COLUMN_GROUPS]
    cdef GroupSums sums[COLUMN_GROUPS]
    while start < y.shape[0]:
        for group in range(group_count):  # the last group overlaps the previous one
            group_starts[group] = min(start + group * <int>LANES, y.shape[0] - <int>LANES)
        for i in range(1 if loop.is_paired else x.shape[0]):
            for group in range(group_count):
                clear_group_sums(&sums[group])
            if loop.order == ROW_MAJOR:
                sum_row_major_group(loop, params, x, y, i, group_starts[0], sums)
            else:
                sum_column_major_groups(loop, params, x, y, i, group_starts, sums)
            for group in range(group_count):
                j = group_starts[group]
                if not loop.term.flags & PROPAGATES:
                    sums[group].total = sums[group].total + sums[group].x_norm
                store(&totals[0, i, j], sums[group].total)
                if not loop.computes_norms:
                    continue
                store(&y_norms[j], sums[group].y_norm)
                if loop.is_paired:
                    store(&x_norms[j], sums[group].x_norm)
                else:
                    x_norms[i] = get_first_lane(sums[group].x_norm)
        start += group_count * <int>LANES
    if loop.computes_norms:
        convert_to_row_norms(params, x_norms)
        convert_to_row_norms(params, y_norms)


cdef inline void dispatch_unpacked_term(bint is_paired, MemoryOrder order, const Tile* tile) noexcept nogil:
    cdef Term term = <Term>tile.params.terms[0]
    if tile.params.row_term != NO_TERM:
        run_unpacked_loop(UnpackedLoop(get_term_info(PRODUCT), True, is_paired, order), tile)
    elif term == PRODUCT:
        run_unpacked_loop(UnpackedLoop(get_term_info(PRODUCT), False, is_paired, order), tile)
    elif term == WEIGHTED_PRODUCT:
        run_unpacked_loop(UnpackedLoop(get_term_info(WEIGHTED_PRODUCT), False, is_paired, order), tile)
    elif term == SQUARED_DIFF:
        run_unpacked_loop(UnpackedLoop(get_term_info(SQUARED_DIFF), False, is_paired, order), tile)
    elif term == WEIGHTED_SQUARED_DIFF:
        run_unpacked_loop(UnpackedLoop(get_term_info(WEIGHTED_SQUARED_DIFF), False, is_paired, order), tile)
    elif term == ABSOLUTE_DIFF:
        run_unpacked_loop(UnpackedLoop(get_term_info(ABSOLUTE_DIFF), False, is_paired, order), tile)
    elif term == MAX_DIFF:
        run_unpacked_loop(UnpackedLoop(get_term_info(MAX_DIFF), False, is_paired, order), tile)
    else:
        run_unpacked_loop(UnpackedLoop(get_term_info(UNEQUAL), False, is_paired, order), tile)


cdef void accumulate_unpacked(const Tile* tile) noexcept nogil:
    """Fill the totals and norms of an UNPACKED tile, which must have at least LANES rows of y."""
    if get_memory_order(tile.params, tile.y.rows) == ROW_MAJOR:
        if tile.is_paired:
            dispatch_unpacked_term(True, ROW_MAJOR, tile)
        else:
            dispatch_unpacked_term(False, ROW_MAJOR, tile)
    elif tile.is_paired:
        dispatch_unpacked_term(True, COLUMN_MAJOR, tile)
    else:
        dispatch_unpacked_term(False, COLUMN_MAJOR, tile)


cdef void pack_unpacked_tile(Tile* tile) noexcept nogil:
    tile.x.flags = pack_rows(tile.params, &tile.x, tile.scratch, True)
    tile.y.flags = pack_rows(tile.params, &tile.y, tile.scratch, True)
    tile.status |= (tile.x.flags | tile.y.flags) & FAILED
