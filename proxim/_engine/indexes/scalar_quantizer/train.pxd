from libc.stdint cimport uint32_t

from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem
from proxim._kernels.code_kernels cimport CodeKernels
from proxim._kernels.interface cimport Kernels, QuantizedRows, Quantizer

cdef struct QuantizedIndex:
    Quantizer quantizer
    Quantizer f64_quantizer  # the same for the float64 kernels, which may differ from those that built the index
    bint has_f32_result  # that of the measure for which the codes were computed
    bint is_narrow  # whether `codes` are narrow; see _kernels/index/code_products.pxi
    QuantizedRows codes  # the codes of all reference rows
    QuantizedRows projected_codes  # the PCA-projected codes, set only if quantizer.projected_feature_count is not 0
    uint32_t* row_major_words  # a copy of `codes.words` with contiguous rows, for the PCA filter; or NULL
    double scale  # the quantizer's distances divided by those between the points of distance_bounds.pxd
    # The maximum error of a point of distance_bounds.pxd. For inner products, error_bound times the norm of a query
    # bounds the rounding error of its product with the center.
    double error_bound
    double tie_tolerance  # the additional absolute error in the score of a computed value
    bint are_rows_nearly_parallel  # If so, `tie_tolerance` holds only for pairs at a tiny angle.

cdef const CodeKernels* get_code_kernels(const Kernels*) noexcept nogil
cdef int train_quantizer(const Problem*, QuantizedIndex*, Arena*, Worker*, double* unresolved_fraction) noexcept nogil
cdef int quantize_reference(const Problem*, QuantizedIndex*, Arena*, Worker*, int thread_count) noexcept nogil
cdef int build_pca_filter(const Problem*, QuantizedIndex*, Arena*, Worker*, int thread_count) except -1
cdef int widen_quantizer(const Problem*, QuantizedIndex*, Arena*) noexcept nogil


cdef inline const Quantizer* get_quantizer(const QuantizedIndex* index, const Kernels* kernels) noexcept nogil:
    return &index.f64_quantizer if kernels.item_size == 8 else &index.quantizer
