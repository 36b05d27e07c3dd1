from proxim._engine.indexes.bit_sliced.build cimport BitSlicedIndex
from proxim._engine.types cimport Workspace

cdef int search_bit_sliced_index(Workspace*, const BitSlicedIndex*) noexcept nogil
