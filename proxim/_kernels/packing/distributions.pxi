# Row transforms for counts and compositions: to probabilities, and to centered log-ratios.
#
# After its transform, a measure's absolute error is about 1e-16 times the magnitude of the transformed rows. Pairs that
# are too close for that accuracy go to fallback/distributions.pxi.

cdef inline void compute_compensated_sums(real[:, ::1] group, bint stores_cumulative_sums, vector* out) noexcept nogil:
    """Set `out` to each row's sum by Neumaier's summation, whose error does not grow with the feature count.

    If `stores_cumulative_sums` is set, replace the values of `group` with their cumulative sums.
    """
    cdef vector total = broadcast_constant(0), compensation = total, value, larger
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        value = load(&group[k, 0])
        larger = vector_max(total, value)
        compensation = compensation + (vector_min(total, value) - ((total + value) - larger))
        total = total + value
        if stores_cumulative_sums:
            store(&group[k, 0], total + compensation)
    out[0] = total + compensation


cdef inline double get_log_of_zero() noexcept nogil:
    """Return a finite sentinel for log(0).

    Its product with 0 is 0, and its product with a probability above 1e-100 is large enough to detect.
    """
    return -1e200


cdef inline vector compute_log_probability(vector value, vector probability) noexcept nogil:
    """Return log2(`probability`): the sentinel where `value` is 0, and NaN for other probabilities up to 1e-100."""
    cdef vector replacement = select_lanes(equal(value, broadcast_constant(0)), broadcast_constant(get_log_of_zero()),
                                           broadcast_constant(NAN))
    return select_lanes(less(broadcast_constant(1e-100), probability), vector_log2(probability), replacement)


cdef inline void transform_to_probabilities(const MeasureParams* params, real[:, ::1] group,
                                            real[::1] norms) noexcept nogil:
    """Replace each row with the square roots, cumulative sums or logarithms of its probabilities.

    Set `norms` to the negative entropy for LOG_PROBABILITIES, and otherwise to the sum of the transformed row. A zero
    row gets infinity.
    """
    cdef RowTransform transform = params.row_transform
    cdef vector total
    compute_compensated_sums(group, transform == CUMULATIVE_PROBABILITIES, &total)
    cdef vector divisor = guard_total(total, broadcast_constant(params.by_precision[1].min_total))
    cdef vector norm = broadcast_constant(0), value, transformed
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        value = load(&group[k, 0])
        transformed = value / divisor
        if transform == SQRT_PROBABILITIES:
            transformed = vector_sqrt(transformed * broadcast_constant(0.5))
        elif transform == LOG_PROBABILITIES:
            transformed = select_lanes(ordered(divisor, divisor), compute_log_probability(value, transformed), divisor)
        norm = norm + transformed
        store(&group[k, 0], transformed)
    if transform == LOG_PROBABILITIES:
        sum_group_terms(<TermCode>CROSS_ENTROPY, params, group, &norm)
    store(&norms[0], select_lanes(equal(total, broadcast_constant(0)), broadcast_constant(INFINITY), norm))


cdef inline void transform_to_log_ratios(const MeasureParams* params, real[:, ::1] group,
                                         real[::1] norms) noexcept nogil:
    """Apply the centered log-ratio transform to each row, after adding the pseudocount.

    Set `norms` to a tenth of the weighted sum of 1 + log(value)^2 before centering, which scales the rounding error.
    """
    cdef const real[::1] weights = view_optional_factors(params.by_precision[1].weights, group.shape[0])
    cdef vector pseudocount = broadcast_constant(params.constants[0]), norm = broadcast_constant(0), value
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        value = load(&group[k, 0]) + pseudocount
        value = select_lanes(less_equal(value, broadcast_constant(REAL_MAX)),
                             vector_log2(value) * broadcast_constant(M_LN2), broadcast_constant(NAN))
        norm = multiply_add(broadcast(get_factor(weights, k)), multiply_add(value, value, broadcast_constant(1)), norm)
        store(&group[k, 0], value)
    center_group(params, group)
    store(&norms[0], norm * broadcast_constant(0.1))
