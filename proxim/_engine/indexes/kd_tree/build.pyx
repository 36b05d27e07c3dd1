"""Bulk loading of a k-d tree.

The rows are partitioned recursively along their widest feature, until each leaf of ROW_ALIGNMENT consecutive rows is
spatially compact. The leaves are then grouped, FANOUT at a time, into levels of axis-aligned bounding boxes. The tree
cannot hold a row with a missing or infinite value: building then returns NOT_PRUNED.
"""

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport INT64_MAX, int64_t

from proxim._engine.indexes.kd_tree.node_splits cimport FeatureRange, NodeSplitter, sort_leaf, split_node
from proxim._engine.indexes.queries cimport get_packed_value, is_undefined_row
from proxim._engine.parallel cimport record_progress, run_tasks
from proxim._engine.sources.source cimport (
    ROW_ALIGNMENT, estimate_packing_work, get_packed_block, get_packed_size, get_scratch_size, make_source, pack_source,
    select_rows,
)
from proxim._engine.support.hints cimport prefetch
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, release_arena, round_up
from proxim._kernels.interface cimport (
    COSINE, FAILED, FANOUT, FLOAT64, NATIVE, NOT_PRUNED, NO_MEMORY, RAISE, RANKS_BY_DIFFERENCES, Neighbor, RawRows,
)
from proxim._kernels.views cimport view_double_matrix, view_doubles, view_int64s

cdef enum:
    UNPACK_CHUNK_SIZE = 8 * ROW_ALIGNMENT
    MAX_SUBTREE_BYTES = 384 * 1024  # A copied subtree stays in the L2 cache, with its indices and sort keys.
    PREFETCH_DISTANCE = 24
    # The work per row that is reported to record_progress.
    PARTITION_WORK = 128
    COPY_WORK = 256

cdef struct TreeBuilder:
    double* points  # the coordinates, in the source's row order
    double* sorted_points  # the output for the coordinates in leaf order, or NULL
    Py_ssize_t point_count, feature_count
    const double* scales  # the scale of each feature, or NULL
    int64_t* permutation  # the indices of the points, in leaf order after the last split
    Neighbor* scratch  # one element per point
    Py_ssize_t task_capacity  # the maximum number of points in the node that one task splits
    bint is_recursive  # whether a task splits its node down to the leaves, or only once
    bint sorts_leaves  # whether to order the points within each leaf too
    double max_magnitude  # the maximum result of unpack_points

cdef struct BuildTask:
    const TreeBuilder* builder
    Worker* worker
    NodeSplitter splitter
    # The copy of a subtree of at most `subtree_capacity` points: their coordinates, and their indices in the source.
    Py_ssize_t subtree_capacity
    double* subtree_points
    int64_t* subtree_indices


cdef inline void copy_points(Py_ssize_t feature_count, const NodeSplitter* splitter, const int64_t[::1] indices,
                             double* out) noexcept nogil:
    cdef const double[:, ::1] points = view_double_matrix(splitter.points, splitter.point_count, feature_count,
                                                          feature_count)
    cdef double[:, ::1] copies = view_double_matrix(out, indices.shape[0], feature_count, feature_count)
    cdef Py_ssize_t i, k
    for i in range(indices.shape[0]):
        prefetch(&points[indices[min(i + PREFETCH_DISTANCE, indices.shape[0] - 1)], 0])
        for k in range(feature_count):
            copies[i, k] = points[indices[i], k]


cdef void gather_points(const NodeSplitter* splitter, const int64_t* indices, Py_ssize_t point_count,
                        double* out) noexcept nogil:
    """Write the `point_count` points of `splitter` at `indices` to `out`."""
    if splitter.feature_count == 2:  # specializations for the most common feature counts
        copy_points(2, splitter, view_int64s(indices, point_count), out)
    elif splitter.feature_count == 3:
        copy_points(3, splitter, view_int64s(indices, point_count), out)
    else:
        copy_points(splitter.feature_count, splitter, view_int64s(indices, point_count), out)


