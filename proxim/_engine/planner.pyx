"""The cost-based planner. No choice that it makes changes a pair's value.

It determines once which options are valid for a problem, asks each registered index for its cost, normalizes the
problem for the cheapest one (int8 packing, transposition, symmetry), and lets that index size the tasks.
"""

cimport cython
from libc.math cimport INFINITY

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.cost_model cimport count_useful_threads, estimate_pair_cost
from proxim._engine.indexes.interface cimport IndexType
from proxim._engine.indexes.partition cimport choose_y_chunk_size, configure_default_tasks
from proxim._engine.indexes.registry cimport INDEXES, INDEX_COUNT, MAX_INDEX_COUNT
from proxim._engine.parallel cimport get_thread_count
from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.sources.sparse cimport can_skip_zeros, is_decomposable
from proxim._engine.types cimport (
    BATCHED_TOP_K, INT8_PACKING, IS_BRUTE_FORCE, IS_PRUNING, MIRRORED, PAIRED, PARALLEL_ON_X, PARALLEL_ON_Y, PREPACKED,
    READS_SPARSE_ROWS, RECTANGLE, SUPPORTS_FARTHEST, SUPPORTS_PER_PAIR, TRANSPOSED, UNPACKED_SUM, covers_all_rows,
    get_length, has_pairs,
)
from proxim._kernels.interface cimport NEEDS_GIL, RAISED, SPARSE, SYMMETRIC, CsrMatrix, RawRows

from collections import namedtuple

from proxim._engine.indexes.registry import list_indexes

cdef enum:
    # Up to these feature counts, sparse rows are converted to dense ones a chunk at a time:
    MAX_DENSIFIED_FEATURES = 64
    MAX_DENSIFIED_MIXED_FEATURES = 1024  # the limit if the other dataset is dense
    MAX_DENSIFIED_SYMBOLS = 4096
    MAX_NARROW_COLUMN_COUNT = 8  # SIMD lanes run over the rows of y, so at most this many rows leave most lanes unused.
    PAIR_OVERHEAD_TERMS = 8
    MIN_TRANSPOSED_TERMS = 16_000  # the minimum number of terms per row of y for TRANSPOSED
    MAX_UNMIRRORED_ROW_COUNT = 4 * ROW_ALIGNMENT
    MIN_NIBBLE_PAIRS_PER_ROW = 16  # the minimum number of pairs per row that repays INT8_PACKING of bits
    FORCED_THREAD_COUNT = 64  # Forced options use as many threads as the scheduler allows, up to this count.

cdef double MIRROR_COPY_NANOSECONDS = 0.6  # A cheaper pair takes less time to compute twice than to copy.

# Called through this type, a function that raises leaves its exception set and returns -1.
ctypedef int (*PlanReporter)(const ExecutionPlan*, const Worker*) noexcept nogil

cdef dict OPTION_FLAGS = {
    "parallel_on_x": PARALLEL_ON_X,
    "parallel_on_y": PARALLEL_ON_Y,
    "transposed": TRANSPOSED,
    "mirrored": MIRRORED,
    "batched_top_k": BATCHED_TOP_K,
    "int8_packing": INT8_PACKING,
    "prepacked": PREPACKED,
    "unpacked_sum": UNPACKED_SUM,
}
OPTION_NAMES = tuple(OPTION_FLAGS)


# Reading and overriding plans from Python

PlanDescription = namedtuple(
    "PlanDescription",
    "index_name is_pruning variants options thread_count task_row_count task_column_count x_chunk_size y_chunk_size "
    "estimated_cost",
    module=__name__,
)


cdef object describe_plan(const ExecutionPlan* plan):
    """Return `plan` as a PlanDescription, in which the index, its variants and the options have their names."""
    cdef const IndexType* index = INDEXES[plan.index_id]
    variants = [name for bit, name in enumerate(index.variant_names.decode().split()) if plan.variants >> bit & 1]
    options = [name for name, flag in OPTION_FLAGS.items() if plan.options & flag]
    return PlanDescription(index.name.decode(), index.traits & IS_PRUNING != 0, tuple(variants), tuple(options),
                           plan.thread_count, plan.task_row_count, plan.task_column_count, plan.x_chunk_size,
                           plan.y_chunk_size, plan.estimated_cost)


