"""`nearest` and `within`: k-nearest-neighbor and radius search, and their results."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from proxim._core import compute_radius_neighbors, compute_top_k
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.row_arguments import read_mask, read_row_numbers
from proxim._neighbors.candidates import (
    apply_mask,
    remove_surplus_copies,
    select_candidates,
    select_entries,
    split_queries,
)
from proxim._neighbors.completeness import find_candidates
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.duplicates import MIN_ROW_COUNT
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import ResultTooLargeError, allocate_prefaulted_array, require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import StoredField, register_result_format
from proxim._utils.system_resources import get_memory_limit
from proxim._utils.validation import (
    Integer,
    check_integer,
    check_real,
    is_sequence,
    reject_foreign_keywords,
)
from proxim.measures._registry import MeasureLike

SearchResult = TypeVar("SearchResult", "Nearest", "Within")

_BYTES_PER_NEIGHBOR = 16  # a float64 value and an int64 index
# A pair is held in a thread's buffer and in the result; a third of memory is left for other uses.
_MEMORY_PER_RADIUS_PAIR = 3 * _BYTES_PER_NEIGHBOR
_THRESHOLD_ADVICE = "tighten the threshold, or use nearest or count_within"


class _SearchInputs(NamedTuple):
    """The frame library and the row labels of a search's inputs, for converting its result."""

    library: str | None = None
    query_labels: Any = None
    reference_labels: Any = None
    reference_row_count: int | None = None

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        keys = "library", "query_labels", "reference_labels", "reference_row_count"
        return cls(*(state[key] for key in keys))

    def to_state(self) -> dict[str, Any]:
        return {
            "library": self.library,
            "query_labels": self.query_labels,
            "reference_labels": self.reference_labels,
            "reference_row_count": self.reference_row_count,
        }

    def make_frame(self, rows: Array, indices: Array, values: Array, **extra_columns: Array) -> Any:
        from proxim._data.result_frames import make_frame_from_columns, take_row_labels

        pairs = {
            "row": take_row_labels(self.query_labels, rows),
            "neighbor": take_row_labels(self.reference_labels, indices),
        }
        return make_frame_from_columns(self.library, pairs | {"value": values} | extra_columns)


_STORED_INPUTS = StoredField("_inputs", _SearchInputs.to_state, _SearchInputs.from_state)


@register_result_format("proxim.Neighbors", values="values", indices="indices")
class Neighbors(NamedTuple):
    """The measure values of the neighbors, and their row indices in the reference."""

    values: Array
    indices: NDArray[np.int64]


@register_result_format("proxim.Nearest", values="values", indices="indices", origin=_STORED_INPUTS)
class Nearest(Neighbors):
    """`values` and `indices`, each of shape (rows, k), best first.

    Where a threshold, a mask or undefined pairs leave fewer than k neighbours, the rest are NaN
    with the index len(Y).
    """

    _inputs = _SearchInputs()

    def to_frame(self) -> Any:
        """Return a frame with one row per neighbour: row, neighbor, value and rank (from 1).

        The frame is of the input's library, or pandas by default. Rows are labeled by
        their pandas index if they have one, and otherwise by position.
        """
        values, indices = map(np.asarray, self)
        filled = rows, ranks = np.nonzero(~np.isnan(values))
        return self._inputs.make_frame(rows, indices[filled], values[filled], rank=ranks + 1)

    def to_scipy(self, columns: Integer | None = None) -> Any:
        """Return a `scipy.sparse.csr_array`, in which pairs at 0 are stored explicitly.

        `columns` is len(Y), required only for a result from `proxim.dask` or constructed by hand.
        """
        if columns is None and (columns := self._inputs.reference_row_count) is None:
            raise ValueError("this result does not know how many rows Y has; give columns=len(Y)")
        values, indices = map(np.asarray, self)
        is_filled = ~np.isnan(values)
        indptr, indices = np.append(0, is_filled.sum(axis=1).cumsum()), indices[is_filled]
        shape = len(values), check_integer(columns, "columns", int(indices.max(initial=-1)) + 1)
        return Within(indptr, indices, values[is_filled], shape).to_scipy()


@register_result_format(
    "proxim.Within",
    indptr="indptr",
    indices="indices",
    values="values",
    shape="shape",
    origin=_STORED_INPUTS,
)
@dataclass(frozen=True, eq=False, init=False)
class Within:
    """Row i's neighbours are `indices[indptr[i]:indptr[i + 1]]`, in ascending order.

    `result[i]` returns them as a named tuple of `values` and `indices`.
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int64]
    values: Array
    shape: tuple[int, int]
    _inputs = _SearchInputs()

    def __init__(
        self, indptr: Array, indices: Array, values: Array, shape: tuple[int, int]
    ) -> None:
        fields = self.__dict__  # The generated frozen __init__ is as slow as a small search.
        fields["indptr"], fields["indices"] = indptr, indices
        fields["values"], fields["shape"] = values, shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row: int) -> Neighbors:
        if not isinstance(row, int | np.integer) or isinstance(row, bool):
            raise TypeError(f"a row is given by its position, not as {row!r}; see to_frame()")
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        start, stop = self.indptr[int(row) % len(self) :][:2]
        return Neighbors(self.values[start:stop], self.indices[start:stop])

    def to_frame(self) -> Any:
        """Return a frame with one row per pair: row, neighbor and value; see `Nearest.to_frame`."""
        rows = np.repeat(np.arange(len(self)), np.diff(self.indptr))
        return self._inputs.make_frame(rows, self.indices, self.values)

    def to_scipy(self) -> Any:
        """Return a `scipy.sparse.csr_array`, in which pairs at 0 are stored explicitly."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.indptr), shape=self.shape)


