"""Selects a pruning index by measurement, since its cost depends on the structure of the data.

The cheapest index by its cost model is made more certain step by step, until it is measured or has lost its rank:

1. A sample of y gives the neighborhood size, which the cost models of the trees use; see indexes/neighborhood.pyx.
2. The index is built, and may reject the data.
3. A trial on a sample of the queries counts the work of its search, and replaces its estimate.

So data without structure pays only for step 1, and a second tree is built only if it promises to repay that.
Functions that return an int return a status.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.incomplete_rows cimport split_problem
from proxim._engine.indexes.interface cimport IndexType
from proxim._engine.indexes.neighborhood cimport measure_neighborhood_size
from proxim._engine.indexes.partition cimport choose_chunk_sizes
from proxim._engine.indexes.pivot_scan cimport get_sample_index
from proxim._engine.indexes.registry cimport ALL_INDEXES, INDEXES
from proxim._engine.planner cimport choose_index, choose_thread_count
from proxim._engine.sources.source cimport Source, select_rows
from proxim._engine.support.memory cimport merge_arenas, release_arena
from proxim._engine.types cimport IS_PRUNING, ExecutionPlan, Problem, Range, Reduction, Task, get_length, make_task
from proxim._kernels.interface cimport NOT_PRUNED, NO_MEMORY, RAISED, SKIP

cdef enum:
    TRIAL_QUERY_COUNT = 24
    MAX_QUERIES_WITHOUT_TRIAL = 4 * TRIAL_QUERY_COUNT

cdef struct BuiltIndex:
    const void* data
    Arena arena  # It is empty for the index of a prepared dataset.
    double cost  # of the search


cdef int search_sample(const PlanRequest* request, const IndexType* index, const void* data, Task* task,
                       double* cost) noexcept nogil:
    """Run the trial of `index` on TRIAL_QUERY_COUNT queries, in a `task` that is never merged."""
    cdef int64_t row_indices[TRIAL_QUERY_COUNT]
    cdef Py_ssize_t i
    for i in range(TRIAL_QUERY_COUNT):
        row_indices[i] = get_sample_index(i, TRIAL_QUERY_COUNT, request.problem.x.rows.row_count)
    cdef Source sample = select_rows(request.problem.x, row_indices, TRIAL_QUERY_COUNT, &task.arena)
    if task.arena.has_failed:
        return NO_MEMORY
    task.is_trial = True
    task.problem.x = &sample
    task.problem.rows = Range(0, TRIAL_QUERY_COUNT)
    cdef int status = task.reduction.start_task(task) if task.reduction.start_task else 0
    if status:
        return status
    return index.run_trial(request, data, task, cost)


cdef int measure_search_cost(const PlanRequest* request, int index_id, BuiltIndex* built,
                             Worker* worker) noexcept nogil:
    """Set `built.cost` to the cost of all queries, extrapolated from a trial."""
    cdef ExecutionPlan plan = ExecutionPlan(index_id, INDEXES[index_id].traits, 0, 0, 1, 0, 0, 0, 0, 0)
    cdef int64_t previous_pair_count = worker.pair_count
    choose_chunk_sizes(request.problem, &plan)
    plan.x_chunk_size = TRIAL_QUERY_COUNT
    cdef Task task = make_task(request.problem, &plan, <Reduction*>request.reduction, worker)
    cdef int status = search_sample(request, INDEXES[index_id], built.data, &task, &built.cost)
    release_arena(&task.arena)
    worker.pair_count = min(worker.pair_count, previous_pair_count)  # The trial does not count as progress.
    built.cost *= <double>get_length(request.problem.rows) / <int>TRIAL_QUERY_COUNT
    return status


cdef int build_and_measure_index(const PlanRequest* request, IndexChoice choice, BuiltIndex* built,
                                 Worker* worker) noexcept nogil:
    """Set `built` for `choice`, or return NOT_PRUNED. Whatever the status, the caller releases `built.arena`."""
    cdef const IndexType* index = INDEXES[choice.index_id]
    cdef int thread_count, status
    built[0] = BuiltIndex(request.problem.y.index_data, Arena(NULL, False), choice.cost)
    if request.problem.y.index_id != choice.index_id and index.build:
        thread_count = choose_thread_count(request.problem, choice.cost, worker)
        if thread_count < 0:
            return RAISED
        status = index.build(request, &built.data, &built.arena, worker, thread_count)
        if status:
            return status
    if not index.run_trial or request.is_index_forced or get_length(request.problem.rows) <= MAX_QUERIES_WITHOUT_TRIAL:
        return 0
    return measure_search_cost(request, choice.index_id, built, worker)


cdef bint depends_on_neighborhood_size(const PlanRequest* request, int index_id, int excluded_indexes,
                                       const Worker* worker) noexcept nogil:
    """Return whether the neighborhood size is unknown, and its worst case would displace the index `index_id`."""
    if request.neighborhood_size or request.is_index_forced or request.problem.y.index_id == index_id:
        return False
    cdef PlanRequest worst_case = request[0]
    worst_case.neighborhood_size = get_length(request.problem.columns)
    return choose_index(&worst_case, excluded_indexes, worker).index_id != index_id


cdef int select_index(PlanRequest* request, int excluded_indexes, IndexChoice* choice, const void** data, Arena* arena,
                      Worker* worker) noexcept nogil:
    """Replace `choice`, a result of `choose_index` for `excluded_indexes`, by the final one.

    If that index prunes, set `data` to its structure, which `arena` then owns.
    """
    cdef BuiltIndex best = BuiltIndex(NULL, Arena(NULL, False), INFINITY), candidate
    cdef int status = 0
    while INDEXES[choice.index_id].traits & IS_PRUNING and choice.index_id != request.measured_index_id and not status:
        if depends_on_neighborhood_size(request, choice.index_id, excluded_indexes, worker):
            status = measure_neighborhood_size(request, worker)
        else:
            status = build_and_measure_index(request, choice[0], &candidate, worker)
            excluded_indexes |= 1 << choice.index_id
            if not status and (candidate.cost < best.cost or request.measured_index_id < 0):
                best, candidate = candidate, best
                request.measured_index_id, request.measured_cost = choice.index_id, best.cost
            release_arena(&candidate.arena)
            status &= ~NOT_PRUNED
        choice[0] = choose_index(request, excluded_indexes, worker)
    if choice.index_id == request.measured_index_id:
        data[0] = best.data
        merge_arenas(arena, &best.arena)
    release_arena(&best.arena)
    return status


cdef int select_pruning_index(PlanRequest* request, IndexChoice* choice, SplitProblem* split, const void** data,
                              Arena* arena, Worker* worker) noexcept nogil:
    """Confirm or replace `choice`, which prunes, by measurement.

    If the final choice prunes too, restrict `request.problem` to its complete rows, set `split` to the others, and set
    `data` to the index, which `arena` then owns.
    """
    cdef Problem* problem = <Problem*>request.problem
    cdef Problem original = problem[0]
    cdef Arena index_arena = Arena(NULL, False)
    cdef int excluded_indexes = 0, status = 0
    if problem.params.missing_policy == SKIP:
        status = split_problem(problem, request.is_index_forced, split, &index_arena, worker)
        if not status and split.x and problem.x == &split.x.incomplete:
            excluded_indexes = ALL_INDEXES & ~(1 << problem.y.index_id)
        choice[0] = choose_index(request, ALL_INDEXES if status else excluded_indexes, worker)
    if not status:
        status = select_index(request, excluded_indexes, choice, data, &index_arena, worker)
    if not status and INDEXES[choice.index_id].traits & IS_PRUNING:
        merge_arenas(arena, &index_arena)
        return 0
    release_arena(&index_arena)
    problem[0] = original
    split.x = split.y = NULL
    request.measured_index_id = -1
    cdef IndexChoice scan = choose_index(request, ALL_INDEXES, worker)
    choice.index_id, choice.cost = scan.index_id, scan.cost
    return status & ~NOT_PRUNED
