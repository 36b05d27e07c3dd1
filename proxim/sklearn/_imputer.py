"""The nearest-neighbor imputer."""

import functools
import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.impute import KNNImputer as SklearnKNNImputer
from sklearn.impute import MissingIndicator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from proxim._data.columns import Array, Column, read_column
from proxim._data.dataset import Dataset
from proxim._data.filling import (
    contains_numbers,
    fill_frame,
    fill_matrix,
    find_missing_cells,
    mark_missing_values,
)
from proxim._data.objects import ObjectDataset
from proxim._data.sparse import is_sparse
from proxim._data.storages import DenseDataset, make_dataset
from proxim._neighbors.imputation import impute_columns
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim.measures._base import Measure
from proxim.measures._conversions import get_base_measure, is_precomputed
from proxim.measures._custom import Custom
from proxim.measures._fitting import fit_missing_statistics
from proxim.sklearn._base import replace_measure_parameters
from proxim.sklearn._metrics import MetricEstimator, extend_constraints, is_function


def _encode_rows(dataset: Dataset) -> dict[str, Any]:
    columns = [column.to_state() for column in dataset.get_columns()]
    return {"columns": columns, "names": dataset.names}


def _decode_rows(state: dict[str, Any]) -> Dataset:
    return make_dataset("X", list(map(Column.from_state, state["columns"])), state["names"])


@register_pickle_path("proxim.sklearn.KNNImputer")
class KNNImputer(MetricEstimator, SklearnKNNImputer):
    """scikit-learn's `KNNImputer`, for any dissimilarity, and for categories and dates too.

    A cell's donors are the `n_neighbors` nearest training rows that have a value in its column.
    Numbers get their weighted mean, dates and durations their weighted median, and categories the
    value with the largest weight, or the nearest in a tie. A measure without a policy for missing
    values is given `missing="skip"`.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.

    Examples
    --------
    >>> from proxim.sklearn import KNNImputer
    >>> rows = [[20, "Ayr"], [22, None], [60, "Ely"], [None, "Ely"]]
    >>> KNNImputer(n_neighbors=1, metric="gower").fit_transform(rows).tolist()
    [[20, 'Ayr'], [22, 'Ayr'], [60, 'Ely'], [60.0, 'Ely']]
    """

    _parameter_constraints = extend_constraints(SklearnKNNImputer)
    _stored_fields: ClassVar = {"rows": StoredField("_training_rows", _encode_rows, _decode_rows)}

    def _resolve_measure(self) -> Measure:
        if is_function(self.metric):  # Only objects reach a function with their missing values.
            function = functools.partial(self.metric, missing_values=math.nan)
            return Custom(function, kind="dissimilarity", objects=True)
        measure = super()._resolve_measure()
        if measure.missing == "raise" and "skip" in get_base_measure(measure)._policies:
            return replace_measure_parameters(measure, {"missing": "skip"})
        return measure

    def _has_placeholder(self) -> bool:
        """Return whether `missing_values` is a value that proxim does not read as missing."""
        return not read_column([self.missing_values]).missing[0]

    def _read_rows(self, X: Any, measure: Measure, reset: bool) -> Dataset:
        if is_sparse(X):
            raise TypeError("X is sparse, but KNNImputer needs dense data; use X.toarray()")
        dataset, has_placeholder = self._read_input(X, measure, reset), self._has_placeholder()
        if isinstance(dataset, DenseDataset):
            allowed = True if has_placeholder else "allow-nan"
            check_array(dataset.matrix, ensure_all_finite=allowed, input_name="X")
        return mark_missing_values(dataset, self.missing_values) if has_placeholder else dataset

    def _bind_rows(self, queries: Dataset) -> Problem:
        reference = self._training_rows
        if self.measure_._input_type == "objects":
            queries, reference = (
                ObjectDataset("X", list(dataset.to_numbers().astype(float)))
                for dataset in (queries, reference)
            )
        return Problem.from_datasets(self.measure_, queries, reference)

    def _find_output_columns(self) -> Array:
        is_empty = find_missing_cells(self._training_rows).all(axis=0)
        return np.flatnonzero(~is_empty | self.keep_empty_features)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows of `X`, and fit the measure to them. `y` is not used."""
        if is_precomputed(measure := self._make_measure()):
            raise ValueError("metric must not be 'precomputed', since X holds the values to fill")
        dataset = self._read_rows(X, measure, reset=True).copy()
        self._training_rows: Dataset = dataset
        self.measure_ = (
            measure if is_function(self.metric) else fit_missing_statistics(measure, dataset)
        )
        self._bind_rows(dataset).check_values(Scheduler())
        self.indicator_ = None
        if self.add_indicator:
            indicator = MissingIndicator(error_on_new=False).set_output(transform="default")
            self.indicator_ = indicator.fit(np.where(find_missing_cells(dataset), np.nan, 0))
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of `X` with its missing values filled, in the training column order.

        The result is an array of floats if all training columns hold numbers or booleans.
        Otherwise it is a frame if `X` is one, and an array of objects if not.
        """
        check_is_fitted(self, "indicator_")
        reference, dataset = self._training_rows, self._read_rows(X, self.measure_, reset=False)
        queries = dataset.align_columns(reference.names, reference.feature_count, "the training X")
        problem = self._bind_rows(queries)
        fills = impute_columns(
            problem, Scheduler(), queries, reference, self.n_neighbors, self.weights
        )
        columns = self._find_output_columns()
        indicated_columns = [] if self.indicator_ is None else self.indicator_.features_
        indicators = find_missing_cells(queries)[:, indicated_columns]
        is_numeric = all(map(contains_numbers, reference.get_columns()))
        if is_numeric or not hasattr(X, "columns"):
            matrix = fill_matrix(queries, fills, columns, is_numeric)
            return np.hstack([matrix, indicators]) if len(indicated_columns) else matrix
        indicator_names = self.get_feature_names_out()[len(columns) :]
        new_columns = dict(zip(indicator_names, indicators.T, strict=True))
        return fill_frame(X, queries, fills, columns, new_columns)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`."""
        check_is_fitted(self, "indicator_")
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        kept_names = names[self._find_output_columns()]
        if self.indicator_ is None:
            return kept_names
        return np.concatenate([kept_names, self.indicator_.get_feature_names_out(names)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self._has_placeholder()
        tags.input_tags.sparse = False
        return tags
