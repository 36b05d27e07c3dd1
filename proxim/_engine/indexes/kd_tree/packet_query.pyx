"""Packet traversal of a k-d tree: spatially close queries descend together, one in each SIMD lane.

The kernel in _kernels/index/packet_query.pxi selects candidates by the Euclidean distance between points. The
measure's kernels then compute their values, as paired rows. A query whose candidates may be incomplete is searched
again by `search_single_query`.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.distance_bounds cimport (
    get_squared_inner_radius, get_squared_search_radius, get_squared_tie_tolerance,
)
from proxim._engine.indexes.kd_tree.build cimport is_overflow_safe, unpack_points
from proxim._engine.indexes.kd_tree.query cimport LEAF_WORK, search_single_query
from proxim._engine.indexes.queries cimport (
    get_excluded_index, is_undefined_row, load_next_query_chunk, record_search_progress,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_packed_size, slice_block
from proxim._engine.support.hints cimport prefetch, unlikely
from proxim._engine.support.memory cimport allocate_bytes
from proxim._engine.support.selection cimport precedes
from proxim._engine.types cimport TILE_PADDING, UPPER_TRIANGLE, Range, Task, is_allowed
from proxim._kernels.interface cimport (
    FEATURE_BLOCK_SIZE, HAS_MISSING, MAY_OVERFLOW, MONOTONIC_IN_DIFFERENCES, NO_MEMORY, PACKET_LOG_CAPACITY,
    SQUARE_ROOT, WRAP, MeasureParams, Neighbor, PackedBlock, QueryPacket, RawRows, Tile, get_original_index,
)
from proxim._kernels.views cimport view_double_matrix, view_doubles, view_int64s, view_neighbors

cdef enum:
    MAX_PACKET_SIZE = 8  # the maximum float64 lane count of any SIMD target
    MAX_PREFETCHED_FEATURE_COUNT = 3

ctypedef fused FloatBits:  # the bit pattern of a float32 or float64
    uint32_t
    uint64_t

cdef struct GatherBuffer:  # the x rows or the y rows of the candidate pairs, packed
    RawRows rows
    char* values
    char* norms

cdef struct PacketSearch:  # the state of one task
    Workspace* workspace
    const KdTree* tree
    QueryPacket packet
    GatherBuffer x_buffer, y_buffer
    double* query_points  # the coordinates of the packet's queries, in row-major order
    double* transposed_points  # the same as [feature][lane]
    double* candidate_values  # sign * value of each candidate pair
    int64_t* candidate_query_rows  # the row of workspace.x_chunk in each candidate pair
    double squared_radii[MAX_PACKET_SIZE]  # each lane's radius before the traversal tightens packet.limits
    Neighbor thresholds[MAX_PACKET_SIZE]  # the reduction's threshold for each lane
    double cached_threshold, cached_squared_radius  # the latest argument and result of get_squared_search_radius
    bint reuses_totals  # the result of can_reuse_totals for workspace.x_chunk


cdef GatherBuffer allocate_gather_buffer(Workspace* workspace, const RawRows* rows) noexcept nogil:
    """Return a buffer for y_chunk_size of `rows`. The task's arena records a failed allocation."""
    cdef Py_ssize_t capacity = workspace.task.plan.y_chunk_size
    cdef Py_ssize_t values_size = get_packed_size(workspace.params, workspace.kernels, capacity)
    cdef Py_ssize_t norms_size = (capacity + TILE_PADDING) * sizeof(double)
    cdef char* memory = <char*>allocate_bytes(&workspace.task.arena, values_size + norms_size + capacity
                                              * sizeof(int64_t))
    cdef GatherBuffer buffer = GatherBuffer(rows[0], memory, memory + values_size)
    if memory:
        memset(memory, 0, values_size + norms_size)
    buffer.rows.row_indices, buffer.rows.output_indices = <int64_t*>(memory + values_size + norms_size), NULL
    return buffer


