"""Weighted means of groups of rows, from sums in double-double precision.

A sum is a rounded value plus its accumulated rounding error (Knuth's TwoSum, and Dekker's product for weights). A mean
therefore keeps the digits of rows with a large offset, and a row that is subtracted again leaves almost no error.
Weights must be at most 2, so that no sum overflows. A missing value is left out of its feature's mean.

    compute_dense_means, compute_sparse_means    one group at a time, with one accumulator
    RunningMeans                                 one accumulator per group, for rows that change their group
"""

cimport cython
from cpython.object cimport PyObject
from cython cimport floating
from libc.math cimport NAN, fabs, isinf, isnan
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress
from proxim._engine.sources.source cimport EncodedDataset, estimate_packing_work
from proxim._engine.support.selection cimport sort_neighbors
from proxim._kernels.interface cimport (
    BAD_VALUE, FLOAT32, FLOAT64, NATIVE, SKIP, MeasureParams, Neighbor, RawRows, Storage, get_original_index,
    is_imputing,
)
from proxim._kernels.views cimport view_double_matrix, view_doubles, view_neighbors

import numpy as np

cdef enum Plane:  # The rounding error of each sum is in the following plane.
    ORDINARY_SUM = 0
    LARGE_SUM = 2  # the values that could overflow a sum, divided by LARGE_UNIT
    MISSING_WEIGHT = 4
    PLANE_COUNT = 6

cdef enum:
    BATCH_SIZE = 32  # Up to this many rows are validated together. Float32 values then need no compensation.
    ROWS_PER_PASS = 4  # the number of rows that one pass over the features adds to the sums of a batch
    LARGE_EXPONENT = 900
    WORK_PER_SPARSE_ENTRY = 64

cdef double LARGE_UNIT = 2.0 ** 200
cdef double MIN_KNOWN_FRACTION = 1e-27  # A smaller fraction of a group's weight is rounding error.

cdef struct DoubleDouble:
    double high, low

cdef struct Accumulator:  # the sums of one group
    double* planes  # [plane][feature]
    Py_ssize_t feature_count, plane_stride
    DoubleDouble weight
    bint has_special_values  # whether LARGE_SUM or MISSING_WEIGHT is in use
    bint is_modified

cdef struct RowReader:
    const MeasureParams* params
    const RawRows* rows
    double* buffers  # ROWS_PER_PASS rows, and the sums of a batch with their errors
    int status


# Double-double arithmetic

cdef inline DoubleDouble add_exactly(double a, double b) noexcept nogil:
    cdef double total = a + b, rounded_b = total - a
    return DoubleDouble(total, (a - (total - rounded_b)) + (b - rounded_b))


cdef inline DoubleDouble split_significand(double value) noexcept nogil:
    cdef double scaled = value * (2.0 ** 27 + 1), high = scaled - (scaled - value)
    return DoubleDouble(high, value - high)


cdef inline DoubleDouble multiply_exactly(double a, double b) noexcept nogil:
    cdef DoubleDouble x = split_significand(a), y = split_significand(b)
    cdef double product = a * b
    return DoubleDouble(product, ((x.high * y.high - product) + x.high * y.low + x.low * y.high) + x.low * y.low)


cdef inline DoubleDouble add_sums(DoubleDouble a, DoubleDouble b) noexcept nogil:
    cdef DoubleDouble total = add_exactly(a.high, b.high)
    return add_exactly(total.high, total.low + (a.low + b.low))


cdef inline DoubleDouble divide_sums(DoubleDouble total, DoubleDouble weight, double inverse_weight) noexcept nogil:
    """Return total / weight. `inverse_weight` is 1 / weight.high."""
    cdef double estimate = (total.high + total.low) * inverse_weight
    cdef DoubleDouble product = multiply_exactly(estimate, weight.high)
    cdef double remainder = ((total.high - product.high) + total.low) - product.low - estimate * weight.low
    return add_exactly(estimate, remainder * inverse_weight)


# Accumulators

cdef inline double[:, ::1] view_planes(const Accumulator* sums) noexcept nogil:
    return view_double_matrix(sums.planes, PLANE_COUNT, sums.feature_count, sums.plane_stride)


cdef inline DoubleDouble get_sum(const double[:, ::1] planes, int plane, Py_ssize_t k) noexcept nogil:
    return DoubleDouble(planes[plane, k], planes[plane + 1, k])


cdef inline void add_to_sum(double[:, ::1] planes, int plane, Py_ssize_t k, DoubleDouble term) noexcept nogil:
    cdef DoubleDouble total = add_exactly(planes[plane, k], term.high)
    planes[plane, k] = total.high
    planes[plane + 1, k] += total.low + term.low


