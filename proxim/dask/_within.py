"""Radius search as a task graph, with one task per pair of row chunks."""

from typing import Any

from dask.delayed import Delayed

from proxim._data.sparse import CsrRows
from proxim._neighbors.search import Within, find_radius_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer, check_real, reject_foreign_keywords
from proxim.dask._chunks import Chunk, map_chunk_pairs
from proxim.dask._completeness import find_chunk_candidates, find_max_missing_count
from proxim.dask._graph import delayed
from proxim.dask._pairs import read_operands
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure


@reject_foreign_keywords
def within(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    threshold: float,
    workers: Integer = 1,
) -> Delayed:
    """Return `proxim.within` as a Dask delayed value, with indices into all of Y.

    The result must fit in one worker's memory. The other parameters are those of `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> Y = da.from_array(np.array([[1], [2], [3]]), chunks=1)
    >>> result = proxim.dask.within([[0], [9]], Y, threshold=2).compute()
    >>> result.indptr.tolist(), result.indices.tolist(), result.values.tolist()
    ([0, 2, 2], [0, 1], [1.0, 2.0])
    """
    threshold = check_real(threshold, "threshold")
    measure = as_measure(measure)
    x, y, fitted_measure = read_operands(measure, X, Y, workers)
    arguments = (
        fitted_measure,
        threshold,
        find_max_missing_count(y, measure, fitted_measure),
        workers,
    )
    parts = map_chunk_pairs(_find_within_block, x, y, *arguments, column_count=1, dtype=object)
    block_rows = parts.to_delayed(optimize_graph=False).tolist()
    return delayed(_stack_results)([delayed(CsrRows.hstack)(block_row) for block_row in block_rows])


def _find_within_block(
    x: Chunk,
    y: Chunk,
    measure: Measure,
    threshold: float,
    max_missing: int | None,
    workers: Integer,
) -> Any:
    """Return one block's pairs as CsrRows, for concatenation only: values of 0 stay explicit."""
    with Scheduler(workers) as scheduler:
        problem = Problem.from_datasets(measure, x, y)
        candidates = find_chunk_candidates(problem, scheduler, max_missing)
        result = find_radius_neighbors(problem, scheduler, threshold, x is y, candidates)
    return CsrRows(result.indptr, result.indices, result.values, len(y), result.values.dtype)


def _stack_results(block_rows: list[CsrRows]) -> Within:
    result = CsrRows.vstack(block_rows)
    return Within(result.indptr, result.indices, result.values, result.shape)
