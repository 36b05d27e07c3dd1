"""Counts the missing values in the reference, and selects the rows that may be neighbors.

The rule for nearly empty rows is in _engine/sources/completeness.pyx. Each function here takes a
problem whose `y` holds the whole reference, in its original order.
"""

import numpy as np

from proxim._data.columns import Array
from proxim._engine.sources import completeness
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

_HISTOGRAM_BITS = 52  # Weights are scaled to integers whose sum has this many bits.


def count_missing_per_row(problem: Problem, scheduler: Scheduler) -> Array | None:
    """Return the number of skipped values in each reference row, or None if there are none."""
    if problem.measure.missing != "skip":
        return None
    return problem.reference.get_or_compute(
        ("missing counts", problem.y.compiled_measure),
        lambda: completeness.compute_missing_counts(problem.y, scheduler),
    )


def count_features(problem: Problem) -> int:
    """Return the number of features with a positive weight."""
    columns = problem.y.compiled_measure.kernel_spec.feature_indices
    return problem.y.feature_count if columns is None else len(columns)


def select_rows(missing_counts: Array | None, max_missing: int | None) -> Array | None:
    """Return the indices where `missing_counts` <= `max_missing`, or None if that is all rows."""
    if missing_counts is None or max_missing is None or missing_counts.max() <= max_missing:
        return None
    return np.flatnonzero(missing_counts <= max_missing)


def compute_missing_limit(missing_counts: Array, feature_count: int, weights: Array | None) -> int:
    """Return the maximum of `missing_counts` for a row that is not nearly empty."""
    histogram = np.bincount(missing_counts, weights)
    if weights is not None:
        histogram = np.ldexp(histogram, _HISTOGRAM_BITS - np.frexp(histogram.sum())[1]).round()
    return completeness.compute_max_missing_count(histogram.astype(np.int64), feature_count)


def find_candidates(
    problem: Problem, scheduler: Scheduler, weights: Array | None = None
) -> Array | None:
    """Return the indices of the reference rows that are eligible as neighbors, or None for all.

    The sample `weights` determine the median row.
    """
    if not problem.measure._excludes_nearly_empty:
        return None

    def compute_candidates() -> Array | None:
        if (missing_counts := count_missing_per_row(problem, scheduler)) is None:
            return None
        max_missing = compute_missing_limit(missing_counts, count_features(problem), weights)
        if (candidates := select_rows(missing_counts, max_missing)) is not None:
            # Validate the excluded rows here, since no search reads them.
            problem.restrict_to_reference().check_values(scheduler)
        return candidates

    if weights is not None:
        return compute_candidates()
    return problem.reference.get_or_compute(
        ("candidates", problem.y.compiled_measure), compute_candidates
    )
