"""Gower's coefficient, for tables that mix numbers, dates, categories and missing values."""

import functools
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_rows_or_row
from proxim._data.sparse import CsrRows
from proxim._data.storages import SparseDataset
from proxim._data.symbols import require_same_types
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import Fallback, Postprocess, Trait
from proxim._utils.validation import Integer, check_bool, check_integer, is_sequence
from proxim.measures import _mixed, _parameters
from proxim.measures._base import MEASURE, METRIC, Measure
from proxim.measures._binding import Encoding
from proxim.measures._fitting import Estimator
from proxim.measures._gower_fitting import SCALE_ESTIMATOR
from proxim.measures._registry import register_measure

_PRESENCE_RANGE = -1  # marks a presence column for the kernel
_NOMINAL_RANGE = 2.0**-300  # so small that any difference reaches the cap of 1


class _Gower(Measure):
    domain = "mixed"
    scales: Any
    clip = False
    _policies = ("skip", "raise")
    _statistic_names = ("scales",)
    _parameter_ndims: ClassVar = {"weights": 1}
    _has_means = False
    _default_bound = 1

    def __init__(
        self,
        *,
        kinds: Any = None,
        weights: Any = None,
        clip: bool = False,
        min_shared: Integer | None = None,
        missing: str = "skip",
        columns: Sequence[Hashable] | None = None,
        scales: Sequence[Sequence[Any]] | None = None,
    ) -> None:
        self._set_kinds(kinds)
        if check_bool(clip, "clip"):
            self._set_parameters(clip=True)
            vars(self)["bounds"] = (0, 1)
        self._set_parameters(scales=scales and _mixed.normalize_scales(scales))
        if hasattr(weights, "keys") and not isinstance(weights, Mapping):
            series, is_row = read_rows_or_row(weights, "weights")
            if is_row and series.names:
                if len(set(series.names)) < series.feature_count:
                    raise ValueError("weights names a column more than once")
                weights = dict(zip(series.names, weights, strict=True))
        if columns is not None and isinstance(weights, Mapping):
            weights = _parameters.order_values_by_column(weights, tuple(columns), 1, "weights")
        if min_shared is not None:
            self._set_parameters(min_shared=check_integer(min_shared, "min_shared", 1))
        super().__init__(weights=weights, missing=missing, columns=columns)

    def _set_kinds(self, kinds: Any) -> None:
        if kinds is not None:
            if not is_sequence(kinds):
                raise TypeError("kinds must give one kind per column, in order or by name")
            kinds = _parameters.to_builtin(dict(kinds) if hasattr(kinds, "keys") else kinds)
            for kind in kinds.values() if isinstance(kinds, dict) else kinds:
                _mixed.check_kind(kind)
        vars(self)["_arguments"] = {"kinds": kinds}

    @property
    def kinds(self) -> Any:
        """Each column's kind, by name or, without names, by position. If unfitted, as passed."""
        if self.scales is None:
            return self._arguments["kinds"]
        names = self.columns or range(len(self.scales))
        return MappingProxyType(dict(zip(names, (s.kind for s in self.scales), strict=True)))

    def _get_repr_parameters(self) -> dict[str, Any]:
        if self.scales is None:
            return self._arguments
        return self._arguments | {"kinds": self.kinds, "scales": None, "columns": None}

    def _parse_feature_parameters(self) -> None:
        super()._parse_feature_parameters()
        if self.scales is not None:
            vars(self)["_feature_count"] = len(self.scales)

    def _resolve_names(self, dataset: Dataset) -> Self:
        if self._unresolved_parameters and dataset.names is None:
            indices = tuple(range(dataset.feature_count))
            return self._replace(
                weights=_parameters.order_values_by_column(self.weights, indices, 1, "weights")
            )
        return super()._resolve_names(dataset)

    def _find_declared_names(self, dataset: Dataset) -> Collection[Hashable]:
        kinds = self._arguments["kinds"] or {}
        names = kinds if isinstance(kinds, Mapping) else dataset.names or ()
        return {*names, *super()._find_declared_names(dataset)}

    def _get_violated_axioms(self) -> set[str]:
        """With presence columns, the triangle inequality needs every term to be at most 1."""
        kinds = {scale.kind for scale in self.scales or ()}
        is_capped = self.clip or kinds <= {"presence", "nominal"}
        return {"triangle"} if "presence" in kinds and not is_capped else set()

    def _get_estimator(self) -> Estimator:
        return SCALE_ESTIMATOR

    def _make_kernel_spec(self) -> KernelSpec:
        term = Term.CAPPED_DIFF if self.clip else Term.RANGE_SCALED_DIFF
        nominal_range = (
            _NOMINAL_RANGE if self.clip else -_NOMINAL_RANGE
        )  # a negative range makes the kernel clip at 1
        ranges = [
            _PRESENCE_RANGE if s.kind == "presence" else s.range or nominal_range
            for s in self.scales
        ]
        is_mean = self.min_shared == 1 and _PRESENCE_RANGE not in ranges
        return KernelSpec(
            (term,) if is_mean else (term, Term.COUNTED_WEIGHT, Term.ONE),
            Postprocess.MEAN if is_mean else Postprocess.GOWER,
            Fallback.BY_RANGE,
            complement=self.kind == "similarity",
            f64_only=True,
            scales=np.array(ranges, float),
            min_shared=self.min_shared,
            traits=Trait.PAIR_USES_TILE,
        )

    @functools.cached_property
    def _compiled_for_codes(self) -> CompiledMeasure:
        return self._compiled or self._compile_kernel_spec(self._make_kernel_spec())

    def _compile_numeric_kernel(self) -> CompiledMeasure | None:
        return super()._compile_numeric_kernel() if _mixed.can_skip_encoding(self.scales) else None

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        if self._compiled and queries.is_exact_matrix() and reference.is_exact_matrix():
            return super()._encode_operands(queries, reference)

        ignored_columns = self._ignored_columns
        require_same_types(queries, reference, ignored_columns)

        def encode_dataset(
            dataset: Dataset, codebooks: list[dict[Hashable, int]]
        ) -> Array | CsrRows:
            columns = (
                np.zeros(len(dataset))
                if k in ignored_columns
                else _mixed.encode_column(dataset, k, scale, codebooks[k])
                for k, scale in enumerate(self.scales)
            )
            if isinstance(dataset, SparseDataset):
                return CsrRows.from_columns(columns, len(dataset))
            values = np.empty((len(dataset), dataset.feature_count), order="F")
            for index, column in enumerate(columns):
                values[:, index] = column
            return values

        def encode_reference() -> tuple[Array | CsrRows, list[dict[Hashable, int]]]:
            # Encode 0 as 0, so that sparse rows stay sparse.
            codebooks: list[dict[Hashable, int]] = [{0: 0} for _ in self.scales]
            return encode_dataset(reference, codebooks), codebooks

        y, codebooks = reference.get_or_compute(
            ("codes", self._compiled_for_codes), encode_reference
        )
        x = (
            y
            if queries is reference
            else encode_dataset(queries, [dict(codebook) for codebook in codebooks])
        )
        return self._compiled_for_codes, x, y


