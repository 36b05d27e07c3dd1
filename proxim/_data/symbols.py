"""Dictionary encoding: converts symbols of any type to integer codes, comparing them exactly."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array, Column, is_exact_as_float
from proxim._data.dataset import Dataset
from proxim._data.row_arguments import read_row_values
from proxim._data.sparse import CsrCodes, CsrRows, SparseColumns
from proxim._data.storages import ColumnarDataset, SparseDataset
from proxim._data.value_checks import check_values

_MIN_COUNTED_LABELS = 1000
_ZONE_ADVICE = "give the naive times their zone, or remove the zone from the others"


def is_exact_number(symbol: Any) -> bool:
    return isinstance(symbol, int | float) and is_exact_as_float(symbol)


def get_checked_column(dataset: Dataset, index: int) -> Column:
    """Return column `index` of `dataset`, rejecting values that cannot be compared as symbols."""
    column = dataset.get_columns()[index]
    if column.content == "unsupported values":
        raise TypeError(
            f"{dataset.label} has unsupported values in {dataset.describe_column(index)}: "
            "a cell must hold one number, boolean, string, category, date or duration"
        )
    if column.content == "naive and zone-aware times":
        raise TypeError(
            f"{dataset.label} mixes {column.content} in {dataset.describe_column(index)}; "
            + _ZONE_ADVICE
        )
    kind = column.values.dtype.kind
    if kind == "f" or (kind == "O" and column.content == "numbers"):
        is_infinite = (np.abs(column.values) == np.inf) & ~column.missing
        if is_infinite.any():
            raise ValueError(
                f"{dataset.describe_cell(int(is_infinite.argmax()), index)} is infinite"
            )
    return column


def get_column_symbols(dataset: Dataset, index: int) -> list[Any]:
    """Return the non-missing symbols in column `index` of `dataset`."""
    return get_checked_column(dataset, index).to_symbols()


def count_symbols(dataset: Dataset, index: int, weights: Array | None = None) -> Counter[Any]:
    """Return the frequency, or total of `weights`, of each non-missing symbol in column `index`."""
    if weights is not None:
        return _sum_symbol_weights(dataset, index, weights)
    if not isinstance(columns := dataset.get_columns(), SparseColumns):
        return Counter(get_column_symbols(dataset, index))
    _, stored_values = columns.get_entries(index)
    if np.isinf(stored_values).any():
        get_checked_column(dataset, index)  # Raises for the infinite value.
    zeros = Counter({stored_values.dtype.type(0).item(): len(dataset) - len(stored_values)})
    return zeros + Counter(stored_values[stored_values == stored_values].tolist())


def _sum_symbol_weights(dataset: Dataset, index: int, weights: Array) -> Counter[Any]:
    column = get_checked_column(dataset, index)
    symbols, codes = factorize_sorted(column.to_symbols())
    totals = np.bincount(codes, weights[~column.missing], len(symbols))
    return +Counter(dict(zip(symbols, totals.tolist(), strict=True)))


def get_column_types(dataset: Dataset) -> list[set[str]]:
    """Return the type names of the non-missing values in each column of `dataset`."""
    return dataset.get_or_compute(
        "types", lambda: [column.get_type_names() for column in dataset.get_columns()]
    )


def require_same_types(
    queries: Dataset, reference: Dataset, ignored: Collection[int] = (), absent: Hashable = None
) -> None:
    """Raise a TypeError if a column's types in `queries` and `reference` are disjoint.

    No two values could then be equal, as with 102 and "102". The symbol `absent` matches any type.
    """
    if queries is reference or reference.first_segment is not None:
        return
    if not any(isinstance(dataset, ColumnarDataset) for dataset in (queries, reference)):
        return
    reference_types = get_column_types(reference)
    for index, (column, other) in enumerate(
        zip(queries.get_columns(), reference.get_columns(), strict=True)
    ):
        # An Index pickled by release 0.1 did not record time zones, so it is not checked.
        if index in ignored or other.is_zoned is None:
            continue
        query_type_names, reference_type_names = column.get_type_names(), reference_types[index]
        if (
            not query_type_names
            or not reference_type_names
            or query_type_names & reference_type_names
        ):
            continue
        if any(
            set(get_column_symbols(dataset, index)) == {absent} for dataset in (queries, reference)
        ):
            continue
        query_text, reference_text = (
            " and ".join(sorted(types)) for types in (query_type_names, reference_type_names)
        )
        differs_in_zone_only = query_text.removeprefix(
            "zone-aware "
        ) == reference_text.removeprefix("zone-aware ")
        raise TypeError(
            f"the two sides hold different types in {reference.describe_column(index)}: "
            f"{queries.label} has {query_text} such as {_format_first_value(column)}, and "
            f"{reference.label} has {reference_text} such as {_format_first_value(other)}; "
            + (_ZONE_ADVICE if differs_in_zone_only else "read or convert both as the same type")
        )


def _format_first_value(column: Column) -> str:
    """Return the first non-missing value of `column`, quoted if it is a string."""
    value = column.get_non_missing_values()[0]
    return repr(str(value)) if isinstance(value, str) else str(value)


def encode_dataset_symbols(
    dataset: Dataset,
    codes_by_symbol: dict[Hashable, int],
    ignored: Collection[int],
    fill: Sequence[Any] | None,
) -> Array | CsrRows:
    """Return the integer codes of `dataset`, or floats with NaN if missing values remain.

    New symbols are added to `codes_by_symbol`, in which the symbol 0 has the code 0 or 1. `fill`
    holds each column's replacement for missing values.
    """
    if isinstance(dataset, SparseDataset):
        check_values(dataset, dataset.rows, allows_missing=True, ignored=ignored, user="proxim")
        return _encode_sparse_symbols(dataset.rows.clear_columns(ignored), codes_by_symbol, fill)
    columns, ignored = [], frozenset(ignored)
    for index, column in enumerate(dataset.get_columns()):
        if index in ignored:
            columns.append(np.zeros(len(dataset), np.int64))
            continue
        codes = column.insert_nan(
            encode_symbols(get_column_symbols(dataset, index), codes_by_symbol)
        )
        if fill is not None and column.missing.any():
            codes = np.nan_to_num(
                codes, nan=codes_by_symbol.setdefault(fill[index], len(codes_by_symbol))
            ).astype("i8")
        columns.append(codes)
    return np.stack(columns, axis=1)


def _encode_sparse_symbols(
    rows: CsrRows, codes_by_symbol: dict[Hashable, int], fill: Sequence[Any] | None
) -> CsrRows:
    codes, missing = np.full(len(rows.values), np.nan), np.isnan(rows.values)
    codes[~missing] = encode_symbols(rows.values[~missing].tolist(), codes_by_symbol)
    if fill is not None:
        codes[missing] = encode_symbols(
            [fill[index] for index in rows.indices[missing].tolist()], codes_by_symbol
        )
    cls = CsrCodes if codes_by_symbol[0] else CsrRows
    return cls(rows.indptr, rows.indices, codes, rows.feature_count, codes.dtype)


def factorize_sorted(symbols: list[Any]) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the distinct `symbols` in sorted order, and the index of each symbol among them.

    Symbols that cannot be compared with each other are sorted by the name of their type first.
    """
    codes_by_symbol: dict[Any, int] = {}
    codes = encode_symbols(symbols, codes_by_symbol)
    try:
        levels = sorted(codes_by_symbol)
    except TypeError:
        levels = sorted(
            codes_by_symbol,
            key=lambda symbol: (
                type(symbol).__name__,
                symbol if np.isscalar(symbol) else repr(symbol),
            ),
        )
    return levels, np.argsort([codes_by_symbol[level] for level in levels]).astype(np.int64)[codes]