cdef int check_names(names, valid_names, str argument) except -1:
    unknown_names = set(names).difference(valid_names)
    if unknown_names:
        raise ValueError(f"{argument} has the unknown names {sorted(unknown_names)}; use {list(valid_names)}")
    return 0


@cython.final
cdef class PlanOverride:
    """Overrides or observes the plans of the jobs of a Scheduler, for tests and benchmarks.

    Parameters
    ----------
    indexes
        Each job uses the first of these indexes that supports it, regardless of cost, and otherwise brute force.
        None leaves the choice to the cost models.
    variants
        The variants that those indexes use where they can.
    options
        Each job uses exactly those of these options that it can, with the smallest tasks. None leaves the choice
        to the cost models.
    on_plan
        It is called with the PlanDescription of each job that runs.
    """

    cdef bint is_index_forced, are_options_forced
    cdef int indexes, options
    cdef int variants[MAX_INDEX_COUNT]
    cdef object on_plan

    def __init__(self, *, indexes=None, variants=(), options=None, on_plan=None):
        variant_names = list_indexes()
        check_names(indexes or (), variant_names, "indexes")
        check_names(variants, sum(variant_names.values(), ()), "variants")
        check_names(options or (), OPTION_FLAGS, "options")
        self.is_index_forced = indexes is not None
        self.are_options_forced = options is not None
        self.options = sum([OPTION_FLAGS[name] for name in set(options or ())])
        self.on_plan = on_plan
        for index_id, (index_name, names) in enumerate(variant_names.items()):
            self.indexes |= (index_name in (indexes or ())) << index_id
            self.variants[index_id] = sum([1 << bit for bit, name in enumerate(names) if name in variants])


cdef int call_on_plan(const ExecutionPlan* plan, const Worker* worker) except -1 with gil:
    (<PlanOverride>worker.plan_override).on_plan(describe_plan(plan))
    return 0


cdef int report_plan(const ExecutionPlan* plan, const Worker* worker) noexcept nogil:
    """Pass `plan` to the `on_plan` callback of the worker's override, if there is one. Return a status."""
    if not worker.plan_override or (<PlanOverride>worker.plan_override).on_plan is None:
        return 0
    return RAISED if (<PlanReporter>call_on_plan)(plan, worker) < 0 else 0


cdef inline bint are_options_forced(const Worker* worker) noexcept nogil:
    return worker.plan_override != NULL and (<PlanOverride>worker.plan_override).are_options_forced


# Valid kernels and execution options of a problem

cdef inline bint has_implicit_nonzeros(const RawRows* rows) noexcept nogil:
    return rows.storage == SPARSE and (<const CsrMatrix*>rows.data).implicit_value != 0


cdef bint uses_sparse_kernels(const Problem* problem) noexcept nogil:
    """Return whether values are computed from the stored entries of sparse rows, instead of from dense chunks.

    This decides the order of summation, so it depends only on the measure, the feature count and the storage.
    """
    cdef int sparse_side_count = (problem.x.rows.storage == SPARSE) + (problem.y.rows.storage == SPARSE)
    if not sparse_side_count or not can_skip_zeros(problem.params):
        return False
    if has_implicit_nonzeros(&problem.x.rows) or has_implicit_nonzeros(&problem.y.rows):
        return False
    if problem.params.symbol_bits:
        return problem.params.feature_count > MAX_DENSIFIED_SYMBOLS and is_decomposable(problem.params)
    if sparse_side_count == 2:
        return problem.params.packed_feature_count > MAX_DENSIFIED_FEATURES
    return problem.params.packed_feature_count > MAX_DENSIFIED_MIXED_FEATURES


cdef bint uses_tile_kernels(const Problem* problem) noexcept nogil:
    """Return whether `problem` has pairs, and dense chunks of its rows can be packed for the tile kernels."""
    return not problem.x.evaluate and not problem.params.is_per_pair and has_pairs(problem)


