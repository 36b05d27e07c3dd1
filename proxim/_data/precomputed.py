"""Reads and inspects precomputed proximity matrices, square or condensed."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from proxim._data.columns import Array, Column, read_column
from proxim._data.dataset import Dataset, Metadata
from proxim._data.precomputed_errors import (
    describe_missing_entry,
    read_numbers,
    require_square_shape,
)
from proxim._data.readers.dispatch import read_rows_or_row
from proxim._data.storages import DenseDataset, SparseDataset
from proxim._utils.condensed import get_condensed_index, get_condensed_row_count

_TILE_SIZE = 256  # a tile and its transpose fit in the cache
_SAMPLE_ROW_COUNT = 100
_ZERO_ULPS = 8  # the rounding error of 1 - cosine, in units of the machine epsilon
# A negative cell is rounding error within both bounds. The absolute bound is float32's accuracy; it
# ensures that a sentinel such as -1 is rejected, however large the distances are.
_ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING = 1e-5, 1e-3


class CondensedDataset(Dataset):
    """The entries i < j of a square matrix, in the order of SciPy's `pdist`.

    The kernels read `values` directly. As rows of features, it has only a shape and a dtype.
    """

    def __init__(self, label: str, values: Array, **metadata: Unpack[Metadata]) -> None:
        if (row_count := get_condensed_row_count(len(values))) is None:
            raise ValueError(
                f"{label} has {len(values)} values, but a condensed matrix has n (n - 1) / 2"
            )
        self.values = values
        super().__init__(label, values, row_count, metadata)

    def __len__(self) -> int:
        return self.feature_count

    @property
    def is_f32(self) -> bool:
        return self.values.dtype.char in "fe"

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        """Return a read-only square matrix of NaN, which takes no memory."""
        return np.broadcast_to(np.array(np.nan, self.values.dtype), (len(self), len(self)))

    def get_columns(self) -> list[Column]:
        return list(map(read_column, self.to_numbers().T))

    def get_borrowed_arrays(self) -> list[Array]:
        return [self.values]

    def copy(self) -> Self:
        return self._with_storage(self.values.copy(), self.get_metadata())

    def take(self, rows: Any) -> Dataset:
        return DenseDataset(self.label, self.to_numbers()[rows])

    def describe_cell(self, row: int, column: int) -> str:
        """Describe a cell of `values[None]`."""
        return f"{self.label} at position {column}"

    def get_record(self, row: int) -> Array:
        other_rows = np.delete(np.arange(len(self)), row)
        indices = get_condensed_index(
            len(self), np.minimum(row, other_rows), np.maximum(row, other_rows)
        )
        return np.insert(self.values[indices], row, 0)


class MatrixProperties(NamedTuple):
    """The symmetry of a square matrix."""

    is_exact: bool  # whether the matrix equals its transpose
    asymmetry: str | None  # names two entries that differ by more than rounding


def read_matrix(data: Any, label: str) -> Dataset:
    """Return the dataset of `data`, reading a vector as a condensed matrix."""
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind == "f":
        return CondensedDataset(label, np.ma.filled(data, np.nan))
    if isinstance(data, np.ndarray) and data.shape == (0, 0):
        raise ValueError(f"{label} has no rows")
    dataset, is_row = read_rows_or_row(data, label)
    return (
        CondensedDataset(label, _convert_to_floats(read_numbers(dataset)[0])) if is_row else dataset
    )


def _convert_to_floats(values: Array) -> Array:
    return np.require(values, "f4" if values.dtype.char in "fe" else "f8", ["A"])


def get_matrix_entries(dataset: Dataset) -> Array:
    """Return the entries as float32 or float64; a condensed matrix is one row. NaN is an error."""
    return dataset.get_or_compute("entries", lambda: _scan_entries(dataset))[0]


def get_minimum(dataset: Dataset) -> float:
    """Return the smallest entry, or 0 if none is negative."""
    return dataset.get_or_compute("entries", lambda: _scan_entries(dataset))[1]


def _scan_entries(dataset: Dataset) -> tuple[Array, float]:
    """Return the entries of `dataset` and their minimum with 0, and reject missing values."""
    if isinstance(dataset, SparseDataset):
        raise TypeError(
            f"{dataset.label} is sparse, but a precomputed matrix needs a value for every pair; "
            "pass the rows that it was made from, with their measure"
        )
    is_condensed = isinstance(dataset, CondensedDataset)
    entries = _convert_to_floats(
        dataset.values[None] if isinstance(dataset, CondensedDataset) else read_numbers(dataset)
    )
    minimum = 0.0
    for row_start in range(0, len(entries), _TILE_SIZE):
        for column_start in range(
            0, entries.shape[1], step := _TILE_SIZE**3 // min(len(entries), _TILE_SIZE)
        ):
            part = entries[row_start : row_start + _TILE_SIZE, column_start : column_start + step]
            if np.isnan(part_minimum := float(part.min())):
                row, column = (np.argwhere(np.isnan(part))[0] + (row_start, column_start)).tolist()
                is_square = not is_condensed and len(dataset) == dataset.feature_count > 1
                raise ValueError(describe_missing_entry(dataset, entries, row, column, is_square))
            minimum = min(minimum, part_minimum)
    return entries, minimum


def _compute_maximum(dataset: Dataset) -> float:
    return dataset.get_or_compute(
        "maximum", lambda: float(get_matrix_entries(dataset).max(initial=0))
    )


def _compute_rounding_tolerance(reference: Dataset) -> float:
    """Return the largest negative rounding error of a dissimilarity at the scale of `reference`."""
    if not (maximum := _compute_maximum(reference)):
        return _ABSOLUTE_ROUNDING
    floor = _ZERO_ULPS * float(np.finfo(get_matrix_entries(reference).dtype).eps)
    return min(max(_RELATIVE_ROUNDING * maximum, floor), _ABSOLUTE_ROUNDING)


def has_negative_entries(dataset: Dataset, reference: Dataset) -> bool:
    """Return whether an entry of `dataset` is negative by more than rounding error."""
    minimum = get_minimum(dataset)
    return minimum < 0 and minimum < -_compute_rounding_tolerance(reference)


def require_non_negative_entries(dataset: Dataset, reference: Dataset) -> None:
    """Raise a ValueError if `has_negative_entries(dataset, reference)`."""
    if has_negative_entries(dataset, reference):
        entries = get_matrix_entries(dataset)
        row = int(entries.min(axis=1).argmin())
        column = int(entries[row].argmin())
        raise ValueError(
            f"{dataset.describe_cell(row, column)} is negative ({entries[row, column]:g}), "
            "which a distance cannot be; if it marks a failed pair, fill it or drop that row and "
            "its column. For signed values, pass Precomputed(kind='dissimilarity') or "
            "kind='similarity'"
        )


def clip_rounding_errors(dataset: Dataset, reference: Dataset) -> Array:
    """Return the entries, or a copy with 0 for those that are negative by rounding error."""
    entries = get_matrix_entries(dataset)
    if get_minimum(dataset) == 0:
        return entries

    def clip_entries() -> Array:
        clipped, tolerance = entries.copy(), _compute_rounding_tolerance(reference)
        flat = clipped.reshape(-1)
        for start in range(0, len(flat), _TILE_SIZE**2):
            chunk = flat[start : start + _TILE_SIZE**2]
            chunk[(chunk < 0) & (chunk >= -tolerance)] = 0
        return clipped

    return (
        dataset.get_or_compute("clipped", clip_entries) if dataset is reference else clip_entries()
    )


def align_columns_to_rows(dataset: Dataset) -> Dataset:
    """Return `dataset` with its columns in row order, if they are named after its rows."""
    if dataset.names is None or dataset.index is None or len(dataset) != dataset.feature_count:
        return dataset
    by_text = {str(name): name for name in dataset.names}  # CSV headers are strings; ids may not be
    order = tuple(by_text.get(str(row)) for row in dataset.index)
    if order == dataset.names or set(order) != set(dataset.names):
        return dataset
    # Cached, since fitting and binding both call this and each copy would be inspected again.
    return dataset.get_or_compute(
        "in order of rows", lambda: dataset.align_columns(order, None, dataset.label)
    )


def inspect_matrix(dataset: Dataset) -> MatrixProperties:
    """Return the symmetry of `dataset`, which must be square and have no missing value."""
    require_square_shape(dataset)
    get_matrix_entries(dataset)  # Raises for a missing value.
    if isinstance(dataset, CondensedDataset):
        return MatrixProperties(True, None)
    return dataset.get_or_compute("symmetry", lambda: _compare_triangles(dataset))


def _compute_zero_tolerance(dataset: Dataset) -> float:
    """Return the magnitude up to which an entry is a rounded 0, relative to the largest entry."""
    epsilon = float(np.finfo(get_matrix_entries(dataset).dtype).eps)
    return _ZERO_ULPS * epsilon * min(_compute_maximum(dataset), 1)


def _compare_triangles(dataset: Dataset) -> MatrixProperties:
    entries, label = get_matrix_entries(dataset), dataset.label
    # Distances computed from inner products, as in scikit-learn, lose half of their precision.
    relative_tolerance, is_exact = float(np.finfo(entries.dtype).eps) ** 0.5, True
    for row_start in range(0, len(entries), _TILE_SIZE):
        for column_start in range(row_start, len(entries), _TILE_SIZE):
            rows, columns = (
                slice(row_start, row_start + _TILE_SIZE),
                slice(column_start, column_start + _TILE_SIZE),
            )
            upper, lower = entries[rows, columns], entries[columns, rows].T
            if np.array_equal(upper, lower):
                continue
            is_exact = False
            with np.errstate(over="ignore"):
                differing = np.argwhere(~np.isclose(upper, lower, relative_tolerance, 0))
            if len(differing):  # Near 0, the error of 1 - cosine is absolute, not relative.
                cells = tuple(differing.T)
                magnitudes = np.maximum(np.abs(upper[cells]), np.abs(lower[cells]))
                differing = differing[magnitudes > _compute_zero_tolerance(dataset)]
            if len(differing):
                i, j = (differing[0] + (row_start, column_start)).tolist()
                upper_text, lower_text = (
                    f"{label}[{a}, {b}] is {entries[a, b]}" for a, b in ((i, j), (j, i))
                )
                return MatrixProperties(False, f"{upper_text} and {lower_text}")
    return MatrixProperties(is_exact, None)


def has_maximum_on_diagonal(dataset: Dataset) -> bool:
    """Return whether most sampled entries are below their row's diagonal entry."""
    if isinstance(dataset, CondensedDataset):
        return False
    step = len(dataset) // _SAMPLE_ROW_COUNT + 1
    sample = get_matrix_entries(dataset)[::step, ::step]
    return bool(((sample < sample.diagonal()[:, None]).sum() * 2) > sample.size - len(sample))


def has_off_diagonal_zeros(dataset: Dataset) -> bool:
    """Return whether a row has a 0 but a diagonal entry above tolerance, as if permuted."""
    if isinstance(dataset, CondensedDataset):
        return False
    entries = get_matrix_entries(dataset)
    rows = np.flatnonzero(entries.diagonal())[:_SAMPLE_ROW_COUNT]
    sampled_rows, self_values = entries[rows], entries[rows, rows]
    return bool(
        (
            (sampled_rows == 0).any(axis=1)
            & (self_values > _RELATIVE_ROUNDING * np.median(sampled_rows, axis=1))
        ).any()
    )
