"""The measures that have a closed-form center, and the cost that each center minimizes."""

import enum
from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim.measures._base import Measure
from proxim.measures._conversions import Converted
from proxim.measures._discrete import Hamming, HammingCount, MatchingSimilarity
from proxim.measures._gower import Gower, GowerSimilarity
from proxim.measures._minkowski import Euclidean, Manhattan, Minkowski, Norm, SqEuclidean
from proxim.measures._products import Correlation, Cosine, CosineSimilarity, PearsonSimilarity
from proxim.measures._scaled import Mahalanobis, StandardizedEuclidean

_MAX_SCALED_DISTANCE = 1e140  # Sums of its square do not overflow.


class CenterKind(enum.Enum):
    MEAN = enum.auto()
    DIRECTION = enum.auto()  # the normalized mean of the normalized rows
    CENTERED_DIRECTION = enum.auto()  # the same, after subtracting each row's mean
    MEDIAN = enum.auto()
    MODE = enum.auto()
    PROTOTYPE = enum.auto()  # the median or the mode, by column


_CENTER_KINDS: dict[type[Measure], CenterKind] = {
    **dict.fromkeys((Euclidean, SqEuclidean, StandardizedEuclidean, Mahalanobis), CenterKind.MEAN),
    **dict.fromkeys((Cosine, CosineSimilarity), CenterKind.DIRECTION),
    **dict.fromkeys((Correlation, PearsonSimilarity), CenterKind.CENTERED_DIRECTION),
    Manhattan: CenterKind.MEDIAN,
    **dict.fromkeys((Hamming, HammingCount, MatchingSimilarity), CenterKind.MODE),
    **dict.fromkeys((Gower, GowerSimilarity), CenterKind.PROTOTYPE),
}
_MINKOWSKI_CENTER_KINDS = {1.0: CenterKind.MEDIAN, 2.0: CenterKind.MEAN}


def _find_center_kind(measure: Measure) -> CenterKind | None:
    if isinstance(measure, Norm) and measure._is_periodic:
        return None
    if type(measure) is Minkowski:
        return _MINKOWSKI_CENTER_KINDS.get(measure.p)
    return _CENTER_KINDS.get(type(measure))


def resolve_measure(measure: Measure) -> Measure:
    """Return `measure` without complements, which keep its center. Raise if it has no center."""
    base_measure = measure
    while isinstance(base_measure, Converted) and base_measure.how == "complement":
        base_measure = base_measure.measure
    if _find_center_kind(base_measure) is None:
        raise ValueError(
            f"kmeans needs a measure whose center has a closed form, and {measure!r} has none; "
            "use kmedoids, or a Euclidean, Mahalanobis, cosine, correlation, Manhattan, Hamming "
            "or Gower measure"
        )
    return base_measure


class Objective(NamedTuple):
    """A fitted measure and its center. A row's cost is its distance to the power `power`."""

    measure: Measure
    center_kind: CenterKind
    power: int

    @classmethod
    def from_measure(cls, measure: Measure) -> Self:
        """Return the objective of `measure`, a fitted result of `resolve_measure`."""
        center_kind = _find_center_kind(measure)
        assert center_kind is not None
        is_squared = center_kind is CenterKind.MEAN and not isinstance(measure, SqEuclidean)
        return cls(measure, center_kind, 2 if is_squared else 1)

    @property
    def has_directions(self) -> bool:
        return self.center_kind in (CenterKind.DIRECTION, CenterKind.CENTERED_DIRECTION)

    @property
    def has_means(self) -> bool:
        return self.center_kind is CenterKind.MEAN or self.has_directions

    def convert_to_distances(self, values: Array) -> Array:
        """Return the measure's `values`, or 1 minus them for a similarity."""
        return values if self.measure.kind == "dissimilarity" else 1 - values

    @np.errstate(over="ignore")
    def compute_costs(self, distances: Array, unit: float) -> Array:
        """Return the costs of `distances` in multiples of `unit`, capped to keep sums finite."""
        costs = np.multiply(distances, 1 / unit, dtype=np.float64)
        np.minimum(costs, _MAX_SCALED_DISTANCE, out=costs)
        return np.square(costs, out=costs) if self.power == 2 else costs


def compute_typical_magnitude(values: Array) -> float:
    """Return a power of two near the median of the finite, positive `values`, or 1 if none is."""
    positive_values = np.sort(values[(values > 0) & (values < np.inf)])
    if not len(positive_values):
        return 1.0
    exponent = np.frexp(positive_values[(len(positive_values) - 1) // 2])[1]
    return 2.0 ** max(int(exponent) - 1, -1000)
