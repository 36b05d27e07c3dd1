"""A mixture of multivariate t distributions, with one regularized scatter matrix per component.

The heavy tails keep outliers from moving a component or taking one for themselves.
"""

from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim.cluster._discover.mixture import add_ridge, encode_memberships, normalize_log_densities

_DEGREES_OF_FREEDOM = 4
# A component's scatter matrix is a weighted mean of its local estimate and the pooled one.
_MAX_LOCAL_WEIGHT = 0.7
_POOLED_ROWS_PER_AXIS = 2  # a component with this many rows per axis gets half of that weight
_SIZE_EXPONENT = 0.5  # a component's prior probability is proportional to its size to this power
_MIN_MEMBERSHIP = 1e-3  # a point with less is left out of a component's estimate
_STEP_COUNT = 5


class StudentMixture(NamedTuple):
    means: Array
    whitenings: Array  # of shape (components, dimension, dimension), upper triangular
    log_factors: Array  # of the densities, up to a common constant

    @classmethod
    def from_labels(cls, points: Array, labels: Array) -> Self:
        """Return the mixture that expectation-maximization fits, starting from `labels`."""
        memberships = encode_memberships(labels)
        mixture = cls._from_memberships(points, memberships, memberships)
        for _ in range(_STEP_COUNT - 1):
            ratios = mixture._compute_distance_ratios(points)
            memberships = normalize_log_densities(mixture._convert_to_log_densities(ratios))
            weights = memberships * (1 + points.shape[1] / _DEGREES_OF_FREEDOM) / ratios
            mixture = cls._from_memberships(points, memberships, weights)
        return mixture

    @classmethod
    def _from_memberships(cls, points: Array, memberships: Array, weights: Array) -> Self:
        """Return the M step's estimate. `weights` are the `memberships`, lowered for outliers."""
        point_count, dimension = points.shape
        sizes = memberships.sum(axis=1) + 1e-9
        means = weights @ points / (weights.sum(axis=1, keepdims=True) + 1e-9)
        scatters = np.empty((len(means), dimension, dimension))
        for index, mean in enumerate(means):
            members = np.flatnonzero(memberships[index] > _MIN_MEMBERSHIP)
            offsets = points[members] - mean
            scatters[index] = (offsets.T * weights[index, members]) @ offsets
        pooled = add_ridge(scatters.sum(axis=0), point_count) / point_count
        local_weights = _MAX_LOCAL_WEIGHT * sizes / (sizes + _POOLED_ROWS_PER_AXIS * dimension)
        local_weights = local_weights[:, None, None]
        scatters = local_weights * scatters / sizes[:, None, None] + (1 - local_weights) * pooled
        whitenings = np.linalg.inv(np.linalg.cholesky(scatters)).transpose(0, 2, 1)
        log_determinants = np.log(whitenings.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return cls(means, whitenings, log_determinants + _SIZE_EXPONENT * np.log(sizes))

    def compute_log_densities(self, points: Array) -> Array:
        """Return the weighted log density of each component at `points`, up to a constant."""
        return self._convert_to_log_densities(self._compute_distance_ratios(points))

    def _compute_distance_ratios(self, points: Array) -> Array:
        """Return 1 + Mahalanobis distance ** 2 / degrees of freedom, per component and point."""
        squares = np.empty((len(self.means), len(points)))
        for mean, whitening, output in zip(self.means, self.whitenings, squares, strict=True):
            whitened = (points - mean) @ whitening
            np.einsum("ij,ij->i", whitened, whitened, out=output)
        return 1 + squares / _DEGREES_OF_FREEDOM

    def _convert_to_log_densities(self, ratios: Array) -> Array:
        exponent = (_DEGREES_OF_FREEDOM + self.means.shape[1]) / 2
        return np.asarray(self.log_factors[:, None] - exponent * np.log(ratios))
