"""KernelSpec, a measure's description of its computation, and its compilation.

Compiling derives the guards: the magnitudes between which no term can overflow or underflow.
"""

import dataclasses
import functools
import math
import operator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from proxim._engine import cpu
from proxim._engine.cpu import Term
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._kernels.interface import (
    Conversion,
    Domain,
    Fallback,
    MissingPolicy,
    Postprocess,
    RowTransform,
    Trait,
)

Array = NDArray[Any]
Guards = tuple[float, float, float]

NORM = Trait.ALWAYS_DEFINED | Trait.MONOTONIC_IN_DIFFERENCES
ANY_EUCLIDEAN = Trait.EUCLIDEAN | Trait.SQUARED_EUCLIDEAN | Trait.RANKS_BY_ANGLE
RANKING_TRAITS = Trait.RANKS_BY_DISTANCE | Trait.RANKS_BY_DIFFERENCES | Trait.RANKS_BY_METRIC
_PRUNING_TRAITS = ANY_EUCLIDEAN | Trait.MONOTONIC_IN_DIFFERENCES | Trait.INNER_PRODUCT
_SUMS = frozenset(
    {
        Postprocess.SUM,
        Postprocess.MAX_TERM,
        Postprocess.SQUARE_ROOT,
        Postprocess.ROOT,
        Postprocess.TRANSFORMED_NORM,
    }
)
_RATIOS = frozenset({
    Postprocess.MEAN, Postprocess.RATIO, Postprocess.GOWER, Postprocess.COSINE,
    Postprocess.COUNT_COSINE, Postprocess.TANIMOTO, Postprocess.RELATIVE_NORM, Postprocess.OVERLAP,
})  # fmt: skip
_ROW_SCALING_FALLBACKS = frozenset(
    {
        Fallback.BY_DIFFERENCE,
        Fallback.BY_DIRECTION,
        Fallback.BY_JOINT_SCALE,
        Fallback.BY_TRANSFORM,
    }
)
_RANGE_TERMS = (Term.CAPPED_DIFF, Term.RANGE_SCALED_DIFF)
_CENTERING_TRANSFORMS = (RowTransform.CENTER, RowTransform.LOG_RATIOS)


