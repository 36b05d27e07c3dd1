"""`count_within`: the number or total weight of the rows within a threshold."""

from typing import Any

import numpy as np

from proxim._core import compute_counts
from proxim._data.columns import Array
from proxim._data.row_arguments import read_mask, read_sample_weight
from proxim._neighbors.candidates import check_masked_rows, select_candidates
from proxim._neighbors.completeness import find_candidates
from proxim._neighbors.search import read_threshold
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.duplicates import CollapsedRows, collapse_copies
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.measures._registry import MeasureLike


@reject_foreign_keywords
def count_within(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    threshold: Any,
    sample_weight: Any = None,
    mask: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return the number of rows that `within` finds for each row of X, without storing them.

    Without Y, a row does not count itself, whatever its weight. The other parameters are those of
    `within`.

    Parameters
    ----------
    sample_weight
        One non-negative number per row of Y. The result is then the float64 sum of the weights,
        with a relative error below 1e-12, and exact for whole numbers.

    Examples
    --------
    >>> px.count_within([[0], [1], [2], [9]], threshold=1).tolist()
    [1, 2, 1, 0]
    """
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, Y, is_search=True)
        return search_counts(problem, scheduler, Y is None, threshold, sample_weight, mask)


def search_counts(
    problem: Problem,
    scheduler: Scheduler,
    skip_self: bool,
    threshold: Any,
    sample_weight: Any,
    mask: Any,
) -> Array:
    """Return the result of `count_within` for the caller's last three arguments."""
    threshold = read_threshold(problem, threshold)
    weights = read_sample_weight(sample_weight, problem.reference, allows_zero_total=True)
    mask, candidates = read_mask(mask, problem.reference), find_candidates(problem, scheduler)
    return count_neighbors(problem, scheduler, threshold, skip_self, candidates, weights, mask)


def count_neighbors(
    problem: Problem,
    scheduler: Scheduler,
    threshold: float | Array,
    skip_self: bool = False,
    candidates: Array | None = None,
    weights: Array | None = None,
    mask: Array | None = None,
) -> Array:
    """Return the count of each row of x. See `find_nearest_neighbors` for the parameters."""
    check_custom_measure(problem)
    scheduler.set_total(problem.pair_count)
    if candidates is not None:
        is_candidate = np.zeros(len(problem.y), bool)
        is_candidate[candidates] = True
        mask = is_candidate if mask is None else mask & is_candidate
    if mask is not None:
        check_masked_rows(problem, scheduler)
    if _has_exact_sums(weights) and (collapsed := collapse_copies(problem, scheduler, 1)):
        row_weights = np.ones(len(problem.y)) if weights is None else weights
        row_weights = row_weights if mask is None else row_weights * mask
        counts = _count_collapsed(problem, scheduler, threshold, skip_self, row_weights, collapsed)
    else:
        counts = problem.run_reduction(
            compute_counts, scheduler, threshold, skip_self, weights, mask
        )
    return counts.astype(np.int64) if weights is None else counts


def _has_exact_sums(weights: Array | None) -> bool:
    """Return whether `weights` can be added and subtracted in float64 without rounding."""
    return weights is None or bool(weights.sum() < 2**53 and (weights == np.rint(weights)).all())


def _count_collapsed(
    problem: Problem,
    scheduler: Scheduler,
    threshold: float | Array,
    skip_self: bool,
    weights: Array,
    collapsed: CollapsedRows,
) -> Array:
    """Return the counts among the distinct rows of y, each with the weight of all its copies."""
    subset = select_candidates(problem, scheduler, collapsed.kept_rows)
    distinct_pairs = subset.with_encoded(subset.y, subset.y)
    totals = np.bincount(collapsed.representatives, weights)
    arguments = compute_counts, scheduler, threshold, False, totals, totals > 0
    if problem.x is problem.y and isinstance(threshold, float):
        counts = distinct_pairs.run_reduction(*arguments)[collapsed.representatives]
    else:
        counts = subset.run_reduction(*arguments)
    if skip_self:
        sign, self_values = problem.measure._sign, distinct_pairs.compute_paired_values(scheduler)
        counts -= weights * (sign * self_values[collapsed.representatives] <= sign * threshold)
    return counts
