"""The Python side of `yinyang`: the points, their error bounds, and the groups of centers."""

import functools
import math
from typing import Self

import numpy as np

from proxim._core import compute_aggregates, finalize_aggregates, make_aggregate_states
from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._kernels.interface import Aggregation
from proxim._utils.scheduler import Scheduler
from proxim._utils.system_resources import get_memory_limit
from proxim.cluster._kmeans.embedding import Embedding
from proxim.cluster._kmeans.objective import CenterKind, Objective
from proxim.cluster._kmeans.point_codes import PointCodes, can_quantize
from proxim.cluster._kmeans.yinyang import GROUP_ALIGNMENT, YinyangBounds
from proxim.measures._minkowski import Manhattan, SqEuclidean

_MIN_PAIR_COUNT = 50_000  # A smaller scan takes less time than maintaining the bounds.
_MAX_MEMORY_FRACTION = 0.25
_TERMS_PER_GROUP = 512  # A smaller group would not repay the bookkeeping of its bound.
_MIN_GROUP_LIMIT = 16  # There are at most this many groups, or one per feature.
_MAX_GROUP_SIZE = 512  # With so many centers, the engine's trees are faster.
_MIN_QUANTIZED_FEATURE_COUNT, _MAX_QUANTIZED_FEATURE_COUNT = 48, 8192
_MIN_QUANTIZED_GROUP_COUNT = 3
_POWER_ITERATION_COUNT = 3
_MAX_SQUARED_NORM = 1e34  # The totals of points within this limit cannot overflow.
_UNDERFLOW_TOLERANCE = 1e-15
_ROUNDING_ERROR = 2.0**-24


def _choose_group_size(cluster_count: int, feature_count: int) -> int:
    min_size = max(
        _TERMS_PER_GROUP / feature_count, cluster_count / max(feature_count, _MIN_GROUP_LIMIT)
    )
    group_count = max(1, round(cluster_count / min_size))
    return math.ceil(cluster_count / group_count / GROUP_ALIGNMENT) * GROUP_ALIGNMENT


def _order_by_bisection(points: Array, indices: Array, group_size: int) -> Array:
    """Return `indices` so that each `group_size` consecutive ones are nearby `points`."""
    if len(indices) <= group_size:
        return indices
    centered = points[indices] - points[indices].mean(axis=0)
    projections = centered @ centered[np.einsum("ij,ij->i", centered, centered).argmax()]
    for _ in range(_POWER_ITERATION_COUNT):  # toward the first principal axis
        projections = centered @ (projections / (np.abs(projections).max() or 1) @ centered)
    indices = indices[projections.argsort()]
    middle = math.ceil(len(indices) / group_size / 2) * group_size
    halves = indices[:middle], indices[middle:]
    return np.concatenate([_order_by_bisection(points, half, group_size) for half in halves])


