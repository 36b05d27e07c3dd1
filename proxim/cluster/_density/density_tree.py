"""HDBSCAN's hierarchy, from which flat clusterings are selected without computing any pair."""

from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import check_bool, check_finite, check_integer, check_option
from proxim.cluster import _labels
from proxim.cluster._density.excess_of_mass import CondensedTree
from proxim.cluster._hierarchical.minimum_spanning_tree import compute_single_linkage
from proxim.cluster._nearly_empty import ClusteredSubset
from proxim.cluster._validation import get_self_similarity, reject_negative_distance

SelectionMethod = Literal["eom", "leaf"]


class SelectionOptions(NamedTuple):
    """The parameters of `hdbscan` that do not affect the hierarchy."""

    min_cluster_size: int
    max_cluster_size: int | None
    method: str
    epsilon: float
    allows_root: bool

    @classmethod
    def from_parameters(
        cls,
        min_cluster_size: Any,
        max_cluster_size: Any,
        cluster_selection_method: Any,
        cluster_selection_epsilon: Any,
        allow_single_cluster: Any,
    ) -> Self:
        """Validate the parameters, which have their public names."""
        if max_cluster_size is not None:
            max_cluster_size = check_integer(max_cluster_size, "max_cluster_size", 1)
        methods = get_args(SelectionMethod)
        return cls(
            check_integer(min_cluster_size, "min_cluster_size", 2),
            max_cluster_size,
            check_option(cluster_selection_method, "cluster_selection_method", methods),
            check_finite(cluster_selection_epsilon, "cluster_selection_epsilon"),
            check_bool(allow_single_cluster, "allow_single_cluster"),
        )


class Memberships(NamedTuple):
    """A flat clustering. A row is noise unless its height is at most its cluster's maximum."""

    labels: Array
    row_heights: Array  # per row, the height at which it leaves the condensed tree
    clusters: Array  # per row, its selected cluster; an index into the next two arrays, or -1
    max_heights: Array  # The last entry, for the index -1, is negative.
    death_heights: Array

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        keys = "labels", "row_heights", "clusters", "max_heights", "death_heights"
        return cls(*(state[key] for key in keys))

    def to_state(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "row_heights": self.row_heights,
            "clusters": self.clusters,
            "max_heights": self.max_heights,
            "death_heights": self.death_heights,
        }

    def compute_probabilities(self) -> Array:
        """Return each row's density over that at which its cluster ends, at most 1; 0 for noise."""
        is_member, death_heights = self.labels >= 0, self.death_heights[self.clusters]
        leaves_early = is_member & (self.row_heights > death_heights)
        probabilities = is_member.astype(float)
        return np.divide(death_heights, self.row_heights, probabilities, where=leaves_early)

    def predict_labels(self, distances: Array, indices: Array, min_samples: int) -> Array:
        """Return the labels of new rows, given at least `min_samples` neighbors of each.

        Through a neighbor, a row enters the condensed tree at the maximum of their distance, its
        own core distance and the neighbor's height. The lowest entry decides. For a row of the
        tree, that is its own height, and the nearest neighbor with it is the row itself.
        """
        indices = np.where(np.isnan(distances), indices[:, :1], indices)
        heights = np.maximum(distances, distances[:, min_samples - 1, None], dtype=float)
        heights = np.maximum(heights, self.row_heights[indices])
        entries = np.arange(len(heights)), np.nanargmin(heights, axis=1)
        rows = indices[entries]
        is_member = heights[entries] <= self.max_heights[self.clusters[rows]]
        return np.where(is_member, self.labels[rows], -1)


class DensityTree(NamedTuple):
    """The single linkage hierarchy of one or more rows, under the mutual reachability distance."""

    linkage_matrix: Array
    representatives: Array | None  # as in ClusteredSubset
    min_samples: int

    @classmethod
    def build(cls, subset: ClusteredSubset, scheduler: Scheduler, min_samples: int) -> Self:
        problem, matrix = subset.problem, np.empty((0, 4))
        self_similarity = get_self_similarity(problem, "hdbscan")
        if len(problem.x) > 1:
            matrix = compute_single_linkage(problem, scheduler, min_samples)
            matrix[:, 2] += problem.round_to_dtype(self_similarity)
            reject_negative_distance(problem, matrix[0, 2], "hdbscan")
        return cls(matrix, subset.representatives, min_samples)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["linkage"], state["representatives"], state["min_samples"])

    def to_state(self) -> dict[str, Any]:
        return {
            "linkage": self.linkage_matrix,
            "representatives": self.representatives,
            "min_samples": self.min_samples,
        }

    def _extend_to_all_rows(self, values: Array) -> Array:
        return values if self.representatives is None else values[self.representatives]

    def select_clusters(self, scheduler: Scheduler, options: SelectionOptions) -> Memberships:
        """Return the flat clustering for `options`."""
        max_size = len(self.linkage_matrix) + 2  # Larger sizes have the same effect.
        tree = CondensedTree(
            self.linkage_matrix, min(options.min_cluster_size, max_size), scheduler
        )
        is_marked = (
            tree.mark_leaves()
            if options.method == "leaf"
            else tree.mark_stable_clusters(
                min(options.max_cluster_size or max_size, max_size), options.allows_root
            )
        )
        selected = tree.select_clusters(is_marked, options.epsilon, options.allows_root)
        deepest_clusters, row_heights = map(self._extend_to_all_rows, tree.get_rows())
        birth_heights, death_heights = tree.get_cluster_heights()
        max_heights = np.append(np.nextafter(birth_heights, 0), -1)
        max_heights[0] = options.epsilon or death_heights[0]  # Otherwise it would have no noise.
        clusters = selected[deepest_clusters]
        labels = _labels.renumber_labels(
            np.where(row_heights <= max_heights[clusters], clusters, -1)
        )
        return Memberships(labels, row_heights, clusters, max_heights, np.append(death_heights, 0))

    def cut_below(self, height: float, min_cluster_size: int) -> Array:
        """Return the labels after the merges below `height`, with small clusters as noise."""
        labels = _labels.cut_linkage_at_height(self.linkage_matrix, np.nextafter(height, -np.inf))
        labels[np.bincount(labels)[labels] < min_cluster_size] = -1
        return _labels.renumber_labels(self._extend_to_all_rows(labels))
