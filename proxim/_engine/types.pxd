# The types common to the planner, the executor, the indexes and the reductions.

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport Source, get_output_index, slice_block
from proxim._engine.support.memory cimport Arena, view_double_matrix
from proxim._kernels.interface cimport Kernels, MeasureParams, Neighbor, PackedBlock, RawRows, Tile

cdef enum:
    TILE_PADDING = 64  # the number of values that the kernels may read past the last row of a tile
    MAX_BATCHED_NEIGHBOR_COUNT = 128  # the largest `neighbor_count` under BATCHED_TOP_K

cpdef enum PairLayout:
    RECTANGLE  # every row of x with every row of y
    UPPER_TRIANGLE  # only the pairs (i, j) with j >= i
    PAIRED  # row i of x with row i of y

cdef enum ExecutionOption:  # index-independent execution flags of a job. No flag changes a pair's value.
    PARALLEL_ON_X = 1  # Divide the rows of x into tasks.
    PARALLEL_ON_Y = 2  # Divide the rows of y into tasks.
    TRANSPOSED = 4  # Swap x and y.
    MIRRORED = 8  # Compute one triangle, from which the reduction derives the other.
    BATCHED_TOP_K = 16  # Select the top k of several rows at once, one row per SIMD lane.
    INT8_PACKING = 32  # Pack 8-bit integers without converting them to floating point.
    PREPACKED = 64  # Pack all of y once, instead of once per chunk of x.
    UNPACKED_SUM = 128  # Read the rows from the caller's memory, without packing them.

cdef enum IndexTrait:  # flags that an index declares. The engine assumes nothing else about it.
    IS_BRUTE_FORCE = 1  # It computes every pair, in order, and is the fallback for its storage.
    IS_PRUNING = 2  # It serves only reductions with a threshold, and may reject the data.
    READS_SPARSE_ROWS = 4  # It computes values from stored entries, and the data that it builds is a SparseRows.
    SELECTS_TRIANGLE = 8  # Under MIRRORED, it proposes exactly one of the pairs (i, j) and (j, i).
    SUPPORTS_PER_PAIR = 16  # It also prunes under a measure without tile kernels, such as a user-defined function.
    SUPPORTS_FARTHEST = 32  # It also prunes a search for the farthest rows.
    SUPPORTS_INCOMPLETE_QUERIES = 64  # Without variants, it serves queries with missing values; see `is_rescaled_sum`.
    SUPPORTS_WIDENING = 128  # If it was built for float32 rows without a transform, it serves float64 jobs too.

cdef struct Range:
    Py_ssize_t start, stop  # `stop` is exclusive.

cdef struct Problem:  # a range of rows of x against a range of rows of y, under one measure
    const MeasureParams* params
    const Kernels* kernels
    const Source* x
    const Source* y
    Range rows, columns  # In a packed source, they start at multiples of ROW_ALIGNMENT.
    PairLayout layout

cdef struct ExecutionPlan:  # Python reads it as a planner.PlanDescription.
    int index_id  # the index's position in the registry
    int index_traits  # its IndexTrait flags
    int variants  # flags that only this index interprets
    int options  # ExecutionOption flags
    int thread_count
    double estimated_cost  # in nanoseconds on one thread
    Py_ssize_t task_row_count, task_column_count  # the number of rows of x, and of y, per task
    Py_ssize_t x_chunk_size, y_chunk_size  # the number of rows of x, and of y, that are packed at a time

cdef struct SearchLimits:  # the caller's restrictions on the pairs of a search. Its arrays go by output index.
    double threshold  # the worst value in the result, or NaN
    const double* row_thresholds  # one per row of x, to replace `threshold`; or NULL
    const uint8_t* mask  # 1 for each row of y that may be in the result, and 0 for the others; or NULL

cdef struct Task
cdef struct Workspace

