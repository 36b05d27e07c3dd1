"""Fitting: estimates the statistics that a measure lacks from a reference dataset.

Every estimator is a map-reduce over chunks of rows, in one or more passes:

    chunk --read_chunk--> data --summarize--> summary --merge--> summary --finalize--> FitState

`fit_statistics` runs the passes on a single chunk, where there is nothing to merge, and
`proxim.dask` runs the same passes as a task graph. The estimators for numeric measures are here;
those for modes and for Gower's scales are in `_modes` and `_gower_fitting`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.identifiers import check_no_identifiers, find_candidate_indices
from proxim._data.row_arguments import to_copy_counts
from proxim._data.sparse import require_column_memory
from proxim._data.value_checks import get_finite_rows, require_non_missing_values
from proxim._statistics import Centering, Moments, WeightedRows, require_covariance_memory

if TYPE_CHECKING:
    from proxim.measures._base import Measure

M = TypeVar("M", bound="Measure")


@dataclass(eq=False, slots=True)
class FitState:
    """The input of a pass. A pass returns a new state, since parallel tasks share this one."""

    measure: "Measure"  # unfitted, with its parameters in column order
    schema: Dataset  # supplies the label and the column names; its rows are not read
    row_count: int  # the total number of copies over all chunks
    copy_counts: Array | None  # per row of all chunks; see `to_copy_counts`
    is_chunked: bool  # False if one summary covers all rows, so that `merge` is never called
    statistics: dict[str, Any]  # the results of the earlier passes, by parameter name
    centering: Centering | None = None  # the result of the covariance estimator's first pass

    def add_statistics(
        self, statistics: dict[str, Any], centering: Centering | None = None
    ) -> "FitState":
        """Return the state for the next pass. Earlier values take precedence over `statistics`."""
        statistics = statistics | self.statistics
        return FitState(
            self.measure, self.schema, self.row_count, self.copy_counts, self.is_chunked,
            statistics, centering,
        )  # fmt: skip

    def get_copy_counts(self, chunk: Dataset) -> Array | None:
        """Return the number of copies of each row of `chunk`, or None if there are no weights."""
        if self.copy_counts is None or not self.is_chunked:
            return self.copy_counts
        return self.copy_counts[chunk.row_offset : chunk.row_offset + len(chunk)]


class FitPass(NamedTuple):
    """One map-reduce over the chunks. `merge` is associative, and receives them in row order."""

    summarize: Callable[[Any, FitState], Any]
    merge: Callable[[Sequence[Any], FitState], Any]
    finalize: Callable[[Any, FitState], FitState]


def _get_chunk(chunk: Dataset, state: FitState) -> Dataset:
    return chunk


class Estimator(NamedTuple):
    """The passes that fit a measure, and the conversion of a chunk to the input of `summarize`."""

    passes: tuple[FitPass, ...]
    read_chunk: Callable[[Dataset, FitState], Any] = _get_chunk


def fit_missing_statistics(
    measure: M, dataset: Dataset, keep_names: bool = False, weights: Array | None = None
) -> M:
    """Return `measure` with the statistics that it lacks estimated from `dataset`.

    With `keep_names`, the result stores the column names even if it needed no statistics.
    `weights` is a result of `read_sample_weight`.
    """
    check_identifiers(measure, dataset)
    if measure._compiled is not None and not keep_names:
        return measure
    return measure._fit_dataset(dataset, keep_names, weights)


def fit_statistics(measure: M, dataset: Dataset, keep_names: bool, weights: Array | None) -> M:
    """Run the estimator of `measure` with `dataset` as the only chunk, if a statistic is unset."""
    measure = measure._resolve_names(dataset)
    dataset = measure._align_columns(dataset)
    if not measure._get_unfitted_statistics():
        return measure._replace(columns=measure.columns or dataset.names) if keep_names else measure
    estimator, state = start_fit(measure, dataset, len(dataset), is_chunked=False, weights=weights)
    data = estimator.read_chunk(dataset, state)
    for summarize, _, finalize in estimator.passes:
        state = finalize(summarize(data, state), state)
    return finish_fit(state)


def start_fit(
    measure: "Measure",
    schema: Dataset,
    row_count: int,
    is_chunked: bool,
    weights: Array | None = None,
) -> tuple[Estimator, FitState]:
    """Return the estimator and its initial state. The columns of `schema` are already aligned."""
    if not row_count:
        statistic_name = measure._get_unfitted_statistics()[0]
        raise ValueError(f"{schema.label} is empty, so {statistic_name} cannot be fitted")
    require_column_memory(schema.feature_count)
    measure = measure._resolve_names(schema)
    estimator = measure._get_estimator()
    if is_chunked and estimator is COVARIANCE_ESTIMATOR:
        require_covariance_memory(schema.feature_count)  # Fail before the first pass is computed.
    if weights is not None:
        weights = to_copy_counts(weights)
        row_count = round(weights.sum())
    return estimator, FitState(measure, schema, row_count, weights, is_chunked, {})


def finish_fit(state: FitState) -> Any:
    """Return the fitted measure. Statistics that the user supplied are kept."""
    measure = state.measure
    names = measure._get_unfitted_statistics()
    if "covariance" in names:
        names = [*names, "units"]  # The covariance is expressed in `units`.
    statistics = {name: state.statistics[name] for name in names}
    return measure._replace(**statistics, columns=measure.columns or state.schema.names)


def require_fitted_measure(measure: M, dataset: Dataset) -> M:
    """Return `measure` for a call without a reference set. `dataset` supplies only column names."""
    if measure._compiled is not None:
        return measure
    if measure._input_type == "matrix":
        raise ValueError(
            "a precomputed matrix has no values for two vectors or two separate sets; index the "
            "matrix, or give it whole to between_sets, point_to_set or pairwise"
        )
    if unfitted := measure._get_unfitted_statistics():
        raise ValueError(
            f"{measure._name} needs its {unfitted[0]} from data, and here there is no reference "
            f"set to take that from; use {measure._name}.fit(X)"
        )
    return measure._resolve_names(dataset)


def find_identifier_candidates(measure: "Measure", dataset: Dataset) -> list[int]:
    """Return the indices of the columns that have an identifier's name and are not declared."""
    return find_candidate_indices(dataset, measure._find_declared_names(dataset))


