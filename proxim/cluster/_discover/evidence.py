"""The evidence that two adjacent groups of any shape are separate. Chance gives up to about 1.

Each score is a statistic divided by a high value of it on unclustered data, and raised to a power
that gives all scores about the same variance there.
"""

import math

import numpy as np

from proxim._data.columns import Array
from proxim.cluster._discover.graph_loops import (
    BoundarySearch,
    compute_mean,
    estimate_densities,
    evaluate_quadratic,
)
from proxim.cluster._discover.neighbor_graph import NeighborGraph

MIN_SEPARATING_EVIDENCE = 0.9  # a boundary with less is removed at once

_NEAR_HOP_COUNT = 4  # the BFS depth from the boundary for the bottleneck score
_NULL_BOTTLENECK = 100
_MAX_SIGNIFICANCE = 1.5  # caps the bottleneck's growth with the number of rows
# The BFS layer sizes, in neighbor counts, below which a score is lowered for lying on a curve:
_BOTTLENECK_LAYER_SIZE, _DENSITY_LAYER_SIZE = 4, 2

_NULL_VALLEY_DEPTH = 1.47
_MAX_ROOT_DENSITY = 6  # caps the valley's growth with the number of rows
_SMALL_ROW_COUNT = 200  # below this row count, the null valley depth scales as sqrt(log(rows))
_MAX_VALLEY_RATIO = 1.5  # the maximum of valley_score / bottleneck_score
_MIN_BOTTLENECK_NODES = 5  # the minimum node count per side for _MAX_VALLEY_RATIO to apply
_BANDWIDTH = 1 / 8  # as a fraction of the distance between the groups' median projections
_DENSITY_GRID_SIZE = 15  # the number of points at which the density is estimated
_MIN_MEDIAN_SEPARATION = 1e-12  # a smaller separation is rounding error

_NULL_PROMINENCE = 0.75  # a difference of log radii
_MAX_PROMINENCE_SCORE = 1.25
_PEAK_NODE_COUNT = 10

_NULL_STEP = 3.5  # in interquartile ranges of the log radii
_MIN_RADIUS_DEVIATION = 0.15
_MIN_STEP_NODES = 20
_MIN_SPARSE_FRACTION = 0.15  # a sparse group with fewer of the rows is background noise


