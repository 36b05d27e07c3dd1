# Divides a problem into tasks for the threads, and tasks into chunks that fit in the caches (cache blocking).

from proxim._engine.indexes.cost_model cimport count_pairs
from proxim._engine.indexes.interface cimport PlanRequest
from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.support.memory cimport ceil_div, round_up
from proxim._engine.types cimport (
    MIRRORED, PAIRED, PARALLEL_ON_X, PARALLEL_ON_Y, UPPER_TRIANGLE, ExecutionPlan, Problem, get_length,
)
from proxim._kernels.interface cimport FLOAT32, FLOAT64, NATIVE, RawRows, is_conditional

cdef enum:
    MAX_X_CHUNK_BYTES = 4 * 1024 * 1024
    MAX_Y_CHUNK_BYTES = 384 * 1024  # A chunk of y stays in the L2 cache.
    MAX_STREAMED_CHUNK_BYTES = 16 * 1024  # A chunk of y that is read only once stays in the L1 cache.
    MAX_TILE_ROW_BYTES = 3072  # A tile's totals stay in the L1 cache.
    X_CHUNK_SIZE = 10 * ROW_ALIGNMENT  # Repacking y once per chunk of this size adds 3% to the cheapest measures.
    WIDE_FEATURE_COUNT = 256
    WIDE_X_CHUNK_SIZE = 3 * X_CHUNK_SIZE  # the chunk size for rows with at least WIDE_FEATURE_COUNT features
    TRIANGLE_X_CHUNK_SIZE = 2 * ROW_ALIGNMENT  # A chunk on the diagonal computes its whole square.
    MAX_TRIANGLE_TASK_ROWS = 4 * ROW_ALIGNMENT
    MAX_SEARCH_TASK_ROWS = 8 * X_CHUNK_SIZE
    MAX_TASK_NEIGHBORS = 1 << 18  # A task's top-k buffers stay in the cache.
    MIN_TASKS_PER_THREAD = 2  # Several tasks per thread balance the load.
    MAX_TASKS_PER_THREAD = 8
    MIN_TASK_COLUMNS_PER_NEIGHBOR = 400
    FIXED_Y_TASK_COUNT = 16  # the task count for reductions whose rounding depends on the partition
    MIN_PAIRS_FOR_FIXED_TASKS = 1 << 18


