# Reorders the points of one node of a k-d tree, by a counting sort into buckets of equal width.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.support.selection cimport partition_neighbors
from proxim._kernels.interface cimport Neighbor
from proxim._kernels.views cimport view_double_matrix, view_int64s, view_neighbors

cdef enum:
    MAX_BUCKETS = 256  # a power of two. One cache line per bucket fits in the L1 cache.
    BUCKETS_PER_SLAB = 16  # a power of two
    SLAB_COUNT = 4
    SCATTER_BATCH_SIZE = 4
    GATHER_BATCH_SIZE = 192
    # The numbers of points from which the range of each feature in a node is estimated.
    SMALL_SAMPLE_SIZE = 12
    LARGE_SAMPLE_SIZE = 32
    MIN_LARGE_NODE_SIZE = 8 * ROW_ALIGNMENT
    MAX_SPLIT_DEPTH = 40  # more than the binary splits from any root to a leaf

cdef struct FeatureRange:
    Py_ssize_t feature
    double min_value, max_value
    double width  # scaled, or -1 after `pop_widest_range`

cdef struct NodeSplitter:  # the state of one thread
    const double* points  # row-major
    Py_ssize_t point_count, feature_count
    const double* scales  # the scale of each feature, or NULL
    FeatureRange* ranges  # one element per feature
    Neighbor* scratch  # one element per point of the node

cdef extern from * nogil:
    FeatureRange[::1] view_ranges "VIEW_1D"(const FeatureRange*, Py_ssize_t) noexcept


cdef inline const double[:, ::1] view_points(const NodeSplitter* splitter) noexcept nogil:
    return view_double_matrix(splitter.points, splitter.point_count, splitter.feature_count, splitter.feature_count)


