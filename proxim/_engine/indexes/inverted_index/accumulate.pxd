# Term-at-a-time evaluation of all pairs of a query: each of its features adds its postings to the intersection sums of
# a chunk of reference rows. A cursor per feature keeps the position in the posting list from one chunk to the next.

from libc.stdint cimport int64_t
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.brute_force.dominant_entries cimport DominantSplit, is_dominant, split_row
from proxim._engine.indexes.brute_force.sparse_scan cimport SparseWorkspace, get_term_stride, scan_reference_chunks
from proxim._engine.indexes.inverted_index.build cimport (
    FeatureSlot, InvertedIndex, Posting, find_postings, find_slot, get_inverted_index, prefetch_two_lines,
    rebase_address, view_postings,
)
from proxim._engine.indexes.queries cimport record_search_progress
from proxim._engine.sources.sparse cimport (
    ABSOLUTE_DIFFS, PRODUCTS, SQUARED_DIFFS, SparseRow, SparseTerm, compute_intersection_term, get_feature_weight,
    get_sparse_term,
)
from proxim._engine.types cimport UPPER_TRIANGLE, Problem, Range, get_length
from proxim._kernels.views cimport view_doubles

cdef enum:
    POSTING_WORK = 16  # the work per posting that is reported to record_progress
    CURSOR_PREFETCH_DISTANCE = 4  # the prefetch lookahead, in features
    SCATTER_GROUP_SIZE = 4  # the number of postings whose sums are all loaded before any of them is stored

cdef struct PostingCursor:  # the state of one entry of a query
    Range postings  # the postings of the unprocessed chunks
    int64_t column_offset  # the offset of the feature's dense column of values, or 0

cdef extern from * nogil:
    PostingCursor[::1] view_cursors "VIEW_1D"(const PostingCursor*, Py_ssize_t) noexcept


cdef inline Py_ssize_t scatter_postings(const SparseWorkspace* sparse, SparseTerm term, double weight,
                                        double query_value, Range posting_range, double[::1] sums) noexcept nogil:
    """Add the postings of `posting_range` within `workspace.y_chunk` to `sums`, and return the index of the next."""
    cdef const InvertedIndex* index = get_inverted_index(sparse.reference)
    cdef const Posting[::1] postings = view_postings(index.postings, posting_range.stop)
    cdef const double[::1] values = view_doubles(index.values, posting_range.stop)
    cdef Py_ssize_t start_row = sparse.workspace.y_chunk.start, stop_row = start_row + sums.shape[0]
    cdef Py_ssize_t i = posting_range.start, j
    cdef double[::1] row_sums = view_doubles(<double*>rebase_address(&sums[0], start_row * sizeof(double)), stop_row)
    cdef Py_ssize_t rows[SCATTER_GROUP_SIZE]
    cdef double new_sums[SCATTER_GROUP_SIZE]
    while i + SCATTER_GROUP_SIZE <= posting_range.stop and postings[i + SCATTER_GROUP_SIZE - 1].row < stop_row:
        for j in range(SCATTER_GROUP_SIZE):
            rows[j] = postings[i + j].row
            new_sums[j] = row_sums[rows[j]] + weight * compute_intersection_term(term, query_value, values[i + j])
        for j in range(SCATTER_GROUP_SIZE):
            row_sums[rows[j]] = new_sums[j]
        i += SCATTER_GROUP_SIZE
    while i < posting_range.stop and postings[i].row < stop_row:
        row_sums[postings[i].row] += weight * compute_intersection_term(term, query_value, values[i])
        i += 1
    return i


cdef inline Py_ssize_t accumulate_entry(const SparseWorkspace* sparse, int sum_index, Py_ssize_t entry,
                                        Range posting_range) noexcept nogil:
    """Call `scatter_postings` for `entry` of the query, with constant arguments that specialize the common terms.

    `sum_index` is the index of a term, or 1 for the remainder sums of the only term.
    """
    cdef SparseTerm term = get_sparse_term(sparse.params, min(sum_index, sparse.params.term_count - 1))
    cdef double weight = get_feature_weight(sparse.params, sparse.query.features[entry])
    cdef double query_value = sparse.query.values[entry]
    cdef double[::1] sums = view_doubles(sparse.totals + sum_index * get_term_stride(sparse),
                                         sparse.workspace.y_chunk.row_count)
    if term == PRODUCTS and weight == 1:
        return scatter_postings(sparse, PRODUCTS, 1, query_value, posting_range, sums)
    if term == SQUARED_DIFFS:
        return scatter_postings(sparse, SQUARED_DIFFS, weight, query_value, posting_range, sums)
    if term == ABSOLUTE_DIFFS:
        return scatter_postings(sparse, ABSOLUTE_DIFFS, weight, query_value, posting_range, sums)
    return scatter_postings(sparse, term, weight, query_value, posting_range, sums)


