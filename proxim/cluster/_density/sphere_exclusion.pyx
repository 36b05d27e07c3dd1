"""The greedy step of Butina's clustering, on the neighbor lists of a batch of rows."""

from libc.stdint cimport int64_t


def assign_neighbors(const int64_t[::1] rows not None, const int64_t[::1] indptr not None,
                     const int64_t[::1] indices not None, int64_t[::1] centers not None):
    """Make each of `rows` that is unassigned, in order, the center of itself and of its unassigned neighbors.

    The neighbors of rows[i] are indices[indptr[i]:indptr[i + 1]]. `centers` is -1 for an unassigned row.
    """
    cdef Py_ssize_t i, entry
    with nogil:
        for i in range(rows.shape[0]):
            if centers[rows[i]] >= 0:
                continue
            centers[rows[i]] = rows[i]
            for entry in range(indptr[i], indptr[i + 1]):
                if centers[indices[entry]] < 0:
                    centers[indices[entry]] = rows[i]
