from proxim._engine.indexes.interface cimport Job, PlanRequest
from proxim._engine.parallel cimport Worker
from proxim._engine.types cimport ExecutionPlan, Problem, Reduction

cdef struct IndexChoice:
    int index_id
    double cost  # the estimated cost, in nanoseconds
    int viable_indexes  # a bitmask in which bit `index_id` is set if that index's estimated cost is finite

cdef bint uses_sparse_kernels(const Problem*) noexcept nogil
cdef bint uses_tile_kernels(const Problem*) noexcept nogil
cdef int choose_thread_count(const Problem*, double cost, Worker*) noexcept nogil
cdef PlanRequest make_plan_request(const Problem*, const Reduction*, int options, const Worker*) noexcept nogil
cdef IndexChoice choose_index(PlanRequest*, int excluded_indexes, const Worker*) noexcept nogil
cdef IndexChoice start_plan(Job*, int excluded_indexes, int excluded_options, const Worker*) noexcept nogil
cdef int complete_plan(Job*, IndexChoice, Worker*) noexcept nogil
cdef object describe_plan(const ExecutionPlan*)
cdef int report_plan(const ExecutionPlan*, const Worker*) noexcept nogil
