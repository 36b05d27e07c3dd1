# Helpers common to all searches: iterating over chunks of queries, excluding and counting rows, recording progress.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from proxim._engine.indexes.brute_force.scan cimport load_chunk
from proxim._engine.parallel cimport record_progress
from proxim._engine.sources.source cimport ROW_ALIGNMENT, get_output_index
from proxim._engine.support.memory cimport Arena, allocate_bytes, view_int64s
from proxim._engine.types cimport Range, Reduction, Task, Workspace, get_count_weight, get_length, is_allowed
from proxim._kernels.interface cimport UNDEFINED_AT_ZERO, Kernels, MeasureParams, PackedBlock, RawRows


cdef inline bint load_next_query_chunk(Workspace* workspace, Range* remaining_rows) noexcept nogil:
    """Pack the first rows of `remaining_rows` into `workspace.x_chunk`, and remove them from that range.

    Return False if the range is empty or `workspace.tile.status` reports a failure.
    """
    if workspace.tile.status or get_length(remaining_rows[0]) <= 0:
        return False
    cdef Py_ssize_t row_count = min(workspace.task.plan.x_chunk_size, get_length(remaining_rows[0]))
    workspace.x_chunk = load_chunk(workspace, workspace.task.problem.x, &workspace.x_buffer, remaining_rows.start,
                                   row_count)
    remaining_rows.start += row_count
    return not workspace.tile.status


cdef inline double get_packed_value(const Kernels* kernels, const char* values, Py_ssize_t index) noexcept nogil:
    """Return `values[index]`, where `values` has the precision of `kernels`."""
    return (<const double*>values)[index] if kernels.item_size == 8 else (<const float*>values)[index]


cdef inline bint is_undefined_row(const MeasureParams* params, const Kernels* kernels, const PackedBlock* block,
                                  Py_ssize_t row) noexcept nogil:
    """Return whether `row` of `block` is a zero vector for which the measure is undefined, so it has no neighbors."""
    return params.traits & UNDEFINED_AT_ZERO and get_packed_value(kernels, block.norms, row) == INFINITY


cdef inline int64_t get_excluded_index(const Task* task, Py_ssize_t query_row) noexcept nogil:
    """Return the output index of `query_row` if the reduction excludes a query from its own result, or else -1."""
    return get_output_index(&task.problem.x.rows, query_row) if task.reduction.excludes_self else -1


cdef inline bint can_skip_rows(const Task* task, Py_ssize_t query_row, const RawRows* reference,
                               Range reference_rows) noexcept nogil:
    """Return whether the reduction excludes all pairs of `query_row` with `reference_rows`, regardless of value."""
    return task.reduction.can_skip_range != NULL and task.reduction.can_skip_range(task, query_row, reference,
                                                                                   reference_rows)


cdef inline int64_t* accumulate_count_weights(const Reduction* reduction, const RawRows* rows,
                                              Arena* arena) noexcept nogil:
    """Return the prefix sums of the weights of `rows`, padded by ROW_ALIGNMENT, for `reduction.add_count`.

    Return NULL if the reduction does not count, or counts every row once. `arena` records a failed allocation.
    """
    if not reduction.add_count or (not reduction.weights and not reduction.limits.mask):
        return NULL
    cdef Py_ssize_t length = rows.row_count + ROW_ALIGNMENT + 1, i
    cdef int64_t* buffer = <int64_t*>allocate_bytes(arena, length * sizeof(int64_t))
    if not buffer:
        return NULL
    cdef int64_t[::1] sums = view_int64s(buffer, length)
    cdef int64_t total = 0
    for i in range(length):
        sums[i] = total
        if i < rows.row_count and is_allowed(reduction, get_output_index(rows, i)):
            total += get_count_weight(reduction, get_output_index(rows, i))
    return buffer


cdef inline void record_search_progress(Workspace* workspace, int64_t work, int64_t pair_count) noexcept nogil:
    """Call `record_progress` and store its result in `workspace.tile.status`, unless that reports a failure already."""
    if not workspace.tile.status:
        workspace.tile.status = record_progress(workspace.task.worker, work, pair_count)
