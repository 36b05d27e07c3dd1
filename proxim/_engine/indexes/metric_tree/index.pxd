from proxim._engine.indexes.interface cimport IndexType

cdef IndexType METRIC_TREE
