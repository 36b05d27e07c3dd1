"""k-means over chunks: the local iteration runs on the client, with one task graph per step.

The client holds the centers and a few numbers per row. Means are merged in a reduction tree.
Medians and modes need whole columns, so each task gathers a range of columns from all chunks.
"""

import itertools
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from proxim._data.columns import Array
from proxim._data.concatenation import concatenate_datasets
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._data.row_arguments import read_sample_weight
from proxim._data.sparse import CsrRows
from proxim._data.storages import ColumnarDataset, SparseDataset, make_dataset
from proxim._neighbors.completeness import compute_missing_limit, count_features
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import scale_weights
from proxim._utils.scheduler import Scheduler, check_workers
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.cluster._kmeans.containers import find_source_rows
from proxim.cluster._kmeans.kmeans import (
    KMeansResult,
    Options,
    find_best_solution,
    iterate_starts,
    make_result,
)
from proxim.cluster._kmeans.lloyd import bind_center_pairs
from proxim.cluster._kmeans.local_rows import LocalRows, find_nearest_centers
from proxim.cluster._kmeans.mean_centers import CENTERS_LABEL, bind_summed_rows, make_mean_centers
from proxim.cluster._kmeans.median_centers import (
    ClusterMedians,
    Statistic,
    get_statistic,
    read_ranked_rows,
    stack_columns,
)
from proxim.cluster._kmeans.objective import Objective, resolve_measure
from proxim.dask._alignment import align_rows_with_labels
from proxim.dask._chunks import Chunk, ChunkedDataset
from proxim.dask._completeness import count_chunk_missing_values
from proxim.dask._fitting import align_columns_to_measure, build_fit_graph
from proxim.dask._frames import concatenate_series, is_dask_frame
from proxim.dask._graph import delayed, reduce_tree
from proxim.dask._means import PartialMeans, finalize_means, merge_means, summarize_means
from proxim.dask._row_arguments import read_row_argument
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure

# k-means++ draws from a sample of this many values, within these row counts.
_SAMPLE_VALUE_COUNT = 1 << 25
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 10_000, 250_000
_MIN_SAMPLE_ROWS_PER_CLUSTER = 20


@reject_foreign_keywords
def kmeans(
    X: Any,
    measure: MeasureLike = "euclidean",
    *,
    n_clusters: Integer,
    init: Any = None,
    n_init: Integer = 1,
    max_iter: Integer = 300,
    tol: float = 1e-4,
    seed: Integer = 0,
    sample_weight: Any = None,
    workers: Integer = 1,
) -> KMeansResult:
    """Run `proxim.cluster.kmeans` eagerly on a Dask array or frame. The result is in memory.

    Each iteration computes X again, so persist an X that fits in the cluster's memory. k-means++
    draws from a sample of 10,000 to 250,000 rows, or 20 per cluster. `workers` is as in `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> X = da.from_array(np.array([[9], [0], [1], [7], [2], [8]]), chunks=2)
    >>> proxim.dask.kmeans(X, n_clusters=2).centers.tolist()
    [[8.0], [1.0]]
    """
    options = Options.from_arguments(n_clusters, n_init, max_iter, tol, seed)
    check_workers(workers)
    base_measure = resolve_measure(as_measure(measure))
    aligned_X, sample_weight = align_rows_with_labels(X, sample_weight, "X")
    unaligned_chunks = ChunkedDataset.from_data(aligned_X, "X")
    chunks = align_columns_to_measure(base_measure, unaligned_chunks)
    if options.cluster_count > len(chunks):
        raise ValueError(f"n_clusters is {n_clusters}, but X has only {len(chunks)} rows")
    weights = read_row_argument(read_sample_weight, sample_weight, chunks)
    fitted_measure = build_fit_graph(base_measure, chunks, weights=weights).compute()
    weights = _exclude_nearly_empty_rows(chunks, fitted_measure, weights)
    rows = _ChunkedRows(
        chunks, Objective.from_measure(fitted_measure), scale_weights(weights), workers
    )
    sample_rows = _draw_sample_rows(rows, chunks.schema.feature_count, options)
    sample = rows.take_rows(sample_rows if init is None else sample_rows[:_MIN_SAMPLE_SIZE])
    problem = Problem.from_datasets(fitted_measure, sample, sample)
    sample_weights = None if rows.weights is None else rows.weights[sample_rows]
    starts = iterate_starts(problem, sample_weights, init, options, Scheduler(workers))
    solution = find_best_solution(rows, starts, options)
    if is_dask_frame(X):
        X = _gather_source_rows(
            X, solution.centers.with_metadata(names=sample.names), fitted_measure
        )
    container = X._meta if dask.is_dask_collection(X) else X
    dataset = unaligned_chunks.schema if container is not X else read_dataset(X, "X")
    return make_result(
        solution, problem, weights, solution.labels, init is None, container, dataset
    )


