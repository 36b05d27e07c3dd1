# The row transform for periodic boundary conditions.

cdef inline void wrap_periodic_values(const MeasureParams* params, real[:, ::1] group) noexcept nogil:
    """Shift each value of `group` by whole periods to within half a period of 0. The result is exact."""
    cdef const double[::1] half_periods = view_doubles(params.constants, group.shape[0])
    cdef vector value, half_period, period
    cdef Py_ssize_t k
    cdef int lane
    for k in range(group.shape[0]):
        value = load(&group[k, 0])
        half_period = broadcast_constant(half_periods[k])
        period = half_period + half_period
        if get_mask_bits(less(broadcast_constant(3) * half_period, vector_abs(value))):
            for lane in range(<int>LANES):
                group[k, lane] = remainder(group[k, lane], 2 * half_periods[k])
        else:
            store(&group[k, 0], select_lanes(less(half_period, value), value - period,
                                             select_lanes(less(value, -half_period), value + period, value)))
