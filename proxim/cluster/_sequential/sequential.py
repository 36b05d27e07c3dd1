"""Single-pass clustering: Hartigan's leader algorithm, and BSAS for the other rules."""

from typing import Any, Literal, get_args

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.completeness import count_missing_per_row
from proxim._neighbors.search import round_threshold
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import get_sum_scale
from proxim._sets.shapes import SHAPES
from proxim._utils.allocation import allocate_array
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer, check_option, reject_foreign_keywords
from proxim.cluster._centers.centroids import SequentialCentroids
from proxim.cluster._centers.means import make_centroid_means, require_defined_means
from proxim.cluster._chunks import apply_sign, iterate_small_row_chunks
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._sequential.assignment import (
    AssignmentRule,
    SequentialClusterer,
    assign_chunk_to_leaders,
)
from proxim.cluster._undefined_pairs import make_undefined_pair_error
from proxim.measures._registry import MeasureLike

SequentialRuleName = Literal[
    "leader", "min", "max", "average", "centroid", "medoid", "median_center"
]

_VALUES_PER_CHUNK = 1 << 19
_VALUES_PER_INTERRUPT_CHECK = 1 << 17
_INITIAL_CHUNK_SIZE, _MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE = 128, 48, 1024  # in rows


@reject_foreign_keywords
def sequential(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    threshold: float,
    how: SequentialRuleName = "leader",
    max_clusters: Integer | None = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return labels from one pass, in which each row joins its nearest cluster or starts a new one.

    The result depends on the order of the rows. Ties are broken by the lowest cluster label.

    Parameters
    ----------
    threshold
        A row starts a cluster if its dissimilarity to the nearest cluster is strictly above this
        value, or its similarity is strictly below it.
    how
        The proximity of a row to a cluster. "leader": the proximity to the cluster's first row. Or
        a rule of `point_to_set`: "min", "max", "average", "centroid", "medoid" or "median_center".
    max_clusters
        The maximum cluster count. After it is reached, every row joins its nearest cluster.

    Examples
    --------
    >>> px.cluster.sequential([[0], [2], [4], [5]], threshold=2).tolist()
    [0, 0, 1, 1]
    """
    if isinstance(how, str) and how in SHAPES:
        raise ValueError(
            f"how={how!r} cannot be fitted to a new cluster of one row; use another rule, "
            "and then refine or point_to_set"
        )
    check_option(how, "how", get_args(SequentialRuleName))
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "sequential")
        problem = subset.problem
        signed_threshold = problem.measure._sign * round_threshold(problem, threshold)
        cluster_limit = len(problem.x)
        if max_clusters is not None:
            cluster_limit = min(cluster_limit, check_integer(max_clusters, "max_clusters", 1))
        scheduler.set_total(problem.pair_count // 2)
        if how == "leader":
            labels = compute_leader_labels(problem, scheduler, signed_threshold, cluster_limit)
        elif how == "centroid":
            labels = _compute_centroid_labels(problem, scheduler, signed_threshold, cluster_limit)
        else:
            labels = _compute_member_rule_labels(
                problem, scheduler, signed_threshold, cluster_limit, how
            )
        return subset.extend_labels(labels)


def compute_leader_labels(
    problem: Problem, scheduler: Scheduler, signed_threshold: float, max_clusters: int
) -> Array:
    """Return the labels of the leader algorithm.

    Each chunk of rows is compared with the existing leaders, and then with those of its own rows
    that are beyond `signed_threshold` from all of them and so may become leaders.
    """
    row_count, silent_scheduler = len(problem.x), Scheduler(scheduler.workers)
    labels, leaders = np.zeros(row_count, np.int64), np.empty(0, np.int64)
    start = 0
    chunk_size = 1 if problem.x.is_per_pair else _INITIAL_CHUNK_SIZE

    def compute_values(x_rows: Array, y_rows: Array) -> Array:
        return apply_sign(
            problem, problem.select_pairs(x_rows, y_rows).compute_matrix(silent_scheduler)
        )

    while start < row_count:
        stop = min(row_count, start + chunk_size)
        chunk, best_values = np.arange(start, stop), np.full(stop - start, np.inf)
        if start:
            leader_values = compute_values(chunk, leaders)
            nearest_leaders = leader_values.argmin(axis=1)  # argmin selects a NaN if there is one
            labels[start:stop] = nearest_leaders
            best_values[:] = leader_values[chunk - start, nearest_leaders]
            if np.isnan(best_values).any():
                row = np.isnan(best_values).argmax()
                raise make_undefined_pair_error(
                    problem, leaders[nearest_leaders[row]], start + int(row)
                )
        candidates = chunk[best_values > signed_threshold] if start else chunk.copy()
        if len(candidates) and len(leaders) < max_clusters:
            candidate_values = compute_values(candidates, chunk).astype(np.float64, copy=False)
            new_leaders, undefined_pair = assign_chunk_to_leaders(
                candidate_values,
                candidates,
                len(leaders),
                start,
                signed_threshold,
                max_clusters,
                labels[start:stop],
                best_values,
            )
            if undefined_pair:
                raise make_undefined_pair_error(problem, *undefined_pair)
            leaders = np.concatenate([leaders, new_leaders])
        scheduler.record_progress((stop * stop - start * start) // 2)
        start = stop
        size_limit = max(_MIN_CHUNK_SIZE, _VALUES_PER_CHUNK // len(leaders))
        chunk_size = min(2 * chunk_size, _MAX_CHUNK_SIZE, size_limit)
    return labels


def _compute_centroid_labels(
    problem: Problem, scheduler: Scheduler, signed_threshold: float, max_clusters: int
) -> Array:
    """Return the labels of BSAS with each cluster represented by its mean."""
    labels = np.empty(len(problem.x), np.int64)
    clusterer = SequentialCentroids(make_centroid_means(problem, scheduler)[1], scheduler)
    clusterer.assign_labels(labels, signed_threshold, max_clusters, problem.x.is_f32)
    require_defined_means(problem, clusterer)
    return labels


def _compute_member_rule_labels(
    problem: Problem, scheduler: Scheduler, signed_threshold: float, max_clusters: int, how: str
) -> Array:
    """Return the labels of BSAS under a rule `how` that compares a row with cluster members."""
    row_count, median_heaps = len(problem.x), None
    if how == "median_center":
        median_heaps = allocate_array(
            (row_count, row_count), float, f"how={how!r} on {row_count:,} rows", "use 'medoid'"
        )
    nearest_how, farthest_how = ("min", "max")[:: problem.measure._sign]
    rule = {
        nearest_how: AssignmentRule.NEAREST_MEMBER,
        farthest_how: AssignmentRule.FARTHEST_MEMBER,
        "average": AssignmentRule.MEAN,
        "medoid": AssignmentRule.MEDOID,
        "median_center": AssignmentRule.MEDIAN_CENTER,
    }[how]
    has_centers = how in ("medoid", "median_center")
    missing_counts = count_missing_per_row(problem, scheduler) if has_centers else None
    labels = np.empty(row_count, np.int64)
    clusterer = SequentialClusterer(
        labels,
        rule,
        signed_threshold,
        max_clusters,
        get_sum_scale(row_count),
        problem.x.is_f32,
        median_heaps,
        np.zeros(row_count, np.int64) if missing_counts is None else missing_counts,
    )
    for start, chunk in iterate_small_row_chunks(problem, scheduler, _VALUES_PER_INTERRUPT_CHECK):
        clusterer.add_rows(chunk, start)
    return labels
