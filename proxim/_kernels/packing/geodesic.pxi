# The row transform from latitude and longitude to Cartesian coordinates on the unit sphere.

cdef enum:
    SINE_SERIES_LENGTH = 8  # Taylor coefficients after the first, for angles up to an eighth of a turn

cdef struct SineCosine:
    vector sine, cosine


cdef inline vector round_to_integer(vector value) noexcept nogil:
    return (value + get_rounding_shift()) - get_rounding_shift()


cdef inline SineCosine compute_sine_cosine(const double* constants, vector angle) noexcept nogil:
    """Return the sine and cosine of `angle`, by Cody-Waite range reduction and Taylor series.

    Both are NaN for magnitudes above 1e6, where the reduction by quarter turns would be inexact.
    """
    cdef double sine_coefficients[SINE_SERIES_LENGTH]
    cdef double cosine_coefficients[SINE_SERIES_LENGTH]
    cdef int n
    for n in range(SINE_SERIES_LENGTH):
        cosine_coefficients[n] = -(sine_coefficients[n - 1] if n else 1) / (2 * n + 2)
        sine_coefficients[n] = cosine_coefficients[n] / (2 * n + 3)
    angle = select_lanes(less_equal(vector_abs(angle), broadcast_constant(1e6)), angle, broadcast_constant(NAN))
    cdef vector quadrant = round_to_integer(angle / broadcast_constant(constants[<int>QUARTER_TURN]))
    angle = angle - quadrant * broadcast_constant(constants[<int>QUARTER_TURN])
    angle = angle - quadrant * broadcast_constant(constants[<int>QUARTER_TURN_LOW])
    angle = angle * broadcast_constant(constants[<int>TO_RADIANS])
    cdef vector square = angle * angle
    cdef vector sine = multiply_add(angle * square, evaluate_polynomial(square, sine_coefficients, SINE_SERIES_LENGTH),
                                    angle)
    cdef vector cosine = multiply_add(square, evaluate_polynomial(square, cosine_coefficients, SINE_SERIES_LENGTH),
                                      broadcast_constant(1))
    quadrant = quadrant - broadcast_constant(4) * round_to_integer(quadrant * broadcast_constant(0.25))  # in [-2, 2]
    cdef mask is_odd = equal(vector_abs(quadrant), broadcast_constant(1))
    cdef vector sign = broadcast_constant(1) - vector_abs(quadrant)
    return SineCosine(select_lanes(is_odd, quadrant * cosine, sign * sine),
                      select_lanes(is_odd, -quadrant * sine, sign * cosine))


cdef inline void transform_to_sphere(const MeasureParams* params, real[:, ::1] group) noexcept nogil:
    """Replace each row's latitude, longitude and unused third feature with its point on the unit sphere."""
    cdef SineCosine latitude = compute_sine_cosine(params.constants, load(&group[0, 0]))
    cdef SineCosine longitude = compute_sine_cosine(params.constants, load(&group[1, 0]))
    latitude.cosine = vector_max(broadcast_constant(0), latitude.cosine)  # pi / 2 rounds up in float32
    store(&group[0, 0], latitude.sine)
    store(&group[1, 0], latitude.cosine * longitude.sine)
    store(&group[2, 0], latitude.cosine * longitude.cosine)
