"""Reads the partitions of a Dask frame, whose lengths and categories Dask does not track."""

from typing import Any

import dask
from dask.delayed import Delayed

from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim.dask._graph import delayed


def is_dask_frame(data: Any) -> bool:
    """Return whether `data` is a Dask frame or series, without importing pandas or PyArrow."""
    return dask.is_dask_collection(data) and hasattr(type(data), "divisions")


def read_partitions(
    partitions: list[Delayed], label: str
) -> tuple[list[Delayed], tuple[int, ...], Dataset]:
    """Return a delayed Dataset for each non-empty partition, their row counts, and the schema.

    This computes `partitions` once, and keeps one row of each.
    """
    summaries = dask.compute(*map(delayed(_summarize_partition), partitions))
    nonempty_indices = [index for index, (row_count, _) in enumerate(summaries) if row_count] or [0]
    chunk_sizes, first_rows = zip(*(summaries[index] for index in nonempty_indices), strict=True)
    dtypes = _unify_categories(first_rows, label)
    schema = _read_partition(first_rows[0], len(first_rows[0]), dtypes, label).take(slice(0))
    delayed_dtypes = delayed(dtypes, traverse=False)
    datasets = [
        delayed(_read_partition)(partitions[index], row_count, delayed_dtypes, label)
        for index, row_count in zip(nonempty_indices, chunk_sizes, strict=True)
    ]
    return datasets, chunk_sizes, schema


def compute_series(series: Any, label: str) -> Any:
    """Compute `series`, with a category order that does not depend on its partitioning."""
    return concatenate_series(dask.compute(*series.to_delayed()), label)


def concatenate_series(partitions: Any, label: str) -> Any:
    """Concatenate pandas series, with the union of their categories."""
    import pandas as pd

    dtypes = _unify_categories(partitions, label)
    return pd.concat([_set_categories(partition, dtypes) for partition in partitions])


def _summarize_partition(partition: Any) -> tuple[int, Any]:
    return len(partition), partition.iloc[:1].copy()


def _read_partition(partition: Any, row_count: int, dtypes: dict[Any, Any], label: str) -> Dataset:
    if len(partition) != row_count:
        raise ValueError(
            f"a partition of {label} had {row_count} rows and now has {len(partition)}; "
            "call .persist() on a frame that changes each time it is computed"
        )
    return read_dataset(_set_categories(partition, dtypes), label)


def _set_categories(partition: Any, dtypes: dict[Any, Any]) -> Any:
    if not dtypes:
        return partition
    return partition.astype(dtypes if partition.ndim == 2 else dtypes[partition.name])


def _unify_categories(partitions: Any, label: str) -> dict[Any, Any]:
    """Return a common dtype, by column name, for each column whose categories differ.

    pandas sorts inferred categories, so their sorted union is what it infers from the whole column.
    """
    import pandas as pd

    by_column: dict[Any, list[Any]] = {}
    for partition in partitions:
        for name, dtype in (
            partition.dtypes.items() if partition.ndim == 2 else [(partition.name, partition.dtype)]
        ):
            if isinstance(dtype, pd.CategoricalDtype):
                by_column.setdefault(name, []).append(dtype)
    common_dtypes = {}
    for name, dtypes in by_column.items():
        if all(dtype == dtypes[0] for dtype in dtypes):
            continue
        category_lists = [dtype.categories for dtype in dtypes if len(dtype.categories)]
        is_ordered = any(dtype.ordered for dtype in dtypes)
        if all(levels.equals(category_lists[0]) for levels in category_lists):
            common_dtypes[name] = pd.CategoricalDtype(category_lists[0], is_ordered)
            continue
        if is_ordered and not all(levels.is_monotonic_increasing for levels in category_lists):
            raise ValueError(
                f"the partitions of {label} order the categories of column {name!r} differently; "
                "give all of them in order, with .astype(CategoricalDtype([...], ordered=True))"
            )
        union = pd.Categorical(category_lists[0].append(category_lists[1:])).categories
        common_dtypes[name] = pd.CategoricalDtype(union, is_ordered)
    return common_dtypes
