"""Filter-and-refine search of quantized rows, for a block of queries at a time.

Ordinarily a task filters all reference rows for its queries. Under SYMMETRIC_FILTER, each pair of blocks is filtered
once for both, before the tasks refine the candidates. That is exact because a query's threshold only falls. The pairs
run in the rounds of a round-robin tournament, so that no two threads have the same block. Functions that return an
int return a status.
"""

from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.pivot_scan cimport get_sample_index
from proxim._engine.indexes.queries cimport load_next_query_chunk
from proxim._engine.indexes.scalar_quantizer.block_filter cimport BlockFilter, filter_columns
from proxim._engine.indexes.scalar_quantizer.candidates cimport (
    CandidateList, Refiner, ScoredCandidate, defer_all_queries, finish_query, init_candidate_list,
)
from proxim._engine.indexes.scalar_quantizer.codes cimport allocate_codes, allocate_corrections, init_code_products
from proxim._engine.indexes.scalar_quantizer.train cimport get_code_kernels, get_quantizer
from proxim._engine.parallel cimport run_tasks
from proxim._engine.sources.source cimport ROW_ALIGNMENT, Source, select_rows
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, merge_arenas, release_arena
from proxim._engine.support.top_k_buffer cimport allocate_top_k_buffer
from proxim._engine.types cimport UPPER_TRIANGLE, Range, Task, get_length, make_task
from proxim._kernels.interface cimport (
    INNER_PRODUCT, NO_MEMORY, Quantizer, get_code_word_count, get_quantization_error_bound,
)
from proxim._kernels.views cimport view_bytes

cdef enum:
    CODE_BLOCK_BYTES = 192 * 1024  # The codes of one block share a 512 KB L2 cache with those of the queries.
    MAX_BLOCK_SIZE = 8 * ROW_ALIGNMENT  # the maximum number of reference rows per block
    SAMPLE_QUERY_COUNT = 24

cdef struct Tournament:
    Job* job
    QueryBlock* blocks
    Py_ssize_t block_count
    Py_ssize_t center  # A round pairs the blocks at equal distances before and after this one, in a cycle.


