"""Dunn's index and DBCV (Moulavi et al.), which share their passes over the pairs.

A distance is `offset` plus the signed value. No pair may be undefined.
"""

import math
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._chunks import iterate_row_chunks
from proxim.cluster._validation import reject_negative_distance
from proxim.cluster._validity.prim import build_reachability_tree
from proxim.cluster._validity.separation import compute_separations
from proxim.cluster._validity.silhouette import compute_relative_gaps

_VALUES_PER_SLICE = 1 << 15  # The temporary arrays of a slice stay in the cache.


class _ClusterShape(NamedTuple):
    diameter: float
    sparseness: float  # the longest edge between internal rows of the spanning tree
    core_distances: Array  # infinite for the rows that are not internal


def compute_dunn_and_dbcv(
    problem: Problem, scheduler: Scheduler, groups: Groups, offset: float, dimension: float
) -> tuple[float, float]:
    """Return both scores. `dimension` is DBCV's exponent: a positive integer, or infinity."""
    shapes = [
        _compute_cluster_shape(problem, scheduler, members, offset, dimension)
        for members in groups.list_members()
    ]
    diameters, sparsenesses, core_distances = zip(*shapes, strict=True)
    sizes = groups.sizes
    min_distances, min_reachabilities = compute_separations(
        problem.select_pairs(groups.order, groups.order).x,
        scheduler,
        np.repeat(np.arange(len(sizes), dtype=np.int64), sizes),
        np.concatenate(core_distances),
        offset,
    )
    reject_negative_distance(problem, min_distances.min(), "score_labels")
    with np.errstate(all="ignore"):
        dunn = float(np.fmax(min_distances.min() / max(diameters), 0))  # 0 / 0 becomes 0
    if (is_scored := sizes > 1).sum() < 2:
        return dunn, 0.0
    separations = np.minimum.reduceat(min_reachabilities, groups.offsets[:-1])
    validities = compute_relative_gaps(np.array(sparsenesses), separations)
    return dunn, float((sizes * validities)[is_scored].sum() / len(problem.x))


def _compute_cluster_shape(
    problem: Problem, scheduler: Scheduler, members: Array, offset: float, dimension: float
) -> _ClusterShape:
    if len(members) == 1:
        return _ClusterShape(0, 0, np.full(1, np.inf))
    cluster = problem.select_pairs(members, members)
    diameter, core_distances = 0.0, np.empty(len(members))
    slice_size = max(1, _VALUES_PER_SLICE // len(members))
    for start, chunk in iterate_row_chunks(cluster, scheduler, all_columns=True):
        if offset:
            chunk += offset
        np.fill_diagonal(chunk[:, start:], 0)
        reject_negative_distance(problem, chunk.min(), "score_labels")
        diameter = max(diameter, chunk.max())
        for row in range(0, len(chunk), slice_size):
            distances = chunk[row : row + slice_size]
            core_distances[start + row :][: len(distances)] = _compute_core_distances(
                distances, dimension
            )
    parents, lengths = build_reachability_tree(
        cluster.prepare_reference(scheduler).x, scheduler, core_distances, offset
    )
    # A row is internal if it has two edges. Each row but the first has one edge to its parent.
    is_internal = np.bincount(parents, minlength=len(members)) >= 1
    is_internal[0] = len(members) == 2 or (parents == 0).sum() >= 2
    is_internal_edge = is_internal[1:] & is_internal[parents]
    sparseness = (lengths[is_internal_edge] if is_internal_edge.any() else lengths).max()
    return _ClusterShape(diameter, sparseness, np.where(is_internal, core_distances, np.inf))


@np.errstate(all="ignore")
def _compute_core_distances(distances: Array, dimension: float) -> Array:
    """Return the power mean of exponent -`dimension` of each row of `distances`, overwriting them.

    Zeros add nothing to the sum, and a row of zeros gives 0. Dividing by a row's minimum prevents
    overflow for any `dimension`.
    """
    is_zero = distances == 0
    distances[is_zero] = np.inf
    core_distances = distances.min(axis=1)
    if math.isfinite(dimension):
        ratios = np.divide(core_distances[:, None], distances, out=distances)
        means = _raise_to_power(ratios, int(dimension)).sum(axis=1) / (ratios.shape[1] - 1)
        np.multiply(core_distances, means ** (-1 / dimension), core_distances, where=means > 0)
    return np.where(is_zero.all(axis=1), 0, core_distances)


def _raise_to_power(values: Array, exponent: int) -> Array:
    """Return `values` ** `exponent` by repeated squaring, which is several times faster."""
    result = values.copy()
    for bit in f"{exponent:b}"[1:]:
        result *= result
        if bit == "1":
            result *= values
    return result
