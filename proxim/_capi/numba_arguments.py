"""Checks and converts the per-row arguments of `Rows`, in compiled code and in plain Python."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.extending import overload, register_jitable

_Converter = Callable[[Any, int], Any]


def _dispatch_on_type(choose_converter: Callable[[Any], _Converter]) -> _Converter:
    """Return a function of (values, row_count) that applies the converter for the Numba type."""

    def convert(values: Any, row_count: int) -> Any:
        values = values if values is None or np.isscalar(values) else np.asarray(values)
        return choose_converter(numba.typeof(values))(values, row_count)

    overload(convert, strict=False)(lambda values, row_count: choose_converter(values))
    return convert


def _require_array(array_type: Any, max_ndim: int, element_types: Any, message: str) -> None:
    if not 1 <= getattr(array_type, "ndim", 0) <= max_ndim or not isinstance(
        array_type.dtype, element_types
    ):
        raise numba.TypingError(f"{message}, not {array_type}")


@register_jitable
def _check_thresholds(values: Any, row_count: int) -> Any:
    if len(values) != row_count:
        raise ValueError("`threshold` must be one number, or have one per query")
    if np.isnan(values).any():
        raise ValueError("`threshold` is NaN; pass a number")
    return values


def _choose_threshold_converter(threshold_type: Any) -> _Converter:
    if isinstance(threshold_type, types.Integer | types.Float):
        return lambda values, row_count: _check_thresholds(np.full(1, np.float64(values)), 1)
    message = "threshold must be a number or a vector of numbers"
    _require_array(threshold_type, 1, types.Integer | types.Float, message)
    return lambda values, row_count: _check_thresholds(values.astype(np.float64), row_count)


convert_required_thresholds = _dispatch_on_type(_choose_threshold_converter)


@_dispatch_on_type
def convert_thresholds(threshold_type: Any) -> _Converter:
    """Convert a threshold to a float64 vector, which is empty for None."""
    if isinstance(threshold_type, types.NoneType):
        return lambda values, row_count: np.empty(0)
    return _choose_threshold_converter(threshold_type)


@_dispatch_on_type
def convert_mask(mask_type: Any) -> _Converter:
    """Convert a mask to a contiguous vector of bytes, or keep None."""
    if isinstance(mask_type, types.NoneType):
        return lambda values, row_count: None
    _require_array(mask_type, 1, types.Boolean, "mask must be a vector of booleans")

    def convert(values: Any, row_count: int) -> Any:
        if len(values) != row_count:
            raise ValueError("`mask` must have one boolean per reference row")
        return values.astype(np.uint8)

    return convert


@register_jitable
def _transpose_weights(values: Any, row_count: int) -> Any:
    if len(values) != row_count:
        raise ValueError("`sample_weight` must have one entry per reference row")
    if not np.isfinite(values).all():
        raise ValueError("`sample_weight` has NaN or infinity; pass finite numbers")
    return np.ascontiguousarray(values.astype(np.float64).T)


@_dispatch_on_type
def convert_count_weights(weight_type: Any) -> _Converter:
    """Convert non-negative weights to a float64 vector, or keep None."""
    if isinstance(weight_type, types.NoneType):
        return lambda values, row_count: None
    _require_array(
        weight_type, 1, types.Integer | types.Float, "sample_weight must be a vector of numbers"
    )

    def convert(values: Any, row_count: int) -> Any:
        if (values < 0).any():
            raise ValueError("`sample_weight` has a negative number; pass non-negative weights")
        return _transpose_weights(values, row_count)

    return convert


@_dispatch_on_type
def convert_sum_weights(weight_type: Any) -> _Converter:
    """Convert weights to float64, with the reference rows along the last axis. None gives ones."""
    if isinstance(weight_type, types.NoneType):
        return lambda values, row_count: np.ones(row_count)
    message = "sample_weight must be a vector or a matrix of numbers"
    _require_array(weight_type, 2, types.Integer | types.Float, message)
    return lambda values, row_count: _transpose_weights(values, row_count)
