"""SciPy's functions of two vectors."""

import contextlib
import math
from typing import Any

import numpy as np
from numpy import asarray, float64

from proxim._data.columns import Array
from proxim._pairwise.matrix import paired
from proxim.distance._metrics import (
    FLOAT,
    METRICS,
    Metric,
    as_floats,
    configure_metric,
    get_minkowski_metric,
)
from proxim.distance._values import compute_values

_BROADCASTING_METRICS = ("euclidean", "minkowski", "sqeuclidean")
_FINITE_ONLY_METRICS = ("euclidean", "minkowski", "seuclidean")


def _compute_pair(metric: Metric, u: Any, v: Any, parameter: Any = None) -> float64:
    metric, u, v = configure_metric(metric, parameter), asarray(u), asarray(v)
    value = metric.measure._try_compute_pair(u, v)
    if value is None and u.dtype.kind in "biuf" and v.dtype.kind in "biuf":
        value = _compute_cast_pair(metric, u, v)
    return _compute_validated_pair(metric, u, v) if value is None else float64(value)


def _compute_cast_pair(metric: Metric, u: Array, v: Array) -> float | None:
    compute_on_arrays = metric.measure._try_compute_pair
    if metric.is_binary:
        return compute_on_arrays(u.astype(bool).view(np.uint8), v.astype(bool).view(np.uint8))
    if metric.name == "hamming" and (u.itemsize > 4 or v.itemsize > 4):
        return None  # a cast to float64 could merge distinct symbols
    if u.shape == v.shape:
        u, v = _remove_integer_offset(metric, u, v)
    return compute_on_arrays(u.astype(FLOAT), v.astype(FLOAT))


def _remove_integer_offset(metric: Metric, u: Array, v: Array) -> tuple[Array, Array]:
    """Subtract the elementwise minimum of 64-bit integers: SciPy rounds only their difference."""
    if u.dtype.kind in "biu" and v.dtype.kind in "biu" and metric.measure._is_translation_invariant:
        dtype = np.promote_types(u.dtype, v.dtype)
        if dtype.kind in "iu" and dtype.itemsize == 8 and (u.ndim or v.ndim):
            offset = np.minimum(u, v)
            return (u - offset).astype(np.uint64), (v - offset).astype(np.uint64)
    return u, v


def _compute_broadcast_pairs(metric: Metric, u: Array, v: Array) -> Any:
    """Broadcast `u` against `v`, and return the values along the last axis."""
    u, v = _remove_integer_offset(metric, u, v)
    u, v = np.broadcast_arrays(as_floats(u, "u"), as_floats(v, "v"))
    if not u.ndim:
        raise ValueError("Input vector should be at least 1-D, but both are scalars")
    shape = u.shape[:-1]
    u, v = (side.reshape(math.prod(shape), side.shape[-1]) for side in (u, v))
    with contextlib.suppress(ValueError):  # rejected values fall back to single pairs
        return paired(u, v, metric.measure).reshape(shape)[()]
    return np.array([_compute_pair(metric, *pair) for pair in zip(u, v, strict=True)]).reshape(
        shape
    )[()]


def _compute_validated_pair(metric: Metric, u: Array, v: Array) -> float64:
    if metric.name in _BROADCASTING_METRICS and (u.ndim != 1 or u.shape != v.shape):
        return _compute_broadcast_pairs(metric, u, v)
    if u.ndim != 1 or v.ndim != 1:
        raise ValueError(f"Input vector should be 1-D, but the shapes are {u.shape} and {v.shape}")
    if len(u) != len(v):
        raise ValueError(f"The 1d arrays must have equal lengths, not {len(u)} and {len(v)}")
    value: float64 = compute_values(metric, u[None], v[None])[0, 0]
    is_rejected = metric.name in _FINITE_ONLY_METRICS and not math.isfinite(value)
    if is_rejected and not np.isfinite(as_floats([u, v], "the input")).all():
        raise ValueError("u and v must not contain infs or NaNs")
    return value


