"""The datasets of features: a dense matrix, sparse rows, packed bits, or typed columns."""

import copy
import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Self, Unpack

import numpy as np

from proxim._data.column_names import Names, normalize_names
from proxim._data.columns import MAX_EXACT_INTEGER, Array, Column, read_column
from proxim._data.dataset import Dataset, Metadata, format_names, suggest_rename
from proxim._data.packed_bits import PackedBits
from proxim._data.sparse import CsrRows, SparseColumns

Storage = Array | CsrRows | PackedBits | list[Column]

_PACKING_BLOCK_SIZE = 1 << 18  # elements per block
_F32_TYPE_CODES = "fe"  # float32 and float16
_LONG_DOUBLE_TYPE_CODE = "g"


class DenseDataset(Dataset):
    """A two-dimensional array of numbers or booleans, in which NaN is a missing value."""

    def __init__(self, label: str, matrix: Array, **metadata: Unpack[Metadata]) -> None:
        self.matrix = matrix
        Dataset.__init__(self, label, matrix, matrix.shape[1], metadata)

    @property
    def is_f32(self) -> bool:
        return self.matrix.dtype.char in _F32_TYPE_CODES

    @property
    def is_boolean(self) -> bool:
        return self.matrix.dtype.kind == "b"

    @property
    def is_integer_matrix(self) -> bool:
        return self.matrix.dtype.kind in "iu"

    def is_exact_matrix(self) -> bool:
        if integer_range := self.get_integer_range():
            return max(-integer_range[0], integer_range[1]) <= MAX_EXACT_INTEGER
        return self.matrix.itemsize <= np.dtype(np.float64).itemsize

    def get_integer_range(self) -> tuple[int, int] | None:
        matrix = self.matrix
        if matrix.dtype.kind == "f":
            return None
        return self.get_or_compute(
            "integer range", lambda: (int(matrix.min(initial=0)), int(matrix.max(initial=0)))
        )

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        if self.matrix.dtype.char != _LONG_DOUBLE_TYPE_CODE:
            return self.matrix
        with np.errstate(over="ignore"):
            return self.get_or_compute("numbers", lambda: self.matrix.astype(float))

    to_matrix = to_kernel_input = to_numbers

    def to_bits(self) -> PackedBits | None:
        return self.get_or_compute(
            "bits", lambda: _pack_blocks(self, lambda rows: np.ascontiguousarray(self.matrix[rows]))
        )

    def get_columns(self) -> list[Column]:
        return self.get_or_compute("columns", lambda: list(map(read_column, self.matrix.T)))

    def get_record(self, row: int) -> Array:
        return self.matrix[row].copy()

    def get_borrowed_arrays(self) -> list[Array]:
        return [self.matrix]

    def find_incomplete_rows(self) -> Array:
        return np.asarray(np.isnan(self.matrix).any(axis=1))

    def copy(self) -> Self:
        return self._with_storage(self.matrix.copy("K"), self.get_metadata())


