# The scalar fallback for great-circle distances.

cdef inline double recompute_arc(const MeasureParams* params, const real[::1] x, const real[::1] y) noexcept nogil:
    """Return the arc length from the haversines of the angle and of its supplement, neither of which cancels."""
    if x.shape[0] < 3:  # a coordinate is missing
        return NAN
    cdef double to_radians = params.constants[<int>TO_RADIANS], pole = M_PI / 2 if to_radians == 1 else 90
    cdef double x_latitude = copysign(min(fabs(x[0]), pole), x[0]), y_latitude = copysign(min(fabs(y[0]), pole), y[0])
    cdef double cosine_product, sine, cosine
    cdef DoubleDouble half_diff  # half the difference of the longitudes, in radians
    if to_radians == 1:
        half_diff = two_sum(max(x[1], y[1]) / 2, -min(x[1], y[1]) / 2)
        cosine_product = cos(x_latitude) * cos(y_latitude)
        sine = sin(half_diff.high) * cos(half_diff.low) + cos(half_diff.high) * sin(half_diff.low)
        cosine = cos(half_diff.high) * cos(half_diff.low) - sin(half_diff.high) * sin(half_diff.low)
    else:
        half_diff.high = compute_wrapped_diff(x[1], y[1], 180) * (to_radians / 2)
        cosine_product = sin((90 - fabs(x_latitude)) * to_radians) * sin((90 - fabs(y_latitude)) * to_radians)
        sine, cosine = sin(half_diff.high), cos(half_diff.high)
    cdef double half_angle = atan2(
        hypot(sin(fabs(x_latitude - y_latitude) * (to_radians / 2)), sqrt(cosine_product) * sine),
        hypot(sin((x_latitude + y_latitude) * (to_radians / 2)), sqrt(cosine_product) * cosine))
    return min(params.max_value, 2 * params.constants[<int>RADIUS] * half_angle)
