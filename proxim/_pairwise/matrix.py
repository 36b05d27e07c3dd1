"""`pairwise` and `paired`: the measure for all pairs of rows, and for corresponding rows."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike

from proxim._core import compute_matrix
from proxim._data.columns import Array
from proxim._engine.types import PairLayout
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import allocate_array
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_bool, check_float_dtype, reject_foreign_keywords
from proxim.measures._registry import MeasureLike

_MAX_OVERLAP_WORK = 100_000  # candidate solutions that np.may_share_memory considers
_MEMORY_ADVICE = "use nearest or within, or pass a memory map as out="


@overload
def pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    condensed: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    as_frame: Literal[False] = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array: ...
@overload
def pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    condensed: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    as_frame: bool,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any: ...
@reject_foreign_keywords
def pairwise(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    condensed: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    as_frame: bool = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Any:
    """Return the matrix of the measure between every row of X and every row of Y.

    Parameters
    ----------
    X, Y
        Rows: arrays, lists, frames, Bits or SciPy's sparse arrays.
        Without Y, X is compared with itself.
    measure
        A Measure, a name from `list_measures`, or a callable. Any unfitted statistics
        are fitted to Y, or to X if Y is None.
    condensed
        Return only the pairs i < j, in the order of SciPy's `pdist`. Needs a symmetric measure.
    dtype
        float32 or float64: how results are stored, not how they are computed. By default
        float32 if both inputs are float32 or float16.
    out
        An array of the result's shape to write into, such as a memory map.
    as_frame
        Return a frame of the input's library, or of pandas by default. Its rows and
        columns are labelled by the pandas indexes of X and Y, or by position.
    workers
        The maximum number of threads. By default, the number of cores available to this process.
    progress
        True for a new tqdm bar, an existing progress bar, or a callable `(done, total)`.

    Examples
    --------
    >>> px.pairwise([[0, 0], [3, 4], [6, 8]], condensed=True).tolist()
    [5.0, 10.0, 5.0]
    """
    condensed, as_frame = check_bool(condensed, "condensed"), check_bool(as_frame, "as_frame")
    if as_frame and (condensed or out is not None):
        raise ValueError("as_frame=True cannot be combined with condensed=True or out=")
    if condensed and Y is not None:
        raise ValueError("condensed=True compares X with itself, so Y must be None")
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, Y)
        row_count, column_count = len(problem.x), len(problem.y)
        if condensed:
            problem.require_symmetry("condensed=True")
        shape = (row_count * (row_count - 1) // 2,) if condensed else (row_count, column_count)
        result = _prepare_output(problem, scheduler, shape, dtype, out)
        scheduler.set_total(result.size)
        if condensed:
            problem.run_reduction(
                compute_matrix, scheduler, result[None], PairLayout.UPPER_TRIANGLE
            )
        else:
            problem.run_reduction(compute_matrix, scheduler, result)
    if not as_frame:
        return result
    from proxim._data.result_frames import make_frame_from_matrix

    return make_frame_from_matrix(
        problem.library, result, problem.queries.index, problem.reference.index
    )


@reject_foreign_keywords
def paired(
    X: Any,
    Y: Any,
    measure: MeasureLike = "euclidean",
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return the measure between row i of X and row i of Y, for each i.

    The other parameters are those of `pairwise`. A measure that needs statistics must be fitted.

    Examples
    --------
    >>> px.paired([[0, 0], [1, 1]], [[3, 4], [1, 2]], "manhattan").tolist()
    [7.0, 1.0]
    """
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_two_sets(measure, X, Y)
        if len(problem.x) != len(problem.y):
            raise ValueError(
                f"X has {len(problem.x)} rows and Y {len(problem.y)}, so they cannot be paired"
            )
        result = _prepare_output(problem, scheduler, (len(problem.x),), dtype, out)
        scheduler.set_total(len(result))
        problem.run_reduction(compute_matrix, scheduler, result[None], PairLayout.PAIRED)
    return result


def _prepare_output(
    problem: Problem,
    scheduler: Scheduler,
    shape: tuple[int, ...],
    dtype: DTypeLike | None,
    out: Any,
) -> Array:
    """Return `out` after validating it and the input, or a new array if `out` is None."""
    if out is None:
        dtype = problem.dtype if dtype is None else check_float_dtype(dtype, "dtype")
        return allocate_array(shape, dtype, "the matrix", _MEMORY_ADVICE)
    if not isinstance(out, np.ndarray) or np.ma.isMaskedArray(out):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    out_dtype = check_float_dtype(out.dtype, "the dtype of out")
    if dtype is not None and out_dtype != check_float_dtype(dtype, "dtype"):
        raise ValueError(f"out has the dtype {out.dtype}, but dtype is {np.dtype(dtype)}")
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
    if not out.flags.writeable or not out.flags.aligned:
        raise ValueError("out must be writeable and aligned")
    # Strides are constant, so if any two entries alias, an entry of the first row has an alias.
    if out.size > 1 and any(_may_overlap(a[:1], a[1:]) for a in (out, out[:1].T)):
        raise ValueError("out overlaps itself")
    for dataset in (problem.queries, problem.reference):
        if any(_may_overlap(out, array) for array in dataset.get_borrowed_arrays()):
            raise ValueError(f"out overlaps {dataset.label}, which would change as it is read")
    problem.check_values(scheduler)  # Invalid input must leave `out` unchanged.
    return out


def _may_overlap(a: Array, b: Array) -> bool:
    return bool(np.may_share_memory(a, b, max_work=_MAX_OVERLAP_WORK))  # type: ignore[arg-type]
