"""Proximity from points to sets."""

from typing import Any, Literal, overload

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import Groups, require_members
from proxim._data.readers.counts import remove_padding
from proxim._data.row_arguments import read_sample_weight
from proxim._neighbors.completeness import find_candidates
from proxim._pairwise.custom_checks import check_declared_metric
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import aggregate_groups
from proxim._sets.centers import count_intra_group_pairs, find_central_members
from proxim._sets.centroids import Centroids, compute_centroid_proximities, select_weighted_members
from proxim._sets.completeness import restrict_groups
from proxim._sets.rules import POINT_RULES, PointRuleName, RuleFamily, SetRule, get_rule
from proxim._sets.shapes import SHAPES, require_euclidean
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_bool, reject_foreign_keywords
from proxim.measures._registry import MeasureLike


@overload
def point_to_set(
    X: Any,
    C: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: PointRuleName,
    labels: Any = None,
    sample_weight: Any = None,
    as_frame: Literal[False] = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array: ...
@overload
def point_to_set(
    X: Any,
    C: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: PointRuleName,
    labels: Any = None,
    sample_weight: Any = None,
    as_frame: bool,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any: ...
@reject_foreign_keywords
def point_to_set(
    X: Any,
    C: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: PointRuleName,
    labels: Any = None,
    sample_weight: Any = None,
    as_frame: bool = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any:
    """Return the proximity of each row of X to the set C, or to each set defined by `labels`.

    Parameters
    ----------
    how
        "min", "max" or "average", over the members for which the pair is defined. "centroid",
        "medoid" or "median_center": to that center; see `center`. "hyperplane", "hypersphere" or
        "mahalanobis": to the shape fitted to the set, for the Euclidean measure only.
    labels
        One hashable label per row of C.
    sample_weight
        One non-negative number per row of C. Whole numbers equal repeated rows.
    as_frame
        As in `pairwise`. The column names are the labels, or `how` if `labels` is None.

    Returns
    -------
    An array of shape (rows,), or (rows, sets) with the labels in sorted or category order.

    Examples
    --------
    >>> px.point_to_set([[0]], [[1], [3], [8]], how="average", labels=["a", "a", "b"]).tolist()
    [[2.0, 8.0]]
    """
    rule = get_rule(how, POINT_RULES)
    as_frame = check_bool(as_frame, "as_frame")
    if C is None:
        raise TypeError("C must hold rows of values, not be None")
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, C, "XC", sample_weight=sample_weight)
        require_members(problem.reference)
        groups = None if labels is None else Groups.from_labels(problem.reference, labels)
        if (weights := read_sample_weight(sample_weight, problem.reference)) is not None:
            groups = select_weighted_members(problem, groups, weights)
        if groups is not None:
            require_memory(32 * len(problem.x) * len(groups.labels), "the result", "use fewer sets")
        values = problem.round_to_dtype(
            _FUNCTIONS[rule.family](problem, scheduler, groups, rule, weights)
        )
    if not as_frame:
        return values.ravel() if labels is None else values
    from proxim._data.result_frames import get_set_labels, make_frame_from_matrix

    names = [how] if labels is None or groups is None else get_set_labels(labels, groups)
    return make_frame_from_matrix(problem.library, values, problem.queries.index, names)


def _aggregate_members(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    rule: SetRule,
    weights: Array | None,
) -> Array:
    kind = problem.measure.kind
    aggregation = rule.get_aggregation(kind)
    check_declared_metric(problem)
    is_search = rule.uses_nearest_member(kind)
    candidates = find_candidates(problem, scheduler, weights) if is_search else None
    if candidates is None:
        scheduler.set_total(problem.pair_count)
        return aggregate_groups(problem, scheduler, groups, aggregation, weights)
    groups = groups or Groups.from_labels(problem.reference)
    restricted = restrict_groups(groups, candidates, len(problem.y))
    scheduler.set_total(len(problem.x) * len(restricted.order))
    values = np.full((len(problem.x), len(groups.labels)), np.nan)
    if restricted.labels:
        values[:, restricted.labels] = aggregate_groups(problem, scheduler, restricted, aggregation)
    return values


def _count_results(problem: Problem, groups: Groups | None) -> int:
    return len(problem.x) * (1 if groups is None else len(groups.labels))


def _compute_member_values(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    rule: SetRule,
    weights: Array | None,
) -> Array:
    scheduler.set_total(_count_results(problem, groups) + count_intra_group_pairs(problem, groups))
    members = find_central_members(
        problem.restrict_to_reference(), scheduler, groups, rule.name, weights
    )
    return problem.select_pairs(None, members).compute_matrix(scheduler)


def _compute_centroid_values(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    rule: SetRule,
    weights: Array | None,
) -> Array:
    scheduler.set_total(_count_results(problem, groups))
    centroids = Centroids.from_problem(problem, scheduler, groups, rule.name, weights)
    return compute_centroid_proximities(problem, scheduler, centroids)


def _compute_shape_distances(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    rule: SetRule,
    weights: Array | None,
) -> Array:
    require_euclidean(problem.measure, rule.name)
    groups = groups or Groups.from_labels(problem.reference)
    scheduler.set_total(_count_results(problem, groups))
    problem.check_values(scheduler)
    distances = np.empty((len(problem.x), len(groups.labels)))
    queries, reference = remove_padding(problem.queries, problem.reference)
    for group, members in enumerate(groups.list_members()):
        rows = reference.take(members)
        shape = SHAPES[rule.name].fit(
            rows.share_values(groups.describe_group(group, problem.reference), names=rows.names),
            sample_weight=None if weights is None else weights[members],
        )
        distances[:, group] = shape.distance(queries, workers=scheduler.workers)
        scheduler.record_progress(len(problem.x))
    return distances


# Each function returns shape (rows, groups). If `groups` is None, the reference is one group,
# and `weights` is None too.
_FUNCTIONS = {
    RuleFamily.AGGREGATE: _aggregate_members,
    RuleFamily.MEMBER: _compute_member_values,
    RuleFamily.CENTROID: _compute_centroid_values,
    RuleFamily.SHAPE: _compute_shape_distances,
}
