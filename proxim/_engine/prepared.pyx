"""The prepared dataset: rows, their packed form and their index, for `Index`, the C API and clustering.

Both derived forms are built lazily under a lock, and are read-only afterwards, so threads can share a dataset.
PreparedRows is the struct, which the C API also creates without the GIL; PreparedDataset owns one for Python.
Functions without the GIL return a status.
"""

cimport cython
from cpython.pythread cimport NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock

from proxim._engine.executor cimport check_values
from proxim._engine.index_selection cimport select_pruning_index
from proxim._engine.indexes.cost_model cimport estimate_packing_cost, is_packed_copy_affordable
from proxim._engine.indexes.interface cimport PlanRequest, SplitProblem
from proxim._engine.indexes.registry cimport ALL_INDEXES, INDEXES
from proxim._engine.parallel cimport check_status, holds_gil
from proxim._engine.planner cimport (
    IndexChoice, choose_index, choose_thread_count, make_plan_request, uses_sparse_kernels, uses_tile_kernels,
)
from proxim._engine.reductions.top_k cimport TopKReduction, make_top_k_reduction
from proxim._engine.sources.source cimport pack_source
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport Matrix, release_arena
from proxim._engine.types cimport (
    IS_BRUTE_FORCE, IS_PRUNING, PREPACKED, READS_SPARSE_ROWS, RECTANGLE, SUPPORTS_WIDENING, Problem, make_problem,
)
from proxim._kernels.interface cimport NO_MEMORY, NO_TRANSFORM, RAISE, RAISED, SPARSE


cdef extern from "pythread.h" nogil:  # Cython's own declarations require the GIL, which these functions do not need.
    PyThread_type_lock PyThread_allocate_lock() noexcept
    void PyThread_free_lock(PyThread_type_lock) noexcept

cdef enum:
    TYPICAL_NEIGHBOR_COUNT = 8  # the k of the search for which a persistent index is chosen


cdef int init_prepared_rows(PreparedRows* rows, const MeasureParams* params, const Kernels* kernels,
                            const Source* source) noexcept nogil:
    """Initialize `rows`, which is zero-filled. Whatever the status, the caller calls `release_prepared_rows`."""
    rows.params = params
    rows.kernels = kernels
    rows.original = source[0]
    rows.lock = PyThread_allocate_lock()
    return 0 if rows.lock else NO_MEMORY


cdef void release_prepared_rows(PreparedRows* rows) noexcept nogil:
    release_arena(&rows.arena)
    if rows.lock:
        PyThread_free_lock(rows.lock)


cdef inline Problem make_self_problem(const PreparedRows* rows) noexcept nogil:
    return make_problem(rows.params, rows.kernels, &rows.original, &rows.original, RECTANGLE)


cdef inline TopKReduction make_typical_search(const Problem* problem) noexcept nogil:
    """Return the reduction for which a persistent index is chosen. It serves only trials, so it has no result."""
    return make_top_k_reduction(problem, Matrix(NULL, 0, TYPICAL_NEIGHBOR_COUNT, 0, 0, sizeof(double)), NULL, True)


cdef inline PlanRequest make_persistent_request(const Problem* problem, const TopKReduction* search,
                                                const Worker* worker) noexcept nogil:
    cdef PlanRequest request = make_plan_request(problem, &search.reduction, PREPACKED, worker)
    request.is_persistent = True
    return request


cdef bint is_index_general(const PreparedRows* rows) noexcept nogil:
    """Return whether `rows.indexed` speeds up every job, as the index of sparse rows does, and not only searches."""
    cdef Problem problem = make_self_problem(rows)
    return uses_sparse_kernels(&problem)


cdef int build_sparse_index(const PlanRequest* request, int index_id, Source* source, Arena* arena,
                            Worker* worker) noexcept nogil:
    """Build the index `index_id`, which reads sparse rows, and attach it to `source` on success."""
    cdef const void* data = NULL
    cdef int status = INDEXES[index_id].build(request, &data, arena, worker, 1)
    if not status:
        source.index_id, source.index_data, source.sparse_rows = index_id, data, data
    return status


cdef bint is_packing_affordable(const PlanRequest* request) noexcept nogil:
    return (uses_tile_kernels(request.problem) and request.options & PREPACKED
            and is_packed_copy_affordable(request.problem))


cdef int build_packed_source(PreparedRows* rows, bint limits_memory, Worker* worker) noexcept nogil:
    cdef Problem problem = make_self_problem(rows)
    cdef TopKReduction search = make_typical_search(&problem)
    cdef PlanRequest request = make_persistent_request(&problem, &search, worker)
    cdef int index_id, thread_count
    rows.packed = rows.original
    if uses_sparse_kernels(&problem):
        index_id = choose_index(&request, ALL_INDEXES, worker).index_id
        return build_sparse_index(&request, index_id, &rows.packed, &rows.arena, worker)
    if (limits_memory or rows.original.rows.storage == SPARSE) and not is_packing_affordable(&request):
        return check_values(&problem, worker)
    thread_count = choose_thread_count(&problem, problem.y.rows.row_count * estimate_packing_cost(rows.params), worker)
    if thread_count < 0:
        return RAISED
    return pack_source(rows.params, rows.kernels, &rows.packed, &rows.arena, worker, thread_count)


cdef int build_packed_source_once(PreparedRows* rows, bint limits_memory, Worker* worker) noexcept nogil:
    if rows.is_packed:
        return 0
    cdef int status = build_packed_source(rows, limits_memory, worker)
    rows.is_packed = not status
    return status


