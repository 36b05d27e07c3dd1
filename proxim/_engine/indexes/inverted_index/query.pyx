"""Search of an inverted index by prefix filtering.

A row's score is an upper bound on the part of its cosine with the query that the processed features contribute. Scores
are accumulated in 16-bit fixed point, rarest feature first. By the Cauchy-Schwarz inequality, the remaining features
add at most the product of the two rows' suffix norms. Once that product is below the threshold's required cosine, only
the visited rows are candidates, and those that pass their own bound are evaluated.

If that would read too many postings, a full scan scores all rows on all features instead. It uses dense columns
for the frequent features, and blocks of rows whose sums fit in the L1 cache.
"""

from libc.math cimport INFINITY, ceil, sqrt
from libc.stdint cimport INT16_MAX, INT16_MIN, int16_t, int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.brute_force.sparse_scan cimport (
    get_query_rows, needs_only_norms, process_sparse_candidates, set_query,
)
from proxim._engine.indexes.inner_product_bounds cimport InnerProductBound, compute_inner_product_bound
from proxim._engine.indexes.inverted_index.accumulate cimport POSTING_WORK, PostingCursor, accumulate_all_pairs
from proxim._engine.indexes.inverted_index.build cimport (
    BYTE_SCALE, COLUMN_ALIGNMENT, FeatureSlot, InvertedIndex, NormBounds, Posting, find_postings,
    find_slot, floor_log2, get_inverted_index, get_magnitude, get_safe_norm, hash_feature, prefetch_two_lines,
    rebase_address, view_postings,
)
from proxim._engine.indexes.queries cimport record_search_progress
from proxim._engine.sources.sparse cimport RowSummaries, SparseRow, get_sparse_row, slice_row_summaries
from proxim._engine.support.hints cimport count_trailing_zeros, prefetch, unlikely
from proxim._engine.support.memory cimport ALIGNMENT, Arena, allocate_bytes, ceil_div, release_arena, round_up
from proxim._engine.support.selection cimport select_top_k, sort_neighbors
from proxim._engine.types cimport UPPER_TRIANGLE, Range, Task, get_length
from proxim._kernels.interface cimport NO_MEMORY, Neighbor
from proxim._kernels.views cimport view_bytes, view_floats, view_int64s, view_neighbors

cdef enum:
    # A score of 1 in fixed point. With rounding up, the bound on a cosine from MAX_SCORED_FEATURES features stays below
    # 2**15. So a score cannot overflow, and the bound of an evaluated row, which starts at -2**15, is negative.
    SCORE_SCALE = 1 << 14
    MAX_SCORED_FEATURES = 8192
    MAX_SCAN_FEATURES = 4096  # Rounding up leaves a longer query too little of the range of a 16-bit sum.
    SCAN_BLOCK_SIZE = 8192  # The sums of this many rows take half of a 32 KB L1 cache.
    COLUMN_GROUP_SIZE = 4  # dense columns per call of add_quantized_columns
    UNROLL_FACTOR = 4  # the number of postings whose sums are all loaded before any of them is stored
    POSTING_PREFETCH_BYTES = 512
    SCORE_PREFETCH_DISTANCE = 16  # in postings
    LINE_PAIR_ENTRY_COUNT = 16  # the number of features, or values, in two cache lines
    MAX_PREFETCHED_LINE_PAIRS = 16  # per reference row
    MASK_BIT_COUNT = 64
    POSTINGS_PER_SEED = 110  # postings that are read for each seed before the seeds are first selected
    SEED_BUFFER_FACTOR = 4  # the seeds are reselected when the buffer holds this many times their number
    EVALUATION_BATCH_SIZE = 16  # the number of candidates per call of evaluate_rows
    QUERY_WORK = 1024  # the work per query that is reported to record_progress

# The cost model. Its unit is one posting in add_feature_scores, which includes revisiting and clearing the score of the
# posting's row, usually with a cache miss.
cdef enum:
    SCANNED_ROWS_PER_UNIT = 150  # the number of row sums compared with the threshold per cost unit
    COLUMN_GROUP_ROWS_PER_UNIT = 25  # the number of rows of a group of dense columns added per cost unit
    SCANNED_POSTINGS_PER_UNIT = 5
    LIST_RESUME_COST = 3  # the cost per posting list and block of a full scan
    PAIR_OVERHEAD_COST = 32  # the fixed cost of evaluating a pair, plus one unit per entry of the reference row

cdef double COSINE_MARGIN = 2.0 ** -20  # It covers the rounding of magnitudes and of a pair's sum in float64.

cdef struct QueryFeature:
    int64_t posting_start, posting_count, column_offset, frequency_class
    int64_t scanned_count  # the postings that a full scan has added so far
    double magnitude
    double suffix_norm  # the norm of the query's magnitudes from this feature on

