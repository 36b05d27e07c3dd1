"""A measure whose values the user has computed already."""

import functools
import math
from typing import Self

import numpy as np

from proxim._data import precomputed
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.precomputed_errors import reject_zero_triangle
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec
from proxim._engine.sources.precomputed import encode_precomputed
from proxim._kernels.interface import Postprocess, Trait
from proxim._utils.validation import check_option
from proxim.measures._base import KINDS, Kind, Measure
from proxim.measures._binding import EncodedRows, Encoding


class Precomputed(Measure):
    """Reads its values from a matrix, which is passed instead of the rows.

    The name "precomputed" stands for `Precomputed()`. The matrix is square, or condensed as by
    SciPy's `pdist`. Where a function takes queries and a reference set, the reference is such a
    matrix, and each query is a row of its values to all the reference's rows.

    Parameters
    ----------
    kind
        "dissimilarity" or "similarity". If omitted, it is "dissimilarity", and a matrix is
        rejected if it is largest on its diagonal, has zeros beside the diagonal and not on it, or
        has a negative value. A dissimilarity that is negative only by rounding is read as 0.

    Examples
    --------
    >>> D = [[0, 1, 9], [1, 0, 7], [9, 7, 0]]
    >>> px.cluster.connected(D, "precomputed", threshold=2).tolist()
    [0, 0, 1]
    >>> px.nearest([[8, 6, 2]], D, "precomputed").indices.tolist()
    [[2]]
    """

    formula = "D[i, j]"
    bounds = (-math.inf, math.inf)
    _policies = ("raise",)
    _has_means = False
    _input_type = "matrix"
    _has_oracle = True
    _asymmetry: str | None = None  # describes an asymmetric pair of the fitted matrix

    def __init__(self, *, kind: Kind | None = None) -> None:
        self._set_parameters()
        if kind is not None:
            self._set_parameters(kind=check_option(kind, "kind", KINDS))

    def _align_columns(self, dataset: Dataset) -> Dataset:
        return precomputed.align_columns_to_rows(dataset)

    def _fit_dataset(self, dataset: Dataset, keep_names: bool, weights: Array | None) -> Self:
        """Validate the matrix `dataset`, and return a measure that declares whether it is
        symmetric.
        """
        asymmetry = precomputed.inspect_matrix(dataset := self._align_columns(dataset)).asymmetry
        if asymmetry:
            reject_zero_triangle(precomputed.get_matrix_entries(dataset), dataset.label)
        if "kind" not in self._arguments and precomputed.has_maximum_on_diagonal(dataset):
            raise ValueError(
                f"{dataset.label} is largest on its diagonal, as a similarity matrix is; say which "
                "it is with Precomputed(kind='similarity') or Precomputed(kind='dissimilarity')"
            )
        if "kind" not in self._arguments and precomputed.has_off_diagonal_zeros(dataset):
            raise ValueError(
                f"{dataset.label} has zeros beside its diagonal and not on it; put its rows and "
                "columns in the same order, or else say Precomputed(kind='dissimilarity')"
            )
        if "kind" not in self._arguments:
            precomputed.require_non_negative_entries(dataset, dataset)
        if self.kind == "similarity" and isinstance(dataset, precomputed.CondensedDataset):
            raise ValueError(
                f"{dataset.label} is condensed, so it lacks the similarity of each row with "
                "itself; pass the square matrix"
            )
        fitted = self._replace()
        vars(fitted).update(
            _asymmetry=asymmetry, _axioms=frozenset(() if asymmetry else {"symmetry"})
        )
        return fitted

    def _explain_asymmetry(self) -> str:
        return f"{self._asymmetry}; make the matrix symmetric, as (D + D.T) / 2 does"

    @functools.cached_property
    def _compiled_for_matrix(self) -> CompiledMeasure:
        return self._compile_kernel_spec(
            KernelSpec((), Postprocess.SUM, traits=Trait.ALWAYS_DEFINED)
        )

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        is_exact, asymmetry = precomputed.inspect_matrix(reference)
        is_signed = self.kind == "similarity" or precomputed.has_negative_entries(
            reference, reference
        )
        if not is_signed and "kind" not in self._arguments:
            precomputed.require_non_negative_entries(queries, reference)

        def make_source_factory(dataset: Dataset) -> EncodedRows:
            entries = (
                precomputed.get_matrix_entries(dataset)
                if is_signed
                else precomputed.clip_rounding_errors(dataset, reference)
            )
            return functools.partial(
                encode_precomputed,
                item_indices=np.arange(len(dataset), dtype=np.int64)[:, None],
                matrix=entries,
                condensed_row_count=len(dataset)
                if isinstance(dataset, precomputed.CondensedDataset)
                else 0,
                is_query=dataset is not reference,
                reads_upper=dataset is reference and not is_exact and not asymmetry,
            )

        return (
            self._compiled_for_matrix,
            make_source_factory(queries),
            make_source_factory(reference),
        )
