"""Centers that are medians and modes, from one scan of each presorted column per iteration."""

import enum
import functools
from dataclasses import replace
from typing import Any

import numpy as np

from proxim._data.columns import Array, Column
from proxim._data.dataset import Dataset
from proxim._data.groups import Groups
from proxim._data.sparse import CsrRows, SparseColumns
from proxim._data.storages import ColumnarDataset, SparseDataset, make_dataset
from proxim._data.symbols import factorize_sorted
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import (
    bind_numbers,
    compute_sparse_means,
    read_float_rows,
    read_sparse_rows,
)
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.mean_centers import CENTERS_LABEL, ClusterMeans
from proxim.cluster._kmeans.objective import CenterKind, Objective
from proxim.cluster._kmeans.order_statistics import find_median_rows, find_mode_rows
from proxim.measures import _mixed

_MIN_THREADED_ROW_COUNT = 50_000


class Statistic(enum.Enum):
    NONE = enum.auto()  # for a column of weight zero
    MEDIAN = enum.auto()
    LOWER_MEDIAN = enum.auto()  # for values without a midpoint, such as ordered categories
    MODE = enum.auto()


def get_statistic(objective: Objective, index: int) -> Statistic:
    """Return the statistic of the column at `index`, under an objective without means."""
    measure: Any = objective.measure
    if index in measure._ignored_columns:
        return Statistic.NONE
    if objective.center_kind is CenterKind.MEDIAN:
        return Statistic.MEDIAN
    if objective.center_kind is CenterKind.MODE or measure.scales[index].kind == "nominal":
        return Statistic.MODE
    is_number = _mixed.can_skip_encoding([measure.scales[index]])
    return Statistic.MEDIAN if is_number else Statistic.LOWER_MEDIAN


def read_ranked_rows(problem: Problem, objective: Objective, scheduler: Scheduler) -> Dataset:
    """Return the rows whose columns are sorted: those of `problem`, with numbers imputed."""
    measure, dataset = objective.measure, problem.reference
    if objective.center_kind is not CenterKind.MEDIAN or dataset.is_boolean:
        return dataset
    if measure.missing in ("raise", "skip"):
        return make_dataset(dataset.label, dataset.to_matrix(measure._ignored_columns))
    rows = read_sparse_rows(measure, problem.y) or read_float_rows(measure, problem.y, scheduler)
    return make_dataset(dataset.label, rows.astype(problem.dtype))


class _SortedColumn:
    """The rows of `column` in ascending order. It is the column at `index` of the measure."""

    def __init__(self, column: Column, objective: Objective, index: int) -> None:
        self._column, self._statistic = column, get_statistic(objective, index)
        if self._statistic is Statistic.NONE:
            return
        measure: Any = objective.measure
        rows = np.flatnonzero(~column.missing)
        if self._statistic is not Statistic.MODE and objective.center_kind is CenterKind.PROTOTYPE:
            dataset = make_dataset("X", [column])
            keys = _mixed.encode_column(dataset, 0, measure.scales[index], {})[rows]
        elif self._statistic is Statistic.MODE and measure.missing == "mean":
            imputed_rows = np.flatnonzero(column.missing)
            rows = np.append(rows, imputed_rows)
            keys = factorize_sorted(
                column.to_symbols() + [measure.mean[index]] * len(imputed_rows)
            )[1]
        elif column.values.dtype == object:
            keys = factorize_sorted(column.to_symbols())[1]
        else:
            keys = column.get_non_missing_values()
        # In a stable order, the first row of a value is not an imputed one unless all are.
        ranks = np.argsort(keys, kind="stable" if measure.missing == "mean" else None)
        self._order = rows[ranks].astype(np.int32 if len(column.missing) < 2**31 else np.int64)
        if self._statistic is Statistic.MODE:
            keys = keys[ranks]
            self._is_new_value = np.append(True, keys[1:] != keys[:-1]).view(np.uint8)

    def compute_centers(self, labels: Array, weights: Array | None, totals: Array) -> Column:
        """Return the statistic of each cluster of the int32 `labels`, of weight `totals`."""
        if self._statistic is Statistic.NONE:
            return self._take_values(np.full(len(totals), -1))
        order: Array = self._order
        if self._statistic is Statistic.MODE:
            return self._take_values(
                find_mode_rows(order, self._is_new_value, labels, weights, len(totals))
            )
        if len(order) < len(labels):
            known_weights = None if weights is None else weights[order]
            totals = np.bincount(labels[order], known_weights, len(totals)).astype(float)
        median_rows = find_median_rows(order, labels, weights, totals)
        if self._statistic is Statistic.LOWER_MEDIAN:
            return self._take_values(median_rows[0])
        values, is_missing = self._column.values, median_rows[0] < 0
        lower, upper = np.where(is_missing, 0, values[median_rows]).astype(float)
        midpoints = np.where(lower == upper, lower, lower / 2 + upper / 2)
        dtype = np.float32 if values.dtype.char in "fe" else np.float64
        return Column(midpoints.astype(dtype), is_missing, "numbers")

    def _take_values(self, rows: Array) -> Column:
        column = self._column
        return replace(
            column, values=column.values[rows], missing=column.missing[rows] | (rows < 0)
        )