cdef inline void accumulate_chunk(SparseWorkspace* sparse, void* all_cursors) noexcept nogil:
    """Set `sparse.totals` for the current query and `workspace.y_chunk`. This is an IntersectionAccumulator."""
    cdef const InvertedIndex* index = get_inverted_index(sparse.reference)
    cdef SparseRow query = sparse.query
    cdef PostingCursor[::1] cursors = view_cursors(
        <PostingCursor*>all_cursors + (query.features - sparse.queries.features), query.entry_count)
    cdef Py_ssize_t start_row = sparse.workspace.y_chunk.start, row_count = sparse.workspace.y_chunk.row_count
    cdef Py_ssize_t next_posting = 0, prefetched_posting, entry
    cdef int64_t operation_count = query.entry_count
    cdef double product_factor = -2 if get_sparse_term(sparse.params, 0) == SQUARED_DIFFS else 1
    cdef const double* column
    cdef int sum_count, sum_index
    cdef DominantSplit split
    sparse.has_remainder_sums = sparse.expects_dominant_entries
    if sparse.has_remainder_sums:
        split_row(sparse.params, &sparse.queries, sparse.query_row, &split)
    for sum_index in range(sparse.params.term_count + sparse.has_remainder_sums):
        memset(sparse.totals + sum_index * get_term_stride(sparse), 0, row_count * sizeof(double))
    for entry in range(query.entry_count):
        prefetched_posting = cursors[min(entry + CURSOR_PREFETCH_DISTANCE, query.entry_count - 1)].postings.start
        prefetch_two_lines(index.postings + prefetched_posting)
        prefetch_two_lines(index.values + prefetched_posting)
        sum_count = sparse.params.term_count
        sum_count += sparse.has_remainder_sums and not is_dominant(&split, query.features[entry])
        if cursors[entry].column_offset:
            column = <const double*>(index.dense_columns + cursors[entry].column_offset)
            for sum_index in range(sum_count):
                F64_KERNELS.add_column(product_factor * get_feature_weight(sparse.params, query.features[entry]),
                                       query.values[entry], column + start_row, row_count,
                                       sparse.totals + sum_index * get_term_stride(sparse))
            operation_count += row_count // 8
        elif get_length(cursors[entry].postings):
            for sum_index in range(sum_count):
                next_posting = accumulate_entry(sparse, sum_index, entry, cursors[entry].postings)
            operation_count += next_posting - cursors[entry].postings.start
            cursors[entry].postings.start = next_posting
    record_search_progress(&sparse.workspace, POSTING_WORK * operation_count, 0)


cdef inline void accumulate_all_pairs(SparseWorkspace* sparse, Range query_rows,
                                      PostingCursor* all_cursors) noexcept nogil:
    """Pass all pairs of `query_rows` to the reduction. `all_cursors` has an element per entry of `sparse.queries`."""
    cdef const InvertedIndex* index = get_inverted_index(sparse.reference)
    cdef const Problem* problem = &sparse.workspace.task.problem
    cdef Py_ssize_t min_row = query_rows.start if problem.layout == UPPER_TRIANGLE else problem.columns.start
    cdef Py_ssize_t start_entry = sparse.queries.indptr[query_rows.start - sparse.queries.start]
    cdef Py_ssize_t stop_entry = sparse.queries.indptr[query_rows.stop - sparse.queries.start], entry
    cdef PostingCursor[::1] cursors = view_cursors(all_cursors, stop_entry)
    cdef const FeatureSlot* slot
    for entry in range(start_entry, stop_entry):
        slot = find_slot(index, sparse.queries.features[entry])
        cursors[entry] = PostingCursor(find_postings(index, slot, min_row), 0 if index.bounds else slot.column_offset)
    scan_reference_chunks(sparse, query_rows, accumulate_chunk, all_cursors)
