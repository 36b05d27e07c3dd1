"""Exact representations of dates, durations and times of day."""

import datetime
import functools
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from proxim._utils.serialization import register_pickle_path

Array = NDArray[Any]

_TICKS_PER_SECOND = {("ms", 1): 10**3, ("us", 1): 10**6, ("ns", 1): 10**9}
_MAX_MICROSECOND_DAYS = 10**8  # timedelta64[us] overflows at 1.07e8 days


@register_pickle_path("proxim.NanosecondTime")
class NanosecondTime(datetime.time):
    """A naive time of day that is not a whole number of microseconds."""

    nanosecond: int

    def __new__(cls, nanoseconds_since_midnight: int) -> Self:
        microseconds, nanosecond = divmod(nanoseconds_since_midnight, 1000)
        time = _make_plain_time(microseconds)
        self = super().__new__(cls, time.hour, time.minute, time.second, time.microsecond)
        self.nanosecond = nanosecond
        return self

    def _apply_comparison(self, compare: Callable[[int, int], bool], other: object) -> Any:
        if not isinstance(other, datetime.time):
            return NotImplemented
        return compare(count_nanoseconds(self), count_nanoseconds(other))

    __eq__: Any = functools.partialmethod(_apply_comparison, operator.eq)
    __ne__: Any = functools.partialmethod(_apply_comparison, operator.ne)
    __lt__: Any = functools.partialmethod(_apply_comparison, operator.lt)
    __le__: Any = functools.partialmethod(_apply_comparison, operator.le)
    __gt__: Any = functools.partialmethod(_apply_comparison, operator.gt)
    __ge__: Any = functools.partialmethod(_apply_comparison, operator.ge)

    def __hash__(self) -> int:
        return count_nanoseconds(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (count_nanoseconds(self),)

    def __repr__(self) -> str:
        return f"<time {self.isoformat('microseconds')}{self.nanosecond:03}>"


def _make_plain_time(microseconds: int) -> datetime.time:
    return (datetime.datetime.min + datetime.timedelta(microseconds=microseconds)).time()


def make_time(nanoseconds: int) -> datetime.time:
    """Return the time of day that is `nanoseconds` after midnight."""
    return (
        NanosecondTime(nanoseconds) if nanoseconds % 1000 else _make_plain_time(nanoseconds // 1000)
    )


def count_nanoseconds(time: datetime.time) -> int:
    """Return the nanoseconds since midnight, which is midnight UTC if `time` has a time zone."""
    local = datetime.timedelta(0, time.second, time.microsecond, 0, time.minute, time.hour)
    elapsed = local - (time.utcoffset() or datetime.timedelta())
    return elapsed // datetime.timedelta.resolution * 1000 + getattr(time, "nanosecond", 0)


def convert_duration(item: Any) -> np.timedelta64:
    """Return `item` as a timedelta64, in milliseconds if microseconds would overflow."""
    if hasattr(item, "to_timedelta64"):
        return item.to_timedelta64()
    if abs(getattr(item, "days", 0)) > _MAX_MICROSECOND_DAYS:
        return np.timedelta64(item // datetime.timedelta(milliseconds=1), "ms")
    return np.timedelta64(item)


def split_seconds(times: Array) -> tuple[Array, Array]:
    """Split `times` into int64 seconds and remaining nanoseconds, which cannot overflow."""
    if times.dtype == object:  # scalars of several units; see stack_times
        seconds, nanoseconds = np.empty((2, len(times)), np.int64)
        for dtype in {time.dtype for time in times}:
            mask = np.array([time.dtype == dtype for time in times])
            seconds[mask], nanoseconds[mask] = split_seconds(np.array(list(times[mask]), dtype))
        return seconds, nanoseconds
    if ticks_per_second := _TICKS_PER_SECOND.get(np.datetime_data(times.dtype)):
        # NumPy's conversion to seconds overflows within a second of the minimum.
        seconds, ticks = np.divmod(times.astype(np.int64), ticks_per_second)
        return seconds, ticks * (10**9 // ticks_per_second)
    truncated = times.astype(f"{times.dtype.kind}8[s]")
    return truncated.astype(np.int64), (times - truncated).astype("m8[ns]").astype(np.int64)


def stack_times(times: list[Any]) -> Array:
    """Return datetime64 or timedelta64 scalars in their finest unit, or as objects on overflow."""
    dtypes = {time.dtype for time in times}
    ticks_per_second = max(_TICKS_PER_SECOND.get(np.datetime_data(dtype), 1) for dtype in dtypes)
    if len(dtypes) > 1:
        scalars = np.fromiter(times, object, len(times))
        if np.abs(split_seconds(scalars)[0]).max() >= 2**63 // ticks_per_second:
            return scalars
    return np.array(times)
