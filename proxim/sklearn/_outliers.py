"""The local outlier factor estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.neighbors import LocalOutlierFactor as SklearnLocalOutlierFactor
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from proxim._data.columns import Array
from proxim._neighbors.outlier_factor import compute_densities, compute_outlier_factors
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim.sklearn._metrics import extend_constraints
from proxim.sklearn._search import NeighborEstimator

_DEFAULT_OFFSET = -1.5  # for contamination="auto"
_MAX_PLAUSIBLE_FACTOR = 1e7  # A larger factor results from a neighbor with k copies.


def _require_novelty(estimator: Any) -> bool:
    if not estimator.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False; negative_outlier_factor_ holds "
            "the scores of the training rows"
        )
    return True


@register_pickle_path("proxim.sklearn.LocalOutlierFactor")
class LocalOutlierFactor(NeighborEstimator, SklearnLocalOutlierFactor):
    """scikit-learn's `LocalOutlierFactor`, for any dissimilarity.

    It also has the attributes `measure_` and `index_` of `NearestNeighbors`.

    Examples
    --------
    >>> from proxim.sklearn import LocalOutlierFactor
    >>> LocalOutlierFactor(2, metric="gower").fit_predict([[1], [2], [3], [40]]).tolist()
    [1, 1, 1, -1]
    """

    _parameter_constraints = extend_constraints(SklearnLocalOutlierFactor)
    _stored_fields: ClassVar = NeighborEstimator._stored_fields | {
        "k_distances": StoredField("_k_distances"),
        "densities": StoredField("_densities"),
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows of `X`, and compute their outlier factors. `y` is not used."""
        self._fit_index(X, self._make_measure())
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors={self.n_neighbors} exceeds the n_samples={self.n_samples_fit_} of X, "
                "so n_neighbors will be set to (n_samples - 1)",
                stacklevel=2,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, self.n_samples_fit_ - 1))
        distances, indices = self._find_neighbors(None, self.n_neighbors_)
        self._k_distances = distances[:, -1].copy()
        self._densities = compute_densities(distances, indices, self._k_distances)
        factors = compute_outlier_factors(self._densities, indices, self._densities)
        self.negative_outlier_factor_ = -factors
        self.offset_ = (
            _DEFAULT_OFFSET
            if self.contamination == "auto"
            else np.percentile(-factors, 100.0 * self.contamination)
        )
        if factors.max() > _MAX_PLAUSIBLE_FACTOR and not self.novelty:
            warnings.warn(
                "Duplicate values are leading to incorrect results. Increase the number of "
                "neighbors for more accurate results.",
                stacklevel=2,
            )
        return self

    @available_if(_require_novelty)
    def score_samples(self, X: Any) -> Array:
        """Return the negated outlier factors of the new rows `X`. It needs `novelty=True`."""
        check_is_fitted(self, "offset_")
        distances, indices = self._find_neighbors(X, self.n_neighbors_)
        densities = compute_densities(distances, indices, self._k_distances)
        return -compute_outlier_factors(densities, indices, self._densities)
