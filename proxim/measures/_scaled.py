"""Distances that scale differences by the spread of the data."""

from typing import Any, ClassVar, Unpack

import numpy as np

from proxim import _statistics
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import NORM, KernelSpec, Term
from proxim._kernels.interface import Fallback, Postprocess, RowTransform, Trait
from proxim._statistics import Moments, require_two_rows
from proxim._utils.validation import check_bool
from proxim.measures._base import METRIC, Measure, Options
from proxim.measures._binding import Encoding
from proxim.measures._registry import register_measure

_UNDERFLOW_MESSAGE = "deviations are too small for float64 to divide by; rescale the data"
_MIN_SCALE = 1e-310  # a smaller subnormal number has too few significant bits
_PRECISION_TOLERANCE = 1e-15  # relative; smaller eigenvalues of a precision matrix count as 0
_ORIGIN_SAMPLE_SIZE = 31  # the number of rows sampled to estimate the median
_MAX_ORIGIN_OFFSET = 8  # as a multiple of the spread of the whitened rows


def _to_divisors(values: Array, name: str) -> Array:
    """Validate `values`, and replace each 0 by infinity, so that a constant feature adds 0."""
    if (min_value := values.min()) < 0:
        raise ValueError(f"{name} must be non-negative, but one is {min_value}")
    return values if min_value else np.where(values > 0, values, np.inf)


def _has_zero(values: Any) -> bool:
    return isinstance(values, np.ndarray) and not values.all()


@register_measure("seuclidean")
class StandardizedEuclidean(Measure):
    """Euclidean distance in standard deviations (ddof 1). A constant feature adds 0.

    >>> px.StandardizedEuclidean.fit([[0, 5], [2, 5], [4, 5]])([0, 5], [4, 9])
    2.0
    """

    formula = "sqrt(sum w ((x - y) / deviation)^2)"
    deviations: Any
    _axioms = METRIC
    _statistic_names = ("deviations",)
    _parameter_ndims: ClassVar = Measure._parameter_ndims | {"deviations": 1}
    _is_translation_invariant = True

    def __init__(self, deviations: Any = None, **options: Unpack[Options]) -> None:
        self._set_parameters(deviations=deviations)
        super().__init__(**options)

    def _derive_statistics(self, moments: Moments, row_count: int) -> dict[str, Any]:
        if self.deviations is None:
            require_two_rows(row_count, "standard deviations")
        return {"deviations": moments.deviations}

    def _compute_scales(self) -> Array:
        root_weights: Any = 1.0 if self.weights is None else np.sqrt(self.weights)
        with np.errstate(over="ignore"):
            scales = root_weights / _to_divisors(self.deviations, "deviations")
        if np.isinf(scales).any():
            raise ValueError(_UNDERFLOW_MESSAGE)
        if ((scales < _MIN_SCALE) & (root_weights > 0) & (self.deviations > 0)).any():
            raise ValueError("weights are too small for float64 to divide by these deviations")
        return scales

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SCALED_SQUARED_DIFF,),
            Postprocess.SQUARE_ROOT,
            Fallback.BY_DIFFERENCE,
            p=2,
            traits=NORM | Trait.EUCLIDEAN,
            scales=self._compute_scales(),
        )

    def _get_violated_axioms(self) -> set[str]:
        return {"identity"} if _has_zero(self.deviations) else set()


