# The vectorized fallback, which recomputes LANES rejected pairs at a time from the packed rows.
#
# One pass over the features finds each pair's scale factors, and a second sums the scaled features. Pairs that are
# still NaN go to scalar.pxi.

cdef enum FallbackPass:  # selects the two totals that a pass over the features accumulates
    SQUARED_NORMS  # the sums of x * x and of y * y
    ROW_SUMS  # the sums of x and of y
    CHORD  # the squared difference, and the difference of the squares
    BOTH_CHORDS  # the squared difference, and the squared sum
    DIVERGENCE  # the Jensen-Shannon terms only
    MAX_DIFFERENCE  # the maximum scaled difference, and the sum of the differences
    POWERS  # the powers of the scaled differences, and the weight of the non-missing features

cdef struct FallbackBatch:  # the state of LANES pairs that are recomputed together
    const MeasureParams* params
    bint is_paired
    int x_lane  # unless `is_paired`, the lane of x's group that is compared with all lanes of y's
    mask is_active  # the lanes to recompute; the others compute on zeros, which avoids slow special values
    mask propagates_nan  # all lanes if a NaN must make its pair NaN, and none if that feature is skipped
    vector x_factor, y_factor
    vector totals[2]


cdef inline const real[:, ::1] view_group(const MeasureParams* params, const PackedBlock* block,
                                          Py_ssize_t row) noexcept nogil:
    """Return the group of `block` that contains `row`, as [feature, lane]."""
    cdef const real[:, :, ::1] packed = view_packed_rows(<const real*>block.values, block.row_count,
                                                         params.packed_feature_count)
    return packed[row // <int>LANES]


cdef inline vector compute_divergence_term(vector x, vector y) noexcept nogil:
    """Return 4 times a feature's Jensen-Shannon term, from the relative difference t, which avoids cancellation."""
    cdef vector one = broadcast_constant(1)
    cdef vector t = vector_abs(x - y) / select_lanes(equal(x, y), one, x + y), square = t * t
    cdef vector value = square * (one + square * (broadcast_constant(1 / 6.0) + square * (
        broadcast_constant(1 / 15.0) + square * broadcast_constant(1 / 28.0))))
    # Where `square` is below 1e-3, the first omitted term of the series is at most 2e-14 of the leading term.
    cdef mask needs_log = less_equal(broadcast_constant(1e-3), square)
    cdef vector log_form
    if get_mask_bits(needs_log):
        log_form = (one + t) * vector_log2(one + t) + (one - t) * vector_log2(one - t)
        value = select_lanes(needs_log, log_form * broadcast_constant(M_LN2), value)
    return (x + y) * value


cdef inline vector compute_product_error(vector a, vector b) noexcept nogil:
    """Return the rounding error of a * b."""
    return multiply_add(a, b, -(a * b))


cdef inline void add_pass_terms(FallbackPass kind, const FallbackBatch* batch, vector x, vector y, vector weight,
                                vector scale, vector* totals) noexcept nogil:
    """Add one feature's terms of the pass `kind` to the two `totals`."""
    cdef mask is_used = (ordered(x, y) | batch.propagates_nan) & batch.is_active
    cdef vector diff, scaling_error
    x = select_lanes(is_used, x, broadcast_constant(0))
    y = select_lanes(is_used, y, broadcast_constant(0))
    if kind == SQUARED_NORMS:
        totals[0] = multiply_add(weight, x * x, totals[0])
        totals[1] = multiply_add(weight, y * y, totals[1])
    elif kind == ROW_SUMS:
        totals[0] = totals[0] + x
        totals[1] = totals[1] + y
    elif kind == CHORD or kind == BOTH_CHORDS:
        scaling_error = compute_product_error(x, batch.x_factor) - compute_product_error(y, batch.y_factor)
        x, y = x * batch.x_factor, y * batch.y_factor
        # In float32, the rounding error of the scaling is a large part of a small difference.
        diff = x - y + scaling_error if kind == CHORD and not IS_F64 else x - y
        totals[0] = multiply_add(weight * diff, diff, totals[0])
        totals[1] = multiply_add(weight * (x + y), diff if kind == CHORD else x + y, totals[1])
    elif kind == DIVERGENCE:
        totals[0] = totals[0] + compute_divergence_term(x * batch.x_factor, y * batch.y_factor)
    elif kind == MAX_DIFFERENCE:
        totals[0] = vector_max(vector_abs(x - y) * scale, totals[0])
        totals[1] = totals[1] + vector_abs(x - y)
    else:
        totals[0] = totals[0] + vector_power(vector_abs(x - y) * scale * batch.x_factor, batch.params.p)
        totals[1] = select_lanes(is_used, totals[1] + weight, totals[1])


cdef inline void add_pass_block(FallbackPass kind, FallbackBatch* batch, const real[:, ::1] x, const real[:, ::1] y,
                                Py_ssize_t start) noexcept nogil:
    """Add the terms of up to FEATURE_BLOCK_SIZE features from feature `start` to `batch.totals`."""
    cdef const PrecisionParams* factors = &batch.params.by_precision[<int>IS_F64]
    cdef Py_ssize_t block_size = min(y.shape[0] - start, FEATURE_BLOCK_SIZE), k
    cdef const real[::1] weights = view_factors(factors.weights, start, block_size)
    cdef const real[::1] scales = view_factors(factors.scales, start, block_size)
    cdef vector block_totals[2]
    cdef vector x_value
    block_totals[0] = block_totals[1] = broadcast_constant(0)
    for k in range(block_size):
        x_value = load(&x[start + k, 0]) if batch.is_paired else broadcast(x[start + k, batch.x_lane])
        add_pass_terms(kind, batch, x_value, load(&y[start + k, 0]), broadcast(weights[k]), broadcast(scales[k]),
                       block_totals)
    if kind == MAX_DIFFERENCE:
        batch.totals[0] = vector_max(block_totals[0], batch.totals[0])
    else:
        batch.totals[0] = batch.totals[0] + block_totals[0]
    batch.totals[1] = batch.totals[1] + block_totals[1]


cdef inline void run_pass(FallbackPass kind, FallbackBatch* batch, const real[:, ::1] x,
                          const real[:, ::1] y) noexcept nogil:
    """Set `batch.totals` by one pass over the features of the groups `x` and `y`."""
    cdef Py_ssize_t start = 0
    batch.totals[0] = batch.totals[1] = broadcast_constant(0)
    while start < y.shape[0]:
        add_pass_block(kind, batch, x, y, start)
        start += FEATURE_BLOCK_SIZE


cdef inline vector guard_rounding_noise(vector total, double noise_floor) noexcept nogil:
    """Return `total`, with NaN where it is nonzero but at most `noise_floor`.

    Proportional rows must have a distance of exactly 0, which only recompute_pair can distinguish from rounding error.
    Their scaled features differ by one or two roundings, and `noise_floor` is the square of about 100 roundings.
    """
    return select_lanes(equal(total, broadcast_constant(0)) | less(broadcast_constant(noise_floor), total), total,
                        broadcast_constant(NAN))


cdef inline vector recompute_direction_batch(FallbackBatch* batch, const real[:, ::1] x,
                                             const real[:, ::1] y) noexcept nogil:
    """Return the angles, cosines or cosine distances, from the chords between the normalized rows."""
    cdef const MeasureParams* params = batch.params
    cdef vector distance, chord
    run_pass(SQUARED_NORMS, batch, x, y)
    batch.x_factor = compute_row_norm(params, batch.totals[0])
    batch.y_factor = compute_row_norm(params, batch.totals[1])
    if params.postprocess == ANGLE:
        run_pass(BOTH_CHORDS, batch, x, y)
        chord = vector_sqrt(guard_rounding_noise(batch.totals[0], 1e-26 if IS_F64 else 1e-10))
        return broadcast_constant(2) * vector_atan2(chord, vector_sqrt(batch.totals[1]))
    run_pass(CHORD, batch, x, y)
    # The normalized lengths are 1 only up to rounding. The second term removes their difference from the chord.
    distance = batch.totals[0] * broadcast_constant(0.5) - batch.totals[1] * batch.totals[1] * broadcast_constant(0.125)
    distance = vector_min(broadcast_constant(2), distance)
    if IS_F64:
        distance = select_lanes(less_equal(distance, broadcast_constant(REAL_EPSILON * REAL_EPSILON)),
                                broadcast_constant(0), distance)
    else:
        distance = guard_rounding_noise(distance, 1e-11)
    return distance if params.is_complement else broadcast_constant(1) - distance


cdef inline vector recompute_divergence_batch(FallbackBatch* batch, const real[:, ::1] x,
                                              const real[:, ::1] y) noexcept nogil:
    """Return the Jensen-Shannon distances."""
    cdef vector min_total = broadcast_constant(batch.params.by_precision[<int>IS_F64].min_total)
    run_pass(ROW_SUMS, batch, x, y)
    batch.x_factor = broadcast_constant(1) / guard_total(batch.totals[0], min_total)
    batch.y_factor = broadcast_constant(1) / guard_total(batch.totals[1], min_total)
    run_pass(DIVERGENCE, batch, x, y)
    return clamp_to_bounds(batch.params, vector_sqrt(guard_rounding_noise(batch.totals[0], 1e-26))
                           * broadcast_constant(0.5))


cdef inline vector recompute_minkowski_batch(FallbackBatch* batch, const real[:, ::1] x,
                                             const real[:, ::1] y) noexcept nogil:
    """Return the Minkowski distances, with each pair's differences divided by their maximum."""
    cdef const MeasureParams* params = batch.params
    cdef vector zero = broadcast_constant(0), max_diff, total, distance
    run_pass(MAX_DIFFERENCE, batch, x, y)
    cdef mask is_equal = equal(batch.totals[1], zero)
    if not get_mask_bits(~is_equal) and params.missing_policy != SKIP:
        return zero
    max_diff = guard_total(batch.totals[0], broadcast_constant(1e-280))  # so that its reciprocal cannot overflow
    batch.x_factor = broadcast_constant(1) / max_diff
    run_pass(POWERS, batch, x, y)
    total = batch.totals[0] * (broadcast_constant(params.by_precision[<int>IS_F64].total_weight) / batch.totals[1])
    distance = max_diff * vector_root(guard_total(total, broadcast_constant(0.5)), params.p)
    return select_lanes(is_equal & less(zero, batch.totals[1]), zero, guard_total(distance, zero))


cdef inline bint can_recompute_vector(const MeasureParams* params) noexcept nogil:
    """Return whether recompute_vector supports `params` in this precision."""
    if params.row_transform == WRAP:
        return False
    if params.postprocess == ROOT:
        return IS_F64 and params.p >= 1 and params.terms[0] != POWER_AGREEMENT
    if params.postprocess == COSINE:  # a row transform in float32 rounds away the differences between close rows
        return IS_F64 or (HAS_FMA and params.row_transform == NO_TRANSFORM)
    return params.postprocess == ANGLE or (IS_F64 and params.postprocess == JENSEN_SHANNON)


cdef void recompute_vector(const Tile* tile, Py_ssize_t i, Py_ssize_t j, const mask* is_active,
                           real* out) noexcept nogil:
    """Store in `out` the values of the tile's row `i` and the LANES columns from `j`, in the `is_active` lanes."""
    cdef const MeasureParams* params = tile.params
    cdef const real[:, ::1] x = view_group(params, &tile.x, j if tile.is_paired else i)
    cdef const real[:, ::1] y = view_group(params, &tile.y, j)
    # Centered or ranked rows cannot skip a feature here, since the transform depends on the remaining features.
    cdef bint skips_missing = params.missing_policy == SKIP and params.row_transform not in (CENTER, RANKS)
    cdef FallbackBatch batch
    batch.params = params
    batch.is_paired = tile.is_paired
    batch.x_lane = i % <int>LANES
    batch.is_active = is_active[0]
    batch.propagates_nan = mask_first_lanes(0 if skips_missing else <int>LANES)
    if IS_F64 and params.postprocess == ROOT:
        store(out, recompute_minkowski_batch(&batch, x, y))
    elif IS_F64 and params.postprocess == JENSEN_SHANNON:
        store(out, recompute_divergence_batch(&batch, x, y))
    else:
        store(out, recompute_direction_batch(&batch, x, y))


cdef inline void clear_undefined_lanes(const Tile* tile, Py_ssize_t i, Py_ssize_t j, mask* lanes) noexcept nogil:
    """Clear the `lanes` of row `i` from column `j` for which recompute_pair would return NaN without an error."""
    cdef const MeasureParams* params = tile.params
    cdef const real[::1] x_norms = view_reals(<const real*>tile.x.norms, tile.x.row_count)
    cdef const real[::1] y_norms = view_reals(<const real*>tile.y.norms, tile.y.row_count)
    cdef const real[:, :, ::1] totals = view_tile_totals(tile)
    cdef bint is_centered = params.row_transform == CENTER
    cdef mask is_undefined = mask_first_lanes(0)
    cdef vector x_norm, y_norm, max_undefined_weight
    if params.traits & UNDEFINED_AT_ZERO:
        x_norm = load(&x_norms[j]) if tile.is_paired else broadcast(x_norms[i])
        y_norm = load(&y_norms[j])
        is_undefined = equal(x_norm, broadcast_constant(INFINITY)) | equal(y_norm, broadcast_constant(INFINITY))
        if params.missing_policy != SKIP:  # the other row may hold an invalid value that no scan has reported
            is_undefined &= ordered(x_norm, y_norm)
    # Centering can overflow a row to NaN, which then does not indicate missing values.
    if should_mask_missing(tile) and not (is_centered and (tile.x.flags | tile.y.flags) & MAY_OVERFLOW):
        max_undefined_weight = broadcast_constant(is_centered and not params.by_precision[<int>IS_F64].weights)
        is_undefined |= less_equal(load(&totals[params.term_count, i, j]), max_undefined_weight)
    if params.postprocess == GOWER:
        is_undefined |= less(load(&totals[2, i, j]), broadcast_constant(params.min_shared))
    lanes[0] &= ~is_undefined


cdef inline void clear_unequal_lanes(const Tile* tile, Py_ssize_t i, Py_ssize_t j, mask* lanes) noexcept nogil:
    """Clear the `lanes` of row `i` from column `j`, except where the packed rows are identical, with a finite norm."""
    cdef const real[:, ::1] x = view_group(tile.params, &tile.x, j if tile.is_paired else i)
    cdef const real[:, ::1] y = view_group(tile.params, &tile.y, j)
    cdef const real[::1] y_norms = view_reals(<const real*>tile.y.norms, tile.y.row_count)
    cdef int_vector differing_bits = as_int_vector(broadcast_constant(0))
    cdef vector x_value
    cdef Py_ssize_t k
    for k in range(y.shape[0]):
        x_value = load(&x[k, 0]) if tile.is_paired else broadcast_bits(&x[k, i % <int>LANES])
        differing_bits |= as_int_vector(load(&y[k, 0])) ^ as_int_vector(x_value)
    # A zero row, or one with an invalid or missing value, has no finite norm.
    lanes[0] &= less(load(&y_norms[j]), broadcast_constant(INFINITY))
    lanes[0] &= equal(convert_count(mask_nonzero_words(differing_bits)), broadcast_constant(0))
