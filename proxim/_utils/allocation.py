"""Allocates results, with an error that gives a remedy if they do not fit in memory.

`description` names the allocation, and `advice` is the remedy; the error message includes both.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from proxim._utils.system_resources import get_memory_limit

_MIN_CHECKED_BYTES = 1 << 24
_MIN_CHECKED_ELEMENTS = 1 << 16
_PREFAULT_BLOCK_ELEMENTS = 1 << 19  # elements written between two signal checks
_PAGE_ELEMENTS = 512  # 8-byte elements per 4 KiB page
_MAX_REPORTED_BYTES = 1e30


class ResultTooLargeError(MemoryError, ValueError):
    """A result would not fit in this machine's memory."""


def require_memory(byte_count: float, description: str, advice: str) -> None:
    """Raise a ResultTooLargeError if `byte_count` exceeds the memory limit.

    A system that overcommits memory would grant the allocation, and kill the process later.
    """
    if byte_count >= _MIN_CHECKED_BYTES and byte_count > get_memory_limit():
        raise make_too_large_error(byte_count, description, advice)


def allocate_array(
    shape: tuple[int, ...], dtype: DTypeLike, description: str, advice: str
) -> NDArray[Any]:
    """Return an uninitialized array of `shape` and `dtype`, or raise a ResultTooLargeError."""
    if (element_count := math.prod(shape)) < _MIN_CHECKED_ELEMENTS:
        return np.empty(shape, dtype)
    byte_count = element_count * np.dtype(dtype).itemsize
    require_memory(byte_count, description, advice)
    try:
        return np.empty(shape, dtype)
    except MemoryError:
        raise make_too_large_error(byte_count, description, advice) from None


def allocate_prefaulted_array(
    shape: tuple[int, ...], dtype: DTypeLike, description: str, advice: str
) -> NDArray[Any]:
    """Return an array as `allocate_array` does, with its pages already mapped.

    Use it for results that are written in scattered order. The first writes would otherwise take
    all page faults in one interval, during which Ctrl-C is not handled.
    """
    array = allocate_array(shape, dtype, description, advice)
    for start in range(_PREFAULT_BLOCK_ELEMENTS, array.size, _PREFAULT_BLOCK_ELEMENTS):
        array.reshape(-1)[start : start + _PREFAULT_BLOCK_ELEMENTS : _PAGE_ELEMENTS] = 0
    return array


def make_too_large_error(byte_count: float, description: str, advice: str) -> ResultTooLargeError:
    gigabytes = min(byte_count, _MAX_REPORTED_BYTES) / 1e9
    return ResultTooLargeError(
        f"{description} needs {gigabytes:,.1f} GB, which is too large for memory; {advice}"
    )
