"""The choice among the candidate partitions of a region, with or without the cluster count."""

from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim.cluster._discover.region import Candidate, Method, Region

# A partition shows that a region is not one group if its clusters are peaked, as normal ones are
# and pieces of a uniform shape are not, and the density dips between nearly all of them.
_NULL_DIP, _MAX_NULL_DIP = 1.0, 2.5
_DIP_RANK_DIVISOR = 8  # the weakest eighth of the dips is ignored
_MIN_PEAKEDNESS = 0.75
_SILHOUETTE_PER_CLUSTER, _CLEAR_SILHOUETTE = 0.025, 0.15  # above those of one normal group's pieces
# Clusters that are too high-dimensional to be pieces of a curved shape need only one deep dip.
_DEEP_DIP = 2.0
_DEEP_DIP_TRIAL_COUNT = 6
_MIN_UNCURVED_DIMENSION = 4
_MAX_LOW_DIMENSION = 2.5  # below it, the graph has chance gaps, and shape matters to silhouettes

_MAX_CLUSTER_COUNT = 128
_MAX_MINOR_FRACTION = 0.25  # a region with fewer of the nodes gets a shorter search
_SINGLE_GROUP_PEAKEDNESS = 0.9
_COUNT_GROWTH, _EXTRA_COUNTS = 1.3, 3  # how far the search continues beyond the best count
# The step between two counts grows by 1 at each multiple of this. It grows faster in a high
# dimension, where the quality changes slowly with the count.
_COUNTS_PER_STEP, _MIN_COARSE_DIMENSION = (16, 6), 20

# The mean dip between a candidate's clusters adds to its score, up to a depth that is conclusive.
_DIP_WEIGHT, _CONCLUSIVE_DIP = 0.08, 1.5
_FINALIST_COUNT = 12

_MAX_CUT_RATIO = 3  # the advantage that fitting the graph's chance gaps can give
_MIN_REFINED_PEAKEDNESS = 0.6
# A mixture of t distributions misplaces the boundaries of planar shapes and of hollow clusters.
_MIN_STUDENT_DIMENSION, _MIN_STUDENT_PEAKEDNESS = 2.0, 0.4


class Split(NamedTuple):
    """The `labels` of a region's nodes, and the evidence for ascending pairs of adjacent labels."""

    labels: Array
    pair_evidence: dict[tuple[int, int], float]


def split_region(
    region: Region, graph_labels: Array, node_fraction: float, max_count: int
) -> Split | None:
    """Return the best partition of `region` into compact groups, or None if it has no such groups.

    `graph_labels` is its partition by the evidence for boundaries, and `node_fraction` its fraction
    of the graph's nodes.
    """
    candidates = _search_counts(region, graph_labels, node_fraction, max_count)
    candidates.sort(key=lambda candidate: -candidate.compute_quality(node_fraction))
    # Each region is one more test, so a small one needs a deeper dip.
    null_dip = min(_NULL_DIP / node_fraction, _MAX_NULL_DIP)
    best = next((c for c in candidates if _has_peaked_groups(region, c, null_dip)), None)
    trials = candidates[:_DEEP_DIP_TRIAL_COUNT]
    if best is None and not any(_has_deep_dip(region, c) for c in trials):
        return None
    if best is None or best.dimension > _MAX_LOW_DIMENSION:
        best = max(
            candidates[:_FINALIST_COUNT],
            key=lambda c: c.compute_quality(node_fraction) + _score_dips(region, c),
        )
    dips = region.compute_dips(best.labels)
    return Split(best.labels, {pair: max(0, dip / null_dip) ** 0.5 for pair, dip in dips.items()})


def _search_counts(
    region: Region, graph_labels: Array, node_fraction: float, max_count: int
) -> list[Candidate]:
    """Return the candidates for increasing counts, until their quality has stopped rising."""
    is_minor = node_fraction < _MAX_MINOR_FRACTION
    candidates = [region.evaluate_labels(graph_labels)] if np.ptp(graph_labels) else []
    if is_minor and not candidates and region.unsplit.peakedness > _SINGLE_GROUP_PEAKEDNESS:
        return []
    graph_count = candidates[0].cluster_count if candidates else 1
    counts_per_step = _COUNTS_PER_STEP[region.unsplit.dimension > _MIN_COARSE_DIMENSION]
    cluster_count, best_count, best_quality = 2, 2, -np.inf
    while cluster_count <= min(max_count, _MAX_CLUSTER_COUNT):
        for candidate in region.generate_candidates(cluster_count):
            if candidate.cluster_count > 1:
                candidates.append(candidate)
                if (quality := candidate.compute_quality()) > best_quality:
                    best_count, best_quality = cluster_count, quality
        last_count = _COUNT_GROWTH * max(best_count, graph_count) + (not is_minor) * _EXTRA_COUNTS
        if cluster_count >= last_count:
            break
        cluster_count += 1 + cluster_count // counts_per_step
    return candidates


