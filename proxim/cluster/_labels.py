"""Cluster labels: integers from 0 in order of first appearance, with -1 for noise."""

import numpy as np

from proxim._data.columns import Array
from proxim.cluster._components import find_component_roots, flatten_forest


def renumber_labels(clusters: Array) -> Array:
    """Return `clusters` renumbered in order of first appearance. Noise stays -1.

    Memory is linear in the largest value of `clusters`.
    """
    rows = np.arange(len(clusters))
    first_rows = np.full(clusters.max(initial=0) + 2, len(rows))  # index -1 is for noise
    np.minimum.at(first_rows, clusters, rows)
    is_noise = clusters < 0
    return np.where(
        is_noise, -1, convert_roots_to_labels(np.where(is_noise, -1, first_rows[clusters]))
    )


def convert_roots_to_labels(roots: Array) -> Array:
    """Return the labels, given in `roots` the lowest row index of each row's cluster."""
    return (np.cumsum(roots == np.arange(len(roots)), dtype=np.int64) - 1)[roots]


def label_components(node_count: int, sources: Array, targets: Array) -> Array:
    """Return each node's connected component in the graph of the edges `sources` to `targets`."""
    sources, targets = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
    return convert_roots_to_labels(find_component_roots(node_count, sources, targets))


def cut_linkage_after_merges(linkage_matrix: Array, merge_count: int) -> Array:
    """Return the labels after the first `merge_count` merges of `linkage_matrix`."""
    row_count = len(linkage_matrix) + 1
    parents = np.arange(row_count + merge_count, dtype=np.int64)
    parents[linkage_matrix[:merge_count, :2].astype(np.int64)] = (
        row_count + np.arange(merge_count)[:, None]
    )
    flatten_forest(parents)
    return renumber_labels(parents[:row_count])


def cut_linkage_at_height(linkage_matrix: Array, max_height: float) -> Array:
    """Return the labels just before the first merge above `max_height`."""
    return cut_linkage_after_merges(
        linkage_matrix,
        int(np.searchsorted(np.maximum.accumulate(linkage_matrix[:, 2]), max_height, "right")),
    )
