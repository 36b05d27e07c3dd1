"""Maps SciPy's metric names and keywords to measures."""

import functools
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._engine.measure.kernel_spec import KernelSpec
from proxim.measures import _binary, _minkowski, _products, _relative
from proxim.measures._base import Measure
from proxim.measures._discrete import Hamming
from proxim.measures._scaled import Mahalanobis, StandardizedEuclidean

FLOAT = np.dtype(np.float64)

_CACHE_SIZE = 32
_UNCOMPILED_MEASURE = StandardizedEuclidean()  # unfitted, so it has no fast path for arrays
_LARGE_PARAMETER_BYTES = 1 << 20  # at most one parameter array above this size is cached


class NotRealError(TypeError, ValueError):
    """Raised for complex input. SciPy raises TypeError or ValueError, depending on the metric."""


def as_floats(values: Any, name: str) -> Array:
    array = np.asarray(values)
    if array.dtype is FLOAT:
        return array
    if array.dtype.kind == "c":
        raise NotRealError(f"{name} must be real, not complex")
    return array.astype(FLOAT)


class _UndefinedWhenEmpty(Measure):
    """Makes a ratio of counts NaN where it is 0 / 0."""

    def _make_kernel_spec(self) -> KernelSpec:
        kernel_spec = super()._make_kernel_spec()
        assert kernel_spec.ratio is not None
        return kernel_spec.replace(ratio=(*kernel_spec.ratio[:-1], nan), traits=0)


class _SciPyDice(_UndefinedWhenEmpty, _binary.Dice):
    pass


class _SciPySokalSneath(_UndefinedWhenEmpty, _binary.SokalSneath):
    pass


@dataclass(eq=False, slots=True)
class Metric:
    """A SciPy metric with its keywords applied. Instances are cached, and must not be modified."""

    name: str
    measure: Measure
    aliases: tuple[str, ...]
    keywords: frozenset[str]
    is_binary: bool
    is_norm: bool  # an infinite difference gives an infinite distance
    empty_value: float  # the value if no feature has a positive weight
    has_mask_weights: bool  # a weight only includes or excludes its feature
    weights: Array | None = None
    feature_count: int | None = None


def _make_metric(
    names: str, measure: Measure, empty_value: float, keywords: str = "w", is_norm: bool = False
) -> Metric:
    name, *aliases = names.split()
    is_binary = measure.domain == "binary"
    accepted_keywords = frozenset(keywords.split())
    has_mask_weights = getattr(measure, "p", None) == inf
    return Metric(
        name,
        measure,
        tuple(aliases),
        accepted_keywords,
        is_binary,
        is_norm,
        empty_value,
        has_mask_weights,
    )


METRICS = {
    alias: metric
    for metric in (
        _make_metric("braycurtis", _relative.BrayCurtis(), nan),
        _make_metric("canberra", _relative.Canberra(), 0),
        _make_metric("chebyshev chebychev cheby cheb ch", _minkowski.Chebyshev(), 0, is_norm=True),
        _make_metric("cityblock cblock cb c", _minkowski.Manhattan(), 0, is_norm=True),
        _make_metric("correlation co", _products.Correlation(), nan, "w centered"),
        _make_metric("cosine cos", _products.Cosine(), nan),
        _make_metric("dice", _SciPyDice(), nan),
        _make_metric("euclidean euclid eu e", _minkowski.Euclidean(), 0, is_norm=True),
        _make_metric("hamming matching hamm ha h", Hamming(), nan),
        _make_metric("jaccard jacc ja j", _binary.Jaccard(), 0),
        _make_metric("jensenshannon js", _relative.JensenShannon(), nan, ""),
        _make_metric("mahalanobis mahal mah", Mahalanobis(), 0, "VI"),
        _make_metric("minkowski mi m pnorm", _minkowski.Minkowski(), 0, "w p", is_norm=True),
        _make_metric("rogerstanimoto", _binary.RogersTanimoto(), nan),
        _make_metric("russellrao", _binary.RussellRao(), nan),
        _make_metric("seuclidean se s", StandardizedEuclidean(), 0, "V", is_norm=True),
        _make_metric("sokalsneath", _SciPySokalSneath(), nan),
        _make_metric("sqeuclidean sqeuclid sqe", _minkowski.SqEuclidean(), 0, is_norm=True),
        _make_metric("yule", _binary.Yule(), 0),
    )
    for alias in (metric.name, f"test_{metric.name}", *metric.aliases)
}


