# The scalar fallback for measures that divide each difference by its feature's range, such as Gower's distance.
# Their `scales` hold the ranges.

cdef double scale_difference(double x, double y, double scale, double weight, double total_weight) noexcept nogil:
    """Return RANGE_SCALED_DIFF's term divided by `total_weight`, without intermediate overflow or underflow."""
    cdef double diff = min(fabs(x - y), -scale) if scale < 0 else fabs(x - y), mantissa
    cdef bint is_halved = isinf(diff) != 0
    cdef int[4] exponents
    if isinf(scale):
        return 0
    if is_halved:
        diff = fabs(x / 2 - y / 2)
    mantissa = (frexp(diff, &exponents[0]) / frexp(fabs(scale), &exponents[1])
                * (frexp(weight, &exponents[2]) / frexp(total_weight, &exponents[3])))
    return ldexp(mantissa, is_halved + exponents[0] - exponents[1] + exponents[2] - exponents[3])


cdef inline double sum_range_complements(const MeasureParams* params, const real[::1] x, const real[::1] y,
                                         const real[::1] ranges) noexcept nogil:
    """Return the weighted sum of 1 - abs(x - y) / range, without cancellation within a feature."""
    cdef const real[::1] weights = view_optional_factors(params.by_precision[1].weights, x.shape[0])
    cdef double diff, residual, weight, high, low, total = 0
    cdef Py_ssize_t k
    for k in range(x.shape[0]):
        high, low = max(x[k], y[k]), min(x[k], y[k])
        weight = get_factor(weights, k)
        diff = 0 if isinf(ranges[k]) else high - low
        if diff == ranges[k] or (diff > ranges[k] and params.terms[0] == CAPPED_DIFF):
            continue
        if diff > 2 * ranges[k] or isinf(diff):
            total += weight - scale_difference(high, low, ranges[k], weight, 1)
        else:
            residual = (high - (diff - (diff - high))) - (low + (diff - high))  # the rounding error of diff
            total += weight * ((ranges[k] - diff - residual) / ranges[k] if diff else 1)
    return total


cdef inline double evaluate_range_scaled_pair(FallbackPair* pair, real[::1] x, real[::1] y,
                                              const real[::1] ranges) noexcept nogil:
    """Divide each term by the total weight before summation, so that only the mean itself can overflow."""
    cdef MeasureParams* params = &pair.params
    cdef const real[::1] weights = view_optional_factors(params.by_precision[1].weights, x.shape[0])
    cdef double total_weight = sum_pair(COUNTED_WEIGHT, params, x, y)
    cdef Py_ssize_t k
    if total_weight == 0:
        return params.is_complement
    for k in range(x.shape[0]):
        x[k] = scale_difference(x[k], y[k], ranges[k], get_factor(weights, k), total_weight)
        y[k] = 0
    params.by_precision[1].weights = NULL
    cdef double mean = sum_pair(ABSOLUTE_DIFF, params, x, y)
    if isinf(mean):
        return -INFINITY if params.is_complement else INFINITY
    params.terms[0], params.term_count, params.min_shared = ABSOLUTE_DIFF, 1, 0
    params.postprocess = LOG_RANGE if params.postprocess == LOG_RANGE else MEAN
    pair.used_weight = 1
    return evaluate_weighted_pair(pair, x, y)


cdef inline double recompute_by_range(FallbackPair* pair, real[::1] x, real[::1] y,
                                      real[::1] unit_ranges) noexcept nogil:
    """Return the value with each difference divided by its range before it is weighted.

    Where the mean scaled difference is near 1, LOG_RANGE sums the complements instead, which avoids cancellation.
    """
    cdef const real[::1] ranges = view_reals(<const real*>pair.params.by_precision[1].scales, x.shape[0])
    cdef double complement_sum
    cdef Py_ssize_t k
    if pair.params.postprocess == LOG_RANGE:
        complement_sum = sum_range_complements(&pair.params, x, y, ranges)
        if complement_sum < pair.used_weight / 2:
            return NAN if complement_sum < 0 else -log10(complement_sum / pair.used_weight)
    if pair.params.terms[0] == RANGE_SCALED_DIFF:
        return evaluate_range_scaled_pair(pair, x, y, ranges)
    for k in range(x.shape[0]):
        unit_ranges[k] = copysign(1, ranges[k])
        if ranges[k] > 0:
            x[k] = 0 if isinf(ranges[k]) else min(1.0, fabs(x[k] - y[k]) / ranges[k])
            y[k] = 0
    pair.params.by_precision[1].scales = get_address(unit_ranges)
    return evaluate_weighted_pair(pair, x, y)
