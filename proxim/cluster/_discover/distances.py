"""Conversion of any symmetric measure to a finite, non-negative distance, and its neighbors."""

from collections.abc import Iterator

import numpy as np

from proxim._data.columns import Array
from proxim._data.storages import ColumnarDataset, DenseDataset
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._chunks import apply_sign
from proxim.cluster._discover.row_selection import group_indices, select_sample
from proxim.cluster._undefined_pairs import make_undefined_pair_error
from proxim.measures._conversions import Converted

_VALUES_PER_CHUNK = 1 << 21
# Beyond both limits, an exact search would compare most pairs, and take most of the time.
_MAX_EXACT_PAIR_COUNT, _MAX_EXACT_FEATURE_COUNT = 20_000**2, 64
_CELLS_PER_ROW = 8
_MAX_DISTANCE = 1e300  # replaces infinity, and can be summed without overflow


def unwrap_similarity(problem: Problem) -> Problem:
    """Return the problem of the distance under a reciprocal or exponential similarity.

    For any other measure, return `problem` itself.
    """
    measure = problem.measure
    if isinstance(measure, Converted) and measure._sign < 0 and measure.how != "complement":
        return Problem.from_query_and_reference(measure.measure, problem.reference, None)
    return problem


def compute_finite_self_values(problem: Problem, scheduler: Scheduler) -> Array:
    """Return each row's signed value with itself. Non-finite values become the minimum."""
    self_values = problem.compute_paired_values(scheduler, np.float64)
    is_finite = np.isfinite(apply_sign(problem, self_values))
    return np.where(
        is_finite, self_values, self_values[is_finite].min() if is_finite.any() else 0.0
    )


class ShiftedDistances:
    """The signed value of a pair, minus the mean of its two rows' signed values with themselves.

    The result is d for a distance d, 1 - s for a similarity s of at most 1, and half the squared
    Euclidean distance for the inner product.
    """

    def __init__(self, problem: Problem, scheduler: Scheduler) -> None:
        self._problem = problem
        self._silent_scheduler = Scheduler(scheduler.workers)
        self._half_self_values = (
            compute_finite_self_values(self._problem, self._silent_scheduler) / 2
        )
        self.row_count = len(problem.x)

    def compute_block(self, rows: Array, columns: Array) -> Array:
        """Return the distances from `rows` to `columns`. Raise ValueError if one is undefined."""
        values = self._problem.select_pairs(rows, columns).compute_matrix(self._silent_scheduler)
        values = apply_sign(self._problem, values.astype(np.float64, copy=False))
        if np.isnan(values.min()):
            is_undefined = np.isnan(values)
            for row, column in np.argwhere(is_undefined & (rows[:, None] != columns))[:1]:
                raise make_undefined_pair_error(self._problem, rows[row], columns[column])
            values[is_undefined] = -np.inf
        if self._half_self_values.any():
            values -= self._half_self_values[rows, None] + self._half_self_values[columns]
        return values.clip(0, _MAX_DISTANCE, out=values)

    def iterate_chunks(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Array]]:
        """Yield (slice of `rows`, distances to `columns`) in chunks of bounded size."""
        chunk_size = max(1, _VALUES_PER_CHUNK // len(columns))
        for start in range(0, len(rows), chunk_size):
            chunk = slice(start, start + chunk_size)
            yield chunk, self.compute_block(rows[chunk], columns)

    def find_neighbors(
        self, rows: Array, columns: Array, neighbor_count: int, scheduler: Scheduler
    ) -> tuple[Array, Array]:
        """Return the nearest other `columns` of each of `rows`, as indices into `columns`.

        The second array holds their distances. Both arguments are ascending, and `columns`
        contains `rows`.
        """
        if np.ptp(self._half_self_values):  # the shift changes the ranking
            return self._scan_neighbors(
                columns.searchsorted(rows), columns, neighbor_count, scheduler
            )
        dataset = self._problem.reference
        if (
            len(rows) * len(columns) > _MAX_EXACT_PAIR_COUNT
            and isinstance(dataset, DenseDataset | ColumnarDataset)
            and dataset.feature_count > _MAX_EXACT_FEATURE_COUNT
        ):
            return self._search_cells(rows, columns, neighbor_count, scheduler)
        return self._search_neighbors(rows, columns, neighbor_count, scheduler)

    def _search_neighbors(
        self, rows: Array, columns: Array, neighbor_count: int, scheduler: Scheduler
    ) -> tuple[Array, Array]:
        """Return the result of `find_neighbors`, from the engine's exact search."""
        skips_self = len(rows) == len(columns) == self.row_count
        problem = self._problem if skips_self else self._problem.select_pairs(rows, columns)
        values, indices = find_nearest_neighbors(
            problem, scheduler, neighbor_count + (not skips_self), skip_self=skips_self
        )
        if not skips_self:
            is_other = columns[indices] != rows[:, None]
            is_other[is_other.all(axis=1), -1] = False
            values, indices = (a[is_other].reshape(len(rows), -1) for a in (values, indices))
        values = apply_sign(problem, values.astype(np.float64, copy=False))
        values -= 2 * self._half_self_values[0]
        return indices, values.clip(0, _MAX_DISTANCE, out=values)

    def _search_cells(
        self, rows: Array, columns: Array, neighbor_count: int, scheduler: Scheduler
    ) -> tuple[Array, Array]:
        """Return an approximate result of `find_neighbors`, from an inverted file.

        A column is in the cells of its few nearest pivots, and a row searches its nearest pivot's.
        """
        pivots = select_sample(len(columns), round(len(columns) ** 0.5))
        pivot_problem = self._problem.select_pairs(columns, columns[pivots])
        cells = find_nearest_neighbors(
            pivot_problem, self._silent_scheduler, _CELLS_PER_ROW
        ).indices
        indices = np.empty((len(rows), neighbor_count), np.int64)
        lengths = np.empty(indices.shape)
        for queries, entries in zip(
            group_indices(cells[columns.searchsorted(rows), 0], len(pivots)),
            group_indices(cells.ravel(), len(pivots)),
            strict=True,
        ):
            if len(queries):
                members = np.union1d(entries // _CELLS_PER_ROW, pivots)  # enough in a small cell
                nearest, lengths[queries] = self._search_neighbors(
                    rows[queries], columns[members], neighbor_count, self._silent_scheduler
                )
                indices[queries] = members[nearest]
                scheduler.record_progress(len(queries) * len(columns))
        return indices, lengths

    def _scan_neighbors(
        self, positions: Array, columns: Array, neighbor_count: int, scheduler: Scheduler
    ) -> tuple[Array, Array]:
        """Return the result of `find_neighbors` for `columns[positions]`, from all the pairs."""
        indices = np.empty((len(positions), neighbor_count), np.int64)
        lengths = np.empty(indices.shape)
        for chunk_slice, chunk in self.iterate_chunks(columns[positions], columns):
            np.put_along_axis(chunk, positions[chunk_slice, None], np.inf, 1)
            max_lengths = np.partition(chunk, neighbor_count - 1)[:, neighbor_count - 1, None]
            rows, candidates = np.nonzero(chunk <= max_lengths)
            order = np.lexsort((chunk[rows, candidates], rows))  # ties go to the lowest index
            offsets = rows.searchsorted(np.arange(len(chunk)))[:, None]
            indices[chunk_slice] = candidates[order[offsets + np.arange(neighbor_count)]]
            lengths[chunk_slice] = np.take_along_axis(chunk, indices[chunk_slice], 1)
            scheduler.record_progress(chunk.size)
        return indices, lengths
