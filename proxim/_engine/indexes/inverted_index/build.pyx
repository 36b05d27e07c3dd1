"""Construction of an inverted index: for each feature, the posting list of the sparse rows that have it.

A first pass counts the postings of each feature in a hash table, and a second pass fills the lists. A frequent feature
also gets a dense column with one number per row, which is faster to add than its postings.
"""

from libc.math cimport sqrtf
from libc.string cimport memset

from proxim._engine.indexes.inner_product_bounds cimport has_inner_product_bound
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.sparse cimport PRODUCTS, SQUARED_DIFFS, get_sparse_row, get_sparse_term
from proxim._engine.support.memory cimport ALIGNMENT, allocate_bytes, ceil_div, round_up
from proxim._engine.types cimport get_length
from proxim._kernels.interface cimport NO_MEMORY
from proxim._kernels.views cimport view_bytes, view_double_matrix, view_doubles, view_floats, view_int64s

cdef enum:
    INITIAL_SLOT_COUNT = 1024
    # A feature gets a dense column if more than one in this many rows has it.
    MAGNITUDE_COLUMN_SPARSITY = 20
    VALUE_COLUMN_SPARSITY = 5
    # The work per entry that is reported to record_progress.
    COUNT_WORK = 64
    INSERT_WORK = 256
    COUNT_BATCH_SIZE = 256  # entries per call of record_progress
    SAMPLE_SIZE = 64  # in rows
    ROW_BLOCK_SIZE = 64  # The sums per frequency class of this many rows take at most half of a 32 KB L1 cache.
    ENTRY_PREFETCH_DISTANCE = 16

# Where the features of most rows make up more of a row's squared norm, the 8-bit bounds separate no rows.
cdef double MAX_COMMON_NORM_FRACTION = 0.98


cdef inline int to_fixed_point(double magnitude, int scale) noexcept nogil:
    """Return `magnitude` * `scale`, rounded up and clipped to `scale`."""
    return min(<int>(magnitude * scale) + 1, scale)


cdef int resize_hash_table(InvertedIndex* index, Py_ssize_t slot_count, Arena* arena) noexcept nogil:
    """Rehash the features of `index` into `slot_count` slots, and return a status."""
    cdef const FeatureSlot[::1] old_slots = view_slots(index.slots, index.slot_count)
    cdef FeatureSlot* slots = <FeatureSlot*>allocate_bytes(arena, slot_count * sizeof(FeatureSlot))
    cdef Py_ssize_t i
    if not slots:
        return NO_MEMORY
    memset(slots, 0, slot_count * sizeof(FeatureSlot))
    index.slots, index.slot_count = slots, slot_count
    for i in range(old_slots.shape[0]):
        if old_slots[i].posting_count:
            find_slot(index, old_slots[i].feature)[0] = old_slots[i]
    return 0


cdef int count_postings(const MeasureParams* params, const SparseRows* rows, InvertedIndex* index, Arena* arena,
                        Worker* worker) noexcept nogil:
    """Fill the hash table of `index`, with each `posting_start` at the end of its list, and return a status."""
    cdef const int64_t[::1] features = view_int64s(rows.features, rows.indptr[rows.row_count])
    # With far more entries than features, feature k takes slot k (direct addressing). Otherwise use Fibonacci hashing.
    cdef bint is_direct = 8 * <double>params.feature_count <= min(features.shape[0], <Py_ssize_t>1 << 30)
    index.hash_multiplier = 1ULL << 32 if is_direct else 0x9E3779B97F4A7C15ULL
    cdef Py_ssize_t slot_count = 2 << floor_log2(params.feature_count) if is_direct else INITIAL_SLOT_COUNT
    cdef int status = resize_hash_table(index, slot_count, arena)
    if status:
        return status
    cdef Py_ssize_t hashed_feature_count = 0, posting_stop = 0, i
    cdef FeatureSlot* slot
    for i in range(features.shape[0]):
        prefetch(index.slots + hash_feature(index, features[min(i + ENTRY_PREFETCH_DISTANCE, features.shape[0] - 1)]))
        slot = find_slot(index, features[i])
        hashed_feature_count += not (slot.posting_count or is_direct)
        slot.feature = features[i]
        slot.posting_count += 1
        if 2 * hashed_feature_count > index.slot_count:
            status = resize_hash_table(index, 4 * index.slot_count, arena)
        elif i % COUNT_BATCH_SIZE == 0:
            status = record_progress(worker, COUNT_WORK * COUNT_BATCH_SIZE, 0)
        if status:
            return status
    cdef FeatureSlot[::1] slots = view_slots(index.slots, index.slot_count)
    for i in range(slots.shape[0]):
        posting_stop += slots[i].posting_count
        slots[i].posting_start, slots[i].frequency_class = posting_stop, floor_log2(slots[i].posting_count)
        index.class_count = max(index.class_count, slots[i].frequency_class + 1)
    return 0


