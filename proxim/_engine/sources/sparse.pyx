"""Sparse rows in compressed sparse row (CSR) format, and the value of a pair of them.

For a decomposable measure, a pair's total is the sum of three parts: the self total of each row, which is its total
with a row of zeros, and the intersection sum over the features that both rows have. Any other pair is merged into two
short dense rows, which the kernels evaluate.
"""

cimport cython
from libc.math cimport NAN, floor, isnan, sqrt
from libc.stdint cimport uint8_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.measure.compiled_measure cimport CompiledMeasure, accepts_feature_count
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport EncodedDataset, make_source
from proxim._engine.support.memory cimport allocate_bytes, release_arena
from proxim._kernels.interface cimport (
    ANGLE, BINARY, CENTER, COSINE, FAILED, FLOAT64, IMPUTE, LOG_PROBABILITIES, NATIVE, NON_NEGATIVE, NO_MEMORY,
    NO_TRANSFORM, RAISE, REAL, RELATIVE_NORM, SKIP, SPARSE, SQRT_PROBABILITIES, UNIT_LENGTH, UNIT_SUM, CsrMatrix,
    PackedBlock, binary_search, get_original_index,
)
from proxim._kernels.views cimport view_doubles, view_int64s

from proxim._engine.cpu import Term, f64

cdef enum:
    MAX_STACK_FEATURES = 256  # a longer merged pair is allocated on the heap

# A sum of n terms has an error of up to n * 2**-53 times the sum of their magnitudes, which is at most twice the self
# totals. The guaranteed relative error is 1e-12.
cdef double ERROR_BOUND_PER_ENTRY = 2 * 2.0 ** -53 / 1e-12
cdef double MAX_EXACT_SELF_TOTAL = 2.0 ** 50  # Below this, the decomposition of two rows of integers has no error.
# For weights and values in this range, weight * x * y and its square are normal numbers.
cdef double MIN_SAFE_MAGNITUDE = 1e-50, MAX_SAFE_MAGNITUDE = 1e50

SCALED_TERM = Term.SCALED_SQUARED_DIFF
cdef SparseTerm SPARSE_TERMS[256]  # indexed by TermCode
for _term in Term:
    SPARSE_TERMS[<int>_term] = f64.get_sparse_term(_term)

cdef struct CompensatedSum:
    double total, compensation


cdef SparseTerm get_sparse_term(const MeasureParams* params, int term_index) noexcept nogil:
    return SPARSE_TERMS[params.terms[term_index]]


cdef bint can_skip_zeros(const MeasureParams* params) noexcept nogil:
    """Return whether one feature, with the sum of their weights, can replace those that are zero in both rows."""
    cdef int term_index
    for term_index in range(params.term_count):
        if get_sparse_term(params, term_index) == NOT_SPARSE:
            return False
    if params.row_transform == CENTER and params.feature_indices:  # feature_indices may not be in ascending order
        return False
    return (params.term_count and params.row_transform in (NO_TRANSFORM, CENTER, UNIT_LENGTH, UNIT_SUM,
                                                           SQRT_PROBABILITIES, LOG_PROBABILITIES)
            and params.missing_policy in (RAISE, SKIP, IMPUTE) and params.domain in (REAL, NON_NEGATIVE, BINARY))


cdef inline int get_self_total_power(SparseTerm term) noexcept nogil:
    """Return the power p for which a nonzero value x adds |x|**p to the self total of its row."""
    if term in (PRODUCTS, SQUARED_DIFFS, SQUARED_SUMS):
        return 2
    return 1 if term in (ABSOLUTE_DIFFS, ABSOLUTE_SUMS, CHI_SQUARES) else 0