cdef int init_packet_search(PacketSearch* search, Workspace* workspace, const KdTree* tree) noexcept nogil:
    """Allocate the buffers of `search`, set the packet's fields that all queries share, and return a status."""
    cdef Task* task = workspace.task
    cdef const MeasureParams* params = workspace.params
    cdef QueryPacket* packet = &search.packet
    cdef Py_ssize_t vector_size = F64_KERNELS.lane_count * sizeof(double)
    search.workspace, search.tree = workspace, tree
    search.x_buffer = allocate_gather_buffer(workspace, &task.problem.x.rows)
    search.y_buffer = allocate_gather_buffer(workspace, &tree.leaves.rows)
    search.query_points = <double*>allocate_bytes(&task.arena, params.packed_feature_count * vector_size)
    search.transposed_points = <double*>allocate_bytes(&task.arena, params.packed_feature_count * vector_size)
    search.cached_threshold = NAN
    search.candidate_values = <double*>allocate_bytes(&task.arena, PACKET_LOG_CAPACITY * vector_size)
    search.candidate_query_rows = <int64_t*>allocate_bytes(&task.arena, task.plan.y_chunk_size * sizeof(int64_t))

    packet.levels = &tree.levels[0]
    packet.level_count, packet.points = tree.level_count, tree.points
    packet.feature_count, packet.leaf_size = params.packed_feature_count, ROW_ALIGNMENT
    packet.tie_tolerance = get_squared_tie_tolerance(params, tree.error_bound)
    packet.scales = <const double*>params.by_precision[1].scales
    packet.half_periods = params.constants if params.row_transform == WRAP else NULL
    packet.skips_self = task.reduction.excludes_self and task.problem.x == &tree.leaves
    packet.skips_earlier = task.problem.layout == UPPER_TRIANGLE
    packet.neighbor_count = task.reduction.neighbor_count
    if packet.neighbor_count and task.reduction.excludes_self and not packet.skips_self:
        packet.neighbor_count += 1  # the query itself may be one of the candidates
    packet.limits = <double*>allocate_bytes(&task.arena, vector_size)
    packet.result_stops = <int64_t*>allocate_bytes(&task.arena, vector_size)
    packet.best_totals = <double*>allocate_bytes(&task.arena, packet.neighbor_count * vector_size)
    packet.totals = <double*>allocate_bytes(&task.arena, PACKET_LOG_CAPACITY * vector_size)
    packet.rows = <int64_t*>allocate_bytes(&task.arena, PACKET_LOG_CAPACITY * sizeof(int64_t))
    packet.result_totals = <double*>allocate_bytes(&task.arena, (PACKET_LOG_CAPACITY + 1) * vector_size)
    packet.result_rows = <int64_t*>allocate_bytes(&task.arena, PACKET_LOG_CAPACITY * vector_size)
    packet.inner_limits, packet.row_count = NULL, tree.leaves.rows.row_count
    if task.reduction.add_count:
        packet.inner_limits = <double*>allocate_bytes(&task.arena, vector_size)
        packet.counts = <int64_t*>allocate_bytes(&task.arena, vector_size)
    return NO_MEMORY if task.arena.has_failed else 0


cdef inline void copy_packed_rows(const Workspace* workspace, const PackedBlock* source, const int64_t[::1] indices,
                                  GatherBuffer* buffer, FloatBits* buffer_values) noexcept nogil:
    """Copy the rows of `source` at `indices` to `buffer`. The type of `buffer_values` selects the precision."""
    cdef Py_ssize_t feature_count = workspace.params.packed_feature_count, lane_count = workspace.kernels.lane_count
    cdef int64_t[::1] original_indices = view_int64s(buffer.rows.row_indices, indices.shape[0])
    cdef const FloatBits* source_row
    cdef FloatBits* buffer_row
    cdef Py_ssize_t i, k, row
    for i in range(indices.shape[0]):
        row = indices[i]
        source_row = <const FloatBits*>source.values + (row & -lane_count) * feature_count + (row & (lane_count - 1))
        buffer_row = buffer_values + (i & -lane_count) * feature_count + (i & (lane_count - 1))
        for k in range(feature_count):
            buffer_row[k * lane_count] = source_row[k * lane_count]
        (<FloatBits*>buffer.norms)[i] = (<const FloatBits*>source.norms)[row]
        original_indices[i] = get_original_index(source.rows, source.start + row)


