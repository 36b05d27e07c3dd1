"""The representative point of a set: its centroid, medoid or median center."""

from typing import Any, NamedTuple

import numpy as np

from proxim._core import finalize_aggregates
from proxim._data.columns import Array, Column, make_object_array
from proxim._data.dataset import Dataset
from proxim._data.groups import Groups, require_members
from proxim._data.row_arguments import read_sample_weight
from proxim._data.sparse import CsrRows
from proxim._data.storages import SparseDataset, replace_storage
from proxim._kernels.interface import Aggregation
from proxim._neighbors.completeness import count_missing_per_row, find_candidates
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import scale_below_one, sum_rows, sum_rows_by_symmetry
from proxim._sets.centroids import (
    compute_means,
    compute_sparse_means,
    require_means,
    select_weighted_members,
)
from proxim._sets.completeness import choose_medoid, choose_most_complete_member, restrict_members
from proxim._sets.members import find_first_minimum, find_min_median
from proxim._sets.rules import CENTER_RULES, CenterRuleName, RuleFamily, get_rule
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.measures._binding import read_rows
from proxim.measures._registry import MeasureLike, as_measure

_AVERAGE = Aggregation.AVERAGE
_HALF = 0.5 - 1e-12  # The margin keeps the rounding of fractional weights from moving a median.
_SUM_TOLERANCE = 1e-9  # exceeds the relative rounding error of a row's sum
_MAX_MATRIX_SIZE = 1 << 21  # the maximum number of proximities in memory at once


class _CenterFields(NamedTuple):
    point: Any
    index: Any


@register_result_format("proxim.Center", point="point", index="index", labels="labels")
class Center(_CenterFields):
    """The result of `center`. `index` is the member's row index, or None for a centroid.

    `point` is an array in the order of the set's columns; for a member of a table with non-numeric
    columns, it is a dict, or a list if the columns have no names. For several sets, each field
    holds one entry per set, as an array if possible and otherwise as a list. The points of several
    sets of sparse rows are sparse, unless the rows are Counters.

    `labels` is an array of each set's label, or None without labels. Tuple unpacking omits it.
    """

    labels: Array | None = None


def _attach_labels(result: Center, labels: Any, groups: Groups | None) -> Center:
    if groups is not None:
        from proxim._data.result_frames import get_set_labels

        set_labels = get_set_labels(labels, groups)
        is_uniform = len(set(map(type, set_labels))) == 1 and np.isscalar(set_labels[0])
        result.labels = np.array(set_labels) if is_uniform else make_object_array(set_labels)
    return result


