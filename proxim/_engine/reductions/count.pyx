"""The range counting reduction: the total weight of the rows within each query's threshold.

Weights are converted to fixed point, so sums are exact in any order, and a tree can count a node from prefix sums. The
rounding errors that are significant for their weights are summed in further passes. A node may contain the query, so
every row first counts itself, and a paired job then subtracts those pairs.
"""

from libc.math cimport fabs, frexp, ldexp, rint
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from proxim._engine.executor cimport check_values, execute_problem
from proxim._engine.indexes.brute_force.scan cimport make_search_reduction
from proxim._engine.parallel cimport acquire_lock, release_lock
from proxim._engine.sources.source cimport Source, get_output_index
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._engine.types cimport (
    MIRRORED, PAIRED, PARALLEL_ON_X, Reduction, Task, Workspace, evaluate_tile, get_count_weight, get_length,
    get_query_threshold, get_tile_values, has_pairs, is_allowed, make_problem, make_reduction, set_search_limits,
)
from proxim._kernels.interface cimport NO_MEMORY, Neighbor
from proxim._kernels.views cimport view_bytes, view_doubles, view_int64s, view_neighbors

cdef enum:
    WEIGHT_BITS = 62  # of the sum of all fixed-point weights

cdef double MAX_WEIGHT_ERROR = 2.0 ** -42  # relative

cdef struct CountReduction:
    Reduction reduction
    int64_t* counts
    Py_ssize_t row_count


cdef inline int64_t[::1] view_counts(const Task* task) noexcept nogil:
    cdef const CountReduction* count = <const CountReduction*>task.reduction
    return view_int64s(count.counts, count.row_count)


cdef inline int64_t[::1] view_task_counts(const Task* task) noexcept nogil:
    return view_int64s(<int64_t*>task.state, get_length(task.problem.rows))


cdef int start_task(Task* task) noexcept nogil:
    task.state = allocate_bytes(&task.arena, get_length(task.problem.rows) * sizeof(int64_t))
    if not task.state:
        return NO_MEMORY
    memset(task.state, 0, get_length(task.problem.rows) * sizeof(int64_t))
    return 0


cdef void add_count(Task* task, Py_ssize_t row, int64_t weight) noexcept nogil:
    cdef int64_t[::1] task_counts = view_task_counts(task)
    task_counts[row - task.problem.rows.start] += weight


cdef inline void add_mirrored_counts(const Task* task, Py_ssize_t row, const Neighbor[::1] candidates) noexcept nogil:
    """Add the weight of `row` to the count of each of its `candidates` but itself."""
    cdef int64_t[::1] counts = view_counts(task)
    cdef int64_t query = get_output_index(&task.problem.x.rows, row), weight = get_count_weight(task.reduction, query)
    cdef Py_ssize_t n
    acquire_lock(task.worker)
    for n in range(candidates.shape[0]):
        counts[candidates[n].index] += weight if candidates[n].index != query else 0
    release_lock(task.worker)


cdef int add_candidates(Task* task, Py_ssize_t row, const Neighbor* candidate_data, int candidate_count) noexcept nogil:
    cdef const Neighbor[::1] candidates = view_neighbors(candidate_data, candidate_count)
    cdef int64_t weight = 0
    cdef int n
    for n in range(candidate_count):
        weight += get_count_weight(task.reduction, candidates[n].index)
    add_count(task, row, weight)
    if candidate_count and task.plan.options & MIRRORED:
        add_mirrored_counts(task, row, candidates)
    return 0


cdef int merge_task(Task* task) noexcept nogil:
    cdef int64_t[::1] counts = view_counts(task), task_counts = view_task_counts(task)
    cdef Py_ssize_t i
    acquire_lock(task.worker)
    for i in range(task_counts.shape[0]):
        counts[get_output_index(&task.problem.x.rows, task.problem.rows.start + i)] += task_counts[i]
    release_lock(task.worker)
    return 0


cdef void subtract_self_pairs(Workspace* workspace) noexcept nogil:
    """Subtract its own weight from the count of each row of a paired tile that is within its own threshold."""
    cdef const Task* task = workspace.task
    cdef const Reduction* reduction = task.reduction
    cdef int64_t[::1] counts = view_counts(task)
    cdef Py_ssize_t row, j
    evaluate_tile(workspace)
    cdef const double[:, ::1] values = get_tile_values(workspace)
    for j in range(values.shape[1]):
        row = workspace.tile.y.start + j
        if reduction.sign * values[0, j] <= get_query_threshold(task, row).value and is_allowed(reduction, row):
            counts[row] -= get_count_weight(reduction, row)


