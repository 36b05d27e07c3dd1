# The postprocess: the formulas from a pair's totals to its value.
#
# A guard rejects a pair whose value may be inaccurate by returning NaN. The fallback then recomputes that pair.

cdef struct Totals:  # the inputs of the postprocess for LANES pairs
    vector terms[MAX_TERMS]
    vector x_norm, y_norm
    vector used_weight  # the weight of the features that are non-missing in both rows
    vector min_total
    bint has_missing, is_guarded


cdef inline int get_term_count(Postprocess postprocess) noexcept nogil:
    if postprocess in (RATIO, ANGLE, OVERLAP):
        return 2
    if postprocess == GOWER:
        return 3
    return 4 if postprocess in (COUNT_RATIO, YULE) else 1


cdef inline bint has_f32_postprocess(Postprocess postprocess) noexcept nogil:
    return (increases_with_total(postprocess)
            or postprocess in (ROOT_MEAN, RATIO, OVERLAP, COSINE, ANGLE, TANIMOTO, RELATIVE_NORM))


cdef inline vector apply_guard(const Totals* totals, vector total) noexcept nogil:
    return guard_total(total, totals.min_total) if totals.is_guarded else total


cdef inline vector compute_rescaled_sum(const MeasureParams* params, const Totals* totals) noexcept nogil:
    """Return the total of the first term, rescaled to compensate for the skipped features."""
    cdef vector total = apply_guard(totals, totals.terms[0]), zero = broadcast_constant(0)
    cdef vector total_weight = broadcast_constant(params.by_precision[<int>IS_F64].total_weight)
    if totals.is_guarded and params.traits & EXACT_AT_ZERO:
        total = select_lanes(equal(totals.terms[0], zero), zero, total)
    if not totals.has_missing:
        return total
    return guard_total(total * (total_weight / totals.used_weight), zero)


cdef inline vector clamp_to_bounds(const MeasureParams* params, vector value) noexcept nogil:
    return vector_min(broadcast_constant(params.max_value), vector_max(broadcast_constant(params.min_value), value))


cdef inline vector compute_fraction(const MeasureParams* params, vector numerator, vector denominator) noexcept nogil:
    """Return numerator / denominator or its complement, with one division. 0 / 0 counts as 0."""
    cdef vector zero = broadcast_constant(0)
    denominator = select_lanes(equal(numerator, zero) & equal(denominator, zero), broadcast_constant(1), denominator)
    return clamp_to_bounds(params, (denominator - numerator if params.is_complement else numerator) / denominator)


cdef inline vector compute_mean(const MeasureParams* params, vector total, vector weight) noexcept nogil:
    """Return total / weight or its complement. A mean that exceeds 1 by rounding error only is 1."""
    if IS_F64:
        total = select_lanes(less_equal(total, weight * broadcast_constant(1 + 1e-13)), vector_min(total, weight),
                             total)
    return compute_fraction(params, total, weight)


cdef inline vector guard_value(mask is_accurate, vector value) noexcept nogil:
    """Return `value` in the lanes where `is_accurate` is set, and NaN in the others."""
    return select_lanes(is_accurate, value, broadcast_constant(NAN))


cdef inline vector convert_cosine(const MeasureParams* params, vector cosine) noexcept nogil:
    """Return `cosine` or its complement.

    Equal rows must be at a distance of exactly 0, so a cosine within the sums' rounding error of 1 is rejected.
    """
    cosine = vector_max(broadcast_constant(-1), cosine)
    cosine = guard_value(less(cosine, broadcast_constant(1 - (1e-11 if IS_F64 else 1e-6))), cosine)
    return broadcast_constant(1) - cosine if params.is_complement else cosine


cdef inline vector combine_counts(const double* coefficients, const vector* counts) noexcept nogil:
    """Return the linear combination of the four `counts` of a contingency table."""
    # The two one-sided counts are added first, so that the result is bit-identical with the rows exchanged.
    return (broadcast_constant(coefficients[1]) * counts[1] + broadcast_constant(coefficients[2]) * counts[2]
            + multiply_add(broadcast_constant(coefficients[0]), counts[0],
                           broadcast_constant(coefficients[3]) * counts[3]))


cdef inline vector combine_bit_totals(const double* coefficients, const Totals* totals) noexcept nogil:
    """Return the linear combination of the population counts of x & y, x and y, and the number of bits.

    The `coefficients` are integers, so the sum is exact.
    """
    cdef vector total = broadcast_constant(coefficients[3]) * totals.used_weight
    total = multiply_add(broadcast_constant(coefficients[1]), totals.x_norm, total)
    total = multiply_add(broadcast_constant(coefficients[2]), totals.y_norm, total)
    return multiply_add(broadcast_constant(coefficients[0]), totals.terms[0], total)


