from libc.stdint cimport int64_t

from proxim._engine.parallel cimport Worker
from proxim._engine.reductions.row_sorting cimport NeighborLists
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport Problem, Reduction, SearchLimits

# A page's header is followed by `capacity` slots of 16 bytes. Neighbors fill them from the front, and RowRuns from
# the back.
cdef struct Page:
    Page* next
    Py_ssize_t pair_count, run_count, capacity
    bint is_mirrored  # Each pair (i, j) also represents (j, i).

cdef struct PageList:
    Page* head
    Page* tail

cdef struct RadiusReduction:
    Reduction reduction
    double remaining_capacity  # the number of further pairs that fit in the memory limit
    PageList pages
    Arena arena
    char* free_memory  # the unused part of the current slab, from which pages are allocated
    Py_ssize_t free_bytes, slab_bytes
    int64_t* indptr  # the writable address of `result.indptr`
    NeighborLists result

cdef RadiusReduction make_radius_reduction(const Problem*, SearchLimits, bint excludes_self, double max_pair_count,
                                           int64_t* indptr) noexcept nogil
cdef int collect_neighbors(void* radius_reduction, Worker*) noexcept nogil


cdef inline int64_t get_pair_count(const RadiusReduction* radius) noexcept nogil:
    """Return the number of pairs in the result. The reduction must have been executed."""
    return radius.indptr[radius.result.row_count]


cdef inline void set_result_buffers(RadiusReduction* radius, int64_t* indices, void* values,
                                    int item_size) noexcept nogil:
    """Set the buffers that collect_neighbors fills. Each has get_pair_count(radius) elements."""
    radius.result.indices = indices
    radius.result.values = values
    radius.result.item_size = item_size
