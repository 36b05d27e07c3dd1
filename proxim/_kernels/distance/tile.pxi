# The values of one tile, which is up to TILE_ROWS rows of x against a block of y.
#
# Data flow: packed rows -> microkernel (terms) -> totals -> postprocess -> values. The pairs that a guard rejects are
# recomputed by the vector fallback, and those that remain by the scalar fallback. Conversions are applied last.

cdef inline bint can_skip_guards(const Tile* tile) noexcept nogil:
    return not tile.params.is_per_pair and not (tile.x.flags | tile.y.flags) & (HAS_MISSING | MAY_OVERFLOW)


cdef inline real[:, ::1] view_tile_values(const Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    return view_real_matrix(<real*>out, get_result_row_count(tile), tile.y.row_count, stride)


cdef inline bint run_postprocess_loop(Postprocess postprocess, bint is_guarded, const Tile* tile,
                                      real[:, ::1] values) noexcept nogil:
    """Postprocess the tile's totals into `values`, and return whether a guard has rejected any pair."""
    cdef MeasureParams params = tile.params[0]  # a copy, which the stores cannot alias
    cdef const real[:, :, ::1] planes = view_tile_totals(tile)
    cdef const real[::1] x_norms = view_reals(<const real*>tile.x.norms, tile.x.row_count)
    cdef const real[::1] y_norms = view_reals(<const real*>tile.y.norms, tile.y.row_count)
    cdef Py_ssize_t column_count = values.shape[1], i, j
    cdef bint is_paired = is_guarded and tile.is_paired
    cdef bint may_overflow = is_guarded and (tile.x.flags | tile.y.flags) & MAY_OVERFLOW
    cdef mask is_accepted = mask_first_lanes(LANES)
    cdef vector value
    cdef Totals totals
    cdef double ratio[9]
    cdef int plane
    if postprocess == COUNT_RATIO or postprocess == BIT_RATIO:
        params.ratio = <const double*>memcpy(ratio, params.ratio, sizeof(ratio))
    totals.has_missing = is_guarded and should_mask_missing(tile)
    totals.is_guarded = is_guarded
    totals.min_total = broadcast_constant(params.by_precision[<int>IS_F64].min_total if may_overflow else 0)
    totals.used_weight = broadcast_constant(params.by_precision[<int>IS_F64].total_weight)
    for i in range(values.shape[0]):
        totals.x_norm = broadcast(x_norms[i])
        j = 0
        while j < column_count:
            for plane in range(get_term_count(postprocess)):
                totals.terms[plane] = load(&planes[plane if plane < params.term_count else 0, i, j])
            totals.y_norm = load(&y_norms[j])
            if is_paired:
                totals.x_norm = load(&x_norms[j])
            if totals.has_missing:
                totals.used_weight = load(&planes[params.term_count, i, j])
                if postprocess in (COSINE, COUNT_COSINE, TANIMOTO, RELATIVE_NORM):
                    load_masked_norms(&params, &totals, planes, i, j)
            value = apply_postprocess(postprocess, &params, &totals)
            store_prefix(&values[i, j], value, column_count - j)
            if column_count - j < LANES:
                value = select_lanes(mask_first_lanes(column_count - j), value, broadcast_constant(0))
            is_accepted &= ordered(value, value)
            j += LANES
    return get_mask_bits(~is_accepted) != 0


cdef inline bint dispatch_guards(Postprocess postprocess, const Tile* tile, real[:, ::1] values) noexcept nogil:
    if tile.is_paired or not can_skip_guards(tile):
        return run_postprocess_loop(postprocess, True, tile, values)
    return run_postprocess_loop(postprocess, False, tile, values)


cdef bint postprocess_totals(const Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    """Postprocess the tile's totals into `out`, and return whether a guard has rejected any pair.

    Each branch passes the postprocess as a constant, so that C compiles the loop once for each.
    """
    cdef Postprocess postprocess = tile.params.postprocess
    cdef real[:, ::1] values = view_tile_values(tile, out, stride)
    if postprocess == SUM:
        return dispatch_guards(SUM, tile, values)
    elif postprocess == MAX_TERM:
        return dispatch_guards(MAX_TERM, tile, values)
    elif postprocess == SQUARE_ROOT:
        return dispatch_guards(SQUARE_ROOT, tile, values)
    elif postprocess == ROOT:
        return dispatch_guards(ROOT, tile, values)
    elif postprocess == MEAN:
        return dispatch_guards(MEAN, tile, values)
    elif postprocess == ROOT_MEAN:
        return dispatch_guards(ROOT_MEAN, tile, values)
    elif postprocess == RATIO:
        return dispatch_guards(RATIO, tile, values)
    elif postprocess == OVERLAP:
        return dispatch_guards(OVERLAP, tile, values)
    elif postprocess == COSINE:
        return dispatch_guards(COSINE, tile, values)
    elif postprocess == ANGLE:
        return dispatch_guards(ANGLE, tile, values)
    elif postprocess == TANIMOTO:
        return dispatch_guards(TANIMOTO, tile, values)
    elif postprocess == RELATIVE_NORM or not IS_F64:  # see `has_f32_postprocess`
        return dispatch_guards(RELATIVE_NORM, tile, values)
    elif postprocess == GOWER:
        return dispatch_guards(GOWER, tile, values)
    elif postprocess == LOG_RANGE:
        return dispatch_guards(LOG_RANGE, tile, values)
    elif postprocess == JENSEN_SHANNON:
        return dispatch_guards(JENSEN_SHANNON, tile, values)
    elif postprocess == TRANSFORMED_NORM:
        return dispatch_guards(TRANSFORMED_NORM, tile, values)
    elif postprocess == TRANSFORMED_SUM:
        return run_postprocess_loop(TRANSFORMED_SUM, True, tile, values)
    elif postprocess == HALF_CHORD:
        return run_postprocess_loop(HALF_CHORD, True, tile, values)
    elif postprocess == ARC:
        return run_postprocess_loop(ARC, True, tile, values)
    elif postprocess == RELATIVE_ENTROPY:
        return run_postprocess_loop(RELATIVE_ENTROPY, True, tile, values)
    elif postprocess == COUNT_RATIO:
        return dispatch_guards(COUNT_RATIO, tile, values)
    elif postprocess == BIT_RATIO:
        return dispatch_guards(BIT_RATIO, tile, values)
    elif postprocess == COUNT_COSINE:
        return dispatch_guards(COUNT_COSINE, tile, values)
    return dispatch_guards(YULE, tile, values)


cdef inline double compute_tile_pair(Tile* tile, Py_ssize_t i, Py_ssize_t j, bint needs_fallback) noexcept nogil:
    """Return the value at (i, j) of the tile, computed from the original rows."""
    return tile.f64_kernels.compute_pair(
        get_original_params(tile.params), tile.x.rows, tile.x.start + (j if tile.is_paired else i), tile.y.rows,
        tile.y.start + j, needs_fallback, &tile.status)


cdef inline unsigned int apply_vector_fallback(const Tile* tile, real[:, ::1] values, Py_ssize_t i,
                                               Py_ssize_t j) noexcept nogil:
    """Recompute the rejected pairs of the vector at values[i, j]. Return the lanes that need the scalar fallback."""
    cdef const MeasureParams* params = tile.params
    cdef Py_ssize_t remaining_count = values.shape[1] - j
    cdef vector value = load_prefix(&values[i, j], remaining_count)
    cdef mask is_rejected = ~ordered(value, value), is_equal
    cdef real recomputed[LANES]
    if get_mask_bits(is_rejected):
        clear_undefined_lanes(tile, i, j, &is_rejected)
    if get_mask_bits(is_rejected) and params.postprocess == COSINE:
        is_equal = is_rejected
        clear_unequal_lanes(tile, i, j, &is_equal)
        value = select_lanes(is_equal, broadcast_constant(not params.is_complement), value)
        is_rejected &= ~is_equal
        store_prefix(&values[i, j], value, remaining_count)
    if not get_mask_bits(is_rejected) or not can_recompute_vector(params):
        return get_mask_bits(is_rejected)
    # Rows that are packed as bytes have only the scalar fallback, and results must not depend on the packing.
    if params.postprocess == COSINE and are_int8_rows(params.feature_count, tile.x.rows, tile.y.rows):
        return get_mask_bits(is_rejected)
    recompute_vector(tile, i, j, &is_rejected, recomputed)
    value = select_lanes(is_rejected, load(recomputed), value)
    store_prefix(&values[i, j], value, remaining_count)
    return get_mask_bits(is_rejected & ~ordered(value, value))


cdef inline void recompute_rejected_pairs(Tile* tile, real[:, ::1] values) noexcept nogil:
    """Replace each NaN in `values` through the fallbacks. If the measure `is_per_pair`, compute all values."""
    cdef bint is_per_pair = tile.params.is_per_pair
    cdef Py_ssize_t column_count = values.shape[1], start, i, j
    cdef uint64_t pending_lanes
    for i in range(values.shape[0]):
        start = 0
        while start < column_count and not tile.status:
            if is_per_pair:
                pending_lanes = (1ULL << min(column_count - start, <int>LANES)) - 1
            else:
                pending_lanes = apply_vector_fallback(tile, values, i, start)
            while pending_lanes:
                j = start + count_trailing_zeros(pending_lanes)
                pending_lanes &= pending_lanes - 1
                values[i, j] = <real>compute_tile_pair(tile, i, j, not is_per_pair)
            start += LANES


cdef void enforce_min_shared_count(Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    """Set the value of each pair with fewer than `min_shared` features that are non-missing in both rows to NaN."""
    cdef const MeasureParams* params = tile.params
    cdef real[:, ::1] values = view_tile_values(tile, out, stride)
    cdef real[:, ::1] shared_counts = view_tile_totals(tile)[1]  # the SKIP policy has at least two planes
    cdef LoopArguments arguments = LoopArguments(
        params, <const real*>tile.x.values, <const real*>tile.y.values, tile.x.row_count, tile.y.row_count, tile.stride,
        &shared_counts[0, 0], True, NO_EPILOGUE, NULL, 0, 0, 0)
    cdef Py_ssize_t i, j
    if tile.is_paired:
        sum_paired_rows(ONE, &arguments)
    else:
        sum_masked_pairs(ONE, &arguments)
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            if shared_counts[i, j] < params.min_shared and not isnan(values[i, j]):
                # A row transform may turn non-missing values into NaN, so only the original rows give the true count.
                values[i, j] = NAN if params.row_transform == NO_TRANSFORM else compute_tile_pair(tile, i, j, True)


cdef void compute_tile_pairs(Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    cdef const MeasureParams* params = tile.params
    cdef Epilogue epilogue
    if tile.y.flags & UNPACKED:
        if tile.y.row_count >= LANES:
            accumulate_unpacked(tile)
            if not postprocess_totals(tile, out, stride):
                return
        pack_unpacked_tile(tile)
    if can_skip_guards(tile) and is_total_or_square_root(params.postprocess):
        if params.postprocess == SQUARE_ROOT:
            epilogue = STORE_SQUARE_ROOTS
        else:
            epilogue = NO_EPILOGUE if out == tile.totals else STORE_TOTALS
        accumulate_with_epilogue(tile, epilogue, out, stride * sizeof(real), sizeof(real))
        return
    if not params.is_per_pair:
        accumulate_with_epilogue(tile, PREFETCH_TARGET if tile.destination else NO_EPILOGUE, tile.destination,
                                 tile.destination_stride, tile.destination_size)
        if not postprocess_totals(tile, out, stride) or params.symbol_bits:  # counts of symbols are exact
            return
    recompute_rejected_pairs(tile, view_tile_values(tile, out, stride))


cdef inline bint has_incomplete_x_row(const Tile* tile) noexcept nogil:
    cdef const real[:, :, ::1] x = view_packed_rows(<const real*>tile.x.values, tile.x.row_count,
                                                    tile.params.packed_feature_count)
    cdef Py_ssize_t i, k
    for i in range(tile.x.row_count if tile.x.flags & HAS_MISSING else 0):
        for k in range(x.shape[1]):
            if isnan(x[i // <int>LANES, k, i % <int>LANES]):
                return True
    return False


cdef inline Tile slice_tile_columns(const Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Return the columns of `tile` from `start`, which is a multiple of LANES, to `stop`."""
    cdef Tile result = tile[0]
    result.y.start += start
    result.y.row_count = min(stop, tile.y.row_count) - start
    result.y.values += start * tile.params.packed_feature_count * sizeof(real)
    result.y.norms += start * sizeof(real)
    result.totals = <real*>tile.totals + start
    if tile.destination:
        result.destination += start * tile.destination_size
    return result


cdef inline int get_segment_size() noexcept nogil:
    """Return the number of rows of y for which missing values are detected together. It is a multiple of LANES."""
    return 24 if LANES <= 4 else 48


cdef inline bint is_segment_incomplete(const Tile* tile, Py_ssize_t start) noexcept nogil:
    """Return whether the segment of y that begins at row `start` has a missing value."""
    cdef Py_ssize_t feature_count = tile.params.packed_feature_count, group, k
    cdef const real[:, :, ::1] y = view_packed_rows(<const real*>tile.y.values + start * feature_count,
                                                    min(tile.y.row_count - start, get_segment_size()), feature_count)
    cdef mask is_present = mask_first_lanes(LANES)
    for group in range(y.shape[0] if tile.y.flags & HAS_MISSING else 0):
        for k in range(0, feature_count, 2):
            is_present &= ordered(load(&y[group, k, 0]), load(&y[group, min(k + 1, feature_count - 1), 0]))
        if get_mask_bits(~is_present):
            return True
    return False


cdef inline void compute_tile_segments(Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    """Compute a tile whose rows of x are complete, skipping missing values only in the segments of y that have any.

    The microkernel may write totals past the end of a segment, so the segments go from left to right.
    """
    cdef Py_ssize_t start = 0, stop
    cdef bint is_incomplete = is_segment_incomplete(tile, 0)
    cdef Tile segments
    while start < tile.y.row_count:
        stop = start + get_segment_size()
        while stop < tile.y.row_count and is_segment_incomplete(tile, stop) == is_incomplete:
            stop += get_segment_size()
        segments = slice_tile_columns(tile, start, stop)
        if not is_incomplete:
            segments.x.flags &= ~HAS_MISSING
            segments.y.flags &= ~HAS_MISSING
        compute_tile_pairs(&segments, <real*>out + start, stride)
        tile.status = segments.status
        start, is_incomplete = stop, not is_incomplete


cdef void compute_tile(Tile* tile, void* out, Py_ssize_t stride) noexcept nogil:
    """Store the tile's values, before any conversion, in `out`, which may be `tile.totals`."""
    if should_mask_missing(tile) and not (tile.params.is_per_pair or tile.is_paired or has_incomplete_x_row(tile)):
        compute_tile_segments(tile, out, stride)
    else:
        compute_tile_pairs(tile, out, stride)
    if (IS_F64 and tile.params.min_shared > 1 and (tile.x.flags | tile.y.flags) & HAS_MISSING
            and not tile.params.is_per_pair and tile.params.postprocess != GOWER):
        enforce_min_shared_count(tile, out, stride)


cdef void compute_tile_values(Tile* tile) noexcept nogil:
    """Store the tile's final values in `tile.values`, as float64."""
    cdef const real[:, ::1] f32_values = view_tile_values(tile, tile.totals, tile.stride)
    cdef double[:, ::1] values = view_double_matrix(tile.values, f32_values.shape[0], f32_values.shape[1], tile.stride)
    cdef Py_ssize_t i, j
    compute_tile(tile, <void*>tile.values if IS_F64 else tile.totals, tile.stride)
    for i in range(values.shape[0]):
        if not IS_F64:
            for j in range(values.shape[1]):
                values[i, j] = f32_values[i, j]
        if tile.params.conversion_count or (IS_F64 and tile.params.has_f32_result):
            tile.f64_kernels.apply_conversions(tile.params, &values[i, 0], values.shape[1])
