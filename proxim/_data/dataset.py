"""The interface of a dataset, and the alignment of its columns by name.

The implementations are in storages.py, objects.py and precomputed.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, Self, TypedDict, TypeVar, Unpack

import numpy as np

from proxim._data.column_names import Names, normalize_names
from proxim._data.columns import MAX_EXACT_INTEGER, Array, Column, is_exact_as_float
from proxim._data.packed_bits import PackedBits
from proxim._data.sparse import CsrRows, SparseColumns
from proxim._utils.validation import is_sequence

T = TypeVar("T")

_MAX_REPORTED_NAMES = 10
_TYPE_SAMPLE_SIZE = 100  # number of values sampled for a type error's message


class Metadata(TypedDict, total=False):
    """The keywords of a dataset's constructor; see the attributes of Dataset."""

    names: Names | None
    index: Any
    library: str | None
    row_offset: int
    is_counter: bool
    is_records: bool
    is_numbered: bool
    is_longitude_first: bool
    has_rdkit_counts: bool
    has_checked_identifiers: bool
    first_segment: "Dataset | None"


class Dataset(ABC):
    """Immutable rows of features, with a cache of derived values.

    Every subclass has the constructor `(label, storage, **metadata)`.

    Attributes
    ----------
    label
        The name of the argument, for error messages.
    names
        The normalized column names, if there are any.
    index, library
        The pandas index, and the name of the library, of the frame or series that held the rows.
    row_offset
        The index of the first row in the whole input, if the dataset is a chunk of it.
    is_counter, is_records
        Whether an absent column is read as zeros (is_counter) or as missing values (is_records).
    is_numbered
        Whether the input was a series with the index 0, 1, 2, ..., which may be names or positions.
    is_longitude_first
        The order of the input's columns, before GreatCircle reordered them.
    has_rdkit_counts
        Whether the rows were RDKit's count vectors.
    has_checked_identifiers
        Whether the check for row identifiers has passed. It is the only mutable attribute, and
        a subset of the rows inherits it.
    first_segment
        If the dataset is a later segment of an Index, the first one. That segment determines what
        must be the same for all rows of a reference set, such as the types that queries may have.
    """

    names: Names | None = None
    index: Any = None
    library: str | None = None
    row_offset = 0
    is_counter = False
    is_records = False
    is_numbered = False
    is_longitude_first = False
    has_rdkit_counts = False
    has_checked_identifiers = False
    first_segment: "Dataset | None" = None
    packed_bits: PackedBits | None = None  # the storage of a BitDataset

    def __init__(self, label: str, storage: Any, feature_count: int, metadata: Metadata) -> None:
        self.label = label
        self.feature_count = feature_count
        self._storage = storage
        self._cache: dict[Hashable, Any] = {}
        if metadata:
            vars(self).update(metadata)
        if not feature_count and not self.is_counter:  # an empty Counter is a valid query
            raise ValueError(f"{label} has no columns, so there is nothing to compare")

    def __len__(self) -> int:
        return len(self._storage)

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, calling `compute` if there is none."""
        if key not in self._cache:
            self._cache.setdefault(key, compute())
        return self._cache[key]

    # Value types

    @property
    def is_f32(self) -> bool:
        """Whether all values are float32 or float16."""
        return False

    @property
    def is_boolean(self) -> bool:
        """Whether all values are booleans, and none is missing."""
        return False

    @property
    def contains_booleans(self) -> bool:
        """Whether all non-missing values are booleans."""
        return self.is_boolean

    @property
    def is_integer_matrix(self) -> bool:
        """Whether the storage is a dense or sparse matrix with an integer dtype."""
        return False

    def is_exact_matrix(self) -> bool:
        """Return whether the storage is a matrix of numbers that float64 represents exactly."""
        return False

    def get_integer_range(self) -> tuple[int, int] | None:
        """Return the range, extended to 0, of a dense matrix of integers or bits; else None."""
        return None

    # Values

    @abstractmethod
    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        """Return a dense matrix that the kernels can read, with NaN for missing values.

        The `ignored` columns have arbitrary values. Sparse rows are densified, so select few rows.
        """

    def to_matrix(self, ignored: Collection[int] = ()) -> Array | CsrRows:
        """Return `to_numbers(ignored)`, except that sparse rows stay sparse."""
        return self.to_numbers(ignored)

    def to_kernel_input(self, ignored: Collection[int] = ()) -> Array | CsrRows | PackedBits:
        """Return `to_numbers(ignored)`, except that sparse rows and bits keep their storage."""
        return self.to_numbers(ignored)

    def to_bits(self) -> PackedBits | CsrRows | None:
        """Return the input of the bit kernels, or None unless every value is 0 or 1."""
        return None

    @abstractmethod
    def get_columns(self) -> list[Column] | SparseColumns:
        """Return the columns, each with its own type and mask of missing values."""

    @abstractmethod
    def get_record(self, row: int) -> Any:
        """Return a copy of the row at index `row`, for use in a public result."""

    def get_borrowed_arrays(self) -> list[Array]:
        """Return the arrays that may share memory with the caller's input."""
        return []

    def count_bytes(self) -> int:
        """Return the memory size of the values, in bytes."""
        return sum(array.nbytes for array in self.get_borrowed_arrays())

    def find_incomplete_rows(self) -> Array:
        """Return a mask of the rows that have a missing value."""
        is_incomplete = np.zeros(len(self), bool)
        for column in self.get_columns():
            is_incomplete |= column.missing
        return is_incomplete

    def convert_column_to_floats(self, index: int, column: Column) -> Array:
        """Return the non-missing values of `column`, which is at `index`, as float64."""
        self._require_numbers(index, column)
        values = column.get_non_missing_values()
        if values.dtype.kind in "iuO":
            is_large = (values > MAX_EXACT_INTEGER) | (values < -MAX_EXACT_INTEGER)
            for entry in np.flatnonzero(is_large):
                if not is_exact_as_float(values[entry : entry + 1].tolist()[0]):
                    cell = self.describe_cell(np.flatnonzero(~column.missing)[entry], index)
                    raise ValueError(
                        f"{cell} is the integer {values[entry]}, which float64 cannot hold "
                        "exactly; subtract an offset or convert it to float first"
                    )
        with np.errstate(over="ignore"):
            return values.astype(np.float64)

    def _require_numbers(self, index: int, column: Column) -> None:
        """Raise a TypeError unless `column`, which is at `index`, holds numbers or booleans."""
        if column.content in ("numbers", "booleans") and not column.is_category:
            return
        sample, location = (
            column.get_non_missing_values()[:_TYPE_SAMPLE_SIZE],
            self.describe_column(index),
        )
        if any(isinstance(value, complex | np.complexfloating) for value in sample):
            raise TypeError(
                f"{self.label} has complex numbers in {location}, and proxim takes real numbers "
                "only"
            )
        if column.content == "unsupported values" or any(map(is_sequence, sample[:1])):
            raise TypeError(
                f"{self.label} has unsupported values in {location}, where real numbers are "
                "needed; if each cell is a vector, pass that column by itself"
            )
        content = "categories" if column.is_category else column.content
        raise TypeError(
            f"{self.label} has {content} such as {sample[:1].tolist()} in {location}, where real "
            "numbers are needed; Gower compares mixed tables, Hamming symbols, and "
            "Custom(function, objects=True) any records"
        )

    def describe_column(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names else f"column {column}"

    def describe_cell(self, row: int, column: int) -> str:
        return f"{self.label} at row {self.row_offset + row}, {self.describe_column(column)}"

    # Derived datasets

    def get_column_metadata(self) -> Metadata:
        """Return the metadata that is valid for any subset of the rows."""
        return {
            "names": self.names,
            "is_counter": self.is_counter,
            "has_rdkit_counts": self.has_rdkit_counts,
            "has_checked_identifiers": self.has_checked_identifiers,
        }

    def get_metadata(self) -> Metadata:
        """Return the metadata that is valid for the same rows in any storage."""
        return self.get_column_metadata() | {
            "index": self.index,
            "library": self.library,
            "row_offset": self.row_offset,
            "is_longitude_first": self.is_longitude_first,
        }

    def _with_storage(self, storage: Any, metadata: Metadata) -> Self:
        constructor: Any = type(self)
        return constructor(self.label, storage, **metadata)

    def with_metadata(self, **changes: Unpack[Metadata]) -> Self:
        """Return a dataset that shares the values, with `changes` applied to `get_metadata()`."""
        return self._with_storage(self._storage, self.get_metadata() | changes)

    def share_values(self, label: str, **metadata: Unpack[Metadata]) -> Self:
        """Return a dataset that shares the values, with only `label` and `metadata`."""
        constructor: Any = type(self)
        return constructor(label, self._storage, **metadata)

    @abstractmethod
    def copy(self) -> Self:
        """Return a shallow copy that shares no mutable array with the caller's input."""

    def take(self, rows: Any) -> "Dataset":
        """Return the rows at the indices or the slice `rows`, without index and library."""
        return self._with_storage(self._storage[rows], self.get_column_metadata())

    def take_with_index(self, rows: Array) -> "Dataset":
        """Return `take(rows)` with `library` and the pandas index entries of `rows`."""
        return self.take(rows).with_metadata(
            index=None if self.index is None else self.index[rows],
            library=self.library,
            is_longitude_first=self.is_longitude_first,
        )

    def take_columns(self, indices: Sequence[int], **changes: Unpack[Metadata]) -> Self:
        """Return the columns at `indices`. `changes` to the metadata must give their names."""
        return self._with_storage(self._storage[:, indices], self.get_metadata() | changes)

    def get_column_indices(self) -> dict[Hashable, int]:
        """Return the index of each column name."""
        return self.get_or_compute(
            "column indices", lambda: {name: index for index, name in enumerate(self.names or ())}
        )

    def align_columns(
        self, names: Names | None, feature_count: int | None, other_label: str
    ) -> "Dataset":
        """Return the dataset with its columns in the order of `names`.

        If either side has no names, the columns match by position, and their number must be
        `feature_count`. `other_label` names the source of `names` in errors.
        """
        actual_names = self.names
        names = None if names is None else normalize_names(names)
        if self.is_numbered and set(names or ()) == set(range(self.feature_count)):
            actual_names = tuple(range(self.feature_count))
        if names is not None and actual_names is not None and actual_names != names:
            return self._reorder_columns(actual_names, names, other_label)
        if feature_count is not None and self.feature_count != feature_count:
            unit = "features" if self.packed_bits is None else "bits"
            raise ValueError(
                f"{self.label} has {self.feature_count} {unit}, but {other_label} has "
                f"{feature_count}"
            )
        return self

    def _reorder_columns(self, actual_names: Names, names: Names, other_label: str) -> "Dataset":
        indices = find_column_indices(actual_names, names, self.label, other_label)
        return self.take_columns(indices, names=names)


def find_column_indices(
    actual_names: Names, expected_names: Names, label: str, other_label: str
) -> list[int]:
    """Return the index in `actual_names` of each of `expected_names`, a permutation of them."""
    actual_names, expected_names = normalize_names(actual_names), normalize_names(expected_names)
    indices = {name: index for index, name in enumerate(actual_names)}
    expected_set = set(expected_names)
    if len(indices) < len(actual_names) or len(expected_set) < len(expected_names):
        raise ValueError(
            f"{label} and {other_label} cannot be matched by name, as a name is repeated"
        )
    extra_names = [name for name in actual_names if name not in expected_set]
    if absent_names := [name for name in expected_names if name not in indices]:
        raise ValueError(
            f"{label} lacks the columns {format_names(absent_names)}, which {other_label} has"
            + suggest_rename(absent_names, extra_names)
        )
    if extra_names:
        raise ValueError(
            f"{label} has the columns {format_names(extra_names)}, which {other_label} lacks; "
            "drop them"
        )
    return [indices[name] for name in expected_names]


def format_names(names: list[Hashable]) -> str:
    """Return the first few of `names`, for an error message."""
    return str(names[:_MAX_REPORTED_NAMES])


def suggest_rename(expected_names: Iterable[Hashable], actual_names: Iterable[Hashable]) -> str:
    """Return advice if two names differ only in case, spaces, punctuation or type; else ""."""

    def simplify_name(name: Hashable) -> str:
        return "".join(filter(str.isalnum, str(name).casefold()))

    originals = {simplify_name(name): name for name in actual_names}
    for name in expected_names:
        if (key := simplify_name(name)) in originals:
            return f"; names must match exactly, so rename {originals[key]!r} to {name!r}"
    return ""
