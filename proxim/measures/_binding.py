"""Binding: turns a fitted measure and the user's data into the engine's input.

    data --read_rows--> Dataset --bind_datasets (align, encode)--> EncodedDataset

The kernels validate the values as they read them, and report only that one was invalid.
`raise_bad_value` then locates it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset, read_objects
from proxim._data.packed_bits import PackedBits
from proxim._data.precomputed import read_matrix
from proxim._data.readers.dispatch import read_dataset, read_queries, read_row
from proxim._data.sparse import CsrRows
from proxim._data.storages import SparseDataset
from proxim._data.value_checks import check_values
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.single_pair import compute_pair_value
from proxim._engine.parallel import BadValueError
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.sources.sparse import encode_sparse
from proxim._kernels.interface import MissingPolicy
from proxim.measures._alignment import align_columns
from proxim.measures._fitting import require_fitted_measure

if TYPE_CHECKING:
    from proxim.measures._base import Measure

# For objects and precomputed values, the rows are a factory that takes (compiled_measure, is_f32).
EncodedRows = Array | PackedBits | CsrRows | Callable[[CompiledMeasure, bool], EncodedDataset]
Encoding = tuple[CompiledMeasure, EncodedRows, EncodedRows]  # (measure, queries, reference)

_MAX_EXPANDED_VALUES = 2**24  # limit on the bits or sparse values densified to locate an error


def read_rows(
    measure: "Measure", data: Any, label: str, reference: Dataset | None = None
) -> Dataset:
    """Read `data` as the input type of `measure`. Errors refer to it as `label`.

    The queries of a search are read with their `reference`, and may be a single row.
    """
    input_type = measure._input_type
    if input_type == "objects":
        return read_objects(data, label)
    if reference is not None:
        return read_queries(data, label, reference)
    return read_dataset(data, label) if input_type == "features" else read_matrix(data, label)


def align_columns_to_parameters(measure: "Measure", dataset: Dataset) -> Dataset:
    """Return `dataset` with its columns in the order of the per-feature parameters of `measure`."""
    feature_count = measure._feature_count
    if measure.columns is None and feature_count in (None, dataset.feature_count):
        return dataset
    if measure.columns is None and isinstance(measure.weights, np.ndarray):
        raise ValueError(
            f"{measure._name} has {feature_count} weights, but {dataset.label} has "
            f"{dataset.feature_count} features; give one weight per feature"
        )
    return dataset.align_columns(measure.columns, feature_count, f"{measure._name} as configured")


def align_to_measure(measure: "Measure", dataset: Dataset) -> Dataset:
    """Return the columns of `dataset` that `measure` reads, in its order."""
    return measure._align_columns(dataset)


def check_min_shared(measure: "Measure", column_count: int) -> None:
    """Raise a ValueError if fewer than `measure.min_shared` columns have a non-zero weight."""
    if measure.min_shared > column_count - len(measure._ignored_columns):
        raise ValueError(
            f"min_shared={measure.min_shared} exceeds the number of columns that count"
        )


def get_numeric_rows(measure: "Measure", dataset: Dataset) -> EncodedRows:
    """Return the rows of `dataset` as numbers. Packed bits and sparse rows keep their storage."""
    return dataset.to_kernel_input(measure._ignored_columns)


def encode_bits_or_numbers(measure: "Measure", queries: Dataset, reference: Dataset) -> Encoding:
    """Encode both datasets as packed bits if `measure` can use those, and otherwise as numbers."""
    if (
        measure._can_use_bits(queries)
        and measure._can_use_bits(reference)
        and measure._compiled_for_bits
    ):
        x, y = queries.to_bits(), reference.to_bits()
        assert x is not None and y is not None
        return measure._compiled_for_bits, x, y
    assert measure._compiled is not None
    query_rows = queries.to_kernel_input(measure._ignored_columns)
    return measure._compiled, query_rows, reference.to_kernel_input(measure._ignored_columns)


def bind_datasets(
    measure: "Measure", queries: Dataset, reference: Dataset
) -> tuple[Dataset, Dataset, EncodedDataset, EncodedDataset]:
    """Return `queries` and `reference` with aligned columns, followed by their encoded forms."""
    is_self_join = queries is reference
    reference = measure._align_columns(reference)
    queries = reference if is_self_join else measure._align_columns(queries)
    queries, reference = align_columns(measure, queries, reference)
    if measure.min_shared > 1:
        check_min_shared(measure, reference.feature_count)
    compiled_measure, query_rows, reference_rows = measure._encode_operands(queries, reference)
    is_f32 = queries.is_f32 and reference.is_f32
    y = wrap_rows(compiled_measure, reference_rows, reference.feature_count, is_f32)
    x = (
        y
        if is_self_join
        else wrap_rows(compiled_measure, query_rows, queries.feature_count, is_f32)
    )
    return queries, reference, x, y


def wrap_rows(
    compiled_measure: CompiledMeasure, rows: EncodedRows, feature_count: int, is_f32: bool
) -> EncodedDataset:
    if isinstance(rows, np.ndarray):
        return EncodedDataset(compiled_measure, rows, feature_count, is_f32)
    if isinstance(rows, PackedBits):
        return EncodedDataset(compiled_measure, rows.packed, feature_count, is_f32, True)
    if isinstance(rows, CsrRows):
        return encode_sparse(compiled_measure, rows, is_f32)
    return rows(compiled_measure, is_f32)


def raise_bad_value(
    measure: "Measure", queries: Dataset, reference: Dataset, x: EncodedDataset, y: EncodedDataset
) -> NoReturn:
    """Raise an error that names the row and column of the value that a kernel rejected.

    The arguments after `measure` are the result of `bind_datasets`.
    """
    kernel_spec = x.compiled_measure.kernel_spec
    ignored_columns: set[int] = set()
    if kernel_spec.feature_indices is not None:
        ignored_columns = set(range(queries.feature_count)).difference(
            kernel_spec.feature_indices.tolist()
        )
    for dataset, encoded in ((queries, x), (reference, y)):
        values, max_row_count = encoded.array, 1 + _MAX_EXPANDED_VALUES // dataset.feature_count
        if encoded.is_bits:
            values = np.unpackbits(values[:max_row_count], 1, dataset.feature_count)
        check_values(
            dataset,
            values,
            allows_missing=kernel_spec.missing_policy != MissingPolicy.RAISE,
            ignored=ignored_columns,
            domain=kernel_spec.domain,
            user=measure._name,
        )
        if isinstance(dataset, SparseDataset):
            values = dataset.rows[:max_row_count].to_dense()
        measure._check_values(dataset, values)
    raise ValueError("filling the missing values gave a value that the measure cannot take")


def compute_pair(measure: "Measure", x: Any, y: Any) -> float:
    """Return `measure(x, y)` for rows that the compiled fast path cannot read or has rejected."""
    x_row: Dataset
    y_row: Dataset
    if measure._input_type == "objects":
        x_row, y_row = ObjectDataset("x", [x]), ObjectDataset("y", [y])
    else:
        x_row, y_row = read_row(x, "x"), read_row(y, "y")
    if x_row.names and y_row.is_numbered:
        y_row = y_row.align_columns(x_row.names, x_row.feature_count, "x")
    operands = bind_datasets(
        require_fitted_measure(measure, x_row if x_row.names else y_row), x_row, y_row
    )
    try:
        return compute_pair_value(*operands[2:])
    except BadValueError:
        pass  # Raising outside the handler keeps the kernel's error out of the traceback.
    raise_bad_value(measure, *operands)
