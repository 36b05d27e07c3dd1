"""Sets described by a shape: a hyperplane, a hypersphere or an ellipsoid."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from proxim._data.column_names import Names
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.identifiers import check_no_identifiers
from proxim._data.readers.dispatch import read_dataset
from proxim._data.row_arguments import read_sample_weight, to_copy_counts
from proxim._data.row_blocks import RowBlocks, reduce_by_qr, weight_rows
from proxim._data.sparse import CsrRows
from proxim._data.storages import make_dataset
from proxim._data.value_checks import get_finite_rows
from proxim._pairwise.matrix import pairwise
from proxim._pairwise.problem import Problem
from proxim._sets.sphere_fit import fit_algebraic_spheres, refine_sphere
from proxim._statistics import (
    Moments,
    WeightedRows,
    compute_spectrum,
    fit_gaussian,
    require_covariance_memory,
)
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import FORMAT_VERSIONS, check_format_version, register_pickle_path
from proxim._utils.validation import Integer, check_finite, check_real
from proxim.measures import _parameters
from proxim.measures._base import Measure
from proxim.measures._minkowski import Euclidean
from proxim.measures._products import InnerProduct
from proxim.measures._scaled import Mahalanobis

_NEEDS_COMPLETE_ROWS = "a shape needs complete rows; see drop_incomplete"
_PRODUCT = InnerProduct()


class Shape:
    """The base class of the shapes. Data frames are aligned to the feature names in `columns`."""

    columns: Names | None
    _anchor: Array

    def _read_anchor(self, vector: Any, name: str, columns: Sequence[Hashable] | None) -> Array:
        values, names = _parameters.read_feature_parameter(vector, name, 1)
        self.columns = names if columns is None else tuple(columns)
        if names and self.columns:
            values = _parameters.reorder_axes_by_name(values, names, self.columns, name)
        if self.columns is not None and len(self.columns) != len(values):
            raise ValueError(f"columns has {len(self.columns)} names for {len(values)} features")
        return values

    @classmethod
    def fit(cls, C: Any, *, sample_weight: Any = None) -> Self:
        """Return the shape that best fits the rows of `C`; see `fit` for `sample_weight`."""
        dataset = read_dataset(C, "C")
        if dataset is not C:  # a Dataset is a subset of a reference that is already validated
            check_no_identifiers(dataset)
        if not len(dataset):
            raise ValueError(f"{dataset.label} is an empty set, and has no shape")
        weights = read_sample_weight(sample_weight, dataset)
        values = get_finite_rows(dataset, allows_missing=False, missing_advice=_NEEDS_COMPLETE_ROWS)
        copy_counts = None if weights is None else to_copy_counts(weights)
        return cls._fit_rows(WeightedRows.from_copy_counts(values, copy_counts), dataset)

    @classmethod
    def _fit_rows(cls, rows: WeightedRows, dataset: Dataset) -> Self:
        raise NotImplementedError

    def distance(
        self, X: Any, *, workers: Integer | None = None, progress: Progress = None
    ) -> Array:
        """Return the distance of each row of `X` from the shape."""
        dataset = read_dataset(X, "X").align_columns(
            self.columns, len(self._anchor), f"the {type(self).__name__}"
        )
        values = get_finite_rows(dataset, allows_missing=False, missing_advice=_NEEDS_COMPLETE_ROWS)
        distances = self._compute_distances(values, {"workers": workers, "progress": progress})
        return distances.astype(np.float32 if dataset.is_f32 else np.float64, copy=False)

    def _compute_distances(self, values: Array | CsrRows, options: dict[str, Any]) -> Array:
        raise NotImplementedError

    def _get_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments for this shape, except `columns`."""
        raise NotImplementedError

    def __repr__(self) -> str:
        arguments = self._get_arguments().items()
        formatted = (
            f"{name}={_parameters.format_parameter(value)}"
            for name, value in arguments
            if value is not None
        )
        return f"{type(self).__name__}({', '.join(formatted)})"

    def __getstate__(self) -> dict[str, Any]:
        return _parameters.to_builtin(
            {"format": FORMAT_VERSIONS["shape"], "columns": self.columns, **self._get_arguments()}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format_version(state.pop("format"), "shape", type(self).__name__)
        type(self).__init__(self, **state)


def _normalize_rows(rows: WeightedRows, label: str) -> tuple[Array, RowBlocks, float]:
    """Return the mean, the residuals scaled to at most 1, and that scale."""
    values, feature_count = rows.values, rows.values.shape[1]
    if isinstance(values, CsrRows):  # the covariance may be far larger than sparse rows
        require_covariance_memory(feature_count)
    moments = Moments.from_values(*rows)

    @np.errstate(over="ignore")
    def compute_residuals(block: Array, scale: float) -> Array:
        # A fixed memory layout gives NumPy a fixed order of summation.
        scaled = np.multiply(moments.compute_residuals(block), moments.units, order="F")
        return np.divide(scaled, scale, scaled)

    scale = (
        float(np.abs(compute_residuals(np.stack([moments.minimum, moments.maximum]), 1)).max())
        or 1.0
    )
    if math.isinf(scale):
        raise ValueError(f"the rows of {label} lie further from their mean than float64 can hold")
    return (
        moments.mean,
        RowBlocks(values, lambda block: compute_residuals(block, scale), feature_count),
        scale,
    )


def _estimate_rank(singular: Array) -> int:
    return int(np.count_nonzero(singular > 1e-12 * singular[0]))


@register_pickle_path("proxim.Hyperplane")
class Hyperplane(Shape):
    """The points with normal'x + offset = 0. `fit` uses total least squares.

    >>> px.Hyperplane([3, 4], -5).distance([[0, 0], [3, 4]]).tolist()
    [1.0, 4.0]
    """

    def __init__(
        self, normal: Any, offset: float = 0, *, columns: Sequence[Hashable] | None = None
    ):
        self.normal = self._read_anchor(normal, "normal", columns)
        self.offset = check_real(offset, "offset")
        largest = np.abs(self.normal).max()
        if not largest or math.isinf(self.offset):
            raise ValueError("a hyperplane needs a non-zero normal and a finite offset")
        self._unit = math.ldexp(1, math.frexp(largest)[1] - 1)
        direction = self.normal / self._unit
        self._direction, self._length = direction[None], math.sqrt(direction.dot(direction))
        # `fit` sets `_anchor` to the mean, to avoid cancellation with a large `offset`.
        self._anchor, self._offset_at_anchor = np.zeros(len(self.normal)), self.offset

    @classmethod
    def _fit_rows(cls, rows: WeightedRows, dataset: Dataset) -> Self:
        mean, residuals, _ = _normalize_rows(rows, dataset.label)
        blocks = residuals.iterate_with_weights(rows.weights)
        root: Any = reduce_by_qr(weight_rows(*block) for block in blocks)
        root = np.linalg.qr(root, mode="r") if len(root) > 100 else root
        _, singular, directions = np.linalg.svd(
            root, full_matrices=len(root) < dataset.feature_count
        )
        if (rank := _estimate_rank(singular)) < dataset.feature_count - 1:
            raise ValueError(
                f"{dataset.label} is degenerate: its {len(dataset)} rows span {rank} dimensions, "
                f"and a hyperplane among {dataset.feature_count} features needs "
                f"{dataset.feature_count - 1}"
            )
        normal = directions[-1]
        normal = normal if normal[np.abs(normal).argmax()] > 0 else -normal
        plane = cls(normal, -float(normal @ mean), columns=dataset.names)
        plane._anchor, plane._offset_at_anchor = mean, 0
        return plane

    def _compute_distances(self, values: Array | CsrRows, options: dict[str, Any]) -> Array:
        with Scheduler(**options) as scheduler:
            scheduler.set_total(len(values))

            def compute_products(rows: Array | CsrRows) -> Array:
                problem = Problem.from_query_and_reference(
                    _PRODUCT, make_dataset("X", rows), self._direction
                )
                return problem.compute_matrix(scheduler)[:, 0]

            if np.count_nonzero(self._anchor):
                distances = RowBlocks(
                    values, lambda block: compute_products(block - self._anchor)
                ).to_array()
            else:
                distances = compute_products(values)
        distances += self._offset_at_anchor / self._unit
        distances /= self._length
        return np.abs(distances, distances)

    def _get_arguments(self) -> dict[str, Any]:
        return {"normal": self.normal, "offset": self.offset}

    def __getstate__(self) -> dict[str, Any]:
        anchor = _parameters.to_builtin((self._anchor, self._offset_at_anchor))
        return super().__getstate__() | {"anchor": anchor}

    def __setstate__(self, state: dict[str, Any]) -> None:
        anchor, offset = state.pop("anchor")
        super().__setstate__(state)
        self._anchor, self._offset_at_anchor = np.array(anchor), offset


@register_pickle_path("proxim.Hypersphere")
class Hypersphere(Shape):
    """The points at `radius` from `center`. `fit` minimizes the sum of squared distances.

    >>> px.Hypersphere([0, 0], 2).distance([[0, 0], [3, 4]]).tolist()
    [2.0, 3.0]
    """

    def __init__(self, center: Any, radius: float, *, columns: Sequence[Hashable] | None = None):
        self.center = self._anchor = self._read_anchor(center, "center", columns)
        self.radius = check_finite(radius, "radius")

    @classmethod
    def _fit_rows(cls, rows: WeightedRows, dataset: Dataset) -> Self:
        mean, points, scale = _normalize_rows(rows, dataset.label)
        weights = None if rows.weights is None else rows.weights / rows.weights.mean()
        initial_centers, singular = fit_algebraic_spheres(points, weights)
        if len(points) <= dataset.feature_count or _estimate_rank(singular) < dataset.feature_count:
            raise ValueError(
                f"{dataset.label} is degenerate: its rows lie in a hyperplane and fix no sphere"
            )
        center, radius = refine_sphere(points, weights, initial_centers)
        return cls(mean + scale * center, scale * radius, columns=dataset.names)

    def _compute_distances(self, values: Array | CsrRows, options: dict[str, Any]) -> Array:
        return np.abs(
            pairwise(make_dataset("X", values), self.center[None], **options)[:, 0] - self.radius
        )

    def _get_arguments(self) -> dict[str, Any]:
        return {"center": self.center, "radius": self.radius}


@register_pickle_path("proxim.Ellipsoid")
class Ellipsoid(Shape):
    """A shape whose distance is the Mahalanobis distance from `center` under `covariance`.

    A singular covariance raises ValueError: its pseudo-inverse gives distant points distance 0.

    >>> px.Ellipsoid([0, 0], [[4, 0], [0, 1]]).distance([[6, 4]]).tolist()
    [5.0]
    """

    def __init__(self, center: Any, covariance: Any, **options: Any) -> None:
        if center is None or covariance is None:
            raise TypeError(
                "an ellipsoid needs a center and a covariance; Ellipsoid.fit finds them"
            )
        if isinstance(center, Mapping):
            options.setdefault("columns", tuple(center))
        self._measure = Mahalanobis(covariance, mean=center, **options)
        if not self._measure.is_metric:
            raise ValueError(
                "covariance is singular (rank-deficient), so the ellipsoid is degenerate"
            )
        self.center = self._anchor = self._measure.mean
        self.covariance, self.columns = self._measure.covariance, self._measure.columns

    @classmethod
    def _fit_rows(cls, rows: WeightedRows, dataset: Dataset) -> Self:
        parameters = fit_gaussian(rows)
        if not compute_spectrum(parameters["covariance"], "covariance").is_definite:
            raise ValueError(
                f"{dataset.label} is degenerate: the covariance of its {len(dataset)} rows is "
                "singular "
                "(rank-deficient), which would put far points at distance 0"
            )
        return cls(parameters.pop("mean"), **parameters, columns=dataset.names)

    def _compute_distances(self, values: Array | CsrRows, options: dict[str, Any]) -> Array:
        return pairwise(make_dataset("X", values), self.center[None], self._measure, **options)[
            :, 0
        ]

    def _get_arguments(self) -> dict[str, Any]:
        return {"center": self.center, "covariance": self.covariance, "units": self._measure.units}


def require_euclidean(measure: Measure, how: str) -> None:
    if measure != Euclidean(columns=measure.columns):
        raise ValueError(f"how={how!r} has its own distance, so it has no meaning for {measure!r}")


SHAPES: dict[str, type[Shape]] = {
    "hyperplane": Hyperplane,
    "hypersphere": Hypersphere,
    "mahalanobis": Ellipsoid,
}
