from proxim._engine.indexes.interface cimport IndexType

cdef IndexType SCALAR_QUANTIZER
