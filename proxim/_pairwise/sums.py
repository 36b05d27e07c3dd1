"""`sum_pairwise`: the product of the pairwise matrix with weights, without the matrix."""

from typing import Any

import numpy as np

from proxim._core import compute_weighted_sums
from proxim._data.columns import Array
from proxim._data.row_arguments import read_weight_columns
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.measures._registry import MeasureLike

_MAX_BATCH_COLUMNS = 96  # The weights for a chunk of reference rows stay in the L2 cache.
_BYTES_PER_SUM = 16  # The sums are computed transposed, and then copied.


@reject_foreign_keywords
def sum_pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return `pairwise(X, Y, measure) @ sample_weight` in float64, without storing the matrix.

    With a conversion such as `to_similarity("exponential")`, these are kernel sums. As in the
    matrix product, a row's pair with itself is included, and an undefined pair makes its sums NaN.
    The other parameters are those of `pairwise`.

    Parameters
    ----------
    sample_weight
        Finite numbers of any sign, with one row per row of Y, and optionally several columns. By
        default, every row has the weight 1.

    Returns
    -------
    An array of shape (rows,), or (rows, columns) for two-dimensional weights.

    Examples
    --------
    >>> px.sum_pairwise([[0], [10]], [[1], [3]], sample_weight=[2, -1]).tolist()
    [-1.0, 11.0]
    """
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, Y)
        if sample_weight is None:
            return multiply_pairwise(problem, scheduler, np.ones(len(problem.y)))
        weights = read_weight_columns(sample_weight, problem.reference)
        return multiply_pairwise(problem, scheduler, weights)


def multiply_pairwise(
    problem: Problem, scheduler: Scheduler, weights: Array, is_squared: bool = False
) -> Array:
    """Return the matrix of `problem`, or its squares, times `weights` of one or two dimensions."""
    vectors = np.ascontiguousarray(np.atleast_2d(weights.T), np.float64)
    require_memory(
        _BYTES_PER_SUM * len(vectors) * len(problem.x), "the result", "use fewer columns"
    )
    sums = np.zeros((len(vectors), len(problem.x)))
    # Each batch computes all pairs again, so it must cost more than they do.
    is_cheap = not problem.x.is_per_pair and problem.x.feature_count <= _MAX_BATCH_COLUMNS // 4
    batch_size = _MAX_BATCH_COLUMNS if is_cheap else len(vectors)
    starts = range(0, len(vectors), batch_size)
    scheduler.set_total(problem.pair_count * len(starts))
    for start in starts:
        batch = slice(start, start + batch_size)
        problem.run_reduction(
            compute_weighted_sums, scheduler, vectors[batch], sums[batch], is_squared
        )
    return sums[0] if weights.ndim == 1 else np.ascontiguousarray(sums.T)
