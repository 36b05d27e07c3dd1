"""Depth-first branch-and-bound search of a metric tree, for a block of up to ROW_ALIGNMENT queries at a time.

The queries of a block descend together, so they share each leaf while it is in the cache. A set of them is a bit mask.
In each node, a query first visits the cell of its nearest pivot, which tightens its radius, and then the cells whose
lower bounds are still within that radius. Every bound is widened by the errors of the distances in it.

Upper bounds serve two purposes. A count takes a cell within the inner radius as a whole. A search for the farthest row
skips such a cell: it runs the same traversal on negated upper bounds and a negated inner radius.
"""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t
from libc.string cimport memset

from proxim._engine.indexes.brute_force.scan cimport estimate_pair_work, init_workspace, load_chunk
from proxim._engine.indexes.metric_space cimport (
    MetricSpace, bound_distance_error, compute_tile_distances, get_distance_scale, get_inner_radius, get_search_radius,
    init_metric_space,
)
from proxim._engine.indexes.metric_tree.build cimport MAX_TREE_DEPTH, Cell, Node, find_nearest_pivot
from proxim._engine.indexes.pivot_scan cimport MAX_PIVOT_COUNT
from proxim._engine.indexes.queries cimport (
    can_skip_rows, is_undefined_row, load_next_query_chunk, record_search_progress,
)
from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._engine.support.hints cimport count_trailing_zeros
from proxim._engine.support.memory cimport allocate_bytes, round_up
from proxim._engine.support.selection cimport sort_neighbors
from proxim._engine.types cimport UPPER_TRIANGLE, Range, Workspace, get_length, select_tile_rows
from proxim._kernels.interface cimport NO_MEMORY, Neighbor, get_range_weight
from proxim._kernels.views cimport view_double_matrix, view_doubles

ctypedef uint64_t QuerySet  # bit i stands for row i of `workspace.x_chunk`

cdef struct BlockSearch:
    Workspace workspace
    const MetricTree* tree
    MetricSpace space
    SearchCounts counts
    double* frames  # the distances and the lower bounds of one NodeVisit per depth
    Py_ssize_t tile_rows, column_alignment, max_tile_columns
    int64_t pair_work
    double thresholds[ROW_ALIGNMENT]  # the reduction's threshold from which each radius was computed
    double radii[ROW_ALIGNMENT]  # -INFINITY for a query that needs no more pairs
    double inner_radii[ROW_ALIGNMENT]  # only in a count
    double scales[ROW_ALIGNMENT]  # from get_distance_scale
    const int64_t* cumulative_weights  # from accumulate_count_weights
    bint is_farthest

cdef struct NodeVisit:
    const Node* node
    int depth
    double* distances  # [query, pivot]; all NaN for a query with a distance that is not safe
    double* lower_bounds  # [query, cell]
    QuerySet cell_queries[MAX_PIVOT_COUNT]  # the queries that may need each cell
    unsigned char first_pivots[ROW_ALIGNMENT]


cdef inline double[:, ::1] view_frame(const BlockSearch* search, const NodeVisit* visit, double* frame) noexcept nogil:
    cdef Py_ssize_t pivot_count = visit.node.pivots.rows.row_count
    return view_double_matrix(frame, search.workspace.x_chunk.row_count, pivot_count, pivot_count)


cdef inline Py_ssize_t pop_query(QuerySet* queries) noexcept nogil:
    cdef Py_ssize_t query = count_trailing_zeros(queries[0])
    queries[0] &= queries[0] - 1
    return query


cdef inline Range pop_tile(BlockSearch* search, QuerySet* queries) noexcept nogil:
    """Move the first query of `queries`, or its aligned tile if all of that is in the set, to `workspace.tile.x`."""
    cdef Py_ssize_t start = count_trailing_zeros(queries[0]), row_count = search.tile_rows
    cdef QuerySet tile_mask = (1ULL << row_count) - 1
    if start & (row_count - 1) or queries[0] >> start & tile_mask != tile_mask:
        row_count, tile_mask = 1, 1
    queries[0] ^= tile_mask << start
    select_tile_rows(&search.workspace, start, row_count)
    search.counts.visit_count += row_count
    return Range(start, start + row_count)


