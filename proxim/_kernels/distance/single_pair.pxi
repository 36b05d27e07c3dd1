# The value of a single pair of unpacked rows, in float64. Here the SIMD lanes hold features instead of pairs.

cdef enum:
    MAX_STACK_FEATURES = 128  # the scratch rows of a longer pair are allocated on the heap
    SCRATCH_ROW_COUNT = 5  # the number of scratch rows that the scalar fallback needs


cdef inline void add_pair_block(TermInfo term, const MeasureParams* params, const real[::1] x, const real[::1] y,
                                Py_ssize_t start, Py_ssize_t feature_count, vector* total) noexcept nogil:
    """Add the `feature_count` features from `start` on to the lanes of `total`."""
    cdef const real[::1] weights = view_factors(params.by_precision[<int>IS_F64].weights, start, feature_count)
    cdef const real[::1] scales = view_factors(params.by_precision[<int>IS_F64].scales, start, feature_count)
    cdef vector totals[2]  # two independent dependency chains
    cdef vector updated
    cdef FeatureParams feature
    cdef Py_ssize_t k = 0
    cdef int chain, lane_count
    feature.p, feature.constants, feature.uses_reciprocal = params.p, params.constants, False
    totals[0] = totals[1] = broadcast_constant(0)
    while k + 2 * <int>LANES <= feature_count and not term.flags & EXPENSIVE:
        for chain in range(2):
            feature.weight, feature.scale = load(&weights[k]), load(&scales[k])
            totals[chain] = add_term(term, totals[chain], load(&x[start + k]), load(&y[start + k]), feature)
            k += LANES
    while k < feature_count:
        lane_count = min(feature_count - k, <int>LANES)
        feature.weight, feature.scale = load_first(&weights[k], lane_count), load_first(&scales[k], lane_count)
        updated = add_term(term, totals[0], load_first(&x[start + k], lane_count),
                           load_first(&y[start + k], lane_count), feature)
        totals[0] = select_lanes(mask_first_lanes(lane_count), updated, totals[0])
        k += LANES
    if term.flags & INTEGER_FORMULA:
        for chain in range(2):
            totals[chain] = convert_integer_total(term, as_int_vector(totals[chain]))
    total[0] = combine_totals(term, total[0], combine_totals(term, totals[0], totals[1]))


cdef inline real run_single_pair_loop(TermInfo term, const MeasureParams* params, const real[::1] x,
                                      const real[::1] y) noexcept nogil:
    cdef vector total = broadcast_constant(0)
    cdef Py_ssize_t start = 0, block_size
    while start < x.shape[0]:
        block_size = min(x.shape[0] - start, get_block_size(term) * <int>LANES)
        add_pair_block(term, params, x, y, start, block_size, &total)
        start += block_size
    return get_first_lane(horizontal_max(total) if term.flags & TAKES_MAX else horizontal_sum(total))


cdef double dispatch_single_pair(TermCode term, const MeasureParams* params, const real* x,
                                 const real* y) noexcept nogil:
    cdef real total = NAN
    if is_integer_term(<Term>term):
        return integer_kernels.sum_single_pair(<Term>term, params, x, y)
    if IS_F64:
        dispatch_term(<Term>term, SinglePairLoop(params, x, y, &total))
    return total


cdef inline double sum_pair(TermCode term, const MeasureParams* params, const real[::1] x,
                            const real[::1] y) noexcept nogil:
    """Return the total of `term` over the first params.packed_feature_count features of `x` and `y`."""
    if not params.packed_feature_count:
        return 0
    return dispatch_single_pair(term, params, &x[0], &y[0])


cdef inline void update_fused_sums(Term term, vector* sums, vector x, vector y) noexcept nogil:
    if term == SQUARED_DIFF:
        sums[0] = multiply_add(x - y, x - y, sums[0])
    else:
        sums[0] = multiply_add(x, y, sums[0])
        sums[1] = multiply_add(x, x, sums[1])
        sums[2] = multiply_add(y, y, sums[2])