cdef int sort_copied_subtree(const BuildTask* task, Py_ssize_t start, Py_ssize_t point_count,
                             Py_ssize_t capacity) noexcept nogil:
    """Call `sort_subtree` on a contiguous copy of the node's points, write them in leaf order, and return a status."""
    cdef const TreeBuilder* builder = task.builder
    cdef int64_t[::1] indices = view_int64s(builder.permutation + start, point_count)
    cdef int64_t[::1] source_indices = view_int64s(task.subtree_indices, point_count)
    cdef BuildTask subtree_task = task[0]
    cdef Py_ssize_t i
    gather_points(&task.splitter, &indices[0], point_count, task.subtree_points)
    subtree_task.splitter.points, subtree_task.splitter.point_count = task.subtree_points, point_count
    subtree_task.subtree_capacity = 0
    for i in range(point_count):
        source_indices[i], indices[i] = indices[i], i
    cdef int status = sort_subtree(&subtree_task, start, point_count, capacity)
    if builder.sorted_points:
        gather_points(&subtree_task.splitter, &indices[0], point_count,
                      builder.sorted_points + start * builder.feature_count)
    for i in range(point_count):
        indices[i] = source_indices[indices[i]]
    return status


cdef int sort_subtree(const BuildTask* task, Py_ssize_t start, Py_ssize_t point_count,
                      Py_ssize_t capacity) noexcept nogil:
    """Split the node at `start` of the permutation, recursively if `builder.is_recursive`, and return a status."""
    cdef const TreeBuilder* builder = task.builder
    cdef int64_t[::1] indices = view_int64s(builder.permutation + start, point_count)
    if capacity <= task.subtree_capacity:
        return sort_copied_subtree(task, start, point_count, capacity)
    if capacity == ROW_ALIGNMENT:
        if builder.sorts_leaves:
            sort_leaf(&task.splitter, indices)
        return 0
    cdef Py_ssize_t child_capacity = split_node(&task.splitter, indices, capacity, not builder.is_recursive)
    cdef Py_ssize_t stop = start + point_count
    cdef int status = record_progress(task.worker, PARTITION_WORK * point_count, 0)
    while builder.is_recursive and start < stop and not status:
        status = sort_subtree(task, start, min(child_capacity, stop - start), child_capacity)
        start += child_capacity
    return status


cdef int run_split_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const TreeBuilder* builder = <const TreeBuilder*>context
    cdef Py_ssize_t start = task_index * builder.task_capacity, feature_count = builder.feature_count
    cdef Py_ssize_t point_count = min(builder.task_capacity, builder.point_count - start)
    cdef Py_ssize_t subtree_capacity = 0
    if builder.is_recursive:
        subtree_capacity = MAX_SUBTREE_BYTES // ((feature_count + 2) * sizeof(double))
        subtree_capacity = max(subtree_capacity, <Py_ssize_t>ROW_ALIGNMENT)
    cdef Py_ssize_t subtree_size = min(subtree_capacity, point_count)
    cdef Arena arena = Arena(NULL, False)
    cdef NodeSplitter splitter = NodeSplitter(
        builder.points, builder.point_count, feature_count, builder.scales,
        <FeatureRange*>allocate_bytes(&arena, feature_count * sizeof(FeatureRange)), builder.scratch + start)
    cdef BuildTask task = BuildTask(
        builder, worker, splitter, subtree_capacity,
        <double*>allocate_bytes(&arena, subtree_size * feature_count * sizeof(double)),
        <int64_t*>allocate_bytes(&arena, subtree_size * sizeof(int64_t)))
    cdef int status = NO_MEMORY if arena.has_failed else sort_subtree(&task, start, point_count, builder.task_capacity)
    release_arena(&arena)
    return status


cdef double unpack_points(const MeasureParams* params, const Kernels* kernels, const PackedBlock* block,
                          double* out) noexcept nogil:
    """Write the rows of `block` to `out` as row-major points.

    Return a bound on the magnitude of their scaled coordinates, which is infinite only if a coordinate is not finite.
    """
    cdef Py_ssize_t feature_count = params.packed_feature_count, lane_count = kernels.lane_count, row, k, offset
    cdef double[:, ::1] points = view_double_matrix(out, block.row_count, feature_count, feature_count)
    cdef const double* scales = <const double*>params.by_precision[1].scales
    cdef double inverse_norm = 1, max_magnitude = 0, scaled_sum = 0
    for row in range(block.row_count):
        if is_undefined_row(params, kernels, block, row):
            # All other points lie in the unit ball, so a point at distance 4 from the origin ranks after them.
            for k in range(feature_count):
                points[row, k] = 0 if k else 4 / (scales[0] if scales else 1)
            continue
        offset = (row & -lane_count) * feature_count + (row & (lane_count - 1))
        if params.postprocess == COSINE:
            inverse_norm = get_packed_value(kernels, block.norms, row)
        for k in range(feature_count):
            points[row, k] = inverse_norm * get_packed_value(kernels, block.values, offset + k * lane_count)
            max_magnitude = max(max_magnitude, (1 + fabs(points[row, k])) * (scales[k] if scales else 1))
            scaled_sum += fabs(points[row, k]) * 1e-9
    if not scaled_sum < 1e280:  # a difference of coordinates could overflow before `scales` is applied
        return 1e300 if scaled_sum < INFINITY else INFINITY
    return min(max_magnitude, 1e300)