cdef inline void update_radius(BlockSearch* search, Py_ssize_t query) noexcept nogil:
    cdef const Task* task = search.workspace.task
    cdef double threshold = task.reduction.get_threshold(task, search.workspace.x_chunk.start + query).value
    if threshold == search.thresholds[query]:
        return
    search.thresholds[query] = threshold
    if search.is_farthest:
        search.radii[query] = -get_inner_radius(&search.space, search.workspace.params, -threshold)
    else:
        search.radii[query] = get_search_radius(&search.space, search.workspace.params, threshold)
    if task.reduction.add_count:
        search.inner_radii[query] = get_inner_radius(&search.space, search.workspace.params, threshold)


cdef inline double bound_cell_error(const BlockSearch* search, Py_ssize_t query, double distance,
                                    double cell_radius) noexcept nogil:
    """Return the maximum error of a bound from the `distance` of `query` to a pivot, and a distance in its cell."""
    return 2 * search.scales[query] * bound_distance_error(&search.space, distance + cell_radius)


# Leaves

cdef void process_rows(BlockSearch* search, Range tile_queries, Range rows) noexcept nogil:
    """Pass the pairs of `workspace.tile.x` with `rows` of the tree to the reduction."""
    cdef Workspace* workspace = &search.workspace
    cdef Py_ssize_t query, row_count
    if workspace.task.problem.layout == UPPER_TRIANGLE:
        rows.start = max(rows.start, workspace.tile.x.start)
    if rows.start >= rows.stop:
        return
    # A tile starts at a whole SIMD vector, so its first columns may belong to the previous leaf.
    workspace.min_column = rows.start
    rows.start &= -search.column_alignment
    while rows.start < rows.stop and not workspace.tile.status:
        row_count = min(get_length(rows), search.max_tile_columns)
        workspace.tile.y = load_chunk(workspace, &search.tree.rows, &workspace.y_buffer, rows.start, row_count)
        workspace.task.reduction.process_tile(workspace)
        search.counts.leaf_pair_count += row_count * get_length(tile_queries)
        record_search_progress(workspace, row_count * get_length(tile_queries) * search.pair_work, 0)
        rows.start += row_count
    for query in range(tile_queries.start, tile_queries.stop):
        update_radius(search, query)


cdef inline Py_ssize_t search_sorted(const double[::1] values, Range span, double limit) noexcept nogil:
    """Return the first index in `span` of the ascending `values` that is at least `limit`, by binary search."""
    cdef Py_ssize_t start = span.start, length = get_length(span), half
    while length > 1:
        half = length // 2
        start += half if values[start + half - 1] < limit else 0
        length -= half
    return start + (values[start] < limit)


cdef void search_leaf(BlockSearch* search, const NodeVisit* visit, Py_ssize_t pivot, QuerySet queries) noexcept nogil:
    """Process the rows of a leaf whose distance to its pivot does not exclude them by the triangle inequality."""
    cdef const double[:, ::1] distances = view_frame(search, visit, visit.distances)
    cdef const double[::1] row_distances = view_doubles(search.tree.pivot_distances, search.tree.rows.rows.row_count)
    cdef double cell_radius = visit.node.radii[pivot], min_distance, max_distance, distance, margin, lower, upper
    cdef Range tile_queries, rows
    cdef Py_ssize_t query
    while queries and not search.workspace.tile.status:
        tile_queries = pop_tile(search, &queries)
        min_distance, max_distance = INFINITY, -INFINITY
        for query in range(tile_queries.start, tile_queries.stop):
            distance = distances[query, pivot]
            margin = search.radii[query] + bound_cell_error(search, query, distance, cell_radius)
            lower, upper = distance - margin, distance + margin
            if search.is_farthest or search.scales[query] > 1:
                lower, upper = (-upper if search.is_farthest else lower) / search.scales[query], INFINITY
            min_distance = min(min_distance, lower if lower == lower else -INFINITY)
            max_distance = max(max_distance, upper if upper == upper else INFINITY)
        rows = visit.node.cells[pivot].rows
        if max_distance < cell_radius:
            rows.stop = search_sorted(row_distances, rows, max_distance)
        if min_distance > 0 and get_length(rows):
            rows.start = search_sorted(row_distances, rows, min_distance)
        process_rows(search, tile_queries, rows)


