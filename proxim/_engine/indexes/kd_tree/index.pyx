"""The IndexType of the k-d tree: its preconditions, its cost model, and a trial search on sampled queries."""

from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int64_t

from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.cost_model cimport (
    estimate_brute_force_cost, estimate_pair_cost, get_neighborhood_size, includes_build_cost,
)
from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.indexes.kd_tree.build cimport KdTree, build_kd_tree, sort_queries
from proxim._engine.indexes.kd_tree.packet_query cimport search_kd_tree_by_packets
from proxim._engine.indexes.kd_tree.query cimport search_kd_tree
from proxim._engine.indexes.partition cimport configure_tree_tasks
from proxim._engine.indexes.queries cimport accumulate_count_weights
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_packed_size
from proxim._engine.support.memory cimport Arena, allocate_bytes
from proxim._engine.types cimport (
    IS_PRUNING, MIRRORED, PARALLEL_ON_X, SUPPORTS_INCOMPLETE_QUERIES, ExecutionPlan, Problem, Task, Workspace,
    get_length,
)
from proxim._kernels.interface cimport FANOUT, NOT_PRUNED, NO_MEMORY, RANKS_BY_DIFFERENCES, RANKS_BY_DISTANCE

cdef enum KdTreeVariant:
    SORTED_QUERIES = 1  # Sort the queries spatially, for cache locality of the visited nodes.
    PACKET_QUERY = 2  # Traverse the tree with one SIMD register of queries at a time.

cdef enum:
    LEAF_SIZE = ROW_ALIGNMENT
    MAX_FEATURE_COUNT = 32  # With more, a metric tree is faster, and needs one copy of the rows instead of two.
    MIN_ROW_COUNT = 2000
    MAX_LOW_FEATURE_COUNT = 4
    MAX_UNSORTED_LOW_DIMENSIONAL_QUERIES = 400  # the limit for up to MAX_LOW_FEATURE_COUNT features
    MAX_UNSORTED_QUERIES = 96
    MAX_PACKET_NEIGHBOR_COUNT = 64  # A packet inserts each candidate by a pass over all k ranks.

cdef double QUERY_NANOSECONDS = 150
cdef double LEAF_NANOSECONDS = 15  # per visited leaf, in addition to its pairs
cdef double LEAF_PAIR_COST_RATIO = 2.4  # to the cost of a pair in a scan; it includes the bounding boxes
cdef double BUILD_NANOSECONDS_PER_ROW = 150
cdef double BUILD_NANOSECONDS_PER_VALUE = 15
# The costs above are those of trees that exceed the cache. A small tree is faster, and always beats a scan.
cdef double MAX_FRACTION_OF_SCAN_COST = 0.9


cdef bint is_supported(const PlanRequest* request) noexcept nogil:
    return request.problem.params.traits & (RANKS_BY_DIFFERENCES | RANKS_BY_DISTANCE) != 0


cdef inline double estimate_leaf_cost(const Problem* problem) noexcept nogil:
    return LEAF_NANOSECONDS + <int>LEAF_SIZE * LEAF_PAIR_COST_RATIO * estimate_pair_cost(problem)


cdef double estimate_cost(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.columns), feature_count = problem.params.packed_feature_count
    if feature_count > MAX_FEATURE_COUNT or row_count < MIN_ROW_COUNT:
        return INFINITY
    # Even on uniform data, a query visits only about 2**feature_count leaves besides those of its neighbors.
    cdef double max_leaf_count = ldexp(1, feature_count) + 2.0 * request.reduction.neighbor_count / <int>LEAF_SIZE
    cdef double leaf_count = min(get_neighborhood_size(request) / <int>LEAF_SIZE, max_leaf_count)
    cdef double cost = get_length(problem.rows) * (QUERY_NANOSECONDS + leaf_count * estimate_leaf_cost(problem))
    if not includes_build_cost(request):
        return min(cost, MAX_FRACTION_OF_SCAN_COST * estimate_brute_force_cost(request))
    return cost + row_count * (BUILD_NANOSECONDS_PER_ROW + feature_count * BUILD_NANOSECONDS_PER_VALUE)


