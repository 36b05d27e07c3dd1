"""The IndexType of the inverted index: its preconditions and its cost model."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX

from proxim._engine.indexes.brute_force.index cimport configure_sparse_tasks, estimate_sparse_cost
from proxim._engine.indexes.brute_force.sparse_scan cimport traverse_sparse_rows
from proxim._engine.indexes.inner_product_bounds cimport has_inner_product_bound
from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.indexes.inverted_index.build cimport build_inverted_index
from proxim._engine.indexes.inverted_index.query cimport search_inverted_index
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.sources.sparse cimport SparseRows, is_decomposable, load_sparse_rows
from proxim._engine.support.memory cimport Arena, allocate_bytes
from proxim._engine.types cimport (
    MIRRORED, PAIRED, PARALLEL_ON_X, PARALLEL_ON_Y, READS_SPARSE_ROWS, RECTANGLE, ExecutionPlan, Problem, Reduction,
    Task, get_length,
)
from proxim._kernels.interface cimport NO_MEMORY

cdef enum:
    MIN_QUERY_COUNT = 8  # Building the index costs as much as this many brute-force queries.
    MAX_INDEXED_ROWS_PER_COLUMN = 16  # A query updates the sums of all rows of y, even if it needs only a range.
    MATRIX_Y_CHUNK_SIZE = 28 * ROW_ALIGNMENT  # A chunk's sums and a dense column take two thirds of a 32 KB L1 cache.
    MATRIX_X_CHUNK_SIZE = 5 * ROW_ALIGNMENT  # The index is read from main memory once per chunk of x.

cdef double PAIR_NANOSECONDS = 0.5
cdef double ENTRY_NANOSECONDS = 0.07  # per pair and stored entry of its row of y


cdef bint is_supported(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    if problem.y.sparse_rows and not request.is_built:  # y was prepared without this index.
        return False
    return is_decomposable(problem.params) and problem.layout != PAIRED and problem.y.rows.row_count < INT32_MAX


cdef double estimate_cost(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    if get_length(problem.rows) < MIN_QUERY_COUNT and not request.is_built:
        return INFINITY
    if problem.y.rows.row_count > MAX_INDEXED_ROWS_PER_COLUMN * get_length(problem.columns):
        return INFINITY
    return estimate_sparse_cost(problem, PAIR_NANOSECONDS)


cdef void configure_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    if request.reduction.neighbor_count and has_inner_product_bound(request.problem.params):
        plan.options &= ~MIRRORED  # Pruning needs each query's threshold early, so a query must scan all rows.
    configure_sparse_tasks(request, plan, ENTRY_NANOSECONDS)
    cdef const Reduction* reduction = request.reduction
    if reduction.get_threshold or reduction.depends_on_partition or not reduction.options & PARALLEL_ON_Y:
        return  # It is a search, or the result may depend on the chunks.
    plan.y_chunk_size = min(plan.y_chunk_size, <Py_ssize_t>MATRIX_Y_CHUNK_SIZE)
    if request.problem.layout == RECTANGLE:
        plan.x_chunk_size = min(plan.task_row_count, get_length(request.problem.rows), <Py_ssize_t>MATRIX_X_CHUNK_SIZE)


cdef int build_index(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef SparseRows* rows = <SparseRows*>allocate_bytes(arena, sizeof(SparseRows))
    if not rows:
        return NO_MEMORY
    data[0] = rows
    cdef int status = load_sparse_rows(problem.params, &problem.y.rows, 0, problem.y.rows.row_count, rows, arena,
                                       worker)
    if status:
        return status
    cdef bint serves_searches = request.is_persistent or request.reduction.get_threshold != NULL
    return build_inverted_index(problem.params, rows, serves_searches, arena, worker)


cdef int search_task(Job* job, Task* task) noexcept nogil:
    return traverse_sparse_rows(task, <const SparseRows*>job.index_data, search_inverted_index)


INVERTED_INDEX = IndexType(
    name="inverted_index",
    traits=READS_SPARSE_ROWS,
    options=PARALLEL_ON_X | MIRRORED,
    variant_names="",
    supports=is_supported,
    estimate_cost=estimate_cost,
    configure=configure_plan,
    build=build_index,
    run_trial=NULL,
    start_job=NULL,
    search=search_task,
)
