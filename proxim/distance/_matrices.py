"""SciPy's functions of all pairs: cdist and pdist."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim.distance._metrics import FLOAT, METRICS, Metric, configure_metric, read_keywords
from proxim.distance._values import allocate_result, compute_values, get_result_shape

_DISTANCE_MODULES = ("proxim.distance._pairs", "scipy.spatial.distance")


def cdist(
    XA: Any,
    XB: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    out: Array | None = None,
    **kwargs: Any,
) -> Array:
    """Return the float64 matrix of distances between the rows of `XA` and the rows of `XB`.

    Parameters
    ----------
    metric
        One of SciPy's names or aliases, or a function of two rows.
    out
        A C-contiguous float64 array of the result's shape, to write into.
    **kwargs
        `w`, `p`, `V` or `VI`, where the metric takes it; `V` and `VI` default to the statistics
        of both inputs together. Also `workers` and `progress`, as in `proxim.pairwise`. If `metric`
        is a function, it receives all the keywords.

    Examples
    --------
    >>> from proxim.distance import cdist
    >>> cdist([[0, 0]], [[3, 4], [1, np.nan]], "cityblock", w=[2, 1]).tolist()
    [[10.0, nan]]
    """
    XA, XB = np.asarray(XA), np.asarray(XB)
    for name, rows in (("XA", XA), ("XB", XB)):
        if rows.ndim != 2:
            raise ValueError(f"{name} must be a 2-dimensional array, not of shape {rows.shape}")
    if XA.shape[1] != XB.shape[1]:
        raise ValueError(
            f"XA and XB must have the same number of columns, not {XA.shape[1]} and {XB.shape[1]}"
        )
    return _compute_matrix(metric, XA, XB, out, kwargs)


def pdist(
    X: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    out: Array | None = None,
    **kwargs: Any,
) -> Array:
    """Return the distances between the rows i < j of `X`, as a condensed float64 vector.

    The parameters are those of `cdist`.

    Examples
    --------
    >>> from proxim.distance import pdist
    >>> pdist([[0, 0], [3, 4], [6, 8]]).tolist()
    [5.0, 10.0, 5.0]
    """
    X = np.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"A 2-dimensional array must be passed, but X has the shape {X.shape}")
    return _compute_matrix(metric, X, None, out, kwargs)


def _check_out(out: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"Output array has incorrect shape: {out.shape}, not {shape}")
    if not out.flags.c_contiguous:
        raise ValueError("Output array must be C-contiguous")
    if out.dtype != FLOAT:
        raise ValueError(f"Output array must be float64, not {out.dtype}")


def _compute_matrix(
    metric: Any, A: Array, B: Array | None, out: Array | None, keywords: dict[str, Any]
) -> Array:
    shape = get_result_shape(A, B)
    if out is not None:
        _check_out(out, shape)
    if isinstance(metric, str):
        resolved_metric = METRICS.get(metric.lower())
        if resolved_metric is None:
            raise ValueError(f"Unknown Distance Metric: {metric}")
    elif not callable(metric):
        raise TypeError(f"metric must be a string identifier or a function, not {metric!r}")
    elif (resolved_metric := _find_equivalent_metric(metric, keywords)) is None:
        return _call_on_pairs(
            metric, A, B, allocate_result(shape) if out is None else out, keywords
        )
    options = {name: keywords.pop(name) for name in ("workers", "progress") if name in keywords}
    return compute_values(
        configure_metric(*read_keywords(resolved_metric, keywords)), A, B, out, **options
    )


def _find_equivalent_metric(function: Any, keywords: dict[str, Any]) -> Metric | None:
    """Return the metric that `function` computes, if it is SciPy's or this package's."""
    if getattr(function, "__module__", None) not in _DISTANCE_MODULES:
        return None
    metric = METRICS.get(function.__name__)
    return metric if metric is not None and metric.keywords.issuperset(keywords) else None


def _call_on_pairs(
    function: Callable[..., Any], A: Array, B: Array | None, out: Array, keywords: dict[str, Any]
) -> Array:
    """Call `function` on each pair. Unlike `Custom`, this passes the rows unconverted."""
    pairs = itertools.combinations(A, 2) if B is None else itertools.product(A, B)
    flat = np.asarray(out).reshape(-1)
    for index, (u, v) in enumerate(pairs):
        flat[index] = function(u, v, **keywords)
    return out
