"""Classification and regression by the k nearest neighbors."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.neighbors import KNeighborsClassifier as SklearnKNeighborsClassifier
from sklearn.neighbors import KNeighborsRegressor as SklearnKNeighborsRegressor
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from proxim._data.columns import Array
from proxim._data.row_arguments import check_row_alignment
from proxim._neighbors.weighting import (
    compute_class_probabilities,
    compute_neighbor_weights,
    compute_weighted_means,
    find_majority_classes,
)
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim.sklearn._metrics import extend_constraints
from proxim.sklearn._search import NeighborEstimator


class _NeighborPredictor(NeighborEstimator):
    """An estimator that combines the targets of a row's neighbors."""

    weights: Any

    _stored_fields: ClassVar = NeighborEstimator._stored_fields | {
        "targets": StoredField("_targets")
    }

    def _encode_targets(self, targets: Array) -> Array:
        """Return a copy of `targets` in the form that `predict` reads."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the rows `X` and their targets `y`, and fit the measure to `X`."""
        measure = self._make_measure()
        self._discard_attributes("_targets")  # A failure leaves the estimator unfitted.
        if issparse(targets := validate_data(self, y=y, multi_output=True)):
            raise TypeError("y is sparse, but it must be dense; use y.toarray()")
        self._fit_index(X, measure)
        if len(targets) != self.n_samples_fit_:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {self.n_samples_fit_} and "
                f"{len(targets)}"
            )
        if hasattr(index := getattr(X, "index", None), "equals"):
            check_row_alignment("y", len(targets), getattr(y, "index", None), len(X), index, "X")
        self._targets = self._encode_targets(targets)
        return self

    def _find_weighted_neighbors(self, X: Any) -> tuple[Array, Array]:
        """Return the indices and the weights of the neighbors of `X`."""
        check_is_fitted(self, "_targets")
        distances, indices = self.kneighbors(X)
        weights = compute_neighbor_weights(distances, self.weights)
        if self.weights not in (None, "uniform") and not (has_weight := weights.any(axis=1)).all():
            raise ValueError(
                f"weights is 0 for all neighbors of row {has_weight.argmin()} of X; it must be "
                "positive for at least one"
            )
        return indices, weights


@register_pickle_path("proxim.sklearn.KNeighborsClassifier")
class KNeighborsClassifier(_NeighborPredictor, SklearnKNeighborsClassifier):
    """scikit-learn's `KNeighborsClassifier`, for any dissimilarity.

    It also has the attributes `measure_` and `index_` of `NearestNeighbors`.

    Examples
    --------
    >>> from proxim.sklearn import KNeighborsClassifier
    >>> model = KNeighborsClassifier(1, metric=px.GreatCircle())
    >>> model.fit([[0, 170], [0, -100]], ["east", "west"]).predict([[0, -175]]).tolist()
    ['east']
    """

    _parameter_constraints = extend_constraints(SklearnKNeighborsClassifier)

    def _encode_targets(self, targets: Array) -> Array:
        """Set `classes_`, and return each row's class index, of shape (outputs, rows)."""
        if targets.shape[1:] == (1,):
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected. Please change the "
                "shape of y to (n_samples,), for example using ravel().",
                DataConversionWarning,
                stacklevel=3,
            )
        check_classification_targets(targets)
        outputs = targets.reshape(len(targets), -1).T
        classes, codes = zip(*(np.unique(y, return_inverse=True) for y in outputs), strict=True)
        self.outputs_2d_ = len(outputs) > 1
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        return np.array(codes, np.int64)

    def _get_outputs(self) -> list[tuple[Array, Array]]:
        """Return, for each output, its classes and the class index of each training row."""
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return list(zip(classes, self._targets, strict=True))

    def predict(self, X: Any) -> Array:
        """Return the class with the largest weight among the neighbors, or the first in a tie."""
        indices, weights = self._find_weighted_neighbors(X)
        predictions = [
            classes[find_majority_classes(codes[indices], weights)]
            for classes, codes in self._get_outputs()
        ]
        return np.column_stack(predictions) if self.outputs_2d_ else predictions[0]

    def predict_proba(self, X: Any) -> Any:
        """Return each class's fraction of the neighbors' weight; for several outputs, a list."""
        indices, weights = self._find_weighted_neighbors(X)
        probabilities = [
            compute_class_probabilities(codes[indices], weights, len(classes))
            for classes, codes in self._get_outputs()
        ]
        return probabilities if self.outputs_2d_ else probabilities[0]


@register_pickle_path("proxim.sklearn.KNeighborsRegressor")
class KNeighborsRegressor(_NeighborPredictor, SklearnKNeighborsRegressor):
    """scikit-learn's `KNeighborsRegressor`, for any dissimilarity.

    It also has the attributes `measure_` and `index_` of `NearestNeighbors`.

    Examples
    --------
    >>> from proxim.sklearn import KNeighborsRegressor
    >>> model = KNeighborsRegressor(2, metric=px.Euclidean(periods=[24]))
    >>> model.fit([[1], [12], [22]], [8, 20, 11]).predict([[0]]).tolist()
    [9.5]
    """

    _parameter_constraints = extend_constraints(SklearnKNeighborsRegressor)

    def _encode_targets(self, targets: Array) -> Array:
        dtypes = [np.float64, np.float32]
        return check_array(targets, dtype=dtypes, ensure_2d=False, copy=True, input_name="y")

    def predict(self, X: Any) -> Array:
        """Return the weighted mean of the neighbors' targets."""
        indices, weights = self._find_weighted_neighbors(X)
        means = compute_weighted_means(self._targets[indices], weights)
        keeps_f32 = self._targets.dtype == np.float32 and self.weights in (None, "uniform")
        return means.astype(np.float32) if keeps_f32 else means
