"""The matrix of proximities between the sets defined by `labels`."""

from typing import Any, Literal, overload

import numpy as np

from proxim._core import finalize_aggregates, make_aggregate_states
from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._data.row_arguments import read_sample_weight
from proxim._kernels.interface import Aggregation
from proxim._neighbors.completeness import find_candidates
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import add_weighted_rows, compute_energy, scale_below_one
from proxim._sets.centers import count_intra_group_pairs, find_central_members
from proxim._sets.centroids import (
    Centroids,
    compute_centroid_proximities,
    compute_ward_factors,
    select_weighted_members,
)
from proxim._sets.completeness import restrict_groups
from proxim._sets.hausdorff import (
    check_quantile,
    compute_group_quantiles,
)
from proxim._sets.rules import BEST, SET_RULES, RuleFamily, SetRule, SetRuleName, get_rule
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_bool, reject_foreign_keywords
from proxim.measures._registry import MeasureLike

_MAX_CHUNK_STATES = 1 << 19  # (row, set) aggregates in memory at once
_MIN_CHUNK_ROWS = 48
_TRIANGLE_CHUNK_COUNT = 16  # A chunk of rows of a symmetric matrix skips the earlier sets.
_MIN_TRIANGLE_CHUNK_ROWS = 480
_MERGE_DIRECTIONS = {
    Aggregation.AVERAGE: np.add,
    Aggregation.MINIMUM: np.minimum,
    Aggregation.MAXIMUM: np.maximum,
}


