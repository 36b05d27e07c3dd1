"""Exclusion of nearly empty rows, which then get the label of the nearest clustered row."""

from typing import Any, NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.row_arguments import read_sample_weight
from proxim._neighbors.completeness import find_candidates
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._labels import renumber_labels
from proxim.cluster._undefined_pairs import SOURCE_ROWS_KEY, make_undefined_pair_error
from proxim.cluster._validation import make_self_problem
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._registry import MeasureLike, as_measure


class ClusteredSubset(NamedTuple):
    """The rows to cluster. `kept_rows` and `representatives` are None if no row is excluded."""

    dataset: Dataset  # all rows of X
    problem: Problem
    kept_rows: Array | None = None  # the indices in X of the rows of `problem`
    representatives: Array | None = None  # per row of X, the nearest row of `problem`
    weights: Array | None = None  # the sample weights of the rows of `problem`

    def extend_labels(self, labels: Array) -> Array:
        """Return a label for each row of X, given those of the kept rows."""
        if self.representatives is None:
            return labels
        return renumber_labels(labels[self.representatives])

    def require_rows(self, row_count: int, name: str) -> None:
        """Raise ValueError if `row_count`, the value of parameter `name`, exceeds the kept rows."""
        if row_count > len(self.problem.x):
            qualifier = "" if self.kept_rows is None else " that are not nearly empty"
            raise ValueError(
                f"{name} is {row_count}, but X has only {len(self.problem.x)} rows{qualifier}"
            )


def exclude_nearly_empty_rows(
    full_problem: Problem,
    measure: MeasureLike | None,
    scheduler: Scheduler,
    weights: Array | None = None,
) -> tuple[Problem, Array | None]:
    """Return the problem without its nearly empty rows, and the indices of the kept rows.

    `measure` is refitted to the kept rows. The indices are None if all rows are kept.
    """
    problem, kept_rows = full_problem, None
    # Removing rows can raise the median non-missing count, so repeat until no row is nearly empty.
    while (candidates := find_candidates(problem, scheduler, weights)) is not None:
        weights = None if weights is None else weights[candidates]
        kept_rows = candidates if kept_rows is None else kept_rows[candidates]
        dataset = full_problem.reference.take_with_index(kept_rows)
        try:
            fitted_measure = fit_missing_statistics(
                as_measure(measure or full_problem.measure), dataset, weights=weights
            )
        except ValueError:  # for example, only nearly empty rows have values in a column
            fitted_measure = full_problem.measure
        problem = Problem.from_datasets(fitted_measure, dataset, dataset)
    if kept_rows is not None:
        problem.queries.get_or_compute(SOURCE_ROWS_KEY, lambda: kept_rows)
    return problem, kept_rows


def read_subset(
    X: Any,
    measure: MeasureLike | None,
    scheduler: Scheduler,
    operation: str,
    sample_weight: Any = None,
) -> ClusteredSubset:
    """Validate X as `make_self_problem` does, and return it without its nearly empty rows."""
    full_problem = make_self_problem(X, measure, scheduler, operation, sample_weight)
    weights = read_sample_weight(sample_weight, full_problem.reference)
    problem, kept_rows = exclude_nearly_empty_rows(full_problem, measure, scheduler, weights)
    if kept_rows is None:
        return ClusteredSubset(full_problem.reference, full_problem, weights=weights)
    excluded_rows = np.setdiff1d(np.arange(len(full_problem.x)), kept_rows)
    queries = full_problem.reference.take_with_index(excluded_rows)
    search_problem = Problem.from_datasets(problem.measure, queries, problem.reference)
    nearest_rows = find_nearest_neighbors(search_problem, Scheduler(scheduler.workers), 1).indices[
        :, 0
    ]
    if len(undefined_rows := excluded_rows[nearest_rows == len(kept_rows)]):
        raise make_undefined_pair_error(full_problem, undefined_rows[0], kept_rows[0])
    representatives = np.empty(len(full_problem.x), np.int64)
    representatives[kept_rows] = np.arange(len(kept_rows))
    representatives[excluded_rows] = nearest_rows
    weights = None if weights is None else weights[kept_rows]
    return ClusteredSubset(full_problem.reference, problem, kept_rows, representatives, weights)


def reject_nearly_empty_rows(problem: Problem, scheduler: Scheduler) -> None:
    """Raise ValueError if `problem` has a nearly empty row."""
    if (candidates := find_candidates(problem, scheduler)) is None:
        return
    rows = np.setdiff1d(np.arange(len(problem.x)), candidates)
    row_list = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
    raise ValueError(
        f"X has nearly empty rows (at positions {row_list}), with under half as many known columns "
        "as the median row, and linkage would join unrelated clusters through them; remove them, "
        "use agglomerate, or give the measure min_shared=1 to keep them"
    )
