"""Normalization of rows to unit length, under the weights of a cosine or a correlation."""

from dataclasses import replace
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._data.sparse import CsrRows
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import read_float_rows, read_sparse_rows
from proxim._utils.allocation import allocate_array
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.objective import CenterKind, Objective

_VALUES_PER_BLOCK = 1 << 15
_MIN_SAFE_SQUARED_NORM, _MAX_SAFE_SQUARED_NORM = 1e-200, 1e200


def read_directions(
    problem: Problem, objective: Objective, scheduler: Scheduler
) -> Array | CsrRows:
    """Return the imputed and normalized rows of `problem.y`, in the precision of its values."""
    measure, encoded = objective.measure, problem.y
    if (sparse_rows := read_sparse_rows(measure, encoded)) is not None:
        return normalize_rows(sparse_rows.clear_columns(measure._ignored_columns), objective)
    shape = len(encoded), encoded.feature_count
    directions = allocate_array(shape, problem.dtype, "the normalized rows", "use proxim.dask")
    block_size = _VALUES_PER_BLOCK // encoded.feature_count + 1
    for start in range(0, len(encoded), block_size):
        rows = np.arange(start, min(start + block_size, len(encoded)))
        block = read_float_rows(measure, encoded.take(rows), scheduler)
        directions[start : start + block_size] = normalize_rows(block, objective)
    return directions


def normalize_rows(rows: Array | CsrRows, objective: Objective) -> Any:
    """Return the float64 `rows` with a weighted norm of 1. A row without a direction becomes 0.

    Under a correlation, the norm is that of the centered row, but sparse rows are not centered.
    The norm of an incomplete row is scaled up for its missing features, as the measure does.
    """
    weights = objective.measure.weights
    is_centered = objective.center_kind is CenterKind.CENTERED_DIRECTION
    if isinstance(rows, CsrRows):
        return _normalize_sparse_rows(rows, weights, is_centered)
    if weights is None and not is_centered:
        squared_norms = np.einsum("ij,ij->i", rows, rows)
        if (
            (squared_norms > _MIN_SAFE_SQUARED_NORM) & (squared_norms < _MAX_SAFE_SQUARED_NORM)
        ).all():
            return rows * squared_norms[:, None] ** -0.5
    weights = np.ones(rows.shape[1]) if weights is None else weights
    return _normalize_dense_rows(rows, weights, is_centered)


@np.errstate(invalid="ignore", divide="ignore")
def _normalize_dense_rows(rows: Array, weights: Array, is_centered: bool) -> Array:
    is_missing = np.isnan(rows)
    values = np.where(is_missing, 0, rows)
    values = np.ldexp(values, -np.frexp(np.abs(values).max(axis=1, keepdims=True))[1])
    fractions = np.where(is_missing, 0, weights / weights.max())
    fractions /= fractions.sum(axis=1, keepdims=True)
    if is_centered:  # Subtracting one of the values first keeps the digits of a large offset.
        values -= np.take_along_axis(values, fractions.argmax(axis=1, keepdims=True), 1)
        values -= (values * fractions).sum(axis=1, keepdims=True)
    norms = np.sqrt((values * values * fractions).sum(axis=1, keepdims=True) * weights.sum())
    return np.where(is_missing, np.nan, np.where(norms > 0, values / norms, 0))


@np.errstate(invalid="ignore", divide="ignore")
def _normalize_sparse_rows(rows: CsrRows, weights: Array | None, is_centered: bool) -> CsrRows:
    entry_rows, is_missing = rows.get_entry_rows(), np.isnan(rows.values)

    def sum_entries(terms: Array) -> Array:
        return np.bincount(entry_rows, terms, len(rows))

    values = np.where(is_missing, 0, rows.values)
    max_magnitudes = np.zeros(len(rows))
    np.maximum.at(max_magnitudes, entry_rows, np.abs(values))
    values = np.ldexp(values, -np.frexp(max_magnitudes)[1][entry_rows])
    entry_weights = np.ones(len(values)) if weights is None else weights[rows.indices]
    total_weight = rows.feature_count if weights is None else weights.sum()
    zero_weights = np.maximum(total_weight - sum_entries(entry_weights), 0)
    entry_weights[is_missing] = 0
    known_weights = zero_weights + sum_entries(entry_weights)
    means = is_centered * sum_entries(entry_weights * values) / known_weights
    squares = (
        sum_entries(entry_weights * (values - means[entry_rows]) ** 2) + zero_weights * means**2
    )
    norms = np.sqrt(squares * (total_weight / known_weights))[entry_rows]
    values = np.where(is_missing, np.nan, np.where(norms > 0, values / norms, 0))
    return replace(rows, values=values).filter_entries(values != 0)


def normalize_means(means: Array | CsrRows, objective: Objective) -> Array | CsrRows:
    """Return the directions of `means`. Where rows cancel, any is optimal, so one axis is used."""
    directions, weights = normalize_rows(means, objective), objective.measure.weights
    is_sparse = isinstance(directions, CsrRows)
    is_zero = np.diff(directions.indptr) == 0 if is_sparse else ~directions.any(axis=1)
    if not is_zero.any():
        return directions
    column = np.array([0 if weights is None else weights.argmax()])
    axis = CsrRows(np.arange(2), column, np.ones(1), means.shape[1], np.dtype(float))
    if not is_sparse:
        return np.where(is_zero[:, None], normalize_rows(axis.to_dense(), objective), directions)
    stacked = CsrRows.vstack([directions, normalize_rows(axis, objective)])
    return stacked[np.where(is_zero, -1, np.arange(len(means)))]
