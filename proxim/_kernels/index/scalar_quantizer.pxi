# 8-bit scalar quantization, and the candidate filter on its codes.
#
# A row becomes a point v, which is approximated by step * code. The step is a least-squares fit, so the residual is
# orthogonal to the code, and its length is at most the row's `error`. _engine/indexes/scalar_quantizer/error_bounds.pxd
# derives bounds on distances and inner products from that.
#
# A projection has fewer dimensions: the coordinates of v on a few principal axes, and the length of the residual.
# Projections have the norms of their points, and an inner product no smaller than that of their points.

from proxim._kernels.code_kernels cimport NARROW_BLOCK_WORDS, CodeKernels, get_correction_count

include "code_products.pxi"

cdef enum:
    PROJECTION_STRIDE = MAX_PROJECTED_FEATURES + 64  # the microkernel writes whole panels


cdef inline void compute_points(const Quantizer* quantizer, bint is_centered, const real[:, ::1] group,
                                vector row_factor, real[:, ::1] points, float* shifts) noexcept nogil:
    """Fill `points` from `group`. Unless `is_centered`, store their inner products with the center in `shifts`."""
    cdef const real[::1] center = view_reals(<const real*>quantizer.center, group.shape[0])
    cdef const real[::1] factors = view_reals(<const real*>quantizer.factors, group.shape[0])
    cdef vector shift = broadcast_constant(0), value
    cdef Py_ssize_t k
    for k in range(group.shape[0]):
        value = load(&group[k, 0]) * row_factor
        value = (value - broadcast(center[k]) if is_centered else value) * broadcast(factors[k])
        store(&points[k, 0], value)
        if not is_centered:
            shift = multiply_add(value, broadcast(center[k] * factors[k]), shift)
    if not is_centered:
        store_floats(shifts, shift)


cdef inline void compute_step(const real[:, ::1] points, bint is_query, vector* step) noexcept nogil:
    """Set each point's `step` to the smallest one at which its codes and their products cannot overflow.

    If CODE_STEP is 2, each sum of four products must fit in 16 bits: that of features 0, 1, 4 and 5 of every eight, and
    that of the others. The reference bytes are at most 181, so a query's positive codes, and likewise its negative
    ones, may sum to at most 181, or 179 before rounding.
    """
    cdef vector max_magnitude = broadcast_constant(1e-15)  # so that the square of a step is a normal float32
    cdef vector max_doubled_sum = broadcast_constant(0), total, magnitude_sum, value
    cdef Py_ssize_t feature_count = points.shape[0], quad, n, k
    for k in range(feature_count):
        max_magnitude = vector_max_abs(max_magnitude, load(&points[k, 0]))
    if is_query and integer_kernels.code_step == 2:
        for quad in range(get_code_word_count(feature_count)):
            total = magnitude_sum = broadcast_constant(0)
            for n in range(4):
                k = quad // 2 * 8 + quad % 2 * 2 + n // 2 * 4 + n % 2
                value = load(&points[k, 0]) if k < feature_count else broadcast_constant(0)
                total = total + value
                magnitude_sum = magnitude_sum + vector_abs(value)
            max_doubled_sum = vector_max(magnitude_sum + vector_abs(total), max_doubled_sum)
    step[0] = vector_max(max_doubled_sum / broadcast_constant(2 * 178.9),
                         max_magnitude / broadcast_constant(127 if is_query else integer_kernels.max_code))


cdef inline uint32_t[:, ::1] view_code_words(const QuantizedRows* codes, Py_ssize_t row,
                                             Py_ssize_t feature_count) noexcept nogil:
    """Return the codes of LANES rows from `row` as [word, lane]. They are packed for the float32 kernels."""
    cdef Py_ssize_t word_count = get_code_word_count(feature_count)
    cdef int lane_count = <int>LANES * (2 if IS_F64 else 1)
    return view_uint32_matrix(codes.words + row // lane_count * word_count * lane_count + row % lane_count, word_count,
                              LANES, lane_count)


