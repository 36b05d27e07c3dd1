"""The C API's prepared rows, for Numba. Each method runs both compiled and interpreted."""

import functools
from typing import Any, Self

import numba
import numpy as np
from numba.core import types
from numba.extending import overload, overload_attribute, overload_method, register_jitable

from proxim._capi import table
from proxim._capi.numba_arguments import (
    convert_count_weights,
    convert_mask,
    convert_required_thresholds,
    convert_sum_weights,
    convert_thresholds,
)
from proxim._capi.numba_calls import (
    Owner,
    OwnerType,
    adopt_handle,
    check_status,
    copy_from_address,
    get_gil_function,
    make_c_function,
)
from proxim._data.columns import Array
from proxim._utils.allocation import ResultTooLargeError
from proxim._utils.system_resources import get_memory_limit
from proxim.measures._registry import MeasureLike

_rows_new = get_gil_function("rows_new")
_rows_from = make_c_function("rows_from")
_rows_take = make_c_function("rows_take")
_rows_count = make_c_function("rows_count")
_rows_width = make_c_function("rows_width")
_rows_is_similarity = make_c_function("rows_is_similarity")
_rows_is_symmetric = make_c_function("rows_is_symmetric")
_rows_pair = make_c_function("rows_pair")
_rows_block = make_c_function("rows_block")
_rows_nearest = make_c_function("rows_nearest_masked")
_rows_within = make_c_function("rows_within_masked")
_rows_count_within = make_c_function("rows_count_within")
_rows_sum_pairwise = make_c_function("rows_sum_pairwise")
_neighbors_free = make_c_function("neighbors_free")
_rows_point_to_set = make_c_function("rows_point_to_set")
_rows_set_to_set = make_c_function("rows_set_to_set")
_rows_medoid = make_c_function("rows_medoid")

_MEMORY_LIMIT = get_memory_limit()
_F64, _F32 = table.FORMATS["f64"], table.FORMATS["f32"]
_AGGREGATIONS = tuple(table.AGGREGATIONS.items())