cdef bint is_decomposable(const MeasureParams* params) noexcept nogil:
    """Return whether one self total per row serves all terms and norms of `params`, which satisfies can_skip_zeros."""
    cdef int power = get_self_total_power(get_sparse_term(params, 0)), term_index
    cdef SparseTerm term
    for term_index in range(params.term_count):
        term = get_sparse_term(params, term_index)
        if term == NOT_DECOMPOSABLE or get_self_total_power(term) != power:
            return False
    if params.row_term and not (SPARSE_TERMS[params.row_term] == PRODUCTS and power == 2):
        return False
    return params.term_count <= 2 and (params.row_transform == NO_TRANSFORM or params.postprocess in (COSINE, ANGLE))


cdef RowSummaries allocate_summaries(Arena* arena, Py_ssize_t row_count) noexcept nogil:
    """Allocate the summaries of `row_count` rows. `arena` records a failed allocation."""
    cdef Py_ssize_t capacity = row_count + F64_KERNELS.lane_count, i  # the postprocess step loads whole SIMD vectors
    cdef double* buffer = <double*>allocate_bytes(arena, 4 * capacity * sizeof(double))
    if not buffer:
        return RowSummaries(NULL, NULL, NULL, NULL)
    cdef double[::1] norms = view_doubles(buffer + capacity, capacity)
    for i in range(row_count, capacity):
        norms[i] = 1
    return RowSummaries(buffer, buffer + capacity, buffer + 2 * capacity, buffer + 3 * capacity)


cdef inline void add_to_compensated_sum(CompensatedSum* accumulator, double value) noexcept nogil:
    """Add `value` to `accumulator` by Knuth's TwoSum, which also yields the exact rounding error."""
    cdef double total = accumulator.total + value, rounded_value = total - accumulator.total
    accumulator.compensation += (accumulator.total - (total - rounded_value)) + (value - rounded_value)
    accumulator.total = total


cdef void summarize_row(const MeasureParams* params, SparseRow row, RowSummaries out) noexcept nogil:
    """Write the summary of `row` to element 0 of `out`."""
    cdef int power = get_self_total_power(get_sparse_term(params, 0))
    cdef CompensatedSum power_sum = CompensatedSum(0, 0), value_sum = CompensatedSum(0, 0)
    cdef double magnitude, weight, offset = 0
    cdef bint is_safe = True
    cdef bint is_exact = get_sparse_term(params, 0) in (SQUARED_DIFFS, ABSOLUTE_DIFFS) and params.postprocess != ANGLE
    cdef Py_ssize_t entry
    for entry in range(row.entry_count):
        magnitude, weight = fabs(row.values[entry]), get_feature_weight(params, row.features[entry])
        is_safe &= (MIN_SAFE_MAGNITUDE <= magnitude <= MAX_SAFE_MAGNITUDE
                    and (MIN_SAFE_MAGNITUDE <= weight <= MAX_SAFE_MAGNITUDE or weight == 0))
        is_exact = is_exact and magnitude == floor(magnitude) and weight == floor(weight)
        add_to_compensated_sum(&power_sum, weight * (magnitude * magnitude if power == 2 else magnitude if power
                                                     else 1))
        if params.row_transform == CENTER:
            add_to_compensated_sum(&value_sum, weight * row.values[entry])
    cdef double self_total = power_sum.total + power_sum.compensation if is_safe else NAN
    if params.row_transform == CENTER:
        offset = (value_sum.total + value_sum.compensation) / sqrt(params.by_precision[1].total_weight)
        # Reject a subtraction that would cancel more than half of self_total.
        self_total = self_total - offset * offset if 2 * offset * offset <= self_total else NAN
    out.self_total[0], out.offset[0] = self_total, offset
    is_exact = params.symbol_bits or (is_exact and self_total < MAX_EXACT_SELF_TOTAL)
    out.error_bound[0] = 0 if is_exact else (row.entry_count + 8) * ERROR_BOUND_PER_ENTRY
    if params.postprocess in (COSINE, ANGLE):
        out.norm[0] = 1 / sqrt(self_total)
    else:
        out.norm[0] = sqrt(self_total) if params.postprocess == RELATIVE_NORM else self_total


