"""Finds identical rows by hashing, as the kernels read them: without ignored columns, and after imputation."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t, uint8_t
from libc.string cimport memcmp, memcpy

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport EncodedDataset, Source, select_rows
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport allocate_bytes, release_arena
from proxim._engine.types cimport Range, get_length
from proxim._kernels.interface cimport NO_MEMORY, SPARSE, CsrMatrix, MeasureParams, RawRows, get_original_index
from proxim._kernels.views cimport view_bytes, view_int64s

import numpy as np

cpdef enum CopyLimit:
    MIN_ROW_COUNT = 2000  # Smaller jobs take little time even if all rows are equal.
    MIN_QUERY_COUNT = 200  # Hashing a row costs as much as this many of its pairs.
    MIN_MEAN_COPY_COUNT = 16

cdef enum:
    SAMPLE_SIZE_FACTOR = 4  # A sample of this many times sqrt(n) rows has 8 equal pairs per copy of a typical row.
    ROW_WORK = 256  # in the units of `record_progress`, as is the next
    WORD_WORK = 16

cdef struct RowWords:  # the contents of a row, in words of 8 bytes
    const char* values
    const char* columns  # of the stored entries of a sparse row; otherwise NULL
    Py_ssize_t word_count

cdef struct CopySearch:
    const MeasureParams* params
    const Source* source
    Py_ssize_t max_copy_count
    const uint8_t* mask  # 0 for each row to ignore, whose representative is -1; or NULL
    int64_t* representatives  # the result of `find_copies`; see `find_representatives`
    double mean_copy_count  # the result of `estimate_copies`


cdef inline int64_t[::1] allocate_int64s(Arena* arena, Py_ssize_t length) noexcept nogil:
    return view_int64s(<int64_t*>allocate_bytes(arena, length * sizeof(int64_t)), length)


cdef inline uint64_t mix_bits(uint64_t word) noexcept nogil:
    """Return a hash of `word` in which every bit depends on all of its bits."""
    word = (word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 29) * 0x9E3779B97F4A7C15ULL
    return word ^ word >> 32


cdef inline uint64_t hash_row(RowWords row) noexcept nogil:
    cdef uint64_t total = 0, word = 0, column
    cdef Py_ssize_t k
    for k in range(row.word_count):
        column = k
        memcpy(&word, row.values + k * sizeof(word), sizeof(word))
        if row.columns:
            memcpy(&column, row.columns + k * sizeof(word), sizeof(word))
        total += mix_bits(word + (column + 1) * 0xD1B54A32D192ED03ULL)
    return total


cdef inline bint are_rows_equal(RowWords a, RowWords b) noexcept nogil:
    if a.word_count != b.word_count or not a.word_count:
        return a.word_count == b.word_count
    cdef size_t byte_count = a.word_count * sizeof(uint64_t)
    if a.columns and memcmp(a.columns, b.columns, byte_count):
        return False
    return memcmp(a.values, b.values, byte_count) == 0


cdef inline RowWords load_row_words(const MeasureParams* params, const RawRows* rows, Py_ssize_t i, double* scratch,
                                    int* status) noexcept nogil:
    """Return row `i`, which may be stored in `scratch`."""
    if rows.storage != SPARSE:
        return RowWords(<const char*>F64_KERNELS.load_row(params, rows, i, scratch, status), NULL,
                        params.packed_feature_count)
    cdef const CsrMatrix* matrix = <const CsrMatrix*>rows.data
    cdef const int64_t[::1] offsets = view_int64s(matrix.indptr + get_original_index(rows, i), 2)
    return RowWords(<const char*>(matrix.values + offsets[0]), <const char*>(matrix.indices + offsets[0]),
                    offsets[1] - offsets[0])


cdef int insert_rows(const CopySearch* search, Arena* arena, Worker* worker) noexcept nogil:
    """Insert the rows into a hash table with linear probing, whose slots hold the last kept copy of each row."""
    cdef const RawRows* rows = &search.source.rows
    cdef Py_ssize_t slot_count = 2, slot, i
    cdef Py_ssize_t feature_count = 1 if rows.storage == SPARSE else search.params.packed_feature_count
    while slot_count <= 2 * rows.row_count:
        slot_count *= 2
    cdef int64_t[::1] slots = allocate_int64s(arena, slot_count), hashes = allocate_int64s(arena, rows.row_count)
    # the number of equal rows up to and including a kept row
    cdef int64_t[::1] copy_counts = allocate_int64s(arena, rows.row_count)
    cdef int64_t[::1] representatives = view_int64s(search.representatives, rows.row_count)
    cdef const uint8_t[::1] mask = view_bytes(search.mask, rows.row_count)
    cdef double* scratch = <double*>allocate_bytes(arena, 2 * feature_count * sizeof(double))
    cdef RowWords row
    cdef int64_t earlier_count
    cdef int status = 0
    if arena.has_failed:
        return NO_MEMORY
    for slot in range(slot_count):
        slots[slot] = -1
    for i in range(rows.row_count):
        if search.mask and not mask[i]:
            representatives[i] = -1
            continue
        row = load_row_words(search.params, rows, i, scratch, &status)
        hashes[i] = <int64_t>hash_row(row)
        slot = hashes[i] & (slot_count - 1)
        while slots[slot] >= 0 and not (hashes[slots[slot]] == hashes[i] and are_rows_equal(
                row, load_row_words(search.params, rows, slots[slot], scratch + feature_count, &status))):
            slot = (slot + 1) & (slot_count - 1)
        earlier_count = copy_counts[slots[slot]] if slots[slot] >= 0 else 0
        if earlier_count < search.max_copy_count:
            slots[slot], copy_counts[i] = i, earlier_count + 1
        representatives[i] = slots[slot]
        status = status or record_progress(worker, ROW_WORK + WORD_WORK * row.word_count, 0)
        if status:
            return status
    return 0


cdef int find_copies(void* search, Worker* worker) noexcept nogil:
    """Fill the `representatives` of the CopySearch `search`, and return a status."""
    cdef Arena arena = Arena(NULL, False)
    cdef int status = insert_rows(<const CopySearch*>search, &arena, worker)
    release_arena(&arena)
    return status


cdef int count_sample_copies(CopySearch* search, Arena* arena, Worker* worker) noexcept nogil:
    cdef Py_ssize_t row_count = search.source.rows.row_count, i
    cdef Py_ssize_t sample_size = <Py_ssize_t>(<int>SAMPLE_SIZE_FACTOR * sqrt(row_count))
    cdef int64_t[::1] indices = allocate_int64s(arena, sample_size), first_copies = allocate_int64s(arena, sample_size)
    cdef int64_t[::1] copy_counts = allocate_int64s(arena, sample_size)
    cdef double equal_pair_count = 0
    if arena.has_failed:
        return NO_MEMORY
    for i in range(sample_size):
        indices[i], copy_counts[i] = mix_bits(i + 1) % <uint64_t>row_count, 0
    cdef Source sample = select_rows(search.source, &indices[0], sample_size, arena)
    cdef CopySearch sample_search = CopySearch(search.params, &sample, 1, NULL, &first_copies[0], 0)
    cdef int status = insert_rows(&sample_search, arena, worker)
    if status:
        return status
    for i in range(sample_size):
        equal_pair_count += copy_counts[first_copies[i]]
        copy_counts[first_copies[i]] += 1
    search.mean_copy_count = equal_pair_count * 2 * row_count / (sample_size * (sample_size - 1.0))
    return 0


cdef int estimate_copies(void* search, Worker* worker) noexcept nogil:
    """Set the `mean_copy_count` of the CopySearch `search` from the collisions in a sample, and return a status.

    It keeps its value for rows without features, such as Python objects.
    """
    if (<CopySearch*>search).source.evaluate:
        return 0
    cdef Arena arena = Arena(NULL, False)
    cdef int status = count_sample_copies(<CopySearch*>search, &arena, worker)
    release_arena(&arena)
    return status


cdef int drop_surplus_copies(Problem* problem, Reduction* top_k, Arena* arena, Worker* worker) noexcept nogil:
    """Reduce `problem.y` to the copies that `top_k` can return, applying and clearing its mask. Return a status.

    The remaining rows have no index, so y is unchanged unless its copies would cost the queries more than a new one.
    """
    cdef Py_ssize_t row_count = problem.y.rows.row_count, query_count = get_length(problem.rows), kept_count = 0, i
    if row_count < MIN_ROW_COUNT or query_count < MIN_QUERY_COUNT:
        return 0
    cdef Py_ssize_t max_copy_count = top_k.neighbor_count + top_k.excludes_self
    cdef CopySearch search = CopySearch(problem.params, problem.y, max_copy_count, top_k.limits.mask, NULL, 1)
    cdef int status = estimate_copies(&search, worker)
    cdef double min_copy_count = max(<double>MIN_MEAN_COPY_COUNT * max(row_count, query_count) / query_count,
                                     2.0 * max_copy_count)
    if status or search.mean_copy_count < min_copy_count:
        return status
    cdef int64_t[::1] rows = allocate_int64s(arena, row_count)
    cdef Source* kept_rows = <Source*>allocate_bytes(arena, sizeof(Source))
    if arena.has_failed:
        return NO_MEMORY
    search.representatives = &rows[0]
    status = find_copies(&search, worker)
    if status:
        return status
    for i in range(row_count):
        if rows[i] == i:
            rows[kept_count] = i
            kept_count += 1
    if kept_count:
        kept_rows[0] = select_rows(problem.y, &rows[0], kept_count, arena)
        problem.y, problem.columns = kept_rows, Range(0, kept_count)
        top_k.limits.mask = NULL
    return NO_MEMORY if arena.has_failed else 0


def find_representatives(EncodedDataset dataset not None, scheduler, Py_ssize_t max_copy_count):
    """Return an index per row: its own for the first `max_copy_count` copies of a row, and then the last of those."""
    result = np.empty(len(dataset), np.int64)
    cdef int64_t[::1] representatives = result
    cdef CopySearch search = CopySearch(&dataset.params, &dataset.source, max_copy_count, NULL, NULL, 1)
    if len(dataset):
        search.representatives = &representatives[0]
        call_with_worker(find_copies, &search, scheduler, True)
    return result


def estimate_copy_count(EncodedDataset dataset not None, scheduler):
    """Return about the mean, over the rows, of the number of rows that are identical to one."""
    cdef CopySearch search = CopySearch(&dataset.params, &dataset.source, 1, NULL, NULL, 1)
    call_with_worker(estimate_copies, &search, scheduler, True)
    return search.mean_copy_count
