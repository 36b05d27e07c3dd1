"""Average linkage on the neighbor graph, stored as a spanning forest with one edge per merge."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim.cluster._discover.graph_loops import AverageLinkage
from proxim.cluster._discover.neighbor_graph import NeighborGraph
from proxim.cluster._discover.row_selection import group_indices
from proxim.cluster._labels import label_components

_SPLITS_PER_ROOT_NODE_COUNT = 2  # this many of the last merges are undone, times sqrt(nodes)
_MAX_WEAK_CONDUCTANCE = 0.003  # up to as many merges of lower conductance are undone too


class LinkageForest(NamedTuple):
    """The merges by ascending affinity, each with the heaviest edge between its two groups."""

    node_count: int
    sources: Array
    targets: Array
    min_sizes: Array  # the row count of the smaller group
    cut_weights: Array

    @classmethod
    def from_graph(cls, graph: NeighborGraph) -> Self:
        linkage = AverageLinkage(graph.starts, graph.targets, graph.weights)
        edges, affinities, cut_weights, min_sizes = linkage.merge_all_groups(graph.sizes)
        order = affinities.argsort(kind="stable")
        sources = graph.starts.searchsorted(edges[order], "right") - 1
        targets = graph.targets[edges[order]].astype(np.int64)
        return cls(len(graph.rows), sources, targets, min_sizes[order], cut_weights[order])

    def label_groups(self, group_count: int, min_size: int) -> Array:
        """Return the labels after undoing the last merges of groups of `min_size` rows or more.

        There are fewer than `group_count` groups if such merges run out, and more if the forest has
        more trees.
        """
        split_count = max(0, group_count - (self.node_count - len(self.sources)))
        is_kept = np.ones(len(self.sources), bool)
        is_kept[np.flatnonzero(self.min_sizes >= min_size)[:split_count]] = False
        return label_components(self.node_count, self.sources[is_kept], self.targets[is_kept])

    def label_leaves(self, graph: NeighborGraph) -> Array:
        """Return an oversegmentation of the nodes: the groups whose boundaries are scored."""
        is_kept = self.min_sizes < graph.min_cluster_size
        splits = np.flatnonzero(~is_kept)
        volumes = self.min_sizes[splits] * np.median(graph.volumes)
        is_leaf_boundary = self.cut_weights[splits] < _MAX_WEAK_CONDUCTANCE * volumes
        split_count = round(_SPLITS_PER_ROOT_NODE_COUNT * self.node_count**0.5)
        is_leaf_boundary[:split_count] = True
        is_leaf_boundary &= is_leaf_boundary.cumsum() <= 2 * split_count
        is_kept[splits[~is_leaf_boundary]] = True
        return label_components(self.node_count, self.sources[is_kept], self.targets[is_kept])

    def split_by_label(self, labels: Array) -> Iterator[tuple[Array, Self]]:
        """Yield the nodes of each label, and the forest of the merges among them."""
        members = group_indices(labels, labels.max() + 1)
        local_indices = np.empty(self.node_count, np.int64)
        merges = np.flatnonzero(labels[self.sources] == labels[self.targets])
        merge_lists = group_indices(labels[self.sources[merges]], len(members))
        for nodes, positions in zip(members, merge_lists, strict=True):
            local_indices[nodes], kept = np.arange(len(nodes)), merges[positions]
            sources, targets = local_indices[self.sources[kept]], local_indices[self.targets[kept]]
            sizes, weights = self.min_sizes[kept], self.cut_weights[kept]
            yield nodes, type(self)(len(nodes), sources, targets, sizes, weights)