cdef inline Py_ssize_t read_csr_entries(const MeasureParams* params, const RawRows* rows, Py_ssize_t row,
                                        int64_t* features, double* values) noexcept nogil:
    """Write the nonzero entries of a CSR row, and return their number, as `read_entries` specifies."""
    cdef const CsrMatrix* matrix = <const CsrMatrix*>rows.data
    cdef int64_t original_row = get_original_index(rows, row), entry_count = 0, entry, feature
    cdef int64_t start = matrix.indptr[original_row], stop = matrix.indptr[original_row + 1]
    cdef double value
    if not features:
        return stop - start
    for entry in range(start, stop):
        feature, value = matrix.indices[entry], matrix.values[entry]
        if params.feature_indices:
            feature = binary_search(params.feature_indices, 0, params.packed_feature_count, feature)
        if feature < 0:
            continue
        if params.missing_policy == IMPUTE and isnan(value):
            value = params.imputation[feature]
        if value != 0:
            features[entry_count], values[entry_count] = feature, value
            entry_count += 1
    return entry_count


cdef Py_ssize_t read_entries(const MeasureParams* params, const RawRows* rows, Py_ssize_t row, void* scratch,
                             int64_t* features, double* values, int* status) noexcept nogil:
    """Write the nonzero entries of `row` to `features` and `values`, and return their number.

    If `features` is NULL, write nothing and return an upper bound on that number.
    """
    if rows.storage == SPARSE:
        return read_csr_entries(params, rows, row, features, values)
    cdef const void* dense_row = F64_KERNELS.load_row(params, rows, row, scratch, status)
    cdef int64_t entry_count = 0, k
    cdef double value
    for k in range(params.feature_count if params.symbol_bits else params.packed_feature_count):
        if params.symbol_bits:
            value = (<const uint8_t*>dense_row)[k >> 3] >> (7 - (k & 7)) & 1
        else:
            value = (<const double*>dense_row)[k]
        if value != 0 and features:
            features[entry_count], values[entry_count] = k, value
        entry_count += value != 0
    return entry_count


cdef inline RawRows wrap_dense_row(const double* values) noexcept nogil:
    return RawRows(<const char*>values, 1, 0, sizeof(double), FLOAT64, NATIVE, NULL, NULL)


cdef inline MeasureParams make_entry_params(const MeasureParams* params) noexcept nogil:
    """Return a copy of `params` for values from `read_entries`, which has selected the features and imputed them."""
    cdef MeasureParams entry_params = params[0]
    entry_params.feature_indices, entry_params.is_per_pair = NULL, True
    entry_params.missing_policy = SKIP if params.missing_policy == SKIP else RAISE
    return entry_params


cdef inline bint has_only_nonzero_numbers(const CsrMatrix* matrix, Py_ssize_t row) noexcept nogil:
    """Return whether `row` stores neither a zero, which `read_entries` drops, nor a NaN, which it may impute."""
    cdef const double[::1] values = view_doubles(matrix.values, matrix.indptr[row + 1])
    cdef Py_ssize_t entry
    for entry in range(matrix.indptr[row], values.shape[0]):
        if not fabs(values[entry]) > 0:
            return False
    return True


