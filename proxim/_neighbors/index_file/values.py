"""Encodes the values of a stored state as JSON, with arrays as references to raw bytes.

Null, booleans, integers, finite floats, strings and lists are themselves. Any other value is an
object with one key, its tag. Types are matched exactly, so that a value is never read back as an
instance of its base class.
"""

import datetime
import json
import math
import re
import uuid
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from proxim._data.bits import Bits
from proxim._data.columns import Array, make_object_array
from proxim._data.times import NanosecondTime, count_nanoseconds
from proxim._neighbors.index_file.container import align_offset

_JSON_TYPES = frozenset({type(None), bool, int, str})
# Little-endian dtypes without pointers or fields. A long double differs between machines.
_DTYPE_PATTERN = re.compile(r"[<|]([biuf][1248]|c8|c16|[SU]\d+|[mM]8(\[\w+\])?)")

# An empty array takes no bytes, so the size of the file does not bound the length of its axes.
_MAX_EMPTY_SUBARRAY_COUNT = 1 << 16


class _Codec(NamedTuple):
    """The tag of a type, and the conversions between a value and a list of simpler values."""

    tag: str
    encode: Callable[[Any], list[Any]]
    decode: Callable[..., Any]


def _get_zone_name(value: Any) -> str | None:
    """Return the IANA name of the time zone of `value`, from zoneinfo or pytz, if it has one."""
    return getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)


def _decode_datetime(text: str, zone_name: str | None) -> datetime.datetime:
    value = datetime.datetime.fromisoformat(text)
    return value if zone_name is None else value.astimezone(ZoneInfo(zone_name))


def _decode_timestamp(text: str, zone_name: str | None, unit: Any) -> Any:
    value = _import_pandas().Timestamp(text).as_unit(unit)
    return value if zone_name is None else value.tz_convert(ZoneInfo(zone_name))


def _import_pandas() -> Any:
    import pandas

    return pandas


def _flatten_items(mapping: dict[Any, Any]) -> list[Any]:
    return [value for item in mapping.items() for value in item]


def _pair_items(*values: Any) -> dict[Any, Any]:
    return dict(zip(values[::2], values[1::2], strict=True))


_CODECS: dict[type, _Codec] = {
    float: _Codec("float", lambda value: [repr(value)], float),
    bytes: _Codec("bytes", lambda value: [value.hex()], bytes.fromhex),
    tuple: _Codec("tuple", list, lambda *items: items),
    set: _Codec("set", list, lambda *items: set(items)),
    frozenset: _Codec("frozenset", list, lambda *items: frozenset(items)),
    dict: _Codec("dict", _flatten_items, _pair_items),
    Counter: _Codec("counter", _flatten_items, lambda *values: Counter(_pair_items(*values))),
    Decimal: _Codec("decimal", lambda value: [str(value)], Decimal),
    Fraction: _Codec(
        "fraction",
        lambda value: [value.numerator, value.denominator],
        # Fraction would expand a single argument, such as "1e99999999".
        lambda numerator, denominator: Fraction(numerator, denominator),
    ),
    uuid.UUID: _Codec("uuid", lambda value: [value.hex], uuid.UUID),
    datetime.date: _Codec("date", lambda value: [value.isoformat()], datetime.date.fromisoformat),
    datetime.time: _Codec("time", lambda value: [value.isoformat()], datetime.time.fromisoformat),
    datetime.datetime: _Codec(
        "datetime", lambda value: [value.isoformat(), _get_zone_name(value)], _decode_datetime
    ),
    datetime.timedelta: _Codec(
        "timedelta",
        lambda value: [value.days, value.seconds, value.microseconds],
        datetime.timedelta,
    ),
    NanosecondTime: _Codec(
        "nanosecond_time", lambda value: [count_nanoseconds(value)], NanosecondTime
    ),
    Bits: _Codec(
        "bits", lambda value: list(value.__reduce__()[1]), lambda *state: Bits._restore(*state)
    ),
}
_PANDAS_CODECS = {  # by class name, so that pandas is imported only if a file needs it
    "Timestamp": _Codec(
        "pandas.Timestamp",
        lambda value: [value.isoformat(), _get_zone_name(value), value.unit],
        _decode_timestamp,
    ),
    "Timedelta": _Codec(
        "pandas.Timedelta",
        lambda value: [value.to_timedelta64()],
        lambda duration: _import_pandas().Timedelta(duration),
    ),
    "Period": _Codec(
        "pandas.Period",
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, frequency: _import_pandas().Period(ordinal=ordinal, freq=frequency),
    ),
    "Interval": _Codec(
        "pandas.Interval",
        lambda value: [value.left, value.right, value.closed],
        lambda *arguments: _import_pandas().Interval(*arguments),
    ),
    "NAType": _Codec("pandas.NA", lambda _: [], lambda: _import_pandas().NA),
    "NaTType": _Codec("pandas.NaT", lambda _: [], lambda: _import_pandas().NaT),
}


