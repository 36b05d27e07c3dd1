from proxim._kernels.interface cimport Aggregation

cdef int reject_argument(const char* cause) noexcept nogil
cdef const char* pop_rejection_cause() noexcept nogil
cdef int parse_aggregation(int how, Aggregation* aggregation) noexcept nogil
cdef int check_block_output(const void* out, Py_ssize_t x_count, Py_ssize_t y_count,
                            Py_ssize_t out_stride) noexcept nogil
