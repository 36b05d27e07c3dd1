"""The directed Hausdorff distance, with the indices of the pair of rows that attains it."""

from typing import Any

from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._sets.hausdorff import compute_directed_hausdorff
from proxim._utils.scheduler import Scheduler
from proxim.distance._metrics import as_floats


def directed_hausdorff(u: Any, v: Any, rng: Any = 0, *, seed: Any = None) -> tuple[float, int, int]:
    """Return the largest distance from a row of `u` to its nearest row of `v`, and both indices.

    Ties are broken by the lowest indices. It is deterministic, so `rng` and `seed` are ignored.

    Examples
    --------
    >>> from proxim.distance import directed_hausdorff
    >>> directed_hausdorff([[0, 0], [3, 5]], [[0, 1], [-9, 0]])
    (5.0, 1, 0)
    """
    u, v = as_floats(u, "u"), as_floats(v, "v")
    if u.ndim != 2 or v.ndim != 2 or u.shape[1] != v.shape[1] or not u.size or not v.size:
        raise ValueError(
            "u and v must be non-empty matrices with the same number of columns, "
            f"but their shapes are {u.shape} and {v.shape}"
        )
    problem, scheduler = Problem.from_two_sets("euclidean", u, v, "uv"), Scheduler()
    value, row = compute_directed_hausdorff(problem, scheduler)
    return (
        value,
        row,
        find_nearest_neighbors(problem.select_pairs([row]), scheduler, 1).indices.item(),
    )