class SparseDataset(Dataset):
    """A private copy of CSR rows. For `Counter` objects, the keys are the column names."""

    def __init__(self, label: str, rows: CsrRows, **metadata: Unpack[Metadata]) -> None:
        self.rows = rows
        super().__init__(label, rows, rows.feature_count, metadata)

    @property
    def is_f32(self) -> bool:
        return self.rows.dtype.char in _F32_TYPE_CODES

    @property
    def is_boolean(self) -> bool:
        return self.rows.dtype.kind == "b"

    @property
    def is_integer_matrix(self) -> bool:
        return self.rows.dtype.kind in "iu"

    def is_exact_matrix(self) -> bool:
        return True

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        return self.get_or_compute("numbers", self.rows.to_dense)

    def to_matrix(self, ignored: Collection[int] = ()) -> CsrRows:
        return self.rows.clear_columns(ignored)

    def to_kernel_input(self, ignored: Collection[int] = ()) -> CsrRows:
        return self.rows

    def to_bits(self) -> CsrRows | None:
        rows = self.rows
        return self.get_or_compute("bits", lambda: rows if (rows.values == 1).all() else None)

    def get_columns(self) -> SparseColumns:
        return self.get_or_compute("columns", lambda: SparseColumns(self.rows))

    def get_record(self, row: int) -> Array:
        return self.rows[[row]].to_dense()[0]

    def count_bytes(self) -> int:
        return self.rows.nbytes

    def find_incomplete_rows(self) -> Array:
        return self.rows.find_incomplete_rows()

    def copy(self) -> Self:
        return self.with_metadata()

    def take_columns(self, indices: Sequence[int], **changes: Unpack[Metadata]) -> Self:
        rows = self.rows.transpose()[list(indices)].transpose()
        return self._with_storage(rows, self.get_metadata() | changes)

    def match_counters(self, names: Names, indices: dict[Hashable, int]) -> Self:
        """Return counter rows with the columns `names`, which `indices` maps to their positions."""
        rows = self.rows.move_columns([indices[name] for name in self.names or ()], len(names))
        return self._with_storage(rows, self.get_metadata() | {"names": names})

    def _reorder_columns(self, actual_names: Names, names: Names, other_label: str) -> Dataset:
        indices = {name: index for index, name in enumerate(names)}
        if len(indices) < len(names):
            raise ValueError(
                f"{other_label} repeats a column name, so it cannot be matched by name"
            )
        if extra_names := [name for name in actual_names if name not in indices]:
            raise ValueError(
                f"{self.label} has the keys {format_names(extra_names)}, which {other_label} "
                "lacks; drop them"
            )
        return self.match_counters(names, indices)


class BitDataset(Dataset):
    """Binary rows, packed eight features to a byte."""

    packed_bits: PackedBits

    def __init__(self, label: str, bits: PackedBits, **metadata: Unpack[Metadata]) -> None:
        self.packed_bits = bits
        super().__init__(label, bits, bits.n_bits, metadata)

    @property
    def is_boolean(self) -> bool:
        return True

    def is_exact_matrix(self) -> bool:
        return True

    def get_integer_range(self) -> tuple[int, int]:
        return 0, 1

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        return self.get_or_compute("numbers", self.packed_bits.unpack)

    def to_kernel_input(self, ignored: Collection[int] = ()) -> PackedBits:
        return self.packed_bits

    def to_bits(self) -> PackedBits:
        return self.packed_bits

    def get_columns(self) -> list[Column]:
        return self.get_or_compute(
            "columns", lambda: list(map(read_column, self.packed_bits.unpack().T))
        )

    def get_record(self, row: int) -> PackedBits:
        return copy.deepcopy(self.packed_bits[row])

    def get_borrowed_arrays(self) -> list[Array]:
        return [self.packed_bits.packed]

    def find_incomplete_rows(self) -> Array:
        return np.zeros(len(self), bool)

    def copy(self) -> Self:
        return self._with_storage(copy.deepcopy(self.packed_bits), self.get_metadata())