class Rows(Owner):
    """A dataset, prepared once under a measure, to pass to `njit` functions as an argument.

    All instances have the same Numba type, so other data or another measure needs no recompilation.
    Instances are thread-safe. The methods select rows by index, and compute on the calling thread.
    A list of rows is an array of integers, or None for all rows. Values are those of the Python
    functions, as float64. The methods also run outside compiled code, where they hold the GIL.

    Parameters
    ----------
    X
        Anything that `pairwise` takes. It is copied, except for a precomputed matrix and objects.
    measure
        A measure or a name. Unfitted statistics are estimated from X. For two datasets that will be
        compared, make one measure with `proxim.fit`.

    Examples
    --------
    >>> import numba
    >>> from proxim.numba import Rows
    >>> @numba.njit
    ... def find_most_isolated(rows):
    ...     values, _ = rows.nearest(1)
    ...     return values.argmax()
    >>> find_most_isolated(Rows([[0], [1], [9], [3]], "manhattan"))
    2
    """

    def __init__(self, X: Any, measure: MeasureLike = "euclidean") -> None:
        if hasattr(self, "_address"):
            raise TypeError("Rows are immutable; make new ones")
        self._set_address(_rows_new(X, measure))

    def __len__(self) -> int:
        return _rows_count(self)

    @property
    def width(self) -> int:
        """The number of features."""
        return _rows_width(self)

    @property
    def is_similarity(self) -> bool:
        """Whether larger values are nearer."""
        return _rows_is_similarity(self) != 0

    @property
    def is_symmetric(self) -> bool:
        """Whether the measure is declared symmetric."""
        return _rows_is_symmetric(self) != 0

    def take(self, rows: Any) -> Self:
        """Return the listed `rows`, prepared and indexed from 0."""
        indices, row_count = _convert_indices(self, rows)
        address = np.zeros(1, np.intp)
        check_status(_rows_take(self, indices, row_count, address))
        return adopt_handle(self, address[0])

    def like(self, points: Array) -> Self:
        """Return a copy of the float64 or float32 matrix `points` as rows comparable with these."""
        matrix, format = _convert_matrix(points)
        row_count, feature_count = matrix.shape
        address = np.zeros(1, np.intp)
        check_status(
            _rows_from(self, format, matrix, row_count, feature_count, feature_count, address)
        )
        return adopt_handle(self, address[0])

    def pair(self, i: int, j: int) -> float:
        """Return the value of rows `i` and `j`. `block` is much faster than a loop over pairs."""
        value = np.empty(1)
        check_status(_rows_pair(self, i, j, value))
        return value[0]

    def block(self, rows: Any = None, columns: Any = None, reference: Any = None) -> Array:
        """Return the matrix of `rows` against `columns`, which index `reference` if it is given."""
        other = _choose_reference(reference, self)
        x_indices, x_count = _convert_indices(self, rows)
        y_indices, y_count = _convert_indices(other, columns)
        out = np.empty((x_count, y_count))
        check_status(_rows_block(self, x_indices, x_count, other, y_indices, y_count, out, y_count))
        return out

    def nearest(
        self, k: int, reference: Any = None, threshold: Any = None, mask: Any = None
    ) -> tuple[Array, Array]:
        """Return (values, indices), like `proxim.nearest`.

        If `reference` is None, search these rows, and exclude each row from its own neighbors.
        """
        other = _choose_reference(reference, self)
        thresholds, flags = convert_thresholds(threshold, len(self)), convert_mask(mask, len(other))
        candidate_count = len(other) - (reference is None)
        if k < 1:
            raise ValueError("`k` is below 1; pass a positive k")
        if k > candidate_count:
            raise ValueError("`k` is above the number of candidates for each row; lower k")
        if 16.0 * len(self) * k > _MEMORY_LIMIT:
            raise ResultTooLargeError("the result of nearest is too large for memory; lower k")
        values, indices = np.empty((len(self), k)), np.empty((len(self), k), np.int64)
        check_status(
            _rows_nearest(self, reference, k, thresholds, len(thresholds), flags, values, indices)
        )
        return values, indices

    def within(
        self, threshold: Any, reference: Any = None, mask: Any = None
    ) -> tuple[Array, Array, Array]:
        """Return (indptr, indices, values), like `proxim.within`."""
        flags = convert_mask(mask, len(_choose_reference(reference, self)))
        thresholds = convert_required_thresholds(threshold, len(self))
        result = np.zeros(1, np.intp)
        check_status(_rows_within(self, reference, thresholds, len(thresholds), flags, result))
        _, row_count, indptr_address, indices_address, values_address = copy_from_address(
            np.empty(5, np.intp), result[0]
        )
        indptr = copy_from_address(np.empty(row_count + 1, np.int64), indptr_address)
        indices = copy_from_address(np.empty(indptr[row_count], np.int64), indices_address)
        values = copy_from_address(np.empty(indptr[row_count]), values_address)
        _neighbors_free(result[0])
        return indptr, indices, values

    def count_within(
        self, threshold: Any, reference: Any = None, sample_weight: Any = None, mask: Any = None
    ) -> Array:
        """Return the counts of `proxim.count_within`, as float64."""
        row_count = len(_choose_reference(reference, self))
        thresholds = convert_required_thresholds(threshold, len(self))
        weights, flags = (
            convert_count_weights(sample_weight, row_count),
            convert_mask(mask, row_count),
        )
        counts = np.empty(len(self))
        check_status(
            _rows_count_within(self, reference, thresholds, len(thresholds), weights, flags, counts)
        )
        return counts

    def sum_pairwise(self, sample_weight: Any = None, reference: Any = None) -> Array:
        """Return `block(reference=reference) @ sample_weight`, like `proxim.sum_pairwise`."""
        other = _choose_reference(reference, self)
        weights = convert_sum_weights(sample_weight, len(other))
        sums = np.empty(weights.shape[:-1] + (len(self),))  # noqa: RUF005 (Numba has no unpacking)
        vector_count = 1 if weights.ndim == 1 else len(weights)
        check_status(
            _rows_sum_pairwise(
                self, None, len(self), other, None, len(other), weights, vector_count, sums
            )
        )
        return sums.T

    def point_to_set(self, rows: Any, members: Any, how: str, reference: Any = None) -> Array:
        """Return the "min", "max" or "average" of each of `rows` over `members`; NaN if empty."""
        other = _choose_reference(reference, self)
        x_indices, x_count = _convert_indices(self, rows)
        y_indices, y_count = _convert_indices(other, members)
        values = np.empty(x_count)
        check_status(
            _rows_point_to_set(
                self, x_indices, x_count, other, y_indices, y_count, _parse_aggregation(how), values
            )
        )
        return values

    def set_to_set(self, rows: Any, members: Any, how: str, reference: Any = None) -> float:
        """Return the "min", "max" or "average" over all pairs of `rows` and `members`."""
        other = _choose_reference(reference, self)
        x_indices, x_count = _convert_indices(self, rows)
        y_indices, y_count = _convert_indices(other, members)
        value = np.empty(1)
        check_status(
            _rows_set_to_set(
                self, x_indices, x_count, other, y_indices, y_count, _parse_aggregation(how), value
            )
        )
        return value[0]

    def medoid(self, members: Any = None) -> int:
        """Return the index of the row among `members` that is nearest to the others on average."""
        indices, row_count = _convert_indices(self, members)
        medoid = np.empty(1, np.int64)
        check_status(_rows_medoid(self, indices, row_count, medoid))
        return medoid[0]


