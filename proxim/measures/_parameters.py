"""Parses per-feature parameters, and normalizes parameters for comparison and pickling."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from proxim._data.column_names import Names, normalize_name
from proxim._data.columns import Array
from proxim._data.dataset import find_column_indices, suggest_rename
from proxim._data.readers.dispatch import read_rows_or_row
from proxim._data.value_checks import get_finite_array

if TYPE_CHECKING:
    from proxim.measures._base import Measure

_SCALAR_TYPES = frozenset({type(None), str, int})  # types that `to_builtin` returns unchanged
_MAX_REPR_VALUES = 12
_MAX_UNCHECKED_WEIGHT = 1e280  # no sum of smaller weights can overflow
_MAX_WEIGHT_SUM = 2.0**1023
_OVERFLOW_GUARD = 2.0**64  # divides the weights while their sum is checked


def parse_feature_parameters(measure: "Measure") -> None:
    """Replace the per-feature parameters of a new `measure` by arrays, and set its feature count.

    A series or frame supplies the column order. A mapping does not, so without `columns` it stays
    unresolved until a dataset supplies the column names.
    """
    attributes, ndims = measure.__dict__, measure._parameter_ndims
    lengths = {} if measure.columns is None else {"columns": len(measure.columns)}
    for name in ndims:
        if (argument := attributes.get(name)) is None:
            continue
        values, names = read_feature_parameter(argument, name, ndims[name])
        is_unresolved = (
            names is not None and measure.columns is None and isinstance(argument, Mapping)
        )
        if name == "weights":
            check_weights(values, is_complete=not is_unresolved)
        elif name == "units" and (values <= 0).any():
            raise ValueError(f"units must be positive, but one is {values.min()}")
        if is_unresolved:
            values_by_name = dict(zip(names or (), values.tolist(), strict=True))
            attributes[name] = measure._arguments[name] = MappingProxyType(values_by_name)
            mark_parameter_unresolved(measure, name)
            continue
        if names is not None:
            measure._set_parameters(columns=measure.columns or names)
            values = reorder_axes_by_name(values, names, measure.columns or names, name)
        attributes[name] = measure._arguments[name] = values
        attributes["_feature_count"] = lengths[name] = len(values)
    if measure.mean is not None and "mean" not in ndims and isinstance(measure.mean, Mapping):
        mark_parameter_unresolved(measure, "mean")
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the parameters disagree on the number of features: {lengths}")
    if measure.columns is not None:
        attributes["_feature_count"] = len(measure.columns)


def mark_parameter_unresolved(measure: "Measure", name: str) -> None:
    """Record that the parameter `name` of a new `measure` needs a dataset's column names."""
    vars(measure)["_unresolved_parameters"] = (*measure._unresolved_parameters, name)


def read_feature_parameter(value: Any, name: str, ndim: int) -> tuple[Array, Names | None]:
    """Return `value` as a finite, read-only float64 array, and its column names if it has any."""
    dataset, is_row = read_rows_or_row(value, name)
    if is_row != (ndim == 1) or (ndim == 2 and len(dataset) != dataset.feature_count):
        expected = "one value per feature" if ndim == 1 else "a square matrix"
        raise ValueError(
            f"{name} must be {expected}, not of shape ({len(dataset)}, {dataset.feature_count})"
        )
    values = get_finite_array(dataset, missing_advice=f"{name} must be finite")
    return _set_read_only(np.array(values[0] if is_row else values, order="C")), dataset.names


def reorder_axes_by_name(values: Array, names: Names, target_names: Names, label: str) -> Array:
    """Permute every axis of `values` from the order of `names` to that of `target_names`."""
    order = find_column_indices(names, target_names, label, "the data")
    return _set_read_only(values[np.ix_(*[order] * values.ndim)])


def order_values_by_column(values: Any, names: Names, default: Any, label: str) -> list[Any]:
    """Return one item of `values` per name. Where a mapping lacks the name, use `default`."""
    if not isinstance(values, Mapping):
        if len(values) != len(names):
            raise ValueError(f"{label} has {len(values)} entries for {len(names)} columns")
        return list(values)
    name_set = set(names)
    if unknown := [name for name in values if name not in name_set]:
        advice = suggest_rename(unknown, names)
        if not advice and names == tuple(range(len(names))):
            advice = (
                f"; its columns are numbered 0 to {len(names) - 1}, so pass a frame with column "
                f"names, or give {label} in order"
            )
        raise ValueError(f"{label} names the columns {unknown[:10]}, which the data lacks{advice}")
    return [values.get(name, default) for name in names]


def _set_read_only(values: Array) -> Array:
    values.setflags(write=False)
    return values


def check_weights(weights: Array, is_complete: bool) -> None:
    """Raise a ValueError for invalid `weights`. Unless `is_complete`, all of them may be zero."""
    min_weight, max_weight = weights.min(), weights.max()
    if min_weight < 0:
        raise ValueError(f"weights must be non-negative, but one is {min_weight}")
    if is_complete and not max_weight:
        raise ValueError("weights are all zero, which leaves no feature to compare")
    if (
        max_weight > _MAX_UNCHECKED_WEIGHT
        and (weights / _OVERFLOW_GUARD).sum() > _MAX_WEIGHT_SUM / _OVERFLOW_GUARD
    ):
        raise ValueError("weights must have a finite sum")


def to_builtin(value: Any) -> Any:
    """Convert `value` to built-in types only: the form that is compared, hashed and pickled."""
    if type(value) in _SCALAR_TYPES or (type(value) is float and value == value):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.char in "fd":
        return tuple(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value) is tuple and _SCALAR_TYPES.issuperset(map(type, value)):
        return value
    if isinstance(value, Mapping):
        return {normalize_name(key): to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(to_builtin, value))
    return normalize_name(value)


def to_hashable(value: Any) -> Any:
    """Convert each dict in `value`, a result of `to_builtin`, to a frozenset of its items."""
    if isinstance(value, dict):
        return frozenset((key, to_hashable(item)) for key, item in value.items())
    return value


def format_parameter(value: Any) -> str:
    """Return the repr of `value`, or only its size if it is a large collection."""
    if isinstance(value, np.ndarray):
        if value.size > _MAX_REPR_VALUES:
            return f"<{' x '.join(map(str, value.shape))} values>"
        return repr(value.tolist())
    if isinstance(value, tuple | Mapping) and len(value) > _MAX_REPR_VALUES:
        return f"<{len(value)} values>"
    return repr(dict(value) if isinstance(value, Mapping) else value)