cdef int load_sparse_rows(const MeasureParams* params, const RawRows* rows, Py_ssize_t start, Py_ssize_t row_count,
                          SparseRows* out, Arena* arena, Worker* worker) noexcept nogil:
    """Load `row_count` sparse or dense `rows` from `start` into `out`, validate their values, and return a status.

    `out` may point into the arrays of sparse `rows`.
    """
    cdef const CsrMatrix* matrix = <const CsrMatrix*>rows.data
    cdef bint is_sparse = rows.storage == SPARSE, needs_summaries = is_decomposable(params)
    cdef void* scratch = NULL if is_sparse else allocate_bytes(arena, params.packed_feature_count * sizeof(double))
    if arena.has_failed:
        return NO_MEMORY
    cdef int64_t capacity = 0, row_work = 16 if is_sparse else 8 * params.feature_count
    cdef Py_ssize_t entry_count, i
    cdef int status = 0
    cdef bint is_borrowed = is_sparse and not rows.row_indices and not params.feature_indices
    for i in range(row_count):
        entry_count = read_entries(params, rows, start + i, scratch, NULL, NULL, &status)
        capacity += entry_count
        is_borrowed = is_borrowed and has_only_nonzero_numbers(matrix, start + i)
        status |= record_progress(worker, row_work + 8 * entry_count, 0)
        if status:
            return status
    out.start, out.row_count, out.inverted_index = start, row_count, NULL
    out.indptr = <int64_t*>allocate_bytes(arena, (row_count + 1) * sizeof(int64_t))
    is_borrowed = is_borrowed and capacity > 0
    if is_borrowed:
        out.features = <int64_t*>matrix.indices + matrix.indptr[start]
        out.values = <double*>matrix.values + matrix.indptr[start]
    else:
        out.features = <int64_t*>allocate_bytes(arena, capacity * sizeof(int64_t))
        out.values = <double*>allocate_bytes(arena, capacity * sizeof(double))
    out.summaries = allocate_summaries(arena, row_count)
    if arena.has_failed:
        return NO_MEMORY

    cdef int64_t[::1] indptr = view_int64s(out.indptr, row_count + 1)
    cdef MeasureParams entry_params = make_entry_params(params)
    cdef RawRows row_values = wrap_dense_row(NULL)
    cdef PackedBlock block = PackedBlock(&row_values, 0, 1, NULL, NULL, 0)
    indptr[0] = 0
    for i in range(row_count):
        entry_count = read_entries(params, rows, start + i, scratch, NULL if is_borrowed else out.features + indptr[i],
                                   out.values + indptr[i], &status)
        indptr[i + 1] = indptr[i] + entry_count
        if not params.symbol_bits:  # under is_per_pair, pack_rows only validates
            row_values.data, entry_params.packed_feature_count = <const char*>(out.values + indptr[i]), entry_count
            status |= F64_KERNELS.pack_rows(&entry_params, &block, NULL, True) & FAILED
        if status:
            return status
        if needs_summaries:
            summarize_row(params, get_sparse_row(out, start + i), slice_row_summaries(out, start + i))
        status = record_progress(worker, row_work + 64 * entry_count, 0)
        if status:
            return status
    return 0


cdef double compute_absent_weight(const MeasureParams* params, SparseRow x, SparseRow y,
                                  double present_weight) noexcept nogil:
    """Return the total weight of the features that neither `x` nor `y` has. The others have `present_weight`."""
    if not params.by_precision[1].weights or 2 * present_weight < params.by_precision[1].total_weight:
        return params.by_precision[1].total_weight - present_weight
    # The subtraction would cancel, so sum the absent features' weights instead.
    cdef const double[::1] weights = view_doubles(<const double*>params.by_precision[1].weights,
                                                  params.packed_feature_count)
    cdef CompensatedSum weight_sum = CompensatedSum(0, 0)
    cdef int64_t k
    for k in range(weights.shape[0]):
        if binary_search(x.features, 0, x.entry_count, k) < 0 and binary_search(y.features, 0, y.entry_count, k) < 0:
            add_to_compensated_sum(&weight_sum, weights[k])
    return weight_sum.total + weight_sum.compensation


