"""The local outlier factor (Breunig et al.), from the results of k-nearest-neighbor searches."""

import numpy as np

from proxim._data.columns import Array

_MIN_MEAN_DISTANCE = 1e-10  # keeps the density of a row with k copies finite, as in scikit-learn


def compute_densities(distances: Array, indices: Array, k_distances: Array) -> Array:
    """Return the local reachability density of each query, given its neighbors.

    `k_distances` holds each reference row's distance to its own k-th neighbor.
    """
    reachability_distances = np.maximum(distances, k_distances[indices])
    mean_distances = reachability_distances.mean(axis=1)
    if (is_infinite := np.isinf(mean_distances)).any():
        raise ValueError(
            f"row {is_infinite.argmax()} of X has an infinite distance among its neighbors, so it "
            "has no density; lower n_neighbors, or choose another metric"
        )
    return 1 / (mean_distances + _MIN_MEAN_DISTANCE)


def compute_outlier_factors(densities: Array, indices: Array, reference_densities: Array) -> Array:
    """Return the mean density of each query's neighbors `indices`, over its own density."""
    return reference_densities[indices].mean(axis=1) / densities
