"""Second-stage aggregation, which reduces the aggregate states of rows over segments of rows, by blocked summation.

An array of states has the shape (row_count, segment_count, 3), and its last axis holds an AggregateState.
"""

from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.reductions.aggregate cimport (
    finalize_aggregate, find_segment, make_empty_state, make_single_segment, view_offsets,
)
from proxim._kernels.interface cimport AVERAGE, get_excess_unit, is_safe_to_add

cdef extern from * nogil:
    double[:, :, ::1] view_double_tensor "VIEW_3D"(const double*, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t,
                                                   Py_ssize_t) noexcept

cdef enum:
    ROW_BLOCK_SIZE = 256  # the number of rows that are summed sequentially, which bounds the rounding error
    VALUE_BLOCK_SIZE = 4096  # the number of values per summation block, which is summed in several SIMD lanes
    MIN_TRANSPOSE_RATIO = 8  # the minimum ratio of rows to columns for a transposition
    MAX_TRANSPOSED_COLUMNS = 100  # More columns than this utilize the SIMD lanes without a transposition.


cdef inline AggregateState make_value_state(Aggregation aggregation, double value) noexcept nogil:
    """Return the state that contains only `value`, or the empty state if `value` is NaN."""
    if value != value:
        return make_empty_state(aggregation)
    if aggregation == AVERAGE and not is_safe_to_add(value):
        return AggregateState(0, 1, value / get_excess_unit())
    return AggregateState(value, 1, 0)


cdef void aggregate_segments(Aggregation inner, const double[:, :, :] states, Py_ssize_t row_start, Segments segments,
                             Aggregation outer, double[:, :, :] totals) noexcept nogil:
    """Merge states[i, j] into totals[s, j], where s is the segment of row `row_start + i`.

    If `outer` differs from `inner`, each state is finalized first and contributes one value.
    """
    cdef const int64_t[::1] offsets = view_offsets(segments)
    cdef Py_ssize_t segment = find_segment(offsets, row_start), start = 0, stop, i, j
    cdef AggregateState block_state, row_state
    while start < states.shape[0]:
        stop = min(states.shape[0], start + ROW_BLOCK_SIZE, offsets[segment + 1] - row_start)
        for j in range(states.shape[1]):
            block_state = make_empty_state(outer)
            for i in range(start, stop):
                row_state = load_state(states, i, j)
                if inner != outer:
                    row_state = make_value_state(outer, finalize_aggregate(inner, row_state))
                merge_aggregate(outer, &block_state, row_state)
            add_to_state(outer, totals, segment, j, block_state)
        if row_start + stop == offsets[segment + 1]:
            segment += 1
        start = stop


cdef inline double[:, :, ::1] view_state_column(const AggregateState* states, Py_ssize_t row_count) noexcept nogil:
    return view_double_tensor(<const double*>states, row_count, 1, 3, 3, 3)


cdef double finalize_all_rows(Aggregation aggregation, const AggregateState* states,
                              Py_ssize_t row_count) noexcept nogil:
    """Return the aggregate of all pairs in `states`, which has one state per row."""
    cdef AggregateState total = make_empty_state(aggregation)
    aggregate_segments(aggregation, view_state_column(states, row_count), 0, make_single_segment(), aggregation,
                       view_state_column(&total, 1))
    return finalize_aggregate(aggregation, total)


cdef double aggregate_vector(Aggregation aggregation, const double[::1] values) noexcept nogil:
    """Return the mean or extreme of the `values` that are not NaN."""
    cdef AggregateState total = make_empty_state(aggregation)
    cdef Py_ssize_t start = 0, block_size
    while start < values.shape[0]:
        block_size = min(<Py_ssize_t>VALUE_BLOCK_SIZE, values.shape[0] - start)
        F64_KERNELS.aggregate_rows(&values[start], 0, 1, block_size, aggregation, 0, NULL, &total, 0)
        start += block_size
    return finalize_aggregate(aggregation, total)


cdef bint is_transpose_faster(Py_ssize_t row_count, Py_ssize_t column_count) noexcept nogil:
    """Return whether to swap two sets, because the SIMD lanes run over the columns.

    The choice changes the order of summation, so Python and the C API must both use this function.
    """
    return row_count > MIN_TRANSPOSE_RATIO * column_count and column_count < MAX_TRANSPOSED_COLUMNS
