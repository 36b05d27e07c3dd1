# Scalar fallbacks for norms, angles and ratios. They rescale the rows so that no sum overflows or underflows.

cdef inline double recompute_by_difference(FallbackPair* pair, real[::1] x, real[::1] y,
                                           real[::1] diffs) noexcept nogil:
    """Return the norm of x - y as its maximum magnitude times the norm of the normalized differences."""
    cdef MeasureParams* params = &pair.params
    cdef Py_ssize_t feature_count = x.shape[0], k
    cdef const real[:, ::1] whitening = view_real_matrix(<const real*>params.whitening, feature_count, feature_count,
                                                         feature_count)
    cdef double factor = 1, max_magnitude, value
    cdef double degree = params.p if params.postprocess == SUM else 1  # the degree of homogeneity in the differences
    cdef bint is_agreement = params.terms[0] in (AGREEMENT, POWER_AGREEMENT, MAX_AGREEMENT)
    for k in range(feature_count):
        diffs[k] = get_first_lane(compute_agreement(broadcast(x[k]), broadcast(y[k]))) if is_agreement else x[k] - y[k]
    max_magnitude = find_max_magnitude(diffs)
    if max_magnitude == 0:
        return 0
    if isinf(max_magnitude):
        factor = 2
        for k in range(feature_count):
            diffs[k] = x[k] / 2 - y[k] / 2
    elif max_magnitude < 1e-20 and params.p >= 1:  # a small weight could make these differences underflow
        factor = ldexp(1, get_binary_exponent(max_magnitude * 1e20) + 1)
        divide_row(diffs, factor)
    if is_agreement:
        params.terms[0] = (ABSOLUTE_DIFF if params.terms[0] == AGREEMENT
                           else POWER_DIFF if params.terms[0] == POWER_AGREEMENT else MAX_DIFF)
    fill_zeros(y)
    if params.p < 1:  # p < 1 compresses the range of magnitudes, whereas the p-th roots of the weights would expand it
        value = sum_pair(params.terms[0], params, diffs, y) * (params.by_precision[1].total_weight / pair.used_weight)
        return pow(factor, degree) * pow(value, degree / params.p)
    if params.row_transform == WHITEN:
        params.postprocess = SQUARE_ROOT
        params.row_term = NO_TERM
        for k in range(feature_count):
            x[k] = sum_pair(PRODUCT, params, whitening[k], diffs)
            if not isfinite(x[k]):
                return INFINITY
    else:
        copy_row(diffs, x)
        apply_scales(params, x)
    max_magnitude = find_max_magnitude(x)
    if max_magnitude == 0 or isinf(max_magnitude):
        return max_magnitude
    divide_row(x, max_magnitude)
    value = evaluate_unweighted_pair(pair, x, y) * max_magnitude * factor
    return value if degree == 1 else value * pow(max_magnitude, degree - 1) * pow(factor, degree - 1)


cdef inline void center_row(const FallbackPair* pair, real[::1] row) noexcept nogil:
    """Subtract the weighted mean from `row`, in two passes like center_group."""
    cdef const real[::1] weights = view_optional_factors(pair.params.by_precision[1].weights, row.shape[0])
    cdef Py_ssize_t feature_count = row.shape[0], k
    cdef double mean = row[0]
    cdef vector total, weight
    for _ in range(2):
        total = broadcast_constant(0)
        k = 0
        while k < feature_count:
            weight = load_prefix(&weights[k] if weights.shape[0] else &ONES[0], feature_count - k)
            total = multiply_add(weight, load_prefix(&row[k], feature_count - k) - broadcast_constant(mean), total)
            k += LANES
        mean += get_first_lane(horizontal_sum(total)) / pair.used_weight
        for k in range(feature_count):
            row[k] -= mean
        mean = 0


