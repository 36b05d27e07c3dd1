from proxim._engine.indexes.interface cimport PlanRequest, SplitProblem
from proxim._engine.parallel cimport Worker
from proxim._engine.planner cimport IndexChoice
from proxim._engine.support.memory cimport Arena

cdef int select_pruning_index(PlanRequest*, IndexChoice*, SplitProblem*, const void** data, Arena*,
                              Worker*) noexcept nogil
