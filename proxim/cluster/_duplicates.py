"""Clusters a few copies of each distinct row, where the other copies must join those."""

import math

from proxim._pairwise.duplicates import CollapsedRows, collapse_copies
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler


def compute_self_value(problem: Problem) -> float:
    """Return the signed value of two equal rows, under a measure that has only one such value."""
    return (
        problem.measure._sign * problem.select_pairs([0], [0]).compute_matrix(Scheduler(1)).item()
    )


def collapse_nearest_copies(
    problem: Problem, scheduler: Scheduler, min_samples: int, max_value: float = math.inf
) -> CollapsedRows | None:
    """Collapse the copies of each row, if no pair is nearer and they are within signed `max_value`.

    Every row keeps its distance to its `min_samples` nearest rows.
    """
    collapsed = collapse_copies(problem, scheduler, max(min_samples, 2))
    if collapsed and problem.measure.is_measure and compute_self_value(problem) <= max_value:
        return collapsed
    return None
