"""An embedding of rows as float32 points, whose Euclidean or Manhattan distances rank as theirs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.objective import CenterKind, Objective, compute_typical_magnitude

_SAMPLE_SIZE = 63
_VALUES_PER_BLOCK = 1 << 15
_MAX_POINT_FEATURES_PER_COLUMN = 8  # With more one-hot features, a scan of the rows is faster.
_MAX_UNSCALED_SPREAD = 2.0**26  # Within this factor of 1, float32 rows are their own points.


def _read_features(rows: EncodedDataset, selection: Array, scheduler: Scheduler) -> Array:
    """Return the features of positive weight of the rows at `selection`, as imputed float64."""
    return (
        rows.take(selection)
        .with_measure(rows.compiled_measure, False)
        .read_feature_matrix(scheduler)
    )


def _iterate_blocks(rows: EncodedDataset, scheduler: Scheduler) -> Iterator[tuple[slice, Array]]:
    block_size = _VALUES_PER_BLOCK // rows.feature_count + 1
    for start in range(0, len(rows), block_size):
        stop = min(start + block_size, len(rows))
        yield slice(start, stop), _read_features(rows, np.arange(start, stop), scheduler)


@dataclass(frozen=True)
class Embedding:
    """A row's point is (row - origin) * factors, or (row - origin) @ whitening, times `scale`.

    A nominal feature has a factor of 0, and instead one coordinate for each of its `levels`.
    """

    origin: Array
    factors: Array
    whitening: Array | None
    levels: dict[int, tuple[Array, float]]  # by feature: its sorted codes, and their coordinate
    scale: float = 1
    is_identity: bool = False

    @classmethod
    def fit(cls, rows: EncodedDataset, objective: Objective, scheduler: Scheduler) -> Self | None:
        """Return the embedding of the dense numeric `rows`, or None if their measure has none."""
        kernel_spec, measure = rows.compiled_measure.kernel_spec, objective.measure
        sample = _read_features(
            rows, np.arange(0, len(rows), len(rows) // _SAMPLE_SIZE + 1), scheduler
        )
        # The median keeps most points near the origin, where float32 is most precise.
        origin = np.sort(np.nan_to_num(sample), axis=0)[len(sample) // 2]
        factors = np.ones(len(origin)) if kernel_spec.scales is None else kernel_spec.scales
        levels = {}
        if objective.center_kind is CenterKind.PROTOTYPE:
            if vars(measure).get("clip") or any(
                s.kind == "presence" for s in vars(measure)["scales"]
            ):
                return None
            weights = np.ones(len(origin)) if kernel_spec.weights is None else kernel_spec.weights
            weights, is_nominal = weights / weights.sum(), factors < 0
            factors = np.where(is_nominal, 0, weights / factors)
            columns = kernel_spec.feature_indices
            for index in np.flatnonzero(is_nominal):
                codes = np.unique(rows.array[:, index if columns is None else columns[index]])
                levels[int(index)] = codes[codes == codes], weights[index] / 2
        whitening = None if kernel_spec.whitening is None else kernel_spec.whitening.T
        embedding = cls(origin, factors, whitening, levels)
        if not 0 < embedding.feature_count <= _MAX_POINT_FEATURES_PER_COLUMN * len(origin):
            return None
        spread = compute_typical_magnitude(np.abs(embedding._transform(sample)).max(axis=1))
        is_identity = (
            rows.array.dtype == np.float32
            and objective.center_kind is not CenterKind.PROTOTYPE
            and all(
                value is None
                for value in (kernel_spec.scales, kernel_spec.feature_indices, whitening)
            )
            and 1 / _MAX_UNSCALED_SPREAD < spread < _MAX_UNSCALED_SPREAD
        )
        if is_identity:
            return replace(embedding, origin=np.zeros(len(origin)), is_identity=True)
        return replace(embedding, scale=1 / spread)

    @property
    def feature_count(self) -> int:
        if self.whitening is not None:
            return self.whitening.shape[1]
        return len(self.origin) + sum(len(codes) - 1 for codes, _ in self.levels.values())

    def embed_rows(self, rows: EncodedDataset, scheduler: Scheduler) -> Array:
        """Return the points of `rows`, which may be their own array. A missing value gives NaN."""
        array, is_imputed = rows.array, rows.compiled_measure.kernel_spec.imputation is not None
        if self.is_identity and isinstance(array, np.ndarray) and not is_imputed:
            selected = array if rows.row_indices is None else array[rows.row_indices]
            return np.require(selected, np.float32, ["C", "A"])
        points = np.empty((len(rows), self.feature_count), np.float32)
        for span, block in _iterate_blocks(rows, scheduler):
            with np.errstate(over="ignore"):
                points[span] = self._transform(block)
        return points

    @np.errstate(over="ignore", invalid="ignore")
    def _transform(self, features: Array) -> Array:
        points = features - self.origin
        if self.whitening is not None:
            return points @ (self.whitening * self.scale)
        points *= self.factors * self.scale
        if not self.levels:
            return points
        parts = [np.delete(points, list(self.levels), axis=1)]
        for index, (codes, coordinate) in self.levels.items():
            is_level = features[:, index, None] == codes
            is_known = is_level.any(axis=1, keepdims=True)
            parts.append(np.where(is_known, is_level * (coordinate * self.scale), np.nan))
        return np.hstack(parts)