@reject_foreign_keywords
def center(
    C: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: CenterRuleName,
    labels: Any = None,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Center:
    """Return the representative point of the set C, or of each set defined by `labels`.

    Parameters
    ----------
    how
        "centroid": the mean vector. "medoid": the member with the best mean proximity to the
        others. "median_center": the member with the best median proximity to all members, itself
        included. Ties are broken by the lowest index. With missing="skip", both are chosen
        among the members with the fewest missing values.
    labels
        One hashable label per row of C. Sets come in the order of `point_to_set`, and statistics
        that the measure needs come from all of C. Noise rows are in no set.
    sample_weight
        One non-negative number per row of C. Whole numbers equal repeated rows.

    Examples
    --------
    >>> px.center([[1, 1], [3, 1], [1, 2], [1, 3], [3, 3]], how="medoid")
    Center(point=array([1, 2]), index=2)
    >>> px.center([[0], [9], [2]], how="centroid", labels=["a", "b", "a"]).point.tolist()
    [[1.0], [9.0]]
    """
    rule = get_rule(how, CENTER_RULES)
    with Scheduler(workers, progress) as scheduler:
        measure = as_measure(measure)
        require_members(dataset := read_rows(measure, C, "C"))
        problem = Problem.from_query_and_reference(
            measure, dataset, None, sample_weight=sample_weight
        )
        groups = None if labels is None else Groups.from_labels(dataset, labels)
        weights = read_sample_weight(sample_weight, dataset)
        if rule.family is RuleFamily.MEMBER:
            scheduler.set_total(count_intra_group_pairs(problem, groups))
            if groups is None:
                (index,) = find_central_members(problem, scheduler, None, how, weights)
                return Center(dataset.get_record(index), index)
            # A singleton set has no pairs, so its values need explicit validation.
            problem.check_values(scheduler)
            rows = np.array(
                find_central_members(problem, scheduler, groups, how, weights), np.int64
            )
            return _attach_labels(Center(_stack_records(C, dataset, rows), rows), labels, groups)
        require_means(problem.measure, how)
        scheduler.set_total(len(problem.y))
        means = _compute_centroids(problem, scheduler, groups, weights)
        if isinstance(means, CsrRows) and groups and not dataset.is_counter:
            return _attach_labels(
                Center(means.astype(problem.dtype).to_scipy(C), None), labels, groups
            )
        means = means.to_dense() if isinstance(means, CsrRows) else means
        if dataset.names:
            means = (
                replace_storage(problem.reference, means)
                .align_columns(dataset.names, None, "C")
                .to_numbers()
            )
        points = problem.round_to_dtype(means if groups else means[0])
        return _attach_labels(Center(points, None), labels, groups)


def _stack_records(C: Any, dataset: Dataset, rows: Array) -> Any:
    """Return the `rows` of `dataset`, which was read from `C`, as the field `point`."""
    if isinstance(dataset, SparseDataset) and not dataset.is_counter:
        return dataset.rows[rows].to_scipy(C)
    records = [dataset.get_record(row) for row in rows.tolist()]
    return np.stack(records) if isinstance(records[0], np.ndarray) else records


def _compute_centroids(
    problem: Problem, scheduler: Scheduler, groups: Groups | None, weights: Array | None
) -> Array | CsrRows:
    """Return the mean of each group, including its columns of weight zero."""
    groups = select_weighted_members(problem, groups, weights)
    means = compute_means(problem, scheduler, groups, weights)[0]
    if (ignored := list(problem.measure._ignored_columns)) and isinstance(means, np.ndarray):
        columns = problem.reference.get_columns()
        values = CsrRows.from_columns(
            (_convert_ignored_column(columns[index]) for index in ignored), len(problem.y)
        )
        means[:, ignored] = compute_sparse_means(values, groups, weights, scheduler)[0].to_dense()
    return means


def _convert_ignored_column(column: Column) -> Array:
    """Return a zero-weight `column` as floats, which are NaN unless it holds numbers."""
    if column.values.dtype.kind not in "biuf":
        return np.full(len(column.missing), np.nan)
    return np.where(column.missing, np.nan, column.values.astype(float))


def count_intra_group_pairs(problem: Problem, groups: Groups | None) -> int:
    """Return the number of ordered pairs whose two rows are in the same group."""
    return len(problem.y) ** 2 if groups is None else int(groups.sizes @ groups.sizes)


def find_central_members(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups | None,
    how: str,
    weights: Array | None = None,
) -> list[int]:
    """Return the index of each group's central row. `problem` compares y with itself."""
    check_custom_measure(problem)
    find_center = _find_medoid if how == "medoid" else _find_median_center
    missing_counts, is_candidate = count_missing_per_row(problem, scheduler), None
    if (candidates := find_candidates(problem, scheduler, weights)) is not None:
        is_candidate = np.isin(np.arange(len(problem.y)), candidates)
    if groups is None and missing_counts is None and weights is None:
        if len(problem.y) == 1:
            problem.check_values(scheduler)
            return [0]
        if (index := find_center(problem, scheduler, None, None)) is None:
            raise make_no_center_error(problem.reference.label, how)
        return [index]
    if groups is None:
        problem.check_values(scheduler)
    groups = select_weighted_members(problem, groups, weights)
    center_indices = []
    for group, all_members in enumerate(groups.list_members()):
        members = restrict_members(all_members, is_candidate)
        member_missing_counts = None if missing_counts is None else missing_counts[members]
        member_weights = None if weights is None else weights[members]
        index = (
            find_center(
                problem.select_pairs(members, members),
                scheduler,
                member_missing_counts,
                member_weights,
            )
            if len(members) > 1
            else 0
        )
        if index is None:
            raise make_no_center_error(groups.describe_group(group, problem.reference), how)
        center_indices.append(int(members[index]))
    return center_indices


def make_no_center_error(name: str, how: str) -> ValueError:
    return ValueError(f"{name} has no {how}, as the measure is undefined for all its pairs")


def _find_medoid(
    problem: Problem, scheduler: Scheduler, missing_counts: Array | None, weights: Array | None
) -> int | None:
    is_unweighted = weights is None and missing_counts is None
    if is_unweighted and (sums := sum_rows_by_symmetry(problem, scheduler)) is not None:
        # Equal rows must tie, so the best rows are summed again, all in the same order.
        sign, self_values = problem.measure._sign, problem.compute_paired_values(scheduler)
        scores = sign * (sums - self_values)
        rows = np.flatnonzero(scores <= scores.min() + _SUM_TOLERANCE * sums[scores.argmin()])
        scores = sign * (sum_rows(problem.select_pairs(rows), scheduler) - self_values[rows])
        return int(rows[scores.argmin()])
    scaled_weights = scale_below_one(weights)
    states = problem.compute_aggregate_states(
        scheduler, _AVERAGE, skip_self=True, weights=scaled_weights
    )
    if weights is not None and scaled_weights is not None:
        # A row's other copies count. One copy weighs 1, or the least weight if that is smaller.
        copy_weights = (weights - min(weights.min(), 1)) * (scaled_weights.max() / weights.max())
        self_values = problem.compute_paired_values(scheduler)
        rows = np.flatnonzero((copy_weights > 0) & ~np.isnan(self_values))
        states[rows, 0, 0] += self_values[rows] * copy_weights[rows]
        states[rows, 0, 1] += copy_weights[rows]
    means = finalize_aggregates(_AVERAGE, states)[:, 0]
    return choose_medoid(means, problem.measure._sign, missing_counts)


def _find_median_center(
    problem: Problem, scheduler: Scheduler, missing_counts: Array | None, weights: Array | None
) -> int | None:
    weights = scale_below_one(weights)
    if missing_counts is None:
        return _find_min_median_row(problem, scheduler, weights)
    return choose_most_complete_member(
        missing_counts,
        lambda eligible: _find_min_median_row(problem.select_pairs(eligible), scheduler, weights),
    )


def _find_min_weighted_median(values: Array, weights: Array) -> tuple[int | None, float]:
    """Return the result of `find_min_median` for signed `values`, whose columns have `weights`."""
    order = values.argsort(axis=1)
    sorted_values = np.take_along_axis(values, order, 1)
    cumulative_weights = np.where(np.isnan(sorted_values), 0, weights[order]).cumsum(axis=1)
    ranks = (cumulative_weights < _HALF * cumulative_weights[:, -1:]).sum(axis=1)
    medians = sorted_values[np.arange(len(values)), ranks]
    row = find_first_minimum(medians, 1)
    return row, np.inf if row is None else float(medians[row])


def _find_min_median_row(
    problem: Problem, scheduler: Scheduler, weights: Array | None
) -> int | None:
    """Return the row with the minimum median of sign * value, or None if every pair is undefined.

    A row's median is <= `limit` if at least half of its signed values are. Counting those values
    excludes most rows, so few medians are computed.
    """
    sign, member_count = problem.measure._sign, len(problem.y)

    def compute_min_median(subproblem: Problem) -> tuple[int | None, float]:
        values = np.asarray(subproblem.compute_matrix(scheduler), float)
        if weights is None:
            return find_min_median(values, sign)
        return _find_min_weighted_median(sign * values, weights)

    if member_count * member_count <= _MAX_MATRIX_SIZE // 8:
        return compute_min_median(problem)[0]
    aggregation = Aggregation.COUNT_LESS_EQUAL if sign > 0 else Aggregation.COUNT_GREATER_EQUAL

    def compute_fractions(rows: Array, limit: float) -> Array:
        states = problem.select_pairs(rows).compute_aggregate_states(
            scheduler, aggregation, limit=sign * limit, weights=weights
        )
        return np.fmax(finalize_aggregates(aggregation, states)[:, 0], 0)

    def compute_best_median(rows: Array) -> float:
        return compute_min_median(problem.select_pairs(rows))[1]

    rows = np.arange(len(problem.x))
    median = compute_best_median(
        rows[:: max(member_count // 16, member_count * member_count // _MAX_MATRIX_SIZE, 1)]
    )
    while len(rows := rows[compute_fractions(rows, median) >= _HALF]):
        better_fractions = compute_fractions(rows, np.nextafter(median, -np.inf))
        if better_fractions.max() < _HALF or median == -np.inf:
            return int(rows[0])
        previous_median, median = median, compute_best_median(rows[[better_fractions.argmax()]])
        if not median < previous_median:  # Its two sums of weights were rounded differently.
            return int(rows[0])
    return None
