"""Connected components of the graph that links the rows within a threshold."""

from typing import Any

from proxim._data.columns import Array
from proxim._neighbors.search import round_threshold
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.cluster import _labels
from proxim.cluster._density.dbscan import label_dense_rows
from proxim.cluster._hierarchical import methods
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._undefined_pairs import can_have_undefined_pairs
from proxim.measures._registry import MeasureLike


@reject_foreign_keywords
def connected(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    threshold: float,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return labels under which any two rows within `threshold` share a cluster.

    The clusters do not depend on the order of the rows, and memory is linear in their number.

    Parameters
    ----------
    threshold
        Inclusive: the maximum dissimilarity, or the minimum similarity, that links two rows.

    Examples
    --------
    >>> px.cluster.connected([[0], [9], [2], [1]], threshold=1).tolist()
    [0, 1, 0, 0]
    """
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "connected")
        threshold = round_threshold(subset.problem, threshold)
        return subset.extend_labels(
            label_threshold_components(subset.problem, scheduler, threshold)
        )


def label_threshold_components(problem: Problem, scheduler: Scheduler, threshold: float) -> Array:
    """Return the component of each row in the graph of the pairs within `threshold`."""
    if can_have_undefined_pairs(problem, scheduler):  # a search would skip undefined pairs
        linkage_matrix = methods.build_linkage(problem, scheduler, "single")
        max_height = problem.measure._sign * threshold
        return _labels.cut_linkage_at_height(linkage_matrix, max_height)[: len(problem.x)]
    return label_dense_rows(problem, scheduler, threshold, 1).labels
