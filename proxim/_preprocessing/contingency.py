"""The contingency table of two vectors of symbols."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from proxim._data.bits import Bits
from proxim._data.columns import Array, make_object_array
from proxim._data.dataset import Dataset
from proxim._data.readers.containers import read_vector
from proxim._data.readers.dispatch import read_row
from proxim._data.storages import ColumnarDataset
from proxim._data.symbols import factorize_sorted, get_checked_column, require_same_types
from proxim._data.value_checks import check_values
from proxim._utils.allocation import allocate_array
from proxim._utils.validation import Integer, check_integer


def contingency_table(x: Any, y: Any, k: Integer | None = None) -> NDArray[np.int64]:
    """Count the positions at which x equals symbol i and y equals symbol j.

    Non-negative integers are their own indices, and the table is k by k, where k defaults to the
    largest plus one. Any other symbols are indexed in sorted order, over both vectors.

    Examples
    --------
    >>> px.contingency_table([0, 1, 2, 1, 2, 1], [1, 0, 2, 1, 0, 1]).tolist()
    [[0, 1, 0], [1, 2, 0], [1, 0, 1]]
    """
    datasets = _read_symbol_vector(x, "x"), _read_symbol_vector(y, "y")
    require_same_types(*datasets)
    x_symbols, y_symbols = map(_get_symbols, datasets)
    if len(x_symbols) != len(y_symbols):
        raise ValueError(f"x has {len(x_symbols)} symbols, but y has {len(y_symbols)}")
    symbols = np.concatenate(
        [x_symbols, y_symbols], dtype=None if x_symbols.dtype == y_symbols.dtype else object
    )
    if symbols.dtype.kind == "O" and all(
        isinstance(symbol, int | float) and symbol % 1 == 0 for symbol in symbols
    ):
        are_integers = True
    else:
        are_integers = symbols.dtype.kind in "biu" or (
            symbols.dtype.kind == "f" and not (symbols % 1).any()
        )
    if are_integers and (k is not None or symbols.min() >= 0):
        codes, level_count = symbols, int(symbols.max()) + 1
    else:
        levels, codes = factorize_sorted(symbols.tolist())
        level_count = len(levels)
    symbol_count = level_count if k is None else check_integer(k, "k", 1)
    if (is_outside := (codes < 0) | (codes >= symbol_count)).any():
        index = int(is_outside.argmax())
        side, position = divmod(index, len(x_symbols))
        raise ValueError(
            f"{'xy'[side]} has the symbol {symbols[index : index + 1].tolist()[0]!r} at position "
            f"{position}, which lies outside the k={symbol_count} symbols of the table"
        )
    table = allocate_array(
        (symbol_count, symbol_count),
        np.int64,
        f"a contingency table of {symbol_count} symbols",
        "recode them as 0, 1, 2",
    )
    table.fill(0)
    codes = codes.astype(np.int64, copy=False)
    np.add.at(
        table.reshape(-1), codes[: len(x_symbols)] * symbol_count + codes[len(x_symbols) :], 1
    )
    return table


def _read_symbol_vector(data: Any, label: str) -> Dataset:
    if isinstance(data, Bits):
        data = read_row(data, label).to_numbers()[0]
    column = read_vector(data, label)
    dataset = ColumnarDataset(label, [column])
    if not len(dataset):
        raise ValueError(f"{label} is empty")
    get_checked_column(dataset, 0)
    missing = np.where(column.missing, np.nan, 0)[:, None]
    check_values(
        dataset, missing, allows_missing=False, missing_advice="a contingency table cannot count it"
    )
    return dataset


def _get_symbols(dataset: Dataset) -> Array:
    column = dataset.get_columns()[0]
    return (
        make_object_array(column.to_symbols())
        if column.values.dtype.kind in "mM"
        else column.values
    )
