"""The radius search reduction, which returns every pair within a threshold in CSR format.

The size of the result is unknown in advance, so there are three phases:

1. Each task appends its pairs to a linked list of pages, with run-length encoded row indices.
2. `count_row_pairs` computes `indptr`, after which the caller allocates the result.
3. `collect_neighbors` scatters the pages into the result, and sorts each row by index.
"""

from cython cimport floating
from libc.string cimport memcpy

from proxim._engine.indexes.brute_force.scan cimport make_search_reduction
from proxim._engine.parallel cimport acquire_lock, record_progress, release_lock
from proxim._engine.reductions.row_sorting cimport BY_INDEX, allocate_row_scratch, sort_row
from proxim._engine.sources.source cimport get_output_index
from proxim._engine.support.hints cimport prefetch, unlikely
from proxim._engine.support.memory cimport allocate_bytes, release_arena
from proxim._engine.types cimport MIRRORED, Task, get_query_threshold, set_search_limits
from proxim._kernels.interface cimport NO_MEMORY, Neighbor
from proxim._kernels.views cimport view_doubles, view_floats, view_int64s, view_neighbors

cdef enum:
    MIN_PAGE_CAPACITY = 1024  # It exceeds the number of candidates that one tile can give a row.
    MAX_PAGE_CAPACITY = 1 << 13
    SLAB_GROWTH_FACTOR = 16
    MAX_SLAB_BYTES = 1 << 25
    RUN_PREFETCH_DISTANCE = 4
    PAIR_PREFETCH_DISTANCE = 32
    MAX_PREFETCHED_ENTRIES = 128  # The hardware prefetcher loads the rest of a longer range.
    ENTRIES_PER_CACHE_LINE = 8
    COUNT_WORK = 16  # the cost per pair of `count_row_pairs`, in term evaluations
    SCATTER_WORK = 256  # the cost per pair of `collect_neighbors`, in term evaluations

cdef struct RowRun:  # consecutive pairs of a page that have the same row. It has the size of a Neighbor.
    int64_t row, pair_count

cdef struct RowCursor:  # the unreserved part of a row of the result
    int64_t offset, stop

cdef struct ScatterWorkspace:
    const RadiusReduction* radius
    RowCursor* cursors
    # The following three buffers describe the current page.
    int64_t* run_offsets  # each run's offset in the result
    int64_t* mirror_offsets  # for each pair (i, j), the offset of (j, i)
    int64_t* completed_rows
    Py_ssize_t completed_row_count
    Neighbor* sort_scratch

cdef extern from * nogil:
    RowRun[:] view_strided_runs "STRIDED_VIEW_1D"(const RowRun*, Py_ssize_t, Py_ssize_t) noexcept
    RowCursor[::1] view_cursors "VIEW_1D"(const RowCursor*, Py_ssize_t) noexcept


cdef inline Neighbor[::1] view_pairs(const Page* page) noexcept nogil:
    return view_neighbors(<Neighbor*>(page + 1), page.pair_count)


cdef inline RowRun[:] view_runs(const Page* page) noexcept nogil:
    return view_strided_runs(<RowRun*>(page + 1) + page.capacity - 1, page.run_count, -<Py_ssize_t>sizeof(RowRun))


# Appending each task's pairs to its list of pages

cdef inline void append_pages(PageList* pages, PageList other) noexcept nogil:
    if pages.tail:
        pages.tail.next = other.head
    else:
        pages.head = other.head
    pages.tail = other.tail


cdef Page* allocate_page(RadiusReduction* radius, Py_ssize_t byte_count) noexcept nogil:
    """Return `byte_count` bytes of the current slab, or NULL. Tasks share slabs, which grow to huge-page size."""
    if radius.free_bytes < byte_count:
        radius.slab_bytes = min(max(SLAB_GROWTH_FACTOR * radius.slab_bytes, byte_count), <Py_ssize_t>MAX_SLAB_BYTES)
        radius.free_memory = <char*>allocate_bytes(&radius.arena, radius.slab_bytes)
        radius.free_bytes = radius.slab_bytes
    if radius.arena.has_failed:
        return NULL
    cdef Page* page = <Page*>radius.free_memory
    radius.free_memory += byte_count
    radius.free_bytes -= byte_count
    return page


