from proxim._engine.indexes.interface cimport IndexType, PlanRequest
from proxim._engine.types cimport ExecutionPlan, Problem

cdef IndexType DENSE_BRUTE_FORCE, SPARSE_BRUTE_FORCE

cdef double estimate_sparse_cost(const Problem*, double pair_cost) noexcept nogil
cdef void configure_sparse_tasks(const PlanRequest*, ExecutionPlan*, double entry_cost) noexcept nogil
