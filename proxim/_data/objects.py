"""The dataset of arbitrary Python objects, which only a user's function can compare."""

from collections.abc import Collection, Mapping, Set, Sized
from typing import Any, Self, Unpack

import numpy as np

from proxim._data.columns import Array, Column, read_column
from proxim._data.dataset import Dataset, Metadata


class ObjectDataset(Dataset):
    """A list of objects. The kernels read one feature, the index of the object in the list."""

    def __init__(self, label: str, objects: list[Any], **metadata: Unpack[Metadata]) -> None:
        self.objects = objects
        self.row_indices = np.arange(len(objects), dtype=np.int64)[:, None]
        super().__init__(label, objects, 1, metadata)

    def copy(self) -> Self:
        return self._with_storage(self.objects.copy(), self.get_metadata())

    def take(self, rows: Any) -> Self:
        return self._with_storage([self.objects[row] for row in self.row_indices[rows, 0]], {})

    def to_numbers(self, ignored: Collection[int] = ()) -> Array:
        return self.row_indices

    def get_record(self, row: int) -> Any:
        return self.objects[row]

    def get_columns(self) -> list[Column]:
        """Return one column of symbols, which are equal if and only if the objects are equal."""
        first_rows: dict[Any, int] = {}
        symbols = []
        for row, item in enumerate(self.objects):
            try:
                first_row = first_rows.setdefault(item, row)
            except TypeError:
                first_row = next(
                    n for n, other in enumerate(self.objects) if _are_equal(item, other)
                )
            symbols.append(f"as row {first_row}")
        return [read_column(symbols)]


def _are_equal(x: Any, y: Any) -> bool:
    if isinstance(x, np.ndarray) or isinstance(y, np.ndarray):
        return x is y or np.array_equal(x, y)
    if isinstance(x, list | tuple) and type(x) is type(y):
        return len(x) == len(y) and all(map(_are_equal, x, y))
    return x is y or bool(np.all(x == y))


def read_objects(data: Any, label: str) -> ObjectDataset:
    """Return the dataset of `data`, a list, array or series with one object per row."""
    if isinstance(data, ObjectDataset):
        return data
    if isinstance(data, str | bytes | Mapping | Set | Dataset) or not isinstance(data, Sized):
        raise TypeError(
            f"with objects=True, {label} must be a list, an array or a series of objects, not a "
            f"{type(data).__name__}; for a single object, pass [{label}]"
        )
    if hasattr(data, "columns"):
        raise TypeError(
            f"with objects=True, {label} must not be a frame; pass one column, or a list of records"
        )
    from proxim._data.readers import frames

    if (series := frames.as_series(data, label)) is None:
        return ObjectDataset(label, list(data))  # type: ignore[call-overload]
    index, library = frames.get_pandas_index(series), series.implementation.value
    return ObjectDataset(label, series.to_list(), index=index, library=library)