@overload
def between_sets(
    X: Any,
    labels: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: SetRuleName,
    quantile: float | None = None,
    sample_weight: Any = None,
    as_frame: Literal[False] = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array: ...
@overload
def between_sets(
    X: Any,
    labels: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: SetRuleName,
    quantile: float | None = None,
    sample_weight: Any = None,
    as_frame: bool,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any: ...
@reject_foreign_keywords
def between_sets(
    X: Any,
    labels: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: SetRuleName,
    quantile: float | None = None,
    sample_weight: Any = None,
    as_frame: bool = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any:
    """Return the matrix of `set_to_set` values for all pairs of the sets defined by `labels`.

    Sets come in sorted order of the labels, or in the order of their categories.
    The diagonal compares each set with itself, including each row's pair with itself.
    `sample_weight` has one non-negative number per row. Whole numbers equal repeated rows.
    With `as_frame`, as in `pairwise`, the labels name the columns and the rows; a library without
    an index gets a first column "set".

    Examples
    --------
    >>> px.between_sets([[0], [1], [5]], ["a", "a", "b"], how="max").tolist()
    [[1.0, 5.0], [5.0, 0.0]]
    """
    rule = get_rule(how, SET_RULES)
    quantile = check_quantile(quantile, how)
    as_frame = check_bool(as_frame, "as_frame")
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, None, sample_weight=sample_weight)
        groups = Groups.from_required_labels(problem.reference, labels)
        weights = read_sample_weight(sample_weight, problem.reference)
        groups = select_weighted_members(problem, groups, weights)
        require_memory(48 * len(groups.labels) ** 2, "the result", "use fewer sets")
        if rule.family is RuleFamily.NEAREST:
            check_custom_measure(problem)
        values = _compare_groups(problem, scheduler, groups, rule, quantile, weights)
        values = problem.round_to_dtype(values)
    if not as_frame:
        return values
    from proxim._data.result_frames import get_set_labels, make_frame_from_matrix

    names = get_set_labels(labels, groups)
    return make_frame_from_matrix(problem.library, values, names, names, names_rows=True)


def _compare_groups(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups,
    rule: SetRule,
    quantile: float,
    weights: Array | None,
) -> Array:
    """Return the matrix between `groups`. Nearest-member rules give NaN for nearly empty ones."""

    def compare_selection(selected: Groups) -> Array:
        if quantile < 1:
            return compute_group_quantiles(problem, scheduler, selected, quantile, weights)
        return _FUNCTIONS[rule.family](problem, scheduler, selected, rule, weights)

    is_search = rule.uses_nearest_member(problem.measure.kind)
    candidates = find_candidates(problem, scheduler, weights) if is_search else None
    if candidates is None:
        return compare_selection(groups)
    restricted = restrict_groups(groups, candidates, len(problem.y))
    values = np.full((len(groups.labels),) * 2, np.nan)
    if restricted.labels:
        values[np.ix_(restricted.labels, restricted.labels)] = compare_selection(restricted)
    return values


def _compare_members(
    problem: Problem, scheduler: Scheduler, groups: Groups, rule: SetRule, weights: Array | None
) -> Array:
    scheduler.set_total(count_intra_group_pairs(problem, groups))
    members = find_central_members(problem, scheduler, groups, rule.name, weights)
    return problem.select_pairs(members, members).compute_matrix(scheduler)


def _compare_centroids(
    problem: Problem, scheduler: Scheduler, groups: Groups, rule: SetRule, weights: Array | None
) -> Array:
    scheduler.set_total(len(groups.labels) ** 2)
    centroids = Centroids.from_problem(problem, scheduler, groups, rule.name, weights)
    values = compute_centroid_proximities(problem, scheduler, centroids, centroids)
    if rule.name == "ward":
        sizes = groups.sizes
        if weights is not None:
            sizes = np.add.reduceat(weights[groups.order], groups.offsets[:-1])
        with np.errstate(over="ignore"):
            values *= compute_ward_factors(sizes[:, None], sizes)
    return values


def _aggregate_pairs(
    problem: Problem, scheduler: Scheduler, groups: Groups, rule: SetRule, weights: Array | None
) -> Array:
    aggregation = rule.get_aggregation(problem.measure.kind)
    scheduler.set_total(problem.pair_count)
    is_symmetric = problem.is_symmetric
    values = _aggregate_blocks(
        problem, scheduler, groups, aggregation, aggregation, weights, is_symmetric
    )
    return np.where(np.tri(len(values), dtype=bool), values.T, values) if is_symmetric else values


def _compute_energy(
    problem: Problem, scheduler: Scheduler, groups: Groups, rule: SetRule, weights: Array | None
) -> Array:
    averages = _aggregate_pairs(problem, scheduler, groups, SET_RULES["average"], weights)
    within = averages.diagonal()
    return compute_energy(problem.measure._sign, averages, within[:, None], within)


def _aggregate_nearest_values(
    problem: Problem, scheduler: Scheduler, groups: Groups, rule: SetRule, weights: Array | None
) -> Array:
    inner, outer = BEST[problem.measure.kind], rule.get_aggregation(problem.measure.kind)
    scheduler.set_total(problem.pair_count * (1 if problem.is_symmetric else 2))
    forward = backward = _aggregate_blocks(problem, scheduler, groups, inner, outer, weights)
    if not problem.is_symmetric:
        backward = _aggregate_blocks(
            problem.swap_datasets(), scheduler, groups, inner, outer, weights
        )
    with np.errstate(over="ignore", invalid="ignore"):
        return _MERGE_DIRECTIONS[outer](forward, backward.T)


def _aggregate_blocks(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups,
    inner: Aggregation,
    outer: Aggregation,
    weights: Array | None,
    is_triangle: bool = False,
) -> Array:
    """Aggregate each row's values over each group by `inner`, then each group's rows by `outer`.

    With `is_triangle`, the entries below the diagonal are arbitrary.
    """
    group_count, weights = len(groups.labels), scale_below_one(weights, groups)
    totals = make_aggregate_states(group_count, group_count, outer)
    chunk_size = max(_MAX_CHUNK_STATES // group_count, _MIN_CHUNK_ROWS)
    if is_triangle:
        triangle_chunk_size = len(groups.order) // _TRIANGLE_CHUNK_COUNT
        chunk_size = min(chunk_size, max(triangle_chunk_size, _MIN_TRIANGLE_CHUNK_ROWS))
    for start in range(0, len(groups.order), chunk_size):
        first_group = int(groups.offsets.searchsorted(start, "right")) - 1 if is_triangle else 0
        offset = groups.offsets[first_group]
        chunk = problem.select_pairs(
            groups.order[start : start + chunk_size],
            groups.order[offset:] if offset else groups.selection,
        )
        states = make_aggregate_states(len(chunk.x), group_count, inner)
        states[:, first_group:] = chunk.compute_aggregate_states(
            scheduler,
            inner,
            groups.offsets[first_group:] - offset,
            weights=None if weights is None else weights[offset:],
        )
        add_weighted_rows(inner, states, start, groups.offsets, outer, totals, weights)
    return finalize_aggregates(outer, totals)


_FUNCTIONS = {
    RuleFamily.AGGREGATE: _aggregate_pairs,
    RuleFamily.MEMBER: _compare_members,
    RuleFamily.CENTROID: _compare_centroids,
    RuleFamily.NEAREST: _aggregate_nearest_values,
    RuleFamily.ENERGY: _compute_energy,
}
