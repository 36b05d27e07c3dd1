"""Each row's value with itself, which is that between the copies of a row that has a weight."""

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._chunks import apply_sign


def compute_self_values(problem: Problem, scheduler: Scheduler, is_required: Array) -> Array:
    """Return the signed value of each row with itself.

    One that is not finite raises ValueError where `is_required`, and is 0 elsewhere.
    """
    values = problem.compute_paired_values(scheduler, np.float64)
    is_finite = np.isfinite(values)
    for value in values[is_required & ~is_finite][:1]:
        raise ValueError(
            f"{problem.measure!r} is {value} for a row of X with itself, so sample_weight cannot "
            "stand for copies of that row; omit sample_weight, or choose another measure"
        )
    return apply_sign(problem, np.where(is_finite, values, 0))