cdef inline void add_weight(Accumulator* sums, double weight) noexcept nogil:
    cdef DoubleDouble total = add_exactly(sums.weight.high, weight)
    sums.weight = DoubleDouble(total.high, sums.weight.low + total.low)
    sums.is_modified = True


cdef inline void add_any_value(Accumulator* sums, Py_ssize_t k, double value, double weight) noexcept nogil:
    """Add `value`, which may be missing or large, to feature `k`."""
    cdef double[:, ::1] planes = view_planes(sums)
    if fabs(value) < 2.0 ** <int>LARGE_EXPONENT:
        add_to_sum(planes, ORDINARY_SUM, k,
                   DoubleDouble(value, 0) if weight == 1 else multiply_exactly(value, weight))
        return
    sums.has_special_values = True
    if isnan(value):
        add_to_sum(planes, MISSING_WEIGHT, k, DoubleDouble(weight, 0))
    else:
        add_to_sum(planes, LARGE_SUM, k, multiply_exactly(value / LARGE_UNIT, weight))


cdef inline bint are_ordinary(const double[::1] values) noexcept nogil:
    """Return whether no value is missing or large. The loop compares bit patterns, so that C vectorizes it."""
    cdef uint64_t bits = 0, carries = 0
    cdef Py_ssize_t k
    for k in range(values.shape[0]):
        memcpy(&bits, &values[k], sizeof(double))
        carries |= (bits & ~(1ULL << 63)) + (<uint64_t>(1025 - <int>LARGE_EXPONENT) << 52)
    return not carries >> 63


cdef inline void add_ordinary_values(Accumulator* sums, const double[::1] values, double weight) noexcept nogil:
    cdef double[:, ::1] planes = view_planes(sums)
    cdef Py_ssize_t k
    if fabs(weight) == 1:
        for k in range(values.shape[0]):
            add_to_sum(planes, ORDINARY_SUM, k, DoubleDouble(values[k] * weight, -0.0))
    else:
        for k in range(values.shape[0]):
            add_to_sum(planes, ORDINARY_SUM, k, multiply_exactly(values[k], weight))


cdef inline DoubleDouble compute_any_mean(const Accumulator* sums, Py_ssize_t k) noexcept nogil:
    """Return the mean of feature `k` and its rounding error, or NaN and 0 if the feature has no value."""
    cdef const double[:, ::1] planes = view_planes(sums)
    cdef DoubleDouble total = get_sum(planes, ORDINARY_SUM, k), large_total = get_sum(planes, LARGE_SUM, k)
    cdef DoubleDouble weight = add_sums(sums.weight,
                                        DoubleDouble(-planes[<int>MISSING_WEIGHT, k], -planes[MISSING_WEIGHT + 1, k]))
    cdef double unit = 1
    if weight.high <= MIN_KNOWN_FRACTION * sums.weight.high:
        return DoubleDouble(NAN, 0)
    if large_total.high + large_total.low:
        unit = LARGE_UNIT
        total = add_sums(large_total, DoubleDouble(total.high / unit, total.low / unit))
    cdef DoubleDouble mean = divide_sums(total, weight, 1 / weight.high)
    return DoubleDouble(mean.high * unit, mean.low * unit)


cdef void store_means(Accumulator* sums, double* mean_buffer, double* error_buffer) noexcept nogil:
    """Store the mean of each feature, and its rounding error."""
    cdef const double[:, ::1] planes = view_planes(sums)
    cdef double[::1] means = view_doubles(mean_buffer, sums.feature_count)
    cdef double[::1] errors = view_doubles(error_buffer, sums.feature_count)
    cdef DoubleDouble weight = add_exactly(sums.weight.high, sums.weight.low), mean
    cdef double inverse_weight = 1 / weight.high
    cdef Py_ssize_t k
    if sums.has_special_values:
        for k in range(means.shape[0]):
            mean = compute_any_mean(sums, k)
            means[k], errors[k] = mean.high, mean.low
    else:
        for k in range(means.shape[0]):
            mean = divide_sums(get_sum(planes, ORDINARY_SUM, k), weight, inverse_weight)
            means[k], errors[k] = mean.high, mean.low
    sums.is_modified = False


cdef inline Accumulator make_accumulator(double* planes, Py_ssize_t feature_count,
                                         Py_ssize_t plane_stride) noexcept nogil:
    """Return an empty accumulator on `planes`, which are zero."""
    return Accumulator(planes, feature_count, plane_stride, DoubleDouble(0, 0), False, False)


