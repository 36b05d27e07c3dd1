"""The matrix-free product of the pairwise matrix with weight vectors.

Each sum adds its terms in an order that does not depend on the thread count. A symmetric matrix is computed in chunks
of rows: a chunk's pairs with the later rows also contribute to the sums of those rows. Threads then divide the later
rows, so each of their sums has one writer.
"""

from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.executor cimport execute_problem
from proxim._engine.indexes.cost_model cimport estimate_packing_cost, is_packed_copy_affordable
from proxim._engine.planner cimport choose_thread_count, uses_sparse_kernels, uses_tile_kernels
from proxim._engine.sources.source cimport ROW_ALIGNMENT, Source, pack_source
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena, round_up
from proxim._engine.types cimport (
    PARALLEL_ON_X, PARALLEL_ON_Y, Range, Reduction, Task, Workspace, evaluate_tile, get_length, get_tile_values,
    make_reduction,
)
from proxim._kernels.interface cimport NO_MEMORY, RAISED, SYMMETRIC, Tile, WeightedSums
from proxim._kernels.views cimport view_double_matrix

cdef enum:
    ROW_CHUNK_SIZE = 10 * ROW_ALIGNMENT
    MIN_CHUNK_COUNT = 3
    # Symmetry saves time up to this many weight vectors, plus one per term of a pair.
    MAX_MIRRORED_VECTOR_COUNT = 16

cdef struct WeightedSumReduction:
    Reduction reduction
    const WeightedSumJob* job
    bint is_mirrored

cdef struct PartialSums:  # the sums of one task, each indexed as [vector][offset in the task's range]
    double* row_sums  # NULL in the first task of its rows, which adds to the result directly
    double* column_sums  # NULL unless the reduction `is_mirrored`


cdef inline const WeightedSumJob* get_job(const Task* task) noexcept nogil:
    return (<const WeightedSumReduction*>task.reduction).job


cdef inline Py_ssize_t get_partial_stride(Range span) noexcept nogil:
    return round_up(get_length(span), ROW_ALIGNMENT) + F64_KERNELS.lane_count


cdef double* allocate_partial_sums(Task* task, Range span) noexcept nogil:
    """Return zeroed sums for `span`. The task's arena records a failed allocation."""
    cdef Py_ssize_t byte_count = get_job(task).vector_count * get_partial_stride(span) * sizeof(double)
    cdef double* sums = <double*>allocate_bytes(&task.arena, byte_count)
    if sums:
        memset(sums, 0, byte_count)
    return sums


cdef int start_task(Task* task) noexcept nogil:
    cdef PartialSums* state = <PartialSums*>allocate_bytes(&task.arena, sizeof(PartialSums))
    if not state:
        return NO_MEMORY
    task.state = state
    state[0] = PartialSums(NULL, NULL)
    if not task.is_first:
        state.row_sums = allocate_partial_sums(task, task.problem.rows)
    if (<const WeightedSumReduction*>task.reduction).is_mirrored:
        state.column_sums = allocate_partial_sums(task, task.problem.columns)
    return NO_MEMORY if task.arena.has_failed else 0


cdef inline void square_values(double[:, ::1] values) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            values[i, j] *= values[i, j]


cdef void process_tile(Workspace* workspace) noexcept nogil:
    cdef const Task* task = workspace.task
    cdef const WeightedSumJob* job = get_job(task)
    cdef const PartialSums* state = <const PartialSums*>task.state
    cdef const Tile* tile = &workspace.tile
    cdef Py_ssize_t y_count = job.problem.y.rows.row_count
    cdef WeightedSums product = WeightedSums(
        tile.values, NULL, NULL, tile.x.row_count, tile.y.row_count, job.vector_count, tile.stride, y_count,
        job.problem.x.rows.row_count)
    product.weights, product.sums = job.weights + tile.y.start, job.sums + tile.x.start
    evaluate_tile(workspace)
    if job.is_squared:
        square_values(get_tile_values(workspace))
    if state.row_sums:
        product.sums = state.row_sums + (tile.x.start - task.problem.rows.start)
        product.sum_stride = get_partial_stride(task.problem.rows)
    F64_KERNELS.add_weighted_rows(&product)
    if state.column_sums:
        product.weights = job.weights + tile.x.start
        product.sums = state.column_sums + (tile.y.start - task.problem.columns.start)
        product.sum_stride = get_partial_stride(task.problem.columns)
        F64_KERNELS.add_weighted_columns(&product)


