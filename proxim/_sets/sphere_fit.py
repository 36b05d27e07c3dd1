"""The least-squares sphere of points that have the mean 0 and coordinates of at most 1.

The better of two algebraic fits initializes Newton's method on the variance of the radii. A distant
center moves in direction and curvature instead of along straight lines, because the cost has a
narrow valley that curves around the points.

`weights` is None, or has one positive number per point, with the mean 1.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim._data.row_blocks import RowBlocks, reduce_by_qr, weight_rows

_MAX_ITERATION_COUNT = 200
_MIN_STEP_SIZE = 1e-9  # Below this, the cost no longer changes in float64.
_COST_TOLERANCE = 1e-14  # relative
_MIN_CURVATURE = 1e-6  # of the cost in any direction, relative to that of the Gauss-Newton model
_MIN_DISTANT_RADIUS = 0.9  # A center is distant beyond this fraction of the mean radius.
_MAX_INITIAL_DISTANCE = 1e6  # Beyond this, rounding hides the deviations of the radii.
_EPSILON = float(np.finfo(float).eps)


def _sum_squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _multiply_rows(values: Array, weights: Array | None) -> Array:
    return values if weights is None else (values.T * weights).T


def fit_algebraic_spheres(points: RowBlocks, weights: Array | None) -> tuple[list[Array], Array]:
    """Return candidate centers, and the singular values of the regression of the squared radii.

    That regression is biased toward small spheres. Taubin's fit is not, and suits flat point sets.
    """
    squares = np.concatenate([_sum_squares(block) for block in points])
    mean_square = _multiply_rows(squares, weights).mean()
    rows = reduce_by_qr(
        weight_rows(np.column_stack([2 * block, _sum_squares(block) - mean_square]), block_weights)
        for block, block_weights in points.iterate_with_weights(weights)
    )
    center, _, _, singular_values = np.linalg.lstsq(rows[:, :-1], rows[:, -1])
    rms_radius = np.sqrt(mean_square)
    factor = np.asarray(np.linalg.qr(rows, mode="r"))
    normal = np.linalg.svd(factor * np.append(np.full(len(center), rms_radius), 1))[2][-1]
    if abs(normal[-1]) * _MAX_INITIAL_DISTANCE <= 1:
        return [center], singular_values
    return [center, -rms_radius * normal[:-1] / normal[-1]], singular_values


class _Radii(NamedTuple):
    """The distances of points from a trial center, their mean and their squared deviations."""

    center: Array
    points: RowBlocks
    weights: Array | None
    lengths: list[Array]  # one array per block of `points`
    mean: float
    cost: float

    @classmethod
    def from_center(cls, center: Array, points: RowBlocks, weights: Array | None) -> Self:
        lengths = [np.sqrt(_sum_squares(center - block)) for block in points]
        all_lengths = np.concatenate(lengths)
        mean = float(_multiply_rows(all_lengths, weights).mean())
        deviations = mean - all_lengths
        cost = _multiply_rows(deviations, weights).dot(deviations)
        return cls(center, points, weights, lengths, mean, cost)

    @property
    def is_distant(self) -> bool:
        return bool(np.linalg.norm(self.center) > _MIN_DISTANT_RADIUS * self.mean)

    def _iterate_gradients(self) -> Iterator[tuple[Array, Array, Array | None]]:
        """Yield each block's gradients of the radii by the center, its radii and its weights."""
        blocks = self.points.iterate_with_weights(self.weights)
        for (block, weights), lengths in zip(blocks, self.lengths, strict=True):
            # The gradient at the center is undefined. Any nonzero vector avoids a zero step.
            offsets, divisors = self.center - block, lengths[:, None]
            yield (
                np.divide(offsets, divisors, out=np.ones_like(offsets), where=divisors > 0),
                lengths,
                weights,
            )

    def _compute_path_term(self, gradient: Array) -> Array:
        """Return what the curved path of `move_center` adds to the Hessian."""
        distance = np.linalg.norm(self.center)
        axis = self.center / distance
        along_axis, mixed = gradient.dot(axis), np.outer(gradient, axis)
        symmetric = np.outer(axis, axis) - np.eye(len(axis))
        return np.asarray((along_axis * symmetric + mixed + mixed.T) / distance)

    def compute_step(self) -> tuple[Array, float]:
        """Return the Newton step, and the decrease in cost that it predicts.

        The system is preconditioned by the QR factor of the Jacobian, so that its condition number
        is not squared. Negative eigenvalues change sign, so that the step descends.
        """
        identity = np.eye(len(self.center))
        mean_gradient, residual_term = np.zeros(len(identity)), np.zeros_like(identity)
        for gradients, lengths, weights in self._iterate_gradients():
            factors = np.divide(lengths - self.mean, lengths, out=0 * lengths, where=lengths > 0)
            factors = _multiply_rows(factors, weights)
            mean_gradient += _multiply_rows(gradients, weights).sum(axis=0) / len(self.points)
            residual_term += factors.sum() * identity - (gradients.T * factors) @ gradients
        rows = reduce_by_qr(
            weight_rows(np.column_stack([gradients - mean_gradient, self.mean - lengths]), weights)
            for gradients, lengths, weights in self._iterate_gradients()
        )
        factor = np.asarray(np.linalg.qr(rows, mode="r"))[: len(identity)]
        residuals, inverse = factor[:, -1], np.linalg.pinv(factor[:, :-1])
        if self.is_distant:
            residual_term += self._compute_path_term(-residuals @ factor[:, :-1])
        curvatures, axes = np.linalg.eigh(identity + inverse.T @ residual_term @ inverse)
        step = axes @ (residuals @ axes / np.maximum(np.abs(curvatures), _MIN_CURVATURE))
        return inverse @ step, float(step.dot(residuals))

    @np.errstate(all="ignore")  # A step to the curvature 0 has no finite cost, and is halved.
    def move_center(self, step: Array) -> Self:
        """Return the radii after `step`, which is tangent to the path of the center."""
        center = self.center + step
        if self.is_distant:
            squared_distance = self.center.dot(self.center)
            radial_fraction = step.dot(self.center) / squared_distance
            center -= radial_fraction * self.center
            center *= np.sqrt(squared_distance / center.dot(center)) / (1 - radial_fraction)
        return self.from_center(center, self.points, self.weights)


def refine_sphere(
    points: RowBlocks, weights: Array | None, initial_centers: list[Array]
) -> tuple[Array, float]:
    """Return the center that minimizes the variance of the radii, and the mean radius."""
    radii = min(
        (_Radii.from_center(center, points, weights) for center in initial_centers),
        key=lambda candidate: candidate.cost,
    )
    for _ in range(_MAX_ITERATION_COUNT):
        step, decrease = radii.compute_step()
        rounding_error = 2 * _EPSILON * radii.mean * np.sqrt(radii.cost)  # of the cost
        if decrease <= max(_COST_TOLERANCE * radii.cost, rounding_error):
            radii = radii.move_center(step)
            break
        while not (trial := radii.move_center(step)).cost < radii.cost:
            if np.abs(step).max() < _MIN_STEP_SIZE:
                return radii.center, radii.mean
            step = step / 2
        radii = trial
    return radii.center, radii.mean
