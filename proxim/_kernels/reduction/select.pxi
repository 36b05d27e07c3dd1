# Threshold selection: finds the values in one row of a tile that can enter a top-k or radius result.
# sort.pxi orders the neighbors that are selected here.

cdef enum:
    SUBSET_COUNT = 32  # the number of interleaved subsets whose minima bound the k-th smallest value
    MAX_SCALAR_SELECTION = 16  # the maximum value count for which a scalar loop is faster than bit masks


cdef inline vector load_padded_vector(const real* values, Py_ssize_t value_count) noexcept nogil:
    """Load one vector from `values`, with NaN in the lanes from `value_count` on."""
    if value_count >= LANES:
        return load(values)
    return select_lanes(mask_first_lanes(value_count), load_first(values, value_count), broadcast_constant(NAN))


cdef inline const real[::1] view_padded_values(const real* values, int value_count) noexcept nogil:
    """Return `values` with their padding to a multiple of 64, which one 64-bit mask covers."""
    return view_reals(values, (value_count + 63) // 64 * 64)


cdef inline void find_lane_minima(const real[::1] values, int start, int stop, int step, real sign,
                                  vector* out) noexcept nogil:
    """Set `out` to the lane-wise minimum of `sign` times the vectors at range(start, stop, step), ignoring NaN."""
    cdef vector minima = broadcast_constant(INFINITY)
    while start < stop:
        minima = vector_min(broadcast(sign) * load_padded_vector(&values[start], stop - start), minima)
        start += step
    out[0] = minima


cdef inline bint can_bound_kth_smallest(int neighbor_count, int value_count) noexcept nogil:
    """Return whether bound_kth_smallest supports `neighbor_count`, and saves time for `value_count`."""
    return 0 < neighbor_count <= SUBSET_COUNT and (
        neighbor_count == 1 or value_count >= max(<int>MAX_SCALAR_SELECTION, 3 * neighbor_count))


cdef inline real bound_kth_smallest(const real[::1] values, int value_count, real sign, int k) noexcept nogil:
    """Return an upper bound on the `k`-th smallest of `sign` * `values`, which is usually tight.

    It is the `k`-th smallest of the minima of SUBSET_COUNT interleaved subsets.
    """
    cdef real buffer[SUBSET_COUNT]
    cdef real[::1] minima = view_reals(buffer, SUBSET_COUNT)
    cdef vector partial_ranks[4]
    cdef vector bound = broadcast_constant(-INFINITY), minimum, rank
    cdef int start = 0, j
    if k == 1:
        find_lane_minima(values, 0, value_count, LANES, sign, &minimum)
        return -get_first_lane(horizontal_max(-minimum))
    while start < SUBSET_COUNT:
        find_lane_minima(values, start, value_count, SUBSET_COUNT, sign, &minimum)
        store(&minima[start], minimum)
        start += LANES
    start = 0
    while start < SUBSET_COUNT:
        minimum = load(&minima[start])
        partial_ranks[0] = partial_ranks[1] = partial_ranks[2] = partial_ranks[3] = broadcast_constant(0)
        for j in range(SUBSET_COUNT):
            partial_ranks[j % 4] = select_lanes(less(broadcast(minima[j]), minimum),
                                                partial_ranks[j % 4] + broadcast_constant(1), partial_ranks[j % 4])
        rank = (partial_ranks[0] + partial_ranks[1]) + (partial_ranks[2] + partial_ranks[3])
        bound = select_lanes(less(rank, broadcast_constant(k)), vector_max(bound, minimum), bound)
        start += LANES
    return get_first_lane(horizontal_max(bound))


cdef inline int collect_neighbors(const real[::1] values, int value_count, real sign, real threshold,
                                  Neighbor[::1] neighbors) noexcept nogil:
    """Fill `neighbors` with each `sign` * value <= `threshold` and its index, and return their number.

    The comparisons are unpredictable, so it collects 64 in a bit mask and extracts three set bits per branch. That can
    write one entry past the result.
    """
    cdef int selected_count = 0, start = 0, j, n
    cdef uint64_t selected_bits
    cdef mask is_selected
    if value_count <= MAX_SCALAR_SELECTION:
        for j in range(value_count):
            neighbors[selected_count] = Neighbor(sign * values[j], j)
            selected_count += sign * values[j] <= threshold
        return selected_count
    while start < value_count:
        selected_bits = 0
        for j in range(64 // <int>LANES):
            is_selected = less_equal(broadcast(sign) * load(&values[<Py_ssize_t>start + j * <int>LANES]),
                                     broadcast(threshold))
            selected_bits |= <uint64_t>get_mask_bits(is_selected) << (j * <int>LANES)
        if value_count - start < 64:
            selected_bits &= (1ULL << (value_count - start)) - 1
        while True:
            for _ in range(3):
                neighbors[selected_count].index = start + count_trailing_zeros(selected_bits | 1ULL << 63)
                selected_count += selected_bits != 0
                selected_bits &= selected_bits - 1
            if not selected_bits:
                break
        start += 64
    for n in range(selected_count):
        neighbors[n].value = sign * values[neighbors[n].index]
    return selected_count


cdef int select_values(const double* row, int value_count, double sign, double threshold, int neighbor_count,
                       Neighbor* out) noexcept nogil:
    """Fill `out` with each `sign` * value <= `threshold` in `row`, and return their number.

    If `neighbor_count` is positive, values outside the `neighbor_count` smallest may be omitted.
    """
    cdef const real[::1] values = view_padded_values(<const real*>row, value_count)
    if can_bound_kth_smallest(neighbor_count, value_count):
        threshold = min(threshold, bound_kth_smallest(values, value_count, <real>sign, neighbor_count))
    return collect_neighbors(values, value_count, <real>sign, <real>threshold, view_neighbors(out, value_count + 1))


cdef bint is_monotonic_in_total(const Tile* tile) noexcept nogil:
    """Return whether the values of `tile` increase with their single total, and no guard can reject a pair.

    If so, only the selected totals need postprocessing.
    """
    cdef const MeasureParams* params = tile.params
    return (increases_with_total(params.postprocess) and not params.is_complement and not params.conversion_count
            and can_skip_guards(tile))


cdef double compute_total_threshold(const MeasureParams* params, double value) noexcept nogil:
    """Return a total above which every pair's value, rounded to the result's precision, exceeds `value`."""
    if is_total(params.postprocess) and not (IS_F64 and params.has_f32_result):
        return value
    # The margin exceeds the rounding of a float32 result (6e-8, or 1e-45 near 0) and the error of a root (1e-15).
    value = value * (1 + 1e-6) + 1e-44 if params.has_f32_result else value * (1 + 1e-11)
    if params.postprocess == MEAN:
        return value * params.by_precision[<int>IS_F64].total_weight if value < params.max_value else INFINITY
    if is_total(params.postprocess) or value < 0:
        return value
    return value * value if params.postprocess == SQUARE_ROOT else pow(value, params.p)


cdef inline double postprocess_total(const MeasureParams* params, real total) noexcept nogil:
    """Return the value of one `total`, for a postprocessing step that increases with it."""
    if params.postprocess == SQUARE_ROOT:
        total = <real>sqrt(total)
    elif params.postprocess == ROOT:
        total = get_first_lane(vector_root(broadcast(total), params.p))
    elif params.postprocess == MEAN:
        total = min(<real>params.max_value, total / <real>params.by_precision[<int>IS_F64].total_weight)
    return <double><float>total if params.has_f32_result else <double>total


cdef int select_totals(Tile* tile, int row, double threshold, int neighbor_count, Neighbor* out) noexcept nogil:
    """Select like select_values, from the totals in `row` of a `tile` for which is_monotonic_in_total holds.

    The result may include values slightly above `threshold`.
    """
    cdef const MeasureParams* params = tile.params
    cdef int column_count = tile.y.row_count, selected_count, n
    cdef const real[::1] totals = view_padded_values(<const real*>tile.totals + row * tile.stride, column_count)
    cdef Neighbor[::1] neighbors = view_neighbors(out, column_count + 1)
    cdef real max_total = <real>compute_total_threshold(params, threshold), kth_bound
    if can_bound_kth_smallest(neighbor_count, column_count):
        kth_bound = bound_kth_smallest(totals, column_count, 1, neighbor_count)
        # A slightly larger total can round to the same value, and then precede it by a lower index.
        if params.postprocess == ROOT or (IS_F64 and params.has_f32_result):
            max_total = min(max_total, <real>compute_total_threshold(params, postprocess_total(params, kth_bound)))
        else:
            max_total = min(max_total, kth_bound * <real>(1 + 8 * REAL_EPSILON))
    selected_count = collect_neighbors(totals, column_count, 1, max_total, neighbors)
    for n in range(selected_count):
        neighbors[n].value = postprocess_total(params, <real>neighbors[n].value)
    return selected_count