def stack_columns(columns: list[Column], like: Dataset) -> Dataset:
    """Return the centers with `columns`: as a matrix if `like` is one, and that is exact."""
    if isinstance(like, ColumnarDataset) or not (
        like.is_exact_matrix() or len({column.values.dtype for column in columns}) == 1
    ):
        return make_dataset(CENTERS_LABEL, columns)
    matrix = np.column_stack([column.values for column in columns])
    is_missing = np.column_stack([column.missing for column in columns])
    matrix[is_missing] = np.nan if matrix.dtype.kind == "f" else 0
    return make_dataset(CENTERS_LABEL, matrix)


class ClusterMedians:
    """The medians and modes of the clusters of `dataset`, a result of `read_ranked_rows`.

    `dataset` may hold only the measure's columns from `column_offset` on.
    """

    def __init__(
        self,
        dataset: Dataset,
        objective: Objective,
        weights: Array | None,
        scheduler: Scheduler,
        column_offset: int = 0,
    ) -> None:
        self._dataset, self._objective, self._weights = dataset, objective, weights
        self._scheduler, self._column_offset = scheduler, column_offset
        is_large = len(dataset) >= _MIN_THREADED_ROW_COUNT
        self._thread_count = scheduler.get_max_thread_count() if is_large else 1

    def compute_centers(self, labels: Array, cluster_count: int) -> Dataset:
        """Return the center of each cluster, none of which is empty."""
        dataset = self._dataset
        if dataset.is_boolean:
            return self._compute_majorities(labels, cluster_count)
        labels = labels.astype(np.int32)
        totals = np.bincount(labels, self._weights, cluster_count).astype(float)
        if isinstance(dataset, SparseDataset):
            return make_dataset(
                CENTERS_LABEL, self._compute_sparse_centers(dataset, labels, totals)
            )
        columns = self._scheduler.map(
            lambda column: column.compute_centers(labels, self._weights, totals),
            self._sorted_columns,
            self._thread_count,
        )
        return stack_columns(columns, dataset)

    @functools.cached_property
    def _sorted_columns(self) -> list[_SortedColumn]:
        columns = self._dataset.get_columns()
        return self._scheduler.map(
            lambda index: _SortedColumn(
                columns[index], self._objective, self._column_offset + index
            ),
            range(self._dataset.feature_count),
            self._thread_count,
        )

    @functools.cached_property
    def _boolean_means(self) -> ClusterMeans:
        problem = bind_numbers(self._dataset.to_kernel_input())
        return ClusterMeans(problem, self._weights, self._scheduler)

    def _compute_majorities(self, labels: Array, cluster_count: int) -> Dataset:
        """Return the mode of each boolean column, which is also a median, without sorting."""
        means = self._boolean_means.compute_means(labels, cluster_count)
        if isinstance(means, CsrRows):
            return make_dataset(
                CENTERS_LABEL, means.filter_entries(means.values > 0.5).astype(bool)
            )
        centers = make_dataset(CENTERS_LABEL, means > 0.5)
        if (bits := self._dataset.packed_bits) is None:
            return centers
        return make_dataset(CENTERS_LABEL, bits._with_packed(np.packbits(means > 0.5, axis=1)))

    def _compute_sparse_centers(
        self, dataset: SparseDataset, labels: Array, totals: Array
    ) -> CsrRows:
        """Sort only the cells in which stored entries have half of the weight. The others are 0."""
        rows, weights = dataset.rows, self._weights
        groups, indicators = (
            Groups.from_codes(labels),
            replace(rows, values=np.ones(len(rows.values))),
        )
        fractions = compute_sparse_means(indicators, groups, weights, self._scheduler)[0]
        cells = fractions.filter_entries(fractions.values >= 0.5)
        cell_clusters, values = cells.get_entry_rows(), np.zeros(len(cells.values))
        used_columns, cell_columns = np.unique(cells.indices, return_inverse=True)
        entries = rows.filter_entries(np.isin(rows.indices, used_columns))
        entries = replace(
            entries,
            indices=used_columns.searchsorted(entries.indices),
            feature_count=len(used_columns),
        )
        columns, members = SparseColumns(entries), groups.list_members()
        for position, cell_indices in enumerate(Groups.from_codes(cell_columns).list_members()):
            clusters = cell_clusters[cell_indices]
            selected = np.concatenate([members[cluster] for cluster in clusters])
            index = self._column_offset + int(used_columns[position])
            column = _SortedColumn(columns[position].take(selected), self._objective, index)
            selected_weights = None if weights is None else weights[selected]
            centers = column.compute_centers(labels[selected], selected_weights, totals)
            values[cell_indices] = np.where(centers.missing, np.nan, centers.values)[clusters]
        has_integers = rows.dtype.kind in "iu" and self._objective.center_kind is CenterKind.MODE
        dtype = rows.dtype if has_integers else np.float32 if dataset.is_f32 else np.float64
        ignored = [
            index - self._column_offset for index in self._objective.measure._ignored_columns
        ]
        return replace(cells, values=values).clear_columns(ignored).astype(dtype)
