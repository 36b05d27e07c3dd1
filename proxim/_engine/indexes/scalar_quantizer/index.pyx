"""The IndexType of the scalar quantizer: its preconditions, its cost model, and the selection of its variants."""

from libc.math cimport INFINITY, exp, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.cost_model cimport (
    MAX_CHEAP_COPY_BYTES, MAX_TEMPORARY_BYTES, count_pairs, estimate_scan_cost,
)
from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.indexes.partition cimport choose_chunk_sizes, partition_x, partition_y
from proxim._engine.indexes.scalar_quantizer.candidates cimport QueryBlock, ScoredCandidate
from proxim._engine.indexes.scalar_quantizer.pca_filter cimport search_with_pca_filter
from proxim._engine.indexes.scalar_quantizer.query cimport (
    NARROW_CODES, PCA_FILTER, SYMMETRIC_FILTER, filter_symmetrically, finish_symmetric_search, get_candidate_capacity,
    get_symmetric_capacity, measure_refined_count, search_quantized_index,
)
from proxim._engine.indexes.scalar_quantizer.train cimport (
    QuantizedIndex, build_pca_filter, get_code_kernels, quantize_reference, train_quantizer, widen_quantizer,
)
from proxim._engine.parallel cimport Worker, acquire_lock, can_call_python, release_lock
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_input_size
from proxim._engine.support.memory cimport Arena, allocate_bytes, ceil_div, round_up, view_bytes
from proxim._engine.types cimport (
    INT8_PACKING, IS_PRUNING, MIRRORED, PARALLEL_ON_X, PARALLEL_ON_Y, SUPPORTS_WIDENING, ExecutionPlan, Problem, Task,
    Workspace, get_length,
)
from proxim._kernels.interface cimport (
    INNER_PRODUCT, NOT_PRUNED, NO_MEMORY, RAISED, RANKS_BY_DISTANCE, SPARSE, WRAP, MeasureParams, Neighbor,
)

cdef enum:
    MAX_FEATURE_COUNT = 8192  # Sums of this many products of codes are exact in 32 bits, and have small error bounds.
    MIN_ROW_BYTES = 96
    MIN_ROW_COUNT = 4000
    MIN_ROWS_PER_NEIGHBOR = 400
    MIN_QUERY_COUNT = 200  # the minimum number of queries that amortizes quantizing y for a single job
    METADATA_BYTES_PER_ROW = 16
    MAX_CODE_BYTES_PER_INPUT_BYTE = 2  # A code takes one byte, even where the input takes one bit.
    # At or above both counts below, a brute-force scan with INT8_PACKING is faster. Its tiles are as fast as those of
    # the codes, but it packs y in every job and postprocesses every pair.
    MIN_INT8_SCAN_QUERY_COUNT = 16
    MIN_INT8_SCAN_FEATURE_COUNT = 48
    MAX_TASK_ROWS = 5 * ROW_ALIGNMENT  # The queries of a task share one pass over the codes.
    MAX_TASK_CANDIDATES = 1 << 20  # The candidate lists of a task take at most 16 MB.
    MAX_PCA_QUERY_COUNT = 4
    MIN_PCA_FEATURE_COUNT = 64
    MAX_PCA_FEATURE_COUNT = 4096
    MIN_PCA_ROW_COUNT = 10_000
    MIN_PCA_CODE_BYTES = 3_000_000  # Smaller codes stay in the L2 cache, so shorter ones would save little.
    MIN_NARROW_QUERY_COUNT = 16  # Fewer queries do not amortize the corrections of the reference rows.
    MIN_MODELED_NEIGHBOR_COUNT = 8  # the k with which a radius search is modeled
    # Narrow codes, or a symmetric filter, save the time of about one exact value per this many reference rows.
    ROWS_PER_SAVED_REFINEMENT = 200
    MAX_SYMMETRIC_BLOCK_ROWS = 20 * ROW_ALIGNMENT
    SYMMETRIC_BLOCKS_PER_THREAD = 16  # The pairs within a block are computed twice, and a round has half as many tasks.

