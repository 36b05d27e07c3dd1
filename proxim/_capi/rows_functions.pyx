"""The C functions of a proxim_rows, other than its searches. proxim.h documents them.

Each `cdef api` function is an entry of the table, under its name in proxim.h. It checks its arguments and owns an
arena, so that its implementation function can return early. All statuses are those of proxim.h.
"""

from libc.math cimport NAN, isfinite, isnan
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from proxim._capi.arguments cimport check_block_output, parse_aggregation, reject_argument
from proxim._capi.calls cimport execute_call, get_params, make_selection, round_to_result_type, wrap_doubles
from proxim._capi.handles cimport (
    RowSelection, RowsCall, RowsHandle, bind_selections, copy_rows, create_root_handle, exclude_nearly_empty_rows,
    get_row_count, get_row_index, make_dataset_worker, release_handle, take_rows,
)
from proxim._capi.header cimport (
    PROXIM_BAD_ARGUMENT, PROXIM_NO_MEDOID, PROXIM_NO_MEMORY, PROXIM_OK, proxim_rows, to_public_status,
)
from proxim._engine.parallel cimport Worker
from proxim._engine.reductions.aggregate cimport (
    AggregateReduction, finalize_aggregate, make_aggregate_reduction, make_empty_state, make_single_segment,
    selects_nearest,
)
from proxim._engine.reductions.aggregate_states cimport finalize_all_rows, is_transpose_faster
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.reductions.weighted_sum cimport WeightedSumJob, sum_weighted_pairs
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._engine.support.selection cimport find_min_index
from proxim._engine.types cimport RECTANGLE, Problem, get_length, make_problem
from proxim._kernels.interface cimport AVERAGE, SIMILARITY, SYMMETRIC, AggregateState, Aggregation
from proxim._kernels.views cimport view_aggregate_matrix, view_doubles, view_int64s


# Handles

cdef api proxim_rows* rows_new(object X, object measure) except NULL:
    return <proxim_rows*>create_root_handle(X, measure)


cdef api int rows_from(const proxim_rows* like, int format, const void* X, Py_ssize_t row_count, Py_ssize_t stride,
                       Py_ssize_t feature_count, proxim_rows** result) noexcept nogil:
    return copy_rows(<const RowsHandle*>like, format, X, row_count, stride, feature_count, <RowsHandle**>result)


cdef api int rows_take(const proxim_rows* rows, const int64_t* indices, Py_ssize_t row_count,
                       proxim_rows** result) noexcept nogil:
    return take_rows(make_selection(rows, indices, row_count), <RowsHandle**>result)


cdef api void rows_free(proxim_rows* rows) noexcept nogil:
    release_handle(<RowsHandle*>rows)


cdef api Py_ssize_t rows_count(const proxim_rows* rows) noexcept nogil:
    return get_row_count(<const RowsHandle*>rows)


cdef api Py_ssize_t rows_width(const proxim_rows* rows) noexcept nogil:
    return get_params(rows).feature_count


cdef api int rows_is_similarity(const proxim_rows* rows) noexcept nogil:
    return get_params(rows).traits & SIMILARITY != 0


cdef api int rows_is_symmetric(const proxim_rows* rows) noexcept nogil:
    return get_params(rows).traits & SYMMETRIC != 0


# Matrices and their products

cdef api int rows_block(const proxim_rows* X, const int64_t* x_indices, Py_ssize_t x_count, const proxim_rows* Y,
                        const int64_t* y_indices, Py_ssize_t y_count, double* out,
                        Py_ssize_t out_stride) noexcept nogil:
    if check_block_output(out, x_count, y_count, out_stride):
        return PROXIM_BAD_ARGUMENT
    cdef Arena arena = Arena(NULL, False)
    cdef RowsCall call
    cdef MatrixReduction matrix
    cdef int status = bind_selections(&call, make_selection(X, x_indices, x_count),
                                      make_selection(Y, y_indices, y_count), False, &arena)
    if not status:
        matrix = make_matrix_reduction(&call.problem, wrap_doubles(out, x_count, y_count, out_stride))
        status = execute_call(&call, &matrix.reduction)
    release_arena(&arena)
    return status


cdef api int rows_pair(const proxim_rows* rows, Py_ssize_t i, Py_ssize_t j, double* value) noexcept nogil:
    cdef int64_t x_index = i, y_index = j
    return rows_block(rows, &x_index, 1, rows, &y_index, 1, value, 1)


