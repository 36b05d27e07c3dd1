from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem, Reduction


cdef int drop_surplus_copies(Problem*, Reduction* top_k, Arena*, Worker*) noexcept nogil