def _decode_dtype(text: str) -> np.dtype[Any]:
    if not _DTYPE_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} is not a supported dtype")
    return np.dtype(text)


def _check_shape(shape: list[int]) -> list[int]:
    """Return `shape` if it is a list of lengths that a loop over the array can afford."""
    if type(shape) is not list or not all(type(length) is int and length >= 0 for length in shape):
        raise ValueError(f"{shape!r:.60} is not the shape of an array")
    if 0 in shape and math.prod(shape[: shape.index(0)]) > _MAX_EMPTY_SUBARRAY_COUNT:
        raise ValueError(f"an empty array of shape {shape} is not supported")
    return shape


_DECODERS: dict[str, Callable[..., Any]] = {
    **{codec.tag: codec.decode for codec in (*_CODECS.values(), *_PANDAS_CODECS.values())},
    "scalar": lambda dtype, text: np.ndarray((), _decode_dtype(dtype), bytes.fromhex(text))[()],
    "objects": lambda shape, items: make_object_array(items).reshape(_check_shape(shape)),
}


class Encoder:
    """Encodes documents, and collects the bytes of their arrays in `buffers`."""

    def __init__(self) -> None:
        self.buffers: list[Array] = []
        self._size = 0

    def encode_document(self, value: Any) -> bytes:
        return json.dumps(self._encode_value(value), separators=(",", ":")).encode("ascii")

    def _encode_value(self, value: Any) -> Any:
        cls = type(value)
        if cls in _JSON_TYPES or (cls is float and math.isfinite(value)):
            return value
        if cls is list:
            is_plain = _JSON_TYPES.issuperset(map(type, value))
            return value if is_plain else list(map(self._encode_value, value))
        if cls is np.ndarray and value.dtype == object:
            shape = _check_shape(list(value.shape))
            return {"objects": [shape, self._encode_value(value.ravel().tolist())]}
        if cls is np.ndarray:
            return {"array": self._append_array(_convert_to_little_endian(value))}
        if isinstance(value, np.generic):
            array = _convert_to_little_endian(np.asarray(value))
            return {"scalar": [array.dtype.str, array.tobytes().hex()]}
        is_pandas = cls.__module__.partition(".")[0] == "pandas"
        if codec := _PANDAS_CODECS.get(cls.__name__) if is_pandas else _CODECS.get(cls):
            return {codec.tag: self._encode_value(codec.encode(value))}
        raise TypeError(
            f"the Index holds {value!r:.60}, but save cannot store a {cls.__name__} without "
            "storing code; convert such values to strings, numbers or tuples, or use pickle"
        )

    def _append_array(self, array: Array) -> list[Any]:
        order: Any = "F" if array.flags.fnc else "C"
        offset = align_offset(self._size)
        self.buffers.append(array.ravel(order).view(np.uint8))
        self._size = offset + array.nbytes
        return [array.dtype.str, _check_shape(list(array.shape)), order, offset]


def _convert_to_little_endian(array: Array) -> Array:
    dtype = array.dtype.newbyteorder("<") if array.dtype.byteorder != "|" else array.dtype
    if not _DTYPE_PATTERN.fullmatch(dtype.str):
        raise TypeError(
            f"the Index holds values of the dtype {array.dtype}, which save cannot store for every "
            "machine; convert them to float64, or use pickle"
        )
    return array.astype(dtype, copy=False)


def decode_document(text: bytes, data: Array) -> Any:
    """Return the value of the JSON `text`. Its arrays are views of the bytes in `data`."""

    def view_array(dtype_text: str, shape: list[int], order: Any, offset: int) -> Array:
        dtype = _decode_dtype(dtype_text)
        stop = offset + math.prod(_check_shape(shape)) * dtype.itemsize
        if offset < 0 or stop > len(data):
            raise ValueError(f"an array of shape {shape} at offset {offset} is outside the file")
        return data[offset:stop].view(dtype).reshape(shape, order=order)

    decoders = _DECODERS | {"array": view_array}

    def decode_object(tagged: dict[str, Any]) -> Any:
        ((tag, arguments),) = tagged.items()
        return decoders[tag](*arguments)

    return json.loads(text, object_hook=decode_object)
