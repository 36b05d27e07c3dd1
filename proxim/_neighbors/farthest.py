"""`select_farthest`: farthest-point sampling by the max-min rule, and its result."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.completeness import find_candidates
from proxim._neighbors.farthest_traversal import FarthestTraversal
from proxim._neighbors.search import find_nearest_neighbors, round_threshold
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.measures._registry import MeasureLike

# Under a threshold the sample size is unknown, so the traversal is planned anew as it grows.
_FIRST_STAGE_SIZE = 64
_STAGE_GROWTH_FACTOR = 64


@register_result_format("proxim.Selection", indices="indices", radii="radii", labels="labels")
class Selection(NamedTuple):
    """The result of `select_farthest`.

    Attributes
    ----------
    indices
        The selected rows of X, in the order of their selection.
    radii
        `radii[i]` is the worst value between a row and its nearest of `indices[:i + 1]`, which is
        the value of the next row to be selected. With no row left, it is the measure's best bound.
    labels
        For each row, the position in `indices` of its nearest selected row, or of itself. Ties go
        to the earliest.
    """

    indices: Array
    radii: Array
    labels: Array


@reject_foreign_keywords
def select_farthest(
    X: Any,
    measure: MeasureLike = "euclidean",
    *,
    n_samples: Integer | None = None,
    threshold: float | None = None,
    start: Integer = 0,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Selection:
    """Select diverse rows: each is the one farthest from its nearest selected row.

    This is farthest-point sampling, MaxMin picking, and Gonzalez's algorithm for k-center. It is
    exact, and ties go to the lowest index. A nearly empty row is never selected. An asymmetric
    measure is called as `measure(row, selected_row)`.

    Parameters
    ----------
    n_samples
        Stop when this many rows are selected.
    threshold
        Stop when every row has a selected row with distance <= or similarity >= this value. Give
        `n_samples`, `threshold` or both.
    start
        The position of the first selected row.

    Examples
    --------
    >>> result = px.select_farthest([[0], [1], [4], [9], [10]], n_samples=3)
    >>> result.indices.tolist(), result.radii.tolist(), result.labels.tolist()
    ([0, 4, 2], [10.0, 4.0, 1.0], [0, 0, 2, 1, 1])
    """
    if n_samples is None and threshold is None:
        raise TypeError("give n_samples, threshold or both")
    start = check_integer(start, "start", 0)
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, None)
        if start >= len(problem.x):
            raise ValueError(f"start is {start}, but X has only {len(problem.x)} rows")
        check_custom_measure(problem)
        candidates = find_candidates(problem, scheduler)
        row_count = len(problem.x if candidates is None else candidates)
        max_count = row_count if n_samples is None else check_integer(n_samples, "n_samples", 1)
        if max_count > row_count:
            qualifier = "" if candidates is None else " that are not nearly empty"
            raise ValueError(
                f"n_samples is {max_count}, but X has only {row_count} rows{qualifier}"
            )
        threshold = None if threshold is None else round_threshold(problem, threshold)
        scheduler.set_total(max_count * row_count)
        if candidates is None:
            return _traverse_rows(problem, scheduler, start, max_count, threshold)
        return _traverse_candidates(problem, scheduler, candidates, start, max_count, threshold)


def _traverse_rows(
    problem: Problem, scheduler: Scheduler, start: int, max_count: int, threshold: float | None
) -> Selection:
    """Return the selection among all rows of `problem`, which compares a dataset with itself."""
    sign, swapped = problem.measure._sign, problem.swap_datasets()
    minima = np.multiply(
        swapped.select_pairs([start]).compute_matrix(scheduler)[0], sign, dtype=float
    )
    minima[start] = 0
    if math.isnan(minima.min()):
        raise _make_undefined_pair_error(problem, start, int(np.isnan(minima).argmax()))
    minima[start] = np.nan
    labels = np.zeros(len(minima), np.int64)
    indices, radii = np.full(max_count, start, np.int64), np.empty(max_count)
    signed_threshold = math.nan if threshold is None else sign * threshold
    selected_count, stop = 1, max_count if threshold is None else _FIRST_STAGE_SIZE
    while True:
        traversal = FarthestTraversal(swapped.y, indices[:stop], radii[:stop], selected_count)
        traversal.extend_selection(scheduler, minima, labels, signed_threshold)
        if traversal.undefined_pair:
            raise _make_undefined_pair_error(problem, *traversal.undefined_pair)
        selected_count, stop = traversal.selected_count, stop * _STAGE_GROWTH_FACTOR
        if selected_count == max_count or radii[selected_count - 1] <= signed_threshold:
            break
    radii = sign * radii[:selected_count]
    if selected_count == len(labels):
        radii[-1] = problem.measure.bounds[sign < 0]
    return Selection(indices[:selected_count].copy(), radii.astype(problem.dtype), labels)


def _traverse_candidates(
    problem: Problem,
    scheduler: Scheduler,
    candidates: Array,
    start: int,
    max_count: int,
    threshold: float | None,
) -> Selection:
    """Return the selection among `candidates`. Other rows get the label of the nearest selected."""
    if start not in candidates:
        raise ValueError(
            f"start is {start}, but that row of X is nearly empty, with under half as many known "
            f"columns as the median row; use another, such as start={candidates[0]}"
        )
    subset = problem.select_pairs(candidates, candidates)
    position = int(candidates.searchsorted(start))
    selection = _traverse_rows(subset, scheduler, position, max_count, threshold)
    indices, labels = candidates[selection.indices], np.empty(len(problem.x), np.int64)
    other_rows = np.delete(np.arange(len(labels)), candidates)
    search_problem = problem.select_pairs(other_rows, indices)
    labels[candidates] = selection.labels
    labels[other_rows] = find_nearest_neighbors(search_problem, scheduler, 1).indices[:, 0]
    if labels.max() == len(indices):
        raise _make_undefined_pair_error(problem, start, int(labels.argmax()))
    return Selection(indices, selection.radii, labels)


def _make_undefined_pair_error(problem: Problem, i: int, j: int) -> ValueError:
    rows = (i, j) if problem.x.row_indices is None else problem.x.row_indices[[i, j]]
    return ValueError(
        f"{problem.measure!r} is undefined for rows {min(rows)} and {max(rows)} of X, as when one "
        "is all zero or they share too few known columns; remove a row, fill in missing values, "
        "or choose another measure"
    )