cdef Py_ssize_t assign_dense_columns(InvertedIndex* index, Py_ssize_t row_count, Py_ssize_t item_size,
                                     Py_ssize_t sparsity) noexcept nogil:
    """Give a column offset to each feature that more than one in `sparsity` rows has, and return the total bytes."""
    cdef FeatureSlot[::1] slots = view_slots(index.slots, index.slot_count)
    cdef Py_ssize_t column_size = round_up(row_count, COLUMN_ALIGNMENT) * item_size, i
    cdef Py_ssize_t max_sparse_count = row_count // sparsity
    cdef Py_ssize_t byte_count = ALIGNMENT  # an offset of 0 means that there is no column
    for i in range(slots.shape[0]):
        if slots[i].posting_count > max_sparse_count:
            slots[i].column_offset = byte_count
            byte_count += column_size
    return byte_count


cdef int allocate_lists(InvertedIndex* index, const SparseRows* rows, Py_ssize_t column_bytes,
                        Arena* arena) noexcept nogil:
    """Allocate the postings, values, zeroed dense columns and suffix norms of `index`, and return a status.

    All are accessed at random. They share one allocation, so that more of them get huge pages.
    """
    cdef Py_ssize_t posting_count = rows.indptr[rows.row_count]
    cdef Py_ssize_t list_bytes = posting_count * (sizeof(Posting) + sizeof(double))
    cdef Py_ssize_t suffix_norm_bytes = index.class_count * rows.row_count if index.bounds else 0
    cdef char* buffer = <char*>allocate_bytes(arena, column_bytes + list_bytes + suffix_norm_bytes)
    if not buffer:
        return NO_MEMORY
    index.dense_columns = <char*>memset(buffer, 0, column_bytes)
    index.postings = <Posting*>(buffer + column_bytes)
    index.values = <double*>(index.postings + posting_count)
    if index.bounds:
        index.bounds.suffix_norms = <uint8_t*>(index.values + posting_count)
    return 0


cdef bint are_nearly_parallel(const MeasureParams* params, const SparseRows* rows,
                              const InvertedIndex* index) noexcept nogil:
    """Return whether a few features that most `rows` have, such as a column of years, dominate most of their norms."""
    cdef Py_ssize_t dominated_count = 0, common_count, i, k, row_index
    cdef double common_fraction
    cdef SparseRow row
    if not rows.row_count:
        return False
    for i in range(SAMPLE_SIZE):
        row_index = i * rows.row_count // SAMPLE_SIZE
        row, common_fraction, common_count = get_sparse_row(rows, row_index), 0, 0
        for k in range(row.entry_count):
            if 2 * find_slot(index, row.features[k]).posting_count > rows.row_count:
                common_fraction += get_magnitude(params, row, k, get_safe_norm(rows, row_index)) ** 2
                common_count += 1
        dominated_count += common_fraction > MAX_COMMON_NORM_FRACTION and common_count < row.entry_count
    return 2 * dominated_count > SAMPLE_SIZE


