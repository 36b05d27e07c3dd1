"""Reads `Counter` objects and RDKit's sparse vectors as sparse rows."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from proxim._data.column_names import Names, normalize_names
from proxim._data.columns import MAX_EXACT_INTEGER, Array, read_column
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows
from proxim._data.storages import SparseDataset, replace_storage

_MAX_FEATURE_COUNT = 2**63 - 1  # column indices are int64
_MIN_PADDING = 256  # columns
_PADDING_GROWTH_FACTOR = 16


class _PaddingName(NamedTuple):
    """The name of a column of zeros that is reserved for the keys of queries."""

    column_index: int


def is_rdkit_count_vector(cls: type) -> bool:
    return hasattr(cls, "GetNonzeroElements")


def is_rdkit_sparse_vector(cls: type) -> bool:
    is_sparse_bit_vector = cls.__name__ == "SparseBitVect" and hasattr(cls, "GetOnBits")
    return is_sparse_bit_vector or is_rdkit_count_vector(cls)


def read_rdkit_sparse_vectors(vectors: Sequence[Any], label: str) -> Dataset:
    are_counts = {is_rdkit_count_vector(type(vector)) for vector in vectors}
    if len(are_counts) > 1:
        raise TypeError(f"{label} mixes count vectors and bit vectors; use one fingerprint type")
    has_counts = are_counts.pop()
    lengths = {vector.GetLength() if has_counts else vector.GetNumBits() for vector in vectors}
    if len(lengths) > 1:
        raise ValueError(f"{label} has vectors of different widths: {sorted(lengths)}")
    feature_count = min(lengths.pop(), _MAX_FEATURE_COUNT)
    rows = [
        vector.GetNonzeroElements()
        if has_counts
        else {index % 2**32: 1 for index in vector.GetOnBits()}  # RDKit returns them as int32
        for vector in vectors
    ]
    indices = np.fromiter(itertools.chain.from_iterable(rows), np.uint64)
    if len(indices) and indices.max() >= feature_count:
        raise ValueError(
            f"{label} has the feature index {indices.max()}, but indices must be below "
            f"{feature_count}; use a folded fingerprint, such as GetCountFingerprint's"
        )
    values = np.fromiter((count for row in rows for count in row.values()), float)
    dtype = np.dtype(np.int64 if has_counts else bool)
    indptr = np.cumsum([0, *map(len, rows)])
    csr_rows = _build_sparse(indptr, indices, values, feature_count, dtype)
    return SparseDataset(label, csr_rows, has_rdkit_counts=has_counts)


def read_counters(counters: Sequence[Counter[Any]], label: str) -> Dataset | None:
    """Return one column per key, or None unless every count is representable in float64."""
    counts = read_column([count for counter in counters for count in counter.values()])
    if counts.content not in ("numbers", "booleans") or counts.values.dtype == object:
        return None
    values = counts.insert_nan(counts.get_non_missing_values().astype(float))
    if counts.values.dtype.kind == "i" and (np.abs(values) >= MAX_EXACT_INTEGER).any():
        return None
    keys = normalize_names(itertools.chain.from_iterable(counters))
    vocabulary = {key: index for index, key in enumerate(dict.fromkeys(keys))}
    indices = np.fromiter(map(vocabulary.__getitem__, keys), np.int64, len(keys))
    indptr = np.cumsum([0, *map(len, counters)])
    dtype = np.dtype(float) if counts.missing.any() else counts.values.dtype
    rows = _build_sparse(indptr, indices, values, len(vocabulary), dtype)
    return SparseDataset(label, rows, names=tuple(vocabulary), is_counter=True)


def _build_sparse(
    indptr: Array, indices: Array, values: Array, feature_count: int, dtype: np.dtype[Any]
) -> CsrRows:
    rows = CsrRows(indptr.astype(np.int64), indices.astype(np.int64), values, feature_count, dtype)
    return rows.filter_entries(values != 0).sort_indices()


def find_unknown_keys(queries: Dataset, reference: Dataset) -> Names:
    """Return the column names of `queries` that `reference` lacks.

    They are sorted, so that the order of summation for one query does not depend on the others.
    """
    vocabulary = reference.get_column_indices()
    return tuple(sorted((key for key in queries.names or () if key not in vocabulary), key=repr))


def remove_padding(queries: Dataset, reference: Dataset) -> tuple[Dataset, Dataset]:
    """Drop the columns of `extend_vocabulary` that no key uses."""
    if not (queries.is_counter and reference.is_counter):
        return queries, reference
    feature_count = sum(not isinstance(name, _PaddingName) for name in queries.names or ())

    def truncate_columns(dataset: Dataset) -> Dataset:
        assert isinstance(dataset, SparseDataset)
        rows = replace(dataset.rows, feature_count=feature_count)
        return SparseDataset(dataset.label, rows, names=(queries.names or ())[:feature_count])

    return truncate_columns(queries), truncate_columns(reference)


def extend_vocabulary(
    queries: Dataset, reference: Dataset, unknown_keys: Names, allows_padding: bool
) -> tuple[Dataset, Dataset]:
    """Align two counter datasets to the columns of `reference`, followed by `unknown_keys`.

    Padding rounds the column count up, which limits how often an Index prepares its rows again.
    """
    assert isinstance(queries, SparseDataset) and isinstance(reference, SparseDataset)
    rows, names, added_count = reference.rows, reference.names or (), len(unknown_keys)

    def widen_reference() -> Dataset:
        padding = map(_PaddingName, range(len(names), len(names) + added_count))
        widened_rows = replace(rows, feature_count=len(names) + added_count)
        return replace_storage(reference, widened_rows, names=(*names, *padding))

    if allows_padding:
        added_count = _MIN_PADDING
        while added_count < len(unknown_keys):
            added_count *= _PADDING_GROWTH_FACTOR
    widened = reference.get_or_compute(("widened", added_count), widen_reference)
    vocabulary = reference.get_column_indices()
    added: dict[Hashable, int] = {key: i for i, key in enumerate(unknown_keys, len(names))}
    indices = [added[key] if key in added else vocabulary[key] for key in queries.names or ()]
    aligned_rows = queries.rows.move_columns(indices, widened.feature_count)
    padding_names = (widened.names or ())[len(names) + len(unknown_keys) :]
    aligned = replace_storage(queries, aligned_rows, names=names + unknown_keys + padding_names)
    return aligned, widened
