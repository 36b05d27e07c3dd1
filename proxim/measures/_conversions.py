"""Converts dissimilarities to similarities and back. The kernels apply the conversion."""

import functools
import math
import operator
from collections.abc import Collection, Hashable
from typing import Any, Literal, Self, get_args
from weakref import WeakKeyDictionary

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import RANKING_TRAITS
from proxim._kernels.interface import Conversion
from proxim._utils.validation import check_finite, check_option, check_real
from proxim.measures._base import Measure
from proxim.measures._binding import Encoding
from proxim.measures._custom import Custom
from proxim.measures._precomputed import Precomputed
from proxim.measures._registry import MeasureLike, as_measure

SimilarityConversion = Literal["reciprocal", "complement", "exponential"]
DissimilarityConversion = Literal["complement", "reciprocal"]

_INHERITED_ATTRIBUTES = (
    "domain", "weights", "missing", "min_shared", "mean", "covariance", "units", "columns",
    "_feature_count", "_has_means", "_is_translation_invariant", "_check_values",
    "_excludes_nearly_empty", "_takes_weights", "_input_type",
)  # fmt: skip
_get_inherited_attributes = operator.attrgetter(*_INHERITED_ATTRIBUTES)
_CONVERSION_PARAMETERS = {
    "reciprocal": ("scale", "offset"),
    "complement": ("bound",),
    "exponential": ("scale",),
}
_CONVERSIONS = {conversion.name.lower(): conversion for conversion in Conversion}