cdef PackedBlock gather_rows(const Workspace* workspace, PackedBlock source, const int64_t[::1] indices,
                             GatherBuffer* buffer) noexcept nogil:
    """Return the rows of `source` at `indices` as one packed block, which is stored in `buffer`."""
    if workspace.kernels.item_size == 8:
        copy_packed_rows(workspace, &source, indices, buffer, <uint64_t*>buffer.values)
    else:
        copy_packed_rows(workspace, &source, indices, buffer, <uint32_t*>buffer.values)
    buffer.rows.row_count = indices.shape[0]
    return PackedBlock(&buffer.rows, 0, indices.shape[0], buffer.values, buffer.norms, source.flags)


cdef inline bint can_reuse_totals(const PacketSearch* search) noexcept nogil:
    """Return whether the packet's squared distances equal the measure's totals bit for bit, and need no guard."""
    cdef const MeasureParams* params = search.workspace.params
    return (params.traits & MONOTONIC_IN_DIFFERENCES != 0 and not params.has_f32_result
            and not params.by_precision[1].scales and params.packed_feature_count <= FEATURE_BLOCK_SIZE
            and not (search.workspace.x_chunk.flags | search.tree.flags) & MAY_OVERFLOW)


cdef inline Range get_candidate_range(const QueryPacket* packet, Py_ssize_t lane) noexcept nogil:
    """Return the range of `packet.result_rows` that belongs to the query in `lane`."""
    return Range(packet.result_stops[lane - 1] if lane else 0, packet.result_stops[lane])


cdef void evaluate_candidates(PacketSearch* search, Py_ssize_t chunk_row, int query_count) noexcept nogil:
    """Compute `search.candidate_values` for the packet of `query_count` queries that starts at `chunk_row`."""
    cdef Workspace* workspace = search.workspace
    cdef const KdTree* tree = search.tree
    cdef const int64_t[::1] lane_stops = view_int64s(search.packet.result_stops, query_count)
    cdef Py_ssize_t candidate_count = lane_stops[query_count - 1], capacity = workspace.task.plan.y_chunk_size
    cdef int64_t[::1] query_rows = view_int64s(search.candidate_query_rows, capacity)
    cdef double[::1] candidate_values = view_doubles(search.candidate_values, candidate_count)
    cdef const double[::1] tile_values = view_doubles(workspace.tile.values, capacity)
    cdef PackedBlock leaves = PackedBlock(&tree.leaves.rows, 0, 0, tree.leaves.values, tree.leaves.norms, tree.flags)
    cdef Tile tile = workspace.tile
    cdef double sign = workspace.task.reduction.sign
    cdef Py_ssize_t start = 0, stop, position = 0, lane = 0, i
    tile.is_paired = True
    while start < candidate_count and not tile.status:
        stop = min(start + capacity, candidate_count)
        while position < stop:
            for i in range(position, min(lane_stops[lane], stop)):
                query_rows[i - start] = chunk_row + lane
            position = min(lane_stops[lane], stop)
            lane += position == lane_stops[lane]
        tile.x = gather_rows(workspace, workspace.x_chunk, view_int64s(search.candidate_query_rows, stop - start),
                             &search.x_buffer)
        tile.y = gather_rows(workspace, leaves, view_int64s(search.packet.result_rows + start, stop - start),
                             &search.y_buffer)
        workspace.kernels.compute_tile_values(&tile)
        for i in range(start, stop):
            candidate_values[i] = sign * tile_values[i - start]
        start = stop
    workspace.tile.status = tile.status


cdef inline bint has_all_candidates(const PacketSearch* search, int lane) noexcept nogil:
    """Return whether the candidates of `lane` include every row that can be in its result.

    They may not if a conversion maps different distances to one value, so that a farther row ties with the k-th.
    """
    cdef const QueryPacket* packet = &search.packet
    if packet.limits[lane] >= search.squared_radii[lane] or search.reuses_totals:
        return True
    cdef Range candidates = get_candidate_range(packet, lane)
    cdef const double[::1] totals = view_doubles(packet.result_totals, candidates.stop)
    cdef const double[::1] values = view_doubles(search.candidate_values, candidates.stop)
    cdef double kth_total = 0, max_value = -INFINITY
    cdef Py_ssize_t i
    if packet.neighbor_count:
        kth_total = packet.best_totals[(packet.neighbor_count - 1) * F64_KERNELS.lane_count + lane]
    for i in range(candidates.start, candidates.stop):
        max_value = max(max_value, values[i] if totals[i] <= kth_total else -INFINITY)
    return packet.limits[lane] >= get_squared_search_radius(search.workspace.params, max_value, search.tree.error_bound)


