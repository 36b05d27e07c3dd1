"""Finds the worst counterexamples to the axioms "bounded", "self" and "symmetry"."""

import numpy as np

from proxim._axioms._evidence import Evidence, Witness, find_max_position


def find_bound_violation(evidence: Evidence) -> Witness | None:
    """Return a pair whose signed value is +inf, or below the minimum signed self-value."""
    sign = evidence.sign
    closest, farthest = (sign * endpoint for endpoint in evidence.extremes[::sign])
    if closest >= sign * evidence.self_value and farthest < np.inf:
        return None
    if infinite := find_max_position(evidence.values == sign * np.inf):
        return infinite
    low, high = evidence.get_signed_interval()
    with np.errstate(all="ignore"):
        return find_max_position(np.fmin.reduce(low.diagonal()) - high)


def find_self_violation(evidence: Evidence) -> Witness | None:
    """Return the rows with the smallest and largest self-value, if those differ."""
    diagonal = evidence.values.diagonal()
    if ((diagonal == evidence.self_value) | np.isnan(diagonal)).all():
        return None
    low, high = (endpoint.diagonal() for endpoint in evidence.get_signed_interval())
    closest, farthest = int(np.nanargmin(high)), int(np.nanargmax(low))
    return (closest, farthest) if high[closest] < low[farthest] else None


def find_symmetry_violation(evidence: Evidence) -> Witness | None:
    """Return a pair (x, y) whose value differs from that of (y, x), or with only one being NaN."""
    if evidence.is_exactly_symmetric:
        return None
    undefined = np.isnan(evidence.values)
    low, high = evidence.interval
    with np.errstate(all="ignore"):
        return find_max_position(low - high.T) or find_max_position(undefined & ~undefined.T)
