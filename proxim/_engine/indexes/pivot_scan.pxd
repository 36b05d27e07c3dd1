from libc.stdint cimport int64_t, uint64_t

from proxim._engine.indexes.metric_space cimport MetricSpace
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport ROW_ALIGNMENT, Source
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport ExecutionPlan, Problem, Task, Workspace
from proxim._kernels.interface cimport Neighbor
from proxim._kernels.views cimport view_double_matrix

cdef enum:
    MAX_PIVOT_COUNT = ROW_ALIGNMENT  # Every tile has capacity for this many columns.

cdef struct PivotScan:  # The caller releases `task.arena`. The struct points to itself, so it cannot be copied.
    MetricSpace space
    const Source* source
    Source chunk  # the current rows of `source`
    ExecutionPlan plan
    Task task
    Workspace workspace
    int64_t row_indices[ROW_ALIGNMENT]
    double distances[ROW_ALIGNMENT * MAX_PIVOT_COUNT]

cdef int pack_pivots(const Problem*, const Neighbor* rows, Py_ssize_t pivot_count, Source* pivots, Arena*,
                     Worker*) noexcept nogil
cdef int init_pivot_scan(PivotScan*, const Problem*, const Source* source, const Source* pivots, Worker*) noexcept nogil
cdef int scan_pivots(PivotScan*, const Neighbor* rows, Py_ssize_t row_count) noexcept nogil


cdef inline double[:, ::1] view_pivot_distances(const PivotScan* scan) noexcept nogil:
    """Return the result of the last `scan_pivots`, indexed as [row, pivot]."""
    return view_double_matrix(<double*>scan.distances, scan.chunk.rows.row_count, scan.task.problem.columns.stop,
                              MAX_PIVOT_COUNT)


cdef inline Py_ssize_t get_sample_index(Py_ssize_t i, Py_ssize_t sample_size, Py_ssize_t row_count) noexcept nogil:
    """Return element `i` of a stratified sample of range(row_count), without replacement.

    The offset in each stratum is a hash, so the sample is reproducible, and does not alias with periodic data.
    """
    cdef Py_ssize_t stratum_size = row_count // sample_size, start = i * stratum_size + min(i, row_count % sample_size)
    return start + (((<uint64_t>(i + row_count) * 0x9E3779B97F4A7C15ULL) >> 24) % <uint64_t>stratum_size)
