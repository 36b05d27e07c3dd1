from libc.math cimport fabs
from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena
from proxim._kernels.interface cimport MeasureParams, RawRows, TermCode
from proxim._kernels.sparse_term cimport (
    ABSOLUTE_DIFFS, ABSOLUTE_SUMS, CHI_SQUARES, NOT_DECOMPOSABLE, NOT_SPARSE, PRODUCTS, RELATIVE_DIFFS, SQUARED_DIFFS,
    SQUARED_RELATIVE_DIFFS, SQUARED_SUMS, UNEQUAL_COUNTS, UNION_COUNTS, SparseTerm,
)

cdef struct RowSummaries:  # each array has one element per row
    # The row's total with a row of zeros, or its squared norm for PRODUCTS. NaN if its values are unsafe to decompose.
    double* self_total
    double* norm  # the row's norm, in the form that the postprocess step expects
    # A total below this fraction of two rows' self totals exceeds the guaranteed relative error. It is 0 for a row of
    # integers, but that holds only with another such row.
    double* error_bound
    double* offset  # the row's mean, times the square root of the total weight

cdef struct SparseRows:  # the nonzero entries of a range of rows in CSR format, without the features of weight 0
    Py_ssize_t start, row_count
    int64_t* indptr
    int64_t* features
    double* values
    RowSummaries summaries  # the per-row summaries, set only for a decomposable measure
    const void* inverted_index  # the InvertedIndex of these rows, or NULL

cdef struct SparseRow:
    const int64_t* features
    const double* values
    Py_ssize_t entry_count

cdef TermCode SCALED_TERM  # the term whose scales include the square roots of the weights

cdef SparseTerm get_sparse_term(const MeasureParams*, int term_index) noexcept nogil
cdef bint can_skip_zeros(const MeasureParams*) noexcept nogil
cdef bint is_decomposable(const MeasureParams*) noexcept nogil
cdef RowSummaries allocate_summaries(Arena*, Py_ssize_t row_count) noexcept nogil
cdef int load_sparse_rows(const MeasureParams*, const RawRows*, Py_ssize_t start, Py_ssize_t row_count, SparseRows* out,
                          Arena*, Worker*) noexcept nogil
cdef double compute_merged_pair(const MeasureParams*, SparseRow x, SparseRow y, int* status) noexcept nogil


cdef inline SparseRow get_sparse_row(const SparseRows* rows, Py_ssize_t row) noexcept nogil:
    cdef const int64_t* indptr = rows.indptr + (row - rows.start)
    return SparseRow(rows.features + indptr[0], rows.values + indptr[0], indptr[1] - indptr[0])


cdef inline RowSummaries slice_row_summaries(const SparseRows* rows, Py_ssize_t row) noexcept nogil:
    """Return the summaries of `rows`, offset so that element 0 belongs to `row`."""
    cdef const RowSummaries* summaries = &rows.summaries
    cdef Py_ssize_t i = row - rows.start
    return RowSummaries(summaries.self_total + i, summaries.norm + i, summaries.error_bound + i, summaries.offset + i)


cdef inline double get_feature_weight(const MeasureParams* params, int64_t feature) noexcept nogil:
    """Return the factor of the term of `feature` in a decomposed total."""
    cdef double scale
    if params.by_precision[1].scales and params.terms[0] == SCALED_TERM:
        scale = (<const double*>params.by_precision[1].scales)[feature]
        return max(scale * scale, 1e-300) if scale else 0
    return (<const double*>params.by_precision[1].weights)[feature] if params.by_precision[1].weights else 1


cdef inline double compute_intersection_term(SparseTerm term, double x, double y) noexcept nogil:
    """Return term(x, y) - term(x, 0) - term(0, y), for nonzero `x` and `y`."""
    if term == PRODUCTS:
        return x * y
    if term == SQUARED_DIFFS or term == SQUARED_SUMS:
        return (2 if term == SQUARED_SUMS else -2) * (x * y)
    if term == ABSOLUTE_DIFFS or term == ABSOLUTE_SUMS:
        return fabs(x + y if term == ABSOLUTE_SUMS else x - y) - (fabs(x) + fabs(y))
    if term == UNEQUAL_COUNTS or term == UNION_COUNTS:
        return -1 - (term == UNEQUAL_COUNTS and x == y)
    cdef double relative_difference = fabs(x - y) / (fabs(x) + fabs(y))
    if term == CHI_SQUARES:
        return relative_difference * fabs(x - y) - (fabs(x) + fabs(y))
    return (relative_difference if term == RELATIVE_DIFFS else relative_difference * relative_difference) - 2
