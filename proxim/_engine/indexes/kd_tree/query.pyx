"""Depth-first branch-and-bound search of a k-d tree, one query at a time.

The children of a node are visited in ascending order of their lower bounds, until a lower bound exceeds the
reduction's threshold. Each leaf that is reached is passed to the reduction as one tile. In a count, a node whose upper
bound is within the threshold is counted without a visit.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT64_MAX

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.distance_bounds cimport (
    get_squared_inner_radius, get_squared_search_radius, invert_conversions, invert_with_margin,
)
from proxim._engine.indexes.kd_tree.box_distances cimport compute_squared_box_distances
from proxim._engine.indexes.kd_tree.build cimport PackedCorners, unpack_points
from proxim._engine.indexes.queries cimport (
    can_skip_rows, is_undefined_row, load_next_query_chunk, record_search_progress,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_packed_block, slice_block
from proxim._engine.support.selection cimport precedes
from proxim._engine.types cimport UPPER_TRIANGLE, Range, Task, get_length, select_tile_rows
from proxim._kernels.interface cimport (
    FANOUT, HAS_MISSING, MONOTONIC_IN_DIFFERENCES, RANKS_BY_DIFFERENCES, WRAP, MeasureParams, Neighbor, PackedBlock,
    TreeLevel, get_range_weight,
)
from proxim._kernels.views cimport view_doubles, view_int64s

cdef MeasureParams IDENTITY_PARAMS  # zero-initialized, so its postprocess step leaves a total unchanged

cdef struct TreeSearch:  # the state of one query
    Workspace* workspace
    const KdTree* tree
    Py_ssize_t query_row  # the query's row index in problem.x
    Py_ssize_t query_leaf  # the leaf that holds the query, or -1 if the query is not in the tree
    int64_t visited_leaf_count
    const int64_t* cumulative_weights
    bint counts_nodes


cdef inline Range get_node_rows(const KdTree* tree, int tree_level, Py_ssize_t node) noexcept nogil:
    """Return the range of `tree.leaves` that `node` of `tree_level` covers."""
    cdef Py_ssize_t _, capacity = ROW_ALIGNMENT
    for _ in range(tree_level):
        capacity *= FANOUT
    return Range(node * capacity, min((node + 1) * capacity, tree.leaves.rows.row_count))


cdef inline Neighbor get_pruning_threshold(const TreeSearch* search) noexcept nogil:
    """Return the reduction's threshold in the units of `compute_node_bounds`.

    Its index breaks ties only if the lower bounds are values of the measure itself; otherwise it is INT64_MAX.
    """
    cdef const MeasureParams* params = search.workspace.params
    cdef const Task* task = search.workspace.task
    cdef Neighbor threshold = task.reduction.get_threshold(task, search.query_row)
    if params.traits & MONOTONIC_IN_DIFFERENCES or threshold.value == -INFINITY:
        return threshold
    if params.traits & RANKS_BY_DIFFERENCES:
        return Neighbor(invert_conversions(params, threshold.value), INT64_MAX)
    return Neighbor(get_squared_search_radius(params, threshold.value, search.tree.error_bound), INT64_MAX)


cdef inline double get_counting_threshold(const TreeSearch* search) noexcept nogil:
    """Return the upper bound up to which all rows of a node are within the reduction's threshold."""
    cdef const MeasureParams* params = search.workspace.params
    cdef const Task* task = search.workspace.task
    cdef double threshold = task.reduction.get_threshold(task, search.query_row).value
    if params.traits & MONOTONIC_IN_DIFFERENCES:
        return threshold
    if params.traits & RANKS_BY_DIFFERENCES:
        return invert_with_margin(params, threshold, -1)
    return get_squared_inner_radius(params, threshold, search.tree.error_bound)


