"""Validates SciPy's sparse arrays and matrices, and copies them to canonical CSR rows."""

import itertools
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from proxim._data.columns import MAX_EXACT_INTEGER, Array, Column, is_exact_as_float, read_column
from proxim._utils.allocation import allocate_array, require_memory

_DENSE_BLOCK_SIZE = 1 << 20  # elements per block
_SORT_BLOCK_ENTRIES = 1 << 19
_BYTES_PER_COLUMN = 56  # the seven float64 fields of a Moment


@dataclass(frozen=True, eq=False)
class CsrRows:
    """CSR rows in canonical form: no stored zeros, and strictly ascending columns in each row.

    The kernels do not validate the arrays, so they are never shared with the user.
    """

    indptr: Array  # int64, as are the indices
    indices: Array
    values: Array  # float64
    feature_count: int
    dtype: np.dtype[Any]  # the dtype of the input
    implicit_value: ClassVar[float] = 0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.feature_count

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.indices.nbytes + self.values.nbytes

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getitem__(self, rows: Any) -> Self:
        starts, stops = self.indptr[:-1][rows], self.indptr[1:][rows]
        indptr = np.append(0, np.cumsum(stops - starts))
        entry_indices = np.repeat(starts - indptr[:-1], stops - starts) + np.arange(indptr[-1])
        return replace(
            self,
            indptr=indptr,
            indices=self.indices[entry_indices],
            values=self.values[entry_indices],
        )

    @classmethod
    def vstack(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        return replace(
            parts[0],
            indptr=np.append(0, np.cumsum(lengths)),
            indices=np.concatenate([part.indices for part in parts]),
            values=np.concatenate([part.values for part in parts]),
        )

    @classmethod
    def hstack(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(part.feature_count for part in parts)])
        order = np.argsort(np.concatenate([part.get_entry_rows() for part in parts]), kind="stable")
        indices = [part.indices + start for part, start in zip(parts, starts[:-1], strict=True)]
        return replace(
            parts[0],
            indptr=np.sum([part.indptr for part in parts], axis=0),
            indices=np.concatenate(indices)[order],
            values=np.concatenate([part.values for part in parts])[order],
            feature_count=int(starts[-1]),
        )

    @classmethod
    def from_columns(cls, columns: Iterable[Array], row_count: int) -> Self:
        """Build rows from dense `columns` of length `row_count`, consuming one at a time."""
        indices, values = [], []
        for column in columns:
            indices.append(np.flatnonzero(column))
            values.append(column[indices[-1]].astype(float))
        indptr = np.cumsum([0, *map(len, indices)])
        arrays = np.concatenate(indices), np.concatenate(values)
        return cls(indptr, *arrays, row_count, np.dtype(float)).transpose()

    def sort_indices(self) -> Self:
        """Return a copy with the entries of each row in ascending column order."""
        order = np.lexsort((self.indices, self.get_entry_rows()))
        return replace(self, indices=self.indices[order], values=self.values[order])

    def move_columns(self, new_indices: Sequence[int], feature_count: int) -> Self:
        """Return `feature_count` columns, with column i at `new_indices[i]` and 0 elsewhere."""
        indices = np.array(new_indices, np.int64)[self.indices]
        return replace(self, indices=indices, feature_count=feature_count).sort_indices()

    def transpose(self) -> Self:
        require_column_memory(self.feature_count)
        order = np.argsort(self.indices, kind="stable")
        return replace(
            self,
            indptr=np.append(0, np.cumsum(np.bincount(self.indices, minlength=self.feature_count))),
            indices=self.get_entry_rows()[order],
            values=self.values[order],
            feature_count=len(self),
        )

    def as_float64(self) -> Self:
        return replace(self, dtype=np.dtype(float))

    def astype(self, dtype: DTypeLike) -> Self:
        """Return the rows with their values rounded to `dtype`."""
        values = self.values.astype(dtype).astype(float, copy=False)
        return replace(self, values=values, dtype=np.dtype(dtype)).filter_entries(values != 0)

    def to_scipy(self, like: Any = None) -> Any:
        """Return a `csr_array`, or a `csr_matrix` if `like` is a SciPy sparse matrix."""
        from scipy.sparse import csr_array, csr_matrix, spmatrix

        cls = csr_matrix if isinstance(like, spmatrix) else csr_array
        dtype = np.float32 if self.dtype == np.float16 else self.dtype
        return cls((self.values, self.indices, self.indptr), self.shape, dtype, copy=True)

    def min(self) -> float:
        """Return the minimum of the stored values and 0."""
        return float(self.values.min(initial=0))

    def get_entry_rows(self) -> Array:
        """Return the row index of each stored entry."""
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def locate_entry(self, entry: int) -> tuple[int, int]:
        """Return the row and the column of the stored entry at index `entry`."""
        return int(np.searchsorted(self.indptr, entry, "right")) - 1, int(self.indices[entry])

    def find_incomplete_rows(self) -> Array:
        """Return a mask of the rows that have a NaN."""
        return np.bincount(self.get_entry_rows()[np.isnan(self.values)], minlength=len(self)) > 0

    def filter_entries(self, is_kept: Array) -> Self:
        """Return the rows with only the stored entries for which `is_kept` is true."""
        if is_kept.all():
            return self
        indptr = np.append(0, np.cumsum(is_kept))[self.indptr]
        return replace(
            self, indptr=indptr, indices=self.indices[is_kept], values=self.values[is_kept]
        )

    def clear_columns(self, columns: Collection[int]) -> Self:
        """Return the rows without the stored entries in `columns`."""
        return self.filter_entries(~np.isin(self.indices, list(columns))) if columns else self

    def to_dense(self) -> Array:
        rows = allocate_array(self.shape, self.dtype, "making sparse rows dense", "use fewer rows")
        rows[...] = 0
        rows[self.get_entry_rows(), self.indices] = self.values
        return rows

    def iterate_dense_blocks(self, min_row_count: int = 1) -> Iterator[Array]:
        """Yield consecutive dense blocks, each but the last of at least `min_row_count` rows."""
        block_row_count = max(min_row_count, _DENSE_BLOCK_SIZE // self.feature_count)
        return (
            self[start : start + block_row_count].to_dense()
            for start in range(0, len(self) or 1, block_row_count)
        )

    def pack_bits(self) -> Array:
        """Return the mask of nonzero values, packed as by `numpy.packbits`."""
        shape = (len(self), (self.feature_count + 7) // 8)
        packed = allocate_array(shape, np.uint8, "packing sparse rows", "pass them as they are")
        packed[...] = 0
        bits = (0x80 >> (self.indices & 7)).astype(np.uint8)
        np.add.at(packed, (self.get_entry_rows(), self.indices >> 3), bits)
        return packed

    def to_state(self) -> dict[str, Any]:
        """Return the rows under their stored keys, for a pickled Index."""
        return {
            "indptr": self.indptr,
            "indices": self.indices,
            "values": self.values,
            "width": self.feature_count,
            "dtype": self.dtype.str,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        indptr, indices = (np.array(state[name], np.int64) for name in ("indptr", "indices"))
        values, feature_count = np.array(state["values"], float), int(state["width"])
        _check_compressed(
            indptr, indices, values, (max(len(indptr), 1) - 1, feature_count), "the index"
        )
        rows = cls(indptr, indices, values, feature_count, np.dtype(state["dtype"]))
        return rows.filter_entries(values != 0)  # a migration may have produced zeros


class CsrCodes(CsrRows):
    """Symbol codes for the kernels, in which the implicit zeros have the code 1 instead of 0."""

    implicit_value = 1


class SparseColumns:
    """The columns of CSR rows, each converted to a dense Column on access."""

    def __init__(self, rows: CsrRows) -> None:
        self._columns = rows.transpose()

    def get_entries(self, index: int) -> tuple[Array, Array]:
        """Return the row indices and the values of the stored entries in column `index`."""
        entries = slice(*self._columns.indptr[index : index + 2])
        return self._columns.indices[entries], self._columns.values[entries].astype(
            self._columns.dtype
        )

    def __getitem__(self, index: int) -> Column:
        rows, values = self.get_entries(index)
        column = np.zeros(self._columns.feature_count, values.dtype)
        column[rows] = values
        return read_column(column)

    def __iter__(self) -> Iterator[Column]:
        return map(self.__getitem__, range(len(self._columns)))


def require_column_memory(column_count: int) -> None:
    """Raise a ResultTooLargeError if statistics for `column_count` columns exceed memory."""
    require_memory(
        _BYTES_PER_COLUMN * column_count,
        f"processing each of {column_count:,} columns",
        "drop the empty columns, or use a measure that needs no fitting",
    )


def is_sparse(data: Any) -> bool:
    """Return whether `data` is a SciPy sparse array or matrix, without importing SciPy."""
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(data)


def _make_malformed_error(label: str, cause: object) -> ValueError:
    return ValueError(f"{label} is a malformed sparse array: {cause}; build it anew")


def _check_compressed(
    indptr: Array, indices: Array, values: Array, shape: tuple[int, int], label: str
) -> None:
    """Raise a ValueError unless the arrays form a compressed matrix of `shape`.

    SciPy's `check_format` modifies the array, and its conversions do not check the indices.
    """
    if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in (indptr, indices)):
        raise _make_malformed_error(label, "indptr and indices must be vectors of integers")
    if len(indptr) != shape[0] + 1:
        raise _make_malformed_error(label, f"indptr has {len(indptr)} entries, not {shape[0] + 1}")
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise _make_malformed_error(label, "indptr must start at 0 and never fall")
    if not indptr[-1] <= len(indices) == len(values):
        lengths_text = f"{len(indices)} indices and {len(values)} values"
        raise _make_malformed_error(label, f"indptr ends at {indptr[-1]}, with {lengths_text}")
    used_indices = indices[: indptr[-1]]
    if len(used_indices) and not 0 <= used_indices.min() <= used_indices.max() < shape[1]:
        raise _make_malformed_error(label, f"indices must be at least 0 and below {shape[1]}")


def _check_structure(data: Any, shape: tuple[int, int], label: str) -> None:
    if data.format in ("csr", "csc", "bsr"):
        if data.data.ndim != (3 if data.format == "bsr" else 1) or 0 in data.data.shape[1:]:
            raise _make_malformed_error(label, f"data has the shape {data.data.shape}")
        if data.format == "bsr":
            shape = (shape[0] // data.blocksize[0], shape[1] // data.blocksize[1])
        shape = shape[::-1] if data.format == "csc" else shape
        _check_compressed(data.indptr, data.indices, data.data, shape, label)
    elif data.format == "lil":
        if len(data.rows) != shape[0] or [*map(len, data.rows)] != [*map(len, data.data)]:
            raise _make_malformed_error(
                label, "rows and data must have one list per row, of equal lengths"
            )
    elif data.format == "dia" and (data.data.ndim != 2 or data.offsets.shape != (len(data.data),)):
        raise _make_malformed_error(label, "data must have one row for each of the offsets")


def _copy_as_csr(data: Any, shape: tuple[int, int], dtype: np.dtype[Any], label: str) -> Any:
    """Return a copy of `data` as a `csr_array` of `dtype`."""
    from scipy.sparse import coo_array, csr_array

    if data.format == "csr":
        entry_count = data.indptr[-1]
        arrays = (data.indices[:entry_count].astype(np.int64), data.indptr.astype(np.int64))
        return csr_array((data.data[:entry_count].astype(dtype), *arrays), shape)
    try:
        entries = data.tocoo()
        coordinates = (np.array(entries.row), np.array(entries.col))
        return coo_array((entries.data.astype(dtype), coordinates), shape).tocsr()
    except (ValueError, OverflowError) as error:
        raise _make_malformed_error(label, error) from None


def _check_duplicate_sums(rows: CsrRows, float_rows: Any, label: str) -> None:
    """Raise a ValueError if summing duplicate 64-bit integers into `rows` overflowed.

    Such a sum differs from the one in `float_rows` by a multiple of 2**64.
    """
    float_rows.sum_duplicates()
    for entry in np.flatnonzero(np.abs(float_rows.data - rows.values) > 2.0**63)[:1]:
        row, column = rows.locate_entry(int(entry))
        raise ValueError(
            f"{label} has duplicate entries at row {row}, column {column} whose sum overflows "
            f"{rows.dtype}; build it from float values"
        )


def _sort_entries(rows: Any) -> None:
    """Sort the entries of the SciPy CSR `rows` in place, in blocks, so that Ctrl-C is handled."""
    if rows.nnz <= _SORT_BLOCK_ENTRIES or rows.has_canonical_format or rows.has_sorted_indices:
        return
    boundaries = np.searchsorted(rows.indptr, np.arange(0, rows.nnz, _SORT_BLOCK_ENTRIES))
    for start, stop in itertools.pairwise([*np.unique(boundaries), rows.shape[0]]):
        block, entries = rows[start:stop].sorted_indices(), slice(*rows.indptr[[start, stop]])
        rows.indices[entries], rows.data[entries] = block.indices, block.data
    rows.has_sorted_indices = True


def read_sparse(data: Any, label: str) -> CsrRows:
    """Return a validated copy of `data`. Duplicate entries are summed, without wraparound."""
    if len(data.shape) > 2:
        raise ValueError(f"{label} has more than two dimensions")
    input_dtype, shape = np.dtype(data.dtype), ((1, *data.shape)[-2], data.shape[-1])
    if input_dtype.kind not in "biuf":
        raise TypeError(f"{label} has the dtype {input_dtype}, and proxim takes real numbers only")
    _check_structure(data, shape, label)
    has_narrow_integers = input_dtype.kind in "iu" and input_dtype.itemsize < 8
    rows = _copy_as_csr(
        data, shape, np.dtype(np.int64) if has_narrow_integers else input_dtype, label
    )
    _sort_entries(rows)
    rows.sum_duplicates()
    with np.errstate(over="ignore"):
        values = rows.data.astype(float, copy=False)
    if has_narrow_integers and (rows.data != rows.data.astype(input_dtype)).any():
        input_dtype = rows.dtype
    indptr, indices = (np.require(array, np.int64, "C") for array in (rows.indptr, rows.indices))
    sparse = CsrRows(indptr, indices, values, int(shape[1]), input_dtype)
    if input_dtype.kind in "iu" and not has_narrow_integers and len(values) < data.nnz:
        _check_duplicate_sums(sparse, _copy_as_csr(data, shape, np.dtype(float), label), label)
    for entry in (
        np.flatnonzero(np.abs(values) >= MAX_EXACT_INTEGER) if input_dtype.kind in "iu" else ()
    ):
        if not is_exact_as_float(number := int(rows.data[entry])):
            row, column = sparse.locate_entry(int(entry))
            raise ValueError(
                f"{label} at row {row}, column {column} is the integer {number}, which float64 "
                "cannot hold exactly; convert it to float first"
            )
    return sparse.filter_entries(values != 0)
