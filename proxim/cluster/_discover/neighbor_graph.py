"""The k-nearest-neighbor graph of the distinct rows, weighted by shared nearest neighbors."""

from dataclasses import dataclass

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler
from proxim.cluster._components import flatten_forest
from proxim.cluster._discover.coordinates import compute_coordinates
from proxim.cluster._discover.distances import ShiftedDistances
from proxim.cluster._discover.graph_loops import build_edges
from proxim.cluster._labels import convert_roots_to_labels

_MAX_NEIGHBOR_COUNT = 20
_DUPLICATE_DISTANCE_RATIO = 0.01  # as a fraction of the distance to the last neighbor
_MIN_CLUSTER_SIZE = 10  # in rows; capped at 10% of the row count
_LENGTH_RANGE = 1e30  # the maximum ratio to the median, so that no ratio of weights overflows
_GRID_TOLERANCE = 1e-3  # the relative tolerance for equal neighbor distances on a grid


@dataclass(frozen=True)
class NeighborGraph:
    """An undirected graph in CSR form. A node represents a row and its duplicates.

    The unit of length is the median distance from a node to its last neighbor.
    """

    rows: Array  # the dataset row of each node
    sizes: Array  # the number of rows per node
    masses: Array  # the effective number of independent observations per node
    coordinates: Array  # of shape (nodes, dimension); see `compute_coordinates`
    log_radii: Array  # per node, the logarithm of the mean distance to its neighbors
    volumes: Array  # the total edge weight per node
    grid_step: float  # the spacing of quantized values, or 0
    neighbor_count: int
    min_cluster_size: int
    starts: Array  # the edges of node i are starts[i]:starts[i + 1]
    targets: Array
    weights: Array


def build_neighbor_graph(
    distances: ShiftedDistances, scheduler: Scheduler
) -> tuple[NeighborGraph | None, Array]:
    """Return the neighbor graph, or None if all rows are duplicates, and the node of each row."""
    rows = np.arange(distances.row_count)
    if len(rows) == 1:
        return None, rows
    neighbors, lengths = distances.find_neighbors(
        rows, rows, _get_neighbor_count(len(rows)), scheduler
    )
    is_duplicate = lengths <= _DUPLICATE_DISTANCE_RATIO * lengths[:, -1:]
    originals = np.minimum(rows, neighbors.min(axis=1, where=is_duplicate, initial=len(rows)))
    flatten_forest(originals)
    nodes, rows = convert_roots_to_labels(originals), np.flatnonzero(originals == rows)
    if len(rows) == 1:
        return None, nodes
    sizes, neighbor_count = np.bincount(nodes), _get_neighbor_count(len(rows))
    # With few distinct rows, each set of duplicates is a cluster. With many, duplicates come from
    # rounding or repeated records, and are not independent observations.
    has_few_nodes = len(rows) <= neighbors.shape[1] + 1
    masses = sizes / (1 if has_few_nodes else np.median(sizes))
    if len(rows) < len(nodes):
        neighbors, lengths = neighbors[rows, :neighbor_count], lengths[rows, :neighbor_count]
        is_stale = (originals[neighbors] != neighbors).any(axis=1)
        neighbors = nodes[neighbors]
        if is_stale.any():
            neighbors[is_stale], lengths[is_stale] = distances.find_neighbors(
                rows[is_stale], rows, neighbor_count, Scheduler(scheduler.workers)
            )
    scale = float(np.median(lengths[:, -1])) or 1.0
    coordinates, power = compute_coordinates(distances, rows, lengths[:, -1], scale, scheduler)
    lengths = (lengths.clip(max=_LENGTH_RANGE * scale) / scale).clip(1 / _LENGTH_RANGE)
    lengths **= power / 2
    min_cluster_size = min(max(len(nodes) // 10, 2), _MIN_CLUSTER_SIZE)
    starts, targets, weights = build_edges(
        np.ascontiguousarray(neighbors, np.int32),
        np.ascontiguousarray(lengths),
        lengths[:, : min_cluster_size - 1].mean(axis=1),
    )
    graph = NeighborGraph(
        rows=rows,
        sizes=sizes,
        masses=masses,
        coordinates=coordinates,
        log_radii=np.log(lengths.mean(axis=1)),
        volumes=np.add.reduceat(weights, starts[:-1]),
        grid_step=0.0 if has_few_nodes else _estimate_grid_step(lengths, sizes),
        neighbor_count=neighbor_count,
        min_cluster_size=min_cluster_size,
        starts=starts,
        targets=targets,
        weights=weights,
    )
    return graph, nodes


def _get_neighbor_count(row_count: int) -> int:
    return int(min(row_count - 1, round(3 * row_count**0.25), _MAX_NEIGHBOR_COUNT))


def _estimate_grid_step(lengths: Array, sizes: Array) -> float:
    """Return the spacing of the grid that the rows lie on, times the fraction of rows on it.

    A row is on a grid if it has duplicates and its two nearest neighbors are equally distant.
    """
    is_on_grid = (sizes > 1) & np.isclose(
        lengths[:, 0], lengths[:, 1], rtol=_GRID_TOLERANCE, atol=0
    )
    return float((lengths[:, 0] * is_on_grid) @ (sizes / sizes.sum()))