cdef struct PrefixSearch:  # the state of one task, and of its current query
    PostingCursor* cursors  # one per entry of the chunk of queries
    QueryFeature* features  # the query's features, in ascending order of frequency
    # The feature after the first MAX_SCORED_FEATURES, or else a sentinel with no postings and a suffix norm of 0.
    const QueryFeature* features_end
    int16_t* scores  # per row: 0 if it is unvisited, and negative once it is evaluated. NULL if the task cannot prune.
    int* visited_rows
    Py_ssize_t visited_count
    int* candidate_rows
    uint16_t* scan_sums  # the row scores in the current block of a full scan; all 0 between blocks
    uint32_t* scan_results  # (row in the block) << 16 | sum
    double scan_cost
    # Seeds are the rows with the highest scores so far. A top-k search evaluates them early, to tighten its threshold.
    Neighbor* seeds
    Py_ssize_t seed_count
    int64_t* batch_rows  # the argument of evaluate_rows
    InnerProductBound bound  # the inner product bound, divided by the norm of the query

cdef extern from * nogil:
    int[::1] view_ints "VIEW_1D"(const int*, Py_ssize_t) noexcept
    int16_t[::1] view_int16s "VIEW_1D"(const int16_t*, Py_ssize_t) noexcept
    uint16_t[::1] view_uint16s "VIEW_1D"(const uint16_t*, Py_ssize_t) noexcept
    uint32_t[::1] view_uint32s "VIEW_1D"(const uint32_t*, Py_ssize_t) noexcept
    QueryFeature[::1] view_query_features "VIEW_1D"(const QueryFeature*, Py_ssize_t) noexcept


# Bounds on the cosine with the query

cdef inline const NormBounds* get_norm_bounds(const SparseWorkspace* sparse) noexcept nogil:
    return get_inverted_index(sparse.reference).bounds


cdef inline Py_ssize_t get_min_row(const SparseWorkspace* sparse) noexcept nogil:
    """Return the first reference row whose pair with the current query is needed."""
    return sparse.query_row if sparse.workspace.task.problem.layout == UPPER_TRIANGLE else 0


