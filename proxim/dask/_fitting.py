"""Runs a measure's estimator as a task graph: one summary per chunk, merged in a reduction tree."""

import re
from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed

from proxim._data.columns import Array
from proxim._data.concatenation import concatenate_datasets
from proxim._data.dataset import Dataset
from proxim._data.identifiers import check_no_identifiers, select_columns
from proxim._data.row_arguments import read_sample_weight
from proxim.dask._chunks import Chunk, ChunkedDataset
from proxim.dask._graph import delayed, reduce_tree
from proxim.dask._row_arguments import align_row_arguments, read_row_argument
from proxim.measures._base import Measure
from proxim.measures._conversions import get_base_measure, is_precomputed, replace_base_measure
from proxim.measures._fitting import (
    FitState,
    find_identifier_candidates,
    finish_fit,
    fit_missing_statistics,
    start_fit,
)
from proxim.measures._gower_fitting import SCALE_ESTIMATOR, ScaleSummary
from proxim.measures._registry import MeasureLike, as_measure, check_fit_arguments

_INTEGER_REPR = re.compile(r"0|-?[1-9][0-9]*")


def fit(measure: MeasureLike, X: Any, *, sample_weight: Any = None) -> Delayed:
    """Return `measure` with its unset statistics fitted to X, as a Dask delayed value.

    The other functions fit within their own task graph. Compute the result to reuse it in them.
    `sample_weight` is as in `proxim.fit`, and is computed eagerly.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> X = da.from_array(np.array([[0.0], [2], [4]]), chunks=2)
    >>> proxim.dask.fit("log_range", X).compute()
    LogRange(ranges=[4.0])
    """
    check_fit_arguments(measure, X)
    X, sample_weight = align_row_arguments(X, "X", sample_weight)
    measure, rows = as_measure(measure), ChunkedDataset.from_data(X, "X")
    weights = read_row_argument(read_sample_weight, sample_weight, rows)
    rows = align_columns_to_measure(measure, rows)
    return build_fit_graph(measure, rows, keep_names=True, weights=weights)


def align_columns_to_measure(measure: Measure, rows: ChunkedDataset) -> ChunkedDataset:
    """Return `rows` in the column order of `measure`, which is the order of all its statistics."""
    if is_precomputed(measure):
        raise TypeError(
            "proxim.dask takes no precomputed matrix; proxim's own functions read a memory map"
        )
    return rows.apply_column_selector(_align_chunk, measure)


def _align_chunk(dataset: Dataset, measure: Measure) -> Dataset:
    return measure._align_columns(dataset)


def build_fit_graph(
    measure: Measure, rows: ChunkedDataset, keep_names: bool = False, weights: Array | None = None
) -> Delayed:
    """Return a delayed `fit_missing_statistics`. Errors in `rows.schema` are raised eagerly."""
    indices = find_identifier_candidates(measure, rows.schema)
    if measure._get_unfitted_statistics() and len(rows):
        fitted = _run_estimator(get_base_measure(measure), rows, weights)
        fitted = delayed(replace_base_measure)(measure, fitted)
    else:
        # As a task of its own, the measure is sent once per worker and not with every task.
        fitted = delayed(as_measure)(fit_missing_statistics(measure, rows.schema, keep_names))
    if not indices:
        return fitted
    return delayed(_check_identifiers)(fitted, rows.make_chunk_tasks(select_columns, indices))


def _run_estimator(measure: Measure, rows: ChunkedDataset, weights: Array | None) -> Delayed:
    estimator, initial_state = start_fit(
        measure, rows.schema, len(rows), is_chunked=True, weights=weights
    )
    checks_strings = estimator is SCALE_ESTIMATOR and rows.has_converted_strings
    if len(rows.chunk_sizes) == 1 and not checks_strings:
        return rows.make_chunk_tasks(_fit_single_chunk, measure, weights)[0]
    state = delayed(initial_state, traverse=False)
    for summarize, merge, finalize in estimator.passes:
        summary = reduce_tree(
            merge,
            rows.make_chunk_tasks(_summarize_chunk, estimator.read_chunk, summarize, state),
            state,
        )
        if checks_strings:
            summary = delayed(_check_converted_strings)(summary)
        state = delayed(finalize)(summary, state)
    return delayed(finish_fit)(state)


def _fit_single_chunk(chunk: Chunk, measure: Measure, weights: Array | None) -> Measure:
    return fit_missing_statistics(measure, chunk, weights=weights)


def _summarize_chunk(
    chunk: Chunk, read_chunk: Callable[..., Any], summarize: Callable[..., Any], state: FitState
) -> Any:
    return summarize(read_chunk(chunk, state), state)


def _check_identifiers(measure: Measure, chunks: list[Dataset]) -> Measure:
    """Return `measure`, unless a column of the concatenated `chunks` is a row identifier."""
    check_no_identifiers(concatenate_datasets(chunks), takes_weights=measure._takes_weights)
    return measure


def _check_converted_strings(summary: ScaleSummary) -> ScaleSummary:
    """Return `summary`. Raise ValueError if a text column may hold integers in pandas."""
    dataset = summary.coreset
    for index, counts in enumerate(summary.text_counts):
        if len(counts) > 2 and all(map(_INTEGER_REPR.fullmatch, counts)):
            name = dataset.names[index] if dataset.names else index
            raise ValueError(
                f"{dataset.describe_column(index)} of {dataset.label} is text that looks like "
                f"numbers, such as {min(counts)!r:.60}, and Dask's dataframe.convert-string "
                "converts object columns to text; convert it with dask.dataframe.to_numeric, or "
                f"pass kinds={{{name!r}: 'nominal'}} if the values are codes"
            )
    return summary
