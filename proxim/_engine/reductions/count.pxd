from proxim._engine.parallel cimport Worker
from proxim._engine.types cimport Problem, SearchLimits

cdef struct CountJob:
    const Problem* problem  # a RECTANGLE of all rows
    SearchLimits limits
    const double* weights  # one per row of y, or NULL for 1. They are not negative, and their sum is finite.
    bint excludes_self  # x and y are the same rows, and no row counts itself.
    double* totals  # the result, with one element per row of x

cdef int count_neighbors(void* count_job, Worker*) noexcept nogil
