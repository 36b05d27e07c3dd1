"""Construction of a metric tree by recursive Voronoi partitioning, and sorting of queries by the same cells.

Both reorder an array of entries, each a row and its distance to the pivot of its current cell. A large node is
partitioned in parallel, and then its cells become the tasks. Functions that return an int return a status.
"""

from libc.math cimport ceil, log, pow
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from proxim._engine.indexes.cost_model cimport get_leaf_size
from proxim._engine.indexes.metric_space cimport bound_distance_error
from proxim._engine.indexes.pivot_scan cimport (
    PivotScan, get_sample_index, init_pivot_scan, pack_pivots, scan_pivots, view_pivot_distances,
)
from proxim._engine.parallel cimport acquire_lock, record_progress, release_lock, run_tasks
from proxim._engine.sources.source cimport ROW_ALIGNMENT, pack_source, select_rows
from proxim._engine.support.memory cimport allocate_bytes, ceil_div, merge_arenas, release_arena, round_up
from proxim._engine.support.selection cimport sort_neighbors
from proxim._engine.types cimport get_length
from proxim._kernels.interface cimport NO_MEMORY, Neighbor
from proxim._kernels.views cimport view_bytes, view_double_matrix, view_doubles, view_int64s, view_neighbors

cdef enum:
    MAX_LEAF_SIZE_RATIO = 2  # A cell is partitioned if it exceeds the intended leaf size by this factor.
    MIN_PIVOT_COUNT = 4
    GROUPING_WORK = 64  # per row, in the units of `record_progress`
    SORTING_WORK = 512

cdef double MAX_CELL_FRACTION = 0.875  # A cell with more of its node's rows stays a leaf, since splitting has failed.

cdef struct Permutation:  # the state that all nodes share. Each array has one element per row of `source`.
    const Problem* problem
    const Source* source
    Neighbor* entries
    Neighbor* scratch
    uint8_t* cell_indices

cdef struct NodeJob:  # the partition of one range of the entries by the pivots of one node
    const Permutation* permutation
    Node* node
    Range rows
    int depth
    Arena* arena  # the owner of new nodes; it is guarded by the workers' lock
    Py_ssize_t task_row_count
    int64_t cell_offsets[MAX_PIVOT_COUNT + 2]  # into the entries; the unbounded rows follow the last cell


cdef inline Neighbor[::1] view_entries(const Permutation* permutation) noexcept nogil:
    return view_neighbors(permutation.entries, permutation.source.rows.row_count)


cdef inline Range get_cell_rows(const NodeJob* job, Py_ssize_t cell_index) noexcept nogil:
    return Range(job.cell_offsets[cell_index], job.cell_offsets[cell_index + 1])


cdef inline void init_node_job(NodeJob* job, const Permutation* permutation, const Node* node, Range rows, int depth,
                               Arena* arena) noexcept nogil:
    job.permutation, job.node, job.rows, job.depth, job.arena = permutation, <Node*>node, rows, depth, arena


# Partitioning by nearest pivot

cdef int run_assignment_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    """Set the cell index and the pivot distance of each entry in one range."""
    cdef const NodeJob* job = <const NodeJob*>context
    cdef const Permutation* permutation = job.permutation
    cdef Neighbor[::1] entries = view_entries(permutation)
    cdef uint8_t[::1] cell_indices = view_bytes(permutation.cell_indices, entries.shape[0])
    cdef Py_ssize_t start = job.rows.start + task_index * job.task_row_count, i, pivot
    cdef Py_ssize_t stop = min(start + job.task_row_count, job.rows.stop)
    cdef double[:, ::1] distances
    cdef PivotScan scan
    cdef int status = init_pivot_scan(&scan, permutation.problem, permutation.source, &job.node.pivots, worker)
    while start < stop and not status:
        status = scan_pivots(&scan, &entries[start], min(<Py_ssize_t>ROW_ALIGNMENT, stop - start))
        distances = view_pivot_distances(&scan)
        for i in range(distances.shape[0]):
            pivot = find_nearest_pivot(distances, i)
            cell_indices[start + i] = pivot
            entries[start + i].value = distances[i, pivot] if pivot < distances.shape[1] else 0
        start += ROW_ALIGNMENT
    release_arena(&scan.task.arena)
    return status