def braycurtis(u: Any, v: Any, w: Any = None) -> float64:
    """sum w abs(u - v) / sum w abs(u + v); NaN for two zero vectors.

    >>> from proxim.distance import braycurtis
    >>> float(braycurtis([0, 1, 2], [4, 3, 2]))
    0.5
    """
    value = _compute_pair(METRICS["braycurtis"], u, v, w)
    if value == 0 and not np.count_nonzero(u if w is None else np.logical_and(u, w)):
        return float64("nan")
    return value


def canberra(u: Any, v: Any, w: Any = None) -> float64:
    """sum w abs(u - v) / (abs(u) + abs(v)), where 0 / 0 adds 0.

    >>> from proxim.distance import canberra
    >>> float(canberra([0, 1, 2], [4, 3, 2]))
    1.5
    """
    return _compute_pair(METRICS["canberra"], u, v, w)


def chebyshev(u: Any, v: Any, w: Any = None) -> float64:
    """max abs(u - v), over the features whose weight is not zero.

    >>> from proxim.distance import chebyshev
    >>> float(chebyshev([0, 1, 2], [4, 3, 2], w=[0, 5, 1]))
    2.0
    """
    return _compute_pair(METRICS["chebyshev"], u, v, w)


def cityblock(u: Any, v: Any, w: Any = None) -> float64:
    """sum w abs(u - v).

    >>> from proxim.distance import cityblock
    >>> float(cityblock([0, 1, 2], [4, 3, 2]))
    6.0
    """
    return _compute_pair(METRICS["cityblock"], u, v, w)


def correlation(u: Any, v: Any, w: Any = None, centered: bool = True) -> float64:
    """One minus the weighted correlation; the cosine distance if not `centered`.

    >>> from proxim.distance import correlation
    >>> float(correlation([1, 2, 3], [10, 20, 30]))
    0.0
    """
    return _compute_pair(METRICS["correlation" if centered else "cosine"], u, v, w)


def cosine(u: Any, v: Any, w: Any = None) -> float64:
    """One minus the cosine of the angle; NaN for a zero vector.

    >>> from proxim.distance import cosine
    >>> float(cosine([1, 0], [0, 2]))
    1.0
    """
    return _compute_pair(METRICS["cosine"], u, v, w)


def dice(u: Any, v: Any, w: Any = None) -> float64:
    """differing / (2 both + differing); NaN for two zero vectors.

    >>> from proxim.distance import dice
    >>> float(dice([1, 1, 0, 0], [1, 0, 1, 0]))
    0.5
    """
    return _compute_pair(METRICS["dice"], u, v, w)


def euclidean(u: Any, v: Any, w: Any = None) -> float64:
    """sqrt(sum w (u - v)^2). NaN and infinity raise ValueError.

    >>> from proxim.distance import euclidean
    >>> float(euclidean([0, 0], [3, 4]))
    5.0
    """
    return _compute_pair(METRICS["euclidean"], u, v, w)


def hamming(u: Any, v: Any, w: Any = None) -> float64:
    """The weighted fraction of features that differ. NaN differs from everything.

    >>> from proxim.distance import hamming
    >>> float(hamming([1, 2, 3, 4], [1, 2, 3, 5]))
    0.25
    """
    return _compute_pair(METRICS["hamming"], u, v, w)


def jaccard(u: Any, v: Any, w: Any = None) -> float64:
    """differing / (both + differing); 0 for two zero vectors.

    >>> from proxim.distance import jaccard
    >>> float(jaccard([1, 1, 0, 1], [1, 0, 1, 1]))
    0.5
    """
    return _compute_pair(METRICS["jaccard"], u, v, w)


def jensenshannon(
    p: Any, q: Any, base: float | None = None, *, axis: int = 0, keepdims: bool = False
) -> Any:
    """The root of the Jensen-Shannon divergence of p and q, each scaled to sum to 1 along `axis`.

    >>> from proxim.distance import jensenshannon
    >>> float(jensenshannon([1, 0], [0, 1], base=2).round(6))
    1.0
    """
    p, q = asarray(p), asarray(q)
    if p.ndim == q.ndim == 1 and axis in (0, -1) and not keepdims:
        value = _compute_pair(METRICS["jensenshannon"], p, q)
    else:
        value = _compute_jensenshannon_along_axis(
            as_floats(p, "p"), as_floats(q, "q"), axis, keepdims
        )
    return value if base is None else value / np.sqrt(np.log(base))


