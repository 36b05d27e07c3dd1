# Packet traversal of a k-d tree: LANES queries, one per lane, search it together by squared Euclidean distance.
#
# Each row that is within any lane's limit is appended to a candidate log, with its distance in every lane. In a
# k-nearest search, a lane's limit tracks its k-th smallest distance so far. Finally the log is filtered by the final
# limits. The traversal therefore ranks no indices, and rarely branches on a single lane. A counting search
# logs only the rows near the limit, and counts the boxes and rows within an inner limit directly.
#
# `uses_raw_diffs` means that x - y needs neither scaling nor periodic wrapping. These kernels are float64 only.

cdef enum:
    POINT_BATCH_SIZE = 8  # the number of rows whose distances are accumulated together
    MAX_LEAF_SIZE = 64  # each row of a leaf has one bit of a 64-bit mask
    MAX_BATCH_COUNT = 8  # per leaf
    MAX_UNORDERED_BOX_COUNT = 4  # the maximum number of boxes that are visited in index order instead of nearest first
    MAX_QUERY_BOX_FEATURES = 4  # With more features, the bounding box of a packet's queries excludes few boxes.

cdef struct QueryBox:  # the bounding box of a packet's queries
    double lower[MAX_QUERY_BOX_FEATURES]
    double upper[MAX_QUERY_BOX_FEATURES]
    double squared_boundary_distance  # to the nearest periodic boundary, or infinity


cdef inline real[:, ::1] view_lane_values(const double* values, Py_ssize_t vector_count) noexcept nogil:
    """Return one of a packet's arrays as [index, lane]."""
    return view_real_matrix(<const real*>values, vector_count, LANES, LANES)


cdef inline const double[:, ::1] view_corners(const double* corners, Py_ssize_t box,
                                              Py_ssize_t feature_count) noexcept nogil:
    """Return the `corners` of `box` and its later siblings, as [feature, offset from `box`]."""
    cdef Py_ssize_t offset = box & (FANOUT - 1)
    return view_double_matrix(corners + (box - offset) * feature_count + offset, feature_count, FANOUT - offset, FANOUT)


cdef inline vector compute_wraparound_gap(vector x, vector lower, vector upper, double half_period) noexcept nogil:
    """Return the distance from `x` to [`lower`, `upper`] across the periodic boundary that is nearer to `x`.

    It is rounded as in compute_periodic_diff.
    """
    cdef vector half = broadcast_constant(half_period)
    return (half - vector_abs(x)) + (half + select_lanes(less(x, broadcast_constant(0)), -upper, lower))


cdef inline bint can_use_raw_diffs(const QueryPacket* packet, const TreeLevel* level, Py_ssize_t box,
                                   mask is_active) noexcept nogil:
    """Return whether `packet.scales` is NULL, and no periodic image of `box` is within an active lane's limit."""
    if packet.scales:
        return False
    cdef Py_ssize_t feature_count = packet.feature_count, k
    cdef const real[:, ::1] queries = view_lane_values(packet.queries, feature_count)
    cdef const double[:, ::1] lowers = view_corners(level.lower_corners, box, feature_count)
    cdef const double[:, ::1] uppers = view_corners(level.upper_corners, box, feature_count)
    cdef const double[::1] half_periods = view_doubles(packet.half_periods, feature_count)
    cdef vector min_gap = broadcast_constant(INFINITY)
    for k in range(feature_count):
        min_gap = vector_min(min_gap, compute_wraparound_gap(load(&queries[k, 0]), broadcast_constant(lowers[k, 0]),
                                                             broadcast_constant(uppers[k, 0]), half_periods[k]))
    return not get_mask_bits(less_equal(min_gap * min_gap, load(packet.limits)) & is_active)


cdef inline void compute_query_box(const QueryPacket* packet, QueryBox* query_box) noexcept nogil:
    """Set `query_box` from the lanes of `packet` that have a query."""
    cdef const real[:, ::1] queries = view_lane_values(packet.queries, packet.feature_count)
    cdef const double[::1] limits = view_doubles(packet.limits, LANES)
    cdef double lower, upper, distance
    cdef Py_ssize_t lane, k
    query_box.squared_boundary_distance = INFINITY
    for k in range(packet.feature_count):
        lower, upper = INFINITY, -INFINITY
        for lane in range(<int>LANES):
            if limits[lane] >= 0:
                lower, upper = min(lower, <double>queries[k, lane]), max(upper, <double>queries[k, lane])
        query_box.lower[k], query_box.upper[k] = lower, upper
        if packet.half_periods:
            distance = (packet.half_periods[k] - max(-lower, upper)) * (packet.scales[k] if packet.scales else 1)
            query_box.squared_boundary_distance = min(query_box.squared_boundary_distance, distance * distance)