def read_labels(
    labels: Any, row_count: int, name: str = "labels", index: Any = None
) -> tuple[list[Any], NDArray[np.int64]]:
    """Return the distinct `labels`, sorted or in category order, and each row's index among them.

    `index` is the pandas index of the rows, if they have one.
    """
    if "labels" in getattr(type(labels), "_fields", ()):
        raise TypeError(f"{name} is a whole {type(labels).__name__} result; pass its .labels")
    column = read_row_values(labels, name, row_count, index)
    if column.content == "unsupported values":
        raise TypeError(f"{name} must be hashable")
    if column.content == "naive and zone-aware times":
        raise TypeError(f"{name} mixes {column.content}; {_ZONE_ADVICE}")
    if column.is_category:
        from proxim._data.readers import frames

        if categories := frames.get_categories(frames.as_series(labels, name)):
            codes_by_symbol = {category: rank for rank, category in enumerate(categories)}
            ranks = encode_symbols(column.to_symbols(), codes_by_symbol)
            _, first_rows, codes = np.unique(ranks, return_index=True, return_inverse=True)
            return column.values[first_rows].tolist(), codes.astype(np.int64, copy=False)
    if column.values.dtype.kind == "O":
        return factorize_sorted(column.to_symbols())
    if column.values.dtype.kind == "i" and row_count >= _MIN_COUNTED_LABELS:
        min_label, max_label = int(column.values.min()), int(column.values.max())
        if max_label - min_label < row_count:  # Counting is several times faster than sorting.
            bins = np.subtract(column.values, min_label, dtype=np.int64)
            is_used = np.bincount(bins) > 0
            codes = is_used.cumsum(dtype=np.int64) - 1
            return (np.flatnonzero(is_used) + min_label).tolist(), codes[bins]
    levels = np.unique(column.values)
    return levels.tolist(), np.searchsorted(levels, column.values).astype(np.int64, copy=False)