cdef double compute_merged_pair(const MeasureParams* params, SparseRow x, SparseRow y, int* status) noexcept nogil:
    """Return the unconverted value of `x` and `y`, and add any failure to `status`.

    The kernels get two dense rows with the union of their features, and one more feature that replaces all the others.
    """
    cdef Py_ssize_t capacity = x.entry_count + y.entry_count + 1
    cdef Arena arena = Arena(NULL, False)
    cdef double stack_buffer[4 * MAX_STACK_FEATURES]
    cdef double* buffer = &stack_buffer[0]
    if capacity > MAX_STACK_FEATURES:
        buffer = <double*>allocate_bytes(&arena, 4 * capacity * sizeof(double))
    if not buffer:
        status[0] |= NO_MEMORY
        return NAN
    cdef double[::1] x_values = view_doubles(buffer, capacity), y_values = view_doubles(buffer + capacity, capacity)
    cdef double[::1] weights = view_doubles(buffer + 2 * capacity, capacity)
    cdef double[::1] scales = view_doubles(buffer + 3 * capacity, capacity)
    cdef const double* all_weights = <const double*>params.by_precision[1].weights
    cdef const double* all_scales = <const double*>params.by_precision[1].scales
    cdef Py_ssize_t non_missing_count = params.packed_feature_count, i = 0, j = 0, k = 0
    cdef int64_t x_feature, y_feature, feature
    cdef double present_weight = 0
    while i < x.entry_count or j < y.entry_count:
        x_feature = x.features[i] if i < x.entry_count else params.feature_count
        y_feature = y.features[j] if j < y.entry_count else params.feature_count
        feature = min(x_feature, y_feature)
        x_values[k] = x.values[i] if x_feature == feature else 0
        y_values[k] = y.values[j] if y_feature == feature else 0
        weights[k] = all_weights[feature] if all_weights else 1
        scales[k] = all_scales[feature] if all_scales else 1
        present_weight += weights[k]
        non_missing_count -= isnan(x_values[k]) != 0 or isnan(y_values[k]) != 0
        i += x_feature == feature
        j += y_feature == feature
        k += 1
    if k < params.packed_feature_count:
        x_values[k] = y_values[k] = 0
        weights[k] = compute_absent_weight(params, x, y, present_weight)
        scales[k] = sqrt(weights[k])  # it has an effect only if the rows are centered
        k += 1

    cdef MeasureParams merged_params = make_entry_params(params)
    merged_params.packed_feature_count, merged_params.feature_count, merged_params.min_shared = k, k, 0
    merged_params.by_precision[1].weights = &weights[0]
    merged_params.by_precision[1].scales = &scales[0] if all_scales or params.row_transform == CENTER else NULL
    cdef RawRows x_row = wrap_dense_row(&x_values[0]), y_row = wrap_dense_row(&y_values[0])
    cdef double value = NAN
    if non_missing_count >= params.min_shared:
        value = F64_KERNELS.compute_pair(&merged_params, &x_row, 0, &y_row, 0, params.postprocess == COSINE, status)
    release_arena(&arena)
    return value


@cython.final
cdef class CsrMatrixOwner:
    """Keep alive the CsrMatrix to which a source points."""

    cdef CsrMatrix matrix


def encode_sparse(CompiledMeasure compiled_measure not None, rows, bint is_f32=False):
    """Return a dataset of the Sparse `rows`, which it references as its `array`."""
    if not accepts_feature_count(&compiled_measure.params, rows.feature_count):
        raise ValueError(f"rows has {rows.feature_count} features, but the measure has feature_count="
                         f"{compiled_measure.params.feature_count} and min_shared={compiled_measure.params.min_shared}")
    if compiled_measure.params.symbol_bits > 1:
        raise ValueError(f"sparse rows need symbol_bits of 0 or 1, got {compiled_measure.params.symbol_bits}")
    cdef const int64_t[::1] indptr = rows.indptr, indices = rows.indices
    cdef const double[::1] values = rows.values
    cdef CsrMatrixOwner owner = CsrMatrixOwner()
    cdef EncodedDataset dataset = EncodedDataset.__new__(EncodedDataset)
    owner.matrix.indptr, owner.matrix.implicit_value = &indptr[0], rows.implicit_value
    if indices.shape[0]:
        owner.matrix.indices, owner.matrix.values = &indices[0], &values[0]
    dataset.array, dataset.context_owner = rows, owner
    dataset.source = make_source(RawRows(<const char*>&owner.matrix, indptr.shape[0] - 1, 0, 0, SPARSE, NATIVE, NULL,
                                         NULL))
    return dataset.bind_measure(compiled_measure, rows.feature_count, is_f32)
