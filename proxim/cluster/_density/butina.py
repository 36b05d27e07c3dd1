"""Butina's sphere exclusion clustering, from neighbor counts and batches of radius searches."""

from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.counts import count_neighbors
from proxim._neighbors.search import find_radius_neighbors, round_threshold
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.cluster._chunks import require_defined_pairs
from proxim.cluster._density.sphere_exclusion import assign_neighbors
from proxim.cluster._labels import renumber_labels
from proxim.cluster._nearly_empty import read_subset
from proxim.measures._registry import MeasureLike

# A batch has about this many pairs, or as many as there are rows. A smaller batch searches for
# fewer rows that an earlier center of the same batch then takes.
_MIN_PAIRS_PER_BATCH = 1 << 14


@reject_foreign_keywords
def butina(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    threshold: float,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return the labels of Butina's clustering. Memory is linear in the rows for any `threshold`.

    The rows are visited in descending order of their neighbor counts. A row that has no cluster
    yet forms one with its neighbors that have none. Tied counts go to the highest index, so that
    the clusters equal those of RDKit's `Butina.ClusterData`.

    Parameters
    ----------
    threshold
        Inclusive: the maximum dissimilarity, or the minimum similarity, between neighbors.

    Examples
    --------
    >>> px.cluster.butina([[0], [1], [2], [3], [4], [9]], threshold=1).tolist()
    [0, 0, 1, 1, 1, 2]
    """
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "butina")
        threshold = round_threshold(subset.problem, threshold)
        centers = _find_centers(subset.problem, scheduler, threshold)
        return subset.extend_labels(renumber_labels(centers))


def _find_centers(problem: Problem, scheduler: Scheduler, threshold: float) -> Array:
    """Return the row that is the center of each row's cluster."""
    row_count = len(problem.x)
    if not row_count:
        return np.empty(0, np.int64)
    scheduler.set_total(3 * problem.pair_count // 2)
    require_defined_pairs(problem, scheduler)
    problem = problem.prepare_reference(scheduler, as_index=True)
    neighbor_counts = count_neighbors(problem, scheduler, threshold, skip_self=True)
    centers = np.where(neighbor_counts > 0, -1, np.arange(row_count, dtype=np.int64))
    pending_rows = neighbor_counts.argsort(kind="stable")[::-1].astype(np.int64)
    max_pair_count = max(row_count, _MIN_PAIRS_PER_BATCH)
    while len(pending_rows := pending_rows[centers[pending_rows] < 0]):
        batch_size = neighbor_counts[pending_rows].cumsum().searchsorted(max_pair_count, "right")
        batch = pending_rows[:batch_size]
        neighbors = find_radius_neighbors(problem.select_pairs(batch), scheduler, threshold)
        assign_neighbors(batch, neighbors.indptr, neighbors.indices, centers)
    return centers
