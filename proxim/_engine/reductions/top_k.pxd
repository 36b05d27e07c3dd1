from libc.stdint cimport int64_t

from proxim._engine.support.memory cimport Matrix
from proxim._engine.types cimport Problem, Reduction

cdef struct TopKResult:  # two arrays of shape (row_count, k), with the best neighbor of each row first
    Matrix values
    int64_t* indices
    int64_t sentinel_index  # the index of an unfilled rank, whose value is NaN
    double sign  # 1 if smaller values are better, and -1 if larger ones are

cdef struct TopKReduction:
    Reduction reduction
    TopKResult result
    bint is_initialized  # Under MIRRORED, the first task clears `result`, because tasks add to each other's rows.

cdef TopKReduction make_top_k_reduction(const Problem*, Matrix values, int64_t* indices,
                                        bint excludes_self) noexcept nogil
cdef void merge_result_row(const TopKResult* total, Py_ssize_t i, const TopKResult* other, Py_ssize_t j) noexcept nogil
