# Double-double arithmetic: a number is the unevaluated sum of two doubles, which has about 32 significant digits.

cdef struct DoubleDouble:
    double high, low


cdef inline DoubleDouble two_sum(double a, double b) noexcept nogil:
    """Return a + b exactly, by Knuth's TwoSum."""
    cdef double high = a + b, b_rounded = high - a
    return DoubleDouble(high, (a - (high - b_rounded)) + (b - b_rounded))


cdef inline DoubleDouble add_double_double(DoubleDouble a, DoubleDouble b) noexcept nogil:
    """Return a + b, without renormalizing it."""
    cdef DoubleDouble total = two_sum(a.high, b.high)
    return DoubleDouble(total.high, total.low + (a.low + b.low))


cdef inline DoubleDouble add_double(DoubleDouble a, double b) noexcept nogil:
    return add_double_double(a, DoubleDouble(b, 0))


cdef inline DoubleDouble renormalize_double_double(DoubleDouble a) noexcept nogil:
    """Return `a` renormalized, so that `high` is the double nearest to its value."""
    return two_sum(a.high, a.low)


cdef inline DoubleDouble scale_double_double(DoubleDouble a, int exponent) noexcept nogil:
    """Return a * 2**exponent."""
    return DoubleDouble(ldexp(a.high, exponent), ldexp(a.low, exponent))


cdef inline double subtract_products(DoubleDouble a, DoubleDouble b, DoubleDouble c, DoubleDouble d) noexcept nogil:
    """Return a b - c d, accurate despite cancellation. Exchanging the two products changes only the sign."""
    cdef double left = a.high * b.high, right = c.high * d.high
    return ((left - right) + (fma(a.high, b.high, -left) - fma(c.high, d.high, -right))
            + ((a.high * b.low + a.low * b.high) - (c.high * d.low + c.low * d.high)))


cdef inline DoubleDouble sum_double_double(const real[::1] row) noexcept nogil:
    cdef DoubleDouble total = DoubleDouble(0, 0)
    cdef Py_ssize_t k
    for k in range(row.shape[0]):
        total = add_double(total, row[k])
    return renormalize_double_double(total)