cdef int load_points(const Problem* problem, const Source* source, double* out, double* max_magnitude,
                     Arena* scratch_arena, Worker* worker) noexcept nogil:
    """Write the rows of `source` to `out`, set `max_magnitude` as `unpack_points` does, and return a status."""
    cdef const MeasureParams* params = problem.params
    cdef const Kernels* kernels = problem.kernels
    cdef Py_ssize_t point_count = source.rows.row_count, feature_count = params.packed_feature_count
    cdef void* packing_scratch = allocate_bytes(scratch_arena, get_scratch_size(params, kernels))
    cdef PackedBlock block = PackedBlock(&source.rows, 0, 0, NULL, NULL, 0)
    block.values = <char*>allocate_bytes(scratch_arena, get_packed_size(params, kernels, UNPACK_CHUNK_SIZE))
    block.norms = <char*>allocate_bytes(scratch_arena, (UNPACK_CHUNK_SIZE + ROW_ALIGNMENT) * sizeof(double))
    if scratch_arena.has_failed:
        return NO_MEMORY
    cdef double[:, ::1] points = view_double_matrix(out, point_count, feature_count, feature_count)
    cdef double magnitude
    cdef int status
    max_magnitude[0] = 0
    while block.start < point_count:
        block.row_count = min(<Py_ssize_t>UNPACK_CHUNK_SIZE, point_count - block.start)
        status = kernels.pack_rows(params, &block, packing_scratch, True) & FAILED
        if status:
            return status
        magnitude = unpack_points(params, kernels, &block, &points[block.start, 0])
        max_magnitude[0] = max(max_magnitude[0], magnitude)
        status = record_progress(worker, 4 * UNPACK_CHUNK_SIZE * estimate_packing_work(params), 0)
        if status:
            return status
        block.start += UNPACK_CHUNK_SIZE
    return 0


cdef int sort_rows_into_leaves(const Problem* problem, const Source* source, TreeBuilder* builder,
                               Source* sorted_source, Arena* arena, Arena* scratch_arena, Worker* worker,
                               int thread_count) noexcept nogil:
    """Set `sorted_source` to the rows of `source` in the leaf order of a k-d tree, and return a status.

    The caller sets `builder.sorted_points` and `builder.sorts_leaves`.
    """
    cdef Py_ssize_t point_count = source.rows.row_count, feature_count = problem.params.packed_feature_count, i
    builder.point_count, builder.feature_count = point_count, feature_count
    builder.scales = <const double*>problem.params.by_precision[1].scales
    builder.points = <double*>allocate_bytes(scratch_arena, point_count * feature_count * sizeof(double))
    builder.permutation = <int64_t*>allocate_bytes(scratch_arena, point_count * sizeof(int64_t))
    builder.scratch = <Neighbor*>allocate_bytes(scratch_arena, point_count * sizeof(Neighbor))
    if scratch_arena.has_failed:
        return NO_MEMORY
    cdef int status = load_points(problem, source, builder.points, &builder.max_magnitude, scratch_arena, worker)
    if status:
        return status
    if not builder.max_magnitude < INFINITY:
        return NOT_PRUNED
    cdef int64_t[::1] permutation = view_int64s(builder.permutation, point_count)
    for i in range(point_count):
        permutation[i] = i
    builder.task_capacity, builder.is_recursive = 2 * ROW_ALIGNMENT, False
    while builder.task_capacity < point_count:
        builder.task_capacity *= 2
    # Split one level at a time, until there are enough subtrees to balance the threads.
    while not builder.is_recursive:
        builder.is_recursive = (builder.task_capacity == 2 * ROW_ALIGNMENT or point_count >= (2 * thread_count - 2)
                                * builder.task_capacity)
        status = run_tasks(worker, run_split_task, builder, ceil_div(point_count, builder.task_capacity), thread_count)
        if status:
            return status
        builder.task_capacity //= 2
    sorted_source[0] = select_rows(source, builder.permutation, point_count, arena)
    return NO_MEMORY if arena.has_failed else 0


cdef int sort_queries(const Problem* problem, Source* sorted_queries, Arena* arena, Worker* worker,
                      int thread_count) noexcept nogil:
    """Set `sorted_queries` to the rows of `problem.x` in spatial order, and return a status."""
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef TreeBuilder builder
    builder.sorted_points, builder.sorts_leaves = NULL, True
    cdef int status = sort_rows_into_leaves(problem, problem.x, &builder, sorted_queries, arena, &scratch_arena, worker,
                                            thread_count)
    release_arena(&scratch_arena)
    return status