cdef void group_entries_by_cell(NodeJob* job) noexcept nogil:
    """Sort the entries of `job` by cell index with a stable counting sort, and set `job.cell_offsets`."""
    cdef Neighbor[::1] entries = view_entries(job.permutation)
    cdef Neighbor[::1] grouped = view_neighbors(job.permutation.scratch, entries.shape[0])
    cdef const uint8_t[::1] cell_indices = view_bytes(job.permutation.cell_indices, entries.shape[0])
    cdef int64_t[::1] offsets = view_int64s(job.cell_offsets, job.node.pivots.rows.row_count + 2)
    cdef Py_ssize_t i
    memset(job.cell_offsets, 0, sizeof(job.cell_offsets))
    offsets[0] = job.rows.start
    for i in range(job.rows.start, job.rows.stop):
        offsets[cell_indices[i]] += 1
    for i in range(1, offsets.shape[0]):
        offsets[i] += offsets[i - 1]
    for i in range(job.rows.stop - 1, job.rows.start - 1, -1):
        offsets[cell_indices[i]] -= 1
        grouped[offsets[cell_indices[i]]] = entries[i]
    memcpy(&entries[job.rows.start], &grouped[job.rows.start], get_length(job.rows) * sizeof(Neighbor))


cdef int partition_entries(NodeJob* job, Worker* worker, int thread_count) noexcept nogil:
    """Group the entries of `job` by the nearest pivot of `job.node`."""
    cdef Py_ssize_t row_count = get_length(job.rows)
    cdef int status = 0
    job.task_row_count = round_up(ceil_div(row_count, thread_count), ROW_ALIGNMENT)
    if job.node.pivots.rows.row_count:
        status = run_tasks(worker, run_assignment_task, job, ceil_div(row_count, job.task_row_count), thread_count)
    else:
        memset(job.permutation.cell_indices + job.rows.start, 0, row_count)
    if status:
        return status
    group_entries_by_cell(job)
    return record_progress(worker, GROUPING_WORK * row_count, 0)


cdef int init_permutation(Permutation* permutation, const Problem* problem, const Source* source,
                          Arena* arena) noexcept nogil:
    cdef Py_ssize_t row_count = source.rows.row_count, i
    permutation[0] = Permutation(problem, source, <Neighbor*>allocate_bytes(arena, row_count * sizeof(Neighbor)),
                                 <Neighbor*>allocate_bytes(arena, row_count * sizeof(Neighbor)),
                                 <uint8_t*>allocate_bytes(arena, row_count))
    if arena.has_failed:
        return NO_MEMORY
    cdef Neighbor[::1] entries = view_entries(permutation)
    for i in range(row_count):
        entries[i] = Neighbor(0, i)
    return 0


cdef int apply_permutation(const Permutation* permutation, Source* sorted_source, Arena* arena) noexcept nogil:
    """Set `sorted_source` to the rows of `permutation.source` in the order of the entries."""
    cdef const Neighbor[::1] entries = view_entries(permutation)
    cdef int64_t[::1] row_indices = view_int64s(<int64_t*>permutation.scratch, entries.shape[0])
    cdef Py_ssize_t i
    for i in range(entries.shape[0]):
        row_indices[i] = entries[i].index
    sorted_source[0] = select_rows(permutation.source, &row_indices[0], entries.shape[0], arena)
    return NO_MEMORY if arena.has_failed else 0


# Pivot selection

cdef Py_ssize_t choose_pivot_count(const Problem* problem, Py_ssize_t row_count) noexcept nogil:
    """Return the fanout that gives leaves of the intended size in the fewest levels, with equal fanouts."""
    cdef double leaf_count = max(<double>row_count / get_leaf_size(problem.params), <double>MIN_PIVOT_COUNT)
    cdef double level_count = ceil(log(leaf_count) / log(<double>MAX_PIVOT_COUNT))
    cdef Py_ssize_t pivot_count = <Py_ssize_t>ceil(pow(leaf_count, 1 / level_count))
    return min(pivot_count, <Py_ssize_t>MAX_PIVOT_COUNT, row_count)


