"""Iteration over the signed proximity matrix of a dataset with itself, in chunks of rows."""

from collections.abc import Iterator

import numpy as np

from proxim._core import compute_matrix
from proxim._data.columns import Array
from proxim._engine.sources.source import ROW_ALIGNMENT
from proxim._engine.types import PairLayout
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._undefined_pairs import can_have_undefined_pairs, make_undefined_pair_error

_VALUES_PER_CHUNK = 1 << 17


def apply_sign(problem: Problem, values: Array) -> Array:
    """Negate `values` in place if the measure is a similarity, so that smaller is closer."""
    return values if problem.measure._sign > 0 else np.negative(values, out=values)


def split_rows(row_count: int, chunk_count: float) -> list[range]:
    """Return about `chunk_count` ranges of rows, each starting at a multiple of ROW_ALIGNMENT."""
    chunk_size = max(1, -int(-row_count / max(chunk_count, 1) // ROW_ALIGNMENT)) * ROW_ALIGNMENT
    return [
        range(start, min(start + chunk_size, row_count))
        for start in range(0, row_count, chunk_size)
    ]


def iterate_row_chunks(
    problem: Problem, scheduler: Scheduler, *, all_columns: bool = False
) -> Iterator[tuple[int, Array]]:
    """Yield (start row, signed values) for each chunk of rows of the proximity matrix.

    The columns end at the chunk's last row, unless `all_columns` is true. An undefined pair off the
    diagonal raises ValueError. Each chunk overwrites the buffer of the previous one.
    """
    row_count, may_contain_nan = len(problem.x), can_have_undefined_pairs(problem, scheduler)
    row_ranges = split_rows(row_count, row_count * row_count / _VALUES_PER_CHUNK)
    prepared = problem.prepare_reference(scheduler) if len(row_ranges) > 1 else problem
    buffer = np.empty(len(row_ranges[0]) * row_count if row_ranges else 0)
    for rows in row_ranges:
        column_count = row_count if all_columns else rows.stop
        chunk = buffer[: len(rows) * column_count].reshape(len(rows), column_count)
        prepared.run_reduction(
            compute_matrix, scheduler, chunk, PairLayout.RECTANGLE, rows, range(column_count)
        )
        if may_contain_nan and np.isnan(chunk.min()):
            undefined_pairs = np.argwhere(np.tril(np.isnan(chunk), rows.start - 1))
            if len(undefined_pairs):
                raise make_undefined_pair_error(
                    problem, rows.start + undefined_pairs[0, 0], undefined_pairs[0, 1]
                )
        yield rows.start, apply_sign(problem, chunk)


def iterate_small_row_chunks(
    problem: Problem, scheduler: Scheduler, max_value_count: int
) -> Iterator[tuple[int, Array]]:
    """Yield the chunks of `iterate_row_chunks` in slices of about `max_value_count` values.

    The caller's compiled loop can be interrupted between two slices.
    """
    for chunk_start, chunk in iterate_row_chunks(problem, scheduler):
        chunk_size = max(1, max_value_count // chunk.shape[1])
        for offset in range(0, len(chunk), chunk_size):
            yield chunk_start + offset, chunk[offset : offset + chunk_size]


def require_defined_pairs(problem: Problem, scheduler: Scheduler) -> None:
    """Raise ValueError if any pair of different rows is undefined."""
    if can_have_undefined_pairs(problem, scheduler):
        for _ in iterate_row_chunks(problem, scheduler):
            pass
