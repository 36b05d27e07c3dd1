"""Converts results to frames of the input's library. It is imported on first use.

Only pandas-like libraries have row labels. In the others, rows are identified by position.
"""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._data.readers import frames


def _get_backend(name: Any) -> Any:
    return nw.Implementation.from_backend(name or "pandas")


def take_row_labels(index: Any, rows: Array) -> Any:
    """Return the labels of `rows` in `index`, a pandas index or array; for None, `rows` itself."""
    if index is None:
        return rows
    return (index.to_flat_index() if hasattr(index, "to_flat_index") else index).take(rows)


def get_set_labels(labels: Any, groups: Groups) -> list[Any]:
    """Return each group's label in its original form in `labels`, such as a zone-aware date."""
    first_rows = groups.order[groups.offsets[:-1]]
    if (series := frames.as_series(labels, "labels")) is not None:
        return series[first_rows].to_list()
    labels = labels if isinstance(labels, list | tuple) else np.asarray(labels)
    return [labels[row] for row in first_rows]


def make_frame_from_columns(library: str | None, columns: Mapping[str, Any]) -> Any:
    """Return a frame of `columns` in `library`, or in pandas if that is None."""
    if (backend := _get_backend(library)).is_pandas_like():
        return backend.to_native_namespace().DataFrame(columns)
    arrays = {name: np.asarray(values) for name, values in columns.items()}
    return nw.from_dict(arrays, backend=backend).to_native()


def get_native_columns(frame: Any) -> list[Any]:
    """Return the columns of `frame` as series of its own library."""
    wrapped = frames.as_frame_or_series(frame, "X")
    if wrapped.implementation.is_pandas_like():
        return [column for _, column in frame.items()]
    return [column.to_native() for column in wrapped.iter_columns()]


def make_frame_like(frame: Any, columns: list[Any]) -> Any:
    """Return a frame with the library and column names of `frame`, of arrays and native series."""
    wrapped = frames.as_frame_or_series(frame, "X")
    if not (backend := wrapped.implementation).is_pandas_like():
        series = [frames.as_series(column, "X") for column in columns]
        data = [column if s is None else s for column, s in zip(columns, series, strict=True)]
        return nw.from_dict(
            dict(zip(wrapped.columns, data, strict=True)), backend=backend
        ).to_native()
    arrays = {index: getattr(column, "array", column) for index, column in enumerate(columns)}
    return backend.to_native_namespace().DataFrame(arrays).set_axis(frame.columns, axis=1)


def make_frame_from_matrix(
    library: str | None, values: Array, rows: Any, columns: Any, names_rows: bool = False
) -> Any:
    """Return a frame of `values` with the labels `rows` and `columns`, which may be None.

    With `names_rows`, a library without an index gets the column labels as a first column "set".
    """
    if (backend := _get_backend(library)).is_pandas_like():
        return backend.to_native_namespace().DataFrame(values, rows, columns, copy=False)
    names = list(map(str, range(values.shape[1]) if columns is None else columns))
    label_column = {"set": np.array(names, str)} if names_rows else {}
    if len({*label_column, *names}) < len(label_column) + len(names):
        raise ValueError(
            f"as_frame=True names the columns after the labels, but as text two of "
            f"{[*label_column, *names][:10]} are the same, which {library} refuses; rename one"
        )
    return make_frame_from_columns(library, label_column | dict(zip(names, values.T, strict=True)))
