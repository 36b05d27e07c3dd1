"""Selection of the algorithm that builds a linkage matrix. Heights are signed values."""

from typing import Literal, get_args

import numpy as np

from proxim._core import compute_matrix
from proxim._data.columns import Array
from proxim._engine.types import PairLayout
from proxim._kernels.interface import Trait
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.duplicates import collapse_copies
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import evaluate_differences, read_float_rows, require_means
from proxim._utils.allocation import allocate_array
from proxim._utils.condensed import get_condensed_index
from proxim._utils.scheduler import Scheduler
from proxim.cluster._centers.centroids import MergingCentroids
from proxim.cluster._centers.means import (
    make_centroid_means,
    make_mutable_means,
    require_defined_means,
)
from proxim.cluster._chunks import apply_sign, require_defined_pairs
from proxim.cluster._hierarchical.linkage_matrix import make_linkage_matrix
from proxim.cluster._hierarchical.minimum_spanning_tree import compute_single_linkage
from proxim.cluster._hierarchical.nn_chain import LanceWilliamsRule, NearestNeighborChain
from proxim.cluster._hierarchical.ward import Ward, compute_mean_differences, make_heights_monotonic
from proxim.cluster._undefined_pairs import can_have_undefined_pairs, make_undefined_pair_error
from proxim.cluster._validation import reject_negative_distance
from proxim.measures._base import Measure

LinkageMethod = Literal["single", "complete", "average", "weighted", "centroid", "median", "ward"]

LINKAGE_METHODS = get_args(LinkageMethod)
# The methods that need mean vectors, each with the most similar one that does not.
_SUBSTITUTE_METHODS = {"centroid": "average", "median": "weighted"}

_VALUES_PER_INTERRUPT_CHECK = 1 << 21
# Ward's means take four dense copies of the rows. Up to this ratio, the condensed matrix is no
# larger, and is faster.
_MIN_ROWS_PER_FEATURE = 8


def build_linkage(problem: Problem, scheduler: Scheduler, how: str) -> Array:
    """Return the linkage matrix of `problem` under the linkage method `how`."""
    if how in _SUBSTITUTE_METHODS:
        require_means(problem.measure, how, instead=repr(_SUBSTITUTE_METHODS[how]))
    if len(problem.x) < 2:
        return np.empty((0, 4))
    if how == "single":
        return compute_single_linkage(problem, scheduler)
    if how in ("centroid", "median"):
        return _build_centroid_linkage(problem, scheduler, uses_midpoints=how == "median")
    if (
        how == "ward"
        and _is_euclidean(problem.measure)
        and len(problem.x) > _MIN_ROWS_PER_FEATURE * problem.x.feature_count
    ):
        return _build_ward_linkage(problem, scheduler)
    return _build_nn_chain_linkage(problem, scheduler, how)


def _is_euclidean(measure: Measure) -> bool:
    """Return whether `measure` is Euclidean, so that Ward's heights follow from cluster means."""
    compiled_measure = measure._compiled
    return bool(
        compiled_measure
        and compiled_measure.kernel_spec.traits & Trait.EUCLIDEAN
        and measure._has_means
        and measure._is_translation_invariant
    )


def _make_sorted_linkage(pairs: Array, heights: Array) -> Array:
    """Return the linkage matrix of the merges in `pairs`, stably sorted by `heights`."""
    order = heights.argsort(kind="stable")
    return make_linkage_matrix(pairs[order], heights[order])


