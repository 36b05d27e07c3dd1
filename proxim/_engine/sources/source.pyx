"""The rows on one side of a problem: views of the caller's array, selections of rows, and packing in advance."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.measure.compiled_measure cimport accepts_feature_count, choose_kernels, set_feature_count
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, release_arena, view_double_matrix, view_int64s
from proxim._engine.parallel cimport check_status, make_worker, record_progress, run_tasks
from proxim._kernels.interface cimport (
    BOOLEAN, FAILED, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, NATIVE, NO_MEMORY, PACKED_BITS, SWAPPED,
    UINT16, UINT32, UINT64, UINT8, UNALIGNED, Storage, get_original_index,
)

import numpy as np

cnp.import_array()

globals()["ROW_ALIGNMENT"] = ROW_ALIGNMENT

ctypedef fused Item:  # Other dtypes are viewed as the unsigned integer of their size.
    double
    float
    uint64_t
    uint32_t
    uint16_t
    uint8_t


cdef int get_storage(cnp.ndarray array) noexcept:
    """Return the Storage of the dtype of `array`, or -1 if the kernels cannot read it."""
    cdef int kind = cnp.PyArray_TYPE(array), item_size = cnp.PyArray_ITEMSIZE(array)
    if kind == cnp.NPY_FLOAT64:
        return FLOAT64
    if kind == cnp.NPY_FLOAT32:
        return FLOAT32
    if cnp.PyTypeNum_ISSIGNED(kind):
        return INT64 if item_size == 8 else INT32 if item_size == 4 else INT16 if item_size == 2 else INT8
    if cnp.PyTypeNum_ISUNSIGNED(kind):
        return UINT64 if item_size == 8 else UINT32 if item_size == 4 else UINT16 if item_size == 2 else UINT8
    return BOOLEAN if kind == cnp.NPY_BOOL else FLOAT16 if kind == cnp.NPY_FLOAT16 else -1


cdef RawRows wrap_typed_rows(const Item[:, :] matrix, Storage storage) noexcept:
    cdef RawRows rows = RawRows(NULL, matrix.shape[0], matrix.strides[0], sizeof(Item), storage, NATIVE, NULL, NULL)
    if matrix.shape[0]:
        rows.data = <const char*>&matrix[0, 0]
    if matrix.shape[1] > 1:
        rows.column_stride = matrix.strides[1]
    return rows


cdef RawRows wrap_rows(cnp.ndarray array, Storage storage) except *:
    """Return the rows of the two-dimensional `array`, which stay valid while the caller holds it."""
    cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(array)
    cdef RawRows rows
    if storage == FLOAT64 and cnp.PyArray_ISBEHAVED_RO(array):
        return wrap_typed_rows[double](array, storage)
    if storage == FLOAT32 and cnp.PyArray_ISBEHAVED_RO(array):
        return wrap_typed_rows[float](array, storage)
    if item_size == 8:
        rows = wrap_typed_rows[uint64_t](array.view(np.uint64), storage)
    elif item_size == 4:
        rows = wrap_typed_rows[uint32_t](array.view(np.uint32), storage)
    elif item_size == 2:
        rows = wrap_typed_rows[uint16_t](array.view(np.uint16), storage)
    else:
        rows = wrap_typed_rows[uint8_t](array.view(np.uint8), storage)
    if not cnp.PyArray_ISBEHAVED_RO(array):
        rows.byte_layout = SWAPPED if cnp.PyArray_ISBYTESWAPPED(array) else UNALIGNED
    return rows


@cython.final
cdef class EncodedDataset:
    """Owns a source: a matrix with `feature_count` features per row, bound to one compiled measure and precision."""

    def __init__(self, CompiledMeasure compiled_measure not None, cnp.ndarray array not None, Py_ssize_t feature_count,
                 bint is_f32=False, bint is_bits=False):
        cdef int storage = PACKED_BITS if is_bits else get_storage(array)
        cdef Py_ssize_t column_count = ceil_div(feature_count, 8) if is_bits else feature_count
        if storage < 0:
            raise ValueError(f"array has dtype {array.dtype}, which the kernels cannot read")
        if array.ndim != 2 or array.shape[1] != column_count:
            raise ValueError(f"array has shape {np.shape(array)}, expected (row_count, {column_count})")
        if not accepts_feature_count(&compiled_measure.params, feature_count):
            raise ValueError(f"feature_count is {feature_count}, but the measure has "
                             f"{compiled_measure.params.feature_count} features")
        self.array = array
        self.is_bits = is_bits
        self.source = make_source(wrap_rows(array, <Storage>storage))
        self.bind_measure(compiled_measure, feature_count, is_f32)

    def __dealloc__(self):
        release_arena(&self.arena)

    cdef EncodedDataset bind_measure(self, CompiledMeasure compiled_measure, Py_ssize_t feature_count, bint is_f32):
        """Set the measure's parameters and kernels for `feature_count` and the precision, and return self."""
        self.compiled_measure = compiled_measure
        self.is_f32 = is_f32
        self.params = compiled_measure.params
        self.params.has_f32_result = is_f32
        set_feature_count(&self.params, feature_count)
        self.kernels = choose_kernels(&self.params, compiled_measure.allows_f32)
        return self

    cpdef EncodedDataset with_measure(self, CompiledMeasure compiled_measure, bint is_f32):
        """Return the same rows bound to `compiled_measure`, without any packed form or index."""
        cdef EncodedDataset result = EncodedDataset.__new__(EncodedDataset)
        result.array = self.array
        result.row_indices = self.row_indices
        result.is_bits = self.is_bits
        result.context_owner = self.context_owner
        result.source = make_source(self.source.rows)
        result.source.evaluate = self.source.evaluate
        result.source.context = self.source.context
        return result.bind_measure(compiled_measure, self.params.feature_count, is_f32)

    def __len__(self):
        return self.source.rows.row_count

    @property
    def feature_count(self):
        return self.params.feature_count

    @property
    def is_per_pair(self):
        return self.params.is_per_pair

    def take(self, rows):
        """Return a dataset of the selected `rows`, numbered from 0. Its `row_indices` index into `array`."""
        cdef EncodedDataset result = self.with_measure(self.compiled_measure, self.is_f32)
        result.row_indices = np.ascontiguousarray(rows if self.row_indices is None else self.row_indices[rows],
                                                  np.int64)
        cdef const int64_t[::1] row_indices = result.row_indices
        result.source.rows.row_count = row_indices.shape[0]
        result.source.rows.row_indices = &row_indices[0] if row_indices.shape[0] else NULL
        return result

    def read_feature_matrix(self, scheduler):
        """Return the features of positive weight as a float64 matrix, imputed if the measure's policy imputes."""
        cdef Worker worker = make_worker(<PyObject*>scheduler)
        cdef int status = 0
        result = np.empty((self.source.rows.row_count, self.params.packed_feature_count))
        cdef double[:, ::1] out = result
        with nogil:
            if out.shape[0]:
                status = read_rows(&self.params, &self.source.rows, &out[0, 0], &worker)
        check_status(status)
        return result


