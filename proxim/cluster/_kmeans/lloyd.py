"""Lloyd's iteration, with scikit-learn's stopping rule and its treatment of empty clusters."""

import functools
import itertools
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from proxim._data.columns import Array
from proxim._data.concatenation import concatenate_datasets
from proxim._data.dataset import Dataset
from proxim._data.storages import ColumnarDataset, DenseDataset, SparseDataset, replace_storage
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.objective import Objective, compute_typical_magnitude
from proxim.cluster._validation import require_distinct_rows
from proxim.measures._base import Measure

_UNIT_SAMPLE_SIZE = 16


class RowSet(Protocol):
    """The rows to cluster. Centers are datasets with the rows' columns, in the same order."""

    objective: Objective
    weights: Array | None  # one per row, with a maximum between 1 and 2

    def __len__(self) -> int: ...

    def take_rows(self, indices: Array) -> Dataset:
        """Return the rows at `indices`."""

    def assign_rows(self, centers: Dataset, is_first_iteration: bool) -> Array:
        """Return each row's nearest center, or len(centers) if all its pairs are undefined."""

    def compute_distances(self, centers: Dataset, labels: Array) -> Array:
        """Return the distance from each row to its element of `labels`."""

    def compute_centers(self, labels: Array, cluster_count: int) -> Dataset:
        """Return the center of each cluster. A value is missing if it is in all of its rows."""

    def bind_center_pairs(self, previous_centers: Dataset, centers: Dataset) -> Problem:
        """Return `bind_center_pairs` of the centers of the last two calls of `assign_rows`."""

    def make_undefined_row_error(self, row: int) -> ValueError:
        """Return the error for the row at index `row`, whose pair with itself is undefined."""


class Solution(NamedTuple):
    centers: Dataset
    labels: Array
    distances: Array  # from each row to its center
    iteration_count: int


def compute_paired_distances(problem: Problem, objective: Objective, scheduler: Scheduler) -> Array:
    """Return the distance between each row of `problem.x` and the same row of `problem.y`."""
    return objective.convert_to_distances(problem.compute_paired_values(scheduler))


def bind_center_pairs(measure: Measure, previous_centers: Dataset, centers: Dataset) -> Problem:
    """Return the problem of `previous_centers` against `centers`."""
    if not isinstance(centers, ColumnarDataset):
        return Problem.from_datasets(measure, previous_centers, centers)
    both = concatenate_datasets([previous_centers, centers])  # The two may share no symbol type.
    problem = Problem.from_datasets(measure, both, both)
    return problem.select_pairs(*np.arange(len(both)).reshape(2, -1))


def _fill_missing_values(centers: Dataset, overall_center: Dataset) -> Dataset:
    """Return `centers` with each missing value replaced by that of `overall_center`."""
    if isinstance(centers, SparseDataset):
        assert isinstance(overall_center, SparseDataset)
        rows, overall_row = centers.rows, overall_center.rows
        defaults = dict(zip(overall_row.indices.tolist(), overall_row.values, strict=True))
        values, is_missing = rows.values.copy(), np.isnan(rows.values)
        values[is_missing] = [defaults.get(index, 0) for index in rows.indices[is_missing].tolist()]
        return replace_storage(centers, replace(rows, values=values).filter_entries(values != 0))
    if isinstance(centers, DenseDataset):
        matrix = centers.matrix
        return replace_storage(
            centers, np.where(matrix != matrix, overall_center.to_numbers(), matrix)
        )
    columns = concatenate_datasets([centers, overall_center]).get_columns()
    center_rows = np.arange(len(centers))
    return replace_storage(
        centers, [column.take(np.where(column.missing[:-1], -1, center_rows)) for column in columns]
    )