# Nodes

cdef inline QuerySet remove_skipping_queries(const BlockSearch* search, QuerySet queries, Range rows) noexcept nogil:
    """Return the members of `queries` that may need one of `rows`, judged without distances."""
    cdef const Task* task = search.workspace.task
    cdef QuerySet remaining_queries = queries
    cdef Py_ssize_t query, block_start = search.workspace.x_chunk.start
    if not get_length(rows) or (task.problem.layout == UPPER_TRIANGLE and rows.stop <= block_start):
        return 0
    while task.reduction.can_skip_range and remaining_queries:
        query = pop_query(&remaining_queries)
        if can_skip_rows(task, block_start + query, &search.tree.rows.rows, rows):
            queries ^= 1ULL << query
    return queries


cdef inline double compute_upper_bound(const BlockSearch* search, const NodeVisit* visit, Py_ssize_t query,
                                       Py_ssize_t pivot) noexcept nogil:
    """Return an upper bound on the exact distance from `query` to the rows of the cell of `pivot`, or NaN."""
    cdef const double[:, ::1] distances = view_frame(search, visit, visit.distances)
    cdef double distance = distances[query, pivot], cell_radius = visit.node.radii[pivot]
    return distance + search.scales[query] * cell_radius + bound_cell_error(search, query, distance, cell_radius)


cdef QuerySet count_contained_cell(const BlockSearch* search, const NodeVisit* visit, Py_ssize_t pivot,
                                   QuerySet queries) noexcept nogil:
    """Count the cell of `pivot` for those `queries` whose inner radius contains it, and return the others."""
    cdef Task* task = search.workspace.task
    cdef Range rows = visit.node.cells[pivot].rows
    cdef int64_t weight = get_range_weight(search.cumulative_weights, rows.start, rows.stop)
    cdef QuerySet remaining_queries = queries
    cdef Py_ssize_t query
    while remaining_queries:
        query = pop_query(&remaining_queries)
        if compute_upper_bound(search, visit, query, pivot) <= search.inner_radii[query]:
            task.reduction.add_count(task, search.workspace.x_chunk.start + query, weight)
            queries ^= 1ULL << query
    return queries


cdef void visit_cell(BlockSearch* search, const NodeVisit* visit, Py_ssize_t pivot, QuerySet queries) noexcept nogil:
    cdef const Cell* cell = &visit.node.cells[pivot]
    queries = remove_skipping_queries(search, queries, cell.rows)
    if search.workspace.task.reduction.add_count:
        queries = count_contained_cell(search, visit, pivot, queries)
    if not queries or search.workspace.tile.status:
        return
    if cell.node:
        visit_node(search, cell.node, queries, visit.depth + 1)
    else:
        search_leaf(search, visit, pivot, queries)


cdef inline Py_ssize_t find_farthest_pivot(const double[:, ::1] distances, Py_ssize_t query) noexcept nogil:
    cdef Py_ssize_t farthest_pivot = 0, pivot
    for pivot in range(distances.shape[1]):
        farthest_pivot = pivot if distances[query, pivot] > distances[query, farthest_pivot] else farthest_pivot
    return farthest_pivot


