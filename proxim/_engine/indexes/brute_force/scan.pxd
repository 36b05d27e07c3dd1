from libc.stdint cimport int64_t

from proxim._engine.sources.source cimport Source
from proxim._engine.types cimport PARALLEL_ON_X, PARALLEL_ON_Y, Problem, Reduction, Task, Workspace, make_reduction
from proxim._kernels.interface cimport SIMILARITY, MeasureParams, Neighbor, PackedBlock

cdef enum:
    PAIR_OVERHEAD_WORK = 8  # in terms
    SCALAR_WORK_PER_FEATURE = 256

cdef int init_workspace(Workspace*, Task*) noexcept nogil
cdef PackedBlock load_chunk(Workspace*, const Source*, const PackedBlock* buffer, Py_ssize_t start,
                            Py_ssize_t row_count) noexcept nogil
cdef int scan_tiles(Workspace*) noexcept nogil
cdef void process_candidates(Workspace*, const int64_t* candidates, Py_ssize_t candidate_count) noexcept nogil
cdef void process_tile_by_threshold(Workspace*) noexcept nogil


cdef inline int64_t estimate_pair_work(const MeasureParams* params) noexcept nogil:
    """Return the work of one pair, in the units of `record_progress`."""
    return (params.packed_feature_count + PAIR_OVERHEAD_WORK) * (SCALAR_WORK_PER_FEATURE if params.is_per_pair else 1)


cdef inline Reduction make_search_reduction(
        const Problem* problem, Neighbor (*get_threshold)(const Task*, Py_ssize_t) noexcept nogil,
        int (*add_candidates)(Task*, Py_ssize_t, const Neighbor*, int) noexcept nogil,
        bint excludes_self) noexcept nogil:
    """Return a reduction that passes to `add_candidates` the pairs that precede `get_threshold`."""
    cdef Reduction reduction = make_reduction(process_tile_by_threshold, PARALLEL_ON_X | PARALLEL_ON_Y)
    reduction.get_threshold = get_threshold
    reduction.add_candidates = add_candidates
    reduction.excludes_self = excludes_self
    reduction.sign = -1 if problem.params.traits & SIMILARITY else 1
    return reduction
