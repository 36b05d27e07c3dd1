# The terms. A term is the contribution of one feature to a pair's total.
#
# A term has a name in `Term`, a row of properties in `dispatch_term` or `dispatch_integer_term`, and a formula in
# `add_inline_term`, `add_long_term` or `add_integer_term`. The loops over features are written once, in
# distance/microkernel.pxi and single_pair.pxi. They take the term as a constant, so C compiles each loop once per term.

cpdef enum Term:
    NO_TERM
    ABSOLUTE_DIFF
    SQUARED_DIFF
    WEIGHTED_SQUARED_DIFF
    SCALED_SQUARED_DIFF
    CUBED_DIFF
    FOURTH_POWER_DIFF
    FIFTH_POWER_DIFF
    SIXTH_POWER_DIFF
    SEVENTH_POWER_DIFF
    INTEGER_POWER_DIFF
    TABULATED_POWER_DIFF  # MeasureParams.constants holds the table of `compute_tabulated_power`
    POWER_DIFF
    MAX_DIFF
    WEIGHTED_MAX_DIFF
    MAX_SIGNED_DIFF
    CAPPED_DIFF
    RANGE_SCALED_DIFF  # abs(x - y) / abs(scale), capped at 1 only where the scale is negative
    RELATIVE_DIFF
    SQUARED_RELATIVE_DIFF
    WRAPPED_ABSOLUTE_DIFF
    WRAPPED_SQUARED_DIFF
    WRAPPED_POWER_DIFF
    WRAPPED_MAX_DIFF
    CHI_SQUARE
    CROSS_ENTROPY  # the rows hold base-2 logarithms of probabilities
    ABSOLUTE_SUM
    SQUARED_SUM
    PRODUCT
    WEIGHTED_PRODUCT
    MIXTURE_ENTROPY
    AGREEMENT
    POWER_AGREEMENT
    MAX_AGREEMENT
    UNEQUAL
    EITHER_PRESENT
    ONLY_X
    ONLY_Y
    NEITHER
    WEIGHT  # the weight of the features that are non-missing in both rows
    COUNTED_WEIGHT
    ONE
    SHARED_BITS  # the terms from here on have an INTEGER_FORMULA
    UNEQUAL_BITS
    UNEQUAL_BYTES
    EITHER_BYTES
    UNEQUAL_SHORTS
    EITHER_SHORTS
    CODE_PRODUCT
    BYTE_PRODUCT  # the terms from here on replace others for repacked rows; see packing/int8.pxi
    BYTE_ABSOLUTE_DIFF
    UNEQUAL_NIBBLE_BITS

cdef enum:  # the bits of TermInfo.flags
    PROPAGATES = 1  # a NaN or infinite input makes the total NaN or infinite, so rows need no scan
    TAKES_MAX = 2  # the total is the maximum over the features instead of their sum
    PERIODIC = 4  # the scale is half of the feature's period
    UNMASKED = 8  # the term has no loop that skips missing values
    PACKED_ONLY = 16  # the term reads transformed or repacked rows, so it has no single-pair loop
    WIDE_TILE = 32  # the formula fits TILE_VECTORS vectors per row even on a target with 16 registers
    # The formula is in `add_long_term`. Branches and long dependency chains run faster on one row than on a full tile.
    BRANCHES = 64
    DIVIDES = 128
    EXPENSIVE = 256  # a second vector per iteration would increase the code size, but not the throughput
    LONG_FORMULA = BRANCHES | DIVIDES | EXPENSIVE
    # The formula is in `add_integer_term`. The flag specifies which integer fields of a lane hold the partial counts.
    BIT_COUNTS = 512
    BYTE_COUNTS = 1024
    SHORT_COUNTS = 2048
    INT32_COUNTS = 4096
    INTEGER_FORMULA = BIT_COUNTS | BYTE_COUNTS | SHORT_COUNTS | INT32_COUNTS

