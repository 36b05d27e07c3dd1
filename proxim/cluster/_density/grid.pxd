cimport cython
from libc.stdint cimport int64_t

cdef enum:
    AXIS_COUNT = 3  # Rows with fewer features have leading coordinates of 0.
    WINDOW_RADIUS = 2  # A row's neighbors are at most this many cells away along each axis.
    MAX_RUN_COUNT = 25

cdef struct Point:
    double coordinates[AXIS_COUNT]
    int64_t weight

cdef struct Cell:
    int64_t key  # the cell's index in the full grid, in row-major order
    int64_t start  # the index of its first point
    int64_t weight
    double lower[AXIS_COUNT]  # the bounding box of its points
    double upper[AXIS_COUNT]

cdef struct Window:  # the occupied cells around one cell, as runs of cells that are consecutive along the last axis
    Py_ssize_t starts[MAX_RUN_COUNT]
    Py_ssize_t stops[MAX_RUN_COUNT]


@cython.final
cdef class Grid:
    cdef Point[::1] points  # sorted by cell
    cdef int64_t[::1] rows  # the row index of each point
    cdef Cell[::1] cells  # the occupied cells in order of their keys, and then a sentinel
    cdef Py_ssize_t cell_count, run_count
    cdef int64_t run_offsets[MAX_RUN_COUNT]  # from a cell's key to the middle of each run, nearest first
    cdef double scales[AXIS_COUNT]
    # Pairs within the first squared distance are within the threshold, and pairs beyond the second are not.
    cdef double inner_limit, outer_limit


cdef inline double compute_squared_distance(Grid grid, const double* a, const double* b) noexcept nogil:
    cdef double total = 0, difference
    cdef int axis
    for axis in range(AXIS_COUNT):
        difference = (a[axis] - b[axis]) * grid.scales[axis]
        total += difference * difference
    return total


cdef inline void move_window(Grid grid, Window* window, Py_ssize_t cell) noexcept nogil:
    """Center `window` on `cell`. The window is initially zero, and moves only to later cells."""
    cdef Py_ssize_t run
    cdef int64_t key
    for run in range(grid.run_count):
        key = grid.cells[cell].key + grid.run_offsets[run]
        while grid.cells[window.starts[run]].key < key - WINDOW_RADIUS:
            window.starts[run] += 1
        while grid.cells[window.stops[run]].key <= key + WINDOW_RADIUS:
            window.stops[run] += 1
