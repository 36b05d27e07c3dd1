"""Selection and sorting of neighbors: quickselect, quicksort and bucket sort.

Neighbors are ordered by value and then by index, and no two may be equal in both.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from proxim._kernels.views cimport view_int64s, view_neighbors

cdef enum:
    MAX_INSERTION_SORT_SIZE = 10


cdef inline Py_ssize_t choose_pivot(const Neighbor[::1] neighbors) noexcept nogil:
    """Return the index of the median of three neighbors that a linear congruential generator samples."""
    cdef uint64_t random_state = <uint64_t>neighbors.shape[0] + <uint64_t>neighbors[0].index
    cdef Py_ssize_t sample_indices[3]
    cdef Py_ssize_t n
    for n in range(3):
        random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL
        sample_indices[n] = ((random_state >> 33) * <uint64_t>min(neighbors.shape[0], 1LL << 31)) >> 31
    cdef Neighbor a = neighbors[sample_indices[0]], b = neighbors[sample_indices[1]], c = neighbors[sample_indices[2]]
    cdef bint is_b_median = precedes(a, b) == precedes(b, c)
    cdef bint is_c_median = precedes(a, c) != precedes(b, c)
    return sample_indices[min(is_b_median + 2 * is_c_median, 2)]


cdef Py_ssize_t partition_neighbors_at_pivot(Neighbor* data, Py_ssize_t neighbor_count) noexcept nogil:
    """Partition `data` around a pivot by the branchless Lomuto scheme, and return the pivot's rank."""
    cdef Neighbor[::1] neighbors = view_neighbors(data, neighbor_count)
    cdef Py_ssize_t pivot_index = choose_pivot(neighbors), pivot_rank = 0, n
    cdef Neighbor pivot = neighbors[pivot_index]
    cdef char swap_buffer[16]
    cdef bint precedes_pivot
    neighbors[pivot_index] = neighbors[neighbor_count - 1]
    for n in range(neighbor_count - 1):
        precedes_pivot = precedes(neighbors[n], pivot)
        # Swap whole structs, because store forwarding fails if one load reads the results of two stores.
        memcpy(swap_buffer, &neighbors[n], sizeof(Neighbor))
        memmove(&neighbors[n], &neighbors[pivot_rank], sizeof(Neighbor))
        memcpy(&neighbors[pivot_rank], swap_buffer, sizeof(Neighbor))
        pivot_rank += precedes_pivot
    neighbors[neighbor_count - 1] = neighbors[pivot_rank]
    neighbors[pivot_rank] = pivot
    return pivot_rank


cdef void partition_neighbors(Neighbor* neighbors, Py_ssize_t neighbor_count, Py_ssize_t rank) noexcept nogil:
    """Move the neighbor of `rank` to that index, with the preceding neighbors before it, by quickselect."""
    cdef Py_ssize_t pivot_rank
    while neighbor_count > 1:
        pivot_rank = partition_neighbors_at_pivot(neighbors, neighbor_count)
        if rank == pivot_rank:
            return
        if rank < pivot_rank:
            neighbor_count = pivot_rank
        else:
            neighbors += pivot_rank + 1
            neighbor_count -= pivot_rank + 1
            rank -= pivot_rank + 1


cdef inline void insertion_sort_neighbors(const Neighbor[::1] source, Neighbor[::1] target) noexcept nogil:
    """Write `source` to `target` in sorted order. They may be the same buffer."""
    cdef Py_ssize_t n, rank
    cdef Neighbor neighbor
    for n in range(source.shape[0]):
        neighbor = source[n]
        rank = n
        while rank and precedes(neighbor, target[rank - 1]):
            target[rank] = target[rank - 1]
            rank -= 1
        target[rank] = neighbor


cdef void sort_neighbors(Neighbor* neighbors, Py_ssize_t neighbor_count) noexcept nogil:
    """Sort `neighbors` in place, by quicksort."""
    cdef Py_ssize_t pivot_rank
    while neighbor_count > MAX_INSERTION_SORT_SIZE:
        pivot_rank = partition_neighbors_at_pivot(neighbors, neighbor_count)
        sort_neighbors(neighbors, pivot_rank)
        neighbors += pivot_rank + 1
        neighbor_count -= pivot_rank + 1
    cdef Neighbor[::1] remainder = view_neighbors(neighbors, neighbor_count)
    insertion_sort_neighbors(remainder, remainder)