cdef int build_pruning_index(PreparedRows* rows, PlanRequest* request, IndexChoice* choice,
                             Worker* worker) noexcept nogil:
    """Confirm or replace `choice`, which prunes. If the final choice prunes too, attach it to `rows.indexed`."""
    cdef SplitProblem split = SplitProblem(NULL, NULL, NULL)
    cdef Source* complete_rows
    cdef const void* data = NULL
    cdef int status = select_pruning_index(request, choice, &split, &data, &rows.arena, worker)
    if status or not INDEXES[choice.index_id].traits & IS_PRUNING:
        return status
    rows.indexed.index_id, rows.indexed.index_data, rows.indexed.split = choice.index_id, data, split.y
    if split.y:
        complete_rows = <Source*>&split.y.complete
        complete_rows.index_id, complete_rows.index_data = choice.index_id, data
        complete_rows.rejected_indexes = get_rejected_indexes(choice[0])
    return 0


cdef inline int get_rejected_indexes(IndexChoice choice) noexcept nogil:
    """Return the indexes that no job may build. It may build an untried one, if the chosen one is slow for it."""
    return ~(choice.viable_indexes | 1 << choice.index_id)


cdef int build_indexed_source(PreparedRows* rows, Worker* worker) noexcept nogil:
    """Build the cheapest index that accepts the data. For brute force, the result is the packed source."""
    cdef Problem problem = make_self_problem(rows)
    cdef TopKReduction search = make_typical_search(&problem)
    cdef PlanRequest request = make_persistent_request(&problem, &search, worker)
    cdef IndexChoice choice = choose_index(&request, 0, worker)
    cdef int status = 0
    rows.indexed = rows.original
    if INDEXES[choice.index_id].traits & IS_PRUNING:
        status = build_pruning_index(rows, &request, &choice, worker)
    if status:
        return status
    if INDEXES[choice.index_id].traits & IS_BRUTE_FORCE:
        status = build_packed_source_once(rows, True, worker)
        rows.indexed = rows.packed
    elif INDEXES[choice.index_id].traits & READS_SPARSE_ROWS:
        status = build_sparse_index(&request, choice.index_id, &rows.indexed, &rows.arena, worker)
    rows.indexed.rejected_indexes = get_rejected_indexes(choice)
    return status


cdef void wait_for_lock_without_gil(PyThread_type_lock lock) noexcept with gil:
    with nogil:
        PyThread_acquire_lock(lock, WAIT_LOCK)


cdef void acquire_build_lock(PreparedRows* rows) noexcept nogil:
    """Acquire `rows.lock`. A thread that must wait releases the GIL, which the building thread may need."""
    if PyThread_acquire_lock(rows.lock, NOWAIT_LOCK):
        return
    if holds_gil():
        wait_for_lock_without_gil(rows.lock)
    else:
        PyThread_acquire_lock(rows.lock, WAIT_LOCK)


cdef int ensure_packed_source(PreparedRows* rows, bint limits_memory, Worker* worker) noexcept nogil:
    """Check the values and set `rows.packed`, on the first call.

    If `limits_memory` is true or the rows are sparse, that source stays unpacked if `is_packing_affordable` is false.
    """
    acquire_build_lock(rows)
    cdef int status = build_packed_source_once(rows, limits_memory, worker)
    PyThread_release_lock(rows.lock)
    return status


cdef int ensure_indexed_source(PreparedRows* rows, Worker* worker) noexcept nogil:
    """Check the values and set `rows.indexed`, on the first call."""
    cdef int status = 0
    acquire_build_lock(rows)
    if not rows.is_indexed:
        status = build_indexed_source(rows, worker)
        rows.is_indexed = not status
    PyThread_release_lock(rows.lock)
    return status


cdef int call_ensure_packed_source(void* rows, Worker* worker) noexcept nogil:
    return ensure_packed_source(<PreparedRows*>rows, False, worker)


cdef int call_ensure_indexed_source(void* rows, Worker* worker) noexcept nogil:
    return ensure_indexed_source(<PreparedRows*>rows, worker)


@cython.final
cdef class PreparedDataset:
    """Owns the PreparedRows of an EncodedDataset."""

    def __cinit__(self, EncodedDataset dataset not None):
        self.dataset = dataset.with_measure(dataset.compiled_measure, dataset.is_f32)
        check_status(init_prepared_rows(&self.rows, &self.dataset.params, self.dataset.kernels, &self.dataset.source))

    def __dealloc__(self):
        release_prepared_rows(&self.rows)

    def prepare_dataset(self, scheduler, bint is_search):
        """Return the validated dataset for reuse across jobs: indexed if `is_search` is true, and otherwise packed."""
        cdef EncodedDataset result = self.dataset.with_measure(self.dataset.compiled_measure, self.dataset.is_f32)
        if is_search or is_index_general(&self.rows):
            call_with_worker(call_ensure_indexed_source, &self.rows, scheduler, True)
            result.source = self.rows.indexed
        else:
            call_with_worker(call_ensure_packed_source, &self.rows, scheduler, True)
            result.source = self.rows.packed
        result.derived_data_owner = self
        result.cache = {}
        return result


def widen_index(EncodedDataset indexed not None):
    """Return the float32 result `indexed` of `prepare_dataset` for float64 jobs, or None if its index cannot serve."""
    if indexed.source.index_id < 0 or not INDEXES[indexed.source.index_id].traits & SUPPORTS_WIDENING:
        return None
    if indexed.params.row_transform != NO_TRANSFORM or indexed.params.missing_policy != RAISE:
        return None
    cdef EncodedDataset result = indexed.with_measure(indexed.compiled_measure, False)
    result.source = indexed.source
    result.derived_data_owner = indexed.derived_data_owner
    result.cache = {}
    return result