def read_keywords(metric: Metric, keywords: dict[str, Any]) -> tuple[Metric, Any]:
    """Return the metric that `p` and `centered` select, and its array w, V or VI, or None."""
    parameter, accepted_keywords = None, metric.keywords
    for name, value in keywords.items():
        if name not in accepted_keywords:
            if value is not None or name not in ("w", "V", "VI"):
                raise TypeError(f"the metric {metric.name!r} takes no keyword {name!r}")
        elif name == "p":
            metric = get_minkowski_metric(float(value))
        elif name != "centered":
            parameter = value
        elif not value:
            metric = METRICS["cosine"]
    return metric, parameter


@functools.lru_cache(_CACHE_SIZE)
def get_minkowski_metric(p: float) -> Metric:
    if not p > 0:
        raise ValueError("p must be greater than 0")
    return replace(METRICS["minkowski"], measure=_minkowski.Minkowski(p), has_mask_weights=p == inf)


def configure_metric(metric: Metric, parameter: Any) -> Metric:
    """Return `metric` with the array `parameter` applied. Recent results are cached."""
    if parameter is None:
        return metric
    array = as_floats(parameter, "w, V or VI")
    build = _build_large_metric if array.nbytes > _LARGE_PARAMETER_BYTES else _build_small_metric
    return build(metric, array.shape, array.tobytes())


def _build_metric(metric: Metric, shape: tuple[int, ...], data: bytes) -> Metric:
    parameter = np.frombuffer(data).reshape(shape)
    if "VI" in metric.keywords:
        return _apply_precision(metric, np.atleast_2d(parameter))
    if "V" in metric.keywords:
        return _apply_variances(metric, parameter)
    return _apply_weights(metric, parameter)


_build_small_metric, _build_large_metric = (
    functools.lru_cache(size)(_build_metric) for size in (_CACHE_SIZE, 1)
)


def _apply_weights(metric: Metric, w: Array) -> Metric:
    if w.ndim != 1:
        raise ValueError(f"w must be 1-D, not of shape {w.shape}")
    if not ((w >= 0) & (w < inf)).all():
        raise ValueError("Input weights should be all non-negative and finite")
    if metric.has_mask_weights:
        w = np.sign(w)
    if not w.any():  # measures reject all-zero weights
        return replace(metric, measure=_UNCOMPILED_MEASURE, weights=w, feature_count=len(w))
    return replace(
        metric, measure=metric.measure._replace(weights=w), weights=w, feature_count=len(w)
    )


def _apply_variances(metric: Metric, V: Array) -> Metric:
    if V.ndim != 1:
        raise ValueError("Variance vector V must be one-dimensional.")
    if not (V > 0).all():
        raise ValueError(f"V must be positive, but it holds {V[~(V > 0)][0]}")
    measure = StandardizedEuclidean(np.where(np.isinf(V), 0, np.sqrt(V)))
    return replace(metric, measure=measure, feature_count=len(V))


def _apply_precision(metric: Metric, VI: Array) -> Metric:
    if VI.ndim != 2 or VI.shape[0] != VI.shape[1]:
        raise ValueError(f"VI must be a square matrix, not of shape {VI.shape}")
    try:
        measure = Mahalanobis(precision=VI / 2 + VI.T / 2)  # the same quadratic form
    except ValueError as error:
        raise ValueError(f"VI is no inverse covariance matrix: {error}") from None
    return replace(metric, measure=measure, feature_count=len(VI))