class Converted(Measure):
    """A decreasing function of another measure; made by to_similarity and to_dissimilarity.

    The function is a / (b + v) - c, a - v or exp(-v / a), selected by `how`.
    """

    _stored_name = "Converted"  # the parameter names of __init__ are stored keys, too

    measure: Measure
    how: str
    constants: tuple[float, float, float]

    def __init__(self, measure: Measure, how: str, constants: tuple[float, float, float]) -> None:
        self._set_parameters(measure=measure, how=how, constants=tuple(constants))
        attributes = vars(self)
        attributes.update(
            zip(_INHERITED_ATTRIBUTES, _get_inherited_attributes(measure), strict=False)
        )
        attributes["_compiled_cache"] = WeakKeyDictionary()  # may have one key per reference set
        attributes["kind"] = "similarity" if measure.kind == "dissimilarity" else "dissimilarity"
        self._set_compiled_measure(
            measure._compiled and self._convert_compiled_measure(measure._compiled)
        )

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:  # type: ignore[override]
        if not self._is_monotonic:
            return -math.inf, math.inf
        low, high = self.measure.bounds
        return float(self._convert_values(high)), float(self._convert_values(low))

    @property
    def _is_monotonic(self) -> bool:
        return self.how != "reciprocal" or self.measure.bounds[0] + self.constants[1] >= 0

    def _convert_values(self, values: Any) -> Any:
        """Apply the conversion to `values` of the inner measure, with NumPy."""
        a, b, c = self.constants
        with np.errstate(all="ignore"):
            if self.how == "reciprocal":
                return np.divide(a, b + values) - c
            return a - values if self.how == "complement" else np.exp(-values / a)

    def _convert_compiled_measure(self, compiled_measure: CompiledMeasure) -> CompiledMeasure:
        """Return `compiled_measure` with this conversion appended, cached by identity."""
        cache: WeakKeyDictionary[CompiledMeasure, CompiledMeasure] = vars(self)["_compiled_cache"]
        if (converted := cache.get(compiled_measure)) is None:
            kernel_spec = compiled_measure.kernel_spec.apply_conversion(
                _CONVERSIONS[self.how], *self.constants
            )
            if not self._is_monotonic:
                kernel_spec.traits &= ~RANKING_TRAITS
            converted = cache.setdefault(compiled_measure, kernel_spec.compile())
        return converted

    @property
    def axioms(self) -> frozenset[str]:
        return self._axioms

    @functools.cached_property
    def _axioms(self) -> frozenset[str]:  # type: ignore[override]
        preserved = self.measure.axioms & {"self", "symmetry", "identity"}
        proved = {"bounded": self._is_bounded(), "triangle": self._satisfies_triangle_inequality()}
        return preserved | {axiom for axiom, holds in proved.items() if holds}

    def _is_bounded(self) -> bool:
        inner = self.measure
        if not self._is_monotonic:
            return False
        if self.how == "complement":
            return "bounded" in inner.axioms
        if self.kind == "similarity":  # an infinite distance becomes 0
            return bool(inner.axioms & {"bounded", "self"})
        if isinstance(inner, Converted) and inner.how == "reciprocal":
            return "bounded" in inner.axioms & inner.measure.axioms
        return "bounded" in inner.axioms and inner.bounds[0] > 0

    def _satisfies_triangle_inequality(self) -> bool:
        inner, a, (low, high) = self.measure, self.constants[0], self.bounds
        if low > 0 and high <= 2 * low:  # any two values then sum to at least the maximum
            return True
        if self.kind == "similarity":
            if self.how == "complement":
                return "triangle" in inner.axioms and a >= 1.5 * inner.bounds[1]
            return "triangle" in inner.axioms and self.how == "reciprocal" and self._is_monotonic
        if not isinstance(inner, Converted):
            is_metric = inner._complements_a_metric and inner.missing != "skip"
            return self.how == "complement" and is_metric and a >= inner.bounds[1]
        # An increasing concave f with f(0) >= 0 preserves the triangle inequality.
        is_concave = self.how == "complement" or inner.how == "reciprocal"
        value_at_zero = self._convert_values(inner._convert_values(0.0))
        return "triangle" in inner.measure.axioms and is_concave and bool(value_at_zero >= 0)

    def _get_unfitted_statistics(self) -> list[str]:
        return self.measure._get_unfitted_statistics()

    def _replace_inner_measure(self, measure: Measure) -> Self:
        return self if measure is self.measure else self._replace(measure=measure)

    def _get_arguments_without_statistics(self) -> dict[str, Any]:
        return self._arguments | {
            "measure": type(self.measure)(**self.measure._get_arguments_without_statistics())
        }

    def _find_declared_names(self, dataset: Dataset) -> Collection[Hashable]:
        return self.measure._find_declared_names(dataset)

    def _fit_dataset(self, dataset: Dataset, keep_names: bool, weights: Array | None) -> Self:
        return self._replace_inner_measure(self.measure._fit_dataset(dataset, keep_names, weights))

    def _resolve_names(self, dataset: Dataset) -> Self:
        return self._replace_inner_measure(self.measure._resolve_names(dataset))

    def _explain_asymmetry(self) -> str:
        return self.measure._explain_asymmetry()

    def _align_columns(self, dataset: Dataset) -> Dataset:
        return self.measure._align_columns(dataset)

    @property
    def _name(self) -> str:
        return self.measure._name

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        compiled_measure, x, y = self.measure._encode_operands(queries, reference)
        return self._convert_compiled_measure(compiled_measure), x, y

    def __repr__(self) -> str:
        a, b, c = self.constants
        divisor, shift = f"({b:g} + v)" if b else "v", f" - {c:g}" if c else ""
        formulas = {
            "reciprocal": f"{a:g} / {divisor}{shift}",
            "complement": f"{a:g} - v",
            "exponential": f"exp(-v / {a:g})",
        }
        return f"<{self.kind} {formulas[self.how]} of v = {self.measure!r}>"


def get_base_measure(measure: Measure) -> Measure:
    """Return the measure inside all conversions of `measure`."""
    return get_base_measure(measure.measure) if isinstance(measure, Converted) else measure


def replace_base_measure(measure: Measure, base_measure: Measure) -> Measure:
    """Return the conversions of `measure`, if any, applied to `base_measure`."""
    if not isinstance(measure, Converted):
        return base_measure
    return measure._replace_inner_measure(replace_base_measure(measure.measure, base_measure))


def apply_conversions(measure: Measure, values: Array) -> Array:
    """Return the values of `measure`, given the `values` of its base measure."""
    if not isinstance(measure, Converted):
        return values
    return measure._convert_values(apply_conversions(measure.measure, values))


