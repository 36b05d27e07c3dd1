"""The IndexType of brute force: its cost model and its option selection, for dense and for sparse rows."""

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.brute_force.scan cimport init_workspace, scan_tiles
from proxim._engine.indexes.brute_force.sparse_scan cimport scan_sparse_rows, traverse_sparse_rows
from proxim._engine.indexes.cost_model cimport (
    MAX_CHEAP_COPY_BYTES, MAX_TEMPORARY_BYTES, count_pairs, count_useful_threads, estimate_brute_force_cost,
    estimate_pair_cost, estimate_scan_cost, should_mirror_top_k,
)
from proxim._engine.indexes.interface cimport Job
from proxim._engine.indexes.partition cimport (
    MAX_Y_CHUNK_BYTES, balance_task_sizes, choose_y_chunk_size, configure_default_tasks, count_fitting_rows,
)
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_packed_size
from proxim._engine.sources.sparse cimport SparseRows, load_sparse_rows
from proxim._engine.support.memory cimport Arena, allocate_bytes, ceil_div
from proxim._engine.types cimport (
    BATCHED_TOP_K, INT8_PACKING, IS_BRUTE_FORCE, MAX_BATCHED_NEIGHBOR_COUNT, MIRRORED, PAIRED, PARALLEL_ON_X,
    PARALLEL_ON_Y, PREPACKED, READS_SPARSE_ROWS, TRANSPOSED, UNPACKED_SUM, UPPER_TRIANGLE, Reduction, Task, Workspace,
    get_length,
)
from proxim._kernels.interface cimport (
    BY_TRANSFORM, NO_MEMORY, SKIP, SPARSE, CsrMatrix, MeasureParams, RawRows, get_original_index, is_conditional,
)

from proxim._engine.cpu import read_l2_cache_size

cdef enum:
    # The costs of top-k selection, in units of one vector insertion step:
    BATCHED_COLUMN_COST = 4  # per column and batch, in addition to one step per neighbor
    UNBATCHED_ROW_COST = 90
    UNBATCHED_NEIGHBOR_COST = 40
    # Packing y in advance is profitable from this many chunks of x:
    MIN_PREPACKING_PASSES = 8
    MIN_COSTLY_PREPACKING_PASSES = 2  # the minimum if packing includes a row transform or an imputation
    MASKED_PAIR_COST_FACTOR = 3  # the time of a pair whose missing values are skipped, over that of a complete pair
    SPARSE_Y_CHUNK_SIZE = 56 * ROW_ALIGNMENT  # Every chunk boundary interrupts every posting list.
    SPARSE_SEARCH_Y_CHUNK_SIZE = 21 * ROW_ALIGNMENT  # A search accepts at most 1,024 candidates at a time.

cdef double SPARSE_QUERY_NANOSECONDS = 300
cdef double SPARSE_PAIR_NANOSECONDS = 50
cdef double SPARSE_ENTRY_NANOSECONDS = 10  # per pair and stored entry of its row of y

cdef Py_ssize_t cached_chunk_bytes


def set_l2_cache_size(Py_ssize_t byte_count):
    """Size the chunks of y for an L2 cache of `byte_count` bytes, which also holds x and the results. 0 is unknown."""
    global cached_chunk_bytes
    cached_chunk_bytes = byte_count * 3 // 8 or MAX_Y_CHUNK_BYTES


set_l2_cache_size(read_l2_cache_size())


cdef bint is_always_supported(const PlanRequest* request) noexcept nogil:
    return True


# Planning and scanning of dense rows

cdef double estimate_dense_cost(const PlanRequest* request) noexcept nogil:
    return estimate_brute_force_cost(request)


cdef bint should_batch_top_k(const PlanRequest* request) noexcept nogil:
    """Return whether to use BATCHED_TOP_K, for which all of y must fit in one chunk."""
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t column_count = get_length(problem.columns), neighbor_count = request.reduction.neighbor_count
    if neighbor_count > MAX_BATCHED_NEIGHBOR_COUNT or problem.params.is_per_pair:
        return False
    cdef Py_ssize_t batch_size = min(get_length(problem.rows), F64_KERNELS.lane_count)
    cdef Py_ssize_t batched_cost = column_count * (BATCHED_COLUMN_COST + neighbor_count)
    cdef Py_ssize_t unbatched_cost = batch_size * (UNBATCHED_ROW_COST + UNBATCHED_NEIGHBOR_COST * neighbor_count)
    if batched_cost > unbatched_cost and not request.are_options_forced:
        return False
    return column_count <= choose_y_chunk_size(problem)


