# The inner loops of the point-set reductions: sum, minimum, maximum and count along the rows or columns of a tile.
# They skip NaN, which represents an undefined pair.

cdef enum:
    MAX_SCALAR_REDUCTION = 4  # the maximum value count for which a scalar loop is faster than a horizontal reduction


cdef inline double reduce_defined_values(Aggregation how, const real[::1] values, const real[::1] weights,
                                         double parameter, double* defined_count) noexcept nogil:
    """Return the sum of `values` times `parameter`, or their count with `parameter` as the threshold.

    Store the number of values that are not NaN in `defined_count`. Unless `weights` is empty, it weights all three.
    """
    cdef vector weight = broadcast_constant(1), total = broadcast_constant(0), defined_counts = total, value
    cdef Py_ssize_t j = 0
    while j < values.shape[0]:
        value = load_padded_vector(&values[j], values.shape[0] - j)
        if weights.shape[0]:
            weight = load_prefix(&weights[j], values.shape[0] - j)
        defined_counts = select_lanes(ordered(value, value), defined_counts + weight, defined_counts)
        if how == AVERAGE:
            total = select_lanes(ordered(value, value), total + value * broadcast_constant(parameter) * weight, total)
        elif how == COUNT_LESS_EQUAL:
            total = select_lanes(less_equal(value, broadcast_constant(parameter)), total + weight, total)
        else:
            total = select_lanes(less_equal(broadcast_constant(parameter), value), total + weight, total)
        j += LANES
    defined_count[0] = get_first_lane(horizontal_sum(defined_counts))
    return get_first_lane(horizontal_sum(total))


cdef inline vector combine_aggregates(Aggregation how, vector value, vector total) noexcept nogil:
    if how == AVERAGE:
        return value + total
    return vector_min(value, total) if how == MINIMUM else vector_max(value, total)


cdef inline double reduce_values(Aggregation how, const real[::1] values) noexcept nogil:
    """Return the sum, minimum or maximum of `values`. NaN propagates into a sum, but not into the other two."""
    cdef vector identity = broadcast_constant(get_aggregate_identity(how)), even = identity, odd = identity, value
    cdef Py_ssize_t value_count = values.shape[0], j = 0
    if value_count <= MAX_SCALAR_REDUCTION:
        for j in range(value_count):
            even = combine_aggregates(how, broadcast(values[j]), even)
        return get_first_lane(even)
    while j + 2 * <int>LANES <= value_count:
        even = combine_aggregates(how, load(&values[j]), even)
        odd = combine_aggregates(how, load(&values[j + <int>LANES]), odd)
        j += 2 * <int>LANES
    while j < value_count:
        value = load_prefix(&values[j], value_count - j)
        value = select_lanes(mask_first_lanes(min(value_count - j, <int>LANES)), value, identity)
        even = combine_aggregates(how, value, even)
        j += LANES
    even = combine_aggregates(how, odd, even)
    for _ in range(get_shuffle_round_count()):
        even = combine_aggregates(how, zip_low(even, even), zip_high(even, even))
    return get_first_lane(even)


cdef inline AggregateState aggregate_row(Aggregation how, const real[::1] values, const real[::1] weights,
                                         double threshold) noexcept nogil:
    """Return the aggregate state of `values`. A second pass runs only if the first may have hit NaN or overflow."""
    cdef AggregateState state = AggregateState(0, values.shape[0], 0)
    if how == COUNT_LESS_EQUAL or how == COUNT_GREATER_EQUAL:
        state.result = reduce_defined_values(how, values, weights, threshold, &state.defined_count)
        return state
    state.result = NAN if how == AVERAGE and weights.shape[0] else reduce_values(how, values)
    if how == AVERAGE and not is_safe_to_add(state.result):
        state.result = reduce_defined_values(how, values, weights, 1, &state.defined_count)
        if not is_safe_to_add(state.result):
            state.excess = reduce_defined_values(how, values, weights, 1 / get_excess_unit(), &state.defined_count)
            state.result = 0
    elif how != AVERAGE and state.result == get_aggregate_identity(how):  # all values may be NaN
        reduce_defined_values(COUNT_LESS_EQUAL, values, weights, 0, &state.defined_count)
    return state