cdef Py_ssize_t select_distinct_candidates(const double[:, ::1] distances, int64_t[::1] selection) noexcept nogil:
    """Fill `selection` with the candidates at a safe, nonzero distance from each other. Return their number."""
    cdef Py_ssize_t selected_count = 0, i, n
    cdef bint is_distinct
    for i in range(distances.shape[0]):
        is_distinct = is_safe_distance(distances[i, i])
        for n in range(selected_count):
            is_distinct &= distances[i, selection[n]] > 0 and is_safe_distance(distances[i, selection[n]])
        selection[selected_count] = i
        selected_count += is_distinct
    return selected_count


cdef int store_pivots(const PivotScan* scan, const Problem* problem, const Neighbor[::1] candidates, Node* node,
                      Arena* arena, Worker* worker) noexcept nogil:
    """Set the pivots and the bisector factors of `node`. `scan` holds the distances between the `candidates`."""
    cdef const double[:, ::1] distances = view_pivot_distances(scan)
    cdef int64_t selection[MAX_PIVOT_COUNT]
    cdef Neighbor pivots[MAX_PIVOT_COUNT]
    cdef Py_ssize_t pivot_count = select_distinct_candidates(distances, view_int64s(selection, MAX_PIVOT_COUNT)), i, j
    for i in range(pivot_count):
        pivots[i] = candidates[selection[i]]
    node.bisector_factors = NULL
    cdef int status = pack_pivots(problem, pivots, pivot_count, &node.pivots, arena, worker)
    if status or not scan.space.is_euclidean:
        return status
    node.bisector_factors = <double*>allocate_bytes(arena, pivot_count * pivot_count * sizeof(double))
    if not node.bisector_factors:
        return NO_MEMORY
    cdef double[:, ::1] factors = view_double_matrix(node.bisector_factors, pivot_count, pivot_count, pivot_count)
    cdef double distance
    for i in range(pivot_count):
        for j in range(pivot_count):
            distance = distances[selection[i], selection[j]]
            factors[i, j] = 0.5 / (distance + bound_distance_error(&scan.space, distance))
    return 0


cdef int choose_pivots(const NodeJob* job, Worker* worker) noexcept nogil:
    """Set the pivots of `job.node` to a sample of its rows, without duplicates and undefined rows."""
    cdef const Problem* problem = job.permutation.problem
    cdef const Neighbor[::1] entries = view_entries(job.permutation)
    cdef Py_ssize_t row_count = get_length(job.rows), candidate_count = choose_pivot_count(problem, row_count), i
    cdef Neighbor candidates[MAX_PIVOT_COUNT]
    for i in range(candidate_count):
        candidates[i] = entries[job.rows.start + get_sample_index(i, candidate_count, row_count)]
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef Source packed_candidates
    cdef PivotScan scan
    cdef int status = pack_pivots(problem, candidates, candidate_count, &packed_candidates, &scratch_arena, worker)
    if not status:
        status = init_pivot_scan(&scan, problem, problem.y, &packed_candidates, worker)
        if not status:
            status = scan_pivots(&scan, candidates, candidate_count)
        merge_arenas(&scratch_arena, &scan.task.arena)
    if not status:
        status = store_pivots(&scan, problem, view_neighbors(candidates, candidate_count), job.node, job.arena, worker)
    release_arena(&scratch_arena)
    return status


# The tree

cdef int run_cell_task(void* context, Py_ssize_t cell_index, Worker* worker) noexcept nogil:
    """Complete one cell of a partitioned node: build its subtree, or sort it as a leaf."""
    cdef const NodeJob* job = <const NodeJob*>context
    cdef Neighbor[::1] entries = view_entries(job.permutation)
    cdef Cell* cell = &job.node.cells[cell_index]
    cell[0] = Cell(get_cell_rows(job, cell_index), NULL)
    cdef Py_ssize_t row_count = get_length(cell.rows), i
    cdef double radius = 0
    for i in range(cell.rows.start, cell.rows.stop):
        radius = max(radius, entries[i].value)
    job.node.radii[cell_index] = radius
    if (row_count <= MAX_LEAF_SIZE_RATIO * get_leaf_size(job.permutation.problem.params)
            or row_count > MAX_CELL_FRACTION * get_length(job.rows) or job.depth + 1 == MAX_TREE_DEPTH):
        sort_neighbors(job.permutation.entries + cell.rows.start, row_count)
        return record_progress(worker, SORTING_WORK * row_count, 0)
    cdef Arena arena = Arena(NULL, False)
    cdef int status = build_node(job.permutation, cell.rows, job.depth + 1, &cell.node, &arena, worker, 1)
    acquire_lock(worker)
    merge_arenas(job.arena, &arena)
    release_lock(worker)
    return status


