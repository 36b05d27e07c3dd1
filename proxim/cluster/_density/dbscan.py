"""DBSCAN (Ester et al.), in memory that is linear in the rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from proxim._core import compute_radius_neighbors
from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._neighbors.counts import count_neighbors
from proxim._neighbors.search import round_threshold
from proxim._pairwise.duplicates import CollapsedRows
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster import _labels
from proxim.cluster._chunks import require_defined_pairs
from proxim.cluster._density.grid import build_grid
from proxim.cluster._density.grid_graph import GridGraph
from proxim.cluster._density.radius_graph import (
    attach_border_rows,
    link_core_rows,
    sum_neighborhood_weights,
)
from proxim.cluster._density.stored_graph import StoredGraph
from proxim.cluster._duplicates import collapse_nearest_copies
from proxim.cluster._nearly_empty import ClusteredSubset, read_subset
from proxim.measures._registry import MeasureLike

_MIN_ROW_COUNT = 1000  # for a grid or a stored graph
_MAX_STORED_PAIRS_PER_ROW = 40
_MAX_STORED_PAIR_COUNT = 4_000_000  # They take about 100 MB.
_SAMPLE_SIZE = 48
# The grid is faster than a tree if a mean occupied cell has this many rows, and this fraction of
# the weight that makes a core row.
_MIN_ROWS_PER_CELL = 1.25
_MIN_CORE_FRACTION_PER_CELL = 0.1
_WEIGHT_BITS = 62


class DensityClusters(NamedTuple):
    labels: Array
    is_core: Array


@reject_foreign_keywords
def dbscan(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    threshold: float,
    min_samples: Integer = 5,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return DBSCAN's labels, with -1 for noise. Memory is linear in the rows for any `threshold`.

    Core rows within the threshold of each other share a cluster. Any other row within the threshold
    of a core row joins that cluster. If several qualify, it joins the one with the lowest core row.

    Parameters
    ----------
    threshold
        Inclusive: the maximum dissimilarity, or the minimum similarity, between neighbors.
        scikit-learn calls it `eps`.
    min_samples
        A core row has at least this many rows within the threshold, counting itself.
    sample_weight
        One non-negative number per row, which then counts that many times. A row of weight 0 is
        never a core row.

    Examples
    --------
    >>> X = [[0], [1], [2], [9], [20], [21], [22]]
    >>> px.cluster.dbscan(X, threshold=1, min_samples=3).tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """
    min_samples = check_integer(min_samples, "min_samples", 1)
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "dbscan", sample_weight)
        return find_dbscan_clusters(subset, scheduler, threshold, min_samples).labels


def find_dbscan_clusters(
    subset: ClusteredSubset, scheduler: Scheduler, threshold: float, min_samples: int
) -> DensityClusters:
    """Return the clusters of all rows of X. Those that `subset` excludes are not core rows."""
    threshold = round_threshold(subset.problem, threshold)
    kept = label_dense_rows(subset.problem, scheduler, threshold, min_samples, subset.weights)
    if subset.kept_rows is None:
        return kept
    is_core = np.zeros(len(subset.dataset), bool)
    is_core[subset.kept_rows] = kept.is_core
    return DensityClusters(subset.extend_labels(kept.labels), is_core)


def label_dense_rows(
    problem: Problem,
    scheduler: Scheduler,
    threshold: float,
    min_samples: int,
    weights: Array | None = None,
) -> DensityClusters:
    """Return the clusters of the rows of `problem`, computed without their surplus copies."""
    total_weight = len(problem.x) if weights is None else float(weights.sum())
    min_weight = min(min_samples, 2 * math.ceil(total_weight) + 1)
    if weights is not None:
        weights, min_weight = _convert_to_fixed_point(weights, min_weight)
    max_value = problem.measure._sign * threshold
    if (collapsed := collapse_nearest_copies(problem, scheduler, min_samples, max_value)) is None:
        return _compute_clusters(problem, scheduler, threshold, min_weight, weights)
    kept_weights = None
    if weights is not None:
        collapsed, kept_weights = _collapse_weights(collapsed, weights)
    kept_problem = problem.select_pairs(collapsed.kept_rows, collapsed.kept_rows)
    kept = _compute_clusters(kept_problem, scheduler, threshold, min_weight, kept_weights)
    labels, is_core = (values[collapsed.representatives] for values in kept)
    return DensityClusters(labels, is_core if weights is None else is_core & (weights > 0))


def _convert_to_fixed_point(weights: Array, min_samples: int) -> tuple[Array, int]:
    """Return both arguments as integers of one unit, so that sums are exact in any order."""
    weights = np.minimum(weights, float(min_samples))
    exponent = _WEIGHT_BITS - math.frexp(max(weights.sum(), min_samples))[1]
    return np.ceil(np.ldexp(weights, exponent)).astype(np.int64), int(min_samples * 2.0**exponent)


