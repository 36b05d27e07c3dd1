from proxim._engine.indexes.interface cimport IndexType

cdef IndexType BIT_SLICED_INDEX