cdef int read_rows(const MeasureParams* params, const RawRows* rows, double* out, Worker* worker) noexcept nogil:
    """Write `rows` to `out` as a C-contiguous matrix of `params.packed_feature_count` columns. Return a status."""
    cdef Py_ssize_t feature_count = params.packed_feature_count, i
    cdef double[:, ::1] matrix = view_double_matrix(out, rows.row_count, feature_count, feature_count)
    cdef const void* row
    cdef int status = 0
    for i in range(rows.row_count):
        row = F64_KERNELS.load_row(params, rows, i, &matrix[i, 0], &status)
        if row != &matrix[i, 0]:
            memcpy(&matrix[i, 0], row, feature_count * sizeof(double))
        status |= record_progress(worker, estimate_packing_work(params), 0)
        if status:
            return status
    return 0


cdef Source select_rows(const Source* source, const int64_t* selection, Py_ssize_t row_count,
                        Arena* arena) noexcept nogil:
    """Return the `row_count` rows of `source` that `selection` lists, unpacked. They keep their output indices.

    A failure sets `arena.has_failed`.
    """
    cdef Source result = make_source(source.rows)
    result.evaluate = source.evaluate
    result.context = source.context
    result.rows.row_count = row_count
    result.rows.row_indices = <int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t))
    result.rows.output_indices = result.rows.row_indices
    if source.rows.row_indices != source.rows.output_indices:
        result.rows.output_indices = <int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t))
    if arena.has_failed:
        return result
    cdef int64_t[::1] selected_rows = view_int64s(selection, row_count)
    cdef int64_t[::1] row_indices = view_int64s(result.rows.row_indices, row_count)
    cdef int64_t[::1] output_indices = view_int64s(result.rows.output_indices, row_count)
    cdef Py_ssize_t i
    for i in range(row_count):
        output_indices[i] = get_output_index(&source.rows, selected_rows[i])
        row_indices[i] = get_original_index(&source.rows, selected_rows[i])
    return result


