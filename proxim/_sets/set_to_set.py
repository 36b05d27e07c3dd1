"""The proximity of two sets of rows."""

from typing import Any

import numpy as np

from proxim._core import (
    aggregate_values,
    finalize_aggregates,
    make_aggregate_states,
    should_transpose_sets,
)
from proxim._data.columns import Array
from proxim._data.groups import require_members
from proxim._data.row_arguments import read_sample_weight
from proxim._kernels.interface import Aggregation
from proxim._neighbors.completeness import find_candidates
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import (
    add_weighted_rows,
    aggregate_groups,
    compute_energy,
    find_bidirectional_best_values,
    scale_below_one,
)
from proxim._sets.centers import find_central_members
from proxim._sets.centroids import Centroids, compute_centroid_proximities, compute_ward_factors
from proxim._sets.hausdorff import (
    check_quantile,
    compute_hausdorff,
    compute_pair_quantile,
    is_sampling_faster,
)
from proxim._sets.rules import SET_RULES, RuleFamily, SetRule, SetRuleName, get_rule
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import (
    Integer,
    is_sequence,
    reject_foreign_keywords,
)
from proxim.measures._registry import MeasureLike

_AVERAGE = Aggregation.AVERAGE

WeightPair = tuple[Array | None, Array | None]  # the sample weights of x and of y


