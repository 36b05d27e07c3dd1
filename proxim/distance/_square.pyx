"""Copies between a condensed vector and the triangles of a square matrix."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memcpy, memset

from proxim._engine.support.memory cimport get_condensed_index

cnp.import_array()

cdef enum:
    CHUNK_ROWS = 8  # rows mirrored together, so that each write down a column fills a cache line
    TILE_SIZE = 32  # rows and columns of a block that is compared with its transpose


cdef inline void fill_row_chunk(const char* vector, char* matrix, Py_ssize_t row_count, Py_ssize_t start,
                                Py_ssize_t item_size) noexcept nogil:
    cdef Py_ssize_t i, j, stop = min(start + CHUNK_ROWS, row_count)
    for i in range(start, stop):
        memset(matrix + (i * row_count + i) * item_size, 0, item_size)
        memcpy(matrix + (i * row_count + i + 1) * item_size, vector + get_condensed_index(row_count, i, i + 1)
               * item_size, (row_count - i - 1) * item_size)
    for j in range(start + 1, stop):
        for i in range(start, j):
            memcpy(matrix + (j * row_count + i) * item_size, matrix + (i * row_count + j) * item_size, item_size)
    for j in range(stop, row_count):
        for i in range(CHUNK_ROWS):
            memcpy(matrix + (j * row_count + start + i) * item_size, matrix + ((start + i) * row_count + j) * item_size,
                   item_size)


cdef Py_ssize_t check_shapes(cnp.ndarray vector, cnp.ndarray matrix) except -1:
    cdef Py_ssize_t row_count = len(matrix), item_size = cnp.PyArray_ITEMSIZE(matrix)
    if not (cnp.PyArray_IS_C_CONTIGUOUS(vector) and cnp.PyArray_IS_C_CONTIGUOUS(matrix)
            and cnp.PyArray_NBYTES(matrix) == row_count * row_count * item_size
            and cnp.PyArray_NBYTES(vector) == row_count * (row_count - 1) // 2 * item_size):
        raise ValueError(f"vector and matrix must be C-contiguous and hold the pairs of {row_count} rows")
    return row_count


def copy_triangle(cnp.ndarray matrix not None, cnp.ndarray vector not None):
    """Copy the upper triangle of `matrix` to `vector`. Both are C-contiguous, of one non-object dtype."""
    cdef Py_ssize_t i, byte_count, row_count = check_shapes(vector, matrix), item_size = cnp.PyArray_ITEMSIZE(matrix)
    cdef const char* source = <const char*>cnp.PyArray_DATA(matrix)
    cdef char* target = <char*>cnp.PyArray_DATA(vector)
    for i in range(row_count):
        byte_count = (row_count - i - 1) * item_size
        if byte_count < 1 << 15:
            memcpy(target, source + (i * row_count + i + 1) * item_size, byte_count)
        else:
            with nogil:
                memcpy(target, source + (i * row_count + i + 1) * item_size, byte_count)
            PyErr_CheckSignals()
        target += byte_count


cdef bint is_symmetric_with_zero_diagonal(const cython.floating* matrix, Py_ssize_t row_count) except -1:
    cdef Py_ssize_t i, j, top, left
    for top in range(0, row_count, TILE_SIZE):
        for left in range(top, row_count, TILE_SIZE):
            for i in range(top, min(top + TILE_SIZE, row_count)):
                for j in range(max(left, i), min(left + TILE_SIZE, row_count)):
                    if matrix[i * row_count + j] != matrix[j * row_count + i]:
                        return False
        for i in range(top, min(top + TILE_SIZE, row_count)):
            if matrix[i * row_count + i] != 0:
                return False
        PyErr_CheckSignals()
    return True


def is_exactly_valid(cnp.ndarray matrix not None):
    """Return whether `matrix` is a contiguous float square that is symmetric with a zero diagonal."""
    if (cnp.PyArray_NDIM(matrix) != 2 or cnp.PyArray_DIM(matrix, 0) != cnp.PyArray_DIM(matrix, 1)
            or not cnp.PyArray_ISONESEGMENT(matrix) or not cnp.PyArray_ISBEHAVED_RO(matrix)):
        return False
    if cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT32:
        return is_symmetric_with_zero_diagonal(<const float*>cnp.PyArray_DATA(matrix), len(matrix))
    return (cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT64
            and is_symmetric_with_zero_diagonal(<const double*>cnp.PyArray_DATA(matrix), len(matrix)))


def fill_triangles(cnp.ndarray vector not None, cnp.ndarray matrix not None):
    """Fill both triangles of `matrix` from `vector`, and zero its diagonal. See `copy_triangle` for dtypes."""
    cdef Py_ssize_t start, row_count = check_shapes(vector, matrix), item_size = cnp.PyArray_ITEMSIZE(matrix)
    cdef const char* source = <const char*>cnp.PyArray_DATA(vector)
    cdef char* target = <char*>cnp.PyArray_DATA(matrix)
    for start in range(0, row_count, CHUNK_ROWS):
        with nogil:  # a constant size turns each small copy into one move
            if item_size == 8:
                fill_row_chunk(source, target, row_count, start, 8)
            elif item_size == 4:
                fill_row_chunk(source, target, row_count, start, 4)
            else:
                fill_row_chunk(source, target, row_count, start, item_size)
        PyErr_CheckSignals()
