"""Computes a metric's values, with SciPy's results for rows that proxim's measures reject."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array
from proxim._data.storages import make_dataset
from proxim._pairwise.matrix import pairwise
from proxim._utils.allocation import allocate_array
from proxim._utils.condensed import get_condensed_index
from proxim.distance._metrics import Metric, as_floats
from proxim.measures._fitting import fit_missing_statistics


def get_result_shape(A: Array, B: Array | None) -> tuple[int, ...]:
    return (len(A) * (len(A) - 1) // 2,) if B is None else (len(A), len(B))


def allocate_result(shape: tuple[int, ...]) -> Array:
    return allocate_array(shape, float, f"a result of shape {shape}", "pass a memory map as out=")


def compute_values(
    metric: Metric, A: Array, B: Array | None, out: Array | None = None, **options: Any
) -> Array:
    """Return the values of all pairs, condensed if `B` is None. `options` go to `pairwise`."""
    feature_count = A.shape[1]
    if metric.feature_count not in (None, feature_count):
        name = "w" if metric.weights is not None else min(metric.keywords)
        raise ValueError(
            f"{name} is for {metric.feature_count} features, but the input has {feature_count}"
        )
    sides = [_convert_rows(metric, side) for side in ((A,) if B is None else (A, B))]
    shape, measure = get_result_shape(A, B), metric.measure

    def fill_result(value: float) -> Array:
        result = allocate_result(shape) if out is None else out
        result.fill(value)
        return result

    def compute_matrix(x_rows: Array, y_rows: Array | None = None) -> Array:
        return pairwise(x_rows, y_rows, measure, condensed=y_rows is None, out=out, **options)

    is_unfitted = measure._compiled is None
    if is_unfitted and metric.name == "mahalanobis":
        _require_observations(sum(map(len, sides)), feature_count)
    if 0 in shape or not feature_count or (metric.weights is not None and not metric.weights.any()):
        return fill_result(metric.empty_value)
    if is_unfitted:
        rows = np.concatenate(sides)
        try:
            measure = fit_missing_statistics(measure, make_dataset("X", rows))
        except ValueError:
            if np.isfinite(rows).all():
                raise
            return fill_result(np.nan)
    try:
        result = compute_matrix(*sides)
    except ValueError:
        if metric.name == "hamming":
            return compute_matrix(*_encode_as_integers(sides))
        sides = [_zero_unweighted_features(metric, side) for side in sides]
        is_rejected = [_find_rejected_rows(metric, side) for side in sides]
        if not any(rows.any() for rows in is_rejected):
            raise
        result = compute_matrix(
            *(np.where(r[:, None], 1, s) for r, s in zip(is_rejected, sides, strict=True))
        )
        _fill_rejected_pairs(metric, result, sides, is_rejected)
    if metric.name == "braycurtis":
        _set_zero_pairs_to_nan(metric, result, sides[0], sides[-1])
    return result


def _require_observations(row_count: int, feature_count: int) -> None:
    if row_count <= feature_count:
        raise ValueError(
            f"The number of observations ({row_count}) is too small for a covariance matrix of "
            f"{feature_count} features, which needs at least {feature_count + 1}; give VI"
        )


def _convert_rows(metric: Metric, rows: Array) -> Array:
    kind = rows.dtype.kind
    if kind == "b":
        return rows
    if metric.is_binary:
        return (rows if kind in "iuf" else as_floats(rows, "the input")) != 0
    if metric.name == "hamming" and kind not in "fc":
        return rows
    return as_floats(rows, "the input")


def _encode_as_integers(sides: list[Array]) -> list[Array]:
    """Return integer codes that are equal where the values are. Each NaN gets a unique code."""
    codes: dict[Any, int] = {}
    symbols = ([v if v == v else object() for v in side.ravel().tolist()] for side in sides)
    return [
        encode_symbols(s, codes).reshape(side.shape) for s, side in zip(symbols, sides, strict=True)
    ]


def _zero_unweighted_features(metric: Metric, rows: Array) -> Array:
    return rows if metric.weights is None else np.where(metric.weights > 0, rows, 0)


def _find_rejected_rows(metric: Metric, rows: Array) -> Array:
    is_rejected = ~np.isfinite(rows)
    if metric.name == "jensenshannon":
        is_rejected |= rows < 0
    return np.asarray(is_rejected.any(axis=1))


def _fill_rejected_pairs(
    metric: Metric, result: Array, sides: list[Array], is_rejected: list[Array]
) -> None:
    """Write NaN or infinity, as IEEE arithmetic would give, for each pair with a rejected row."""
    undefined: list[Any] = [
        (np.isnan(s) if metric.is_norm else ~np.isfinite(s)).any(axis=1) for s in sides
    ]
    for side, rows in enumerate(sides):
        others = -1 - side
        for row in np.flatnonzero(is_rejected[side]).tolist():
            if undefined[side][row]:
                values = np.full(len(sides[others]), np.nan)
            else:
                infinite = np.isinf(rows[row])
                cancels = (sides[others][:, infinite] == rows[row, infinite]).any(axis=1)
                values = np.where(cancels | undefined[others], np.nan, np.inf)
            for indices, partners in _iterate_row_pairs(result, side, row, len(values)):
                result[indices] = values[partners]


def _iterate_row_pairs(
    result: Array, side: int, row: int, row_count: int
) -> Iterator[tuple[Any, Any]]:
    """Yield the indices in `result` of the pairs with `row`, and those of the partner rows."""
    if result.ndim == 2:
        yield (row, ...) if side == 0 else (..., row), ...
        return
    yield get_condensed_index(row_count, np.arange(row), row), slice(row)
    start = get_condensed_index(row_count, row, row + 1)
    yield slice(start, start + row_count - row - 1), slice(row + 1, None)


def _set_zero_pairs_to_nan(metric: Metric, result: Array, A: Array, B: Array) -> None:
    """Set Bray-Curtis between two zero rows to NaN, as in SciPy. proxim's measure gives 0."""
    is_zero_in_a = ~_zero_unweighted_features(metric, A).any(axis=1)
    if not np.count_nonzero(is_zero_in_a):
        return
    is_zero_in_b: Any = ~_zero_unweighted_features(metric, B).any(axis=1)
    for row in np.flatnonzero(is_zero_in_a).tolist():
        for indices, partners in _iterate_row_pairs(result, 0, row, len(B)):
            result[indices] = np.where(is_zero_in_b[partners], np.nan, result[indices])