cdef void compute_pivot_distances(BlockSearch* search, NodeVisit* visit, QuerySet queries) noexcept nogil:
    """Set the distances and the first pivot of each of `queries`, and add each to that pivot's `cell_queries`."""
    cdef Workspace* workspace = &search.workspace
    cdef double[:, ::1] distances = view_frame(search, visit, visit.distances)
    cdef Py_ssize_t pivot_count = distances.shape[1], query, pivot
    cdef Range tile_queries
    workspace.tile.y = load_chunk(workspace, &visit.node.pivots, &workspace.y_buffer, 0, pivot_count)
    while queries and not workspace.tile.status:
        tile_queries = pop_tile(search, &queries)
        compute_tile_distances(workspace, &search.space, distances, tile_queries.start)
        search.counts.pivot_pair_count += pivot_count * get_length(tile_queries)
        record_search_progress(workspace, pivot_count * get_length(tile_queries) * search.pair_work, 0)
        for query in range(tile_queries.start, tile_queries.stop):
            pivot = find_nearest_pivot(distances, query)
            if pivot == pivot_count:
                for pivot in range(pivot_count):
                    distances[query, pivot] = NAN
                pivot = 0
            elif search.is_farthest:
                pivot = find_farthest_pivot(distances, query)
            visit.first_pivots[query] = pivot
            visit.cell_queries[pivot] |= 1ULL << query


cdef inline void compute_lower_bounds(const BlockSearch* search, NodeVisit* visit, Py_ssize_t query) noexcept nogil:
    """Set the lower bounds on the exact distance from `query` to the rows of each cell. NaN excludes nothing."""
    cdef const double[:, ::1] distances = view_frame(search, visit, visit.distances)
    cdef double[:, ::1] lower_bounds = view_frame(search, visit, visit.lower_bounds)
    cdef Py_ssize_t pivot_count = distances.shape[1], nearest_pivot = visit.first_pivots[query], pivot
    cdef const double[::1] radii = view_doubles(visit.node.radii, pivot_count)
    cdef const double[:, ::1] factors = view_double_matrix(visit.node.bisector_factors, pivot_count, pivot_count,
                                                           pivot_count)
    cdef bint is_euclidean = search.space.is_euclidean
    cdef double min_distance = distances[query, nearest_pivot], distance, max_distance, error, hyperplane_bound
    cdef double relative_error = search.space.relative_error, absolute_error = search.space.absolute_error
    if search.is_farthest or search.scales[query] > 1:  # The hyperplanes apply to neither.
        for pivot in range(pivot_count):
            max_distance = compute_upper_bound(search, visit, query, pivot)
            lower_bounds[query, pivot] = (0 if search.is_farthest else 2 * distances[query, pivot]) - max_distance
        return
    for pivot in range(pivot_count):
        distance = distances[query, pivot]
        max_distance = distance + radii[pivot]  # No distance in either bound is larger.
        error = relative_error * max_distance + absolute_error
        if is_euclidean:
            hyperplane_bound = factors[nearest_pivot, pivot] * (
                (distance - min_distance) * (distance + min_distance) - 4 * error * (2 * max_distance + error))
        else:
            hyperplane_bound = 0.5 * (distance - min_distance) - 2 * error
        lower_bounds[query, pivot] = max(hyperplane_bound, distance - radii[pivot] - 2 * error)


cdef void visit_other_cells(BlockSearch* search, NodeVisit* visit, QuerySet queries) noexcept nogil:
    """Visit the cells that `queries` need besides those of their first pivots, in ascending order of lower bound."""
    cdef const double[:, ::1] lower_bounds = view_frame(search, visit, visit.lower_bounds)
    cdef Py_ssize_t pivot_count = lower_bounds.shape[1], cell_count = 0, query, pivot, n
    cdef Neighbor cell_order[MAX_PIVOT_COUNT]
    cdef double min_bounds[MAX_PIVOT_COUNT]
    cdef QuerySet query_bit, candidates
    cdef double radius
    for pivot in range(pivot_count):
        min_bounds[pivot], visit.cell_queries[pivot] = INFINITY, 0
    while queries:
        query = pop_query(&queries)
        query_bit, radius = 1ULL << query, search.radii[query]
        compute_lower_bounds(search, visit, query)
        for pivot in range(pivot_count):
            visit.cell_queries[pivot] |= 0 if lower_bounds[query, pivot] > radius else query_bit
            min_bounds[pivot] = min(min_bounds[pivot], lower_bounds[query, pivot])
        visit.cell_queries[visit.first_pivots[query]] &= ~query_bit
    for pivot in range(pivot_count):
        cell_order[cell_count] = Neighbor(min_bounds[pivot], pivot)
        cell_count += visit.cell_queries[pivot] != 0
    sort_neighbors(cell_order, cell_count)
    for n in range(cell_count):
        pivot = cell_order[n].index
        candidates, queries = visit.cell_queries[pivot], 0
        while candidates:  # The radii have shrunk meanwhile.
            query = pop_query(&candidates)
            queries |= <QuerySet>(not lower_bounds[query, pivot] > search.radii[query]) << query
        visit_cell(search, visit, pivot, queries)


