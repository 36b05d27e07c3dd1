# Cython declarations of the SIMD primitives in simd/vector.h, and helpers that are built from them.
#
# The vector types are declared as scalars, so that Cython emits C's operators, which apply to each lane.

cdef extern from "simd/vector.h" nogil:
    ctypedef double real
    ctypedef double vector
    ctypedef unsigned long long word
    ctypedef unsigned long long int_vector
    ctypedef unsigned int mask

    enum:
        IS_F64
        LANES
        HALF_LANES
        REGISTER_COUNT
        TILE_ROWS
        TILE_VECTORS
        HAS_ESTIMATE
        HAS_FMA
        HAS_FLOAT16
        MANTISSA_BITS
        EXPONENT_BIAS
        MAX_BIT_STEPS
        HAS_INT8
        HAS_DOT
        BYTE_OFFSET
        WIDENS_BYTES
        SPLITS_NIBBLES
        CODE_STEP
        MAX_CODE
        CODE_OFFSET
        HAS_BYTE_PAIRS
    const double REAL_MAX, REAL_MIN, REAL_EPSILON

    vector broadcast(real)
    vector broadcast_bits(const real*)
    vector broadcast_code(const real*)
    vector load(const void*)
    vector load_float16(const void*)
    vector load_halves(const void*, const void*)
    vector load_first(const real*, int)
    vector load_shifted(const real*, int)
    vector gather_lanes(const real*, int_vector)
    int count_misaligned_lanes(const real*)
    void store(real*, vector)
    void store_first(real*, vector, int)
    void store_floats(float*, vector)
    void store_uint32s(uint32_t*, int_vector)
    real get_first_lane(vector)
    int_vector as_int_vector(vector)
    vector as_vector(int_vector)
    vector zip_low(vector, vector)
    vector zip_high(vector, vector)
    vector zip_low_by_halves(vector, vector)
    vector zip_high_by_halves(vector, vector)
    vector shift_in_lane(vector, vector)
    void prefetch(const void*)
    Py_ssize_t make_opaque(Py_ssize_t)
    char* make_opaque_address(const void*)
    Py_ssize_t get_feature_index(Py_ssize_t)
    bint very_unlikely(bint)

    mask less(vector, vector)
    mask less_equal(vector, vector)
    mask equal(vector, vector)
    mask ordered(vector, vector)
    mask mask_first_lanes(int)
    vector select_lanes(mask, vector, vector)
    unsigned int get_mask_bits(mask)
    int count_trailing_zeros(uint64_t)

    vector vector_abs(vector)
    vector vector_min(vector, vector)
    vector vector_max(vector, vector)
    vector vector_min_abs(vector, vector)
    vector vector_max_abs(vector, vector)
    vector vector_sqrt(vector)
    vector multiply_add(vector, vector, vector)
    vector as_divisor(vector)
    vector estimate_reciprocal(vector)

    int_vector count_bits(int_vector)
    int_vector count_bit_fields(int_vector)
    int_vector count_nibble_bits(int_vector)
    int_vector sum_bit_fields(int_vector)
    int_vector add_unequal_bytes(int_vector, int_vector, int_vector)
    int_vector add_unequal_shorts(int_vector, int_vector, int_vector)
    int_vector sum_bytes(int_vector)
    int_vector sum_shorts(int_vector)
    int_vector add_products(int_vector, int_vector, int_vector)
    int_vector add_short_products(int_vector, int_vector, int_vector)
    int_vector widen_high_bytes(int_vector)
    int_vector add_absolute_diffs(int_vector, int_vector, int_vector)
    int_vector add_code_products(int_vector, int_vector, int_vector, int_vector, int_vector)
    vector sum_int32_fields(int_vector)
    int_vector add_bytes(int_vector, int_vector)
    int_vector add_shorts(int_vector, int_vector)
    int_vector multiply_add_bytes(int_vector, int_vector)
    int_vector sum_signed_shorts(int_vector)


cdef inline vector load_prefix(const real* source, Py_ssize_t length) noexcept nogil:
    """Return the first min(length, LANES) elements of `source`, with 0 in the other lanes."""
    return load(source) if length >= LANES else load_first(source, length)


cdef inline void store_prefix(real* target, vector value, Py_ssize_t length) noexcept nogil:
    if length >= LANES:
        store(target, value)
    else:
        store_first(target, value, length)


cdef inline int get_shuffle_round_count() noexcept nogil:
    """Return log2(LANES), the number of perfect shuffles in a horizontal reduction."""
    return (LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8)


cdef inline vector horizontal_sum(vector value) noexcept nogil:
    for _ in range(get_shuffle_round_count()):
        value = zip_low(value, value) + zip_high(value, value)
    return value


cdef inline vector horizontal_max(vector value) noexcept nogil:
    for _ in range(get_shuffle_round_count()):
        value = vector_max(zip_low(value, value), zip_high(value, value))
    return value


cdef inline void transpose_halves(vector* vectors) noexcept nogil:
    """Transpose in place the two square matrices that the low and the high halves of HALF_LANES `vectors` form."""
    cdef vector zipped[HALF_LANES]
    cdef int i, quarter = <int>HALF_LANES // 2
    for _ in range(get_shuffle_round_count() - 1):
        for i in range(quarter):
            zipped[2 * i] = zip_low_by_halves(vectors[i], vectors[i + quarter])
            zipped[2 * i + 1] = zip_high_by_halves(vectors[i], vectors[i + quarter])
        for i in range(<int>HALF_LANES):
            vectors[i] = zipped[i]
