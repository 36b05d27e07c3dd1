"""Principal coordinates analysis, or classical multidimensional scaling.

The coordinates are the scaled eigenvectors of Gower's matrix -J S J / 2, where S holds the squared
distances and J subtracts the mean. New rows are projected by Gower's formula for adding a point.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from proxim._core import finalize_aggregates
from proxim._data.columns import Array
from proxim._kernels.interface import Aggregation
from proxim._pairwise.problem import Problem
from proxim._pairwise.sums import multiply_pairwise
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster._prediction import STORED_PREDICTOR, Predictor
from proxim.cluster._validation import reject_negative_distance
from proxim.measures._conversions import apply_conversions, is_precomputed
from proxim.measures._registry import MeasureLike
from proxim.stats._distances import bind_distances, check_distances, compute_distances
from proxim.stats._eigenpairs import find_largest_eigenpairs, get_basis_size

_MAX_MATRIX_BYTES = 1 << 28  # A larger matrix is computed again for each product.
_BLOCK_SIZE = 1 << 17  # distances that are validated and squared while in the cache
_MIN_ROWS_PER_BASIS_VECTOR = 3  # With fewer rows, a full eigendecomposition is faster.
_BYTES_PER_BASIS_VALUE = 32  # the basis, its products, and temporary arrays
_BYTES_PER_DENSE_VALUE = 56  # the matrix, and the workspace of its eigendecomposition
_TYPICAL_PASS_COUNT = 10  # for the progress report
_NOISE_LEVELS = {8: 1e-13, 4: 1e-7}  # of Gower's matrix relative to its trace, by item size
_MIN_DISTANCE, _MAX_DISTANCE = 1e-140, 1e140  # limits of the largest distance


class _SquaredDistances:
    """The validated matrix of squared distances, which is stored only if `is_stored`."""

    def __init__(self, problem: Problem, scheduler: Scheduler, is_stored: bool) -> None:
        self._problem, self._scheduler, self._rows = problem, scheduler, range(len(problem.x))
        self.matrix = self._compute_matrix() if is_stored else None
        if self.matrix is None:
            self._diagonal = problem.compute_paired_values(scheduler, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):
            self.row_means = self.multiply(np.full((1, len(self._rows)), 1 / len(self._rows)))[0]
        if self.matrix is None:
            self._check_extreme_rows()

    def _compute_matrix(self) -> Array:
        matrix = compute_distances(self._problem, self._scheduler, self._rows, self._rows)
        step, maximum = _BLOCK_SIZE // len(matrix) + 1, 0.0
        for start in range(0, len(matrix), step):
            block = matrix[start : start + step]
            maximum = max(maximum, check_distances(self._problem, block, start, 0, "pcoa"))
            with np.errstate(over="ignore"):
                block *= block
        _check_magnitude(maximum)
        return matrix

    def _check_extreme_rows(self) -> None:
        """Validate the distances without storing them. A bad value dominates its row's mean."""
        problem, row = self._problem, int(np.abs(self.row_means).argmax())
        distances = compute_distances(problem, self._scheduler, range(row, row + 1), self._rows)
        _check_magnitude(check_distances(problem, distances, row, 0, "pcoa"))
        if problem.measure.bounds[0] < 0:
            states = problem.compute_aggregate_states(
                self._scheduler, Aggregation.MINIMUM, skip_self=True
            )
            minima = finalize_aggregates(Aggregation.MINIMUM, states)
            reject_negative_distance(problem, minima.min(), "pcoa")

    def multiply(self, vectors: Array) -> Array:
        """Return the product of each row of `vectors` with the matrix."""
        if self.matrix is None:
            products = multiply_pairwise(self._problem, self._scheduler, vectors.T, is_squared=True)
            return products.T - vectors * self._diagonal**2
        self._scheduler.record_progress(self.matrix.size)
        return vectors @ self.matrix


def _check_magnitude(max_distance: float) -> None:
    if max_distance and not _MIN_DISTANCE <= max_distance <= _MAX_DISTANCE:
        raise ValueError(
            f"X has distances up to {max_distance:g}, and float64 cannot hold the sums of their "
            "squares, which the eigenvalues are; rescale X"
        )


def _subtract_row_means(vectors: Array) -> Array:
    return vectors - vectors.mean(axis=1, keepdims=True)


class Axes(NamedTuple):
    """A row with the squared distances s has the coordinates `s @ weights - offsets`."""

    coordinates: Array
    eigenvalues: Array
    proportion_explained: Array
    weights: Array
    offsets: Array


