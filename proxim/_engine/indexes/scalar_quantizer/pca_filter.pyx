"""A two-stage filter cascade for a few queries, whose search is bound by memory bandwidth.

The first stage tests a block's PCA-projected codes. The second tests the full codes: those of the rows that pass, which
it gathers, or those of the whole block if too many pass. The remaining rows are evaluated immediately, which
tightens the threshold for the next block.
"""

from libc.stdint cimport int64_t, uint32_t

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.brute_force.scan cimport process_candidates
from proxim._engine.indexes.queries cimport load_next_query_chunk, record_search_progress
from proxim._engine.indexes.scalar_quantizer.codes cimport (
    CodeProducts, allocate_codes, compute_code_products, init_code_products,
)
from proxim._engine.indexes.scalar_quantizer.error_bounds cimport get_score_threshold, make_filter_coefficients
from proxim._engine.indexes.scalar_quantizer.train cimport get_code_kernels, get_quantizer
from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.memory cimport ALIGNMENT
from proxim._engine.types cimport Range, Task, get_length, select_tile_rows
from proxim._kernels.interface cimport (
    FLOAT32, INNER_PRODUCT, NATIVE, NO_MEMORY, FilterCoefficients, PackedBlock, QuantizedRows, RawRows,
    get_projection_error_bound, get_quantization_error_bound,
)
from proxim._kernels.views cimport view_int64s

cdef enum:
    BLOCK_SIZE = 16 * ROW_ALIGNMENT  # the number of reference rows per block
    GATHER_SIZE = ROW_ALIGNMENT  # the number of rows whose full codes are gathered at a time
    MAX_BACKOFF = 32  # the maximum number of consecutive blocks that a stage skips
    CANDIDATE_CAPACITY = BLOCK_SIZE + GATHER_SIZE + ROW_ALIGNMENT  # one block, and the rows pending from earlier ones
    NOT_FILTERED = -1  # a result of apply_filter_stage

# A stage that passes a larger fraction of a block increases the search time.
cdef double MAX_PROJECTED_PASS_FRACTION = 0.06, MAX_FULL_PASS_FRACTION = 0.8
cdef double MAX_GATHERED_FRACTION = 0.25  # It replaces MAX_PROJECTED_PASS_FRACTION if the index has row-major codes.

cdef struct FilterStage:
    QuantizedRows query_codes
    CodeProducts products
    float rounding_error, max_pass_fraction
    bint is_projected
    # Exponential backoff: after a block on which too many rows pass, the stage skips `backoff` blocks.
    int backoff, blocks_to_skip

cdef struct CascadeSearch:  # the state of one task
    Workspace* workspace
    const QuantizedIndex* index
    FilterStage projected_stage, full_stage
    QuantizedRows gathered_codes
    CodeProducts gathered_products  # of the full query codes and `gathered_codes`
    int64_t gathered_rows[GATHER_SIZE]
    int gathered_count, candidate_count
    int passing_columns[BLOCK_SIZE]  # the offsets in the block of the rows that pass the filter
    int64_t candidate_rows[CANDIDATE_CAPACITY]


cdef int apply_filter_stage(CascadeSearch* search, FilterStage* stage, Py_ssize_t query, Range block,
                            float max_score) noexcept nogil:
    """Fill `search.passing_columns` for `block` and return their number, or NOT_FILTERED if `stage` is ineffective."""
    if stage.blocks_to_skip:
        stage.blocks_to_skip -= 1
        return NOT_FILTERED
    cdef Py_ssize_t row_count = get_length(block)
    cdef FilterCoefficients coefficients = make_filter_coefficients(
        search.workspace.params.traits & INNER_PRODUCT, &stage.query_codes, query, max_score, stage.rounding_error,
        stage.is_projected)
    cdef const float* code_products = compute_code_products(&stage.products, query, 1, block.start, row_count)
    cdef int passing_count = F32_KERNELS.filter_quantized_rows(code_products, &coefficients, stage.products.reference,
                                                               block.start, row_count, search.passing_columns)
    if passing_count <= stage.max_pass_fraction * row_count:
        stage.backoff = 0
        return passing_count
    stage.blocks_to_skip = stage.backoff
    stage.backoff = min((4 if 2 * passing_count > row_count else 2) * stage.backoff + 1, MAX_BACKOFF)
    return NOT_FILTERED