cdef inline vector compute_binary_coefficient(Postprocess postprocess, const MeasureParams* params,
                                              const Totals* totals) noexcept nogil:
    """Return a coefficient of the contingency table: the features in both rows, only in x, only in y and in neither."""
    cdef vector counts[4]
    cdef vector zero = broadcast_constant(0), discordant, numerator, denominator
    counts[0] = totals.terms[0]
    if params.symbol_bits:
        counts[1], counts[2] = totals.x_norm - counts[0], totals.y_norm - counts[0]
        counts[3] = totals.used_weight - totals.x_norm - counts[2]
    else:
        counts[1], counts[2], counts[3] = totals.terms[1], totals.terms[2], totals.terms[3]
    if postprocess == YULE:
        discordant = counts[1] * counts[2]
        numerator, denominator = discordant + discordant, discordant + counts[0] * counts[3]
        return select_lanes(equal(numerator, zero), zero, numerator / denominator)
    numerator, denominator = combine_counts(params.ratio, counts), combine_counts(params.ratio + 4, counts)
    return select_lanes(equal(denominator, zero), broadcast_constant(params.ratio[8]),
                        clamp_to_bounds(params, numerator / denominator))


cdef inline vector compute_log_range(vector mean) noexcept nogil:
    """Return -log10(1 - mean)."""
    cdef vector one = broadcast_constant(1), complement = one - mean
    # As in log1p, the factor mean / (1 - complement) compensates for the rounding of `complement`.
    cdef vector logarithm = vector_log2(complement) * broadcast_constant(-M_LN2) * (mean / (one - complement))
    logarithm = select_lanes(equal(complement, one), mean, logarithm)
    # `complement` has an absolute error of up to 1e-14, which is the guaranteed relative error of 1e-12 at 0.01.
    return guard_value(less(broadcast_constant(0.01), complement), logarithm * broadcast_constant(1 / M_LN10))


cdef inline vector evaluate_postprocess(Postprocess postprocess, const MeasureParams* params,
                                        const Totals* totals) noexcept nogil:
    cdef vector total = totals.terms[0], norm_sum = totals.x_norm + totals.y_norm
    cdef vector zero = broadcast_constant(0), one = broadcast_constant(1), value, numerator, denominator
    if postprocess == SUM:
        return compute_rescaled_sum(params, totals)
    elif postprocess == MAX_TERM:
        return apply_guard(totals, total)
    elif postprocess == SQUARE_ROOT:
        return vector_sqrt(compute_rescaled_sum(params, totals))
    elif postprocess == ROOT:
        return vector_root(compute_rescaled_sum(params, totals), params.p)
    elif postprocess == MEAN:
        return compute_mean(params, apply_guard(totals, total), totals.used_weight)
    elif postprocess == ROOT_MEAN:
        return vector_sqrt(vector_min(one, total / totals.used_weight))
    elif postprocess == RATIO:
        return compute_fraction(params, apply_guard(totals, total), apply_guard(totals, totals.terms[1]))
    elif postprocess == GOWER:
        return select_lanes(less(totals.terms[2], broadcast_constant(params.min_shared)), broadcast_constant(NAN),
                            compute_mean(params, apply_guard(totals, total), totals.terms[1]))
    elif postprocess == LOG_RANGE:
        return compute_log_range(apply_guard(totals, total) / totals.used_weight)
    elif postprocess == COSINE:
        return convert_cosine(params, total * (totals.x_norm * totals.y_norm))
    elif postprocess == ANGLE:
        return broadcast_constant(2) * vector_atan2(vector_sqrt(total), vector_sqrt(totals.terms[1]))
    elif postprocess == TANIMOTO:
        numerator, denominator = total, apply_guard(totals, norm_sum - total)
        if params.is_complement:
            numerator = guard_total(denominator - total, zero) if totals.is_guarded else denominator - total
        return select_lanes(equal(denominator, zero), broadcast_constant(not params.is_complement),
                            clamp_to_bounds(params, numerator / denominator))
    elif postprocess == RELATIVE_NORM:
        denominator = guard_value(less_equal(vector_sqrt(totals.min_total), norm_sum), guard_total(norm_sum, zero))
        return compute_fraction(params, vector_sqrt(guard_total(total, zero)), denominator)
    elif postprocess == JENSEN_SHANNON:
        value = (norm_sum * broadcast_constant(0.5) - total) * broadcast_constant(M_LN2 / 2)
        # The entropies have an absolute error of about 1e-15, so above 1e-5 their difference has ten correct digits.
        return guard_value(less(broadcast_constant(1e-5), value), clamp_to_bounds(params, vector_sqrt(value)))
    elif postprocess == OVERLAP:  # max(x, y) = (abs(x - y) + x + y) / 2
        return compute_fraction(params, total + total, apply_guard(totals, total + totals.terms[1]))
    elif postprocess == HALF_CHORD:
        return clamp_to_bounds(params, vector_sqrt(total))
    elif postprocess == ARC:
        value = vector_atan2(vector_sqrt(total), vector_sqrt(broadcast_constant(4) - total))
        # The chord has an absolute error of up to 4e-16, and its square near the antipode one of up to 2e-15.
        return guard_value(less(broadcast_constant(1.6e-7), total) & less(total, broadcast_constant(4 - 1e-6)),
                           broadcast_constant(2 * params.constants[<int>RADIUS]) * value)
    elif postprocess == TRANSFORMED_SUM:  # a norm is the sum of a row's values, each with a relative error up to 3e-16
        return guard_value(less(norm_sum * broadcast_constant(3e-4), total), total)
    elif postprocess == RELATIVE_ENTROPY:
        value = (totals.y_norm if params.is_swapped else totals.x_norm) - total
        # Both sums have a relative error of up to about 2e-15, and each row's probabilities sum to 1 within 1e-16.
        value = guard_value(less((one - total) * broadcast_constant(4e-3), value), value * broadcast_constant(M_LN2))
        return select_lanes(less(total, broadcast_constant(get_log_of_zero() * 1e-150)), broadcast_constant(INFINITY),
                            value)
    elif postprocess == TRANSFORMED_NORM:
        value = guard_total(total, broadcast_constant(params.by_precision[<int>IS_F64].min_total))
        # A transformed row has an error of 1e-16 times its length, which is here at most 316 times the distance.
        return guard_value(less(norm_sum * broadcast_constant(1e-5), value), vector_sqrt(value))
    elif postprocess == COUNT_COSINE:
        denominator = vector_sqrt(totals.x_norm * totals.y_norm)
        return clamp_to_bounds(params, (denominator - total if params.is_complement else total) / denominator)
    elif postprocess == BIT_RATIO:
        numerator, denominator = combine_bit_totals(params.ratio, totals), combine_bit_totals(params.ratio + 4, totals)
        return select_lanes(equal(denominator, zero), broadcast_constant(params.ratio[8]), numerator / denominator)
    return compute_binary_coefficient(postprocess, params, totals)


