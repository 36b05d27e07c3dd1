"""Norms of the difference of two rows."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Unpack

import numpy as np

from proxim._engine.measure.kernel_spec import NORM, KernelSpec, Term
from proxim._kernels.interface import Fallback, Postprocess, RowTransform, Trait
from proxim._utils.validation import check_real, is_sequence
from proxim.measures._base import METRIC, Measure, Options
from proxim.measures._parameters import mark_parameter_unresolved, order_values_by_column
from proxim.measures._power_table import make_power_table, should_tabulate_power
from proxim.measures._registry import register_measure

_MIN_PERIOD = 1e-300
_MAX_INTEGER_POWER = 1024
_SPECIAL_CASES = {
    1: (Term.ABSOLUTE_DIFF, Postprocess.SUM),
    2: (Term.SQUARED_DIFF, Postprocess.SQUARE_ROOT),
    3: (Term.CUBED_DIFF, Postprocess.ROOT),
    4: (Term.FOURTH_POWER_DIFF, Postprocess.ROOT),
    5: (Term.FIFTH_POWER_DIFF, Postprocess.ROOT),
    6: (Term.SIXTH_POWER_DIFF, Postprocess.ROOT),
    7: (Term.SEVENTH_POWER_DIFF, Postprocess.ROOT),
    math.inf: (Term.MAX_DIFF, Postprocess.MAX_TERM),
}
_PERIODIC_TERMS = {
    1: Term.WRAPPED_ABSOLUTE_DIFF,
    2: Term.WRAPPED_SQUARED_DIFF,
    math.inf: Term.WRAPPED_MAX_DIFF,
}


def _parse_period(value: Any) -> float | None:
    if value is None or (period := check_real(value, "each of periods")) == math.inf:
        return None
    if period < _MIN_PERIOD:
        raise ValueError(
            f"periods must be positive, or None for an open feature, but one is {period}"
        )
    return period


def _parse_periods(periods: Any) -> Any:
    if not is_sequence(periods) or isinstance(periods, set | frozenset):
        raise TypeError(
            f"periods must hold one period per feature, in order or by name, not {periods!r}"
        )
    if isinstance(periods, Mapping) or (
        hasattr(periods, "keys") and list(periods.keys()) != list(range(len(periods)))
    ):
        return MappingProxyType({name: _parse_period(value) for name, value in periods.items()})
    if not len(periods):
        raise ValueError("periods is empty; give one period per feature")
    return tuple(map(_parse_period, periods))


class Norm(Measure):
    """The base class of the p-norms. With `periods`, differences follow the minimum image
    convention.

    `periods` is in column order or by name. None, infinity or no entry makes a feature aperiodic.
    """

    p: float
    periods: Any = None
    _axioms = METRIC
    _is_translation_invariant = True

    def __init__(self, *, periods: Any = None, **options: Unpack[Options]) -> None:
        if periods is not None:
            self._set_parameters(periods=_parse_periods(periods))
        if self._is_periodic:
            vars(self).update(
                _has_means=False, _is_translation_invariant=False, _policies=("raise", "skip")
            )
        super().__init__(**options)

    @property
    def _is_periodic(self) -> bool:
        periods = self.periods
        return periods is not None and any(
            periods.values() if isinstance(periods, Mapping) else periods
        )

    def _parse_feature_parameters(self) -> None:
        super()._parse_feature_parameters()
        if isinstance(self.periods, Mapping) and self.columns is None:
            mark_parameter_unresolved(self, "periods")
        elif self.periods is not None:
            features = self.columns or tuple(range(self._feature_count or len(self.periods)))
            self._set_parameters(
                periods=tuple(order_values_by_column(self.periods, features, None, "periods"))
            )
            vars(self)["_feature_count"] = len(features)

    def _make_kernel_spec(self) -> KernelSpec:
        kernel_spec = self._make_aperiodic_spec()
        if not self._is_periodic:
            return kernel_spec
        return kernel_spec.replace(
            terms=(_PERIODIC_TERMS.get(self.p, Term.WRAPPED_POWER_DIFF),),
            row_transform=RowTransform.WRAP,
            constants=np.array([period or math.inf for period in self.periods]) / 2,
            traits=NORM | (Trait.RANKS_BY_DISTANCE if self.p == 2 else 0),
        )

    def _make_aperiodic_spec(self) -> KernelSpec:
        is_integer = self.p <= _MAX_INTEGER_POWER and self.p == int(self.p)
        term, postprocess = _SPECIAL_CASES.get(
            self.p, (Term.INTEGER_POWER_DIFF if is_integer else Term.POWER_DIFF, Postprocess.ROOT)
        )
        table = None
        if should_tabulate_power(self.p):
            term, table = Term.TABULATED_POWER_DIFF, make_power_table(self.p)
        # In float32, high powers overflow or underflow, so most pairs would take the fallback.
        f64_only = self.p not in (1, 2, 3, 4, math.inf)
        traits = NORM | (Trait.EUCLIDEAN if self.p == 2 else 0)
        return KernelSpec(
            (term,),
            postprocess,
            Fallback.BY_DIFFERENCE,
            self.p,
            traits,
            f64_only=f64_only,
            constants=table,
        )

    def _make_bit_kernel_spec(self) -> KernelSpec | None:
        kernel_spec = KernelSpec(
            (Term.UNEQUAL_BITS,), self._make_kernel_spec().postprocess, traits=Trait.ALWAYS_DEFINED
        )
        return kernel_spec if self.p in (1, 2) and not self._is_periodic else None

    def _get_violated_axioms(self) -> set[str]:
        return ({"triangle"} if self.p < 1 else set()) | (
            {"identity"} if self._is_periodic else set()
        )


@register_measure()
class Minkowski(Norm):
    """The p-norm of the difference, for any p > 0. It is a metric for p >= 1.

    >>> px.Minkowski(p=3)([0, 0], [3, 4])  # doctest: +ELLIPSIS
    4.4979...
    """

    formula = "(sum w abs(x - y)^p)^(1/p)"

    def __init__(self, p: float = 2, *, periods: Any = None, **options: Unpack[Options]) -> None:
        if check_real(p, "p") <= 0:
            raise ValueError(f"p must be positive, not {p}")
        self._set_parameters(p=float(p))
        super().__init__(periods=periods, **options)


@register_measure("cityblock")
class Manhattan(Norm):
    """The sum of the absolute differences.

    >>> px.Manhattan()([0, 1, 2], [4, 3, 2])
    6.0
    """

    formula = "sum w abs(x - y)"
    p = 1


@register_measure()
class Euclidean(Norm):
    """The straight-line distance.

    >>> px.Euclidean()([0, 0], [3, 4])
    5.0
    >>> px.Euclidean(periods=[24, None])([23, 0], [2, 4])
    5.0
    """

    formula = "sqrt(sum w (x - y)^2)"
    p = 2


@register_measure("sqeuclidean")
class SqEuclidean(Norm):
    """The square of the Euclidean distance, which is not a metric.

    >>> px.SqEuclidean()([0, 0], [3, 4])
    25.0
    """

    formula = "sum w (x - y)^2"
    p = 2
    _axioms = METRIC - {"triangle"}

    def _make_aperiodic_spec(self) -> KernelSpec:
        traits = NORM | Trait.SQUARED_EUCLIDEAN
        return KernelSpec((Term.SQUARED_DIFF,), Postprocess.SUM, Fallback.BY_DIFFERENCE, 2, traits)


@register_measure()
class Chebyshev(Norm):
    """The largest weighted difference. SciPy, by contrast, uses its weights only as a mask.

    >>> px.Chebyshev(weights=[0.1, 5, 1])([0, 1, 2], [4, 3, 2])
    10.0
    """

    formula = "max w abs(x - y)"
    p = math.inf
