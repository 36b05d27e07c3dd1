"""The directed Hausdorff distance by early termination, and its quantile form."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxim._core import finalize_aggregates
from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._data.row_arguments import to_copy_counts
from proxim._kernels.interface import Trait
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import aggregate_groups, find_bidirectional_best_values
from proxim._sets.rules import BEST
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import check_real

_INITIAL_SAMPLE_SIZE = 24
_SAMPLE_GROWTH_FACTOR = 4
_MIN_DECISIVE_SAMPLE_SIZE = 384  # If a sample of this size is useless, no larger one is tried.
_MIN_COLUMNS_PER_SAMPLE = 2
MIN_SAMPLED_SIZE = 1536  # the geometric mean of the set sizes, above which samples are used
_EXACT_SEARCH_COUNT = 8
_TRIAL_ROW_COUNT = 500
_MAX_USEFUL_FRACTION = 0.8  # A sample that leaves more of the rows costs more than it saves.
_MAX_UNSEARCHED_FRACTION = 0.25  # With more rows left, the running maximum is probably too low.
# A k-d tree prunes well on any data with this many features. Its costs are in pairs of a scan.
_MAX_TREE_FEATURE_COUNT = 4
_TREE_COST_PER_QUERY, _TREE_COST_PER_ROW = 300, 64


class HausdorffResult(NamedTuple):
    value: float  # NaN if no pair is defined
    row: int  # the lowest row index with `value`, or -1 if `value` is `initial_value`


def is_sampling_faster(problem: Problem) -> bool:
    """Return whether `compute_hausdorff` is faster than finding each row's best value."""
    return (
        min(len(problem.x), len(problem.y)) > _MIN_COLUMNS_PER_SAMPLE * _INITIAL_SAMPLE_SIZE
        and problem.pair_count > MIN_SAMPLED_SIZE**2
    )


def compute_hausdorff(problem: Problem, scheduler: Scheduler) -> float:
    """Return the directed value, x to y or y to x, with the larger sign * value."""
    scheduler.set_total(2 * problem.pair_count)
    # The larger set usually has the worst row, whose value then excludes most rows of the other.
    oriented = problem.swap_datasets() if len(problem.x) < len(problem.y) else problem
    try:  # Each row is a query in one direction, which validates it.
        directed_value = _search_worst_row(oriented, scheduler, math.nan).value
        return _search_worst_row(oriented.swap_datasets(), scheduler, directed_value).value
    except ValueError as error:
        search_error = error
    problem.check_values(scheduler)  # It reports the first bad value, not the first one sampled.
    raise search_error


def compute_directed_hausdorff(problem: Problem, scheduler: Scheduler) -> HausdorffResult:
    problem.check_values(scheduler)
    return _search_worst_row(problem, scheduler, math.nan)


def _get_max_sample_size(problem: Problem, row_count: int) -> float:
    """Return the sample size at which an exact search for `row_count` rows is about as fast."""
    max_size = len(problem.y) / _MIN_COLUMNS_PER_SAMPLE
    traits = problem.y.compiled_measure.kernel_spec.traits
    has_tree = traits & (Trait.RANKS_BY_DISTANCE | Trait.RANKS_BY_DIFFERENCES)
    if not has_tree or problem.y.feature_count > _MAX_TREE_FEATURE_COUNT:
        return max_size
    return min(max_size, _TREE_COST_PER_QUERY + _TREE_COST_PER_ROW * len(problem.y) / row_count)