cdef int build_node(const Permutation* permutation, Range rows, int depth, const Node** result, Arena* arena,
                    Worker* worker, int thread_count) noexcept nogil:
    """Set `result` to the root of a new subtree over the range `rows` of the entries."""
    cdef NodeJob job
    init_node_job(&job, permutation, <Node*>allocate_bytes(arena, sizeof(Node)), rows, depth, arena)
    if not job.node:
        return NO_MEMORY
    result[0] = job.node
    cdef int status = choose_pivots(&job, worker)
    if not status:
        status = partition_entries(&job, worker, thread_count)
    if status:
        return status
    job.node.unbounded_rows = get_cell_rows(&job, job.node.pivots.rows.row_count)
    return run_tasks(worker, run_cell_task, &job, job.node.pivots.rows.row_count, thread_count)


cdef int store_sorted_rows(const Permutation* permutation, MetricTree* tree, Arena* arena) noexcept nogil:
    cdef const Neighbor[::1] entries = view_entries(permutation)
    tree.pivot_distances = <double*>allocate_bytes(arena, entries.shape[0] * sizeof(double))
    if not tree.pivot_distances:
        return NO_MEMORY
    cdef double[::1] pivot_distances = view_doubles(tree.pivot_distances, entries.shape[0])
    cdef Py_ssize_t i
    for i in range(entries.shape[0]):
        pivot_distances[i] = entries[i].value
    return apply_permutation(permutation, &tree.rows, arena)


cdef int build_metric_tree(const Problem* problem, MetricTree* tree, Arena* arena, Worker* worker,
                           int thread_count) noexcept nogil:
    """Build `tree` over all rows of `problem.y`."""
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef Permutation permutation
    cdef int status = init_permutation(&permutation, problem, problem.y, &scratch_arena)
    if not status:
        status = build_node(&permutation, Range(0, problem.y.rows.row_count), 0, &tree.root, arena, worker,
                            thread_count)
    if not status:
        status = store_sorted_rows(&permutation, tree, arena)
    release_arena(&scratch_arena)
    if status:
        return status
    return pack_source(problem.params, problem.kernels, &tree.rows, arena, worker, thread_count)


# Queries

cdef int run_query_cell_task(void* context, Py_ssize_t cell_index, Worker* worker) noexcept nogil:
    cdef const NodeJob* job = <const NodeJob*>context
    return sort_queries_in_node(job.permutation, job.node.cells[cell_index].node, get_cell_rows(job, cell_index),
                                worker, 1)


cdef int sort_queries_in_node(const Permutation* permutation, const Node* node, Range rows, Worker* worker,
                              int thread_count) noexcept nogil:
    """Sort the range `rows` of the entries by their cells under `node`, which is NULL for a leaf."""
    if not node or get_length(rows) <= ROW_ALIGNMENT:
        return 0
    cdef NodeJob job
    init_node_job(&job, permutation, node, rows, 0, NULL)
    cdef int status = partition_entries(&job, worker, thread_count)
    if status:
        return status
    return run_tasks(worker, run_query_cell_task, &job, node.pivots.rows.row_count, thread_count)


cdef int sort_queries(const Problem* problem, const MetricTree* tree, Source* sorted_queries, Arena* arena,
                      Worker* worker, int thread_count) noexcept nogil:
    """Set `sorted_queries` to the rows of `problem.x` in the order of their cells in `tree`."""
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef Permutation permutation
    cdef int status = init_permutation(&permutation, problem, problem.x, &scratch_arena)
    if not status:
        status = sort_queries_in_node(&permutation, tree.root, Range(0, problem.x.rows.row_count), worker, thread_count)
    if not status:
        status = apply_permutation(&permutation, sorted_queries, arena)
    release_arena(&scratch_arena)
    return status