cdef inline int get_valid_options(Job* job) noexcept nogil:
    """Return the options that give a correct result for `job`. With INT8_PACKING, set `job.int8_params` too."""
    cdef const Problem* problem = &job.problem
    cdef int options = job.reduction.options
    cdef bint is_complete = covers_all_rows(problem)
    if not (is_complete and problem.layout == RECTANGLE and problem.params.traits & SYMMETRIC):
        options &= ~(TRANSPOSED | MIRRORED)
    if problem.x != problem.y:
        options &= ~MIRRORED
    if problem.layout != RECTANGLE:
        options &= ~PARALLEL_ON_Y
    if not uses_tile_kernels(problem):
        return options
    if is_complete and problem.layout != PAIRED:
        options |= PREPACKED
    if problem.x.values or problem.y.values:
        return options
    if F64_KERNELS.make_int8_params(problem.params, &problem.x.rows, &problem.y.rows, &job.int8_params):
        options |= INT8_PACKING
    return options | UNPACKED_SUM


cdef inline bint can_prune(const PlanRequest* request) noexcept nogil:
    if not request.reduction.get_threshold:
        return False
    cdef const Problem* problem = request.problem
    return problem.layout == RECTANGLE and covers_all_rows(problem) and has_pairs(problem)


cdef PlanRequest make_plan_request(const Problem* problem, const Reduction* reduction, int options,
                                   const Worker* worker) noexcept nogil:
    """Return a request for one job, with the subset of `options` that the worker's override allows."""
    cdef PlanRequest request = PlanRequest(problem, reduction, options, False, False, False, 0, False, 0, -1, 0)
    if worker.plan_override:
        request.is_index_forced = (<PlanOverride>worker.plan_override).is_index_forced
    if are_options_forced(worker):
        request.are_options_forced = True
        request.options &= (<PlanOverride>worker.plan_override).options
    return request


# Index selection

cdef inline void set_index_request_fields(PlanRequest* request, int index_id, const Worker* worker) noexcept nogil:
    """Set the fields of `request` that depend on the index to which it is passed."""
    request.is_built = request.is_persistent or request.problem.y.index_id == index_id
    if request.is_index_forced:
        request.forced_variants = (<PlanOverride>worker.plan_override).variants[index_id]


cdef IndexChoice choose_index(PlanRequest* request, int excluded_indexes, const Worker* worker) noexcept nogil:
    """Return the cheapest index that supports `request`, and set the index-specific fields of `request` for it.

    Brute force and the measured index are candidates even if they are in the set `excluded_indexes`.
    """
    cdef int storage_trait = READS_SPARSE_ROWS if uses_sparse_kernels(request.problem) else 0
    cdef int excluded_pruning_indexes = request.problem.y.rejected_indexes, index_id
    cdef bint is_prunable = can_prune(request), is_tiled = uses_tile_kernels(request.problem)
    cdef IndexChoice choice = IndexChoice(-1, INFINITY, 0)
    cdef const IndexType* index
    cdef double cost
    if request.is_index_forced:
        excluded_indexes |= ~(<PlanOverride>worker.plan_override).indexes
        excluded_pruning_indexes = 0
    for index_id in range(INDEX_COUNT):
        index = INDEXES[index_id]
        if index.traits & READS_SPARSE_ROWS != storage_trait:
            continue
        if index.traits & IS_PRUNING and not (is_prunable and (is_tiled or index.traits & SUPPORTS_PER_PAIR)):
            continue
        if index.traits & IS_PRUNING and request.reduction.is_farthest and not index.traits & SUPPORTS_FARTHEST:
            continue
        if index.traits & IS_PRUNING and excluded_pruning_indexes >> index_id & 1:
            continue
        set_index_request_fields(request, index_id, worker)
        if index_id == request.measured_index_id:
            cost = request.measured_cost
        elif (index.traits & IS_BRUTE_FORCE or not excluded_indexes >> index_id & 1) and index.supports(request):
            cost = index.estimate_cost(request)
        else:
            continue
        if cost < INFINITY:
            choice.viable_indexes |= 1 << index_id
        if choice.index_id < 0 or (cost < choice.cost and not request.is_index_forced):
            choice.index_id, choice.cost = index_id, cost
    set_index_request_fields(request, choice.index_id, worker)
    return choice


# Selection of execution options