cdef double SPEEDUP = 3  # the estimated speedup over brute force
cdef double MIN_SCAN_NANOSECONDS = 60_000  # A shorter scan takes less time than setting up the filter.
cdef double PCA_NANOSECONDS_PER_FEATURE = 0.008
cdef double MAX_UNRESOLVED_FRACTION = 0.03  # the limit on the result of estimate_unresolved_fraction

cdef struct QuantizerJobState:
    Py_ssize_t processed_query_count  # The workers' lock guards this counter.
    QueryBlock* blocks  # under SYMMETRIC_FILTER, one per task

# Called through this type, a function that raises leaves its exception set and returns -1.
ctypedef int (*PcaFilterBuilder)(const Problem*, QuantizedIndex*, Arena*, Worker*, int) noexcept nogil


cdef bint is_supported(const PlanRequest* request) noexcept nogil:
    cdef const MeasureParams* params = request.problem.params
    if not F32_KERNELS.has_int8 or not request.reduction.options & PARALLEL_ON_X:
        return False
    return (params.traits & (RANKS_BY_DISTANCE | INNER_PRODUCT) and params.row_transform != WRAP
            and params.packed_feature_count <= MAX_FEATURE_COUNT)


cdef bint should_use_pca_filter(const PlanRequest* request) noexcept nogil:
    if request.is_persistent or not request.is_built:
        return False
    if not (<const QuantizedIndex*>request.problem.y.index_data).quantizer.projected_feature_count:
        return False
    if request.is_index_forced:
        return request.forced_variants & PCA_FILTER != 0
    return get_length(request.problem.rows) <= MAX_PCA_QUERY_COUNT


cdef bint should_use_narrow_codes(const PlanRequest* request) noexcept nogil:
    """Return whether the faster products of narrow codes repay the additional exact values.

    Among normal rows with d features, a query needs about k exp(sqrt(d) / 10) exact values with narrow codes, and
    otherwise k exp(sqrt(d) / 15.5).
    """
    if not get_code_kernels(F32_KERNELS):
        return False
    if request.is_index_forced:
        return request.forced_variants & NARROW_CODES != 0
    cdef double root = sqrt(request.problem.params.packed_feature_count)
    cdef double added_count = (max(request.reduction.neighbor_count, <Py_ssize_t>MIN_MODELED_NEIGHBOR_COUNT)
                               * (exp(root / 10) - exp(root / 15.5)))
    return (get_length(request.problem.rows) >= MIN_NARROW_QUERY_COUNT
            and added_count * <int>ROWS_PER_SAVED_REFINEMENT <= get_length(request.problem.columns))


cdef bint can_filter_symmetrically(const PlanRequest* request) noexcept nogil:
    """Return whether `request` is a top-k search of a set against itself, whose state for all rows fits in memory."""
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t neighbor_count = request.reduction.neighbor_count, row_count = get_length(problem.rows)
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count
    if not (neighbor_count and request.reduction.options & MIRRORED and problem.x == problem.y):
        return False
    if problem.params.traits & INNER_PRODUCT:  # Only the reference rows are centered, so its score is not symmetric.
        return False
    if request.is_index_forced:
        return request.forced_variants & SYMMETRIC_FILTER != 0
    # Two forms of the codes and the candidate lists take four bytes per feature. The rest is proportional to k.
    if 4.0 * row_count * feature_count > max(get_input_size(problem.params, problem.y), <double>MAX_CHEAP_COPY_BYTES):
        return False
    cdef double row_bytes = (2 * feature_count + 4 * neighbor_count * sizeof(Neighbor) + sizeof(ScoredCandidate)
                             * get_symmetric_capacity(neighbor_count, row_count, feature_count))
    return row_count * row_bytes < <double>MAX_TEMPORARY_BYTES


cdef bint is_build_affordable(const PlanRequest* request) noexcept nogil:
    """Return whether the time and the memory to quantize y are acceptable."""
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.columns)
    cdef Py_ssize_t code_bytes = row_count * problem.params.packed_feature_count
    if request.is_persistent:
        return (code_bytes <= MAX_CHEAP_COPY_BYTES or code_bytes <= <int>MAX_CODE_BYTES_PER_INPUT_BYTE
                * get_input_size(problem.params, problem.y))
    return request.is_built or (get_length(problem.rows) >= MIN_QUERY_COUNT and code_bytes + row_count
                                * METADATA_BYTES_PER_ROW < MAX_TEMPORARY_BYTES)