cdef struct Reduction:  # the first member of each reduction's struct. Every hook but `process_tile` may be NULL.
    int (*start_task)(Task*) noexcept nogil  # Allocate `task.state`.
    void (*process_tile)(Workspace*) noexcept nogil  # Add the pairs of `workspace.tile` to `workspace.task`.
    # Add a task's state to the result. Tasks that have the same rows of x are merged in order, on one thread.
    int (*merge_task)(Task*) noexcept nogil
    int (*finalize)(Reduction*, Worker*) noexcept nogil
    # A reduction that needs only the pairs that precede a threshold can use a pruning index. These two hooks use
    # sign * value, so that smaller is better for similarities too. Ties are ordered by index.
    Neighbor (*get_threshold)(const Task*, Py_ssize_t row) noexcept nogil
    int (*add_candidates)(Task*, Py_ssize_t row, const Neighbor*, int candidate_count) noexcept nogil
    double sign
    Py_ssize_t neighbor_count  # the k of a top-k search, or 0 if every pair that precedes the threshold is needed
    bint excludes_self
    int options  # the supported subset of PARALLEL_ON_X, PARALLEL_ON_Y, TRANSPOSED, MIRRORED and BATCHED_TOP_K
    bint prefers_transposed
    bint depends_on_partition  # Its rounding depends on how y is divided, which must not vary with the thread count.
    # Return whether `row` needs no pair in this range of `y`, regardless of value. An index may ignore the result.
    bint (*can_skip_range)(const Task*, Py_ssize_t row, const RawRows* y, Range) noexcept nogil
    SearchLimits limits  # Every index applies the mask. `get_threshold` applies the thresholds.
    bint is_farthest  # `sign` is the opposite of the measure's.
    # Add the weight of rows that all precede the threshold of `row`, in place of their pairs. An index may ignore it.
    void (*add_count)(Task*, Py_ssize_t row, int64_t weight) noexcept nogil
    const int64_t* weights  # the weight of each row of y in a count, by output index; or NULL for 1

cdef struct Task:  # the unit of work of one thread
    Problem problem  # the job's problem, restricted to this task's ranges
    const ExecutionPlan* plan
    Reduction* reduction
    Worker* worker
    bint is_first  # No task with the same rows of x is merged before this one.
    bint is_trial  # It only measures an index for the planner, and is never merged.
    void* state  # the reduction's partial result
    Arena arena  # the task's allocations, released after `merge_task`

cdef struct Workspace:  # the buffers in which one task computes tiles
    const MeasureParams* params
    const Kernels* kernels
    Task* task
    PackedBlock x_chunk, y_chunk  # the current chunks of packed rows
    PackedBlock x_buffer, y_buffer  # the memory into which the chunks of an unpacked source are packed
    Tile tile  # a few rows of `x_chunk` against `y_chunk`
    Neighbor* neighbors  # a buffer for the candidates of one row of the tile
    void* scratch  # scratch memory for the packing kernels
    void* index_scratch  # optional scratch memory, set and used by the index
    bint always_scans  # Packing scans every chunk for missing and extreme values.
    Py_ssize_t min_column  # A search ignores the rows of `tile.y.rows` before this one. An index may set it.


cdef inline Py_ssize_t get_length(Range span) noexcept nogil:
    return span.stop - span.start


cdef inline Problem make_problem(const MeasureParams* params, const Kernels* kernels, const Source* x, const Source* y,
                                 PairLayout layout) noexcept nogil:
    """Return the problem of all rows of `x` against all rows of `y`."""
    return Problem(params, kernels, x, y, Range(0, x.rows.row_count), Range(0, y.rows.row_count), layout)


cdef inline bint has_pairs(const Problem* problem) noexcept nogil:
    return get_length(problem.rows) > 0 and get_length(problem.columns) > 0


cdef inline bint covers_all_rows(const Problem* problem) noexcept nogil:
    return (get_length(problem.rows) == problem.x.rows.row_count
            and get_length(problem.columns) == problem.y.rows.row_count)


cdef inline Reduction make_reduction(void (*process_tile)(Workspace*) noexcept nogil, int options) noexcept nogil:
    """Return a reduction that supports `options` and has no hook but `process_tile`."""
    return Reduction(NULL, process_tile, NULL, NULL, NULL, NULL, 1, 0, False, options, False, False, NULL,
                     make_search_limits(NAN), False, NULL, NULL)


