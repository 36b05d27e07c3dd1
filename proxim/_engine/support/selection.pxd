from libc.math cimport INFINITY, fabs

from proxim._kernels.interface cimport Neighbor

cdef void partition_neighbors(Neighbor* neighbors, Py_ssize_t neighbor_count, Py_ssize_t rank) noexcept nogil
cdef void sort_neighbors(Neighbor* neighbors, Py_ssize_t neighbor_count) noexcept nogil
cdef void select_top_k(Neighbor* data, Py_ssize_t neighbor_count, Py_ssize_t k, bint should_sort,
                       Neighbor* scratch) noexcept nogil
cdef Py_ssize_t find_min_index(const double[:] means, double sign) noexcept nogil


cdef inline bint precedes(Neighbor a, Neighbor b) noexcept nogil:
    """Return whether `a` sorts before `b`, by value and then by index. The comparison is branchless."""
    return (a.value < b.value) | ((a.value == b.value) & (a.index < b.index))


cdef inline double add_tie_tolerance(double total) noexcept nogil:
    """Return the largest sum that ties with `total`. The order of summation changes the last bits of a sum."""
    return total + fabs(total) * 2.0 ** -49 if fabs(total) < INFINITY else total
