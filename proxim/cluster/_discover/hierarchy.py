"""The clusters of the neighbor graph, within a hierarchy of coarser and finer partitions."""

from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover.linkage_forest import LinkageForest
from proxim.cluster._discover.merge_tree import TreeEdge, build_constrained_tree, build_merge_tree
from proxim.cluster._discover.neighbor_graph import NeighborGraph
from proxim.cluster._discover.region import Region
from proxim.cluster._discover.selection import (
    Split,
    refine_partition,
    select_partition,
    split_region,
)
from proxim.cluster._labels import label_components, renumber_labels

_MIN_CLEAR_EVIDENCE = 1.1
_MIN_REGION_EVIDENCE = 1.3  # a boundary with less may be moved or removed by a compact partition
_MIN_REGION_NODES, _LARGE_REGION_NODES = 30, 300


class Hierarchy(NamedTuple):
    """A spanning tree of leaves, whose first `cluster_count` - 1 edges separate the clusters."""

    cluster_count: int
    evidence: Array  # per edge, descending
    edges: Array  # of shape (leaves - 1, 2)
    leaves: Array  # the leaf of each node or row

    @classmethod
    def from_tree(cls, cluster_count: int, tree: list[TreeEdge], leaves: Array) -> Self:
        edges = np.array([(edge.source, edge.target) for edge in tree], np.int64).reshape(-1, 2)
        return cls(cluster_count, np.array([edge.evidence for edge in tree]), edges, leaves)

    def cut_at_evidence(self, min_evidence: float) -> Array:
        """Return the labels after removing the edges with at least `min_evidence`."""
        return cut_tree(self.edges, self.leaves, 1 + int((self.evidence >= min_evidence).sum()))

    def select_nodes(self, nodes: Array) -> Self:
        """Return the hierarchy of `nodes`, which may repeat, without the leaves that have none."""
        kept_leaves, leaves = np.unique(self.leaves[nodes], return_inverse=True)
        if len(kept_leaves) == len(self.edges) + 1:
            return self._replace(leaves=leaves)
        roots, tree = np.arange(len(self.edges) + 1), []
        kept_members = np.full(len(roots), -1)  # per root, one kept leaf of its subtree, or -1
        kept_members[kept_leaves] = np.arange(len(kept_leaves))
        for evidence, edge in zip(self.evidence[::-1], self.edges[::-1], strict=True):
            source, target = roots[edge]
            if min(kept_members[source], kept_members[target]) >= 0:
                tree.append(TreeEdge(evidence, kept_members[source], kept_members[target]))
            kept_members[target] = max(kept_members[source], kept_members[target])
            roots[roots == source] = target
        labels = cut_tree(self.edges, self.leaves[nodes], self.cluster_count)
        return self.from_tree(int(labels.max()) + 1, tree[::-1], leaves)


def cut_tree(edges: Array, leaves: Array, cluster_count: int) -> Array:
    """Return the labels of `leaves` after removing the first `cluster_count` - 1 `edges`."""
    components = label_components(len(edges) + 1, *edges[cluster_count - 1 :].T)
    return renumber_labels(components[leaves])


def build_hierarchy(
    graph: NeighborGraph, n_clusters: int | None, scheduler: Scheduler
) -> Hierarchy:
    """Return the hierarchy of the nodes, with `n_clusters` clusters if that is not None."""
    forest, hierarchy = merge_leaves(graph, scheduler)
    if n_clusters == 1:
        return hierarchy
    split = split_regions(graph, forest, hierarchy, scheduler)
    labels, pair_evidence = finalize_split(graph, forest, hierarchy, split, n_clusters, scheduler)
    leaves = hierarchy.leaves
    cluster_count = int(labels.max()) + 1
    if not pair_evidence and np.array_equal(
        renumber_labels(labels), cut_tree(hierarchy.edges, leaves, cluster_count)
    ):
        return hierarchy._replace(cluster_count=cluster_count)
    leaves = _divide_leaves(graph, leaves, labels)
    tree = build_constrained_tree(graph, leaves, labels, pair_evidence, scheduler)
    return Hierarchy.from_tree(cluster_count, tree, leaves)


def merge_leaves(graph: NeighborGraph, scheduler: Scheduler) -> tuple[LinkageForest, Hierarchy]:
    """Return the linkage of the nodes, and the hierarchy of its leaves by boundary evidence."""
    forest = LinkageForest.from_graph(graph)
    leaves = forest.label_leaves(graph)
    return forest, Hierarchy.from_tree(1, build_merge_tree(graph, leaves, scheduler), leaves)


def finalize_split(
    graph: NeighborGraph,
    forest: LinkageForest,
    hierarchy: Hierarchy,
    split: Split,
    n_clusters: int | None,
    scheduler: Scheduler,
) -> Split:
    """Return `split` refined, or a new partition if it does not have the given `n_clusters`."""
    labels, pair_evidence = split
    has_expected_count = n_clusters in (None, labels.max() + 1)
    if has_expected_count and not labels.any():
        return split
    region = Region(graph, np.arange(len(labels)), forest, scheduler)
    if n_clusters is None or has_expected_count:
        return Split(refine_partition(region, region.evaluate_labels(labels)).labels, pair_evidence)
    partitions = [
        forest.label_groups(n_clusters, graph.min_cluster_size),
        cut_tree(hierarchy.edges, hierarchy.leaves, n_clusters),
    ]
    if all(partition.max() + 1 != n_clusters for partition in partitions):
        partitions = [forest.label_groups(n_clusters, 1)]
    return Split(select_partition(region, partitions, n_clusters), {})


def split_regions(
    graph: NeighborGraph,
    forest: LinkageForest,
    hierarchy: Hierarchy,
    scheduler: Scheduler,
) -> Split:
    """Return the labels after a search for compact groups between the strong boundaries."""
    region_labels = hierarchy.cut_at_evidence(_MIN_REGION_EVIDENCE)
    graph_labels, clear_labels = map(hierarchy.cut_at_evidence, (1, _MIN_CLEAR_EVIDENCE))
    labels, pair_evidence, offset = np.empty_like(graph_labels), {}, 0
    for nodes, region_forest in forest.split_by_label(region_labels):
        local_labels = renumber_labels(graph_labels[nodes])
        # One of the many boundaries within a large group often reaches 1 by chance.
        if len(nodes) >= min(_LARGE_REGION_NODES, len(labels)) and not np.ptp(clear_labels[nodes]):
            local_labels[:] = 0
        if len(nodes) >= _MIN_REGION_NODES:
            region = Region(graph, nodes, region_forest, scheduler)
            max_count = len(nodes) // graph.min_cluster_size
            if split := split_region(region, local_labels, len(nodes) / len(labels), max_count):
                local_labels = split.labels
                for (low, high), evidence in split.pair_evidence.items():
                    pair_evidence[offset + low, offset + high] = evidence
        labels[nodes] = offset + local_labels
        offset += int(local_labels.max()) + 1
    return Split(labels, pair_evidence)


def _divide_leaves(graph: NeighborGraph, leaves: Array, labels: Array) -> Array:
    """Return the intersections of `leaves` and `labels`. A small one joins its label's largest."""
    _, first_nodes, cells = np.unique(labels * len(leaves) + leaves, True, True)
    cell_labels, sizes = labels[first_nodes], np.bincount(cells, graph.sizes)
    order = np.lexsort((-sizes, cell_labels))
    largest_cells = order[np.unique(cell_labels[order], return_index=True)[1]]
    is_small = sizes[cells] < graph.min_cluster_size
    return renumber_labels(np.where(is_small, largest_cells[labels], cells))