cdef inline void compute_fused_sums(Term term, const real[::1] x, const real[::1] y, Py_ssize_t feature_count,
                                    Totals* totals) noexcept nogil:
    """Sum the squared differences, or x'y, x'x and y'y in one pass, over up to FEATURE_BLOCK_SIZE vectors.

    Loads are aligned for `x`. That only rotates the partial sums among the lanes, and the horizontal sum is invariant
    under rotation, so the result does not depend on the rows' addresses.
    """
    cdef vector even_sums[3]
    cdef vector odd_sums[3]
    cdef Py_ssize_t k = 0
    cdef int n, shift
    for n in range(3):
        even_sums[n] = odd_sums[n] = broadcast_constant(0)
    if feature_count > 4 * <int>LANES:
        shift = count_misaligned_lanes(&x[0])
        update_fused_sums(term, odd_sums, load_shifted(&x[0], shift), load_shifted(&y[0], shift))
        k = <int>LANES - shift
    while k + 2 * <int>LANES <= feature_count:
        update_fused_sums(term, even_sums, load(&x[k]), load(&y[k]))
        update_fused_sums(term, odd_sums, load(&x[k + <int>LANES]), load(&y[k + <int>LANES]))
        k += 2 * <int>LANES
    if k < feature_count:
        update_fused_sums(term, even_sums, load_prefix(&x[k], feature_count - k), load_prefix(&y[k], feature_count - k))
        k += LANES
    if k < feature_count:
        update_fused_sums(term, odd_sums, load_first(&x[k], feature_count - k), load_first(&y[k], feature_count - k))
    totals.terms[0] = horizontal_sum(even_sums[0] + odd_sums[0])
    totals.x_norm = horizontal_sum(even_sums[1] + odd_sums[1])
    totals.y_norm = horizontal_sum(even_sums[2] + odd_sums[2])


cdef inline double try_fast_path(const MeasureParams* params, const real[::1] x, const real[::1] y) noexcept nogil:
    """Return an unweighted Euclidean or cosine value. Return NaN for any other measure, or if a guard rejects it."""
    cdef double total
    cdef Totals totals
    if x.shape[0] > FEATURE_BLOCK_SIZE * <int>LANES or params.row_transform != NO_TRANSFORM or params.needs_scan:
        return NAN
    if params.terms[0] == SQUARED_DIFF and is_total_or_square_root(params.postprocess):
        compute_fused_sums(SQUARED_DIFF, x, y, x.shape[0], &totals)
        total = get_first_lane(totals.terms[0])
        if params.by_precision[1].min_total <= total <= REAL_MAX:
            return sqrt(total) if params.postprocess == SQUARE_ROOT else total
    elif params.terms[0] == PRODUCT and params.postprocess == COSINE:
        compute_fused_sums(PRODUCT, x, y, x.shape[0], &totals)
        # Within these limits the product of the two squared norms is a normal number.
        if 1e-150 < get_first_lane(totals.x_norm) < 1e150 and 1e-150 < get_first_lane(totals.y_norm) < 1e150:
            return get_first_lane(convert_cosine(params, totals.terms[0] / vector_sqrt(totals.x_norm * totals.y_norm)))
    return NAN


cdef inline double evaluate_pair(const MeasureParams* params, const real[::1] x, const real[::1] y, double used_weight,
                                 double min_total) noexcept nogil:
    """Return the pair's value from the same terms and postprocess as a tile's, or NaN if a guard rejects it."""
    cdef Totals totals
    cdef double total
    cdef int n
    totals.has_missing, totals.is_guarded = used_weight != params.by_precision[1].total_weight, True
    totals.x_norm = totals.y_norm = broadcast_constant(0)
    if params.terms[0] == params.row_term == PRODUCT and params.packed_feature_count <= FEATURE_BLOCK_SIZE * <int>LANES:
        compute_fused_sums(PRODUCT, x, y, params.packed_feature_count, &totals)
    else:
        total = sum_pair(params.terms[0], params, x, y)
        if is_total_or_square_root(params.postprocess) and not totals.has_missing and min_total <= total <= REAL_MAX:
            return sqrt(total) if params.postprocess == SQUARE_ROOT else total
        totals.terms[0] = broadcast_constant(total)
        if params.row_term != NO_TERM:
            totals.x_norm = broadcast_constant(sum_pair(params.row_term, params, x, x))
            totals.y_norm = broadcast_constant(sum_pair(params.row_term, params, y, y))
    for n in range(1, MAX_TERMS):
        totals.terms[n] = broadcast_constant(sum_pair(params.terms[n], params, x, y) if n < params.term_count else 0)
    totals.x_norm, totals.y_norm = compute_row_norm(params, totals.x_norm), compute_row_norm(params, totals.y_norm)
    totals.used_weight, totals.min_total = broadcast_constant(used_weight), broadcast_constant(min_total)
    return get_first_lane(apply_postprocess(params.postprocess, params, &totals))