cdef double estimate_cost(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.columns), feature_count = problem.params.packed_feature_count
    if row_count < MIN_ROW_COUNT or row_count < MIN_ROWS_PER_NEIGHBOR * request.reduction.neighbor_count:
        return INFINITY
    if feature_count * problem.kernels.item_size < MIN_ROW_BYTES or problem.y.rows.storage == SPARSE:
        return INFINITY
    if (request.options & INT8_PACKING and get_length(problem.rows) >= MIN_INT8_SCAN_QUERY_COUNT
            and feature_count >= MIN_INT8_SCAN_FEATURE_COUNT):
        return INFINITY
    cdef double scan_cost = estimate_scan_cost(problem)
    if not is_build_affordable(request) or (request.is_built and scan_cost <= MIN_SCAN_NANOSECONDS):
        return INFINITY
    if should_use_pca_filter(request):
        return count_pairs(problem) * feature_count * PCA_NANOSECONDS_PER_FEATURE
    return scan_cost / SPEEDUP


cdef void configure_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Size the tasks so that each has one chunk of x, as both searches require."""
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t task_count = 1, max_task_rows = ROW_ALIGNMENT, candidate_capacity
    choose_chunk_sizes(problem, plan)
    plan.options |= PARALLEL_ON_X
    if should_use_pca_filter(request):
        plan.variants = PCA_FILTER
        plan.options &= ~MIRRORED
    else:
        plan.options &= ~PARALLEL_ON_Y
        candidate_capacity = get_candidate_capacity(request.reduction.neighbor_count, get_length(problem.columns))
        max_task_rows = min(plan.x_chunk_size, <Py_ssize_t>MAX_TASK_ROWS, MAX_TASK_CANDIDATES // candidate_capacity)
        task_count = ceil_div(get_length(problem.rows), max(max_task_rows // ROW_ALIGNMENT, 1) * ROW_ALIGNMENT)
        task_count = round_up(task_count, plan.thread_count)
    partition_y(request, plan)
    partition_x(request, plan, task_count, max_task_rows)
    plan.x_chunk_size = min(plan.task_row_count, get_length(problem.rows))


cdef bint should_build_pca_filter(const PlanRequest* request, const Worker* worker) noexcept nogil:
    if not request.is_persistent:
        return False
    if not can_call_python(worker):  # NumPy computes the principal axes.
        return False
    if request.is_index_forced:
        return request.forced_variants & PCA_FILTER != 0
    cdef Py_ssize_t row_count = get_length(request.problem.columns)
    cdef Py_ssize_t feature_count = request.problem.params.packed_feature_count
    return (MIN_PCA_FEATURE_COUNT <= feature_count <= MAX_PCA_FEATURE_COUNT and row_count >= MIN_PCA_ROW_COUNT
            and row_count >= MIN_PCA_CODE_BYTES // feature_count)


cdef int build_pca_filter_with_gil(const Problem* problem, QuantizedIndex* index, Arena* arena, Worker* worker,
                                   int thread_count) except -1 with gil:
    return build_pca_filter(problem, index, arena, worker, thread_count)


cdef int build_index(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    """Quantize y, unless the codes of a sample leave more than MAX_UNRESOLVED_FRACTION of its pairs unresolved."""
    cdef QuantizedIndex* index = <QuantizedIndex*>allocate_bytes(arena, sizeof(QuantizedIndex))
    if not index:
        return NO_MEMORY
    data[0] = index
    cdef double unresolved_fraction = 0
    cdef int status = train_quantizer(request.problem, index, arena, worker, &unresolved_fraction)
    if status:
        return status
    if not (unresolved_fraction <= MAX_UNRESOLVED_FRACTION or request.is_index_forced):
        return NOT_PRUNED
    index.is_narrow = should_use_narrow_codes(request)
    status = quantize_reference(request.problem, index, arena, worker, thread_count)
    if status:
        return status
    if should_build_pca_filter(request, worker):
        if (<PcaFilterBuilder>build_pca_filter_with_gil)(request.problem, index, arena, worker, thread_count) < 0:
            return RAISED
    return widen_quantizer(request.problem, index, arena)


cdef int start_symmetric_search(Job* job, QuantizerJobState* state, Worker* worker) noexcept nogil:
    """Select SYMMETRIC_FILTER and run that filter, unless a sample of the queries needs too many exact values.

    Its candidate lists are short, so it refines them early, and computes about twice as many surplus values.
    """
    cdef Py_ssize_t row_count = get_length(job.problem.rows)
    cdef double refined_count = 0
    cdef int status = 0 if job.request.is_index_forced else measure_refined_count(job, worker, &refined_count)
    if status or (refined_count - job.reduction.neighbor_count) * <int>ROWS_PER_SAVED_REFINEMENT > row_count:
        return status
    cdef Py_ssize_t block_count = min(SYMMETRIC_BLOCKS_PER_THREAD * job.plan.thread_count,
                                      ceil_div(row_count, MAX_TASK_ROWS))
    job.plan.variants |= SYMMETRIC_FILTER
    job.plan.options |= PARALLEL_ON_X
    job.plan.x_chunk_size = job.plan.y_chunk_size = ROW_ALIGNMENT
    partition_x(&job.request, &job.plan, block_count, MAX_SYMMETRIC_BLOCK_ROWS)
    return filter_symmetrically(job, worker, &state.blocks)


cdef int start_job(Job* job, Worker* worker) noexcept nogil:
    if job.plan.variants & PCA_FILTER:
        return 0
    cdef QuantizerJobState* state = <QuantizerJobState*>allocate_bytes(&job.arena, sizeof(QuantizerJobState))
    job.is_deferred = <uint8_t*>allocate_bytes(&job.arena, job.problem.rows.stop)
    if job.arena.has_failed:
        return NO_MEMORY
    state.processed_query_count = 0
    job.index_state = state
    if (<const QuantizedIndex*>job.index_data).is_narrow and should_use_narrow_codes(&job.request):
        job.plan.variants |= NARROW_CODES
    return start_symmetric_search(job, state, worker) if can_filter_symmetrically(&job.request) else 0


cdef int search_or_defer_queries(Job* job, Workspace* workspace) noexcept nogil:
    """Search for a task's queries, and defer those that keep too many candidates.

    While more than half of the processed queries have been deferred, the task defers its queries without a search.
    """
    cdef QuantizerJobState* state = <QuantizerJobState*>job.index_state
    cdef const QuantizedIndex* index = <const QuantizedIndex*>job.index_data
    cdef const Task* task = workspace.task
    cdef Py_ssize_t query_count = get_length(task.problem.rows), deferred_count = 0, i
    cdef uint8_t[::1] is_deferred = view_bytes(job.is_deferred + task.problem.rows.start, query_count)
    cdef int status = 0
    acquire_lock(task.worker)
    cdef bint is_effective = 2 * job.deferred_count <= state.processed_query_count
    release_lock(task.worker)
    memset(&is_deferred[0], True, query_count)
    if job.plan.variants & SYMMETRIC_FILTER:
        status = finish_symmetric_search(workspace, index,
                                         state.blocks + task.problem.rows.start // job.plan.task_row_count,
                                         &is_deferred[0])
    elif is_effective:
        status = search_quantized_index(workspace, index, &is_deferred[0])
    for i in range(query_count):
        deferred_count += is_deferred[i]
    acquire_lock(task.worker)
    state.processed_query_count += query_count
    job.deferred_count += deferred_count
    release_lock(task.worker)
    return status


cdef int search_task(Job* job, Task* task) noexcept nogil:
    cdef Workspace workspace
    if init_workspace(&workspace, task):
        return NO_MEMORY
    if job.plan.variants & PCA_FILTER:
        return search_with_pca_filter(&workspace, <const QuantizedIndex*>job.index_data)
    return search_or_defer_queries(job, &workspace)


SCALAR_QUANTIZER = IndexType(
    name="scalar_quantizer",
    traits=IS_PRUNING | SUPPORTS_WIDENING,
    options=PARALLEL_ON_X | PARALLEL_ON_Y | MIRRORED,
    variant_names="pca_filter narrow_codes symmetric_filter",
    supports=is_supported,
    estimate_cost=estimate_cost,
    configure=configure_plan,
    build=build_index,
    run_trial=NULL,
    start_job=start_job,
    search=search_task,
)