cdef inline void compute_node_bounds(TreeSearch* search, int tree_level, Py_ssize_t start_node, bint is_upper_bound,
                                     double* out) noexcept nogil:
    """Write the query's lower or upper bounds for the FANOUT nodes from `start_node` to `out`.

    They are totals of the measure's terms under RANKS_BY_DIFFERENCES, and squared Euclidean distances otherwise.
    """
    cdef Workspace* workspace = search.workspace
    cdef const TreeLevel* level = &search.tree.levels[tree_level]
    cdef Py_ssize_t node_count = min(<Py_ssize_t>FANOUT, level.box_count - start_node), i
    cdef const double[::1] point = view_doubles(NULL, 0)
    if not workspace.params.traits & RANKS_BY_DIFFERENCES:
        point = view_doubles(<double*>workspace.index_scratch, workspace.params.packed_feature_count)
        compute_squared_box_distances(workspace.params, level, start_node, point, is_upper_bound,
                                      view_doubles(out, node_count))
        for i in range(node_count, FANOUT):
            out[i] = NAN
        return
    cdef const PackedCorners* corners = &search.tree.packed_corners[tree_level]
    cdef PackedBlock upper = slice_block(workspace.params, workspace.kernels, &corners.upper, start_node, node_count)
    workspace.tile.y = slice_block(workspace.params, workspace.kernels, &corners.lower, start_node, node_count)
    workspace.kernels.compute_box_bounds(&workspace.tile, &upper, is_upper_bound, workspace.index_scratch, out)


cdef inline Neighbor pop_min_bound(const Workspace* workspace, double* bounds) noexcept nogil:
    """Remove the smallest of the `bounds` from `compute_node_bounds`, and return it with its offset, or else NaN."""
    if workspace.params.traits & RANKS_BY_DIFFERENCES:
        return workspace.kernels.pop_nearest_box(workspace.params, bounds)
    return F64_KERNELS.pop_nearest_box(&IDENTITY_PARAMS, bounds)


cdef int count_contained_nodes(TreeSearch* search, int tree_level, Py_ssize_t start_node) noexcept nogil:
    """Count those of the FANOUT nodes from `start_node` that are within the threshold. Return them as a bit mask."""
    cdef Task* task = search.workspace.task
    cdef double threshold = get_counting_threshold(search)
    cdef double upper_bounds[FANOUT]
    cdef int counted_nodes = 0
    cdef Range rows
    compute_node_bounds(search, tree_level, start_node, True, upper_bounds)
    cdef Neighbor bound = pop_min_bound(search.workspace, upper_bounds)
    while bound.value <= threshold:
        rows = get_node_rows(search.tree, tree_level, start_node + bound.index)
        task.reduction.add_count(task, search.query_row, get_range_weight(search.cumulative_weights, rows.start,
                                                                          rows.stop))
        counted_nodes |= 1 << bound.index
        bound = pop_min_bound(search.workspace, upper_bounds)
    return counted_nodes


cdef inline bint can_skip_node(const TreeSearch* search, int tree_level, Py_ssize_t node) noexcept nogil:
    """Return whether the reduction excludes all rows of `node` for the query, regardless of distance."""
    cdef const Task* task = search.workspace.task
    cdef Range rows = get_node_rows(search.tree, tree_level, node)
    if task.problem.layout == UPPER_TRIANGLE and rows.stop <= search.query_row:
        return True
    return can_skip_rows(task, search.query_row, &search.tree.leaves.rows, rows)


cdef inline void process_leaf(TreeSearch* search, Py_ssize_t leaf) noexcept nogil:
    """Pass the pairs of the query with the rows of `leaf` to the reduction."""
    cdef Workspace* workspace = search.workspace
    cdef Range rows = get_node_rows(search.tree, 0, leaf)
    workspace.tile.y = get_packed_block(workspace.params, workspace.kernels, &search.tree.leaves, rows.start,
                                        get_length(rows))
    workspace.task.reduction.process_tile(workspace)
    search.visited_leaf_count += 1
    record_search_progress(workspace, LEAF_WORK, 0)