Rows.__module__ = "proxim.numba"


def _make_overload(function: Any) -> Any:
    """Return a Numba overload that compiles `function` itself, and has its signature."""
    return functools.wraps(function)(lambda *arguments, **keywords: function)


for _name, _member in vars(Rows).items():
    if isinstance(_member, property):
        overload_attribute(OwnerType, _name)(_make_overload(_member.fget))
    elif not _name.startswith("_"):
        overload_method(OwnerType, _name)(_make_overload(_member))


@overload(len, strict=False)
def _compile_len(rows: Any) -> Any:
    return Rows.__len__ if isinstance(rows, OwnerType) else None


@register_jitable
def _parse_aggregation(how: str) -> int:
    for name, constant in _AGGREGATIONS:
        if how == name:
            return constant
    raise ValueError("how must be 'min', 'max' or 'average'")


# The next three functions dispatch on argument types: at run time, or at compile time under Numba.


def _convert_indices(rows: Rows, indices: Any) -> Any:
    """Return the C API's arguments for `indices`: an int64 array or None, and the row count."""
    indices = None if indices is None else np.asarray(indices)
    return _compile_convert_indices(None, numba.typeof(indices))(rows, indices)


def _choose_reference(reference: Any, rows: Rows) -> Any:
    return _compile_choose_reference(numba.typeof(reference), None)(reference, rows)


def _convert_matrix(points: Any) -> Any:
    """Return `points` as a C-contiguous array, and its format."""
    return _compile_convert_matrix(numba.typeof(points))(points)


@overload(_convert_indices, strict=False)
def _compile_convert_indices(rows: Any, indices: Any) -> Any:
    if isinstance(indices, types.NoneType):
        return lambda rows, indices: (None, len(rows))
    if getattr(indices, "ndim", 0) != 1 or not isinstance(indices.dtype, types.Integer):
        raise numba.TypingError(f"a list of rows must be a vector of integers, not {indices}")
    return lambda rows, indices: (indices.astype(np.int64), len(indices))


@overload(_choose_reference, strict=False)
def _compile_choose_reference(reference: Any, rows: Any) -> Any:
    if isinstance(reference, types.NoneType):
        return lambda reference, rows: rows
    if not isinstance(reference, OwnerType):
        raise numba.TypingError(f"reference must be Rows, not {reference}; see Rows.like")
    return lambda reference, rows: reference


@overload(_convert_matrix, strict=False)
def _compile_convert_matrix(points: Any) -> Any:
    if getattr(points, "ndim", 0) != 2 or points.dtype not in (types.float64, types.float32):
        raise numba.TypingError(f"points must be a float64 or float32 matrix, not {points}")
    format = _F32 if points.dtype == types.float32 else _F64
    return lambda points: (np.ascontiguousarray(points), format)
