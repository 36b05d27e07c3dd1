from proxim._engine.indexes.brute_force.sparse_scan cimport SparseWorkspace

cdef void search_inverted_index(SparseWorkspace*) noexcept nogil