cdef inline void quantize_points(const real[:, ::1] points, bint is_query, bint is_narrow, bint is_inner_product,
                                 double max_squared_norm, double relative_error, const QuantizedRows* codes,
                                 Py_ssize_t row) noexcept nogil:
    """Quantize one group of `points` into `codes`, starting at `row`.

    A query gets signed bytes, and its `extra` is the contribution of CODE_OFFSET to a product. A reference row's
    `extra` is the part of the filter's test that depends only on that row.
    """
    cdef Py_ssize_t feature_count = points.shape[0], n, k
    cdef uint32_t[:, ::1] words = view_code_words(codes, row, feature_count)
    cdef word code_offset = 0 if is_query else integer_kernels.code_offset
    cdef vector margin = broadcast_constant(relative_error), zero = broadcast_constant(0), one = broadcast_constant(1)
    cdef vector code_sum = zero, squared_norm = zero, squared_error = zero, residual_product = zero
    cdef vector step, inverse_step, value, shifted, code, residual, error, extra
    cdef int_vector code_bytes
    cdef int byte_index
    if HAS_BYTE_PAIRS and is_narrow:
        compute_narrow_step(points, is_query, &step)
    else:
        compute_step(points, is_query, &step)
    inverse_step = one / step
    for n in range(words.shape[0]):
        code_bytes = as_int_vector(zero)
        for byte_index in range(4):
            k = 4 * n + byte_index
            value = load(&points[k, 0]) if k < feature_count else zero
            shifted = multiply_add(value, inverse_step, get_rounding_shift())
            code = shifted - get_rounding_shift()
            residual = multiply_add(code, -step, value)
            code_sum = code_sum + code
            squared_norm = multiply_add(code, code, squared_norm)
            squared_error = multiply_add(residual, residual, squared_error)
            residual_product = multiply_add(residual, code, residual_product)
            code_bytes |= ((as_int_vector(shifted) + code_offset) & <word>255) << (8 * byte_index)
        store_uint32s(&words[n, 0], code_bytes)
    step = step + residual_product / vector_max(squared_norm, one)
    squared_norm = squared_norm * step * step
    # 1e-6 covers the float32 rounding of the centering, the scaling and the step, and 1e-14 their underflow.
    error = vector_sqrt(squared_error) + vector_sqrt(squared_norm) * broadcast_constant(1e-6)
    error = (error + broadcast_constant(1e-14)) * (one + margin)
    # The filter never rejects a row whose norm is NaN.
    squared_norm = select_lanes(less(squared_norm + error, broadcast_constant(max_squared_norm)), squared_norm,
                                broadcast_constant(NAN))
    if is_query:
        extra = code_sum * broadcast_constant(integer_kernels.code_offset)
    elif is_inner_product:
        extra = vector_sqrt(squared_norm)
    else:
        extra = squared_norm * (one - margin) - error * error * (one + margin)
    store_floats(&codes.step[row], step)
    store_floats(&codes.squared_norm[row], squared_norm)
    store_floats(&codes.error[row], error)
    store_floats(&codes.extra[row], extra)


cdef inline void sum_squares(const real[:, ::1] points, vector* out) noexcept nogil:
    cdef vector total = broadcast_constant(0), value
    cdef Py_ssize_t k
    for k in range(points.shape[0]):
        value = load(&points[k, 0])
        total = multiply_add(value, value, total)
    out[0] = total


cdef inline void project_points(const Quantizer* quantizer, const real[:, ::1] points, Py_ssize_t point_count,
                                real[:, ::1] projections) noexcept nogil:
    """Fill `projections` from the first `point_count` lanes of `points`."""
    cdef Py_ssize_t axis_count = projections.shape[0] - 1, start = 0
    cdef real buffer[(LANES + TILE_ROWS) * PROJECTION_STRIDE]  # the microkernel writes whole tiles
    cdef real[:, ::1] products = view_real_matrix(buffer, <int>LANES + <int>TILE_ROWS, PROJECTION_STRIDE,
                                                  PROJECTION_STRIDE)
    cdef MeasureParams unweighted
    cdef LoopArguments arguments
    cdef vector squared_norm, projected_squared_norm
    memset(&unweighted, 0, sizeof(MeasureParams))
    unweighted.packed_feature_count = points.shape[0]
    memset(&products[point_count, 0], 0, (<int>LANES - point_count) * products.strides[0])
    while start < point_count:
        arguments = LoopArguments(&unweighted, &points[0, start], <const real*>quantizer.axes,
                                  min(point_count - start, <int>TILE_ROWS), axis_count, PROJECTION_STRIDE,
                                  &products[start, 0], False, NO_EPILOGUE, NULL, 0, 0, 0)
        sum_all_pairs(PRODUCT, &arguments)
        start += TILE_ROWS
    transpose_matrix(buffer, PROJECTION_STRIDE, &projections[0, 0], LANES, LANES, axis_count)
    sum_squares(points, &squared_norm)
    sum_squares(projections[:axis_count], &projected_squared_norm)
    # `margin` keeps rounding from underestimating the residual. If the squared norm overflowed, the result stays NaN.
    cdef vector margin = broadcast_constant(1 + get_projection_error_bound(points.shape[0], projections.shape[0]))
    cdef vector squared_residual = multiply_add(squared_norm, margin, -projected_squared_norm)
    store(&projections[axis_count, 0], vector_sqrt(vector_max(broadcast_constant(0), squared_residual)))


