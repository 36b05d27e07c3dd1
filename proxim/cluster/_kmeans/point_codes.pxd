cimport cython
from libc.stdint cimport int32_t

from proxim._engine.sources.source cimport ROW_ALIGNMENT
from proxim._kernels.interface cimport MeasureParams, RawRows

cdef enum:
    CHUNK_SIZE = 2 * ROW_ALIGNMENT  # the number of points per tile

cdef struct CodeSummary:  # the fields of one row of QuantizedRows, and its code's norm
    float step, squared_norm, error, extra, norm

cdef extern from * nogil:
    CodeSummary[::1] view_summaries "VIEW_1D"(const CodeSummary*, Py_ssize_t) noexcept

cdef struct Codes:
    MeasureParams params  # It packs a row of words as if they were float32 values, and multiplies them as codes.
    RawRows words
    const CodeSummary* summaries
    float rounding_error  # relative to the squared norms


@cython.final
cdef class PointCodes:
    cdef Codes codes
    cdef tuple arrays  # the owners of the memory that `codes` points to


cdef void bound_squared_distances(const Codes* center_codes, Py_ssize_t center_start, Py_ssize_t center_count,
                                  const CodeSummary* point_summaries, const int32_t* points, Py_ssize_t point_count,
                                  const float* products, Py_ssize_t stride, float* out) noexcept nogil
