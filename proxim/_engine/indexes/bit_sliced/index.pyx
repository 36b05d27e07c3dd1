"""The IndexType of the bit-sliced index: its preconditions and its cost model."""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from proxim._engine.indexes.bit_sliced.build cimport BitSlicedIndex, build_bit_sliced_index, sample_density
from proxim._engine.indexes.bit_sliced.query cimport search_bit_sliced_index
from proxim._engine.indexes.brute_force.scan cimport init_workspace
from proxim._engine.indexes.cost_model cimport MAX_TEMPORARY_BYTES, estimate_scan_cost
from proxim._engine.indexes.inner_product_bounds cimport has_inner_product_bound
from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena, allocate_bytes
from proxim._engine.types cimport (
    IS_PRUNING, MIRRORED, PARALLEL_ON_X, SELECTS_TRIANGLE, Problem, Task, Workspace, get_length,
)
from proxim._kernels.interface cimport NOT_PRUNED, NO_MEMORY

cdef enum:
    MIN_WORD_COUNT = 4  # the minimum number of 64-bit words per row
    MAX_WORD_COUNT = 256
    MIN_ROW_COUNT = 4000
    MIN_ROWS_PER_NEIGHBOR = 200
    MIN_QUERY_COUNT = 500  # Building the index costs as much as 300 brute-force queries.

cdef double SPEEDUP = 10  # the estimated speedup over brute force
cdef double MAX_DENSITY = 0.08  # the maximum fraction of set bits


cdef bint is_supported(const PlanRequest* request) noexcept nogil:
    return request.problem.params.symbol_bits and has_inner_product_bound(request.problem.params)


cdef double estimate_cost(const PlanRequest* request) noexcept nogil:
    cdef const Problem* problem = request.problem
    cdef Py_ssize_t row_count = get_length(problem.columns), word_count = problem.params.packed_feature_count
    if not MIN_WORD_COUNT <= word_count <= MAX_WORD_COUNT:
        return INFINITY
    if row_count < MIN_ROW_COUNT or row_count < MIN_ROWS_PER_NEIGHBOR * request.reduction.neighbor_count:
        return INFINITY
    cdef Py_ssize_t byte_count = row_count * word_count * sizeof(uint64_t)
    if not request.is_built and (get_length(problem.rows) < MIN_QUERY_COUNT or byte_count >= MAX_TEMPORARY_BYTES):
        return INFINITY
    return estimate_scan_cost(problem) / SPEEDUP


cdef int build_index(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                     int thread_count) noexcept nogil:
    """Build the index, unless the density of a sample of the rows exceeds MAX_DENSITY."""
    cdef double density = 0
    cdef int status = sample_density(request.problem, &density)
    if status:
        return status
    if density > MAX_DENSITY and not request.is_index_forced:
        return NOT_PRUNED
    cdef BitSlicedIndex* index = <BitSlicedIndex*>allocate_bytes(arena, sizeof(BitSlicedIndex))
    if not index:
        return NO_MEMORY
    data[0] = index
    return build_bit_sliced_index(request.problem, index, arena, worker)


cdef int search_task(Job* job, Task* task) noexcept nogil:
    cdef Workspace workspace
    if init_workspace(&workspace, task):
        return NO_MEMORY
    return search_bit_sliced_index(&workspace, <const BitSlicedIndex*>job.index_data)


BIT_SLICED_INDEX = IndexType(
    name="bit_sliced_index",
    traits=IS_PRUNING | SELECTS_TRIANGLE,
    options=PARALLEL_ON_X | MIRRORED,
    variant_names="",
    supports=is_supported,
    estimate_cost=estimate_cost,
    configure=NULL,
    build=build_index,
    run_trial=NULL,
    start_job=NULL,
    search=search_task,
)
