"""The handles of prepared rows: their reference counting, and the binding of two selections of rows into a problem.

A dataset's encoding depends on the rows that it is compared with: symbols need a common codebook, and float32 is kept
only against float32. datasets.py chooses each encoding, and this module caches it. Unless stated otherwise, a function
that returns an int returns one of the statuses of proxim.h.
"""

cimport cython
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from proxim._capi.arguments cimport reject_argument
from proxim._capi.header cimport (
    PROXIM_BAD_FORMAT, PROXIM_BAD_ROW, PROXIM_BAD_WIDTH, PROXIM_BITS, PROXIM_F64, PROXIM_MISMATCH, PROXIM_NO_MEMORY,
    PROXIM_OK, PROXIM_RAISED, to_public_status, wrap_buffer,
)
from proxim._capi.table cimport api_table
from proxim._engine.parallel cimport check_status
from proxim._engine.prepared cimport (
    ensure_indexed_source, ensure_packed_source, init_prepared_rows, is_index_general, release_prepared_rows,
)
from proxim._engine.sources.completeness cimport assess_completeness
from proxim._engine.sources.source cimport EncodedDataset, make_source
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, release_arena
from proxim._engine.types cimport RECTANGLE, make_problem
from proxim._kernels.interface cimport NO_MEMORY, RawRows, get_original_index
from proxim._kernels.views cimport view_int64s

cdef struct DerivedHandle:  # a handle and its encoding, in one allocation
    RowsHandle handle
    Encoding encoding

# A function that is called through this type leaves its exception set, and returns -1.
ctypedef int (*BindingFunction)(SharedDataset*, SharedDataset*) noexcept nogil

cdef object owner_factory = None
cdef object binding_factory = None


def register_dataset_factories(create_owner, bind_datasets):
    """Set the Python functions that read a dataset, and that encode two datasets for each other."""
    global owner_factory, binding_factory
    owner_factory = create_owner
    binding_factory = bind_datasets


cdef int prepare_encoding(void* arguments, Worker* worker) noexcept nogil:
    """Check and pack the Encoding in `arguments`, and count its missing values. Return one of the engine's statuses."""
    cdef Encoding* encoding = <Encoding*>arguments
    cdef PreparedRows* rows = &encoding.prepared
    cdef int status = ensure_packed_source(rows, True, worker)
    if status:
        return status
    return assess_completeness(rows.params, &rows.original, &encoding.completeness, &rows.arena, worker)


@cython.final
cdef class EncodingOwner:
    """The owner of an Encoding and of the dataset that it reads."""

    cdef Encoding encoding
    cdef EncodedDataset dataset

    def __init__(self, EncodedDataset dataset not None):
        self.dataset = dataset
        check_status(init_prepared_rows(&self.encoding.prepared, &dataset.params, dataset.kernels, &dataset.source))

    def __dealloc__(self):
        release_prepared_rows(&self.encoding.prepared)

    cdef bint is_equivalent(self, EncodedDataset other) noexcept:
        return (self.dataset.compiled_measure is other.compiled_measure and self.dataset.array is other.array
                and self.dataset.is_f32 == other.is_f32)


@cython.final
cdef class DatasetOwner:
    """The owner of a SharedDataset, of its root handle and of its encodings."""

    cdef SharedDataset shared
    cdef RowsHandle root_handle
    cdef Arena arena  # allocates the DatasetBindings
    cdef object problem, plan_override
    cdef list encodings  # the EncodingOwners of this dataset that every handle may use
    cdef list binding_encodings  # the EncodingOwners that only this dataset's bindings use

    def __init__(self, problem, int64_t dataset_id, double max_pair_count):
        self.problem = problem
        self.encodings = []
        self.binding_encodings = []
        self.shared.owner = <PyObject*>self
        self.shared.id = dataset_id
        self.shared.max_pair_count = max_pair_count
        self.shared.excludes_nearly_empty = problem.measure._excludes_nearly_empty
        self.shared.lock = PyThread_allocate_lock()
        if not self.shared.lock:
            check_status(NO_MEMORY)
        self.shared.encoding = self.find_or_add_encoding(problem.y, self.encodings)

    def __dealloc__(self):
        release_arena(&self.arena)
        if self.shared.lock:
            PyThread_free_lock(self.shared.lock)

    cdef Encoding* find_or_add_encoding(self, EncodedDataset dataset, list new_encodings) except NULL:
        """Return the cached encoding that is equivalent to `dataset`, or append a new one to `new_encodings`."""
        cdef EncodingOwner owner
        for owner in self.encodings:
            if owner.is_equivalent(dataset):
                return &owner.encoding
        owner = EncodingOwner(dataset)
        new_encodings.append(owner)
        return &owner.encoding

    def prepare_rows(self, scheduler):
        """Validate and pack the rows of the dataset's own encoding."""
        self.plan_override = scheduler.plan_override
        self.shared.plan_override = NULL if self.plan_override is None else <PyObject*>self.plan_override
        call_with_worker(prepare_encoding, self.shared.encoding, scheduler, True)

    def set_buffer_encodings(self, datasets):
        """Store `datasets[format]`, the dataset as it is encoded against a buffer of that format, unless it is None."""
        cdef EncodedDataset dataset
        cdef int format
        for format, dataset in enumerate(datasets):
            if dataset is not None and not dataset.source.evaluate:
                self.shared.buffer_encodings[format] = self.find_or_add_encoding(dataset, self.encodings)


