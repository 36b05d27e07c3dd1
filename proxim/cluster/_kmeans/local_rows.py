"""The RowSet of rows that are in memory."""

import functools
from collections import deque
from collections.abc import Iterator

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows
from proxim._engine.sources.source import EncodedDataset
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._chunks import apply_sign
from proxim.cluster._kmeans.bounded_search import BoundedSearch
from proxim.cluster._kmeans.lloyd import bind_center_pairs, compute_paired_distances
from proxim.cluster._kmeans.mean_centers import ClusterMeans, bind_summed_rows, make_mean_centers
from proxim.cluster._kmeans.median_centers import ClusterMedians, read_ranked_rows
from proxim.cluster._kmeans.objective import Objective
from proxim.cluster._undefined_pairs import make_undefined_pair_error

_VALUES_PER_BLOCK = 1 << 20


def _iterate_matrix_blocks(problem: Problem, scheduler: Scheduler) -> Iterator[tuple[Array, Array]]:
    """Yield consecutive indices of sparse rows, and their values with all centers.

    The centers have many more entries than the rows, so a matrix from their inverted index takes
    less time than selected pairs do.
    """
    row_count, block_size = len(problem.x), _VALUES_PER_BLOCK // len(problem.y) + 1
    prepared = problem.prepare_reference(scheduler) if row_count > block_size else problem
    for start in range(0, row_count, block_size):
        rows = np.arange(start, min(start + block_size, row_count))
        yield rows, prepared.select_pairs(rows).compute_matrix(scheduler)


def find_nearest_centers(problem: Problem, scheduler: Scheduler) -> Array:
    """Return the nearest row of y for each row of x, or len(y) if all its pairs are undefined."""
    if not isinstance(problem.x.array, CsrRows):
        return find_nearest_neighbors(problem, scheduler, 1).indices[:, 0]
    labels = np.empty(len(problem.x), np.int64)
    for rows, values in _iterate_matrix_blocks(problem, scheduler):
        is_best = apply_sign(problem, values) == np.fmin.reduce(values, axis=1, keepdims=True)
        labels[rows] = np.where(is_best.any(axis=1), is_best.argmax(axis=1), len(problem.y))
    return labels


def _have_same_encoding(rows: EncodedDataset, other: EncodedDataset) -> bool:
    """Compare two encodings of the same rows, which depend on the type of the centers."""
    return (
        rows.array is other.array
        and rows.compiled_measure is other.compiled_measure
        and rows.is_f32 == other.is_f32
    )


class LocalRows:
    """The RowSet of the validated self-join `problem`."""

    def __init__(self, problem: Problem, weights: Array | None, scheduler: Scheduler) -> None:
        self.objective, self.weights = Objective.from_measure(problem.measure), weights
        self._problem, self._scheduler = problem, scheduler
        self._quiet_scheduler = Scheduler(scheduler.workers)
        self._recent_problems: deque[Problem] = deque(maxlen=2)  # those of assign_rows
        self._dataset = dataset = problem.reference
        if dataset.is_counter:  # Binding would otherwise match the whole vocabulary each time.
            self._dataset = dataset.share_values(dataset.label)

    def __len__(self) -> int:
        return len(self._dataset)

    def take_rows(self, indices: Array) -> Dataset:
        return self._dataset.take(indices)

    def assign_rows(self, centers: Dataset, is_first_iteration: bool) -> Array:
        problem = self._bind_centers(centers)
        self._recent_problems.append(problem)
        if is_first_iteration:
            self._cluster_count = len(centers)
            if self._bounded_search:
                self._bounded_search.reset_bounds()
        labels = self._assign_with_bounds(problem)
        if labels is None:
            return find_nearest_centers(problem, self._scheduler)
        if len(rows := np.flatnonzero(labels < 0)):
            labels[rows] = find_nearest_centers(problem.select_pairs(rows), self._quiet_scheduler)
        return labels

    def compute_distances(self, centers: Dataset, labels: Array) -> Array:
        problem, scheduler = self._bind_centers(centers), self._quiet_scheduler
        if not isinstance(problem.x.array, CsrRows):
            paired = problem.select_pairs(None, labels)
            return compute_paired_distances(paired, self.objective, scheduler)
        values = [
            block[np.arange(len(rows)), labels[rows]]
            for rows, block in _iterate_matrix_blocks(problem, scheduler)
        ]
        return self.objective.convert_to_distances(np.concatenate(values))

    def compute_centers(self, labels: Array, cluster_count: int) -> Dataset:
        if not self.objective.has_means:
            return self._medians.compute_centers(labels, cluster_count)
        means = self._means.compute_means(labels, cluster_count)
        return make_mean_centers(means, self.objective, self._dataset.is_f32)

    def bind_center_pairs(self, previous_centers: Dataset, centers: Dataset) -> Problem:
        previous, current = self._recent_problems
        if _have_same_encoding(previous.x, current.x):
            return current.with_encoded(previous.y, current.y)
        return bind_center_pairs(self.objective.measure, previous_centers, centers)

    def make_undefined_row_error(self, row: int) -> ValueError:
        return make_undefined_pair_error(self._problem, row, row)

    def _bind_centers(self, centers: Dataset) -> Problem:
        """Return the problem of the rows against `centers`. Only a reference caches its codes."""
        return Problem.from_datasets(self.objective.measure, centers, self._dataset).swap_datasets()

    def _assign_with_bounds(self, problem: Problem) -> Array | None:
        """Return the result of `BoundedSearch.assign_rows`, or None if it does not apply."""
        if not _have_same_encoding(self._problem.y, problem.x):
            return None
        if self._bounded_search is None or not isinstance(problem.y.array, np.ndarray):
            return None
        if self.objective.has_directions:
            problem = bind_summed_rows(problem, self.objective, self._scheduler)
            if not problem.y.array.any(axis=1).all():  # An initial center has no direction.
                return None
        return self._bounded_search.assign_rows(problem.y)

    @functools.cached_property
    def _summed_rows(self) -> Problem:
        return bind_summed_rows(self._problem, self.objective, self._scheduler)

    @functools.cached_property
    def _bounded_search(self) -> BoundedSearch | None:
        rows = self._summed_rows.y if self.objective.has_directions else self._problem.y
        return BoundedSearch.create(rows, self.objective, self._cluster_count, self._scheduler)

    @functools.cached_property
    def _means(self) -> ClusterMeans:
        return ClusterMeans(self._summed_rows, self.weights, self._scheduler)

    @functools.cached_property
    def _medians(self) -> ClusterMedians:
        dataset = read_ranked_rows(self._problem, self.objective, self._scheduler)
        return ClusterMedians(dataset, self.objective, self.weights, self._scheduler)
