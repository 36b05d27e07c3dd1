# The k best neighbors of each row, in one of two layouts.
#
# For a small k, a row is a sorted array of whole SIMD vectors: the values, and then the indices as doubles.
# Otherwise it is a reservoir of up to 2 * k unsorted neighbors, which shrinks to the best k whenever it is full.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.support.memory cimport Arena, allocate_bytes, round_up
from proxim._engine.support.selection cimport precedes, select_top_k
from proxim._kernels.interface cimport Neighbor
from proxim._kernels.views cimport view_double_matrix, view_neighbors

cdef enum:
    MAX_SORTED_VECTORS = 6  # the maximum k of the sorted layout, in SIMD vectors
    RESERVOIR_HEADER_SIZE = 2  # sizeof(Reservoir) / sizeof(Neighbor)

cdef struct Reservoir:  # the header of a row; its neighbors follow it in memory
    Neighbor threshold  # the k-th best neighbor at the last shrink
    int64_t neighbor_count, padding

cdef struct TopKBuffer:
    Neighbor* data
    Py_ssize_t row_count, neighbor_count
    Py_ssize_t row_capacity  # the size of a row, in units of sizeof(Neighbor)
    bint is_sorted  # whether a row is a sorted array instead of a reservoir


cdef inline Reservoir* get_reservoir(const TopKBuffer* buffer, Py_ssize_t row) noexcept nogil:
    return <Reservoir*>(buffer.data + row * buffer.row_capacity)


cdef inline double[:, ::1] view_sorted_rows(const TopKBuffer* buffer) noexcept nogil:
    """Return the rows of the sorted layout. Each has `row_capacity` values, and then as many indices."""
    return view_double_matrix(<double*>buffer.data, buffer.row_count, 2 * buffer.row_capacity, 2 * buffer.row_capacity)


cdef inline Neighbor[::1] view_reservoir(const TopKBuffer* buffer, Reservoir* reservoir) noexcept nogil:
    return view_neighbors(<Neighbor*>(reservoir + 1), 2 * buffer.neighbor_count)


cdef inline void clear_top_k_row(const TopKBuffer* buffer, Py_ssize_t row, int64_t sentinel_index) noexcept nogil:
    """Reset every rank of `row` to Neighbor(INFINITY, sentinel_index)."""
    if not buffer.is_sorted:
        get_reservoir(buffer, row)[0] = Reservoir(Neighbor(INFINITY, sentinel_index), 0, 0)
        return
    cdef double[:, ::1] rows = view_sorted_rows(buffer)
    cdef Py_ssize_t rank
    for rank in range(buffer.row_capacity):
        rows[row, rank] = INFINITY
        rows[row, buffer.row_capacity + rank] = sentinel_index


cdef inline TopKBuffer allocate_top_k_buffer(Arena* arena, Py_ssize_t row_count, Py_ssize_t k,
                                             int64_t sentinel_index) noexcept nogil:
    """Return a buffer with `row_count` empty rows. The caller checks `arena.has_failed`."""
    cdef Py_ssize_t lane_count = F64_KERNELS.lane_count, row
    cdef TopKBuffer buffer = TopKBuffer(NULL, row_count, k, 0, 1 < k <= MAX_SORTED_VECTORS * lane_count)
    if buffer.is_sorted:
        buffer.row_capacity = round_up(k, lane_count)
    else:
        buffer.row_capacity = RESERVOIR_HEADER_SIZE + (2 * k if k > 1 else 0)
    # The two extra rows are the scratch buffer of select_top_k.
    buffer.data = <Neighbor*>allocate_bytes(arena, (row_count + 2) * buffer.row_capacity * sizeof(Neighbor))
    if buffer.data:
        for row in range(row_count):
            clear_top_k_row(&buffer, row, sentinel_index)
    return buffer


cdef inline Neighbor get_neighbor_at_rank(const TopKBuffer* buffer, Py_ssize_t row, Py_ssize_t rank) noexcept nogil:
    """Return the neighbor of `rank` in `row`, which `sort_top_k_row` must have sorted unless `rank` is k - 1."""
    cdef const double[:, ::1] rows = view_sorted_rows(buffer)
    if buffer.is_sorted:
        return Neighbor(rows[row, rank], <int64_t>rows[row, buffer.row_capacity + rank])
    cdef Reservoir* reservoir = get_reservoir(buffer, row)
    cdef const Neighbor[::1] neighbors = view_reservoir(buffer, reservoir)
    if rank < min(reservoir.neighbor_count, buffer.neighbor_count - 1):
        return neighbors[rank]
    return reservoir.threshold


cdef inline Neighbor get_kth_neighbor(const TopKBuffer* buffer, Py_ssize_t row) noexcept nogil:
    """Return an upper bound on the k-th best neighbor of `row`, which is exact after `sort_top_k_row`."""
    return get_neighbor_at_rank(buffer, row, buffer.neighbor_count - 1)


cdef inline void shrink_reservoir(const TopKBuffer* buffer, Reservoir* reservoir, bint should_sort) noexcept nogil:
    """Reduce `reservoir` to its k best neighbors, and update its threshold."""
    cdef Neighbor[::1] neighbors = view_reservoir(buffer, reservoir)
    cdef Neighbor* scratch = buffer.data + buffer.row_count * buffer.row_capacity
    cdef Py_ssize_t k = buffer.neighbor_count
    if reservoir.neighbor_count >= (1 if should_sort else k):
        select_top_k(&neighbors[0], reservoir.neighbor_count, min(reservoir.neighbor_count, k), should_sort, scratch)
    if reservoir.neighbor_count >= k:
        reservoir.threshold = neighbors[k - 1]
        reservoir.neighbor_count = k


cdef inline void push_neighbors(const TopKBuffer* buffer, Py_ssize_t row, const Neighbor* candidate_data,
                                int candidate_count) noexcept nogil:
    """Add to `row` the candidates that precede its k-th neighbor."""
    cdef Reservoir* reservoir = get_reservoir(buffer, row)
    if buffer.is_sorted:
        F64_KERNELS.insert_neighbors(<double*>reservoir, buffer.row_capacity, candidate_data, candidate_count)
        return
    cdef const Neighbor[::1] candidates = view_neighbors(candidate_data, candidate_count)
    cdef Py_ssize_t k = buffer.neighbor_count
    cdef int n
    if k == 1:
        for n in range(candidate_count):
            reservoir.threshold = candidates[n] if precedes(candidates[n], reservoir.threshold) else reservoir.threshold
        return
    cdef Neighbor[::1] neighbors = view_reservoir(buffer, reservoir)
    for n in range(candidate_count):
        neighbors[reservoir.neighbor_count] = candidates[n]
        reservoir.neighbor_count += precedes(candidates[n], reservoir.threshold)
        if reservoir.neighbor_count == 2 * k:
            shrink_reservoir(buffer, reservoir, False)
    if reservoir.threshold.value == INFINITY:
        shrink_reservoir(buffer, reservoir, False)  # A finite threshold lets the kernels and the indexes skip pairs.


cdef inline void sort_top_k_row(const TopKBuffer* buffer, Py_ssize_t row) noexcept nogil:
    if not buffer.is_sorted and buffer.neighbor_count > 1:
        shrink_reservoir(buffer, get_reservoir(buffer, row), True)
