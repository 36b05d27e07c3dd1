# The scalar fallback for periodic boundary conditions, by the minimum-image convention.

cdef inline double compute_wrapped_diff(double x, double y, double half_period) noexcept nogil:
    """Return the periodic distance between `x` and `y`, which may lie any number of periods from 0."""
    x = remainder(x, 2 * half_period)
    y = remainder(y, 2 * half_period)
    return get_first_lane(compute_periodic_diff(broadcast(x), broadcast(y), broadcast(half_period)))


cdef inline void unwrap_pair(MeasureParams* params, real[::1] x, real[::1] y) noexcept nogil:
    """Rewrite `x` and `y` so that abs(x - y) is the periodic difference, and select the non-periodic term."""
    cdef const double[::1] half_periods = view_doubles(params.constants, x.shape[0])
    cdef Term term = <Term>params.terms[0]
    cdef Py_ssize_t k
    for k in range(x.shape[0]):
        if isfinite(half_periods[k]):
            x[k] = compute_wrapped_diff(x[k], y[k], half_periods[k])
            y[k] = 0
    if term == WRAPPED_ABSOLUTE_DIFF:
        params.terms[0] = ABSOLUTE_DIFF
    elif term == WRAPPED_POWER_DIFF:
        params.terms[0] = POWER_DIFF
    elif term == WRAPPED_SQUARED_DIFF:
        params.terms[0] = WEIGHTED_SQUARED_DIFF
    else:
        params.terms[0] = WEIGHTED_MAX_DIFF
