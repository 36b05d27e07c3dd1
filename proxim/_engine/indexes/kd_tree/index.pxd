from proxim._engine.indexes.interface cimport IndexType

cdef IndexType KD_TREE
