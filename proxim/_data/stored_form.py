"""The state under which a pickle stores a dataset. Its keys never change."""

from typing import Any

import numpy as np

from proxim._data.columns import Column
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._data.sparse import CsrRows
from proxim._data.storages import ColumnarDataset, DenseDataset, SparseDataset, make_dataset


def get_dataset_state(dataset: Dataset) -> dict[str, Any]:
    """Return the rows and the metadata of `dataset`, as arrays and built-in values."""
    rows: Any
    if isinstance(dataset, ColumnarDataset):
        rows = [column.to_state() for column in dataset.get_columns()]
    elif isinstance(dataset, SparseDataset):
        rows = dataset.rows.to_state()
    elif isinstance(dataset, DenseDataset):
        rows = dataset.matrix
    elif isinstance(dataset, ObjectDataset):
        rows = tuple(dataset.objects)
    else:
        rows = dataset.packed_bits
    return {
        "rows": rows,
        "names": dataset.names,
        "labels": None if dataset.index is None else np.asarray(dataset.index),
        "library": dataset.library,
        "is_longitude_first": dataset.is_longitude_first,
        "is_counter": dataset.is_counter,
    }


def restore_dataset(state: dict[str, Any], label: str) -> Dataset:
    """Return the dataset of `state`, a result of `get_dataset_state`. Errors call it `label`."""
    rows = state["rows"]
    if isinstance(rows, list):
        rows = [Column.from_state(column) for column in rows]
    elif isinstance(rows, dict):
        rows = CsrRows.from_state(rows)
    dataset = (
        ObjectDataset(label, list(rows))
        if isinstance(rows, tuple)
        else make_dataset(label, rows, state["names"])
    )
    return dataset.with_metadata(
        index=state["labels"],
        library=state["library"],
        is_counter=state["is_counter"],
        is_longitude_first=state["is_longitude_first"],
    )
