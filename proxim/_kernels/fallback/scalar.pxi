# The fallbacks recompute the pairs that a guard has rejected because of overflow, underflow or cancellation.
#
# vector.pxi first retries LANES pairs at a time, from the packed rows. recompute_pair handles the remaining pairs.
# It copies the two original rows in float64, drops the missing features, and dispatches on `params.fallback`:
#
#   norms.pxi          rescales the differences or the rows, for norms, angles and ratios
#   ranges.pxi         handles the measures that divide by feature ranges
#   distributions.pxi  uses cancellation-free forms of the divergences, in double_double.pxi's arithmetic
#   geodesic.pxi       uses the haversine formula
#   periodic.pxi       reduces periodic differences to non-periodic ones
#
# A fallback may overwrite its rows `x` and `y`. Where possible, it ends by evaluating the measure's own terms.

cdef struct FallbackPair:
    MeasureParams params  # a copy, restricted to the features that are non-missing in both rows
    double used_weight  # the total weight of the features that are non-missing in both rows
    int* status


cdef inline double find_max_magnitude(const real[::1] row) noexcept nogil:
    cdef vector max_magnitude = broadcast_constant(0)
    cdef Py_ssize_t k = 0
    while k < row.shape[0]:
        max_magnitude = vector_max_abs(max_magnitude, load_prefix(&row[k], row.shape[0] - k))
        k += LANES
    return get_first_lane(horizontal_max(max_magnitude))


cdef inline void divide_row(real[::1] row, double divisor) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(row.shape[0]):
        row[k] /= divisor


cdef inline void copy_row(const real[::1] source, real[::1] target) noexcept nogil:
    if source.shape[0]:
        memmove(&target[0], &source[0], source.shape[0] * sizeof(real))


cdef inline void fill_zeros(real[::1] row) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(row.shape[0]):
        row[k] = 0


cdef inline int get_binary_exponent(double value) noexcept nogil:
    """Return floor(log2(`value`)) for a positive `value`, and -1 for 0."""
    cdef int exponent = 0
    frexp(value, &exponent)
    return exponent - 1


cdef inline int rescale_row(real[::1] row) noexcept nogil:
    """Divide `row` by the power of two that brings its maximum magnitude into [1, 2), and return the exponent."""
    cdef int exponent = get_binary_exponent(find_max_magnitude(row))
    divide_row(row, ldexp(1, exponent))
    return exponent


cdef inline void apply_scales(const MeasureParams* params, real[::1] row) noexcept nogil:
    """Multiply `row` by the scales. They are the roots of the weights, so the scaled row needs no weights."""
    cdef const real[::1] scales = view_optional_factors(params.by_precision[1].scales, row.shape[0])
    cdef Py_ssize_t k
    for k in range(scales.shape[0]):
        row[k] *= scales[k]


cdef double evaluate_guarded_pair(const FallbackPair* pair, const real* x, const real* y,
                                  double min_total) noexcept nogil:
    """Return evaluate_pair's value. This wrapper is not inlined, so that its code is emitted only once."""
    cdef Py_ssize_t feature_count = pair.params.packed_feature_count
    return evaluate_pair(&pair.params, view_reals(x, feature_count), view_reals(y, feature_count), pair.used_weight,
                         min_total)


cdef inline double evaluate_weighted_pair(const FallbackPair* pair, const real[::1] x,
                                          const real[::1] y) noexcept nogil:
    """Return the value of `pair.params` for `x` and `y`, without the underflow guard."""
    return evaluate_guarded_pair(pair, get_address(x), get_address(y), 0)


cdef inline double evaluate_unweighted_pair(FallbackPair* pair, const real[::1] x, const real[::1] y) noexcept nogil:
    """Remove the weights and scales from `pair.params`, and return its value for `x` and `y`."""
    pair.params.by_precision[1].weights = pair.params.by_precision[1].scales = NULL
    return evaluate_weighted_pair(pair, x, y)


cdef inline void drop_missing_features(FallbackPair* pair, real[::1] x, real[::1] y, real[::1] kept_weights,
                                       real[::1] kept_scales) noexcept nogil:
    """Move the features that are non-missing in both `x` and `y` to the front, and restrict `pair` to them."""
    cdef PrecisionParams* factors = &pair.params.by_precision[1]
    cdef const real[::1] weights = view_optional_factors(factors.weights, x.shape[0])
    cdef const real[::1] scales = view_optional_factors(factors.scales, x.shape[0])
    cdef Py_ssize_t k, kept_count = 0
    cdef real x_value, y_value
    for k in range(x.shape[0]):
        x_value, y_value = x[k], y[k]
        x[kept_count], y[kept_count] = x_value, y_value
        if weights.shape[0]:
            kept_weights[kept_count] = weights[k]
        if scales.shape[0]:
            kept_scales[kept_count] = scales[k]
        kept_count += (x_value == x_value) & (y_value == y_value)
    pair.params.packed_feature_count = kept_count
    if factors.weights:
        factors.weights = &kept_weights[0]
    if factors.scales:
        factors.scales = &kept_scales[0]
    pair.used_weight = sum_pair(WEIGHT, &pair.params, x[:kept_count], y[:kept_count])