cdef Page* add_page(Task* task) noexcept nogil:
    """Append an empty page to the task's list and return it, or return NULL if memory is exhausted."""
    cdef RadiusReduction* radius = <RadiusReduction*>task.reduction
    cdef PageList* pages = <PageList*>task.state
    cdef Py_ssize_t capacity = MIN_PAGE_CAPACITY
    if pages.tail:
        capacity = min(2 * pages.tail.capacity, <Py_ssize_t>MAX_PAGE_CAPACITY)
    cdef bint is_mirrored = task.plan.options & MIRRORED != 0
    cdef Page* page = NULL
    acquire_lock(task.worker)
    radius.remaining_capacity -= capacity * (1 + is_mirrored)
    if radius.remaining_capacity >= 0:
        page = allocate_page(radius, sizeof(Page) + capacity * sizeof(Neighbor))
    release_lock(task.worker)
    if page:
        page[0] = Page(NULL, 0, 0, capacity, is_mirrored)
        append_pages(pages, PageList(page, page))
    return page


cdef int start_task(Task* task) noexcept nogil:
    task.state = allocate_bytes(&task.arena, sizeof(PageList))
    if not task.state:
        return NO_MEMORY
    (<PageList*>task.state)[0] = PageList(NULL, NULL)
    return 0


cdef int add_candidates(Task* task, Py_ssize_t row, const Neighbor* candidates, int candidate_count) noexcept nogil:
    if not candidate_count:
        return 0
    cdef Page* page = (<PageList*>task.state).tail
    if not page or page.pair_count + page.run_count + candidate_count >= page.capacity:
        page = add_page(task)
        if not page:
            return NO_MEMORY
    cdef int64_t output_row = get_output_index(&task.problem.x.rows, row)
    cdef RowRun* run = <RowRun*>(page + 1) + page.capacity - page.run_count  # the latest run, if there is one
    if not page.run_count or run.row != output_row:
        run -= 1
        run[0] = RowRun(output_row, 0)
        page.run_count += 1
    memcpy(<Neighbor*>(page + 1) + page.pair_count, candidates, candidate_count * sizeof(Neighbor))
    run.pair_count += candidate_count
    page.pair_count += candidate_count
    return 0


cdef int merge_task(Task* task) noexcept nogil:
    cdef const PageList* pages = <const PageList*>task.state
    if pages.head:
        acquire_lock(task.worker)
        append_pages(&(<RadiusReduction*>task.reduction).pages, pages[0])
        release_lock(task.worker)
    return 0


# Counting the pairs per row, to compute `indptr`

cdef inline void count_page_pairs(const Page* page, int64_t[::1] pair_counts) noexcept nogil:
    cdef const Neighbor[::1] pairs = view_pairs(page)
    cdef const RowRun[:] runs = view_runs(page)
    cdef Py_ssize_t start = 0, run_index, n
    cdef RowRun run
    for run_index in range(runs.shape[0]):
        run = runs[run_index]
        pair_counts[run.row] += run.pair_count
        if page.is_mirrored:
            for n in range(start, start + run.pair_count):
                pair_counts[pairs[n].index] += pairs[n].index != run.row
        start += run.pair_count


cdef int count_row_pairs(Reduction* reduction, Worker* worker) noexcept nogil:
    """Set `indptr` to the prefix sums of the number of pairs per row."""
    cdef const RadiusReduction* radius = <const RadiusReduction*>reduction
    cdef int64_t[::1] pair_counts = view_int64s(radius.indptr + 1, radius.result.row_count)
    cdef const Page* page = radius.pages.head
    cdef Py_ssize_t row
    cdef int status
    while page:
        count_page_pairs(page, pair_counts)
        status = record_progress(worker, COUNT_WORK * page.pair_count, 0)
        if status:
            return status
        page = page.next
    for row in range(1, pair_counts.shape[0]):
        pair_counts[row] += pair_counts[row - 1]
    return 0


# Scattering the pages into the CSR result