cdef NormBounds* allocate_norm_bounds(const SparseRows* rows, Arena* arena) noexcept nogil:
    """Allocate the bounds for `rows`, which `fill_postings` fills. `arena` records a failed allocation."""
    cdef Py_ssize_t row_count = rows.row_count
    cdef NormBounds* bounds = <NormBounds*>allocate_bytes(arena, sizeof(NormBounds))
    if not bounds:
        return NULL
    memset(bounds, 0, sizeof(NormBounds))
    bounds.norms = <float*>allocate_bytes(arena, row_count * sizeof(float))
    bounds.unbounded_rows = <int64_t*>allocate_bytes(arena, row_count * sizeof(int64_t))
    bounds.min_norm, bounds.mean_entry_count = 1e15, <double>rows.indptr[row_count] / row_count
    return bounds


cdef inline void record_row_norm(NormBounds* bounds, const SparseRows* rows, Py_ssize_t row,
                                 double norm) noexcept nogil:
    """Add `row`, whose result of `get_safe_norm` is `norm`, to `bounds`."""
    cdef float[::1] norms = view_floats(bounds.norms, rows.row_count)
    norms[row] = norm or 1
    if norm:
        bounds.min_norm, bounds.max_norm = min(bounds.min_norm, norm), max(bounds.max_norm, norm)
    elif get_sparse_row(rows, row).entry_count:
        bounds.unbounded_rows[bounds.unbounded_count] = row
        bounds.unbounded_count += 1
    else:
        bounds.has_empty_rows = True


cdef void record_suffix_norms(NormBounds* bounds, Py_ssize_t row_count, Range block,
                              const double[:, ::1] squared_magnitudes) noexcept nogil:
    """Set the suffix norms of the rows in `block` from their sums of `squared_magnitudes`, by [class][row in block]."""
    cdef double squared_norms[ROW_BLOCK_SIZE]
    cdef uint8_t[::1] suffix_norms
    cdef uint8_t max_suffix_norm
    cdef float scale = <int>BYTE_SCALE * (1 + 1e-6)  # The excess covers the rounding to float32.
    cdef Py_ssize_t frequency_class, i
    memset(squared_norms, 0, sizeof(squared_norms))
    for frequency_class in reversed(range(squared_magnitudes.shape[0])):
        suffix_norms = view_bytes(bounds.suffix_norms + frequency_class * row_count + block.start, get_length(block))
        max_suffix_norm = bounds.max_suffix_norms[frequency_class]
        for i in range(suffix_norms.shape[0]):
            squared_norms[i] += squared_magnitudes[frequency_class, i]
            suffix_norms[i] = min(<int>(sqrtf(<float>squared_norms[i]) * scale) + 1, <int>BYTE_SCALE)
            max_suffix_norm = max(max_suffix_norm, suffix_norms[i])
        bounds.max_suffix_norms[frequency_class] = max_suffix_norm


cdef inline void prefetch_insertion(const InvertedIndex* index, const int64_t[::1] features,
                                    Py_ssize_t entry) noexcept nogil:
    """Prefetch the slot of an entry before `entry`, and the destination of a closer one, whose slot is cached."""
    if entry < 2 * ENTRY_PREFETCH_DISTANCE:
        return
    prefetch(index.slots + hash_feature(index, features[entry - 2 * ENTRY_PREFETCH_DISTANCE]))
    cdef int64_t posting_start = find_slot(index, features[entry - ENTRY_PREFETCH_DISTANCE]).posting_start
    prefetch(index.postings + posting_start - 1)
    prefetch(index.values + posting_start - 1)


