"""The number of clusters of the leader algorithm as a function of its threshold."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster._chunks import iterate_row_chunks
from proxim.cluster._discover.discover import find_hierarchy
from proxim.cluster._discover.distances import compute_finite_self_values, unwrap_similarity
from proxim.cluster._discover.hierarchy import cut_tree
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._sequential.sequential import compute_leader_labels
from proxim.measures._conversions import Converted
from proxim.measures._registry import MeasureLike

_STEP_RATIO = 2 ** (1 / 10)
_MAX_STEP_COUNT = 200
_ARRAY_OVERHEAD_BYTES = 128
_STEPS_FOR_DUPLICATES = 3  # below the minimum distance, where only equal rows share a cluster


@register_result_format(
    "proxim.cluster.Sweep",
    n_clusters="n_clusters",
    threshold="threshold",
    plateau="plateau",
    labels="labels",
    thresholds="thresholds",
    counts="counts",
    agreement="agreement",
    origin="origin",
)
@dataclass(frozen=True, eq=False)
class Sweep:
    """The result of `sweep`.

    Attributes
    ----------
    n_clusters, labels
        The cluster count and the labels from `discover`.
    threshold
        The threshold at which the labels of `sequential` best match `labels`.
    thresholds, counts
        The curve: the most frequent count at each threshold, from strict to permissive.
    agreement
        At each threshold, the mean adjusted Rand index between the labels of different row orders.
    plateau
        The first and last threshold of the constant part of the curve that contains `threshold`.
    origin
        The zero of the curve's logarithmic axis: the value of two identical rows, or 0 for a
        reciprocal or exponential similarity.
    """

    n_clusters: int
    threshold: float
    plateau: tuple[float, float]
    labels: Array = field(repr=False)
    thresholds: Array = field(repr=False)
    counts: Array = field(repr=False)
    agreement: Array = field(repr=False)
    origin: float = field(repr=False)


class _StepSummary(NamedTuple):
    cluster_count: int
    agreement: float
    match_score: float  # the best adjusted Rand index with discover's labels, at cluster_count


@reject_foreign_keywords
def sweep(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    seed: Integer = 0,
    n_orders: Integer = 9,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Sweep:
    """Return the cluster count at each threshold, and the threshold that best matches `discover`.

    It runs `sequential` in several row orders at each threshold, in geometric steps from the
    median nearest-neighbor distance up, and reports the most frequent count. For only the count and
    the labels, `discover` is much faster.

    Parameters
    ----------
    seed
        The random seed for the row orders. `n_clusters` and `labels` do not depend on it.
    n_orders
        The number of row orders per threshold.

    Examples
    --------
    >>> result = px.cluster.sweep([[0], [1], [2], [50], [51], [53], [100], [102]])
    >>> result.n_clusters, result.labels.tolist()
    (3, [0, 0, 0, 1, 1, 1, 2, 2])
    """
    rng = np.random.default_rng(check_integer(seed, "seed", 0))
    n_orders = check_integer(n_orders, "n_orders", 2)
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "sweep")
        problem = subset.problem
        row_count, sign = len(problem.x), problem.measure._sign
        # Each order takes two arrays: the permutation and its labels.
        required_bytes = 2 * n_orders * (8 * row_count + _ARRAY_OVERHEAD_BYTES)
        require_memory(required_bytes, f"a sweep with n_orders={n_orders}", "lower n_orders")
        scheduler.set_total(11 * problem.pair_count)
        cluster_count, _, edges, leaves = find_hierarchy(problem, scheduler)
        discovered_labels = cut_tree(edges, leaves, cluster_count)
        origin, signed_thresholds = _compute_threshold_scale(problem, scheduler)
        orders = [rng.permutation(row_count) for _ in range(n_orders)]

        def compute_permuted_labels(order: Array, signed_threshold: float) -> Array:
            labels = np.empty(row_count, np.int64)
            labels[order] = compute_leader_labels(
                problem.select_pairs(order, order), Scheduler(workers), signed_threshold, row_count
            )
            scheduler.record_progress(9 * problem.pair_count // (len(signed_thresholds) * n_orders))
            return labels

        steps: list[_StepSummary] = []
        for signed_threshold in signed_thresholds:
            labelings = [compute_permuted_labels(order, signed_threshold) for order in orders]
            steps.append(_summarize_step(labelings, discovered_labels))
            if steps[-1].cluster_count == 1:
                break
    plateau, best_index = _find_best_plateau(steps)
    thresholds = sign * signed_thresholds[: len(steps)]
    return Sweep(
        n_clusters=cluster_count,
        threshold=float(thresholds[best_index]),
        plateau=(float(thresholds[plateau[0]]), float(thresholds[plateau[-1]])),
        labels=subset.extend_labels(discovered_labels),
        thresholds=thresholds,
        counts=np.array([step.cluster_count for step in steps]),
        agreement=np.array([step.agreement for step in steps]),
        origin=sign * origin + 0.0,
    )


def _compute_threshold_scale(problem: Problem, scheduler: Scheduler) -> tuple[float, Array]:
    """Return the origin and the thresholds, as signed values.

    A reciprocal or exponential similarity uses the converted thresholds of its distance. Geometric
    steps in the similarity itself would nearly all be close to 0.
    """
    measure, distance_problem = problem.measure, unwrap_similarity(problem)
    if isinstance(measure, Converted) and distance_problem is not problem:
        _, signed_thresholds = _compute_threshold_scale(distance_problem, scheduler)
        converted_thresholds = np.array(
            [
                -measure._convert_values(signed_threshold)
                for signed_threshold in signed_thresholds[:-1]
            ],
            problem.dtype,
        )
        return 0.0, np.concatenate([np.unique(converted_thresholds), [np.inf]])
    origin = float(compute_finite_self_values(problem, scheduler).min())
    return origin, _compute_geometric_thresholds(problem, scheduler, origin)


def _compute_geometric_thresholds(problem: Problem, scheduler: Scheduler, origin: float) -> Array:
    """Return signed thresholds at geometrically growing distances from `origin`, then infinity."""
    nearest_values, max_value, duplicate_count = [], origin, 0
    for chunk_start, chunk in iterate_row_chunks(problem, scheduler, all_columns=True):
        np.fill_diagonal(chunk[:, chunk_start:], np.nan)
        is_distinct = chunk > origin
        nearest_values.append(chunk.min(axis=1, where=is_distinct, initial=np.inf))
        max_value = chunk.max(where=chunk < np.inf, initial=max_value)
        duplicate_count += int((is_distinct.sum(axis=1) < chunk.shape[1] - 1).sum())
    distances = np.concatenate(nearest_values) - origin
    distances = distances[np.isfinite(distances)]
    signed_thresholds = np.array([origin])
    if len(distances):
        min_distance = float(np.quantile(distances, 0.5, method="lower"))
        if 2 * duplicate_count > len(problem.x):
            min_distance /= _STEP_RATIO**_STEPS_FOR_DUPLICATES
        log_range = math.log(max_value - origin) - math.log(min_distance)
        step_count = min(_MAX_STEP_COUNT, math.ceil(log_range / math.log(_STEP_RATIO) - 1e-9))
        signed_thresholds = origin + np.geomspace(min_distance, max_value - origin, step_count + 1)
        signed_thresholds[-1] = max_value
    return np.concatenate([signed_thresholds.astype(problem.dtype), [np.inf]])


def _summarize_step(labelings: list[Array], discovered_labels: Array) -> _StepSummary:
    """Summarize the `labelings` of one threshold. Each is compared with the next, cyclically."""
    cluster_counts = np.array([labeling.max() + 1 for labeling in labelings])
    cluster_count = int(np.bincount(cluster_counts).argmax())
    rand_indices = [
        _compute_adjusted_rand_index(labelings[k - 1], labeling)
        for k, labeling in enumerate(labelings)
    ]
    match_score = max(
        _compute_adjusted_rand_index(labelings[k], discovered_labels)
        for k in np.flatnonzero(cluster_counts == cluster_count)
    )
    return _StepSummary(cluster_count, float(np.mean(rand_indices)), match_score)


def _compute_adjusted_rand_index(labels: Array, other_labels: Array) -> float:
    """Return the adjusted Rand index of `labels` and `other_labels`."""

    def count_pairs(sizes: Array) -> int:
        return int(sizes @ (sizes - 1))

    joint_pairs = count_pairs(np.unique(labels * len(labels) + other_labels, return_counts=True)[1])
    pairs, other_pairs = count_pairs(np.bincount(labels)), count_pairs(np.bincount(other_labels))
    all_pairs = len(labels) * (len(labels) - 1)
    denominator = (pairs + other_pairs) * all_pairs - 2 * pairs * other_pairs
    return 2 * (joint_pairs * all_pairs - pairs * other_pairs) / denominator if denominator else 1.0


def _find_best_plateau(steps: list[_StepSummary]) -> tuple[list[int], int]:
    """Return the indices of the plateau that contains the best step, and that step's index.

    The best step has the highest `match_score`. A plateau is a sequence of equal cluster counts.
    """
    best_score = max((step.match_score, step.agreement) for step in steps)
    best_indices = [
        k for k, step in enumerate(steps) if (step.match_score, step.agreement) == best_score
    ]
    best_index = best_indices[len(best_indices) // 2]
    plateau_ids = np.cumsum(np.diff([step.cluster_count for step in steps], prepend=0) != 0)
    return np.flatnonzero(plateau_ids == plateau_ids[best_index]).tolist(), best_index