cdef inline int64_t reserve_entries(ScatterWorkspace* workspace, RowCursor[::1] cursors, Py_ssize_t row,
                                    Py_ssize_t entry_count) noexcept nogil:
    """Return the offset of the next `entry_count` entries of `row`, and record whether they complete the row."""
    cdef RowCursor* cursor = &cursors[row]
    cursor.offset += entry_count
    if unlikely(cursor.offset == cursor.stop):
        workspace.completed_rows[workspace.completed_row_count] = row
        workspace.completed_row_count += 1
    return cursor.offset - entry_count


cdef inline void reserve_page_entries(ScatterWorkspace* workspace, const Page* page, int64_t[::1] run_offsets,
                                      int64_t[::1] mirror_offsets) noexcept nogil:
    """Compute all offsets of `page` first, so that they can be prefetched: an index finds rows in any order."""
    cdef const Neighbor[::1] pairs = view_pairs(page)
    cdef const RowRun[:] runs = view_runs(page)
    cdef RowCursor[::1] cursors = view_cursors(workspace.cursors, workspace.radius.result.row_count)
    cdef Py_ssize_t start = 0, run_index, n
    cdef RowRun run
    workspace.completed_row_count = 0
    for run_index in range(runs.shape[0]):
        run = runs[run_index]
        run_offsets[run_index] = reserve_entries(workspace, cursors, run.row, run.pair_count)
        if page.is_mirrored:
            for n in range(start, start + run.pair_count):
                prefetch(&cursors[pairs[min(n + PAIR_PREFETCH_DISTANCE, pairs.shape[0] - 1)].index])
                if unlikely(pairs[n].index == run.row):
                    mirror_offsets[n] = run_offsets[run_index] + n - start
                else:
                    mirror_offsets[n] = reserve_entries(workspace, cursors, pairs[n].index, 1)
        start += run.pair_count


cdef inline void prefetch_entries(const floating* values, const int64_t* indices, int64_t start,
                                  int64_t stop) noexcept nogil:
    stop = min(stop, start + MAX_PREFETCHED_ENTRIES)
    while start < stop:
        prefetch(values + start)
        prefetch(indices + start)
        start += ENTRIES_PER_CACHE_LINE
    prefetch(values + stop)
    prefetch(indices + stop)


cdef inline void sort_completed_rows(const ScatterWorkspace* workspace, const floating* values) noexcept nogil:
    """Sort the rows that the current page has completed, while they are still in the cache."""
    cdef const NeighborLists* result = &workspace.radius.result
    cdef const int64_t[::1] indptr = view_int64s(result.indptr, result.row_count + 1)
    cdef const int64_t[::1] rows = view_int64s(workspace.completed_rows, workspace.completed_row_count)
    cdef Py_ssize_t n, prefetch_row
    for n in range(rows.shape[0]):
        prefetch(&indptr[rows[min(n + 2 * RUN_PREFETCH_DISTANCE, rows.shape[0] - 1)]])
        prefetch_row = rows[min(n + RUN_PREFETCH_DISTANCE, rows.shape[0] - 1)]
        prefetch_entries(values, result.indices, indptr[prefetch_row], indptr[prefetch_row + 1])
        sort_row(result, rows[n], BY_INDEX, workspace.sort_scratch)


