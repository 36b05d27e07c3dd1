"""Measures of differences relative to the magnitude of the values."""

import math

from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Domain, Fallback, Postprocess, RowTransform, Trait
from proxim.measures._base import MEASURE, METRIC, Measure
from proxim.measures._registry import register_measure


class _RelativeEuclidean(Measure):
    bounds = (0, 1)
    _axioms = METRIC

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SQUARED_DIFF,),
            Postprocess.RELATIVE_NORM,
            Fallback.BY_JOINT_SCALE,
            p=2,
            row_term=Term.PRODUCT,
            complement=self.kind == "similarity",
        )


@register_measure()
class RelativeEuclidean(_RelativeEuclidean):
    """Euclidean distance over the sum of the two norms; 0 for two zero rows.

    >>> px.RelativeEuclidean()([3, 0], [1, 0])
    0.5
    """

    formula = "norm(x - y) / (norm(x) + norm(y))"


@register_measure()
class RelativeEuclideanSimilarity(_RelativeEuclidean):
    """One minus the relative Euclidean distance.

    >>> round(px.RelativeEuclideanSimilarity()([0, 1, 2], [4, 3, 2]), 6)
    0.4132
    """

    formula = "1 - norm(x - y) / (norm(x) + norm(y))"
    kind = "similarity"
    _complements_a_metric = True
    _axioms = MEASURE | {"identity"}


@register_measure()
class Canberra(Measure):
    """The sum of the relative differences; a feature that is 0 in both rows adds 0.

    >>> px.Canberra()([0, 1, 2], [4, 3, 2])
    1.5
    """

    formula = "sum w abs(x - y) / (abs(x) + abs(y))"
    _axioms = METRIC

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec((Term.RELATIVE_DIFF,), Postprocess.SUM, Fallback.BY_FEATURE_SCALE)


@register_measure()
class Clark(Measure):
    """The root mean square of the relative differences; 0 / 0 adds 0.

    >>> round(px.Clark()([0, 1, 2], [4, 3, 2]), 6)
    0.645497
    """

    formula = "sqrt(mean(((x - y) / (abs(x) + abs(y)))^2))"
    bounds = (0, 1)
    _axioms = METRIC

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SQUARED_RELATIVE_DIFF,), Postprocess.ROOT_MEAN, Fallback.BY_FEATURE_SCALE
        )


@register_measure("braycurtis")
class BrayCurtis(Measure):
    """The Manhattan distance divided by the L1 norm of x + y.

    It is at most 1 on non-negative data, infinite if x = -y, and 0 for two zero rows.

    >>> px.BrayCurtis()([0, 1, 2], [4, 3, 2])
    0.5
    """

    formula = "sum w abs(x - y) / sum w abs(x + y)"
    _axioms = frozenset({"self", "symmetry", "identity"})

    def _make_kernel_spec(self) -> KernelSpec:
        terms = (Term.ABSOLUTE_DIFF, Term.ABSOLUTE_SUM)
        return KernelSpec(terms, Postprocess.RATIO, Fallback.BY_JOINT_SCALE, p=1)


@register_measure("jensenshannon")
class JensenShannon(Measure):
    """The root of the Jensen-Shannon divergence, in nats, of the rows scaled to sum to 1.

    It is a metric on distributions, and undefined (NaN) for a zero row.

    >>> round(px.JensenShannon()([1, 0], [0, 1]), 6)
    0.832555
    """

    formula = "sqrt((KL(p, m) + KL(q, m)) / 2), with m = (p + q) / 2"
    domain = "non-negative"
    bounds = (0, math.sqrt(math.log(2)))
    _axioms = MEASURE | {"triangle"}
    _takes_weights = False
    _policies = ("raise", "skip", "mean")

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.MIXTURE_ENTROPY,),
            Postprocess.JENSEN_SHANNON,
            Fallback.BY_LOG_RATIO,
            p=1,
            traits=Trait.UNDEFINED_AT_ZERO,
            row_term=Term.MIXTURE_ENTROPY,
            row_transform=RowTransform.UNIT_SUM,
            domain=Domain.NON_NEGATIVE,
        )