cdef inline vector apply_postprocess(Postprocess postprocess, const MeasureParams* params,
                                     const Totals* totals) noexcept nogil:
    """Return the values of `totals`, with NaN for each pair that is rejected or has no non-missing feature."""
    cdef vector value = evaluate_postprocess(postprocess, params, totals)
    if not totals.has_missing:
        return value
    return select_lanes(equal(totals.used_weight, broadcast_constant(0)), broadcast_constant(NAN), value)


cdef inline void load_masked_norms(const MeasureParams* params, Totals* totals, const real[:, :, ::1] planes,
                                   Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Set the norms of the pairs from (i, j) on, over the features that are non-missing in both rows.

    Planes 2 to 5 hold the sums of x * x, y * y, x and y. Centered rows are centered again on these features' mean.
    """
    cdef vector x_squares = load(&planes[2, i, j]), y_squares = load(&planes[3, i, j]), x_mean, y_mean
    cdef vector weight = totals.used_weight
    cdef mask is_complete
    if params.row_transform == CENTER:
        is_complete = equal(weight, broadcast_constant(params.by_precision[<int>IS_F64].total_weight))
        x_mean, y_mean = load(&planes[4, i, j]) / weight, load(&planes[5, i, j]) / weight
        totals.terms[0] = totals.terms[0] - select_lanes(is_complete, broadcast_constant(0), x_mean * y_mean * weight)
        x_squares = center_sum_of_squares(x_squares, x_mean * x_mean * weight, is_complete)
        y_squares = center_sum_of_squares(y_squares, y_mean * y_mean * weight, is_complete)
    totals.x_norm, totals.y_norm = compute_row_norm(params, x_squares), compute_row_norm(params, y_squares)


cdef inline vector center_sum_of_squares(vector squares, vector correction, mask is_complete) noexcept nogil:
    """Return squares - correction, or NaN if cancellation makes the difference inaccurate.

    Subtracting 0.9 of `squares` multiplies their relative error by 10, which float64 tolerates; float32 tolerates a
    factor of 1.5. Complete rows are already centered, so there a `correction` above rounding error indicates a missing
    feature whose weight is too small to change the used weight.
    """
    cdef vector max_fraction = select_lanes(is_complete, broadcast_constant(1e-13 if IS_F64 else 1e-6),
                                            broadcast_constant(0.9 if IS_F64 else 0.3))
    cdef vector centered = select_lanes(is_complete, squares, squares - correction)
    return guard_value(less_equal(correction, squares * max_fraction), centered)
