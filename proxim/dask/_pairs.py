"""`pairwise` and `nearest` as task graphs over pairs of row chunks."""

import functools
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import DTypeLike

from proxim._core import merge_top_k
from proxim._data.columns import Array
from proxim._neighbors.search import Nearest, check_k, find_nearest_neighbors
from proxim._pairwise import matrix as _pairwise
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler, check_workers
from proxim._utils.validation import Integer, check_float_dtype, reject_foreign_keywords
from proxim.dask._chunks import (
    Chunk,
    ChunkedDataset,
    get_result_dtype,
    map_chunk_pairs,
    merge_column_blocks,
)
from proxim.dask._completeness import find_chunk_candidates, find_max_missing_count
from proxim.dask._fitting import align_columns_to_measure, build_fit_graph
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure


def read_operands(
    measure: Measure, X: Any, Y: Any, workers: Integer, names: str = "XY"
) -> tuple[ChunkedDataset, ChunkedDataset, Delayed]:
    """Return the queries, the reference, and `measure` fitted lazily to the reference."""
    check_workers(workers)
    x = align_columns_to_measure(measure, ChunkedDataset.from_data(X, names[0]))
    if Y is None:
        return x, x, build_fit_graph(measure, x)
    y = align_columns_to_measure(measure, ChunkedDataset.from_data(Y, names[1]))
    return (
        x.align_columns(y.schema.names, y.schema.feature_count, y.label),
        y,
        build_fit_graph(measure, y),
    )


@reject_foreign_keywords
def pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    dtype: DTypeLike | None = None,
    workers: Integer = 1,
) -> da.Array:
    """Return `proxim.pairwise` as a Dask array, with one block for each pair of row chunks.

    Parameters
    ----------
    X, Y
        Dask arrays, Dask frames, or anything that `proxim.pairwise` takes. Without Y, X is
        compared with itself. A Dask frame is read once eagerly, for its lengths and categories.
    measure
        Its unset statistics are fitted to all rows of Y, or of X if Y is None.
    dtype
        The dtype of the result: float32 or float64.
    workers
        The maximum number of threads per task. Dask already runs a task per core.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> X = da.from_array(np.array([[0, 0], [3, 4]]), chunks=1)
    >>> proxim.dask.pairwise(X).compute().tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    x, y, fitted_measure = read_operands(as_measure(measure), X, Y, workers)
    result_dtype = get_result_dtype(x, y) if dtype is None else check_float_dtype(dtype, "dtype")
    return map_chunk_pairs(
        _compute_matrix_block,
        x,
        y,
        fitted_measure,
        result_dtype.str,
        workers,
        column_count=y.chunk_sizes,
        dtype=result_dtype,
    )


def _compute_matrix_block(
    x: Chunk, y: Chunk, measure: Measure, dtype: str, workers: Integer
) -> Array:
    return _pairwise.pairwise(x, None if x is y else y, measure, dtype=dtype, workers=workers)


@reject_foreign_keywords
def nearest(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    k: Integer = 1,
    workers: Integer = 1,
) -> Nearest:
    """Return `proxim.nearest` as two Dask arrays: `values`, and `indices` into all of Y.

    Compute both at once, with `dask.compute(*result)`, so that they share one search. The other
    parameters are those of `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> Y = da.from_array(np.array([[5, 5], [0, 2], [1, 0]]), chunks=2)
    >>> proxim.dask.nearest([[0, 0]], Y, k=2).indices.compute().tolist()
    [[2, 1]]
    """
    measure = as_measure(measure)
    x, y, fitted_measure = read_operands(measure, X, Y, workers)
    return build_nearest_graph(
        x, y, fitted_measure, check_k(k, len(y) - (x is y)), measure, workers
    )


def build_nearest_graph(
    x: ChunkedDataset,
    y: ChunkedDataset,
    fitted_measure: Delayed,
    k: int,
    measure: Measure,
    workers: Integer,
) -> Nearest:
    max_missing = find_max_missing_count(y, measure, fitted_measure)
    dtype = _make_neighbor_dtype(get_result_dtype(x, y))
    arguments = fitted_measure, k, len(y), max_missing, workers
    parts = map_chunk_pairs(_find_nearest_block, x, y, *arguments, column_count=k, dtype=dtype)
    neighbors = merge_column_blocks(
        parts, functools.partial(_merge_neighbors, sign=measure._sign, no_index=len(y))
    )
    return Nearest(neighbors["value"], neighbors["index"])


def _make_neighbor_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("value", dtype), ("index", np.int64)])


def _find_nearest_block(
    x: Chunk,
    y: Chunk,
    measure: Measure,
    k: int,
    no_index: int,
    max_missing: int | None,
    workers: Integer,
) -> Array:
    problem = Problem.from_datasets(measure, x, y)
    neighbors = np.empty((len(x), k), _make_neighbor_dtype(problem.dtype))
    neighbors[...] = np.nan, no_index
    if neighbor_count := min(k, len(y) - (x is y)):
        with Scheduler(workers) as scheduler:
            candidates = find_chunk_candidates(problem, scheduler, max_missing)
            values, indices = find_nearest_neighbors(
                problem, scheduler, neighbor_count, x is y, candidates
            )
        neighbors["value"][:, :neighbor_count] = values
        neighbors["index"][:, :neighbor_count] = np.where(
            indices < len(y), indices + y.row_offset, no_index
        )
    return neighbors


def _merge_neighbors(blocks: list[Array], sign: int, no_index: int) -> Array:
    merged, *parts = ((block["value"].copy(), block["index"].copy()) for block in blocks)
    for part in parts:
        merge_top_k(*merged, *part, sign, no_index)
    neighbors = np.empty_like(blocks[0])
    neighbors["value"], neighbors["index"] = merged
    return neighbors
