"""Wraps the C API for test_capi.py, with integer addresses in place of pointers."""

from libc.stdint cimport uint8_t

from proxim cimport capi

capi.proxim_import()

VERSION = capi.PROXIM_API_VERSION
OK, BAD_VALUE, BAD_WIDTH = capi.PROXIM_OK, capi.PROXIM_BAD_VALUE, capi.PROXIM_BAD_WIDTH
BAD_ARGUMENT, NO_MEMORY = capi.PROXIM_BAD_ARGUMENT, capi.PROXIM_NO_MEMORY
AGGREGATIONS = {"min": capi.PROXIM_MIN, "max": capi.PROXIM_MAX, "average": capi.PROXIM_AVERAGE}


def check_status(int status):
    with nogil:
        capi.proxim_check(status)


cdef class Handle:
    """`itemsize` is the element size in bytes: 8 and 4 for floats, 1 for packed bits."""

    cdef capi.proxim_measure* measure

    def __init__(self, measure):
        self.measure = capi.proxim_measure_new(measure)

    def __dealloc__(self):
        with nogil:
            capi.proxim_measure_free(self.measure)

    def get_properties(self):
        return capi.proxim_measure_width(self.measure), capi.proxim_measure_is_similarity(self.measure)

    def pair(self, int itemsize, size_t x, size_t y, Py_ssize_t width):
        cdef double value = 0
        cdef int status
        with nogil:
            if itemsize == 8:
                status = capi.proxim_pair_f64(self.measure, <double*>x, <double*>y, width, &value)
            elif itemsize == 4:
                status = capi.proxim_pair_f32(self.measure, <float*>x, <float*>y, width, &value)
            else:
                status = capi.proxim_pair_bits(self.measure, <uint8_t*>x, <uint8_t*>y, width, &value)
        return status, value

    def block(self, int itemsize, size_t X, Py_ssize_t n, Py_ssize_t x_stride, size_t Y, Py_ssize_t k,
              Py_ssize_t y_stride, Py_ssize_t width, size_t out, Py_ssize_t out_stride):
        cdef int status
        with nogil:
            if itemsize == 8:
                status = capi.proxim_block_f64(self.measure, <double*>X, n, x_stride, <double*>Y, k, y_stride, width,
                                               <double*>out, out_stride)
            elif itemsize == 4:
                status = capi.proxim_block_f32(self.measure, <float*>X, n, x_stride, <float*>Y, k, y_stride, width,
                                               <float*>out, out_stride)
            else:
                status = capi.proxim_block_bits(self.measure, <uint8_t*>X, n, x_stride, <uint8_t*>Y, k, y_stride, width,
                                                <double*>out, out_stride)
        return status

    def point_to_set(self, int itemsize, size_t x, size_t C, Py_ssize_t n, Py_ssize_t stride, Py_ssize_t width,
                     int how):
        cdef double value = 0
        cdef int status
        with nogil:
            if itemsize == 8:
                status = capi.proxim_point_to_set_f64(
                    self.measure, <double*>x, <double*>C, n, stride, width, how, &value)
            elif itemsize == 4:
                status = capi.proxim_point_to_set_f32(
                    self.measure, <float*>x, <float*>C, n, stride, width, how, &value)
            else:
                status = capi.proxim_point_to_set_bits(
                    self.measure, <uint8_t*>x, <uint8_t*>C, n, stride, width, how, &value)
        return status, value

    def nearest(self, int itemsize, size_t x, size_t C, Py_ssize_t n, Py_ssize_t stride, Py_ssize_t width):
        cdef double value = 0
        cdef Py_ssize_t index = -1
        cdef int status
        with nogil:
            if itemsize == 8:
                status = capi.proxim_nearest_f64(
                    self.measure, <double*>x, <double*>C, n, stride, width, &value, &index)
            elif itemsize == 4:
                status = capi.proxim_nearest_f32(
                    self.measure, <float*>x, <float*>C, n, stride, width, &value, &index)
            else:
                status = capi.proxim_nearest_bits(
                    self.measure, <uint8_t*>x, <uint8_t*>C, n, stride, width, &value, &index)
        return status, value, index
