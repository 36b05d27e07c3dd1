"""A region of the neighbor graph: its candidate partitions, and their statistics."""

import enum
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._centers.means import make_mutable_means
from proxim.cluster._discover.coordinates import compute_means
from proxim.cluster._discover.evidence import select_quantile
from proxim.cluster._discover.graph_loops import estimate_densities, sum_cut_weights, vote_labels
from proxim.cluster._discover.linkage_forest import LinkageForest
from proxim.cluster._discover.mixture import (
    compute_squared_distances,
    encode_memberships,
    find_nearest_means,
    fit_means,
    fit_mixture,
)
from proxim.cluster._discover.neighbor_graph import NeighborGraph
from proxim.cluster._discover.row_selection import select_sample
from proxim.cluster._discover.student_mixture import StudentMixture
from proxim.cluster._hierarchical.ward import Ward
from proxim.cluster._labels import label_components

_MAX_SAMPLE_SIZE = 4000  # for means, mixtures and their statistics
_OUTLIER_QUANTILE = 0.9  # larger distances from the region's mean are compressed logarithmically
_CELL_COUNT = 128  # the number of small groups from which Ward's method starts
_MIN_CELL_SIZE = 3
_LLOYD_STEP_COUNT, _EM_STEP_COUNT, _VOTE_COUNT = 4, 5, 3
_MAX_MIXTURE_DIMENSION = 16
_ROWS_PER_MIXTURE_AXIS = 100
_ROWS_PER_CHUNK = 1 << 13
_RESOLUTION = 0.5  # of the modularity
_CUT_OFFSET = 0.003  # makes a balanced partition with a tiny cut beat an unbalanced one with none
_MIN_OVERLAP = 0.02  # the fraction of shared membership at which two clusters are adjacent
_DIP_BANDWIDTH = 1 / 7  # as a fraction of the distance between the clusters' median projections
_MAX_ROOT_DENSITY = 12  # caps the dip's growth with the number of rows
_DIP_POSITIONS = np.linspace(0, 1, 9)
_INNER_POSITIONS = slice(2, -2)


class Method(enum.Enum):
    """The initial partition of a candidate, and its refinement."""

    GRAPH = enum.auto()
    GRAPH_AND_VOTES = enum.auto()
    GRAPH_AND_MIXTURE = enum.auto()
    MEANS_AND_VOTES = enum.auto()
    MEANS_AND_MIXTURE = enum.auto()