def is_precomputed(measure: Measure) -> bool:
    return measure._input_type == "matrix"


def _require_kind(measure: MeasureLike, kind: str, function: str) -> Measure:
    measure = as_measure(measure)
    if measure.kind != kind:
        hint = f"; say Custom(function, kind={kind!r})" if isinstance(measure, Custom) else ""
        raise ValueError(f"{function} converts a {kind}, but {measure!r} is a {measure.kind}{hint}")
    return measure


def _resolve_bound(measure: Measure, bound: float | None) -> float:
    if bound is None:
        if math.isinf(bound := measure._default_bound or measure.bounds[1]):
            raise ValueError(f"{measure!r} has no finite upper bound of its own; give bound=")
        return float(bound)
    if math.isinf(check_real(bound, "bound")):
        raise ValueError(f"bound must be finite, not {bound}")
    return float(bound)


def to_similarity(
    measure: MeasureLike,
    how: SimilarityConversion = "reciprocal",
    *,
    scale: float | None = None,
    offset: float | None = None,
    bound: float | None = None,
) -> Measure:
    """Convert a dissimilarity d to a similarity s, which runs at the speed of d in every function.

    Parameters
    ----------
    measure
        A dissimilarity: a Measure, a name or a callable.
    how
        "reciprocal": scale / (offset + d), which turns a metric into a metric similarity.
        "complement": bound - d. "exponential": exp(-d / scale).
    scale, offset
        Both are 1 by default. With offset 0, equal rows are infinitely similar.
    bound
        By default the measure's upper bound, or 1 for Gower.

    Examples
    --------
    >>> px.to_similarity("euclidean", how="reciprocal")([0, 0], [0, 3])
    0.25
    """
    measure = _require_kind(measure, "dissimilarity", "to_similarity")
    check_option(how, "how", _CONVERSION_PARAMETERS)
    for name, value in (("scale", scale), ("offset", offset), ("bound", bound)):
        if value is not None and name not in _CONVERSION_PARAMETERS[how]:
            raise ValueError(f"{name} has no meaning with how={how!r}")
    if how == "complement":
        return Converted(measure, how, (_resolve_bound(measure, bound), 0, 0))
    scale = 1 if scale is None else check_finite(scale, "scale", positive=True)
    offset = 1 if offset is None else check_finite(offset, "offset")
    return Converted(measure, how, (scale, offset if how == "reciprocal" else 0, 0))


def to_dissimilarity(
    measure: MeasureLike, how: DissimilarityConversion = "complement", *, bound: float | None = None
) -> Measure:
    """Convert a similarity s to a dissimilarity d, which is 0 where s reaches its bound s0.

    Parameters
    ----------
    measure
        A similarity: a Measure or a name.
    how
        "complement": s0 - s. "reciprocal": 1 / s - 1 / s0, for similarities that are never
        negative.
    bound
        s0; by default the measure's upper bound.

    Examples
    --------
    >>> px.to_dissimilarity("matching_similarity")([1, 2, 3, 4], [1, 2, 3, 5])
    0.25
    """
    measure = _require_kind(measure, "similarity", "to_dissimilarity")
    check_option(how, "how", get_args(DissimilarityConversion))
    is_default_bound = bound is None or _resolve_bound(measure, bound) == measure.bounds[1]
    if isinstance(measure, Converted) and measure.how == how and is_default_bound:
        # Invert symbolically: adding and subtracting a constant would round small distances to 0.
        original, scale = measure.measure, measure.constants[0]
        if original.bounds[0] == 0:
            if how == "complement" or scale == 1:
                return original
            return Converted(Converted(original, how, (scale, 0, 0)), how, (1, 0, 0))
    if how == "complement":
        return Converted(measure, how, (_resolve_bound(measure, bound), 0, 0))
    if measure.bounds[0] < 0 and not isinstance(get_base_measure(measure), Custom | Precomputed):
        raise ValueError(f"{measure!r} can be negative, so it has no reciprocal; use 'complement'")
    upper_bound = check_finite(_resolve_bound(measure, bound), "bound", positive=True)
    return Converted(measure, how, (1, 0, 1 / upper_bound))
