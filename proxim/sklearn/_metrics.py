"""Translates scikit-learn's `metric`, `p`, `metric_params` and `n_jobs` to proxim's arguments."""

import functools
import math
import warnings
from typing import Any

import numpy as np
from sklearn.metrics import DistanceMetric

from proxim._utils.system_resources import get_default_workers
from proxim.measures._base import Measure
from proxim.measures._custom import Custom
from proxim.measures._minkowski import Euclidean, Minkowski
from proxim.measures._registry import as_measure
from proxim.measures._scaled import StandardizedEuclidean
from proxim.sklearn._base import MeasureEstimator, replace_measure_parameters, require_dissimilarity

# The names of scikit-learn that proxim does not have.
_MEASURES_BY_NAME: dict[str, Measure | str] = {
    "infinity": "chebyshev",
    "nan_euclidean": Euclidean(missing="skip", min_shared=1),  # nearly empty rows are neighbors
    "sokalmichener": "rogerstanimoto",
}
_NAMES_BY_POWER = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_MINKOWSKI_NAMES = ("minkowski", "p")
# The DistanceMetric classes without parameters. The others do not expose theirs.
_DISTANCE_METRIC_NAMES = ("euclidean", "manhattan", "chebyshev", "canberra", "haversine", "hamming")


def extend_constraints(sklearn_class: Any, **constraints: list[Any]) -> dict[str, Any]:
    """Return the parameter constraints of `sklearn_class` for any `metric`, with `constraints`."""
    metric_constraint = {"metric": [str, callable, DistanceMetric]}
    return sklearn_class._parameter_constraints | metric_constraint | constraints


def is_function(metric: Any) -> bool:
    """Return whether `metric` is a callable other than a Measure or a class."""
    return callable(metric) and not isinstance(metric, Measure | type)


def _get_distance_metric_name(metric: DistanceMetric) -> str:
    name = type(metric).__name__.partition("Distance")[0].lower()
    if name not in _DISTANCE_METRIC_NAMES:
        raise ValueError(
            f"metric cannot be a {type(metric).__name__}; pass its name and metric_params, or a "
            "Measure"
        )
    return name


def _get_named_measure(name: str) -> Measure:
    try:
        return as_measure(_MEASURES_BY_NAME.get(name, name))
    except ValueError as error:
        raise ValueError(str(error).replace("measure=", "metric=", 1)) from None


def _translate_parameter(measure: Measure, name: str, value: Any) -> tuple[str, Any]:
    """Return the parameter of `measure` for an item of `metric_params`."""
    if name == "V" and isinstance(measure, StandardizedEuclidean):
        if not (np.asarray(value) >= 0).all():
            raise ValueError("metric_params['V'] must hold non-negative variances")
        return "deviations", np.sqrt(value)
    return {"w": "weights", "V": "covariance", "VI": "precision"}.get(name, name), value


class MetricEstimator(MeasureEstimator):
    """A subclass of one of scikit-learn's estimators, which follows this class in its bases."""

    metric: Any

    _measure_parameter = "metric"
    _assumes_symmetry = False  # whether a function is taken to be symmetric, as scikit-learn does

    def _get_metric_params(self) -> dict[str, Any]:
        return dict(getattr(self, "metric_params", None) or {})

    def _get_effective_metric(self) -> tuple[Any, dict[str, Any]]:
        """Return scikit-learn's `effective_metric_` and `effective_metric_params_`."""
        parameters = self._get_metric_params()
        if self.metric not in _MINKOWSKI_NAMES:
            return self.metric, parameters
        power, weights = parameters.pop("p", getattr(self, "p", None)), parameters.pop("w", None)
        power = 2 if power is None else power
        if weights is None and power in _NAMES_BY_POWER:
            return _NAMES_BY_POWER[power], parameters
        return self.metric, parameters | {"p": power, "w": weights}

    def _resolve_measure(self) -> Measure:
        """Return the measure with the parameter `p`, and of `metric_params` only `missing`."""
        metric, parameters = self.metric, self._get_metric_params()
        if is_function(metric):
            function = functools.partial(metric, **parameters) if parameters else metric
            return Custom(function, kind="dissimilarity", symmetric=self._assumes_symmetry)
        if isinstance(metric, DistanceMetric):
            metric = _get_distance_metric_name(metric)
        if metric in _MINKOWSKI_NAMES:
            power = getattr(self, "p", None)
            metric = _get_minkowski(2 if power is None else power)
        measure = _get_named_measure(metric) if isinstance(metric, str) else as_measure(metric)
        if "missing" in parameters:
            return replace_measure_parameters(measure, {"missing": parameters["missing"]})
        return measure

    def _make_measure(self) -> Measure:
        """Validate the parameters of the estimator, and return its unfitted measure."""
        self._validate_params()
        measure, parameters = self._resolve_measure(), self._get_metric_params()
        require_dissimilarity(measure, "metric")
        if is_function(self.metric):
            return measure
        if measure._input_type == "objects":
            raise TypeError(
                "metric must not have objects=True; compute the matrix with pairwise, and pass "
                "metric='precomputed'"
            )
        if "p" in parameters and getattr(self, "p", None) is not None:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ "
                "is ignored.",
                SyntaxWarning,
                stacklevel=3,
            )
        translated = dict(_translate_parameter(measure, *item) for item in parameters.items())
        return replace_measure_parameters(measure, translated)

    def _get_workers(self) -> int | None:
        """Return the `workers` for `n_jobs`. A negative value counts from the default."""
        if (job_count := getattr(self, "n_jobs", None)) == 0:
            raise ValueError("n_jobs must not be 0; pass None or -1 for all cores")
        if job_count is None or job_count > 0:
            return job_count
        return max(get_default_workers() + 1 + job_count, 1)


@functools.lru_cache
def _get_minkowski(power: float) -> Measure:
    return Minkowski(power)
