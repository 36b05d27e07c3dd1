"""Errors that explain why a dataset is not a precomputed matrix, with a remedy for its library."""

from collections.abc import Callable

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.storages import ColumnarDataset

_FILL_DIAGONAL_ADVICE = (
    "fill the diagonal with each row's value with itself, as np.fill_diagonal(D, 0) does"
)


def require_square_shape(dataset: Dataset, advice: str = "") -> None:
    """Raise a ValueError, which ends with `advice`, unless `dataset` is square."""
    if len(dataset) == dataset.feature_count:
        return
    if dataset.names is not None and dataset.feature_count == len(dataset) + 1:
        columns = dataset.get_columns() if isinstance(dataset, ColumnarDataset) else []
        is_text = (column.content != "numbers" and not column.missing.all() for column in columns)
        name = dataset.names[next((index for index, flag in enumerate(is_text) if flag), 0)]
        remedy = {
            "pandas": f"call .set_index({name!r}), or read the file with index_col=0",
            "polars": f"call .drop({name!r})",
            "pyarrow": f"call .drop_columns({name!r})",
        }.get(dataset.library or "", "remove it")
        advice = f"; if column {name!r} holds the rows' ids, {remedy}"
    raise ValueError(
        f"{dataset.label} must be a square or condensed matrix to be precomputed, but it has "
        f"{len(dataset)} rows and {dataset.feature_count} columns{advice}"
    )


def _is_number_text(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def read_numbers(dataset: Dataset) -> Array:
    """Return `dataset.to_numbers()`. For text, the error names the first non-numeric cell."""
    try:
        return dataset.to_numbers()
    except TypeError:
        cells = (
            (row, index, str(value))
            for index, column in enumerate(dataset.get_columns())
            if column.values.dtype.kind not in "biuf"
            for row, value in enumerate(column.values)
            if isinstance(value, str) and not column.missing[row]
        )
        if (text_cell := next(cells, None)) is None:
            raise
        if _is_number_text(text_cell[2]):
            text_cell = next((cell for cell in cells if not _is_number_text(cell[2])), text_cell)
    row, index, text = text_cell
    if _is_number_text(text):
        remedy = "convert its columns to float"
    elif _is_number_text(text.replace(",", "")):
        remedy = "remove the thousands separator or replace the decimal comma, and convert to float"
    else:
        remedy = "replace it with a number, or drop that row and its column, and convert to float"
    raise TypeError(
        f"{dataset.describe_cell(row, index)} is the text {text!r:.60}, but a precomputed "
        f"matrix needs a number in every cell; {remedy}"
    )


def find_blank_triangle(entries: Array, is_blank: Callable[[Array], Array]) -> str | None:
    """Return "lower" or "upper" if `is_blank` is true for all cells of only that triangle."""
    blank_sides = [
        side
        for side, matrix in (("lower", entries), ("upper", entries.T))
        if all(is_blank(matrix[row, :row]).all() for row in range(1, len(matrix)))
    ]
    return blank_sides[0] if len(blank_sides) == 1 else None


@np.errstate(invalid="ignore", over="ignore")
def guess_matrix_kind(values: Array) -> str | None:
    """Return "distance" or "similarity" if square float64 values fit that kind of matrix."""
    maximum = np.abs(values).max(where=np.isfinite(values), initial=0)
    tolerance, diagonal = 1e-3 * maximum, values.diagonal()
    if not maximum:
        return None
    if (np.abs(values - values.T) > tolerance).any():
        # Triangular features, such as a thermometer code, have few distinct values.
        is_triangular = find_blank_triangle(values, np.logical_not) and len(values) > 3
        if not is_triangular or len(np.unique(values)) <= 3:
            return None
    if (np.abs(diagonal) <= tolerance).all():
        # A sentinel for failed pairs, such as -1, is a single negative value.
        return "distance" if len(np.unique(values[values < -tolerance])) <= 1 else None
    for scale in (1, 100):
        is_at_scale = (np.abs(diagonal / scale - 1) <= 1e-6).all() and maximum < 1.001 * scale
        if is_at_scale and (values % scale).any():
            return "similarity"
    return None


def reject_zero_triangle(entries: Array, label: str) -> None:
    """Raise a ValueError if exactly one triangle of `entries` is all 0."""
    if side := find_blank_triangle(entries, np.logical_not):
        raise ValueError(
            f"the {side} triangle of {label} is all 0, as if only the other was filled in; mirror "
            "it, as np.where(D == 0, D.T, D) does for an array D. If those zeros are values, pass "
            "range(len(D)) with Custom(lambda i, j: D[i, j], objects=True)"
        )


def describe_missing_entry(
    dataset: Dataset, entries: Array, row: int, column: int, is_square: bool
) -> str:
    """Return the error message for `entries`, which is NaN at (row, column)."""
    has_empty_diagonal = is_square and bool(np.isnan(entries.diagonal()).all())
    if is_square and (side := find_blank_triangle(entries, np.isnan)):
        return (
            f"the {side} triangle of {dataset.label} is empty (NaN); mirror the other, as "
            "np.fmax(D, D.T) does for an array D"
            + f", and {_FILL_DIAGONAL_ADVICE}"
            * has_empty_diagonal
        )
    if has_empty_diagonal and all(np.isnan(matrix_row).sum() == 1 for matrix_row in entries):
        return (
            f"{dataset.label} has both triangles, but its diagonal is empty (NaN); "
            f"{_FILL_DIAGONAL_ADVICE} for an array D of distances"
        )
    return (
        f"{dataset.describe_cell(row, column)} is missing or NaN, but a precomputed matrix "
        "needs every value; fill it, or leave out that row and its column"
    )
