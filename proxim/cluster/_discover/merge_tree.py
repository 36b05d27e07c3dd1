"""Merging of the leaves of the neighbor graph, into a spanning tree with evidence per edge."""

import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover.coordinates import compute_means
from proxim.cluster._discover.evidence import MIN_SEPARATING_EVIDENCE, BoundaryScorer
from proxim.cluster._discover.neighbor_graph import NeighborGraph
from proxim.cluster._discover.row_selection import group_indices
from proxim.cluster._hierarchical.minimum_spanning_tree import compute_single_linkage

_MAX_BOUNDARY_COUNT = 6  # scored per group; among many features, nearly all groups are adjacent
_RESCORING_GROWTH = 1.05  # less growth keeps a group's scores, so that time is not quadratic
_MIN_DISCONNECTED_EVIDENCE = 2.0
_MIN_EVIDENCE = 0.25  # that of a group below the minimum cluster size


class TreeEdge(NamedTuple):
    """The evidence for a boundary, and a leaf on each side of it."""

    evidence: float
    source: int
    target: int


class _Link(NamedTuple):
    """The total edge weight between two groups, and their heaviest pair of leaves."""

    weight: float
    heaviest_pair: tuple[float, int, int]


class _LeafGroups:
    """A partition of the leaves. A merged group keeps the index of the larger of the two.

    Groups merge only if their leaves have equal `leaf_labels`.
    """

    def __init__(
        self, graph: NeighborGraph, leaves: Array, leaf_labels: Array, scheduler: Scheduler
    ) -> None:
        leaf_count = len(leaf_labels)
        self._graph, self._scorer, self._scheduler = graph, BoundaryScorer(graph), scheduler
        self._leaves, self._node_groups = leaves, leaves.copy()
        self._members = group_indices(leaves, leaf_count)
        self._sizes = np.bincount(leaves, graph.sizes).tolist()
        self._node_counts = np.bincount(leaves).tolist()
        self._scored_sizes = self._sizes.copy()
        self._rejected_merges: list[dict[int, TreeEdge]] = [{} for _ in range(leaf_count)]
        sources, targets = leaves.repeat(np.diff(graph.starts)), leaves[graph.targets]
        edges = np.flatnonzero(sources < targets)
        keys, indices = np.unique(sources[edges] * leaf_count + targets[edges], return_inverse=True)
        weights = np.bincount(indices, graph.weights[edges])
        order = weights.argsort(kind="stable")
        # The adjacent pairs of leaves, of shape (2, pairs), by ascending weight.
        self._pairs, self._weights = np.array(np.divmod(keys[order], leaf_count)), weights[order]
        self._links = self._build_links(np.equal(*leaf_labels[self._pairs]))

    def _build_links(self, is_selected: Array | bool) -> list[dict[int, _Link]]:
        """Return each group's links to other groups, from the selected pairs of leaves."""
        leaf_count = len(self._members)
        leaf_groups = np.empty(leaf_count, np.int64)
        leaf_groups[self._leaves] = self._node_groups
        low_groups, high_groups = np.sort(leaf_groups[self._pairs], axis=0)
        pairs = np.flatnonzero(is_selected & (low_groups != high_groups))[::-1]
        keys, first_indices, indices = np.unique(
            low_groups[pairs] * leaf_count + high_groups[pairs], True, True
        )
        heaviest_pairs = pairs[first_indices]
        links: list[dict[int, _Link]] = [{} for _ in range(leaf_count)]
        for key, weight, heaviest_weight, (source, target) in zip(
            keys.tolist(),
            np.bincount(indices, self._weights[pairs]).tolist(),
            self._weights[heaviest_pairs].tolist(),
            self._pairs.T[heaviest_pairs].tolist(),
            strict=True,
        ):
            low, high = divmod(key, leaf_count)
            links[low][high] = links[high][low] = _Link(weight, (heaviest_weight, source, target))
        return links

    def _find_best_merge(self, group: int) -> tuple[float, int, int] | None:
        """Return (-affinity, `group`, other group) for the best merge not yet rejected, or None."""
        rejected_merges = self._rejected_merges[group]
        if len(rejected_merges) >= _MAX_BOUNDARY_COUNT:
            return None
        node_counts, max_weight, best_group = self._node_counts, -1.0, -1
        for other_group, link in self._links[group].items():
            weight = link.weight / node_counts[other_group]
            if (
                weight >= max_weight
                and other_group not in rejected_merges
                and (weight > max_weight or other_group < best_group)
            ):
                max_weight, best_group = weight, other_group
        if best_group < 0:
            return None
        pair_count = node_counts[group] * node_counts[best_group]
        return -self._links[group][best_group].weight / pair_count, group, best_group

    def _rank_adjacent_groups(self, group: int) -> list[int]:
        """Return the groups adjacent to `group`, by descending mean weight over pairs of nodes."""
        links, node_counts = self._links[group], self._node_counts
        return sorted(links, key=lambda other: -links[other].weight / node_counts[other])

    def _order_groups(self, *groups: int) -> list[int]:
        return sorted(groups, key=lambda group: (self._node_counts[group], -group))

    def _score_boundary(self, small_group: int, large_group: int) -> TreeEdge:
        self._scheduler.record_progress(0)
        sizes, score = (self._sizes[small_group], self._sizes[large_group]), _MIN_EVIDENCE
        if min(sizes) >= self._graph.min_cluster_size:
            score = self._scorer.compute_evidence(
                self._node_groups, self._members[small_group], self._members[large_group]
            )
        return TreeEdge(score, *self._links[small_group][large_group].heaviest_pair[1:])

    def _merge_groups(self, small_group: int, large_group: int) -> None:
        """Move the nodes and links of `small_group` into `large_group`."""
        self._node_groups[self._members[small_group]] = large_group
        self._members[large_group] = np.append(
            self._members[large_group], self._members[small_group]
        )
        self._members[small_group] = self._members[small_group][:0].copy()
        self._node_counts[large_group] += self._node_counts[small_group]
        self._sizes[large_group] += self._sizes[small_group]
        for other_group, link in self._links[small_group].items():
            del self._links[other_group][small_group]
            if other_group == large_group:
                continue
            if parallel_link := self._links[large_group].get(other_group):
                link = _Link(
                    link.weight + parallel_link.weight,
                    max(link.heaviest_pair, parallel_link.heaviest_pair),
                )
            self._links[large_group][other_group] = self._links[other_group][large_group] = link
        self._links[small_group] = {}
        changed_groups = [small_group]  # their boundaries must be scored again
        if self._sizes[large_group] >= _RESCORING_GROWTH * self._scored_sizes[large_group]:
            self._scored_sizes[large_group] = self._sizes[large_group]
            changed_groups.append(large_group)
        for group in changed_groups:
            for other_group in self._rejected_merges[group]:
                del self._rejected_merges[other_group][group]
            self._rejected_merges[group] = {}

    def merge_adjacent_groups(self, max_evidence: float) -> list[TreeEdge]:
        """Merge groups by descending affinity, unless their boundary reaches `max_evidence`."""
        edges = []
        self._rejected_merges = [
            {group: edge for group, edge in rejected.items() if edge.evidence >= max_evidence}
            for rejected in self._rejected_merges
        ]
        merge_heap = sorted(filter(None, map(self._find_best_merge, range(len(self._links)))))
        while merge_heap:
            candidate = heapq.heappop(merge_heap)
            _, group, other_group = candidate
            best_merge = self._find_best_merge(group)
            if best_merge == candidate:
                small_group, large_group = self._order_groups(group, other_group)
                edge = self._score_boundary(small_group, large_group)
                if edge.evidence >= max_evidence:
                    self._rejected_merges[small_group][large_group] = edge
                    self._rejected_merges[large_group][small_group] = edge
                else:
                    self._merge_groups(small_group, large_group)
                    edges.append(edge)
                    group = large_group
                best_merge = self._find_best_merge(group)
            if best_merge:
                heapq.heappush(merge_heap, best_merge)
        return edges

    def score_remaining_boundaries(self) -> list[TreeEdge]:
        """Return an edge from each group to each of its most strongly linked groups.

        That includes groups with other labels, so no merge may follow.
        """
        self._links = self._build_links(True)
        pairs = {
            tuple(self._order_groups(group, other_group))
            for group in range(len(self._links))
            for other_group in self._rank_adjacent_groups(group)[:_MAX_BOUNDARY_COUNT]
        }
        return [
            self._rejected_merges[small_group].get(large_group)
            or self._score_boundary(small_group, large_group)
            for small_group, large_group in pairs
        ]


