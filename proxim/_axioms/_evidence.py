"""A matrix of proximities with a rounding error interval for each value."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from proxim._data.columns import Array
from proxim.measures._base import Kind, Measure
from proxim.measures._conversions import Converted
from proxim.measures._custom import Custom
from proxim.measures._products import InnerProduct
from proxim.measures._relative import JensenShannon
from proxim.measures._scaled import Mahalanobis

Witness = tuple[int, ...]

EPSILON = float(np.finfo(float).eps)
# The default rtol by itemsize. For float64, the geometric mean of the guaranteed 1e-12 and 1e-6.
RELATIVE_TOLERANCES = {2: 2e-3, 4: 1e-5, 8: 1e-9}
_GUARANTEED_ERROR = 1e-12
_SELF_NOISE = 5e-7  # relative to the median value; arccos amplifies rounding to sqrt(epsilon)


@dataclass(frozen=True, eq=False)
class Evidence:
    """`values` is square and float64. `source` holds the values before the last conversion."""

    values: Array
    kind: Kind
    rtol: float
    atol: float | None = None
    measure: Measure | None = None
    source: "Evidence | None" = None
    epsilon: float = EPSILON  # the machine epsilon of the input dtype
    is_generated: bool = False  # whether the checker generated the rows

    @property
    def sign(self) -> int:
        """1 for a dissimilarity and -1 for a similarity, so that smaller sign * value is closer."""
        return 1 if self.kind == "dissimilarity" else -1

    @property
    def unconverted(self) -> "Evidence":
        return self if self.source is None else self.source.unconverted

    @functools.cached_property
    def extremes(self) -> tuple[float, float]:
        """The minimum and the maximum value. Both are NaN if any pair is undefined."""
        return float(self.values.min()), float(self.values.max())

    @functools.cached_property
    def undefined_pairs(self) -> int:
        return int(np.isnan(self.values).sum()) if math.isnan(self.extremes[0]) else 0

    @functools.cached_property
    def is_exactly_symmetric(self) -> bool:
        """Whether the matrix equals its transpose and has no NaN."""
        values = self.values
        return not any(
            np.count_nonzero(values[row:, row : row + 64] != values[row : row + 64, row:].T)
            for row in range(0, len(values), 64)
        )

    @functools.cached_property
    def self_value(self) -> float:
        """The diagonal's minimum (d0) or maximum (s0). NaN if the whole diagonal is NaN."""
        return self.sign * float(np.fmin.reduce(self.sign * self.values.diagonal()))

    @functools.cached_property
    def interval(self) -> tuple[Array, Array]:
        """The lower and the upper bound of each exact value."""
        if self.source is None or not isinstance(self.measure, Converted):
            error = self._compute_error(self.rtol, self.absolute_error)
            if isinstance(self.measure, JensenShannon) and self.atol is None:
                error += np.sqrt(self.values**2 + _GUARANTEED_ERROR) - self.values
            with np.errstate(over="ignore"):
                return self.values - error, self.values + error
        endpoints = [self.measure._convert_values(endpoint) for endpoint in self.source.interval]
        if self.measure.how == "reciprocal" and self.measure._is_monotonic:
            endpoints[0][endpoints[0] < endpoints[1]] = np.inf  # the interval contains the pole
        error = self._compute_error(4 * EPSILON, self.absolute_error)
        with np.errstate(over="ignore"):
            return np.minimum(*endpoints) - error, np.maximum(*endpoints) + error

    def reject_similarity(self, subject: str, remedy: str) -> None:
        """Raise ValueError if `values`, of undeclared kind, are largest on the diagonal."""
        self_values = self.values.diagonal()
        if (
            not (self_values > 0).any()
            or not (self.values < np.minimum.outer(self_values, self_values)).any()
        ):
            return
        low, high = self.interval
        min_self_values = np.minimum.outer(low.diagonal(), low.diagonal())
        max_self_values = np.maximum.outer(high.diagonal(), high.diagonal())
        if (high < min_self_values).any() and not (low > max_self_values).any():
            raise ValueError(
                f"{subject} looks like a similarity, since rows score highest with themselves; "
                f"{remedy}, or pass kind='dissimilarity' to check it as one"
            )

    def get_signed_interval(self) -> tuple[Array, Array]:
        """Return the lower and the upper bound of sign * value."""
        low, high = self.interval
        return (low, high) if self.sign > 0 else (-high, -low)

    def _compute_error(self, relative: float, absolute: float) -> Array:
        return np.where(np.isinf(self.values), 0, np.abs(self.values)) * relative + absolute

    @functools.cached_property
    def absolute_error(self) -> float:
        """The component of the error bound that is independent of the value."""
        measure = self.measure
        if isinstance(measure, Converted):
            a, _, c = measure.constants
            return 4 * EPSILON * abs(a if measure.how == "complement" else c) + 1e-307
        if self.atol is not None:
            return self.atol
        if measure is None or isinstance(measure, Custom):
            return self._estimate_noise()
        if math.isfinite(measure.bounds[1]):
            return _GUARANTEED_ERROR
        is_singular = isinstance(measure, Mahalanobis) and measure._is_singular
        if is_singular or isinstance(measure, InnerProduct):  # subject to cancellation
            return _GUARANTEED_ERROR * float(self._get_magnitudes().max(initial=0))
        return 1e-322

    def _get_magnitudes(self) -> Array:
        return np.abs(self.values[np.isfinite(self.values)])

    def _estimate_noise(self) -> float:
        """Estimate the absolute error from the values' spacing and from the diagonal."""
        magnitudes, diagonal = self._get_magnitudes(), self.values.diagonal()
        magnitudes, diagonal = magnitudes[magnitudes > 0], diagonal[np.isfinite(diagonal)]
        if not len(magnitudes):
            return 0
        noise = 0.0
        # A difference from 1, such as 1 - cos, is a multiple of epsilon / 2.
        steps = magnitudes[magnitudes < 1] * (2 / self.epsilon)
        if len(steps) and (steps == np.rint(steps)).all() and self.epsilon < 1e-6:
            noise = 4 * self.epsilon
        if len(diagonal):
            spread = float(diagonal.max()) - float(diagonal.min())
            middle = len(magnitudes) // 2
            typical = float(np.partition(magnitudes, middle)[middle])
            if spread <= max(_SELF_NOISE, 10 * self.rtol) * typical:
                noise = max(noise, spread)
        return noise


def find_max_position(values: Array) -> tuple[int, int] | None:
    """Return the row and column of the largest value if it is positive, ignoring NaN."""
    row, column = divmod(int(np.fmax(values, 0).argmax()), values.shape[1])
    return (row, column) if values[row, column] > 0 else None
