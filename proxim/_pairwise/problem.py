"""A measure bound to two datasets, and the calls of the engine's reductions on their pairs."""

import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from proxim._core import (
    ExtremeSearch,
    compute_aggregates,
    compute_matrix,
    finalize_aggregates,
    make_aggregate_states,
)
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.row_arguments import read_sample_weight
from proxim._data.sparse import CsrRows
from proxim._engine import executor
from proxim._engine.parallel import BadValueError
from proxim._engine.prepared import PreparedDataset
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.types import PairLayout
from proxim._kernels.interface import Aggregation
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure
from proxim.measures._binding import bind_datasets, raise_bad_value, read_rows, wrap_rows
from proxim.measures._fitting import (
    check_identifiers,
    fit_missing_statistics,
    require_fitted_measure,
)
from proxim.measures._registry import MeasureLike, as_measure

T = TypeVar("T")

_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)


class Problem:
    """`x` and `y` are the encoded rows of `queries` and `reference`, or subsets of them.

    Row indices in results are relative to the subset.
    """

    __slots__ = ("measure", "queries", "reference", "x", "y")

    def __init__(
        self,
        measure: Measure,
        queries: Dataset,
        reference: Dataset,
        x: EncodedDataset,
        y: EncodedDataset,
    ) -> None:
        self.measure, self.queries, self.reference = measure, queries, reference
        self.x, self.y = x, y

    @classmethod
    def from_query_and_reference(
        cls,
        measure: MeasureLike,
        X: Any,
        Y: Any,
        labels: str = "XY",
        is_search: bool = False,
        sample_weight: Any = None,
    ) -> Self:
        """Bind `X` to the reference `Y`, or to itself, and fit `measure` to the reference.

        `labels` has one letter to name each argument in errors. With `is_search`, X may be one row.
        The caller's `sample_weight` weights the reference in fitting.
        """
        measure = as_measure(measure)
        if Y is None:
            queries = reference = read_rows(measure, X, labels[0])
        else:
            reference = read_rows(measure, Y, labels[1])
            queries = read_rows(measure, X, labels[0], reference if is_search else None)
        # Statistics need two rows, but d(x, x) does not depend on them, so duplicate a single row.
        may_need_fitting = Y is None and measure._compiled is None
        is_single_pair = (
            may_need_fitting and len(reference) == 1 and measure._get_unfitted_statistics()
        )
        if is_single_pair:
            fitted = fit_missing_statistics(measure, reference.take([0, 0]))
        elif sample_weight is None:
            fitted = fit_missing_statistics(measure, reference)
        else:
            weights = read_sample_weight(sample_weight, reference)
            fitted = fit_missing_statistics(measure, reference, weights=weights)
        return cls.from_datasets(fitted, queries, reference)

    @classmethod
    def from_two_sets(cls, measure: MeasureLike, X: Any, Y: Any, labels: str = "XY") -> Self:
        """Bind `X` and `Y`, of which neither supplies statistics, so `measure` must be fitted."""
        measure = as_measure(measure)
        x_dataset, y_dataset = read_rows(measure, X, labels[0]), read_rows(measure, Y, labels[1])
        fitted = require_fitted_measure(measure, x_dataset if x_dataset.names else y_dataset)
        check_identifiers(measure, x_dataset)
        check_identifiers(measure, y_dataset)
        return cls.from_datasets(fitted, x_dataset, y_dataset)

    @classmethod
    def from_datasets(cls, measure: Measure, queries: Dataset, reference: Dataset) -> Self:
        """Bind the fitted `measure` to `queries` and `reference`."""
        return cls(measure, *bind_datasets(measure, queries, reference))

    @property
    def dtype(self) -> np.dtype[Any]:
        return _F32 if self.x.is_f32 else _F64

    @property
    def library(self) -> str | None:
        """The name of the frame library of the input, if it was a frame."""
        return self.queries.library or self.reference.library

    @property
    def pair_count(self) -> int:
        return len(self.x) * len(self.y)

    @property
    def is_symmetric(self) -> bool:
        return "symmetry" in self.measure.axioms

    def require_symmetry(self, operation: str) -> None:
        """Raise a ValueError that names `operation` unless the measure is symmetric."""
        if not self.is_symmetric:
            raise ValueError(
                f"{operation} needs a symmetric measure, but {self.measure._explain_asymmetry()}"
            )

    def round_to_dtype(self, values: Any) -> Any:
        """Return `values`, a number or an array, rounded to the dtype of the results."""
        if not self.x.is_f32:
            return values
        with np.errstate(over="ignore"):
            return (
                np.float32(values) if isinstance(values, np.ndarray) else float(np.float32(values))
            )

    # Related problems

    def with_encoded(self, x: EncodedDataset, y: EncodedDataset) -> Self:
        return type(self)(self.measure, self.queries, self.reference, x, y)

    def select_pairs(self, rows: Any = None, columns: Any = None) -> Self:
        """Return the problem of `rows` of x against `columns` of y. None selects all rows."""
        x = self.x if rows is None else self.x.take(rows)
        if rows is columns and self.x is self.y:
            return self.with_encoded(x, x)
        return self.with_encoded(x, self.y if columns is None else self.y.take(columns))

    def with_points(self, x: Array | CsrRows | None, y: Array | CsrRows) -> Self:
        """Return the float64 problem of the points `x` and `y`. If `x` is None, x is kept."""
        compiled_measure = (
            self.measure._compiled
            if self.y.compiled_measure.kernel_spec.symbol_bits
            else self.y.compiled_measure
        )
        assert compiled_measure is not None
        y_points = wrap_rows(compiled_measure, y, self.y.feature_count, False)
        if x is None:
            return self.with_encoded(self.x.with_measure(compiled_measure, False), y_points)
        return self.with_encoded(
            y_points if x is y else wrap_rows(compiled_measure, x, self.x.feature_count, False),
            y_points,
        )

    def restrict_to_queries(self) -> Self:
        return type(self)(self.measure, self.queries, self.queries, self.x, self.x)

    def restrict_to_reference(self) -> Self:
        return type(self)(self.measure, self.reference, self.reference, self.y, self.y)

    def swap_datasets(self) -> Self:
        """Return the problem whose matrix is the transpose of this one's."""
        x, y = self.y, self.x
        if not self.is_symmetric:
            compiled_measure = x.compiled_measure.kernel_spec.swap_arguments().compile()
            x, y = (
                x.with_measure(compiled_measure, x.is_f32),
                y.with_measure(compiled_measure, y.is_f32),
            )
        return type(self)(self.measure, self.reference, self.queries, x, y)

    def prepare_reference(self, scheduler: Scheduler, as_index: bool = False) -> Self:
        """Return the problem with y validated, and packed or, with `as_index`, indexed."""
        y = self.run_reduction(
            lambda _, y, *arguments: PreparedDataset(y).prepare_dataset(*arguments),
            scheduler,
            as_index,
        )
        return self.with_encoded(y if self.x is self.y else self.x, y)

    # Reductions

    def run_reduction(
        self, reduction: Callable[..., T], scheduler: Scheduler, *arguments: Any
    ) -> T:
        """Call the engine's entry point `reduction`, and report the cell of a rejected value."""
        try:
            return reduction(self.x, self.y, scheduler, *arguments)
        except BadValueError:
            pass
        raise_bad_value(self.measure, self.queries, self.reference, self.x, self.y)

    def check_values(self, scheduler: Scheduler) -> None:
        """Validate every value now. Otherwise the kernels do so while packing the rows."""
        self.run_reduction(executor.check_rows, scheduler)

    def compute_matrix(self, scheduler: Scheduler) -> Array:
        out = np.empty((len(self.x), len(self.y)), self.dtype)
        self.run_reduction(compute_matrix, scheduler, out)
        return out

    def compute_paired_values(self, scheduler: Scheduler, dtype: type | None = None) -> Array:
        """Return the value of each row of x with the same row of y."""
        out = np.empty(len(self.x), dtype or self.dtype)
        self.run_reduction(compute_matrix, scheduler, out[None], PairLayout.PAIRED)
        return out

    def compute_aggregate_states(
        self,
        scheduler: Scheduler,
        aggregation: Aggregation,
        offsets: Array | None = None,
        limit: float = math.nan,
        skip_self: bool = False,
        column_extremes: Array | None = None,
        weights: Array | None = None,
    ) -> Array:
        """Return each row's aggregate state per segment of columns; see `compute_aggregates`."""
        states = make_aggregate_states(
            len(self.x), 1 if offsets is None else len(offsets) - 1, aggregation
        )
        self.run_reduction(
            compute_aggregates,
            scheduler,
            aggregation,
            states,
            offsets,
            limit,
            skip_self,
            column_extremes,
            weights,
        )
        return states

    def find_best_values_pruned(
        self, scheduler: Scheduler, aggregation: Aggregation
    ) -> Array | None:
        """Return each row's best value, or None if the selected plan prunes no pairs."""
        states = make_aggregate_states(len(self.x), 1, aggregation)
        search = self.run_reduction(ExtremeSearch, scheduler, aggregation, states)
        if not search.plan.is_pruning:
            return None
        self.run_reduction(lambda *_: search.run(), scheduler)
        return finalize_aggregates(aggregation, states)[:, 0]
