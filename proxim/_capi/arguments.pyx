"""Argument checks. The cause of each PROXIM_BAD_ARGUMENT is kept in thread-local storage, for proxim_check."""

from proxim._capi.header cimport PROXIM_AVERAGE, PROXIM_BAD_ARGUMENT, PROXIM_MAX, PROXIM_MIN, PROXIM_OK
from proxim._kernels.interface cimport AVERAGE, MAXIMUM, MINIMUM

cdef extern from "pythread.h" nogil:
    ctypedef struct Py_tss_t
    Py_tss_t* PyThread_tss_alloc()
    int PyThread_tss_create(Py_tss_t*)
    void* PyThread_tss_get(Py_tss_t*)
    int PyThread_tss_set(Py_tss_t*, void*)

cdef Py_tss_t* cause_key = PyThread_tss_alloc()
if not cause_key or PyThread_tss_create(cause_key):
    raise MemoryError


cdef int reject_argument(const char* cause) noexcept nogil:
    """Record `cause`, which must be a string literal, and return PROXIM_BAD_ARGUMENT."""
    PyThread_tss_set(cause_key, <void*>cause)
    return PROXIM_BAD_ARGUMENT


cdef const char* pop_rejection_cause() noexcept nogil:
    """Return and clear the cause that this thread recorded last, or NULL."""
    cdef const char* cause = <const char*>PyThread_tss_get(cause_key)
    PyThread_tss_set(cause_key, NULL)
    return cause


cdef int parse_aggregation(int how, Aggregation* aggregation) noexcept nogil:
    """Convert the public constant `how` to `aggregation`, and return a status."""
    if how == PROXIM_MIN:
        aggregation[0] = MINIMUM
    elif how == PROXIM_MAX:
        aggregation[0] = MAXIMUM
    elif how == PROXIM_AVERAGE:
        aggregation[0] = AVERAGE
    else:
        return reject_argument("`how` is unknown; pass PROXIM_MIN, PROXIM_MAX or PROXIM_AVERAGE")
    return PROXIM_OK


cdef int check_block_output(const void* out, Py_ssize_t x_count, Py_ssize_t y_count,
                            Py_ssize_t out_stride) noexcept nogil:
    if x_count and y_count and not out:
        return reject_argument("`out` is NULL; pass a buffer of x_count rows")
    if x_count > 1 and out_stride < y_count:
        return reject_argument("`out_stride` is below `y_count`, so the rows of `out` overlap; pass at least y_count")
    return PROXIM_OK
