"""Moments of weighted values, by Chan's update with one value at a time."""

from libc.math cimport fabs, isnan
from libc.stdint cimport int64_t

from proxim._engine.reductions.moments cimport merge_moment
from proxim._kernels.interface cimport Moment, choose_unit

import numpy as np


def compute_weighted_moments(const double[::1] values not None, const int64_t[::1] features not None,
                             const double[::1] weights not None, Py_ssize_t feature_count):
    """Return the fields of each feature's Moment, where `values[n]` occurs `weights[n]` times in `features[n]`.

    The three arrays have equal lengths, and `features` are less than `feature_count`. A NaN value is skipped.
    """
    if not values.shape[0] == features.shape[0] == weights.shape[0]:
        raise ValueError("values, features and weights must have equal lengths")
    result = np.zeros((feature_count, sizeof(Moment) // sizeof(double)))
    cdef double[:, ::1] moments = result
    cdef double value, unit
    cdef Py_ssize_t n
    with nogil:
        for n in range(values.shape[0]):
            value = values[n]
            if not isnan(value):
                unit = choose_unit(fabs(value))
                merge_moment(<Moment*>&moments[features[n], 0],
                             Moment(weights[n], value, value, unit, value / unit, 0, 0))
    return result