cdef inline void compute_box_gaps(const QueryPacket* packet, const QueryBox* query_box, const TreeLevel* level,
                                  Py_ssize_t first_box, vector[::1] gaps) noexcept nogil:
    """Set `gaps` to the squared distances from `query_box` to the FANOUT boxes from `first_box`, one per lane.

    They ignore periods. Rounding is monotonic, so no query has a smaller bound from `compute_child_bounds`.
    """
    cdef const double[:, ::1] lowers = view_corners(level.lower_corners, first_box, packet.feature_count)
    cdef const double[:, ::1] uppers = view_corners(level.upper_corners, first_box, packet.feature_count)
    cdef vector zero = broadcast_constant(0), lower, upper, scale, gap
    cdef Py_ssize_t g, k
    for g in range(FANOUT // <int>LANES):
        gaps[g] = zero
    for k in range(packet.feature_count):
        lower, upper = broadcast_constant(query_box.lower[k]), broadcast_constant(query_box.upper[k])
        scale = broadcast_constant(packet.scales[k] if packet.scales else 1)
        for g in range(FANOUT // <int>LANES):
            gap = vector_max(load(&lowers[k, g * <int>LANES]) - upper, lower - load(&uppers[k, g * <int>LANES]))
            gap = vector_max(gap, zero) * scale
            gaps[g] = multiply_add(gap, gap, gaps[g])


cdef inline unsigned select_near_nodes(const vector[::1] gaps, double limit) noexcept nogil:
    """Return a mask with one bit for each box whose result of `compute_box_gaps` is at most `limit`."""
    cdef unsigned box_bits = 0
    cdef int g
    for g in range(FANOUT // <int>LANES):
        box_bits |= get_mask_bits(less_equal(gaps[g], broadcast_constant(limit))) << (g * <int>LANES)
    return box_bits


cdef inline double get_max_limit(const QueryPacket* packet) noexcept nogil:
    cdef const double[::1] limits = view_doubles(packet.limits, LANES)
    cdef double max_limit = -1
    cdef int lane
    for lane in range(<int>LANES):
        max_limit = max(max_limit, limits[lane])
    return max_limit


cdef inline unsigned compute_child_bounds(bint uses_raw_diffs, Py_ssize_t feature_count, const QueryPacket* packet,
                                          const TreeLevel* level, Py_ssize_t first_box, unsigned box_bits,
                                          vector initial_total, vector[::1] bounds) noexcept nogil:
    """Set the `bounds` of those of the FANOUT boxes from `first_box` that have a bit in `box_bits`.

    Return the bits of the boxes that are within any lane's limit.
    """
    cdef const real[:, ::1] queries = view_lane_values(packet.queries, feature_count)
    cdef const double[:, ::1] lowers = view_corners(level.lower_corners, first_box, feature_count)
    cdef const double[:, ::1] uppers = view_corners(level.upper_corners, first_box, feature_count)
    cdef const double[::1] half_periods = view_doubles(packet.half_periods, feature_count)
    cdef const double[::1] scales = view_doubles(packet.scales, feature_count)
    cdef vector limits = load(packet.limits), x, lower, upper, diff, total
    cdef unsigned candidate_bits = 0
    cdef Py_ssize_t child, k
    while box_bits:
        child = count_trailing_zeros(box_bits)
        box_bits &= box_bits - 1
        total = initial_total
        for k in range(feature_count):
            x = load(&queries[k, 0])
            lower = broadcast_constant(lowers[k, child])
            upper = broadcast_constant(uppers[k, child])
            diff = x - vector_min(upper, vector_max(lower, x))
            if not uses_raw_diffs and packet.half_periods:
                diff = vector_min(vector_abs(diff), compute_wraparound_gap(x, lower, upper, half_periods[k]))
            if not uses_raw_diffs and packet.scales:
                diff = diff * broadcast_constant(scales[k])
            total = multiply_add(diff, diff, total)
        bounds[child] = total
        candidate_bits |= <unsigned>(get_mask_bits(less_equal(total, limits)) != 0) << child
    return candidate_bits


cdef inline Py_ssize_t get_log_capacity(const QueryPacket* packet) noexcept nogil:
    """Return the number of log entries that the packet may use.

    A k-nearest search exceeds this capacity only because of ties, which a single-query search can prune by index.
    """
    if not packet.neighbor_count:
        return PACKET_LOG_CAPACITY
    return min(5 * packet.leaf_size + 16 * packet.neighbor_count, <Py_ssize_t>PACKET_LOG_CAPACITY)


cdef void compact_log(QueryPacket* packet) noexcept nogil:
    """Remove the log entries that are no longer within any lane's limit."""
    cdef real[:, ::1] log_totals = view_lane_values(packet.totals, packet.log_count)
    cdef int64_t[::1] log_rows = view_int64s(packet.rows, packet.log_count)
    cdef vector limits = load(packet.limits), total
    cdef Py_ssize_t n, kept_count = 0
    for n in range(log_rows.shape[0]):
        total = load(&log_totals[n, 0])
        store(&log_totals[kept_count, 0], total)
        log_rows[kept_count] = log_rows[n]
        kept_count += get_mask_bits(less_equal(total, limits)) != 0
    packet.log_count = kept_count


cdef inline void update_best_totals(const QueryPacket* packet, Py_ssize_t start,
                                    real[:, ::1] best_totals) noexcept nogil:
    """Merge the log entries from `start` on into each lane's sorted `best_totals`, two at a time."""
    cdef real[:, ::1] log_totals = view_lane_values(packet.totals, PACKET_LOG_CAPACITY)
    cdef vector left, right, smaller, larger, current, previous, second_previous, inserted
    cdef Py_ssize_t n = start, stop = packet.log_count, k
    store(&log_totals[stop, 0], broadcast_constant(INFINITY))
    while n < stop:
        left, right = load(&log_totals[n, 0]), load(&log_totals[n + 1, 0])
        smaller, larger = vector_min(left, right), vector_max(left, right)
        previous = second_previous = broadcast_constant(0)
        for k in range(best_totals.shape[0]):
            current = load(&best_totals[k, 0])
            inserted = vector_min(vector_max(previous, smaller), vector_max(second_previous, larger)) if k else smaller
            store(&best_totals[k, 0], vector_min(current, inserted))
            second_previous = previous
            previous = current
        n += 2


cdef inline void tighten_limits(QueryPacket* packet, vector kth_total) noexcept nogil:
    """Lower each lane's limit to its `kth_total` plus a margin for rounding and ties."""
    cdef vector limits = multiply_add(kth_total, broadcast_constant(1.001), broadcast_constant(packet.tie_tolerance))
    store(<real*>packet.limits, vector_min(load(packet.limits), limits))


cdef inline void compute_leaf_totals(bint uses_raw_diffs, Py_ssize_t feature_count, const QueryPacket* packet,
                                     Py_ssize_t leaf, Py_ssize_t start, vector initial_total,
                                     vector[::1] totals) noexcept nogil:
    """Set `totals[start:]` to `initial_total` plus the squared distances to the rows of `leaf`."""
    cdef Py_ssize_t leaf_size = totals.shape[0], n, k
    cdef const double[:, ::1] points = view_double_matrix(packet.points + leaf * leaf_size * feature_count, leaf_size,
                                                          feature_count, feature_count)
    cdef const real[:, ::1] queries = view_lane_values(packet.queries, feature_count)
    cdef const double[::1] half_periods = view_doubles(packet.half_periods, feature_count)
    cdef const double[::1] scales = view_doubles(packet.scales, feature_count)
    cdef vector accumulators[POINT_BATCH_SIZE]
    cdef vector x, y, diff
    while start < leaf_size:
        for n in range(POINT_BATCH_SIZE):
            accumulators[n] = initial_total
        for k in range(feature_count):
            x = load(&queries[k, 0])
            for n in range(POINT_BATCH_SIZE):
                y = broadcast_constant(points[start + n, k])
                diff = x - y
                if not uses_raw_diffs and packet.half_periods:
                    diff = compute_periodic_diff(x, y, broadcast_constant(half_periods[k]))
                if not uses_raw_diffs:
                    diff = diff * broadcast_constant(scales[k] if packet.scales else 1)
                accumulators[n] = multiply_add(diff, diff, accumulators[n])
        for n in range(POINT_BATCH_SIZE):
            totals[start + n] = accumulators[n]
        start += POINT_BATCH_SIZE


cdef inline void exclude_query_leaf_pairs(const QueryPacket* packet, Py_ssize_t start,
                                          vector[::1] totals) noexcept nogil:
    """In the queries' own leaf, set `totals[start:]` to infinity where `skips_self` or `skips_earlier` applies."""
    cdef mask is_excluded
    cdef Py_ssize_t n
    cdef int lane
    for lane in range(<int>LANES):
        is_excluded = ~mask_first_lanes(lane if packet.skips_self else lane + 1)
        if not packet.skips_earlier:
            is_excluded &= mask_first_lanes(lane + 1)
        n = packet.leaf_offset + lane
        totals[n] = select_lanes(is_excluded, broadcast_constant(INFINITY), totals[n])
    if packet.skips_earlier:
        for n in range(start, packet.leaf_offset):
            totals[n] = broadcast_constant(INFINITY)


cdef inline void find_batch_minima(const vector[::1] totals, Py_ssize_t start, vector[::1] minima) noexcept nogil:
    """Set `minima` to the minimum of each batch of `totals`, or to infinity for the batches before row `start`."""
    cdef vector minimum
    cdef Py_ssize_t batch, n
    for batch in range(minima.shape[0]):
        minimum = broadcast_constant(INFINITY)
        if batch * POINT_BATCH_SIZE >= start:
            for n in range(POINT_BATCH_SIZE):
                minimum = vector_min(totals[batch * POINT_BATCH_SIZE + n], minimum)
        minima[batch] = minimum


cdef inline void bound_kth_total(const vector[::1] totals, vector* out) noexcept nogil:
    """Set `out` to a value that at least POINT_BATCH_SIZE of `totals` do not exceed, one per position in a batch."""
    cdef vector minimum, bound = broadcast_constant(0)
    cdef Py_ssize_t batch, n
    for n in range(POINT_BATCH_SIZE):
        minimum = broadcast_constant(INFINITY)
        for batch in range(totals.shape[0] // POINT_BATCH_SIZE):
            minimum = vector_min(totals[batch * POINT_BATCH_SIZE + n], minimum)
        bound = vector_max(minimum, bound)
    out[0] = bound


cdef inline void append_to_log(QueryPacket* packet, Py_ssize_t leaf, const vector[::1] totals,
                               const vector[::1] batch_minima) noexcept nogil:
    """Log the rows of `leaf` that are within any lane's limit.

    It builds a bit mask first. If a store's address depended on a distance, later loads could stall behind it.
    """
    cdef real[:, ::1] log_totals = view_lane_values(packet.totals, PACKET_LOG_CAPACITY)
    cdef int64_t[::1] log_rows = view_int64s(packet.rows, PACKET_LOG_CAPACITY)
    cdef vector limits = load(packet.limits)
    cdef Py_ssize_t log_count = packet.log_count, leaf_size = totals.shape[0], start, n
    cdef uint64_t row_bits = 0, near_batches = 0, batch_bits
    for n in range(batch_minima.shape[0] - 1, -1, -1):
        near_batches += near_batches + (get_mask_bits(less_equal(batch_minima[n], limits)) != 0)
    while near_batches:
        start, batch_bits = count_trailing_zeros(near_batches) * POINT_BATCH_SIZE, 0
        near_batches &= near_batches - 1
        for n in range(POINT_BATCH_SIZE - 1, -1, -1):
            batch_bits += batch_bits + (get_mask_bits(less_equal(totals[start + n], limits)) != 0)
        row_bits |= batch_bits << start
    while row_bits:
        n = count_trailing_zeros(row_bits)
        row_bits &= row_bits - 1
        store(&log_totals[log_count, 0], totals[n])
        log_rows[log_count] = leaf * leaf_size + n
        log_count += 1
    packet.log_count = log_count


cdef inline void add_to_counts(const QueryPacket* packet, int_vector counts) noexcept nogil:
    store(<real*>packet.counts, as_vector(as_int_vector(load(packet.counts)) + counts))


cdef inline int_vector select_weight(mask is_counted, int64_t weight) noexcept nogil:
    """Return `weight` in the lanes of `is_counted`, and 0 in the others."""
    cdef vector zero = broadcast_constant(0)
    return as_int_vector(select_lanes(is_counted, as_vector(as_int_vector(zero) + <word>weight), zero))


cdef inline bint count_leaf_rows(bint is_weighted, const QueryPacket* packet, Py_ssize_t leaf,
                                 vector[::1] totals) noexcept nogil:
    """Count the rows of `leaf` within the inner limits, and return whether any others are within the limits.

    If there are, set the `totals` of the counted rows to infinity.
    """
    cdef const int64_t[::1] cumulative_weights = view_int64s(
        packet.cumulative_weights + (leaf * totals.shape[0] if is_weighted else 0), totals.shape[0] + 1)
    cdef vector limits = load(packet.limits), inner_limits = load(packet.inner_limits)
    cdef int_vector counts = as_int_vector(broadcast_constant(0))
    cdef mask is_undecided = mask_first_lanes(0), is_counted
    cdef Py_ssize_t n
    for n in range(totals.shape[0]):
        is_counted = less_equal(totals[n], inner_limits)
        counts += select_weight(is_counted, cumulative_weights[n + 1] - cumulative_weights[n] if is_weighted else 1)
        is_undecided |= less_equal(totals[n], limits) & ~is_counted
    add_to_counts(packet, counts)
    if not get_mask_bits(is_undecided):
        return False
    for n in range(totals.shape[0]):
        totals[n] = select_lanes(less_equal(totals[n], inner_limits), broadcast_constant(INFINITY), totals[n])
    return True


cdef inline void count_contained_box(const QueryPacket* packet, int tree_level, Py_ssize_t box,
                                     mask* is_active) noexcept nogil:
    """Count all rows of `box` in the lanes whose inner limit contains it, and clear those lanes in `is_active`."""
    cdef const TreeLevel* level = packet.levels + tree_level
    cdef Py_ssize_t feature_count = packet.feature_count, k
    cdef const real[:, ::1] queries = view_lane_values(packet.queries, feature_count)
    cdef const double[:, ::1] lowers = view_corners(level.lower_corners, box, feature_count)
    cdef const double[:, ::1] uppers = view_corners(level.upper_corners, box, feature_count)
    cdef vector total = broadcast_constant(0), x, diff
    for k in range(feature_count):  # A periodic difference is at most the raw one.
        x = load(&queries[k, 0])
        diff = vector_max(x - broadcast_constant(lowers[k, 0]), broadcast_constant(uppers[k, 0]) - x)
        if packet.scales:
            diff = diff * broadcast_constant(packet.scales[k])
        total = multiply_add(diff, diff, total)
    cdef mask is_contained = less_equal(total, load(packet.inner_limits)) & is_active[0]
    cdef Py_ssize_t capacity = packet.leaf_size << (FANOUT_BITS * tree_level)
    cdef int64_t weight = get_range_weight(packet.cumulative_weights, box * capacity,
                                           min((box + 1) * capacity, packet.row_count))
    add_to_counts(packet, select_weight(is_contained, weight))
    is_active[0] &= ~is_contained


cdef bint visit_leaf(QueryPacket* packet, Py_ssize_t leaf, const mask* is_active, bint uses_raw_diffs) noexcept nogil:
    """Log the candidates in `leaf` and tighten the limits. Return False if the log is full."""
    cdef vector buffer[MAX_LEAF_SIZE]
    cdef vector minimum_buffer[MAX_BATCH_COUNT]
    cdef vector[::1] totals = view_vectors(buffer, packet.leaf_size)
    cdef vector[::1] batch_minima = view_vectors(minimum_buffer, <size_t>packet.leaf_size // POINT_BATCH_SIZE)
    cdef vector initial_total = select_lanes(is_active[0], broadcast_constant(0), broadcast_constant(INFINITY))
    cdef vector kth_total = broadcast_constant(INFINITY)
    cdef Py_ssize_t batch
    cdef bint is_query_leaf = leaf == packet.query_leaf
    cdef Py_ssize_t start = packet.leaf_offset & -POINT_BATCH_SIZE if packet.skips_earlier and is_query_leaf else 0
    if packet.log_count + packet.leaf_size >= get_log_capacity(packet):
        compact_log(packet)
        if 4 * packet.log_count > 3 * get_log_capacity(packet):
            return False
    if uses_raw_diffs and packet.feature_count == 2:  # specializations for the most common feature counts
        compute_leaf_totals(True, 2, packet, leaf, start, initial_total, totals)
    elif uses_raw_diffs and packet.feature_count == 3:
        compute_leaf_totals(True, 3, packet, leaf, start, initial_total, totals)
    elif uses_raw_diffs:
        compute_leaf_totals(True, packet.feature_count, packet, leaf, start, initial_total, totals)
    else:
        compute_leaf_totals(False, packet.feature_count, packet, leaf, start, initial_total, totals)
    packet.visited_leaf_count += 1
    if packet.inner_limits and not (count_leaf_rows(True, packet, leaf, totals) if packet.cumulative_weights
                                    else count_leaf_rows(False, packet, leaf, totals)):
        return True
    if is_query_leaf:
        exclude_query_leaf_pairs(packet, start, totals)
    cdef real[:, ::1] best_totals = view_lane_values(packet.best_totals, packet.neighbor_count)
    find_batch_minima(totals, start, batch_minima)
    if packet.neighbor_count == 1:  # the minimum gives this leaf's final limits before any row is logged
        for batch in range(batch_minima.shape[0]):
            kth_total = vector_min(batch_minima[batch], kth_total)
        if not get_mask_bits(less_equal(kth_total, load(packet.limits))):
            return True
        store(&best_totals[0, 0], vector_min(kth_total, load(&best_totals[0, 0])))
        tighten_limits(packet, kth_total)
    elif 0 < packet.neighbor_count <= POINT_BATCH_SIZE and not packet.log_count:  # It halves the rows to merge.
        bound_kth_total(totals, &kth_total)
        tighten_limits(packet, kth_total)
    cdef Py_ssize_t log_start = packet.log_count
    append_to_log(packet, leaf, totals, batch_minima)
    if packet.neighbor_count > 1 and packet.log_count > log_start:
        update_best_totals(packet, log_start, best_totals)
        tighten_limits(packet, load(&best_totals[packet.neighbor_count - 1, 0]))
    return True


cdef inline unsigned choose_nearest_child(const QueryPacket* packet, const vector[::1] bounds, unsigned candidate_bits,
                                          int* child, mask* is_entering) noexcept nogil:
    """Return the `candidate_bits` of the boxes that are still within any lane's limit.

    If there are any, set `child` to the nearest box of the first lane that has one, and `is_entering` to the lanes
    that should visit it.
    """
    cdef vector limits = load(packet.limits), min_bound = broadcast_constant(INFINITY), nearest_child = min_bound
    cdef real lane_choices[LANES]
    cdef unsigned remaining_bits = candidate_bits
    cdef int n
    while remaining_bits:
        n = count_trailing_zeros(remaining_bits)
        remaining_bits &= remaining_bits - 1
        candidate_bits ^= <unsigned>(get_mask_bits(less_equal(bounds[n], limits)) == 0) << n
        nearest_child = select_lanes(less(bounds[n], min_bound), broadcast_constant(n), nearest_child)
        min_bound = vector_min(bounds[n], min_bound)
    if not candidate_bits:
        return 0
    store(lane_choices, nearest_child)
    child[0] = <int>lane_choices[count_trailing_zeros(get_mask_bits(less_equal(min_bound, limits)))]
    # A lane without a finite limit would log every row, so it enters only its own nearest box.
    is_entering[0] = less_equal(bounds[child[0]], limits) & (less(limits, broadcast_constant(REAL_MAX))
                                                             | equal(nearest_child, broadcast_constant(child[0])))
    return candidate_bits


cdef inline bint has_more_bits(unsigned bits, int max_count) noexcept nogil:
    for _ in range(max_count):
        bits &= bits - 1
    return bits != 0


cdef inline bint should_visit_nearest_first(const QueryPacket* packet, unsigned candidate_bits,
                                            bint has_near_limits) noexcept nogil:
    """Return whether to order the boxes in `candidate_bits` by distance.

    The result is False for a radius search, and for up to MAX_UNORDERED_BOX_COUNT boxes under `has_near_limits`, which
    means that a box at the position of the queries has set the limits.
    """
    return packet.neighbor_count != 0 and (
        not has_near_limits or has_more_bits(candidate_bits, MAX_UNORDERED_BOX_COUNT)
        or get_mask_bits(less_equal(broadcast_constant(REAL_MAX), load(packet.limits))) != 0)


cdef inline Py_ssize_t find_query_child(const QueryPacket* packet, const QueryBox* query_box, int tree_level,
                                        Py_ssize_t first_box, const vector[::1] gaps) noexcept nogil:
    """Return the offset from `first_box` of the box at the position of the queries, or a number outside [0, FANOUT).

    Queries that are not rows of the tree have such a box only on their first descent, and if `query_box` overlaps just
    one box or a few leaves.
    """
    if packet.query_leaf >= 0:
        return (packet.query_leaf >> (FANOUT_BITS * tree_level)) - first_box
    if not query_box or packet.visited_leaf_count or not packet.neighbor_count:
        return -1
    cdef unsigned box_bits = select_near_nodes(gaps, 0)
    if not box_bits or (has_more_bits(box_bits, 1) if tree_level else has_more_bits(box_bits, MAX_UNORDERED_BOX_COUNT)):
        return -1
    return count_trailing_zeros(box_bits)


cdef inline bint visit_box(QueryPacket* packet, const QueryBox* query_box, int tree_level, Py_ssize_t box,
                           const mask* is_active, bint uses_raw_diffs) noexcept nogil:
    """Search `box` of `tree_level`, where level 0 holds the leaves. Return False if the log is full."""
    cdef mask is_uncounted
    if packet.inner_limits:
        is_uncounted = is_active[0]
        count_contained_box(packet, tree_level, box, &is_uncounted)
        if not get_mask_bits(is_uncounted):
            return True
        is_active = &is_uncounted
    uses_raw_diffs = uses_raw_diffs or can_use_raw_diffs(packet, packet.levels + tree_level, box, is_active[0])
    if tree_level:
        return visit_children(packet, query_box, tree_level - 1, box * FANOUT, is_active, uses_raw_diffs)
    return visit_leaf(packet, box, is_active, uses_raw_diffs)


cdef bint visit_children(QueryPacket* packet, const QueryBox* query_box, int tree_level, Py_ssize_t first_box,
                         const mask* is_active, bint uses_raw_diffs) noexcept nogil:
    """Search up to FANOUT boxes from `first_box`, each at most once per lane. Return False if the log is full.

    The box that contains the queries is visited first. Of the others, `query_box` excludes most unless it is NULL. The
    rest follow by distance if the limits can decrease.
    """
    cdef const TreeLevel* level = packet.levels + tree_level
    cdef vector buffer[FANOUT]
    cdef vector gap_buffer[FANOUT]
    cdef vector[::1] bounds = view_vectors(buffer, FANOUT), gaps = view_vectors(gap_buffer, FANOUT // <int>LANES)
    cdef mask is_entering = is_active[0]
    cdef unsigned candidate_bits = (1 << min(level.box_count - first_box, <Py_ssize_t>FANOUT)) - 1
    cdef int child = 0
    cdef double max_limit
    if query_box:
        compute_box_gaps(packet, query_box, level, first_box, gaps)
    cdef Py_ssize_t query_child = find_query_child(packet, query_box, tree_level, first_box, gaps)
    cdef bint has_query_child = 0 <= query_child < FANOUT
    if has_query_child:
        candidate_bits &= ~((2 << query_child) - 1 if packet.skips_earlier else 1 << query_child)
        if not visit_box(packet, query_box, tree_level, first_box + query_child, is_active, uses_raw_diffs):
            return False
    if query_box:
        max_limit = get_max_limit(packet)
        if uses_raw_diffs or max_limit < query_box.squared_boundary_distance:
            candidate_bits &= select_near_nodes(gaps, max_limit)
            uses_raw_diffs = not packet.scales
    if not candidate_bits:
        return True
    cdef vector initial_total = select_lanes(is_active[0], broadcast_constant(0), broadcast_constant(INFINITY))
    if uses_raw_diffs and packet.feature_count == 2:
        candidate_bits = compute_child_bounds(True, 2, packet, level, first_box, candidate_bits, initial_total, bounds)
    elif uses_raw_diffs and packet.feature_count == 3:
        candidate_bits = compute_child_bounds(True, 3, packet, level, first_box, candidate_bits, initial_total, bounds)
    elif uses_raw_diffs:
        candidate_bits = compute_child_bounds(True, packet.feature_count, packet, level, first_box, candidate_bits,
                                              initial_total, bounds)
    else:
        candidate_bits = compute_child_bounds(False, packet.feature_count, packet, level, first_box, candidate_bits,
                                              initial_total, bounds)
    while candidate_bits:
        if should_visit_nearest_first(packet, candidate_bits, has_query_child or packet.query_leaf >= 0):
            candidate_bits = choose_nearest_child(packet, bounds, candidate_bits, &child, &is_entering)
            if not candidate_bits:
                break
            bounds[child] = select_lanes(is_entering, broadcast_constant(INFINITY), bounds[child])
            candidate_bits ^= <unsigned>(get_mask_bits(less_equal(bounds[child], load(packet.limits))) == 0) << child
        else:
            child = count_trailing_zeros(candidate_bits)
            candidate_bits &= candidate_bits - 1
            is_entering = less_equal(bounds[child], load(packet.limits))
        if get_mask_bits(is_entering) and not visit_box(packet, query_box, tree_level, first_box + child, &is_entering,
                                                        uses_raw_diffs):
            return False
    return True


cdef inline void fill_lane_bitmaps(const real[:, ::1] log_totals, vector limits, word[:, ::1] bitmaps) noexcept nogil:
    """Set bit n of `bitmaps[chunk, lane]` if log entry 64 * chunk + n is within the lane's limit."""
    cdef vector zero = broadcast_constant(0)
    cdef int_vector bits, bit
    cdef Py_ssize_t chunk, n
    for chunk in range(bitmaps.shape[0]):
        bits = as_int_vector(zero)
        bit = bits + <word>1
        for n in range(64 * chunk, min(64 * chunk + 64, log_totals.shape[0])):
            bits |= as_int_vector(select_lanes(less_equal(load(&log_totals[n, 0]), limits), as_vector(bit), zero))
            bit = bit + bit
        store(<real*>&bitmaps[chunk, 0], as_vector(bits))


cdef void collect_results(QueryPacket* packet) noexcept nogil:
    """Copy the log entries within each lane's limit to the packet's result arrays, grouped by lane."""
    cdef word buffer[(PACKET_LOG_CAPACITY >> 6) * LANES]
    cdef word[:, ::1] bitmaps = view_word_matrix(buffer, (packet.log_count + 63) // 64, LANES, LANES)
    cdef const real[:, ::1] log_totals = view_lane_values(packet.totals, packet.log_count)
    cdef const int64_t[::1] log_rows = view_int64s(packet.rows, packet.log_count)
    cdef real[::1] result_totals = view_reals(<real*>packet.result_totals, (PACKET_LOG_CAPACITY + 1) * <int>LANES)
    cdef int64_t[::1] result_rows = view_int64s(packet.result_rows, PACKET_LOG_CAPACITY * <int>LANES)
    cdef int64_t[::1] result_stops = view_int64s(packet.result_stops, LANES)
    cdef Py_ssize_t result_count = 0, chunk, n
    cdef uint64_t bits
    cdef int lane
    fill_lane_bitmaps(log_totals, load(packet.limits), bitmaps)
    for lane in range(<int>LANES):
        for chunk in range(bitmaps.shape[0]):
            bits = bitmaps[chunk, lane]
            while bits:
                n = 64 * chunk + count_trailing_zeros(bits)
                result_totals[result_count] = log_totals[n, lane]
                result_rows[result_count] = log_rows[n]
                result_count += 1
                bits &= bits - 1
        result_stops[lane] = result_count
    store(&result_totals[result_count], broadcast_constant(0))
    if not packet.takes_roots:
        return
    for n in range((result_count + <int>LANES - 1) // <int>LANES):
        store(&result_totals[n * <int>LANES], vector_sqrt(load(&result_totals[n * <int>LANES])))


cdef bint search_packet(QueryPacket* packet) noexcept nogil:
    """Fill the result arrays of `packet`, or return False if its candidates exceed the capacity of the log."""
    cdef real[:, ::1] best_totals = view_lane_values(packet.best_totals, packet.neighbor_count)
    cdef mask is_active = less_equal(broadcast_constant(0), load(packet.limits))
    cdef bint has_query_box = packet.feature_count <= MAX_QUERY_BOX_FEATURES
    cdef QueryBox query_box
    cdef Py_ssize_t k
    store(<real*>packet.limits, vector_min(load(packet.limits), broadcast_constant(REAL_MAX)))
    for k in range(best_totals.shape[0]):
        store(&best_totals[k, 0], broadcast_constant(INFINITY))
    packet.log_count = 0
    if has_query_box:
        compute_query_box(packet, &query_box)
    if not visit_children(packet, &query_box if has_query_box else NULL, packet.level_count - 1, 0, &is_active,
                          not packet.scales and not packet.half_periods):
        return False
    collect_results(packet)
    return True