def _compute_jensenshannon_along_axis(p: Array, q: Array, axis: int, keepdims: bool) -> Any:
    p, q = (np.moveaxis(side, axis, -1) for side in np.broadcast_arrays(p, q))
    values = _compute_broadcast_pairs(METRICS["jensenshannon"], p, q)
    return np.expand_dims(values, axis) if keepdims else values


def mahalanobis(u: Any, v: Any, VI: Any) -> float64:
    """sqrt((u - v)' VI (u - v)), for the inverse covariance VI.

    >>> from proxim.distance import mahalanobis
    >>> float(mahalanobis([0, 0], [6, 4], [[0.25, 0], [0, 1]]))
    5.0
    """
    return _compute_pair(METRICS["mahalanobis"], u, v, asarray(VI))


def minkowski(u: Any, v: Any, p: float = 2, w: Any = None) -> float64:
    """(sum w abs(u - v)^p)^(1/p), for p > 0. NaN and infinity raise ValueError.

    >>> from proxim.distance import minkowski
    >>> float(minkowski([0, 0], [3, 4], p=1))
    7.0
    """
    return _compute_pair(get_minkowski_metric(float(p)), u, v, w)


def rogerstanimoto(u: Any, v: Any, w: Any = None) -> float64:
    """2 differing / (both + neither + 2 differing).

    >>> from proxim.distance import rogerstanimoto
    >>> float(rogerstanimoto([1, 1, 0], [1, 0, 0]))
    0.5
    """
    return _compute_pair(METRICS["rogerstanimoto"], u, v, w)


def russellrao(u: Any, v: Any, w: Any = None) -> float64:
    """The weighted fraction of features that are not true in both vectors.

    >>> from proxim.distance import russellrao
    >>> float(russellrao([1, 1, 0, 0], [1, 0, 1, 0]))
    0.75
    """
    return _compute_pair(METRICS["russellrao"], u, v, w)


def seuclidean(u: Any, v: Any, V: Any) -> float64:
    """sqrt(sum (u - v)^2 / V), for the variances V. NaN and infinity raise ValueError.

    >>> from proxim.distance import seuclidean
    >>> float(seuclidean([0, 0], [6, 4], [4, 1]))
    5.0
    """
    u, v, V = asarray(u), asarray(v), asarray(V)
    if u.ndim == v.ndim == V.ndim == 1 and not len(u) == len(v) == len(V):
        raise TypeError("V must be a 1-D array of the same dimension as u and v")
    return _compute_pair(METRICS["seuclidean"], u, v, V)


def sokalsneath(u: Any, v: Any, w: Any = None) -> float64:
    """2 differing / (both + 2 differing). Two zero vectors raise ValueError.

    >>> from proxim.distance import sokalsneath
    >>> float(sokalsneath([1, 1, 0, 0], [1, 0, 1, 0]))
    0.8
    """
    value = _compute_pair(METRICS["sokalsneath"], u, v, w)
    if math.isnan(value):
        raise ValueError("Sokal-Sneath is not defined for two vectors that are entirely false")
    return value


def sqeuclidean(u: Any, v: Any, w: Any = None) -> float64:
    """sum w (u - v)^2.

    >>> from proxim.distance import sqeuclidean
    >>> float(sqeuclidean([0, 0], [3, 4]))
    25.0
    """
    return _compute_pair(METRICS["sqeuclidean"], u, v, w)


def yule(u: Any, v: Any, w: Any = None) -> float64:
    """2 only_u only_v / (both neither + only_u only_v); 0 where that is 0 / 0.

    >>> from proxim.distance import yule
    >>> float(yule([1, 1, 0, 0], [1, 0, 1, 0]))
    1.0
    """
    return _compute_pair(METRICS["yule"], u, v, w)
