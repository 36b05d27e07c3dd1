"""Converts tensors, Arrow scalars and extension dtypes to native NumPy or Python values."""

from typing import Any

import numpy as np

from proxim._data.columns import Array

_USER_DEFINED_DTYPE = 2  # a value of `np.dtype.isbuiltin`


def convert_to_array(data: Any) -> Array:
    """Return `np.asanyarray(data)`, detaching tensors and widening bfloat16 and float8."""
    if hasattr(type(data), "detach"):
        data = data.detach()
        if data.is_floating_point() and data.element_size() < 4:
            data = data.float()
    array = np.asanyarray(data.redundant_form() if is_scikit_bio_matrix(data) else data)
    if array.dtype.isbuiltin == _USER_DEFINED_DTYPE and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    return array


def is_scikit_bio_matrix(data: Any) -> bool:
    return hasattr(type(data), "redundant_form")


def is_arrow_scalar(cls: type) -> bool:
    return hasattr(cls, "as_py")


def unwrap_arrow_scalar(scalar: Any) -> Any:
    """Return the Python value, or a NumPy value where that keeps the dtype of floats."""
    values: Any = getattr(scalar, "values", None)
    if hasattr(values, "null_count") and str(values.type) in ("halffloat", "float", "double"):
        return values.to_numpy(zero_copy_only=False)
    if scalar.is_valid and str(scalar.type) in ("halffloat", "float"):
        return np.float32(scalar.as_py())
    return scalar.as_py()


def needs_conversion(cls: type) -> bool:
    """Return whether `convert_item` applies to list items of the class `cls`.

    A series is excluded, since an array would lose its names or nulls.
    """
    if issubclass(cls, np.ndarray | np.generic):
        return cls.__module__ == "ml_dtypes"
    is_series = hasattr(cls, "keys") or hasattr(cls, "null_count")
    return is_arrow_scalar(cls) or (hasattr(cls, "__array__") and not is_series)


def convert_item(item: Any) -> Any:
    """Convert one row or cell of a list. A zero-dimensional array becomes a scalar."""
    if is_arrow_scalar(type(item)):
        return unwrap_arrow_scalar(item)
    array = convert_to_array(item)
    return array if array.ndim else array[()]
