"""Prepared rows and measures that Numba's `njit` code can use, without the GIL."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic, overload

from proxim._capi import table
from proxim._capi.measure_functions import MeasureOwner
from proxim._capi.measures import create_measure_owner
from proxim._capi.numba_calls import check_status, get_nogil_function
from proxim._capi.numba_rows import Rows
from proxim._utils.validation import check_integer, check_option
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure

__all__ = ["Rows", "pair_function", "pairwise_function"]

_c_pair = get_nogil_function("pair")
_c_block = get_nogil_function("block")
_F64, _F32, _BITS = (table.FORMATS[name] for name in ("f64", "f32", "bits"))
_MEASURE_OWNERS: list[
    MeasureOwner
] = []  # Numba never unloads the code that embeds their addresses.
_intrinsic: Any = intrinsic  # typed as Any because callers omit the `typing_context` parameter


def pair_function(
    measure: MeasureLike, *, n_bits: int | None = None, errors: str = "raise"
) -> Callable[..., float]:
    """Return `measure(x, y)` as a compiled function of two one-dimensional arrays.

    Parameters
    ----------
    measure
        A measure or a name. A measure that estimates statistics from data must be fitted.
    n_bits
        If given, rows are uint8 arrays of `n_bits` bits, packed as by `numpy.packbits`.
    errors
        The handling of an invalid value or row length: "raise", or "nan". Choose "nan" inside a
        `prange`, where Numba can lose an exception and leave the loop unfinished.

    Examples
    --------
    >>> from proxim.numba import pair_function
    >>> distance = pair_function("manhattan")
    >>> distance(np.array([0.0, 0.0]), np.array([3.0, 4.0]))
    7.0
    """
    should_raise = check_option(errors, "errors", ("raise", "nan")) == "raise"
    return _compile_pair(as_measure(measure), _check_bit_count(n_bits), should_raise)


def pairwise_function(measure: MeasureLike, *, n_bits: int | None = None) -> Callable[..., Any]:
    """Return `pairwise(X, Y, measure)` as a compiled, single-threaded function of two matrices.

    `measure` and `n_bits` are as in `pair_function`.

    Examples
    --------
    >>> from proxim.numba import pairwise_function
    >>> distances = pairwise_function("manhattan")
    >>> distances(np.array([[0.0]]), np.array([[3.0], [4.0]])).tolist()
    [[3.0, 4.0]]
    """
    return _compile_pairwise(as_measure(measure), _check_bit_count(n_bits))


def _check_bit_count(n_bits: int | None) -> int:
    return 0 if n_bits is None else check_integer(n_bits, "n_bits", 1)


def _get_permanent_address(measure: Measure) -> int:
    _MEASURE_OWNERS.append(owner := create_measure_owner(measure))
    return owner.address


@functools.cache
def _compile_pair(measure: Measure, n_bits: int, should_raise: bool) -> Any:
    address, read_rows = _get_permanent_address(measure), _read_bits if n_bits else _read_numbers

    @numba.njit(nogil=True)
    def pair(x: Any, y: Any) -> float:
        x, y, format, _ = read_rows(x, y)
        (x_length,), (y_length,) = x.shape, y.shape
        value = _allocate_double()
        feature_count = _get_feature_count(x_length, y_length, n_bits, should_raise)
        status = _c_pair(address, format, x.ctypes.data, y.ctypes.data, feature_count, value)
        _keep_arrays_alive(x, y)
        if should_raise:
            check_status(status)
        return np.nan if status else value[0]

    return pair


@functools.cache
def _compile_pairwise(measure: Measure, n_bits: int) -> Any:
    address, read_rows = _get_permanent_address(measure), _read_bits if n_bits else _read_numbers

    @numba.njit(nogil=True)
    def pairwise(X: Any, Y: Any) -> Any:
        X, Y, format, dtype = read_rows(X, Y)
        (x_count, x_length), (y_count, y_length) = X.shape, Y.shape
        out = np.empty((x_count, y_count), dtype)
        feature_count = _get_feature_count(x_length, y_length, n_bits, True)
        x, y = (X.ctypes.data, x_count, x_length), (Y.ctypes.data, y_count, y_length)
        check_status(_c_block(address, format, *x, *y, feature_count, out.ctypes.data, y_count))
        _keep_arrays_alive(X, Y)
        return out

    return pairwise


@numba.njit
def _get_feature_count(x_length: int, y_length: int, n_bits: int, should_raise: bool) -> int:
    """Return the feature count. For invalid lengths, raise if `should_raise`, or return 0.

    Every measure rejects a feature count of 0.
    """
    if x_length == y_length and (not n_bits or x_length == (n_bits + 7) // 8):
        return n_bits if n_bits else x_length
    if should_raise and x_length != y_length:
        raise ValueError("the rows differ in length")
    if should_raise:
        raise ValueError("the rows do not have the number of bytes that n_bits needs")
    return 0


# The next four functions run under NUMBA_DISABLE_JIT. Otherwise the overloads below replace them.


def _read_numbers(x: Any, y: Any) -> Any:
    """Return `x` and `y` as C-contiguous arrays, their format, and the dtype of the result."""
    return _compile_read_numbers(numba.typeof(x), numba.typeof(y))(x, y)


def _read_bits(x: Any, y: Any) -> Any:
    """Return the same as `_read_numbers`, for arrays of packed bits."""
    return _compile_read_bits(numba.typeof(x), numba.typeof(y))(x, y)


def _allocate_double() -> Any:
    return (ctypes.c_double * 1)()


def _keep_arrays_alive(x: Any, y: Any) -> None:
    """Use `x` and `y`, so that Numba does not free a copy as soon as its address has been taken."""


def _make_reader(
    dtypes: set[Any], x: Any, y: Any, format: int, result_dtype: Any, expected: str
) -> Any:
    if not all(isinstance(a, types.Array) and a.dtype in dtypes for a in (x, y)):
        raise numba.TypingError(f"the rows must be {expected}, not {x} and {y}")
    return lambda x, y: (np.ascontiguousarray(x), np.ascontiguousarray(y), format, result_dtype)


@overload(_read_numbers, strict=False)
def _compile_read_numbers(x: Any, y: Any) -> Any:
    expected = "both float64 arrays or both float32 arrays"
    if getattr(x, "dtype", None) == types.float32:
        return _make_reader({types.float32}, x, y, _F32, np.float32, expected)
    return _make_reader({types.float64}, x, y, _F64, np.float64, expected)


@overload(_read_bits, strict=False)
def _compile_read_bits(x: Any, y: Any) -> Any:
    return _make_reader({types.uint8}, x, y, _BITS, np.float64, "uint8 arrays of packed bits")


@_intrinsic
def _emit_stack_allocation(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(types.float64))

    return types.CPointer(types.float64)(), generate_code


@overload(
    _allocate_double, strict=False, inline="always"
)  # Inlining allocates on the caller's stack.
def _compile_allocate_double() -> Any:
    return lambda: _emit_stack_allocation()


@overload(_keep_arrays_alive, strict=False, inline="always")
def _compile_keep_arrays_alive(x: Any, y: Any) -> Any:
    return lambda x, y: _emit_use(x, y)


@_intrinsic
def _emit_use(typing_context: Any, x: Any, y: Any) -> Any:
    return types.none(x, y), lambda context, *_: context.get_dummy_value()
