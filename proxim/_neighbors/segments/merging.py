"""Decides which segments to rewrite, and concatenates their live rows."""

from collections.abc import Sequence

import numpy as np

from proxim._data.concatenation import concatenate_storages
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim._data.storages import replace_storage
from proxim._neighbors.segments.labels import concatenate_labels
from proxim._neighbors.segments.segment import Segment

# A segment has at least this many times the live rows of the next. A larger ratio makes searches
# faster and `add` slower; benchmarks/serving.py times both.
_MIN_SIZE_RATIO = 3
_MIN_ROW_COUNT = 128  # A smaller segment absorbs the next, since each one adds to every search.
_MIN_LIVE_FRACTION = 0.5  # Below this, a segment is rewritten without its removed rows.


def rebalance_segments(segments: Sequence[Segment]) -> list[Segment]:
    """Return `segments`, merged and compacted as needed. New segments are not yet prepared."""
    groups: list[list[Segment]] = [[segments[0]]]
    for segment in segments[1:]:
        if segment.live_count:
            group = [segment]
            while groups and _count_live_rows(groups[-1]) < max(
                _MIN_SIZE_RATIO * _count_live_rows(group), _MIN_ROW_COUNT
            ):
                group = groups.pop() + group
            groups.append(group)
    if _needs_rewrite(groups[0]):  # The other segments depend on the first.
        return [merge_segments(segments)]
    first = segments[0].dataset
    return [merge_segments(group, first) if _needs_rewrite(group) else group[0] for group in groups]


def _count_live_rows(segments: Sequence[Segment]) -> int:
    return sum(segment.live_count for segment in segments)


def _needs_rewrite(group: Sequence[Segment]) -> bool:
    return len(group) > 1 or group[0].live_count < _MIN_LIVE_FRACTION * len(group[0].dataset)


def merge_segments(segments: Sequence[Segment], first_segment: Dataset | None = None) -> Segment:
    """Return a segment with a copy of the live rows of `segments`; see `Dataset.first_segment`."""
    parts = [
        segment.dataset
        if segment.is_live is None
        else segment.dataset.take_with_index(np.flatnonzero(segment.is_live))
        for segment in segments
    ]
    metadata = parts[0].get_metadata()
    metadata["names"], metadata["first_segment"] = parts[-1].names, first_segment
    if parts[0].index is not None:
        metadata["index"] = concatenate_labels([part.index for part in parts])
    dataset: Dataset
    if isinstance(parts[0], ObjectDataset):
        objects = [part.get_record(row) for part in parts for row in range(len(part))]
        dataset = ObjectDataset(parts[0].label, objects, **metadata)
    else:
        dataset = replace_storage(parts[0], concatenate_storages(parts), **metadata)
    return Segment(dataset, collect_live_indices(segments))


def collect_live_indices(segments: Sequence[Segment]) -> np.ndarray:
    """Return a new array of the indices of the live rows, in ascending order."""
    return np.concatenate([segment.select_live(segment.row_indices) for segment in segments])
