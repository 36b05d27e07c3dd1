"""Predicts from a sample of y how many rows a query must visit in a tree, before any tree is built.

Let d(j) be the distance from a row to its j-th nearest neighbor. A leaf of n rows has a radius of about d(n), so a
search for k neighbors visits about the rows within d(k) + d(n). Their number, the neighborhood size, grows
exponentially with the intrinsic dimension of the data, and reaches the row count where there is no structure.
"""

from libc.math cimport INFINITY

from proxim._engine.indexes.cost_model cimport get_leaf_size
from proxim._engine.indexes.metric_space cimport is_safe_distance
from proxim._engine.indexes.pivot_scan cimport (
    PivotScan, get_sample_index, init_pivot_scan, pack_pivots, scan_pivots, view_pivot_distances,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, Source
from proxim._engine.support.memory cimport Arena, allocate_bytes, ceil_div, release_arena
from proxim._engine.support.selection cimport partition_neighbors
from proxim._engine.types cimport Problem
from proxim._kernels.interface cimport NO_MEMORY, Neighbor
from proxim._kernels.views cimport view_double_matrix, view_neighbors

cdef enum:
    CENTER_COUNT = 12  # the number of rows whose neighborhoods are measured
    SAMPLED_ROWS_PER_LEAF = 8
    DEFAULT_NEIGHBOR_COUNT = 8  # the k that stands for a search whose threshold is not a rank


cdef int compute_sample_distances(const Problem* problem, Neighbor[::1] sample, double[:, ::1] out, Arena* arena,
                                  Worker* worker) noexcept nogil:
    """Write the distances from CENTER_COUNT rows of y to a sample of y to `out`, and return a status.

    The copies of a row say nothing about the dimension around it, so they count as infinitely far.
    """
    cdef Py_ssize_t row_count = problem.y.rows.row_count, sample_size = sample.shape[0], start = 0, i, j
    cdef Neighbor centers[CENTER_COUNT]
    cdef Source pivots
    cdef PivotScan scan
    cdef double[:, ::1] distances
    cdef bint is_usable
    for j in range(CENTER_COUNT):
        centers[j].index = get_sample_index(j, CENTER_COUNT, row_count)
    for i in range(sample_size):
        sample[i].index = get_sample_index(i, sample_size, row_count)
    cdef int status = pack_pivots(problem, centers, CENTER_COUNT, &pivots, arena, worker)
    if status:
        return status
    status = init_pivot_scan(&scan, problem, problem.y, &pivots, worker)
    while start < sample_size and not status:
        status = scan_pivots(&scan, &sample[start], min(<Py_ssize_t>ROW_ALIGNMENT, sample_size - start))
        distances = view_pivot_distances(&scan)
        for i in range(distances.shape[0]):
            for j in range(CENTER_COUNT):
                is_usable = distances[i, j] > 0 and is_safe_distance(distances[i, j])
                out[j, start + i] = distances[i, j] if is_usable else INFINITY
        start += ROW_ALIGNMENT
    release_arena(&scan.task.arena)
    return status


cdef double find_distance_at_rank(Neighbor[::1] neighbors, Py_ssize_t length, Py_ssize_t rank) noexcept nogil:
    """Move the `rank` nearest of the first `length` `neighbors` to the front, and return their largest distance."""
    cdef double distance = 0
    cdef Py_ssize_t i
    if rank < length:
        partition_neighbors(&neighbors[0], length, rank)
    for i in range(rank):
        distance = max(distance, neighbors[i].value)
    return distance


cdef Py_ssize_t count_neighborhood(const double[:, ::1] distances, Py_ssize_t center, Py_ssize_t neighbor_rank,
                                   Neighbor[::1] scratch) noexcept nogil:
    """Return the number of sampled rows in the neighborhood of `center`."""
    cdef Py_ssize_t sample_size = distances.shape[1], row_count = 0, i
    cdef Py_ssize_t max_rank = max(neighbor_rank, <Py_ssize_t>SAMPLED_ROWS_PER_LEAF)
    if max_rank >= sample_size:
        return sample_size
    for i in range(sample_size):
        scratch[i] = Neighbor(distances[center, i], i)
    cdef double radius = find_distance_at_rank(scratch, sample_size, max_rank)
    radius += find_distance_at_rank(scratch, max_rank, min(neighbor_rank, <Py_ssize_t>SAMPLED_ROWS_PER_LEAF))
    for i in range(sample_size):
        row_count += distances[center, i] <= radius
    return row_count


cdef int measure_neighborhood_size(PlanRequest* request, Worker* worker) noexcept nogil:
    """Set `request.neighborhood_size`, and return a status."""
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = problem.y.rows.row_count, total_count = 0, center
    request.neighborhood_size = row_count
    if row_count < CENTER_COUNT:
        return 0
    cdef Py_ssize_t stride = get_leaf_size(problem.params) // SAMPLED_ROWS_PER_LEAF
    cdef Py_ssize_t sample_size = ceil_div(row_count, stride)
    cdef Py_ssize_t neighbor_rank = ceil_div(request.reduction.neighbor_count or DEFAULT_NEIGHBOR_COUNT, stride)
    cdef Arena arena = Arena(NULL, False)
    cdef double* buffer = <double*>allocate_bytes(&arena, CENTER_COUNT * sample_size * sizeof(double))
    cdef double[:, ::1] distances = view_double_matrix(buffer, CENTER_COUNT, sample_size, sample_size)
    cdef Neighbor[::1] scratch = view_neighbors(<Neighbor*>allocate_bytes(&arena, sample_size * sizeof(Neighbor)),
                                                sample_size)
    cdef int status = NO_MEMORY
    if not arena.has_failed:
        status = compute_sample_distances(problem, scratch, distances, &arena, worker)
    if not status:
        for center in range(CENTER_COUNT):
            total_count += count_neighborhood(distances, center, neighbor_rank, scratch)
        request.neighborhood_size = <double>total_count * stride / <int>CENTER_COUNT
    release_arena(&arena)
    return status
