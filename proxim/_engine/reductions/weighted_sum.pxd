from proxim._engine.parallel cimport Worker
from proxim._engine.types cimport Problem

cdef struct WeightedSumJob:  # Its matrices are contiguous, and have one row per weight vector.
    const Problem* problem  # a RECTANGLE of all rows
    Py_ssize_t vector_count
    const double* weights  # [vector][row of y]
    bint is_squared  # Sum the squares of the values.
    double* sums  # [vector][row of x], to which the result is added

cdef int sum_weighted_pairs(void* weighted_sum_job, Worker*) noexcept nogil
