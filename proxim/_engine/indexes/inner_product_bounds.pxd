# Converts a threshold on a measure's value to a lower bound on the inner product x'y of a query x and a reference row
# y. For binary rows, the inner product is the number of shared set bits.

from libc.math cimport INFINITY, M_PI, cos, fabs, sqrt

from proxim._engine.sources.sparse cimport PRODUCTS, SQUARED_DIFFS, get_sparse_term
from proxim._kernels.interface cimport (
    ANGLE, BIT_RATIO, COSINE, COUNT_COSINE, COUNT_RATIO, MEAN, NO_TRANSFORM, SIMILARITY, SQUARE_ROOT, SUM, TANIMOTO,
    MeasureParams,
)

# The condition x'y >= offset + squared_norm_factor * y'y + norm_factor * norm(y). At most one factor is nonzero.
cdef struct InnerProductBound:
    double offset, squared_norm_factor, norm_factor


cdef inline bint has_inner_product_bound(const MeasureParams* params) noexcept nogil:
    """Return whether the measure is a function of x'y and both norms that `compute_inner_product_bound` supports."""
    if params.conversion_count or params.symbol_bits > 1 or not params.term_count:
        return False
    if params.postprocess == ANGLE:
        return True
    if params.term_count > 1 or params.row_transform != NO_TRANSFORM:
        return False
    if get_sparse_term(params, 0) == SQUARED_DIFFS:
        return (params.postprocess in (SUM, SQUARE_ROOT, MEAN) and not params.row_term
                and params.is_complement == (params.traits & SIMILARITY != 0))
    if get_sparse_term(params, 0) != PRODUCTS:
        return False
    if params.postprocess in (BIT_RATIO, COUNT_RATIO):
        # An unbounded ratio can have a zero denominator with a nonzero numerator.
        return params.max_value - params.min_value < INFINITY
    return (params.postprocess in (SUM, COSINE, COUNT_COSINE, TANIMOTO)
            and params.is_complement == (params.traits & SIMILARITY == 0))


cdef inline InnerProductBound make_trivial_bound() noexcept nogil:
    """Return a bound that every pair satisfies."""
    return InnerProductBound(-INFINITY, 0, 0)


cdef inline InnerProductBound compute_ratio_bound(const MeasureParams* params, double threshold,
                                                  double query_bit_count) noexcept nogil:
    """Solve sign * numerator - `threshold` * denominator <= 0 for the number of shared bits.

    The left side is linear in four counts: the bits set in both rows, those set in x, those set in y, and all bits.
    """
    cdef double sign = -1 if params.traits & SIMILARITY else 1
    cdef double coefficients[4]
    cdef int i
    for i in range(4):
        coefficients[i] = sign * params.ratio[i] - threshold * params.ratio[4 + i]
    cdef double shared_factor = coefficients[0], x_factor = coefficients[1], y_factor = coefficients[2]
    cdef double length_factor = coefficients[3]
    if params.postprocess == COUNT_RATIO:  # its counts are the bits set in both rows, only in x, only in y, in neither
        shared_factor = shared_factor - x_factor - y_factor + length_factor
        x_factor -= length_factor
        y_factor -= length_factor
    if not shared_factor < -1e-6 * (fabs(x_factor) + fabs(y_factor) + fabs(length_factor)):
        return make_trivial_bound()
    return InnerProductBound((x_factor * query_bit_count + length_factor * params.feature_count) / -shared_factor,
                             y_factor / -shared_factor, 0)


cdef inline InnerProductBound compute_exact_bound(const MeasureParams* params, double threshold,
                                                  double query_squared_norm) noexcept nogil:
    """Return the bound for sign * value <= `threshold` in exact arithmetic."""
    cdef double similarity = params.is_complement - threshold
    if params.postprocess in (BIT_RATIO, COUNT_RATIO):
        return compute_ratio_bound(params, threshold, query_squared_norm)
    if params.postprocess == ANGLE:
        return InnerProductBound(0, 0, cos(min(threshold, M_PI)) * sqrt(query_squared_norm))
    if params.postprocess in (COSINE, COUNT_COSINE):
        return InnerProductBound(0, 0, similarity * sqrt(query_squared_norm))
    if params.postprocess == TANIMOTO:
        similarity = max(similarity, -0.5)  # the Tanimoto similarity is at least -1/3
        return InnerProductBound(similarity / (1 + similarity) * query_squared_norm, similarity / (1 + similarity), 0)
    if get_sparse_term(params, 0) == PRODUCTS:
        return InnerProductBound(similarity, 0, 0)
    cdef double max_squared_distance = threshold
    if params.postprocess == MEAN:
        max_squared_distance = (threshold + params.is_complement) * params.by_precision[1].total_weight
    elif params.postprocess == SQUARE_ROOT:
        max_squared_distance = threshold * fabs(threshold)
    return InnerProductBound((query_squared_norm - max_squared_distance) / 2, 0.5, 0)


cdef inline InnerProductBound compute_inner_product_bound(const MeasureParams* params, double threshold,
                                                          double query_squared_norm) noexcept nogil:
    """Return a bound that every pair with sign * value <= `threshold` satisfies, where x'x is `query_squared_norm`.

    Each quantity is relaxed by a relative 1e-6, which covers the rounding of a result or a norm to float32.
    """
    if threshold > (1e38 if params.has_f32_result else 1e200):  # values that overflow are tied
        return make_trivial_bound()
    threshold = max(threshold, -1e38)
    threshold += 1e-6 * (fabs(threshold) + (params.max_value < INFINITY)) + 1e-44
    cdef InnerProductBound bound = compute_exact_bound(params, threshold, query_squared_norm)
    if not (fabs(bound.offset) < INFINITY and fabs(bound.norm_factor) < INFINITY):
        return make_trivial_bound()
    bound.offset -= 1e-6 * (fabs(bound.offset) + (query_squared_norm if bound.squared_norm_factor else 0))
    bound.squared_norm_factor -= 1e-6 * fabs(bound.squared_norm_factor)
    return bound
