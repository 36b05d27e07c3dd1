# Products of quantized codes, for the x86 targets that have no dot-product instruction.
#
# The microkernel takes three multiplications per two words of codes. Winograd's inner product takes one:
#
#     x0 y0 + x1 y1 = (y0 + x1 + BIAS) (y1 + x0) - (y0 + BIAS) y1 - (x1 + BIAS) x0
#
# Here 0 and 1 are the even and the odd word, and BIAS makes the first factor unsigned. Each of the last two terms
# depends on one row, and is its correction. The sums wrap around in 16-bit fields, so they are exact if the inner
# product itself fits. That requires narrow codes, whose quantization error is about 1.5 times as large.

cdef enum:
    MAX_NARROW_CODE = 63  # The sum of two codes fits in a signed byte.
    WINOGRAD_BIAS = 2 * MAX_NARROW_CODE
    MAX_NARROW_NORM = 177  # Rounding 64 codes adds at most 4 to their norm, and 181^2 fits in 16 bits.
    MAX_PAIR_PRODUCT = 16_000  # Rounding adds at most 380, and twice that total fits in 16 bits.
    NARROW_TILE_VECTORS = 2
    CODE_PREFETCH_BYTES = 3072


cdef inline void compute_narrow_step(const real[:, ::1] points, bint is_query, vector* out) noexcept nogil:
    """Set `out` to each point's smallest step at which Winograd's inner product of its codes is exact.

    A 16-bit field receives features 0, 1, 4 and 5 of every eight, or the other four.
    - By the Cauchy-Schwarz inequality, a block's inner product fits if its codes have at most MAX_NARROW_NORM.
    - The multiplication saturates. Each row adds to its result at most the sum of the squares of four codes, plus
      WINOGRAD_BIAS times the sum of the two in the second factor. Limiting that is a quadratic equation in the step.
    """
    cdef Py_ssize_t feature_count = points.shape[0], word_pair, field, n, k
    cdef vector zero = broadcast_constant(0), step = zero, max_squared_norm = zero, squares, linear_term
    cdef vector max_magnitude = broadcast_constant(1e-15)  # so that the square of a step is a normal float32
    cdef vector squared_norms[2]
    cdef vector values[4]
    squared_norms[0] = squared_norms[1] = zero
    for word_pair in range(get_code_word_count(feature_count) // 2):
        for field in range(2):
            squares = zero
            for n in range(4):
                k = 8 * word_pair + 2 * field + n // 2 * 4 + n % 2
                values[n] = load(&points[k, 0]) if k < feature_count else zero
                squares = multiply_add(values[n], values[n], squares)
                max_magnitude = vector_max_abs(max_magnitude, values[n])
            linear_term = (vector_abs(values[0] + values[1] if is_query else values[2] + values[3])
                           * broadcast_constant(0.5 * <int>WINOGRAD_BIAS / <int>MAX_PAIR_PRODUCT))
            step = vector_max(step, linear_term + vector_sqrt(multiply_add(
                linear_term, linear_term, squares * broadcast_constant(1.0 / <int>MAX_PAIR_PRODUCT))))
            squared_norms[field] = squared_norms[field] + squares if 2 * word_pair % NARROW_BLOCK_WORDS else squares
            max_squared_norm = vector_max(max_squared_norm, squared_norms[field])
    step = vector_max(step, vector_sqrt(max_squared_norm) / broadcast_constant(<int>MAX_NARROW_NORM))
    out[0] = vector_max(step, max_magnitude / broadcast_constant(<int>MAX_NARROW_CODE))


cdef void quantize_narrow_rows(const MeasureParams* params, const PackedBlock* block, const Quantizer* quantizer,
                               bint is_query, const QuantizedRows* codes, Py_ssize_t start,
                               void* scratch) noexcept nogil:
    quantize_block(params, block, quantizer, is_query, True, codes, NULL, start, scratch)


cdef inline int_vector make_byte_vector(int value) noexcept nogil:
    return as_int_vector(broadcast_constant(0)) + broadcast_byte(<uint8_t>value)


cdef inline int_vector add_winograd_term(int_vector total, int_vector x_even, int_vector x_odd, int_vector y_even,
                                         int_vector y_odd) noexcept nogil:
    return add_shorts(total, multiply_add_bytes(add_bytes(y_even, x_odd), add_bytes(y_odd, x_even)))


cdef inline void compute_corrections(real[:, :, ::1] words, bint is_query, real[:, :, ::1] corrections) noexcept nogil:
    """Fill `corrections` with the negated Winograd terms of `words` and a row of zeros.

    If `is_query`, also add to `words` the constants that cancel CODE_OFFSET and supply WINOGRAD_BIAS.
    """
    cdef int_vector even_bias = make_byte_vector(-<int>CODE_OFFSET), zero_code = make_byte_vector(CODE_OFFSET)
    cdef int_vector odd_bias = make_byte_vector(<int>WINOGRAD_BIAS - <int>CODE_OFFSET), total, even, odd
    cdef Py_ssize_t group, block, k
    for group in range(words.shape[0]):
        for block in range(corrections.shape[1]):
            total = make_byte_vector(255)  # ~(t - 1) is -t.
            for k in range(block * NARROW_BLOCK_WORDS, min((block + 1) * NARROW_BLOCK_WORDS, words.shape[1]), 2):
                even, odd = as_int_vector(load(&words[group, k, 0])), as_int_vector(load(&words[group, k + 1, 0]))
                if is_query:
                    even, odd = add_bytes(even, even_bias), add_bytes(odd, odd_bias)
                    store(&words[group, k, 0], as_vector(even))
                    store(&words[group, k + 1, 0], as_vector(odd))
                    total = add_winograd_term(total, even, odd, zero_code, zero_code)
                else:
                    total = add_winograd_term(total, even_bias, odd_bias, even, odd)
            store(&corrections[group, block, 0], as_vector(~total))


cdef void prepare_narrow_queries(const QuantizedRows* codes, Py_ssize_t row_count, Py_ssize_t word_count,
                                 uint32_t* corrections) noexcept nogil:
    """Convert the narrow query `codes` to the form that only multiply_narrow_codes reads, and fill `corrections`."""
    compute_corrections(view_packed_rows(<real*>codes.words, row_count, word_count), True,
                        view_packed_rows(<real*>corrections, row_count, get_correction_count(word_count)))
    memset(codes.extra, 0, row_count * sizeof(float))  # CODE_OFFSET contributes nothing to these products.


cdef void compute_reference_corrections(const PackedBlock* codes, Py_ssize_t word_count,
                                        uint32_t* corrections) noexcept nogil:
    compute_corrections(view_packed_rows(<real*>codes.values, codes.row_count, word_count), False,
                        view_packed_rows(<real*>corrections, codes.row_count, get_correction_count(word_count)))


cdef inline void add_winograd_terms(Accumulators* accumulators, Panel x, Panel y, Py_ssize_t k) noexcept nogil:
    """Add words `k` and `k` + 1 of every pair of `x` and `y`."""
    cdef int i, j
    for i in range(<int>TILE_ROWS):
        for j in range(<int>NARROW_TILE_VECTORS):
            accumulators.counts[i][j] = add_winograd_term(
                accumulators.counts[i][j],
                as_int_vector(broadcast_bits(&x[0, k, i])), as_int_vector(broadcast_bits(&x[0, k + 1, i])),
                as_int_vector(load(&y[j, k, 0])), as_int_vector(load(&y[j, k + 1, 0])))


cdef inline void store_narrow_products(const Accumulators* accumulators, real[:, ::1] products, Py_ssize_t group,
                                       bint is_first_block) noexcept nogil:
    cdef vector product
    cdef int i, j
    for i in range(<int>TILE_ROWS):
        for j in range(<int>NARROW_TILE_VECTORS):
            product = sum_int32_fields(sum_signed_shorts(accumulators.counts[i][j]))
            if not is_first_block:
                product = product + load(&products[i, (group + j) * <int>LANES])
            store(&products[i, (group + j) * <int>LANES], product)


cdef void multiply_narrow_codes(const Tile* tile, const uint32_t* x_correction_data,
                                const uint32_t* y_correction_data) noexcept nogil:
    """Fill the totals of `tile` from narrow codes. It reads and writes whole tiles, including their padding."""
    cdef Py_ssize_t word_count = tile.params.packed_feature_count, block_count = get_correction_count(word_count)
    cdef Py_ssize_t panel_size = <int>NARROW_TILE_VECTORS * <int>LANES, panel, group, block, byte_offset, stop
    cdef Py_ssize_t column_count = (tile.y.row_count + panel_size - 1) // panel_size * panel_size
    cdef const real[:, :, ::1] x = view_packed_rows(<const real*>tile.x.values, 1, word_count)
    cdef const real[:, :, ::1] y = view_packed_rows(<const real*>tile.y.values, column_count, word_count)
    cdef const real[:, :, ::1] x_corrections = view_packed_rows(<const real*>x_correction_data, 1, block_count)
    cdef const real[:, :, ::1] y_corrections = view_packed_rows(<const real*>y_correction_data, column_count,
                                                                block_count)
    cdef real[:, ::1] products = view_real_matrix(<real*>tile.totals, TILE_ROWS, column_count, tile.stride)
    cdef Accumulators accumulators
    cdef char* x_address
    cdef char* y_addresses[NARROW_TILE_VECTORS]
    cdef Panel x_panel = view_panel(&x_address, 1, word_count)
    cdef Panel y_panel = view_panel(y_addresses, NARROW_TILE_VECTORS, word_count)
    cdef int i, j
    locate_panel(x, 0, 0, 1, &x_address)
    for panel in range(column_count // panel_size):
        group, byte_offset = panel * <int>NARROW_TILE_VECTORS, 0
        locate_panel(y, group, 0, NARROW_TILE_VECTORS, y_addresses)
        for block in range(block_count):
            for i in range(<int>TILE_ROWS):
                for j in range(<int>NARROW_TILE_VECTORS):
                    accumulators.counts[i][j] = add_shorts(as_int_vector(broadcast_bits(&x_corrections[0, block, i])),
                                                           as_int_vector(load(&y_corrections[group + j, block, 0])))
            stop = min((block + 1) * NARROW_BLOCK_WORDS, word_count) * <int>sizeof(vector)
            while True:  # As in the microkernel, one byte offset indexes all groups.
                add_winograd_terms(&accumulators, x_panel, y_panel, get_feature_index(byte_offset))
                byte_offset = make_opaque(byte_offset + 2 * <int>sizeof(vector))
                if very_unlikely(byte_offset == stop):
                    break
            if block:  # `is_first_block` is a constant in each call, so that the stores do not branch
                store_narrow_products(&accumulators, products, group, False)
            else:
                store_narrow_products(&accumulators, products, group, True)


cdef void multiply_streamed_codes(const Tile* tile) noexcept nogil:
    """Fill the totals of a `tile` of one query, whose codes are not narrow.

    Memory is the bottleneck, so this reads the codes of y as one prefetched stream, instead of a panel of several.
    """
    cdef Py_ssize_t word_count = tile.params.packed_feature_count, group, k, offset
    cdef const real[:, :, ::1] x = view_packed_rows(<const real*>tile.x.values, 1, word_count)
    cdef const real[:, :, ::1] y = view_packed_rows(<const real*>tile.y.values, tile.y.row_count, word_count)
    cdef real[::1] products = view_reals(<real*>tile.totals, tile.y.row_count)
    cdef int_vector total
    for group in range(y.shape[0]):
        total = make_byte_vector(0)
        for k in range(0, word_count, 2):
            for offset in range(0, 2 * <int>sizeof(vector), 64):
                prefetch(<const char*>(<size_t>&y[group, k, 0] + offset + CODE_PREFETCH_BYTES))
            total = add_code_products(
                total, as_int_vector(load(&y[group, k, 0])), as_int_vector(broadcast_bits(&x[0, k, 0])),
                as_int_vector(load(&y[group, k + 1, 0])), as_int_vector(broadcast_bits(&x[0, k + 1, 0])))
        store(&products[group * <int>LANES], sum_int32_fields(total))


cdef CodeKernels code_kernels


def get_code_kernels():
    """Return a capsule of the CodeKernels, or None if the codes of this SIMD target have another format."""
    if not HAS_BYTE_PAIRS:
        return None
    if integer_kernels.code_step != CODE_STEP:  # A VNNI target has replaced the format.
        return None
    code_kernels.quantize_narrow_rows = quantize_narrow_rows
    if not IS_F64:
        code_kernels.prepare_narrow_queries = prepare_narrow_queries
        code_kernels.compute_reference_corrections = compute_reference_corrections
        code_kernels.multiply_narrow_codes = multiply_narrow_codes
        code_kernels.multiply_streamed_codes = multiply_streamed_codes
    return PyCapsule_New(&code_kernels, "proxim.code_kernels", NULL)
