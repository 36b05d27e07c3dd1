from proxim._engine.indexes.interface cimport SplitProblem
from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem

cdef int split_problem(Problem*, bint is_forced, SplitProblem*, Arena*, Worker*) noexcept nogil