@np.errstate(all="ignore")
def _center_origin(compiled_measure: CompiledMeasure, rows: Array) -> CompiledMeasure:
    """Return `compiled_measure` with its origin near the median of `rows`, if they are far from 0.

    Whitened rows far from the origin lose precision, so their pairs take the slow fallback. The
    origin determines a value's last bits, so it is rounded to a coarse grid, where other samples of
    the same data give the same point.
    """
    sample = np.nan_to_num(
        rows[:: -(-len(rows) // _ORIGIN_SAMPLE_SIZE)].astype(float), posinf=0, neginf=0
    )
    median = np.sort(sample, axis=0)[len(sample) // 2]
    whitening = compiled_measure.kernel_spec.whitening
    norms = np.linalg.norm(np.vstack([median, sample - median]) @ whitening.T, axis=1)
    if not norms[0] > _MAX_ORIGIN_OFFSET * max(np.sort(norms)[len(norms) // 2], len(median) ** 0.5):
        return compiled_measure
    grid_step = np.exp2(np.floor(np.log2(_MAX_ORIGIN_OFFSET / np.abs(whitening).max(axis=0))))
    origin = np.round(median / grid_step) * grid_step
    return compiled_measure.kernel_spec.replace(
        origin=np.where(np.isfinite(origin), origin, median)
    ).compile()


@register_measure()
class Mahalanobis(Measure):
    """Euclidean distance after whitening by a covariance, or by its inverse, the precision.

    A singular covariance gives its pseudo-inverse, with the rank computed from the correlation
    matrix for scale invariance: an eigenvalue is kept if it exceeds 1e-12 of the largest.

    >>> px.Mahalanobis(covariance=[[4, 0], [0, 1]])([0, 0], [6, 4])
    5.0
    """

    formula = "sqrt((x - y)' inv(covariance) (x - y))"
    precision: Any
    _axioms = METRIC
    _takes_weights = False
    _policies = ("raise", "mean", "conditional")
    _parameter_ndims: ClassVar = Measure._parameter_ndims | {"precision": 2}
    _is_translation_invariant = True

    def __init__(self, covariance: Any = None, precision: Any = None, **options: Any) -> None:
        if (
            covariance is not None
            and precision is not None
            and options.get("missing") != "conditional"
        ):
            raise ValueError("give either covariance or precision, not both")
        self._set_parameters(precision=precision)
        super().__init__(covariance=covariance, **options)

    def _get_required_statistics(self) -> tuple[str, ...]:
        return (
            *(("covariance",) if self.precision is None else ()),
            "mean",
            *super()._get_required_statistics(),
        )

    def _get_unfitted_statistics(self) -> list[str]:
        """Omit "mean" if no other statistic is unset: it only reduces the use of the fallback."""
        unfitted = super()._get_unfitted_statistics()
        return [] if unfitted == ["mean"] and self.missing == "raise" else unfitted

    def _get_arguments_without_statistics(self) -> dict[str, Any]:
        return {"missing": self.missing, "columns": self.columns}

    def _derive_statistics(self, moments: Moments, row_count: int) -> dict[str, Any]:
        if self.covariance is None and self.precision is None:
            require_two_rows(row_count, "a covariance")
            if row_count <= (varying_count := np.count_nonzero(moments.ranges)):
                raise ValueError(
                    f"Mahalanobis cannot be fitted to {row_count} rows of {varying_count} varying "
                    "features: with no more rows than features, all pairs come out equally far "
                    "apart; give covariance=, or use fewer features"
                )
        return {}

    def _compute_whitening(self) -> Array:
        if self.precision is None:
            spectrum = _statistics.compute_spectrum(self.covariance, "covariance")
            axis_scales, scales = spectrum.values**-0.5, spectrum.compute_inverse_scales()
            with np.errstate(over="ignore"):
                scales = scales if self.units is None else scales / self.units
                if np.isinf(scales * axis_scales.max(initial=1)).any():
                    raise ValueError(_UNDERFLOW_MESSAGE)
        else:
            spectrum = _statistics.compute_spectrum(
                self.precision, "precision", _PRECISION_TOLERANCE
            )
            axis_scales, scales = spectrum.values**0.5, spectrum.scales
        return axis_scales[:, None] * spectrum.vectors * scales

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SQUARED_DIFF,),
            Postprocess.TRANSFORMED_NORM,
            Fallback.BY_DIFFERENCE,
            p=2,
            traits=Trait.ALWAYS_DEFINED | Trait.EUCLIDEAN,
            row_term=Term.PRODUCT,
            row_transform=RowTransform.WHITEN,
            whitening=self._compute_whitening(),
            origin=self.mean,
        )

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        compiled_measure, x, y = super()._encode_operands(queries, reference)
        if self.mean is None and isinstance(y, np.ndarray) and len(y):
            source = reference.first_segment or reference
            centered = source.get_or_compute(
                compiled_measure, lambda: _center_origin(compiled_measure, source.to_numbers())
            )
            return centered, x, y
        return compiled_measure, x, y

    @property
    def _is_singular(self) -> bool:
        """Whether the fitted matrix has a lower rank than the number of features."""
        whitening = self._compiled.kernel_spec.whitening if self._compiled else None
        return whitening is not None and len(whitening) != self._feature_count

    def _get_violated_axioms(self) -> set[str]:
        return {"identity"} if self._is_singular else set()


@register_measure()
class LogRange(Measure):
    """A logarithmic transform of the mean absolute difference, relative to each feature's range.

    A constant feature adds 0. The value is infinite between opposite corners of the ranges, and
    undefined (NaN) for rows that are farther apart. `clip=True` caps each feature's term at 1.

    >>> round(px.LogRange(ranges=[10, 11.5, 12])([0, 1, 2], [4, 3, 2]), 6)
    0.092215
    """

    formula = "-log10(1 - mean(abs(x - y) / range))"
    ranges: Any
    clip = False
    _axioms = METRIC - {"triangle", "bounded"}
    _statistic_names = ("ranges",)
    _parameter_ndims: ClassVar = Measure._parameter_ndims | {"ranges": 1}
    _is_translation_invariant = True

    def __init__(
        self, ranges: Any = None, *, clip: bool = False, **options: Unpack[Options]
    ) -> None:
        self._set_parameters(ranges=ranges)
        if check_bool(clip, "clip"):
            self._set_parameters(clip=True)
        super().__init__(**options)

    def _derive_statistics(self, moments: Moments, row_count: int) -> dict[str, Any]:
        if self.ranges is None:
            require_two_rows(row_count, "ranges")
        return {"ranges": moments.ranges}

    def _make_kernel_spec(self) -> KernelSpec:
        ranges = _to_divisors(self.ranges, "ranges")
        term = Term.CAPPED_DIFF if self.clip else Term.RANGE_SCALED_DIFF
        return KernelSpec((term,), Postprocess.LOG_RANGE, Fallback.BY_RANGE, scales=ranges)

    def _get_violated_axioms(self) -> set[str]:
        return {"identity"} if _has_zero(self.ranges) else set()
