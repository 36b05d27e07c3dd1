"""Construction of a bit-sliced signature index.

The rows are sorted by population count with a counting sort, and the features by frequency. Each feature then gets a
bitmap of the sorted rows that do not have it.
"""

from libc.string cimport memcpy, memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.memory cimport ceil_div, release_arena
from proxim._engine.support.selection cimport sort_neighbors
from proxim._kernels.interface cimport NO_MEMORY, Neighbor, get_original_index
from proxim._kernels.views cimport view_int64s, view_neighbors

cdef enum:
    DENSITY_SAMPLE_SIZE = 64  # the number of rows that `sample_density` reads
    PREFETCH_DISTANCE = 8  # the prefetch lookahead, in rows


cdef Py_ssize_t list_row_bits(const MeasureParams* params, const RawRows* rows, Py_ssize_t row,
                              int64_t* bit_list) noexcept nogil:
    """Write the positions of the set bits of `row` to `bit_list` from `allocate_bit_list`, and return their number."""
    cdef Py_ssize_t capacity = get_bit_list_capacity(params)
    cdef int status = 0
    cdef const uint64_t* words = <const uint64_t*>F64_KERNELS.load_row(params, rows, row, bit_list + capacity, &status)
    return list_set_bits(view_uint64s(words, params.packed_feature_count), view_int64s(bit_list, capacity))


