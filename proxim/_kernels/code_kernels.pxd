# The kernels for quantized codes on x86 targets without a dot-product instruction; see index/code_products.pxi.

from libc.stdint cimport uint32_t

from proxim._kernels.interface cimport MeasureParams, PackedBlock, QuantizedRows, Quantizer, Tile

cdef enum:
    NARROW_BLOCK_WORDS = 32  # the number of words of narrow codes whose products are summed in 16 bits

cdef struct CodeKernels:
    void (*quantize_narrow_rows)(const MeasureParams*, const PackedBlock*, const Quantizer*, bint is_query,
                                 const QuantizedRows*, Py_ssize_t start, void* scratch) noexcept nogil
    # float32 only
    void (*prepare_narrow_queries)(const QuantizedRows*, Py_ssize_t row_count, Py_ssize_t word_count,
                                   uint32_t* corrections) noexcept nogil
    void (*compute_reference_corrections)(const PackedBlock*, Py_ssize_t word_count,
                                          uint32_t* corrections) noexcept nogil
    void (*multiply_narrow_codes)(const Tile*, const uint32_t* x_corrections,
                                  const uint32_t* y_corrections) noexcept nogil
    void (*multiply_streamed_codes)(const Tile*) noexcept nogil


cdef inline Py_ssize_t get_correction_count(Py_ssize_t word_count) noexcept nogil:
    """Return the number of correction words of a row of narrow codes. They are packed like the codes."""
    return (word_count + NARROW_BLOCK_WORDS - 1) // NARROW_BLOCK_WORDS
