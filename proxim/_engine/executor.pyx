"""Runs a plan as a fork-join computation. Python, the C API, clustering and Dask all compute their values here.

`execute_problem` is `plan_job` followed by `run_job`. A caller whose algorithm depends on the plan calls both
itself, and then releases `job.arena`; PlannedJob does so for callers that hold the GIL. Functions without the GIL
return a status.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from proxim._engine.incomplete_scan cimport scan_incomplete_rows
from proxim._engine.index_selection cimport select_pruning_index
from proxim._engine.indexes.cost_model cimport estimate_packing_cost, estimate_scan_cost
from proxim._engine.indexes.metric_space cimport is_rescaled_sum
from proxim._engine.indexes.registry cimport ALL_INDEXES, INDEXES
from proxim._engine.parallel cimport run_tasks
from proxim._engine.planner cimport (
    IndexChoice, choose_thread_count, complete_plan, describe_plan, report_plan, start_plan, uses_sparse_kernels,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, Source, check_source, pack_source, select_rows
from proxim._engine.sources.sparse cimport SparseRows, load_sparse_rows
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport (
    Arena, allocate_bytes, ceil_div, release_arena, round_up, view_bytes, view_int64s,
)
from proxim._engine.types cimport (
    BATCHED_TOP_K, INT8_PACKING, IS_PRUNING, MIRRORED, PARALLEL_ON_Y, PREPACKED, RECTANGLE, SUPPORTS_INCOMPLETE_QUERIES,
    UPPER_TRIANGLE, Range, Task, get_length, has_pairs, make_problem, make_task,
)
from proxim._kernels.interface cimport NO_MEMORY, RAISED

# A shorter job keeps the GIL, because reacquiring it from a busy thread takes milliseconds.
cdef double MIN_GIL_RELEASE_NANOSECONDS = 2000

# An index applies a mask that allows at least this fraction of its rows, and this many rows per query. Otherwise it is
# faster to search only the allowed rows.
cdef double MIN_ALLOWED_FRACTION = 0.02, MIN_ALLOWED_ROWS_PER_QUERY = 4

cdef struct TaskGrid:  # the tasks of a job. The range of x varies fastest with the task index.
    Job* job
    Py_ssize_t x_task_count
    Task* pending_tasks  # Under PARALLEL_ON_Y, tasks share rows of x, and are kept here to be merged in order.

cdef struct JobArguments:  # the arguments that `call_with_worker` forwards
    const Problem* problem
    Reduction* reduction
    Job* job


# Validation of input values

cdef int check_sparse_source(const Problem* problem, const Source* source, Worker* worker) noexcept nogil:
    """Load every row of `source` for the sparse kernels, and discard it. A prepared source has been checked."""
    if source.sparse_rows or source.values:
        return 0
    cdef Py_ssize_t start = 0, row_count = source.rows.row_count
    cdef Arena arena = Arena(NULL, False)
    cdef SparseRows rows
    cdef int status
    while start < row_count:
        status = load_sparse_rows(problem.params, &source.rows, start,
                                  min(<Py_ssize_t>ROW_ALIGNMENT, row_count - start), &rows, &arena, worker)
        release_arena(&arena)
        if status:
            return status
        start += ROW_ALIGNMENT
    return 0


cdef int check_source_values(const Problem* problem, const Source* source, Worker* worker) noexcept nogil:
    if uses_sparse_kernels(problem):
        return check_sparse_source(problem, source, worker)
    cdef double cost = source.rows.row_count * estimate_packing_cost(problem.params)
    cdef int thread_count = choose_thread_count(problem, cost, worker)
    if thread_count < 0:
        return RAISED
    return check_source(problem.params, problem.kernels, source, worker, thread_count)


cdef int check_values(const Problem* problem, Worker* worker) noexcept nogil:
    """Return BAD_VALUE if the measure rejects any value of x or y."""
    cdef int status = check_source_values(problem, problem.x, worker)
    if status or problem.y == problem.x:
        return status
    return check_source_values(problem, problem.y, worker)


# Job planning

cdef inline void init_job(Job* job, const Problem* problem, Reduction* reduction) noexcept nogil:
    job.problem = problem[0]
    job.split.x = job.split.y = NULL
    job.reduction = reduction
    job.arena = Arena(NULL, False)
    job.index_data = NULL
    job.index_state = NULL
    job.is_deferred = NULL
    job.deferred_count = 0


cdef int prepack_y(Job* job, Worker* worker) noexcept nogil:
    """Replace y in `job.problem`, and x if it is the same source, by a packed copy."""
    cdef Problem* problem = &job.problem
    job.y = problem.y[0]
    if problem.x == problem.y:
        problem.x = &job.y
    problem.y = &job.y
    return pack_source(problem.params, problem.kernels, &job.y, &job.arena, worker, job.plan.thread_count)


cdef int prepare_job(Job* job, Worker* worker) noexcept nogil:
    """Build the packed rows and the index that `job.plan` requires. `plan_job` has built a pruning index already."""
    cdef int status = 0
    if job.plan.options & MIRRORED:
        job.problem.layout = UPPER_TRIANGLE
    if job.request.is_built:
        job.index_data = job.problem.y.index_data
    elif job.index.build and not job.plan.index_traits & IS_PRUNING:
        status = job.index.build(&job.request, &job.index_data, &job.arena, worker, job.plan.thread_count)
    if not status and job.plan.options & PREPACKED:
        status = prepack_y(job, worker)
    if status or not job.index.start_job:
        return status
    return job.index.start_job(job, worker)


cdef inline void list_flagged_rows(const uint8_t[::1] flags, int64_t[::1] out) noexcept nogil:
    """Write the indices of the `flags` that are 1 to `out`. It has one more element, and out[0] is always set."""
    cdef Py_ssize_t flagged_count = 0, i
    for i in range(flags.shape[0]):
        out[flagged_count] = i
        flagged_count += flags[i]


cdef int select_allowed_rows(Job* job) noexcept nogil:
    """Replace y by the rows that the reduction's mask allows, unless the index of y serves the job better."""
    cdef Problem* problem = &job.problem
    cdef const uint8_t[::1] mask = view_bytes(job.reduction.limits.mask, problem.y.rows.row_count)
    cdef Py_ssize_t allowed_count = 0, i
    for i in range(mask.shape[0]):
        allowed_count += mask[i]
    cdef double min_allowed_count = max(MIN_ALLOWED_FRACTION * mask.shape[0], MIN_ALLOWED_ROWS_PER_QUERY
                                        * get_length(problem.rows))
    cdef bint is_prepared = problem.y.index_id >= 0 or problem.y.values != NULL
    if allowed_count == mask.shape[0] or (is_prepared and allowed_count >= min_allowed_count):
        return 0
    cdef int64_t* buffer = <int64_t*>allocate_bytes(&job.arena, (allowed_count + 1) * sizeof(int64_t))
    cdef Source* allowed_rows = <Source*>allocate_bytes(&job.arena, sizeof(Source))
    if job.arena.has_failed:
        return NO_MEMORY
    list_flagged_rows(mask, view_int64s(buffer, allowed_count + 1))
    # Without an allowed row, one masked row remains, so that the reduction still runs and fills its result.
    allowed_rows[0] = select_rows(problem.y, buffer, max(allowed_count, 1), &job.arena)
    problem.y, problem.columns = allowed_rows, Range(0, allowed_rows.rows.row_count)
    return NO_MEMORY if job.arena.has_failed else 0