cdef void visit_siblings(TreeSearch* search, int tree_level, Py_ssize_t start_node) noexcept nogil:
    """Search the FANOUT nodes of `tree_level` from `start_node`, in ascending order of their lower bounds."""
    cdef Workspace* workspace = search.workspace
    cdef const TreeLevel* level = &search.tree.levels[tree_level]
    cdef const int64_t[::1] min_indices = view_int64s(level.min_indices, level.box_count)
    cdef Neighbor nearest, threshold = get_pruning_threshold(search)
    cdef double lower_bounds[FANOUT]
    cdef Py_ssize_t node
    if threshold.value < 0:
        return
    cdef int counted_nodes = count_contained_nodes(search, tree_level, start_node) if search.counts_nodes else 0
    compute_node_bounds(search, tree_level, start_node, False, lower_bounds)
    while threshold.value >= 0 and not workspace.tile.status:
        nearest = pop_min_bound(workspace, lower_bounds)
        if not nearest.value <= threshold.value:
            return
        node = start_node + nearest.index
        if counted_nodes >> nearest.index & 1 or not precedes(Neighbor(nearest.value, min_indices[node]), threshold):
            continue
        if (tree_level == 0 and node == search.query_leaf) or can_skip_node(search, tree_level, node):
            continue
        if tree_level == 0:
            process_leaf(search, node)
        else:
            visit_siblings(search, tree_level - 1, node * FANOUT)
        threshold = get_pruning_threshold(search)


cdef int64_t search_single_query(Workspace* workspace, const KdTree* tree, const int64_t* cumulative_weights,
                                 Py_ssize_t chunk_row) noexcept nogil:
    """Search `tree` for `chunk_row` of `workspace.x_chunk`, and return the number of visited leaves."""
    if is_undefined_row(workspace.params, workspace.kernels, &workspace.x_chunk, chunk_row):
        return 0
    cdef bint counts_nodes = (workspace.task.reduction.add_count != NULL and workspace.params.row_transform != WRAP
                              and not workspace.x_chunk.flags & HAS_MISSING)
    cdef TreeSearch search = TreeSearch(workspace, tree, workspace.x_chunk.start + chunk_row, -1, 0, cumulative_weights,
                                        counts_nodes)
    select_tile_rows(workspace, chunk_row, 1)
    if workspace.task.problem.x == &tree.leaves and not counts_nodes:
        # Start with the leaf that holds the query, which often holds all its neighbors.
        search.query_leaf = search.query_row // ROW_ALIGNMENT
        if get_pruning_threshold(&search).value >= 0 and not can_skip_node(&search, 0, search.query_leaf):
            process_leaf(&search, search.query_leaf)
    if not workspace.params.traits & RANKS_BY_DIFFERENCES:
        unpack_points(workspace.params, workspace.kernels, &workspace.tile.x, <double*>workspace.index_scratch)
    visit_siblings(&search, tree.level_count - 1, 0)
    return search.visited_leaf_count


cdef int search_kd_tree(Workspace* workspace, const KdTree* tree, const int64_t* cumulative_weights,
                        int64_t* visited_leaf_count) noexcept nogil:
    """Search `tree` for each query of the task, and return a status. `visited_leaf_count` is an optional output."""
    cdef Range remaining_rows = workspace.task.problem.rows
    cdef int64_t leaf_count = 0
    cdef Py_ssize_t chunk_row
    while load_next_query_chunk(workspace, &remaining_rows):
        for chunk_row in range(workspace.x_chunk.row_count):
            leaf_count += search_single_query(workspace, tree, cumulative_weights, chunk_row)
            record_search_progress(workspace, LEAF_WORK, tree.leaves.rows.row_count)
    if visited_leaf_count:
        visited_leaf_count[0] = leaf_count
    return workspace.tile.status