cdef struct PackingJob:
    const MeasureParams* params
    const Kernels* kernels
    const Source* source
    Py_ssize_t task_row_count


cdef int pack_row_range(const PackingJob* job, Py_ssize_t start, Py_ssize_t stop, void* scratch,
                        Worker* worker) noexcept nogil:
    cdef const Source* source = job.source
    cdef PackedBlock all_rows = PackedBlock(&source.rows, 0, 0, source.values, source.norms, 0), block
    cdef uint8_t[::1] group_flags = view_group_flags(source)
    cdef int flags, status
    while start < stop:
        block = slice_block(job.params, job.kernels, &all_rows, start, min(<Py_ssize_t>ROW_ALIGNMENT, stop - start))
        flags = job.kernels.pack_rows(job.params, &block, scratch, True)
        if flags & FAILED:
            return flags & FAILED
        if source.flags:
            group_flags[start // ROW_ALIGNMENT] = flags
        status = record_progress(worker, ROW_ALIGNMENT * estimate_packing_work(job.params), 0)
        if status:
            return status
        start += ROW_ALIGNMENT
    return 0


cdef int run_packing_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const PackingJob* job = <const PackingJob*>context
    cdef Py_ssize_t start = task_index * job.task_row_count
    cdef Py_ssize_t stop = min(start + job.task_row_count, job.source.rows.row_count)
    cdef Arena arena = Arena(NULL, False)
    cdef void* scratch = allocate_bytes(&arena, get_scratch_size(job.params, job.kernels))
    if not scratch:
        return NO_MEMORY
    cdef int status = pack_row_range(job, start, stop, scratch, worker)
    release_arena(&arena)
    return status


cdef int run_packing_tasks(const MeasureParams* params, const Kernels* kernels, const Source* source, Worker* worker,
                           int thread_count) noexcept nogil:
    cdef Py_ssize_t task_row_count = round_up(source.rows.row_count // thread_count + 1, ROW_ALIGNMENT)
    cdef PackingJob job = PackingJob(params, kernels, source, task_row_count)
    return run_tasks(worker, run_packing_task, &job, ceil_div(source.rows.row_count, task_row_count), thread_count)


cdef int pack_source(const MeasureParams* params, const Kernels* kernels, Source* source, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    """Pack all rows of `source` into memory from `arena`, so that many passes can share them. Return a status."""
    cdef Py_ssize_t row_count = source.rows.row_count
    if source.evaluate:
        return 0
    source.values = <char*>allocate_bytes(arena, get_packed_size(params, kernels, row_count))
    source.norms = <char*>allocate_bytes(arena, (row_count + ROW_ALIGNMENT) * kernels.item_size)
    source.flags = <uint8_t*>allocate_bytes(arena, row_count // ROW_ALIGNMENT + 1)
    if arena.has_failed:
        return NO_MEMORY
    return run_packing_tasks(params, kernels, source, worker, thread_count)


cdef int check_source(const MeasureParams* params, const Kernels* kernels, const Source* source, Worker* worker,
                      int thread_count) noexcept nogil:
    """Check every value of `source` as packing would, without storing anything. Return a status."""
    if source.values or source.evaluate:
        return 0
    cdef MeasureParams checking_params = params[0]
    checking_params.is_per_pair = True  # `pack_rows` then only scans the rows.
    return run_packing_tasks(&checking_params, kernels, source, worker, thread_count)