cdef int plan_job(Job* job, const Problem* problem, Reduction* reduction, int excluded_options,
                  Worker* worker) noexcept nogil:
    """Initialize `job` with the final plan for `problem`. Whatever the status, the caller releases `job.arena`."""
    init_job(job, problem, reduction)
    cdef bint is_masked = reduction.limits.mask != NULL and problem.layout == RECTANGLE and has_pairs(problem)
    cdef int status = select_allowed_rows(job) if is_masked else 0
    if status:
        return status
    cdef IndexChoice choice = start_plan(job, 0, excluded_options, worker)
    if INDEXES[choice.index_id].traits & IS_PRUNING:
        status = select_pruning_index(&job.request, &choice, &job.split, &job.index_data, &job.arena, worker)
    if status:
        return status
    cdef bint has_incomplete_queries = job.split.x != NULL and job.problem.x == &job.split.x.incomplete
    status = complete_plan(job, choice, worker)
    if has_incomplete_queries:  # The index searches them in the main pass, which then allows no variant.
        job.split.x, job.plan.variants = NULL, 0
    return status


# Job execution

cdef inline Range get_task_range(Range span, Py_ssize_t task_length, Py_ssize_t task_index) noexcept nogil:
    cdef Py_ssize_t start = span.start + task_index * task_length
    return Range(start, min(start + task_length, span.stop))