@dataclasses.dataclass(slots=True, eq=False)
class KernelSpec:
    """How the kernels compute a measure. It is for contributors, and is not public API.

    _kernels/interface.pxd documents the enums. No field may change after `compile`.
    """

    terms: tuple[Term, ...]
    postprocess: int
    fallback: int = Fallback.NO_FALLBACK
    p: float = 0  # the power of the data in the terms, or 0 if they cannot overflow
    traits: int = 0
    row_term: int = 0
    row_transform: int = RowTransform.NO_TRANSFORM
    domain: Domain = Domain.REAL
    complement: bool = False  # whether the postprocess step returns 1 - value
    f64_only: bool = False  # float32 arithmetic would exceed the documented error bound
    symbol_bits: int = 0
    scales: Any = None
    ratio: Any = None
    min_shared: int = 0
    whitening: Any = None
    origin: Any = None
    constants: Any = None
    function: Any = None

    # Measure sets the remaining fields.
    bounds: tuple[float, float] = (0, math.inf)
    feature_count: int | None = None
    weights: Any = None
    feature_indices: Any = None
    missing_policy: int = MissingPolicy.RAISE
    # the means, then any standard deviations and their correlation matrix or its inverse
    imputation: Any = None
    conversions: tuple[tuple[int, float, float, float], ...] = ()
    swapped: bool = False

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes`. It is faster than dataclasses.replace."""
        copy = type(self)(*_get_field_values(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    def swap_arguments(self) -> Self:
        """Return the spec of m(y, x)."""
        ratio = self.ratio and tuple(self.ratio[k] for k in (0, 2, 1, 3, 4, 6, 5, 7, 8))
        return self.replace(ratio=ratio, swapped=not self.swapped)

    def apply_conversion(self, how: Conversion, a: float, b: float, c: float) -> Self:
        """Return the spec of the decreasing function `how` of this spec's value."""
        traits = self.traits & ~_PRUNING_TRAITS ^ Trait.SIMILARITY
        low, high = self.bounds
        if how == Conversion.COMPLEMENT and not self.conversions:
            # Keep a ratio as one division, so that 3 / 10 gives 0.3 and not 1 - 0.7.
            if self.ratio and a % 1 == 0 and abs(a) <= 1024:
                numerator, denominator, empty_value = self.ratio[:4], self.ratio[4:8], self.ratio[8]
                numerator = [a * d - n for n, d in zip(numerator, denominator, strict=True)]
                ratio = (*numerator, *denominator, a - empty_value)
                return self.replace(ratio=ratio, bounds=(a - high, a - low), traits=traits)
            if (
                self.postprocess in _RATIOS
                and a == 1
                and (high < math.inf or self.terms[0] in _RANGE_TERMS)
            ):
                traits |= self.traits & Trait.RANKS_BY_ANGLE
                bounds = (a - high, a - low)
                return self.replace(complement=not self.complement, bounds=bounds, traits=traits)
        # In float32, a value at a bound such as pi would round past it, and pi - v below 0.
        f64_only = self.f64_only or any(float(np.float32(bound)) != bound for bound in self.bounds)
        conversions = (*self.conversions, (how, a, b, c))
        return self.replace(conversions=conversions, f64_only=f64_only, traits=traits)

    def apply_weights(self, weights: Array) -> None:
        """Apply `weights` in place. Features with a weight of zero are dropped."""
        min_weight, max_weight = float(weights.min()), float(weights.max())
        if min_weight == 0:
            self.feature_indices = np.flatnonzero(weights)
            min_weight = float(weights[self.feature_indices].min())
        if self.row_transform in _CENTERING_TRANSFORMS and max_weight / 1e6 > min_weight:
            # Centering subtracts the first feature first, so only that feature has no rounding
            # error. Make it the one with the largest weight.
            self.feature_indices = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        if self.feature_indices is not None:
            weights = weights[self.feature_indices]
            self.scales = None if self.scales is None else self.scales[self.feature_indices]
            if self.row_transform == RowTransform.WRAP:
                self.constants = self.constants[self.feature_indices]
        if min_weight == max_weight == 1:
            return
        if self.postprocess not in _SUMS:
            # Only the ratios of the weights matter, so rescale them. Yule multiplies two sums of
            # weights, so it needs a higher exponent to keep small weights from underflowing.
            exponent = 480 if self.postprocess == Postprocess.YULE else 1
            weights = np.maximum(np.ldexp(weights, exponent - math.frexp(max_weight)[1]), 5e-324)
        if self.scales is None and self.p >= 1 and self.fallback in _ROW_SCALING_FALLBACKS:
            self.scales = weights if self.p in (1, math.inf) else weights ** (1 / self.p)
        self.terms = tuple(_describe_term(term).weighted for term in self.terms)
        self.row_term, self.weights = _describe_term(self.row_term).weighted, weights

    def compile(self) -> CompiledMeasure:
        cost, propagates_nan, has_f32 = _describe_terms(self.terms, self.row_term, self.postprocess)
        self.traits |= Trait.RANKS_BY_DISTANCE if self.traits & ANY_EUCLIDEAN else 0
        self.traits |= (
            Trait.RANKS_BY_DIFFERENCES if self.traits & Trait.MONOTONIC_IN_DIFFERENCES else 0
        )
        if self.missing_policy == MissingPolicy.SKIP:  # Each pair then uses different features.
            self.traits &= ~(ANY_EUCLIDEAN | Trait.ALWAYS_DEFINED)
        min_exponent, max_exponent, max_weight_exponent = self._get_factor_exponents()
        if max_weight_exponent > 12:
            # With such a weight, 4,096 products that underflowed can sum to a normal float32.
            self.traits &= ~Trait.EXACT_AT_ZERO
        # An imputed mean needs float64's precision, and the factors must fit float32's range.
        has_f32 &= self.fallback != Fallback.BY_TRANSFORM and self.min_shared <= 1
        has_f32 = (
            has_f32
            and not self.f64_only
            and self.imputation is None
            and -40 < min_exponent <= max_exponent < 40
        )
        f32_guards = (
            self._compute_guards(_FLOAT32, min_exponent, max_exponent, max_weight_exponent)
            if has_f32
            else None
        )
        needs_scan = not propagates_nan or self.domain != Domain.REAL
        needs_scan |= self.fallback == Fallback.BY_TRANSFORM
        return CompiledMeasure(
            self,
            cost,
            needs_scan,
            self._compute_guards(_FLOAT64, min_exponent, max_exponent, max_weight_exponent),
            f32_guards,
        )

    def _get_factor_exponents(self) -> tuple[float, float, float]:
        """Return log2 of the smallest and largest factor of a term, and of the largest weight.

        Each range is extended to include a factor of 1.
        """
        min_exponent, max_weight_exponent = _get_exponent_range(self.weights)
        if self.scales is not None and self.terms[0] == Term.SCALED_SQUARED_DIFF:
            low, high = _get_exponent_range(self.scales)
            return (
                min(min_exponent, 2 * low),
                max(max_weight_exponent, 2 * high),
                max_weight_exponent,
            )
        if self.scales is not None and self.terms[0] in _RANGE_TERMS:
            log_ranges = np.log2(np.where(np.isinf(self.scales), 1, np.abs(self.scales)))
            exponents = -log_ranges if self.weights is None else np.log2(self.weights) - log_ranges
            return min(exponents.min(), 0), max(exponents.max(), 0), max_weight_exponent
        return min_exponent, max_weight_exponent, max_weight_exponent

    def _compute_guards(
        self,
        precision: "_Precision",
        min_exponent: float,
        max_exponent: float,
        max_weight_exponent: float,
    ) -> Guards:
        """Return the smallest accurate total, and the range of magnitudes that needs no guard."""
        overflow, p = precision.overflow, 1 if self.p == math.inf else self.p
        if min_exponent < -900 and self.terms[0] in _RANGE_TERMS:
            return math.inf, math.inf, 0  # weight / range underflows, so recompute every pair.
        if not p:  # At most two values are added, but a factor near 2**1024 could overflow a sum.
            is_uncapped = Term.RANGE_SCALED_DIFF in self.terms
            upper = (
                overflow - precision.headroom - max_exponent - 1 if is_uncapped else overflow - 2
            )
            return 0, math.inf if max_exponent > 900 else 0, 2.0**upper
        min_total = precision.min_total + max_weight_exponent
        # Distinct values above 2**lower differ by at least 2**(lower - significand_bits), which
        # gives a term above 2**min_total.
        lower = (min_total - min_exponent) / p + precision.significand_bits
        # Values below 2**upper differ by at most twice that, so their terms leave the headroom.
        upper = (overflow - precision.headroom - max_exponent) / p - 1
        return 2.0**min_total, 2.0 ** min(lower, overflow - 2), 2.0 ** min(upper, overflow - 2)


class _Precision(NamedTuple):
    """The limits of a floating-point type, as binary exponents."""

    overflow: int
    significand_bits: int
    headroom: int  # an upper bound on the number of terms in a sum
    # The smallest accurate total. A term that underflows has an error of 2**-1075 or 2**-150, and
    # 2**headroom such errors stay far below the last bit of this total.
    min_total: int


_FLOAT32, _FLOAT64 = _Precision(128, 24, 16, -100), _Precision(1024, 53, 64, -930)
_get_field_values = operator.attrgetter(*(field.name for field in dataclasses.fields(KernelSpec)))


class _TermInfo(NamedTuple):
    has_f32: bool
    has_f64: bool
    cost: int
    propagates_nan: bool
    weighted: Term


@functools.cache
def _describe_term(term: int) -> _TermInfo:
    return _TermInfo(cpu.f32.describe_term(term)[0], *cpu.f64.describe_term(term))


@functools.cache
def _describe_terms(
    terms: tuple[int, ...], row_term: int, postprocess: int
) -> tuple[int, bool, bool]:
    """Return the cost per feature, whether the terms propagate NaN, and float32 support."""
    if not terms:  # a user-defined function, or precomputed values
        return 0, False, False
    has_f32, expected_count = cpu.f32.describe_postprocess(postprocess)
    is_bit_term = row_term and len(terms) == 1  # It yields all four bit counts.
    if len(terms) != expected_count and not is_bit_term:
        raise ValueError(
            f"{Postprocess(postprocess).name} takes {expected_count} terms, not {len(terms)}"
        )
    for term in filter(None, (*terms, row_term)):
        if not _describe_term(term).has_f64:
            raise ValueError(
                f"the term {Term(term).name} is missing from dispatch in distance/terms.pxi"
            )
        has_f32 &= _describe_term(term).has_f32
    cost = sum(_describe_term(term).cost for term in terms)
    return cost, _describe_term(terms[0]).propagates_nan, has_f32


def _get_exponent_range(factors: Array | None) -> tuple[float, float]:
    """Return log2 of the smallest and the largest of 1 and the positive `factors`."""
    if factors is None:
        return 0, 0
    min_factor = factors.min() or factors.min(where=factors > 0, initial=1)
    return math.log2(min(min_factor, 1)), math.log2(max(factors.max(), 1))
