# The filter step: the code products of a block of queries and a range of reference rows select the candidates.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.queries cimport can_skip_rows, get_excluded_index, record_search_progress
from proxim._engine.indexes.scalar_quantizer.candidates cimport (
    CandidateList, QueryBlock, Refiner, add_candidate, defer_all_queries,
)
from proxim._engine.indexes.scalar_quantizer.codes cimport CodeProducts, compute_code_products, prepare_narrow_block
from proxim._engine.indexes.scalar_quantizer.error_bounds cimport (
    ScoreInterval, bound_score, make_filter_coefficients, make_transposed_coefficients, store_column_coefficients,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_output_index
from proxim._engine.types cimport Range, Task, count_completed_pairs, get_length, is_allowed
from proxim._kernels.interface cimport FilterCoefficients, QuantizedRows
from proxim._kernels.views cimport view_floats

cdef struct BlockFilter:  # the resources with which one thread filters rows
    Refiner refiner
    CodeProducts products
    QuantizedRows column_coefficients  # see `store_column_coefficients`
    int* passing_columns  # the offsets of the reference rows that pass one query's filter
    Py_ssize_t block_size  # the maximum number of reference rows per tile
    bint is_inner_product
    float rounding_error

cdef extern from * nogil:
    int[::1] view_ints "VIEW_1D"(const int*, Py_ssize_t) noexcept


cdef inline ScoreInterval bound_pair_score(const BlockFilter* state, Py_ssize_t query, Py_ssize_t row,
                                           float code_product) noexcept nogil:
    return bound_score(state.is_inner_product, state.products.queries, query, state.products.reference, row,
                       code_product, state.rounding_error)


cdef inline void collect_row_candidates(BlockFilter* state, QueryBlock* block, Py_ssize_t query, Range columns,
                                        const float[::1] code_products) noexcept nogil:
    """Add the reference rows in `columns` that pass the filter of `query` to its list."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    if candidate_list.filter_score != candidate_list.max_score:
        candidate_list.filter_score = candidate_list.max_score
        candidate_list.coefficients = make_filter_coefficients(state.is_inner_product, &block.codes, query,
                                                               candidate_list.max_score, state.rounding_error, False)
    cdef const int[::1] offsets = view_ints(state.passing_columns, F32_KERNELS.filter_quantized_rows(
        &code_products[0], &candidate_list.coefficients, state.products.reference, columns.start, get_length(columns),
        state.passing_columns))
    cdef const Task* task = state.refiner.workspace.task
    cdef Py_ssize_t query_row = block.rows.start + query, i
    cdef int64_t row, output_index
    for i in range(offsets.shape[0]):
        row = columns.start + offsets[i]
        output_index = get_output_index(&task.problem.y.rows, row)
        if output_index == get_excluded_index(task, query_row) or not is_allowed(task.reduction, output_index):
            continue
        if not can_skip_rows(task, query_row, &task.problem.y.rows, Range(row, row + 1)):
            add_candidate(&state.refiner, block, query, row,
                          bound_pair_score(state, query, row, code_products[offsets[i]]))


cdef inline void update_column_filter(BlockFilter* state, const QueryBlock* mirror, Py_ssize_t row,
                                      Py_ssize_t offset) noexcept nogil:
    """Set column `offset` of `state.column_coefficients` to the filter of `row`, which is a query of `mirror`."""
    cdef const CandidateList* candidate_list = mirror.candidate_lists + (row - mirror.rows.start)
    store_column_coefficients(state.products.reference, row, candidate_list.max_score, state.rounding_error,
                              &state.column_coefficients, offset)
    if candidate_list.is_deferred:
        state.column_coefficients.extra[offset] = INFINITY


cdef inline void collect_column_candidates(BlockFilter* state, const QueryBlock* block, Py_ssize_t query,
                                           QueryBlock* mirror, Range columns,
                                           const float[::1] code_products) noexcept nogil:
    """Add `query` of `block` to the lists of the rows in `columns`, which are queries of `mirror`, where it passes."""
    cdef FilterCoefficients coefficients = make_transposed_coefficients(&block.codes, query, state.rounding_error)
    cdef const int[::1] offsets = view_ints(state.passing_columns, F32_KERNELS.filter_quantized_rows(
        &code_products[0], &coefficients, &state.column_coefficients, 0, get_length(columns), state.passing_columns))
    cdef Py_ssize_t row, i
    for i in range(offsets.shape[0]):
        row = columns.start + offsets[i]
        add_candidate(&state.refiner, mirror, row - mirror.rows.start, block.rows.start + query,
                      bound_pair_score(state, query, row, code_products[offsets[i]]))
        update_column_filter(state, mirror, row, offsets[i])


cdef inline bint can_skip_tile(const Task* task, Range query_rows, Range columns) noexcept nogil:
    """Return whether the reduction excludes the reference rows in `columns` for all `query_rows`."""
    cdef Py_ssize_t row
    for row in range(query_rows.start, query_rows.stop):
        if not can_skip_rows(task, row, &task.problem.y.rows, columns):
            return False
    return True


cdef inline void filter_tiles(BlockFilter* state, QueryBlock* block, Range columns, QueryBlock* mirror) noexcept nogil:
    """Filter up to `state.block_size` `columns` for every query of `block`; see `filter_columns`."""
    cdef Py_ssize_t query_count = get_length(block.rows), column_count = get_length(columns), i
    cdef Range queries = Range(0, 0)
    cdef const float* code_products
    prepare_narrow_block(&state.products, columns.start, column_count)
    if mirror:
        for i in range(column_count):
            update_column_filter(state, mirror, columns.start + i, i)
    while queries.stop < query_count:
        queries = Range(queries.stop, min(queries.stop + F32_KERNELS.tile_rows, query_count))
        if can_skip_tile(state.refiner.workspace.task,
                         Range(block.rows.start + queries.start, block.rows.start + queries.stop), columns):
            continue
        code_products = compute_code_products(&state.products, queries.start, get_length(queries), columns.start,
                                              column_count)
        for i in range(queries.start, queries.stop):
            if not block.candidate_lists[i].is_deferred:
                collect_row_candidates(state, block, i, columns, view_floats(code_products, column_count))
            if mirror:
                collect_column_candidates(state, block, i, mirror, columns, view_floats(code_products, column_count))
            code_products += state.products.tile.stride


cdef inline void filter_columns(BlockFilter* state, QueryBlock* block, Range columns,
                                QueryBlock* mirror) noexcept nogil:
    """Collect the candidates among the reference rows in `columns` for every query of `block`.

    Unless `mirror` is NULL, it holds those rows as queries, and receives the rows of `block` as candidates.
    """
    cdef const Task* task = state.refiner.workspace.task
    cdef Range chunk = Range(columns.start, columns.start)
    cdef Py_ssize_t chunk_size
    cdef int64_t pair_count
    state.products.queries, state.products.query_corrections = &block.codes, block.corrections
    while chunk.stop < columns.stop and not state.refiner.workspace.tile.status:
        # The size doubles at first, because every row passes the filter until a query has a threshold.
        chunk_size = state.block_size if mirror else max(chunk.stop - columns.start, <Py_ssize_t>ROW_ALIGNMENT)
        chunk = Range(chunk.stop, min(chunk.stop + min(chunk_size, state.block_size), columns.stop))
        filter_tiles(state, block, chunk, mirror)
        pair_count = get_length(chunk) * get_length(block.rows)
        record_search_progress(state.refiner.workspace, pair_count * task.problem.params.packed_feature_count,
                               0 if task.is_trial else 2 * pair_count if mirror
                               else count_completed_pairs(task, pair_count))
        if not mirror and 2 * block.deferred_count > get_length(block.rows):
            defer_all_queries(block)
            return
