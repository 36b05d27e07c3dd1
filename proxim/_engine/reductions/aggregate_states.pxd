from proxim._engine.reductions.aggregate cimport Segments
from proxim._kernels.interface cimport AggregateState, Aggregation, merge_aggregate

cdef void aggregate_segments(Aggregation inner, const double[:, :, :] states, Py_ssize_t row_start, Segments,
                             Aggregation outer, double[:, :, :] totals) noexcept nogil
cdef double finalize_all_rows(Aggregation, const AggregateState* states, Py_ssize_t row_count) noexcept nogil
cdef double aggregate_vector(Aggregation, const double[::1] values) noexcept nogil
cdef bint is_transpose_faster(Py_ssize_t row_count, Py_ssize_t column_count) noexcept nogil


cdef inline AggregateState load_state(const double[:, :, :] states, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return AggregateState(states[i, j, 0], states[i, j, 1], states[i, j, 2])


cdef inline void add_to_state(Aggregation aggregation, double[:, :, :] states, Py_ssize_t i, Py_ssize_t j,
                              AggregateState partial_state) noexcept nogil:
    """Merge `partial_state` into states[i, j]."""
    cdef AggregateState total = load_state(states, i, j)
    merge_aggregate(aggregation, &total, partial_state)
    states[i, j, 0] = total.result
    states[i, j, 1] = total.defined_count
    states[i, j, 2] = total.excess
