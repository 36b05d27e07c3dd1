"""Restricts a search to the reference rows that can be in its result.

The subsets of a prepared reference are prepared too, and cached with it.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.duplicates import CollapsedRows, collapse_copies
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

T = TypeVar("T")

_MIN_COPY_COUNT_BITS = 4


def _get_or_compute(problem: Problem, key: Hashable, compute: Callable[[], T]) -> T:
    if (cache := problem.y.cache) is None:
        return compute()
    return cache[key] if key in cache else cache.setdefault(key, compute())


def check_masked_rows(problem: Problem, scheduler: Scheduler) -> None:
    """Validate the reference unless it is prepared, since a search may not read the masked rows."""
    if problem.y.cache is None:
        problem.restrict_to_reference().check_values(scheduler)


def apply_mask(
    problem: Problem, scheduler: Scheduler, candidates: Array | None, mask: Array | None
) -> tuple[Array | None, Array | None]:
    """Return `candidates` (None for all) and `mask`, merged unless the reference is prepared."""
    if mask is None or problem.y.cache is not None:
        return candidates, mask
    check_masked_rows(problem, scheduler)
    return np.flatnonzero(mask) if candidates is None else candidates[mask[candidates]], None


def remove_surplus_copies(
    problem: Problem, scheduler: Scheduler, candidates: Array | None, k: int, mask: Array | None
) -> Array | None:
    """Return `candidates` (None for all) without the copies that cannot be among the `k` best.

    If `mask` allows fewer than `k` of the copies that would be kept of some row, all are kept.
    """
    # Rounding up to a power of 4 limits the number of cached subsets.
    bit_count = max(_MIN_COPY_COUNT_BITS, (k - 1).bit_length())
    max_copy_count = 1 << bit_count + bit_count % 2

    def collapse_candidates(copy_count: int) -> CollapsedRows | None:
        subset = problem.select_pairs(None, candidates)
        if problem.y.cache is not None:  # It will serve any number of queries.
            subset = subset.restrict_to_reference()
        return collapse_copies(subset, scheduler, copy_count)

    def find_kept_rows() -> Array | None:
        if (collapsed := collapse_candidates(max_copy_count)) is None:
            return None
        return collapsed.kept_rows if candidates is None else candidates[collapsed.kept_rows]

    def find_kept_copies() -> Array:
        """Return the first `max_copy_count` copies of each row that has more, as a matrix."""
        distinct_rows = collapse_candidates(1)
        assert distinct_rows is not None
        counts = np.bincount(distinct_rows.representatives)
        starts = (counts.cumsum() - counts)[counts > max_copy_count]
        order = np.argsort(distinct_rows.representatives, kind="stable")
        copies = order[starts[:, None] + np.arange(max_copy_count)]
        return copies if candidates is None else candidates[copies]

    # A prepared reference has one set of candidates, which an Index that has changed may omit.
    key = max_copy_count, candidates is None
    if (kept_rows := _get_or_compute(problem, ("kept rows", key), find_kept_rows)) is None:
        return candidates
    if mask is None:
        return kept_rows
    kept_copies = _get_or_compute(problem, ("kept copies", key), find_kept_copies)
    return kept_rows if mask[kept_copies].sum(axis=1).min() >= k else candidates


def select_candidates(problem: Problem, scheduler: Scheduler, candidates: Array) -> Problem:
    """Return `problem` with only the rows `candidates` of y, which are numbered from 0."""
    subset = problem.select_pairs(None, candidates)
    if problem.y.cache is None:
        return subset
    prepared_subsets = problem.y.cache.setdefault("subsets", [])
    for rows, y in prepared_subsets:
        if rows is candidates or np.array_equal(rows, candidates):
            return subset.with_encoded(subset.x, y)
    y = subset.prepare_reference(scheduler, True).y
    prepared_subsets.append((candidates, y))
    return subset.with_encoded(subset.x, y)


def split_queries(
    problem: Problem, scheduler: Scheduler, candidates: Array, skip_self: bool
) -> Iterator[tuple[Any, Problem, bool]]:
    """Yield the searches of `candidates`: rows of x, their problem, and whether it skips (i, i)."""
    subset = select_candidates(problem, scheduler, candidates)
    if not skip_self:
        yield slice(None), subset, False
        return
    yield candidates, subset.with_encoded(subset.y, subset.y), True
    other_rows = np.delete(np.arange(len(problem.x)), candidates)
    yield other_rows, subset.select_pairs(other_rows), False


def select_entries(values: Any, rows: Any) -> Any:
    """Return `values[rows]` for a per-row argument, which may also be a number or None."""
    return values[rows] if isinstance(values, np.ndarray) else values
