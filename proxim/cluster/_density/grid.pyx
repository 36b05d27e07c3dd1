"""A uniform grid over rows of up to three features, with cells so small that all rows of one are neighbors.

Only the occupied cells are stored. The rows are sorted by cell with a least significant digit radix sort. Points and
distances are those of _engine/indexes/distance_bounds.pxd.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX
from libc.string cimport memset

from proxim._engine.executor cimport bind_problem
from proxim._engine.indexes.distance_bounds cimport get_squared_inner_radius, get_squared_search_radius
from proxim._engine.indexes.kd_tree.build cimport bound_point_error, is_overflow_safe, load_points
from proxim._engine.parallel cimport Worker, record_progress
from proxim._engine.planner cimport uses_sparse_kernels, uses_tile_kernels
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.memory cimport Arena, release_arena
from proxim._engine.types cimport RECTANGLE, Problem
from proxim._kernels.interface cimport RANKS_BY_DISTANCE, SIMILARITY, WRAP

from itertools import product

import numpy as np

cdef enum:
    DIGIT_BITS = 11
    DIGIT_COUNT = 1 << DIGIT_BITS
    MAX_3D_AXIS_BITS = 20  # The keys fit in int64.
    MAX_AXIS_BITS = 30  # Cell coordinates below 2**30 have rounding errors far below SIDE_MARGIN.
    ROW_WORK = 64  # per row and pass, in the units of `record_progress`

cdef double SIDE_MARGIN = 1e-5

POINT_DTYPE = np.dtype([("coordinates", np.float64, AXIS_COUNT), ("weight", np.int64)])
CELL_DTYPE = np.dtype([("key", np.int64), ("start", np.int64), ("weight", np.int64), ("lower", np.float64, AXIS_COUNT),
                       ("upper", np.float64, AXIS_COUNT)])


@cython.final
cdef class Grid:
    """The result of `build_grid`."""


@cython.final
cdef class GridBuilder:
    """The intermediate arrays of `build_grid`. Methods that return an int return a status."""

    cdef Grid grid
    cdef Problem problem
    cdef double[:, ::1] coordinates  # in the order of the rows
    cdef const int64_t[::1] weights  # empty if every row has the weight 1
    cdef int64_t[:, :, ::1] entries  # two buffers of (key, row) pairs, between which the radix sort alternates
    cdef Py_ssize_t sorted_buffer
    cdef int64_t key_count
    cdef double max_magnitude, inverse_side
    cdef double origin[AXIS_COUNT]
    cdef int64_t extents[AXIS_COUNT]
    cdef bint has_oversized_cell

    cdef inline int64_t find_cell_coordinate(self, Py_ssize_t row, Py_ssize_t feature) noexcept nogil:
        """Return the cell of `row` along `feature`. Clipping the far outliers preserves the adjacency of cells."""
        cdef Py_ssize_t feature_count = self.coordinates.shape[1], axis = AXIS_COUNT - feature_count + feature
        cdef double limit = 1 << ((MAX_AXIS_BITS if feature_count < AXIS_COUNT else MAX_3D_AXIS_BITS) - 1)
        cdef double position = (self.coordinates[row, feature] - self.origin[feature]) * self.grid.scales[axis]
        return <int64_t>(limit + max(-limit, min(position * self.inverse_side, limit)))

    cdef int compute_keys(self, Worker* worker) noexcept nogil:
        """Fill the first buffer of `entries`. The grid has a border of empty cells, so no window wraps around."""
        cdef Py_ssize_t row_count = self.coordinates.shape[0], feature_count = self.coordinates.shape[1], feature, row
        cdef int64_t min_cell, max_cell, extent
        cdef int status
        self.key_count = 1
        for feature in range(feature_count):
            min_cell, max_cell = INT64_MAX, 0
            for row in range(row_count):
                self.entries[1, row, 0] = self.find_cell_coordinate(row, feature)
                min_cell, max_cell = min(min_cell, self.entries[1, row, 0]), max(max_cell, self.entries[1, row, 0])
                status = record_progress(worker, ROW_WORK, 0)
                if status:
                    return status
            extent = self.extents[feature] = max_cell - min_cell + 1 + WINDOW_RADIUS
            self.key_count *= extent
            for row in range(row_count):
                self.entries[0, row, 0] = self.entries[0, row, 0] * extent + self.entries[1, row, 0] - min_cell
                self.entries[0, row, 1] = row
                status = record_progress(worker, ROW_WORK, 0)
                if status:
                    return status
        return 0

    cdef int sort_by_digit(self, int shift, Worker* worker) noexcept nogil:
        """Move the entries to the other buffer, in stable order of the digit at bit `shift` of their keys."""
        cdef Py_ssize_t source = self.sorted_buffer, row_count = self.entries.shape[1], i, digit
        cdef int64_t offsets[DIGIT_COUNT + 1]
        cdef int status
        memset(offsets, 0, sizeof(offsets))
        for i in range(row_count):
            offsets[(self.entries[source, i, 0] >> shift & (DIGIT_COUNT - 1)) + 1] += 1
        for digit in range(DIGIT_COUNT):
            offsets[digit + 1] += offsets[digit]
        for i in range(row_count):
            digit = self.entries[source, i, 0] >> shift & (DIGIT_COUNT - 1)
            self.entries[1 - source, offsets[digit], 0] = self.entries[source, i, 0]
            self.entries[1 - source, offsets[digit], 1] = self.entries[source, i, 1]
            offsets[digit] += 1
            status = record_progress(worker, ROW_WORK, 0)
            if status:
                return status
        self.sorted_buffer = 1 - source
        return 0

    cdef int sort_rows(self, Worker* worker) noexcept nogil:
        """Sort the entries by key, and count the occupied cells."""
        cdef int status = self.compute_keys(worker), shift = 0
        cdef Py_ssize_t i
        while not status and shift < 63 and self.key_count >> shift:
            status = self.sort_by_digit(shift, worker)
            shift += DIGIT_BITS
        self.grid.cell_count = 1
        for i in range(1, self.entries.shape[1]):
            self.grid.cell_count += self.entries[self.sorted_buffer, i, 0] != self.entries[self.sorted_buffer, i - 1, 0]
        return status

    cdef inline void add_point(self, Py_ssize_t i, Cell* cell) noexcept nogil:
        """Store the point of the sorted entry `i`, and add it to `cell`."""
        cdef Py_ssize_t row = self.entries[self.sorted_buffer, i, 1], padding = AXIS_COUNT - self.coordinates.shape[1]
        cdef Point* point = &self.grid.points[i]
        cdef Py_ssize_t axis
        self.grid.rows[i] = row
        point.weight = self.weights[row] if self.weights.shape[0] else 1
        cell.weight += point.weight
        for axis in range(AXIS_COUNT):
            point.coordinates[axis] = self.coordinates[row, axis - padding] if axis >= padding else 0
            cell.lower[axis] = min(cell.lower[axis], point.coordinates[axis])
            cell.upper[axis] = max(cell.upper[axis], point.coordinates[axis])

    cdef int fill_cells(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t row_count = self.entries.shape[1], i = 0, cell_index, axis
        cdef Cell* cell
        cdef int status
        for cell_index in range(self.grid.cell_count):
            cell = &self.grid.cells[cell_index]
            cell.key, cell.start, cell.weight = self.entries[self.sorted_buffer, i, 0], i, 0
            for axis in range(AXIS_COUNT):
                cell.lower[axis], cell.upper[axis] = INFINITY, -INFINITY
            while i < row_count and self.entries[self.sorted_buffer, i, 0] == cell.key:
                self.add_point(i, cell)
                i += 1
                status = record_progress(worker, ROW_WORK, 0)
                if status:
                    return status
            self.has_oversized_cell |= compute_squared_distance(self.grid, cell.lower,
                                                                cell.upper) > self.grid.inner_limit
        self.grid.cells[self.grid.cell_count].key = INT64_MAX
        self.grid.cells[self.grid.cell_count].start = row_count
        return 0

    cdef int set_run_offsets(self) except -1:
        cdef Py_ssize_t feature_count = self.coordinates.shape[1], run, feature
        steps = product(range(-WINDOW_RADIUS, WINDOW_RADIUS + 1), repeat=feature_count - 1)
        steps = sorted([(sum(map(abs, step)), step) for step in steps])
        self.grid.run_count = len(steps)
        for run, (_, step) in enumerate(steps):
            self.grid.run_offsets[run] = 0
            for feature in range(feature_count - 1):
                self.grid.run_offsets[run] = (self.grid.run_offsets[run] + step[feature]) * self.extents[feature + 1]
        return 0

    cdef bint set_geometry(self, double threshold) except -1:
        """Set the limits and the cell size, and return whether the rounding errors are small enough for a grid."""
        cdef Py_ssize_t row_count = self.coordinates.shape[0], feature_count = self.coordinates.shape[1], feature
        cdef const double* scales = <const double*>self.problem.params.by_precision[1].scales
        cdef double point_error = bound_point_error(&self.problem, self.max_magnitude), side
        threshold *= -1 if self.problem.params.traits & SIMILARITY else 1
        self.grid.inner_limit = get_squared_inner_radius(self.problem.params, threshold, point_error)
        self.grid.outer_limit = get_squared_search_radius(self.problem.params, threshold, point_error)
        if not is_overflow_safe(self.max_magnitude) or not 0 < self.grid.inner_limit:
            return False
        side = sqrt(self.grid.inner_limit / feature_count) * (1 - SIDE_MARGIN)
        self.inverse_side = 1 / side
        for feature in range(feature_count):
            self.grid.scales[AXIS_COUNT - feature_count + feature] = scales[feature] if scales else 1
            self.origin[feature] = sorted([self.coordinates[i * (row_count - 1) // 4, feature] for i in range(5)])[2]
        return sqrt(self.grid.outer_limit) < WINDOW_RADIUS * side * (1 - SIDE_MARGIN)


cdef int call_load_points(void* builder, Worker* worker) noexcept nogil:
    cdef const Problem* problem = &(<GridBuilder>builder).problem
    cdef Arena arena = Arena(NULL, False)
    cdef int status = load_points(problem, problem.x, &(<GridBuilder>builder).coordinates[0, 0],
                                  &(<GridBuilder>builder).max_magnitude, &arena, worker)
    release_arena(&arena)
    return status


cdef int call_sort_rows(void* builder, Worker* worker) noexcept nogil:
    return (<GridBuilder>builder).sort_rows(worker)


cdef int call_fill_cells(void* builder, Worker* worker) noexcept nogil:
    return (<GridBuilder>builder).fill_cells(worker)


cdef bint is_supported(const Problem* problem) noexcept nogil:
    return (problem.params.traits & RANKS_BY_DISTANCE and problem.params.row_transform != WRAP
            and problem.params.packed_feature_count <= AXIS_COUNT and uses_tile_kernels(problem)
            and not uses_sparse_kernels(problem))


def build_grid(EncodedDataset x not None, scheduler, double threshold, const int64_t[::1] weights,
               double max_cell_count):
    """Return the Grid of `x` for `threshold`. `weights` has one element per row, or is None for 1.

    Return None if the measure or the values do not allow a grid, or more than `max_cell_count` cells are occupied.
    """
    cdef GridBuilder builder = GridBuilder()
    cdef Grid grid = Grid()
    builder.grid, builder.problem = grid, bind_problem(x, x, RECTANGLE, None, None)
    if not is_supported(&builder.problem):
        return None
    if weights is not None and weights.shape[0] != len(x):
        raise ValueError(f"weights has length {weights.shape[0]}, expected {len(x)}")
    builder.weights = np.empty(0, np.int64) if weights is None else weights
    builder.coordinates = np.empty((len(x), x.params.packed_feature_count))
    call_with_worker(call_load_points, <void*>builder, scheduler, True)
    if not builder.set_geometry(threshold):
        return None
    builder.entries = np.zeros((2, len(x), 2), np.int64)
    call_with_worker(call_sort_rows, <void*>builder, scheduler, True)
    if grid.cell_count > max_cell_count:
        return None
    grid.points, grid.rows = np.empty(len(x), POINT_DTYPE), np.empty(len(x), np.int64)
    grid.cells = np.empty(grid.cell_count + 1, CELL_DTYPE)
    call_with_worker(call_fill_cells, <void*>builder, scheduler, True)
    builder.set_run_offsets()
    return None if builder.has_oversized_cell else grid