cdef inline bint is_sorted(const Neighbor[::1] neighbors, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(start + 1, stop):
        if precedes(neighbors[n], neighbors[n - 1]):
            return False
    return True


cdef inline void bucket_neighbors(const Neighbor[::1] neighbors, double min_value, double scale, Neighbor[::1] bucketed,
                                  int64_t[::1] bucket_stops) noexcept nogil:
    """Copy `neighbors` to `bucketed` in the order of int((value - min_value) * scale), by counting sort."""
    cdef Py_ssize_t n, bucket
    memset(&bucket_stops[0], 0, bucket_stops.shape[0] * sizeof(int64_t))
    for n in range(neighbors.shape[0]):
        bucket_stops[<Py_ssize_t>((neighbors[n].value - min_value) * scale) + 1] += 1
    for bucket in range(1, bucket_stops.shape[0]):
        bucket_stops[bucket] += bucket_stops[bucket - 1]
    for n in range(neighbors.shape[0]):
        bucket = <Py_ssize_t>((neighbors[n].value - min_value) * scale)
        bucketed[bucket_stops[bucket]] = neighbors[n]
        bucket_stops[bucket] += 1


cdef void select_top_k(Neighbor* data, Py_ssize_t neighbor_count, Py_ssize_t k, bint should_sort,
                       Neighbor* scratch) noexcept nogil:
    """Move the `k` best neighbors to data[:k], with the worst of them last, and sort them if `should_sort`.

    A bucket sort with buckets of equal width leaves few comparisons, unless the values are very skewed.
    `scratch` has a capacity of 2 * neighbor_count.
    """
    cdef Py_ssize_t bucket_count = 2 * neighbor_count - 1 if should_sort else neighbor_count // 4
    cdef Neighbor[::1] neighbors = view_neighbors(data, neighbor_count)
    cdef double min_value = INFINITY, max_value = -INFINITY
    cdef Py_ssize_t n
    for n in range(neighbor_count):
        min_value = min(min_value, neighbors[n].value)
        max_value = max(max_value, neighbors[n].value)
    cdef double scale = (bucket_count - 1) / (max_value - min_value) if max_value > min_value else 0
    if neighbor_count <= 2 * MAX_INSERTION_SORT_SIZE or not 0 < scale < INFINITY:
        partition_neighbors(data, neighbor_count, k - 1)
        if should_sort:
            sort_neighbors(data, k - 1)
        return

    cdef Neighbor[::1] bucketed = view_neighbors(scratch, neighbor_count)
    cdef int64_t[::1] bucket_stops = view_int64s(<int64_t*>(scratch + neighbor_count), bucket_count + 1)
    cdef Py_ssize_t bucket = 0, start = 0, stop
    bucket_neighbors(neighbors, min_value, scale, bucketed, bucket_stops)
    while start < k:
        stop = bucket_stops[bucket]
        # The final insertion sort orders the small buckets.
        if ((stop >= k or (should_sort and stop - start > MAX_INSERTION_SORT_SIZE)) and not is_sorted(bucketed, start,
                                                                                                      stop)):
            if stop >= k:
                partition_neighbors(&bucketed[start], stop - start, k - 1 - start)
            if should_sort:
                sort_neighbors(&bucketed[start], min(stop, k) - start)
        bucket += 1
        start = stop
    if should_sort:
        insertion_sort_neighbors(view_neighbors(scratch, k), neighbors)
    else:
        memcpy(data, scratch, k * sizeof(Neighbor))


cdef Py_ssize_t find_min_index(const double[:] means, double sign) noexcept nogil:
    """Return the lowest index at which sign * means ties with its minimum, or -1 if all `means` are NaN."""
    cdef Py_ssize_t i
    cdef double minimum = INFINITY
    for i in range(means.shape[0]):
        minimum = sign * means[i] if sign * means[i] < minimum else minimum
    for i in range(means.shape[0]):
        if sign * means[i] <= add_tie_tolerance(minimum):
            return i
    return -1
