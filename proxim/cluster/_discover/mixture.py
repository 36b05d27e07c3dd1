"""A Gaussian mixture whose components share one covariance matrix, each with its own scale."""

from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array

_RIDGE = 0.02  # the multiple of the mean variance that is added in every direction
_SCALE_PRIOR = 0.1  # the weight of the pooled scale, as a fraction of the mean component size


class Mixture(NamedTuple):
    whitening: Array  # of shape (dimension, dimension)
    centers: Array  # in whitened coordinates
    variances: Array
    sizes: Array

    @classmethod
    def from_memberships(cls, points: Array, memberships: Array) -> Self:
        """Return the M step's estimate. `memberships` has the shape (components, points)."""
        point_count, dimension = points.shape
        sizes = memberships.sum(axis=1) + 1e-9
        means = memberships @ points / sizes[:, None]
        scatter = add_ridge(points.T @ points - (means.T * sizes) @ means, point_count)
        whitening = np.linalg.inv(np.linalg.cholesky(scatter / point_count)).T
        whitened, centers = points @ whitening, means @ whitening
        squares = memberships @ np.einsum("ij,ij->i", whitened, whitened)
        squares = (squares - sizes * np.einsum("ij,ij->i", centers, centers)).clip(1e-9)
        variances = (squares + _SCALE_PRIOR * squares.mean()) / (
            sizes + _SCALE_PRIOR * sizes.mean()
        )
        return cls(whitening, centers, variances / dimension, sizes)

    def compute_log_densities(self, points: Array) -> Array:
        """Return the weighted log density of each component at `points`, up to a constant."""
        result = compute_squared_distances(self.centers, points @ self.whitening)
        result *= -0.5 / self.variances[:, None]
        result += (np.log(self.sizes) - points.shape[1] / 2 * np.log(self.variances))[:, None]
        return result

    def compute_memberships(self, points: Array) -> Array:
        """Return the E step's probabilities, of shape (components, points)."""
        return normalize_log_densities(self.compute_log_densities(points))


def add_ridge(scatter: Array, point_count: int) -> Array:
    """Return the `scatter` matrix of `point_count` points, with its diagonal raised in place."""
    dimension = len(scatter)
    mean_variance = max(scatter.trace() / dimension, 1e-9 * point_count)
    scatter.flat[:: dimension + 1] += mean_variance * (_RIDGE + 2 * dimension / point_count)
    return scatter


def normalize_log_densities(values: Array) -> Array:
    """Return the softmax of each column of `values`, in place."""
    values -= values.max(axis=0)
    np.exp(values.clip(-30, out=values), out=values)
    return np.divide(values, values.sum(axis=0), out=values)


def compute_squared_distances(centers: Array, points: Array) -> Array:
    """Return the squared Euclidean distances, of shape (centers, points)."""
    result = -2 * centers @ points.T
    result += np.einsum("ij,ij->i", points, points)
    result += np.einsum("ij,ij->i", centers, centers)[:, None]
    return result


def encode_memberships(labels: Array) -> Array:
    """Return the indicators of the labels that occur, of shape (labels, points)."""
    return (labels == np.flatnonzero(np.bincount(labels))[:, None]).astype(float)


def fit_mixture(points: Array, labels: Array, step_count: int) -> Mixture:
    """Return the mixture of the `labels`, after `step_count` steps of expectation-maximization."""
    mixture = Mixture.from_memberships(points, encode_memberships(labels))
    for _ in range(step_count):
        mixture = Mixture.from_memberships(points, mixture.compute_memberships(points))
    return mixture


def fit_means(points: Array, labels: Array, step_count: int) -> Array:
    """Return the means of the `labels`, after `step_count` steps of Lloyd's algorithm."""
    for _ in range(step_count):
        labels = find_nearest_means(points, fit_means(points, labels, 0))
    memberships = encode_memberships(labels)
    return np.asarray(memberships @ points / memberships.sum(axis=1, keepdims=True))


def find_nearest_means(points: Array, means: Array) -> Array:
    """Return the index of the nearest of the `means` to each of `points`."""
    return np.asarray((points @ means.T - np.einsum("ij,ij->i", means, means) / 2).argmax(axis=1))
