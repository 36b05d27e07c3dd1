"""Measures on symbols, which are compared only for equality."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array, read_column
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_row
from proxim._data.storages import make_dataset, replace_storage
from proxim._data.symbols import (
    encode_dataset_symbols,
    get_column_symbols,
    is_exact_number,
    require_same_types,
)
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._kernels.interface import MissingPolicy, Postprocess
from proxim.measures._base import MEASURE, METRIC, Measure, Options
from proxim.measures._binding import Encoding, get_numeric_rows
from proxim.measures._fitting import Estimator
from proxim.measures._modes import MODE_ESTIMATOR
from proxim.measures._registry import register_measure

_PACKED_TERMS = {
    8: {Term.UNEQUAL: Term.UNEQUAL_BYTES, Term.EITHER_PRESENT: Term.EITHER_BYTES},
    16: {Term.UNEQUAL: Term.UNEQUAL_SHORTS, Term.EITHER_PRESENT: Term.EITHER_SHORTS},
}


class _Discrete(Measure):
    """The base class of the measures on symbols. Their `mean` parameter is each feature's mode."""

    domain = "symbols"
    bounds: tuple[float, float] = (0, 1)
    absent: Hashable = None
    _axioms = METRIC
    _policies = ("raise", "skip", "mean")
    _parameter_ndims: ClassVar = {"weights": 1}
    _has_means = False

    def _parse_feature_parameters(self) -> None:
        if self.mean is not None and not (isinstance(self.mean, Mapping) and self.columns is None):
            row = _read_symbols(self.mean, "mean")
            self._set_parameters(columns=self.columns or row.names)
            row = row.align_columns(self.columns, None, "the data")
            self._set_parameters(mean=_get_row_symbols(row))
        super()._parse_feature_parameters()
        if isinstance(self.mean, tuple):
            if self._feature_count not in (None, len(self.mean)):
                raise ValueError(
                    f"mean has {len(self.mean)} symbols for {self._feature_count} features"
                )
            vars(self)["_feature_count"] = len(self.mean)

    def _get_estimator(self) -> Estimator:
        return MODE_ESTIMATOR

    def _compile_numeric_kernel(self) -> CompiledMeasure | None:
        if self.absent not in (None, 0):
            return None
        if self.mean is None:
            return self._compiled_for_codes
        if not all(map(is_exact_number, self.mean)):
            return None
        kernel_spec = self._compiled_for_codes.kernel_spec
        fill = np.delete(np.array(self.mean, float), sorted(self._ignored_columns))
        return kernel_spec.replace(missing_policy=MissingPolicy.IMPUTE, imputation=fill).compile()

    @functools.cached_property
    def _compiled_for_codes(self) -> CompiledMeasure:
        return self._compile_kernel_spec(
            self._make_kernel_spec(), applies_policy=self.missing == "skip"
        )

    @functools.cached_property
    def _compiled_by_symbol_bits(self) -> dict[int, CompiledMeasure]:
        kernel_spec = self._make_kernel_spec().replace(f64_only=True)
        return {
            symbol_bits: self._compile_kernel_spec(
                kernel_spec.replace(
                    terms=tuple(map(terms.__getitem__, kernel_spec.terms)), symbol_bits=symbol_bits
                ),
                applies_policy=False,
            )
            for symbol_bits, terms in _PACKED_TERMS.items()
        }

    def _encode_operands(self, queries: Dataset, reference: Dataset) -> Encoding:
        datasets = (queries, reference)
        compiled_measure = self._compiled
        if compiled_measure and all(map(self._can_use_bits, datasets)) and self._compiled_for_bits:
            return super()._encode_operands(queries, reference)
        if not compiled_measure or not all(dataset.is_exact_matrix() for dataset in datasets):
            compiled_measure, datasets = (
                self._compiled_for_codes,
                self._encode_datasets(queries, reference),
            )
        value_ranges = [dataset.get_integer_range() for dataset in datasets]
        if self.weights is None and value_ranges[0] and value_ranges[1]:
            # Reduction modulo 2**symbol_bits keeps 0 at 0, and is injective if `span` is smaller.
            span = max(value_ranges[0][1], value_ranges[1][1]) - min(
                value_ranges[0][0], value_ranges[1][0]
            )
            for symbol_bits, packed_measure in self._compiled_by_symbol_bits.items():
                if span < 2**symbol_bits:
                    return (
                        packed_measure,
                        _downcast_integers(datasets[0], symbol_bits),
                        _downcast_integers(datasets[1], symbol_bits),
                    )
        return (
            compiled_measure,
            get_numeric_rows(self, datasets[0]),
            get_numeric_rows(self, datasets[1]),
        )

    def _encode_datasets(self, queries: Dataset, reference: Dataset) -> tuple[Dataset, Dataset]:
        """Encode both datasets with the codebook of `reference`. `queries` extend a copy of it."""

        def encode_reference() -> tuple[Dataset, dict[Hashable, int]]:
            codebook = {0 if self.absent is None else self.absent: 0}
            codebook.setdefault(0, 1)
            return self._encode_symbols(reference, codebook), codebook

        require_same_types(queries, reference, self._ignored_columns, self.absent)
        encoded_reference, codebook = reference.get_or_compute(("codes", self), encode_reference)
        return encoded_reference if queries is reference else self._encode_symbols(
            queries, dict(codebook)
        ), encoded_reference

    def _encode_symbols(self, dataset: Dataset, codebook: dict[Hashable, int]) -> Dataset:
        return replace_storage(
            dataset, encode_dataset_symbols(dataset, codebook, self._ignored_columns, self.mean)
        )


