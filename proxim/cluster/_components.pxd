from libc.stdint cimport int64_t

from proxim._engine.sources.source cimport get_output_index
from proxim._engine.support.union_find cimport find_root
from proxim._engine.types cimport Range, Task, get_length
from proxim._kernels.interface cimport RawRows

cpdef void flatten_forest(int64_t[::1] parents) noexcept nogil


cdef inline bint is_range_connected(const Task* task, int64_t[::1] parents, int64_t[::1] run_lengths, int64_t row,
                                    const RawRows* y, Range span) noexcept nogil:
    """Return whether all rows of `y` in `span` are in the component of `row`, in the forest `parents`.

    run_lengths[i] caches the number of consecutive rows of `y`, from i on, that are in one component. It must be zero
    at the start of a job. Components never split, so the cache is never invalidated. A trial does not write it,
    because its index may order the rows differently.
    """
    cdef int64_t root = find_root(parents, row), stop = span.start
    if get_length(span) == 1:
        return find_root(parents, get_output_index(y, stop)) == root
    while stop < span.stop and find_root(parents, get_output_index(y, stop)) == root:
        stop += max(run_lengths[stop], 1)
    if stop > span.start and not task.is_trial:
        run_lengths[span.start] = stop - span.start
    return stop >= span.stop