cdef int init_block_filter(BlockFilter* state, Workspace* workspace, const QuantizedIndex* index) noexcept nogil:
    cdef Task* task = workspace.task
    cdef Py_ssize_t feature_count = workspace.params.packed_feature_count, k = task.reduction.neighbor_count
    cdef Py_ssize_t capacity = get_candidate_capacity(k, get_length(task.problem.columns))
    cdef Py_ssize_t cached_row_count = CODE_BLOCK_BYTES // (4 * get_code_word_count(feature_count))
    workspace.x_chunk.start = workspace.x_chunk.row_count = 0
    state.refiner = Refiner(workspace, index, <int64_t*>allocate_bytes(&task.arena, capacity * sizeof(int64_t)), k,
                            3 * capacity // 4)
    state.is_inner_product = workspace.params.traits & INNER_PRODUCT
    state.rounding_error = <float>get_quantization_error_bound(feature_count)
    state.block_size = max(1, min(cached_row_count, <Py_ssize_t>MAX_BLOCK_SIZE) // ROW_ALIGNMENT) * ROW_ALIGNMENT
    state.passing_columns = <int*>allocate_bytes(&task.arena, state.block_size * sizeof(int))
    init_code_products(&state.products, get_code_kernels(F32_KERNELS), NULL, &index.codes, feature_count,
                       state.block_size, &task.arena)
    if task.plan.variants & NARROW_CODES:
        state.products.reference_corrections = allocate_corrections(&task.arena, state.block_size, feature_count)
    if task.plan.variants & SYMMETRIC_FILTER:
        state.column_coefficients = allocate_codes(&task.arena, state.block_size, 0)
    return NO_MEMORY if task.arena.has_failed else 0


cdef int allocate_query_block(QueryBlock* block, Task* task, Py_ssize_t capacity) noexcept nogil:
    """Allocate `block` for the rows of `task`, in its arena, with `capacity` candidates per query."""
    cdef Py_ssize_t query_count = get_length(task.problem.rows), query
    cdef Py_ssize_t feature_count = task.problem.params.packed_feature_count
    block[0] = QueryBlock(task.problem.rows, task.state, allocate_codes(&task.arena, query_count, feature_count), NULL,
                          <CandidateList*>allocate_bytes(&task.arena, query_count * sizeof(CandidateList)),
                          allocate_top_k_buffer(&task.arena, query_count, task.reduction.neighbor_count, 0),
                          capacity, 0)
    if task.plan.variants & NARROW_CODES:
        block.corrections = allocate_corrections(&task.arena, query_count, feature_count)
    cdef ScoredCandidate* candidates = <ScoredCandidate*>allocate_bytes(
        &task.arena, query_count * capacity * sizeof(ScoredCandidate))
    if task.arena.has_failed:
        return NO_MEMORY
    for query in range(query_count):
        block.candidate_lists[query].candidates = candidates + query * capacity
    return 0


cdef int start_query_block(const Refiner* refiner, QueryBlock* block) noexcept nogil:
    """Quantize the queries of `block`, and initialize their candidate lists."""
    cdef Workspace* workspace = refiner.workspace
    cdef const Quantizer* quantizer = get_quantizer(refiner.index, workspace.kernels)
    cdef Range remaining_rows = block.rows
    cdef Py_ssize_t start, query
    while load_next_query_chunk(workspace, &remaining_rows):
        start = workspace.x_chunk.start - block.rows.start
        if block.corrections:
            get_code_kernels(workspace.kernels).quantize_narrow_rows(workspace.params, &workspace.x_chunk, quantizer,
                                                                     True, &block.codes, start, workspace.scratch)
        else:
            workspace.kernels.quantize_rows(workspace.params, &workspace.x_chunk, quantizer, True, &block.codes, NULL,
                                            start, workspace.scratch)
    if workspace.tile.status:
        return workspace.tile.status
    if block.corrections:
        get_code_kernels(F32_KERNELS).prepare_narrow_queries(
            &block.codes, get_length(block.rows), get_code_word_count(workspace.params.packed_feature_count),
            block.corrections)
    for query in range(get_length(block.rows)):
        init_candidate_list(refiner, block, query)
    return 0


cdef int finish_query_block(const Refiner* refiner, const QueryBlock* block, uint8_t* fallback_flags) noexcept nogil:
    """Refine the candidates of `block`, and flag each query for which the caller must search by brute force."""
    cdef uint8_t[::1] needs_fallback = view_bytes(fallback_flags, get_length(block.rows))
    cdef Py_ssize_t query
    for query in range(needs_fallback.shape[0]):
        if refiner.workspace.tile.status:
            break
        needs_fallback[query] = not finish_query(refiner, block, query)
    return refiner.workspace.tile.status


cdef int search_query_block(Workspace* workspace, const QuantizedIndex* index, QueryBlock* block,
                            uint8_t* needs_fallback) noexcept nogil:
    """Set `block` to the queries of the task, and search all of `index` for them."""
    cdef Task* task = workspace.task
    cdef Range columns = task.problem.columns
    cdef Py_ssize_t capacity = get_candidate_capacity(task.reduction.neighbor_count, get_length(columns))
    cdef BlockFilter state
    if init_block_filter(&state, workspace, index) or allocate_query_block(block, task, capacity):
        return NO_MEMORY
    if start_query_block(&state.refiner, block):
        return workspace.tile.status
    if task.problem.layout == UPPER_TRIANGLE:
        columns.start = block.rows.start
    filter_columns(&state, block, columns, NULL)
    return finish_query_block(&state.refiner, block, needs_fallback)


cdef int search_quantized_index(Workspace* workspace, const QuantizedIndex* index,
                                uint8_t* needs_fallback) noexcept nogil:
    """Search `index` for each query of the task.

    `needs_fallback` receives one flag per query, which is set if the caller must search for it by brute force.
    """
    cdef QueryBlock block
    return search_query_block(workspace, index, &block, needs_fallback)


# The symmetric filter

cdef int search_sample(Task* task, const QuantizedIndex* index, double* refined_count) noexcept nogil:
    cdef int64_t row_indices[SAMPLE_QUERY_COUNT]
    cdef uint8_t needs_fallback[SAMPLE_QUERY_COUNT]
    cdef Py_ssize_t row_count = get_length(task.problem.rows), i
    cdef Workspace workspace
    cdef QueryBlock block
    for i in range(SAMPLE_QUERY_COUNT):
        row_indices[i] = get_sample_index(i, SAMPLE_QUERY_COUNT, row_count)
    cdef Source sample = select_rows(task.problem.x, row_indices, SAMPLE_QUERY_COUNT, &task.arena)
    task.is_trial, task.problem.x, task.problem.rows = True, &sample, Range(0, SAMPLE_QUERY_COUNT)
    if task.arena.has_failed or task.reduction.start_task(task) or init_workspace(&workspace, task):
        return NO_MEMORY
    cdef int status = search_query_block(&workspace, index, &block, needs_fallback)
    if status:
        return status
    refined_count[0] = 0
    for i in range(SAMPLE_QUERY_COUNT):
        refined_count[0] += (get_candidate_capacity(task.reduction.neighbor_count, row_count) if needs_fallback[i]
                             else block.candidate_lists[i].refined_count) / <double>SAMPLE_QUERY_COUNT
    return 0


cdef int measure_refined_count(Job* job, Worker* worker, double* refined_count) noexcept nogil:
    """Set `refined_count` to the mean number of exact values that a sample of the queries needs."""
    cdef Task task = make_task(&job.problem, &job.plan, job.reduction, worker)
    cdef int status = search_sample(&task, <const QuantizedIndex*>job.index_data, refined_count)
    release_arena(&task.arena)
    return status


cdef int filter_block_pair(Job* job, QueryBlock* block, QueryBlock* mirror, Worker* worker) noexcept nogil:
    """Filter two blocks against each other. If `mirror` is NULL, start `block` and filter it against itself."""
    cdef Task task = make_task(&job.problem, &job.plan, job.reduction, worker)
    cdef Workspace workspace
    cdef BlockFilter state
    cdef int status = init_workspace(&workspace, &task)
    if not status:
        status = init_block_filter(&state, &workspace, <const QuantizedIndex*>job.index_data)
    if not status and not mirror:
        status = start_query_block(&state.refiner, block)
    if not status:
        filter_columns(&state, block, mirror.rows if mirror else block.rows, mirror)
        status = workspace.tile.status
    release_arena(&task.arena)
    return status


cdef int run_diagonal_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const Tournament* tournament = <const Tournament*>context
    return filter_block_pair(tournament.job, tournament.blocks + task_index, NULL, worker)


cdef int run_pair_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    """Filter one pair of a round. In a cycle of odd length, every pair has exactly one center."""
    cdef const Tournament* tournament = <const Tournament*>context
    cdef Py_ssize_t cycle_length = tournament.block_count | 1, distance = task_index + 1
    cdef Py_ssize_t i = (tournament.center + cycle_length - distance) % cycle_length
    cdef Py_ssize_t j = (tournament.center + distance) % cycle_length
    if max(i, j) == tournament.block_count:  # the position that makes the length odd
        return 0
    return filter_block_pair(tournament.job, tournament.blocks + i, tournament.blocks + j, worker)


cdef int allocate_tournament_block(Job* job, QueryBlock* block, Py_ssize_t start, Worker* worker) noexcept nogil:
    """Allocate `block` and its partial result in `job.arena`, for the task of `job` that begins at row `start`."""
    cdef Task task = make_task(&job.problem, &job.plan, job.reduction, worker)
    cdef Py_ssize_t capacity = get_symmetric_capacity(job.reduction.neighbor_count, get_length(job.problem.columns),
                                                      job.problem.params.packed_feature_count)
    task.problem.rows = Range(start, min(start + job.plan.task_row_count, job.problem.rows.stop))
    cdef int status = job.reduction.start_task(&task)
    if not status:
        status = allocate_query_block(block, &task, capacity)
    merge_arenas(&job.arena, &task.arena)
    return status


cdef bint defer_ineffective_search(const Tournament* tournament) noexcept nogil:
    """If more than half of the queries are deferred, defer the others too, and return True."""
    cdef Py_ssize_t deferred_count = 0, i
    for i in range(tournament.block_count):
        deferred_count += tournament.blocks[i].deferred_count
    if 2 * deferred_count <= get_length(tournament.job.problem.rows):
        return False
    for i in range(tournament.block_count):
        defer_all_queries(tournament.blocks + i)
    return True


cdef int filter_symmetrically(Job* job, Worker* worker, QueryBlock** blocks) noexcept nogil:
    """Set `blocks` to one block per task of `job`, with the candidates of its queries among all rows."""
    cdef Py_ssize_t block_count = ceil_div(get_length(job.problem.rows), job.plan.task_row_count), i
    cdef int status
    blocks[0] = <QueryBlock*>allocate_bytes(&job.arena, block_count * sizeof(QueryBlock))
    if not blocks[0]:
        return NO_MEMORY
    for i in range(block_count):
        status = allocate_tournament_block(job, blocks[0] + i, i * job.plan.task_row_count, worker)
        if status:
            return status
    cdef Tournament tournament = Tournament(job, blocks[0], block_count, 0)
    status = run_tasks(worker, run_diagonal_task, &tournament, block_count, job.plan.thread_count)
    while not status and tournament.center < block_count | 1 and not defer_ineffective_search(&tournament):
        status = run_tasks(worker, run_pair_task, &tournament, block_count // 2, job.plan.thread_count)
        tournament.center += 1
    return status


cdef int finish_symmetric_search(Workspace* workspace, const QuantizedIndex* index, QueryBlock* block,
                                 uint8_t* needs_fallback) noexcept nogil:
    """Continue the task from the partial result of `block`, which has its rows; see `search_quantized_index`."""
    cdef BlockFilter state
    if init_block_filter(&state, workspace, index):
        return NO_MEMORY
    workspace.task.state = block.reduction_state
    return finish_query_block(&state.refiner, block, needs_fallback)
