from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport EncodedDataset

cdef enum MeanOperation:
    MERGE
    MOVE
    RESET_COUNTS


cdef class Centroids:
    cdef EncodedDataset dataset  # the means in packed form; a mean is repacked whenever it changes
    cdef double[:, ::1] means
    cdef double[:, ::1] member_counts  # one column, or the non-missing members per feature if any value is missing
    cdef object sparse_means  # None, or a SparseMeans that replaces `means` and `member_counts`
    cdef double[::1] values
    cdef int64_t[::1] representative_rows  # one row of each cluster
    cdef void* scratch
    cdef Py_ssize_t cluster_count
    cdef double sign
    cdef double weight_scale  # multiplies the member counts, so that weighted sums do not overflow
    cdef object scheduler
    cdef Worker worker
    cdef int status  # A nonzero status terminates the clustering loop.
    cdef readonly object undefined_pair

    cdef void repack_mean(self, Py_ssize_t slot) noexcept nogil
    cdef bint compute_values(self, Py_ssize_t slot) noexcept nogil
    cdef void merge_means(self, Py_ssize_t slot, Py_ssize_t other_slot) noexcept nogil
    cdef void move_mean(self, Py_ssize_t source_slot, Py_ssize_t slot) noexcept nogil
    cdef void update_sparse_means(self, MeanOperation operation, Py_ssize_t slot, Py_ssize_t source_slot) noexcept nogil