cdef int sum_pairs(const RowsCall* call, const double* weights, Py_ssize_t vector_count, double* sums,
                   Arena* arena) noexcept nogil:
    cdef Py_ssize_t weight_count = vector_count * get_length(call.problem.columns), i
    cdef WeightedSumJob job = WeightedSumJob(&call.problem, vector_count, weights, False, sums)
    if not weights:
        job.weights = <double*>allocate_bytes(arena, weight_count * sizeof(double))
    if arena.has_failed:
        return PROXIM_NO_MEMORY
    cdef double[::1] weight_view = view_doubles(job.weights, weight_count)
    for i in range(weight_count):
        if not weights:
            weight_view[i] = 1
        elif not isfinite(weight_view[i]):
            return reject_argument("a weight is NaN or infinite; pass finite weights")
    if not vector_count * get_length(call.problem.rows):
        return PROXIM_OK
    cdef Worker worker = make_dataset_worker(call.dataset)
    memset(sums, 0, vector_count * get_length(call.problem.rows) * sizeof(double))
    return to_public_status(sum_weighted_pairs(&job, &worker)) if weight_count else PROXIM_OK


cdef api int rows_sum_pairwise(const proxim_rows* X, const int64_t* x_indices, Py_ssize_t x_count, const proxim_rows* Y,
                               const int64_t* y_indices, Py_ssize_t y_count, const double* weights,
                               Py_ssize_t vector_count, double* sums) noexcept nogil:
    if vector_count < 0:
        return reject_argument("`vector_count` is negative; pass the number of weight vectors")
    if x_count and vector_count and not sums:
        return reject_argument("`sums` is NULL; pass a buffer of vector_count * x_count doubles")
    cdef Arena arena = Arena(NULL, False)
    cdef RowsCall call
    cdef int status = bind_selections(&call, make_selection(X, x_indices, x_count),
                                      make_selection(Y, y_indices, y_count), False, &arena)
    if not status:
        status = sum_pairs(&call, weights, vector_count, sums, &arena)
    release_arena(&arena)
    return status


# Sets

cdef int compute_row_states(const RowsCall* call, Aggregation aggregation, bint excludes_self, AggregateState** result,
                            Arena* arena) noexcept nogil:
    """Point `result` at a new array with the aggregate state of each row of x."""
    cdef Py_ssize_t row_count = get_length(call.problem.rows), i
    result[0] = <AggregateState*>allocate_bytes(arena, row_count * sizeof(AggregateState))
    if not result[0]:
        return PROXIM_NO_MEMORY
    cdef AggregateState[:, ::1] states = view_aggregate_matrix(result[0], row_count, 1, 1)
    for i in range(row_count):
        states[i, 0] = make_empty_state(aggregation)
    cdef AggregateReduction aggregate = make_aggregate_reduction(&call.problem, aggregation, result[0],
                                                                 make_single_segment(), NAN, excludes_self)
    return execute_call(call, &aggregate.reduction)


cdef int compute_row_aggregates(const RowsCall* call, Aggregation aggregation, bint excludes_self, double[::1] values,
                                Arena* arena) noexcept nogil:
    cdef AggregateState* state_data = NULL
    cdef int status = compute_row_states(call, aggregation, excludes_self, &state_data, arena)
    if status:
        return status
    cdef AggregateState[:, ::1] states = view_aggregate_matrix(state_data, values.shape[0], 1, 1)
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        values[i] = finalize_aggregate(aggregation, states[i, 0])
    return PROXIM_OK


cdef inline bint is_nearest_search(RowSelection members, Aggregation aggregation) noexcept nogil:
    return members.handle != NULL and selects_nearest(get_params(members.handle), aggregation)


cdef int compute_point_to_set(RowSelection points, RowSelection members, Aggregation aggregation, double[::1] values,
                              Arena* arena) noexcept nogil:
    cdef bint is_search = is_nearest_search(members, aggregation)
    cdef int status = exclude_nearly_empty_rows(&members, arena) if is_search else PROXIM_OK
    if status:
        return status
    cdef RowsCall call
    status = bind_selections(&call, points, members, is_search, arena)
    if status:
        return status
    status = compute_row_aggregates(&call, aggregation, False, values, arena)
    if status:
        return status
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        values[i] = round_to_result_type(&call, values[i])
    return PROXIM_OK


