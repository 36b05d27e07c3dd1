"""Detection of undefined (NaN) pairs, and construction of their error messages."""

import math
from typing import Any

import numpy as np

from proxim._data.storages import ColumnarDataset
from proxim._engine.sources.completeness import compute_missing_counts
from proxim._kernels.interface import Aggregation, Trait
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

SOURCE_ROWS_KEY = "source rows"  # the memo key of a subset's row indices in X
_MAX_TESTED_FRACTION = 0.25  # With more incomplete rows, no index would be used anyway.


def can_have_undefined_pairs(problem: Problem, scheduler: Scheduler) -> bool:
    """Return whether any pair of `problem` may be NaN.

    Under a user-defined function any pair may be, unless it is declared a metric. Among complete
    rows only a whole row can be, such as a zero row under Cosine, so testing one row is sufficient.
    """
    kernel_spec, row_count = problem.x.compiled_measure.kernel_spec, len(problem.x)
    if kernel_spec.traits & Trait.ALWAYS_DEFINED:
        return False
    if not (kernel_spec.terms or kernel_spec.traits & Trait.RANKS_BY_METRIC) or not row_count:
        return True
    scheduler, tested_rows = Scheduler(scheduler.workers), np.zeros(1, np.int64)
    columns = None
    if (missing_counts := compute_missing_counts(problem.x, scheduler)) is not None:
        tested_rows = np.append(np.flatnonzero(missing_counts), missing_counts.argmin())
        if len(tested_rows) > _MAX_TESTED_FRACTION * row_count:
            return True
        if kernel_spec.traits & Trait.RANKS_BY_DIFFERENCES:  # Only the missing values matter.
            columns = tested_rows
    tested = problem.select_pairs(tested_rows, columns)
    states = tested.compute_aggregate_states(scheduler, Aggregation.AVERAGE)
    return bool((states[:, 0, 1] < len(tested.y)).any())  # the numbers of defined pairs


def make_undefined_pair_error(
    problem: Problem, i: int, j: int, subject: str = "rows", action: str = "clustered"
) -> ValueError:
    """Return the error for the undefined pair of rows `i` and `j` of `problem`.

    `problem` may be a subset or a permutation of X. The message gives the row indices in X.
    """
    order, index = problem.x.row_indices, problem.queries.index
    lower_row, higher_row = sorted((i, j) if order is None else order[[i, j]])
    index_note = (
        ""
        if index is None or subject != "rows"
        else f" (indexed {index[lower_row]} and {index[higher_row]})"
    )
    if (source_rows := problem.queries.get_or_compute(SOURCE_ROWS_KEY, lambda: None)) is not None:
        lower_row, higher_row = source_rows[[lower_row, higher_row]]
        order = source_rows if order is None else source_rows[order]
    cause = "Perhaps they share no known column that has a weight; remove a row"
    min_shared = problem.measure.min_shared
    has_min_shared = subject == "rows" and min_shared > 1
    if has_min_shared and (shared_count := _count_shared_columns(problem, i, j)) < min_shared:
        cause = f"They have {shared_count} known columns in common, under {min_shared=}; lower that"
    for position in (i, j) if subject == "rows" else ():
        if np.isnan(problem.select_pairs([position], [position]).compute_matrix(Scheduler())).all():
            row = position if order is None else order[position]
            cause = f"Row {row} is undefined even with itself, as when it is all zero; remove it"
            if (shared_count := _count_shared_columns(problem, position, position)) < min_shared:
                remedy_prefix = f", under {min_shared=}; lower that," if min_shared > 1 else ";"
                cause = f"Row {row} has {shared_count} known columns{remedy_prefix} remove the row"
    return ValueError(
        f"{problem.measure!r} is undefined for {subject} {lower_row} and {higher_row} "
        f"of X{index_note}, so they cannot be {action}. {cause}, fill in missing values, "
        "or choose another measure"
    )


def _count_shared_columns(problem: Problem, i: int, j: int) -> float:
    """Return the number of weighted columns that are non-missing in both rows `i` and `j`.

    The result is infinity unless missing="skip".
    """
    if problem.measure.missing != "skip":
        return math.inf
    rows = [i, j] if problem.x.row_indices is None else problem.x.row_indices[[i, j]]
    pair = problem.queries.take(rows)
    if isinstance(pair, ColumnarDataset):
        is_shared: Any = np.array([not column.missing.any() for column in pair.get_columns()])
    else:
        is_shared = ~np.isnan(pair.to_numbers()).any(axis=0)
    return int(np.delete(is_shared, list(problem.measure._ignored_columns)).sum())
