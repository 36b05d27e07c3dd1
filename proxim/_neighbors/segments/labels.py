"""The row labels of an Index, which each segment holds as a pandas index or as an array."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from proxim._data.columns import Array, make_object_array
from proxim._neighbors.segments.segment import Segment


def concatenate_labels(parts: Sequence[Any]) -> Any:
    """Return the labels of all `parts`. Labels of different types are not converted."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if not any(isinstance(part, np.ndarray) for part in parts):
        return parts[0].append(list(parts[1:]))
    arrays = [np.asarray(part) for part in parts]
    if len({array.dtype.kind for array in arrays}) > 1:
        # astype(object) would turn nanosecond times into integers.
        arrays = [
            make_object_array(array) if array.dtype.kind in "mM" else array.astype(object)
            for array in arrays
        ]
    return np.concatenate(arrays)


class SegmentedLabels:
    """Looks up labels by row index without concatenating them. It does not keep the rows alive.

    The label of a removed row is arbitrary.
    """

    def __init__(self, segments: Sequence[Segment], next_index: int) -> None:
        self._parts = [(segment.row_indices, segment.dataset.index) for segment in segments]
        self._live_masks = [segment.is_live for segment in segments]
        self._next_index = next_index

    def take(self, indices: Array) -> Any:
        order = np.argsort(indices)
        starts = indices[order].searchsorted([row_indices[0] for row_indices, _ in self._parts[1:]])
        pieces = [
            labels.take(np.minimum(row_indices.searchsorted(piece), len(labels) - 1))
            for piece, (row_indices, labels) in zip(
                np.split(indices[order], starts), self._parts, strict=True
            )
        ]
        labels = concatenate_labels(pieces).take(np.argsort(order))
        return labels.to_flat_index() if hasattr(labels, "to_flat_index") else labels

    def get_live_labels(self) -> tuple[Array, Any]:
        """Return the indices and the labels of the rows that have not been removed."""
        parts = [
            (row_indices, labels) if is_live is None else (row_indices[is_live], labels[is_live])
            for (row_indices, labels), is_live in zip(self._parts, self._live_masks, strict=True)
        ]
        index_parts, label_parts = zip(*parts, strict=True)
        return np.concatenate(index_parts), concatenate_labels(label_parts)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle one label per row index, as a result of `proxim.nearest` does."""
        return self.take(np.arange(self._next_index)).__reduce_ex__(protocol)