class ColumnarDataset(Dataset):
    """Columns of different types, such as those of a frame with text, dates or nulls."""

    def __init__(self, label: str, columns: list[Column], **metadata: Unpack[Metadata]) -> None:
        self._columns = columns
        super().__init__(label, columns, len(columns), metadata)

    def __len__(self) -> int:
        return len(self._columns[0].missing)

    @property
    def is_f32(self) -> bool:
        return all(column.values.dtype.char in _F32_TYPE_CODES for column in self._columns)

    @property
    def is_boolean(self) -> bool:
        return all(
            column.content == "booleans" and not column.missing.any() for column in self._columns
        )

    @property
    def contains_booleans(self) -> bool:
        return all(column.content == "booleans" or column.missing.all() for column in self._columns)

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        ignored = frozenset(ignored)

        def convert_columns() -> Array:
            dtype = np.float32 if self.is_f32 else np.float64
            matrix = np.zeros((len(self), self.feature_count), dtype, order="F")
            for index, column in enumerate(self._columns):
                if index not in ignored:
                    values = self.convert_column_to_floats(index, column)
                    matrix[:, index] = column.insert_nan(values)
            return matrix

        return self.get_or_compute(("numbers", ignored), convert_columns)

    def to_bits(self) -> PackedBits | None:
        def stack_block(rows: slice) -> Array:
            return np.stack([column.values[rows] for column in self._columns], axis=1)

        def pack_columns() -> PackedBits | None:
            for index, column in enumerate(self._columns):
                self._require_numbers(index, column)
                if column.missing.any():
                    return None
            return _pack_blocks(self, stack_block)

        return self.get_or_compute("bits", pack_columns)

    def get_columns(self) -> list[Column]:
        return self._columns

    def get_record(self, row: int) -> Any:
        cells = [None if column.missing[row] else column.values[row] for column in self._columns]
        return dict(zip(self.names, cells, strict=True)) if self.names else cells

    def get_borrowed_arrays(self) -> list[Array]:
        return [column.values for column in self._columns]

    def count_bytes(self) -> int:
        return sum(
            column.values.nbytes + column.missing.nbytes + _count_object_bytes(column.values)
            for column in self._columns
        )

    def copy(self) -> Self:
        rows = np.arange(len(self))
        columns = [column.take(rows) for column in self._columns]
        return self._with_storage(columns, self.get_metadata())

    def take(self, rows: Any) -> Self:
        columns = [column.take(rows) for column in self._columns]
        return self._with_storage(columns, self.get_column_metadata())

    def take_columns(self, indices: Sequence[int], **changes: Unpack[Metadata]) -> Self:
        columns = [self._columns[index] for index in indices]
        return self._with_storage(columns, self.get_metadata() | changes)

    def _reorder_columns(self, actual_names: Names, names: Names, other_label: str) -> Dataset:
        present_names, expected_names = set(actual_names), set(names)
        if not self.is_records or present_names >= expected_names:
            return super()._reorder_columns(actual_names, names, other_label)
        absent_names = tuple(name for name in names if name not in present_names)
        # Records may lack keys, so the error names only the unknown ones.
        if extra_names := [name for name in actual_names if name not in expected_names]:
            raise ValueError(
                f"{self.label} has the keys {format_names(extra_names)}, which {other_label} lacks"
                + (suggest_rename(absent_names, extra_names) or "; drop or rename them")
            )
        columns = self._columns + [read_column([None] * len(self))] * len(absent_names)
        padded = self._with_storage(columns, self.get_metadata())
        return padded._reorder_columns(actual_names + absent_names, names, other_label)


def _count_object_bytes(values: Array) -> int:
    """Return the total size of the distinct objects that `values` references."""
    objects = {id(value): value for value in values.tolist()} if values.dtype == object else {}
    return sum(map(sys.getsizeof, objects.values()))


def _pack_blocks(dataset: Dataset, get_block: Callable[[slice], Array]) -> PackedBits | None:
    """Pack the rows of `dataset` that `get_block` returns, or return None if one is not binary."""
    packed = np.empty((len(dataset), (dataset.feature_count + 7) // 8), np.uint8)
    block_row_count = max(1, _PACKING_BLOCK_SIZE // dataset.feature_count)
    for start in range(0, len(dataset), block_row_count):
        rows = slice(start, start + block_row_count)
        block = get_block(rows)
        is_one = block if block.dtype == bool else block == 1
        if is_one is not block and np.count_nonzero(is_one) != np.count_nonzero(block != 0):
            return None
        packed[rows] = np.packbits(is_one, axis=1)
    return PackedBits._from_packed(packed, dataset.feature_count)


def _get_dataset_class(storage: Storage) -> Callable[..., Dataset]:
    if isinstance(storage, np.ndarray):
        return DenseDataset
    if isinstance(storage, CsrRows):
        return SparseDataset
    return BitDataset if isinstance(storage, PackedBits) else ColumnarDataset


def make_dataset(label: str, storage: Storage, names: Names | None = None) -> Dataset:
    """Return the dataset of the subclass for `storage`, with the column `names` normalized."""
    if names is None:
        return _get_dataset_class(storage)(label, storage)
    return _get_dataset_class(storage)(label, storage, names=normalize_names(names))


def replace_storage(dataset: Dataset, storage: Storage, **changes: Unpack[Metadata]) -> Dataset:
    """Return a dataset of `storage`, with the label and metadata of `dataset` after `changes`."""
    metadata = dataset.get_metadata() | changes
    metadata["is_counter"] &= isinstance(storage, CsrRows)
    return _get_dataset_class(storage)(dataset.label, storage, **metadata)
