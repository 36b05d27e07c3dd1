from proxim._kernels.interface cimport MeasureParams, RawRows

cdef double compute_single_pair(const MeasureParams*, const RawRows* x, const RawRows* y, Py_ssize_t feature_count,
                                int* status) noexcept nogil