cdef inline void submit_candidates(PacketSearch* search, Py_ssize_t query_row, int lane) noexcept nogil:
    """Pass the candidates of `lane` that precede its threshold to the reduction, at most y_chunk_size at a time."""
    cdef Task* task = search.workspace.task
    cdef const RawRows* leaves = &search.tree.leaves.rows
    cdef Range candidates = get_candidate_range(&search.packet, lane)
    cdef const int64_t[::1] candidate_rows = view_int64s(search.packet.result_rows, candidates.stop)
    cdef const double[::1] values = view_doubles(
        search.packet.result_totals if search.reuses_totals else search.candidate_values, candidates.stop)
    cdef const int64_t[::1] output_indices = view_int64s(leaves.output_indices, leaves.row_count)
    cdef Neighbor[::1] neighbors = view_neighbors(search.workspace.neighbors, task.plan.y_chunk_size)
    cdef int64_t excluded_index = get_excluded_index(task, query_row)
    cdef Neighbor neighbor, threshold = search.thresholds[lane]
    cdef Py_ssize_t start = candidates.start, stop, i
    cdef int neighbor_count
    while start < candidates.stop:
        stop, neighbor_count = min(candidates.stop, start + neighbors.shape[0]), 0
        for i in range(start, stop):
            neighbor = Neighbor(values[i], output_indices[candidate_rows[i]])
            if unlikely(neighbor.index == excluded_index or not is_allowed(task.reduction, neighbor.index)
                        or not (neighbor.value < threshold.value or precedes(neighbor, threshold))):
                continue
            neighbors[neighbor_count] = neighbor
            neighbor_count += 1
        search.workspace.tile.status |= task.reduction.add_candidates(task, query_row, &neighbors[0], neighbor_count)
        start = stop


cdef inline bint load_query_points(PacketSearch* search, const PackedBlock* queries) noexcept nogil:
    """Set `packet.queries` to the points of `queries`, and return whether they are safe from overflow."""
    cdef Workspace* workspace = search.workspace
    if search.reuses_totals and not queries.flags & HAS_MISSING:  # The packed rows are the points.
        search.packet.queries = <double*>queries.values
        return True
    cdef Py_ssize_t feature_count = search.packet.feature_count, lane_count = F64_KERNELS.lane_count, lane, k
    cdef const double[:, ::1] points = view_double_matrix(search.query_points, queries.row_count, feature_count,
                                                          feature_count)
    cdef double[:, ::1] transposed_points = view_double_matrix(search.transposed_points, feature_count, lane_count,
                                                               lane_count)
    cdef double max_magnitude = unpack_points(workspace.params, workspace.kernels, queries, search.query_points)
    for k in range(feature_count):
        for lane in range(lane_count):
            transposed_points[k, lane] = points[lane, k] if lane < queries.row_count else 0
    search.packet.queries = search.transposed_points
    return is_overflow_safe(max_magnitude)


cdef inline bint load_packet(PacketSearch* search, const PackedBlock* queries) noexcept nogil:
    """Store the points and search radii of `queries` in the packet, and return whether it is safe from overflow."""
    cdef Workspace* workspace = search.workspace
    cdef const MeasureParams* params = workspace.params
    cdef Task* task = workspace.task
    cdef QueryPacket* packet = &search.packet
    cdef double[::1] limits = view_doubles(packet.limits, F64_KERNELS.lane_count)
    cdef Py_ssize_t lane
    for lane in range(queries.row_count):
        search.thresholds[lane] = task.reduction.get_threshold(task, queries.start + lane)
        if search.thresholds[lane].value != search.cached_threshold:
            search.cached_threshold = search.thresholds[lane].value
            search.cached_squared_radius = get_squared_search_radius(params, search.cached_threshold,
                                                                     search.tree.error_bound)
        search.squared_radii[lane] = search.cached_squared_radius
        if is_undefined_row(params, workspace.kernels, queries, lane):
            search.thresholds[lane].value, search.squared_radii[lane] = NAN, -1
        limits[lane] = search.squared_radii[lane]
    for lane in range(queries.row_count, limits.shape[0]):
        limits[lane] = -1
    packet.query_leaf = queries.start // ROW_ALIGNMENT if task.problem.x == &search.tree.leaves else -1
    packet.leaf_offset = queries.start % ROW_ALIGNMENT
    packet.visited_leaf_count = 0
    return load_query_points(search, queries) and search.tree.is_overflow_safe


