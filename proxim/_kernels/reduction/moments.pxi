# The count, extremes, mean and sum of squares of each feature of a packed block, by the corrected two-pass algorithm.
# Each lane is one row, and NaN is a missing value.

cdef inline vector zero_missing_lanes(vector value, vector term) noexcept nogil:
    """Return `term`, with 0 in the lanes where `value` is NaN."""
    return select_lanes(ordered(value, value), term, broadcast_constant(0))


cdef inline Moment compute_feature_moment(real[:, :, ::1] packed, Py_ssize_t k) noexcept nogil:
    """Return the moments of feature `k`. If its squares could overflow or underflow, it is rescaled in place."""
    cdef vector zero = broadcast_constant(0), present_count = zero, total = zero, squares = zero, value
    cdef vector minimum = broadcast_constant(INFINITY), maximum = broadcast_constant(-INFINITY)
    cdef Moment moment
    cdef Py_ssize_t g
    for g in range(packed.shape[0]):
        value = load(&packed[g, k, 0])
        minimum = vector_min(value, minimum)
        maximum = vector_max(value, maximum)
        present_count = present_count + zero_missing_lanes(value, broadcast_constant(1))
        total = total + zero_missing_lanes(value, value)
    moment.value_count = get_first_lane(horizontal_sum(present_count))
    if not moment.value_count:
        return Moment(0, INFINITY, -INFINITY, 1, 0, 0, 0)
    moment.minimum = -get_first_lane(horizontal_max(-minimum))
    moment.maximum = get_first_lane(horizontal_max(maximum))
    moment.unit = choose_unit(max(-moment.minimum, moment.maximum))
    if moment.unit != 1:
        total = zero
        for g in range(packed.shape[0]):
            value = load(&packed[g, k, 0]) / broadcast_constant(moment.unit)
            store(&packed[g, k, 0], value)
            total = total + zero_missing_lanes(value, value)
    # Clamping to the extremes makes the mean of a constant feature exact.
    moment.mean = get_first_lane(horizontal_sum(total)) / moment.value_count
    moment.mean = max(moment.minimum / moment.unit, min(moment.mean, moment.maximum / moment.unit))
    total = zero
    for g in range(packed.shape[0]):  # the sum of the deviations gives the rounding error of the mean
        value = load(&packed[g, k, 0]) - broadcast_constant(moment.mean)
        value = zero_missing_lanes(value, value)
        total = total + value
        squares = multiply_add(value, value, squares)
    moment.mean_error = get_first_lane(horizontal_sum(total)) / moment.value_count
    moment.sum_of_squares = max(
        0.0, get_first_lane(horizontal_sum(squares)) - moment.value_count * moment.mean_error * moment.mean_error)
    return moment


cdef void compute_moments(const PackedBlock* block, Py_ssize_t feature_count, Moment* out) noexcept nogil:
    """Store the moments of each feature of `block` in `out`. The values of `block` are overwritten."""
    cdef real[:, :, ::1] packed = view_packed_rows(<real*>block.values, block.row_count, feature_count)
    cdef real[:, ::1] last_group = packed[packed.shape[0] - 1]
    cdef Moment[::1] moments = view_moments(out, feature_count)
    cdef mask is_row = mask_first_lanes(block.row_count - (packed.shape[0] - 1) * <int>LANES)
    cdef Py_ssize_t k
    for k in range(feature_count):
        store(&last_group[k, 0], select_lanes(is_row, load(&last_group[k, 0]), broadcast_constant(NAN)))
        moments[k] = compute_feature_moment(packed, k)