cdef inline void estimate_ranges(const NodeSplitter* splitter, const int64_t[::1] indices,
                                 FeatureRange[::1] ranges) noexcept nogil:
    """Set `ranges` to those of a sample of the points at `indices`."""
    cdef const double[:, ::1] points = view_points(splitter)
    cdef Py_ssize_t sample_size = min(indices.shape[0], <Py_ssize_t>SMALL_SAMPLE_SIZE), i, k
    cdef Py_ssize_t step = max(1, indices.shape[0] // SMALL_SAMPLE_SIZE)
    cdef double min_value, max_value, value
    if indices.shape[0] >= MIN_LARGE_NODE_SIZE:
        sample_size, step = LARGE_SAMPLE_SIZE, indices.shape[0] // LARGE_SAMPLE_SIZE
    for k in range(ranges.shape[0]):
        min_value, max_value = INFINITY, -INFINITY
        for i in range(sample_size):
            value = points[indices[i * step + step // 2], k]
            min_value, max_value = min(min_value, value), max(max_value, value)
        ranges[k] = FeatureRange(k, min_value, max_value,
                                 (max_value - min_value) * (splitter.scales[k] if splitter.scales else 1))


cdef inline FeatureRange pop_widest_range(FeatureRange[::1] ranges) noexcept nogil:
    cdef Py_ssize_t feature = 0, k
    for k in range(1, ranges.shape[0]):
        feature = k if ranges[k].width > ranges[feature].width else feature
    cdef FeatureRange widest = ranges[feature]
    ranges[feature].width = -1
    return widest


cdef inline Py_ssize_t find_bucket(double value, double min_value, double scale, double last_bucket) noexcept nogil:
    cdef double position = (max(value, min_value) - min_value) * scale
    # A NaN position, from a range of width 0, also selects the last bucket.
    return <int>(position if position < last_bucket else last_bucket)


cdef inline void compute_keys(const NodeSplitter* splitter, const int64_t[::1] indices, FeatureRange axis,
                              double last_bucket, int64_t[::1] keys) noexcept nogil:
    """Set `keys` for `sort_by_bucket`. The coordinates are gathered first, so that their cache misses overlap."""
    cdef const double[:, ::1] points = view_points(splitter)
    cdef double values[GATHER_BATCH_SIZE]
    cdef double scale = last_bucket / (axis.max_value - axis.min_value)
    cdef Py_ssize_t start = 0, batch_size, n
    while start < indices.shape[0]:
        batch_size = min(<Py_ssize_t>GATHER_BATCH_SIZE, indices.shape[0] - start)
        for n in range(batch_size):
            values[n] = points[indices[start + n], axis.feature]
        for n in range(batch_size):
            keys[start + n] = indices[start + n] * MAX_BUCKETS + find_bucket(values[n], axis.min_value, scale,
                                                                             last_bucket)
        start += batch_size


cdef inline void scatter_keys(Py_ssize_t key_count, const int64_t[::1] keys, Py_ssize_t start, int64_t[::1] cursors,
                              int64_t[::1] indices) noexcept nogil:
    """Move the indices of `key_count` keys from `start` to their buckets. All loads precede the scattered stores."""
    cdef uint64_t batch[SCATTER_BATCH_SIZE]
    cdef int64_t ranks[SCATTER_BATCH_SIZE]
    cdef Py_ssize_t n
    for n in range(key_count):
        batch[n] = keys[start + n]
    for n in range(key_count):
        ranks[n] = cursors[batch[n] % MAX_BUCKETS]
        cursors[batch[n] % MAX_BUCKETS] = ranks[n] + 1
    for n in range(key_count):
        indices[ranks[n]] = batch[n] // MAX_BUCKETS


cdef inline void sort_by_bucket(const int64_t[::1] keys, int64_t[::1] indices,
                                int64_t[::1] bucket_stops) noexcept nogil:
    """Sort `keys`, which are index * MAX_BUCKETS + bucket, into `indices`. `bucket_stops` has one spare element."""
    cdef Py_ssize_t i, bucket
    cdef int64_t total = 0
    memset(&bucket_stops[0], 0, bucket_stops.shape[0] * sizeof(int64_t))
    # Counting has its own loop, because a load can stall until the addresses of all earlier stores are known.
    for i in range(keys.shape[0]):
        bucket_stops[(keys[i] & (MAX_BUCKETS - 1)) + 1] += 1
    for bucket in range(bucket_stops.shape[0]):
        total += bucket_stops[bucket]
        bucket_stops[bucket] = total
    for i in range(keys.shape[0] // SCATTER_BATCH_SIZE):
        scatter_keys(SCATTER_BATCH_SIZE, keys, i * SCATTER_BATCH_SIZE, bucket_stops, indices)
    for i in range(keys.shape[0] & -SCATTER_BATCH_SIZE, keys.shape[0]):
        scatter_keys(1, keys, i, bucket_stops, indices)


cdef inline void partition_at_rank(const NodeSplitter* splitter, int64_t[::1] indices, Py_ssize_t feature,
                                   Py_ssize_t rank) noexcept nogil:
    """Reorder `indices` by quickselect, so that the `rank` points with the smallest `feature` come first."""
    cdef const double[:, ::1] points = view_points(splitter)
    cdef Neighbor[::1] keys = view_neighbors(splitter.scratch, indices.shape[0])
    cdef Py_ssize_t i
    for i in range(indices.shape[0]):
        keys[i] = Neighbor(points[indices[i], feature], indices[i])
    partition_neighbors(splitter.scratch, indices.shape[0], rank)
    for i in range(indices.shape[0]):
        indices[i] = keys[i].index


cdef inline void partition_node(const NodeSplitter* splitter, int64_t[::1] indices, FeatureRange axis,
                                Py_ssize_t child_capacity) noexcept nogil:
    """Partition `indices` along `axis` into children of `child_capacity` consecutive points.

    A small bucket that spans two children stays unsorted: bounding boxes are computed from the points that each child
    gets, so the only effect is that they overlap slightly.
    """
    cdef int64_t bucket_stop_buffer[MAX_BUCKETS + 1]
    cdef Py_ssize_t point_count = indices.shape[0], bucket_count = min(point_count // 2 + 1, <Py_ssize_t>MAX_BUCKETS)
    cdef int64_t[::1] bucket_stops = view_int64s(bucket_stop_buffer, bucket_count + 1)
    cdef int64_t[::1] keys = view_int64s(<int64_t*>splitter.scratch, point_count)
    compute_keys(splitter, indices, axis, bucket_count - 1, keys)
    sort_by_bucket(keys, indices, bucket_stops)

    cdef Py_ssize_t boundary = child_capacity, max_unsorted_count = 4 + child_capacity // 256, bucket = 0, start
    while boundary < point_count:
        while bucket_stops[bucket] < boundary:
            bucket += 1
        start = max(bucket_stops[bucket - 1] if bucket else 0, boundary - child_capacity)
        if bucket_stops[bucket] > boundary and bucket_stops[bucket] - start > max_unsorted_count:
            partition_at_rank(splitter, view_int64s(&indices[start], bucket_stops[bucket] - start), axis.feature,
                              boundary - start)
        boundary += child_capacity


cdef inline Py_ssize_t split_node(const NodeSplitter* splitter, int64_t[::1] indices, Py_ssize_t capacity,
                                  bint is_binary) noexcept nogil:
    """Split a node of at most `capacity` points along its widest feature, and return the capacity of its children.

    `capacity` is ROW_ALIGNMENT times a power of two, so that each bounding box holds a whole subtree. Unless
    `is_binary`, there are four children if binary splits would halve that feature twice on the way to the leaves.
    """
    cdef FeatureRange[::1] ranges = view_ranges(splitter.ranges, splitter.feature_count)
    cdef Py_ssize_t split_depth = 2, k  # of the second split of the widest feature
    if indices.shape[0] <= capacity // 2:
        return capacity // 2
    estimate_ranges(splitter, indices, ranges)
    cdef FeatureRange widest = pop_widest_range(ranges)
    for k in range(ranges.shape[0]):
        split_depth += 2 * ranges[k].width > widest.width
    is_binary = is_binary or capacity >> min(split_depth, <Py_ssize_t>MAX_SPLIT_DEPTH) < ROW_ALIGNMENT
    cdef Py_ssize_t child_capacity = capacity // (2 if is_binary else 4)
    partition_node(splitter, indices, widest, child_capacity)
    return child_capacity


cdef inline double get_slab_boundary(FeatureRange axis, double max_width) noexcept nogil:
    """Return the middle of `axis`, or infinity if it is too narrow to divide."""
    return axis.min_value / 2 + axis.max_value / 2 if 3 * axis.width > max_width else INFINITY


cdef inline void sort_leaf(const NodeSplitter* splitter, int64_t[::1] indices) noexcept nogil:
    """Reorder `indices` so that consecutive points, which form the packets of queries, are close to each other.

    The second and third widest features divide the leaf into slabs, which are taken in the order of a Gray code.
    The slabs are sorted along the widest feature, in alternating directions.
    """
    cdef int64_t bucket_stops[SLAB_COUNT * BUCKETS_PER_SLAB + 1]
    cdef const double[:, ::1] points = view_points(splitter)
    cdef FeatureRange[::1] ranges = view_ranges(splitter.ranges, splitter.feature_count)
    cdef int64_t[::1] keys = view_int64s(<int64_t*>splitter.scratch, indices.shape[0])
    estimate_ranges(splitter, indices, ranges)
    cdef FeatureRange widest = pop_widest_range(ranges)
    cdef FeatureRange second = pop_widest_range(ranges)
    cdef FeatureRange third = pop_widest_range(ranges)
    cdef double second_boundary = get_slab_boundary(second, widest.width)
    cdef double third_boundary = get_slab_boundary(third, widest.width)
    cdef double last_bucket = min(indices.shape[0], <Py_ssize_t>BUCKETS_PER_SLAB) - 1
    cdef double scale = last_bucket / (widest.max_value - widest.min_value)
    cdef Py_ssize_t i, slab, bucket
    for i in range(indices.shape[0]):
        slab = <Py_ssize_t>(points[indices[i], second.feature] > second_boundary) * 3
        slab ^= <Py_ssize_t>(points[indices[i], third.feature] > third_boundary)
        bucket = find_bucket(points[indices[i], widest.feature], widest.min_value, scale, last_bucket)
        bucket ^= (slab & 1) * (BUCKETS_PER_SLAB - 1)
        keys[i] = indices[i] * MAX_BUCKETS + slab * BUCKETS_PER_SLAB + bucket
    sort_by_bucket(keys, indices, view_int64s(bucket_stops, SLAB_COUNT * BUCKETS_PER_SLAB + 1))
