from libc.math cimport NAN
from libc.stdint cimport int64_t

from proxim._engine.types cimport Problem, Reduction, Workspace
from proxim._kernels.interface cimport (
    MAXIMUM, MINIMUM, SIMILARITY, AggregateState, Aggregation, MeasureParams, get_aggregate_identity, get_excess_unit,
)
from proxim._kernels.views cimport view_int64s

cdef struct Segments:  # Segment s has the indices from offsets[s] up to offsets[s + 1].
    const int64_t* offsets
    Py_ssize_t segment_count

cdef struct AggregateReduction:
    Reduction reduction
    Aggregation aggregation
    AggregateState* states  # the output states, indexed by [row][segment]
    Py_ssize_t row_start, row_count
    Segments segments
    # For a count, the threshold. For an extreme, the value at which a row's search may stop early, or NaN.
    double threshold
    double* column_extremes  # the extreme of each column, or NULL if it is not needed
    const double* weights  # a weight in (0, 1] per column for a mean or a count, or NULL

cdef Segments make_single_segment() noexcept nogil
cdef Segments make_segments(const int64_t[::1] offsets) noexcept
cdef AggregateReduction make_aggregate_reduction(const Problem*, Aggregation, AggregateState* states, Segments,
                                                 double threshold, bint excludes_self) noexcept nogil
cdef void aggregate_tile(Workspace*) noexcept nogil


cdef inline const int64_t[::1] view_offsets(Segments segments) noexcept nogil:
    return view_int64s(segments.offsets, segments.segment_count + 1)


cdef inline Py_ssize_t find_segment(const int64_t[::1] offsets, Py_ssize_t index) noexcept nogil:
    """Return the segment that contains `index`, by binary search in `offsets`."""
    cdef Py_ssize_t low = 0, high = offsets.shape[0] - 1, middle
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[middle] <= index:
            low = middle
        else:
            high = middle
    return low


cdef inline bint is_extreme(Aggregation aggregation) noexcept nogil:
    return aggregation == MINIMUM or aggregation == MAXIMUM


cdef inline bint selects_nearest(const MeasureParams* params, Aggregation aggregation) noexcept nogil:
    """Return whether `aggregation` is the minimum of a dissimilarity or the maximum of a similarity."""
    return aggregation == (MAXIMUM if params.traits & SIMILARITY else MINIMUM)


cdef inline AggregateState make_empty_state(Aggregation aggregation) noexcept nogil:
    return AggregateState(get_aggregate_identity(aggregation), 0, 0)


cdef inline double finalize_aggregate(Aggregation aggregation, AggregateState state) noexcept nogil:
    """Return the value of `state`, or NaN if it has no defined pair. A count becomes a fraction of those pairs."""
    if not state.defined_count:
        return NAN
    if is_extreme(aggregation):
        return state.result
    if not state.excess:
        return state.result / state.defined_count
    return state.result / state.defined_count + state.excess / state.defined_count * get_excess_unit()