def _collapse_weights(collapsed: CollapsedRows, weights: Array) -> tuple[CollapsedRows, Array]:
    """Return the collapsed rows, and the sum of the fixed-point `weights` that each represents.

    A kept row of weight 0 must not become a core row, since the lowest core row determines the
    cluster of a border row. So the first of its copies with a positive weight is kept too.
    """
    kept_copies = collapsed.kept_rows[collapsed.representatives]
    rows = np.flatnonzero((weights > 0) & (weights[kept_copies] == 0))
    _, first_indices, groups = np.unique(kept_copies[rows], return_index=True, return_inverse=True)
    kept_copies[rows] = rows[first_indices][groups]
    is_kept = kept_copies == np.arange(len(weights))
    totals = np.zeros_like(weights)
    np.add.at(totals, kept_copies, weights)
    representatives = (is_kept.cumsum() - 1)[kept_copies]
    return CollapsedRows(np.flatnonzero(is_kept), representatives), totals[is_kept]


def _compute_clusters(
    problem: Problem,
    scheduler: Scheduler,
    threshold: float,
    min_weight: int,
    weights: Array | None,
) -> DensityClusters:
    """Return the clusters of all rows. `weights`, if given, and `min_weight` are in fixed point."""
    if not (row_count := len(problem.x)):
        return DensityClusters(np.empty(0, np.int64), np.empty(0, bool))
    are_all_core = min_weight == 1 and weights is None
    scheduler.set_total(problem.pair_count * (1 if are_all_core else 2))
    require_defined_pairs(problem, scheduler)
    total_weight = row_count if weights is None else int(weights.sum())
    max_cell_count = min(
        row_count / _MIN_ROWS_PER_CELL, total_weight / min_weight / _MIN_CORE_FRACTION_PER_CELL
    )
    arguments = scheduler, threshold, weights
    if row_count >= _MIN_ROW_COUNT and (grid := build_grid(problem.x, *arguments, max_cell_count)):
        roots, is_core = _search_grid(GridGraph(grid, scheduler), problem.x, *arguments, min_weight)
    elif are_all_core:
        roots, is_core = np.arange(row_count, dtype=np.int64), np.ones(row_count, bool)
        link_core_rows(problem.x, scheduler, threshold, is_core.view(np.uint8), roots)
    else:
        problem = problem.prepare_reference(scheduler, as_index=True)
        if weights is None and (neighbors := _find_sparse_graph(problem, scheduler, threshold)):
            return _label_graph(*neighbors, scheduler, min_weight)
        roots, is_core = _search_all_rows(problem.x, *arguments, min_weight)
    return DensityClusters(_labels.renumber_labels(np.where(is_core[roots], roots, -1)), is_core)


def _find_sparse_graph(
    problem: Problem, scheduler: Scheduler, threshold: float
) -> tuple[Array, Array] | None:
    """Return the CSR indptr and indices of the pairs within `threshold`, or None if they are many.

    One search that stores its pairs is faster than three that do not.
    """
    row_count = len(problem.x)
    max_pair_count = min(_MAX_STORED_PAIRS_PER_ROW * row_count, _MAX_STORED_PAIR_COUNT)
    if row_count < _MIN_ROW_COUNT:
        return None
    sample = problem.select_pairs(np.linspace(0, row_count - 1, _SAMPLE_SIZE).astype(np.int64))
    sampled_counts = count_neighbors(sample, Scheduler(scheduler.workers), threshold)
    if sampled_counts.mean() * row_count > max_pair_count / 2:
        return None
    try:
        indptr, indices, _ = problem.run_reduction(
            compute_radius_neighbors, scheduler, threshold, True, max_pair_count, np.empty
        )
    except MemoryError:  # The sample has missed a dense region.
        return None
    return indptr, indices


def _label_graph(
    indptr: Array, indices: Array, scheduler: Scheduler, min_samples: int
) -> DensityClusters:
    is_core = np.diff(indptr) + 1 >= min_samples
    graph = StoredGraph(indptr, indices, np.ones(len(indices), np.uint8), scheduler)
    return DensityClusters(
        _labels.renumber_labels(graph.find_seeds(is_core.view(np.uint8))), is_core
    )


def _search_all_rows(
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    weights: Array | None,
    min_weight: int,
) -> tuple[Array, Array]:
    """Return the lowest core row of each row's cluster, or else the row; and the core mask."""
    sums = sum_neighborhood_weights(x, scheduler, threshold, weights, min_weight)
    self_weights = 1 if weights is None else weights
    is_core = (sums >= min_weight) & (self_weights > 0)
    roots = np.arange(len(x), dtype=np.int64)
    link_core_rows(x, scheduler, threshold, is_core.view(np.uint8), roots)
    border_candidates = np.flatnonzero(~is_core & (sums > self_weights)).astype(np.int64)
    attach_border_rows(x, scheduler, threshold, is_core.view(np.uint8), roots, border_candidates)
    return roots, is_core


def _search_grid(
    graph: GridGraph,
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    weights: Array | None,
    min_weight: int,
) -> tuple[Array, Array]:
    """Return the result of `_search_all_rows`, searching only the undecided rows of `graph`."""
    is_core, rows = graph.find_core_rows(min_weight)
    sums = sum_neighborhood_weights(x, scheduler, threshold, weights, min_weight, rows)
    is_core[rows] = sums[rows] >= min_weight
    if weights is not None:
        is_core &= weights > 0
    roots, rows = graph.link_core_rows(is_core)
    link_core_rows(x, scheduler, threshold, is_core.view(np.uint8), roots, rows)
    rows = graph.attach_border_rows(roots)
    attach_border_rows(x, scheduler, threshold, is_core.view(np.uint8), roots, rows)
    return roots, is_core