class Candidate(NamedTuple):
    """A partition of a region's nodes, with consecutive `labels`."""

    labels: Array
    method: Method
    cut_fraction: float  # of the edge weight
    chance_fraction: float  # of the edge weight that would be uncut under random labels
    silhouette: float  # from root mean square distances
    peakedness: float  # the correlation of the distance from a cluster's mean with sparseness
    dimension: float  # the participation ratio of the covariance within the clusters

    @property
    def cluster_count(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def cut_ratio(self) -> float:
        """The cut weight, relative to that under random labels."""
        return (self.cut_fraction + _CUT_OFFSET) / max(1 - self.chance_fraction, 1e-300)

    def compute_modularity(self, node_fraction: float = 1) -> float:
        """Return the modularity, for a region that holds `node_fraction` of the graph."""
        return 1 - self.cut_fraction - _RESOLUTION * node_fraction * self.chance_fraction

    def compute_quality(self, node_fraction: float = 1) -> float:
        """Return the silhouette, which favors few clusters, plus modularity, which favors many."""
        return self.silhouette + self.compute_modularity(node_fraction)


class Region:
    """Some `nodes` of the graph, with coordinates on their own principal axes."""

    def __init__(
        self, graph: NeighborGraph, nodes: Array, forest: LinkageForest, scheduler: Scheduler
    ) -> None:
        self._graph, self._nodes, self._forest, self._scheduler = graph, nodes, forest, scheduler
        self._sample = select_sample(len(nodes), _MAX_SAMPLE_SIZE)
        points = graph.coordinates[nodes]
        points -= points[self._sample].mean(axis=0)
        norms = np.linalg.norm(points, axis=1)
        scale = select_quantile(norms[self._sample], _OUTLIER_QUANTILE) or 1.0
        ratios = np.maximum(norms / scale, 1)[:, None]
        points *= (1 + np.log(ratios)) / ratios / scale
        points -= points[self._sample].mean(axis=0)
        sample = points[self._sample]
        self._points = points @ np.linalg.eigh(sample.T @ sample)[1][:, ::-1]
        self._sample_points = self._points[self._sample]
        self._node_labels = np.full(len(graph.rows), -1, np.int64)
        self.unsplit = self.evaluate_labels(np.zeros(len(nodes), np.int64))

    def generate_candidates(self, cluster_count: int) -> Iterator[Candidate]:
        """Yield partitions into about `cluster_count` clusters.

        They start from average linkage on the graph or from k-means, and are refined by the votes
        of neighbors or by a Gaussian mixture.
        """
        graph_labels = self._forest.label_groups(cluster_count, self._graph.min_cluster_size)
        mean_labels = self._cluster_by_means(cluster_count)
        yield self.evaluate_labels(self._refine_by_votes(graph_labels), Method.GRAPH_AND_VOTES)
        yield self.evaluate_labels(self._refine_by_votes(mean_labels), Method.MEANS_AND_VOTES)
        if self.unsplit.dimension > _MAX_MIXTURE_DIMENSION:
            return
        yield self.evaluate_labels(self._refine_by_mixture(graph_labels), Method.GRAPH_AND_MIXTURE)
        yield self.evaluate_labels(self._refine_by_mixture(mean_labels), Method.MEANS_AND_MIXTURE)

    def evaluate_labels(self, labels: Array, method: Method = Method.GRAPH) -> Candidate:
        """Return the candidate of the nodes' non-negative `labels`."""
        self._scheduler.record_progress(0)
        labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        self._node_labels[self._nodes] = labels
        volumes = np.bincount(labels, self._graph.volumes[self._nodes])
        cut_weight = sum_cut_weights(self._graph, self._nodes, self._node_labels)
        memberships, points = encode_memberships(labels[self._sample]), self._sample_points
        sizes, sample_labels = memberships.sum(axis=1), memberships.argmax(axis=0)
        means = memberships @ points / sizes[:, None]
        squares = compute_squared_distances(means, points).clip(0)
        member_entries = sample_labels, np.arange(len(points))
        member_squares = squares[member_entries]
        # A point's mean squared distance to a cluster is that to its mean, plus its variance.
        squares += (memberships @ member_squares / sizes + 1e-30)[:, None]
        inner_lengths = np.sqrt(squares[member_entries])
        squares[member_entries] = 1e30
        outer_lengths = np.sqrt(squares.min(axis=0))
        silhouettes = (outer_lengths - inner_lengths) / np.maximum(inner_lengths, outer_lengths)
        lengths, log_radii = (
            values - (memberships @ values / sizes)[sample_labels]
            for values in (
                np.sqrt(member_squares),
                self._graph.log_radii[self._nodes[self._sample]],
            )
        )
        norms = np.sqrt((memberships @ lengths**2) * (memberships @ log_radii**2) + 1e-300)
        scatter = points.T @ points - (means.T * sizes) @ means
        return Candidate(
            labels=labels,
            method=method,
            cut_fraction=cut_weight / volumes.sum(),
            chance_fraction=float(np.square(volumes / volumes.sum()).sum()),
            silhouette=float(silhouettes.mean()),
            peakedness=float(memberships @ (lengths * log_radii) / norms @ sizes / len(points)),
            dimension=float(scatter.trace() ** 2 / (np.square(scatter).sum() + 1e-300)),
        )

    def refine_by_student_mixture(self, labels: Array) -> Candidate:
        """Return the partition by a mixture of t distributions, whose fit starts from `labels`."""
        mixture = StudentMixture.from_labels(self._sample_points, labels[self._sample])
        chunk_labels = []
        for chunk in self._iterate_point_chunks():
            self._scheduler.record_progress(0)
            chunk_labels.append(mixture.compute_log_densities(chunk).argmax(axis=0))
        return self.evaluate_labels(np.concatenate(chunk_labels))

    def compute_dips(self, labels: Array, is_strict: bool = False) -> dict[tuple[int, int], float]:
        """Return the density dip between each ascending pair of adjacent clusters of `labels`.

        Other clusters can narrow the boundary of a pair, which lowers the density along its axis
        there. `is_strict` removes that bias by counting the points in a cylinder through it.
        """
        cluster_count, labels = int(labels.max()) + 1, labels[self._sample]
        if (
            cluster_count == 1
            or np.bincount(labels, minlength=cluster_count).min() < _MIN_CELL_SIZE
        ):
            return {}
        points = self._sample_points[:, : self._get_mixture_dimension(cluster_count)]
        mixture = fit_mixture(points, labels, 0)
        memberships, centers = mixture.compute_memberships(points), mixture.centers
        overlaps = memberships @ memberships.T / np.minimum.outer(mixture.sizes, mixture.sizes)
        overlaps += 1e-9 / (1 + compute_squared_distances(centers, centers))  # breaks ties at 0
        np.fill_diagonal(overlaps, 0)
        is_adjacent = (overlaps > _MIN_OVERLAP) | (overlaps == overlaps.max(axis=1, keepdims=True))
        whitened = points @ mixture.whitening
        clusters = [whitened[labels == label] for label in range(cluster_count)]
        squares, dips = compute_squared_distances(centers, whitened), {}
        for i, j in np.argwhere(np.triu(is_adjacent | is_adjacent.T, 1)).tolist():
            axis = centers[j] - centers[i]
            sides = clusters[i] @ axis, clusters[j] @ axis
            start, stop = (select_quantile(side, 0.5) for side in sides)
            values = np.append(*sides)
            if is_strict:
                values = whitened[_select_cylinder(squares, centers, i, j)] @ axis
            dips[i, j] = _compute_dip((values - start) / (stop - start)) if stop > start else 0.0
        return dips

    def _get_mixture_dimension(self, cluster_count: int) -> int:
        axis_count = cluster_count + 1 + len(self._sample) // _ROWS_PER_MIXTURE_AXIS
        return min(axis_count, _MAX_MIXTURE_DIMENSION)

    @functools.cached_property
    def _ward_tree(self) -> tuple[Array, Array]:
        """The cell of each sampled node, and the pairs of cells in the order of Ward's merges."""
        cells = self._forest.label_groups(_CELL_COUNT, _MIN_CELL_SIZE)
        means, scheduler = compute_means(self._points, cells), Scheduler(1)
        pairs, heights = np.empty((len(means) - 1, 2), np.int64), np.empty(len(means) - 1)
        if len(pairs):
            problem = Problem.from_query_and_reference("euclidean", means, None)
            mutable_means = make_mutable_means(problem, scheduler, "ward").x
            sizes = np.bincount(cells).astype(float)
            Ward(mutable_means, sizes, scheduler).merge_all_clusters(pairs, heights)
        return cells[self._sample], pairs[heights.argsort(kind="stable")]

    def _iterate_point_chunks(self) -> Iterator[Array]:
        for start in range(0, len(self._points), _ROWS_PER_CHUNK):
            yield self._points[start : start + _ROWS_PER_CHUNK]

    def _cluster_by_means(self, cluster_count: int) -> Array:
        cells, pairs = self._ward_tree
        merges = pairs[: max(0, len(pairs) + 1 - cluster_count)]
        labels = label_components(len(pairs) + 1, *merges.T)[cells]
        means = fit_means(self._sample_points, labels, _LLOYD_STEP_COUNT)
        return np.concatenate([find_nearest_means(c, means) for c in self._iterate_point_chunks()])

    def _refine_by_votes(self, labels: Array) -> Array:
        for _ in range(_VOTE_COUNT):
            self._node_labels[self._nodes] = labels
            labels = vote_labels(self._graph, self._nodes, self._node_labels)
        return labels

    def _refine_by_mixture(self, labels: Array) -> Array:
        dimension = self._get_mixture_dimension(int(labels.max()) + 1)
        sample = np.ascontiguousarray(self._sample_points[:, :dimension])
        mixture = fit_mixture(sample, labels[self._sample], _EM_STEP_COUNT)
        return np.concatenate(
            [
                mixture.compute_log_densities(chunk[:, :dimension]).argmax(axis=0)
                for chunk in self._iterate_point_chunks()
            ]
        )


def _select_cylinder(squares: Array, centers: Array, i: int, j: int) -> Array:
    """Return, per point, whether it is in a cylinder along centers[j] - centers[i].

    The cross section is the facet between the Voronoi cells of those two `centers`. `squares` holds
    the squared distances, of shape (centers, points).
    """
    axis = centers[j] - centers[i]
    # The squared distances after a move along the axis onto the facet, up to a constant per point.
    moved = np.outer(centers @ axis / (axis @ axis + 1e-300), squares[i] - squares[j])
    moved += squares
    return np.asarray(np.minimum(moved[i], moved[j]) <= moved.min(axis=0))


def _compute_dip(values: Array) -> float:
    """Return how far the density of `values` between 0 and 1 falls below that of a single group.

    For normal, uniform, skewed and heavy-tailed groups alike, 1 / sqrt(density) is convex, so its
    chord bounds the density from below. The unit is the square root of a count.
    """
    densities = estimate_densities(
        values, np.ones(len(values)), len(_DIP_POSITIONS), _DIP_BANDWIDTH
    )
    roots = np.sqrt(densities) + 1e-9
    bounds = 1 / ((1 - _DIP_POSITIONS) / roots[0] + _DIP_POSITIONS / roots[-1])
    return float(
        ((bounds - roots) / np.maximum(1, bounds / _MAX_ROOT_DENSITY))[_INNER_POSITIONS].max()
    )