class Lloyd:
    """Runs Lloyd's iteration on `rows`, from any number of starts."""

    def __init__(self, rows: RowSet, max_iter: int, tol: float) -> None:
        self._rows, self._objective = rows, rows.objective
        self._max_iter, self._tol = max_iter, tol

    def run_iterations(self, centers: Dataset) -> Solution:
        """Iterate from `centers` until the stopping rule holds and no cluster is empty."""
        cluster_count, max_shift = len(centers), self._max_shift
        labels = self._assign_rows(centers, True)
        empty_clusters = self._find_empty_clusters(labels, cluster_count)
        for iteration_count in itertools.count(1):
            if len(empty_clusters):
                labels = self._refill_empty_clusters(centers, labels)
            previous_centers, centers = centers, self._compute_centers(labels, cluster_count)
            labels = self._assign_rows(centers, False)
            empty_clusters = self._find_empty_clusters(labels, cluster_count)
            if len(empty_clusters):
                if iteration_count >= self._max_iter + cluster_count:  # Ties empty them again.
                    require_distinct_rows(
                        cluster_count, cluster_count - len(empty_clusters), self._rows.weights
                    )
            elif (
                iteration_count >= self._max_iter
                or self._compute_shift(previous_centers, centers) <= max_shift
            ):
                break
        distances = self._rows.compute_distances(centers, labels)
        return Solution(centers, labels, distances, iteration_count)

    def compute_scaled_loss(self, distances: Array) -> float:
        """Return a multiple of the loss of `distances` that neither overflows nor underflows."""
        costs = self._objective.compute_costs(distances, self._unit)
        return float(np.nansum(costs if self._rows.weights is None else costs * self._rows.weights))

    @functools.cached_property
    def _unit(self) -> float:
        """A typical distance, by which distances are divided before they are squared."""
        if self._objective.power == 1:
            return 1.0
        row_count = len(self._rows)
        sample = self._rows.take_rows(np.arange(0, row_count, row_count // _UNIT_SAMPLE_SIZE + 1))
        problem = Problem.from_datasets(self._objective.measure, sample, sample)
        return compute_typical_magnitude(problem.compute_matrix(Scheduler(1)))

    @functools.cached_property
    def _overall_center(self) -> Dataset:
        return self._rows.compute_centers(np.zeros(len(self._rows), np.int64), 1)

    @functools.cached_property
    def _max_shift(self) -> float:
        """`tol` times the loss of a single cluster, per unit of weight and per feature."""
        if not self._tol:
            return 0.0
        rows, center = self._rows, self._overall_center
        distances = rows.compute_distances(center, np.zeros(len(rows), np.int64))
        total_weight = len(rows) if rows.weights is None else rows.weights.sum()
        feature_count = center.feature_count - len(self._objective.measure._ignored_columns)
        return self._tol * self.compute_scaled_loss(distances) / total_weight / feature_count

    def _compute_shift(self, previous_centers: Dataset, centers: Dataset) -> float:
        """Return the sum of the scaled costs between each center and its previous position."""
        problem = self._rows.bind_center_pairs(previous_centers, centers)
        distances = compute_paired_distances(problem, self._objective, Scheduler(1))
        return float(self._objective.compute_costs(distances, self._unit).sum())

    def _compute_centers(self, labels: Array, cluster_count: int) -> Dataset:
        centers = self._rows.compute_centers(labels, cluster_count)
        if self._objective.measure.missing == "skip" and centers.find_incomplete_rows().any():
            return _fill_missing_values(centers, self._overall_center)
        return centers

    def _assign_rows(self, centers: Dataset, is_first_iteration: bool) -> Array:
        """Return the labels. A row that shares no feature with any initial center gets 0."""
        labels = self._rows.assign_rows(centers, is_first_iteration)
        if labels.max() < len(centers):
            return labels
        if not is_first_iteration:
            raise self._rows.make_undefined_row_error(int(labels.argmax()))
        return np.where(labels == len(centers), 0, labels)

    def _find_empty_clusters(self, labels: Array, cluster_count: int) -> Array:
        return np.flatnonzero(np.bincount(labels, self._rows.weights, cluster_count) == 0)

    def _refill_empty_clusters(self, centers: Dataset, labels: Array) -> Array:
        """Return `labels` after moving the farthest rows, with their copies, to empty clusters."""
        rows, cluster_count = self._rows, len(centers)
        distances = rows.compute_distances(centers, labels)
        distances[np.isnan(distances)] = np.inf
        if rows.weights is not None:
            distances[rows.weights == 0] = 0
        labels = labels.copy()
        while len(empty_clusters := self._find_empty_clusters(labels, cluster_count)):
            # Copies of a row have equal distances, so rows with different distances are distinct.
            levels, first_rows = np.unique(distances, return_index=True)
            if not (seed_count := min(len(empty_clusters), int(np.count_nonzero(levels)))):
                require_distinct_rows(
                    cluster_count, cluster_count - len(empty_clusters), self._rows.weights
                )
            levels, seed_rows = levels[-seed_count:], first_rows[-seed_count:]
            seeds = levels.searchsorted(distances)
            is_moved = distances == levels[seeds]
            is_moved &= rows.compute_distances(rows.take_rows(seed_rows), seeds) == 0
            is_moved[seed_rows] = True
            labels[is_moved] = empty_clusters[seed_count - 1 - seeds[is_moved]]
            distances[is_moved] = 0
        return labels