cdef int insert_rows(const MeasureParams* params, const SparseRows* rows, InvertedIndex index, Range block,
                     double[:, ::1] squared_magnitudes, Worker* worker) noexcept nogil:
    """Prepend the entries of `block` to their posting lists, add them to `squared_magnitudes`, and return a status."""
    cdef Py_ssize_t posting_count = rows.indptr[rows.row_count], posting_index, i, k
    cdef const int64_t[::1] features = view_int64s(rows.features, posting_count)
    cdef Posting[::1] postings = view_postings(index.postings, posting_count)
    cdef double[::1] values = view_doubles(index.values, posting_count)
    cdef double norm = 0, magnitude = 0
    cdef FeatureSlot* slot
    cdef SparseRow row
    cdef int status
    for i in reversed(range(block.start, block.stop)):
        row = get_sparse_row(rows, i)
        if index.bounds:
            norm = get_safe_norm(rows, i)
            record_row_norm(index.bounds, rows, i, norm)
        for k in reversed(range(row.entry_count)):
            prefetch_insertion(&index, features, row.features + k - rows.features)
            slot = find_slot(&index, row.features[k])
            posting_index = slot.posting_start - 1
            if index.bounds:
                magnitude = get_magnitude(params, row, k, norm)
                squared_magnitudes[slot.frequency_class, i - block.start] += magnitude * magnitude
            if slot.column_offset and index.bounds:
                (<uint8_t*>(index.dense_columns + slot.column_offset))[i] = to_fixed_point(magnitude, BYTE_SCALE)
            elif slot.column_offset:
                (<double*>(index.dense_columns + slot.column_offset))[i] = row.values[k]
            values[posting_index] = row.values[k]
            postings[posting_index] = Posting(i, to_fixed_point(magnitude, POSTING_SCALE))
            slot.posting_start = posting_index
        status = record_progress(worker, INSERT_WORK * (row.entry_count + 1), 0)
        if status:
            return status
    return 0


cdef int fill_postings(const MeasureParams* params, const SparseRows* rows, InvertedIndex* index,
                       Worker* worker) noexcept nogil:
    """Fill the posting lists of `index` from back to front, and its dense columns and bounds. Return a status."""
    cdef double class_buffer[FREQUENCY_CLASS_COUNT * ROW_BLOCK_SIZE]
    cdef double[:, ::1] squared_magnitudes = view_double_matrix(class_buffer, index.class_count, ROW_BLOCK_SIZE,
                                                                ROW_BLOCK_SIZE)
    cdef Py_ssize_t block_index
    cdef Range block
    cdef int status
    for block_index in reversed(range(ceil_div(rows.row_count, ROW_BLOCK_SIZE))):
        block = Range(block_index * ROW_BLOCK_SIZE, min((block_index + 1) * ROW_BLOCK_SIZE, rows.row_count))
        memset(class_buffer, 0, index.class_count * ROW_BLOCK_SIZE * sizeof(double))
        status = insert_rows(params, rows, index[0], block, squared_magnitudes, worker)
        if status:
            return status
        if index.bounds:
            record_suffix_norms(index.bounds, rows.row_count, block, squared_magnitudes)
    return 0


cdef int build_inverted_index(const MeasureParams* params, SparseRows* rows, bint supports_threshold, Arena* arena,
                              Worker* worker) noexcept nogil:
    """Set `rows.inverted_index`, and return a status. `rows` holds all rows of a source, and fewer than 2**31.

    If `supports_threshold` is set and the measure has an inner product bound, the index gets NormBounds, unless
    the rows are nearly parallel.
    """
    cdef Py_ssize_t column_bytes = 0
    cdef InvertedIndex* index = <InvertedIndex*>allocate_bytes(arena, sizeof(InvertedIndex))
    if not index:
        return NO_MEMORY
    memset(index, 0, sizeof(InvertedIndex))
    cdef int status = count_postings(params, rows, index, arena, worker)
    if status:
        return status
    if supports_threshold and has_inner_product_bound(params) and not are_nearly_parallel(params, rows, index):
        index.bounds = allocate_norm_bounds(rows, arena)
    if arena.has_failed:
        return NO_MEMORY
    if index.bounds:
        column_bytes = assign_dense_columns(index, rows.row_count, sizeof(uint8_t), MAGNITUDE_COLUMN_SPARSITY)
    elif params.term_count == 1 and get_sparse_term(params, 0) in (PRODUCTS, SQUARED_DIFFS):  # Zeros add nothing.
        column_bytes = assign_dense_columns(index, rows.row_count, sizeof(double), VALUE_COLUMN_SPARSITY)
    status = allocate_lists(index, rows, column_bytes, arena)
    if status:
        return status
    rows.inverted_index = index
    return fill_postings(params, rows, index, worker)