@reject_foreign_keywords
def nearest(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    k: Integer = 1,
    threshold: Any = None,
    mask: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Nearest:
    """Return the k best rows of Y for each row of X, exactly. Ties are broken by lowest index.

    Best means largest for a similarity. Without Y, each row's own index is excluded. An undefined
    pair is never a neighbour, nor is a nearly empty row (see `min_shared`). The other parameters
    are those of `pairwise`.

    Parameters
    ----------
    threshold, mask
        Return the k best of the rows that `within` would return for these.

    Examples
    --------
    >>> values, indices = px.nearest([[0, 0]], [[5, 5], [0, 2], [1, 0]], k=2)
    >>> values.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[2, 1]])
    """
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, Y, is_search=True)
        return search_nearest(problem, scheduler, Y is None, k, threshold, mask)


@reject_foreign_keywords
def within(
    X: Any,
    Y: Any = None,
    measure: MeasureLike = "euclidean",
    *,
    threshold: Any,
    mask: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Within:
    """Return, for each row of X, the rows of Y with distance <= or similarity >= `threshold`.

    Without Y, each row's own index is excluded. A result that exceeds the memory limit raises
    MemoryError. The other parameters are those of `pairwise`.

    Parameters
    ----------
    threshold
        One number, or one per row of X. It is rounded to the result's dtype.
    mask
        One boolean per row of Y. Only the rows where it is true can be neighbours. Unfitted
        statistics still come from all rows.

    Examples
    --------
    >>> result = px.within([[0], [9]], [[1], [2], [3]], threshold=2)
    >>> result.indptr.tolist(), result.indices.tolist(), result.values.tolist()
    ([0, 2, 2], [0, 1], [1.0, 2.0])
    """
    with Scheduler(workers, progress) as scheduler:
        problem = Problem.from_query_and_reference(measure, X, Y, is_search=True)
        return search_within(problem, scheduler, Y is None, threshold, mask)


def search_nearest(
    problem: Problem, scheduler: Scheduler, skip_self: bool, k: Integer, threshold: Any, mask: Any
) -> Nearest:
    """Return the result of `nearest` for the caller's `k`, `threshold` and `mask`."""
    threshold = None if threshold is None else read_threshold(problem, threshold)
    mask, candidates = read_mask(mask, problem.reference), find_candidates(problem, scheduler)
    return find_nearest_neighbors(problem, scheduler, k, skip_self, candidates, threshold, mask)


def search_within(
    problem: Problem, scheduler: Scheduler, skip_self: bool, threshold: Any, mask: Any
) -> Within:
    """Return the result of `within` for the caller's `threshold` and `mask`."""
    mask, candidates = read_mask(mask, problem.reference), find_candidates(problem, scheduler)
    return find_radius_neighbors(problem, scheduler, threshold, skip_self, candidates, mask)


def check_k(k: Any, candidate_count: int) -> int:
    if (neighbor_count := check_integer(k, "k", 1)) > candidate_count:
        raise ValueError(
            f"k={k} is more than the {max(candidate_count, 0)} candidates for each row"
        )
    return neighbor_count


def _attach_inputs(result: SearchResult, problem: Problem) -> SearchResult:
    return attach_labels(result, problem.queries, problem.reference, len(problem.y))


def attach_labels(
    result: SearchResult, queries: Dataset, reference: Dataset, reference_row_count: int
) -> SearchResult:
    """Return `result` with the frame library and the row labels of `queries` and `reference`."""
    library = queries.library or reference.library
    inputs = _SearchInputs(library, queries.index, reference.index, reference_row_count)
    vars(result)["_inputs"] = inputs
    return result


def find_nearest_neighbors(
    problem: Problem,
    scheduler: Scheduler,
    k: Integer,
    skip_self: bool = False,
    candidates: Array | None = None,
    threshold: float | Array | None = None,
    mask: Array | None = None,
) -> Nearest:
    """Return the `k` best rows of `problem.y` for each row of `problem.x`.

    `candidates` holds the ascending indices of the rows of y to search, or is None for all. With
    `skip_self`, a row's own index is excluded. `threshold` and `mask` have been validated.
    """
    k = check_k(k, len(problem.y) - skip_self)
    check_custom_measure(problem)
    shape, error_text = (len(problem.x), k), ("the result of nearest", "lower k")
    require_memory(shape[0] * k * _BYTES_PER_NEIGHBOR, *error_text)
    values = allocate_prefaulted_array(shape, problem.dtype, *error_text)
    indices = allocate_prefaulted_array(shape, np.int64, *error_text)
    candidates, mask = apply_mask(problem, scheduler, candidates, mask)
    if len(problem.y) >= MIN_ROW_COUNT:
        candidates = remove_surplus_copies(problem, scheduler, candidates, k + skip_self, mask)
    if candidates is None:
        scheduler.set_total(problem.pair_count)
        problem.run_reduction(compute_top_k, scheduler, values, indices, skip_self, threshold, mask)
    else:
        out = Neighbors(values, indices)
        _search_candidates(problem, scheduler, candidates, skip_self, threshold, mask, out)
    return _attach_inputs(Nearest(values, indices), problem)


def _search_candidates(
    problem: Problem,
    scheduler: Scheduler,
    candidates: Array,
    skip_self: bool,
    threshold: float | Array | None,
    mask: Array | None,
    out: Neighbors,
) -> None:
    """Write the nearest neighbors among `candidates` to `out`."""
    out.values[...], out.indices[...] = np.nan, len(problem.y)
    scheduler.set_total(len(problem.x) * len(candidates))
    original_indices = np.append(candidates, len(problem.y))
    for rows, subset, excludes_self in split_queries(problem, scheduler, candidates, skip_self):
        if (k := min(out.values.shape[1], len(candidates) - excludes_self)) <= 0:
            subset.check_values(scheduler)
            continue
        values = np.empty((len(subset.x), k), problem.dtype)
        indices = np.empty(values.shape, np.int64)
        limits = select_entries(threshold, rows), select_entries(mask, candidates)
        subset.run_reduction(compute_top_k, scheduler, values, indices, excludes_self, *limits)
        out.values[rows, :k], out.indices[rows, :k] = values, original_indices[indices]


def round_threshold(problem: Problem, threshold: Any) -> float:
    return problem.round_to_dtype(check_real(threshold, "threshold"))


def read_threshold(problem: Problem, threshold: Any) -> float | Array:
    """Return `threshold`, which is one number or one per query, rounded to the result's dtype."""
    if type(threshold) is float or not is_sequence(threshold):
        return round_threshold(problem, threshold)
    thresholds = read_row_numbers(threshold, "threshold", problem.queries)
    return np.asarray(problem.round_to_dtype(thresholds), np.float64)


def _allocate_radius_array(length: int, dtype: type) -> Array:
    return allocate_prefaulted_array((length,), dtype, "the result of within", _THRESHOLD_ADVICE)


def get_max_radius_pairs() -> float:
    """Return the maximum number of pairs that a radius search may return."""
    return get_memory_limit() / _MEMORY_PER_RADIUS_PAIR


def find_radius_neighbors(
    problem: Problem,
    scheduler: Scheduler,
    threshold: Any,
    skip_self: bool = False,
    candidates: Array | None = None,
    mask: Array | None = None,
) -> Within:
    """Return the pairs within `threshold`. See `find_nearest_neighbors` for other parameters."""
    threshold = read_threshold(problem, threshold)
    candidates, mask = apply_mask(problem, scheduler, candidates, mask)
    if candidates is not None:
        subset = select_candidates(problem, scheduler, candidates)
        selected = _collect_pairs(
            subset, scheduler, threshold, False, select_entries(mask, candidates)
        )
        indptr, indices, values = selected.indptr, candidates[selected.indices], selected.values
        if skip_self:
            is_other = indices != np.repeat(np.arange(len(selected)), np.diff(indptr))
            indptr = np.append(0, is_other.cumsum())[indptr]
            indices, values = indices[is_other], values[is_other]
        shape = len(problem.x), len(problem.y)
        return _attach_inputs(Within(indptr, indices, values, shape), problem)
    return _attach_inputs(_collect_pairs(problem, scheduler, threshold, skip_self, mask), problem)


def _collect_pairs(
    problem: Problem,
    scheduler: Scheduler,
    threshold: float | Array,
    skip_self: bool,
    mask: Array | None,
) -> Within:
    check_custom_measure(problem)
    scheduler.set_total(problem.pair_count)
    max_pair_count = get_max_radius_pairs()
    try:
        result = problem.run_reduction(
            compute_radius_neighbors,
            scheduler,
            threshold,
            skip_self,
            max_pair_count,
            _allocate_radius_array,
            mask,
        )
    except MemoryError:
        where = f"threshold={threshold}" if isinstance(threshold, float) else "these thresholds"
        raise ResultTooLargeError(
            f"the result of within at {where} is too large for memory; {_THRESHOLD_ADVICE}"
        ) from None
    return Within(*result, (len(problem.x), len(problem.y)))
