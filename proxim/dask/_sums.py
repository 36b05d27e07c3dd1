"""`sum_pairwise` and `count_within` as task graphs, which add the results of pairs of chunks."""

import functools
from typing import Any

import dask.array as da
import numpy as np

from proxim._data.columns import Array
from proxim._data.row_arguments import (
    read_mask,
    read_row_numbers,
    read_sample_weight,
    read_weight_columns,
)
from proxim._neighbors.counts import count_neighbors
from proxim._neighbors.search import read_threshold
from proxim._pairwise.problem import Problem
from proxim._pairwise.sums import multiply_pairwise
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer, check_real, is_sequence, reject_foreign_keywords
from proxim.dask._chunks import Chunk, ChunkedDataset, map_chunk_pairs, merge_column_blocks
from proxim.dask._completeness import find_chunk_candidates, find_max_missing_count
from proxim.dask._pairs import read_operands
from proxim.dask._row_arguments import align_row_arguments, read_row_argument
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure


@reject_foreign_keywords
def sum_pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    sample_weight: Any = None,
    workers: Integer = 1,
) -> da.Array:
    """Return `proxim.sum_pairwise` as a Dask array.

    `sample_weight` is computed eagerly. The other parameters are those of `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> Y = da.from_array(np.array([[1], [3]]), chunks=1)
    >>> proxim.dask.sum_pairwise([[0], [10]], Y, sample_weight=[2, -1]).compute().tolist()
    [-1.0, 11.0]
    """
    if Y is None:
        X, sample_weight = align_row_arguments(X, "X", sample_weight)
    else:
        Y, sample_weight = align_row_arguments(Y, "Y", sample_weight)
    x, y, fitted_measure = read_operands(as_measure(measure), X, Y, workers)
    weights = read_row_argument(read_weight_columns, sample_weight, y)
    weights = np.ones(len(y)) if weights is None else weights
    columns = weights[:, None] if weights.ndim == 1 else weights
    parts = map_chunk_pairs(
        _sum_block, x, y, fitted_measure, workers, column_count=columns.shape[1], dtype=np.float64,
        chunked_arguments=(da.from_array(columns, (y.chunk_sizes, -1)), "jc"),
    )  # fmt: skip
    sums = merge_column_blocks(parts, _add_blocks)
    return sums[:, 0] if weights.ndim == 1 else sums


def _sum_block(x: Chunk, y: Chunk, weights: Array, measure: Measure, workers: Integer) -> Array:
    return multiply_pairwise(Problem.from_datasets(measure, x, y), Scheduler(workers), weights)


@np.errstate(over="ignore", invalid="ignore")
def _add_blocks(blocks: list[Array]) -> Array:
    return functools.reduce(np.add, blocks)


@reject_foreign_keywords
def count_within(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    threshold: Any,
    sample_weight: Any = None,
    mask: Any = None,
    workers: Integer = 1,
) -> da.Array:
    """Return `proxim.count_within` as a Dask array.

    `threshold`, `sample_weight` and `mask` are computed eagerly. The other parameters are those of
    `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> X = da.from_array(np.array([[0], [1], [2], [9]]), chunks=2)
    >>> proxim.dask.count_within(X, threshold=1).compute().tolist()
    [1, 2, 1, 0]
    """
    if Y is None:
        X, threshold, sample_weight, mask = align_row_arguments(
            X, "X", threshold, sample_weight, mask
        )
    else:
        X, threshold = align_row_arguments(X, "X", threshold)
        Y, sample_weight, mask = align_row_arguments(Y, "Y", sample_weight, mask)
    measure = as_measure(measure)
    x, y, fitted_measure = read_operands(measure, X, Y, workers)
    if is_sequence(threshold):
        threshold = read_row_argument(
            lambda values, rows: read_row_numbers(values, "threshold", rows), threshold, x
        )
    else:
        threshold = check_real(threshold, "threshold")
    read_weights = functools.partial(read_sample_weight, allows_zero_total=True)
    weights = read_row_argument(read_weights, sample_weight, y)
    row_arguments = (
        *_split_argument(threshold, x, "i"),
        *_split_argument(weights, y, "j"),
        *_split_argument(read_row_argument(read_mask, mask, y), y, "j"),
    )
    max_missing = find_max_missing_count(y, measure, fitted_measure)
    parts = map_chunk_pairs(
        _count_block, x, y, fitted_measure, max_missing, workers, column_count=1,
        dtype=np.int64 if weights is None else np.float64, chunked_arguments=row_arguments,
    )  # fmt: skip
    return merge_column_blocks(parts, _add_blocks)[:, 0]


def _split_argument(value: Any, rows: ChunkedDataset, axis: str) -> tuple[Any, str | None]:
    """Return an argument of `blockwise`: an array in the chunks of `rows`, or a constant."""
    return (rows.split_row_values(value), axis) if isinstance(value, np.ndarray) else (value, None)


def _count_block(
    x: Chunk,
    y: Chunk,
    threshold: float | Array,
    weights: Array | None,
    mask: Array | None,
    measure: Measure,
    max_missing: int | None,
    workers: Integer,
) -> Array:
    problem, scheduler = Problem.from_datasets(measure, x, y), Scheduler(workers)
    candidates = find_chunk_candidates(problem, scheduler, max_missing)
    threshold = read_threshold(problem, threshold)
    return count_neighbors(problem, scheduler, threshold, x is y, candidates, weights, mask)[
        :, None
    ]
