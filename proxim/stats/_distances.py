"""Binds a measure as a dissimilarity, and validates the distances that an analysis squares."""

from typing import Any

import numpy as np

from proxim._core import compute_matrix
from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._undefined_pairs import make_undefined_pair_error
from proxim.cluster._validation import (
    get_self_similarity,
    make_self_problem,
    reject_negative_distance,
)
from proxim.measures._conversions import to_dissimilarity
from proxim.measures._registry import MeasureLike


def bind_distances(
    X: Any, measure: MeasureLike | None, scheduler: Scheduler, operation: str
) -> Problem:
    """Return the problem of X against itself. A similarity is subtracted from its upper bound."""
    problem = make_self_problem(X, measure, scheduler, operation)
    if problem.measure.kind == "dissimilarity":
        return problem
    dissimilarity = to_dissimilarity(problem.measure, bound=get_self_similarity(problem, operation))
    return Problem.from_datasets(dissimilarity, problem.reference, problem.reference)


def compute_distances(problem: Problem, scheduler: Scheduler, rows: range, columns: range) -> Array:
    """Return a block of the matrix as float64, with 0 for the pair of a row with itself."""
    distances = np.empty((len(rows), len(columns)))
    block = problem
    if distances.size < problem.pair_count:
        block = problem.select_pairs(*(np.arange(r.start, r.stop) for r in (rows, columns)))
    block.run_reduction(compute_matrix, scheduler, distances)
    diagonal = np.arange(max(rows.start, columns.start), min(rows.stop, columns.stop))
    distances[diagonal - rows.start, diagonal - columns.start] = 0
    return distances


def check_distances(
    problem: Problem, distances: Array, row_start: int, column_start: int, operation: str
) -> float:
    """Return the maximum of a block of `distances`, which must be finite and not negative."""
    if problem.measure.bounds[0] < 0:
        reject_negative_distance(problem, distances.min(), operation)
    if np.isfinite(maximum := float(distances.max())):
        return maximum
    row, column = np.unravel_index(distances.argmax(), distances.shape)
    pair = [int(row_start + row), int(column_start + column)]
    if np.isnan(maximum):
        raise make_undefined_pair_error(problem, pair[0], pair[1], action="analyzed")
    i, j = sorted(pair if problem.x.row_indices is None else problem.x.row_indices[pair])
    raise ValueError(
        f"{operation} needs finite distances, but {problem.measure!r} is infinite for rows {i} and "
        f"{j} of X; remove one of them, or choose another measure"
    )
