"""Coefficients of binary rows, from the 2 x 2 contingency table: both, only x, only y, neither."""

from typing import Unpack

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Domain, Postprocess, Trait
from proxim._statistics import Moments
from proxim._utils.validation import check_finite
from proxim.measures._base import MEASURE, METRIC, Kind, Measure, Options
from proxim.measures._registry import register_measure

Coefficients = tuple[float, float, float, float]

_CONTINGENCY_TERMS = (Term.PRODUCT, Term.ONLY_X, Term.ONLY_Y, Term.NEITHER)
_MAX_INTEGER_COEFFICIENT = 1024  # the limit for an exact change of basis to marginal counts
_TIE_TOLERANCE = 1e-14  # covers the rounding error of a mean


def make_ratio_spec(
    numerator: Coefficients, denominator: Coefficients, empty_value: float = 0
) -> KernelSpec:
    """Return the ratio of two linear combinations of the counts, with `empty_value` for 0 / 0."""
    return KernelSpec(
        _CONTINGENCY_TERMS,
        Postprocess.COUNT_RATIO,
        domain=Domain.BINARY,
        traits=Trait.ALWAYS_DEFINED if empty_value == empty_value else 0,
        ratio=(*numerator, *denominator, empty_value),
    )


def make_jaccard_spec(kind: Kind) -> KernelSpec:
    """Return the spec of Jaccard's coefficient, which equals Tanimoto's and Ruzicka's on bits."""
    if kind == "similarity":
        return make_ratio_spec((1, 0, 0, 0), (1, 1, 1, 0), empty_value=1)
    return make_ratio_spec((0, 1, 1, 0), (1, 1, 1, 0))


def make_bit_spec(kernel_spec: KernelSpec) -> KernelSpec:
    """Return `kernel_spec` for packed bits. One popcount per pair and per row suffices."""
    kernel_spec = kernel_spec.replace(terms=(Term.SHARED_BITS,), row_term=Term.SHARED_BITS)
    ratio = kernel_spec.ratio
    if ratio is None or any(
        coefficient % 1 or coefficient > _MAX_INTEGER_COEFFICIENT for coefficient in ratio
    ):
        return kernel_spec
    ratio = (*_to_marginal_basis(*ratio[:4]), *_to_marginal_basis(*ratio[4:8]), ratio[8])
    return kernel_spec.replace(postprocess=Postprocess.BIT_RATIO, ratio=ratio)


def _to_marginal_basis(both: float, only_x: float, only_y: float, neither: float) -> Coefficients:
    """Return the coefficients in the basis (intersection, x popcount, y popcount, bit count)."""
    return both - only_x - only_y + neither, only_x - neither, only_y - neither, neither


class _Binary(Measure):
    domain = "binary"
    bounds: tuple[float, float] = (0, 1)
    _axioms = METRIC
    _policies = ("raise", "skip", "mean")
    _has_means = False

    def _make_bit_kernel_spec(self) -> KernelSpec:
        return make_bit_spec(self._make_kernel_spec())

    def _can_use_bits(self, dataset: Dataset) -> bool:
        return self.weights is None and dataset.to_bits() is not None

    def _compute_fill_values(self, moments: Moments) -> Array:
        """Return each feature's more frequent value, and 0 in a tie."""
        return np.where(moments.mean > 0.5 + _TIE_TOLERANCE, 1.0, 0.0)


@register_measure()
class Jaccard(_Binary):
    """The fraction of the features in either row that are not in both; 0 for two empty rows.

    >>> px.Jaccard()([1, 1, 0, 1], [1, 0, 1, 1])
    0.5
    """

    formula = "differing / (both + differing)"

    def _make_kernel_spec(self) -> KernelSpec:
        return make_jaccard_spec(self.kind)


@register_measure()
class Dice(_Binary):
    """As Jaccard, with shared features counted twice.

    >>> px.Dice()([1, 1, 0, 0], [1, 0, 1, 0])
    0.5
    """

    formula = "differing / (2 both + differing)"
    _axioms = MEASURE | {"identity"}

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((0, 1, 1, 0), (2, 1, 1, 0))


