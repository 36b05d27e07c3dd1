from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport Source
from proxim._engine.support.memory cimport Arena
from proxim._kernels.interface cimport MeasureParams

cdef struct Completeness:
    int64_t* missing_counts  # the number of missing values in each row, or NULL if no value is missing
    int64_t max_missing  # a row with more missing values is nearly empty
    bint has_nearly_empty

cdef int assess_completeness(const MeasureParams*, const Source*, Completeness* result, Arena*, Worker*) noexcept nogil
cdef int count_missing_values(const MeasureParams*, const Source*, int64_t** missing_counts, Arena*,
                              Worker*) noexcept nogil