# Dense rows

cdef inline bint can_read_directly(const RowReader* reader, Storage storage) noexcept nogil:
    """Return whether the features of each row are values of `storage`, `column_stride` bytes apart."""
    return (reader.rows.storage == storage and reader.rows.byte_layout == NATIVE and not reader.params.feature_indices
            and not is_imputing(reader.params.missing_policy))


cdef inline const void* get_row_address(const RowReader* reader, int64_t row) noexcept nogil:
    return reader.rows.data + get_original_index(reader.rows, row) * reader.rows.row_stride


cdef inline const double* load_row(RowReader* reader, int64_t row, int buffer_index) noexcept nogil:
    if can_read_directly(reader, FLOAT64) and reader.rows.column_stride == sizeof(double):
        return <const double*>get_row_address(reader, row)
    return <const double*>F64_KERNELS.load_row(
        reader.params, reader.rows, row, reader.buffers + buffer_index * reader.params.packed_feature_count,
        &reader.status)


cdef void add_special_values(Accumulator* sums, RowReader* reader, const double* row, double weight) noexcept nogil:
    cdef const double[::1] values = view_doubles(row, sums.feature_count)
    cdef Py_ssize_t k
    for k in range(values.shape[0]):
        if isinf(values[k]) or (isnan(values[k]) and reader.params.missing_policy != SKIP):
            reader.status |= BAD_VALUE
        add_any_value(sums, k, values[k], weight)


cdef inline void add_row(Accumulator* sums, RowReader* reader, const double* row, double weight) noexcept nogil:
    """Add `row` with `weight`, which is negative to subtract it."""
    cdef const double[::1] values = view_doubles(row, sums.feature_count)
    add_weight(sums, weight)
    if are_ordinary(values):
        add_ordinary_values(sums, values, weight)
    else:
        add_special_values(sums, reader, row, weight)


cdef inline void add_strided_rows(bint is_compensated, double[:, ::1] totals, const floating** rows,
                                  Py_ssize_t stride) noexcept nogil:
    """Add four `rows`, whose values are `stride` elements apart, to the sums and the errors in `totals`."""
    cdef const floating* a = rows[0]
    cdef const floating* b = rows[1]
    cdef const floating* c = rows[2]
    cdef const floating* d = rows[3]
    cdef DoubleDouble left, right, total
    cdef Py_ssize_t k
    for k in range(totals.shape[1]):
        left, right = add_exactly(a[k * stride], b[k * stride]), add_exactly(c[k * stride], d[k * stride])
        total = add_exactly(left.high, right.high)
        if is_compensated:
            add_to_sum(totals, 0, k, DoubleDouble(total.high, total.low + (left.low + right.low)))
        else:
            totals[0, k] += total.high


