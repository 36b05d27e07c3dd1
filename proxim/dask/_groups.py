"""Assigns the rows of a Dask array or frame to sets by their labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask import is_dask_collection

from proxim._data.columns import Array
from proxim._data.groups import Groups, encode_labels
from proxim.dask._chunks import ChunkedDataset
from proxim.dask._frames import compute_series, is_dask_frame


@dataclass(frozen=True)
class LabeledSets:
    """Row r of `rows` belongs to the set `names[codes[r]]`, or to none if its code is NOISE."""

    rows: ChunkedDataset
    codes: Array
    names: list[str]


def read_sets(rows: ChunkedDataset, labels: Any) -> LabeledSets:
    if not len(rows):
        raise ValueError("C is an empty set, and has no proximity to anything")
    if labels is None:
        return LabeledSets(rows, np.broadcast_to(np.uint8(0), len(rows)), ["C"])
    if is_dask_frame(labels):
        labels = compute_series(labels, "labels")
    elif is_dask_collection(labels):
        labels = labels.compute()
    index = rows.compute_pandas_index() if hasattr(labels, "reindex") else None
    levels, codes = encode_labels(labels, len(rows), index)
    names = [f"the set {level!r} of C" for level in levels]
    return LabeledSets(rows, codes.astype(np.min_scalar_type(-len(levels))), names)


def group_members(codes: Array) -> dict[int, Array]:
    """Return the row indices of each set, by its code in `codes`."""
    groups = Groups.from_codes(codes)
    return dict(zip(groups.labels, groups.list_members(), strict=True))