cdef api int rows_point_to_set(const proxim_rows* X, const int64_t* x_indices, Py_ssize_t x_count, const proxim_rows* C,
                               const int64_t* c_indices, Py_ssize_t c_count, int how, double* values) noexcept nogil:
    if x_count and not values:
        return reject_argument("`values` is NULL; pass a buffer of x_count doubles")
    cdef Aggregation aggregation
    if parse_aggregation(how, &aggregation):
        return PROXIM_BAD_ARGUMENT
    cdef Arena arena = Arena(NULL, False)
    cdef int status = compute_point_to_set(make_selection(X, x_indices, x_count), make_selection(C, c_indices, c_count),
                                           aggregation, view_doubles(values, x_count), &arena)
    release_arena(&arena)
    return status


cdef int compute_set_to_set(RowSelection x, RowSelection y, Aggregation aggregation, double* value,
                            Arena* arena) noexcept nogil:
    cdef bint is_search = is_nearest_search(y, aggregation)
    cdef int status
    if is_search:
        status = exclude_nearly_empty_rows(&x, arena)
        if status:
            return status
        status = exclude_nearly_empty_rows(&y, arena)
        if status:
            return status
    cdef RowsCall call
    status = bind_selections(&call, x, y, is_search, arena)
    if status:
        return status
    cdef Problem* problem = &call.problem
    if problem.params.traits & SYMMETRIC and is_transpose_faster(x.row_count, y.row_count):
        problem[0] = make_problem(problem.params, problem.kernels, problem.y, problem.x, RECTANGLE)
    cdef AggregateState* states = NULL
    status = compute_row_states(&call, aggregation, False, &states, arena)
    if status:
        return status
    value[0] = round_to_result_type(&call, finalize_all_rows(aggregation, states, get_length(problem.rows)))
    return PROXIM_OK


cdef api int rows_set_to_set(const proxim_rows* A, const int64_t* a_indices, Py_ssize_t a_count, const proxim_rows* B,
                             const int64_t* b_indices, Py_ssize_t b_count, int how, double* value) noexcept nogil:
    if not value:
        return reject_argument("`value` is NULL; pass the address of a double")
    cdef Aggregation aggregation
    if parse_aggregation(how, &aggregation):
        return PROXIM_BAD_ARGUMENT
    cdef Arena arena = Arena(NULL, False)
    cdef int status = compute_set_to_set(make_selection(A, a_indices, a_count), make_selection(B, b_indices, b_count),
                                         aggregation, value, &arena)
    release_arena(&arena)
    return status


cdef void mask_less_complete_members(RowSelection members, double[::1] means) noexcept nogil:
    """Set the mean to NaN for each member with more missing values than another whose mean is defined."""
    cdef const int64_t* count_data = members.handle.encoding.completeness.missing_counts
    if not count_data:
        return
    cdef const int64_t[::1] missing_counts = view_int64s(count_data, get_row_count(members.handle))
    cdef int64_t min_missing = INT64_MAX
    cdef Py_ssize_t i
    for i in range(members.row_count):
        if not isnan(means[i]):
            min_missing = min(min_missing, missing_counts[get_row_index(members, i)])
    for i in range(members.row_count):
        if missing_counts[get_row_index(members, i)] > min_missing:
            means[i] = NAN


cdef int find_medoid(RowSelection all_members, int64_t* medoid, Arena* arena) noexcept nogil:
    cdef RowSelection members = all_members
    cdef int status = exclude_nearly_empty_rows(&members, arena)
    if status:
        return status
    if not members.row_count:  # A set that has only nearly empty rows still has a medoid.
        members = all_members
    cdef RowsCall call
    status = bind_selections(&call, members, members, False, arena)
    if status:
        return status
    if members.row_count == 1:
        medoid[0] = get_row_index(members, 0)
        return PROXIM_OK
    cdef double[::1] means = view_doubles(<double*>allocate_bytes(arena, members.row_count * sizeof(double)),
                                          members.row_count)
    if arena.has_failed:
        return PROXIM_NO_MEMORY
    status = compute_row_aggregates(&call, AVERAGE, True, means, arena)
    if status:
        return status
    mask_less_complete_members(members, means)
    cdef Py_ssize_t best_member = find_min_index(means, -1 if call.problem.params.traits & SIMILARITY else 1)
    if best_member < 0:
        return PROXIM_NO_MEDOID
    medoid[0] = get_row_index(members, best_member)
    return PROXIM_OK


cdef api int rows_medoid(const proxim_rows* rows, const int64_t* indices, Py_ssize_t row_count,
                         int64_t* medoid) noexcept nogil:
    if not medoid:
        return reject_argument("`medoid` is NULL; pass the address of an int64_t")
    cdef Arena arena = Arena(NULL, False)
    cdef int status = find_medoid(make_selection(rows, indices, row_count), medoid, &arena)
    release_arena(&arena)
    return status