def compute_axes(problem: Problem, scheduler: Scheduler, axis_count: int) -> Axes:
    """Return the first `axis_count` principal axes of a result of `bind_distances`."""
    row_count, basis_size = len(problem.x), get_basis_size(axis_count)
    is_dense = row_count < _MIN_ROWS_PER_BASIS_VECTOR * basis_size
    row_bytes = (
        _BYTES_PER_DENSE_VALUE * row_count if is_dense else _BYTES_PER_BASIS_VALUE * basis_size
    )
    require_memory(row_bytes * row_count, f"finding {axis_count:,} axes", "lower n_components")
    scheduler.set_total(problem.pair_count * (2 if is_dense else _TYPICAL_PASS_COUNT))
    is_stored = is_dense or 8 * problem.pair_count <= _MAX_MATRIX_BYTES
    squares = _SquaredDistances(problem, scheduler, is_stored)
    trace = squares.row_means.sum() / 2 or 1.0
    noise_level = _NOISE_LEVELS[problem.dtype.itemsize]

    def multiply_centered(vectors: Array) -> Array:
        return _subtract_row_means(squares.multiply(_subtract_row_means(vectors))) / (-2 * trace)

    if is_dense and squares.matrix is not None:
        centered = _subtract_row_means(squares.matrix - squares.row_means) / (-2 * trace)
        proportions, vectors = (part.T[::-1][:axis_count] for part in np.linalg.eigh(centered))
        proportions = np.where(np.abs(proportions) > noise_level, proportions, 0)
    else:
        proportions, vectors = find_largest_eigenpairs(
            multiply_centered, row_count, axis_count, noise_level
        )
    eigenvalues, vectors = trace * proportions, _subtract_row_means(vectors)
    signs = np.sign(vectors[np.arange(axis_count), np.abs(vectors).argmax(axis=1)])
    lengths = np.sqrt(np.maximum(eigenvalues, 0))
    factors = np.divide(signs, -2 * lengths, out=np.zeros(axis_count), where=lengths > 0)
    coordinates = np.ascontiguousarray(vectors.T * (signs * lengths) + 0.0)
    weights = vectors.T * factors
    return Axes(coordinates, eigenvalues, proportions, weights, squares.row_means @ weights)


@register_result_format(
    "proxim.stats.Ordination",
    coordinates="coordinates",
    eigenvalues="eigenvalues",
    proportion_explained="proportion_explained",
    weights="_weights",
    offsets="_offsets",
    reference=STORED_PREDICTOR,
)
@dataclass(frozen=True, eq=False)
class Ordination:
    """The result of `pcoa`. It holds the fitted measure and a copy of the rows, for `transform`.

    Attributes
    ----------
    coordinates
        Shape (rows, n_components). The coordinate of largest magnitude on each axis is positive.
    eigenvalues
        The largest eigenvalues, in descending order. An axis whose eigenvalue is not positive has
        no real coordinates, and gets zeros.
    proportion_explained
        Each eigenvalue over the sum of all, including the negative ones.
    """

    coordinates: Array
    eigenvalues: Array
    proportion_explained: Array
    _weights: Array = field(repr=False)
    _offsets: Array = field(repr=False)
    _predictor: Predictor | None = field(repr=False)

    def transform(
        self, X: Any, *, workers: Integer | None = None, progress: Progress = None
    ) -> Array:
        """Return the coordinates of the rows of X, which are NaN if a distance is undefined.

        Under a precomputed measure, a row of X holds its values with all the original rows.
        """
        if self._predictor is None:
            raise ValueError(
                "this Ordination does not hold its measure, as it was pickled with a function "
                "that cannot be; call pcoa again to transform"
            )
        reference = self._predictor.relabel_rows("the data of pcoa")
        with Scheduler(workers, progress) as scheduler:
            if not is_precomputed(reference.measure):
                problem = reference.bind_queries(X)
                return multiply_pairwise(problem, scheduler, self._weights, True) - self._offsets
            values = np.asarray(reference.read_matrix_queries(X), np.float64)
            scheduler.set_total(values.size)
            return apply_conversions(reference.measure, values) ** 2 @ self._weights - self._offsets


@reject_foreign_keywords
def pcoa(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    n_components: Integer = 2,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Ordination:
    """Return the principal coordinates of X, whose Euclidean distances approximate the measure.

    A measure that no Euclidean space can represent, such as Bray-Curtis, also has negative
    eigenvalues. They never displace a positive one, however large their magnitude.

    Parameters
    ----------
    measure
        A symmetric measure, Euclidean by default, or "precomputed". A similarity is subtracted
        from its upper bound. Each row is taken to be at distance 0 from itself.
    n_components
        The number of axes.

    Examples
    --------
    >>> result = px.stats.pcoa([[0, 0], [3, 4], [12, 16]], n_components=1)
    >>> result.coordinates.round(2).tolist(), result.transform([[6, 8]]).round(2).tolist()
    ([[-8.33], [-3.33], [11.67]], [[1.67]])
    """
    axis_count = check_integer(n_components, "n_components", 1)
    with Scheduler(workers, progress) as scheduler:
        problem = bind_distances(X, measure, scheduler, "pcoa")
        if axis_count > len(problem.x):
            raise ValueError(f"n_components is {axis_count}, but X has only {len(problem.x)} rows")
        axes, rows = compute_axes(problem, scheduler, axis_count), np.arange(len(problem.x))
    return Ordination(*axes, Predictor.from_members(problem, rows, rows))