@register_measure()
class Gower(_Gower):
    """The weighted mean of per-column distances, over the columns present in both rows.

    It agrees with `daisy` in R's cluster package, if booleans are declared "presence" as `daisy`
    treats them. It is a metric on complete data only.

    Parameters
    ----------
    kinds
        "numeric", "ordinal", "nominal" or "presence", or the levels of an ordinal column as a
        list; in order, or by name for some columns. The others are inferred.
    weights
        In order, or by name for some columns. The others have weight 1.
    clip
        Whether a difference beyond the fitted range counts as 1. By default it is not clipped,
        so the distance of a new row can exceed 1.
    min_shared
        A pair with fewer columns present in both rows is undefined (NaN). By default, a row with
        under half as many non-missing columns as the median row is never a neighbour.
    missing
        "skip", or "raise" to reject missing values.
    scales
        The per-column statistics that `fit` estimates.

    Examples
    --------
    >>> gower = px.Gower.fit({"age": [20, 30, 60], "town": ["Ayr", "Ely", None]})
    >>> gower({"age": 20, "town": "Ayr"}, {"town": "Ely", "age": 30})
    0.625
    """

    formula = "mean of abs(x - y) / range, or of x != y, by column"
    _axioms = METRIC


@register_measure()
class GowerSimilarity(_Gower):
    """One minus Gower's distance. It takes the same parameters.

    >>> px.GowerSimilarity.fit([[0], [4]])([0], [1])
    0.75
    """

    formula = "1 - Gower"
    kind = "similarity"
    bounds = (-math.inf, 1)
    _complements_a_metric = True
    _axioms = MEASURE | {"identity"}
