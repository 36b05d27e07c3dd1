# The SIMD loops of the indexes in _engine/indexes. They only propose or reject candidates; values always come from the
# measure's own kernels.
#
#   kd_tree.pxi           bounds from one query to the bounding boxes of a k-d tree
#   packet_query.pxi      packet traversal of a k-d tree, by LANES queries at once
#   scalar_quantizer.pxi  8-bit scalar quantization, PCA projection, and the candidate filter on the codes
#   inverted_index.pxi    score accumulation over the dense columns of an inverted index
#
# In this file, the microkernel computes the total of each box's nearest point to the query. Rounding is monotonic, so
# no row in the box has a smaller total than that point. Likewise, its farthest corner gives an upper bound.

cdef inline vector add_rounding_margin(const MeasureParams* params, vector total, bint is_upper_bound) noexcept nogil:
    """Return the bound `total`, loosened by 0.1%, which far exceeds the rounding of fallbacks and series roots."""
    cdef vector min_total = broadcast_constant(params.by_precision[<int>IS_F64].min_total)
    if is_upper_bound:
        return guard_total(total * broadcast_constant(1.001) + min_total, broadcast_constant(0))
    total = total * broadcast_constant(0.999) - min_total
    return vector_max(guard_total(total, broadcast_constant(0)), broadcast_constant(0))


cdef inline vector find_nearest_coordinate(const MeasureParams* params, Py_ssize_t k, vector x, vector lower,
                                           vector upper) noexcept nogil:
    """Return the value in [`lower`, `upper`] that is nearest to `x` in feature `k`.

    Across a periodic boundary, the nearest value is the endpoint that is farther from 0.
    """
    cdef vector nearest = vector_min(upper, vector_max(lower, x))
    if not IS_F64 or params.row_transform != WRAP:
        return nearest
    cdef vector outer = select_lanes(less(vector_abs(lower), vector_abs(upper)), upper, lower)
    cdef vector half_period = broadcast_constant(params.constants[k])
    cdef mask is_outer_nearer = less(compute_periodic_diff(x, outer, half_period),
                                     compute_periodic_diff(x, nearest, half_period))
    return select_lanes(is_outer_nearer, outer, nearest)


cdef void compute_box_bounds(Tile* tile, const PackedBlock* upper_corners, bint is_upper_bound, void* scratch,
                             void* out) noexcept nogil:
    """Store in `out` FANOUT bounds on the total between the single row of `tile.x` and each box.

    `tile.y` holds the lower corners, and is redirected to `scratch`. Entries past the last box are NaN. An upper bound
    requires a query without missing values, and features without periods.
    """
    cdef const MeasureParams* params = tile.params
    cdef Py_ssize_t feature_count = params.packed_feature_count, box_count = tile.y.row_count, start, g, k
    cdef const real[:, ::1] query = view_real_matrix(<const real*>tile.x.values, feature_count, 1, LANES)
    cdef const real[:, :, ::1] lowers = view_packed_rows(<const real*>tile.y.values, box_count, feature_count)
    cdef const real[:, :, ::1] uppers = view_packed_rows(<const real*>upper_corners.values, box_count, feature_count)
    cdef real[:, :, ::1] extreme_points = view_packed_rows(<real*>scratch, box_count, feature_count)
    cdef const real[::1] totals = view_reals(<const real*>tile.totals, FANOUT)
    cdef real[::1] bounds = view_reals(<real*>out, FANOUT)
    cdef vector total, lower, upper, x
    cdef mask is_point[FANOUT]
    cdef mask is_box
    for g in range(lowers.shape[0]):
        is_point[g] = mask_first_lanes(LANES)
        for k in range(feature_count):
            lower = load(&lowers[g, k, 0])
            upper = load(&uppers[g, k, 0])
            x = broadcast(query[k, 0])
            if is_upper_bound:
                store(&extreme_points[g, k, 0], select_lanes(less(upper - x, x - lower), lower, upper))
            else:
                store(&extreme_points[g, k, 0], find_nearest_coordinate(params, k, x, lower, upper))
            is_point[g] &= equal(lower, upper)
    tile.y.values = <char*>scratch
    accumulate_terms(tile)
    for g in range(FANOUT // <int>LANES):
        start = g * <int>LANES
        total = load(&totals[start])
        if not can_skip_guards(tile):
            total = add_rounding_margin(params, total, is_upper_bound)
        elif params.postprocess == ROOT and start < box_count:  # the bound of a box of equal rows equals their value
            total = select_lanes(is_point[g], total, add_rounding_margin(params, total, is_upper_bound))
        is_box = mask_first_lanes(max(0, min(box_count - start, <int>LANES)))
        store(&bounds[start], select_lanes(is_box, total, broadcast_constant(NAN)))


cdef Neighbor pop_nearest_box(const MeasureParams* params, void* bound_data) noexcept nogil:
    """Return the value and index of the smallest of the FANOUT bounds, and replace that bound with NaN.

    The value is NaN if no box remains.
    """
    cdef real[:, ::1] bounds = view_real_matrix(<real*>bound_data, FANOUT // <int>LANES, LANES, LANES)
    cdef vector negated_minimum = broadcast_constant(-INFINITY)
    cdef uint64_t minimum_bits = 0
    cdef int g
    for g in range(FANOUT // <int>LANES):
        negated_minimum = vector_max(-load(&bounds[g, 0]), negated_minimum)
    cdef vector minimum = -horizontal_max(negated_minimum)
    for g in range(FANOUT // <int>LANES):
        minimum_bits |= <uint64_t>get_mask_bits(equal(load(&bounds[g, 0]), minimum)) << (g * <int>LANES)
    if not minimum_bits:
        return Neighbor(NAN, 0)
    cdef int box = count_trailing_zeros(minimum_bits), lane = box % <int>LANES
    cdef mask is_popped = mask_first_lanes(lane + 1) & ~mask_first_lanes(lane)
    g = box // <int>LANES
    # Storing a whole vector lets the next call's load use store forwarding.
    store(&bounds[g, 0], select_lanes(is_popped, broadcast_constant(NAN), load(&bounds[g, 0])))
    return Neighbor(postprocess_total(params, get_first_lane(minimum)), box)