cdef struct TermInfo:
    Term code
    int flags
    int cost  # the cost per feature, relative to one subtraction
    Term weighted_term  # the term to use with weights, or NO_TERM if this term's formula applies the weights
    SparseTerm sparse_term

cdef struct FeatureParams:
    vector weight, scale
    double p
    const double* constants
    bint uses_reciprocal, is_swapped

# The visitor types of `dispatch_term`. Cython compiles one specialization of that function for each.
cdef struct TermLookup:
    TermInfo* result

cdef struct AllPairsLoop:
    LoopArguments* arguments

cdef struct MaskedPairsLoop:
    LoopArguments* arguments

cdef struct PairedRowsLoop:
    LoopArguments* arguments

cdef struct SinglePairLoop:
    const MeasureParams* params
    const real* x
    const real* y
    real* total

ctypedef fused TermVisitor:
    TermLookup
    AllPairsLoop
    MaskedPairsLoop
    PairedRowsLoop
    SinglePairLoop


cdef inline void dispatch_term(Term term, TermVisitor visitor) noexcept nogil:
    """Call `visit_term` with the row of `term`, whose values are compile-time constants. This is the table of terms."""
    # visit_term(visitor, code, flags, cost, weighted_term, sparse_term)
    if term == SQUARED_DIFF:
        visit_term(visitor, SQUARED_DIFF, PROPAGATES | WIDE_TILE, 1, WEIGHTED_SQUARED_DIFF, SQUARED_DIFFS)
    elif term == PRODUCT:
        visit_term(visitor, PRODUCT, PROPAGATES | WIDE_TILE, 1, WEIGHTED_PRODUCT, PRODUCTS)
    elif term == MAX_DIFF:
        visit_term(visitor, MAX_DIFF, TAKES_MAX, 1, WEIGHTED_MAX_DIFF, NOT_DECOMPOSABLE)
    elif term == ABSOLUTE_DIFF:
        visit_term(visitor, ABSOLUTE_DIFF, PROPAGATES, 1, NO_TERM, ABSOLUTE_DIFFS)
    elif term == WEIGHTED_SQUARED_DIFF:
        visit_term(visitor, WEIGHTED_SQUARED_DIFF, PROPAGATES, 1, NO_TERM, SQUARED_DIFFS)
    elif term == SCALED_SQUARED_DIFF:
        visit_term(visitor, SCALED_SQUARED_DIFF, PROPAGATES, 1, NO_TERM, SQUARED_DIFFS)
    elif term == CUBED_DIFF:
        visit_term(visitor, CUBED_DIFF, PROPAGATES, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == FOURTH_POWER_DIFF:
        visit_term(visitor, FOURTH_POWER_DIFF, PROPAGATES, 2, NO_TERM, NOT_DECOMPOSABLE)
    elif term == WEIGHTED_MAX_DIFF:
        visit_term(visitor, WEIGHTED_MAX_DIFF, TAKES_MAX, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == RELATIVE_DIFF:
        visit_term(visitor, RELATIVE_DIFF, PROPAGATES | DIVIDES, 8, NO_TERM, RELATIVE_DIFFS)
    elif term == SQUARED_RELATIVE_DIFF:
        visit_term(visitor, SQUARED_RELATIVE_DIFF, PROPAGATES | DIVIDES, 8, NO_TERM, SQUARED_RELATIVE_DIFFS)
    elif term == ABSOLUTE_SUM:
        visit_term(visitor, ABSOLUTE_SUM, 0, 1, NO_TERM, ABSOLUTE_SUMS)
    elif term == SQUARED_SUM:
        visit_term(visitor, SQUARED_SUM, 0, 1, NO_TERM, SQUARED_SUMS)
    elif term == WEIGHTED_PRODUCT:
        visit_term(visitor, WEIGHTED_PRODUCT, PROPAGATES, 1, NO_TERM, PRODUCTS)
    elif term == AGREEMENT:
        visit_term(visitor, AGREEMENT, 0, 1, NO_TERM, NOT_SPARSE)
    elif term == UNEQUAL:
        visit_term(visitor, UNEQUAL, 0, 1, NO_TERM, UNEQUAL_COUNTS)
    elif term == EITHER_PRESENT:
        visit_term(visitor, EITHER_PRESENT, 0, 1, NO_TERM, UNION_COUNTS)
    elif term == WEIGHT:
        visit_term(visitor, WEIGHT, 0, 1, NO_TERM, NOT_SPARSE)
    elif not IS_F64:  # the remaining terms are computed in float64 only
        return
    elif term == FIFTH_POWER_DIFF:
        visit_term(visitor, FIFTH_POWER_DIFF, PROPAGATES, 3, NO_TERM, NOT_DECOMPOSABLE)
    elif term == SIXTH_POWER_DIFF:
        visit_term(visitor, SIXTH_POWER_DIFF, PROPAGATES, 3, NO_TERM, NOT_DECOMPOSABLE)
    elif term == SEVENTH_POWER_DIFF:
        visit_term(visitor, SEVENTH_POWER_DIFF, PROPAGATES, 3, NO_TERM, NOT_DECOMPOSABLE)
    elif term == TABULATED_POWER_DIFF:
        visit_term(visitor, TABULATED_POWER_DIFF, PROPAGATES | BRANCHES, 15, NO_TERM, NOT_DECOMPOSABLE)
    elif term == INTEGER_POWER_DIFF:
        visit_term(visitor, INTEGER_POWER_DIFF, PROPAGATES | BRANCHES, 8, NO_TERM, NOT_DECOMPOSABLE)
    elif term == POWER_DIFF:
        visit_term(visitor, POWER_DIFF, PROPAGATES | EXPENSIVE, 30, NO_TERM, NOT_DECOMPOSABLE)
    elif term == MAX_SIGNED_DIFF:
        visit_term(visitor, MAX_SIGNED_DIFF, TAKES_MAX | UNMASKED, 1, NO_TERM, NOT_SPARSE)
    elif term == WRAPPED_ABSOLUTE_DIFF:
        visit_term(visitor, WRAPPED_ABSOLUTE_DIFF, PERIODIC | PACKED_ONLY, 3, NO_TERM, NOT_SPARSE)
    elif term == WRAPPED_SQUARED_DIFF:
        visit_term(visitor, WRAPPED_SQUARED_DIFF, PERIODIC | PACKED_ONLY, 3, NO_TERM, NOT_SPARSE)
    elif term == WRAPPED_POWER_DIFF:
        visit_term(visitor, WRAPPED_POWER_DIFF, PERIODIC | PACKED_ONLY | EXPENSIVE, 30, NO_TERM, NOT_SPARSE)
    elif term == WRAPPED_MAX_DIFF:
        visit_term(visitor, WRAPPED_MAX_DIFF, PERIODIC | PACKED_ONLY | TAKES_MAX, 3, NO_TERM, NOT_SPARSE)
    elif term == CHI_SQUARE:
        visit_term(visitor, CHI_SQUARE, DIVIDES, 8, NO_TERM, CHI_SQUARES)
    elif term == CROSS_ENTROPY:  # its cost equals that of PRODUCT; see `sum_cross_entropy`
        visit_term(visitor, CROSS_ENTROPY, EXPENSIVE | UNMASKED | PACKED_ONLY, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == CAPPED_DIFF:
        visit_term(visitor, CAPPED_DIFF, 0, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == RANGE_SCALED_DIFF:
        visit_term(visitor, RANGE_SCALED_DIFF, 0, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == MIXTURE_ENTROPY:
        visit_term(visitor, MIXTURE_ENTROPY, EXPENSIVE | UNMASKED, 15, NO_TERM, NOT_DECOMPOSABLE)
    elif term == POWER_AGREEMENT:
        visit_term(visitor, POWER_AGREEMENT, EXPENSIVE, 30, NO_TERM, NOT_SPARSE)
    elif term == MAX_AGREEMENT:
        visit_term(visitor, MAX_AGREEMENT, TAKES_MAX, 1, NO_TERM, NOT_SPARSE)
    elif term == ONLY_X:
        visit_term(visitor, ONLY_X, 0, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == ONLY_Y:
        visit_term(visitor, ONLY_Y, 0, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == NEITHER:
        visit_term(visitor, NEITHER, 0, 1, NO_TERM, NOT_DECOMPOSABLE)
    elif term == COUNTED_WEIGHT:
        visit_term(visitor, COUNTED_WEIGHT, 0, 1, NO_TERM, NOT_SPARSE)
    elif term == ONE:
        visit_term(visitor, ONE, 0, 1, NO_TERM, NOT_SPARSE)


cdef inline void dispatch_integer_term(Term term, TermVisitor visitor) noexcept nogil:
    """Do as `dispatch_term`, for the terms of packed symbols and bytes; see distance/integer_kernels.pxi."""
    cdef int dot_flags = INT32_COUNTS | (<int>WIDE_TILE if HAS_DOT else 0)
    if term == CODE_PRODUCT:
        if not IS_F64 and (TermVisitor is AllPairsLoop or TermVisitor is TermLookup):
            visit_term(visitor, CODE_PRODUCT, dot_flags | PACKED_ONLY, 1, NO_TERM, NOT_SPARSE)
    elif not IS_F64:
        return
    elif term == SHARED_BITS:
        visit_term(visitor, SHARED_BITS, BIT_COUNTS, 1, NO_TERM, PRODUCTS)
    elif term == UNEQUAL_BITS:
        visit_term(visitor, UNEQUAL_BITS, BIT_COUNTS, 1, NO_TERM, SQUARED_DIFFS)
    elif term == UNEQUAL_BYTES:
        visit_term(visitor, UNEQUAL_BYTES, BYTE_COUNTS, 1, NO_TERM, NOT_SPARSE)
    elif term == EITHER_BYTES:
        visit_term(visitor, EITHER_BYTES, BYTE_COUNTS, 1, NO_TERM, NOT_SPARSE)
    elif term == UNEQUAL_SHORTS:
        visit_term(visitor, UNEQUAL_SHORTS, SHORT_COUNTS, 1, NO_TERM, NOT_SPARSE)
    elif term == EITHER_SHORTS:
        visit_term(visitor, EITHER_SHORTS, SHORT_COUNTS, 1, NO_TERM, NOT_SPARSE)
    elif term == BYTE_PRODUCT:
        visit_term(visitor, BYTE_PRODUCT, dot_flags | (<int>WIDE_TILE if WIDENS_BYTES else 0) | PACKED_ONLY, 1, NO_TERM,
                   NOT_SPARSE)
    elif term == BYTE_ABSOLUTE_DIFF:
        visit_term(visitor, BYTE_ABSOLUTE_DIFF, INT32_COUNTS | PACKED_ONLY, 1, NO_TERM, NOT_SPARSE)
    elif term == UNEQUAL_NIBBLE_BITS and SPLITS_NIBBLES:
        visit_term(visitor, UNEQUAL_NIBBLE_BITS, BIT_COUNTS | PACKED_ONLY, 1, NO_TERM, NOT_SPARSE)


cdef inline void visit_term(TermVisitor visitor, Term code, int flags, int cost, Term weighted_term,
                            SparseTerm sparse_term) noexcept nogil:
    cdef TermInfo term = TermInfo(code, flags, cost, weighted_term, sparse_term)
    if TermVisitor is TermLookup:
        visitor.result[0] = term
    elif TermVisitor is AllPairsLoop:
        run_all_pairs_loop(term, ALL_PAIRS, X_AND_Y, visitor.arguments)
    elif TermVisitor is MaskedPairsLoop:
        if supports_missing(term):
            run_all_pairs_loop(term, MASKED_PAIRS, X_AND_Y, visitor.arguments)
    elif TermVisitor is PairedRowsLoop:
        run_paired_loop(term, X_AND_Y, visitor.arguments)
    elif not flags & PACKED_ONLY:
        visitor.total[0] = run_single_pair_loop(term, visitor.params,
                                                view_reals(visitor.x, visitor.params.packed_feature_count),
                                                view_reals(visitor.y, visitor.params.packed_feature_count))


cdef inline TermInfo get_term_info(Term term) noexcept nogil:
    """Return the row of `term`. Its code is NO_TERM if this precision has no such row."""
    cdef TermInfo info = TermInfo(NO_TERM, 0, 0, NO_TERM, NOT_SPARSE)
    dispatch_term(term, TermLookup(&info))
    dispatch_integer_term(term, TermLookup(&info))
    return info


cdef inline bint is_integer_term(Term term) noexcept nogil:
    return term >= SHARED_BITS


cdef inline vector add_inline_term(Term term, vector total, vector x, vector y, FeatureParams feature) noexcept nogil:
    """Return `total` with one feature added. A symmetric term is bit-identical with `x` and `y` exchanged."""
    cdef vector weight = feature.weight, diff = x - y, zero = broadcast_constant(0), one = broadcast_constant(1)
    cdef vector square = diff * diff, value, width, cap
    if term == ABSOLUTE_DIFF:
        return multiply_add(weight, vector_abs(diff), total)
    elif term == SQUARED_DIFF:
        return multiply_add(diff, diff, total)
    elif term == WEIGHTED_SQUARED_DIFF:
        return multiply_add(weight * diff, diff, total)
    elif term == SCALED_SQUARED_DIFF:
        value = diff * feature.scale
        return multiply_add(value, value, total)
    elif term == CUBED_DIFF:
        return multiply_add(weight * vector_abs(diff), square, total)
    elif term == FOURTH_POWER_DIFF:
        return multiply_add(weight, square * square, total)
    elif term == FIFTH_POWER_DIFF:
        return multiply_add(weight, vector_abs(diff) * (square * square), total)
    elif term == SIXTH_POWER_DIFF:
        return multiply_add(weight, square * (square * square), total)
    elif term == SEVENTH_POWER_DIFF:
        return multiply_add(weight, vector_abs(diff) * square * (square * square), total)
    elif term == MAX_DIFF:
        return vector_max_abs(total, diff)
    elif term == WEIGHTED_MAX_DIFF:
        return vector_max_abs(total, weight * diff)
    elif term == WRAPPED_ABSOLUTE_DIFF:
        return multiply_add(weight, compute_periodic_diff(x, y, feature.scale), total)
    elif term == WRAPPED_SQUARED_DIFF:
        value = compute_periodic_diff(x, y, feature.scale)
        return multiply_add(weight * value, value, total)
    elif term == WRAPPED_MAX_DIFF:
        return vector_max(weight * compute_periodic_diff(x, y, feature.scale), total)
    elif term == MAX_SIGNED_DIFF:
        return vector_max(diff, total)
    elif term == CAPPED_DIFF:
        width = vector_abs(feature.scale)
        return multiply_add(weight / width, vector_min_abs(width, diff), total)
    elif term == RANGE_SCALED_DIFF:
        width = vector_abs(feature.scale)
        cap = select_lanes(less(feature.scale, zero), width, broadcast_constant(INFINITY))
        return multiply_add(weight / width, vector_min_abs(cap, diff), total)
    elif term == ABSOLUTE_SUM:
        return multiply_add(weight, vector_abs(x + y), total)
    elif term == SQUARED_SUM:
        return multiply_add(weight * (x + y), x + y, total)
    elif term == PRODUCT:
        return multiply_add(x, y, total)
    elif term == WEIGHTED_PRODUCT:
        return multiply_add(weight, x * y, total)
    elif term == AGREEMENT:
        return multiply_add(weight, compute_agreement(x, y), total)
    elif term == MAX_AGREEMENT:
        return vector_max(weight * compute_agreement(x, y), total)
    elif term == UNEQUAL:
        return select_lanes(~equal(x, y), total + weight, total)
    elif term == EITHER_PRESENT:
        return select_lanes(~(equal(x, zero) & equal(y, zero)), total + weight, total)
    elif term == ONLY_X:
        return multiply_add(weight * x, one - y, total)
    elif term == ONLY_Y:
        return multiply_add(weight * (one - x), y, total)
    elif term == NEITHER:
        return multiply_add(weight * (one - x), one - y, total)
    elif term == WEIGHT:  # a product of two indicators needs one comparison per row instead of one per pair
        value = select_lanes(ordered(x, x), one, zero)
        return multiply_add(value, select_lanes(ordered(y, y), weight, zero), total)
    elif term == COUNTED_WEIGHT:  # a scale of -1 marks an asymmetric binary feature, where two zeros do not count
        value = select_lanes(equal(feature.scale, broadcast_constant(-1)), vector_max(x, y), one)
        return multiply_add(weight, value, total)
    elif term == ONE:
        return total + one
    return broadcast_constant(NAN)


cdef inline vector add_long_term(Term term, vector total, vector x, vector y, FeatureParams feature) noexcept nogil:
    """Return `total` with one feature added, for a term with a LONG_FORMULA flag.

    This is a separate function so that C does not inline these formulas into every loop before it discards them.
    """
    cdef vector weight = feature.weight, diff = vector_abs(x - y), divisor, ratio
    if term == MIXTURE_ENTROPY:
        return multiply_add(x + y, vector_log2(x + y), total)
    elif term == CROSS_ENTROPY:
        if feature.is_swapped:
            x, y = y, x
        return multiply_add(vector_exp2(x), y, total)
    elif term == INTEGER_POWER_DIFF:
        return multiply_add(weight, vector_integer_power(diff, <int>feature.p), total)
    elif term == TABULATED_POWER_DIFF:
        return multiply_add(weight, compute_tabulated_power(diff, feature.constants), total)
    elif term in (POWER_DIFF, WRAPPED_POWER_DIFF, POWER_AGREEMENT):
        if term == WRAPPED_POWER_DIFF:
            diff = compute_periodic_diff(x, y, feature.scale)
        elif term == POWER_AGREEMENT:
            diff = compute_agreement(x, y)
        return multiply_add(weight, vector_power(diff, feature.p), total)
    elif term in (RELATIVE_DIFF, SQUARED_RELATIVE_DIFF, CHI_SQUARE):
        divisor = as_divisor(vector_abs(x) + vector_abs(y))
        ratio = divide_by_reciprocal(diff, divisor) if feature.uses_reciprocal else diff / divisor
        if term == RELATIVE_DIFF:
            return multiply_add(weight, ratio, total)
        return multiply_add(weight, ratio * (diff if term == CHI_SQUARE else ratio), total)
    return broadcast_constant(NAN)


cdef inline int_vector add_integer_term(Term term, int_vector counts, int_vector x, int_vector y) noexcept nogil:
    """Return `counts` with one word of packed symbols added, for a term with an INTEGER_FORMULA flag."""
    cdef int_vector zero = as_int_vector(broadcast_constant(0))
    if term == SHARED_BITS:
        return counts + count_bit_fields(x & y)
    elif term == UNEQUAL_BITS:
        return counts + count_bit_fields(x ^ y)
    elif term == UNEQUAL_NIBBLE_BITS:
        return counts + count_nibble_bits(x ^ y)
    elif term == UNEQUAL_BYTES:
        return add_unequal_bytes(counts, x, y)
    elif term == EITHER_BYTES:
        return add_unequal_bytes(counts, x | y, zero)
    elif term == UNEQUAL_SHORTS:
        return add_unequal_shorts(counts, x, y)
    elif term == EITHER_SHORTS:
        return add_unequal_shorts(counts, x | y, zero)
    elif term == BYTE_ABSOLUTE_DIFF:
        return add_absolute_diffs(counts, x, y)
    return add_short_products(counts, y, x) if WIDENS_BYTES else add_byte_products(counts, x, y)


cdef inline int_vector add_byte_products(int_vector counts, int_vector x, int_vector y) noexcept nogil:
    """Return `counts` plus the products of the signed bytes of `x` with those of `y` plus BYTE_OFFSET."""
    return add_products(counts, y ^ broadcast_byte(BYTE_OFFSET), x)


cdef inline vector add_term(TermInfo term, vector total, vector x, vector y, FeatureParams feature) noexcept nogil:
    """Return `total` with one feature added, for any term. The total of an integer term holds integer fields."""
    if term.flags & LONG_FORMULA:
        return add_long_term(term.code, total, x, y, feature)
    if term.flags & INTEGER_FORMULA:
        return as_vector(add_integer_term(term.code, as_int_vector(total), as_int_vector(x), as_int_vector(y)))
    return add_inline_term(term.code, total, x, y, feature)


cdef inline vector compute_periodic_diff(vector x, vector y, vector half_period) noexcept nogil:
    """Return the distance modulo the period between `x` and `y`, which are within `half_period` of 0.

    The wrapped distance is a sum of non-negative numbers, so there is no cancellation.
    """
    return vector_min((half_period - vector_abs(x)) + (half_period - vector_abs(y)), vector_abs(x - y))


cdef inline vector compute_agreement(vector x, vector y) noexcept nogil:
    return vector_max(vector_min(broadcast_constant(1) - x, broadcast_constant(1) - y), vector_min(x, y))


cdef inline word broadcast_byte(int value) noexcept nogil:
    return <word>-1 // 255 * value


cdef inline vector convert_integer_total(TermInfo term, int_vector counts) noexcept nogil:
    """Return the sum of each lane's integer fields in `counts`, as a floating-point number."""
    if term.flags & INT32_COUNTS:
        return sum_int32_fields(counts)
    if term.flags & BIT_COUNTS:
        return convert_count(sum_bit_fields(counts))
    return convert_count(sum_bytes(counts) if term.flags & BYTE_COUNTS else sum_shorts(counts))


cdef inline vector combine_totals(TermInfo term, vector a, vector b) noexcept nogil:
    return vector_max(a, b) if term.flags & TAKES_MAX else a + b


cdef inline bint supports_missing(TermInfo term) noexcept nogil:
    return not term.flags & (UNMASKED | INTEGER_FORMULA)


cdef inline int get_block_size(TermInfo term) noexcept nogil:
    """Return how many features are accumulated in a register before they are added to the earlier blocks."""
    cdef int max_step_count = <int>MAX_BIT_STEPS * (2 if term.code == UNEQUAL_NIBBLE_BITS else 1)
    return min(max_step_count, <int>FEATURE_BLOCK_SIZE) if term.flags & BIT_COUNTS else <int>FEATURE_BLOCK_SIZE


cdef inline int get_vector_count(TermInfo term) noexcept nogil:
    """Return the number of vectors of y in a microkernel of TILE_ROWS rows."""
    return <int>TILE_VECTORS if REGISTER_COUNT > 16 or term.flags & WIDE_TILE else 2


cdef inline int get_row_vector_count(TermInfo term) noexcept nogil:
    """Return the number of vectors of y in a microkernel of one row."""
    return 1 if term.flags & EXPENSIVE else <int>TILE_VECTORS
