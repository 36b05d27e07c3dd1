from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

from proxim._capi.header cimport proxim_api
from proxim._engine.parallel cimport Worker, make_worker
from proxim._engine.prepared cimport PreparedRows
from proxim._engine.sources.completeness cimport Completeness
from proxim._engine.sources.source cimport Source
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem

cdef enum:
    NO_FORMAT = -1  # the rows come from the dataset, not from a buffer

cdef struct Encoding:  # a dataset's prepared rows in one encoding
    PreparedRows prepared
    Completeness completeness  # set only in the encoding that a handle points to

cdef struct DatasetBinding:  # the encodings in which one dataset is the queries and another is the reference
    DatasetBinding* next
    int64_t query_id, reference_id
    Encoding* x
    Encoding* y

cdef struct SharedDataset:  # the state that all handles from one call of proxim_rows_new share
    PyObject* owner  # a DatasetOwner
    PyObject* plan_override  # the plan override of the scheduler that prepared the dataset, or NULL
    PyThread_type_lock lock
    int64_t id  # a sequence number, which increases in order of creation
    double max_pair_count  # the maximum number of pairs in the result of a radius search
    bint excludes_nearly_empty
    Encoding* encoding
    Encoding* buffer_encodings[3]  # the dataset's encoding against a buffer of each format, or NULL if there is none
    # A linked list of the bindings with older datasets only, so that it does not grow for a long-lived dataset.
    DatasetBinding* bindings

cdef struct RowsHandle:  # the definition of the opaque type proxim_rows
    const proxim_api* api  # proxim.h relies on this being the first field.
    SharedDataset* dataset
    RowsHandle* parent  # the handle to which this handle holds a reference, or NULL for the root handle
    Py_ssize_t reference_count  # protected by `dataset.lock`
    int format  # the format of the buffer that the rows were copied from, or NO_FORMAT
    Encoding* encoding  # the encoding of this handle's rows, which are always packed

cdef struct RowSelection:
    const RowsHandle* handle
    const int64_t* indices  # NULL selects the first `row_count` rows.
    Py_ssize_t row_count

cdef struct RowsCall:
    Problem problem
    const SharedDataset* dataset  # the dataset of the reference rows
    Source x, y  # `problem` points here for a selection that has no prepared source.

cdef RowsHandle* create_root_handle(X, measure) except NULL
cdef int take_rows(RowSelection, RowsHandle** result) noexcept nogil
cdef int copy_rows(const RowsHandle* like, int format, const void* X, Py_ssize_t row_count, Py_ssize_t stride,
                   Py_ssize_t feature_count, RowsHandle** result) noexcept nogil
cdef void release_handle(RowsHandle*) noexcept nogil
cdef int exclude_nearly_empty_rows(RowSelection*, Arena*) noexcept nogil
cdef int bind_selections(RowsCall*, RowSelection x, RowSelection y, bint is_search, Arena*) noexcept nogil


cdef inline Worker make_dataset_worker(const SharedDataset* dataset) noexcept nogil:
    """Return a worker that runs on the calling thread only, and has the plan override of `dataset`."""
    cdef Worker worker = make_worker(NULL)
    worker.plan_override = dataset.plan_override
    return worker


cdef inline Py_ssize_t get_row_count(const RowsHandle* handle) noexcept nogil:
    return handle.encoding.prepared.original.rows.row_count if handle else 0


cdef inline int64_t get_row_index(RowSelection selection, Py_ssize_t i) noexcept nogil:
    """Return the index in its handle of row `i` of `selection`."""
    return selection.indices[i] if selection.indices else i


cdef inline RowSelection select_all_rows(const RowsHandle* handle) noexcept nogil:
    return RowSelection(handle, NULL, get_row_count(handle))