@register_measure()
class JaccardSimilarity(_Binary):
    """The fraction of the features in either row that are in both; 1 for two empty rows.

    >>> px.JaccardSimilarity()([1, 1, 0, 1], [1, 0, 0, 0]) == 1 / 3
    True
    """

    formula = "both / (both + differing)"
    kind = "similarity"
    _axioms = MEASURE | {"identity"}
    _complements_a_metric = True

    def _make_kernel_spec(self) -> KernelSpec:
        return make_jaccard_spec(self.kind)


@register_measure()
class DiceSimilarity(_Binary):
    """As JaccardSimilarity, with shared features counted twice.

    >>> px.DiceSimilarity()([1, 1, 0, 1], [1, 0, 0, 0])
    0.5
    """

    formula = "2 both / (2 both + differing)"
    kind = "similarity"
    _axioms = MEASURE | {"identity"}

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((2, 0, 0, 0), (2, 1, 1, 0), empty_value=1)


@register_measure("rogerstanimoto")
class RogersTanimoto(_Binary):
    """As Hamming, with differing features counted twice.

    >>> px.RogersTanimoto()([1, 1, 0], [1, 0, 0])
    0.5
    """

    formula = "2 differing / (both + neither + 2 differing)"

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((0, 2, 2, 0), (1, 2, 2, 1))


@register_measure("russellrao")
class RussellRao(_Binary):
    """The fraction of all features that are not in both rows. The self-distance can exceed 0.

    >>> px.RussellRao()([1, 1, 0, 0], [1, 0, 1, 0])
    0.75
    """

    formula = "(differing + neither) / (both + differing + neither)"
    _axioms = frozenset({"bounded", "symmetry", "identity", "triangle"})

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((0, 1, 1, 1), (1, 1, 1, 1))


@register_measure("sokalsneath")
class SokalSneath(_Binary):
    """As Jaccard, with differing features counted twice.

    >>> px.SokalSneath()([1, 1, 0, 0], [1, 0, 1, 0])
    0.8
    """

    formula = "2 differing / (both + 2 differing)"

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((0, 2, 2, 0), (1, 2, 2, 0))


@register_measure()
class Yule(_Binary):
    """One minus Yule's coefficient of association; 0 where that is 0 / 0.

    >>> px.Yule()([1, 1, 0, 0], [1, 0, 1, 0])
    1.0
    """

    formula = "2 only_x only_y / (both neither + only_x only_y)"
    bounds = (0, 2)
    _axioms = MEASURE

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(_CONTINGENCY_TERMS, Postprocess.YULE, domain=Domain.BINARY)


@register_measure()
class TverskySimilarity(_Binary):
    """Tanimoto, with the features only in x weighted by alpha, and those only in y by beta.

    It is asymmetric unless `alpha` equals `beta`, and 1 where the formula is 0 / 0.

    >>> px.TverskySimilarity(alpha=1, beta=0)([1, 1, 0, 0], [1, 0, 1, 1])
    0.5
    """

    formula = "both / (both + alpha only_x + beta only_y)"
    kind = "similarity"
    alpha: float
    beta: float
    _axioms = MEASURE | {"identity"}

    def __init__(self, alpha: float = 1, beta: float = 1, **options: Unpack[Options]) -> None:
        self._set_parameters(alpha=check_finite(alpha, "alpha"), beta=check_finite(beta, "beta"))
        super().__init__(**options)

    def _make_kernel_spec(self) -> KernelSpec:
        return make_ratio_spec((1, 0, 0, 0), (1, self.alpha, self.beta, 0), empty_value=1)

    def _get_violated_axioms(self) -> set[str]:
        violated_axioms = {"symmetry"} if self.alpha != self.beta else set()
        return violated_axioms if self.alpha and self.beta else violated_axioms | {"identity"}
