"""The compiled entry points of the pairwise reductions, on typed memoryviews, and the capsule of the C API.

Each `compute_*` function compares the m rows of `x` with the n rows of `y`, two datasets that are encoded for one
measure. It checks the shapes of its arrays, builds a reduction from _engine/reductions/, and executes it without the
GIL. A value that the measure rejects raises BadValueError.

    function                   result                                partial results are combined by
    compute_matrix             (m, n) values                         -
    compute_top_k              (m, k) values and indices             merge_top_k
    compute_radius_neighbors   a CSR matrix of shape (m, n)          -
    compute_counts             (m,) counts                           addition
    compute_weighted_sums      (vector_count, m) sums                addition
    compute_aggregates         (m, segment_count, 3) states          merge_aggregates, aggregate_row_segments
    compute_moments            (segment_count, feature_count, 7)     merge_moments

A segment is a range of consecutive rows or columns: segment s has the indices from `offsets[s]` up to `offsets[s + 1]`.

Values are float32 or float64. The entry points whose call overhead matters select the specialization of a fused
`fill_*` function explicitly, which is faster than Cython's run-time dispatch of a fused `def` function.
"""

cimport cython
from cpython.pycapsule cimport PyCapsule_New
from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t

from proxim._capi.arguments cimport pop_rejection_cause
from proxim._capi.header cimport PROXIM_API_NAME
from proxim._capi.table cimport fill_table
from proxim._engine.executor cimport PlannedJob, bind_problem, execute_without_gil
from proxim._engine.reductions.aggregate cimport (
    AggregateReduction, finalize_aggregate, make_aggregate_reduction, make_segments,
)
from proxim._engine.reductions.aggregate_states cimport (
    add_to_state, aggregate_segments, aggregate_vector, is_transpose_faster, load_state,
)
from proxim._engine.reductions.count cimport CountJob, count_neighbors
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.reductions.moments cimport MomentsJob, accumulate_moments, merge_moment
from proxim._engine.reductions.radius cimport (
    RadiusReduction, collect_neighbors, get_pair_count, make_radius_reduction, set_result_buffers,
)
from proxim._engine.reductions.row_sorting cimport NeighborLists, sort_rows_by_value
from proxim._engine.reductions.top_k cimport TopKReduction, TopKResult, make_top_k_reduction, merge_result_row
from proxim._engine.reductions.weighted_sum cimport WeightedSumJob, sum_weighted_pairs
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport Matrix, release_arena
from proxim._engine.types cimport (
    PAIRED, RECTANGLE, PairLayout, Problem, SearchLimits, get_length, make_search_limits, set_search_limits,
)
from proxim._kernels.interface cimport AggregateState, Aggregation, Moment, get_aggregate_identity, get_excess_unit

import numpy as np

from proxim._capi import measure_functions, rows_functions, search_functions

cdef enum:  # the number of doubles in each struct
    STATE_SIZE = 3
    MOMENT_SIZE = 7


cdef int check_shape(str name, const Py_ssize_t* shape, tuple expected_shape) except -1:
    """Raise ValueError unless `shape`, that of the memoryview called `name`, equals `expected_shape`."""
    cdef Py_ssize_t axis
    for axis in range(len(expected_shape)):
        if shape[axis] != <Py_ssize_t>expected_shape[axis]:
            actual_shape = tuple([shape[axis] for axis in range(len(expected_shape))])
            raise ValueError(f"{name} has shape {actual_shape}, expected {expected_shape}")
    return 0


cdef inline Matrix to_matrix(const floating[:, :] values) noexcept:
    cdef const floating* data = &values[0, 0] if values.shape[0] and values.shape[1] else NULL
    return Matrix(<char*>data, values.shape[0], values.shape[1], values.strides[0], values.strides[1], sizeof(floating))


