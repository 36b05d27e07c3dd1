# Scalar fallbacks for the measures on counts and compositions. They avoid cancellation between nearly equal rows.

cdef extern from * nogil:
    DoubleDouble[::1] view_double_doubles "VIEW_1D"(const DoubleDouble*, Py_ssize_t) noexcept


cdef inline void swap_rows(real[::1] x, real[::1] y) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(x.shape[0]):
        x[k], y[k] = y[k], x[k]


cdef inline void sort_row_pair(real[::1] x, real[::1] y) noexcept nogil:
    """Exchange the contents of `x` and `y` if `y` sorts first, so that the result is exactly symmetric."""
    cdef Py_ssize_t start = 0
    while start < x.shape[0] and x[start] == y[start]:
        start += 1
    if start < x.shape[0] and not x[start] < y[start]:
        swap_rows(x, y)


cdef inline bint normalize_sum(const MeasureParams* params, real[::1] row) noexcept nogil:
    """Scale `row` to sum to 1, or return False if it is zero."""
    cdef double max_magnitude = find_max_magnitude(row)
    if max_magnitude == 0:
        return False
    divide_row(row, max_magnitude)
    divide_row(row, sum_pair(ABSOLUTE_SUM, params, row, row) / 2)
    return True


cdef inline double recompute_jensen_shannon(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the Jensen-Shannon distance from non-negative terms, or NaN if a row is zero."""
    cdef Py_ssize_t feature_count = x.shape[0], k = 0
    cdef vector total = broadcast_constant(0)
    if not normalize_sum(&pair.params, x) or not normalize_sum(&pair.params, y):
        return NAN
    while k < feature_count:
        total = total + compute_divergence_term(load_prefix(&x[k], feature_count - k),
                                                load_prefix(&y[k], feature_count - k))
        k += LANES
    return min(pair.params.max_value, sqrt(get_first_lane(horizontal_sum(total)) / 4))


cdef inline double recompute_hellinger(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the Hellinger distance, with each row rescaled so that its sum cannot overflow or underflow."""
    cdef Py_ssize_t k
    rescale_row(x)
    rescale_row(y)
    cdef double x_sum = sum_double_double(x).high, y_sum = sum_double_double(y).high
    for k in range(x.shape[0]):
        x[k] = sqrt(x[k] / x_sum / 2)
        y[k] = sqrt(y[k] / y_sum / 2)
    return evaluate_unweighted_pair(pair, x, y)


cdef inline double recompute_wasserstein(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the Wasserstein distance as the sum of the absolute differences of the cumulative probabilities.

    With a row's prefix sum P, suffix sum S and total T, such a difference is (Px Sy - Py Sx) / (Tx Ty). Substituting
    x - y for x leaves the numerator unchanged, and reduces its cancellation for nearly equal rows.
    """
    cdef Py_ssize_t feature_count = x.shape[0], k
    cdef DoubleDouble* buffer = <DoubleDouble*>malloc(2 * feature_count * sizeof(DoubleDouble))
    if not buffer:
        pair.status[0] |= NO_MEMORY
        return NAN
    cdef DoubleDouble[::1] diff_suffixes = view_double_doubles(buffer, feature_count)
    cdef DoubleDouble[::1] y_suffixes = view_double_doubles(buffer + feature_count, feature_count)
    cdef DoubleDouble zero = DoubleDouble(0, 0), diff_sum = zero, y_sum = zero, total = zero
    cdef double numerator
    rescale_row(x)
    rescale_row(y)
    sort_row_pair(x, y)
    for k in range(feature_count - 1, -1, -1):
        diff_suffixes[k] = renormalize_double_double(diff_sum)
        y_suffixes[k] = y_sum
        diff_sum = add_double_double(diff_sum, two_sum(x[k], -y[k]))
        y_sum = add_double(y_sum, y[k])
    diff_sum = y_sum = zero
    for k in range(feature_count):
        diff_sum = add_double_double(diff_sum, two_sum(x[k], -y[k]))
        y_sum = add_double(y_sum, y[k])
        numerator = subtract_products(renormalize_double_double(diff_sum), y_suffixes[k], y_sum, diff_suffixes[k])
        total = add_double(total, fabs(numerator))
    free(buffer)
    return (total.high + total.low) / (sum_double_double(x).high * renormalize_double_double(y_sum).high)


cdef inline double compute_log_quotient(double numerator, double denominator, int exponent) noexcept nogil:
    """Return ln(numerator / denominator * 2**exponent), even if that argument is outside the range of float64."""
    cdef int numerator_exponent = 0, denominator_exponent = 0
    cdef double quotient = frexp(numerator, &numerator_exponent) / frexp(denominator, &denominator_exponent)
    return log(quotient) + (numerator_exponent - denominator_exponent + exponent) * M_LN2


cdef inline double compute_entropy_remainder(double r) noexcept nogil:
    """Return (1 + r) ln(1 + r) - r. Up to 0.01 it uses the Taylor series, whose next term is 3e-16 of the first."""
    if fabs(r) > 0.01:
        return (1 + r) * log1p(r) - r
    return r * r * (1 / 2.0 - r * (1 / 6.0 - r * (1 / 12.0 - r * (1 / 20.0 - r * (
        1 / 30.0 - r * (1 / 42.0 - r / 56))))))


cdef inline double recompute_kullback_leibler(FallbackPair* pair, real[::1] x, real[::1] y,
                                              real[:, ::1] scratch) noexcept nogil:
    """Return the Kullback-Leibler divergence as the sum of p ln(p / q) - p + q, in which no term is negative."""
    cdef real[::1] scaled_x = scratch[0], scaled_y = scratch[1]
    if pair.params.is_swapped:
        swap_rows(x, y)
    copy_row(x, scaled_x)
    copy_row(y, scaled_y)
    cdef int exponent = rescale_row(scaled_y) - rescale_row(scaled_x)
    cdef DoubleDouble x_sum = sum_double_double(scaled_x), y_sum = sum_double_double(scaled_y)
    cdef DoubleDouble diff_sum = DoubleDouble(0, 0), total = DoubleDouble(0, 0)
    cdef double p, q, numerator, log_ratio, term
    cdef Py_ssize_t k
    if not x_sum.high or not y_sum.high:
        return NAN
    for k in range(x.shape[0]):
        diff_sum = add_double_double(diff_sum, two_sum(scaled_x[k], -scaled_y[k]))
    diff_sum = renormalize_double_double(diff_sum)
    for k in range(x.shape[0]):
        p, q = scaled_x[k] / x_sum.high, scaled_y[k] / y_sum.high
        if not x[k]:
            term = q
        elif not y[k]:
            return INFINITY
        elif fabs(p - q) < q / 2:
            numerator = subtract_products(two_sum(scaled_x[k], -scaled_y[k]), y_sum, DoubleDouble(scaled_y[k], 0),
                                          diff_sum)
            term = q * compute_entropy_remainder(numerator / (scaled_y[k] * x_sum.high))
        else:
            log_ratio = compute_log_quotient(x[k], y[k], exponent) + log(y_sum.high / x_sum.high)
            term = p * log_ratio - p + q
        total = add_double(total, term)
    return total.high + total.low


cdef inline double recompute_aitchison(FallbackPair* pair, real[::1] x, real[::1] y,
                                       real[::1] log_ratios) noexcept nogil:
    """Return the Aitchison distance as the centered norm of ln(x / y), taken relative to the first feature's ratio."""
    cdef double pseudocount = pair.params.constants[0], relative_change
    cdef DoubleDouble numerator, denominator
    cdef DoubleDouble base_numerator = DoubleDouble(0, 0), base_denominator = DoubleDouble(0, 0)
    cdef int x_exponent = 0, y_exponent = 0
    cdef Py_ssize_t k
    sort_row_pair(x, y)
    cdef double base_ratio = frexp(x[0] + pseudocount, &x_exponent) / frexp(y[0] + pseudocount, &y_exponent)
    cdef int base_exponent = x_exponent - y_exponent
    cdef bint are_close = -1 <= base_exponent <= 1  # for close rows, substituting x - y for x reduces the cancellation
    for k in range(x.shape[0]):
        frexp(y[k] + pseudocount, &y_exponent)
        numerator = scale_double_double(two_sum(x[k], -y[k] if are_close else pseudocount), -y_exponent - base_exponent)
        denominator = scale_double_double(two_sum(y[k], pseudocount), -y_exponent)
        if k == 0:
            base_numerator, base_denominator = numerator, denominator
        relative_change = (subtract_products(numerator, base_denominator, base_numerator, denominator)
                           / (denominator.high * base_denominator.high * base_ratio))
        if fabs(relative_change) < 0.5:
            log_ratios[k] = log1p(relative_change)
        else:
            log_ratios[k] = (compute_log_quotient(x[k] + pseudocount, y[k] + pseudocount, -base_exponent)
                             - log(base_ratio))
    copy_row(log_ratios, x)
    fill_zeros(y)
    center_row(pair, x)
    pair.params.postprocess = SQUARE_ROOT
    return recompute_by_difference(pair, x, y, log_ratios)


cdef inline double recompute_chi_square(FallbackPair* pair, real[::1] x, real[::1] y) noexcept nogil:
    """Return the chi-square distance even if x + y overflows, or a term underflows before it is weighted."""
    cdef const real[::1] weights = view_optional_factors(pair.params.by_precision[1].weights, x.shape[0])
    cdef double diff, relative_diff, weight
    cdef Py_ssize_t k
    for k in range(x.shape[0]):
        diff = fabs(x[k] - y[k])
        weight = get_factor(weights, k)
        relative_diff = diff / max(x[k], y[k]) / (1 + min(x[k], y[k]) / max(x[k], y[k]))
        x[k] = 0 if not diff else weight * relative_diff * diff if weight > 1 else relative_diff * diff * weight
        y[k] = 0
    pair.params.by_precision[1].weights = NULL
    return sum_pair(ABSOLUTE_DIFF, &pair.params, x, y) * (pair.params.by_precision[1].total_weight / pair.used_weight)