def _build_nn_chain_linkage(problem: Problem, scheduler: Scheduler, how: str) -> Array:
    """Return the linkage of a reducible method, by the nearest-neighbor chain on all pairs."""
    row_count = len(problem.x)
    scheduler.set_total(problem.pair_count)
    pairs, heights = np.empty((row_count - 1, 2), np.int64), np.empty(row_count - 1)
    chain = NearestNeighborChain(
        _compute_condensed_matrix(problem, scheduler, how),
        LanceWilliamsRule[how.upper()],
        pairs,
        heights,
    )
    while (previous_merge_count := chain.merge_count) < row_count - 1:
        chain.run_steps(max(1, _VALUES_PER_INTERRUPT_CHECK // row_count))
        scheduler.record_progress((chain.merge_count - previous_merge_count) * row_count // 2)
    if how == "ward":  # the Lance-Williams update squares the values
        reject_negative_distance(problem, heights.min(), "how='ward'")
    return _make_sorted_linkage(pairs, heights)


def _compute_condensed_matrix(problem: Problem, scheduler: Scheduler, how: str) -> Array:
    """Return the signed values of all pairs i < j. Raise ValueError if one is undefined."""
    row_count = len(problem.x)
    advice = "how='single', connected and sequential need memory in proportion to the rows"
    matrix = allocate_array(
        (row_count * (row_count - 1) // 2,), float, f"{how} linkage of {row_count:,} rows", advice
    )
    problem.run_reduction(compute_matrix, scheduler, matrix[None], PairLayout.UPPER_TRIANGLE)
    may_contain_nan = can_have_undefined_pairs(problem, scheduler)
    for start in range(0, len(matrix), _VALUES_PER_INTERRUPT_CHECK):
        chunk = apply_sign(problem, matrix[start : start + _VALUES_PER_INTERRUPT_CHECK])
        if may_contain_nan and np.isnan(chunk.min()):
            pair_index = start + int(np.isnan(chunk).argmax())
            row_offsets = get_condensed_index(
                row_count, np.arange(row_count - 1), np.arange(1, row_count)
            )
            row = int(np.searchsorted(row_offsets, pair_index, "right")) - 1
            raise make_undefined_pair_error(
                problem, row, row + 1 + pair_index - int(row_offsets[row])
            )
    return matrix


def _merge_means(problem: Problem, scheduler: Scheduler, sizes: Array) -> tuple[Array, Array]:
    """Return the pairs and heights of Ward's merges, where row i stands for `sizes[i]` rows."""
    pairs, heights = np.empty((len(sizes) - 1, 2), np.int64), np.empty(len(sizes) - 1)
    means = make_mutable_means(problem, scheduler, "ward").x
    Ward(means, sizes, scheduler).merge_all_clusters(pairs, heights)
    return pairs, heights


def _build_ward_linkage(problem: Problem, scheduler: Scheduler) -> Array:
    """Return Ward linkage from cluster means, in memory linear in the rows."""
    scheduler.set_total(2 * problem.pair_count)
    if (collapsed := collapse_copies(problem, scheduler, 1)) is None:
        pairs, heights = _merge_means(problem, scheduler, np.ones(len(problem.x)))
    else:  # Copies merge first, at height 0.
        kept_rows, sizes = collapsed.kept_rows, np.bincount(collapsed.representatives).astype(float)
        pairs, heights = _merge_means(problem.select_pairs(kept_rows, kept_rows), scheduler, sizes)
        removed_rows, copies = collapsed.find_removed_rows()
        pairs = np.vstack([np.column_stack([copies, removed_rows]), kept_rows[pairs]])
        heights = np.append(np.zeros(len(copies)), heights)
    # The rounded means are accurate enough to choose the merges, but `heights` are recomputed.
    differences = compute_mean_differences(
        read_float_rows(problem.measure, problem.x, scheduler), pairs
    )
    is_finite = np.isfinite(differences).all(axis=1)
    heights[is_finite] = evaluate_differences(problem, scheduler, differences[is_finite])
    make_heights_monotonic(pairs, heights)
    return _make_sorted_linkage(pairs, heights)


def _build_centroid_linkage(problem: Problem, scheduler: Scheduler, uses_midpoints: bool) -> Array:
    """Return centroid linkage, or median linkage if `uses_midpoints`. Heights may decrease."""
    row_count, sign = len(problem.x), problem.measure._sign
    scheduler.set_total(3 * problem.pair_count)
    require_defined_pairs(problem, scheduler)
    means_problem, means = make_centroid_means(problem, scheduler)
    values, nearest_rows = find_nearest_neighbors(means_problem, scheduler, 1, skip_self=True)
    clusterer = MergingCentroids(means, scheduler, sign * values[:, 0], nearest_rows[:, 0])
    pairs, heights = np.empty((row_count - 1, 2), np.int64), np.empty(row_count - 1)
    clusterer.merge_all_clusters(pairs, heights, uses_midpoints)
    require_defined_means(problem, clusterer)
    return make_linkage_matrix(pairs, heights)
