"""8-bit codes of float32 points, from which `yinyang` renews a lower bound in a third of the time.

The codes and their error bounds are those of _engine/indexes/scalar_quantizer. Here they are stored row by row, so that
any subset of the points can be gathered.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY, sqrtf
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.indexes.scalar_quantizer.codes cimport allocate_codes
from proxim._engine.parallel cimport Worker, check_status, make_worker, record_progress
from proxim._engine.sources.source cimport (
    ROW_ALIGNMENT, EncodedDataset, estimate_packing_work, get_packed_size, get_scratch_size,
)
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._kernels.interface cimport (
    FLOAT32, NATIVE, NO_MEMORY, PackedBlock, QuantizedRows, Quantizer, get_code_word_count,
    get_quantization_error_bound,
)
from proxim._kernels.views cimport view_floats

import numpy as np


def can_quantize():
    """Return whether this processor has the instructions for 8-bit products."""
    return F32_KERNELS.has_int8


cdef void store_block(const QuantizedRows* block_codes, Py_ssize_t start, Py_ssize_t row_count,
                      Codes* codes) noexcept nogil:
    """Copy `row_count` rows from the packed `block_codes` to the rows of `codes` from `start` on."""
    cdef Py_ssize_t word_count = codes.params.packed_feature_count, lane_count = F32_KERNELS.lane_count, i = 0
    cdef CodeSummary[::1] summaries = view_summaries(codes.summaries + start, row_count)
    while i < row_count:
        F32_KERNELS.transpose_matrix(block_codes.words + i * word_count, lane_count,
                                     <void*>(codes.words.data + (start + i) * codes.words.row_stride), word_count,
                                     word_count, min(lane_count, row_count - i))
        i += lane_count
    for i in range(row_count):
        summaries[i] = CodeSummary(block_codes.step[i], block_codes.squared_norm[i], block_codes.error[i],
                                   block_codes.extra[i], sqrtf(block_codes.squared_norm[i]))


cdef int quantize_points(const MeasureParams* params, const RawRows* points, const Quantizer* quantizer, bint is_query,
                         Codes* codes, Arena* arena, Worker* worker) noexcept nogil:
    cdef QuantizedRows block_codes = allocate_codes(arena, ROW_ALIGNMENT, params.packed_feature_count)
    cdef char* values = <char*>allocate_bytes(arena, get_packed_size(params, F32_KERNELS, ROW_ALIGNMENT))
    cdef void* scratch = allocate_bytes(arena, get_scratch_size(params, F32_KERNELS))
    cdef PackedBlock block = PackedBlock(points, 0, 0, values, NULL, 0)
    cdef int status = NO_MEMORY if arena.has_failed else 0
    while block.start < points.row_count and not status:
        block.row_count = min(<Py_ssize_t>ROW_ALIGNMENT, points.row_count - block.start)
        F32_KERNELS.pack_rows(params, &block, scratch, False)
        F32_KERNELS.quantize_rows(params, &block, quantizer, is_query, &block_codes, NULL, 0, scratch)
        store_block(&block_codes, block.start, block.row_count, codes)
        status = record_progress(worker, 3 * block.row_count * estimate_packing_work(params), 0)
        block.start += block.row_count
    return status


@cython.final
cdef class PointCodes:
    """The codes of `points` - `origin`, for float32 `points` under SqEuclidean whose squared norms are below 1e35.

    A product takes the codes of centers, which are made with `are_centers`, and those of other points.
    """

    def __init__(self, EncodedDataset points not None, const float[::1] origin not None, bint are_centers, scheduler):
        cdef Py_ssize_t feature_count = points.params.feature_count, word_count = get_code_word_count(feature_count)
        cdef const float[::1] factors = np.ones(feature_count, np.float32)
        cdef float[:, ::1] words = np.empty((len(points), word_count), np.float32)
        cdef float[:, ::1] summaries = np.empty((len(points), sizeof(CodeSummary) // sizeof(float)), np.float32)
        cdef Codes* codes = &self.codes
        self.arrays = words, summaries
        memset(&codes.params, 0, sizeof(MeasureParams))
        codes.params.feature_count = codes.params.packed_feature_count = word_count
        codes.params.term_count, codes.params.terms[0] = 1, F32_KERNELS.quantized_product_term
        codes.words = RawRows(<const char*>&words[0, 0], len(points), word_count * sizeof(float), sizeof(float),
                              FLOAT32, NATIVE, NULL, NULL)
        codes.summaries = <const CodeSummary*>&summaries[0, 0]
        codes.rounding_error = get_quantization_error_bound(feature_count)
        cdef Quantizer quantizer = Quantizer(&origin[0], &factors[0], 1e37, NULL, 0)
        cdef Worker worker = make_worker(<PyObject*>scheduler)
        cdef Arena arena = Arena(NULL, False)
        cdef int status
        with nogil:
            status = quantize_points(&points.params, &points.source.rows, &quantizer, are_centers, codes, &arena,
                                     &worker)
            release_arena(&arena)
        check_status(status)


cdef void bound_squared_distances(const Codes* center_codes, Py_ssize_t center_start, Py_ssize_t center_count,
                                  const CodeSummary* point_summaries, const int32_t* points, Py_ssize_t point_count,
                                  const float* products, Py_ssize_t stride, float* out) noexcept nogil:
    """Store a lower bound on the squared distance from each of up to CHUNK_SIZE `points` to `center_count` centers.

    `products` has a row of code products per center, every `stride` values. The bound is that of `bound_score` in
    scalar_quantizer/error_bounds.pxd, without its square roots.
    """
    cdef const CodeSummary[::1] centers = view_summaries(center_codes.summaries + center_start, center_count)
    cdef const float[::1] center_products = view_floats(NULL, 0)
    cdef float norm_factor = 1 - center_codes.rounding_error, bound
    cdef float steps[CHUNK_SIZE]
    cdef float errors[CHUNK_SIZE]
    cdef float norms[CHUNK_SIZE]
    cdef float minima[CHUNK_SIZE]
    cdef CodeSummary center
    cdef Py_ssize_t j, n
    for n in range(point_count):
        steps[n], errors[n] = point_summaries[points[n]].step, point_summaries[points[n]].error
        norms[n], minima[n] = point_summaries[points[n]].norm, INFINITY
    for j in range(center_count):
        center, center_products = centers[j], view_floats(products + j * stride, point_count)
        center.squared_norm *= norm_factor * <float>0.5
        for n in range(point_count):
            bound = center.squared_norm - (center.step * steps[n] * (center_products[n] - center.extra)
                                           + (center.norm * errors[n] + center.error * norms[n]))
            minima[n] = bound if bound < minima[n] else minima[n]
    for n in range(point_count):
        bound = minima[n] + minima[n] + norms[n] * norms[n] * norm_factor
        out[n] = bound if bound > 0 else 0
