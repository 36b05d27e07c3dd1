"""Reads the arguments that have one value per row of a chunked dataset. They are held in memory."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.storages import make_dataset
from proxim.dask._alignment import align_rows_with_labels
from proxim.dask._chunks import ChunkedDataset
from proxim.dask._frames import is_dask_frame


def align_row_arguments(data: Any, label: str, *arguments: Any) -> list[Any]:
    """Return `data` and `arguments` in a form whose row orders match in every computation."""
    results = [data, *arguments]
    indices = [index for index, value in enumerate(results) if is_dask_frame(value)]
    if len(indices) < 2 or not is_dask_frame(data):
        return results
    frames = [results[index] for index in indices]
    is_one_series = len(frames) == 2 and frames[1].ndim == 1
    aligned = (
        align_rows_with_labels(data, frames[1], label) if is_one_series else dask.persist(*frames)
    )
    for index, value in zip(indices, aligned, strict=True):
        results[index] = value
    return results


def read_row_argument(
    read_values: Callable[[Any, Dataset], Array | None], values: Any, rows: ChunkedDataset
) -> Array | None:
    """Return a copy of the result of the local validator `read_values`, or None for None."""
    if values is None:
        return None
    if dask.is_dask_collection(values):
        values = values.compute()
    index = rows.compute_pandas_index() if hasattr(values, "reindex") else None
    placeholder = make_dataset(rows.label, np.broadcast_to(0.0, (len(rows), 1)))
    return np.array(read_values(values, placeholder.with_metadata(index=index)))
