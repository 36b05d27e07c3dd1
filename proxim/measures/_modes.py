"""The estimator of each column's mode, with which discrete measures impute missing values."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from proxim._data.dataset import Dataset
from proxim._data.symbols import count_symbols, factorize_sorted
from proxim.measures._fitting import Estimator, FitPass, FitState

ColumnCounts = Iterable[Counter[Any]]  # per column, the frequency of each symbol


def merge_counts(summaries: Sequence[ColumnCounts], state: FitState) -> list[Counter[Any]]:
    """Return the sum of `summaries` for each column."""
    return [sum(counters, Counter()) for counters in zip(*summaries, strict=True)]


def _summarize_counts(chunk: Dataset, state: FitState) -> ColumnCounts:
    ignored_columns, weights = state.measure._ignored_columns, state.get_copy_counts(chunk)
    column_counts = (
        Counter([0]) if index in ignored_columns else count_symbols(chunk, index, weights)
        for index in range(chunk.feature_count)
    )
    # Without a merge, the generator keeps only one column's counts in memory at a time.
    return list(column_counts) if state.is_chunked else column_counts


def _finalize_modes(column_counts: ColumnCounts, state: FitState) -> FitState:
    """Select each column's most frequent symbol, and the smallest one in a tie."""
    schema, modes = state.schema, []
    for index, counts in enumerate(column_counts):
        if not counts:
            raise ValueError(
                f"{schema.label} has only missing values in {schema.describe_column(index)}"
            )
        max_count = max(counts.values())
        tied_symbols = [symbol for symbol, count in counts.items() if count == max_count]
        modes.append(factorize_sorted(tied_symbols)[0][0])
    return state.add_statistics({"mean": modes})


MODE_ESTIMATOR = Estimator((FitPass(_summarize_counts, merge_counts, _finalize_modes),))
