from libc.stdint cimport uint8_t

from proxim._engine.indexes.interface cimport Job
from proxim._engine.indexes.scalar_quantizer.candidates cimport QueryBlock
from proxim._engine.indexes.scalar_quantizer.train cimport QuantizedIndex
from proxim._engine.parallel cimport Worker
from proxim._engine.types cimport Workspace

cdef enum QuantizerVariant:
    PCA_FILTER = 1  # Filter by shorter codes along the principal axes first. Only a prepared dataset has them.
    NARROW_CODES = 2  # Multiply narrow codes by Winograd's inner product; see _kernels/index/code_products.pxi.
    SYMMETRIC_FILTER = 4  # In a top-k search of a set against itself, use each product for both of its rows.

cdef int search_quantized_index(Workspace*, const QuantizedIndex*, uint8_t* needs_fallback) noexcept nogil
cdef int measure_refined_count(Job*, Worker*, double* refined_count) noexcept nogil
cdef int filter_symmetrically(Job*, Worker*, QueryBlock** blocks) noexcept nogil
cdef int finish_symmetric_search(Workspace*, const QuantizedIndex*, QueryBlock*, uint8_t* needs_fallback) noexcept nogil


cdef inline Py_ssize_t get_candidate_capacity(Py_ssize_t neighbor_count, Py_ssize_t reference_count) noexcept nogil:
    """Return the number of candidates above which a query is faster by brute force."""
    return 4 * neighbor_count + min(reference_count // 32, 4096) + 4


cdef inline Py_ssize_t get_symmetric_capacity(Py_ssize_t neighbor_count, Py_ssize_t reference_count,
                                              Py_ssize_t feature_count) noexcept nogil:
    """Return the capacity of a candidate list under SYMMETRIC_FILTER, which holds the lists of all rows at once."""
    return min(4 * neighbor_count + feature_count // 8 + 8, get_candidate_capacity(neighbor_count, reference_count))
