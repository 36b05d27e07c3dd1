# Squared distances between sparse rows in which a few entries, such as latitudes beside one-hot columns, dominate.
#
# Their self totals cancel with the intersection sum, so the decomposed total is rejected. Where two rows have the same
# dominant features, this module subtracts those entries directly, and decomposes only the remainder. A row's split
# depends on that row alone, so a pair's value does not depend on any other row.

from libc.math cimport NAN, floor, isnan
from libc.stdint cimport int64_t

from proxim._engine.sources.sparse cimport (
    SQUARED_DIFFS, SparseRow, SparseRows, compute_intersection_term, get_feature_weight, get_sparse_row,
    get_sparse_term, slice_row_summaries,
)
from proxim._kernels.interface cimport NO_TRANSFORM, MeasureParams

cdef enum:
    MAX_DOMINANT_COUNT = 3
    DOMINANCE_FACTOR = 16  # The weighted square of a dominant entry exceeds the remainder by this factor.

cdef struct DominantSplit:
    int64_t features[MAX_DOMINANT_COUNT]  # the dominant features in ascending order, then -1
    double values[MAX_DOMINANT_COUNT]
    double remainder  # the self total of the other entries
    double error_bound  # as in RowSummaries
    int dominant_count
    bint is_exact  # whether the remainder is a sum of integers without rounding

cdef extern from * nogil:
    DominantSplit[::1] view_dominant_splits "VIEW_1D"(const DominantSplit*, Py_ssize_t) noexcept


cdef inline bint can_split_rows(const MeasureParams* params) noexcept nogil:
    return (params.term_count == 1 and get_sparse_term(params, 0) == SQUARED_DIFFS
            and params.row_transform == NO_TRANSFORM and not params.symbol_bits)


cdef inline double get_weighted_square(const MeasureParams* params, SparseRow row, Py_ssize_t entry) noexcept nogil:
    return get_feature_weight(params, row.features[entry]) * (row.values[entry] * row.values[entry])


cdef inline double find_min_dominant_square(const MeasureParams* params, SparseRow row) noexcept nogil:
    """Return the smallest weighted square of a dominant entry of `row`, or NaN if it has none."""
    cdef double largest[MAX_DOMINANT_COUNT]  # in descending order
    cdef double remainder = 0, square
    cdef Py_ssize_t entry, rank
    for rank in range(MAX_DOMINANT_COUNT):
        largest[rank] = 0
    for entry in range(row.entry_count):
        square = get_weighted_square(params, row, entry)
        for rank in range(MAX_DOMINANT_COUNT):
            largest[rank], square = max(largest[rank], square), min(largest[rank], square)
        remainder += square
    for rank in reversed(range(<Py_ssize_t>MAX_DOMINANT_COUNT)):
        # Without a remainder, any entry would be dominant, and short rows would have different dominant features.
        if largest[rank] > <int>DOMINANCE_FACTOR * remainder and (remainder > 0 or rank == 0):
            return largest[rank]
        remainder += largest[rank]
    return NAN


cdef inline void split_row(const MeasureParams* params, const SparseRows* rows, Py_ssize_t row_index,
                           DominantSplit* out) noexcept nogil:
    """Write the split of the row at `row_index` to `out`. A row that is unsafe to decompose has no dominant entry."""
    cdef SparseRow row = get_sparse_row(rows, row_index)
    cdef bint is_safe = not isnan(slice_row_summaries(rows, row_index).self_total[0])
    cdef double min_square = find_min_dominant_square(params, row) if is_safe else NAN, square, weight
    cdef Py_ssize_t entry, rank
    out.dominant_count, out.remainder, out.is_exact = 0, 0, True
    out.error_bound = slice_row_summaries(rows, row_index).error_bound[0]
    for rank in range(MAX_DOMINANT_COUNT):
        out.features[rank], out.values[rank] = -1, 0
    if isnan(min_square):
        return
    for entry in range(row.entry_count):
        square, weight = get_weighted_square(params, row, entry), get_feature_weight(params, row.features[entry])
        if square >= min_square:
            out.features[out.dominant_count], out.values[out.dominant_count] = row.features[entry], row.values[entry]
            out.dominant_count += 1
        else:
            out.remainder += square
            out.is_exact &= row.values[entry] == floor(row.values[entry]) and weight == floor(weight)
    out.is_exact &= out.remainder < 2.0 ** 50


cdef inline bint is_dominant(const DominantSplit* split, int64_t feature) noexcept nogil:
    cdef Py_ssize_t rank
    for rank in range(MAX_DOMINANT_COUNT):
        if split.features[rank] == feature:
            return True
    return False


cdef inline bint have_same_dominant_features(const DominantSplit* x, const DominantSplit* y) noexcept nogil:
    cdef Py_ssize_t rank
    for rank in range(MAX_DOMINANT_COUNT):
        if x.features[rank] != y.features[rank]:
            return False
    return True


cdef inline double compute_remainder_sum(const MeasureParams* params, const DominantSplit* split, SparseRow x,
                                         SparseRow y) noexcept nogil:
    """Return the intersection sum of `x` and `y` over the features that are not dominant in `split`."""
    cdef Py_ssize_t i = 0, j = 0
    cdef int64_t x_feature, y_feature
    cdef double total = 0
    while i < x.entry_count and j < y.entry_count:
        x_feature, y_feature = x.features[i], y.features[j]
        if x_feature == y_feature and not is_dominant(split, x_feature):
            total += (get_feature_weight(params, x_feature)
                      * compute_intersection_term(SQUARED_DIFFS, x.values[i], y.values[j]))
        i += x_feature <= y_feature
        j += y_feature <= x_feature
    return total


cdef inline double compute_split_total(const DominantSplit* x, const DominantSplit* y, const double* weights,
                                       double remainder_sum) noexcept nogil:
    """Return the total of two rows whose common dominant features have `weights`, or NaN if it may be inaccurate."""
    cdef double remainders = x.remainder + y.remainder, total = remainders + remainder_sum, difference
    cdef Py_ssize_t rank
    for rank in range(x.dominant_count):
        difference = x.values[rank] - y.values[rank]
        total += weights[rank] * (difference * difference)
    if x.is_exact and y.is_exact:
        return total
    return total if total >= remainders * max(x.error_bound, y.error_bound) else NAN
