"""Search of a bit-sliced signature index.

For one block of rows at a time, a query adds the bitmaps of its set bits, rarest feature first. The sum is each row's
mismatch count: the number of the query's bits that the row does not have. The counters are bit-sliced, so one word
holds one binary digit of 64 counts. Only the rows whose mismatch count stays within the threshold are evaluated.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset

from proxim._engine.indexes.bit_sliced.build cimport (
    BLOCK_ROWS, BLOCK_WORDS, FEATURE_GROUP_SIZE, allocate_bit_list, get_bit_list_capacity, get_padded_bit_count,
    list_row_bits, list_set_bits, view_uint64s,
)
from proxim._engine.indexes.brute_force.scan cimport process_candidates
from proxim._engine.indexes.inner_product_bounds cimport InnerProductBound, compute_inner_product_bound
from proxim._engine.indexes.queries cimport (
    can_skip_rows, get_excluded_index, load_next_query_chunk, record_search_progress,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_output_index
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.memory cimport allocate_bytes, round_up
from proxim._engine.types cimport UPPER_TRIANGLE, Problem, Range, Task, select_tile_rows
from proxim._kernels.interface cimport NO_MEMORY, MeasureParams, RawRows
from proxim._kernels.views cimport view_int64s

cdef enum:
    MAX_COUNTER_DIGITS = 32
    GROUP_DIGITS = 3  # log2(FEATURE_GROUP_SIZE): the digits that the tree of carry-save adders updates
    PREFETCH_BLOCKS = 2
    # The work that is reported to record_progress.
    QUERY_WORK = 4096
    ROW_WORK = 4

cdef struct BitSlicedSearch:  # the state of one task, and of its current query
    Workspace* workspace
    const BitSlicedIndex* index
    Py_ssize_t query_row, query_popcount
    Py_ssize_t min_row_rank  # under UPPER_TRIANGLE, lower-ranked rows are skipped; their own queries emit those pairs
    int64_t* bitmap_offsets  # one per query feature, padded to whole groups with the offset of the zero bitmap
    Py_ssize_t bitmap_count  # the length of bitmap_offsets, including padding
    uint64_t* ranked_words  # the query's bits, permuted by index.feature_ranks
    InnerProductBound bound
    int64_t candidates[BLOCK_ROWS + ROW_ALIGNMENT]
    Py_ssize_t candidate_count


cdef inline uint64_t add_carry_save(uint64_t* digit, uint64_t a, uint64_t b) noexcept nogil:
    """Add `a` and `b` to `digit` in each of the 64 bit positions, and return the carries."""
    cdef uint64_t half_sum = a ^ b, carry = (a & b) | (half_sum & digit[0])
    digit[0] ^= half_sum
    return carry


cdef bint filter_block(const BitSlicedSearch* search, const uint64_t* block_bitmaps, Py_ssize_t max_mismatches,
                       Py_ssize_t prefetch_offset, uint64_t* out) noexcept nogil:
    """Write the mask of the block's rows with at most `max_mismatches` to `out`, or return False if there are none.

    The counters start at the complement of `max_mismatches`, so that one more mismatch overflows them.
    `prefetch_offset` is the distance in words to the block to prefetch.
    """
    cdef const int64_t[::1] bitmap_offsets = view_int64s(search.bitmap_offsets, search.bitmap_count)
    cdef uint64_t digits[MAX_COUNTER_DIGITS][BLOCK_WORDS]
    cdef uint64_t addends[FEATURE_GROUP_SIZE][BLOCK_WORDS]
    cdef uint64_t carries[BLOCK_WORDS]
    cdef uint64_t mask[BLOCK_WORDS]
    cdef uint64_t first_carry, second_carry, mask_union
    cdef const uint64_t* bitmap
    cdef Py_ssize_t start = 0
    cdef int digit_count = GROUP_DIGITS, digit, i, j
    while max_mismatches >> digit_count:
        digit_count += 1
    for digit in range(digit_count):
        for j in range(BLOCK_WORDS):
            digits[digit][j] = <uint64_t>(max_mismatches >> digit & 1) - 1
    for j in range(BLOCK_WORDS):
        mask[j] = ~0ULL
    while start < bitmap_offsets.shape[0]:
        for i in range(FEATURE_GROUP_SIZE):
            bitmap = block_bitmaps + bitmap_offsets[start + i]
            memcpy(addends[i], bitmap, BLOCK_WORDS * sizeof(uint64_t))
            prefetch(<const char*>(<size_t>bitmap + prefetch_offset * sizeof(uint64_t)))
        for j in range(BLOCK_WORDS):
            first_carry = add_carry_save(&digits[0][j], addends[0][j], addends[1][j])
            first_carry = add_carry_save(&digits[1][j], first_carry, add_carry_save(&digits[0][j], addends[2][j],
                                                                                    addends[3][j]))
            second_carry = add_carry_save(&digits[0][j], addends[4][j], addends[5][j])
            second_carry = add_carry_save(&digits[1][j], second_carry, add_carry_save(&digits[0][j], addends[6][j],
                                                                                      addends[7][j]))
            carries[j] = add_carry_save(&digits[2][j], first_carry, second_carry)
        for digit in range(GROUP_DIGITS, digit_count):
            for j in range(BLOCK_WORDS):
                carries[j] = add_carry_save(&digits[digit][j], carries[j], 0)
        mask_union = 0
        for j in range(BLOCK_WORDS):
            mask[j] &= ~carries[j]
            mask_union |= mask[j]
        if not mask_union:
            return False
        start += FEATURE_GROUP_SIZE
    memcpy(out, mask, sizeof(mask))
    return True


cdef void flush_candidates(BitSlicedSearch* search) noexcept nogil:
    """Pass the pending candidates to the reduction, and update `search.bound` from its new threshold."""
    cdef Workspace* workspace = search.workspace
    process_candidates(workspace, &search.candidates[0], search.candidate_count)
    search.candidate_count = 0
    cdef double threshold = workspace.task.reduction.get_threshold(workspace.task, search.query_row).value
    search.bound = compute_inner_product_bound(workspace.params, threshold, search.query_popcount)


cdef inline double get_min_shared_bits(InnerProductBound bound, double popcount) noexcept nogil:
    """Return the minimum intersection size with the query at which a row of `popcount` set bits satisfies `bound`."""
    return (bound.offset + bound.squared_norm_factor * popcount + (bound.norm_factor * sqrt(popcount)
                                                                   if bound.norm_factor else 0))


cdef void search_block(BitSlicedSearch* search, Py_ssize_t block, int direction) noexcept nogil:
    """Collect the candidates in `block`. `direction` is 1 or -1, the step to the block that is searched next."""
    cdef const BitSlicedIndex* index = search.index
    cdef double min_shared_bits = min(get_min_shared_bits(search.bound, index.min_popcounts[block]),
                                      get_min_shared_bits(search.bound, index.max_popcounts[block]))
    if min_shared_bits > min(search.query_popcount, index.max_popcounts[block]):
        return
    cdef Py_ssize_t max_mismatches = <Py_ssize_t>(search.query_popcount - max(min_shared_bits, 0.0))
    cdef uint64_t mask[BLOCK_WORDS]
    if not filter_block(search, index.bitmaps + block * BLOCK_WORDS, max_mismatches, PREFETCH_BLOCKS * direction
                        * BLOCK_WORDS, mask):
        return

    cdef Task* task = search.workspace.task
    cdef const RawRows* reference = &task.problem.y.rows
    cdef const int64_t[::1] sorted_rows = view_int64s(index.sorted_rows, reference.row_count)
    cdef int64_t position_buffer[BLOCK_ROWS + 1]
    cdef int64_t[::1] positions = view_int64s(position_buffer, BLOCK_ROWS + 1)
    cdef int64_t excluded_index = get_excluded_index(task, search.query_row)
    cdef Py_ssize_t i, rank, row
    for i in range(list_set_bits(view_uint64s(mask, BLOCK_WORDS), positions)):
        rank = block * BLOCK_ROWS + positions[i]
        if not search.min_row_rank <= rank < sorted_rows.shape[0]:
            continue
        row = sorted_rows[rank]
        if get_output_index(reference, row) == excluded_index:
            continue
        if not can_skip_rows(task, search.query_row, reference, Range(row, row + 1)):
            search.candidates[search.candidate_count] = row
            search.candidate_count += 1
    # A top-k search uses smaller batches, because each batch tightens its threshold.
    cdef Py_ssize_t batch_size = search.workspace.kernels.lane_count if task.reduction.neighbor_count else ROW_ALIGNMENT
    if search.candidate_count >= batch_size:
        flush_candidates(search)


cdef void load_query(BitSlicedSearch* search, Py_ssize_t query_row) noexcept nogil:
    """Make `query_row` the current query, and list the offsets of its features' bitmaps, rarest feature first."""
    cdef const Problem* problem = &search.workspace.task.problem
    cdef const MeasureParams* params = search.workspace.params
    cdef const BitSlicedIndex* index = search.index
    cdef Py_ssize_t bit_count = get_padded_bit_count(params), i, rank
    cdef const int64_t[::1] feature_ranks = view_int64s(index.feature_ranks, bit_count)
    cdef uint64_t[::1] ranked_words = view_uint64s(search.ranked_words, params.packed_feature_count)
    # This list holds first the positions of the query's bits, then their ranks, and finally their bitmaps' offsets.
    cdef int64_t[::1] bit_list = view_int64s(search.bitmap_offsets, get_bit_list_capacity(params))
    search.query_row = query_row
    search.query_popcount = list_row_bits(params, &problem.x.rows, query_row, search.bitmap_offsets)
    memset(search.ranked_words, 0, params.packed_feature_count * sizeof(uint64_t))
    for i in range(search.query_popcount):
        rank = feature_ranks[bit_list[i]]
        ranked_words[rank >> 6] |= 1ULL << (rank & 63)
    search.bitmap_count = round_up(list_set_bits(ranked_words, bit_list), FEATURE_GROUP_SIZE)
    for i in range(search.bitmap_count):
        bit_list[i] = (bit_list[i] if i < search.query_popcount else bit_count) * index.bitmap_stride
    search.min_row_rank = index.row_ranks[query_row] if problem.layout == UPPER_TRIANGLE else 0