class BoundedSearch:
    """Finds the nearest center of most of the dense `rows`, for centers that move a little."""

    def __init__(
        self,
        rows: EncodedDataset,
        embedding: Embedding,
        objective: Objective,
        scheduler: Scheduler,
    ) -> None:
        self._embedding, self._scheduler = embedding, scheduler
        self._is_squared = objective.has_means
        self._compiled_measure = (SqEuclidean() if self._is_squared else Manhattan())._compiled
        points, feature_count = embedding.embed_rows(rows, scheduler), embedding.feature_count
        squared_norms = self._compute_squared_norms(points)
        if not (is_valid := squared_norms < _MAX_SQUARED_NORM).all():
            points = np.where(is_valid[:, None], points, 0)
        self._points = self._encode_points(points)
        # Rounding moves a point by a fraction of its norm, and a center by one of that norm plus
        # their distance. The measure's own values have the documented error.
        norms = np.sqrt(squared_norms * (1 if self._is_squared else feature_count))
        value_error = 1e-5 if rows.is_f32 else 1e-12
        tolerance = _UNDERFLOW_TOLERANCE
        if objective.center_kind is CenterKind.PROTOTYPE:
            tolerance += 2 * value_error * embedding.scale
        tolerances = tolerance + (0 if embedding.is_identity else 8 * _ROUNDING_ERROR) * np.where(
            is_valid, norms, np.nan
        )
        self._tolerances = tolerances.astype(np.float32)
        self._sum_error = (min(feature_count, 128) + feature_count / 128 + 16) * _ROUNDING_ERROR
        cosine_error = 5 * value_error * min(embedding.scale, 1e15) ** 2 * objective.has_directions
        self._errors = {
            "is_squared": self._is_squared,
            "lower_factor": 1 - self._sum_error,
            "upper_factor": 1 + self._sum_error + 2 * value_error,
            # A cosine's error is absolute, and the squared distance of unit rows is 2 - 2 cosine.
            "total_tolerance": cosine_error,
        }
        self._bounds: YinyangBounds | None = None

    @classmethod
    def create(
        cls, rows: EncodedDataset, objective: Objective, cluster_count: int, scheduler: Scheduler
    ) -> Self | None:
        """Return the search of `rows`, or None if it does not apply or would be slower."""
        if objective.center_kind is CenterKind.MODE or not isinstance(rows.array, np.ndarray):
            return None
        if rows.is_bits or cluster_count == 1 or len(rows) * cluster_count < _MIN_PAIR_COUNT:
            return None
        if (embedding := Embedding.fit(rows, objective, scheduler)) is None:
            return None
        byte_count = 8 * len(rows) * max(embedding.feature_count, _MIN_GROUP_LIMIT)
        if byte_count > _MAX_MEMORY_FRACTION * get_memory_limit():
            return None
        if _choose_group_size(cluster_count, embedding.feature_count) > _MAX_GROUP_SIZE:
            return None
        return cls(rows, embedding, objective, scheduler)

    def reset_bounds(self) -> None:
        self._bounds = None

    def assign_rows(self, centers: EncodedDataset) -> Array | None:
        """Return each row's label, or -1 if it is uncertain; None if a center has no point."""
        points = self._embedding.embed_rows(centers, self._scheduler)
        if not (self._compute_squared_norms(points) < _MAX_SQUARED_NORM).all():
            return None
        if self._bounds is None:
            self._group_size = _choose_group_size(*points.shape)
            labels = np.arange(len(points), dtype=np.int64)
            self._slot_labels = _order_by_bisection(points.astype(float), labels, self._group_size)
            self._slot_points = points[self._slot_labels]
            self._bounds = YinyangBounds(
                self._points,
                self._tolerances,
                self._errors,
                self._slot_labels,
                self._group_size,
                self._point_codes,
            )
        previous_points, self._slot_points = self._slot_points, points[self._slot_labels]
        encoded = self._encode_points(self._slot_points)
        shifts, gaps = self._compute_shifts(previous_points), self._compute_gaps(encoded)
        codes = self._point_codes and PointCodes(encoded, self._code_origin, True, self._scheduler)
        return self._bounds.assign_points(encoded, shifts, gaps, codes, self._scheduler)

    @functools.cached_property
    def _code_origin(self) -> Array:
        """The median of the first centers. The error of a code is proportional to its norm."""
        return np.sort(self._slot_points, axis=0)[len(self._slot_points) // 2].copy()

    @functools.cached_property
    def _point_codes(self) -> PointCodes | None:
        cluster_count, feature_count = self._slot_points.shape
        if not (
            self._is_squared
            and can_quantize()
            and _MIN_QUANTIZED_FEATURE_COUNT <= feature_count <= _MAX_QUANTIZED_FEATURE_COUNT
            and cluster_count >= _MIN_QUANTIZED_GROUP_COUNT * self._group_size
        ):
            return None
        return PointCodes(self._points, self._code_origin, False, self._scheduler)

    @staticmethod
    @np.errstate(over="ignore", invalid="ignore")
    def _compute_squared_norms(points: Array) -> Array:
        return np.einsum("ij,ij->i", points, points)

    def _encode_points(self, points: Array) -> EncodedDataset:
        assert self._compiled_measure is not None
        return EncodedDataset(self._compiled_measure, points, points.shape[1], True)

    def _compute_shifts(self, previous_points: Array) -> Array:
        differences = np.subtract(self._slot_points, previous_points, dtype=np.float64)
        shifts = np.linalg.norm(differences, 2 if self._is_squared else 1, axis=1)
        return (shifts * (self._errors["upper_factor"] + self._sum_error)).astype(np.float32)

    def _compute_gaps(self, centers: EncodedDataset) -> Array:
        """Return a lower bound on the distance from each group's other centers to each center."""
        offsets = np.append(np.arange(0, len(centers), self._group_size), len(centers))
        states = make_aggregate_states(len(centers), len(offsets) - 1, Aggregation.MINIMUM)
        scheduler = Scheduler(self._scheduler.workers)
        compute_aggregates(
            centers, centers, scheduler, Aggregation.MINIMUM, states, offsets, math.nan, True, None
        )
        totals = np.fmin(finalize_aggregates(Aggregation.MINIMUM, states).T, np.inf)
        gaps = (np.sqrt(totals) if self._is_squared else totals) * (1 - 2 * self._sum_error)
        return np.ascontiguousarray(gaps, np.float32)
