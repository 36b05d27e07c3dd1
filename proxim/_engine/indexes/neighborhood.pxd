from proxim._engine.indexes.interface cimport PlanRequest
from proxim._engine.parallel cimport Worker

cdef int measure_neighborhood_size(PlanRequest*, Worker*) noexcept nogil