def _check_and_count_missing_values(chunk: Chunk, measure: Measure) -> tuple[Array, int]:
    """Return the number of missing values in each row of `chunk`, and the number of features."""
    problem = Problem.from_datasets(measure, chunk, chunk)
    problem.check_values(Scheduler(1))
    return count_chunk_missing_values(chunk, measure), count_features(problem)


def _exclude_nearly_empty_rows(
    chunks: ChunkedDataset, measure: Measure, weights: Array | None
) -> Array | None:
    """Validate all values, and return `weights` with 0 for the nearly empty rows."""
    fitted_measure = delayed(as_measure)(measure)
    parts = dask.compute(*chunks.make_chunk_tasks(_check_and_count_missing_values, fitted_measure))
    if not measure._excludes_nearly_empty:
        return weights
    missing_counts, feature_count = np.concatenate([part[0] for part in parts]), parts[0][1]
    is_kept = missing_counts <= compute_missing_limit(missing_counts, feature_count, weights)
    return weights if is_kept.all() else is_kept * (1.0 if weights is None else weights)


def _draw_sample_rows(rows: "_ChunkedRows", feature_count: int, options: Options) -> Array:
    """Return the ascending indices of a uniform sample of the rows of positive weight."""
    size = min(max(_SAMPLE_VALUE_COUNT // feature_count, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
    size = max(size, _MIN_SAMPLE_ROWS_PER_CLUSTER * options.cluster_count)
    candidates = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    if len(candidates) < options.cluster_count:
        raise ValueError(
            f"n_clusters is {options.cluster_count}, but X has only {len(candidates)} rows that "
            "have a positive weight and are not nearly empty"
        )
    if len(candidates) <= size:
        return candidates
    return np.sort(np.random.default_rng([options.seed, 1]).choice(candidates, size, replace=False))


def _gather_source_rows(frame: Any, centers: Dataset, measure: Measure) -> Any:
    """Return a pandas frame with rows of `frame` that hold the modes and levels in `centers`."""
    objective = Objective.from_measure(measure)
    if objective.has_means:
        return frame._meta
    parts = [
        delayed(_select_source_rows)(partition, centers, measure)
        for partition in frame.to_delayed()
    ]
    return concatenate_series(dask.compute(*parts), "X")


def _select_source_rows(partition: Any, centers: Dataset, measure: Measure) -> Any:
    if not len(partition):
        return partition
    dataset = read_dataset(partition, "X").align_columns(centers.names, None, "X")
    objective, rows = Objective.from_measure(measure), {0}
    for index, center_column in enumerate(centers.with_metadata().get_columns()):
        if dataset.is_boolean or get_statistic(objective, index) not in (
            Statistic.NONE,
            Statistic.MEDIAN,
        ):
            rows.update(find_source_rows(dataset.get_columns()[index], center_column).tolist())
    return partition.iloc[sorted(rows - {-1})]


class _ChunkedRows:
    """The RowSet of validated chunks."""

    def __init__(
        self, chunks: ChunkedDataset, objective: Objective, weights: Array | None, workers: Integer
    ) -> None:
        self.objective, self.weights = objective, weights
        self._chunks, self._workers = chunks, workers
        self._measure = delayed(as_measure)(objective.measure)
        self._assignment: tuple[Array, PartialMeans] | None = None  # from the last assign_rows

    def __len__(self) -> int:
        return len(self._chunks)

    def take_rows(self, indices: Array) -> Dataset:
        return self._chunks.take_rows(indices).compute()

    def assign_rows(self, centers: Dataset, is_first_iteration: bool) -> Array:
        """Return the labels. The means of their clusters are computed in the same pass."""
        tasks = self._map_chunks(_assign_chunk, _wrap_centers(centers), row_values=self.weights)
        means = (
            reduce_tree(merge_means, [task[1] for task in tasks])
            if self.objective.has_means
            else None
        )
        parts, partial_means = dask.compute([task[0] for task in tasks], means)
        self._assignment = np.concatenate(parts, dtype=np.int64), partial_means
        return self._assignment[0]

    def compute_distances(self, centers: Dataset, labels: Array) -> Array:
        tasks = self._map_chunks(
            _compute_chunk_distances, _wrap_centers(centers), row_values=labels
        )
        return np.concatenate(dask.compute(*tasks))

    def compute_centers(self, labels: Array, cluster_count: int) -> Dataset:
        if not self.objective.has_means:
            return self._compute_medians(labels, cluster_count)
        if self._assignment is not None and labels is self._assignment[0]:
            partial_means = self._assignment[1]
        else:
            weights = np.ones(len(self)) if self.weights is None else self.weights
            members = np.empty(len(self), [("label", np.int64), ("weight", np.float64)])
            members["label"], members["weight"] = labels, weights
            tasks = self._map_chunks(_summarize_members, row_values=members)
            partial_means = reduce_tree(merge_means, tasks).compute()
        means = finalize_means(partial_means, self.objective.measure)
        return make_mean_centers(means, self.objective, self._chunks.schema.is_f32)

    def bind_center_pairs(self, previous_centers: Dataset, centers: Dataset) -> Problem:
        return bind_center_pairs(self.objective.measure, previous_centers, centers)

    def make_undefined_row_error(self, row: int) -> ValueError:
        return ValueError(
            f"{self.objective.measure!r} is undefined for row {row} of X and every center; remove "
            "that row, fill its missing values, or choose another measure"
        )

    def _map_chunks(
        self, function: Callable[..., Any], *arguments: Any, row_values: Array | None = None
    ) -> list[Any]:
        return self._chunks.make_chunk_tasks(
            function, self._measure, self._workers, *arguments, codes=row_values
        )

    def _compute_medians(self, labels: Array, cluster_count: int) -> Dataset:
        datasets, feature_count = (
            self._map_chunks(_read_ranked_chunk),
            self._chunks.schema.feature_count,
        )
        range_count = min(feature_count, len(datasets))
        edges = [feature_count * index // range_count for index in range(range_count + 1)]
        members = delayed((labels, self.weights, cluster_count), traverse=False)
        parts = dask.compute(*(
            delayed(_compute_range_medians)(
                [delayed(_take_column_range)(dataset, start, stop) for dataset in datasets],
                self._measure, self._workers, start, members,
            )
            for start, stop in itertools.pairwise(edges)
        ))  # fmt: skip
        if isinstance(parts[0], SparseDataset):
            return make_dataset(CENTERS_LABEL, CsrRows.hstack([part.rows for part in parts]))
        inexact_parts = (
            p for p in parts if isinstance(p, ColumnarDataset) or not p.is_exact_matrix()
        )
        columns = [column for part in parts for column in part.get_columns()]
        return stack_columns(columns, next(inexact_parts, parts[0]))


def _wrap_centers(centers: Dataset) -> Delayed:
    """Return a delayed copy of `centers` without their cache, which cannot be pickled."""
    return delayed(centers.with_metadata(), traverse=False)


def _assign_chunk(
    chunk: Chunk, measure: Measure, workers: Integer, centers: Dataset, weights: Array | None = None
) -> tuple[Array, PartialMeans | None]:
    problem = Problem.from_datasets(measure, centers.with_metadata(), chunk).swap_datasets()
    labels = find_nearest_centers(problem, Scheduler(workers))
    has_means = Objective.from_measure(measure).has_means
    means = _summarize_clusters(chunk, measure, workers, labels, weights) if has_means else None
    return labels.astype(np.min_scalar_type(len(centers))), means


def _compute_chunk_distances(
    chunk: Chunk, measure: Measure, workers: Integer, centers: Dataset, labels: Array
) -> Array:
    rows = LocalRows(Problem.from_datasets(measure, chunk, chunk), None, Scheduler(workers))
    return rows.compute_distances(centers.with_metadata(), labels)


def _summarize_members(
    chunk: Chunk, measure: Measure, workers: Integer, members: Array
) -> PartialMeans:
    return _summarize_clusters(chunk, measure, workers, members["label"], members["weight"].copy())


def _summarize_clusters(
    chunk: Chunk, measure: Measure, workers: Integer, labels: Array, weights: Array | None
) -> PartialMeans:
    problem, objective = (
        Problem.from_datasets(measure, chunk, chunk),
        Objective.from_measure(measure),
    )
    return summarize_means(
        bind_summed_rows(problem, objective, Scheduler(workers)), labels, weights
    )


def _read_ranked_chunk(chunk: Chunk, measure: Measure, workers: Integer) -> Dataset:
    problem = Problem.from_datasets(measure, chunk, chunk)
    dataset = read_ranked_rows(problem, Objective.from_measure(measure), Scheduler(workers))
    return dataset.share_values(dataset.label)


def _take_column_range(dataset: Dataset, start: int, stop: int) -> Dataset:
    return dataset.take_columns(list(range(start, stop)))


def _compute_range_medians(
    parts: list[Dataset],
    measure: Measure,
    workers: Integer,
    start: int,
    members: tuple[Array, Array | None, int],
) -> Dataset:
    labels, weights, cluster_count = members
    dataset, objective = concatenate_datasets(parts), Objective.from_measure(measure)
    medians = ClusterMedians(dataset, objective, weights, Scheduler(workers), start)
    return medians.compute_centers(labels, cluster_count)
