"""The C functions of a proxim_measure, which compute on rows in the caller's memory. proxim.h documents them."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.math cimport NAN
from libc.stdint cimport int64_t

from proxim._capi.arguments cimport check_block_output, parse_aggregation, reject_argument
from proxim._capi.header cimport (
    PROXIM_BAD_ARGUMENT, PROXIM_BAD_WIDTH, PROXIM_BITS, PROXIM_F32, PROXIM_NO_MEMORY, PROXIM_OK, proxim_api,
    proxim_measure, to_public_status, wrap_buffer,
)
from proxim._capi.table cimport api_table
from proxim._engine.executor cimport check_values, execute_problem
from proxim._engine.measure.compiled_measure cimport (
    CompiledMeasure, accepts_feature_count, choose_kernels, set_feature_count,
)
from proxim._engine.measure.single_pair cimport compute_single_pair
from proxim._engine.parallel cimport Worker, make_worker
from proxim._engine.reductions.aggregate cimport (
    AggregateReduction, finalize_aggregate, make_aggregate_reduction, make_empty_state, make_single_segment,
    selects_nearest,
)
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.reductions.top_k cimport TopKReduction, make_top_k_reduction
from proxim._engine.sources.completeness cimport Completeness, assess_completeness
from proxim._engine.sources.source cimport Source, make_source
from proxim._engine.support.memory cimport Arena, Matrix, allocate_bytes, release_arena
from proxim._engine.types cimport RECTANGLE, Problem, Reduction, has_pairs, make_problem
from proxim._kernels.interface cimport (
    SIMILARITY, AggregateState, Aggregation, MeasureParams, RawRows, get_original_index,
)
from proxim._kernels.views cimport view_int64s

cdef struct MeasureHandle:  # the definition of the opaque type proxim_measure
    const proxim_api* api  # proxim.h relies on this being the first field.
    const MeasureParams* number_params
    const MeasureParams* bit_params
    bint allows_f32, excludes_nearly_empty
    PyObject* owner

cdef struct BufferCall:  # a problem on the caller's rows, and the structs to which it points
    MeasureParams params
    Source x, y
    Problem problem

cdef object measure_factory = None


@cython.final
cdef class MeasureOwner:
    """The owner of a proxim_measure and of its compiled measures."""

    cdef MeasureHandle handle
    cdef tuple compiled_measures

    def __init__(self, CompiledMeasure for_numbers not None, CompiledMeasure for_bits not None,
                 bint excludes_nearly_empty):
        self.compiled_measures = for_numbers, for_bits
        self.handle = MeasureHandle(&api_table, &for_numbers.params, &for_bits.params, for_numbers.allows_f32,
                                    excludes_nearly_empty, <PyObject*>self)

    @property
    def address(self):
        return <size_t>&self.handle


def register_measure_factory(factory):
    """Make proxim_measure_new call `factory(measure)`, which returns a MeasureOwner."""
    global measure_factory
    measure_factory = factory


cdef inline const MeasureParams* get_params(const proxim_measure* measure, int format) noexcept nogil:
    cdef const MeasureHandle* handle = <const MeasureHandle*>measure
    return handle.bit_params if format == PROXIM_BITS else handle.number_params


cdef int bind_buffers(BufferCall* call, const proxim_measure* measure, int format, RawRows x, RawRows y,
                      Py_ssize_t feature_count) noexcept nogil:
    """Check the arguments, initialize `call`, and return a status."""
    if not accepts_feature_count(get_params(measure, format), feature_count):
        return PROXIM_BAD_WIDTH
    if x.row_count < 0 or y.row_count < 0:
        return reject_argument("a count is negative; pass the number of rows")
    if (x.row_count and not x.data) or (y.row_count and not y.data):
        return reject_argument("a pointer to rows is NULL; pass a buffer, or a count of 0")
    call.params = get_params(measure, format)[0]
    set_feature_count(&call.params, feature_count)
    call.params.has_f32_result = format == PROXIM_F32
    call.x = make_source(x)
    call.y = make_source(y)
    cdef bint allows_f32 = (<const MeasureHandle*>measure).allows_f32
    call.problem = make_problem(&call.params, choose_kernels(&call.params, allows_f32), &call.x, &call.y, RECTANGLE)
    return PROXIM_OK


cdef int exclude_nearly_empty_rows(BufferCall* call, const proxim_measure* measure, Arena* arena) noexcept nogil:
    """Restrict `call.y` to the rows that are not nearly empty, if `measure` requires that. Return a status."""
    if not (<const MeasureHandle*>measure).excludes_nearly_empty:
        return PROXIM_OK
    cdef Worker worker = make_worker(NULL)
    cdef Completeness completeness
    cdef int status = assess_completeness(&call.params, &call.y, &completeness, arena, &worker)
    if status or not completeness.has_nearly_empty:
        return to_public_status(status)
    status = check_values(&call.problem, &worker)  # The search does not read the excluded rows.
    if status:
        return to_public_status(status)
    cdef int64_t* index_data = <int64_t*>allocate_bytes(arena, call.y.rows.row_count * sizeof(int64_t))
    if not index_data:
        return PROXIM_NO_MEMORY
    cdef int64_t[::1] indices = view_int64s(index_data, call.y.rows.row_count)
    cdef const int64_t[::1] missing_counts = view_int64s(completeness.missing_counts, call.y.rows.row_count)
    cdef Py_ssize_t i, row_count = 0
    for i in range(indices.shape[0]):
        indices[row_count] = i
        row_count += missing_counts[i] <= completeness.max_missing
    call.y.rows.row_indices = index_data
    call.y.rows.row_count = row_count
    call.problem.columns.stop = row_count
    return PROXIM_OK


cdef int execute_call(const BufferCall* call, Reduction* reduction) noexcept nogil:
    if not has_pairs(&call.problem):
        return PROXIM_OK
    cdef Worker worker = make_worker(NULL)
    return to_public_status(execute_problem(&call.problem, reduction, &worker))


cdef int compute_call_aggregate(const BufferCall* call, Aggregation aggregation, double* value) noexcept nogil:
    """Store in `value` the aggregate of the one row of x with the rows of y, and return a status."""
    cdef AggregateState state = make_empty_state(aggregation)
    cdef AggregateReduction aggregate = make_aggregate_reduction(&call.problem, aggregation, &state,
                                                                 make_single_segment(), NAN, False)
    cdef int status = execute_call(call, &aggregate.reduction)
    value[0] = finalize_aggregate(aggregation, state)
    return status


cdef int find_nearest_row(const BufferCall* call, double* value, Py_ssize_t* index) noexcept nogil:
    """Find the row of y that is nearest to the one row of x. Leave `index` unchanged if no pair is defined."""
    cdef int64_t nearest_index = call.y.rows.row_count
    cdef TopKReduction top_k = make_top_k_reduction(
        &call.problem, Matrix(<char*>value, 1, 1, 0, sizeof(double), sizeof(double)), &nearest_index, False)
    cdef int status = execute_call(call, &top_k.reduction)
    if not status and nearest_index < call.y.rows.row_count:
        index[0] = get_original_index(&call.y.rows, nearest_index)
    return status


# The entries of the table, under their names in proxim.h

cdef api proxim_measure* measure_new(object measure) except NULL:
    cdef MeasureOwner owner = measure_factory(measure)
    Py_INCREF(owner)
    return <proxim_measure*>&owner.handle


cdef api void measure_free(proxim_measure* measure) noexcept with gil:
    Py_DECREF(<object>(<MeasureHandle*>measure).owner)


cdef api Py_ssize_t measure_width(const proxim_measure* measure) noexcept nogil:
    return (<const MeasureHandle*>measure).number_params.feature_count


cdef api int measure_is_similarity(const proxim_measure* measure) noexcept nogil:
    return (<const MeasureHandle*>measure).number_params.traits & SIMILARITY != 0


cdef api int pair(const proxim_measure* measure, int format, const void* x, const void* y, Py_ssize_t feature_count,
                  double* value) noexcept nogil:
    cdef const MeasureParams* params = get_params(measure, format)
    if not accepts_feature_count(params, feature_count):
        return PROXIM_BAD_WIDTH
    if not x or not y:
        return reject_argument("`x` or `y` is NULL; pass two rows")
    if not value:
        return reject_argument("`value` is NULL; pass the address of a double")
    cdef RawRows x_row = wrap_buffer(format, x, 1, 0), y_row = wrap_buffer(format, y, 1, 0)
    cdef int status = 0
    value[0] = compute_single_pair(params, &x_row, &y_row, feature_count, &status)
    return to_public_status(status)


cdef api int block(const proxim_measure* measure, int format, const void* X, Py_ssize_t x_count, Py_ssize_t x_stride,
                   const void* Y, Py_ssize_t y_count, Py_ssize_t y_stride, Py_ssize_t feature_count, void* out,
                   Py_ssize_t out_stride) noexcept nogil:
    if check_block_output(out, x_count, y_count, out_stride):
        return PROXIM_BAD_ARGUMENT
    cdef BufferCall call
    cdef int status = bind_buffers(&call, measure, format, wrap_buffer(format, X, x_count, x_stride),
                                   wrap_buffer(format, Y, y_count, y_stride), feature_count)
    if status:
        return status
    cdef int item_size = sizeof(float) if format == PROXIM_F32 else sizeof(double)
    cdef MatrixReduction matrix = make_matrix_reduction(
        &call.problem, Matrix(<char*>out, x_count, y_count, out_stride * item_size, item_size, item_size))
    return execute_call(&call, &matrix.reduction)


cdef api int point_to_set(const proxim_measure* measure, int format, const void* x, const void* C, Py_ssize_t row_count,
                          Py_ssize_t stride, Py_ssize_t feature_count, int how, double* value) noexcept nogil:
    if not value:
        return reject_argument("`value` is NULL; pass the address of a double")
    cdef Aggregation aggregation
    if parse_aggregation(how, &aggregation):
        return PROXIM_BAD_ARGUMENT
    value[0] = NAN
    cdef BufferCall call
    cdef int status = bind_buffers(&call, measure, format, wrap_buffer(format, x, 1, 0),
                                   wrap_buffer(format, C, row_count, stride), feature_count)
    if status:
        return status
    cdef Arena arena = Arena(NULL, False)
    if selects_nearest(&call.params, aggregation):
        status = exclude_nearly_empty_rows(&call, measure, &arena)
    if not status:
        status = compute_call_aggregate(&call, aggregation, value)
    release_arena(&arena)
    return status


cdef api int nearest(const proxim_measure* measure, int format, const void* x, const void* C, Py_ssize_t row_count,
                     Py_ssize_t stride, Py_ssize_t feature_count, double* value, Py_ssize_t* index) noexcept nogil:
    if not value:
        return reject_argument("`value` is NULL; pass the address of a double")
    if not index:
        return reject_argument("`index` is NULL; pass the address of a Py_ssize_t")
    value[0] = NAN
    index[0] = row_count
    cdef BufferCall call
    cdef int status = bind_buffers(&call, measure, format, wrap_buffer(format, x, 1, 0),
                                   wrap_buffer(format, C, row_count, stride), feature_count)
    if status:
        return status
    cdef Arena arena = Arena(NULL, False)
    status = exclude_nearly_empty_rows(&call, measure, &arena)
    if not status:
        status = find_nearest_row(&call, value, index)
    release_arena(&arena)
    return status