cdef void visit_node(BlockSearch* search, const Node* node, QuerySet queries, int depth) noexcept nogil:
    cdef Py_ssize_t frame_size = search.workspace.x_chunk.row_count * MAX_PIVOT_COUNT, pivot
    cdef NodeVisit visit
    visit.node, visit.depth = node, depth
    visit.distances = search.frames + 2 * depth * frame_size
    visit.lower_bounds = visit.distances + frame_size
    if node.pivots.rows.row_count:
        memset(visit.cell_queries, 0, sizeof(visit.cell_queries))
        compute_pivot_distances(search, &visit, queries)
        for pivot in range(node.pivots.rows.row_count):
            if visit.cell_queries[pivot]:
                visit_cell(search, &visit, pivot, visit.cell_queries[pivot])
        if search.workspace.tile.status:
            return
        visit_other_cells(search, &visit, queries)
    queries = remove_skipping_queries(search, queries, node.unbounded_rows)
    while queries:
        process_rows(search, pop_tile(search, &queries), node.unbounded_rows)


cdef void search_block(BlockSearch* search) noexcept nogil:
    """Search the tree for the queries of `workspace.x_chunk`."""
    cdef Workspace* workspace = &search.workspace
    cdef QuerySet queries = 0
    cdef Py_ssize_t query
    for query in range(workspace.x_chunk.row_count):
        search.thresholds[query] = NAN
        update_radius(search, query)
        search.scales[query] = get_distance_scale(workspace, &search.space, &workspace.x_chunk, query)
        if not is_undefined_row(workspace.params, workspace.kernels, &workspace.x_chunk, query):
            queries |= <QuerySet>(search.radii[query] >= 0 or search.is_farthest) << query
    visit_node(search, search.tree.root, queries, 0)
    record_search_progress(workspace, 0, workspace.x_chunk.row_count * search.tree.rows.rows.row_count)


cdef int search_metric_tree(Task* task, const MetricTree* tree, const int64_t* cumulative_weights,
                            SearchCounts* counts) noexcept nogil:
    """Search `tree` for each query of `task`, set `counts`, and return a status. `x_chunk_size` is the block size."""
    cdef Py_ssize_t frame_size = task.plan.x_chunk_size * MAX_PIVOT_COUNT
    cdef bint is_per_pair = task.problem.params.is_per_pair
    cdef Range remaining_rows = task.problem.rows
    cdef BlockSearch search
    search.frames = <double*>allocate_bytes(&task.arena, 2 * MAX_TREE_DEPTH * frame_size * sizeof(double))
    if not search.frames or init_workspace(&search.workspace, task):
        return NO_MEMORY
    init_metric_space(&search.space, task.problem.params)
    search.tree, search.cumulative_weights, search.is_farthest = tree, cumulative_weights, task.reduction.is_farthest
    search.counts = SearchCounts(0, 0, 0)
    search.tile_rows = 1 if is_per_pair else task.problem.kernels.tile_rows
    search.column_alignment = 1 if is_per_pair else task.problem.kernels.lane_count
    search.max_tile_columns = round_up(task.plan.y_chunk_size, ROW_ALIGNMENT)
    search.pair_work = estimate_pair_work(task.problem.params)
    while load_next_query_chunk(&search.workspace, &remaining_rows):
        search_block(&search)
    counts[0] = search.counts
    return search.workspace.tile.status