cdef double* allocate_padded_points(Py_ssize_t point_count, Py_ssize_t feature_count, Arena* arena) noexcept nogil:
    """Return memory for `point_count` points, followed by NaN up to the end of the last leaf, or NULL."""
    cdef Py_ssize_t value_count = round_up(point_count, ROW_ALIGNMENT) * feature_count, i
    cdef double* points = <double*>allocate_bytes(arena, value_count * sizeof(double))
    cdef double[::1] values = view_doubles(points, value_count if points else 0)
    for i in range(point_count * feature_count, values.shape[0]):
        values[i] = NAN
    return points


cdef int compute_parent_level(TreeLevel children, Py_ssize_t fanout, Py_ssize_t feature_count, TreeLevel* parents,
                              Arena* arena, Arena* scratch_arena, Worker* worker) noexcept nogil:
    """Set `parents` to one bounding box for every `fanout` consecutive `children`, and return a status.

    The corners of both are row-major, and those of `parents` come from `scratch_arena`.
    """
    cdef Py_ssize_t child_count = children.box_count, parent_count = ceil_div(child_count, fanout)
    parents.box_count = parent_count
    parents.lower_corners = <double*>allocate_bytes(scratch_arena, parent_count * feature_count * sizeof(double))
    parents.upper_corners = <double*>allocate_bytes(scratch_arena, parent_count * feature_count * sizeof(double))
    parents.min_indices = <int64_t*>allocate_bytes(arena, parent_count * sizeof(int64_t))
    if arena.has_failed or scratch_arena.has_failed:
        return NO_MEMORY
    cdef const double[:, ::1] child_lower = view_double_matrix(children.lower_corners, child_count, feature_count,
                                                               feature_count)
    cdef const double[:, ::1] child_upper = view_double_matrix(children.upper_corners, child_count, feature_count,
                                                               feature_count)
    cdef const int64_t[::1] child_min_indices = view_int64s(children.min_indices, child_count)
    cdef double[:, ::1] lower = view_double_matrix(parents.lower_corners, parent_count, feature_count, feature_count)
    cdef double[:, ::1] upper = view_double_matrix(parents.upper_corners, parent_count, feature_count, feature_count)
    cdef int64_t[::1] min_indices = view_int64s(parents.min_indices, parent_count)
    cdef Py_ssize_t parent, child, start, stop, k
    cdef double min_value, max_value
    cdef int status
    for parent in range(parent_count):
        start, stop = parent * fanout, min((parent + 1) * fanout, child_count)
        min_indices[parent] = INT64_MAX
        for child in range(start, stop):
            min_indices[parent] = min(min_indices[parent], child_min_indices[child])
        for k in range(feature_count):
            min_value, max_value = INFINITY, -INFINITY
            for child in range(start, stop):
                min_value, max_value = min(min_value, child_lower[child, k]), max(max_value, child_upper[child, k])
            lower[parent, k], upper[parent, k] = min_value, max_value
        status = record_progress(worker, COPY_WORK * fanout, 0)
        if status:
            return status
    return 0


