"""A reduction that finds each row's minimum distance, and mutual reachability distance, to the other clusters."""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from proxim._engine.executor cimport bind_problem, execute_without_gil
from proxim._engine.sources.source cimport EncodedDataset
from proxim._engine.support.hints cimport unlikely
from proxim._engine.types cimport (
    PARALLEL_ON_X, RECTANGLE, Problem, Workspace, evaluate_tile, get_tile_values, make_reduction,
)
from proxim._kernels.interface cimport SIMILARITY, Tile
from proxim.cluster._row_search cimport RowSearch, get_search_state

import numpy as np


@cython.final
cdef class Separations:
    cdef double sign, offset
    cdef const int64_t[::1] row_groups
    cdef const double[::1] core_distances
    cdef double[::1] min_distances, min_reachabilities

    cdef inline void add_tile(self, Workspace* workspace) noexcept nogil:
        cdef const Tile* tile = &workspace.tile
        cdef Py_ssize_t start = tile.y.start, row, i, j
        if (self.row_groups[min(tile.x.start, start)]
                == self.row_groups[max(tile.x.start + tile.x.row_count, start + tile.y.row_count) - 1]):
            return  # The tile lies within one cluster.
        evaluate_tile(workspace)
        cdef const double[:, ::1] values = get_tile_values(workspace)
        cdef double sign = self.sign, offset = self.offset, distance, limit
        for i in range(values.shape[0]):
            row = tile.x.start + i
            limit = max(self.min_distances[row], self.min_reachabilities[row])
            for j in range(values.shape[1]):
                distance = offset + sign * values[i, j]
                if unlikely(distance < limit) and self.row_groups[start + j] != self.row_groups[row]:
                    self.min_distances[row] = min(self.min_distances[row], distance)
                    self.min_reachabilities[row] = min(self.min_reachabilities[row],
                                                       max(distance, self.core_distances[start + j]))
                    limit = max(self.min_distances[row], self.min_reachabilities[row])


cdef void process_tile(Workspace* workspace) noexcept nogil:
    (<Separations>get_search_state(workspace.task)).add_tile(workspace)


def compute_separations(EncodedDataset x not None, scheduler, const int64_t[::1] row_groups not None,
                        const double[::1] core_distances not None, double offset):
    """Return each row's minimum distance, and minimum mutual reachability distance, to the rows of other groups.

    `row_groups` is sorted. A distance is `offset` plus the signed value.
    """
    if not row_groups.shape[0] == core_distances.shape[0] == len(x):
        raise ValueError(f"row_groups has length {row_groups.shape[0]} and core_distances {core_distances.shape[0]}, "
                         f"expected {len(x)}")
    cdef Problem problem = bind_problem(x, x, RECTANGLE, None, None)
    cdef Separations state = Separations()
    state.sign, state.offset = -1 if x.params.traits & SIMILARITY else 1, offset
    state.row_groups, state.core_distances = row_groups, core_distances
    state.min_distances = min_distances = np.full(len(x), np.inf)
    state.min_reachabilities = min_reachabilities = np.full(len(x), np.inf)
    cdef RowSearch search = RowSearch(make_reduction(process_tile, PARALLEL_ON_X), <PyObject*>state)
    execute_without_gil(&problem, &search.reduction, scheduler)
    return min_distances, np.maximum(min_reachabilities, core_distances)