cdef int sample_density(const Problem* problem, double* density) noexcept nogil:
    """Set `density` to the fraction of set bits in evenly spaced rows of `problem.y`, and return a status."""
    cdef const RawRows* rows = &problem.y.rows
    cdef Arena arena = Arena(NULL, False)
    cdef int64_t* bit_list = allocate_bit_list(problem.params, &arena)
    cdef Py_ssize_t popcount = 0, i
    if not bit_list:
        return NO_MEMORY
    for i in range(DENSITY_SAMPLE_SIZE):
        popcount += list_row_bits(problem.params, rows, i * (rows.row_count - 1) // (DENSITY_SAMPLE_SIZE - 1), bit_list)
    density[0] = popcount / (<double>DENSITY_SAMPLE_SIZE * problem.params.feature_count)
    release_arena(&arena)
    return 0


cdef int sort_rows_and_features(const Problem* problem, BitSlicedIndex* index, int64_t* bit_list, Arena* scratch_arena,
                                Worker* worker) noexcept nogil:
    """Fill all arrays of `index` except the bitmaps, and return a status."""
    cdef Py_ssize_t row_count = problem.y.rows.row_count, bit_count = get_padded_bit_count(problem.params)
    cdef int64_t[::1] popcounts = view_int64s(<int64_t*>allocate_bytes(scratch_arena, row_count * sizeof(int64_t)),
                                              row_count)
    cdef int64_t[::1] bucket_starts = view_int64s(
        <int64_t*>allocate_bytes(scratch_arena, (bit_count + 2) * sizeof(int64_t)), bit_count + 2)
    cdef Neighbor[::1] frequencies = view_neighbors(<Neighbor*>allocate_bytes(scratch_arena,
                                                                              bit_count * sizeof(Neighbor)), bit_count)
    if scratch_arena.has_failed:
        return NO_MEMORY
    cdef const int64_t[::1] positions = view_int64s(bit_list, bit_count)
    cdef Py_ssize_t row, block, k
    cdef int status
    memset(&bucket_starts[0], 0, (bit_count + 2) * sizeof(int64_t))
    for k in range(bit_count):
        frequencies[k] = Neighbor(0, k)
    for row in range(row_count):
        popcounts[row] = list_row_bits(problem.params, &problem.y.rows, row, bit_list)
        bucket_starts[popcounts[row] + 1] += 1
        for k in range(popcounts[row]):
            frequencies[positions[k]].value += 1
        status = record_progress(worker, bit_count + 64 * popcounts[row], 0)
        if status:
            return status

    cdef int64_t[::1] feature_ranks = view_int64s(index.feature_ranks, bit_count)
    cdef int64_t[::1] sorted_rows = view_int64s(index.sorted_rows, row_count)
    cdef int64_t[::1] row_ranks = view_int64s(index.row_ranks, row_count)
    cdef int64_t[::1] min_popcounts = view_int64s(index.min_popcounts, index.block_count)
    cdef int64_t[::1] max_popcounts = view_int64s(index.max_popcounts, index.block_count)
    sort_neighbors(&frequencies[0], bit_count)
    for k in range(bit_count):
        feature_ranks[frequencies[k].index] = k
        bucket_starts[k + 1] += bucket_starts[k]
    for row in range(row_count):
        row_ranks[row] = bucket_starts[popcounts[row]]
        sorted_rows[row_ranks[row]] = row
        bucket_starts[popcounts[row]] += 1
    for block in range(index.block_count):
        min_popcounts[block] = popcounts[sorted_rows[block * BLOCK_ROWS]]
        max_popcounts[block] = popcounts[sorted_rows[min(row_count, (block + 1) * BLOCK_ROWS) - 1]]
    return 0


cdef inline void prefetch_row(const MeasureParams* params, const RawRows* rows, Py_ssize_t row) noexcept nogil:
    cdef size_t address = <size_t>rows.data + get_original_index(rows, row) * rows.row_stride
    cdef Py_ssize_t i
    for i in range(ceil_div(params.packed_feature_count, BLOCK_WORDS)):
        prefetch(<const char*>(address + i * BLOCK_WORDS * sizeof(uint64_t)))


cdef int fill_bitmaps(const Problem* problem, BitSlicedIndex* index, int64_t* bit_list, Arena* scratch_arena,
                      Worker* worker) noexcept nogil:
    """Fill `index.bitmaps`, and return a status. Each block is built in a contiguous buffer, for cache locality."""
    cdef const RawRows* rows = &problem.y.rows
    cdef Py_ssize_t bit_count = get_padded_bit_count(problem.params), stride = index.bitmap_stride
    cdef Py_ssize_t block_size = BLOCK_WORDS * sizeof(uint64_t), block, rank, k
    cdef uint64_t[::1] buffer = view_uint64s(<uint64_t*>allocate_bytes(scratch_arena, bit_count * block_size),
                                             bit_count * BLOCK_WORDS)
    if scratch_arena.has_failed:
        return NO_MEMORY
    cdef uint64_t[::1] bitmaps = view_uint64s(index.bitmaps, (bit_count + 1) * stride)
    cdef const int64_t[::1] sorted_rows = view_int64s(index.sorted_rows, rows.row_count)
    cdef const int64_t[::1] feature_ranks = view_int64s(index.feature_ranks, bit_count)
    cdef const int64_t[::1] positions = view_int64s(bit_list, bit_count)
    cdef int status
    memset(&bitmaps[bit_count * stride], 0, stride * sizeof(uint64_t))
    for block in range(index.block_count):
        memset(&buffer[0], 0xFF, bit_count * block_size)
        for rank in range(block * BLOCK_ROWS, min(rows.row_count, (block + 1) * BLOCK_ROWS)):
            prefetch_row(problem.params, rows, sorted_rows[min(rank + PREFETCH_DISTANCE, rows.row_count - 1)])
            for k in range(list_row_bits(problem.params, rows, sorted_rows[rank], bit_list)):
                buffer[positions[k] * BLOCK_WORDS + rank // 64 % BLOCK_WORDS] ^= 1ULL << (rank & 63)
        for k in range(bit_count):
            memcpy(&bitmaps[feature_ranks[k] * stride + block * BLOCK_WORDS], &buffer[k * BLOCK_WORDS], block_size)
        status = record_progress(worker, 4 * BLOCK_ROWS * bit_count, 0)
        if status:
            return status
    return 0


cdef int build_bit_sliced_index(const Problem* problem, BitSlicedIndex* index, Arena* arena,
                                Worker* worker) noexcept nogil:
    """Build `index` over all rows of `problem.y`, and return a status."""
    cdef Py_ssize_t row_count = problem.y.rows.row_count, bit_count = get_padded_bit_count(problem.params)
    index.block_count = ceil_div(row_count, BLOCK_ROWS)
    index.bitmap_stride = (index.block_count | 1) * BLOCK_WORDS  # an odd number of cache lines avoids conflict misses
    index.bitmaps = <uint64_t*>allocate_bytes(arena, (bit_count + 1) * index.bitmap_stride * sizeof(uint64_t))
    index.sorted_rows = <int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t))
    index.row_ranks = <int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t))
    index.min_popcounts = <int64_t*>allocate_bytes(arena, index.block_count * sizeof(int64_t))
    index.max_popcounts = <int64_t*>allocate_bytes(arena, index.block_count * sizeof(int64_t))
    index.feature_ranks = <int64_t*>allocate_bytes(arena, bit_count * sizeof(int64_t))
    if arena.has_failed:
        return NO_MEMORY
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef int64_t* bit_list = allocate_bit_list(problem.params, &scratch_arena)
    if not bit_list:
        return NO_MEMORY
    cdef int status = sort_rows_and_features(problem, index, bit_list, &scratch_arena, worker)
    if not status:
        status = fill_bitmaps(problem, index, bit_list, &scratch_arena, worker)
    release_arena(&scratch_arena)
    return status