def _search_worst_row(
    problem: Problem, scheduler: Scheduler, initial_value: float
) -> HausdorffResult:
    """Return the maximum, by sign * value, of the directed Hausdorff value and `initial_value`.

    A row with any signed value below the running maximum cannot change the result. Rows are first
    compared with increasingly large samples of y, and only the remaining rows with all of y.
    """
    sign, column_count, aggregation = (
        problem.measure._sign,
        len(problem.y),
        BEST[problem.measure.kind],
    )
    worst = HausdorffResult(sign * initial_value, -1)  # the running maximum of sign * value

    def find_best_values(rows: Array, columns: Array | None = None) -> Array:
        """Return each row's minimum sign * value. It is exact unless below `worst.value`."""
        stop_value = sign * math.nextafter(worst.value, -math.inf)
        states = problem.select_pairs(rows, columns).compute_aggregate_states(
            scheduler, aggregation, limit=stop_value
        )
        return sign * finalize_aggregates(aggregation, states)[:, 0]

    def get_candidate_mask(rows: Array, values: Array) -> Array:
        return ~((values < worst.value) | ((values == worst.value) & (rows >= worst.row)))

    def find_worst_row(rows: Array) -> HausdorffResult:
        values = find_best_values(rows)
        candidates = np.flatnonzero(get_candidate_mask(rows, values) & (values == values))
        if not len(candidates):
            return worst
        worst_index = candidates[values[candidates].argmax()]
        return HausdorffResult(float(values[worst_index]), int(rows[worst_index]))

    def filter_rows(rows: Array, sample_size: int) -> Array:
        nonlocal worst
        # The centers of equal intervals, which differ from those of the preceding sample
        columns = (2 * np.arange(sample_size) + 1) * column_count // (2 * sample_size)
        upper_bounds = find_best_values(rows, columns)
        candidates = np.flatnonzero(get_candidate_mask(rows, upper_bounds))
        is_search_cheap = _EXACT_SEARCH_COUNT * column_count < len(candidates) * sample_size
        needs_search = len(candidates) > _MAX_UNSEARCHED_FRACTION * len(rows)
        rows, upper_bounds = rows[candidates], upper_bounds[candidates]
        if len(rows) <= _EXACT_SEARCH_COUNT or not (is_search_cheap or needs_search):
            return rows
        farthest = np.argpartition(upper_bounds, -_EXACT_SEARCH_COUNT)[-_EXACT_SEARCH_COUNT:]
        worst = find_worst_row(rows[np.sort(farthest)])
        return rows[get_candidate_mask(rows, upper_bounds)]

    rows, sample_size = np.arange(len(problem.x)), _INITIAL_SAMPLE_SIZE
    is_useful = False
    while len(rows) > _EXACT_SEARCH_COUNT and sample_size < _get_max_sample_size(
        problem, len(rows)
    ):
        needs_trial = not is_useful or sample_size > _MIN_DECISIVE_SAMPLE_SIZE
        trial = rows[:: max(1, len(rows) // _TRIAL_ROW_COUNT)] if needs_trial else rows
        remaining = filter_rows(trial, sample_size)
        is_useful = len(remaining) <= _MAX_USEFUL_FRACTION * len(trial)
        if len(trial) == len(rows):
            rows = remaining
        elif is_useful:
            rows = filter_rows(rows, sample_size)
        if not is_useful and sample_size >= _MIN_DECISIVE_SAMPLE_SIZE:
            break
        sample_size *= _SAMPLE_GROWTH_FACTOR
    value, row = find_worst_row(rows) if len(rows) else worst
    return HausdorffResult(sign * value, row)


def check_quantile(quantile: Any, how: str) -> float:
    """Return `quantile` as a float in [0, 1], or 1 if it is None."""
    if quantile is None:
        return 1
    if how != "hausdorff":
        raise ValueError(f"quantile has no meaning with how={how!r}, only with 'hausdorff'")
    if not 0 <= check_real(quantile, "quantile") <= 1:
        raise ValueError(f"quantile must be between 0 and 1, such as 0.95, not {quantile}")
    return float(quantile)


def _compute_quantiles(values: Array, quantile: float, weights: Array | None) -> Array:
    """Return each column's `quantile`, ignoring NaN. np.nanquantile fails on infinity."""
    values, columns = np.asarray(values, float), np.arange(values.shape[1])
    if weights is None:
        ordered = np.sort(values, axis=0)
        rank = quantile * np.maximum((ordered == ordered).sum(axis=0) - 1, 0)
        high_rows, fractions = np.ceil(rank).astype(int), rank % 1
    else:
        order = values.argsort(axis=0)
        ordered = values[order, columns]
        # The copies of a row have the ranks from the preceding last rank plus 1 to its last rank.
        last_ranks = (to_copy_counts(weights)[order] * (ordered == ordered)).cumsum(axis=0) - 1
        rank = quantile * last_ranks[-1]
        high_rows = (last_ranks[:-1] < rank).sum(axis=0)
        fractions = rank - last_ranks[high_rows - 1, columns]
        fractions[(high_rows == 0) | (fractions >= 1)] = 0
    low, high = ordered[high_rows - (fractions > 0), columns], ordered[high_rows, columns]
    with np.errstate(invalid="ignore"):
        return np.where(low == high, low, low * (1 - fractions) + high * fractions)


def compute_pair_quantile(
    problem: Problem,
    scheduler: Scheduler,
    quantile: float,
    weights: tuple[Array | None, Array | None],
) -> float:
    """Return the directed quantile, x to y or y to x, with the larger sign * value.

    `weights` holds the positive weights, or None, of x and of y.
    """
    sign = problem.measure._sign
    scheduler.set_total(problem.pair_count)
    quantiles = (
        _compute_quantiles(sign * best[:, None], quantile, set_weights)
        for best, set_weights in zip(
            find_bidirectional_best_values(problem, scheduler), weights, strict=True
        )
    )
    return sign * np.maximum(*quantiles).item()


def compute_group_quantiles(
    problem: Problem, scheduler: Scheduler, groups: Groups, quantile: float, weights: Array | None
) -> Array:
    sign, aggregation = problem.measure._sign, BEST[problem.measure.kind]

    def compute_directed_quantiles(problem: Problem) -> Array:
        quantiles = []
        for rows in groups.list_members():
            best = aggregate_groups(problem.select_pairs(rows), scheduler, groups, aggregation)
            row_weights = None if weights is None else weights[rows]
            quantiles.append(_compute_quantiles(sign * best, quantile, row_weights))
        return np.array(quantiles)

    scheduler.set_total(problem.pair_count * (1 if problem.is_symmetric else 2))
    forward = compute_directed_quantiles(problem)
    backward = (
        forward if problem.is_symmetric else compute_directed_quantiles(problem.swap_datasets())
    )
    return sign * np.maximum(forward, backward.T)