@reject_foreign_keywords
def set_to_set(
    A: Any,
    B: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: SetRuleName,
    quantile: float | None = None,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> float:
    """Return the proximity of the sets A and B. A measure that needs statistics must be fitted.

    Parameters
    ----------
    how
        "min", "max" or "average", over all defined cross pairs. "centroid", "medoid" or
        "median_center": between the centers. "ward": the centroids' distance times
        sqrt(2 nA nB / (nA + nB)). "hausdorff": the largest distance from any row to its nearest
        row in the other set. "chamfer": the sum of the two sets' means of those distances.
        For a similarity, "hausdorff" takes the minimum instead of the maximum. "energy": twice the
        "average" of A with B, minus those of A with A and of B with B. For a similarity it is
        negated, which gives the squared maximum mean discrepancy.
    quantile
        For "hausdorff": take this quantile of each set's nearest distances instead of the largest,
        interpolated as by NumPy's default. A value of 0.95 is robust to a few outliers.
        For a similarity, the quantile is counted from the largest value.
    sample_weight
        A pair, for A and for B, each None or one non-negative number per row. Whole numbers equal
        repeated rows.

    Examples
    --------
    >>> px.set_to_set([[0], [1]], [[3], [7]], how="hausdorff")
    6.0
    """
    rule = get_rule(how, SET_RULES)
    quantile = check_quantile(quantile, how)
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_two_sets(measure, A, B, "AB")
        require_members(problem.queries)
        require_members(problem.reference)
        weights = _read_weight_pair(sample_weight, problem)
        if rule.family is RuleFamily.NEAREST:
            check_custom_measure(problem)
        is_search = rule.uses_nearest_member(problem.measure.kind)
        has_centers = rule.family in (RuleFamily.CENTROID, RuleFamily.MEMBER)
        if is_search or (sample_weight is not None and not has_centers):
            rows, x_weights = _select_members(
                problem.restrict_to_queries(), scheduler, weights[0], is_search
            )
            columns, y_weights = _select_members(problem, scheduler, weights[1], is_search)
            problem, weights = problem.select_pairs(rows, columns), (x_weights, y_weights)
        if quantile < 1:
            return problem.round_to_dtype(
                compute_pair_quantile(problem, scheduler, quantile, weights)
            )
        return problem.round_to_dtype(_FUNCTIONS[rule.family](problem, scheduler, rule, weights))


def _read_weight_pair(sample_weight: Any, problem: Problem) -> WeightPair:
    if sample_weight is None:
        return None, None
    is_pair = isinstance(sample_weight, tuple | list) and len(sample_weight) == 2
    if not is_pair or not all(part is None or is_sequence(part) for part in sample_weight):
        raise TypeError(
            "sample_weight must be a pair, (weights of A, weights of B), in which either may be "
            f"None, not {sample_weight!r:.60}"
        )
    x_weights, y_weights = sample_weight
    return read_sample_weight(x_weights, problem.queries), read_sample_weight(
        y_weights, problem.reference
    )


def _select_members(
    problem: Problem, scheduler: Scheduler, weights: Array | None, is_search: bool
) -> tuple[Array | None, Array | None]:
    """Return the indices of the rows of y that count, or None for all, and their weights."""
    rows = find_candidates(problem, scheduler, weights) if is_search else None
    if weights is None:
        return rows, None
    rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
    return rows, weights[rows]


def _compare_members(
    problem: Problem, scheduler: Scheduler, rule: SetRule, weights: WeightPair
) -> float:
    scheduler.set_total(len(problem.x) ** 2 + len(problem.y) ** 2)
    x_set, y_set = problem.restrict_to_queries(), problem.restrict_to_reference()
    y_center = find_central_members(y_set, scheduler, None, rule.name, weights[1])
    x_center = find_central_members(x_set, scheduler, None, rule.name, weights[0])
    return problem.select_pairs(x_center, y_center).compute_matrix(scheduler).item()


def _compare_centroids(
    problem: Problem, scheduler: Scheduler, rule: SetRule, weights: WeightPair
) -> float:
    scheduler.set_total(1)
    x_set, (x_weights, y_weights) = problem.restrict_to_queries(), weights
    y_centroid = Centroids.from_problem(problem, scheduler, None, rule.name, y_weights)
    x_centroid = Centroids.from_problem(x_set, scheduler, None, rule.name, x_weights)
    value = compute_centroid_proximities(problem, scheduler, y_centroid, x_centroid).item()
    if rule.name != "ward":
        return value
    x_size = len(problem.x) if x_weights is None else x_weights.sum()
    y_size = len(problem.y) if y_weights is None else y_weights.sum()
    return value * float(compute_ward_factors(x_size, y_size))


def _orient_sets(problem: Problem, weights: WeightPair) -> tuple[Problem, WeightPair]:
    """Return `problem` and `weights`, transposed if that improves SIMD lane utilization."""
    if should_transpose_sets(len(problem.x), len(problem.y)) and problem.is_symmetric:
        return problem.swap_datasets(), (weights[1], weights[0])
    return problem, weights


def _average_pairs(problem: Problem, scheduler: Scheduler, weights: WeightPair) -> float:
    problem, (x_weights, y_weights) = _orient_sets(problem, weights)
    states = problem.compute_aggregate_states(
        scheduler, _AVERAGE, weights=scale_below_one(y_weights)
    )
    total = make_aggregate_states(1, 1, _AVERAGE)
    add_weighted_rows(_AVERAGE, states, 0, None, _AVERAGE, total, scale_below_one(x_weights))
    return finalize_aggregates(_AVERAGE, total).item()


def _aggregate_pairs(
    problem: Problem, scheduler: Scheduler, rule: SetRule, weights: WeightPair
) -> float:
    scheduler.set_total(problem.pair_count)
    if (aggregation := rule.get_aggregation(problem.measure.kind)) == _AVERAGE:
        return _average_pairs(problem, scheduler, weights)
    row_extremes = aggregate_groups(_orient_sets(problem, weights)[0], scheduler, None, aggregation)
    return aggregate_values(aggregation, row_extremes[:, 0])


def _compute_energy(
    problem: Problem, scheduler: Scheduler, rule: SetRule, weights: WeightPair
) -> float:
    scheduler.set_total(problem.pair_count + len(problem.x) ** 2 + len(problem.y) ** 2)
    between = _average_pairs(problem, scheduler, weights)
    within_x = _average_pairs(problem.restrict_to_queries(), scheduler, (weights[0], weights[0]))
    within_y = _average_pairs(problem.restrict_to_reference(), scheduler, (weights[1], weights[1]))
    return compute_energy(problem.measure._sign, between, within_x, within_y)


@np.errstate(over="ignore", invalid="ignore")
def _average_defined_values(values: Array, weights: Array | None) -> float:
    if weights is None or not (is_defined := values == values).any():
        return aggregate_values(_AVERAGE, values)
    weights = weights[is_defined]
    return float((values[is_defined] * (weights / weights.sum())).sum())


def _aggregate_nearest_values(
    problem: Problem, scheduler: Scheduler, rule: SetRule, weights: WeightPair
) -> float:
    problem, weights = _orient_sets(problem, weights)
    aggregation = rule.get_aggregation(problem.measure.kind)
    if aggregation != _AVERAGE and is_sampling_faster(problem):
        return compute_hausdorff(problem, scheduler)
    scheduler.set_total(problem.pair_count)
    forward, backward = find_bidirectional_best_values(problem, scheduler)
    if aggregation == _AVERAGE:
        return _average_defined_values(forward, weights[0]) + _average_defined_values(
            backward, weights[1]
        )
    return aggregate_values(aggregation, np.concatenate([forward, backward]))


_FUNCTIONS = {
    RuleFamily.AGGREGATE: _aggregate_pairs,
    RuleFamily.MEMBER: _compare_members,
    RuleFamily.CENTROID: _compare_centroids,
    RuleFamily.NEAREST: _aggregate_nearest_values,
    RuleFamily.ENERGY: _compute_energy,
}