cdef void quantize_block(const MeasureParams* params, const PackedBlock* block, const Quantizer* quantizer,
                         bint is_query, bint is_narrow, const QuantizedRows* codes,
                         const QuantizedRows* projected_codes, Py_ssize_t start, void* scratch) noexcept nogil:
    """Quantize the rows of `block` into `codes`, and their projections into `projected_codes`, from row `start` on.

    Either output may be NULL. `is_narrow` applies to `codes`; see code_products.pxi. `scratch` holds one group.
    """
    cdef Py_ssize_t feature_count = params.packed_feature_count, i, g
    cdef vector buffer[MAX_PROJECTED_FEATURES]
    cdef const real[:, :, ::1] packed = view_packed_rows(<const real*>block.values, block.row_count, feature_count)
    cdef const real[:, ::1] norms = view_real_matrix(<const real*>block.norms, packed.shape[0], LANES, LANES)
    cdef real[:, ::1] points = view_real_matrix(<real*>scratch, feature_count, LANES, LANES)
    cdef real[:, ::1] projections = view_real_matrix(<real*>buffer, quantizer.projected_feature_count, LANES, LANES)
    cdef bint is_inner_product = params.traits & INNER_PRODUCT
    cdef vector row_factor
    for g in range(packed.shape[0]):
        i = g * <int>LANES
        row_factor = load(&norms[g, 0]) if params.postprocess == COSINE else broadcast_constant(1)
        if is_query and is_inner_product:
            compute_points(quantizer, False, packed[g], row_factor, points, &codes.shift[start + i])
        else:
            compute_points(quantizer, True, packed[g], row_factor, points, NULL)
        if codes:
            quantize_points(points, is_query, is_narrow, is_inner_product, quantizer.max_squared_norm,
                            get_quantization_error_bound(feature_count), codes, start + i)
        if projected_codes:
            project_points(quantizer, points, min(block.row_count - i, <int>LANES), projections)
            quantize_points(projections, is_query, False, is_inner_product, quantizer.max_squared_norm,
                            3 * get_projection_error_bound(feature_count, projections.shape[0]), projected_codes,
                            start + i)


cdef void quantize_rows(const MeasureParams* params, const PackedBlock* block, const Quantizer* quantizer,
                        bint is_query, const QuantizedRows* codes, const QuantizedRows* projected_codes,
                        Py_ssize_t start, void* scratch) noexcept nogil:
    quantize_block(params, block, quantizer, is_query, False, codes, projected_codes, start, scratch)


cdef int filter_quantized_rows(const float* product_data, const FilterCoefficients* coefficients,
                               const QuantizedRows* y, Py_ssize_t j, int column_count, int* out) noexcept nogil:
    """Test `column_count` rows of `y` from row `j` against one query, given the products of their codes.

    Store the columns of the rows that are not rejected in `out`, and return their number.
    """
    cdef const real[::1] products = view_padded_values(<const real*>product_data, column_count)
    cdef const real[::1] steps = view_padded_values(<const real*>y.step + j, column_count)
    cdef const real[::1] extras = view_padded_values(<const real*>y.extra + j, column_count)
    cdef const real[::1] errors = view_padded_values(<const real*>y.error + j, column_count)
    cdef int[::1] candidates = view_ints(out, column_count)
    cdef vector product_factor = broadcast_constant(coefficients.product_factor)
    cdef vector error_factor = broadcast_constant(coefficients.error_factor)
    cdef vector extra_factor = broadcast_constant(coefficients.extra_factor)
    cdef vector offset = broadcast_constant(coefficients.offset), limit = broadcast_constant(coefficients.limit), bound
    cdef int candidate_count = 0, v
    cdef Py_ssize_t start = 0, column
    cdef uint64_t rejected_bits, candidate_bits
    while start < column_count:
        rejected_bits = 0
        for v in range(64 // <int>LANES):
            column = start + v * <int>LANES
            bound = multiply_add(load(&products[column]), product_factor, offset) * load(&steps[column])
            bound = multiply_add(extra_factor, load(&extras[column]), bound)
            bound = multiply_add(error_factor, load(&errors[column]), bound)
            rejected_bits |= <uint64_t>get_mask_bits(less(limit, bound)) << (v * <int>LANES)
        candidate_bits = ~rejected_bits
        if column_count - start < 64:
            candidate_bits &= (1ULL << (column_count - start)) - 1
        while candidate_bits:
            candidates[candidate_count] = start + count_trailing_zeros(candidate_bits)
            candidate_bits &= candidate_bits - 1
            candidate_count += 1
        start += 64
    return candidate_count