def check_identifiers(measure: "Measure", dataset: Dataset) -> None:
    """Raise a ValueError if `measure` would use an undeclared row identifier as a feature."""
    if dataset.names is None or dataset.has_checked_identifiers or measure._input_type == "matrix":
        return
    declared_names = measure._find_declared_names(dataset)
    if find_candidate_indices(dataset, declared_names):
        aligned = measure._align_columns(dataset)
        check_no_identifiers(aligned, declared_names, measure._takes_weights)
    dataset.has_checked_identifiers = True


# Moments: one pass


def _read_values(chunk: Dataset, state: FitState) -> WeightedRows:
    measure = state.measure
    values = get_finite_rows(
        chunk,
        allows_missing=measure.missing != "raise",
        ignored=measure._ignored_columns,
        allows_f32=True,
    )
    return WeightedRows.from_copy_counts(values, state.get_copy_counts(chunk))


def _summarize_moments(rows: WeightedRows, state: FitState) -> Moments:
    return Moments.from_values(*rows)


def _merge_moments(summaries: Sequence[Moments], state: FitState) -> Moments:
    return Moments.from_parts(summaries)


def _finalize_moments(moments: Moments, state: FitState) -> FitState:
    measure = state.measure
    require_non_missing_values(state.schema, moments.counts)
    statistics = measure._derive_statistics(moments, state.row_count)
    if measure.missing == "mean":
        statistics["mean"] = measure._compute_fill_values(moments)
    return state.add_statistics(statistics)


MOMENT_ESTIMATOR = Estimator(
    (FitPass(_summarize_moments, _merge_moments, _finalize_moments),), _read_values
)


# Covariance: the two-pass algorithm, with the mean first and then the scatter matrix about it

MomentPair = tuple[Moments, Moments]  # the moments of all rows and of the complete rows


def _summarize_mean(rows: WeightedRows, state: FitState) -> MomentPair:
    return rows.compute_moment_pair()


def _merge_means(summaries: Sequence[MomentPair], state: FitState) -> MomentPair:
    all_moments, complete_moments = zip(*summaries, strict=True)
    return Moments.from_parts(all_moments), Moments.from_parts(complete_moments)


def _finalize_mean(summary: MomentPair, state: FitState) -> FitState:
    state = _finalize_moments(summary[0], state)
    return state.add_statistics({}, Centering.from_moments(*summary, state.row_count))


def _summarize_scatter(rows: WeightedRows, state: FitState) -> Array:
    assert state.centering is not None
    return state.centering.compute_scatter(rows)


def _merge_scatters(summaries: Sequence[Array], state: FitState) -> Array:
    return sum(summaries[1:], summaries[0])


def _finalize_scatter(scatter: Array, state: FitState) -> FitState:
    assert state.centering is not None
    return state.add_statistics(state.centering.make_gaussian(scatter))


COVARIANCE_ESTIMATOR = Estimator(
    (
        FitPass(_summarize_mean, _merge_means, _finalize_mean),
        FitPass(_summarize_scatter, _merge_scatters, _finalize_scatter),
    ),
    _read_values,
)
