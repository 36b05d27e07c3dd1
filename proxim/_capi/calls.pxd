# Helpers common to the C functions of a proxim_rows.

from libc.stdint cimport int64_t

from proxim._capi.handles cimport RowSelection, RowsCall, RowsHandle, make_dataset_worker
from proxim._capi.header cimport PROXIM_OK, proxim_rows, to_public_status
from proxim._engine.executor cimport execute_problem
from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Matrix
from proxim._engine.types cimport Reduction, has_pairs
from proxim._kernels.interface cimport MeasureParams


cdef inline RowSelection make_selection(const proxim_rows* rows, const int64_t* indices,
                                        Py_ssize_t row_count) noexcept nogil:
    return RowSelection(<const RowsHandle*>rows, indices, row_count)


cdef inline const MeasureParams* get_params(const void* rows) noexcept nogil:
    return (<const RowsHandle*>rows).encoding.prepared.params


cdef inline Matrix wrap_doubles(double* data, Py_ssize_t row_count, Py_ssize_t column_count,
                                Py_ssize_t stride) noexcept nogil:
    return Matrix(<char*>data, row_count, column_count, stride * sizeof(double), sizeof(double), sizeof(double))


cdef inline double round_to_result_type(const RowsCall* call, double value) noexcept nogil:
    return <double><float>value if call.problem.params.has_f32_result else value


cdef inline int execute_call(const RowsCall* call, Reduction* reduction) noexcept nogil:
    if not has_pairs(&call.problem):  # The values were checked when the handles were created.
        return PROXIM_OK
    cdef Worker worker = make_dataset_worker(call.dataset)
    return to_public_status(execute_problem(&call.problem, reduction, &worker))