def _read_symbols(row: Any, label: str) -> Dataset:
    """Read `row` as one row of symbols. A nested tuple is one symbol (a serialized time)."""
    if isinstance(row, list | tuple) and tuple in map(type, row):
        return make_dataset(label, [read_column([symbol]) for symbol in row])
    return read_row(row, label)


def _get_row_symbols(row: Dataset) -> tuple[Hashable, ...]:
    symbols = [
        symbol for index in range(row.feature_count) for symbol in get_column_symbols(row, index)
    ]
    if len(symbols) < row.feature_count:
        raise ValueError(f"{row.label} must hold symbols, not missing values")
    return tuple(symbols)


def _downcast_integers(dataset: Dataset, symbol_bits: int) -> Array:
    """Return the integers of `dataset` modulo 2**symbol_bits, in elements of that size."""

    def cast_values() -> Array:
        values = dataset.to_numbers()
        has_target_size = values.dtype.kind in "iu" and values.itemsize == symbol_bits // 8
        is_reusable = has_target_size and values.dtype.isnative
        return np.require(values, None if is_reusable else f"u{symbol_bits // 8}", ["C", "A"])

    return dataset.get_or_compute(("narrowed", symbol_bits), cast_values)


def _as_string_list(row: Any) -> list[str] | None:
    if type(row) is np.ndarray and row.dtype.kind in "UO" and row.ndim == 1:
        row = row.tolist()
    return list(row) if type(row) in (list, tuple) and {*map(type, row)} == {str} else None


class _Matches(_Discrete):
    _postprocess = Postprocess.MEAN

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec((Term.UNEQUAL,), self._postprocess, complement=self.kind == "similarity")

    def _make_bit_kernel_spec(self) -> KernelSpec:
        return self._make_kernel_spec().replace(terms=(Term.UNEQUAL_BITS,))

    def _compute_pair(self, x: Any, y: Any) -> float:
        """Encode two sequences of strings directly, which is faster than one column per string."""
        if (
            self._compiled
            and self.mean is None
            and (x_strings := _as_string_list(x))
            and (y_strings := _as_string_list(y))
        ):
            codebook: dict[Hashable, int] = {}
            return self(encode_symbols(x_strings, codebook), encode_symbols(y_strings, codebook))
        return super()._compute_pair(x, y)


@register_measure()
class Hamming(_Matches):
    """The fraction of features that differ.

    >>> px.Hamming()(list("karolin"), list("kathrin")) == 3 / 7
    True
    """

    formula = "mean(x != y)"


@register_measure()
class HammingCount(_Matches):
    """The number of features that differ.

    >>> px.HammingCount()([0, 1, 2, 1, 2, 1], [1, 0, 2, 1, 0, 1])
    3.0
    """

    formula = "sum w (x != y)"
    bounds = (0, np.inf)
    _postprocess = Postprocess.SUM


@register_measure()
class MatchingSimilarity(_Matches):
    """The fraction of features that agree.

    >>> px.MatchingSimilarity()([0, 0, 1, 2, 2], [0, 1, 1, 2, 1])
    0.6
    """

    formula = "mean(x == y)"
    kind = "similarity"
    _complements_a_metric = True
    _axioms = MEASURE | {"identity"}


class _DiscreteTanimoto(_Discrete):
    def __init__(self, absent: Hashable = None, **options: Unpack[Options]) -> None:
        self._set_parameters(
            absent=None
            if absent is None
            else _get_row_symbols(_read_symbols([absent], "absent"))[0]
        )
        super().__init__(**options)

    def _make_kernel_spec(self) -> KernelSpec:
        terms = (Term.UNEQUAL, Term.EITHER_PRESENT)
        return KernelSpec(terms, Postprocess.RATIO, complement=self.kind == "similarity")

    def _encode_symbols(self, dataset: Dataset, codebook: dict[Hashable, int]) -> Dataset:
        for index, column in enumerate(dataset.get_columns() if self.absent is None else ()):
            if column.content not in ("numbers", "booleans") and index not in self._ignored_columns:
                raise ValueError(
                    f"{dataset.label} has {column.content} in {dataset.describe_column(index)}, so "
                    f"{type(self).__name__} needs absent= to know which one means absent"
                )
        return super()._encode_symbols(dataset, codebook)


@register_measure()
class DiscreteTanimotoSimilarity(_DiscreteTanimoto):
    """The fraction of matches among the features present in either row; 1 if there are none.

    0 means absent, unless `absent` names another symbol.

    >>> px.DiscreteTanimotoSimilarity()([0, 1, 2, 1, 2, 1], [1, 0, 2, 1, 0, 1])
    0.5
    """

    formula = "sum w (x == y != 0) / sum w (x != 0 or y != 0)"
    kind = "similarity"
    _complements_a_metric = True
    _axioms = MEASURE | {"identity"}


@register_measure()
class DiscreteTanimotoDistance(_DiscreteTanimoto):
    """One minus the discrete Tanimoto similarity.

    >>> px.DiscreteTanimotoDistance(absent="-")(list("ab--"), list("ac--"))
    0.5
    """

    formula = "sum w (x != y) / sum w (x != 0 or y != 0)"