cdef inline void merge_row_aggregates(Aggregation how, const real[:, ::1] values, const real[::1] weights,
                                      double threshold, AggregateState[:, ::1] states) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        merge_aggregate(how, &states[i, 0], aggregate_row(how, values[i], weights, threshold))


cdef void aggregate_rows(const double* buffer, Py_ssize_t stride, int row_count, Py_ssize_t column_count,
                         Aggregation how, double threshold, const double* column_weights, AggregateState* first_state,
                         Py_ssize_t state_stride) noexcept nogil:
    """Merge each row of values into its own state. The states are `state_stride` elements apart.

    `column_weights` is NULL, or has one weight in (0, 1] per column, which an extreme ignores.
    """
    cdef const real[:, ::1] values = view_real_matrix(<const real*>buffer, row_count, column_count, stride)
    cdef const real[::1] weights = view_optional_factors(column_weights, column_count)
    cdef AggregateState[:, ::1] states = view_aggregate_matrix(first_state, row_count, 1, state_stride)
    if how == AVERAGE:
        merge_row_aggregates(AVERAGE, values, weights, threshold, states)
    elif how == MINIMUM:
        merge_row_aggregates(MINIMUM, values, weights, threshold, states)
    elif how == MAXIMUM:
        merge_row_aggregates(MAXIMUM, values, weights, threshold, states)
    else:
        merge_row_aggregates(COUNT_LESS_EQUAL if how == COUNT_LESS_EQUAL else COUNT_GREATER_EQUAL, values, weights,
                             threshold, states)


cdef void aggregate_totals(const Tile* tile, Py_ssize_t start, Py_ssize_t column_count, Aggregation how,
                           AggregateState* first_state, Py_ssize_t state_stride) noexcept nogil:
    """Merge the MINIMUM or MAXIMUM of each row, from column `start` on, into its own state.

    The value must be monotonic in the total, since only the extreme total is postprocessed.
    """
    cdef const real[:, ::1] totals = view_real_matrix(<const real*>tile.totals + start, tile.x.row_count, column_count,
                                                      tile.stride)
    cdef AggregateState[:, ::1] states = view_aggregate_matrix(first_state, tile.x.row_count, 1, state_stride)
    cdef double total
    cdef Py_ssize_t i
    for i in range(totals.shape[0]):
        if how == MINIMUM:
            total = reduce_values(MINIMUM, totals[i])
        else:
            total = reduce_values(MAXIMUM, totals[i])
        merge_aggregate(how, &states[i, 0], AggregateState(postprocess_total(tile.params, <real>total), column_count,
                                                           0))


cdef inline vector vector_nanmin(vector a, vector b) noexcept nogil:
    """Return the minimum of `a` and `b`, which is NaN only where both are NaN."""
    return select_lanes(ordered(b, b), vector_min(a, b), a)


cdef void aggregate_columns(const double* buffer, Py_ssize_t stride, int row_count, Py_ssize_t column_count,
                            Aggregation how, double* extreme_buffer) noexcept nogil:
    """Update each column's MINIMUM or MAXIMUM in `extreme_buffer`, which is NaN until the column has a defined pair."""
    cdef const real[:, ::1] values = view_real_matrix(<const real*>buffer, row_count, column_count, stride)
    cdef real[::1] extremes = view_reals(<real*>extreme_buffer, column_count)
    cdef vector sign = broadcast_constant(1 if how == MINIMUM else -1), minimum
    cdef Py_ssize_t i, j = 0
    while j < column_count:
        minimum = sign * load_prefix(&extremes[j], column_count - j)
        for i in range(row_count):
            minimum = vector_nanmin(sign * load(&values[i, j]), minimum)
        store_prefix(&extremes[j], sign * minimum, column_count - j)
        j += LANES
