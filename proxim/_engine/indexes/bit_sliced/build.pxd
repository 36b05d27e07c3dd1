from libc.stdint cimport int64_t, uint64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.support.hints cimport count_trailing_zeros
from proxim._engine.support.memory cimport Arena, allocate_bytes
from proxim._engine.types cimport Problem
from proxim._kernels.interface cimport MeasureParams, RawRows

cdef extern from * nogil:
    uint64_t[::1] view_uint64s "VIEW_1D"(const uint64_t*, Py_ssize_t) noexcept

cdef enum:
    BLOCK_WORDS = 8  # one cache line of a bitmap
    BLOCK_ROWS = 64 * BLOCK_WORDS
    FEATURE_GROUP_SIZE = 8  # the number of bitmaps that a query adds in one step

cdef struct BitSlicedIndex:
    # The shape is [feature rank][block][word]. A bit is set if its row does not have the feature. One more bitmap, of
    # zeros, follows the last feature.
    uint64_t* bitmaps
    int64_t* sorted_rows  # the row indices, in ascending order of population count
    int64_t* row_ranks  # the inverse permutation of sorted_rows
    int64_t* min_popcounts  # the minimum population count of each block
    int64_t* max_popcounts  # the maximum population count of each block
    int64_t* feature_ranks  # the rank of each bit position, in ascending order of frequency
    Py_ssize_t block_count
    Py_ssize_t bitmap_stride  # the offset between consecutive bitmaps, in words

cdef int sample_density(const Problem*, double* density) noexcept nogil
cdef int build_bit_sliced_index(const Problem*, BitSlicedIndex*, Arena*, Worker*) noexcept nogil
cdef Py_ssize_t list_row_bits(const MeasureParams*, const RawRows*, Py_ssize_t row, int64_t* bit_list) noexcept nogil


cdef inline Py_ssize_t get_padded_bit_count(const MeasureParams* params) noexcept nogil:
    """Return the number of bits in a row that is padded to whole words."""
    return 64 * params.packed_feature_count


cdef inline Py_ssize_t get_bit_list_capacity(const MeasureParams* params) noexcept nogil:
    """Return the number of positions in a bit list, which a query pads to a multiple of FEATURE_GROUP_SIZE."""
    return get_padded_bit_count(params) + FEATURE_GROUP_SIZE


cdef inline int64_t* allocate_bit_list(const MeasureParams* params, Arena* arena) noexcept nogil:
    """Allocate the output of `list_row_bits`, followed by scratch space for the words of one row."""
    return <int64_t*>allocate_bytes(arena, (get_bit_list_capacity(params) + params.packed_feature_count)
                                    * sizeof(int64_t))


cdef inline Py_ssize_t list_set_bits(const uint64_t[::1] words, int64_t[::1] positions) noexcept nogil:
    """Write the positions of the set bits of `words`, and return their number. `positions` needs one extra element."""
    cdef Py_ssize_t popcount = 0, k
    cdef uint64_t word
    for k in range(words.shape[0]):
        word = words[k]
        while True:
            # Extract three bits without a branch, because the population count of a word is unpredictable.
            for _ in range(3):
                positions[popcount] = 64 * k + count_trailing_zeros(word | 1ULL << 63)
                popcount += word != 0
                word &= word - 1
            if not word:
                break
    return popcount
