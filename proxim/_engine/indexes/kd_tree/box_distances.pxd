# Squared Euclidean distances from a point to the bounding boxes of a k-d tree.

from libc.math cimport INFINITY

from proxim._kernels.interface cimport FANOUT, MeasureParams, TreeLevel
from proxim._kernels.views cimport view_double_matrix


cdef inline void compute_squared_box_distances(const MeasureParams* params, const TreeLevel* level,
                                               Py_ssize_t start_node, const double[::1] point, bint is_upper_bound,
                                               double[::1] out) noexcept nogil:
    """Fill `out` with the minimum or maximum squared distances from `point` to the siblings from `start_node` on."""
    cdef Py_ssize_t feature_count = point.shape[0], offset = start_node * feature_count, i, k
    cdef const double[:, ::1] lower = view_double_matrix(level.lower_corners + offset, feature_count, FANOUT, FANOUT)
    cdef const double[:, ::1] upper = view_double_matrix(level.upper_corners + offset, feature_count, FANOUT, FANOUT)
    cdef const double* scales = <const double*>params.by_precision[1].scales
    cdef double totals[FANOUT]
    cdef double difference, coordinate, scale
    for i in range(FANOUT):
        totals[i] = 0
    for k in range(feature_count):
        coordinate, scale = point[k], scales[k] if scales else 1
        for i in range(FANOUT):
            if is_upper_bound:
                difference = max(coordinate - lower[k, i], upper[k, i] - coordinate)
            else:
                difference = coordinate - min(upper[k, i], max(lower[k, i], coordinate))
            difference *= scale
            totals[i] += difference * difference
    for i in range(out.shape[0]):
        out[i] = totals[i] if totals[i] < INFINITY or is_upper_bound else 0  # after an overflow, the trivial bound
