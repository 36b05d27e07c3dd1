# Vectorized elementary functions: logarithm, exponential, power and arctangent, by range reduction and polynomials.

cdef enum:
    POWER_COEFFICIENT_COUNT = 14  # measures/_power_table.py has the same number


cdef inline vector broadcast_constant(double value) noexcept nogil:
    return broadcast(<real>value)


cdef inline vector get_rounding_shift() noexcept nogil:
    """Return the constant c for which the low mantissa bits of x + c hold x rounded to the nearest integer."""
    return broadcast_constant(1.5 / REAL_EPSILON)


cdef inline vector convert_count(int_vector integers) noexcept nogil:
    """Return small non-negative `integers` as floating-point numbers."""
    return as_vector(integers + as_int_vector(get_rounding_shift())) - get_rounding_shift()


cdef inline vector compute_power_of_two(vector exponent) noexcept nogil:
    """Return 2 ** exponent, for an integer `exponent` whose result is a normal number."""
    return as_vector((as_int_vector(exponent + get_rounding_shift()) + <word>EXPONENT_BIAS) << <int>MANTISSA_BITS)


cdef inline vector divide_by_reciprocal(vector dividend, vector divisor) noexcept nogil:
    """Return dividend / divisor from a refined reciprocal estimate, without a division instruction.

    The result is exact if the quotient is representable, and NaN if 1 / divisor is not.
    """
    cdef vector inverse = estimate_reciprocal(divisor), quotient
    cdef vector error = multiply_add(-divisor, inverse, broadcast_constant(1))
    inverse = multiply_add(inverse, multiply_add(error, error, error), inverse)
    quotient = dividend * inverse
    return multiply_add(multiply_add(-divisor, quotient, dividend), inverse, quotient)


cdef inline vector evaluate_polynomial(vector x, const double* coefficients, int coefficient_count) noexcept nogil:
    """Evaluate the polynomial at `x` by Horner's rule, in four independent chains that hide the multiply latency."""
    cdef vector chains[4]
    cdef vector square = x * x, fourth_power = square * square, coefficient
    cdef int n, degree
    for n in range(coefficient_count):
        degree = coefficient_count - 1 - n
        coefficient = broadcast_constant(coefficients[degree])
        chains[degree % 4] = coefficient if n < 4 else multiply_add(chains[degree % 4], fourth_power, coefficient)
    return multiply_add(multiply_add(chains[3], x, chains[2]), square, multiply_add(chains[1], x, chains[0]))


cdef inline vector evaluate_odd_series(vector leading_term, vector ratio, int term_count) noexcept nogil:
    """Return the first `term_count` terms of leading_term * (1 + ratio / 3 + ratio ** 2 / 5 + ...)."""
    cdef double coefficients[16]
    cdef int n
    for n in range(term_count - 1):
        coefficients[n] = 1.0 / (2 * n + 3)
    return multiply_add(leading_term * ratio, evaluate_polynomial(ratio, coefficients, term_count - 1), leading_term)


cdef inline vector vector_log2(vector value) noexcept nogil:
    """Return log2(value). The result is finite for every non-negative `value`, including zero."""
    cdef mask is_subnormal = less(value, broadcast_constant(REAL_MIN))
    cdef vector one = broadcast_constant(1)
    cdef vector normalized = select_lanes(is_subnormal, value * broadcast_constant(1 / REAL_EPSILON), value)
    cdef int_vector bits = as_int_vector(normalized)
    cdef int_vector biased_exponent = (
        bits + (as_int_vector(one) - as_int_vector(broadcast_constant(M_SQRT1_2)))) >> <int>MANTISSA_BITS
    cdef vector mantissa = as_vector(bits - (biased_exponent << <int>MANTISSA_BITS) + as_int_vector(one))
    cdef vector reduced = (mantissa - one) / (mantissa + one)
    cdef vector bias = select_lanes(is_subnormal, broadcast_constant(<int>EXPONENT_BIAS + <int>MANTISSA_BITS),
                                    broadcast_constant(<int>EXPONENT_BIAS))
    return convert_count(biased_exponent) - bias + evaluate_odd_series(reduced * broadcast_constant(2 / M_LN2),
                                                                       reduced * reduced, 10 if IS_F64 else 5)


cdef inline vector compute_fractional_power(vector fraction) noexcept nogil:
    """Return 2 ** fraction, for a `fraction` between -0.5 and 0.5."""
    # The Chebyshev approximation of (2 ** x - 1) / x, which has an error of 2e-17. Float32 needs only its first terms.
    cdef double[11] coefficients = [
        0.6931471805599453, 0.24022650695910097, 0.0555041086648216, 0.009618129107606888,
        0.0013333558146416936, 0.0001540353044173605, 1.525273382983612e-05, 1.321544258792169e-06,
        1.0178062445845774e-07, 7.072585949269223e-09, 4.4549605981865186e-10]
    return multiply_add(fraction, evaluate_polynomial(fraction, coefficients, 11 if IS_F64 else 7),
                        broadcast_constant(1))


