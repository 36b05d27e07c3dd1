"""Checks of scalar arguments. `name` is the name of the parameter, for the error message."""

import contextlib
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
Integer = int | np.integer[Any]  # a public argument, which `check_integer` converts to an int

_FOREIGN_KEYWORDS = {
    "metric": "measure", "method": "how", "linkage": "how", "n_neighbors": "k", "n_jobs": "workers",
    "radius": "threshold", "eps": "threshold", "distance_threshold": "threshold", "k": "n_clusters",
}  # fmt: skip
_REAL_TYPES = (float, int, numbers.Real)  # the check against the abstract class is slow


def reject_foreign_keywords(function: F) -> F:
    """Decorate `function` to reject another library's keyword with an error that names proxim's."""
    parameters = inspect.signature(function).parameters
    replacements = {
        foreign: name for foreign, name in _FOREIGN_KEYWORDS.items() if name in parameters
    }
    rejected_keywords = replacements.keys() - parameters

    @functools.wraps(function)
    def check_keywords_and_call(*arguments: Any, **keywords: Any) -> Any:
        if keywords and not rejected_keywords.isdisjoint(keywords):
            foreign = min(rejected_keywords.intersection(keywords))
            name = function.__qualname__.removesuffix(".__init__")
            raise TypeError(f"{name} has no {foreign}=; proxim calls it {replacements[foreign]}=")
        return function(*arguments, **keywords)

    return cast(F, check_keywords_and_call)


def check_bool(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_integer(value: Any, name: str, minimum: int) -> int:
    if type(value) is int and value >= minimum:
        return value
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def check_real(value: Any, name: str) -> float:
    """Return `value` as a float. Infinity is accepted, and NaN is not."""
    if not isinstance(value, _REAL_TYPES) or type(value) is bool:
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for float64") from None
    if math.isnan(number):
        raise ValueError(f"{name} must be a number, not NaN")
    return number


def check_finite(value: Any, name: str, *, positive: bool = False) -> float:
    """Return `value` as a finite float that is at least 0, or above 0 if `positive`."""
    number = check_real(value, name)
    if math.isinf(number) or number < 0 or (positive and number == 0):
        sign = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be finite and {sign}, not {value}")
    return number


def check_option(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def check_float_dtype(dtype: Any, name: str) -> np.dtype[Any]:
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        if (dtype := np.dtype(dtype)) in (np.float32, np.float64):
            return dtype
    raise TypeError(f"{name} must be float32 or float64, not {dtype}")


def is_sequence(value: Any) -> bool:
    """Return whether `value` has a length, and is neither a string nor a zero-dimensional array."""
    is_sized = hasattr(type(value), "__len__") and not isinstance(value, str | bytes)
    return is_sized and getattr(value, "shape", None) != ()
