"""Measures built on the inner product."""

import functools
import math

from proxim._data.dataset import Dataset
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Fallback, Postprocess, RowTransform, Trait
from proxim.measures._base import MEASURE, Measure
from proxim.measures._binary import make_bit_spec, make_jaccard_spec
from proxim.measures._binding import Encoding
from proxim.measures._registry import register_measure


@register_measure()
class InnerProduct(Measure):
    """The dot product. It counts as a similarity, though it has no upper bound.

    >>> px.InnerProduct()([0, 1, 2], [4, 3, 2])
    7.0
    """

    formula = "sum w x y"
    kind = "similarity"
    bounds = (-math.inf, math.inf)
    _axioms = frozenset({"symmetry"})

    def _make_kernel_spec(self) -> KernelSpec:
        traits = Trait.EXACT_AT_ZERO | Trait.INNER_PRODUCT
        return KernelSpec((Term.PRODUCT,), Postprocess.SUM, Fallback.BY_ROW_SCALE, 2, traits)

    def _make_bit_kernel_spec(self) -> KernelSpec:
        return KernelSpec((Term.SHARED_BITS,), Postprocess.SUM)


class _Cosine(Measure):
    _axioms = MEASURE
    _row_transform = RowTransform.NO_TRANSFORM

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.PRODUCT,),
            Postprocess.COSINE,
            Fallback.BY_DIRECTION,
            p=2,
            traits=Trait.RANKS_BY_ANGLE | Trait.UNDEFINED_AT_ZERO,
            row_term=Term.PRODUCT,
            row_transform=self._row_transform,
            complement=self.kind == "dissimilarity",
        )

    def _make_bit_kernel_spec(self) -> KernelSpec | None:
        if self._row_transform != RowTransform.NO_TRANSFORM:
            return None
        return make_bit_spec(
            KernelSpec((), Postprocess.COUNT_COSINE, complement=self.kind == "dissimilarity")
        )

    @functools.cached_property
    def _compiled_for_booleans(self) -> CompiledMeasure:
        """The float kernel with the bit kernel's rounding, so a NaN affects only its own row."""
        assert self._compiled_for_bits is not None
        terms = {"terms": (Term.PRODUCT,), "row_term": Term.PRODUCT}
        return self._compile_kernel_spec(
            self._compiled_for_bits.kernel_spec.replace(**terms, symbol_bits=0)
        )

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        compiled_measure, x, y = super()._encode_operands(queries, reference)
        are_booleans = (
            compiled_measure is self._compiled
            and queries.contains_booleans
            and reference.contains_booleans
        )
        return (
            self._compiled_for_booleans
            if are_booleans and self._compiled_for_bits
            else compiled_measure,
            x,
            y,
        )


@register_measure()
class CosineSimilarity(_Cosine):
    """The cosine of the angle between two rows; undefined (NaN) for a zero row.

    >>> round(px.CosineSimilarity()([0, 1, 2], [4, 3, 2]), 6)
    0.581318
    """

    formula = "x'y / (norm(x) norm(y))"
    kind = "similarity"
    bounds = (-1, 1)


@register_measure()
class Cosine(_Cosine):
    """One minus the cosine similarity. For the triangle inequality, use Angular.

    >>> px.Cosine()([1, 2], [2, 4])
    0.0
    """

    formula = "1 - x'y / (norm(x) norm(y))"
    bounds = (0, 2)


@register_measure()
class PearsonSimilarity(_Cosine):
    """The correlation of two rows; undefined (NaN) for a constant row.

    >>> round(px.PearsonSimilarity()([0, 1, 2], [4, 3, 2]), 6)
    -1.0
    """

    formula = "cosine of x - mean(x) and y - mean(y)"
    kind = "similarity"
    bounds = (-1, 1)
    _row_transform = RowTransform.CENTER


@register_measure()
class Correlation(_Cosine):
    """One minus the correlation of two rows.

    >>> px.Correlation()([1, 2, 3], [10, 20, 30])
    0.0
    """

    formula = "1 - cosine of x - mean(x) and y - mean(y)"
    bounds = (0, 2)
    _row_transform = RowTransform.CENTER


