"""The triangle inequality over all triples, as distances between the rows of the matrix."""

import math

import numpy as np

from proxim._axioms._evidence import EPSILON, Evidence, Witness, find_max_position
from proxim._data.columns import Array
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._engine.sources.source import ROW_ALIGNMENT
from proxim._kernels.interface import Postprocess
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure
from proxim.measures._minkowski import Chebyshev

_CHUNK_SIZE = 2 * ROW_ALIGNMENT
_MIN_FILTERED_ROWS = 48  # for fewer rows, the float32 filter's overhead exceeds its speedup
_CHEBYSHEV = Chebyshev()
_FLOAT32_ERROR = 2.0**-21  # exceeds the error of five float32 roundings of values <= 1
_MAX_SAFE_VALUE = 1e300  # a sum of a few values below this does not overflow


class _MaxSignedDifference(Measure):
    """max(0, max(x - y)), over the features that are non-missing in both rows."""

    _takes_weights = False

    def _make_kernel_spec(self) -> KernelSpec:
        return KernelSpec((Term.MAX_SIGNED_DIFF,), Postprocess.MAX_TERM)


def find_triangle_violation(evidence: Evidence, scheduler: Scheduler) -> Witness | None:
    """Return the triple (x, y, z) with the largest excess, in d or in 1 / s, or None."""
    minimum, maximum = evidence.extremes
    is_distance = evidence.sign > 0
    is_moderate = (
        minimum >= 0 and maximum < _MAX_SAFE_VALUE if is_distance else minimum > 1 / _MAX_SAFE_VALUE
    )
    if is_moderate and evidence.is_exactly_symmetric:
        lengths, max_length = (
            (evidence.values, maximum) if is_distance else (1 / evidence.values, 1 / minimum)
        )
        candidate = _find_candidate(lengths, max_length, evidence.rtol, scheduler)
        if candidate is None or _is_confirmed(evidence, candidate):
            return candidate
    low, high = evidence.interval
    if is_distance:
        return _find_worst_triple(low, high, scheduler)
    witness = _find_worst_triple(_invert_similarities(high), _invert_similarities(low), scheduler)
    if witness or not (high < 0).any():
        return witness
    # The inequality is invariant under negation of all three similarities.
    witness = _find_worst_triple(_invert_similarities(-low), _invert_similarities(-high), scheduler)
    return witness or (
        _find_mixed_sign_violation(evidence, scheduler) if (high >= 0).any() else None
    )


def _invert_similarities(similarities: Array) -> Array:
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(similarities <= 0, np.inf, 1 / similarities)


def _compare_rows(measure: Measure, x_rows: Array, y_rows: Array, scheduler: Scheduler) -> Array:
    return Problem.from_query_and_reference(measure, x_rows, y_rows, "DD").compute_matrix(scheduler)


def _find_candidate(
    lengths: Array, max_length: float, rtol: float, scheduler: Scheduler
) -> Witness | None:
    """Return the worst triple of a symmetric matrix, or None if all hold within `rtol`.

    The Chebyshev distance of rows i and j tests both sides (i, k) and (j, k) against the path
    through the other row. Every side of a triple is thus tested by a pair that contains the
    triple's lowest row, so a chunk at `start` needs only lengths[start:, start:].
    """
    worst, witness = 0.0, None
    approximation: Array | None = (
        _make_float32_approximation(lengths, max_length)
        if len(lengths) > _MIN_FILTERED_ROWS
        else None
    )
    for start in range(0, len(lengths), _CHUNK_SIZE):
        submatrix = lengths[start:, start:]
        x_rows, y_rows, sides = submatrix[:_CHUNK_SIZE], submatrix, submatrix[:_CHUNK_SIZE]
        if approximation is not None:
            is_undecided = _find_undecided_pairs(approximation[start:, start:], scheduler)
            rows, columns = (np.flatnonzero(is_undecided.any(axis=axis)) for axis in (1, 0))
            if not len(rows):
                continue
            if 2 * len(rows) * len(columns) > is_undecided.size:
                approximation = None  # the filter excludes too few pairs of this matrix
            else:
                x_rows, y_rows, sides = (
                    submatrix[rows],
                    submatrix[columns],
                    submatrix[np.ix_(rows, columns)],
                )
        if approximation is None:
            rows, columns = np.arange(len(x_rows)), np.arange(len(y_rows))
        excess = _compare_rows(_CHEBYSHEV, x_rows, y_rows, scheduler) - sides * (1 + rtol)
        if (pair := find_max_position(excess)) and excess[pair] > worst:
            i, j = int(rows[pair[0]]), int(columns[pair[1]])
            k = int(np.abs(submatrix[i] - submatrix[j]).argmax())
            x, y = (i, j) if submatrix[i, k] > submatrix[j, k] else (j, i)
            worst, witness = excess[pair], (start + min(x, k), start + y, start + max(x, k))
    return witness


