"""Keeps the rows of a Dask frame aligned with a Dask series of labels.

After a merge or a shuffle, the row order within a partition differs between computations. The
labels are computed eagerly and the rows lazily, so each row task recomputes its labels in the same
graph as its rows, and permutes the rows to match the eager labels.
"""

from typing import Any

import dask
import numpy as np

from proxim.dask._chunks import ChunkedDataset
from proxim.dask._frames import concatenate_series, is_dask_frame
from proxim.dask._graph import delayed


def align_rows_with_labels(frame: Any, labels: Any, label: str) -> tuple[Any, Any]:
    """Return `frame` and `labels` in a form whose row orders match in every computation."""
    if not (is_dask_frame(frame) and is_dask_frame(labels)) or labels.ndim != 1:
        return frame, labels
    if frame.npartitions == labels.npartitions:
        pairs = frame.map_partitions(
            _pair_partitions, labels, meta=labels._meta,
            align_dataframes=False, enforce_metadata=False, transform_divisions=False,
        ).to_delayed()  # fmt: skip
        label_partitions = dask.compute(*map(delayed(_get_aligned_labels), pairs))
        if all(partition is not None for partition in label_partitions):
            partitions = [
                delayed(_permute_rows)(pair, expected, label)
                for pair, expected in zip(pairs, label_partitions, strict=True)
            ]
            rows = ChunkedDataset.from_partitions(partitions, label)
            return rows, concatenate_series(label_partitions, "labels").array
    return dask.persist(frame, labels)


def _pair_partitions(rows: Any, labels: Any) -> tuple[Any, Any]:
    return rows, labels


def _get_aligned_labels(pair: tuple[Any, Any]) -> Any:
    """Return the partition's labels, or None if their index differs from that of its rows."""
    rows, labels = pair
    return labels.reset_index(drop=True) if labels.index.equals(rows.index) else None


def _permute_rows(pair: tuple[Any, Any], expected: Any, label: str) -> Any:
    """Return the partition's rows in an order in which their labels equal `expected`."""
    rows, actual = pair
    if actual.array.equals(expected.array):
        return rows
    codes, _ = concatenate_series([actual, expected], "labels").factorize()
    actual_codes, expected_codes = np.split(codes, [len(actual)])
    actual_order = actual_codes.argsort(kind="stable")
    expected_order = expected_codes.argsort(kind="stable")
    if not np.array_equal(actual_codes[actual_order], expected_codes[expected_order]):
        raise ValueError(
            f"the labels of a partition of {label} changed between two computations; "
            f"call .persist() on the frame that {label} and labels come from"
        )
    return rows.iloc[actual_order[expected_order.argsort()]]
