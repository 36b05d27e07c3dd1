"""Similarity of degrees of membership."""

import math
from typing import Unpack

from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Domain, Fallback, Postprocess, Trait
from proxim._utils.validation import check_real
from proxim.measures._base import Measure, Options
from proxim.measures._registry import register_measure


@register_measure()
class FuzzySimilarity(Measure):
    """The degree to which two rows of values in [0, 1] are both true or both false.

    The self-similarity is not constant (lowest at 1/2), so it is not a measure in the strict sense.

    >>> px.FuzzySimilarity()([0.75, 0.75, 0.75], [1, 1, 1])
    2.25
    """

    formula = "(sum w max(min(1 - x, 1 - y), min(x, y))^q)^(1/q)"
    domain = "fuzzy"
    kind = "similarity"
    q: float
    _axioms = frozenset({"bounded", "symmetry"})
    _policies = ("raise", "skip", "mean")

    def __init__(self, q: float = 1, **options: Unpack[Options]) -> None:
        if check_real(q, "q") <= 0:
            raise ValueError(f"q must be positive, not {q}")
        self._set_parameters(q=float(q))
        super().__init__(**options)

    def _make_kernel_spec(self) -> KernelSpec:
        special_cases = {
            1: (Term.AGREEMENT, Postprocess.SUM),
            math.inf: (Term.MAX_AGREEMENT, Postprocess.MAX_TERM),
        }
        term, postprocess = special_cases.get(self.q, (Term.POWER_AGREEMENT, Postprocess.ROOT))
        domain, traits = Domain.UNIT_INTERVAL, Trait.ALWAYS_DEFINED
        return KernelSpec(
            (term,), postprocess, Fallback.BY_DIFFERENCE, self.q, traits, domain=domain
        )
