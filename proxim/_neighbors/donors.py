"""Finds the donors of missing cells: the nearest reference rows that have a value in the column.

Each column has its own donors, but a query's nearest rows are the same for all of its columns. So
one search with some extra neighbors serves most cells, and only the remaining cells are searched
for among their column's donors. Both give the same neighbors.
"""

import math
from collections.abc import Iterator

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.completeness import find_candidates
from proxim._neighbors.search import Neighbors, find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

_MIN_PAIR_RATIO = 1.5  # The shared search must have this many times fewer pairs than the others.
_MIN_SELF_SEARCH_FRACTION = 0.6  # A triangle takes as long as this fraction of the queries.
_EXTRA_DEVIATIONS = 3  # the margin of the shared search, in standard deviations of its donor count


def find_donors(
    problem: Problem, scheduler: Scheduler, k: int, is_requested: Array, has_value: Array
) -> Iterator[tuple[int, Neighbors]]:
    """Yield each column with requested cells, and up to `k` donors of each, in row order.

    `is_requested` is a mask of the cells of x, and `has_value` of the cells of y. As in `nearest`,
    an absent donor has the value NaN and the index len(y).
    """
    is_donor = np.zeros((len(has_value) + 1, has_value.shape[1]), bool, "F")  # the last is absent
    candidates = find_candidates(problem, scheduler)
    candidates = np.arange(len(has_value)) if candidates is None else candidates
    is_donor[candidates] = has_value[candidates]
    k = min(k, len(candidates))
    cell_counts, rows = is_requested.sum(axis=0), np.flatnonzero(is_requested.any(axis=1))
    pair_count = int(cell_counts @ is_donor.sum(axis=0))
    shared = None
    if pair_count > _MIN_PAIR_RATIO * len(rows) * len(candidates):
        donor_fraction = pair_count / (int(cell_counts.sum()) * len(candidates))
        list_length = math.ceil((k + _EXTRA_DEVIATIONS * math.sqrt(k)) / donor_fraction)
        shared = _search_shared_lists(problem, scheduler, rows, candidates, list_length)
    for column in np.flatnonzero(cell_counts).tolist():
        positions = np.flatnonzero(is_requested[rows, column])
        shape = len(positions), k
        result = Neighbors(np.full(shape, np.nan), np.full(shape, len(problem.y)))
        if shared is not None:
            lists = Neighbors(shared.values[positions], shared.indices[positions])
            _copy_donors(lists, is_donor[lists.indices, column], result)
        pending = np.flatnonzero(result.indices[:, -1] == len(problem.y))
        if len(pending) and len(donors := np.flatnonzero(is_donor[:, column])):
            values, indices = _search_rows(problem, scheduler, rows[positions[pending]], donors, k)
            result.values[pending, : values.shape[1]] = values
            result.indices[pending, : values.shape[1]] = indices
        yield column, result


def _search_shared_lists(
    problem: Problem, scheduler: Scheduler, rows: Array, candidates: Array, k: int
) -> Neighbors:
    """Return the result of `_search_rows`. If x equals y, the planner may compute one triangle."""
    is_self_search = (
        len(rows) > _MIN_SELF_SEARCH_FRACTION * len(problem.y)
        and len(candidates) == len(problem.y)
        and problem.is_symmetric
        and problem.measure._input_type == "features"
        and np.array_equal(problem.x.array, problem.y.array, equal_nan=True)
    )
    if not is_self_search:
        return _search_rows(problem, scheduler, rows, candidates, k)
    values, indices = find_nearest_neighbors(
        problem.restrict_to_reference(), scheduler, min(k, len(candidates))
    )
    return Neighbors(values[rows], indices[rows])


def _search_rows(
    problem: Problem, scheduler: Scheduler, rows: Array, candidates: Array, k: int
) -> Neighbors:
    """Return up to `k` nearest of the rows `candidates` of y, for the `rows` of x."""
    subset = problem.select_pairs(rows, None if len(candidates) == len(problem.y) else candidates)
    values, indices = find_nearest_neighbors(subset, scheduler, min(k, len(candidates)))
    return Neighbors(values, np.append(candidates, len(problem.y))[indices])


def _copy_donors(lists: Neighbors, is_donor: Array, out: Neighbors) -> None:
    """Copy the first entries of each row of `lists` for which `is_donor` to that row of `out`."""
    ranks = is_donor.cumsum(axis=1) - 1
    sources = np.nonzero(is_donor & (ranks < out.values.shape[1]))
    targets = sources[0], ranks[sources]
    out.values[targets], out.indices[targets] = lists.values[sources], lists.indices[sources]