cdef inline Py_ssize_t count_fitting_rows(const Problem* problem, Py_ssize_t byte_count,
                                          Py_ssize_t max_row_count) noexcept nogil:
    """Return the number of packed rows that fit in `byte_count`, from one panel up to `max_row_count`."""
    if problem.params.is_per_pair or is_conditional(problem.params.missing_policy):
        return ROW_ALIGNMENT  # Per-pair evaluation is slow, and interrupts are polled only between chunks.
    cdef Py_ssize_t row_bytes = problem.params.packed_feature_count * problem.kernels.item_size
    cdef Py_ssize_t panel_rows = problem.kernels.panel_rows
    if max_row_count * row_bytes <= byte_count:
        return max_row_count
    return max(panel_rows, byte_count // row_bytes // panel_rows * panel_rows)


cdef inline bint can_sum_unpacked_in_ideal_layout(const Problem* problem) noexcept nogil:
    """Return whether UNPACKED_SUM would apply if the rows had the best memory layout for it.

    Chunk boundaries decide how an average is rounded, so the chunk size must not depend on the actual layout.
    """
    cdef RawRows x = problem.x.rows, y = problem.y.rows
    x.storage = y.storage = FLOAT64 if problem.kernels.item_size == 8 else FLOAT32
    x.byte_layout = y.byte_layout = NATIVE
    x.row_stride = y.row_stride = problem.kernels.item_size
    x.column_stride = y.column_stride = 0
    return problem.kernels.can_sum_unpacked(problem.params, &x, &y, problem.layout == PAIRED)


cdef inline Py_ssize_t choose_y_chunk_size(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t row_count = count_fitting_rows(problem, MAX_Y_CHUNK_BYTES,
                                                   MAX_TILE_ROW_BYTES // problem.kernels.item_size)
    cdef bint is_read_once = problem.layout == PAIRED or get_length(problem.rows) < problem.kernels.tile_rows
    if is_read_once and not can_sum_unpacked_in_ideal_layout(problem):
        row_count = count_fitting_rows(problem, MAX_STREAMED_CHUNK_BYTES, row_count)
    return min(row_count, get_length(problem.columns))


cdef inline void choose_chunk_sizes(const Problem* problem, ExecutionPlan* plan) noexcept nogil:
    plan.y_chunk_size = choose_y_chunk_size(problem)
    if problem.layout == PAIRED:
        plan.x_chunk_size = plan.y_chunk_size
    elif problem.layout == UPPER_TRIANGLE:
        plan.x_chunk_size = count_fitting_rows(problem, MAX_X_CHUNK_BYTES, TRIANGLE_X_CHUNK_SIZE)
    elif problem.params.packed_feature_count >= WIDE_FEATURE_COUNT:
        plan.x_chunk_size = count_fitting_rows(problem, MAX_X_CHUNK_BYTES, WIDE_X_CHUNK_SIZE)
    else:
        plan.x_chunk_size = count_fitting_rows(problem, MAX_X_CHUNK_BYTES, X_CHUNK_SIZE)


cdef inline Py_ssize_t choose_y_task_count(const PlanRequest* request, Py_ssize_t thread_count) noexcept nogil:
    """Return the number of ranges into which y is divided. It is 1 if x has enough rows to occupy the threads."""
    cdef Py_ssize_t row_count = get_length(request.problem.rows), column_count = get_length(request.problem.columns)
    cdef Py_ssize_t neighbor_count = request.reduction.neighbor_count
    if request.are_options_forced:
        return FIXED_Y_TASK_COUNT
    if request.reduction.depends_on_partition:
        if row_count >= min(column_count // 2, 2 * X_CHUNK_SIZE):
            return 1
        return FIXED_Y_TASK_COUNT if count_pairs(request.problem) > <int>MIN_PAIRS_FOR_FIXED_TASKS else 1
    if thread_count == 1 or row_count >= min(column_count // 2, X_CHUNK_SIZE * thread_count):
        return 1
    if not neighbor_count:
        return thread_count
    # Every range selects its own top k, which takes time and memory.
    return max(1, min(thread_count, column_count // (MIN_TASK_COLUMNS_PER_NEIGHBOR * neighbor_count),
                      MAX_TASK_NEIGHBORS // (row_count * neighbor_count)))


cdef inline Py_ssize_t partition_y(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Set `plan.task_column_count`, and clear PARALLEL_ON_Y if y is not split. Return the target range count."""
    cdef Py_ssize_t column_count = get_length(request.problem.columns)
    cdef Py_ssize_t task_count = choose_y_task_count(request, plan.thread_count) if plan.options & PARALLEL_ON_Y else 1
    plan.task_column_count = round_up(ceil_div(column_count, task_count), ROW_ALIGNMENT)
    if plan.task_column_count >= column_count:
        plan.options &= ~PARALLEL_ON_Y
    return task_count


cdef inline void partition_x(const PlanRequest* request, ExecutionPlan* plan, Py_ssize_t min_task_count,
                             Py_ssize_t max_task_rows) noexcept nogil:
    """Set `plan.task_row_count`, limit `plan.x_chunk_size` to it, and clear PARALLEL_ON_X if x is not split.

    Tasks start at multiples of ROW_ALIGNMENT, which takes precedence over `min_task_count` and `max_task_rows`.
    """
    cdef Py_ssize_t row_count = get_length(request.problem.rows)
    if request.are_options_forced and request.options & PARALLEL_ON_X:
        max_task_rows = 1
    plan.task_row_count = row_count
    if plan.options & PARALLEL_ON_X:
        plan.task_row_count = round_up(min(ceil_div(row_count, min_task_count), max(max_task_rows, 1)), ROW_ALIGNMENT)
    plan.x_chunk_size = min(plan.x_chunk_size, plan.task_row_count, row_count)
    if plan.task_row_count >= row_count:
        plan.options &= ~PARALLEL_ON_X


cdef inline Py_ssize_t get_max_task_rows(const PlanRequest* request) noexcept nogil:
    """Return the number of rows of x up to which the reduction's state for one task stays in the cache."""
    if not request.reduction.neighbor_count:
        return get_length(request.problem.rows)
    return min(MAX_TASK_NEIGHBORS // request.reduction.neighbor_count, <Py_ssize_t>MAX_SEARCH_TASK_ROWS)


cdef inline void balance_task_sizes(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Set the task sizes of `plan` so that all threads have a similar number of pairs."""
    cdef Py_ssize_t thread_count = plan.thread_count, max_task_rows = get_max_task_rows(request), tasks_per_thread
    if partition_y(request, plan) >= thread_count:
        partition_x(request, plan, 1, max_task_rows)
        return
    if request.problem.layout == PAIRED:
        partition_x(request, plan, thread_count, max_task_rows)
        return
    if request.problem.layout == UPPER_TRIANGLE:
        max_task_rows = min(max_task_rows, <Py_ssize_t>MAX_TRIANGLE_TASK_ROWS)
    tasks_per_thread = get_length(request.problem.rows) // X_CHUNK_SIZE // thread_count
    tasks_per_thread = max(<Py_ssize_t>MIN_TASKS_PER_THREAD, min(<Py_ssize_t>MAX_TASKS_PER_THREAD, tasks_per_thread))
    partition_x(request, plan, thread_count * tasks_per_thread, max_task_rows)


cdef inline void configure_default_tasks(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Set the chunk and task sizes of `plan` to those of a scan of dense rows."""
    choose_chunk_sizes(request.problem, plan)
    balance_task_sizes(request, plan)


cdef inline void configure_tree_tasks(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil:
    """Set the chunk and task sizes of `plan` for a search in which each query descends a tree."""
    if request.reduction.add_count:  # The count of a whole node cannot be mirrored.
        plan.options &= ~MIRRORED
    choose_chunk_sizes(request.problem, plan)
    partition_y(request, plan)
    partition_x(request, plan, 2 * plan.thread_count - 1,
                min(get_max_task_rows(request), <Py_ssize_t>MAX_SEARCH_TASK_ROWS))
