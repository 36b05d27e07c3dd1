"""The base classes of the estimators: input validation, nested parameters, tags and pickling."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._data.row_arguments import read_sample_weight
from proxim._data.storages import ColumnarDataset, DenseDataset
from proxim._preprocessing.incomplete import take_rows
from proxim._utils.scheduler import Progress
from proxim._utils.serialization import StoredField
from proxim._utils.validation import is_sequence
from proxim.measures._base import Measure
from proxim.measures._conversions import get_base_measure, is_precomputed, replace_base_measure
from proxim.measures._registry import as_measure


def require_dissimilarity(measure: Measure, name: str) -> None:
    """Raise a ValueError if `measure`, the value of the parameter `name`, is a similarity."""
    if measure.kind != "dissimilarity":
        raise ValueError(
            f"{name} must be a dissimilarity, but {measure!r} is a similarity; see to_dissimilarity"
        )


def require_samples(dataset: Dataset, row_count: int, name: str) -> None:
    """Raise a ValueError if `row_count`, the value of parameter `name`, exceeds the rows of X."""
    if row_count > len(dataset):
        raise ValueError(f"{name}={row_count} exceeds the n_samples={len(dataset)} of X")


def read_weights(sample_weight: Any, dataset: Dataset) -> Array | None:
    """Return the result of `read_sample_weight`. As in scikit-learn, a number weights every row."""
    if sample_weight is not None and not is_sequence(sample_weight):  # It may have __array__.
        array = np.asarray(sample_weight)
        sample_weight = array if array.ndim else np.full(len(dataset), array)
    return read_sample_weight(sample_weight, dataset)


def take_samples(X: Any, dataset: Dataset, rows: Array) -> Any:
    """Return the `rows` of `X`, as an array if they are dense numbers, and else in its type."""
    return dataset.matrix[rows] if isinstance(dataset, DenseDataset) else take_rows(X, rows)


def get_measure_parameters(measure: Measure) -> dict[str, Any]:
    """Return the parameters of `measure`, or of the measure inside its conversions."""
    base_measure = get_base_measure(measure)
    has_weights = base_measure._takes_weights and not is_precomputed(base_measure)
    return ({"weights": None} if has_weights else {}) | base_measure._arguments


def replace_measure_parameters(measure: Measure, parameters: dict[str, Any]) -> Measure:
    """Return `measure` with `parameters`, as named by `get_measure_parameters`, replaced."""
    current = get_measure_parameters(measure)
    if all(name in current and value is current[name] for name, value in parameters.items()):
        return measure
    try:
        return replace_base_measure(measure, get_base_measure(measure)._replace(**parameters))
    except TypeError as error:
        # Python's message for an unknown keyword names the private base class of the measure.
        for name in parameters:
            if f"unexpected keyword argument {name!r}" in str(error):
                class_name = type(get_base_measure(measure)).__name__
                raise TypeError(
                    f"cannot set {name} of {measure!r}: {class_name} has no such parameter"
                ) from None
        raise TypeError(f"cannot set {', '.join(parameters)} of {measure!r}: {error}") from None


class MeasureEstimator(BaseEstimator):
    """An estimator with a parameter that selects a measure."""

    _measure_parameter: ClassVar[str]
    # The private attributes by their keys in pickles. The other attributes have public names.
    _stored_fields: ClassVar[dict[str, StoredField]] = {}

    def _resolve_measure(self) -> Measure:
        """Return the unfitted measure. It is called for each query, so it must be cheap."""
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, they include those of a Measure, as `metric__p`."""
        parameters = super().get_params(deep)
        if deep and isinstance(measure := parameters[self._measure_parameter], Measure):
            for name, value in get_measure_parameters(measure).items():
                parameters[f"{self._measure_parameter}__{name}"] = value
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set the parameters. One such as `metric__p` replaces the measure, which is immutable."""
        prefix = f"{self._measure_parameter}__"
        nested_parameters = {
            name.removeprefix(prefix): parameters.pop(name)
            for name in list(parameters)
            if name.startswith(prefix)
        }
        super().set_params(**parameters)
        if nested_parameters:
            measure = replace_measure_parameters(self._resolve_measure(), nested_parameters)
            setattr(self, self._measure_parameter, measure)
        return self

    def _read_input(self, X: Any, measure: Measure, reset: bool) -> Dataset:
        """Return the dataset of `X`, as in `pairwise`. scikit-learn only validates `X`."""
        try:
            dataset = read_dataset(X, "X")
        except (TypeError, ValueError):
            if type(X) is np.ndarray and X.dtype.kind in "biufc":
                check_array(X, ensure_all_finite=False)  # raises scikit-learn's own error
            raise
        if not len(dataset):
            raise ValueError("X has 0 samples, but at least one is needed")
        if type(X) is np.ndarray and X.ndim == 2 and measure.domain not in ("mixed", "symbols"):
            columns = dataset.get_columns() if isinstance(dataset, ColumnarDataset) else ()
            if any(column.content == "unsupported values" for column in columns):
                check_array(X, ensure_all_finite=False)
        self._validate_features(X, dataset, reset)
        return dataset

    def _validate_features(self, X: Any, dataset: Dataset, reset: bool) -> None:
        """Set or check `n_features_in_` and `feature_names_in_`. Column order is irrelevant."""
        names = dataset.names or ()
        if hasattr(X, "columns") and all(isinstance(name, str) for name in names):
            if reset or set(names) != set(getattr(self, "feature_names_in_", ())):
                validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset or not names:
            validate_data(
                self, np.empty((0, dataset.feature_count)), reset=reset, skip_check_array=True
            )

    def _discard_attributes(self, *names: str) -> None:
        """Delete those of the attributes `names` that an earlier fit has set."""
        for name in vars(self).keys() & names:
            delattr(self, name)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        for key, field in self._stored_fields.items():
            if field.attribute in state:
                state[key] = field.encode(state.pop(field.attribute))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        for key, field in self._stored_fields.items():
            if key in attributes:
                attributes[field.attribute] = field.decode(attributes.pop(key))
        super().__setstate__(attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        measure = self._resolve_measure()
        tags.input_tags.allow_nan = measure.missing != "raise"
        tags.input_tags.string = measure.domain in ("mixed", "symbols")
        tags.input_tags.sparse = not is_precomputed(measure)
        tags.input_tags.pairwise = is_precomputed(measure)
        return tags


class ProgressEstimator(MeasureEstimator):
    """An estimator with proxim's own parameters `measure` and `progress`."""

    measure: Any
    progress: Progress

    _measure_parameter = "measure"
    _stored_fields: ClassVar = {
        "_index": StoredField("_medoid_index"),
        "_columns": StoredField("_training_columns"),
        "_n_features_out": StoredField("_n_features_out"),
    }

    def _resolve_measure(self) -> Measure:
        return as_measure("euclidean" if self.measure is None else self.measure)

    def __sklearn_clone__(self) -> Self:
        """Return a clone that shares `progress`, since a copied bar would not be displayed."""
        silent_copy = copy.copy(self).set_params(progress=None)
        return BaseEstimator.__sklearn_clone__(silent_copy).set_params(progress=self.progress)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without a progress bar."""
        state = super().__getstate__()
        return state | {"progress": None} if hasattr(self.progress, "total") else state
