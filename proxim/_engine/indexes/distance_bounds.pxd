# Converts a threshold on a measure's value to a search radius between points, for any formula and any conversions.
# Each step widens the radius by more than the guaranteed error of the values, so no pair within the threshold is lost.
# An inner radius is narrowed instead, so that every pair within it is within the threshold.
#
# Under RANKS_BY_DISTANCE, a row's point is its transformed values, normalized to unit length for the cosine measures.

from libc.math cimport INFINITY, M_PI, fabs, log, sin, sqrt

from proxim._kernels.interface cimport (
    ANGLE, ARC, COMPLEMENT, COSINE, HALF_CHORD, NO_TRANSFORM, RADIUS, RECIPROCAL, SIMILARITY, SUM, UNDEFINED_AT_ZERO,
    ConversionStep, MeasureParams,
)


cdef inline double get_allowed_error(const MeasureParams* params) noexcept nogil:
    """Return three times the guaranteed error of a value in the result's precision."""
    return 3e-5 if params.has_f32_result else 3e-12


cdef inline double invert_with_margin(const MeasureParams* params, double threshold, double direction) noexcept nogil:
    """Return the unconverted value at which sign * value is `threshold`, moved by a bound on the rounding errors.

    It moves toward worse values if `direction` is 1, and toward better ones if it is -1.
    """
    cdef double sign = -1 if params.traits & SIMILARITY else 1, value = sign * threshold, margin_sign = direction * sign
    cdef double max_magnitude = 3e38 if params.has_f32_result else 1e308
    cdef double absolute_error = 1e-44 if params.has_f32_result else 1e-300
    cdef double relative_error = 2e-7 if params.has_f32_result else 1e-12
    cdef ConversionStep step
    cdef int i
    for i in range(params.conversion_count - 1, -1, -1):
        step = params.conversions[i]
        value = margin_sign * max(margin_sign * value, -max_magnitude)  # larger values overflow, and so are tied
        value += margin_sign * (fabs(value) * relative_error + absolute_error)
        if step.kind == COMPLEMENT:
            value = step.a - value
        elif step.kind == RECIPROCAL:
            value = (value + step.c) * (1 + margin_sign * 1e-12)
            value = step.a / value - step.b if value > 0 else INFINITY
        else:
            value = -step.a * log(value) if value > 0 else INFINITY
        margin_sign = -margin_sign  # every conversion reverses the order
    return value + margin_sign * (fabs(value) * relative_error + absolute_error) if fabs(value) < INFINITY else value


cdef inline double invert_conversions(const MeasureParams* params, double threshold) noexcept nogil:
    """Return the worst unconverted value whose converted value can satisfy sign * value <= `threshold`."""
    return invert_with_margin(params, threshold, 1)


cdef inline double get_max_recomputed_cosine(const MeasureParams* params) noexcept nogil:
    """Return the cosine distance below which the guard has sent every pair to the fallback, or 0 if none is known.

    The fallback's error is relative to the distance, so it can resolve rows that are nearly parallel.
    """
    if params.postprocess != COSINE or not params.is_complement or params.row_transform != NO_TRANSFORM:
        return 0
    return 8e-7 if params.has_f32_result else 8e-12


cdef inline double convert_to_point_distance(const MeasureParams* params, double value, double error) noexcept nogil:
    """Return the distance of two points whose unconverted value is `value`, plus `error` where that is absolute."""
    if params.postprocess == ANGLE or params.postprocess == ARC:
        value = value + error if params.postprocess == ANGLE else value / params.constants[<int>RADIUS]
        return 2 * sin(max(-M_PI, min(value, M_PI)) / 2)
    if params.postprocess == HALF_CHORD:
        return value + error
    return sqrt(value) if params.postprocess == SUM else value


cdef inline double bound_squared_distance(const MeasureParams* params, double value, double point_error) noexcept nogil:
    """Return an upper bound on the squared distance of two points whose unconverted value is no worse than `value`.

    `point_error` bounds the error that the points' coordinates add to their distance.
    """
    cdef double error = get_allowed_error(params), distance = max(value, 0.0)
    if distance < get_max_recomputed_cosine(params):
        return 2.004 * distance + error * error / 2  # The errors of the two norms are orthogonal to the chord.
    if params.postprocess == COSINE:
        return 2 * (max(value if params.is_complement else 1 - value, 0.0) + error)
    distance = convert_to_point_distance(params, distance, error) * (1 + max(error, 1e-9)) + point_error
    return distance * distance + 1e-300


cdef inline double get_squared_inner_radius(const MeasureParams* params, double threshold,
                                            double point_error) noexcept nogil:
    """Return a squared distance within which all points satisfy sign * value <= `threshold`. It may be negative."""
    cdef double error = get_allowed_error(params), value = invert_with_margin(params, threshold, -1), squared_radius
    if params.postprocess == COSINE:  # The points of undefined rows are farther than the limit.
        return min(2 * ((value if params.is_complement else 1 - value) - error), 5.0)
    if not value > 0:
        return -1
    cdef double radius = convert_to_point_distance(params, value, -error) * (1 - max(error, 1e-9)) - point_error
    squared_radius = min(radius * radius, 5.0 if params.traits & UNDEFINED_AT_ZERO else 1e300)
    return squared_radius - 1e-300 if radius > 0 else -1


cdef inline double get_squared_search_radius(const MeasureParams* params, double threshold,
                                             double point_error) noexcept nogil:
    """Return an upper bound on the squared distance of two points that satisfy sign * value <= `threshold`."""
    if threshold == INFINITY:
        return INFINITY
    return bound_squared_distance(params, invert_conversions(params, threshold), point_error)


cdef inline double get_squared_tie_tolerance(const MeasureParams* params, double point_error) noexcept nogil:
    """Return the absolute tolerance within which two squared distances can give equal values.

    The caller adds a relative tolerance of 2e-4: an error e in a distance d adds 2 d e <= 1e-4 d^2 + 1e4 e^2 to its
    square. The result does not cover a conversion that maps different values to one.
    """
    if params.postprocess == COSINE:
        return 4 * get_allowed_error(params)
    return 1e4 * bound_squared_distance(params, 1e-44 if params.has_f32_result else 0, point_error)
