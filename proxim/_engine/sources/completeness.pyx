"""Counts of each row's missing values under missing="skip", and the rule for nearly empty rows.

A row is nearly empty if it has fewer than half as many non-missing features as the median row. Features with a weight
of zero are not counted.
"""

from libc.math cimport isnan
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport allocate_bytes, release_arena
from proxim._kernels.interface cimport FLOAT16, FLOAT32, FLOAT64, NO_MEMORY, SKIP, SPARSE, CsrMatrix, get_original_index
from proxim._kernels.views cimport view_doubles, view_int64s

import numpy as np

cdef struct MissingCountJob:
    const MeasureParams* params
    const Source* source
    int64_t* missing_counts  # the output: the number of missing values in each row
    Arena arena


cdef inline int64_t count_nan(const double* start, Py_ssize_t length) noexcept nogil:
    cdef const double[::1] values = view_doubles(start, length)
    cdef int64_t nan_count = 0
    cdef Py_ssize_t k
    for k in range(length):
        nan_count += values[k] != values[k]
    return nan_count


cdef int64_t* allocate_zeros(Arena* arena, Py_ssize_t length) noexcept nogil:
    cdef void* zeros = allocate_bytes(arena, length * sizeof(int64_t))
    return <int64_t*>memset(zeros, 0, length * sizeof(int64_t)) if zeros else NULL


cdef int count_missing_values(const MeasureParams* params, const Source* source, int64_t** missing_counts, Arena* arena,
                              Worker* worker) noexcept nogil:
    """Set `missing_counts` to an array with a count per row, or to NULL if no value is missing. Return a status."""
    missing_counts[0] = NULL
    if params.missing_policy != SKIP or params.symbol_bits or source.evaluate or (
            source.rows.storage not in (FLOAT64, FLOAT32, FLOAT16, SPARSE)):
        return 0
    cdef const CsrMatrix* matrix = <const CsrMatrix*>source.rows.data if source.rows.storage == SPARSE else NULL
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef void* scratch = NULL
    cdef int64_t missing_count = 0, length = 0, row
    cdef Py_ssize_t i
    cdef int status = 0
    for i in range(source.rows.row_count):
        if matrix:
            row = get_original_index(&source.rows, i)
            length = matrix.indptr[row + 1] - matrix.indptr[row]
            missing_count = count_nan(matrix.values + matrix.indptr[row], length)
        if not matrix or isnan(matrix.implicit_value) or (missing_count and params.feature_indices):
            if not scratch:
                scratch = allocate_bytes(&scratch_arena, params.packed_feature_count * sizeof(double))
            if not scratch:
                return NO_MEMORY
            length = params.packed_feature_count
            missing_count = count_nan(<const double*>F64_KERNELS.load_row(params, &source.rows, i, scratch, &status),
                                      length)
        if missing_count:
            if not missing_counts[0]:
                missing_counts[0] = allocate_zeros(arena, source.rows.row_count)
            if not missing_counts[0]:
                status = NO_MEMORY
                break
            missing_counts[0][i] = missing_count
        status |= record_progress(worker, 64 + 8 * length, 0)
        if status:
            break
    release_arena(&scratch_arena)
    return status


cdef int64_t find_max_missing_count(const int64_t[::1] histogram, int64_t feature_count) noexcept nogil:
    """Return the maximum missing count of a row that is not nearly empty, from the histogram of those counts."""
    cdef int64_t row_count = 0, cumulative_count = 0, twice_median = 2 * feature_count
    cdef Py_ssize_t k
    for k in range(histogram.shape[0]):
        row_count += histogram[k]
    if not row_count:
        return feature_count // 2
    for k in range(histogram.shape[0]):
        cumulative_count += histogram[k]
        # Each of the two middle rows has one more missing value if it is in a later bin.
        twice_median -= (cumulative_count <= (row_count - 1) // 2) + (cumulative_count <= row_count // 2)
    return feature_count - (twice_median + 3) // 4


cdef int assess_completeness(const MeasureParams* params, const Source* source, Completeness* result, Arena* arena,
                             Worker* worker) noexcept nogil:
    """Fill `result` for the rows of `source`, and return a status."""
    result[0] = Completeness(NULL, params.packed_feature_count, False)
    cdef int status = count_missing_values(params, source, &result.missing_counts, arena, worker)
    if status or not result.missing_counts:
        return status
    cdef const int64_t[::1] missing_counts = view_int64s(result.missing_counts, source.rows.row_count)
    cdef int64_t max_count = 0
    cdef Py_ssize_t i
    for i in range(source.rows.row_count):
        max_count = max(max_count, missing_counts[i])
    cdef int64_t[::1] histogram = view_int64s(allocate_zeros(arena, max_count + 1), max_count + 1)
    if arena.has_failed:
        return NO_MEMORY
    for i in range(source.rows.row_count):
        histogram[missing_counts[i]] += 1
    result.max_missing = find_max_missing_count(histogram, params.packed_feature_count)
    result.has_nearly_empty = max_count > result.max_missing
    return 0


cdef int run_missing_count_job(void* context, Worker* worker) noexcept nogil:
    cdef MissingCountJob* job = <MissingCountJob*>context
    return count_missing_values(job.params, job.source, &job.missing_counts, &job.arena, worker)


def compute_missing_counts(EncodedDataset dataset not None, scheduler):
    """Return the number of missing values in each row of `dataset`, or None if no value is missing."""
    cdef MissingCountJob job = MissingCountJob(&dataset.params, &dataset.source, NULL, Arena(NULL, False))
    try:
        call_with_worker(run_missing_count_job, &job, scheduler, True)
        return np.array(<int64_t[:dataset.source.rows.row_count]>job.missing_counts) if job.missing_counts else None
    finally:
        release_arena(&job.arena)


def compute_max_missing_count(const int64_t[::1] histogram not None, int64_t feature_count):
    """Return the maximum number of missing values in a row that is not nearly empty.

    `histogram[k]` is the number of rows with k missing values.
    """
    return find_max_missing_count(histogram, feature_count)
