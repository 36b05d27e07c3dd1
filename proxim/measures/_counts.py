"""Measures for counts, histograms and compositions."""

import math
from typing import Unpack

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Domain, Fallback, Postprocess, RowTransform, Trait
from proxim._utils.validation import check_finite
from proxim.measures._base import MEASURE, METRIC, Measure, Options
from proxim.measures._binary import make_bit_spec, make_jaccard_spec
from proxim.measures._registry import register_measure

_MAX_PSEUDOCOUNT = 1e290  # a larger pseudocount could overflow a row sum


class _Counts(Measure):
    domain = "non-negative"
    _policies: tuple[str, ...] = ("raise", "skip", "mean")


class _Ruzicka(_Counts):
    bounds = (0, 1)

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.ABSOLUTE_DIFF, Term.ABSOLUTE_SUM),
            Postprocess.OVERLAP,
            Fallback.BY_JOINT_SCALE,
            p=1,
            traits=Trait.ALWAYS_DEFINED,
            domain=Domain.NON_NEGATIVE,
            complement=self.kind == "similarity",
        )

    def _make_bit_kernel_spec(self) -> KernelSpec:
        return make_bit_spec(make_jaccard_spec(self.kind))


@register_measure()
class RuzickaSimilarity(_Ruzicka):
    """Jaccard's coefficient for counts, which RDKit calls Tanimoto. It is 1 for two zero rows.

    >>> px.RuzickaSimilarity()([4, 1, 2, 1], [1, 2, 2, 5]) == 5 / 13
    True
    """

    formula = "sum w min(x, y) / sum w max(x, y)"
    kind = "similarity"
    _axioms = MEASURE | {"identity"}
    _complements_a_metric = True


@register_measure("weighted_jaccard")
class Ruzicka(_Ruzicka):
    """One minus Ruzicka's similarity: the Jaccard distance for counts.

    >>> px.Ruzicka()([3, 0], [1, 1])
    0.75
    """

    formula = "1 - sum w min(x, y) / sum w max(x, y)"
    _axioms = METRIC


@register_measure()
class ChiSquare(_Counts):
    """Squared differences relative to the size of the counts; 0 / 0 adds 0.

    It is minus scikit-learn's `additive_chi2_kernel`. Rows are not scaled to sum to 1.

    >>> px.ChiSquare()([3, 0, 0], [1, 2, 0])
    3.0
    """

    formula = "sum w (x - y)^2 / (x + y)"
    _axioms = METRIC - {"triangle"}

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.CHI_SQUARE,),
            Postprocess.SUM,
            Fallback.BY_RELATIVE_DIFFERENCE,
            p=2,  # a term underflows as a squared difference does
            traits=Trait.ALWAYS_DEFINED,
            domain=Domain.NON_NEGATIVE,
        )


def _make_transformed_spec(
    row_transform: RowTransform, term: Term, postprocess: Postprocess, traits: int
) -> KernelSpec:
    return KernelSpec(
        (term,),
        postprocess,
        Fallback.BY_TRANSFORM,
        p=2,
        traits=traits,
        row_transform=row_transform,
        domain=Domain.NON_NEGATIVE,
    )


class _Distributions(_Counts):
    _axioms = MEASURE | {"triangle"}
    _takes_weights = False


@register_measure()
class Hellinger(_Distributions):
    """A metric on distributions. Rows are scaled to sum to 1; a zero row is undefined (NaN).

    >>> round(px.Hellinger()([4, 1, 2, 1], [1, 2, 2, 5]), 6)
    0.380358
    """

    formula = "norm(sqrt(p) - sqrt(q)) / sqrt(2)"
    bounds = (0, 1)

    def _make_kernel_spec(self) -> KernelSpec:
        traits = Trait.UNDEFINED_AT_ZERO | Trait.RANKS_BY_DISTANCE
        return _make_transformed_spec(
            RowTransform.SQRT_PROBABILITIES, Term.SQUARED_DIFF, Postprocess.HALF_CHORD, traits
        )


@register_measure()
class KullbackLeibler(_Distributions):
    """The divergence of x from y, in nats, of the rows scaled to sum to 1. It is asymmetric.

    It is infinite if a feature is 0 in y and positive in x, and undefined (NaN) for a zero row.

    >>> round(px.KullbackLeibler()([4, 1, 2, 1], [1, 2, 2, 5]), 6)
    0.628468
    """

    formula = "sum p ln(p / q)"
    _axioms = frozenset({"self"})

    def _make_kernel_spec(self) -> KernelSpec:
        term, postprocess = Term.CROSS_ENTROPY, Postprocess.RELATIVE_ENTROPY
        return _make_transformed_spec(
            RowTransform.LOG_PROBABILITIES, term, postprocess, Trait.UNDEFINED_AT_ZERO
        )


@register_measure()
class Wasserstein(_Distributions):
    """The earth mover's distance between histograms over ordered bins of width 1.

    Rows are scaled to sum to 1; a zero row is undefined (NaN).

    >>> px.Wasserstein()([5, 0, 0], [0, 0, 1])
    2.0
    """

    formula = "sum abs(cumsum(p) - cumsum(q))"
    _policies = ("raise", "mean")  # skipping a bin would shift the later bins

    def _make_kernel_spec(self) -> KernelSpec:
        term, postprocess = Term.ABSOLUTE_DIFF, Postprocess.TRANSFORMED_SUM
        return _make_transformed_spec(
            RowTransform.CUMULATIVE_PROBABILITIES, term, postprocess, Trait.UNDEFINED_AT_ZERO
        )


@register_measure()
class Aitchison(_Counts):
    """A metric on compositions: the Euclidean distance of centred logarithms.

    `pseudocount` is added to every value first. If it is 0, a zero value raises ValueError.

    >>> round(px.Aitchison()([4, 1, 2, 1], [1, 2, 2, 5]), 6)
    2.186929
    """

    formula = "sqrt(sum w (ln(x / y) - mean(ln(x / y)))^2)"
    domain = "positive"
    pseudocount: float
    _axioms = MEASURE | {"triangle"}

    def __init__(self, pseudocount: float = 0, **options: Unpack[Options]) -> None:
        if check_finite(pseudocount, "pseudocount") > _MAX_PSEUDOCOUNT:
            raise ValueError(f"pseudocount must be at most 1e290, not {pseudocount}")
        self._set_parameters(pseudocount=float(pseudocount))
        if pseudocount:
            vars(self)["domain"] = "non-negative"
        super().__init__(**options)

    def _make_kernel_spec(self) -> KernelSpec:
        traits = Trait.ALWAYS_DEFINED | Trait.RANKS_BY_DISTANCE
        kernel_spec = _make_transformed_spec(
            RowTransform.LOG_RATIOS, Term.SQUARED_DIFF, Postprocess.TRANSFORMED_NORM, traits
        )
        return kernel_spec.replace(constants=[self.pseudocount])

    def _check_values(self, dataset: Dataset, values: Array) -> None:
        is_zero = values == (math.nan if self.pseudocount else 0)
        is_zero[:, list(self._ignored_columns)] = False
        for row, column in np.argwhere(is_zero)[:1].tolist():
            raise ValueError(
                f"{dataset.describe_cell(row, column)} is 0, which has no logarithm; give "
                "Aitchison a pseudocount to add to every value, such as pseudocount=1 for counts"
            )
