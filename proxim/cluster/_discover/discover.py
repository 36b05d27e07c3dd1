"""The `discover` entry point: its arguments, its result, and the plausible cluster counts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster._chunks import require_defined_pairs
from proxim.cluster._discover.dequantization import dequantize_features
from proxim.cluster._discover.distances import ShiftedDistances, unwrap_similarity
from proxim.cluster._discover.hierarchy import Hierarchy, build_hierarchy, cut_tree
from proxim.cluster._discover.neighbor_graph import build_neighbor_graph
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._prediction import STORED_PREDICTOR, PredictMixin, Predictor
from proxim.cluster._validation import require_distinct_rows
from proxim.measures._registry import MeasureLike

_ODDS_EXPONENT = 8  # the odds of a boundary are its evidence to this power
_MIN_PLAUSIBLE_SUPPORT = 0.05
_MIN_EVIDENCE_RATIO = 1.25  # of evidence[k - 1] to evidence[k], at a level of nested clusters


@register_result_format(
    "proxim.cluster.Discovery",
    n_clusters="n_clusters",
    alternatives="alternatives",
    labels="labels",
    evidence="evidence",
    edges="_edges",
    nodes="_leaves",
    predictor=STORED_PREDICTOR,
)
@dataclass(frozen=True, eq=False)
class Discovery(PredictMixin):
    """The result of `discover`. `predict` gives a new row the label of its nearest clustered row.

    Attributes
    ----------
    n_clusters, labels
        The best supported count or the given one, and the cluster of every row.
    alternatives
        Other plausible counts, the best first.
    evidence
        A score for each possible split, the strongest first. k clusters use the first k - 1.
        Unclustered data scores up to about 1.
    """

    n_clusters: int
    alternatives: tuple[int, ...]
    labels: Array = field(repr=False)
    evidence: Array = field(repr=False)
    _edges: Array = field(repr=False)  # the spanning tree's edges, by descending evidence
    _leaves: Array = field(repr=False)  # the tree's leaf for each row

    def labels_for(self, n_clusters: Integer) -> Array:
        """Return the labels for `n_clusters` clusters, such as one of the `alternatives`."""
        max_cluster_count = len(self.evidence) + 1
        if check_integer(n_clusters, "n_clusters", 1) > max_cluster_count:
            raise ValueError(
                f"n_clusters is {n_clusters}, but there is evidence for at most "
                f"{max_cluster_count}; pass n_clusters to discover, or use agglomerate"
            )
        return cut_tree(self._edges, self._leaves, int(n_clusters))


@reject_foreign_keywords
def discover(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    n_clusters: Integer | None = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Discovery:
    """Return the number of clusters and a label for every row, with no parameter to tune.

    It cuts a k-nearest-neighbor graph at its bottlenecks and density minima, and then searches each
    part for compact groups that overlap. A single group of any shape gives `n_clusters` = 1.

    Parameters
    ----------
    measure
        A symmetric dissimilarity or similarity. If None, it is Euclidean, and an X that appears
        to be a distance matrix raises ValueError.
    n_clusters
        The number of clusters if it is known, from 1 to the number of distinct rows.

    Examples
    --------
    >>> result = px.cluster.discover([[0], [1], [2], [50], [51], [53], [100], [102], [103]])
    >>> result.n_clusters, result.labels.tolist()
    (3, [0, 0, 0, 1, 1, 1, 2, 2, 2])
    """
    requested_count = None if n_clusters is None else check_integer(n_clusters, "n_clusters", 1)
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "discover")
        subset.require_rows(requested_count or 0, "n_clusters")
        hierarchy = find_hierarchy(subset.problem, scheduler, requested_count)
    cluster_count, evidence, edges, leaves = hierarchy
    kept_rows = np.arange(len(leaves))
    if subset.kept_rows is not None:
        kept_rows, leaves = subset.kept_rows, leaves[subset.representatives]
    labels = cut_tree(edges, leaves, cluster_count)
    alternatives = tuple(
        count for count in _rank_cluster_counts(evidence) if count != cluster_count
    )
    predictor = Predictor.from_members(subset.problem, np.arange(len(kept_rows)), labels[kept_rows])
    result = Discovery(cluster_count, alternatives, labels, evidence, edges, leaves)
    return result._attach_predictor(predictor)


def find_hierarchy(
    problem: Problem, scheduler: Scheduler, n_clusters: int | None = None
) -> Hierarchy:
    """Return the hierarchy of the rows, with `n_clusters` clusters if that is not None."""
    if not len(problem.x):
        raise ValueError("X is empty, so it has no clusters")
    scheduler.set_total(problem.pair_count)
    require_defined_pairs(problem, Scheduler(scheduler.workers))
    problem = unwrap_similarity(problem)
    if dequantized := dequantize_features(problem, scheduler.workers):
        hierarchy = _cluster_rows(dequantized.problem, scheduler, n_clusters)
        hierarchy = hierarchy.select_nodes(dequantized.representatives)
        if n_clusters in (None, hierarchy.cluster_count):
            return hierarchy
        # Some cluster of jittered rows is the nearest to no original row.
    hierarchy = _cluster_rows(problem, scheduler, n_clusters)
    require_distinct_rows(n_clusters or 1, hierarchy.cluster_count)
    return hierarchy


def _cluster_rows(problem: Problem, scheduler: Scheduler, n_clusters: int | None) -> Hierarchy:
    """Return the hierarchy of the rows. It has fewer than `n_clusters` if distinct rows run out."""
    graph, nodes = build_neighbor_graph(ShiftedDistances(problem, scheduler), scheduler)
    if graph is None:
        return Hierarchy.from_tree(1, [], nodes)
    n_clusters = n_clusters and min(n_clusters, len(graph.rows))
    return build_hierarchy(graph, n_clusters, scheduler).select_nodes(nodes)


def _rank_cluster_counts(evidence: Array) -> list[int]:
    """Return the plausible cluster counts, by descending support.

    The support of k clusters is the probability of boundary k - 1, minus that of boundary k.
    """
    probabilities = 1 - 1 / (1 + evidence**_ODDS_EXPONENT)
    support = -np.diff(probabilities, prepend=1, append=0)
    # Each further likely boundary lowers the support for a single cluster.
    support[0] *= np.prod(1 - probabilities[evidence > 1][1:])
    is_plausible = support >= min(_MIN_PLAUSIBLE_SUPPORT, support.max())
    # A coarse level of nested clusters has low support, since the finer boundaries are likely too.
    is_plausible[1:-1] |= evidence[:-1] >= _MIN_EVIDENCE_RATIO * np.maximum(evidence[1:], 1)
    ranked = np.argsort(-support, kind="stable")
    return (ranked[is_plausible[ranked]] + 1).tolist()