cdef int choose_variants(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef int variants = 0
    cdef Py_ssize_t max_unsorted_queries = MAX_UNSORTED_QUERIES
    if problem.params.packed_feature_count <= MAX_LOW_FEATURE_COUNT:
        max_unsorted_queries = MAX_UNSORTED_LOW_DIMENSIONAL_QUERIES
    if request.is_index_forced:
        variants = request.forced_variants
    elif get_length(problem.rows) > max_unsorted_queries:
        variants = SORTED_QUERIES
        if request.reduction.neighbor_count <= MAX_PACKET_NEIGHBOR_COUNT:
            variants |= PACKET_QUERY
    if not problem.params.traits & RANKS_BY_DISTANCE or request.reduction.can_skip_range:
        variants &= ~PACKET_QUERY
    if request.reduction.neighbor_count and request.reduction.limits.mask:  # A packet ranks masked rows too.
        variants &= ~PACKET_QUERY
    return variants


cdef void configure_plan(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    plan.variants = choose_variants(request)
    configure_tree_tasks(request, plan)


cdef int build_index(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    cdef KdTree* tree = <KdTree*>allocate_bytes(arena, sizeof(KdTree))
    if not tree:
        return NO_MEMORY
    data[0] = tree
    return build_kd_tree(request.problem, tree, arena, worker, thread_count)


cdef int init_tree_workspace(Workspace* workspace, Task* task) noexcept nogil:
    """Initialize `workspace`, with a buffer for a query's nearest point in each of FANOUT bounding boxes."""
    if init_workspace(workspace, task):
        return NO_MEMORY
    workspace.index_scratch = allocate_bytes(&task.arena, get_packed_size(workspace.params, workspace.kernels, FANOUT))
    return 0 if workspace.index_scratch else NO_MEMORY


cdef int run_trial(const PlanRequest* request, const void* data, Task* task, double* cost) noexcept nogil:
    cdef int64_t visited_leaf_count = 0
    cdef Workspace workspace
    if init_tree_workspace(&workspace, task):
        return NO_MEMORY
    # The sampled queries are far apart, so they form no packets.
    cdef int status = search_kd_tree(&workspace, <const KdTree*>data, NULL, &visited_leaf_count)
    cost[0] = (get_length(task.problem.rows) * QUERY_NANOSECONDS + visited_leaf_count
               * estimate_leaf_cost(request.problem))
    return status


cdef int start_job(Job* job, Worker* worker) noexcept nogil:
    """Accumulate the weights of a count, and sort the queries unless one has a coordinate that is not finite."""
    cdef const KdTree* tree = <const KdTree*>job.index_data
    job.index_state = accumulate_count_weights(job.reduction, &tree.leaves.rows, &job.arena)
    if job.arena.has_failed:
        return NO_MEMORY
    if job.problem.x == job.problem.y:
        job.problem.x = &tree.leaves
        return 0
    if not job.plan.variants & SORTED_QUERIES:
        return 0
    cdef int status = sort_queries(&job.problem, &job.x, &job.arena, worker, job.plan.thread_count)
    if not status:
        job.problem.x = &job.x
    return status & ~NOT_PRUNED


cdef int search_task(Job* job, Task* task) noexcept nogil:
    cdef Workspace workspace
    if init_tree_workspace(&workspace, task):
        return NO_MEMORY
    if job.plan.variants & PACKET_QUERY:
        return search_kd_tree_by_packets(&workspace, <const KdTree*>job.index_data, <const int64_t*>job.index_state)
    return search_kd_tree(&workspace, <const KdTree*>job.index_data, <const int64_t*>job.index_state, NULL)


KD_TREE = IndexType(
    name="kd_tree",
    traits=IS_PRUNING | SUPPORTS_INCOMPLETE_QUERIES,
    options=PARALLEL_ON_X | MIRRORED,
    variant_names="sorted_queries packet_query",
    supports=is_supported,
    estimate_cost=estimate_cost,
    configure=configure_plan,
    build=build_index,
    run_trial=run_trial,
    start_job=start_job,
    search=search_task,
)