cdef void scatter_page(ScatterWorkspace* workspace, const Page* page, floating[::1] values,
                       int64_t[::1] indices) noexcept nogil:
    """Copy the pairs of `page` to their rows in `values` and `indices`."""
    cdef const Neighbor[::1] pairs = view_pairs(page)
    cdef const RowRun[:] runs = view_runs(page)
    cdef int64_t[::1] run_offsets = view_int64s(workspace.run_offsets, page.run_count)
    cdef int64_t[::1] mirror_offsets = view_int64s(workspace.mirror_offsets, page.pair_count)
    cdef double sign = workspace.radius.reduction.sign
    cdef bint is_mirrored = page.is_mirrored
    cdef Py_ssize_t start = 0, run_index, n, offset, prefetch_run, prefetch_offset
    cdef RowRun run
    reserve_page_entries(workspace, page, run_offsets, mirror_offsets)
    for run_index in range(runs.shape[0]):
        prefetch_run = min(run_index + RUN_PREFETCH_DISTANCE, runs.shape[0] - 1)
        prefetch_offset = run_offsets[prefetch_run]
        prefetch_entries(&values[0], &indices[0], prefetch_offset, prefetch_offset + runs[prefetch_run].pair_count)
        run = runs[run_index]
        offset = run_offsets[run_index]
        for n in range(start, start + run.pair_count):
            values[offset] = <floating>(sign * pairs[n].value)
            indices[offset] = pairs[n].index
            if is_mirrored:
                prefetch_offset = mirror_offsets[min(n + PAIR_PREFETCH_DISTANCE, pairs.shape[0] - 1)]
                prefetch(&values[prefetch_offset])
                prefetch(&indices[prefetch_offset])
                values[mirror_offsets[n]] = values[offset]
                indices[mirror_offsets[n]] = run.row
            offset += 1
        start += run.pair_count
    sort_completed_rows(workspace, &values[0])


cdef int scatter_pages(const RadiusReduction* radius, Arena* arena, Worker* worker) noexcept nogil:
    cdef const NeighborLists* result = &radius.result
    cdef Py_ssize_t pair_count = get_pair_count(radius), row
    cdef Py_ssize_t capacity = min(pair_count, <Py_ssize_t>MAX_PAGE_CAPACITY)
    cdef int64_t* page_buffers = <int64_t*>allocate_bytes(arena, 3 * capacity * sizeof(int64_t))
    cdef ScatterWorkspace workspace = ScatterWorkspace(
        radius, <RowCursor*>allocate_bytes(arena, result.row_count * sizeof(RowCursor)), page_buffers,
        page_buffers + capacity, page_buffers + 2 * capacity, 0, allocate_row_scratch(result, arena))
    if arena.has_failed:
        return NO_MEMORY
    cdef const int64_t[::1] indptr = view_int64s(result.indptr, result.row_count + 1)
    cdef RowCursor[::1] cursors = view_cursors(workspace.cursors, result.row_count)
    for row in range(result.row_count):
        cursors[row] = RowCursor(indptr[row], indptr[row + 1])

    cdef int64_t[::1] indices = view_int64s(result.indices, pair_count)
    cdef const Page* page = radius.pages.head
    cdef int status
    while page:
        if result.item_size == sizeof(double):
            scatter_page(&workspace, page, view_doubles(<double*>result.values, pair_count), indices)
        else:
            scatter_page(&workspace, page, view_floats(<float*>result.values, pair_count), indices)
        status = record_progress(worker, SCATTER_WORK * page.pair_count, 0)
        if status:
            return status
        page = page.next
    return 0


cdef int collect_neighbors(void* arguments, Worker* worker) noexcept nogil:
    """Fill the result buffers of the RadiusReduction in `arguments`, and return a status."""
    cdef Arena arena = Arena(NULL, False)
    cdef int status = scatter_pages(<const RadiusReduction*>arguments, &arena, worker)
    release_arena(&arena)
    return status


cdef RadiusReduction make_radius_reduction(const Problem* problem, SearchLimits limits, bint excludes_self,
                                           double max_pair_count, int64_t* indptr) noexcept nogil:
    """Return the reduction that finds the pairs within the threshold of `limits`. The caller releases its arena.

    `indptr` has one more element than x has rows, and is initially zero.
    """
    cdef Reduction reduction = make_search_reduction(problem, get_query_threshold, add_candidates, excludes_self)
    reduction.start_task = start_task
    reduction.merge_task = merge_task
    reduction.finalize = count_row_pairs
    if not problem.x.rows.output_indices:
        reduction.options |= MIRRORED
    set_search_limits(&reduction, limits)
    cdef NeighborLists result = NeighborLists(indptr, NULL, NULL, 0, problem.x.rows.row_count, problem.y.rows.row_count)
    return RadiusReduction(reduction, max_pair_count, PageList(NULL, NULL), Arena(NULL, False), NULL, 0, 0, indptr,
                           result)
