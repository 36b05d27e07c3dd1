"""Detects overflow and saturation that the generated rows cause in a user's function."""

import math

import numpy as np

from proxim._axioms._evidence import Witness
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.storages import replace_storage
from proxim._pairwise.matrix import paired
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._callbacks import as_callback
from proxim.measures._custom import Custom

_SHRINK_FACTORS = 2 ** (-np.arange(160)[:, None] / 8)  # geometric from 1 to 1e-6, ratio 0.92
_SATURATION_RATIO = 1e-6  # relative to the largest difference; above sqrt(epsilon)
_MAX_SAFE_MAGNITUDE = 10  # exp(10) ** 2 is far from overflow


def compute_values_without_overflow(
    measure: Custom, dataset: Dataset, scheduler: Scheduler
) -> Array:
    """Return the matrix of all pairs, with NaN where the arithmetic overflowed."""
    if not callable(as_callback(measure.function)):  # compiled code does not report an overflow
        values = Problem.from_datasets(measure, dataset, dataset).compute_matrix(scheduler)
        return np.where(np.isinf(values) & _find_large_pairs(dataset), np.nan, values)
    return _compute_matrix_catching_overflow(measure, dataset, scheduler, math.nan)


def find_overflows(measure: Custom, dataset: Dataset) -> Array:
    """Return a mask of the pairs whose value is NaN because of overflow."""
    if not callable(as_callback(measure.function)):
        return _find_large_pairs(dataset)
    return np.asarray(
        ~np.isnan(_compute_matrix_catching_overflow(measure, dataset, Scheduler(1), 0.0))
    )


def _find_large_pairs(dataset: Dataset) -> Array:
    is_large = np.abs(dataset.to_numbers()).max(axis=1) > _MAX_SAFE_MAGNITUDE
    return np.asarray(is_large | is_large[:, None])


def _compute_matrix_catching_overflow(
    measure: Custom, dataset: Dataset, scheduler: Scheduler, overflow_value: float
) -> Array:
    def call_function_catching_overflow(x: Array, y: Array) -> float:
        try:
            return measure.function(x, y)
        except (OverflowError, FloatingPointError):
            return overflow_value

    with np.errstate(all="ignore", over="raise"):
        problem = Problem.from_datasets(
            measure._replace(function=call_function_catching_overflow), dataset, dataset
        )
        return problem.compute_matrix(scheduler)


def is_saturated(measure: Custom, dataset: Dataset, pair: Witness) -> bool:
    """Return whether the rows of `pair` tie only because the function saturates, as tanh does.

    Both rows are scaled by _SHRINK_FACTORS. The difference of the values then grows continuously
    under saturation, jumps under clipping or rounding, and stays 0 for an ignored feature.
    """
    x, y = (row * _SHRINK_FACTORS for row in dataset.to_numbers()[list(pair)])
    try:
        with np.errstate(all="ignore"):
            differences = np.abs(paired(x, y, measure) - paired(x, x, measure))
    except (ArithmeticError, ValueError):  # the function rejects the scaled rows
        return False
    differences = differences[np.isfinite(differences) & (differences > 0)]
    return len(differences) > 0 and bool(
        differences[:3].max() < _SATURATION_RATIO * differences.max()
    )


def is_last_feature_ignored(measure: Custom, dataset: Dataset, values: Array) -> bool:
    rows = dataset.to_numbers().copy()
    rows[:, -1] = rows[0, -1]
    recomputed = compute_values_without_overflow(
        measure, replace_storage(dataset, rows), Scheduler(1)
    )
    return np.array_equal(values, recomputed, equal_nan=True)