cdef inline bint should_pack_int8(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    if request.are_options_forced or not problem.params.symbol_bits:
        return True
    return (problem.layout != PAIRED
            and min(get_length(problem.rows), get_length(problem.columns)) >= MIN_NIBBLE_PAIRS_PER_ROW)


cdef inline bint should_transpose(const PlanRequest* request) noexcept nogil:
    if request.are_options_forced or request.reduction.prefers_transposed:
        return True
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.rows), column_count = get_length(problem.columns)
    cdef Py_ssize_t terms_per_pair = (PAIR_OVERHEAD_TERMS + problem.params.packed_feature_count
                                      * problem.params.term_cost)
    return (column_count <= MAX_NARROW_COLUMN_COUNT and row_count > 2 * column_count and row_count
            * terms_per_pair > MIN_TRANSPOSED_TERMS)


cdef inline bint should_mirror(const PlanRequest* request, int index_traits) noexcept nogil:
    """Return whether to offer MIRRORED to an index with `index_traits`, whose `configure` may still clear it."""
    if index_traits & IS_PRUNING and request.reduction.neighbor_count:
        return False  # Pruning needs each query's threshold early, so a query must scan all rows.
    if request.are_options_forced or index_traits & READS_SPARSE_ROWS:
        return True
    if get_length(request.problem.rows) <= MAX_UNMIRRORED_ROW_COUNT:
        return False
    # A search copies only the few pairs that it keeps.
    return request.reduction.get_threshold != NULL or estimate_pair_cost(request.problem) > MIRROR_COPY_NANOSECONDS


cdef inline void normalize_problem(Job* job) noexcept nogil:
    """Decide on INT8_PACKING, TRANSPOSED and MIRRORED, and rewrite `job.problem` for the first two."""
    cdef Problem* problem = &job.problem
    cdef ExecutionPlan* plan = &job.plan
    if plan.options & INT8_PACKING and not should_pack_int8(&job.request):
        plan.options &= ~INT8_PACKING
    if plan.options & INT8_PACKING:
        problem.params = &job.int8_params
    if plan.options & MIRRORED and not should_mirror(&job.request, plan.index_traits):
        plan.options &= ~MIRRORED
    if plan.options & TRANSPOSED and not should_transpose(&job.request):
        plan.options &= ~TRANSPOSED
    if plan.options & TRANSPOSED:
        problem.x, problem.y = problem.y, problem.x
        problem.rows, problem.columns = problem.columns, problem.rows
    if plan.options & (INT8_PACKING | TRANSPOSED):
        plan.estimated_cost = job.index.estimate_cost(&job.request)


cdef int choose_thread_count(const Problem* problem, double cost, Worker* worker) noexcept nogil:
    """Return the number of threads for `cost` nanoseconds of work on `problem`, or -1 with an exception set."""
    if problem.params.traits & NEEDS_GIL:  # A Python function need not be thread-safe.
        return 1
    return get_thread_count(worker, FORCED_THREAD_COUNT if are_options_forced(worker) else count_useful_threads(cost))


cdef IndexChoice start_plan(Job* job, int excluded_indexes, int excluded_options, const Worker* worker) noexcept nogil:
    """Set `job.request`, and return the cheapest index by the cost models."""
    job.request = make_plan_request(&job.problem, job.reduction, get_valid_options(job) & ~excluded_options, worker)
    return choose_index(&job.request, excluded_indexes, worker)


cdef int complete_plan(Job* job, IndexChoice choice, Worker* worker) noexcept nogil:
    """Set the index and the plan of `job` for `choice`, and normalize its problem. Return a status.

    For a problem without pairs, the task and chunk sizes are not set.
    """
    cdef ExecutionPlan* plan = &job.plan
    cdef Problem original = job.problem
    job.index = INDEXES[choice.index_id]
    plan[0] = ExecutionPlan(choice.index_id, job.index.traits, 0, job.request.options & job.index.options, 1,
                            choice.cost, 0, 0, 0, 0)
    if not has_pairs(&original):
        return 0
    normalize_problem(job)
    plan.thread_count = choose_thread_count(&job.problem, plan.estimated_cost, worker)
    if plan.thread_count < 0:
        return RAISED
    if job.index.configure:
        job.index.configure(&job.request, plan)
    else:
        configure_default_tasks(&job.request, plan)
    if plan.options & INT8_PACKING and job.reduction.depends_on_partition:
        plan.y_chunk_size = choose_y_chunk_size(&original)  # The rounding of a sum must not depend on the dtype.
    return 0
