# Conversion of a row of values between similarity and distance, and its store to the output array.

cdef enum:
    EXPONENTIAL_BATCH_SIZE = 2  # the number of vectors whose dependency chains are interleaved

cdef extern from * nogil:
    double[:] view_strided_double_row "STRIDED_VIEW_1D"(char*, Py_ssize_t, Py_ssize_t) noexcept
    float[:] view_strided_float_row "STRIDED_VIEW_1D"(char*, Py_ssize_t, Py_ssize_t) noexcept


cdef inline bint has_exponent_factor(ConversionStep step) noexcept nogil:
    """Return whether `step` is EXPONENTIAL, with a scale whose reciprocal is a normal number."""
    return step.kind == EXPONENTIAL and 1e-300 < step.a < 1e300


cdef inline vector apply_conversion(ConversionStep step, vector value) noexcept nogil:
    cdef vector a = broadcast_constant(step.a)
    if step.kind == RECIPROCAL:
        return a / (broadcast_constant(step.b) + value) - broadcast_constant(step.c)
    if step.kind == COMPLEMENT:
        return a - value
    if has_exponent_factor(step):
        return vector_exp2(value * broadcast_constant(-1 / M_LN2 / step.a))
    return vector_exp2(value / a * broadcast_constant(-1 / M_LN2))


cdef inline Py_ssize_t apply_exponential_batches(ConversionStep step, real[::1] values) noexcept nogil:
    """Apply the EXPONENTIAL `step` to all whole batches of `values`, and return the number of values in them."""
    cdef vector factor = broadcast_constant(-1 / M_LN2 / step.a), normal_limit = broadcast_constant(1020), exponent
    cdef vector powers[EXPONENTIAL_BATCH_SIZE]
    cdef mask is_normal, is_done
    cdef Py_ssize_t j = 0
    cdef int n
    while j + EXPONENTIAL_BATCH_SIZE * <int>LANES <= values.shape[0]:
        is_done = mask_first_lanes(LANES)
        for n in range(EXPONENTIAL_BATCH_SIZE):
            exponent = load(&values[j + n * <int>LANES]) * factor
            is_normal = less(vector_abs(exponent), normal_limit)
            powers[n] = select_lanes(is_normal, compute_normal_exp2(exponent), broadcast_constant(0))
            is_done &= is_normal | less(exponent, broadcast_constant(-1080))  # The latter underflow to 0.
        if very_unlikely(get_mask_bits(~is_done) != 0):
            for n in range(EXPONENTIAL_BATCH_SIZE):
                powers[n] = vector_exp2(load(&values[j + n * <int>LANES]) * factor)
        for n in range(EXPONENTIAL_BATCH_SIZE):
            store(&values[j + n * <int>LANES], powers[n])
        j += EXPONENTIAL_BATCH_SIZE * <int>LANES
    return j


cdef void apply_conversions(const MeasureParams* params, double* buffer, Py_ssize_t value_count) noexcept nogil:
    """Apply the measure's conversions to `buffer` in place, and round to float32 if that is the result type."""
    cdef real[::1] values = view_reals(<real*>buffer, value_count)
    cdef ConversionStep step
    cdef Py_ssize_t step_index, j
    for step_index in range(params.conversion_count):
        step = params.conversions[step_index]
        j = apply_exponential_batches(step, values) if IS_F64 and has_exponent_factor(step) else 0
        while j < value_count:
            store_prefix(&values[j], apply_conversion(step, load_prefix(&values[j], value_count - j)), value_count - j)
            j += LANES
    if params.has_f32_result:
        for j in range(value_count):
            values[j] = <float>values[j]


cdef void store_values(const double* buffer, Py_ssize_t value_count, char* out, Py_ssize_t stride,
                       int item_size) noexcept nogil:
    """Store the values of `buffer` to `out`, `stride` bytes apart, as float32 or float64 according to `item_size`."""
    cdef const double[::1] values = view_doubles(buffer, value_count)
    cdef float[::1] contiguous_floats = view_floats(<float*>out, value_count)
    cdef float[:] strided_floats = view_strided_float_row(out, value_count, stride)
    cdef double[:] strided_doubles = view_strided_double_row(out, value_count, stride)
    cdef Py_ssize_t j
    if stride == item_size == sizeof(double):
        memcpy(out, buffer, value_count * sizeof(double))
    elif stride == item_size:
        for j in range(value_count):
            contiguous_floats[j] = <float>values[j]
    elif item_size == sizeof(double):
        for j in range(value_count):
            strided_doubles[j] = values[j]
    else:
        for j in range(value_count):
            strided_floats[j] = <float>values[j]
