"""A typed column with a mask of missing values, independent of the source library."""

import datetime
import decimal
import fractions
import numbers
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from proxim._data.times import convert_duration, split_seconds, stack_times

Array = NDArray[Any]
Content = Literal[
    "numbers", "booleans", "dates", "durations", "periods", "times of day", "symbols",
    "naive and zone-aware times", "unsupported values",
]  # fmt: skip

MAX_EXACT_INTEGER = 2**53  # float64 represents every integer up to this magnitude
_MAX_DECIMAL_EXPONENT = 400  # beyond the range of float64

# Matched by name, so that detecting pandas' missing values does not import pandas.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_NUMBER_TYPES = (numbers.Real, decimal.Decimal, np.bool_)
_CONTENT_BY_DTYPE_KIND: dict[str, Content] = {
    "b": "booleans", "i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations",
}  # fmt: skip


@dataclass(frozen=True)
class Column:
    """One column of a dataset. `values` is arbitrary where `missing` is true.

    Numbers are objects only if neither int64 nor float64 represents them exactly.

    Dates are in UTC if they had a time zone. Periods and times of day are objects, and so are
    dates or durations that no single unit can represent.
    """

    values: Array
    missing: Array
    content: Content
    is_category: bool = False
    levels: tuple[Hashable, ...] | None = None  # the categories, if they are ordered
    is_zoned: bool | None = False  # None in a pickle from release 0.1

    def to_state(self) -> dict[str, Any]:
        """Return the column under its stored keys, for a pickled Index."""
        return {
            "values": self.values,
            "gaps": self.missing,
            "content": self.content,
            "is_category": self.is_category,
            "levels": self.levels,
            "is_zoned": self.is_zoned,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Column":
        keys = "values", "gaps", "content", "is_category", "levels", "is_zoned"
        return cls(*(state[key] for key in keys))

    def take(self, rows: Any) -> "Column":
        return replace(self, values=self.values[rows], missing=self.missing[rows])

    def get_non_missing_values(self) -> Array:
        """Return the non-missing values."""
        return self.values[~self.missing] if self.missing.any() else self.values

    def to_symbols(self) -> list[Any]:
        """Return the non-missing values as Python objects, preserving equality and inequality."""
        non_missing = self.get_non_missing_values()
        if self.content in ("dates", "durations"):
            pairs = zip(*(part.tolist() for part in split_seconds(non_missing)), strict=True)
            return [(self.content, *pair) for pair in pairs]
        return non_missing.tolist()

    def get_type_names(self) -> set[str]:
        """Return the type names of the non-missing values. Different types are never equal."""
        if self.missing.all():
            return set()
        if self.content == "symbols":
            return set(map(_get_type_name, set(map(type, self.get_non_missing_values().tolist()))))
        if self.content == "periods":
            return {f"periods of {self.values[self.missing.argmin()].freqstr}"}
        name = "numbers" if self.content == "booleans" else self.content
        return {f"zone-aware {name}" if self.is_zoned else name}

    def insert_nan(self, non_missing: Array) -> Array:
        """Return one number per row: the next of `non_missing`, or NaN if the value is missing."""
        if not self.missing.any():
            return non_missing
        all_values = np.full(len(self.missing), np.nan)
        all_values[~self.missing] = non_missing
        return all_values


def _get_type_name(cls: type) -> str:
    for bases, name in [
        (str, "text"),
        (bytes, "bytes"),
        (datetime.timedelta | np.timedelta64, "durations"),
        (_NUMBER_TYPES, "numbers"),
        (datetime.date | np.datetime64, "dates"),
        (datetime.time, "times of day"),
    ]:
        if issubclass(cls, bases):
            return name
    return "periods" if cls.__name__ == "Period" else "other objects"


def make_object_array(items: Any) -> Array:
    """Return an object array with one element per item of `items`, even if those are sequences."""
    return np.fromiter(items, object, len(items))


def read_column(values: Any) -> Column:
    """Return the column of `values`: a one-dimensional array, masked or not, or a sequence."""
    if not isinstance(values, np.ndarray):
        values = make_object_array(values)
    mask = np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else None
    values = np.asarray(values)
    kind = values.dtype.kind
    if kind == "S":
        values = np.strings.decode(values, "utf-8", "surrogateescape")
    if kind in "SUT":
        values, kind = values.astype(object), "O"
    if kind == "O":
        return _read_objects(values if mask is None else np.where(mask, np.array(None), values))
    missing = values != values if kind in "fmM" else np.zeros(len(values), bool)
    content = (
        _CONTENT_BY_DTYPE_KIND.get(kind, "unsupported values")
        if values.ndim == 1
        else "unsupported values"
    )
    return Column(values, missing if mask is None else missing | mask, content)


def _read_objects(values: Array) -> Column:
    """Return the column of the object array `values`, in the narrowest type that is exact."""
    items = values.tolist()
    types = set(map(type, items))
    missing = np.zeros(len(items), bool)
    if types - {str, int, bool}:
        missing_types = {cls for cls in types if cls.__name__ in _MISSING_TYPES}
        nan_types = {cls for cls in types if issubclass(cls, (*_NUMBER_TYPES, np.generic))}
        missing = np.array(
            [type(v) in missing_types or (type(v) in nan_types and v != v) for v in items], bool
        )
        items = values[~missing].tolist()
        types = set(map(type, items))

    def are_all_subclasses(*bases: type) -> bool:
        return all(issubclass(cls, bases) for cls in types)

    content: Content = "numbers"
    has_zone_values = {False}
    if types and are_all_subclasses(datetime.date, np.datetime64, datetime.time):
        has_zone_values = {getattr(item, "tzinfo", None) is not None for item in items}
    if len(has_zone_values) > 1:
        return Column(values, missing, "naive and zone-aware times")
    if not types:
        non_missing = np.empty(0)
    elif are_all_subclasses(bool, np.bool_):
        non_missing, content = np.array(items, bool), "booleans"
    elif are_all_subclasses(datetime.timedelta, np.timedelta64):
        non_missing, content = stack_times(list(map(convert_duration, items))), "durations"
    elif are_all_subclasses(datetime.date, np.datetime64):
        non_missing, content = stack_times(list(map(_convert_to_datetime64, items))), "dates"
    elif are_all_subclasses(datetime.time):
        non_missing, content = make_object_array(items), "times of day"
    elif {cls.__name__ for cls in types} == {"Period"} and len({p.freq for p in items}) == 1:
        non_missing, content = make_object_array(items), "periods"
    elif are_all_subclasses(np.float32, np.float16):
        non_missing = np.array(items, np.float32)
    elif are_all_subclasses(*_NUMBER_TYPES) and np.timedelta64 not in types:
        non_missing = _stack_exact_numbers(items, types)
    else:
        is_unsupported = not are_all_subclasses(Hashable) or any(
            issubclass(cls, complex | np.complexfloating) for cls in types
        )
        return Column(values, missing, "unsupported values" if is_unsupported else "symbols")
    all_values = np.zeros(len(values), non_missing.dtype)
    all_values[~missing] = non_missing
    return Column(all_values, missing, content, is_zoned=has_zone_values.pop())


def _stack_exact_numbers(items: list[Any], types: set[type]) -> Array:
    """Return `items` as int64 or float64, or as objects if that would round one of them."""
    are_integers = all(issubclass(cls, numbers.Integral | np.bool_) for cls in types)
    has_decimals = any(issubclass(cls, decimal.Decimal) for cls in types)
    try:
        array = np.array(
            [int(item) for item in items] if are_integers else items, "i8" if are_integers else "f8"
        )
    except OverflowError:
        array = None
    if array is not None and (
        are_integers or not (has_decimals or (np.abs(array) >= MAX_EXACT_INTEGER).any())
    ):
        return array
    items = list(map(_convert_exact_number, items))
    return (
        np.array(items, float) if all(map(is_exact_as_float, items)) else make_object_array(items)
    )


def _convert_exact_number(item: Any) -> int | float | fractions.Fraction:
    if (
        isinstance(item, decimal.Decimal)
        and item.is_finite()
        and abs(item.adjusted()) < _MAX_DECIMAL_EXPONENT
    ):
        # A decimal that equals the repr of a float, such as 0.1, is read as that float.
        if (
            abs(nearest_float := float(item)) < MAX_EXACT_INTEGER
            and decimal.Decimal(repr(nearest_float)) == item
        ):
            return nearest_float
        item = fractions.Fraction(item)
        return int(item) if item.denominator == 1 else item
    is_integer = isinstance(item, numbers.Rational) and item.denominator == 1
    return int(item) if is_integer else float(item)


def is_exact_as_float(number: Any) -> bool:
    try:
        return bool(float(number) == number)
    except OverflowError:
        return False


def _convert_to_datetime64(item: Any) -> np.datetime64:
    if getattr(item, "nanosecond", 0):  # not by default: datetime64[ns] spans only 584 years
        return item.to_datetime64()
    if getattr(item, "tzinfo", None):
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(item)