cdef bint should_prepack(const PlanRequest* request, const ExecutionPlan* plan) noexcept nogil:
    """Return whether to pack y once, given the chunk sizes of `plan`."""
    cdef const Problem* problem = request.problem
    if problem.y.values:
        return False
    if request.are_options_forced:
        return True
    if get_length(problem.rows) <= plan.x_chunk_size:
        return False
    cdef const MeasureParams* params = problem.params
    cdef Py_ssize_t byte_count = get_packed_size(params, problem.kernels, get_length(problem.columns))
    cdef Py_ssize_t pass_count = ceil_div(get_length(problem.rows), plan.x_chunk_size)
    cdef bint is_costly = params.whitening or is_conditional(params.missing_policy) or params.fallback == BY_TRANSFORM
    if is_costly and problem.y.rows.storage != SPARSE:
        return pass_count >= MIN_COSTLY_PREPACKING_PASSES and byte_count <= MAX_TEMPORARY_BYTES
    return (pass_count >= MIN_PREPACKING_PASSES and byte_count <= MAX_CHEAP_COPY_BYTES
            and get_length(problem.columns) > plan.y_chunk_size)


cdef inline bint can_sum_unpacked(const Problem* problem) noexcept nogil:
    if problem.layout == UPPER_TRIANGLE or problem.x.values or problem.y.values:
        return False
    return problem.kernels.can_sum_unpacked(problem.params, &problem.x.rows, &problem.y.rows, problem.layout == PAIRED)