cdef inline void add_four_rows(bint is_compensated, double[:, ::1] totals, const floating** rows,
                               Py_ssize_t byte_stride) noexcept nogil:
    if byte_stride == sizeof(floating):  # With a constant stride, C vectorizes the loop.
        add_strided_rows(is_compensated, totals, rows, 1)
    else:
        add_strided_rows(is_compensated, totals, rows, byte_stride // <Py_ssize_t>sizeof(floating))


cdef bint add_batch(Accumulator* sums, RowReader* reader, const int64_t* rows, int row_count) noexcept nogil:
    """Add `row_count` rows, a multiple of ROWS_PER_PASS, and return True, unless one may have a special value."""
    cdef Py_ssize_t feature_count = sums.feature_count, stride = reader.rows.column_stride, k
    cdef double[:, ::1] totals = view_double_matrix(reader.buffers + ROWS_PER_PASS * feature_count, 2, feature_count,
                                                    feature_count)
    cdef bint is_f32 = reader.rows.storage == FLOAT32 and not is_imputing(reader.params.missing_policy)
    cdef bint reads_directly = can_read_directly(reader, FLOAT32 if is_f32 else FLOAT64)
    cdef const void* addresses[ROWS_PER_PASS]
    cdef int start = 0, n
    memset(&totals[0, 0], 0, 2 * feature_count * sizeof(double))
    while start < row_count:
        for n in range(<int>ROWS_PER_PASS):
            addresses[n] = (get_row_address(reader, rows[start + n]) if reads_directly
                            else <const void*>load_row(reader, rows[start + n], n))
        if not is_f32:
            add_four_rows[double](True, totals, <const double**>addresses, stride if reads_directly else 8)
        elif reads_directly:
            add_four_rows[float](False, totals, <const float**>addresses, stride)
        else:
            add_four_rows[double](False, totals, <const double**>addresses, 8)
        start += ROWS_PER_PASS
    if not are_ordinary(view_doubles(&totals[0, 0], 2 * feature_count)):
        return False
    cdef double[:, ::1] planes = view_planes(sums)
    add_weight(sums, row_count)
    for k in range(feature_count):
        add_to_sum(planes, ORDINARY_SUM, k, get_sum(totals, 0, k))
    return True


cdef int add_dense_group(Accumulator* sums, RowReader* reader, const int64_t* members, Py_ssize_t member_count,
                         const double* weights, Worker* worker) noexcept nogil:
    """Add the rows `members`, and return a status. `weights` is indexed by row, or NULL."""
    cdef Py_ssize_t start = 0, row_count, i
    while start < member_count and not reader.status:
        row_count = min(<Py_ssize_t>BATCH_SIZE, member_count - start)
        if row_count > ROWS_PER_PASS:
            row_count -= row_count % ROWS_PER_PASS
        if weights or row_count < ROWS_PER_PASS or not add_batch(sums, reader, members + start, row_count):
            for i in range(start, start + row_count):
                add_row(sums, reader, load_row(reader, members[i], 0), weights[members[i]] if weights else 1)
        reader.status |= record_progress(worker, row_count * estimate_packing_work(reader.params), 0)
        start += row_count
    return reader.status


def compute_dense_means(EncodedDataset dataset not None, const int64_t[::1] order not None,
                        const int64_t[::1] offsets not None, const double[::1] weights, scheduler):
    """Return the means of the groups, and their rounding errors, each of shape (groups, features of positive weight).

    Group g has the rows `order[offsets[g]:offsets[g + 1]]`. `weights` has one element per row, or is None. An infinity
    or a rejected missing value raises BadValueError, but the domain of the measure is not checked.
    """
    cdef Py_ssize_t group_count = offsets.shape[0] - 1, feature_count = dataset.params.packed_feature_count, group
    result = np.empty((group_count, feature_count)), np.empty((group_count, feature_count))
    cdef double[:, ::1] means = result[0], errors = result[1]
    cdef double[:, ::1] buffers = np.empty((PLANE_COUNT + ROWS_PER_PASS + 2, feature_count))
    cdef RowReader reader = RowReader(&dataset.params, &dataset.source.rows, &buffers[<int>PLANE_COUNT, 0], 0)
    cdef const double* row_weights = NULL if weights is None else &weights[0]
    cdef Worker worker = make_worker(<PyObject*>scheduler)
    cdef Accumulator sums
    with nogil:
        for group in range(group_count):
            memset(&buffers[0, 0], 0, PLANE_COUNT * feature_count * sizeof(double))
            sums = make_accumulator(&buffers[0, 0], feature_count, feature_count)
            if add_dense_group(&sums, &reader, &order[offsets[group]], offsets[group + 1] - offsets[group],
                               row_weights, &worker):
                break
            store_means(&sums, &means[group, 0], &errors[group, 0])
    check_status(reader.status)
    return result


@cython.final
cdef class RunningMeans:
    """The means of `group_count` groups of the rows of `dataset`. Initially no row is in a group."""

    cdef EncodedDataset dataset
    cdef const double[::1] weights
    cdef int64_t[::1] groups  # the group of each row, or -1
    cdef double[:, :, ::1] planes
    cdef double[:, ::1] means
    cdef unsigned char[:, ::1] accumulator_bytes

    def __init__(self, EncodedDataset dataset not None, const double[::1] weights, Py_ssize_t group_count):
        cdef Py_ssize_t feature_count = dataset.params.packed_feature_count, group
        self.dataset, self.weights = dataset, weights
        self.groups = np.full(len(dataset), -1, np.int64)
        self.planes = np.zeros((PLANE_COUNT, group_count, feature_count))
        self.means = np.full((group_count, feature_count), np.nan)
        self.accumulator_bytes = np.empty((group_count, sizeof(Accumulator)), np.uint8)
        for group in range(group_count):
            self.get_accumulator(group)[0] = make_accumulator(&self.planes[0, group, 0], feature_count,
                                                              group_count * feature_count)

    cdef inline Accumulator* get_accumulator(self, Py_ssize_t group) noexcept nogil:
        return <Accumulator*>&self.accumulator_bytes[group, 0]

    def update_means(self, const int64_t[::1] new_groups not None, scheduler):
        """Move each row to its element of `new_groups`, and return a copy of the means, as `compute_dense_means` does.

        The time is proportional to the number of rows that move. The mean of an empty group is arbitrary.
        """
        cdef int64_t[::1] groups = self.groups
        if new_groups.shape[0] != groups.shape[0]:
            raise ValueError(f"new_groups has length {new_groups.shape[0]}, expected {groups.shape[0]}")
        cdef double[::1] buffer = np.empty(self.means.shape[1])
        cdef RowReader reader = RowReader(&self.dataset.params, &self.dataset.source.rows, &buffer[0], 0)
        cdef const double* weights = NULL if self.weights is None else &self.weights[0]
        cdef Worker worker = make_worker(<PyObject*>scheduler)
        cdef int64_t row_work = estimate_packing_work(reader.params)
        cdef Py_ssize_t group, i
        cdef const double* row
        cdef double weight
        with nogil:
            for i in range(groups.shape[0]):
                if groups[i] == new_groups[i]:
                    continue
                row, weight = load_row(&reader, i, 0), weights[i] if weights else 1
                if groups[i] >= 0:
                    add_row(self.get_accumulator(groups[i]), &reader, row, -weight)
                groups[i] = new_groups[i]
                add_row(self.get_accumulator(groups[i]), &reader, row, weight)
                reader.status |= record_progress(&worker, row_work, 0)
                if reader.status:
                    break
            for group in range(self.means.shape[0]):
                if self.get_accumulator(group).is_modified:
                    store_means(self.get_accumulator(group), &self.means[group, 0], &buffer[0])
        check_status(reader.status)
        return np.array(self.means)


# Sparse rows

def compute_sparse_means(rows, const int64_t[::1] order not None, const int64_t[::1] offsets not None,
                         const double[::1] weights, scheduler):
    """Return the indptr, indices, values and rounding errors of the means of the validated CsrRows `rows`.

    The other parameters are those of `compute_dense_means`. As in Gustavson's sparse matrix product, the accumulator
    is dense, and each group visits only the features that it has.
    """
    cdef const int64_t[::1] indptr = rows.indptr, indices = rows.indices
    cdef const double[::1] values = rows.values
    cdef Py_ssize_t group_count = offsets.shape[0] - 1, feature_count = max(rows.feature_count, 1)
    cdef Py_ssize_t capacity = min(values.shape[0], group_count * feature_count), used_count, group, plane, i, n, k
    result = np.zeros(group_count + 1, np.int64), np.empty(capacity, np.int64), np.empty(capacity), np.empty(capacity)
    cdef int64_t[::1] mean_indptr = result[0], mean_indices = result[1]
    cdef double[::1] means = result[2], errors = result[3]
    cdef double[:, ::1] planes = np.zeros((PLANE_COUNT, feature_count))
    cdef unsigned char[::1] is_used = np.zeros(feature_count, np.uint8)
    cdef double[:, ::1] used_buffer = np.empty((feature_count + 1, sizeof(Neighbor) // sizeof(double)))
    cdef Neighbor[::1] used_features = view_neighbors(<Neighbor*>&used_buffer[0, 0], feature_count + 1)
    cdef const double* row_weights = NULL if weights is None else &weights[0]
    cdef Worker worker = make_worker(<PyObject*>scheduler)
    cdef Accumulator sums
    cdef DoubleDouble mean
    cdef double weight
    cdef int status = 0
    with nogil:
        for group in range(group_count):
            sums, used_count = make_accumulator(&planes[0, 0], feature_count, feature_count), 0
            for i in range(offsets[group], offsets[group + 1]):
                weight = row_weights[order[i]] if row_weights else 1
                add_weight(&sums, weight)
                for n in range(indptr[order[i]], indptr[order[i] + 1]):
                    k = indices[n]
                    used_features[used_count] = Neighbor(k, k)
                    used_count += not is_used[k]
                    is_used[k] = True
                    add_any_value(&sums, k, values[n], weight)
                status = record_progress(&worker, WORK_PER_SPARSE_ENTRY * (indptr[order[i] + 1] - indptr[order[i]]), 0)
                if status:
                    break
            if status:
                break
            sort_neighbors(&used_features[0], used_count)
            for i in range(used_count):
                k, n = used_features[i].index, mean_indptr[group] + i
                mean = compute_any_mean(&sums, k)
                mean_indices[n], means[n], errors[n] = k, mean.high, mean.low
                is_used[k] = False
                for plane in range(<int>PLANE_COUNT if sums.has_special_values else <int>LARGE_SUM):
                    planes[plane, k] = 0
            mean_indptr[group + 1] = mean_indptr[group] + used_count
    check_status(status)
    return result[0], *[array[:mean_indptr[group_count]] for array in result[1:]]