cdef inline vector vector_exp2(vector value) noexcept nogil:
    cdef vector max_exponent = broadcast_constant(2 * <int>EXPONENT_BIAS - 4), exponent, half_exponent
    value = vector_min(max_exponent, vector_max(-max_exponent, value))
    exponent = (value + get_rounding_shift()) - get_rounding_shift()
    # The power of two is applied as two factors, so that the result can be subnormal or infinite.
    half_exponent = multiply_add(exponent, broadcast_constant(0.5), get_rounding_shift()) - get_rounding_shift()
    return (compute_fractional_power(value - exponent) * compute_power_of_two(half_exponent)
            * compute_power_of_two(exponent - half_exponent))


cdef inline vector compute_normal_exp2(vector value) noexcept nogil:
    """Return vector_exp2(value) in fewer instructions, where that is a normal number."""
    cdef vector shifted = value + get_rounding_shift()
    cdef vector power = compute_fractional_power(value - (shifted - get_rounding_shift()))
    return as_vector(as_int_vector(power) + (as_int_vector(shifted) << <int>MANTISSA_BITS))


cdef inline vector compute_power_by_logarithm(vector base, double exponent) noexcept nogil:
    """Return base ** exponent. A `base` of zero, infinity or NaN is returned unchanged."""
    return select_lanes(less(broadcast_constant(0), base) & less_equal(base, broadcast_constant(REAL_MAX)),
                        vector_exp2(vector_log2(base) * broadcast_constant(exponent)), base)


cdef inline vector vector_integer_power(vector base, int exponent) noexcept nogil:
    """Return base ** exponent by repeated squaring. The lowest three bits of `exponent` need no branch."""
    cdef vector result = select_lanes(mask_first_lanes(<int>LANES * (exponent & 1)), base, broadcast_constant(1))
    cdef int bit
    for bit in range(1, 3):
        base = base * base
        result = select_lanes(mask_first_lanes(<int>LANES * (exponent >> bit & 1)), result * base, result)
    exponent >>= 3
    while exponent:
        base = base * base
        if exponent & 1:
            result = result * base
        exponent >>= 1
    return result


cdef inline vector compute_tabulated_power(vector base, const double* power_table) noexcept nogil:
    """Return base ** p for a non-negative float64 `base`, from the table that measures/_power_table.py makes for p.

    With base = 2 ** e * (1 + t), the power is a table entry for e times a polynomial in t.
    """
    cdef vector one = broadcast_constant(1)
    cdef int_vector bits = as_int_vector(base)
    cdef vector fraction = as_vector(bits & ((<word>1 << <int>MANTISSA_BITS) - <word>1) | as_int_vector(one)) - one
    cdef vector scale = gather_lanes(<const real*>(power_table + POWER_COEFFICIENT_COUNT), bits >> <int>MANTISSA_BITS)
    return scale * multiply_add(fraction, evaluate_polynomial(fraction, power_table, POWER_COEFFICIENT_COUNT), one)


cdef inline vector vector_power(vector base, double exponent) noexcept nogil:
    """Return base ** exponent. An `exponent` that is a multiple of 0.5 needs no logarithm."""
    cdef int doubled_exponent = <int>min(2 * exponent, 1e6)
    if doubled_exponent != 2 * exponent:
        return compute_power_by_logarithm(base, exponent)
    cdef vector result = vector_integer_power(base, doubled_exponent >> 1)
    return result * vector_sqrt(base) if doubled_exponent & 1 else result


cdef inline vector vector_root(vector value, double p) noexcept nogil:
    """Return value ** (1 / p)."""
    cdef vector result = compute_power_by_logarithm(value, 1 / p)
    cdef vector refined
    if p > 64 or p != <int>p:
        return result
    # One Newton step makes the roots of perfect powers exact.
    refined = result - result * ((vector_integer_power(result, <int>p) - value) / value * broadcast_constant(1 / p))
    return select_lanes(less(broadcast_constant(0), refined), refined, result)


cdef inline vector vector_atan2(vector y, vector x) noexcept nogil:
    """Return atan2(y, x) for non-negative `y` and `x`."""
    cdef mask is_swapped = less(x, y)
    cdef vector smaller = select_lanes(is_swapped, x, y), larger = select_lanes(is_swapped, y, x)
    cdef mask is_rotated = less(larger * broadcast_constant(M_SQRT2 - 1), smaller)  # the angle exceeds pi / 8
    cdef vector tangent = (select_lanes(is_rotated, smaller - larger, smaller) / select_lanes(is_rotated,
                                                                                              smaller + larger, larger))
    cdef vector angle = evaluate_odd_series(tangent, -(tangent * tangent), 17 if IS_F64 else 9)
    angle = select_lanes(is_rotated, angle + broadcast_constant(M_PI / 4), angle)
    return select_lanes(is_swapped, broadcast_constant(M_PI / 2) - angle, angle)