def _has_peaked_groups(region: Region, candidate: Candidate, null_dip: float) -> bool:
    """Return whether the clusters of `candidate` are peaked, with dips between nearly all."""
    min_silhouette = min(_SILHOUETTE_PER_CLUSTER * candidate.cluster_count, _CLEAR_SILHOUETTE)
    if candidate.peakedness < _MIN_PEAKEDNESS or candidate.silhouette < min_silhouette:
        return False
    # The other methods move boundaries into chance gaps.
    if candidate.method is Method.MEANS_AND_VOTES or (
        candidate.dimension < _MAX_LOW_DIMENSION
        and candidate.method is not Method.MEANS_AND_MIXTURE
    ):
        return False
    dips = sorted(region.compute_dips(candidate.labels).values())
    return bool(dips) and dips[len(dips) // _DIP_RANK_DIVISOR] > null_dip


def _has_deep_dip(region: Region, candidate: Candidate) -> bool:
    """Return whether two clusters of `candidate` have a deep dip that no curvature explains."""
    if candidate.dimension < _MIN_UNCURVED_DIMENSION:
        return False
    dips = region.compute_dips(candidate.labels, is_strict=True)
    return max(dips.values(), default=0) > _DEEP_DIP


def _score_dips(region: Region, candidate: Candidate) -> float:
    """Return the term that favors a `candidate` whose boundaries lie in density minima."""
    dips = [*region.compute_dips(candidate.labels).values()] or [0.0]
    return _DIP_WEIGHT * float(np.clip(dips, 0, _CONCLUSIVE_DIP).mean())


def refine_partition(region: Region, candidate: Candidate) -> Candidate:
    """Return `candidate` with the boundaries of a mixture of t distributions, if that model fits.

    The clusters keep their labels. The model does not fit if it cuts far more of the graph.
    """
    if (
        not candidate.cut_fraction
        or candidate.cluster_count > _MAX_CLUSTER_COUNT
        or candidate.dimension <= _MIN_STUDENT_DIMENSION
        or candidate.peakedness < _MIN_STUDENT_PEAKEDNESS
    ):
        return candidate
    refined = region.refine_by_student_mixture(candidate.labels)
    has_all_clusters = refined.cluster_count == candidate.cluster_count
    has_small_cut = refined.cut_ratio < _MAX_CUT_RATIO * candidate.cut_ratio
    return refined if has_all_clusters and has_small_cut else candidate


def select_partition(region: Region, graph_partitions: list[Array], cluster_count: int) -> Array:
    """Return the best labels of `region` with `cluster_count` clusters.

    The candidates are the region's own and the `graph_partitions`, of which one has that count.
    """
    if cluster_count > _MAX_CLUSTER_COUNT:
        return next(labels for labels in graph_partitions if labels.max() + 1 == cluster_count)
    candidates = [*map(region.evaluate_labels, graph_partitions)]
    candidates += region.generate_candidates(cluster_count)
    candidates = [c for c in candidates if c.cluster_count == cluster_count]
    best = min(candidates, key=lambda c: c.cut_ratio)
    if best.dimension > _MAX_LOW_DIMENSION:
        # An unrefined partition of the graph has the smallest cut only by overfitting.
        candidates = [c for c in candidates if c.method is not Method.GRAPH] or candidates
        refined = [refine_partition(region, candidate) for candidate in candidates]
        return max(refined, key=lambda c: c.compute_modularity() + _score_dips(region, c)).labels
    compact = [
        c
        for c in candidates
        if c.peakedness > _MIN_REFINED_PEAKEDNESS and c.cut_ratio < _MAX_CUT_RATIO * best.cut_ratio
    ]
    return refine_partition(region, max([best, *compact], key=Candidate.compute_quality)).labels
