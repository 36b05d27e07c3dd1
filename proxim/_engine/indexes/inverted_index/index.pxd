from proxim._engine.indexes.interface cimport IndexType

cdef IndexType INVERTED_INDEX