cdef inline void reset_packet_counts(PacketSearch* search) noexcept nogil:
    """Set the inner limits of the loaded packet from its thresholds, and set its counts to 0."""
    cdef Py_ssize_t lane_count = F64_KERNELS.lane_count, lane
    cdef const double[::1] limits = view_doubles(search.packet.limits, lane_count)
    cdef double[::1] inner_limits = view_doubles(search.packet.inner_limits, lane_count)
    memset(search.packet.counts, 0, lane_count * sizeof(int64_t))
    for lane in range(lane_count):
        inner_limits[lane] = -1
        if limits[lane] >= 0:
            inner_limits[lane] = get_squared_inner_radius(search.workspace.params, search.thresholds[lane].value,
                                                          search.tree.error_bound)


cdef void search_one_packet(PacketSearch* search, Py_ssize_t chunk_row, int query_count) noexcept nogil:
    """Search the tree for the `query_count` rows of `workspace.x_chunk` that start at `chunk_row`."""
    cdef Workspace* workspace = search.workspace
    cdef PackedBlock queries = slice_block(workspace.params, workspace.kernels, &workspace.x_chunk, chunk_row,
                                           query_count)
    cdef bint has_candidates = False
    cdef int lane
    if load_packet(search, &queries):
        if search.packet.inner_limits:
            reset_packet_counts(search)
        has_candidates = F64_KERNELS.search_packet(&search.packet)
    if has_candidates and not search.reuses_totals:
        evaluate_candidates(search, chunk_row, query_count)
    for lane in range(query_count):
        if workspace.tile.status:
            return
        if not (has_candidates and has_all_candidates(search, lane)):
            search_single_query(workspace, search.tree, search.packet.cumulative_weights, chunk_row + lane)
            continue
        submit_candidates(search, queries.start + lane, lane)
        if search.packet.inner_limits:
            workspace.task.reduction.add_count(workspace.task, queries.start + lane, search.packet.counts[lane])
    record_search_progress(workspace, LEAF_WORK * (1 + search.packet.visited_leaf_count),
                           query_count * search.tree.leaves.rows.row_count)


cdef inline void prefetch_queries(const Workspace* workspace, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Prefetch the unpacked rows of x from `start` to `stop`, which sorting has scattered in memory."""
    cdef const RawRows* rows = &workspace.task.problem.x.rows
    cdef Py_ssize_t feature_count = min(workspace.params.feature_count, <Py_ssize_t>MAX_PREFETCHED_FEATURE_COUNT), i, k
    if workspace.task.problem.x.values:
        return
    for i in range(start, min(stop, rows.row_count)):
        for k in range(feature_count):
            prefetch(<const char*>(<size_t>rows.data + get_original_index(rows, i) * rows.row_stride
                                   + k * rows.column_stride))


cdef int search_kd_tree_by_packets(Workspace* workspace, const KdTree* tree,
                                   const int64_t* cumulative_weights) noexcept nogil:
    """Search `tree` for each query of the task, and return a status."""
    cdef PacketSearch search
    cdef int status = init_packet_search(&search, workspace, tree)
    if status:
        return status
    search.packet.cumulative_weights = cumulative_weights
    cdef Range remaining_rows = workspace.task.problem.rows
    cdef Py_ssize_t lane_count = F64_KERNELS.lane_count, chunk_row
    while load_next_query_chunk(workspace, &remaining_rows):
        search.reuses_totals = can_reuse_totals(&search)
        search.packet.takes_roots = search.reuses_totals and workspace.params.postprocess == SQUARE_ROOT
        chunk_row = 0
        while chunk_row < workspace.x_chunk.row_count and not workspace.tile.status:
            prefetch_queries(workspace, remaining_rows.start + chunk_row, remaining_rows.start + chunk_row + lane_count)
            search_one_packet(&search, chunk_row, min(lane_count, workspace.x_chunk.row_count - chunk_row))
            chunk_row += lane_count
    return workspace.tile.status
