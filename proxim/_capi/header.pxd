# The constants and types of include/proxim.h, and their conversion to those of the engine.

from libc.stdint cimport int64_t

from proxim._kernels.interface cimport FLOAT32, FLOAT64, NATIVE, NO_MEMORY, PACKED_BITS, RAISED, RawRows


cdef extern from "proxim.h" nogil:
    const char* PROXIM_API_NAME
    enum:
        PROXIM_API_VERSION
        PROXIM_OK, PROXIM_BAD_VALUE, PROXIM_BAD_WIDTH, PROXIM_BAD_ARGUMENT, PROXIM_NO_MEMORY
        PROXIM_BAD_ROW, PROXIM_MISMATCH, PROXIM_BAD_FORMAT, PROXIM_NO_MEDOID, PROXIM_RAISED
        PROXIM_MIN, PROXIM_MAX, PROXIM_AVERAGE
        PROXIM_F64, PROXIM_F32, PROXIM_BITS
    ctypedef struct proxim_measure
    ctypedef struct proxim_rows
    ctypedef struct proxim_neighbors:
        const void* api
        Py_ssize_t count
        int64_t* indptr
        int64_t* indices
        double* values
    ctypedef struct proxim_api:  # table.pyx sets the function pointers that follow `version`.
        int version
    const char* proxim_status_message(int status)


cdef inline RawRows wrap_buffer(int format, const void* data, Py_ssize_t row_count, Py_ssize_t stride) noexcept nogil:
    """Return the rows at `data`. `stride` is in elements, or in bytes for PROXIM_BITS."""
    if format == PROXIM_BITS:
        return RawRows(<const char*>data, row_count, stride, 1, PACKED_BITS, NATIVE, NULL, NULL)
    if format == PROXIM_F32:
        return RawRows(<const char*>data, row_count, stride * 4, 4, FLOAT32, NATIVE, NULL, NULL)
    return RawRows(<const char*>data, row_count, stride * 8, 8, FLOAT64, NATIVE, NULL, NULL)


cdef inline int to_public_status(int engine_status) noexcept nogil:
    if engine_status & RAISED:
        return PROXIM_RAISED
    if engine_status & NO_MEMORY:
        return PROXIM_NO_MEMORY
    return PROXIM_BAD_VALUE if engine_status else PROXIM_OK