cdef SearchLimits bind_limits(const Problem* problem, threshold, mask) except *:
    """Return the limits of a search, which are valid while the caller holds both arguments.

    `threshold` is None, a float, or a float64 array of shape (m,). `mask` is None or a boolean array of shape (n,).
    """
    cdef SearchLimits limits = make_search_limits(threshold if isinstance(threshold, float) else NAN)
    cdef const double[::1] row_thresholds
    cdef const uint8_t[::1] is_allowed
    if threshold is not None and not isinstance(threshold, float):
        row_thresholds = threshold
        check_shape("threshold", row_thresholds.shape, (get_length(problem.rows),))
        limits.row_thresholds = &row_thresholds[0] if row_thresholds.shape[0] else NULL
    if mask is not None:
        is_allowed = mask.view(np.uint8)
        check_shape("mask", is_allowed.shape, (get_length(problem.columns),))
        limits.mask = &is_allowed[0] if is_allowed.shape[0] else NULL
    return limits


# Matrices

cdef int fill_matrix(const Problem* problem, floating[:, :] out, scheduler) except -1:
    cdef Py_ssize_t row_count = get_length(problem.rows), column_count = get_length(problem.columns)
    if problem.layout == RECTANGLE:
        check_shape("out", out.shape, (row_count, column_count))
    elif row_count == column_count:
        check_shape("out", out.shape, (1, row_count if problem.layout == PAIRED else row_count * (row_count - 1) // 2))
    else:
        raise ValueError(f"the layout needs equal row counts, but x has {row_count} rows and y has {column_count}")
    cdef MatrixReduction matrix = make_matrix_reduction(problem, to_matrix[floating](out))
    return execute_without_gil(problem, &matrix.reduction, scheduler)


def compute_matrix(EncodedDataset x not None, EncodedDataset y not None, scheduler, out not None,
                   PairLayout layout=RECTANGLE, rows=None, columns=None):
    """Store the value of each pair in `out`.

    Parameters
    ----------
    out
        Shape (m, n) for RECTANGLE, (1, n) for PAIRED, and (1, n * (n - 1) // 2) for UPPER_TRIANGLE.
    rows, columns
        A range of the rows of `x` and of `y`, whose lengths replace m and n, or None for all rows.
    """
    cdef Problem problem = bind_problem(x, y, layout, rows, columns)
    if out.itemsize == sizeof(float):
        fill_matrix[float](&problem, out, scheduler)
    else:
        fill_matrix[double](&problem, out, scheduler)


# Nearest neighbors

cdef int fill_top_k(const Problem* problem, floating[:, :] values, int64_t[:, ::1] indices, bint excludes_self,
                    SearchLimits limits, scheduler) except -1:
    expected_shape = (get_length(problem.rows), max(indices.shape[1], 1))
    check_shape("values", values.shape, expected_shape)
    check_shape("indices", indices.shape, expected_shape)
    cdef TopKReduction top_k = make_top_k_reduction(problem, to_matrix[floating](values), &indices[0, 0]
                                                    if indices.shape[0] else NULL, excludes_self)
    set_search_limits(&top_k.reduction, limits)
    return execute_without_gil(problem, &top_k.reduction, scheduler)


def compute_top_k(EncodedDataset x not None, EncodedDataset y not None, scheduler, values not None,
                  int64_t[:, ::1] indices not None, bint excludes_self, threshold=None, mask=None):
    """Store the k nearest rows of `y`, which must not be empty, for each row of `x`.

    Parameters
    ----------
    values, indices
        Shape (m, k), with k >= 1. Each row is sorted by value and then by index. An unfilled rank gets NaN and n.
    excludes_self
        Whether to skip the pairs (i, i).
    threshold, mask
        See `bind_limits`.
    """
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    cdef SearchLimits limits = bind_limits(&problem, threshold, mask)
    if values.itemsize == sizeof(float):
        fill_top_k[float](&problem, values, indices, excludes_self, limits, scheduler)
    else:
        fill_top_k[double](&problem, values, indices, excludes_self, limits, scheduler)


def merge_top_k(floating[:, :] values not None, int64_t[:, ::1] indices not None,
                const floating[:, :] other_values not None, const int64_t[:, ::1] other_indices not None, double sign,
                int64_t sentinel_index):
    """Merge a second result of compute_top_k, for the same queries, into `values` and `indices`.

    Parameters
    ----------
    values, indices, other_values, other_indices
        Shape (m, k), with k >= 1.
    sign
        1 for a dissimilarity, and -1 for a similarity.
    sentinel_index
        The index of an unfilled rank.
    """
    if not indices.shape[0]:
        return
    expected_shape = (indices.shape[0], max(indices.shape[1], 1))
    check_shape("values", values.shape, expected_shape)
    check_shape("indices", indices.shape, expected_shape)
    check_shape("other_values", other_values.shape, expected_shape)
    check_shape("other_indices", other_indices.shape, expected_shape)
    cdef TopKResult total = TopKResult(to_matrix[floating](values), &indices[0, 0], sentinel_index, sign)
    cdef TopKResult other = TopKResult(to_matrix[floating](other_values), <int64_t*>&other_indices[0, 0],
                                       sentinel_index, sign)
    cdef Py_ssize_t i
    with nogil:
        for i in range(indices.shape[0]):
            merge_result_row(&total, i, &other, i)


# Radius search

cdef int fill_radius_result(RadiusReduction* radius, int64_t[::1] indices, floating[::1] values, scheduler) except -1:
    if not indices.shape[0]:
        return 0
    set_result_buffers(radius, &indices[0], &values[0], sizeof(floating))
    return call_with_worker(collect_neighbors, radius, scheduler, True)


def compute_radius_neighbors(EncodedDataset x not None, EncodedDataset y not None, scheduler, threshold not None,
                             bint excludes_self, double max_pair_count, allocate_vector, mask=None):
    """Return the pairs whose value is at most `threshold`, or at least `threshold` for a similarity.

    Parameters
    ----------
    excludes_self
        Whether to skip the pairs (i, i).
    max_pair_count
        A larger result raises MemoryError.
    allocate_vector
        A function of (length, dtype) that allocates `indices` and `values`.
    threshold, mask
        See `bind_limits`.

    Returns
    -------
    indptr, indices, values
        A CSR matrix with sorted indices. Their shapes are (m + 1,), (pair_count,) and (pair_count,).
    """
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    indptr = np.zeros(x.source.rows.row_count + 1, np.int64)
    cdef int64_t[::1] indptr_view = indptr
    cdef RadiusReduction radius = make_radius_reduction(&problem, bind_limits(&problem, threshold, mask), excludes_self,
                                                        max_pair_count, &indptr_view[0])
    try:
        execute_without_gil(&problem, &radius.reduction, scheduler)
        indices = allocate_vector(get_pair_count(&radius), np.int64)
        values = allocate_vector(get_pair_count(&radius), np.float32 if x.is_f32 else np.float64)
        if x.is_f32:
            fill_radius_result[float](&radius, indices, values, scheduler)
        else:
            fill_radius_result[double](&radius, indices, values, scheduler)
    finally:
        release_arena(&radius.arena)
    return indptr, indices, values


def sort_by_value(floating[::1] values not None, int64_t[::1] indices not None, const int64_t[::1] indptr not None,
                  scheduler):
    """Sort each row of a result of compute_radius_neighbors in place, by value and then by index."""
    cdef Py_ssize_t row_count = indptr.shape[0] - 1
    check_shape("values", values.shape, (indptr[row_count],))
    check_shape("indices", indices.shape, (indptr[row_count],))
    if not indices.shape[0]:
        return
    cdef NeighborLists lists = NeighborLists(&indptr[0], &indices[0], &values[0], sizeof(floating), row_count, 0)
    call_with_worker(sort_rows_by_value, &lists, scheduler, True)


# Counts and weighted sums

def compute_counts(EncodedDataset x not None, EncodedDataset y not None, scheduler, threshold not None,
                   bint excludes_self, const double[::1] weights=None, mask=None):
    """Return the total weight of the rows of `y` within `threshold` of each row of `x`, as float64 of shape (m,).

    Parameters
    ----------
    threshold, mask
        See `bind_limits`.
    excludes_self
        Whether to skip the pairs (i, i). `x` and `y` must then hold the same rows.
    weights
        Shape (n,), not negative and with a finite sum; or None for 1.
    """
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    counts = np.empty(len(x))
    cdef double[::1] count_view = counts
    cdef CountJob job = CountJob(&problem, bind_limits(&problem, threshold, mask), NULL, excludes_self, NULL)
    if len(x):
        job.totals = &count_view[0]
    if excludes_self:
        check_shape("counts", count_view.shape, (len(y),))
    if weights is not None:
        check_shape("weights", weights.shape, (len(y),))
        job.weights = &weights[0] if len(y) else NULL
    call_with_worker(count_neighbors, &job, scheduler, True)
    return counts


def compute_weighted_sums(EncodedDataset x not None, EncodedDataset y not None, scheduler,
                          const double[:, ::1] weights not None, double[:, ::1] sums not None, bint is_squared=False):
    """Add the sum over j of weights[k, j] times the value of the pair (i, j) to sums[k, i].

    Parameters
    ----------
    weights, sums
        Shapes (vector_count, n) and (vector_count, m).
    is_squared
        Whether to square each value first.
    """
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    cdef WeightedSumJob job = WeightedSumJob(&problem, weights.shape[0], NULL, is_squared, NULL)
    check_shape("weights", weights.shape, (job.vector_count, len(y)))
    check_shape("sums", sums.shape, (job.vector_count, len(x)))
    if job.vector_count and len(x) and len(y):
        job.weights, job.sums = &weights[0, 0], &sums[0, 0]
    call_with_worker(sum_weighted_pairs, &job, scheduler, True)


# Aggregates. An array of states has the shape (row_count, segment_count, 3); its last axis holds an AggregateState.

def make_aggregate_states(Py_ssize_t row_count, Py_ssize_t segment_count, Aggregation aggregation):
    """Return empty states, of shape (row_count, segment_count, 3)."""
    states = np.zeros((row_count, segment_count, STATE_SIZE))
    if get_aggregate_identity(aggregation):
        states[:, :, 0] = get_aggregate_identity(aggregation)
    return states


cdef AggregateReduction bind_states(const Problem* problem, Aggregation aggregation, double[:, :, ::1] states,
                                    const int64_t[::1] offsets, double threshold, bint excludes_self) except *:
    """Check the shape of `states`, and return the reduction that adds to them."""
    segment_count = 1 if offsets is None else offsets.shape[0] - 1
    check_shape("states", states.shape, (get_length(problem.rows), segment_count, STATE_SIZE))
    cdef AggregateState* data = <AggregateState*>&states[0, 0, 0] if states.shape[0] and states.shape[1] else NULL
    return make_aggregate_reduction(problem, aggregation, data, make_segments(offsets), threshold, excludes_self)


def compute_aggregates(EncodedDataset x not None, EncodedDataset y not None, scheduler, Aggregation aggregation,
                       double[:, :, ::1] states not None, const int64_t[::1] offsets, double threshold,
                       bint excludes_self, double[::1] column_extremes, const double[::1] weights=None):
    """Add the values of row i with the columns of segment s to states[i, s].

    Parameters
    ----------
    states
        Shape (m, segment_count, 3).
    offsets
        Shape (segment_count + 1,), or None for a single segment.
    threshold
        The threshold of a count. For an extreme, the value at which a row's search may stop early, or NaN.
    excludes_self
        Whether to skip the pairs (i, i).
    column_extremes
        Shape (n,), initially NaN, to receive the extreme of each column; or None.
    weights
        Shape (n,), each in (0, 1], to weight a mean or a count; or None.
    """
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    cdef AggregateReduction aggregate = bind_states(&problem, aggregation, states, offsets, threshold, excludes_self)
    if column_extremes is not None:
        check_shape("column_extremes", column_extremes.shape, (y.source.rows.row_count,))
        aggregate.column_extremes = &column_extremes[0] if column_extremes.shape[0] else NULL
        aggregate.reduction.get_threshold = NULL  # `column_extremes` needs every pair, so pruning is disabled.
    if weights is not None:
        check_shape("weights", weights.shape, (y.source.rows.row_count,))
        aggregate.weights = &weights[0] if weights.shape[0] else NULL
    execute_without_gil(&problem, &aggregate.reduction, scheduler)


@cython.final
cdef class ExtremeSearch(PlannedJob):
    """The planned search for each row's minimum or maximum value, which `run` adds to `states`, of shape (m, 1, 3)."""

    cdef AggregateReduction aggregate
    cdef tuple arguments  # references to the objects whose memory the problem and the reduction point to

    def __init__(self, EncodedDataset x not None, EncodedDataset y not None, scheduler, Aggregation aggregation,
                 double[:, :, ::1] states not None):
        cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
        self.arguments = x, y, states
        self.aggregate = bind_states(&problem, aggregation, states, None, NAN, False)
        self.plan_search(&problem, &self.aggregate.reduction, scheduler)


def merge_aggregates(Aggregation aggregation, double[:, :, :] totals not None, const double[:, :, :] states not None):
    """Merge `states` into `totals`. Both have the shape (row_count, segment_count, 3)."""
    check_shape("states", states.shape, (totals.shape[0], totals.shape[1], totals.shape[2]))
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(totals.shape[0]):
            for j in range(totals.shape[1]):
                add_to_state(aggregation, totals, i, j, load_state(states, i, j))


def aggregate_row_segments(Aggregation inner, const double[:, :, :] states not None, Py_ssize_t row_start,
                           const int64_t[::1] offsets, Aggregation outer, double[:, :, :] totals not None):
    """Merge states[i, j] into totals[s, j], where s is the segment of row `row_start + i`.

    Parameters
    ----------
    inner, outer
        The aggregations of `states` and of `totals`. If they differ, each state contributes its final value.
    states
        Shape (row_count, column_count, 3).
    offsets
        Shape (segment_count + 1,), or None for a single segment.
    totals
        Shape (segment_count, column_count, 3).
    """
    aggregate_segments(inner, states, row_start, make_segments(offsets), outer, totals)


def finalize_aggregates(Aggregation aggregation, const double[:, :, :] states not None):
    """Return the values of `states`, with the shape (row_count, segment_count). An empty state gives NaN."""
    result = np.empty((states.shape[0], states.shape[1]))
    cdef double[:, ::1] values = result
    cdef Py_ssize_t i, j
    for i in range(states.shape[0]):
        for j in range(states.shape[1]):
            values[i, j] = finalize_aggregate(aggregation, load_state(states, i, j))
    return result


def compute_scaled_sums(states, double scale):
    """Return the sums in `states` of AVERAGE, times a `scale` that is small enough to prevent overflow."""
    return states[..., 0] * scale + states[..., 2] * (scale * get_excess_unit())


def aggregate_values(Aggregation aggregation, const double[::1] values not None):
    """Return the mean or extreme of the `values` that are not NaN."""
    return aggregate_vector(aggregation, values)


def should_transpose_sets(Py_ssize_t row_count, Py_ssize_t column_count):
    """Return whether an aggregate of all pairs of two sets is faster with the sets swapped."""
    return is_transpose_faster(row_count, column_count)


# Moments. An array of moments has the shape (segment_count, feature_count, 7); its last axis holds a Moment.

def compute_moments(EncodedDataset dataset not None, const int64_t[::1] offsets not None, scheduler):
    """Return the moments of each feature in each segment of the rows. `offsets` has the shape (segment_count + 1,)."""
    result = np.zeros((offsets.shape[0] - 1, dataset.params.packed_feature_count, MOMENT_SIZE))
    cdef double[:, :, ::1] moments = result
    if not moments.shape[0]:
        return result
    cdef MomentsJob job = MomentsJob(&dataset.params, &dataset.source.rows, make_segments(offsets),
                                     <Moment*>&moments[0, 0, 0])
    call_with_worker(accumulate_moments, &job, scheduler, True)
    return result


def merge_moments(double[:, :, ::1] totals not None, const double[:, :, ::1] moments not None):
    """Merge `moments` into `totals`, which has the same shape."""
    check_shape("moments", moments.shape, (totals.shape[0], totals.shape[1], totals.shape[2]))
    cdef Py_ssize_t segment, k
    with nogil:
        for segment in range(totals.shape[0]):
            for k in range(totals.shape[1]):
                merge_moment(<Moment*>&totals[segment, k, 0], (<const Moment*>&moments[segment, k, 0])[0])


# The C API. include/proxim.h looks up `C_API` and `pop_error_cause`, so these names must not change.

C_API = PyCapsule_New(<void*>fill_table((measure_functions, rows_functions, search_functions)), PROXIM_API_NAME, NULL)


def pop_error_cause():
    """Return and clear the cause of this thread's last PROXIM_BAD_ARGUMENT, or None if there is none."""
    cdef const char* cause = pop_rejection_cause()
    return cause.decode() if cause else None
