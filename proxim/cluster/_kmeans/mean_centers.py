"""Centers that are means, which an iteration updates by the rows that changed their cluster."""

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.groups import Groups
from proxim._data.sparse import CsrRows
from proxim._data.storages import make_dataset
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import (
    compute_sparse_means,
    encode_as_float64,
    insert_ignored_features,
    read_sparse_rows,
)
from proxim._sets.group_means import RunningMeans
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.directions import normalize_means, read_directions
from proxim.cluster._kmeans.objective import Objective
from proxim.measures._minkowski import Euclidean

CENTERS_LABEL = "the centers"
_BYTES_PER_CENTER_VALUE = 80  # the sums, and several copies of the mean
# After a cluster's mean or weight has shrunk by this factor, the rounding errors of its former rows
# may be significant, so all sums start again.
_MAX_SHRINK_FACTOR = 2.0**20


def bind_summed_rows(problem: Problem, objective: Objective, scheduler: Scheduler) -> Problem:
    """Return the self-join of the rows to average: those of `problem.y`, or their directions."""
    if not objective.has_directions:
        return problem.restrict_to_reference()
    measure = objective.measure
    missing = "skip" if measure.missing == "skip" else "raise"
    directions = make_dataset("X", read_directions(problem, objective, scheduler))
    return Problem.from_datasets(
        Euclidean(weights=measure.weights, missing=missing), directions, directions
    )


def make_mean_centers(means: Array | CsrRows, objective: Objective, is_f32: bool) -> Dataset:
    """Return the centers of clusters whose summed rows have the float64 `means`."""
    if objective.has_directions:
        means = normalize_means(means, objective)
    return make_dataset(CENTERS_LABEL, means.astype(np.float32) if is_f32 else means)


class ClusterMeans:
    """The means of the clusters of the validated rows of `problem.y`."""

    def __init__(self, problem: Problem, weights: Array | None, scheduler: Scheduler) -> None:
        self._measure, self._weights, self._scheduler = problem.measure, weights, scheduler
        self._rows = encode_as_float64(problem.measure, problem.y)
        sparse_rows = read_sparse_rows(problem.measure, problem.y)
        self._sparse_rows = sparse_rows and sparse_rows.clear_columns(
            self._measure._ignored_columns
        )
        self._peak_magnitudes = np.empty(0)  # of each cluster's mean and weight

    def compute_means(self, labels: Array, cluster_count: int) -> Array | CsrRows:
        """Return the mean of each cluster, none of which is empty."""
        if self._sparse_rows is not None:
            groups = Groups.from_codes(labels)
            return compute_sparse_means(self._sparse_rows, groups, self._weights, self._scheduler)[
                0
            ]
        if len(self._peak_magnitudes) != cluster_count:
            self._reset_sums(cluster_count)
        means = self._running_means.update_means(labels, self._scheduler)
        magnitudes = np.fmax.reduce(np.abs(means), axis=1, initial=0)
        total_weights = magnitudes
        if self._weights is not None:
            total_weights = np.bincount(labels, self._weights, cluster_count)
        magnitudes = np.column_stack([magnitudes, total_weights])
        if (self._peak_magnitudes / _MAX_SHRINK_FACTOR > magnitudes).any():
            self._reset_sums(cluster_count)
            return self.compute_means(labels, cluster_count)
        np.maximum(self._peak_magnitudes, magnitudes, out=self._peak_magnitudes)
        return insert_ignored_features(self._measure, means, self._rows.feature_count)

    def _reset_sums(self, cluster_count: int) -> None:
        require_memory(
            _BYTES_PER_CENTER_VALUE * cluster_count * self._rows.feature_count,
            f"a mean for each of {cluster_count:,} clusters",
            "lower n_clusters",
        )
        self._running_means = RunningMeans(self._rows, self._weights, cluster_count)
        self._peak_magnitudes = np.zeros((cluster_count, 2))