class _Spearman(_Cosine):
    _row_transform = RowTransform.RANKS
    _takes_weights = False

    def _make_kernel_spec(self) -> KernelSpec:
        return super()._make_kernel_spec().replace(fallback=Fallback.BY_TRANSFORM)


@register_measure()
class SpearmanSimilarity(_Spearman):
    """The correlation of two rows' ranks; undefined (NaN) for a constant row.

    Ties share their average rank. With `missing="skip"`, only shared features are ranked.

    >>> round(px.SpearmanSimilarity()([4, 1, 2, 1], [1, 2, 2, 5]), 6)
    -0.833333
    """

    formula = "correlation of rank(x) and rank(y)"
    kind = "similarity"
    bounds = (-1, 1)


@register_measure()
class Spearman(_Spearman):
    """One minus the correlation of two rows' ranks.

    >>> px.Spearman()([1, 2, 3], [10, 20, 500])
    0.0
    """

    formula = "1 - correlation of rank(x) and rank(y)"
    bounds = (0, 2)


@register_measure()
class Angular(Measure):
    """The angle between two rows, in radians. It is a metric on directions.

    >>> round(px.Angular()([1, 0], [0, 5]), 6)
    1.570796
    """

    formula = "2 atan2(norm(u - v), norm(u + v)) for unit rows u, v"
    bounds = (0, math.pi)
    _axioms = MEASURE | {"triangle"}

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec(
            (Term.SQUARED_DIFF, Term.SQUARED_SUM),
            Postprocess.ANGLE,
            Fallback.BY_DIRECTION,
            p=2,
            traits=Trait.UNDEFINED_AT_ZERO | Trait.RANKS_BY_DISTANCE,
            row_transform=RowTransform.UNIT_LENGTH,
        )


class _Tanimoto(Measure):
    _axioms = MEASURE | {"identity"}

    def _make_kernel_spec(self) -> KernelSpec:
        kernel_spec = KernelSpec(
            (Term.PRODUCT,), Postprocess.TANIMOTO, Fallback.BY_JOINT_SCALE, p=2
        )
        return kernel_spec.replace(row_term=Term.PRODUCT, complement=self.kind == "dissimilarity")

    def _can_use_bits(self, dataset: Dataset) -> bool:
        """Also accept integer 0s and 1s, for which the bit and float kernels give equal values."""
        return dataset.is_boolean or (
            dataset.is_integer_matrix and self.weights is None and dataset.to_bits() is not None
        )

    def _make_bit_kernel_spec(self) -> KernelSpec:
        return make_bit_spec(make_jaccard_spec(self.kind))

    def _align_columns(self, dataset: Dataset) -> Dataset:
        if dataset.has_rdkit_counts:
            remedy = "ruzicka_similarity" if self.kind == "similarity" else "ruzicka"
            raise ValueError(
                f"{dataset.label} holds RDKit's count vectors, on which RDKit's Tanimoto is "
                f"sum min / sum max and differs from {self._name}; use measure={remedy!r} for "
                "RDKit's values, or a SciPy sparse array for this formula"
            )
        return super()._align_columns(dataset)


@register_measure()
class TanimotoSimilarity(_Tanimoto):
    """On bits, the size of the intersection over that of the union. It is 1 for two zero rows.

    >>> px.TanimotoSimilarity()([0, 1, 2], [4, 3, 2]) == 7 / 27
    True
    """

    formula = "x'y / (x'x + y'y - x'y)"
    kind = "similarity"
    bounds = (-1 / 3, 1)


@register_measure()
class TanimotoDistance(_Tanimoto):
    """One minus the Tanimoto similarity. It is a metric on binary data only, as Jaccard.

    >>> px.TanimotoDistance()([1, 1, 0, 1], [1, 0, 1, 1])
    0.5
    """

    formula = "1 - x'y / (x'x + y'y - x'y)"
    bounds = (0, 4 / 3)
