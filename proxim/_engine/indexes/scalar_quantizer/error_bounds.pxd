# Bounds on a pair's score from its codes. The score is lower for a better pair: it is the squared distance of two
# points, or -2 times their inner product. _kernels/index/scalar_quantizer.pxi defines points and codes.
#
# Write a point as its code c plus a residual r, where |r| is at most the row's `error` and c.r = 0. Then
#     x.y       = cx.cy + cross + rx.ry,                  where cross = cx.ry + cy.rx
#     |x - y|^2 = |cx - cy|^2 - 2 cross + |rx - ry|^2
# Because cx.ry = (cx - cy).ry, that term is at most y's `error` times min(|cx|, |cx - cy|).
# `rounding_error` bounds the floating-point error of these formulas, relative to the norms.

from libc.math cimport INFINITY, fabs, sqrt, sqrtf

from proxim._engine.indexes.distance_bounds cimport get_squared_search_radius, invert_conversions
from proxim._engine.indexes.scalar_quantizer.train cimport QuantizedIndex
from proxim._engine.types cimport Task, Workspace
from proxim._kernels.interface cimport INNER_PRODUCT, FilterCoefficients, MeasureParams, QuantizedRows

cdef struct ScoreInterval:
    float lower, upper


cdef inline ScoreInterval bound_score(bint is_inner_product, const QuantizedRows* x, Py_ssize_t i,
                                      const QuantizedRows* y, Py_ssize_t j, float code_product,
                                      float rounding_error) noexcept nogil:
    """Return an interval that contains the score of row `i` of `x` and row `j` of `y`."""
    cdef float score = -2 * x.step[i] * y.step[j] * (code_product - x.extra[i]), x_norm, margin
    if is_inner_product:
        x_norm = sqrtf(x.squared_norm[i])
        margin = 2 * ((x_norm + x.error[i]) * y.error[j] + (x.error[i] + 2 * rounding_error * x_norm) * y.extra[j])
        return ScoreInterval(score - margin, score + margin)
    cdef float squared_norm_sum = x.squared_norm[i] + y.squared_norm[j], error_sum = x.error[i] + y.error[j]
    score += squared_norm_sum
    cdef float max_score = score + rounding_error * squared_norm_sum  # at least |cx - cy|^2
    margin = rounding_error * squared_norm_sum + 2 * (sqrtf(min(max_score, x.squared_norm[i])) * y.error[j]
                                                      + sqrtf(min(max_score, y.squared_norm[j])) * x.error[i])
    return ScoreInterval(score - margin, score + margin + error_sum * error_sum)


cdef inline FilterCoefficients make_filter_coefficients(bint is_inner_product, const QuantizedRows* x, Py_ssize_t i,
                                                        float max_score, float rounding_error,
                                                        bint is_projected) noexcept nogil:
    """Return a linear test that passes every row whose score with row `i` of `x` is at most `max_score`."""
    cdef float norm = sqrtf(x.squared_norm[i]), error = x.error[i], typical_norm
    cdef FilterCoefficients coefficients = FilterCoefficients(-2 * x.step[i], 2 * x.step[i] * x.extra[i], -2 * norm, 1,
                                                              max_score)
    if is_inner_product:
        coefficients.error_factor = -2 * (norm + error)
        coefficients.extra_factor = -2 * (error + 2 * rounding_error * norm)
        return coefficients
    cdef float radius = (sqrtf(max_score) + error) * (1 + rounding_error)
    if radius < norm and not is_projected:
        # By the triangle inequality, |cx - cy| <= radius + y's error.
        coefficients.error_factor, coefficients.limit = -2 * radius, radius * radius
    else:
        # For any t > 0, 2 |cy| <= t + |cy|^2 / t. Here t is typical_norm.
        typical_norm = max(norm, 4 * error)
        coefficients.extra_factor = 1 - error / typical_norm / (1 - rounding_error)
        coefficients.limit = (max_score + error * typical_norm) * (1 + rounding_error)
    coefficients.limit -= x.squared_norm[i] * (1 - rounding_error)
    return coefficients


cdef inline void store_column_coefficients(const QuantizedRows* y, Py_ssize_t j, float max_score, float rounding_error,
                                           const QuantizedRows* out, Py_ssize_t column) noexcept nogil:
    """Store in `column` of `out` the test for a squared distance of at most `max_score` from row `j` of `y`.

    The filter kernel has one set of coefficients, and three factors per column. Divided by its `extra_factor`, the test
    has three coefficients, so the two rows can exchange roles; `make_transposed_coefficients` gives the other half.
    """
    cdef FilterCoefficients coefficients = make_filter_coefficients(False, y, j, max_score, rounding_error, False)
    cdef float scale = 1 / coefficients.extra_factor
    out.step[column] = y.step[j] * scale
    out.error[column] = coefficients.error_factor * scale
    out.extra[column] = -coefficients.limit * scale


cdef inline FilterCoefficients make_transposed_coefficients(const QuantizedRows* x, Py_ssize_t i,
                                                            float rounding_error) noexcept nogil:
    """Return the coefficients that test query `i` of `x` against the results of `store_column_coefficients`."""
    cdef float error = x.error[i]
    cdef float reference_extra = x.squared_norm[i] * (1 - rounding_error) - error * error * (1 + rounding_error)
    return FilterCoefficients(-2 * x.step[i], 2 * x.step[i] * x.extra[i], error, 1, -reference_extra)


cdef inline float add_score_tolerance(const Workspace* workspace, const QuantizedIndex* index, const QuantizedRows* x,
                                      Py_ssize_t i, double score) noexcept nogil:
    """Return the largest score of a row whose computed value with row `i` of `x` can tie with a row of `score`."""
    if workspace.params.traits & INNER_PRODUCT:
        return <float>(score + fabs(score) * 1e-6 + index.tie_tolerance + index.error_bound
                       * (sqrt(x.squared_norm[i]) + x.error[i]))
    # Squaring doubles a relative error, so 2e-4 is ten times the guaranteed error of a float32 distance.
    return <float>((score + index.tie_tolerance) * (1 + 2e-4))


cdef inline float get_score_threshold(const Workspace* workspace, const QuantizedIndex* index, const QuantizedRows* x,
                                      Py_ssize_t i) noexcept nogil:
    """Return the reduction's threshold for query `i` of `workspace.task`, whose codes are `x`, as a score."""
    cdef const Task* task = workspace.task
    cdef double threshold = task.reduction.get_threshold(task, task.problem.rows.start + i).value
    cdef double squared_scale = index.scale * index.scale, score
    cdef const MeasureParams* params = workspace.params
    cdef MeasureParams f32_params
    if index.has_f32_result and not params.has_f32_result:  # The codes have the errors of float32 points.
        f32_params = params[0]
        f32_params.has_f32_result = True
        params = &f32_params
    if not params.traits & INNER_PRODUCT:
        score = squared_scale * get_squared_search_radius(params, threshold, index.error_bound)
        return <float>(score * (1 + 2e-6))
    score = 2 * (x.shift[i] - squared_scale * invert_conversions(params, threshold))
    score = add_score_tolerance(workspace, index, x, i, score)
    return <float>score if score == score else INFINITY
