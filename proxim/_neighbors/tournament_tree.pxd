cimport cython
from libc.stdint cimport int64_t

from proxim._kernels.interface cimport MeasureParams

cdef enum:
    MAX_LEVEL_COUNT = 17

cdef struct Winner:  # the maximum of a node, when its block was last scanned
    double value
    int64_t slot  # -1 if the node has only NaN
    double squared_radius  # an upper bound on the squared distance of two points with at most this value


@cython.final
cdef class TournamentTree:
    cdef const double[::1] values
    cdef const int64_t[::1] slot_rows
    cdef Winner[::1] nodes
    cdef Py_ssize_t level_offsets[MAX_LEVEL_COUNT + 1]  # into `nodes`; level 0 has one node per block
    cdef Py_ssize_t block_size, level_count
    cdef const MeasureParams* params  # NULL unless `squared_radius` is needed
    cdef double point_error

    cdef int build_levels(self, const MeasureParams* params, double point_error) except -1
    cdef Winner scan_block(self, Py_ssize_t block) noexcept nogil
    cdef Winner compare_children(self, Py_ssize_t tree_level, Py_ssize_t node) noexcept nogil
    cdef bint refresh_block(self, Py_ssize_t block) noexcept nogil