cdef void add_partial_sums(const WeightedSumJob* job, const double* partial_data, Range span) noexcept nogil:
    cdef Py_ssize_t row_count = job.problem.x.rows.row_count, i, k
    cdef double[:, ::1] sums = view_double_matrix(job.sums, job.vector_count, row_count, row_count)
    cdef const double[:, ::1] partial_sums = view_double_matrix(partial_data, job.vector_count, get_length(span),
                                                                get_partial_stride(span))
    for k in range(job.vector_count):
        for i in range(get_length(span)):
            sums[k, span.start + i] += partial_sums[k, i]


cdef int merge_task(Task* task) noexcept nogil:
    cdef const PartialSums* state = <const PartialSums*>task.state
    if state.row_sums:
        add_partial_sums(get_job(task), state.row_sums, task.problem.rows)
    if state.column_sums:
        add_partial_sums(get_job(task), state.column_sums, task.problem.columns)
    return 0


cdef int sum_block(const WeightedSumJob* job, const Problem* block, bint is_mirrored, Worker* worker) noexcept nogil:
    """Add the pairs of `block`, which is part of `job.problem`, and with `is_mirrored` those of its transpose."""
    cdef int options = PARALLEL_ON_Y if is_mirrored else PARALLEL_ON_X | PARALLEL_ON_Y
    cdef WeightedSumReduction weighted_sum = WeightedSumReduction(make_reduction(process_tile, options), job,
                                                                  is_mirrored)
    weighted_sum.reduction.start_task = start_task
    weighted_sum.reduction.merge_task = merge_task
    weighted_sum.reduction.depends_on_partition = True
    worker.pair_count += is_mirrored * get_length(block.rows) * get_length(block.columns)
    return execute_problem(block, &weighted_sum.reduction, worker)


cdef bint should_use_symmetry(const WeightedSumJob* job) noexcept nogil:
    cdef const Problem* problem = job.problem
    if problem.x != problem.y or not problem.params.traits & SYMMETRIC:
        return False
    if uses_sparse_kernels(problem) or get_length(problem.rows) < MIN_CHUNK_COUNT * ROW_CHUNK_SIZE:
        return False
    return job.vector_count <= MAX_MIRRORED_VECTOR_COUNT + problem.params.packed_feature_count


cdef int pack_all_rows(const Problem* problem, Source* rows, Arena* arena, Worker* worker) noexcept nogil:
    """Pack `rows`, a copy of the source of `problem`, once for all chunks, if the memory is acceptable."""
    if rows.values or not uses_tile_kernels(problem) or not is_packed_copy_affordable(problem):
        return 0
    cdef int thread_count = choose_thread_count(problem, rows.rows.row_count * estimate_packing_cost(problem.params),
                                                worker)
    if thread_count < 0:
        return RAISED
    return pack_source(problem.params, problem.kernels, rows, arena, worker, thread_count)


cdef int sum_upper_triangle(const WeightedSumJob* job, Arena* arena, Worker* worker) noexcept nogil:
    cdef Problem block = job.problem[0]
    cdef Source rows = block.x[0]
    cdef Py_ssize_t row_count = rows.rows.row_count, start = 0
    cdef int status = pack_all_rows(&block, &rows, arena, worker)
    block.x = block.y = &rows
    while start < row_count and not status:
        block.rows = block.columns = Range(start, min(start + ROW_CHUNK_SIZE, row_count))
        status = sum_block(job, &block, False, worker)
        start += ROW_CHUNK_SIZE
        if start < row_count and not status:
            block.columns = Range(start, row_count)
            status = sum_block(job, &block, True, worker)
    return status


cdef int sum_weighted_pairs(void* weighted_sum_job, Worker* worker) noexcept nogil:
    """Run the WeightedSumJob `weighted_sum_job`, and return a status."""
    cdef const WeightedSumJob* job = <const WeightedSumJob*>weighted_sum_job
    if not should_use_symmetry(job):
        return sum_block(job, job.problem, False, worker)
    cdef Arena arena = Arena(NULL, False)
    cdef int status = sum_upper_triangle(job, &arena, worker)
    release_arena(&arena)
    return status