cdef void search_blocks(BitSlicedSearch* search) noexcept nogil:
    """Search the blocks outward from the query's population count, because those rows are likely the most similar."""
    cdef Py_ssize_t block_count = search.index.block_count, center_block = 0, distance
    cdef const int64_t[::1] max_popcounts = view_int64s(search.index.max_popcounts, block_count)
    while center_block < block_count - 1 and max_popcounts[center_block] < search.query_popcount:
        center_block += 1
    flush_candidates(search)  # With no pending candidates, this only initializes search.bound.
    for distance in range(max(center_block, block_count - center_block)):
        if center_block + distance < block_count:
            search_block(search, center_block + distance, 1)
        if distance < center_block and not search.min_row_rank:
            search_block(search, center_block - 1 - distance, -1)
        if search.workspace.tile.status:
            return
    flush_candidates(search)


cdef int search_bit_sliced_index(Workspace* workspace, const BitSlicedIndex* index) noexcept nogil:
    """Search `index` for each query of the task, and return a status."""
    cdef Task* task = workspace.task
    cdef BitSlicedSearch search
    search.workspace, search.index, search.candidate_count = workspace, index, 0
    search.bitmap_offsets = allocate_bit_list(workspace.params, &task.arena)
    search.ranked_words = <uint64_t*>allocate_bytes(&task.arena, workspace.params.packed_feature_count
                                                    * sizeof(uint64_t))
    if task.arena.has_failed:
        return NO_MEMORY
    cdef Range remaining_rows = task.problem.rows
    cdef Py_ssize_t reference_count = task.problem.y.rows.row_count, chunk_row
    while load_next_query_chunk(workspace, &remaining_rows):
        for chunk_row in range(workspace.x_chunk.row_count):
            select_tile_rows(workspace, chunk_row, 1)
            load_query(&search, workspace.x_chunk.start + chunk_row)
            search_blocks(&search)
            record_search_progress(workspace, QUERY_WORK + ROW_WORK * reference_count, reference_count)
            if workspace.tile.status:
                return workspace.tile.status
    return workspace.tile.status
