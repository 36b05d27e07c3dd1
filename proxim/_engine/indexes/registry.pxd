from proxim._engine.indexes.interface cimport IndexType

cdef enum:
    MAX_INDEX_COUNT = 31  # A set of indexes is an int bitmask, in which bit i represents INDEXES[i].
    ALL_INDEXES = -1

cdef const IndexType* INDEXES[MAX_INDEX_COUNT]
cdef int INDEX_COUNT
