"""Agglomerative clustering: the entry points for the full hierarchy and for a flat cut of it."""

from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.search import round_threshold
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer, check_option, reject_foreign_keywords
from proxim.cluster import _labels
from proxim.cluster._density.connected import label_threshold_components
from proxim.cluster._hierarchical import methods
from proxim.cluster._nearly_empty import read_subset, reject_nearly_empty_rows
from proxim.cluster._validation import make_self_problem, require_distinct_rows
from proxim.measures._registry import MeasureLike


@reject_foreign_keywords
def linkage(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    how: methods.LinkageMethod,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return the hierarchy from merging the two closest clusters until one is left.

    Parameters
    ----------
    measure
        A symmetric dissimilarity.
    how
        The linkage method. "single", "complete" and "average": the minimum, maximum or mean value
        over two clusters' cross pairs. "centroid": the measure between their mean vectors.
        "weighted" and "median": as "average" and "centroid", but the two parts of a merged
        cluster count equally, whatever their sizes.
        "ward": the centroid distance times sqrt(2 nA nB / (nA + nB)) if the measure is Euclidean,
        and otherwise the result of the Lance-Williams update, as in SciPy.

    Returns
    -------
    SciPy's linkage matrix. Row i holds the two clusters that form cluster `len(X) + i`, the
    height at which they merge, and its size.

    Examples
    --------
    >>> px.cluster.linkage([[0], [1], [5]], how="average").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]]
    """
    check_option(how, "how", methods.LINKAGE_METHODS)
    with Scheduler(workers, progress) as scheduler:
        problem = make_self_problem(X, measure, scheduler, "linkage")
        _require_dissimilarity(problem, "linkage")
        if not len(problem.x):
            raise ValueError("X is empty, so it has no hierarchy")
        reject_nearly_empty_rows(problem, scheduler)
        return methods.build_linkage(problem, scheduler, how)


@reject_foreign_keywords
def agglomerate(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    how: methods.LinkageMethod,
    n_clusters: Integer | None = None,
    threshold: float | None = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return labels from merging the two closest clusters, up to `n_clusters` or `threshold`.

    Parameters
    ----------
    how
        As for `linkage`. All methods except "ward" also accept a similarity.
    n_clusters
        Stop when this many clusters are left. It is at most the number of distinct rows.
    threshold
        Stop when the dissimilarity of the two closest clusters is above this value, or their
        similarity is below it. Pass exactly one of `n_clusters` and `threshold`.

    Examples
    --------
    >>> px.cluster.agglomerate([[9], [0], [1], [7]], how="complete", n_clusters=2).tolist()
    [0, 1, 1, 0]
    """
    check_option(how, "how", methods.LINKAGE_METHODS)
    if (n_clusters is None) == (threshold is None):
        raise TypeError("give exactly one of n_clusters and threshold")
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "agglomerate")
        problem = subset.problem
        row_count = len(problem.x)
        if how == "ward":
            _require_dissimilarity(problem, "how='ward'")
        if n_clusters is not None:
            n_clusters = check_integer(n_clusters, "n_clusters", 1)
            subset.require_rows(n_clusters, "n_clusters")
            linkage_matrix = methods.build_linkage(problem, scheduler, how)
            require_distinct_rows(
                n_clusters, row_count - _count_duplicates(problem, linkage_matrix)
            )
            return subset.extend_labels(
                _labels.cut_linkage_after_merges(linkage_matrix, row_count - n_clusters)
            )
        threshold = round_threshold(problem, threshold)
        if how == "single":
            return subset.extend_labels(label_threshold_components(problem, scheduler, threshold))
        linkage_matrix = methods.build_linkage(problem, scheduler, how)
        with np.errstate(over="ignore"):
            linkage_matrix[:, 2] = linkage_matrix[:, 2].astype(problem.dtype)
        return subset.extend_labels(
            _labels.cut_linkage_at_height(linkage_matrix, problem.measure._sign * threshold)[
                :row_count
            ]
        )


def _count_duplicates(problem: Problem, linkage_matrix: Array) -> int:
    """Count the leading merges of `linkage_matrix` at the height of two identical rows."""
    measure = problem.measure
    duplicate_height = 0 if measure._sign > 0 else -measure.bounds[1]
    return int(np.logical_and.accumulate(linkage_matrix[:, 2] == duplicate_height).sum())


def _require_dissimilarity(problem: Problem, operation: str) -> None:
    if problem.measure.kind != "dissimilarity":
        raise ValueError(
            f"{operation} needs a dissimilarity, but {problem.measure!r} is a similarity; "
            "convert it with to_dissimilarity"
        )