cdef inline void add_candidate(CascadeSearch* search, int64_t row) noexcept nogil:
    cdef int64_t[::1] candidate_rows = view_int64s(search.candidate_rows, CANDIDATE_CAPACITY)
    candidate_rows[search.candidate_count] = row
    search.candidate_count += 1


cdef void filter_gathered_rows(CascadeSearch* search, Py_ssize_t query, float max_score) noexcept nogil:
    """Test the full codes of `search.gathered_rows`, and move those that pass to the candidates."""
    cdef CodeProducts* products = &search.gathered_products
    cdef RawRows rows = RawRows(<const char*>search.index.row_major_words, search.gathered_count,
                                products.params.packed_feature_count * sizeof(uint32_t), sizeof(uint32_t), FLOAT32,
                                NATIVE, &search.gathered_rows[0], NULL)
    cdef PackedBlock block = PackedBlock(&rows, 0, rows.row_count, <char*>search.gathered_codes.words, NULL, 0)
    cdef FilterCoefficients coefficients = make_filter_coefficients(
        search.workspace.params.traits & INNER_PRODUCT, products.queries, query, max_score,
        search.full_stage.rounding_error, False)
    cdef int offsets[GATHER_SIZE]
    F32_KERNELS.pack_rows(&products.params, &block, NULL, False)  # It moves each word like a float32.
    cdef int i, passing_count = F32_KERNELS.filter_quantized_rows(
        compute_code_products(products, query, 1, 0, rows.row_count), &coefficients, &search.gathered_codes, 0,
        rows.row_count, offsets)
    for i in range(passing_count):
        add_candidate(search, search.gathered_rows[offsets[i]])
    search.gathered_count = 0