cdef inline double dispatch_fallback(FallbackPair* pair, real[::1] x, real[::1] y, real[:, ::1] scratch) noexcept nogil:
    """Return the result of `pair.params.fallback`. Only a measure without weights may use more than `scratch[0]`."""
    cdef Fallback fallback = pair.params.fallback
    cdef RowTransform transform = pair.params.row_transform
    if fallback == BY_DIFFERENCE:
        return recompute_by_difference(pair, x, y, scratch[0])
    if fallback == BY_DIRECTION:
        return recompute_by_direction(pair, x, y)
    if fallback == BY_JOINT_SCALE:
        return recompute_by_joint_scale(pair, x, y)
    if fallback == BY_ROW_SCALE:
        return recompute_by_row_scale(pair, x, y)
    if fallback == BY_FEATURE_SCALE:
        return recompute_by_feature_scale(pair, x, y)
    if fallback == BY_RANGE:
        return recompute_by_range(pair, x, y, scratch[0])
    if fallback == BY_LOG_RATIO:
        return recompute_jensen_shannon(pair, x, y)
    if fallback == BY_RELATIVE_DIFFERENCE:
        return recompute_chi_square(pair, x, y)
    if fallback != BY_TRANSFORM:
        return evaluate_weighted_pair(pair, x, y)
    if transform == SQRT_PROBABILITIES:
        return recompute_hellinger(pair, x, y)
    if transform == CUMULATIVE_PROBABILITIES:
        return recompute_wasserstein(pair, x, y)
    if transform == LOG_PROBABILITIES:
        return recompute_kullback_leibler(pair, x, y, scratch)
    if transform == LOG_RATIOS:
        return recompute_aitchison(pair, x, y, scratch[0])
    if transform == RANKS:
        return recompute_ranks(pair, x, y)
    return recompute_arc(&pair.params, x, y)


cdef inline double recompute_rows(const MeasureParams* params, bint has_missing, real[:, ::1] work,
                                  int* status) noexcept nogil:
    """Return the value for the rows `work[0]` and `work[1]`. The other rows of `work` are scratch space."""
    cdef FallbackPair pair = FallbackPair(params[0], params.by_precision[1].total_weight, status)
    if params.row_transform == WRAP:
        unwrap_pair(&pair.params, work[0], work[1])
    if has_missing:
        drop_missing_features(&pair, work[0], work[1], work[3], work[4])
        if pair.params.packed_feature_count < max(params.min_shared, 1):
            return NAN
    cdef real[:, ::1] kept = work[:, :pair.params.packed_feature_count]
    return dispatch_fallback(&pair, kept[0], kept[1], kept[2:])


cdef double recompute_pair(const MeasureParams* params, const real* x_data, const real* y_data, real* work_buffer,
                           int* status) noexcept nogil:
    """Return the value of two rows by the measure's fallback, or NaN with a flag in `status` on failure.

    `work_buffer` holds SCRATCH_ROW_COUNT rows, of which the first two may be the input rows.
    If it is NULL, one is allocated.
    """
    cdef Py_ssize_t feature_count = params.packed_feature_count
    cdef const real[::1] x = view_reals(x_data, feature_count), y = view_reals(y_data, feature_count)
    cdef int flags = scan_row(params, x) | scan_row(params, y)
    if flags & BAD_VALUE:
        status[0] |= BAD_VALUE
        return NAN
    cdef real* buffer = work_buffer if work_buffer else <real*>malloc(SCRATCH_ROW_COUNT * feature_count * sizeof(real))
    if not buffer:
        status[0] |= NO_MEMORY
        return NAN
    cdef real[:, ::1] work = view_real_matrix(buffer, SCRATCH_ROW_COUNT, feature_count, feature_count)
    copy_row(x, work[0])
    copy_row(y, work[1])
    cdef double value = recompute_rows(params, flags & HAS_MISSING, work, status)
    if not work_buffer:
        free(buffer)
    return value
