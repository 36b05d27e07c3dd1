from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport Source
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem
from proxim._kernels.interface cimport RANKS_BY_DIFFERENCES, Kernels, MeasureParams, PackedBlock, TreeLevel

cdef enum:
    MAX_TREE_LEVELS = 16

cdef struct PackedCorners:  # the corners of one level's bounding boxes, packed like rows
    PackedBlock lower, upper

cdef struct KdTree:
    Source leaves  # the packed reference rows, in leaf order
    double* points  # the same rows as points, which distance_bounds.pxd defines
    double error_bound  # the maximum distance of a point from its exact position
    # Level 0 has one bounding box per leaf. Corners are stored as [group of FANOUT siblings][feature][FANOUT], and the
    # last group is padded with empty boxes.
    TreeLevel levels[MAX_TREE_LEVELS]
    PackedCorners packed_corners[MAX_TREE_LEVELS]  # only for a measure with RANKS_BY_DIFFERENCES
    int level_count
    int flags  # the union of the leaves' PackedBlock.flags
    bint is_overflow_safe  # whether is_overflow_safe holds for all points

cdef int build_kd_tree(const Problem*, KdTree*, Arena*, Worker*, int thread_count) noexcept nogil
cdef int sort_queries(const Problem*, Source* sorted_queries, Arena*, Worker*, int thread_count) noexcept nogil
cdef int load_points(const Problem*, const Source*, double* out, double* max_magnitude, Arena* scratch_arena,
                     Worker*) noexcept nogil
cdef double unpack_points(const MeasureParams*, const Kernels*, const PackedBlock*, double* out) noexcept nogil


cdef inline bint is_overflow_safe(double max_magnitude) noexcept nogil:
    """Return whether squared distances are finite between points with coordinates up to `max_magnitude`."""
    return max_magnitude < 1e100


cdef inline double bound_point_error(const Problem* problem, double max_magnitude) noexcept nogil:
    """Return the maximum distance of a point from its exact position, for coordinates up to `max_magnitude`.

    Under RANKS_BY_DIFFERENCES the rows are untransformed or wrapped, which is exact. Of the other row transforms,
    whitening has the largest relative error: up to 1e-10, at the largest accepted condition number.
    """
    if problem.params.traits & RANKS_BY_DIFFERENCES:
        return 0
    return max_magnitude * (1e-9 if problem.kernels.item_size == 8 else 1e-5)
