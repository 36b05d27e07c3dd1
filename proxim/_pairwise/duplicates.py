"""Removes surplus copies of identical rows, which no index can tell apart.

Ties go to the lowest index, so only the first few copies of a row can affect a search. Without the
others, time is linear in the number of copies instead of quadratic.
"""

from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._engine.sources import duplicates
from proxim._engine.sources.duplicates import CopyLimit
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

MIN_ROW_COUNT = int(CopyLimit.MIN_ROW_COUNT)


class CollapsedRows(NamedTuple):
    kept_rows: Array  # ascending
    representatives: Array  # per row, the index in `kept_rows` of itself or of an earlier copy

    def find_removed_rows(self) -> tuple[Array, Array]:
        """Return the indices of the removed rows, and of the kept copy of each."""
        copies = self.kept_rows[self.representatives]
        removed_rows = np.flatnonzero(copies != np.arange(len(copies)))
        return removed_rows, copies[removed_rows]


def collapse_copies(
    problem: Problem, scheduler: Scheduler, max_copy_count: int
) -> CollapsedRows | None:
    """Return `problem.y` with `max_copy_count` copies per row, or None if that gains little."""
    if len(problem.y) < MIN_ROW_COUNT or len(problem.x) < CopyLimit.MIN_QUERY_COUNT:
        return None
    copy_count = problem.run_reduction(
        lambda _, y, *arguments: duplicates.estimate_copy_count(y, *arguments), scheduler
    )
    if copy_count < max(CopyLimit.MIN_MEAN_COPY_COUNT, 2 * max_copy_count):
        return None
    copies = problem.run_reduction(
        lambda _, y, *arguments: duplicates.find_representatives(y, *arguments),
        scheduler,
        max_copy_count,
    )
    is_kept = copies == np.arange(len(copies))
    if is_kept.all():
        return None
    return CollapsedRows(np.flatnonzero(is_kept), (is_kept.cumsum() - 1)[copies])
