"""Conversions of Python lists in one pass, for which NumPy would need several passes or a temporary array."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t

import numpy as np


def encode_symbols(list symbols, dict codes):
    """Return the code of each of `symbols`. A symbol that `codes` lacks is added with the next integer."""
    result = np.empty(len(symbols), np.int64)
    cdef int64_t[::1] out = result
    cdef Py_ssize_t n
    for n in range(out.shape[0]):
        code = codes.get(symbols[n])
        if code is None:
            code = codes[symbols[n]] = len(codes)
        out[n] = code
        if not n & 0xffff:
            PyErr_CheckSignals()
    return result


cdef inline bint is_list_or_tuple(data) noexcept:
    return type(data) is list or type(data) is tuple


def convert_number_lists(data):
    """Convert `data`, a list or tuple of numbers or of equally long rows of numbers, to a bool, int64 or float64 array.

    Return None for any other input, and for integers that float64 would round.
    """
    if not is_list_or_tuple(data) or not len(data):
        return None
    cdef bint is_nested = is_list_or_tuple(data[0])
    cdef tuple rows = tuple(data) if is_nested else (data,)
    cdef Py_ssize_t feature_count = len(rows[0]), n = 0, k
    if not feature_count or not all([is_list_or_tuple(row) and len(row) == feature_count for row in rows]):
        return None
    array = np.empty(len(rows) * feature_count)
    cdef double[::1] out = array
    cdef bint has_floats = False, has_integers = False
    cdef long long integer
    cdef int overflow = 0
    for row in rows:
        for k in range(feature_count):
            with cython.boundscheck(True):  # another thread may shorten `row`
                item = (<list>row)[k] if type(row) is list else (<tuple>row)[k]
            if isinstance(item, float):
                out[n], has_floats = PyFloat_AS_DOUBLE(item), True
            elif type(item) is int or type(item) is bool:
                integer = PyLong_AsLongLongAndOverflow(item, &overflow)
                if overflow or not -(1LL << 53) < integer < 1LL << 53:
                    return None
                out[n] = integer
                has_integers |= type(item) is int
            else:
                return None
            n += 1
    array = array if has_floats else array.astype(np.int64 if has_integers else np.bool_)
    return array.reshape(len(rows), feature_count) if is_nested else array
