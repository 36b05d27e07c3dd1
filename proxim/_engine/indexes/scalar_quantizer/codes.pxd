# Storage for quantized rows, and the matrix product of their codes.

from libc.stdint cimport uint32_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.sources.source cimport ROW_ALIGNMENT, slice_block
from proxim._engine.support.memory cimport Arena, allocate_bytes, round_up
from proxim._engine.types cimport TILE_PADDING
from proxim._kernels.code_kernels cimport CodeKernels, get_correction_count
from proxim._kernels.interface cimport MeasureParams, PackedBlock, QuantizedRows, Tile, get_code_word_count

cdef struct CodeProducts:  # the inner products of a few queries' codes with those of a block of reference rows
    MeasureParams params
    Tile tile
    const QuantizedRows* queries
    const QuantizedRows* reference
    const CodeKernels* code_kernels  # NULL if the microkernel computes all products
    const uint32_t* query_corrections  # NULL unless the queries have narrow codes
    uint32_t* reference_corrections  # those of the current block


cdef inline QuantizedRows allocate_codes(Arena* arena, Py_ssize_t row_count, Py_ssize_t feature_count) noexcept nogil:
    """Allocate `row_count` quantized rows. `arena` records a failed allocation."""
    cdef Py_ssize_t capacity = round_up(row_count, ROW_ALIGNMENT) + TILE_PADDING
    cdef uint32_t* words = <uint32_t*>allocate_bytes(arena, capacity * get_code_word_count(feature_count)
                                                     * sizeof(uint32_t))
    cdef float* scalars = <float*>allocate_bytes(arena, 5 * capacity * sizeof(float))
    if scalars:
        memset(scalars, 0, 5 * capacity * sizeof(float))
    return QuantizedRows(words, scalars, scalars + capacity, scalars + 2 * capacity, scalars + 3 * capacity,
                         scalars + 4 * capacity)


cdef inline uint32_t* allocate_corrections(Arena* arena, Py_ssize_t row_count, Py_ssize_t feature_count) noexcept nogil:
    """Allocate the corrections of `row_count` rows of narrow codes. `arena` records a failed allocation."""
    cdef Py_ssize_t word_count = get_correction_count(get_code_word_count(feature_count))
    return <uint32_t*>allocate_bytes(arena, (row_count + TILE_PADDING) * word_count * sizeof(uint32_t))


cdef inline void init_code_products(CodeProducts* products, const CodeKernels* kernels, const QuantizedRows* queries,
                                    const QuantizedRows* reference, Py_ssize_t feature_count, Py_ssize_t block_size,
                                    Arena* arena) noexcept nogil:
    """Initialize `products` for blocks of up to `block_size` reference rows. `arena` records a failed allocation."""
    memset(products, 0, sizeof(CodeProducts))
    products.code_kernels, products.queries, products.reference = kernels, queries, reference
    products.params.packed_feature_count, products.params.term_count = get_code_word_count(feature_count), 1
    products.params.terms[0] = F32_KERNELS.quantized_product_term
    products.tile.params = &products.params
    products.tile.stride = block_size + 16  # one more cache line avoids conflict misses
    cdef Py_ssize_t byte_count = (F32_KERNELS.tile_rows * products.tile.stride + TILE_PADDING) * sizeof(float)
    products.tile.totals = allocate_bytes(arena, byte_count)
    if products.tile.totals:
        memset(products.tile.totals, 0, byte_count)


cdef inline PackedBlock slice_codes(const CodeProducts* products, const QuantizedRows* codes, Py_ssize_t start,
                                    Py_ssize_t row_count) noexcept nogil:
    cdef PackedBlock all_rows = PackedBlock(NULL, 0, 0, <char*>codes.words, <char*>codes.squared_norm, 0)
    return slice_block(&products.params, F32_KERNELS, &all_rows, start, row_count)


cdef inline void prepare_narrow_block(CodeProducts* products, Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
    """Compute the corrections that products of narrow queries with these reference rows need."""
    cdef PackedBlock block = slice_codes(products, products.reference, start, row_count)
    if products.query_corrections:
        products.code_kernels.compute_reference_corrections(&block, products.params.packed_feature_count,
                                                            products.reference_corrections)


cdef inline const float* compute_code_products(CodeProducts* products, Py_ssize_t query_start, Py_ssize_t query_count,
                                               Py_ssize_t reference_start, Py_ssize_t reference_count) noexcept nogil:
    """Return the products as a matrix with one row per query, whose row stride is `products.tile.stride`."""
    products.tile.x = slice_codes(products, products.queries, query_start, query_count)
    products.tile.y = slice_codes(products, products.reference, reference_start, reference_count)
    cdef Py_ssize_t lane = query_start & (F32_KERNELS.lane_count - 1)
    cdef Py_ssize_t offset = (query_start - lane) * get_correction_count(products.params.packed_feature_count) + lane
    if products.query_corrections:
        products.code_kernels.multiply_narrow_codes(&products.tile, products.query_corrections + offset,
                                                    products.reference_corrections)
    elif products.code_kernels and query_count == 1:
        products.code_kernels.multiply_streamed_codes(&products.tile)
    else:
        F32_KERNELS.accumulate_terms(&products.tile)
    return <const float*>products.tile.totals
