"""Combines the values of each query's neighbors: weighted means, medians and votes.

`values`, `codes` and `weights` have one row per query and one column per neighbor, nearest first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.votes import sum_weights_by_code

Weighting = str | Callable[[Array], Any] | None


def compute_neighbor_weights(distances: Array, weighting: Weighting) -> Array:
    """Return the float64 weights for `weighting`: "uniform", "distance" or a function.

    None, also as the result of the function, means "uniform". Under "distance" a weight is the
    reciprocal distance, but if a row has neighbors at distance 0, they alone count.
    """
    if weighting == "distance":
        with np.errstate(divide="ignore", over="ignore"):
            weights = np.divide(1, distances, dtype=float)
        is_infinite = np.isinf(weights)
        return np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
    if not callable(weighting) or (result := weighting(distances)) is None:
        return np.ones(distances.shape)
    if np.shape(result) != distances.shape:
        raise ValueError(
            f"weights returned the shape {np.shape(result)}, expected that of the distances, "
            f"{distances.shape}"
        )
    return np.asarray(result, float)


def compute_weighted_means(values: Array, weights: Array) -> Array:
    """Return each row's weighted mean. `values` may have a third axis, of outputs."""
    weights = weights if values.ndim == 2 else weights[:, :, None]
    return (values * weights).sum(axis=1) / weights.sum(axis=1)


def find_median_neighbors(values: Array, weights: Array) -> Array:
    """Return the column of each row's lower weighted median."""
    order = values.argsort(axis=1, kind="stable")
    cumulative_weights = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    ranks = (cumulative_weights >= cumulative_weights[:, -1:] / 2).argmax(axis=1)
    return order[np.arange(len(order)), ranks]


def find_majority_neighbors(codes: Array, weights: Array) -> Array:
    """Return the first column of each row whose code has the largest total weight."""
    return sum_weights_by_code(codes, weights).argmax(axis=1)


def find_majority_classes(codes: Array, weights: Array) -> Array:
    """Return each row's lowest code that has the largest total weight."""
    totals = np.asfortranarray(sum_weights_by_code(codes, weights))  # reduces short rows faster
    is_outvoted = totals < totals.max(axis=1, keepdims=True)
    return np.where(is_outvoted, codes.max(), np.asfortranarray(codes)).min(axis=1)


def compute_class_probabilities(codes: Array, weights: Array, class_count: int) -> Array:
    """Return each code's fraction of each row's weight, of shape (rows, class_count)."""
    cells = codes + class_count * np.arange(len(codes))[:, None]
    totals: Array = np.bincount(cells.ravel(), weights.ravel(), len(codes) * class_count)
    totals = totals.reshape(len(codes), class_count)
    totals /= totals.sum(axis=1, keepdims=True)
    return totals
