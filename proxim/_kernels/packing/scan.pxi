# Validation of loaded values. A scan returns HAS_MISSING, MAY_OVERFLOW and BAD_VALUE flags.

cdef enum:
    SCAN_CHAIN_COUNT = 3  # the number of independent accumulators, which hide the latency of the additions


cdef inline mask mask_outside_domain(Domain domain, vector value) noexcept nogil:
    """Return the lanes of `value` that lie outside `domain`, which is not REAL."""
    cdef mask is_outside = less(value, broadcast_constant(0))
    if domain != NON_NEGATIVE:
        is_outside |= less(broadcast_constant(1), value)
    if domain == BINARY:
        is_outside |= less(broadcast_constant(0), value) & less(value, broadcast_constant(1))
    return is_outside


cdef inline int check_domain(Domain domain, const real[::1] values) noexcept nogil:
    """Return BAD_VALUE if any of `values` lies outside `domain`, and 0 otherwise."""
    cdef mask is_outside = mask_first_lanes(0)
    cdef Py_ssize_t k = 0
    if domain == REAL:
        return 0
    while k < values.shape[0]:
        is_outside |= mask_outside_domain(domain, load_prefix(&values[k], values.shape[0] - k))
        k += LANES
    return BAD_VALUE if get_mask_bits(is_outside) else 0


cdef inline void accumulate_magnitude(vector value, vector* total, vector* min_nonzero) noexcept nogil:
    """Add the magnitude of `value` to `total`, and update `min_nonzero` to within one unit in the last place."""
    total[0] = total[0] + vector_abs(value)
    # Decrementing the bit pattern turns zero into NaN, which vector_min ignores.
    min_nonzero[0] = vector_min(as_vector(as_int_vector(vector_abs(value)) - <word>1), min_nonzero[0])


cdef inline int classify_extreme_values(const MeasureParams* params, const real[::1] values) noexcept nogil:
    """Return the flags for the missing, infinite and very large entries of `values`."""
    cdef vector max_magnitude = broadcast_constant(0), value
    cdef mask is_present = mask_first_lanes(LANES)
    cdef Py_ssize_t k = 0
    cdef int flags = 0
    while k < values.shape[0]:
        value = load_prefix(&values[k], values.shape[0] - k)
        max_magnitude = vector_max(vector_abs(value), max_magnitude)
        is_present &= ordered(value, value)
        k += LANES
    if get_mask_bits(less(broadcast_constant(params.by_precision[<int>IS_F64].max_magnitude), max_magnitude)):
        flags |= MAY_OVERFLOW
    if get_mask_bits(less(broadcast_constant(REAL_MAX), max_magnitude)):
        flags |= BAD_VALUE
    if get_mask_bits(~is_present):
        flags |= HAS_MISSING if params.missing_policy == SKIP else BAD_VALUE
    return flags


cdef int scan_values(const MeasureParams* params, const real* value_data, Py_ssize_t value_count) noexcept nogil:
    """Return the flags of the values. If the sum of their magnitudes is small, none is missing, infinite or large."""
    cdef const real[::1] values = view_reals(value_data, value_count)
    cdef const PrecisionParams* limits = &params.by_precision[<int>IS_F64]
    cdef vector totals[SCAN_CHAIN_COUNT]
    cdef vector minima[SCAN_CHAIN_COUNT]
    cdef Py_ssize_t k = 0
    cdef int flags = 0, chain
    if params.symbol_bits:
        return 0
    for chain in range(SCAN_CHAIN_COUNT):
        totals[chain] = broadcast_constant(0)
        minima[chain] = broadcast_constant(REAL_MAX)
    while k + SCAN_CHAIN_COUNT * <int>LANES <= values.shape[0]:
        for chain in range(SCAN_CHAIN_COUNT):
            accumulate_magnitude(load(&values[k]), &totals[chain], &minima[chain])
            k += LANES
    while k < values.shape[0]:
        accumulate_magnitude(load_prefix(&values[k], values.shape[0] - k), &totals[0], &minima[0])
        k += LANES
    for chain in range(1, SCAN_CHAIN_COUNT):
        totals[0] = totals[0] + totals[chain]
        minima[0] = vector_min(minima[0], minima[chain])
    if get_mask_bits(~less_equal(totals[0], broadcast_constant(limits.max_magnitude))):
        flags = classify_extreme_values(params, values)
    if get_mask_bits(less(minima[0], broadcast_constant(max(limits.min_magnitude, REAL_MIN)))):
        flags |= MAY_OVERFLOW
    return flags | check_domain(params.domain, values)


cdef inline int check_transform_domain(const MeasureParams* params, const real[:, :, :] rows) noexcept nogil:
    """Return BAD_VALUE if `params.row_transform` is undefined for any of `rows`, indexed as [group, feature, lane]."""
    cdef Py_ssize_t g, k, lane
    cdef bint is_invalid = False
    cdef double max_angle
    if params.row_transform == LOG_RATIOS and not params.constants[0]:
        for g in range(rows.shape[0]):
            for k in range(rows.shape[1]):
                for lane in range(rows.shape[2]):
                    is_invalid |= rows[g, k, lane] == 0
    elif params.row_transform == ON_SPHERE:
        for k in range(min(rows.shape[1], 2)):
            max_angle = (4 if k else 1) * params.constants[<int>POLE]  # the latitude, then one turn of longitude
            for g in range(rows.shape[0]):
                for lane in range(rows.shape[2]):
                    is_invalid |= fabs(rows[g, k, lane]) > max_angle
    return BAD_VALUE if is_invalid else 0


cdef inline int scan_row(const MeasureParams* params, const real[::1] row) noexcept nogil:
    """Return the flags of one unpacked `row`, including the check of the row transform's domain."""
    return scan_values(params, get_address(row), row.shape[0]) | check_transform_domain(params, row[None, :, None])