# Selections

cdef int check_selection(RowSelection selection) noexcept nogil:
    if not selection.handle:
        return reject_argument("a proxim_rows handle is NULL; check the call that made it")
    if selection.row_count < 0:
        return reject_argument("the count of a list is negative; pass its length")
    cdef Py_ssize_t handle_row_count = get_row_count(selection.handle), i
    if not selection.indices:
        return PROXIM_BAD_ROW if selection.row_count > handle_row_count else PROXIM_OK
    cdef const int64_t[::1] indices = view_int64s(selection.indices, selection.row_count)
    cdef bint is_out_of_range = False
    for i in range(selection.row_count):
        is_out_of_range |= (indices[i] < 0) | (indices[i] >= handle_row_count)
    return PROXIM_BAD_ROW if is_out_of_range else PROXIM_OK


cdef int exclude_nearly_empty_rows(RowSelection* selection, Arena* arena) noexcept nogil:
    """Remove from `selection` the rows that are nearly empty relative to all rows of its handle."""
    cdef const RowsHandle* handle = selection.handle
    if not handle or not handle.dataset.excludes_nearly_empty or not handle.encoding.completeness.has_nearly_empty:
        return PROXIM_OK
    cdef int status = check_selection(selection[0])
    if status:
        return status
    cdef int64_t* index_data = <int64_t*>allocate_bytes(arena, selection.row_count * sizeof(int64_t))
    if not index_data:
        return PROXIM_NO_MEMORY
    cdef const Completeness* completeness = &handle.encoding.completeness
    cdef const int64_t[::1] missing_counts = view_int64s(completeness.missing_counts, get_row_count(handle))
    cdef int64_t[::1] indices = view_int64s(index_data, selection.row_count)
    cdef Py_ssize_t i, row_count = 0
    for i in range(selection.row_count):
        indices[row_count] = get_row_index(selection[0], i)
        row_count += missing_counts[indices[row_count]] <= completeness.max_missing
    selection[0] = RowSelection(handle, index_data, row_count)
    return PROXIM_OK


cdef const int64_t* resolve_row_indices(RowSelection selection, Arena* arena) noexcept nogil:
    """Return the index of each selected row in the underlying data, or NULL if the allocation fails."""
    cdef int64_t* index_data = <int64_t*>allocate_bytes(arena, selection.row_count * sizeof(int64_t))
    if not index_data:
        return NULL
    cdef int64_t[::1] indices = view_int64s(index_data, selection.row_count)
    cdef Py_ssize_t i
    for i in range(selection.row_count):
        indices[i] = get_original_index(&selection.handle.encoding.prepared.original.rows, get_row_index(selection, i))
    return index_data


# Creating and releasing handles

cdef RowsHandle* create_root_handle(X, measure) except NULL:
    cdef DatasetOwner owner = owner_factory(X, measure)
    owner.root_handle = RowsHandle(&api_table, &owner.shared, NULL, 1, NO_FORMAT, owner.shared.encoding)
    Py_INCREF(owner)
    return &owner.root_handle


cdef Py_ssize_t add_references(RowsHandle* handle, int increment) noexcept nogil:
    """Add `increment` to the reference count of `handle`, and return the new count."""
    PyThread_acquire_lock(handle.dataset.lock, WAIT_LOCK)
    handle.reference_count += increment
    cdef Py_ssize_t reference_count = handle.reference_count
    PyThread_release_lock(handle.dataset.lock)
    return reference_count


cdef void release_handle(RowsHandle* handle) noexcept nogil:
    cdef RowsHandle* parent = handle.parent
    if add_references(handle, -1):
        return
    if parent:
        release_prepared_rows(&handle.encoding.prepared)
        free(handle)
        release_handle(parent)
    else:
        with gil:
            Py_DECREF(<object>handle.dataset.owner)