cdef inline void gather_row(CascadeSearch* search, int64_t row) noexcept nogil:
    """Append `row` to `search.gathered_rows`, and prefetch its full codes."""
    cdef const QuantizedRows* codes = &search.index.codes
    cdef Py_ssize_t word_count = search.gathered_products.params.packed_feature_count, i = search.gathered_count, line
    cdef size_t address = <size_t>(search.index.row_major_words + row * word_count)
    for line in range(address // ALIGNMENT, (address + word_count * sizeof(uint32_t) - 1) // ALIGNMENT + 1):
        prefetch(<const void*>(line * ALIGNMENT))
    search.gathered_rows[i] = row
    search.gathered_codes.step[i] = codes.step[row]
    search.gathered_codes.error[i] = codes.error[row]
    search.gathered_codes.extra[i] = codes.extra[row]
    search.gathered_count += 1


cdef void filter_block(CascadeSearch* search, Py_ssize_t query, Range block, float max_score) noexcept nogil:
    """Add each row of `block` that may be within `max_score` of `query` to the candidates or to the gathered rows."""
    cdef int i, passing_count = apply_filter_stage(search, &search.projected_stage, query, block, max_score)
    if passing_count != NOT_FILTERED and search.index.row_major_words:
        for i in range(passing_count):
            gather_row(search, block.start + search.passing_columns[i])
            if search.gathered_count == GATHER_SIZE:
                filter_gathered_rows(search, query, max_score)
        return
    if passing_count == NOT_FILTERED:
        passing_count = apply_filter_stage(search, &search.full_stage, query, block, max_score)
    for i in range(get_length(block) if passing_count == NOT_FILTERED else passing_count):
        add_candidate(search, block.start + (i if passing_count == NOT_FILTERED else search.passing_columns[i]))


cdef void search_one_query(CascadeSearch* search, Py_ssize_t query) noexcept nogil:
    """Search all reference rows for row `query` of `workspace.x_chunk`."""
    cdef Workspace* workspace = search.workspace
    cdef Range columns = workspace.task.problem.columns, block = Range(columns.start, columns.start)
    cdef float max_score = get_score_threshold(workspace, search.index, &search.full_stage.query_codes, query)
    cdef Py_ssize_t row_count
    select_tile_rows(workspace, query, 1)
    while block.stop < columns.stop and not workspace.tile.status:
        # The block size doubles at first, because every row passes the filter until the query has a threshold.
        row_count = min(block.stop - columns.start + ROW_ALIGNMENT, <Py_ssize_t>BLOCK_SIZE, columns.stop - block.stop)
        block = Range(block.stop, block.stop + row_count)
        filter_block(search, query, block, max_score)
        if search.gathered_count and block.stop == columns.stop:
            filter_gathered_rows(search, query, max_score)
        if search.candidate_count >= workspace.kernels.lane_count or block.stop == columns.stop:
            process_candidates(workspace, search.candidate_rows, search.candidate_count)
            search.candidate_count = 0
            max_score = get_score_threshold(workspace, search.index, &search.full_stage.query_codes, query)
        record_search_progress(workspace, row_count * workspace.params.packed_feature_count, row_count)


cdef void init_filter_stage(FilterStage* stage, Task* task, const QuantizedRows* reference_codes,
                            Py_ssize_t feature_count, double rounding_error, bint is_projected) noexcept nogil:
    """Initialize `stage` for `reference_codes`. The arena of `task` records a failed allocation."""
    stage.query_codes = allocate_codes(&task.arena, get_length(task.problem.rows), feature_count)
    init_code_products(&stage.products, get_code_kernels(F32_KERNELS), &stage.query_codes, reference_codes,
                       feature_count, BLOCK_SIZE, &task.arena)
    stage.rounding_error, stage.is_projected = <float>rounding_error, is_projected
    stage.max_pass_fraction = MAX_PROJECTED_PASS_FRACTION if is_projected else MAX_FULL_PASS_FRACTION
    stage.backoff = stage.blocks_to_skip = 0


cdef int search_with_pca_filter(Workspace* workspace, const QuantizedIndex* index) noexcept nogil:
    """Search `index`, which has projected codes, for each query of the task, and return a status."""
    cdef Task* task = workspace.task
    cdef Py_ssize_t feature_count = workspace.params.packed_feature_count, query
    cdef Py_ssize_t projected_count = index.quantizer.projected_feature_count
    cdef CascadeSearch search
    search.workspace, search.index = workspace, index
    init_filter_stage(&search.projected_stage, task, &index.projected_codes, projected_count,
                      3 * get_projection_error_bound(feature_count, projected_count), True)
    init_filter_stage(&search.full_stage, task, &index.codes, feature_count,
                      get_quantization_error_bound(feature_count), False)
    search.gathered_codes = allocate_codes(&task.arena, GATHER_SIZE, feature_count)
    init_code_products(&search.gathered_products, get_code_kernels(F32_KERNELS), &search.full_stage.query_codes,
                       &search.gathered_codes, feature_count, GATHER_SIZE, &task.arena)
    search.gathered_count = search.candidate_count = 0
    if index.row_major_words:
        search.projected_stage.max_pass_fraction = MAX_GATHERED_FRACTION
    if task.arena.has_failed:
        return NO_MEMORY
    cdef Range remaining_rows = task.problem.rows
    while load_next_query_chunk(workspace, &remaining_rows):
        workspace.kernels.quantize_rows(workspace.params, &workspace.x_chunk, get_quantizer(index, workspace.kernels),
                                        True, &search.full_stage.query_codes, &search.projected_stage.query_codes, 0,
                                        workspace.scratch)
        for query in range(workspace.x_chunk.row_count):
            search_one_query(&search, query)
    return workspace.tile.status