cdef int exclude_self_pairs(const Problem* problem, CountReduction count, Worker* worker) noexcept nogil:
    cdef Reduction search = count.reduction
    cdef Source rows = problem.x[0]
    cdef Problem pairs = make_problem(problem.params, problem.kernels, &rows, &rows, PAIRED)
    rows.index_id = -1
    count.reduction = make_reduction(subtract_self_pairs, PARALLEL_ON_X)
    count.reduction.sign, count.reduction.limits, count.reduction.weights = search.sign, search.limits, search.weights
    return execute_problem(&pairs, &count.reduction, worker)


cdef int add_counts(const CountJob* job, const int64_t* weights, const uint8_t* mask, int exponent, int64_t[::1] counts,
                    Worker* worker) noexcept nogil:
    """Add the sums of `weights` times 2**`exponent` to `job.totals`, and return a status. `counts` is scratch."""
    cdef CountReduction count = CountReduction(
        make_search_reduction(job.problem, get_query_threshold, add_candidates, False), NULL, counts.shape[0])
    count.counts = &counts[0]
    count.reduction.start_task = start_task
    count.reduction.merge_task = merge_task
    count.reduction.add_count = add_count
    count.reduction.weights = weights
    count.reduction.options |= MIRRORED
    set_search_limits(&count.reduction, SearchLimits(job.limits.threshold, job.limits.row_thresholds, mask))
    memset(count.counts, 0, counts.shape[0] * sizeof(int64_t))
    cdef int status = execute_problem(job.problem, &count.reduction, worker)
    if not status and job.excludes_self:
        status = exclude_self_pairs(job.problem, count, worker)
    cdef double[::1] totals = view_doubles(job.totals, counts.shape[0])
    cdef Py_ssize_t i
    for i in range(counts.shape[0]):
        totals[i] += ldexp(counts[i], exponent) if exponent else counts[i]
    return status


cdef int round_to_fixed_point(double[::1] remainders, int64_t[::1] out) noexcept nogil:
    """Move the multiples of a power of two from `remainders` to `out`, and return the exponent of that unit."""
    cdef double total = 0
    cdef Py_ssize_t i
    cdef int exponent = 0
    for i in range(remainders.shape[0]):
        total += fabs(remainders[i])
    frexp(total, &exponent)
    exponent -= WEIGHT_BITS
    for i in range(remainders.shape[0]):
        out[i] = <int64_t>rint(ldexp(remainders[i], -exponent))
        remainders[i] -= ldexp(out[i], exponent)
    return exponent


cdef int add_weighted_counts(const CountJob* job, int64_t[::1] counts, Arena* arena, Worker* worker) noexcept nogil:
    cdef Py_ssize_t row_count = job.problem.y.rows.row_count, pending_count = row_count, i
    cdef const double[::1] weights = view_doubles(job.weights, row_count)
    cdef double[::1] remainders = view_doubles(<double*>allocate_bytes(arena, row_count * sizeof(double)), row_count)
    cdef int64_t[::1] integers = view_int64s(<int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t)), row_count)
    cdef uint8_t[::1] is_pending = view_bytes(<uint8_t*>allocate_bytes(arena, row_count), row_count)
    if arena.has_failed:
        return NO_MEMORY
    cdef const uint8_t* mask = job.limits.mask
    cdef int exponent, status = 0
    for i in range(row_count):
        remainders[i] = weights[i] if not mask or mask[i] else 0
    while pending_count and not status:
        exponent = round_to_fixed_point(remainders, integers)
        status = add_counts(job, &integers[0], mask, exponent, counts, worker)
        mask, pending_count = &is_pending[0], 0
        for i in range(row_count):
            is_pending[i] = fabs(remainders[i]) > MAX_WEIGHT_ERROR * weights[i]
            remainders[i] *= is_pending[i]
            pending_count += is_pending[i]
    return status


cdef int count_neighbors(void* count_job, Worker* worker) noexcept nogil:
    """Run the CountJob `count_job`, and return a status."""
    cdef const CountJob* job = <const CountJob*>count_job
    cdef Py_ssize_t row_count = job.problem.x.rows.row_count
    if row_count:
        memset(job.totals, 0, row_count * sizeof(double))
    if not has_pairs(job.problem):
        return check_values(job.problem, worker)
    cdef Arena arena = Arena(NULL, False)
    cdef int64_t[::1] counts = view_int64s(<int64_t*>allocate_bytes(&arena, row_count * sizeof(int64_t)), row_count)
    cdef int status = NO_MEMORY
    if job.weights and not arena.has_failed:
        status = add_weighted_counts(job, counts, &arena, worker)
    elif not arena.has_failed:
        status = add_counts(job, NULL, job.limits.mask, 0, counts, worker)
    release_arena(&arena)
    return status
