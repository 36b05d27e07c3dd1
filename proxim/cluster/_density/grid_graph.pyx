"""The three steps of DBSCAN on a uniform grid, as in Gunawan's algorithm.

All rows of a cell are neighbors, so a dense cell has only core rows, and one close pair joins two cells. The grid does
not evaluate the measure: each step also returns the rows whose result depends on a pair between the grid's two limits,
and radius_graph.pyx decides those. Methods that return an int return a status.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memset

from proxim._engine.parallel cimport Worker, record_progress
from proxim._engine.support.gil cimport call_with_worker
from proxim._engine.support.union_find cimport find_root, union_sets
from proxim.cluster._components cimport flatten_forest
from proxim.cluster._density.grid cimport AXIS_COUNT, Cell, Grid, Point, Window, compute_squared_distance, move_window

import numpy as np

cdef enum:
    NO_ROW = -1
    PAIR_WORK = 32  # in the units of `record_progress`
    MAX_PAIRS_PER_ROW = 64  # Beyond this, an index finds the closest pair of two cells faster.

cdef enum Answer:
    NO
    UNDECIDED
    YES


@cython.final
cdef class GridGraph:
    """The graph of the pairs of `grid` within its threshold. Call the three public methods in order."""

    cdef Grid grid
    cdef object scheduler
    cdef int64_t min_weight
    cdef uint8_t[::1] is_core, is_undecided  # by row
    cdef uint8_t[::1] is_core_point  # by point
    cdef int64_t[::1] first_core_rows  # the lowest core row of each cell, or NO_ROW
    cdef int64_t[::1] parents  # the union-find forest of the rows
    cdef bint has_undecided_link, marks_undecided_links

    def __init__(self, Grid grid not None, scheduler):
        self.grid, self.scheduler = grid, scheduler

    cdef object run_step(self, int (*step)(void*, Worker*) noexcept nogil):
        """Run `step`, and return the rows that it has left undecided."""
        self.is_undecided = is_undecided = np.zeros(self.grid.rows.shape[0], np.uint8)
        call_with_worker(step, <void*>self, self.scheduler, True)
        return np.flatnonzero(is_undecided.view(bool)).astype(np.int64)

    cdef int check_length(self, str name, Py_ssize_t length) except -1:
        if length != self.grid.rows.shape[0]:
            raise ValueError(f"{name} has length {length}, expected {self.grid.rows.shape[0]}")
        return 0

    # Core rows

    cdef inline Answer has_min_weight(self, const Point* point, const Window* window, Worker* worker) noexcept nogil:
        """Return whether the neighbors of `point` in `window`, including itself, have `min_weight`."""
        cdef int64_t inner_weight = 0, outer_weight = 0
        cdef Py_ssize_t run, start, stop, i
        cdef double distance
        for run in range(self.grid.run_count):
            start, stop = self.grid.cells[window.starts[run]].start, self.grid.cells[window.stops[run]].start
            for i in range(start, stop):
                distance = compute_squared_distance(self.grid, point.coordinates, self.grid.points[i].coordinates)
                inner_weight += (distance <= self.grid.inner_limit) * self.grid.points[i].weight
                outer_weight += (distance <= self.grid.outer_limit) * self.grid.points[i].weight
                if inner_weight >= self.min_weight:
                    worker.work += PAIR_WORK * (i - start)
                    return YES
            worker.work += PAIR_WORK * (stop - start)
        return UNDECIDED if outer_weight >= self.min_weight else NO

    cdef int classify_rows(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t cell, i
        cdef Window window
        cdef Answer answer
        cdef bint is_dense
        cdef int status
        memset(&window, 0, sizeof(Window))
        for cell in range(self.grid.cell_count):
            is_dense = self.grid.cells[cell].weight >= self.min_weight
            if not is_dense:
                move_window(self.grid, &window, cell)
            for i in range(self.grid.cells[cell].start, self.grid.cells[cell + 1].start):
                answer = YES if is_dense else self.has_min_weight(&self.grid.points[i], &window, worker)
                self.is_core[self.grid.rows[i]] = answer == YES
                if answer == UNDECIDED:
                    self.is_undecided[self.grid.rows[i]] = True
                status = record_progress(worker, PAIR_WORK, 0)
                if status:
                    return status
        return 0

    def find_core_rows(self, int64_t min_weight):
        """Return the mask of the rows whose neighbors, with themselves, have `min_weight`; and the undecided rows."""
        is_core = np.empty(self.grid.rows.shape[0], bool)
        self.min_weight, self.is_core = min_weight, is_core.view(np.uint8)
        return is_core, self.run_step(call_classify_rows)

    # Links between cells

    cdef inline double compute_box_distance(self, const Point* point, const Cell* cell) noexcept nogil:
        """Return the squared distance from `point` to the bounding box of `cell`."""
        cdef double nearest[AXIS_COUNT]
        cdef int axis
        for axis in range(AXIS_COUNT):
            nearest[axis] = min(cell.upper[axis], max(cell.lower[axis], point.coordinates[axis]))
        return compute_squared_distance(self.grid, point.coordinates, nearest)

    cdef inline Answer has_core_neighbor(self, const Point* point, Py_ssize_t cell, int64_t* pair_count) noexcept nogil:
        """Return whether a core row of `cell` is a neighbor of `point`, and add the pairs tested to `pair_count`."""
        cdef Answer answer = NO
        cdef double distance
        cdef Py_ssize_t i
        pair_count[0] += 1
        if self.compute_box_distance(point, &self.grid.cells[cell]) > self.grid.outer_limit:
            return NO
        for i in range(self.grid.cells[cell].start, self.grid.cells[cell + 1].start):
            pair_count[0] += 1
            distance = compute_squared_distance(self.grid, point.coordinates, self.grid.points[i].coordinates)
            if distance <= self.grid.outer_limit and self.is_core_point[i]:
                if distance <= self.grid.inner_limit:
                    return YES
                answer = UNDECIDED
        return answer

    cdef inline Py_ssize_t count_points(self, Py_ssize_t cell) noexcept nogil:
        return self.grid.cells[cell + 1].start - self.grid.cells[cell].start

    cdef inline void link_cells(self, Py_ssize_t cell, Py_ssize_t other_cell, Worker* worker) noexcept nogil:
        """Join two cells if they have core rows that are neighbors. The rows of the smaller one are the queries."""
        if self.count_points(cell) > self.count_points(other_cell):
            cell, other_cell = other_cell, cell
        cdef int64_t pair_count = 0, max_pair_count = MAX_PAIRS_PER_ROW * self.count_points(other_cell)
        cdef Answer answer = NO
        cdef Py_ssize_t i
        for i in range(self.grid.cells[cell].start, self.grid.cells[cell + 1].start):
            if not self.is_core_point[i]:
                continue
            answer = UNDECIDED
            if pair_count <= max_pair_count:
                answer = self.has_core_neighbor(&self.grid.points[i], other_cell, &pair_count)
            if answer == YES:
                union_sets(self.parents, self.first_core_rows[cell], self.first_core_rows[other_cell])
                break
            if answer == UNDECIDED:
                self.has_undecided_link = True
                self.is_undecided[self.grid.rows[i]] = self.marks_undecided_links
        worker.work += PAIR_WORK * pair_count

    cdef int link_all_cells(self, Worker* worker) noexcept nogil:
        """Link each cell with the earlier ones, nearest first. Those are joined already, so one link often suffices."""
        cdef Py_ssize_t cell, other_cell, run
        cdef int64_t row, other_row
        cdef Window window
        cdef int status
        memset(&window, 0, sizeof(Window))
        for cell in range(self.grid.cell_count):
            row = self.first_core_rows[cell]
            if row == NO_ROW:
                continue
            move_window(self.grid, &window, cell)
            for run in range(self.grid.run_count):
                for other_cell in range(min(window.stops[run], cell) - 1, window.starts[run] - 1, -1):
                    other_row = self.first_core_rows[other_cell]
                    if other_row != NO_ROW and find_root(self.parents, other_row) != find_root(self.parents, row):
                        self.link_cells(cell, other_cell, worker)
            status = record_progress(worker, PAIR_WORK * self.grid.run_count, 0)
            if status:
                return status
        return 0

    cdef int join_within_cells(self, Worker* worker) noexcept nogil:
        """Set `is_core_point` and `first_core_rows`, and join the core rows of each cell. A cell's rows ascend."""
        cdef Py_ssize_t cell, i
        cdef int64_t row
        cdef int status
        for cell in range(self.grid.cell_count):
            self.first_core_rows[cell] = NO_ROW
            for i in range(self.grid.cells[cell].start, self.grid.cells[cell + 1].start):
                row = self.grid.rows[i]
                self.is_core_point[i] = self.is_core[row]
                if self.is_core[row] and self.first_core_rows[cell] == NO_ROW:
                    self.first_core_rows[cell] = row
                self.parents[row] = self.first_core_rows[cell] if self.is_core[row] else row
                status = record_progress(worker, PAIR_WORK, 0)
                if status:
                    return status
        return 0

    def link_core_rows(self, is_core):
        """Return each row's root, which is the lowest core row of its component or itself; and the undecided rows."""
        self.check_length("is_core", len(is_core))
        self.is_core = is_core.view(np.uint8)
        self.is_core_point = np.empty(len(is_core), np.uint8)
        self.first_core_rows = np.empty(self.grid.cell_count, np.int64)
        self.parents = roots = np.empty(len(is_core), np.int64)
        self.run_step(call_join_within_cells)
        undecided_rows = self.run_step(call_link_all_cells)
        if self.has_undecided_link:  # Most such links are between cells that other links have joined by now.
            self.marks_undecided_links = True
            undecided_rows = self.run_step(call_link_all_cells)
        flatten_forest(self.parents)
        return roots, undecided_rows

    # Border rows

    cdef inline void attach_point(self, Py_ssize_t i, const Window* window, Worker* worker) noexcept nogil:
        """Set the parent of point `i` to the lowest root of its core neighbors in `window`, if that is certain."""
        cdef int64_t min_root = INT64_MAX, min_undecided_root = INT64_MAX, pair_count = 0, root
        cdef Py_ssize_t run, cell
        cdef Answer answer
        for run in range(self.grid.run_count):
            for cell in range(window.starts[run], window.stops[run]):
                if self.first_core_rows[cell] == NO_ROW or self.parents[self.first_core_rows[cell]] >= min_root:
                    continue
                root = self.parents[self.first_core_rows[cell]]
                answer = self.has_core_neighbor(&self.grid.points[i], cell, &pair_count)
                if answer == YES:
                    min_root = root
                elif answer == UNDECIDED:
                    min_undecided_root = min(min_undecided_root, root)
        worker.work += PAIR_WORK * (pair_count + self.grid.run_count)
        if min_undecided_root < min_root:
            self.is_undecided[self.grid.rows[i]] = True
        elif min_root != INT64_MAX:
            self.parents[self.grid.rows[i]] = min_root

    cdef int attach_all_points(self, Worker* worker) noexcept nogil:
        cdef Py_ssize_t cell, i
        cdef Window window
        cdef int status
        memset(&window, 0, sizeof(Window))
        for cell in range(self.grid.cell_count):
            for i in range(self.grid.cells[cell].start, self.grid.cells[cell + 1].start):
                if not self.is_core_point[i]:
                    move_window(self.grid, &window, cell)
                    self.attach_point(i, &window, worker)
                status = record_progress(worker, 1, 0)
                if status:
                    return status
        return 0

    def attach_border_rows(self, int64_t[::1] roots not None):
        """Give each other row the lowest of the final `roots` of its core neighbors, and return the undecided rows."""
        self.check_length("roots", roots.shape[0])
        self.parents = roots
        return self.run_step(call_attach_all_points)


cdef int call_classify_rows(void* graph, Worker* worker) noexcept nogil:
    return (<GridGraph>graph).classify_rows(worker)


cdef int call_join_within_cells(void* graph, Worker* worker) noexcept nogil:
    return (<GridGraph>graph).join_within_cells(worker)


cdef int call_link_all_cells(void* graph, Worker* worker) noexcept nogil:
    return (<GridGraph>graph).link_all_cells(worker)


cdef int call_attach_all_points(void* graph, Worker* worker) noexcept nogil:
    return (<GridGraph>graph).attach_all_points(worker)
