"""The estimator of Gower's per-column scales.

A column's scale depends only on its extremes, its distinct levels or its value types. The summary
of a chunk is therefore a coreset: a subset of its rows with the same scales as the whole chunk.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from proxim._data.columns import Column
from proxim._data.concatenation import concatenate_datasets
from proxim._data.dataset import Dataset
from proxim._data.readers.text import detect_unparsed_text
from proxim._data.symbols import get_checked_column, get_column_symbols
from proxim._data.times import split_seconds
from proxim._statistics import require_two_rows
from proxim.measures import _mixed
from proxim.measures._binding import check_min_shared
from proxim.measures._fitting import Estimator, FitPass, FitState
from proxim.measures._modes import merge_counts
from proxim.measures._parameters import order_values_by_column


class ScaleSummary(NamedTuple):
    """The coreset of some rows, and the frequencies of the strings in each undeclared text column.

    Detecting unparsed numbers or dates needs every string of a column, not only the coreset's. An
    unchunked dataset without rows of weight 0 is its own coreset, and has no `text_counts`.
    """

    coreset: Dataset
    text_counts: list[Counter[Any]]


def _get_declared_kinds(dataset: Dataset, state: FitState) -> list[Any]:
    """Return each column's entry in the `kinds` parameter, or None if it has none."""
    measure = state.measure
    if not (kinds := measure._arguments["kinds"]):
        return [None] * dataset.feature_count
    names = measure.columns or dataset.names or tuple(range(dataset.feature_count))
    return order_values_by_column(kinds, names, None, "kinds")


def _find_undeclared_text(dataset: Dataset, state: FitState) -> list[int]:
    """Return the indices of the text columns whose kind must be inferred."""
    kinds, ignored_columns = _get_declared_kinds(dataset, state), state.measure._ignored_columns
    return [
        index
        for index, column in enumerate(dataset.get_columns())
        if kinds[index] is None
        and index not in ignored_columns
        and not column.is_category
        and column.get_type_names() == {"text"}
    ]


def _find_coreset_rows(column: Column, kind: Any) -> Iterable[int]:
    """Return the indices of the rows that determine the scale of `column`."""
    rows = np.flatnonzero(~column.missing)
    if not len(rows):
        return ()
    if kind == "ordinal" or isinstance(kind, tuple) or column.levels is not None:
        return dict(zip(column.to_symbols(), rows.tolist(), strict=True)).values()
    if column.content == "symbols":
        return dict(zip(map(type, column.to_symbols()), rows.tolist(), strict=True)).values()
    values = column.get_non_missing_values()
    if column.content in ("dates", "durations"):
        return rows[np.lexsort(split_seconds(values)[::-1])[[0, -1]]]
    return rows[[values.argmin(), values.argmax()]]


def _select_coreset(dataset: Dataset, state: FitState) -> Dataset:
    rows = {0} if len(dataset) else set()  # keeps the coreset non-empty if all values are missing
    for index, kind in enumerate(_get_declared_kinds(dataset, state)):
        if index not in state.measure._ignored_columns:
            rows.update(_find_coreset_rows(get_checked_column(dataset, index), kind))
    return dataset.take(np.array(sorted(rows), np.int64))


def _summarize_scales(chunk: Dataset, state: FitState) -> ScaleSummary:
    copy_counts = state.get_copy_counts(chunk)
    if copy_counts is not None and not copy_counts.all():
        for index in range(chunk.feature_count):  # An error gives the row's original index.
            if index not in state.measure._ignored_columns:
                get_checked_column(chunk, index)
        chunk = chunk.take(np.flatnonzero(copy_counts))
    elif not state.is_chunked:
        return ScaleSummary(chunk, [])
    coreset = _select_coreset(chunk, state)
    text_counts: list[Counter[Any]] = [Counter() for _ in range(chunk.feature_count)]
    for index in _find_undeclared_text(chunk, state):
        text_counts[index].update(get_column_symbols(chunk, index))
    return ScaleSummary(coreset, text_counts)


def _merge_scales(summaries: Sequence[ScaleSummary], state: FitState) -> ScaleSummary:
    coresets, text_counts = zip(*summaries, strict=True)
    coreset = _select_coreset(concatenate_datasets(coresets), state)
    return ScaleSummary(coreset, merge_counts(text_counts, state))


def _finalize_scales(summary: ScaleSummary, state: FitState) -> FitState:
    coreset, text_counts = summary
    kinds = _get_declared_kinds(coreset, state)
    for index in _find_undeclared_text(coreset, state) if text_counts else ():
        if unparsed := detect_unparsed_text(text_counts[index].elements()):
            raise _mixed.make_unparsed_text_error(coreset, index, *unparsed)
        kinds[index] = "nominal"
    check_min_shared(state.measure, coreset.feature_count)
    scales = _mixed.fit_scales(coreset, kinds, state.measure._ignored_columns)
    if any(scale.kind in ("numeric", "ordinal") for scale in scales):
        require_two_rows(state.row_count, "ranges")
    return state.add_statistics({"scales": scales})


SCALE_ESTIMATOR = Estimator((FitPass(_summarize_scales, _merge_scales, _finalize_scales),))