def build_merge_tree(graph: NeighborGraph, leaves: Array, scheduler: Scheduler) -> list[TreeEdge]:
    """Return the edges of a spanning tree of the `leaves`, by descending evidence."""
    groups = _LeafGroups(graph, leaves, np.zeros(leaves.max() + 1, np.int64), scheduler)
    # Doubtful merges come last, since a false one lowers the evidence of the adjacent boundaries.
    edges = groups.merge_adjacent_groups(MIN_SEPARATING_EVIDENCE) + groups.merge_adjacent_groups(1)
    edges += sorted(groups.score_remaining_boundaries())
    return sorted(_span_leaves(graph, leaves, edges, scheduler), reverse=True)


def build_constrained_tree(
    graph: NeighborGraph,
    leaves: Array,
    labels: Array,
    pair_evidence: Mapping[tuple[int, int], float],
    scheduler: Scheduler,
) -> list[TreeEdge]:
    """Return a tree as `build_merge_tree` does, whose first edges separate the nodes' `labels`.

    `pair_evidence` holds further evidence for some ascending pairs of labels. The evidence for a
    boundary inside a cluster is capped at the lowest between two clusters.
    """
    leaf_labels = np.empty(leaves.max() + 1, np.int64)
    leaf_labels[leaves] = labels
    groups = _LeafGroups(graph, leaves, leaf_labels, scheduler)
    edges = groups.merge_adjacent_groups(math.inf)
    first_leaves = np.unique(leaf_labels, return_index=True)[1][leaf_labels].tolist()
    edges += [TreeEdge(_MIN_DISCONNECTED_EVIDENCE, *pair) for pair in enumerate(first_leaves)]
    outer_edges = []
    for edge in groups.score_remaining_boundaries():
        low, high = sorted(leaf_labels[[edge.source, edge.target]].tolist())
        score = max(edge.evidence, pair_evidence.get((low, high), 0))
        outer_edges.append(edge._replace(evidence=score))
    tree = _span_leaves(graph, leaves, edges + sorted(outer_edges), scheduler)
    inner_count = len(leaf_labels) - labels.max() - 1
    outer_edges = sorted(tree[inner_count:], reverse=True)
    max_evidence = outer_edges[-1].evidence if outer_edges else math.inf
    return outer_edges + [
        edge._replace(evidence=min(edge.evidence, max_evidence))
        for edge in sorted(tree[:inner_count], reverse=True)
    ]


