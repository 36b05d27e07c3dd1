"""Drops the rows that have a missing value."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proxim._data.bits import Bits
from proxim._data.columns import Array
from proxim._data.readers.arrays import convert_to_array
from proxim._data.readers.dispatch import read_dataset
from proxim._data.sparse import is_sparse
from proxim._utils.serialization import register_result_format


@register_result_format("proxim.Complete", rows="rows", kept="kept")
class Complete(NamedTuple):
    rows: Any
    kept: NDArray[np.int64]


def drop_incomplete(X: Any) -> Complete:
    """Return the rows of X without a missing value, in X's container type, and their indices.

    Examples
    --------
    >>> px.drop_incomplete([[0, 0], [1, None], [2, 2]])
    Complete(rows=[[0, 0], [2, 2]], kept=array([0, 2]))
    """
    kept = np.flatnonzero(~read_dataset(X, "X").find_incomplete_rows())
    return Complete(take_rows(X, kept), kept)


def take_rows(data: Any, rows: Array) -> Any:
    """Return the `rows` of `data` in a container of the same type."""
    if isinstance(data, np.ndarray | Bits):
        return data[rows]
    if is_sparse(data):  # not every format can be indexed
        return data.tocsr()[rows].asformat(data.format)
    if isinstance(data, list | tuple | range):
        return [data[row] for row in rows]
    if isinstance(data, Mapping):
        return {name: take_rows(column, rows) for name, column in data.items()}
    if hasattr(type(data), "to_pylist"):  # narwhals would turn Arrow's batches into tables
        return data.take(rows)
    from proxim._data.readers import frames

    wrapped = frames.as_frame_or_series(data, "X")
    return convert_to_array(data)[rows] if wrapped is None else wrapped[rows].to_native()
