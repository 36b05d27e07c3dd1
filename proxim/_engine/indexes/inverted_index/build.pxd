from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t, uint64_t, uint8_t

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.sparse cimport SparseRow, SparseRows, get_feature_weight, slice_row_summaries
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Range
from proxim._kernels.interface cimport MeasureParams

# The magnitude of an entry is its weighted absolute value divided by the norm of its row, so it is at most 1. It is
# stored in fixed point, rounded up. The frequency class of a feature is floor(log2(its number of postings)).
cdef enum:
    FREQUENCY_CLASS_COUNT = 32
    BYTE_SCALE = 255  # the fixed-point value of 1 in a dense column or a suffix norm
    POSTING_SCALE = 1 << 16  # the fixed-point value of 1 in a posting
    COLUMN_ALIGNMENT = 128  # a dense column is padded to a multiple of this many rows
    CACHE_LINE_BYTES = 64

cdef struct Posting:
    int row
    int magnitude  # the entry's fixed-point magnitude, set only in an index with NormBounds

cdef struct FeatureSlot:  # an element of the hash table
    int64_t feature, posting_start
    int posting_count  # 0 in an empty slot
    int frequency_class
    int64_t column_offset  # in bytes from InvertedIndex.dense_columns, or 0 if the feature has no dense column

cdef struct NormBounds:  # the norms of the reference rows, for pruning by a threshold
    float* norms  # the norm of each row
    # The shape is [frequency class][row]: the norm of the row's magnitudes in that class and above.
    uint8_t* suffix_norms
    uint8_t max_suffix_norms[FREQUENCY_CLASS_COUNT]
    double min_norm, max_norm, mean_entry_count
    bint has_empty_rows
    int64_t* unbounded_rows  # the nonempty rows for which get_safe_norm is 0; they are always candidates
    Py_ssize_t unbounded_count

cdef struct InvertedIndex:
    FeatureSlot* slots  # a hash table with linear probing
    Py_ssize_t slot_count  # a power of two
    uint64_t hash_multiplier
    int class_count  # the highest frequency class, plus 1
    Posting* postings  # grouped by feature, in ascending order of row
    double* values  # the value of each posting
    char* dense_columns  # one byte of magnitude per row if there are `bounds`, and otherwise one float64 value
    NormBounds* bounds  # NULL unless the index was built for searches with a threshold

cdef extern from * nogil:
    FeatureSlot[::1] view_slots "VIEW_1D"(const FeatureSlot*, Py_ssize_t) noexcept
    Posting[::1] view_postings "VIEW_1D"(const Posting*, Py_ssize_t) noexcept

cdef int build_inverted_index(const MeasureParams*, SparseRows*, bint supports_threshold, Arena*,
                              Worker*) noexcept nogil


cdef inline const InvertedIndex* get_inverted_index(const SparseRows* rows) noexcept nogil:
    return <const InvertedIndex*>rows.inverted_index


cdef inline int floor_log2(int64_t value) noexcept nogil:
    """Return floor(log2(`value`)), or 0 if `value` is 0."""
    cdef int exponent = 0
    while value > 1:
        exponent, value = exponent + 1, value >> 1
    return exponent


cdef inline void prefetch_two_lines(const void* start) noexcept nogil:
    """Prefetch the cache line of `start`, and the next, which may lie beyond the allocation."""
    prefetch(start)
    prefetch(<const void*>(<size_t>start + CACHE_LINE_BYTES))


cdef inline void* rebase_address(const void* start, Py_ssize_t byte_offset) noexcept nogil:
    """Return the address from which `start` is at `byte_offset`, so that a posting's row indexes a block directly."""
    return <void*>(<size_t>start - byte_offset)


cdef inline Py_ssize_t hash_feature(const InvertedIndex* index, int64_t feature) noexcept nogil:
    """Return the index of the first slot that is probed for `feature`."""
    return (<uint64_t>feature * index.hash_multiplier >> 32) & (index.slot_count - 1)


cdef inline FeatureSlot* find_slot(const InvertedIndex* index, int64_t feature) noexcept nogil:
    """Return the slot of `feature`, or the empty slot in which it would be inserted."""
    cdef FeatureSlot[::1] slots = view_slots(index.slots, index.slot_count)
    cdef Py_ssize_t mask = index.slot_count - 1, i = hash_feature(index, feature)
    while slots[i].posting_count and slots[i].feature != feature:
        i = (i + 1) & mask
    return &slots[i]


cdef inline Range find_postings(const InvertedIndex* index, const FeatureSlot* slot, Py_ssize_t min_row) noexcept nogil:
    """Return the range of `index.postings` that belongs to `slot` and to rows from `min_row` on."""
    cdef const Posting[::1] postings = view_postings(index.postings + slot.posting_start, slot.posting_count)
    cdef Py_ssize_t low = 0, high = slot.posting_count if min_row else 0, middle
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if postings[middle].row < min_row else (low, middle)
    return Range(slot.posting_start + low, slot.posting_start + slot.posting_count)


cdef inline double get_safe_norm(const SparseRows* rows, Py_ssize_t row) noexcept nogil:
    """Return the norm of `row`, or 0 if its square could underflow or overflow in float32."""
    cdef double norm = sqrt(slice_row_summaries(rows, row).self_total[0])
    return norm if 1e-15 < norm < 1e15 else 0


cdef inline double get_magnitude(const MeasureParams* params, SparseRow row, Py_ssize_t entry,
                                 double norm) noexcept nogil:
    """Return the magnitude of `entry` of `row`, or 0 if `norm`, the row's result of `get_safe_norm`, is 0."""
    if not norm:
        return 0
    cdef double weight = get_feature_weight(params, row.features[entry])
    return fabs(row.values[entry]) * (1 if weight == 1 else sqrt(weight)) / norm