class BoundaryScorer:
    """Scores boundaries by a bottleneck, a density valley, and a density step."""

    def __init__(self, graph: NeighborGraph) -> None:
        self._graph, self._search = graph, BoundarySearch(graph)
        self._row_count = int(graph.sizes.sum())
        size_factor = min(1, math.log(self._row_count, _SMALL_ROW_COUNT)) ** 0.5
        self._null_valley_depth = _NULL_VALLEY_DEPTH * size_factor

    def compute_evidence(self, node_groups: Array, members: Array, other_members: Array) -> float:
        """Return the highest score of the boundary between the groups of two lists of nodes."""
        graph, search, other_group = self._graph, self._search, node_groups[other_members[0]]
        # Within a depth of about the boundary's width, a curved group is approximately straight.
        nodes, hop_counts = search.find_near_nodes(
            node_groups, members, other_members, _NEAR_HOP_COUNT, graph.neighbor_count
        )
        is_other = node_groups[nodes] == other_group
        sides = nodes[~is_other], nodes[is_other]
        boundary_count, near_count = hop_counts.searchsorted([0, _NEAR_HOP_COUNT], "right").tolist()
        # Small BFS layers indicate one-dimensional data, in which random gaps are more likely.
        layer_size = math.inf
        if hop_counts[-1] >= _NEAR_HOP_COUNT:
            layer_size = near_count / (_NEAR_HOP_COUNT + 1) / graph.neighbor_count
        bottleneck = self._compute_bottleneck(nodes[:near_count], is_other[:near_count])
        bottleneck_score = (bottleneck * min(1, layer_size / _BOTTLENECK_LAYER_SIZE)) ** 0.25
        curve_factor = min(1, layer_size / _DENSITY_LAYER_SIZE)
        valley_score = (curve_factor * self._compute_valley(sides)) ** 0.5
        # A density minimum also lowers the edge weights, except on a grid, where it only lowers the
        # number of duplicates.
        if min(map(len, sides)) >= _MIN_BOTTLENECK_NODES and not graph.grid_step:
            valley_score = min(valley_score, _MAX_VALLEY_RATIO * bottleneck_score)
        other_count = np.count_nonzero(is_other[:boundary_count])
        boundaries = sides[0][: boundary_count - other_count], sides[1][:other_count]
        prominence = self._compute_prominence(boundaries, (members, other_members))
        return max(
            bottleneck_score,
            valley_score,
            min((curve_factor * prominence) ** 0.5, _MAX_PROMINENCE_SCORE),
            self._compute_step(sides, (members, other_members)),
        )

    def _compute_bottleneck(self, nodes: Array, is_other: Array) -> float:
        """Return the inverse conductance of the last cut among `nodes`, times its significance.

        A low weight is more significant for a larger sample of edges.
        """
        graph, search = self._graph, self._search
        min_volume = float(np.bincount(is_other, graph.volumes[nodes]).min())
        significance = min(search.edge_count**0.5 / graph.neighbor_count, _MAX_SIGNIFICANCE)
        return min_volume / search.cut_weight * significance / _NULL_BOTTLENECK

    def _compute_valley(self, sides: tuple[Array, Array]) -> float:
        """Return the depth of the deepest kernel density minimum on the axis between the `sides`.

        Densities are compared as square roots of counts, whose variance is constant.
        """
        graph = self._graph
        means = [compute_mean(graph.coordinates, side) for side in sides]
        projections = []
        for index, side in enumerate(sides):
            axis = means[1 - index] - means[index]
            # The difference of the squared distances to the two means, without the point's own
            # contribution to its mean. That would feign a valley among many features.
            excess = (len(side) / max(len(side) - 1, 1)) ** 2 - 1
            values = evaluate_quadratic(graph.coordinates, side, means[index], 2 * axis, excess)
            projections.append((values - axis @ axis) * (-1 if index else 1))
        start, stop = (select_quantile(values, 0.5) for values in projections)
        if stop - start < _MIN_MEDIAN_SEPARATION:
            return 0.0
        densities = estimate_densities(
            (np.concatenate(projections) - start) / (stop - start),
            graph.masses[np.concatenate(sides)],
            _DENSITY_GRID_SIZE,
            max(_BANDWIDTH, graph.grid_step / math.sqrt(2 * (stop - start))),
        )
        roots = np.sqrt(densities)
        peaks = np.minimum(np.maximum.accumulate(roots), np.maximum.accumulate(roots[::-1])[::-1])
        deepest = (peaks - roots).argmax()
        depth = (peaks[deepest] - roots[deepest]) / max(1, peaks[deepest] / _MAX_ROOT_DENSITY)
        return float(depth) / self._null_valley_depth

    def _compute_prominence(
        self, boundaries: tuple[Array, Array], groups: tuple[Array, Array]
    ) -> float:
        """Return how much sparser the boundary is than the densest nodes of both `groups`.

        Unlike `_compute_valley`, this detects two clusters that background noise connects.
        """
        log_radii = self._graph.log_radii
        saddle = max(select_quantile(log_radii[nodes], 0.25) for nodes in boundaries)
        peak = max(
            select_quantile(log_radii[nodes], min(1, _PEAK_NODE_COUNT / len(nodes)))
            for nodes in groups
        )
        return max(0, saddle - peak) / _NULL_PROMINENCE

    def _compute_step(self, sides: tuple[Array, Array], groups: tuple[Array, Array]) -> float:
        """Return the difference in density between the `sides`, relative to that within them."""
        if min(map(len, sides)) < _MIN_STEP_NODES:
            return 0.0
        log_radii = [self._graph.log_radii[side] for side in sides]
        step = select_quantile(log_radii[1], 0.5) - select_quantile(log_radii[0], 0.5)
        if abs(step) < _MIN_RADIUS_DEVIATION * _NULL_STEP / 2:
            return 0.0
        ranges = [select_quantile(side, 0.75) - select_quantile(side, 0.25) for side in log_radii]
        deviation = max(sum(ranges) / 2, _MIN_RADIUS_DEVIATION)
        score = abs(step) / deviation / _NULL_STEP
        if self._graph.sizes[groups[step > 0]].sum() < _MIN_SPARSE_FRACTION * self._row_count:
            return min(score, MIN_SEPARATING_EVIDENCE)
        return score


def select_quantile(values: Array, fraction: float) -> float:
    """Return `np.quantile(values, fraction)`, in a tenth of its time for a short array."""
    position, ordered = fraction * (len(values) - 1), np.sort(values)
    low, high = float(ordered[math.floor(position)]), float(ordered[math.ceil(position)])
    return low + (high - low) * (position % 1)