cdef inline SearchLimits make_search_limits(double threshold) noexcept nogil:
    return SearchLimits(threshold, NULL, NULL)


cdef inline bint has_threshold(const SearchLimits* limits) noexcept nogil:
    return limits.threshold == limits.threshold or limits.row_thresholds != NULL


cdef inline void set_search_limits(Reduction* reduction, SearchLimits limits) noexcept nogil:
    """Apply `limits` to `reduction`, and remove the options that would ignore them."""
    reduction.limits = limits
    if limits.mask != NULL or limits.row_thresholds != NULL or (reduction.neighbor_count and has_threshold(&limits)):
        reduction.options &= ~(MIRRORED | BATCHED_TOP_K)


cdef inline Neighbor get_query_threshold(const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the inclusive threshold that the reduction's limits give `row`. It can serve as `get_threshold`."""
    cdef const SearchLimits* limits = &task.reduction.limits
    cdef double threshold = limits.threshold
    if limits.row_thresholds:
        threshold = limits.row_thresholds[get_output_index(&task.problem.x.rows, row)]
    return Neighbor(task.reduction.sign * threshold, 1LL << 62)


cdef inline bint is_allowed(const Reduction* reduction, int64_t output_index) noexcept nogil:
    """Return whether the mask of `reduction` allows the row of y at `output_index`."""
    return not reduction.limits.mask or reduction.limits.mask[output_index]


cdef inline int64_t get_count_weight(const Reduction* reduction, int64_t output_index) noexcept nogil:
    return reduction.weights[output_index] if reduction.weights else 1


cdef inline Task make_task(const Problem* problem, const ExecutionPlan* plan, Reduction* reduction,
                           Worker* worker) noexcept nogil:
    """Return a task that covers all of `problem`."""
    return Task(problem[0], plan, reduction, worker, True, False, NULL, Arena(NULL, False))


cdef inline int64_t count_completed_pairs(const Task* task, int64_t computed_pair_count) noexcept nogil:
    """Return the number of pairs to report as progress. Under MIRRORED, each computed pair counts twice."""
    return 2 * computed_pair_count if task.plan.options & MIRRORED else computed_pair_count


cdef inline void select_tile_rows(Workspace* workspace, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
    """Set `workspace.tile.x` to `row_count` rows of `workspace.x_chunk`, from the offset `start` in that chunk."""
    workspace.tile.x = slice_block(workspace.params, workspace.kernels, &workspace.x_chunk, start, row_count)


cdef inline bint is_last_tile_of_chunk(const Workspace* workspace) noexcept nogil:
    """Return whether the tile ends at the last row of `workspace.x_chunk`."""
    return workspace.tile.x.start + workspace.tile.x.row_count == workspace.x_chunk.start + workspace.x_chunk.row_count


cdef inline bint has_external_values(const Workspace* workspace) noexcept nogil:
    """Return whether the values come from the source's `evaluate` hook instead of the kernels."""
    return workspace.task.problem.x.evaluate != NULL


cdef inline bint is_monotonic_in_total(const Workspace* workspace) noexcept nogil:
    """Return whether the tile's totals have the order of its values, so that only selected ones need postprocessing."""
    return not has_external_values(workspace) and workspace.kernels.is_monotonic_in_total(&workspace.tile)


cdef inline double[:, ::1] get_tile_values(const Workspace* workspace) noexcept nogil:
    """Return the values that `evaluate_tile` computes. The layout PAIRED has one row of them."""
    return view_double_matrix(workspace.tile.values, 1 if workspace.tile.is_paired else workspace.tile.x.row_count,
                              workspace.tile.y.row_count, workspace.tile.stride)


cdef inline void evaluate_tile(Workspace* workspace) noexcept nogil:
    """Compute the final values of `workspace.tile`."""
    if has_external_values(workspace):
        workspace.task.problem.x.evaluate(workspace.task.problem.x, workspace.task.problem.y, &workspace.tile)
    else:
        workspace.kernels.compute_tile_values(&workspace.tile)