cdef void update_bound(SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Set `search.bound` from the reduction's current threshold."""
    cdef Task* task = sparse.workspace.task
    cdef double squared_norm = slice_row_summaries(&sparse.queries, sparse.query_row).self_total[0]
    cdef double norm = sqrt(squared_norm), threshold = task.reduction.get_threshold(task, sparse.query_row).value
    cdef InnerProductBound bound = compute_inner_product_bound(sparse.params, threshold, squared_norm)
    search.bound = InnerProductBound(bound.offset / norm, bound.squared_norm_factor / norm,
                                     bound.norm_factor / norm - COSINE_MARGIN)


cdef inline double get_required_cosine(InnerProductBound bound, double row_norm) noexcept nogil:
    """Return the cosine with the query that a row of norm `row_norm` needs to satisfy `bound`."""
    return bound.offset / row_norm + bound.squared_norm_factor * row_norm + bound.norm_factor


cdef double get_min_required_cosine(const NormBounds* norm_bounds, InnerProductBound bound) noexcept nogil:
    """Return the minimum of `get_required_cosine` over the range of the reference rows' norms."""
    cdef double min_norm = norm_bounds.min_norm, max_norm = max(norm_bounds.max_norm, min_norm)
    if bound.offset > 0 and bound.squared_norm_factor > 0:
        return get_required_cosine(bound, max(min_norm, min(sqrt(bound.offset / bound.squared_norm_factor), max_norm)))
    return min(get_required_cosine(bound, min_norm), get_required_cosine(bound, max_norm))


cdef inline double get_min_score(const SparseWorkspace* sparse, const PrefixSearch* search) noexcept nogil:
    """Return `get_min_required_cosine`, clipped to [0, 2]."""
    return max(0.0, min(get_min_required_cosine(get_norm_bounds(sparse), search.bound), 2.0))


cdef bint can_skip_unvisited_rows(const SparseWorkspace* sparse, InnerProductBound bound,
                                  const QueryFeature* next_feature) noexcept nogil:
    """Return whether no row can satisfy `bound` with only the query's features from `next_feature` on."""
    cdef const NormBounds* norm_bounds = get_norm_bounds(sparse)
    cdef double suffix_norm = next_feature.suffix_norm, magnitude = next_feature.magnitude
    cdef double factor = bound.squared_norm_factor
    if norm_bounds.has_empty_rows and bound.offset <= 0 and bound.norm_factor <= 0:
        return False
    # A binary row has at least as many set bits as it shares with the query, whose magnitudes all equal 1 / norm.
    if sparse.params.symbol_bits and 0 < factor < magnitude:
        if suffix_norm * suffix_norm / magnitude * (1 - factor / magnitude) * (1 + 1e-9) < bound.offset:
            return True
    return (suffix_norm * norm_bounds.max_suffix_norms[next_feature.frequency_class] / <int>BYTE_SCALE
            < get_min_required_cosine(norm_bounds, bound))


# The full scan

cdef void select_dense_columns(const SparseWorkspace* sparse, QueryFeature[::1] features) noexcept nogil:
    """Clear the `column_offset` of the `features` whose postings are cheaper to scan than a group of dense columns."""
    cdef Py_ssize_t row_count = sparse.reference.row_count - get_min_row(sparse), stop = features.shape[0]
    cdef Py_ssize_t posting_count, i
    while stop > 0:
        posting_count = 0
        for i in range(max(stop - COLUMN_GROUP_SIZE, 0), stop):
            posting_count += features[i].posting_count if features[i].column_offset else 0
        if posting_count * COLUMN_GROUP_ROWS_PER_UNIT <= row_count * SCANNED_POSTINGS_PER_UNIT:
            break
        stop -= COLUMN_GROUP_SIZE
    for i in range(stop):
        features[i].column_offset = 0


cdef double estimate_scan_cost(const SparseWorkspace* sparse, const PrefixSearch* search) noexcept nogil:
    """Return the cost of `scan_all_rows` for the current query, or infinity if it cannot be used."""
    cdef const QueryFeature[::1] features = view_query_features(search.features, search.features_end - search.features)
    if not 0 < features.shape[0] <= MAX_SCAN_FEATURES:
        return INFINITY
    cdef Py_ssize_t row_count = sparse.reference.row_count - get_min_row(sparse), column_count = 0, i
    cdef double cost = row_count / <double>SCANNED_ROWS_PER_UNIT
    for i in range(features.shape[0]):
        if features[i].column_offset:
            column_count += 1
        else:
            cost += (features[i].posting_count / <double>SCANNED_POSTINGS_PER_UNIT + LIST_RESUME_COST
                     * (row_count // SCAN_BLOCK_SIZE))
    return cost + ceil_div(column_count, COLUMN_GROUP_SIZE) * (row_count / <double>COLUMN_GROUP_ROWS_PER_UNIT)


cdef bint is_scan_cheaper(const SparseWorkspace* sparse, const PrefixSearch* search,
                          const QueryFeature* feature) noexcept nogil:
    """Return whether a full scan costs less than the postings from `feature` on that the current bound requires."""
    cdef double posting_count = 0
    while feature < search.features_end and not can_skip_unvisited_rows(sparse, search.bound, feature):
        posting_count += feature.posting_count
        if posting_count > search.scan_cost:
            return True
        feature += 1
    return False


cdef inline Posting[::1] view_feature_postings(const SparseWorkspace* sparse,
                                               const QueryFeature* feature) noexcept nogil:
    return view_postings(get_inverted_index(sparse.reference).postings + feature.posting_start, feature.posting_count)


cdef inline int scale_magnitude(Posting posting, uint32_t factor) noexcept nogil:
    """Return the magnitude of `posting` times `factor`, which is below 2**16, rounded up to a positive integer."""
    return (factor * posting.magnitude >> 16) + 1


cdef inline void scan_postings(const SparseWorkspace* sparse, QueryFeature* feature, Py_ssize_t start_row,
                               double scale, uint16_t[::1] sums) noexcept nogil:
    """Add the postings of `feature` in the block that starts at `start_row` to `sums`."""
    cdef const Posting[::1] postings = view_feature_postings(sparse, feature)
    cdef uint32_t factor = <uint32_t>(feature.magnitude * scale) + 1
    cdef Py_ssize_t i = feature.scanned_count, stop_row = start_row + sums.shape[0], j
    cdef uint16_t[::1] row_sums = view_uint16s(<uint16_t*>rebase_address(&sums[0], start_row * sizeof(uint16_t)),
                                               stop_row)
    cdef Py_ssize_t rows[UNROLL_FACTOR]
    cdef int new_sums[UNROLL_FACTOR]
    while i + UNROLL_FACTOR <= postings.shape[0] and postings[i + UNROLL_FACTOR - 1].row < stop_row:
        prefetch(<const char*>(<size_t>&postings[i] + POSTING_PREFETCH_BYTES))
        for j in range(UNROLL_FACTOR):
            rows[j] = postings[i + j].row
            new_sums[j] = row_sums[rows[j]] + scale_magnitude(postings[i + j], factor)
        for j in range(UNROLL_FACTOR):
            row_sums[rows[j]] = new_sums[j]
        i += UNROLL_FACTOR
    while i < postings.shape[0] and postings[i].row < stop_row:
        row_sums[postings[i].row] += scale_magnitude(postings[i], factor)
        i += 1
    feature.scanned_count = i


cdef void scan_block(SparseWorkspace* sparse, PrefixSearch* search, Py_ssize_t start_row, Py_ssize_t row_count,
                     double scale) noexcept nogil:
    """Set `search.scan_sums` to the scores of the `row_count` rows from `start_row`, times `scale` and rounded up."""
    cdef const uint8_t* dense_columns = <const uint8_t*>get_inverted_index(sparse.reference).dense_columns
    cdef uint16_t[::1] sums = view_uint16s(search.scan_sums, row_count)
    cdef QueryFeature* feature = search.features
    cdef const uint8_t* columns[COLUMN_GROUP_SIZE]
    cdef uint16_t factors[COLUMN_GROUP_SIZE]
    cdef double column_scale = scale / <int>BYTE_SCALE
    cdef int i
    while feature < search.features_end and not feature.column_offset:
        scan_postings(sparse, feature, start_row, scale, sums)
        feature += 1
    while feature < search.features_end:  # the features are sorted by frequency, so all the rest have dense columns
        for i in range(COLUMN_GROUP_SIZE):
            if feature < search.features_end:
                columns[i] = dense_columns + feature.column_offset + start_row
                factors[i] = <uint16_t>(feature.magnitude * column_scale) + 1
                feature += 1
            else:  # pad the group with the first column, times 0
                columns[i] = dense_columns + <int>ALIGNMENT + start_row
                factors[i] = 0
        F32_KERNELS.add_quantized_columns(columns, factors, row_count, search.scan_sums)


cdef inline double get_max_scan_scale(Py_ssize_t feature_count) noexcept nogil:
    """Return a scale at which a row's sum over `feature_count` features stays below 2**16.

    Rounding n magnitudes up adds at most sqrt(n) to their norm. By the Cauchy-Schwarz inequality, a sum of dense
    columns is thus at most (BYTE_SCALE + sqrt(n)) * (scale / BYTE_SCALE + sqrt(n)). Postings are rounded up by less.
    """
    cdef double norm_error = sqrt(feature_count) + 1
    return <int>BYTE_SCALE * (0xFFFF / (<int>BYTE_SCALE + norm_error) - norm_error)


cdef void scan_all_rows(SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Score all rows on all features. Afterwards, the visited rows are those that can pass or have been evaluated."""
    cdef Py_ssize_t row_count = sparse.reference.row_count, visited_count = 0, block_size, result_count, i
    cdef Py_ssize_t start_row = get_min_row(sparse) // COLUMN_ALIGNMENT * COLUMN_ALIGNMENT
    cdef int16_t[::1] scores = view_int16s(search.scores, row_count)
    cdef int[::1] visited_rows = view_ints(search.visited_rows, row_count + 1)
    cdef const uint32_t[::1] results = view_uint32s(search.scan_results, SCAN_BLOCK_SIZE)
    # The scale is lowered until the minimum sum is a power of two, which collect_above_threshold requires.
    cdef double min_score = min(get_min_score(sparse, search), 1.0)
    cdef double scale = get_max_scan_scale(search.features_end - search.features)
    cdef int min_sum = 1 << floor_log2(<int64_t>(min_score * scale)), row
    if min_score * scale > min_sum:
        scale = min_sum / min_score
    cdef double score_factor = <int>SCORE_SCALE / scale
    for i in range(search.visited_count):
        row = visited_rows[i]
        if unlikely(scores[row] < 0):
            visited_rows[visited_count] = row
            visited_count += 1
        else:
            scores[row] = 0
    while start_row < row_count and not sparse.workspace.tile.status:
        block_size = min(round_up(row_count - start_row, COLUMN_ALIGNMENT), <Py_ssize_t>SCAN_BLOCK_SIZE)
        scan_block(sparse, search, start_row, block_size, scale)
        result_count = F32_KERNELS.collect_above_threshold(search.scan_sums, block_size, min_sum - 1,
                                                           search.scan_results)
        for i in range(result_count):
            row = start_row + (results[i] >> 16)
            if not scores[row]:
                visited_rows[visited_count] = row
                visited_count += 1
                scores[row] = min(<int>((results[i] & 0xFFFF) * score_factor) + 1, <int>INT16_MAX)
        record_search_progress(&sparse.workspace, block_size * (search.features_end - search.features) // 4, 0)
        start_row += block_size
    search.visited_count = visited_count


# Prefix filtering

cdef inline Py_ssize_t add_posting_group(const Posting* postings, Py_ssize_t posting_count, uint32_t factor,
                                         int16_t[::1] scores, int[::1] visited_rows,
                                         Py_ssize_t visited_count) noexcept nogil:
    """Add at most UNROLL_FACTOR `postings` to `scores`, and return the new number of `visited_rows`."""
    cdef int rows[UNROLL_FACTOR]
    cdef int old_scores[UNROLL_FACTOR]
    cdef Py_ssize_t j
    for j in range(posting_count):
        rows[j] = postings[j].row
        old_scores[j] = scores[rows[j]]
        scores[rows[j]] = old_scores[j] + scale_magnitude(postings[j], factor)
    for j in range(posting_count):
        visited_rows[visited_count] = rows[j]
        visited_count += old_scores[j] == 0
    return visited_count


cdef void add_feature_scores(SparseWorkspace* sparse, PrefixSearch* search, const QueryFeature* feature) noexcept nogil:
    """Add the postings of `feature` to the scores, and append the rows that were unvisited to `visited_rows`."""
    cdef Py_ssize_t row_count = sparse.reference.row_count, visited_count = search.visited_count, i = 0, j
    cdef const Posting[::1] postings = view_feature_postings(sparse, feature)
    cdef int16_t[::1] scores = view_int16s(search.scores, row_count)
    cdef int[::1] visited_rows = view_ints(search.visited_rows, row_count + 1)
    cdef uint32_t factor = <uint32_t>(feature.magnitude * <int>SCORE_SCALE) + 1
    while i + UNROLL_FACTOR <= postings.shape[0]:
        prefetch(<const char*>(<size_t>&postings[i] + POSTING_PREFETCH_BYTES))
        if i + SCORE_PREFETCH_DISTANCE + UNROLL_FACTOR <= postings.shape[0]:
            for j in range(UNROLL_FACTOR):
                prefetch(&scores[postings[i + SCORE_PREFETCH_DISTANCE + j].row])
        visited_count = add_posting_group(&postings[i], UNROLL_FACTOR, factor, scores, visited_rows, visited_count)
        i += UNROLL_FACTOR
    for j in range(i, postings.shape[0]):
        visited_count = add_posting_group(&postings[j], 1, factor, scores, visited_rows, visited_count)
    search.visited_count = visited_count
    record_search_progress(&sparse.workspace, POSTING_WORK * feature.posting_count, 0)


cdef void evaluate_rows(SparseWorkspace* sparse, PrefixSearch* search, const int64_t* row_indices,
                        Py_ssize_t row_count) noexcept nogil:
    """Pass the rows at `row_indices` to the reduction, mark them as evaluated, and update `search.bound`."""
    cdef const int64_t[::1] rows = view_int64s(row_indices, row_count)
    cdef int16_t[::1] scores = view_int16s(search.scores, sparse.reference.row_count)
    cdef bint reads_only_norms = needs_only_norms(sparse)
    cdef Py_ssize_t line_pair, i
    cdef RowSummaries summary
    cdef SparseRow row
    for i in range(row_count):
        summary = slice_row_summaries(sparse.reference, rows[i])
        prefetch(sparse.reference.indptr + rows[i])
        prefetch(summary.norm)
        if not reads_only_norms:
            prefetch(summary.self_total)
            prefetch(summary.error_bound)
    for i in range(row_count):
        scores[rows[i]] = INT16_MIN
        row = get_sparse_row(sparse.reference, rows[i])
        for line_pair in range(min(row.entry_count // LINE_PAIR_ENTRY_COUNT + 1, <int>MAX_PREFETCHED_LINE_PAIRS)):
            prefetch_two_lines(row.features + line_pair * LINE_PAIR_ENTRY_COUNT)
            prefetch_two_lines(row.values + line_pair * LINE_PAIR_ENTRY_COUNT)
    process_sparse_candidates(sparse, row_indices, row_count)
    update_bound(sparse, search)


cdef void evaluate_seeds(SparseWorkspace* sparse, PrefixSearch* search, const int* row_indices, Py_ssize_t row_count,
                         double suffix_norm) noexcept nogil:
    """Evaluate up to `search.seed_count` of the rows at `row_indices`, those with the highest scores.

    A row qualifies only if its score, extrapolated over the query's remaining `suffix_norm`, would satisfy the bound.
    """
    cdef Py_ssize_t seed_count = search.seed_count, capacity = SEED_BUFFER_FACTOR * seed_count, buffered_count = 0, i
    cdef const int[::1] rows = view_ints(row_indices, row_count)
    cdef const int16_t[::1] scores = view_int16s(search.scores, sparse.reference.row_count)
    cdef Neighbor[::1] seeds = view_neighbors(search.seeds, capacity)
    cdef int64_t[::1] batch_rows = view_int64s(search.batch_rows, seed_count)
    cdef int min_score = <int>(get_min_score(sparse, search) * (1 - suffix_norm * suffix_norm) * <int>SCORE_SCALE)
    for i in range(row_count):
        if unlikely(scores[rows[i]] > min_score):
            seeds[buffered_count] = Neighbor(-scores[rows[i]], rows[i])
            buffered_count += 1
            if buffered_count == capacity:
                select_top_k(search.seeds, buffered_count, seed_count, False, search.seeds + buffered_count)
                buffered_count, min_score = seed_count, <int>-seeds[seed_count - 1].value
    if buffered_count > seed_count:
        select_top_k(search.seeds, buffered_count, seed_count, False, search.seeds + buffered_count)
        buffered_count = seed_count
    for i in range(buffered_count):
        batch_rows[i] = seeds[i].index
    evaluate_rows(sparse, search, search.batch_rows, buffered_count)


cdef Py_ssize_t filter_candidates(const SparseWorkspace* sparse, PrefixSearch* search, const int* row_indices,
                                  Py_ssize_t row_count, const QueryFeature* next_feature) noexcept nogil:
    """Copy the rows at `row_indices` that can still satisfy the bound to `candidate_rows`, and return their number."""
    cdef const NormBounds* norm_bounds = get_norm_bounds(sparse)
    cdef Py_ssize_t reference_count = sparse.reference.row_count, candidate_count = 0, remaining_count = 0, i
    cdef const int[::1] rows = view_ints(row_indices, row_count)
    cdef const uint8_t[::1] suffix_norms = view_bytes(
        norm_bounds.suffix_norms + next_feature.frequency_class * reference_count, reference_count)
    cdef const int16_t[::1] scores = view_int16s(search.scores, reference_count)
    cdef const float[::1] norms = view_floats(norm_bounds.norms, reference_count)
    cdef int[::1] candidates = view_ints(search.candidate_rows, reference_count)
    # The bound on a cosine has the scale SCORE_SCALE * BYTE_SCALE.
    cdef double bound_scale = <int>SCORE_SCALE * <int>BYTE_SCALE
    cdef int suffix_factor = <int>ceil(next_feature.suffix_norm * <int>SCORE_SCALE), row, score
    cdef int min_bound = <int>(get_min_score(sparse, search) * bound_scale)
    cdef InnerProductBound bound = search.bound
    cdef Py_ssize_t start = 0
    cdef uint64_t mask
    while start < row_count:  # Collecting a mask first lets the cache misses overlap.
        mask = 0
        for i in reversed(range(start, min(start + MASK_BIT_COUNT, row_count))):
            score = scores[rows[i]]
            mask += mask + (score * <int>BYTE_SCALE + suffix_factor * suffix_norms[rows[i]] > min_bound)
        while mask:
            candidates[candidate_count] = rows[start + count_trailing_zeros(mask)]
            candidate_count += 1
            mask &= mask - 1
        start += MASK_BIT_COUNT
    if bound.offset == 0 and bound.squared_norm_factor == 0:  # the required cosine does not depend on a row's norm
        return candidate_count
    for i in range(candidate_count):
        candidates[remaining_count] = row = candidates[i]
        remaining_count += (scores[row] * <int>BYTE_SCALE + suffix_factor * suffix_norms[row]
                            > get_required_cosine(bound, norms[row]) * bound_scale)
    return remaining_count


cdef void verify_candidates(SparseWorkspace* sparse, PrefixSearch* search, const QueryFeature* feature) noexcept nogil:
    """Filter the visited rows by the features from `feature` on while that lowers the cost, and evaluate the rest."""
    cdef const QueryFeature* end = search.features_end
    cdef Py_ssize_t candidate_count = filter_candidates(sparse, search, search.visited_rows, search.visited_count,
                                                        feature)
    cdef Py_ssize_t posting_count, start = 0, batch_size, i
    cdef double budget = search.scan_cost, pair_cost = <int>PAIR_OVERHEAD_COST + get_norm_bounds(
        sparse).mean_entry_count
    while feature < end and feature.posting_count <= candidate_count * pair_cost / 2:
        if sparse.workspace.tile.status:
            return
        if feature.posting_count > budget and candidate_count * pair_cost > search.scan_cost:
            scan_all_rows(sparse, search)
            feature = end
            candidate_count = filter_candidates(sparse, search, search.visited_rows, search.visited_count, feature)
            break
        posting_count = 0
        while feature < end and (not posting_count or posting_count + feature.posting_count < 4 * candidate_count):
            add_feature_scores(sparse, search, feature)
            posting_count += feature.posting_count
            feature += 1
        budget -= posting_count + candidate_count
        candidate_count = filter_candidates(sparse, search, search.candidate_rows, candidate_count, feature)
    if candidate_count > search.seed_count > 0:
        evaluate_seeds(sparse, search, search.candidate_rows, candidate_count, feature.suffix_norm)
        candidate_count = filter_candidates(sparse, search, search.candidate_rows, candidate_count, feature)

    cdef const int[::1] candidates = view_ints(search.candidate_rows, candidate_count)
    cdef int64_t[::1] batch_rows = view_int64s(search.batch_rows, EVALUATION_BATCH_SIZE)
    while start < candidate_count:
        batch_size = min(candidate_count - start, <Py_ssize_t>EVALUATION_BATCH_SIZE)
        for i in range(batch_size):
            batch_rows[i] = candidates[start + i]
        evaluate_rows(sparse, search, search.batch_rows, batch_size)
        start += batch_size


cdef void load_query_features(const SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Fill `search.features` with the current query's features that have postings, rarest first, and the sentinel."""
    cdef const InvertedIndex* index = get_inverted_index(sparse.reference)
    cdef SparseRow query = sparse.query
    cdef QueryFeature[::1] features = view_query_features(search.features, query.entry_count + 1)
    cdef Neighbor* sort_buffer = <Neighbor*>(search.features + query.entry_count + 1)
    cdef Neighbor[::1] frequencies = view_neighbors(sort_buffer, query.entry_count)
    cdef double norm = get_safe_norm(&sparse.queries, sparse.query_row), squared_suffix_norm = 0, magnitude
    cdef Py_ssize_t feature_count = 0, entry, i
    cdef const FeatureSlot* slot
    cdef Range postings
    for entry in range(query.entry_count):
        frequencies[feature_count] = Neighbor(find_slot(index, query.features[entry]).posting_count, entry)
        feature_count += frequencies[feature_count].value > 0
    sort_neighbors(sort_buffer, feature_count)
    features[feature_count] = QueryFeature(0, 0, 0, 0, 0, 1 / norm, 0)
    search.features_end = search.features + min(feature_count, <Py_ssize_t>MAX_SCORED_FEATURES)
    for i in reversed(range(feature_count)):
        entry = frequencies[i].index
        slot, magnitude = find_slot(index, query.features[entry]), get_magnitude(sparse.params, query, entry, norm)
        squared_suffix_norm += magnitude * magnitude
        postings = find_postings(index, slot, get_min_row(sparse))
        features[i] = QueryFeature(postings.start, get_length(postings), slot.column_offset, slot.frequency_class, 0,
                                   magnitude, sqrt(squared_suffix_norm))
        prefetch_two_lines(index.postings + postings.start)
    select_dense_columns(sparse, view_query_features(search.features, feature_count))


cdef void evaluate_remaining_rows(SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Pass the pairs of the current query with all rows that are not marked as evaluated to the reduction."""
    sparse.exclusion_marks = search.scores
    accumulate_all_pairs(sparse, Range(sparse.query_row, sparse.query_row + 1), search.cursors)
    sparse.exclusion_marks = NULL


cdef void run_prefix_filter(SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Process the query's features until no unvisited row can satisfy the bound, then verify the visited rows."""
    cdef const NormBounds* norm_bounds = get_norm_bounds(sparse)
    cdef const QueryFeature* feature = search.features
    cdef const QueryFeature* end = search.features_end
    cdef Py_ssize_t read_count = 0, read_count_at_seeding = 0, i  # Both counts are in postings.
    cdef double next_seeding = search.seed_count * POSTINGS_PER_SEED
    cdef bint needs_seeding
    search.scan_cost = estimate_scan_cost(sparse, search)
    search.visited_count = norm_bounds.unbounded_count
    for i in range(norm_bounds.unbounded_count):
        search.visited_rows[i] = norm_bounds.unbounded_rows[i]
    evaluate_rows(sparse, search, norm_bounds.unbounded_rows, norm_bounds.unbounded_count)
    while not sparse.workspace.tile.status and not can_skip_unvisited_rows(sparse, search.bound, feature):
        needs_seeding = search.seed_count and (read_count_at_seeding < read_count or not read_count)
        if needs_seeding and read_count and (feature == end or read_count + feature.posting_count > next_seeding):
            evaluate_seeds(sparse, search, search.visited_rows, search.visited_count, feature.suffix_norm)
            read_count_at_seeding, next_seeding = read_count, 4 * (read_count + feature.posting_count)
        elif read_count_at_seeding == read_count and not needs_seeding and is_scan_cheaper(sparse, search, feature):
            scan_all_rows(sparse, search)
            read_count += 1  # This triggers another seed selection.
            feature = end
        elif feature < end:
            add_feature_scores(sparse, search, feature)
            read_count += feature.posting_count
            feature += 1
        else:  # even a row that shares no feature with the query can satisfy the bound
            evaluate_remaining_rows(sparse, search)
            return
    verify_candidates(sparse, search, feature)


cdef void search_current_query(SparseWorkspace* sparse, PrefixSearch* search) noexcept nogil:
    """Pass the candidates of the current query to the reduction, and reset `search.scores` to 0."""
    if not get_safe_norm(&sparse.queries, sparse.query_row):
        evaluate_remaining_rows(sparse, search)
        return
    load_query_features(sparse, search)
    run_prefix_filter(sparse, search)
    cdef int16_t[::1] scores = view_int16s(search.scores, sparse.reference.row_count)
    cdef const int[::1] visited_rows = view_ints(search.visited_rows, search.visited_count)
    cdef Py_ssize_t i
    for i in range(visited_rows.shape[0]):
        scores[visited_rows[i]] = 0


cdef PrefixSearch* allocate_search(SparseWorkspace* sparse) noexcept nogil:
    """Allocate the state of the task, or return NULL if an allocation fails."""
    cdef Task* task = sparse.workspace.task
    cdef Py_ssize_t row_count = sparse.reference.row_count, neighbor_count = task.reduction.neighbor_count
    cdef PrefixSearch* search = <PrefixSearch*>allocate_bytes(&task.arena, sizeof(PrefixSearch))
    if not search:
        return NULL
    memset(search, 0, sizeof(PrefixSearch))
    if not (get_norm_bounds(sparse) and task.reduction.get_threshold and get_length(task.problem.columns) == row_count):
        return search
    search.seed_count = min(neighbor_count + neighbor_count // 4 + 2, row_count) if neighbor_count else 0
    search.scores = <int16_t*>allocate_bytes(&task.arena, row_count * sizeof(int16_t))
    search.scan_sums = <uint16_t*>allocate_bytes(&task.arena, SCAN_BLOCK_SIZE * sizeof(uint16_t))
    search.scan_results = <uint32_t*>allocate_bytes(&task.arena, (SCAN_BLOCK_SIZE + 1) * sizeof(uint32_t))
    search.visited_rows = <int*>allocate_bytes(&task.arena, (row_count + 1) * sizeof(int))
    search.candidate_rows = <int*>allocate_bytes(&task.arena, row_count * sizeof(int))
    # The buffer of seeds is followed by twice its size in scratch space for select_top_k.
    search.seeds = <Neighbor*>allocate_bytes(&task.arena, 3 * SEED_BUFFER_FACTOR * search.seed_count * sizeof(Neighbor))
    search.batch_rows = <int64_t*>allocate_bytes(&task.arena, (search.seed_count + EVALUATION_BATCH_SIZE)
                                                 * sizeof(int64_t))
    if task.arena.has_failed:
        return NULL
    memset(search.scores, 0, row_count * sizeof(int16_t))
    memset(search.scan_sums, 0, SCAN_BLOCK_SIZE * sizeof(uint16_t))
    return search


cdef inline void prefetch_slots(const SparseWorkspace* sparse, SparseRow query) noexcept nogil:
    cdef const InvertedIndex* index = get_inverted_index(sparse.reference)
    cdef Py_ssize_t entry
    for entry in range(query.entry_count):
        prefetch(index.slots + hash_feature(index, query.features[entry]))


cdef int search_query_chunk(SparseWorkspace* sparse, Arena* chunk_arena) noexcept nogil:
    """Search the inverted index for each row of `sparse.queries`, and return a status."""
    if not sparse.search_state:
        sparse.search_state = allocate_search(sparse)
    cdef PrefixSearch* search = <PrefixSearch*>sparse.search_state
    if not search:
        return NO_MEMORY
    cdef Py_ssize_t entry_count = sparse.queries.indptr[sparse.queries.row_count], query_row
    search.cursors = <PostingCursor*>allocate_bytes(chunk_arena, entry_count * sizeof(PostingCursor))
    # The features of a query are followed by the buffer in which load_query_features sorts them.
    search.features = <QueryFeature*>allocate_bytes(chunk_arena,
                                                    (entry_count + 1) * (sizeof(QueryFeature) + sizeof(Neighbor)))
    if chunk_arena.has_failed:
        return NO_MEMORY
    cdef Range query_rows = get_query_rows(sparse)
    if not search.scores:
        accumulate_all_pairs(sparse, query_rows, search.cursors)
        return sparse.workspace.tile.status
    for query_row in range(query_rows.start, query_rows.stop):
        if query_row + 1 < query_rows.stop:
            prefetch_slots(sparse, get_sparse_row(&sparse.queries, query_row + 1))
        set_query(sparse, query_row)
        search_current_query(sparse, search)
        record_search_progress(&sparse.workspace, QUERY_WORK, 0)
        if sparse.workspace.tile.status:
            break
    return sparse.workspace.tile.status


cdef void search_inverted_index(SparseWorkspace* sparse) noexcept nogil:
    """Pass the candidates of `sparse.queries` to the reduction. This is the inverted index's SparseChunkSearch."""
    cdef Arena chunk_arena = Arena(NULL, False)
    sparse.workspace.tile.status = search_query_chunk(sparse, &chunk_arena)
    release_arena(&chunk_arena)
