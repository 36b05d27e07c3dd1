"""The Davies-Bouldin and Calinski-Harabasz indices, from centroids or from medoids."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._pairwise.problem import Problem
from proxim._sets.centers import find_central_members
from proxim._sets.centroids import Centroids, compute_centroid_proximities
from proxim._utils.scheduler import Scheduler

_VALUES_PER_CHUNK = 1 << 17


class _CenterValues(NamedTuple):
    """The values of the measure that involve the clusters' centers."""

    of_members: list[Array]  # per cluster, from its rows to its center
    to_overall_center: Array  # per cluster, from its center to that of all clustered rows
    compute_rows: Callable[[slice], Array]  # rows of the matrix between the centers


def compute_center_scores(
    problem: Problem, scheduler: Scheduler, groups: Groups, offset: float
) -> tuple[float, float, str]:
    """Return both scores, and the kind of center. A distance is `offset` plus the signed value."""
    all_rows = Groups([None], np.sort(groups.order), np.array([0, len(groups.order)]))
    sign = problem.measure._sign
    if problem.measure._has_means:
        values = _compare_with_centroids(problem, scheduler, groups, all_rows)
        scores = _compute_scores(values, groups.sizes, sign, offset)
        if not np.isnan(scores).any():  # A mean may be undefined, as a zero vector under Cosine is.
            return *scores, "centroid"
    values = _compare_with_medoids(problem, scheduler, groups, all_rows)
    return *_compute_scores(values, groups.sizes, sign, offset), "medoid"


def _compare_with_centroids(
    problem: Problem, scheduler: Scheduler, groups: Groups, all_rows: Groups
) -> _CenterValues:
    centroids = Centroids.from_problem(problem, scheduler, groups, "centroid")
    overall = Centroids.from_problem(problem, scheduler, all_rows, "centroid")

    return _CenterValues(
        [
            compute_centroid_proximities(
                problem.select_pairs(members), scheduler, centroids.take(slice(group, group + 1))
            )[:, 0]
            for group, members in enumerate(groups.list_members())
        ],
        compute_centroid_proximities(problem, scheduler, overall, centroids)[:, 0],
        lambda span: (
            compute_centroid_proximities(problem, scheduler, centroids.take(span), centroids).T
        ),
    )


def _compare_with_medoids(
    problem: Problem, scheduler: Scheduler, groups: Groups, all_rows: Groups
) -> _CenterValues:
    medoids = find_central_members(problem, scheduler, groups, "medoid")
    overall = find_central_members(problem, scheduler, all_rows, "medoid")
    return _CenterValues(
        [
            problem.select_pairs([medoid], members).compute_matrix(scheduler)[0]
            for medoid, members in zip(medoids, groups.list_members(), strict=True)
        ],
        problem.select_pairs(overall, medoids).compute_matrix(scheduler)[0],
        lambda span: problem.select_pairs(medoids[span], medoids).compute_matrix(scheduler),
    )


@np.errstate(all="ignore")
def _compute_scores(
    values: _CenterValues, sizes: Array, sign: int, offset: float
) -> tuple[float, float]:
    """Return Davies-Bouldin and Calinski-Harabasz, or NaN if any of `values` is undefined."""

    def convert_to_distances(proximities: Array) -> Array:
        return offset + sign * proximities.astype(float)

    member_distances = convert_to_distances(np.concatenate(values.of_members))
    center_distances = convert_to_distances(values.to_overall_center)
    if np.isnan(member_distances).any() or np.isnan(center_distances).any():
        return np.nan, np.nan
    row_count, cluster_count = len(member_distances), len(sizes)
    scatters = np.add.reduceat(member_distances / np.repeat(sizes, sizes), sizes.cumsum() - sizes)
    worst_ratios = np.empty(cluster_count)
    chunk_size = max(1, _VALUES_PER_CHUNK // cluster_count)
    for start in range(0, cluster_count, chunk_size):
        span = slice(start, start + chunk_size)
        distances = convert_to_distances(values.compute_rows(span))
        if np.isnan(distances).any():
            return np.nan, np.nan
        ratios = np.fmin((scatters[span, None] + scatters) / distances, np.inf)  # 0 / 0 is worst
        np.fill_diagonal(ratios[:, start:], 0)
        worst_ratios[span] = ratios.max(axis=1)
    # `hypot` sums squares without overflow or underflow.
    between_norm = np.hypot.reduce(center_distances * np.sqrt(sizes / (cluster_count - 1)))
    within_norm = np.hypot.reduce(member_distances / np.sqrt(row_count - cluster_count))
    return float(worst_ratios.mean()), float(np.fmax((between_norm / within_norm) ** 2, 0))
