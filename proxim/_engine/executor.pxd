from proxim._engine.indexes.interface cimport Job
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.types cimport PairLayout, Problem, Reduction


cdef class PlannedJob:
    cdef Job job
    cdef object scheduler
    cdef bint is_pending

    cdef int plan_search(self, const Problem* problem, Reduction* reduction, scheduler) except -1


cdef int plan_job(Job*, const Problem*, Reduction*, int excluded_options, Worker*) noexcept nogil
cdef int run_job(Job*, Worker*) noexcept nogil
cdef int execute_problem(const Problem*, Reduction*, Worker*) noexcept nogil
cdef int check_values(const Problem*, Worker*) noexcept nogil
cdef Problem bind_problem(EncodedDataset x, EncodedDataset y, PairLayout layout, rows, columns) except *
cdef int execute_without_gil(const Problem*, Reduction*, scheduler) except -1
