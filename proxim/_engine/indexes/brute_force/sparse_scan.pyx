"""Brute-force evaluation of sparse rows, one query against one chunk of reference rows at a time.

A pair's intersection sum, which sources/sparse.pyx defines, comes from a hash join of the two rows or from an inverted
index. Both add in ascending order of the features, so a value's bits depend neither on the plan nor on which row is
the query.
"""

from libc.math cimport NAN, isnan
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.brute_force.dominant_entries cimport (
    MAX_DOMINANT_COUNT, can_split_rows, compute_remainder_sum, compute_split_total, have_same_dominant_features,
    split_row, view_dominant_splits,
)
from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.queries cimport record_search_progress
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_output_index, make_source
from proxim._engine.sources.sparse cimport (
    PRODUCTS, SparseTerm, allocate_summaries, compute_intersection_term, compute_merged_pair, get_feature_weight,
    get_sparse_row, get_sparse_term, is_decomposable, load_sparse_rows, slice_row_summaries,
)
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._engine.types cimport TILE_PADDING, UPPER_TRIANGLE, Problem, count_completed_pairs, get_length
from proxim._kernels.interface cimport (
    ANGLE, CENTER, COSINE, NO_MEMORY, TANIMOTO, UNDEFINED_AT_ZERO, PackedBlock, RawRows, Tile, binary_search,
)
from proxim._kernels.views cimport view_doubles

cdef enum:
    BUCKET_COUNT = 1 << 12  # bucket_heads takes half of a 32 KB L1 cache
    PROBE_BATCH_SIZE = 256  # the number of entries per batch of hash table lookups
    MIN_SEARCHED_LENGTH_RATIO = 16  # In a row this many times as long as the query, binary search is faster.
    MERGE_WORK = 256  # the work per entry of compute_merged_pair that is reported to record_progress
    MAX_PAIRS_PER_SPLIT_PAIR = 32  # Accumulating a second sum costs as much as merging one in this many pairs.


cdef inline Py_ssize_t get_bucket(int64_t feature) noexcept nogil:
    return feature & (BUCKET_COUNT - 1)


