from proxim._engine.indexes.scalar_quantizer.train cimport QuantizedIndex
from proxim._engine.types cimport Workspace

cdef int search_with_pca_filter(Workspace*, const QuantizedIndex*) noexcept nogil
