"""The immutable state of an Index, and the changes that derive one state from another."""

import functools
from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._data.readers.containers import read_vector
from proxim._data.storage_conversion import convert_storage, has_storage_of
from proxim._data.storages import DenseDataset, SparseDataset
from proxim._data.stored_form import get_dataset_state, restore_dataset
from proxim._neighbors.segments.labels import SegmentedLabels
from proxim._neighbors.segments.merging import merge_segments, rebalance_segments
from proxim._neighbors.segments.segment import Segment
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import FORMAT_VERSIONS, migrate_index_state
from proxim._utils.validation import is_sequence
from proxim.measures._base import Measure
from proxim.measures._binding import align_to_measure, read_rows


class Snapshot:
    """The fitted `measure` and the `segments` of an Index, to which `next_index` rows were added.

    Attributes
    ----------
    is_contiguous
        Whether one segment holds exactly the rows 0 to `next_index` - 1, as in a new Index.
    """

    def __init__(self, measure: Measure, segments: Sequence[Segment], next_index: int) -> None:
        self.measure, self.segments, self.next_index = measure, tuple(segments), next_index
        self.live_count = sum(segment.live_count for segment in segments)
        self.is_contiguous = len(segments) == 1 and self.live_count == next_index

    @functools.cached_property
    def index_space(self) -> Dataset:
        """A dataset without values, with a row and a label for each index below `next_index`."""
        first = self.segments[0].dataset
        has_labels = first.index is not None and self.live_count > 0
        labels = SegmentedLabels(self.segments, self.next_index) if has_labels else None
        matrix = np.broadcast_to(False, (self.next_index, 1))
        return DenseDataset(first.label, matrix, index=labels, library=first.library)

    def merge_live_rows(self) -> Segment:
        """Return one segment of exactly the live rows, which is a copy unless there is one."""
        is_compact = len(self.segments) == 1 and self.segments[0].is_live is None
        return self.segments[0] if is_compact else merge_segments(self.segments)

    def read_queries(self, data: Any, label: str) -> Dataset:
        """Return the dataset of `data`, in a form that can be bound to every segment."""
        first, last = self.segments[0].dataset, self.segments[-1].dataset
        queries = read_rows(self.measure, data, label, last)
        if last.feature_count == first.feature_count or queries.is_counter:
            return queries
        # Only Counter rows can be compared with the segments that lack some keys.
        aligned = queries.align_columns(last.names, last.feature_count, last.label)
        return convert_storage(aligned, last).with_metadata(names=last.names)

    # Changes

    def add_rows(self, data: Any, scheduler: Scheduler) -> "Snapshot":
        """Return the snapshot with the rows of `data` appended."""
        first = self.segments[0].dataset
        rows = align_to_measure(self.measure, self.read_queries(data, "rows"))
        Problem.from_datasets(self.measure, rows, first).restrict_to_queries().check_values(
            scheduler
        )
        if not len(rows):
            return self
        next_index = self.next_index + len(rows)
        row_indices = np.arange(self.next_index, next_index, dtype=np.int64)
        labels = _read_labels(data, rows, row_indices)
        added = Segment(self._copy_rows(rows, labels), row_indices)
        if not self.live_count:
            segments = [Segment(added.dataset.with_metadata(), row_indices)]
        elif has_storage_of(added.dataset, first):
            segments = rebalance_segments([*self.segments, added])
        else:
            segments = [merge_segments([*self.segments, added])]
        return self._replace_segments(segments, next_index, scheduler)

    def _copy_rows(self, rows: Dataset, labels: Any) -> Dataset:
        """Return a private copy of `rows`, with the columns and the metadata of a last segment."""
        first, last = self.segments[0].dataset, self.segments[-1].dataset
        metadata = last.get_metadata()
        metadata["first_segment"] = first
        if last.index is not None:
            metadata["index"] = labels
        if last.is_counter and isinstance(rows, SparseDataset) and rows.is_counter:
            names = metadata["names"] = tuple(
                dict.fromkeys((*(last.names or ()), *(rows.names or ())))
            )
            rows = rows.match_counters(names, {name: index for index, name in enumerate(names)})
        else:
            rows = rows.align_columns(last.names, last.feature_count, last.label)
        keeps_storage = isinstance(rows, ObjectDataset) or not (self.live_count or last.is_counter)
        copy = rows.copy() if keeps_storage else convert_storage(rows, first)
        return copy.share_values(last.label, **metadata)

    def remove_rows(self, indices: Any, scheduler: Scheduler) -> "Snapshot":
        """Return the snapshot without the rows at `indices`, all of which must be live."""
        indices = _read_indices(indices, self.next_index)
        segments, is_present = [], np.zeros(len(indices), bool)
        for segment in self.segments:
            positions = segment.find_live_rows(indices)
            is_present |= (is_in_segment := positions >= 0)
            is_changed = is_in_segment.any()
            segments.append(
                segment.remove_rows(positions[is_in_segment]) if is_changed else segment
            )
        if not is_present.all():
            raise ValueError(
                f"indices has {indices[is_present.argmin()]}, but that row was already removed; "
                "Index.indices lists the remaining rows"
            )
        return self._replace_segments(rebalance_segments(segments), self.next_index, scheduler)

    def _replace_segments(
        self, segments: Sequence[Segment], next_index: int, scheduler: Scheduler
    ) -> "Snapshot":
        """Return a snapshot of `segments`, after preparing those with new datasets."""
        old_datasets = {segment.dataset for segment in self.segments}
        new_segments = [segment for segment in segments if segment.dataset not in old_datasets]
        scheduler.set_total(sum(len(segment.dataset) for segment in new_segments))
        for segment in new_segments:
            segment.bind_queries(self.measure, None, scheduler)
        return Snapshot(self.measure, segments, next_index)

    # The stored form

    def to_state(self) -> dict[str, Any]:
        """Return the live rows in their original form. The prepared form depends on the machine."""
        segment = self.merge_live_rows()
        has_gaps = self.live_count < self.next_index
        return get_dataset_state(segment.dataset) | {
            "format": FORMAT_VERSIONS["index"],
            "measure": self.measure,
            "row_indices": segment.row_indices if has_gaps else None,
            "next_index": self.next_index,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Snapshot":
        """Return the unprepared snapshot of `state`, which may be in any released format."""
        state = migrate_index_state(state)
        dataset = restore_dataset(state, "Y")
        next_index = len(dataset) if state["next_index"] is None else state["next_index"]
        return cls(state["measure"], [Segment(dataset, state["row_indices"])], next_index)


def _read_labels(data: Any, rows: Dataset, row_indices: Array) -> Any:
    """Return the pandas labels of `rows`, which were read from `data`, or else `row_indices`."""
    if rows.index is not None:
        return rows.index
    is_pandas_row = (
        rows.library == "pandas" and getattr(data, "ndim", None) == 1
    )  # as from frame.loc[label]
    return data.to_frame().columns if is_pandas_row and data.name is not None else row_indices


def _read_indices(indices: Any, next_index: int) -> Array:
    """Return the argument `indices`, one integer or a sequence, as int64 below `next_index`."""
    if isinstance(indices, Set):
        indices = list(indices)
    column = read_vector(indices if is_sequence(indices) else np.reshape(indices, 1), "indices")
    if column.missing.any():
        raise ValueError(f"indices has a missing value at position {column.missing.argmax()}")
    values = column.values
    if len(values) and values.dtype.kind not in "iu":
        raise TypeError(
            f"indices must be integers, as `add` and the searches return them, but has "
            f"{values[:1].tolist()[0]!r}"
            + ("; for a mask, pass np.flatnonzero(mask)" if values.dtype == bool else "")
        )
    if len(values) and (is_invalid := (values < 0) | (values >= next_index)).any():
        raise ValueError(
            f"indices has {values[is_invalid.argmax()]}, but row indices are at least 0 and below "
            f"next_index, which is {next_index}"
        )
    return values.astype(np.int64) if len(values) else np.empty(0, np.int64)
