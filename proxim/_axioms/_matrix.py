"""Checks a matrix of proximities."""

from dataclasses import replace
from typing import Any

import numpy as np

from proxim._axioms._evidence import Evidence
from proxim._axioms._findings import make_report
from proxim._axioms._options import read_tolerances, sample_rows
from proxim._axioms._report import AxiomReport
from proxim._data.columns import Array
from proxim._data.precomputed import CondensedDataset, align_columns_to_rows, read_matrix
from proxim._data.precomputed_errors import read_numbers, require_square_shape
from proxim._utils.condensed import get_condensed_index
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer, check_option
from proxim.measures._base import KINDS, Kind


def check_matrix(
    D: Any,
    *,
    kind: Kind | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    max_rows: Integer = 3000,
    seed: Integer = 0,
    workers: Integer | None = None,
    progress: Progress = None,
) -> AxiomReport:
    """Test a matrix of proximities as `check_axioms` tests a measure.

    "identity" stays untested, since a matrix does not identify duplicate rows.

    Parameters
    ----------
    D
        Square, or condensed as by SciPy's `pdist`. NaN marks an undefined pair. A condensed
        matrix has no diagonal: for dissimilarities it is assumed to be 0.
    kind
        "dissimilarity" or "similarity". If None, D is treated as dissimilarities, and raises
        ValueError if its values are largest on the diagonal.
    rtol, atol
        The error bound of each value v is rtol * abs(v) + atol. By default rtol is 1e-9, or 1e-5
        for float32, and atol is the rounding error estimated from D.
    max_rows, seed, workers, progress
        As for `check_axioms`.

    Examples
    --------
    >>> px.check_matrix([[0, 1, 5], [1, 0, 1], [5, 1, 0]]).violations["triangle"]
    d(x, z) = 5 > d(x, y) + d(y, z) = 1 + 1 = 2
    x = row 0
    y = row 1
    z = row 2
    """
    is_declared, kind = kind is not None, "dissimilarity" if kind is None else kind
    check_option(kind, "kind", KINDS)
    max_rows, seed = check_integer(max_rows, "max_rows", 3), check_integer(seed, "seed", 0)
    with Scheduler(workers, progress) as scheduler:
        matrix, row_count = _read_matrix(D)
        dtype = np.dtype(f"f{min(matrix.itemsize, 8)}")
        tolerances = read_tolerances(rtol, atol, dtype)
        sample = sample_rows(row_count, max_rows, seed, "D")
        if matrix.ndim == 1:
            rows = np.arange(row_count) if sample is None else sample
            values = _expand_condensed_matrix(
                matrix, row_count, rows, 0 if kind == "dissimilarity" else np.nan
            )
        else:
            values = matrix if sample is None else matrix[np.ix_(sample, sample)]
        values = np.require(values, float, ["C", "A"])
        scheduler.set_total(values.size // 2)
        evidence = Evidence(values, kind, *tolerances, epsilon=float(np.finfo(dtype).eps))
        if not is_declared:
            evidence.reject_similarity("D", "pass kind='similarity'")
        report = make_report("The matrix", evidence, None, row_count, sample, scheduler)
    if matrix.ndim == 2:
        return report
    implied = dict.fromkeys(("self", "symmetry"), "a condensed matrix takes it for granted")
    undefined_count = report.undefined_pairs - (0 if kind == "dissimilarity" else len(values))
    return replace(report, untested={**report.untested, **implied}, undefined_pairs=undefined_count)


def _read_matrix(D: Any) -> tuple[Array, int]:
    """Return `D` as a square or condensed float array, and its row count."""
    dataset = align_columns_to_rows(read_matrix(D, "D"))
    if isinstance(dataset, CondensedDataset):
        return dataset.values, len(dataset)
    require_square_shape(dataset, "; check_axioms takes rows of features")
    values = read_numbers(dataset)
    return values if values.dtype.kind == "f" else values.astype(float), len(dataset)


def _expand_condensed_matrix(
    condensed: Array, row_count: int, rows: Array, diagonal: float
) -> Array:
    """Return the square submatrix of `condensed` for the ascending indices `rows`."""
    square = np.full((len(rows), len(rows)), diagonal, float)
    is_whole = len(rows) == row_count
    for index, row in enumerate(rows.tolist()):
        upper_row = condensed[get_condensed_index(row_count, row, row + 1) :][: row_count - row - 1]
        upper_row = upper_row if is_whole else upper_row[rows[index + 1 :] - row - 1]
        square[index, index + 1 :] = square[index + 1 :, index] = upper_row
    return square