cdef void configure_triangle_tasks(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Size the tasks of a MIRRORED plan, which has half of the pairs of `request.problem`."""
    cdef Problem triangle = request.problem[0]
    cdef PlanRequest triangle_request = request[0]
    triangle.layout = UPPER_TRIANGLE
    triangle_request.problem = &triangle
    plan.options &= ~(PARALLEL_ON_Y | UNPACKED_SUM)
    plan.estimated_cost = estimate_scan_cost(&triangle)
    if not request.are_options_forced:
        plan.thread_count = min(plan.thread_count, count_useful_threads(plan.estimated_cost))
    configure_default_tasks(&triangle_request, plan)


cdef void fit_y_chunk_to_cache(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Shrink `plan.y_chunk_size` to this processor's cache, if the result cannot depend on how y is divided."""
    cdef const Reduction* reduction = request.reduction
    if not reduction.options & PARALLEL_ON_Y or reduction.depends_on_partition:
        return
    if not plan.options & BATCHED_TOP_K and request.problem.layout != PAIRED:
        plan.y_chunk_size = min(plan.y_chunk_size,
                                count_fitting_rows(request.problem, cached_chunk_bytes, plan.y_chunk_size))


cdef void configure_dense_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    cdef int cost_factor = MASKED_PAIR_COST_FACTOR if request.problem.params.missing_policy == SKIP else 1
    if plan.options & BATCHED_TOP_K:
        plan.options &= ~(PARALLEL_ON_Y | MIRRORED) if should_batch_top_k(request) else ~BATCHED_TOP_K
    if plan.options & MIRRORED and request.reduction.neighbor_count:
        if not should_mirror_top_k(request, cost_factor * estimate_pair_cost(request.problem), plan.thread_count):
            plan.options &= ~MIRRORED
    if plan.options & MIRRORED:
        configure_triangle_tasks(request, plan)
    else:
        configure_default_tasks(request, plan)
    fit_y_chunk_to_cache(request, plan)
    if plan.options & PREPACKED and not should_prepack(request, plan):
        plan.options &= ~PREPACKED
    if plan.options & UNPACKED_SUM and (plan.options & PREPACKED or not can_sum_unpacked(request.problem)):
        plan.options &= ~UNPACKED_SUM


cdef int scan_dense_task(Job* job, Task* task) noexcept nogil:
    cdef Workspace workspace
    if init_workspace(&workspace, task):
        return NO_MEMORY
    return scan_tiles(&workspace)


DENSE_BRUTE_FORCE = IndexType(
    name="brute_force",
    traits=IS_BRUTE_FORCE,
    options=(PARALLEL_ON_X | PARALLEL_ON_Y | TRANSPOSED | MIRRORED | BATCHED_TOP_K | INT8_PACKING | PREPACKED
             | UNPACKED_SUM),
    variant_names="",
    supports=is_always_supported,
    estimate_cost=estimate_dense_cost,
    configure=configure_dense_plan,
    build=NULL,
    run_trial=NULL,
    start_job=NULL,
    search=scan_dense_task,
)


# Planning and scanning of sparse rows

cdef double estimate_sparse_cost(const Problem* problem, double pair_cost) noexcept nogil:
    """Return the nanoseconds for a traversal of sparse rows that takes `pair_cost` per pair."""
    return SPARSE_QUERY_NANOSECONDS * get_length(problem.rows) + pair_cost * count_pairs(problem)


cdef double estimate_sparse_scan_cost(const PlanRequest* request) noexcept nogil:
    return estimate_sparse_cost(request.problem, SPARSE_PAIR_NANOSECONDS)


cdef double compute_mean_entry_count(const RawRows* rows) noexcept nogil:
    """Return the mean number of stored entries of `rows`, which are sparse and not empty."""
    cdef const CsrMatrix* matrix = <const CsrMatrix*>rows.data
    cdef Py_ssize_t entry_count = 0, i, row
    for i in range(rows.row_count):
        row = get_original_index(rows, i)
        entry_count += matrix.indptr[row + 1] - matrix.indptr[row]
    return <double>entry_count / rows.row_count


cdef void configure_sparse_tasks(const PlanRequest* request, ExecutionPlan* plan, double entry_cost) noexcept nogil:
    """Configure a traversal of sparse rows that takes `entry_cost` nanoseconds per pair and stored entry of y."""
    cdef bint is_search = request.reduction.get_threshold != NULL
    cdef double pair_cost
    if not is_search:
        plan.options &= ~MIRRORED
    if plan.options & MIRRORED and request.reduction.neighbor_count:
        pair_cost = entry_cost * compute_mean_entry_count(&request.problem.y.rows)
        if not should_mirror_top_k(request, pair_cost, plan.thread_count):
            plan.options &= ~MIRRORED
    plan.x_chunk_size = ROW_ALIGNMENT
    plan.y_chunk_size = SPARSE_SEARCH_Y_CHUNK_SIZE if is_search else SPARSE_Y_CHUNK_SIZE
    plan.y_chunk_size = min(plan.y_chunk_size, get_length(request.problem.columns))
    balance_task_sizes(request, plan)


cdef void configure_sparse_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    configure_sparse_tasks(request, plan, SPARSE_ENTRY_NANOSECONDS)


cdef int load_reference_rows(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                             int thread_count) noexcept nogil:
    """Set `data` to the SparseRows of the problem's range of y, reusing those of a prepared dataset."""
    cdef const Problem* problem = request.problem
    if problem.y.sparse_rows:
        data[0] = problem.y.sparse_rows
        return 0
    cdef SparseRows* rows = <SparseRows*>allocate_bytes(arena, sizeof(SparseRows))
    if not rows:
        return NO_MEMORY
    data[0] = rows
    return load_sparse_rows(problem.params, &problem.y.rows, problem.columns.start, get_length(problem.columns), rows,
                            arena, worker)


cdef int scan_sparse_task(Job* job, Task* task) noexcept nogil:
    return traverse_sparse_rows(task, <const SparseRows*>job.index_data, scan_sparse_rows)


SPARSE_BRUTE_FORCE = IndexType(
    name="sparse_brute_force",
    traits=IS_BRUTE_FORCE | READS_SPARSE_ROWS,
    options=PARALLEL_ON_X | MIRRORED,
    variant_names="",
    supports=is_always_supported,
    estimate_cost=estimate_sparse_scan_cost,
    configure=configure_sparse_plan,
    build=load_reference_rows,
    run_trial=NULL,
    start_job=NULL,
    search=scan_sparse_task,
)