cdef inline bint normalize_row(const FallbackPair* pair, real[::1] row) noexcept nogil:
    """Scale `row` to unit length, or return False if it is zero. Parallel rows become bit-identical."""
    if pair.params.row_transform == CENTER:
        rescale_row(row)
        center_row(pair, row)
    cdef double max_magnitude = find_max_magnitude(row)
    if max_magnitude == 0:
        return False
    divide_row(row, max_magnitude)
    if pair.params.by_precision[1].scales:
        apply_scales(&pair.params, row)
        rescale_row(row)
    divide_row(row, sqrt(sum_pair(PRODUCT, &pair.params, row, row)))
    return True


cdef inline double recompute_by_direction(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the cosine, its complement or the angle of the normalized rows, or NaN if a row is zero."""
    if not normalize_row(pair, x) or not normalize_row(pair, y):
        return NAN
    if pair.params.postprocess == ANGLE:
        return evaluate_unweighted_pair(pair, x, y)
    cdef double cosine = max(-1.0, sum_pair(PRODUCT, &pair.params, x, y))
    if cosine < 0.99:
        return 1 - cosine if pair.params.is_complement else cosine
    # Near a cosine of 1, half the squared chord length keeps more digits of the distance.
    cdef double distance = sum_pair(SQUARED_DIFF, &pair.params, x, y) / 2
    return distance if pair.params.is_complement else 1 - distance


cdef inline double recompute_ranks(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Rank the features that are non-missing in both rows, and return the value for those ranks."""
    cdef real* buffer = <real*>calloc(2 * x.shape[0], sizeof(vector))
    if not buffer:
        pair.status[0] |= NO_MEMORY
        return NAN
    cdef real[:, :, ::1] packed = view_packed_rows(buffer, 2, x.shape[0])
    cdef Py_ssize_t y_group = 1 // <int>LANES, y_lane = 1 % <int>LANES, g, k
    for k in range(x.shape[0]):
        packed[0, k, 0] = x[k]
        packed[y_group, k, y_lane] = y[k]
    for g in range(packed.shape[0]):
        pair.status[0] |= transform_to_ranks(&packed[g, 0, 0], x.shape[0])
    for k in range(x.shape[0]):
        x[k] = packed[0, k, 0]
        y[k] = packed[y_group, k, y_lane]
    free(buffer)
    return recompute_by_direction(pair, x, y)


cdef inline void rescale_row_pair(real[::1] x, real[::1] y) noexcept nogil:
    """Divide `x` and `y` by the power of two that brings their maximum magnitude into [1, 2)."""
    cdef double divisor = ldexp(1, get_binary_exponent(max(find_max_magnitude(x), find_max_magnitude(y))))
    divide_row(x, divisor)
    divide_row(y, divisor)


cdef inline double recompute_by_joint_scale(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the value of a measure that is invariant under scaling both rows by one factor."""
    rescale_row_pair(x, y)
    if pair.params.p == 1:  # a ratio of sums of differences, which must be computed before the weights are applied
        return evaluate_weighted_pair(pair, x, y)
    apply_scales(&pair.params, x)
    apply_scales(&pair.params, y)
    rescale_row_pair(x, y)
    return evaluate_unweighted_pair(pair, x, y)


cdef inline double recompute_by_row_scale(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the value of a measure that is linear in each row."""
    cdef double value = evaluate_guarded_pair(pair, get_address(x), get_address(y),
                                              pair.params.by_precision[1].min_total)
    if not isnan(value):
        return value
    cdef int exponent = rescale_row(x) + rescale_row(y)
    return ldexp(evaluate_weighted_pair(pair, x, y), exponent)


cdef inline double recompute_by_feature_scale(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the value of a measure that is invariant under scaling any one feature of both rows."""
    cdef Py_ssize_t k
    for k in range(x.shape[0]):
        if max(fabs(x[k]), fabs(y[k])) > 1e300:  # x[k] + y[k] could overflow
            x[k] /= 4
            y[k] /= 4
    return evaluate_weighted_pair(pair, x, y)
