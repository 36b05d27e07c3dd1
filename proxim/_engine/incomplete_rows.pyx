"""Lets every pruning index serve data with a few missing values under missing="skip".

A pair with a missing value is computed from other features than its neighbors, so an index cannot hold such a row. The
rows are therefore split, and keep their output indices:

                    complete y                    incomplete y
    complete x      the index                     a filtered scan, in the same task; see incomplete_scan.pyx
    incomplete x    the index if it supports them, or else a scan; then a scan, in the same task

Functions that return an int return a status.
"""

from libc.stdint cimport int64_t

from proxim._engine.indexes.cost_model cimport count_pairs
from proxim._engine.indexes.metric_space cimport is_rescaled_sum
from proxim._engine.indexes.registry cimport INDEXES
from proxim._engine.sources.completeness cimport count_missing_values
from proxim._engine.sources.source cimport RowSplit, Source, pack_source, select_rows
from proxim._engine.support.memory cimport allocate_bytes, release_arena
from proxim._engine.types cimport SUPPORTS_INCOMPLETE_QUERIES
from proxim._kernels.interface cimport NOT_PRUNED, NO_MEMORY
from proxim._kernels.views cimport view_int64s

# With more of the pairs left to scan, a scan of one triangle of all pairs is about as fast.
cdef double MAX_SCANNED_FRACTION = 0.4


cdef RowSplit* make_row_split(const Source* source, const int64_t[::1] missing_counts, Arena* arena,
                              Arena* scratch_arena) noexcept nogil:
    """Return the split of `source`, or NULL if an allocation fails."""
    cdef Py_ssize_t row_count = missing_counts.shape[0], complete_count = 0, i
    cdef RowSplit* split = <RowSplit*>allocate_bytes(arena, sizeof(RowSplit))
    cdef int64_t* buffer = <int64_t*>allocate_bytes(scratch_arena, row_count * sizeof(int64_t))
    if not split or not buffer:
        return NULL
    cdef int64_t[::1] row_indices = view_int64s(buffer, row_count)
    for i in range(row_count):
        complete_count += missing_counts[i] == 0
    cdef Py_ssize_t[2] positions = [0, complete_count]
    for i in range(row_count):
        row_indices[positions[missing_counts[i] != 0]] = i
        positions[missing_counts[i] != 0] += 1
    split.complete = select_rows(source, buffer, complete_count, arena)
    split.incomplete = select_rows(source, buffer + complete_count, row_count - complete_count, arena)
    return NULL if arena.has_failed else split


cdef int split_source(const Problem* problem, const Source* source, RowSplit** split, Arena* arena,
                      Worker* worker) noexcept nogil:
    """Set `split` for `source`, or to NULL if all of its rows are complete."""
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef int64_t* missing_counts = NULL
    cdef int status = count_missing_values(problem.params, source, &missing_counts, &scratch_arena, worker)
    split[0] = NULL
    if not status and missing_counts:
        split[0] = make_row_split(source, view_int64s(missing_counts, source.rows.row_count), arena, &scratch_arena)
        status = 0 if split[0] else NO_MEMORY
    release_arena(&scratch_arena)
    return status


cdef inline bint indexes_incomplete_queries(const Problem* problem) noexcept nogil:
    """Return whether y has an index already that supports queries with missing values."""
    return (problem.y.index_id >= 0 and INDEXES[problem.y.index_id].traits & SUPPORTS_INCOMPLETE_QUERIES != 0
            and is_rescaled_sum(problem.params))


cdef int split_problem(Problem* problem, bint is_forced, SplitProblem* result, Arena* arena,
                       Worker* worker) noexcept nogil:
    """Restrict `problem` to its complete rows, and describe the remainder in `result`.

    Return NOT_PRUNED, and leave `problem` unchanged, if too many pairs need a scan.
    With `is_forced`, one complete pair suffices. If most queries are incomplete and the index of y supports them, all
    queries count as incomplete: `problem.x` is then `&result.x.incomplete`, which only that index may search.
    """
    cdef RowSplit* x = NULL
    cdef RowSplit* y = <RowSplit*>problem.y.split
    cdef int status = 0
    if problem.y.index_id < 0:  # An indexed source has been split already.
        status = split_source(problem, problem.y, &y, arena, worker)
    if problem.x == problem.y:
        x = y
    elif not status:
        status = split_source(problem, problem.x, &x, arena, worker)
    if status:
        return status
    cdef Problem complete = problem[0]
    if x:
        complete.x, complete.rows.stop = &x.complete, x.complete.rows.row_count
    if y:
        complete.y, complete.columns.stop = &y.complete, y.complete.rows.row_count
    cdef double min_pair_count = 1 if is_forced else (1 - MAX_SCANNED_FRACTION) * count_pairs(problem)
    if count_pairs(&complete) < min_pair_count and x and x != y and indexes_incomplete_queries(problem):
        x.incomplete = problem.x[0]
        complete.x, complete.rows = &x.incomplete, problem.rows
    if count_pairs(&complete) < min_pair_count:
        return NOT_PRUNED
    result[0] = SplitProblem(problem.y, x, y)
    problem[0] = complete
    if not y or y.incomplete.values:
        return 0
    return pack_source(problem.params, problem.kernels, &y.incomplete, arena, worker, 1)
