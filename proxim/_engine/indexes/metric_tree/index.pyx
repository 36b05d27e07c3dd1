"""The metric tree as the planner sees it: where it applies, its cost model, and its trial."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.indexes.cost_model cimport (
    MAX_TEMPORARY_BYTES, estimate_packing_cost, estimate_pair_cost, get_leaf_size, get_neighborhood_size,
    includes_build_cost, is_packed_copy_affordable,
)
from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.indexes.metric_tree.build cimport MetricTree, build_metric_tree, sort_queries
from proxim._engine.indexes.metric_tree.query cimport SearchCounts, search_metric_tree
from proxim._engine.indexes.partition cimport configure_tree_tasks
from proxim._engine.indexes.queries cimport accumulate_count_weights
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_packed_size
from proxim._engine.support.memory cimport Arena, allocate_bytes
from proxim._engine.types cimport (
    IS_PRUNING, MIRRORED, PARALLEL_ON_X, SUPPORTS_FARTHEST, SUPPORTS_INCOMPLETE_QUERIES, SUPPORTS_PER_PAIR,
    ExecutionPlan, Problem, Task, get_length,
)
from proxim._kernels.interface cimport NO_MEMORY, RANKS_BY_DISTANCE, RANKS_BY_METRIC

cdef enum MetricTreeVariant:
    SORTED_BLOCKS = 1  # Sort the queries by cell, so that those of a block need the same leaves.

cdef enum:
    MIN_SORTED_QUERY_COUNT = 10 * ROW_ALIGNMENT
    BUILD_PACKING_PASSES = 4

# The cost of a search, for the counts in SearchCounts:
cdef double VISIT_NANOSECONDS = 50
cdef double PIVOT_NANOSECONDS = 3  # in addition to the pair's cost
cdef double LEAF_PAIR_COST_RATIO = 1.6  # to the cost of a pair in a scan
# The counts that are expected before the trial:
cdef double PIVOTS_PER_LEAF_ROW = 1.25  # the pivots on the path to a leaf, per row of that leaf
cdef double LEAF_ROWS_PER_NEIGHBORHOOD_ROW = 1


cdef bint is_supported(const PlanRequest* request) noexcept nogil:
    return request.problem.params.traits & (RANKS_BY_METRIC | RANKS_BY_DISTANCE) != 0


cdef inline double estimate_search_cost(const Problem* problem, double pivot_pair_count, double leaf_pair_count,
                                        double visit_count) noexcept nogil:
    cdef double pair_cost = estimate_pair_cost(problem)
    return (pivot_pair_count * (pair_cost + PIVOT_NANOSECONDS) + leaf_pair_count * LEAF_PAIR_COST_RATIO * pair_cost
            + visit_count * VISIT_NANOSECONDS)


cdef double estimate_cost(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.columns)
    cdef double leaf_size = get_leaf_size(problem.params), path_pivot_count = PIVOTS_PER_LEAF_ROW * leaf_size
    cdef double leaf_pair_count = LEAF_ROWS_PER_NEIGHBORHOOD_ROW * get_neighborhood_size(request)
    cdef double cost = get_length(problem.rows) * estimate_search_cost(problem, 2 * path_pivot_count, leaf_pair_count,
                                                                       2 + leaf_pair_count / leaf_size)
    if not includes_build_cost(request):
        return cost
    if not is_packed_copy_affordable(problem):
        return INFINITY
    if not request.is_persistent and get_packed_size(problem.params, problem.kernels, row_count) > MAX_TEMPORARY_BYTES:
        return INFINITY
    return cost + row_count * (estimate_search_cost(problem, path_pivot_count, 0, 1) + <int>BUILD_PACKING_PASSES
                               * estimate_packing_cost(problem.params))


cdef void configure_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    if request.is_index_forced:
        plan.variants = request.forced_variants
    elif get_length(request.problem.rows) >= MIN_SORTED_QUERY_COUNT and not request.problem.params.is_per_pair:
        plan.variants = SORTED_BLOCKS
    configure_tree_tasks(request, plan)
    plan.x_chunk_size = min(get_length(request.problem.rows), <Py_ssize_t>ROW_ALIGNMENT)


cdef int build_index(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    cdef MetricTree* tree = <MetricTree*>allocate_bytes(arena, sizeof(MetricTree))
    if not tree:
        return NO_MEMORY
    data[0] = tree
    return build_metric_tree(request.problem, tree, arena, worker, thread_count)


cdef int run_trial(const PlanRequest* request, const void* data, Task* task, double* cost) noexcept nogil:
    cdef SearchCounts counts = SearchCounts(0, 0, 0)
    cdef int status = search_metric_tree(task, <const MetricTree*>data, NULL, &counts)
    cost[0] = estimate_search_cost(request.problem, counts.pivot_pair_count, counts.leaf_pair_count, counts.visit_count)
    return status


cdef int start_job(Job* job, Worker* worker) noexcept nogil:
    """Accumulate the weights of a count, and put the queries in the order of their cells."""
    cdef const MetricTree* tree = <const MetricTree*>job.index_data
    job.index_state = accumulate_count_weights(job.reduction, &tree.rows.rows, &job.arena)
    if job.arena.has_failed:
        return NO_MEMORY
    if job.problem.x == job.problem.y:
        job.problem.x = &tree.rows
        return 0
    if not job.plan.variants & SORTED_BLOCKS:
        return 0
    cdef int status = sort_queries(&job.problem, tree, &job.x, &job.arena, worker, job.plan.thread_count)
    job.problem.x = &job.x
    return status


cdef int search_task(Job* job, Task* task) noexcept nogil:
    cdef SearchCounts counts
    return search_metric_tree(task, <const MetricTree*>job.index_data, <const int64_t*>job.index_state, &counts)


METRIC_TREE = IndexType(
    name="metric_tree",
    traits=IS_PRUNING | SUPPORTS_PER_PAIR | SUPPORTS_FARTHEST | SUPPORTS_INCOMPLETE_QUERIES,
    options=PARALLEL_ON_X | MIRRORED,
    variant_names="sorted_blocks",
    supports=is_supported,
    estimate_cost=estimate_cost,
    configure=configure_plan,
    build=build_index,
    run_trial=run_trial,
    start_job=start_job,
    search=search_task,
)
