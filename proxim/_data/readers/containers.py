"""Selects the reader for each type of container, and reads sequences and mappings."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np

from proxim._data._conversion_loops import convert_number_lists
from proxim._data.column_names import normalize_names
from proxim._data.columns import MAX_EXACT_INTEGER, Array, Column, make_object_array, read_column
from proxim._data.dataset import Dataset
from proxim._data.packed_bits import PackedBits, stack_bits
from proxim._data.readers.arrays import (
    convert_item,
    convert_to_array,
    is_arrow_scalar,
    is_scikit_bio_matrix,
    needs_conversion,
    unwrap_arrow_scalar,
)
from proxim._data.readers.counts import (
    is_rdkit_sparse_vector,
    read_counters,
    read_rdkit_sparse_vectors,
)
from proxim._data.readers.fingerprints import is_bit_vector
from proxim._data.sparse import is_sparse, read_sparse
from proxim._data.storages import (
    BitDataset,
    ColumnarDataset,
    DenseDataset,
    SparseDataset,
    make_dataset,
    replace_storage,
)
from proxim._utils.validation import is_sequence

_NUMBER_TYPES = (int, float, np.number, np.bool_)
_ARRAY_TYPES = (np.ndarray, np.void)
_STRUCTURED_ROW_TYPES = (np.void, np.record)  # rows of structured arrays


def read_vector(data: Any, label: str) -> Column:
    """Return the column of `data`, a one-dimensional sequence or series such as labels."""
    if not isinstance(data, np.ndarray | Sequence):
        from proxim._data.readers import frames

        if (series := frames.as_series(data, label)) is not None:
            return frames.read_series(series)
        data = convert_to_array(data)
    elif isinstance(data, np.ndarray):
        data = convert_to_array(data)
    elif any(map(needs_conversion, set(map(type, data)))):
        data = _convert_items(data)
    if isinstance(data, str | bytes):
        raise ValueError(f"{label} must be a one-dimensional sequence, not the string {data!r:.60}")
    if getattr(data, "ndim", 1) != 1:
        raise ValueError(
            f"{label} must be a one-dimensional sequence, but has the shape {np.shape(data)}"
        )
    return read_column(data)


def read_container(data: Any, label: str) -> tuple[Dataset, bool]:
    """Return the dataset of `data`, and whether `data` is a single vector or record."""
    if isinstance(data, Dataset):
        return data, False
    if isinstance(data, _ARRAY_TYPES):
        return _read_array(convert_to_array(data), label)
    if is_arrow_scalar(type(data)):
        return read_container(unwrap_arrow_scalar(data), label)
    if is_rdkit_sparse_vector(type(data)):
        return read_rdkit_sparse_vectors([data], label), True
    if isinstance(data, Counter) and (counts := read_counters([data], label)) is not None:
        return counts, True
    if is_bit_vector(type(data)):
        data = PackedBits(data)
    if isinstance(data, PackedBits):
        is_row = data.packed.ndim == 1
        return BitDataset(label, data._with_packed(data.packed[None]) if is_row else data), is_row
    if is_sparse(data):
        return SparseDataset(label, read_sparse(data, label)), len(data.shape) == 1
    if is_scikit_bio_matrix(data):
        dataset = make_dataset(label, convert_to_array(data), tuple(data.ids))
        return dataset.with_metadata(index=np.array(data.ids, object)), False
    if hasattr(type(data), "nnz"):
        raise TypeError(f"{label} is sparse, but not SciPy's; convert it to a SciPy csr_array")
    if hasattr(type(data), "_asdict"):
        data = data._asdict()
    if isinstance(data, str):
        raise TypeError(
            f"{label} must hold rows of values, not be the string {data!r:.60}; "
            "list() gives its characters, and measure= names a measure"
        )
    if isinstance(data, Mapping):
        return _read_mapping(data, label)
    if isinstance(data, list | tuple | range):
        return _read_sequence(data, label)
    from proxim._data.readers import frames

    if (wrapped := frames.as_frame_or_series(data, label)) is None:
        return _read_array(convert_to_array(data), label)
    index = frames.get_pandas_index(wrapped)
    if frames.is_frame(wrapped):
        dataset, is_row = (
            make_dataset(label, frames.read_frame(wrapped), tuple(wrapped.columns)),
            False,
        )
    elif (array := frames.extract_array(wrapped)) is not None:
        dataset, is_row = _read_array(array, label)
    elif getattr(data, "dtype", None) == np.dtype(object):  # each cell keeps its own type
        dataset, is_row = _read_array(np.asarray(data), label)
    else:
        dataset, is_row = _read_column_as_row(frames.read_series(wrapped), label)
    library = wrapped.implementation.value
    if not is_row:
        return dataset.with_metadata(
            library=library, index=index, is_records=dataset.is_records
        ), False
    if index is None:
        return dataset.with_metadata(library=library), True
    names = normalize_names(index.tolist())
    if names == tuple(range(dataset.feature_count)):
        return dataset.with_metadata(library=library, names=None, is_numbered=True), True
    return dataset.with_metadata(library=library, names=names), True


def _read_column_as_row(column: Column, label: str) -> tuple[Dataset, bool]:
    values = column.values
    dataset, is_row = _read_array(
        np.ma.array(values, mask=column.missing) if column.missing.any() else values, label
    )
    if column.is_zoned:
        dataset = replace_storage(
            dataset, [replace(cell, is_zoned=True) for cell in dataset.get_columns()]
        )
    return dataset, is_row


def _read_array(array: Array, label: str) -> tuple[Dataset, bool]:
    if array.dtype.names and array.ndim <= 1:
        rows = array.reshape(-1)
        columns = [read_column(rows[name]) for name in array.dtype.names]
        return make_dataset(label, columns, array.dtype.names), array.ndim == 0
    if array.dtype.kind == "c":
        raise TypeError(f"{label} is complex, and proxim takes real numbers only")
    if array.ndim == 0:
        raise TypeError(f"{label} must hold rows of values, not be {array.item()!r:.60}")
    if array.ndim > 2:
        raise ValueError(f"{label} has {array.ndim} dimensions, where rows of features have two")
    if array.shape == (0,):
        raise ValueError(f"{label} is empty")
    is_row = array.ndim == 1
    if is_row and array.dtype == object and _contains_vectors(array):
        return _read_sequence(array.tolist(), label)
    matrix = array[None] if is_row else array
    if np.ma.is_masked(matrix) and matrix.dtype.kind == "f":
        matrix = np.ma.filled(matrix, np.nan)
    if matrix.dtype.kind in "biuf" and not np.ma.is_masked(matrix):
        return DenseDataset(label, np.asarray(matrix)), is_row
    return ColumnarDataset(label, [read_column(column) for column in matrix.T]), is_row


def _contains_vectors(cells: Array) -> bool:
    """Return whether `cells` are vectors, such as embeddings, of which some may be missing."""
    non_vectors = [cell for cell in cells.tolist() if not _is_vector(cell)]
    return len(non_vectors) < len(cells) and bool(read_column(non_vectors).missing.all())


def _is_vector(value: Any) -> bool:
    return is_rdkit_sparse_vector(type(value)) or is_sequence(value)


def _read_mapping(data: Mapping[Any, Any], label: str) -> tuple[Dataset, bool]:
    is_row = not any(map(is_sequence, data.values()))
    columns = [
        read_vector([value] if is_row else value, f"column {name!r} of {label}")
        for name, value in data.items()
    ]
    for name, column in zip(data, columns, strict=True):
        if len(column.missing) != len(columns[0].missing):
            raise ValueError(
                f"column {name!r} of {label} has {len(column.missing)} values, "
                f"but the first has {len(columns[0].missing)}"
            )
    return ColumnarDataset(label, columns, names=normalize_names(data), is_records=is_row), is_row


def _convert_to_record(row: Any) -> Mapping[Hashable, Any]:
    if isinstance(row, np.void):
        return {name: row[name] for name in row.dtype.names or ()}
    if hasattr(type(row), "_asdict"):
        return row._asdict()
    record = dict(row.items() if hasattr(row, "items") else row)
    return dict(zip(normalize_names(record), record.values(), strict=True))


def _convert_items(items: Sequence[Any]) -> list[Any]:
    types = {cls for cls in set(map(type, items)) if cls is np.ndarray or needs_conversion(cls)}
    return [convert_item(item) if type(item) in types else item for item in items]


def _may_have_rounded(array: Array, cell_types: set[type]) -> bool:
    """Return whether `array` may hold large integers that NumPy rounded to mix them with floats."""
    has_integers = any(issubclass(cls, int | np.integer) for cls in cell_types)
    return has_integers and bool((np.abs(array.astype(float)) >= MAX_EXACT_INTEGER).any())


def _read_sequence(data: Sequence[Any], label: str) -> tuple[Dataset, bool]:
    if not data:
        raise ValueError(f"{label} is empty")
    if (array := convert_number_lists(data)) is not None:
        return DenseDataset(label, array.reshape(-1, array.shape[-1])), array.ndim == 1
    types = set(map(type, data))
    if np.ndarray in types or any(map(needs_conversion, types)):
        data = _convert_items(data)
        types = set(map(type, data))
    if all(map(is_rdkit_sparse_vector, types)):
        return read_rdkit_sparse_vectors(data, label), False
    are_counters = all(issubclass(cls, Counter) for cls in types)
    if are_counters and (counts := read_counters(data, label)) is not None:
        return counts, False
    if all(map(is_bit_vector, types)):
        if len(set(map(len, data))) > 1:
            raise ValueError(f"{label} has bit vectors of different widths")
        return BitDataset(label, PackedBits(list(data))), False
    if all(issubclass(cls, PackedBits) for cls in types):
        return BitDataset(label, stack_bits(data, label)), False
    if all(
        hasattr(cls, "keys") or hasattr(cls, "_asdict") or cls in _STRUCTURED_ROW_TYPES
        for cls in types
    ):
        records = list(map(_convert_to_record, data))
        names = dict.fromkeys(name for record in records for name in record)
        defaults = [0 if isinstance(row, Counter) else None for row in data]
        pairs = list(zip(records, defaults, strict=True))
        dataset, _ = _read_mapping({n: [r.get(n, d) for r, d in pairs] for n in names}, label)
        return dataset.with_metadata(is_records=True), False
    if any(issubclass(cls, Mapping | Set) for cls in types):
        raise TypeError(f"the rows of {label} must be all sequences or all records, and not sets")
    if any(map(is_rdkit_sparse_vector, types)):
        index = next(i for i, row in enumerate(data) if not is_rdkit_sparse_vector(type(row)))
        raise ValueError(
            f"in {label}, row {index} is {data[index]!r:.60}, not a sparse RDKit vector as others "
            "are; remove or convert it"
        )
    is_row = not any(
        hasattr(cls, "__len__") and not issubclass(cls, str | bytes)
        for cls in types
        if cls.__name__ != "MaskedConstant"
    )
    rows: Sequence[Any] = [data] if is_row else data
    if not types <= {list, tuple, np.ndarray}:
        for row_index, row in enumerate(rows):
            if not is_sequence(row):
                raise ValueError(
                    f"in {label}, row {row_index} is {row!r:.60}, not a vector as others are; "
                    "remove or fill it"
                )
    if len(set(map(len, rows))) > 1:
        raise ValueError(f"{label} has rows of different lengths")
    if types == {np.ndarray} and not any(row.dtype == object for row in rows):
        cell_types = {row.dtype.type for row in rows}
    else:
        cell_types = {type(cell) for row in rows for cell in row}
    if any(map(needs_conversion, cell_types)):
        rows = list(map(_convert_items, rows))
        cell_types = {type(cell) for row in rows for cell in row}
    if np.timedelta64 not in cell_types and all(
        issubclass(cls, _NUMBER_TYPES) for cls in cell_types
    ):
        array = np.array(rows)
        if array.dtype.kind != "f" or not _may_have_rounded(array, cell_types):
            return _read_array(array, label)[0], is_row
    if any(issubclass(cls, list | np.ndarray) and cls.__name__ != "MaskedConstant"
           for cls in cell_types):  # fmt: skip
        raise ValueError(f"{label} has more than two dimensions")
    columns = [read_column(make_object_array(cells)) for cells in zip(*rows, strict=True)]
    return ColumnarDataset(label, columns), is_row