cdef RowsHandle* derive_handle(const RowsHandle* like, int format, const PreparedRows* template) noexcept nogil:
    """Return a new handle with the measure and source of `template`, or NULL.

    Its parent is the ancestor of `like` that owns the values, so that chains of references stay short.
    """
    cdef DerivedHandle* derived = <DerivedHandle*>calloc(1, sizeof(DerivedHandle))
    if not derived:
        return NULL
    cdef RowsHandle* parent = <RowsHandle*>like
    while parent.parent and (format != NO_FORMAT or parent.encoding.prepared.original.rows.row_indices):
        parent = parent.parent
    add_references(parent, 1)
    derived.handle = RowsHandle(like.api, like.dataset, parent, 1, like.format if format == NO_FORMAT else format,
                                &derived.encoding)
    if init_prepared_rows(&derived.encoding.prepared, template.params, template.kernels, &template.original):
        release_handle(&derived.handle)
        return NULL
    return &derived.handle


cdef int finalize_handle(RowsHandle* handle, RowsHandle** result) noexcept nogil:
    """Prepare the rows of a derived `handle` and store it in `result`, or release it on failure."""
    cdef Worker worker = make_dataset_worker(handle.dataset)
    cdef int status = NO_MEMORY
    if not handle.encoding.prepared.arena.has_failed:
        status = prepare_encoding(handle.encoding, &worker)
    if status:
        release_handle(handle)
    else:
        result[0] = handle
    return to_public_status(status)


cdef int take_rows(RowSelection selection, RowsHandle** result) noexcept nogil:
    """Store in `result` a new handle that refers to the rows of `selection`."""
    if not result:
        return reject_argument("`taken` is NULL; pass the address of a pointer")
    cdef int status = check_selection(selection)
    if status:
        return status
    cdef RowsHandle* handle = derive_handle(selection.handle, NO_FORMAT, &selection.handle.encoding.prepared)
    if not handle:
        return PROXIM_NO_MEMORY
    cdef PreparedRows* prepared = &handle.encoding.prepared
    prepared.original.rows.row_indices = resolve_row_indices(selection, &prepared.arena)
    prepared.original.rows.row_count = selection.row_count
    return finalize_handle(handle, result)


cdef int copy_rows(const RowsHandle* like, int format, const void* X, Py_ssize_t row_count, Py_ssize_t stride,
                   Py_ssize_t feature_count, RowsHandle** result) noexcept nogil:
    """Store in `result` a new handle that owns a copy of the buffer `X`, and has the measure of `like`."""
    if not like or not result:
        return reject_argument("`like` or `rows` is NULL; pass a handle and the address of a pointer")
    if row_count < 0:
        return reject_argument("`count` is negative; pass the number of rows")
    if row_count and not X:
        return reject_argument("`X` is NULL; pass a buffer of count rows")
    if not PROXIM_F64 <= format <= PROXIM_BITS:
        return reject_argument("`format` is unknown; pass PROXIM_F64, PROXIM_F32 or PROXIM_BITS")
    if not like.dataset.buffer_encodings[format]:
        return PROXIM_BAD_FORMAT
    if feature_count != like.encoding.prepared.params.feature_count:
        return PROXIM_BAD_WIDTH
    cdef RawRows source = wrap_buffer(format, X, row_count, stride)
    cdef Py_ssize_t row_length = ceil_div(feature_count, 8) if format == PROXIM_BITS else feature_count
    cdef Py_ssize_t row_bytes = row_length * source.column_stride, i
    if row_count > INT64_MAX // 2 // row_bytes:
        return PROXIM_NO_MEMORY
    cdef RowsHandle* handle = derive_handle(like, format, &like.dataset.buffer_encodings[format].prepared)
    if not handle:
        return PROXIM_NO_MEMORY
    cdef char* data = <char*>allocate_bytes(&handle.encoding.prepared.arena, row_count * row_bytes)
    if data:
        for i in range(row_count):
            memcpy(data + i * row_bytes, source.data + i * source.row_stride, row_bytes)
    handle.encoding.prepared.original = make_source(wrap_buffer(format, data, row_count, row_length))
    return finalize_handle(handle, result)


# Binding two handles

cdef inline SharedDataset* get_newer_dataset(SharedDataset* queries, SharedDataset* reference) noexcept nogil:
    return queries if queries.id > reference.id else reference


cdef const DatasetBinding* find_binding(SharedDataset* queries, SharedDataset* reference) noexcept nogil:
    cdef SharedDataset* newer = get_newer_dataset(queries, reference)
    PyThread_acquire_lock(newer.lock, WAIT_LOCK)
    cdef const DatasetBinding* binding = newer.bindings
    PyThread_release_lock(newer.lock)
    while binding and (binding.query_id != queries.id or binding.reference_id != reference.id):
        binding = binding.next
    return binding