cdef inline PackedBlock make_unpacked_block(const RawRows* rows, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
    """Return a block that identifies a range of `rows`, and holds no values."""
    return PackedBlock(rows, start, row_count, NULL, NULL, 0)


cdef inline void clear_query(SparseWorkspace* sparse) noexcept nogil:
    """Remove the current query from the hash table."""
    cdef Py_ssize_t entry
    for entry in range(sparse.query.entry_count):
        sparse.bucket_heads[get_bucket(sparse.query.features[entry])] = 0
    sparse.query = SparseRow(NULL, NULL, 0)


cdef void set_query(SparseWorkspace* sparse, Py_ssize_t query_row) noexcept nogil:
    """Make `query_row` the current query, and insert its entries into the hash table."""
    cdef Py_ssize_t entry, bucket
    clear_query(sparse)
    sparse.query_row, sparse.query = query_row, get_sparse_row(&sparse.queries, query_row)
    for entry in range(sparse.query.entry_count):
        bucket = get_bucket(sparse.query.features[entry])
        sparse.entry_links[entry] = sparse.bucket_heads[bucket]
        sparse.bucket_heads[bucket] = entry + 1


cdef double search_intersection_sum(const SparseWorkspace* sparse, SparseTerm term, SparseRow row) noexcept nogil:
    """Return the result of `compute_intersection_sum` by a binary search of `row` for each entry of the query."""
    cdef SparseRow query = sparse.query
    cdef Py_ssize_t entry, match
    cdef double total = 0
    for entry in range(query.entry_count):
        match = binary_search(row.features, 0, row.entry_count, query.features[entry])
        if match >= 0:
            total += (get_feature_weight(sparse.params, query.features[entry])
                      * compute_intersection_term(term, query.values[entry], row.values[match]))
    return total


cdef inline double compute_intersection_sum(const SparseWorkspace* sparse, SparseTerm term,
                                            SparseRow row) noexcept nogil:
    """Return the intersection sum of the current query and `row` for `term`.

    Whether the query has a feature is unpredictable, so a branchless pass first lists the entries of `row` whose bucket
    is not empty.
    """
    cdef SparseRow query = sparse.query
    cdef Py_ssize_t probed_entries[PROBE_BATCH_SIZE]
    cdef Py_ssize_t start = 0, probe_count, entry, i
    cdef double total = 0
    cdef int link
    if row.entry_count > MIN_SEARCHED_LENGTH_RATIO * query.entry_count:
        return search_intersection_sum(sparse, term, row)
    while start < row.entry_count:
        probe_count = 0
        for entry in range(start, min(start + PROBE_BATCH_SIZE, row.entry_count)):
            probed_entries[probe_count] = entry
            probe_count += sparse.bucket_heads[get_bucket(row.features[entry])] != 0
        for i in range(probe_count):
            entry = probed_entries[i]
            link = sparse.bucket_heads[get_bucket(row.features[entry])]
            while link and query.features[link - 1] != row.features[entry]:
                link = sparse.entry_links[link - 1]
            if link:
                total += (get_feature_weight(sparse.params, row.features[entry])
                          * compute_intersection_term(term, query.values[link - 1], row.values[entry]))
        start += PROBE_BATCH_SIZE
    return total


cdef inline void complete_totals(const MeasureParams* params, int term_index, RowSummaries x, RowSummaries y,
                                 double[::1] totals) noexcept nogil:
    """Convert `totals` from the intersection sums of one row `x` with the rows `y` to the totals of a term.

    A total that may have lost too many digits to cancellation becomes NaN.
    """
    cdef double x_self_total = x.self_total[0], x_norm = x.norm[0], x_error = x.error_bound[0], x_offset = x.offset[0]
    cdef double self_total_sum, max_fraction, min_fraction, total
    cdef bint is_product = get_sparse_term(params, term_index) == PRODUCTS
    cdef Py_ssize_t row_count = totals.shape[0], j
    if is_product and params.row_transform == CENTER:
        for j in range(row_count):
            totals[j] -= x_offset * y.offset[j]
    if is_product and x_error > 1:
        for j in range(row_count):
            totals[j] = NAN if y.error_bound[j] > 1 else totals[j]
    if is_product and (params.postprocess == COSINE or params.symbol_bits):
        return  # the cosine has a guard in its postprocess step, and bit counts are exact
    if is_product:
        # Reject the pairs of nearly equal rows, because the distance between equal rows must be exactly 0.
        max_fraction = 0.5 - 1e-9 if params.postprocess == TANIMOTO else 1
        for j in range(row_count):
            totals[j] = totals[j] if totals[j] <= max_fraction * (x_self_total + y.self_total[j]) else NAN
    elif params.postprocess == ANGLE:
        for j in range(row_count):
            total = 2 + totals[j] * (x_norm * y.norm[j])
            totals[j] = total if total >= 2 * min(x_error, y.error_bound[j]) else NAN
    else:
        for j in range(row_count):
            self_total_sum = x_self_total + y.self_total[j]
            total = self_total_sum + totals[j]
            min_fraction = min(x_error, y.error_bound[j])
            min_fraction = min_fraction if min_fraction else x_error + y.error_bound[j]
            totals[j] = total if total >= self_total_sum * min_fraction else NAN


cdef inline int64_t get_reference_row(const SparseWorkspace* sparse, Py_ssize_t column) noexcept nogil:
    return sparse.candidate_rows[column] if sparse.candidate_rows else column


cdef inline void join_reference_rows(SparseWorkspace* sparse, Py_ssize_t start_column,
                                     Py_ssize_t column_count) noexcept nogil:
    """Fill `sparse.gathered_summaries` and `sparse.totals` for the `column_count` columns from `start_column`."""
    cdef const MeasureParams* params = sparse.params
    cdef RowSummaries gathered = sparse.gathered_summaries, summary
    cdef Py_ssize_t term_stride = get_term_stride(sparse), j
    cdef double* totals = sparse.totals
    cdef SparseRow row
    cdef SparseTerm term
    cdef int term_index
    cdef bint gathers_only_norms = needs_only_norms(sparse)
    for j in range(column_count):
        summary = slice_row_summaries(sparse.reference, get_reference_row(sparse, start_column + j))
        gathered.norm[j] = summary.norm[0]
        if not gathers_only_norms:
            gathered.self_total[j], gathered.error_bound[j] = summary.self_total[0], summary.error_bound[0]
            gathered.offset[j] = summary.offset[0] if params.row_transform == CENTER else 0
    for j in range(column_count):
        row = get_sparse_row(sparse.reference, get_reference_row(sparse, start_column + j))
        for term_index in range(params.term_count):
            term = get_sparse_term(params, term_index)
            if term == PRODUCTS:  # a constant argument specializes the loop for the most common term
                totals[term_index * term_stride + j] = compute_intersection_sum(sparse, PRODUCTS, row)
            else:
                totals[term_index * term_stride + j] = compute_intersection_sum(sparse, term, row)


cdef const DominantSplit* get_chunk_splits(SparseWorkspace* sparse, Range rows) noexcept nogil:
    """Return the splits of the reference `rows`, which are cached for the next query, or NULL if allocation fails."""
    cdef Workspace* workspace = &sparse.workspace
    cdef Py_ssize_t row
    if not sparse.chunk_splits:
        sparse.chunk_splits = <DominantSplit*>allocate_bytes(&workspace.task.arena,
                                                             workspace.tile.stride * sizeof(DominantSplit))
    if not sparse.chunk_splits:
        workspace.tile.status |= NO_MEMORY
        return NULL
    cdef DominantSplit[::1] splits = view_dominant_splits(sparse.chunk_splits, workspace.tile.stride)
    if rows.start != sparse.split_rows.start or rows.stop != sparse.split_rows.stop:
        for row in range(rows.start, rows.stop):
            split_row(sparse.params, sparse.reference, row, &splits[row - rows.start])
        sparse.split_rows = rows
    return sparse.chunk_splits


cdef bint recompute_split_totals(SparseWorkspace* sparse, Py_ssize_t start_column, double[::1] totals) noexcept nogil:
    """Recompute the rejected `totals` of the rows that have the query's dominant features. Return whether any has."""
    cdef const MeasureParams* params = sparse.params
    cdef Py_ssize_t column_count = totals.shape[0], split_pair_count = 0, row, j
    cdef const double[::1] remainder_sums = view_doubles(sparse.totals + get_term_stride(sparse), column_count)
    cdef const DominantSplit* chunk_splits = NULL
    cdef DominantSplit query_split, row_split
    cdef double weights[MAX_DOMINANT_COUNT]
    split_row(params, &sparse.queries, sparse.query_row, &query_split)
    if not query_split.dominant_count:
        return False
    for j in range(query_split.dominant_count):
        weights[j] = get_feature_weight(params, query_split.features[j])
    if sparse.has_remainder_sums:
        chunk_splits = get_chunk_splits(sparse, Range(start_column, start_column + column_count))
    cdef const DominantSplit[::1] splits = view_dominant_splits(chunk_splits, column_count)
    if chunk_splits:
        for j in range(column_count):
            if isnan(totals[j]) and have_same_dominant_features(&query_split, &splits[j]):
                totals[j] = compute_split_total(&query_split, &splits[j], weights, remainder_sums[j])
                split_pair_count += 1
    else:
        for j in range(column_count):
            if not isnan(totals[j]):
                continue
            row = get_reference_row(sparse, start_column + j)
            split_row(params, sparse.reference, row, &row_split)
            if have_same_dominant_features(&query_split, &row_split):
                totals[j] = compute_split_total(&query_split, &row_split, weights, compute_remainder_sum(
                    params, &query_split, sparse.query, get_sparse_row(sparse.reference, row)))
                split_pair_count += 1
    sparse.expects_dominant_entries = split_pair_count * MAX_PAIRS_PER_SPLIT_PAIR > column_count
    return split_pair_count > 0


cdef bint compute_decomposed_values(SparseWorkspace* sparse, Py_ssize_t start_column, Py_ssize_t column_count,
                                    double* out) noexcept nogil:
    """Write the query's unconverted values to `out` from intersection sums, and return whether any is NaN."""
    cdef const MeasureParams* params = sparse.params
    cdef RowSummaries x = slice_row_summaries(&sparse.queries, sparse.query_row), y = sparse.gathered_summaries
    cdef int term_index
    if sparse.has_intersection_sums:
        y = slice_row_summaries(sparse.reference, start_column)
    else:
        join_reference_rows(sparse, start_column, column_count)
    for term_index in range(params.term_count):
        complete_totals(params, term_index, x, y, view_doubles(sparse.totals + term_index * get_term_stride(sparse),
                                                               column_count))
    cdef MeasureParams tiled_params = params[0]
    cdef Tile tile
    tiled_params.is_per_pair = False
    tile.params, tile.is_paired = &tiled_params, False
    tile.totals, tile.stride = sparse.totals, sparse.workspace.tile.stride
    tile.x = PackedBlock(NULL, 0, 1, NULL, <char*>x.norm, 0)
    tile.y = PackedBlock(NULL, 0, column_count, NULL, <char*>y.norm, 0)
    cdef double[::1] totals = view_doubles(sparse.totals, column_count)
    sparse.expects_dominant_entries = False
    if not sparse.has_remainder_sums and not F64_KERNELS.postprocess_totals(&tile, out, 0):
        return False
    if (can_split_rows(params) and recompute_split_totals(sparse, start_column, totals)) or sparse.has_remainder_sums:
        return F64_KERNELS.postprocess_totals(&tile, out, 0)
    return True


cdef inline double compute_merged_value(SparseWorkspace* sparse, Py_ssize_t column) noexcept nogil:
    """Return the unconverted value of the query and the row in `column`, by merging the two rows."""
    cdef SparseRow query = sparse.query, row = get_sparse_row(sparse.reference, get_reference_row(sparse, column))
    cdef Workspace* workspace = &sparse.workspace
    if sparse.params.traits & UNDEFINED_AT_ZERO and not (query.entry_count and row.entry_count):
        return NAN
    cdef double value = compute_merged_pair(sparse.params, query, row, &workspace.tile.status)
    record_search_progress(workspace, MERGE_WORK * (query.entry_count + row.entry_count), 0)
    return value


cdef void compute_query_values(SparseWorkspace* sparse, Py_ssize_t start_column, Py_ssize_t column_count,
                               double* out) noexcept nogil:
    """Write the final values of the query with the `column_count` columns from `start_column` to `out`."""
    cdef const MeasureParams* params = sparse.params
    cdef double[::1] values = view_doubles(out, column_count)
    cdef const Tile* tile = &sparse.workspace.tile
    cdef bint needs_merge = True, is_rounded_on_store = tile.destination and tile.destination_size == sizeof(float)
    cdef Py_ssize_t j
    if sparse.is_decomposable:  # for bits, a NaN is an undefined value and never a rejected total
        needs_merge = compute_decomposed_values(sparse, start_column, column_count, out) and not params.symbol_bits
    if needs_merge:
        for j in range(column_count):
            if not tile.status and (not sparse.is_decomposable or isnan(values[j])):
                values[j] = compute_merged_value(sparse, start_column + j)
    if params.conversion_count or (params.has_f32_result and not is_rounded_on_store):
        F64_KERNELS.apply_conversions(params, out, column_count)
    if sparse.exclusion_marks:
        for j in range(column_count):
            values[j] = NAN if sparse.exclusion_marks[start_column + j] < 0 else values[j]


cdef void evaluate_sparse_tile(const Source* x, const Source* y, Tile* tile) noexcept nogil:
    """Fill `tile.values`. This is the `Source.evaluate` of sparse rows."""
    cdef SparseWorkspace* sparse = <SparseWorkspace*>x.context
    cdef Py_ssize_t j
    if not tile.is_paired:
        compute_query_values(sparse, tile.y.start, tile.y.row_count, tile.values)
        return
    for j in range(tile.y.row_count):
        set_query(sparse, tile.x.start + j)
        compute_query_values(sparse, tile.y.start + j, 1, tile.values + j)


cdef void process_reference_chunk(SparseWorkspace* sparse) noexcept nogil:
    """Pass the pairs of the current query with `workspace.y_chunk` to the reduction, or the paired rows if PAIRED."""
    cdef Workspace* workspace = &sparse.workspace
    cdef const SparseRows* reference = sparse.reference
    cdef int64_t pair_work = 8
    if not sparse.has_intersection_sums:
        pair_work = 64 + 32 * reference.indptr[reference.row_count] // reference.row_count
    if workspace.tile.is_paired:
        workspace.tile.x = workspace.x_chunk
    else:
        workspace.tile.x = make_unpacked_block(&sparse.x.rows, sparse.query_row, 1)
    workspace.tile.y = workspace.y_chunk
    workspace.task.reduction.process_tile(workspace)
    record_search_progress(workspace, workspace.y_chunk.row_count * pair_work, 0)


cdef inline Range get_required_columns(const SparseWorkspace* sparse, Py_ssize_t query_row) noexcept nogil:
    cdef const Problem* problem = &sparse.workspace.task.problem
    return Range(query_row if problem.layout == UPPER_TRIANGLE else problem.columns.start, problem.columns.stop)


cdef void scan_reference_chunks(SparseWorkspace* sparse, Range query_rows, IntersectionAccumulator accumulate,
                                void* context) noexcept nogil:
    """Pass all pairs of `query_rows` to the reduction, one chunk of reference rows at a time for cache locality.

    `accumulate` is called with `context` to compute the intersection sums. If it is NULL, a hash join computes them.
    """
    cdef Workspace* workspace = &sparse.workspace
    cdef Range columns = get_required_columns(sparse, query_rows.start)
    cdef Py_ssize_t query_row, column_count
    sparse.has_intersection_sums = accumulate != NULL
    while get_length(columns) > 0 and not workspace.tile.status:
        column_count = min(workspace.task.plan.y_chunk_size, get_length(columns))
        workspace.y_chunk = make_unpacked_block(&sparse.y.rows, columns.start, column_count)
        for query_row in range(query_rows.start, query_rows.stop):
            if accumulate:
                sparse.query_row, sparse.query = query_row, get_sparse_row(&sparse.queries, query_row)
                accumulate(sparse, context)
            else:
                set_query(sparse, query_row)
            if workspace.tile.status:
                break
            process_reference_chunk(sparse)
        columns.start += column_count
    sparse.has_intersection_sums = sparse.has_remainder_sums = False


cdef void scan_sparse_rows(SparseWorkspace* sparse) noexcept nogil:
    """Pass all pairs of `sparse.queries` to the reduction. This is the brute-force SparseChunkSearch."""
    scan_reference_chunks(sparse, get_query_rows(sparse), NULL, NULL)


cdef void process_sparse_candidates(SparseWorkspace* sparse, const int64_t* candidate_rows,
                                    Py_ssize_t candidate_count) noexcept nogil:
    """Pass the pairs of the current query with `candidate_rows` to the reduction."""
    cdef int64_t output_indices[ROW_ALIGNMENT]
    cdef RawRows batch = sparse.y.rows
    cdef Py_ssize_t start = 0, i
    batch.output_indices = output_indices
    while start < candidate_count and not sparse.workspace.tile.status:
        batch.row_count = min(candidate_count - start, <Py_ssize_t>ROW_ALIGNMENT)
        for i in range(batch.row_count):
            output_indices[i] = get_output_index(&sparse.y.rows, candidate_rows[start + i])
        sparse.candidate_rows = candidate_rows + start
        sparse.workspace.y_chunk = make_unpacked_block(&batch, 0, batch.row_count)
        process_reference_chunk(sparse)
        start += batch.row_count
    sparse.candidate_rows = NULL


cdef int init_sparse_workspace(SparseWorkspace* sparse, Task* task, const SparseRows* reference) noexcept nogil:
    """Initialize `sparse`, redirect `task.problem` to its sources and tile parameters, and return a status."""
    cdef Problem* problem = &task.problem
    memset(sparse, 0, sizeof(SparseWorkspace))
    sparse.params, sparse.reference, sparse.is_decomposable = problem.params, reference, is_decomposable(problem.params)
    sparse.tile_params = problem.params[0]
    sparse.tile_params.packed_feature_count, sparse.tile_params.is_per_pair = 1, True
    sparse.x, sparse.y = make_source(problem.x.rows), make_source(problem.y.rows)
    sparse.x.evaluate = sparse.y.evaluate = evaluate_sparse_tile
    sparse.x.context = sparse
    problem.params, problem.kernels, problem.x, problem.y = &sparse.tile_params, F64_KERNELS, &sparse.x, &sparse.y
    if init_workspace(&sparse.workspace, task):
        return NO_MEMORY
    cdef Py_ssize_t stride = sparse.workspace.tile.stride
    sparse.gathered_summaries = allocate_summaries(&task.arena, stride)
    sparse.bucket_heads = <int*>allocate_bytes(&task.arena, BUCKET_COUNT * sizeof(int))
    # A decomposable measure has at most two terms.
    sparse.totals = <double*>allocate_bytes(&task.arena, (get_term_stride(sparse) + stride + TILE_PADDING)
                                            * sizeof(double))
    if task.arena.has_failed:
        return NO_MEMORY
    memset(sparse.bucket_heads, 0, BUCKET_COUNT * sizeof(int))
    return 0


cdef int process_query_chunk(SparseWorkspace* sparse, Py_ssize_t start, Py_ssize_t query_count,
                             SparseChunkSearch search_chunk, Arena* chunk_arena) noexcept nogil:
    """Load the `query_count` queries from `start`, pass their pairs to the reduction, and return a status."""
    cdef Workspace* workspace = &sparse.workspace
    cdef Task* task = workspace.task
    cdef int status = load_sparse_rows(sparse.params, &sparse.x.rows, start, query_count, &sparse.queries, chunk_arena,
                                       task.worker)
    if status:
        return status
    sparse.entry_links = <int*>allocate_bytes(chunk_arena, sparse.queries.indptr[query_count] * sizeof(int))
    if not sparse.entry_links:
        return NO_MEMORY
    cdef int64_t pair_count = query_count
    workspace.x_chunk = make_unpacked_block(&sparse.x.rows, start, query_count)
    if workspace.tile.is_paired:
        workspace.y_chunk = make_unpacked_block(&sparse.y.rows, start, query_count)
        process_reference_chunk(sparse)
    else:
        search_chunk(sparse)
        pair_count *= get_length(get_required_columns(sparse, start))
    task.worker.pair_count += count_completed_pairs(task, pair_count)
    clear_query(sparse)
    return workspace.tile.status


cdef int traverse_sparse_rows(Task* task, const SparseRows* reference, SparseChunkSearch search_chunk) noexcept nogil:
    """Call `search_chunk` for each chunk of the queries of `task`, and return a status."""
    cdef Problem original_problem = task.problem
    cdef Py_ssize_t start = task.problem.rows.start, stop = task.problem.rows.stop, chunk_size = task.plan.x_chunk_size
    cdef Arena chunk_arena = Arena(NULL, False)
    cdef SparseWorkspace sparse
    cdef int status = init_sparse_workspace(&sparse, task, reference)
    while start < stop and not status:
        status = process_query_chunk(&sparse, start, min(chunk_size, stop - start), search_chunk, &chunk_arena)
        release_arena(&chunk_arena)
        start += chunk_size
    task.problem = original_problem
    return status
