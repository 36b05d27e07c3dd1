# Row transforms (centering, whitening and normalization) and row norms, applied to packed groups of [feature, lane].
#
# A row that cannot be transformed safely becomes NaN, and the fallback recomputes its pairs. A zero row, for which the
# measure is undefined, gets an infinite norm, and its pairs stay NaN.

cdef struct WeightedSum:
    vector total, weight


cdef inline vector guard_total(vector total, vector min_total) noexcept nogil:
    """Return `total`, with NaN in the lanes where it is infinite or its magnitude is below `min_total`."""
    cdef mask is_safe = (less_equal(min_total, vector_abs(total)) & less_equal(vector_abs(total),
                                                                               broadcast_constant(REAL_MAX)))
    return select_lanes(is_safe, total, broadcast_constant(NAN))


cdef inline WeightedSum sum_non_missing_values(const MeasureParams* params, const real[:, ::1] group,
                                               vector offset) noexcept nogil:
    """Return each row's weighted sum of value - `offset` over its non-missing features."""
    cdef const real[::1] weights = view_optional_factors(params.by_precision[<int>IS_F64].weights, group.shape[0])
    cdef vector total = broadcast_constant(0), weight_sum = total, weight, value
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        weight = broadcast(get_factor(weights, k))
        value = load(&group[k, 0])
        total = select_lanes(ordered(value, value), multiply_add(weight, value - offset, total), total)
        weight_sum = select_lanes(ordered(value, value), weight_sum + weight, weight_sum)
    return WeightedSum(total, weight_sum)


cdef inline void sum_group_terms(TermCode term, const MeasureParams* params, const real[:, ::1] group,
                                 vector* out) noexcept nogil:
    """Set `out` to the sum of `term` over each row of `group`, with the row as both operands."""
    cdef real totals[LANES * TILE_VECTORS]
    sum_row_terms(term, params, &group[0, 0], LANES, False, totals)
    out[0] = load(totals)


cdef inline void shift_and_scale_group(real[:, ::1] group, vector offset, vector factor) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        store(&group[k, 0], (load(&group[k, 0]) - offset) * factor)


cdef inline void center_group(const MeasureParams* params, real[:, ::1] group) noexcept nogil:
    """Subtract each row's weighted mean, in two passes.

    The first pass sums relative to the first non-missing value, so that a constant row becomes exactly zero. The second
    removes the rounding error of a large mean.
    """
    cdef vector offset = load(&group[0, 0])
    cdef WeightedSum present
    cdef Py_ssize_t k = 1
    while k < group.shape[0] and get_mask_bits(~ordered(offset, offset)):
        offset = select_lanes(ordered(offset, offset), offset, load(&group[k, 0]))
        k += 1
    for _ in range(2):
        present = sum_non_missing_values(params, group, offset)
        shift_and_scale_group(group, offset + present.total / present.weight, broadcast_constant(1))
        offset = broadcast_constant(0)


cdef inline void whiten_group(const MeasureParams* params, real[:, ::1] group, real[:, ::1] centered) noexcept nogil:
    """Replace each row with `params.whitening` times (row - `params.origin`). `centered` is scratch space."""
    cdef Py_ssize_t feature_count = group.shape[0], j = 0, k
    cdef const double[:, ::1] whitening = view_double_matrix(params.whitening, feature_count + WHITENING_ROWS,
                                                             feature_count, feature_count)
    cdef const double[::1] origin = view_doubles(params.origin, feature_count if params.origin else 0)
    cdef vector totals[WHITENING_ROWS]
    cdef int i
    for k in range(feature_count):
        store(&centered[k, 0], load(&group[k, 0]) - broadcast_constant(origin[k] if origin.shape[0] else 0))
    while j < feature_count:
        for i in range(WHITENING_ROWS):
            totals[i] = broadcast_constant(0)
        for k in range(feature_count):
            for i in range(WHITENING_ROWS):
                totals[i] = multiply_add(broadcast_constant(whitening[j + i, k]), load(&centered[k, 0]), totals[i])
        for i in range(WHITENING_ROWS):
            if j + i < feature_count:
                store(&group[j + i, 0], totals[i])
        j += WHITENING_ROWS


cdef inline vector compute_row_norm(const MeasureParams* params, vector total) noexcept nogil:
    """Convert the `total` of a row's `row_term` into the norm that `params.postprocess` expects."""
    cdef vector min_total = broadcast_constant(params.by_precision[<int>IS_F64].min_total)
    if params.postprocess == COSINE or params.postprocess == ANGLE:
        return broadcast_constant(1) / vector_sqrt(guard_total(total, min_total))
    return vector_sqrt(total) if params.postprocess == RELATIVE_NORM else total