def _span_leaves(
    graph: NeighborGraph, leaves: Array, edges: list[TreeEdge], scheduler: Scheduler
) -> list[TreeEdge]:
    """Return the `edges` that close no cycle, then edges that join the remaining components.

    The evidence between components exceeds all other, and grows with the distance of their means.
    """
    roots, tree = np.arange(leaves.max() + 1), []
    for edge in edges:
        if roots[edge.source] != roots[edge.target]:
            roots[roots == roots[edge.source]] = roots[edge.target]
            tree.append(edge)
    if len(tree) == len(roots) - 1:
        return tree
    root_leaves, components = np.unique(roots, return_inverse=True)
    means = compute_means(graph.coordinates, components[leaves])
    problem = Problem.from_query_and_reference("euclidean", means, None)
    min_evidence = max([_MIN_DISCONNECTED_EVIDENCE, *(edge.evidence for edge in tree)])
    merged_leaves = root_leaves.tolist()  # a leaf of each node of the linkage
    for first, second, height, _ in compute_single_linkage(problem, Scheduler(scheduler.workers)):
        source, target = merged_leaves[int(first)], merged_leaves[int(second)]
        tree.append(TreeEdge(min_evidence * (1 + height) ** 0.25, source, target))
        merged_leaves.append(source)
    return tree