cdef inline double invoke_callback(const MeasureParams* params, const real* x, const real* y,
                                   int* status) noexcept nogil:
    cdef double value = NAN
    if status[0]:
        return NAN
    if params.is_swapped:
        x, y = y, x
    if params.callback(params.context, <const double*>x, <const double*>y, params.packed_feature_count, &value) < 0:
        status[0] |= RAISED
    return value


cdef double compute_loaded_pair(const MeasureParams* params, const real* x_row, const real* y_row, bint needs_fallback,
                                real* scratch, int* status) noexcept nogil:
    """Return the value of two contiguous rows. `scratch` holds SCRATCH_ROW_COUNT rows, or is NULL."""
    cdef const real[::1] x = view_reals(x_row, params.packed_feature_count)
    cdef const real[::1] y = view_reals(y_row, params.packed_feature_count)
    cdef double value = NAN
    cdef int flags = 0
    if params.callback:
        return invoke_callback(params, x_row, y_row, status)
    if params.needs_scan and not needs_fallback:
        flags = scan_values(params, x_row, x.shape[0]) | scan_values(params, y_row, y.shape[0])
    if not needs_fallback and not flags and params.row_transform == NO_TRANSFORM:
        value = evaluate_pair(params, x, y, params.by_precision[1].total_weight, params.by_precision[1].min_total)
    return recompute_pair(params, x_row, y_row, scratch, status) if isnan(value) else value


cdef double load_and_compute_pair(const MeasureParams* params, const RawRows* x_rows, Py_ssize_t i,
                                  const RawRows* y_rows, Py_ssize_t j, bint needs_fallback, int* status) noexcept nogil:
    cdef Py_ssize_t feature_count = params.packed_feature_count
    cdef real stack_buffer[SCRATCH_ROW_COUNT * MAX_STACK_FEATURES]
    cdef real* scratch = &stack_buffer[0] if feature_count <= MAX_STACK_FEATURES else <real*>NULL
    cdef double value = NAN
    if can_read_directly(params, x_rows) and can_read_directly(params, y_rows):
        return compute_loaded_pair(params, <const real*>get_row_address(x_rows, i),
                                   <const real*>get_row_address(y_rows, j), needs_fallback, scratch, status)
    if not scratch:
        scratch = <real*>malloc(SCRATCH_ROW_COUNT * feature_count * sizeof(real))
    if not scratch:
        status[0] |= NO_MEMORY
        return NAN
    cdef const real* x_row = <const real*>load_row(params, x_rows, i, scratch, status)
    cdef const real* y_row = <const real*>load_row(params, y_rows, j, scratch + feature_count, status)
    if not needs_fallback:
        value = try_fast_path(params, view_reals(x_row, feature_count), view_reals(y_row, feature_count))
    if isnan(value):
        value = compute_loaded_pair(params, x_row, y_row, needs_fallback, scratch, status)
    if scratch != &stack_buffer[0]:
        free(scratch)
    return value


cdef double compute_pair(const MeasureParams* params, const RawRows* x_rows, Py_ssize_t i, const RawRows* y_rows,
                         Py_ssize_t j, bint needs_fallback, int* status) noexcept nogil:
    """Return the value of row `i` of `x_rows` and row `j` of `y_rows`, before any conversion.

    `needs_fallback` indicates that a guard has already rejected the pair.
    """
    cdef Py_ssize_t feature_count = params.packed_feature_count
    cdef double value = NAN
    if not needs_fallback and can_read_directly(params, x_rows) and can_read_directly(params, y_rows):
        value = try_fast_path(params, view_reals(<const real*>get_row_address(x_rows, i), feature_count),
                              view_reals(<const real*>get_row_address(y_rows, j), feature_count))
    return load_and_compute_pair(params, x_rows, i, y_rows, j, needs_fallback, status) if isnan(value) else value
