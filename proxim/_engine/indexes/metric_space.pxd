# Converts a measure's values to the distances of a metric, with bounds on their rounding error.
#
# A distance is derived from the value before its conversions, under RANKS_BY_METRIC or RANKS_BY_DISTANCE. It is the
# value's offset from that of two equal rows, or the square root of that offset for squared norms and cosines.

from libc.math cimport INFINITY, fabs, isnan, sqrt

from proxim._engine.indexes.distance_bounds cimport get_allowed_error, invert_conversions, invert_with_margin
from proxim._engine.indexes.queries cimport get_packed_value
from proxim._engine.types cimport Workspace, evaluate_tile, get_tile_values
from proxim._kernels.interface cimport (
    ANGLE, ARC, COSINE, COUNT_COSINE, GOWER, HAS_MISSING, JENSEN_SHANNON, MAX_TERM, NO_TRANSFORM, RANKS_BY_DISTANCE,
    ROOT_MEAN, SIMILARITY, SQUARE_ROOT, SUM, WRAP, MeasureParams, PackedBlock, increases_with_total,
)

cdef struct MetricSpace:
    MeasureParams params  # the measure without its conversions
    double origin, sign  # The offset of a value is sign * (value - origin).
    double absolute_error, relative_error  # of a distance
    bint takes_root
    bint is_euclidean  # The distances are those of points in a Euclidean space.


cdef inline void init_metric_space(MetricSpace* space, const MeasureParams* params) noexcept nogil:
    cdef bint is_similarity = (params.traits & SIMILARITY != 0) != params.conversion_count % 2
    cdef bint is_norm = params.traits & RANKS_BY_DISTANCE and params.postprocess not in (ANGLE, ARC)
    cdef double value_range = params.max_value - params.min_value
    space.params = params[0]
    space.params.conversion_count = 0
    space.sign = -1 if is_similarity else 1
    space.origin = params.max_value if is_similarity else params.min_value
    space.takes_root = is_norm and params.postprocess in (SUM, COSINE, COUNT_COSINE)
    space.is_euclidean = is_norm and params.row_transform != WRAP
    # 1e-6 covers whitening at the largest accepted condition number, and user functions that compute in float32.
    space.relative_error = max(get_allowed_error(params), 1e-6)
    space.absolute_error = get_allowed_error(params) * (value_range if value_range < INFINITY else fabs(space.origin))
    # The floor keeps the squares of errors normal, and covers results that underflow.
    space.absolute_error += 1e-37 if params.has_f32_result else 1e-150
    if space.takes_root or params.postprocess == JENSEN_SHANNON:  # The error bound applies to the square.
        space.absolute_error = sqrt(space.absolute_error)


cdef inline double convert_to_distance(const MetricSpace* space, double value) noexcept nogil:
    """Return the distance for the unconverted `value`. NaN stays NaN."""
    cdef double offset = space.sign * (value - space.origin)
    offset = 0 if offset < 0 else offset
    return sqrt(offset) if space.takes_root else offset


cdef inline double bound_distance_error(const MetricSpace* space, double distance) noexcept nogil:
    """Return the maximum error of a computed distance that is at most `distance`."""
    return space.relative_error * distance + space.absolute_error


cdef inline bint is_safe_distance(double distance) noexcept nogil:
    """Return whether `distance` is defined, and small enough that bounds derived from it cannot overflow."""
    return distance < 1e150


cdef inline double get_search_radius(const MetricSpace* space, const MeasureParams* params,
                                     double threshold) noexcept nogil:
    """Return an upper bound on the exact distance of two rows that satisfy sign * value <= `threshold`."""
    if fabs(threshold) == INFINITY:
        return threshold
    cdef double distance = convert_to_distance(space, invert_conversions(params, threshold))
    return distance + bound_distance_error(space, distance)


cdef inline double get_inner_radius(const MetricSpace* space, const MeasureParams* params,
                                    double threshold) noexcept nogil:
    """Return an exact distance within which all rows satisfy sign * value <= `threshold`. It may be negative."""
    cdef double distance = min(convert_to_distance(space, invert_with_margin(params, threshold, -1)), 1e150)
    return distance - bound_distance_error(space, distance)


cdef inline bint is_rescaled_sum(const MeasureParams* params) noexcept nogil:
    """Return whether a pair's total is a sum of non-negative terms, rescaled to the weight of all features.

    The features that a row q has then define a metric of their own, which is at most `get_distance_scale` times the
    full one. So for complete rows p and x, |d(q, x) - d(q, p)| <= scale * d(p, x).
    """
    if params.is_per_pair or params.symbol_bits or params.row_transform not in (NO_TRANSFORM, WRAP):
        return False
    return increases_with_total(params.postprocess) or params.postprocess in (ROOT_MEAN, GOWER)


cdef inline double get_distance_scale(const Workspace* workspace, const MetricSpace* space, const PackedBlock* block,
                                      Py_ssize_t row) noexcept nogil:
    """Return the scale that `is_rescaled_sum` describes, for `row` of `block`. It is above 1 for incomplete rows."""
    if not block.flags & HAS_MISSING:
        return 1
    cdef const MeasureParams* params = workspace.params
    cdef const double* weights = <const double*>params.by_precision[1].weights
    cdef Py_ssize_t feature_count = params.packed_feature_count, lane_count = workspace.kernels.lane_count, k
    cdef Py_ssize_t offset = (row & -lane_count) * feature_count + (row & (lane_count - 1))
    cdef double total_weight = 0, used_weight = 0, weight
    for k in range(feature_count):
        weight = weights[k] if weights else 1
        total_weight += weight
        used_weight += 0 if isnan(get_packed_value(workspace.kernels, block.values,
                                                   offset + k * lane_count)) else weight
    cdef double scale = 1 if params.postprocess == MAX_TERM else total_weight / used_weight
    if space.takes_root or params.postprocess in (SQUARE_ROOT, ROOT_MEAN):
        scale = sqrt(scale)
    return scale * (1 + space.relative_error)


cdef inline void compute_tile_distances(Workspace* workspace, const MetricSpace* space, double[:, ::1] out,
                                        Py_ssize_t out_row) noexcept nogil:
    """Write the distances of the pairs of `workspace.tile` to `out`, from its row `out_row` on."""
    cdef const double[:, ::1] values = get_tile_values(workspace)
    cdef MetricSpace scalars  # a copy, which the stores cannot alias
    cdef Py_ssize_t i, j
    scalars.sign, scalars.origin, scalars.takes_root = space.sign, space.origin, space.takes_root
    workspace.tile.params = &space.params
    evaluate_tile(workspace)
    workspace.tile.params = workspace.params
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            out[out_row + i, j] = convert_to_distance(&scalars, values[i, j])
