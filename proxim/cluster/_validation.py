"""Validation of the data, measure and parameters that the clustering functions receive."""

import math
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.precomputed_errors import guess_matrix_kind
from proxim._data.readers.dispatch import read_dataset
from proxim._data.storages import ColumnarDataset, SparseDataset
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._conversions import is_precomputed
from proxim.measures._registry import MeasureLike, as_measure

SPECIFY_MEASURE_ADVICE = "say measure='precomputed', or measure='euclidean' if they are features"
_MAX_SAMPLE_SIZE = 500  # the number of rows and columns that are tested for a proximity matrix


def bind_default_measure(X: Any, measure: MeasureLike | None, sample_weight: Any = None) -> Problem:
    """Return the problem of X against itself. If `measure` is None, it is Euclidean."""
    if measure is not None:
        return Problem.from_query_and_reference(measure, X, None, sample_weight=sample_weight)
    reject_proximity_matrix(dataset := read_dataset(X, "X"), SPECIFY_MEASURE_ADVICE)
    return Problem.from_query_and_reference("euclidean", dataset, None)


def make_self_problem(
    X: Any,
    measure: MeasureLike | None,
    scheduler: Scheduler,
    operation: str,
    sample_weight: Any = None,
) -> Problem:
    """Return the validated, symmetric problem of X against itself. Errors name `operation`."""
    try:
        problem = bind_default_measure(X, measure, sample_weight)
    except ValueError:
        _reject_condensed_matrix(X, measure)
        raise
    problem.require_symmetry(operation)
    problem.check_values(scheduler)
    check_custom_measure(problem)
    return problem


def _reject_condensed_matrix(X: Any, measure: MeasureLike | None) -> None:
    """Raise ValueError if X, which could not be read as rows, has the shape of `pdist`'s result."""
    if not isinstance(X, np.ndarray) or X.ndim != 1 or X.dtype.kind != "f" or not len(X):
        return
    row_count = math.isqrt(2 * len(X)) + 1
    if math.comb(row_count, 2) == len(X) and not is_precomputed(as_measure(measure or "euclidean")):
        raise ValueError(
            f"X is one-dimensional, and its {len(X)} values look like the condensed distance "
            f"matrix of {row_count} rows, as from pdist; pass measure='precomputed', or "
            "X.reshape(-1, 1) if they are one feature"
        ) from None


def reject_proximity_matrix(dataset: Dataset, advice: str) -> None:
    """Raise ValueError, ending in `advice`, if `dataset` appears to be a proximity matrix.

    Clustering the rows of a distance matrix as features gives plausible but wrong clusters.
    """
    if len(dataset) != dataset.feature_count or len(dataset) < 3 or dataset.contains_booleans:
        return
    if isinstance(dataset, ColumnarDataset) and any(
        c.content != "numbers" or c.is_category for c in dataset.get_columns()
    ):
        return
    step = math.ceil(len(dataset) / _MAX_SAMPLE_SIZE)
    if isinstance(dataset, SparseDataset):
        sample = dataset.rows[::step].iterate_dense_blocks()
        values = np.vstack([block[:, ::step].astype(float) for block in sample])
    else:
        values = dataset.to_numbers()[::step, ::step].astype(float)
    if kind := guess_matrix_kind(values):
        raise ValueError(
            f"{dataset.label} looks like a {kind} matrix, not rows of features; {advice}"
        )


class TooFewDistinctRowsError(ValueError):
    """There are more clusters than the `distinct_count` distinct rows."""

    distinct_count: int


def require_distinct_rows(
    n_clusters: int, distinct_count: int, weights: Array | None = None
) -> None:
    """Raise ValueError if `n_clusters` exceeds `distinct_count`, which omits rows of weight 0."""
    if n_clusters > distinct_count:
        qualifier = "" if weights is None or weights.all() else " of positive sample_weight"
        error = TooFewDistinctRowsError(
            f"n_clusters is {n_clusters}, but X has only {distinct_count} distinct rows"
            f"{qualifier} under this measure, so copies of a row would get different labels; "
            "lower n_clusters"
        )
        error.distinct_count = distinct_count
        raise error


def get_self_similarity(problem: Problem, operation: str) -> float:
    """Return the offset that turns signed values into dissimilarities.

    It is the upper bound of a similarity, and 0 for a dissimilarity.
    """
    upper_bound = problem.measure.bounds[1] if problem.measure._sign < 0 else 0
    if np.isinf(upper_bound):
        raise ValueError(
            f"{operation} needs a dissimilarity, and {problem.measure!r} has no upper bound to "
            "subtract it from; convert it with to_dissimilarity"
        )
    return upper_bound


def reject_negative_distance(problem: Problem, min_value: float, operation: str) -> None:
    """Raise ValueError if `min_value`, the smallest dissimilarity, is negative."""
    if min_value < 0:
        raise ValueError(
            f"{operation} needs distances that are never negative, but {problem.measure!r} gives "
            f"{min_value:g}; shift its values, or choose another measure"
        )
