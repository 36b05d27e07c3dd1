"""Finds distinct rows that violate the identity of indiscernibles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from proxim._axioms._artifacts import is_saturated
from proxim._axioms._evidence import EPSILON, Evidence, Witness, find_max_position
from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array, Column
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows
from proxim._data.storages import SparseDataset, make_dataset
from proxim._pairwise.problem import Problem
from proxim._statistics import Moments
from proxim._utils.scheduler import Scheduler
from proxim.measures._custom import Custom
from proxim.measures._discrete import HammingCount
from proxim.measures._minkowski import Chebyshev

UnitFunction = Callable[[Array], Array] | None  # maps the points to column units
# (symbol codes, numeric columns divided by their units)
SymbolsAndNumbers = tuple[Array | CsrRows, Array | CsrRows | None]

# The minimum significant difference, relative to the data's magnitude. Its square must exceed the
# rounding error of a quadratic measure.
_MIN_SIGNIFICANT_DIFFERENCE = 1e-5
_NOISE = 1e-13  # the relative error of several hundred roundings


def find_identity_violation(
    evidence: Evidence, dataset: Dataset, scheduler: Scheduler
) -> Witness | None:
    """Return two rows that differ by more than rounding but have the self-value, or None."""
    evidence = evidence.unconverted  # the rounding of a conversion can create ties
    values, self_value = evidence.values, evidence.self_value
    is_exact = self_value == 0 and evidence.absolute_error < 1e-300
    margin = (
        0.0
        if is_exact
        else min(evidence.absolute_error, 16 * EPSILON * max(1, evidence.absolute_error * 1e12))
    )
    margin = max(margin, 4 * EPSILON * abs(self_value)) if np.isfinite(self_value) else 0
    tied = (values >= self_value - margin) & (values <= self_value + margin)
    np.fill_diagonal(tied, False)
    if not np.count_nonzero(tied):
        return None
    rows = np.flatnonzero(tied.any(axis=0) | tied.any(axis=1))
    tied_block, measure, silent_scheduler = (
        np.ix_(rows, rows),
        evidence.measure,
        Scheduler(scheduler.workers),
    )
    assert measure is not None
    get_units = (
        _compute_column_magnitudes if measure.domain == "mixed" else _compute_global_magnitude
    )
    is_symbolic = is_exact or measure.domain == "symbols"
    differences = _compute_differences(
        dataset, rows, None if is_symbolic else get_units, silent_scheduler
    )
    if not is_symbolic and "identity" not in measure.axioms:
        # Exactly tied rows use per-column units, so that a large column masks no other column.
        is_equal = values[tied_block] == values.diagonal()[rows]
        by_column = _compute_differences(dataset, rows, _compute_column_units, silent_scheduler)
        differences = np.where(is_equal & (differences == 0), by_column, differences)
    differences = np.where(tied[tied_block], differences, 0)
    while position := find_max_position(differences):
        pair = tuple(rows[list(position)].tolist())
        if not (
            evidence.is_generated
            and isinstance(measure, Custom)
            and is_saturated(measure, dataset, pair)
        ):
            return pair
        differences[position] = differences[position[::-1]] = 0
    return None


def _compute_global_magnitude(points: Array) -> Array:
    return np.fmax.reduce(np.abs(points), axis=None, initial=0)


def _compute_column_magnitudes(points: Array) -> Array:
    return np.fmax.reduce(np.abs(points), axis=0, initial=0)


def _compute_column_units(points: Array) -> Array:
    """Return each column's half range, at least the rounding noise of the column or dataset."""
    units = _compute_column_magnitudes(points)
    half_ranges = np.fmax.reduce(points / 2, axis=0) - np.fmin.reduce(points / 2, axis=0)
    noise = np.maximum(units, min(units.max(), 1)) * (_NOISE / _MIN_SIGNIFICANT_DIFFERENCE)
    return np.fmax(half_ranges, np.maximum(np.minimum(units, 1), noise))


def _compute_differences(
    dataset: Dataset, rows: Array, get_units: UnitFunction, scheduler: Scheduler
) -> Array:
    """Return a matrix that is positive where two of `rows` differ significantly.

    If `get_units` is None, any difference is significant.
    """
    if isinstance(dataset, SparseDataset):
        symbols, points = _split_sparse_rows(dataset.rows, rows, get_units)
    else:
        symbols, points = _split_columns(dataset, rows, get_units)
    unequal = Problem.from_query_and_reference(
        HammingCount(), make_dataset("X", symbols), None
    ).compute_matrix(scheduler)
    if points is None:
        return unequal
    distances = Problem.from_query_and_reference(
        Chebyshev(), make_dataset("X", points), None
    ).compute_matrix(scheduler)
    return unequal + np.where(distances > _MIN_SIGNIFICANT_DIFFERENCE, distances, 0)


def _split_columns(dataset: Dataset, rows: Array, get_units: UnitFunction) -> SymbolsAndNumbers:
    symbols, numbers = [], []
    for column in dataset.get_columns():
        if get_units is None or not _is_real(column):
            codes = column.insert_nan(encode_symbols(column.to_symbols(), {}))
            symbols.append(np.nan_to_num(codes, nan=-1))
        else:
            symbols.append(column.missing)
            numbers.append(np.where(column.missing, np.nan, column.values.astype(float)))
    if get_units is None or not numbers:
        return np.column_stack(symbols)[rows], None
    points = np.nan_to_num(np.column_stack(numbers), nan=np.nan, posinf=0, neginf=0)
    units = get_units(points)
    scaled = np.nan_to_num(points[rows]) / np.where(units > 0, units, 1)
    return np.column_stack(symbols)[rows], scaled


def _split_sparse_rows(
    sparse_rows: CsrRows, rows: Array, get_units: UnitFunction
) -> SymbolsAndNumbers:
    if get_units is None or sparse_rows.dtype == bool:
        codes = np.unique(sparse_rows.values, return_inverse=True)[1] + 1.0
        return replace(sparse_rows.as_float64(), values=codes)[rows], None
    points = sparse_rows.as_float64().filter_entries(~np.isinf(sparse_rows.values))
    moments, selected = Moments.from_values(points), points[rows]
    units = np.broadcast_to(
        get_units(np.stack([moments.minimum, moments.maximum])), sparse_rows.feature_count
    )
    missing, non_missing = (
        selected.filter_entries(np.isnan(selected.values) == is_nan) for is_nan in (True, False)
    )
    scaled = non_missing.values / np.where(units > 0, units, 1)[non_missing.indices]
    return replace(missing, values=np.ones(len(missing.values))), replace(
        non_missing, values=scaled
    )


def _is_real(column: Column) -> bool:
    return column.values.dtype.kind in "iuf" and not column.is_category