cdef inline void mark_zero_rows(const MeasureParams* params, const real[:, ::1] group, vector total,
                                vector* factor) noexcept nogil:
    """Change `factor` from NaN to infinity for the rows whose non-missing features are all zero."""
    # Centering can overflow a whole row to NaN, and the initial -1 keeps such a row from counting as zero.
    cdef vector max_magnitude = broadcast_constant(-1 if params.row_transform == CENTER else 0)
    cdef mask is_zero = ~ordered(factor[0], factor[0])
    cdef Py_ssize_t k
    if not get_mask_bits(is_zero):
        return
    for k in range(group.shape[0]):
        max_magnitude = vector_max(vector_abs(load(&group[k, 0])), max_magnitude)
    is_zero &= equal(max_magnitude, broadcast_constant(0))
    if params.missing_policy != SKIP:
        is_zero &= ordered(total, total)
    factor[0] = select_lanes(is_zero, broadcast_constant(INFINITY), factor[0])


cdef inline void transform_to_unit_sum(const MeasureParams* params, real[:, ::1] group, real[::1] norms) noexcept nogil:
    """Divide each row by its sum. Set `norms` to the sum of `params.row_term`, or to infinity for a zero row."""
    cdef vector min_total = broadcast_constant(params.by_precision[<int>IS_F64].min_total)
    cdef vector total = sum_non_missing_values(params, group, broadcast_constant(0)).total
    cdef vector factor = broadcast_constant(1) / guard_total(total, min_total), norm
    mark_zero_rows(params, group, total, &factor)
    shift_and_scale_group(group, broadcast_constant(0), factor)
    sum_group_terms(params.row_term, params, group, &norm)
    store(&norms[0], select_lanes(equal(factor, broadcast_constant(INFINITY)), factor, norm))


cdef inline int transform_group(const MeasureParams* params, real[:, ::1] group, real[::1] norms,
                                real[:, ::1] scratch) noexcept nogil:
    """Apply `params.row_transform` to `group`, and return status flags. Some transforms also set the `norms`."""
    cdef RowTransform transform = params.row_transform
    if transform == CENTER:
        center_group(params, group)
    elif transform == WHITEN:
        whiten_group(params, group, scratch)
    elif transform == UNIT_SUM:
        transform_to_unit_sum(params, group, norms)
    elif not IS_F64:
        return 0
    elif transform in (SQRT_PROBABILITIES, CUMULATIVE_PROBABILITIES, LOG_PROBABILITIES):
        transform_to_probabilities(params, group, norms)
    elif transform == LOG_RATIOS:
        transform_to_log_ratios(params, group, norms)
    elif transform == ON_SPHERE:
        transform_to_sphere(params, group)
    elif transform == WRAP:
        wrap_periodic_values(params, group)
    elif transform == RANKS:
        return transform_to_ranks(&group[0, 0], group.shape[0])
    return 0


cdef inline void compute_norms(const MeasureParams* params, real[:, :, ::1] packed, real[:, ::1] norms) noexcept nogil:
    """Set the `norms` of the `packed` rows, indexed as [group, lane]. Under UNIT_LENGTH, also normalize the rows."""
    cdef bint is_unit_length = params.row_transform == UNIT_LENGTH
    cdef vector total, norm
    cdef Py_ssize_t g
    sum_row_terms(<TermCode>WEIGHTED_PRODUCT if is_unit_length else params.row_term, params, &packed[0, 0, 0],
                  packed.shape[0] * <int>LANES, is_unit_length and params.missing_policy == SKIP, &norms[0, 0])
    for g in range(packed.shape[0]):
        total = load(&norms[g, 0])
        norm = compute_row_norm(params, total)
        if params.traits & UNDEFINED_AT_ZERO:
            mark_zero_rows(params, packed[g], total, &norm)
        if is_unit_length:
            shift_and_scale_group(packed[g], broadcast_constant(0), norm)
        store(&norms[g, 0], norm)


cdef int transform_rows(const MeasureParams* params, const PackedBlock* block, void* scratch) noexcept nogil:
    """Transform the packed rows of `block`, set its norms, and return status flags. `scratch` holds one group."""
    cdef real[:, :, ::1] packed = view_padded_block(params, block)
    cdef real[:, ::1] norms = view_real_matrix(<real*>block.norms, packed.shape[0], LANES, LANES)
    cdef real[:, ::1] scratch_group = view_real_matrix(<real*>scratch, packed.shape[1], LANES, LANES)
    cdef Py_ssize_t g
    if IS_F64 and check_transform_domain(params, packed):
        return BAD_VALUE
    if params.row_transform != NO_TRANSFORM:
        for g in range(packed.shape[0]):
            if transform_group(params, packed[g], norms[g], scratch_group):
                return NO_MEMORY
    if params.row_transform == UNIT_LENGTH or (params.row_term != NO_TERM and params.row_transform != UNIT_SUM):
        compute_norms(params, packed, norms)
    return 0