cdef double* transpose_corners(const double* corners, Py_ssize_t box_count, Py_ssize_t feature_count, double padding,
                               Arena* arena) noexcept nogil:
    """Return the row-major `corners` as [group of FANOUT boxes][feature][FANOUT], filled with `padding`, or NULL."""
    cdef Py_ssize_t group_count = ceil_div(box_count, FANOUT), box, k
    cdef double* out = <double*>allocate_bytes(arena, group_count * feature_count * FANOUT * sizeof(double))
    if not out:
        return NULL
    cdef const double[:, ::1] rows = view_double_matrix(corners, box_count, feature_count, feature_count)
    cdef double[:, ::1] columns = view_double_matrix(out, group_count * feature_count, FANOUT, FANOUT)
    for box in range(group_count * FANOUT):
        for k in range(feature_count):
            columns[box // FANOUT * feature_count + k, box % FANOUT] = rows[box, k] if box < box_count else padding
    return out


cdef int pack_points(const Problem* problem, const double* points, Py_ssize_t point_count, Source* out, Arena* arena,
                     Worker* worker, int thread_count) noexcept nogil:
    """Set the packed form of `out` to that of the row-major `points`, under RANKS_BY_DIFFERENCES. Return a status."""
    cdef MeasureParams params = problem.params[0]
    # Feature selection and imputation were applied to the points.
    params.feature_count, params.feature_indices, params.missing_policy = params.packed_feature_count, NULL, RAISE
    cdef Source source = make_source(RawRows(<const char*>points, point_count, params.feature_count * sizeof(double),
                                             sizeof(double), FLOAT64, NATIVE, NULL, NULL))
    cdef int status = pack_source(&params, problem.kernels, &source, arena, worker, thread_count)
    out.values, out.norms, out.flags = source.values, source.norms, source.flags
    return status


cdef int pack_corners(const Problem* problem, const double* corners, Py_ssize_t corner_count, PackedBlock* out,
                      Arena* arena, Worker* worker) noexcept nogil:
    """Pack the row-major `corners` into `out`, and return a status."""
    cdef Source source
    cdef int status = pack_points(problem, corners, corner_count, &source, arena, worker, 1)
    out[0] = PackedBlock(NULL, 0, corner_count, source.values, source.norms, 0)
    return status


cdef int append_level(const Problem* problem, KdTree* tree, TreeLevel nodes, Arena* arena,
                      Worker* worker) noexcept nogil:
    """Append the row-major `nodes` to `tree` as a level, and return a status."""
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count
    cdef PackedCorners* corners = &tree.packed_corners[tree.level_count]
    tree.levels[tree.level_count] = TreeLevel(
        transpose_corners(nodes.lower_corners, nodes.box_count, feature_count, INFINITY, arena),
        transpose_corners(nodes.upper_corners, nodes.box_count, feature_count, -INFINITY, arena), nodes.min_indices,
        nodes.box_count)
    tree.level_count += 1
    if arena.has_failed:
        return NO_MEMORY
    if not problem.params.traits & RANKS_BY_DIFFERENCES:
        return 0
    cdef int status = pack_corners(problem, nodes.lower_corners, nodes.box_count, &corners.lower, arena, worker)
    if status:
        return status
    corners.lower.flags = tree.flags  # a distance to a bounding box can overflow if a distance to a row in it can
    return pack_corners(problem, nodes.upper_corners, nodes.box_count, &corners.upper, arena, worker)


cdef int build_levels(const Problem* problem, KdTree* tree, Arena* arena, Worker* worker) noexcept nogil:
    """Build the levels of `tree` bottom-up, until one has at most FANOUT nodes, and return a status."""
    cdef Py_ssize_t row_count = tree.leaves.rows.row_count
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef int status = 0
    tree.flags = get_packed_block(problem.params, problem.kernels, &tree.leaves, 0, row_count).flags
    tree.level_count = 0
    # A point is a bounding box whose corners coincide.
    cdef TreeLevel nodes = TreeLevel(tree.points, tree.points, <int64_t*>tree.leaves.rows.output_indices, row_count)
    while not status and (nodes.box_count > FANOUT or not tree.level_count):
        status = compute_parent_level(nodes, <int>FANOUT if tree.level_count else <int>ROW_ALIGNMENT,
                                      problem.params.packed_feature_count, &nodes, arena, &scratch_arena, worker)
        if not status:
            status = append_level(problem, tree, nodes, arena, worker)
    release_arena(&scratch_arena)
    return status


cdef int build_kd_tree(const Problem* problem, KdTree* tree, Arena* arena, Worker* worker,
                       int thread_count) noexcept nogil:
    """Build `tree` over all rows of `problem.y`, and return a status."""
    cdef Py_ssize_t row_count = problem.y.rows.row_count
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef TreeBuilder builder
    tree.points = allocate_padded_points(row_count, problem.params.packed_feature_count, arena)
    if not tree.points:
        return NO_MEMORY
    builder.sorted_points, builder.sorts_leaves = tree.points, problem.x.rows.row_count >= row_count
    cdef int status = sort_rows_into_leaves(problem, problem.y, &builder, &tree.leaves, arena, &scratch_arena, worker,
                                            thread_count)
    release_arena(&scratch_arena)
    if status:
        return status
    tree.error_bound = bound_point_error(problem, builder.max_magnitude)
    tree.is_overflow_safe = is_overflow_safe(builder.max_magnitude)
    if problem.params.traits & RANKS_BY_DIFFERENCES:  # The points equal the rows, and can be read sequentially.
        status = pack_points(problem, tree.points, row_count, &tree.leaves, arena, worker, thread_count)
    else:
        status = pack_source(problem.params, problem.kernels, &tree.leaves, arena, worker, thread_count)
    if status:
        return status
    return build_levels(problem, tree, arena, worker)