def _make_float32_approximation(lengths: Array, max_length: float) -> Array:
    """Return `lengths` scaled to at most 1 in float32, which is twice as fast to compare.

    The diagonal is clamped to 2 * _FLOAT32_ERROR, or (x, x, z) would leave every pair undecided.
    """
    approximation = np.divide(lengths, max_length or 1, out=np.empty(lengths.shape, np.float32))
    np.fill_diagonal(approximation, np.maximum(approximation.diagonal(), 2 * _FLOAT32_ERROR))
    return approximation


def _find_undecided_pairs(approximation: Array, scheduler: Scheduler) -> Array:
    """Return a mask of the first chunk's pairs that float32 cannot prove valid."""
    chunk = approximation[:_CHUNK_SIZE]
    return _compare_rows(_CHEBYSHEV, chunk, approximation, scheduler) + _FLOAT32_ERROR > chunk


def _is_confirmed(evidence: Evidence, triple: Witness) -> bool:
    x, y, z = triple
    low, high = (endpoint[[x, y, x], [y, z, z]] for endpoint in evidence.interval)
    if evidence.sign < 0:
        low, high = _invert_similarities(high), _invert_similarities(low)
    return bool(low[2] > high[0] + high[1])


def _find_worst_triple(low: Array, high: Array, scheduler: Scheduler) -> Witness | None:
    """Return the triple with the largest positive low[x, z] - high[x, y] - high[y, z]."""
    largest = (
        max(
            np.abs(endpoint).max(where=np.isfinite(endpoint), initial=0) for endpoint in (low, high)
        )
        or 1
    )
    unit = 2.0**-40 if largest > _MAX_SAFE_VALUE else 1
    # The kernels reject infinity, so infinities that can cause a violation are made finite.
    infinity_substitute = 4 * (unit * largest)
    direct = np.nan_to_num(
        low * unit, copy=False, nan=np.nan, posinf=infinity_substitute, neginf=np.nan
    )
    legs = np.nan_to_num(
        high * unit, copy=False, nan=np.nan, posinf=np.nan, neginf=-infinity_substitute
    )
    # The kernel clamps its result at 0, which without `shift` would exceed negative `legs`.
    shift = -float(np.fmin.reduce(legs, axis=None, initial=0))
    direct += shift
    excess = _compare_rows(_MaxSignedDifference(missing="skip"), direct, legs, scheduler)
    excess -= legs
    excess -= shift * (1 + 4 * EPSILON)
    if (pair := find_max_position(excess)) is None:
        return None
    return *pair, int(np.nanargmax(direct[pair[0]] - legs[pair[1]]))


def _find_mixed_sign_violation(evidence: Evidence, scheduler: Scheduler) -> Witness | None:
    """Test the similarity inequality directly, since opposite signs have no distance form.

    This is rarely reached: if s(x, x) >= 0 > s(x, y) = s(y, x), then (x, y, x) fails earlier.
    """
    values = np.where(np.isinf(evidence.values), np.nan, evidence.values)
    unit = math.ldexp(1, math.frexp(np.fmax.reduce(np.abs(values), axis=None, initial=0))[1] - 1)
    errors = (evidence.interval[1] - values) / unit + 4 * EPSILON * np.abs(values / unit)
    c, worst, witness = values / unit, 0.0, None
    for y in range(len(c)):
        a, b = c[:, y, None], c[y]
        error = errors[:, y, None] * abs(b - c) + errors[y] * abs(a - c) + errors * abs(a + b)
        excess = a * b - (a + b) * c - error
        if (pair := find_max_position(excess)) and excess[pair] > worst:
            worst, witness = excess[pair], (pair[0], y, pair[1])
        scheduler.record_progress(0)
    return witness