cdef inline int search_task(const TaskGrid* grid, Py_ssize_t task_index, Task* task, Worker* worker) noexcept nogil:
    """Initialize `task` as number `task_index` of `grid`, and compute its partial result."""
    cdef Job* job = grid.job
    task[0] = make_task(&job.problem, &job.plan, job.reduction, worker)
    task.is_first = task_index < grid.x_task_count
    task.problem.rows = get_task_range(job.problem.rows, job.plan.task_row_count, task_index % grid.x_task_count)
    task.problem.columns = get_task_range(job.problem.columns, job.plan.task_column_count,
                                          task_index // grid.x_task_count)
    cdef int status = job.reduction.start_task(task) if job.reduction.start_task else 0
    if status:
        return status
    status = job.index.search(job, task)
    if status or not job.split.y or not task.is_first:
        return status
    return scan_incomplete_rows(task, &job.split.y.incomplete, job.is_deferred)


cdef int finish_task(Task* task, int status) noexcept nogil:
    """Merge the result of `task` if `status` is 0, release its memory, and return the new status."""
    if not status and task.reduction.merge_task:
        status = task.reduction.merge_task(task)
    release_arena(&task.arena)
    return status


cdef int run_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const TaskGrid* grid = <const TaskGrid*>context
    if grid.pending_tasks:
        return search_task(grid, task_index, &grid.pending_tasks[task_index], worker)
    cdef Task task
    cdef int status = search_task(grid, task_index, &task, worker)
    return finish_task(&task, status)


cdef int run_all_tasks(Job* job, Worker* worker) noexcept nogil:
    cdef TaskGrid grid = TaskGrid(job, ceil_div(get_length(job.problem.rows), job.plan.task_row_count), NULL)
    cdef Py_ssize_t y_task_count = ceil_div(get_length(job.problem.columns), job.plan.task_column_count)
    cdef Py_ssize_t task_count = grid.x_task_count * y_task_count, i
    cdef int status = report_plan(&job.plan, worker)
    if status:
        return status
    if y_task_count == 1:
        return run_tasks(worker, run_task, &grid, task_count, job.plan.thread_count)
    grid.pending_tasks = <Task*>allocate_bytes(&job.arena, task_count * sizeof(Task))
    if not grid.pending_tasks:
        return NO_MEMORY
    memset(grid.pending_tasks, 0, task_count * sizeof(Task))
    status = run_tasks(worker, run_task, &grid, task_count, job.plan.thread_count)
    for i in range(task_count):
        grid.pending_tasks[i].worker = worker
        status = finish_task(&grid.pending_tasks[i], status)
    return status


cdef Source select_deferred_queries(Job* job) noexcept nogil:
    """Return the rows of x that the index has deferred. A failure sets `job.arena.has_failed`."""
    cdef int64_t* buffer = <int64_t*>allocate_bytes(&job.arena, (job.deferred_count + 1) * sizeof(int64_t))
    if not buffer:
        return job.problem.x[0]
    list_flagged_rows(view_bytes(job.is_deferred, job.problem.rows.stop), view_int64s(buffer, job.deferred_count + 1))
    return select_rows(job.problem.x, buffer, job.deferred_count, &job.arena)


cdef int scan_queries(const Job* job, const Source* queries, Worker* worker) noexcept nogil:
    """Compute `queries`, which the index of `job` has not searched, against all rows of y by brute force."""
    cdef const Source* y = job.split.original_y if job.split.y else job.problem.y
    cdef Problem problem = make_problem(job.problem.params, job.problem.kernels, queries, y, RECTANGLE)
    cdef Job scan
    init_job(&scan, &problem, job.reduction)
    cdef int status = complete_plan(&scan, start_plan(&scan, ALL_INDEXES, BATCHED_TOP_K | PARALLEL_ON_Y, worker),
                                    worker)
    if not status:
        status = prepare_job(&scan, worker)
    if not status:
        scan.plan.options |= job.plan.options & MIRRORED  # The reduction still expects one triangle.
        status = run_all_tasks(&scan, worker)
    release_arena(&scan.arena)
    return status


cdef int search_incomplete_queries(const Job* job, Worker* worker) noexcept nogil:
    """Compute the queries that `job.split` has removed, with the index of `job` if it supports them."""
    cdef const Source* queries = &job.split.x.incomplete
    if not (job.plan.index_traits & SUPPORTS_INCOMPLETE_QUERIES and is_rescaled_sum(job.problem.params)):
        return scan_queries(job, queries, worker)
    cdef Job search = job[0]
    search.problem = make_problem(job.problem.params, job.problem.kernels, queries, job.problem.y, RECTANGLE)
    search.plan.variants = 0
    search.plan.x_chunk_size = round_up(job.plan.x_chunk_size, job.problem.kernels.panel_rows)  # They may be packed.
    search.plan.task_row_count = round_up(
        min(job.plan.task_row_count, ceil_div(queries.rows.row_count, job.plan.thread_count)), ROW_ALIGNMENT)
    search.arena = Arena(NULL, False)
    cdef int status = run_all_tasks(&search, worker)
    release_arena(&search.arena)
    return status


cdef inline int compute_pairs(Job* job, Worker* worker) noexcept nogil:
    cdef Source deferred_queries
    cdef int status = prepare_job(job, worker)
    if not status:
        status = run_all_tasks(job, worker)
    if not status and job.split.x:
        status = search_incomplete_queries(job, worker)
    if status or not job.deferred_count:
        return status
    deferred_queries = select_deferred_queries(job)
    return NO_MEMORY if job.arena.has_failed else scan_queries(job, &deferred_queries, worker)


cdef int run_job(Job* job, Worker* worker) noexcept nogil:
    """Run a job from `plan_job`, once. A job without pairs still checks its values."""
    cdef int status = compute_pairs(job, worker) if has_pairs(&job.problem) else check_values(&job.problem, worker)
    release_arena(&job.arena)  # Release first, because `finalize` may allocate large buffers.
    if status or not job.reduction.finalize:
        return status
    return job.reduction.finalize(job.reduction, worker)


cdef int execute_problem(const Problem* problem, Reduction* reduction, Worker* worker) noexcept nogil:
    """Pass to `reduction` every pair of `problem` that can affect its result."""
    cdef Job job
    cdef int status = plan_job(&job, problem, reduction, 0, worker)
    if not status:
        status = run_job(&job, worker)
    release_arena(&job.arena)
    return status


# Entry points for callers that hold the GIL

cdef inline bint should_release_gil(const Problem* problem) noexcept nogil:
    return problem.params.is_per_pair or estimate_scan_cost(problem) >= MIN_GIL_RELEASE_NANOSECONDS


cdef Range convert_range(EncodedDataset dataset, rows) except *:
    """Return the Python range `rows` of `dataset` as a Range. None selects all rows."""
    if rows is None:
        return Range(0, dataset.source.rows.row_count)
    if not 0 <= rows.start <= rows.stop <= len(dataset) or rows.start % ROW_ALIGNMENT:
        raise ValueError(f"{rows} must lie within range(0, {len(dataset)}), and start at a multiple of {ROW_ALIGNMENT}")
    return Range(rows.start, rows.stop)


cdef Problem bind_problem(EncodedDataset x, EncodedDataset y, PairLayout layout, rows, columns) except *:
    """Return the problem of the range `rows` of `x` against the range `columns` of `y`; None selects all rows.

    The result is valid while the caller holds `x` and `y`.
    """
    if x.compiled_measure is not y.compiled_measure:
        raise ValueError("x and y are encoded for different compiled measures")
    if x.kernels != y.kernels or x.params.feature_count != y.params.feature_count:
        raise ValueError(f"x has {x.params.feature_count} features of {x.kernels.item_size} bytes, "
                         f"but y has {y.params.feature_count} features of {y.kernels.item_size} bytes")
    return Problem(&x.params, x.kernels, &x.source, &y.source, convert_range(x, rows), convert_range(y, columns),
                   layout)


cdef int call_execute(void* context, Worker* worker) noexcept nogil:
    cdef const JobArguments* arguments = <const JobArguments*>context
    return execute_problem(arguments.problem, arguments.reduction, worker)


cdef int call_plan_job(void* context, Worker* worker) noexcept nogil:
    cdef const JobArguments* arguments = <const JobArguments*>context
    return plan_job(arguments.job, arguments.problem, arguments.reduction, INT8_PACKING, worker)


cdef int call_run_job(void* job, Worker* worker) noexcept nogil:
    return run_job(<Job*>job, worker)


cdef int call_check_values(void* problem, Worker* worker) noexcept nogil:
    return check_values(<const Problem*>problem, worker)


cdef int execute_without_gil(const Problem* problem, Reduction* reduction, scheduler) except -1:
    """Call `execute_problem`, releasing the GIL unless the job is very short, and raise on failure."""
    cdef JobArguments arguments = JobArguments(problem, reduction, NULL)
    return call_with_worker(call_execute, &arguments, scheduler, should_release_gil(problem))


cdef class PlannedJob:
    """A search whose final plan is known, for a caller that runs it only if that plan suits its algorithm."""

    def __dealloc__(self):
        release_arena(&self.job.arena)

    cdef int plan_search(self, const Problem* problem, Reduction* reduction, scheduler) except -1:
        """Plan the job. The caller keeps `reduction` and the sources of `problem` alive until `run` returns.

        The plan excludes INT8_PACKING, which would displace a pruning index that is about as fast.
        """
        cdef JobArguments arguments = JobArguments(problem, reduction, &self.job)
        call_with_worker(call_plan_job, &arguments, scheduler, should_release_gil(problem))
        self.scheduler = scheduler
        self.is_pending = True
        return 0

    @property
    def plan(self):
        """The job's PlanDescription."""
        return describe_plan(&self.job.plan)

    def run(self):
        """Run the planned job. A second call raises RuntimeError."""
        if not self.is_pending:
            raise RuntimeError("the job has run already, or has not been planned")
        self.is_pending = False
        call_with_worker(call_run_job, &self.job, self.scheduler, True)


def check_rows(EncodedDataset x not None, EncodedDataset y not None, scheduler):
    """Raise BadValueError if the measure rejects any value of `x` or `y`. A job checks only the rows that it reads."""
    cdef Problem problem = bind_problem(x, y, RECTANGLE, None, None)
    call_with_worker(call_check_values, &problem, scheduler, True)
