"""The minimum, maximum or average of each row's values over each group of the reference."""

from typing import Any

import numpy as np

from proxim._core import (
    aggregate_row_segments,
    compute_weighted_sums,
    finalize_aggregates,
    make_aggregate_states,
)
from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._kernels.interface import Aggregation
from proxim._pairwise.duplicates import collapse_copies
from proxim._pairwise.problem import Problem
from proxim._sets.rules import BEST
from proxim._utils.scheduler import Scheduler

_MIN_SYMMETRIC_ROW_COUNT = 1500  # For fewer rows, the engine's sums do not use symmetry.


def get_sum_scale(pair_count: int) -> float:
    """Return a power of two that keeps a sum of `pair_count` scaled values from overflowing."""
    return 2.0 ** -int(pair_count).bit_length()


def scale_below_one(weights: Array | None, groups: Groups | None = None) -> Array | None:
    """Return positive `weights` in (0, 1], as the engine needs them, scaled by a power of two.

    With `groups`, the result is in their order, and each group has its own scale.
    """
    if weights is None:
        return None
    if groups is None:
        maxima = weights.max()
    else:
        weights = weights[groups.order]
        maxima = np.maximum.reduceat(weights, groups.offsets[:-1]).repeat(groups.sizes)
    return np.maximum(np.ldexp(weights, -np.frexp(maxima)[1]), 5e-324)


def add_weighted_rows(
    inner: Aggregation,
    states: Array,
    start: int,
    offsets: Array | None,
    outer: Aggregation,
    totals: Array,
    weights: Array | None,
) -> None:
    """Call `aggregate_row_segments`, with `weights` in (0, 1] for the rows of all segments."""
    if weights is not None and outer == Aggregation.AVERAGE:
        if inner != outer:
            row_states = make_aggregate_states(len(states), states.shape[1], outer)
            aggregate_row_segments(inner, states, 0, np.arange(len(states) + 1), outer, row_states)
            inner, states = outer, row_states
        states = states * weights[start : start + len(states), None, None]
    aggregate_row_segments(inner, states, start, offsets, outer, totals)


@np.errstate(over="ignore", invalid="ignore")
def compute_energy(sign: int, between: Any, within_x: Any, within_y: Any) -> Any:
    """Return the energy distance from the averages between two sets and within each."""
    return (sign * between - sign * within_x) + (sign * between - sign * within_y)


def sum_rows(problem: Problem, scheduler: Scheduler) -> Array:
    """Return the sum of each row of the matrix, without guards against NaN or overflow."""
    sums = np.zeros((1, len(problem.x)))
    problem.run_reduction(
        compute_weighted_sums, scheduler, np.ones((1, len(problem.y))), sums, False
    )
    return sums[0]


def sum_rows_by_symmetry(problem: Problem, scheduler: Scheduler) -> Array | None:
    """Return the row sums of a large set against itself, from half of its pairs.

    Return None if that does not apply, or if a sum is undefined or near overflow or underflow.
    """
    if len(problem.y) < _MIN_SYMMETRIC_ROW_COUNT or problem.x is not problem.y:
        return None
    if not problem.is_symmetric or problem.measure.bounds[0] < 0:
        return None
    sums = sum_rows(problem, scheduler)
    return sums if sums.min() > 1e-250 and sums.max() < 1e250 else None


def aggregate_groups(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    aggregation: Aggregation,
    weights: Array | None = None,
) -> Array:
    """Return the aggregates, of shape (rows, groups). Without `groups`, y is one group.

    `weights` needs `groups`, and is positive for their members.
    """
    if groups is None:
        is_extreme = aggregation in (Aggregation.MINIMUM, Aggregation.MAXIMUM)
        if is_extreme and (collapsed := collapse_copies(problem, scheduler, 1)):
            problem = problem.select_pairs(columns=collapsed.kept_rows)
        return finalize_aggregates(
            aggregation, problem.compute_aggregate_states(scheduler, aggregation)
        )
    problem = problem.select_pairs(columns=groups.selection)
    if len(problem.y) == len(groups.labels):  # each set is one row
        return problem.compute_matrix(scheduler)
    states = problem.compute_aggregate_states(
        scheduler, aggregation, groups.offsets, weights=scale_below_one(weights, groups)
    )
    return finalize_aggregates(aggregation, states)


def find_bidirectional_best_values(problem: Problem, scheduler: Scheduler) -> tuple[Array, Array]:
    """Return the best value of each row and of each column of the matrix.

    It runs two searches if an index applies, and otherwise one pass over all pairs.
    """
    aggregation = BEST[problem.measure.kind]
    collapsed = collapse_copies(problem, scheduler, 1)
    row_problem = problem.select_pairs(columns=collapsed.kept_rows) if collapsed else problem
    if (row_best := row_problem.find_best_values_pruned(scheduler, aggregation)) is not None:
        return row_best, aggregate_groups(problem.swap_datasets(), scheduler, None, aggregation)[
            :, 0
        ]
    column_best = np.full(len(problem.y), np.nan)
    return finalize_aggregates(
        aggregation,
        problem.compute_aggregate_states(scheduler, aggregation, column_extremes=column_best),
    )[:, 0], column_best
