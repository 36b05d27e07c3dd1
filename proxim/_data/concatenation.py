"""Concatenates the rows of datasets that have the same columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proxim._data.columns import Column, read_column
from proxim._data.dataset import Dataset
from proxim._data.sparse import CsrRows
from proxim._data.storages import BitDataset, DenseDataset, SparseDataset, Storage, replace_storage


def concatenate_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Return one dataset with the rows of all `parts`, and the metadata of the first."""
    return replace_storage(parts[0], concatenate_storages(parts))


def concatenate_storages(parts: Sequence[Dataset]) -> Storage:
    """Return a copy of the rows of all `parts`, in a storage that holds every value exactly.

    Sparse parts may have fewer columns than the last, and are padded with zeros.
    """
    bits = [part.packed_bits for part in parts if isinstance(part, BitDataset)]
    if len(bits) == len(parts):
        return bits[0]._with_packed(np.concatenate([part.packed for part in bits]))
    sparse = [part.rows for part in parts if isinstance(part, SparseDataset)]
    if len(sparse) == len(parts):
        dtype = np.result_type(*(part.dtype for part in sparse))
        return replace(CsrRows.vstack(sparse), feature_count=sparse[-1].feature_count, dtype=dtype)
    if all(isinstance(part, DenseDataset | BitDataset) for part in parts):
        matrices = [p.matrix if isinstance(p, DenseDataset) else p.to_numbers() for p in parts]
        has_one_dtype = len({matrix.dtype for matrix in matrices}) == 1
        if has_one_dtype or all(part.is_exact_matrix() for part in parts):
            return np.concatenate(matrices)
    by_column = zip(*(part.get_columns() for part in parts), strict=True)
    return [_concatenate_columns(pieces) for pieces in by_column]


def _concatenate_columns(pieces: Sequence[Column]) -> Column:
    """Concatenate `pieces`. A column with only missing values does not affect the type."""
    typed_pieces = [piece for piece in pieces if not piece.missing.all()] or pieces[:1]
    template, missing = typed_pieces[0], np.concatenate([piece.missing for piece in pieces])
    if all(
        (c.content, c.values.dtype) == (template.content, template.values.dtype)
        for c in typed_pieces
    ):
        values = np.zeros(len(missing), template.values.dtype)
        values[~missing] = np.concatenate(
            [piece.get_non_missing_values() for piece in typed_pieces]
        )
        return replace(template, values=values, missing=missing)
    cells = [None if m else v for c in pieces for v, m in zip(c.values, c.missing, strict=True)]
    column = read_column(cells)
    return replace(template, values=column.values, missing=missing, content=column.content)