cdef int add_binding(SharedDataset* queries, SharedDataset* reference) except -1 with gil:
    """Encode the two datasets for each other, and cache the result in the newer one, unless they are incompatible."""
    cdef DatasetOwner query_owner = <DatasetOwner>queries.owner, reference_owner = <DatasetOwner>reference.owner
    cdef DatasetOwner newer = <DatasetOwner>get_newer_dataset(queries, reference).owner
    problem = binding_factory(query_owner.problem, reference_owner.problem)
    if problem is None:
        return 0
    cdef Encoding* x = query_owner.find_or_add_encoding(problem.x, newer.binding_encodings)
    cdef Encoding* y = reference_owner.find_or_add_encoding(problem.y, newer.binding_encodings)
    PyThread_acquire_lock(newer.shared.lock, WAIT_LOCK)
    cdef DatasetBinding* binding = <DatasetBinding*>allocate_bytes(&newer.arena, sizeof(DatasetBinding))
    if binding:
        binding[0] = DatasetBinding(newer.shared.bindings, queries.id, reference.id, x, y)
        newer.shared.bindings = binding
    PyThread_release_lock(newer.shared.lock)
    return check_status(0 if binding else NO_MEMORY)


cdef int choose_encodings(const RowsHandle* x, const RowsHandle* y, Encoding** x_encoding,
                          Encoding** y_encoding) noexcept nogil:
    """Find the encoding of each handle's dataset in which `x` and `y` can be compared."""
    cdef int format = max(x.format, y.format)
    if x.dataset == y.dataset:
        if min(x.format, y.format) not in (NO_FORMAT, format):
            format = PROXIM_F64
        x_encoding[0] = x.dataset.encoding if format == NO_FORMAT else x.dataset.buffer_encodings[format]
        y_encoding[0] = x_encoding[0]
        return PROXIM_OK if x_encoding[0] else PROXIM_MISMATCH
    if format != NO_FORMAT:
        return PROXIM_MISMATCH
    cdef const DatasetBinding* binding = find_binding(x.dataset, y.dataset)
    if not binding:
        if (<BindingFunction>add_binding)(x.dataset, y.dataset) < 0:
            return PROXIM_RAISED
        binding = find_binding(x.dataset, y.dataset)
    if not binding:
        return PROXIM_MISMATCH
    x_encoding[0] = binding.x
    y_encoding[0] = binding.y
    return PROXIM_OK


cdef int resolve_source(RowSelection selection, Encoding* dataset_encoding, bint needs_index, Source* buffer,
                        Arena* arena, const Source** source) noexcept nogil:
    """Point `source` at the rows of `selection` in `dataset_encoding`.

    A selection of all rows uses the encoding's prepared source. Any other gets an unprepared source in `buffer`.
    """
    cdef const RowsHandle* handle = selection.handle
    cdef Encoding* encoding = NULL if handle.parent else dataset_encoding
    if handle.encoding.prepared.params == dataset_encoding.prepared.params:
        encoding = handle.encoding
    cdef Worker worker = make_dataset_worker(handle.dataset)
    if encoding and not selection.indices and selection.row_count == get_row_count(handle):
        if needs_index:
            source[0] = &encoding.prepared.indexed
            return to_public_status(ensure_indexed_source(&encoding.prepared, &worker))
        source[0] = &encoding.prepared.packed
        if encoding == handle.encoding:
            return PROXIM_OK
        return to_public_status(ensure_packed_source(&encoding.prepared, True, &worker))

    cdef const int64_t* row_indices = handle.encoding.prepared.original.rows.row_indices
    if selection.indices:
        row_indices = resolve_row_indices(selection, arena) if row_indices else selection.indices
    buffer[0] = (dataset_encoding if handle.format == NO_FORMAT else handle.encoding).prepared.original
    buffer.rows.row_indices = row_indices
    buffer.rows.row_count = selection.row_count
    source[0] = buffer
    return PROXIM_NO_MEMORY if arena.has_failed else PROXIM_OK


cdef int bind_selections(RowsCall* call, RowSelection x, RowSelection y, bint is_search, Arena* arena) noexcept nogil:
    """Check `x` and `y`, and initialize `call` with their problem, which is valid until `arena` is released."""
    cdef int status = check_selection(x)
    if status:
        return status
    status = check_selection(y)
    if status:
        return status
    cdef Encoding* x_encoding = NULL
    cdef Encoding* y_encoding = NULL
    status = choose_encodings(x.handle, y.handle, &x_encoding, &y_encoding)
    if status:
        return status
    cdef const Source* y_source = NULL
    cdef bint needs_index = is_search or is_index_general(&y.handle.encoding.prepared)
    status = resolve_source(y, y_encoding, needs_index, &call.y, arena, &y_source)
    if status:
        return status
    cdef const Source* x_source = y_source
    if x.handle != y.handle or x.indices != y.indices or x.row_count != y.row_count:
        status = resolve_source(x, x_encoding, False, &call.x, arena, &x_source)
        if status:
            return status
    call.problem = make_problem(y_encoding.prepared.params, y_encoding.prepared.kernels, x_source, y_source, RECTANGLE)
    call.dataset = y.handle.dataset
    return PROXIM_OK
