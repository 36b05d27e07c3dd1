"""Rousseeuw's silhouette coefficient of each row."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from proxim._core import compute_scaled_sums, make_aggregate_states
from proxim._data.columns import Array
from proxim._data.groups import Groups, Noise
from proxim._data.row_arguments import read_sample_weight
from proxim._engine.sources.source import ROW_ALIGNMENT
from proxim._kernels.interface import Aggregation
from proxim._pairwise.problem import Problem
from proxim._sets.aggregates import get_sum_scale
from proxim._sets.completeness import restrict_groups
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.cluster._chunks import require_defined_pairs, split_rows
from proxim.cluster._self_values import compute_self_values
from proxim.cluster._undefined_pairs import make_undefined_pair_error
from proxim.cluster._validation import get_self_similarity, make_self_problem
from proxim.cluster._validity.silhouette_sums import sum_rows_and_columns
from proxim.measures._registry import MeasureLike

_MAX_SUMS_PER_CHUNK = 1 << 20  # one sum per row and group
_MAX_CHUNK_SIZE = 10 * ROW_ALIGNMENT


@reject_foreign_keywords
def silhouette(
    X: Any,
    labels: Any,
    measure: MeasureLike | None = None,
    *,
    noise: Hashable = Noise.AUTO,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Return (b - a) / max(a, b) for each row, which lies between -1 and 1.

    a is the row's mean dissimilarity to the rest of its cluster, and b that to the nearest other
    cluster. A row in a singleton cluster scores 0. A similarity s is converted to s0 - s, where s0
    is the upper bound of its range.

    Parameters
    ----------
    labels
        One hashable label per row, with at least two distinct ones.
    noise
        The label of rows that belong to no cluster. They are excluded, and score NaN. By default
        it is -1 if the other labels are 0, 1, ..., unless the only labels are -1 and 1. If None, no
        label is noise.
    sample_weight
        One non-negative number per row, which then counts that many times. The rest of a row's
        cluster includes its own weight above 1. A row of weight 0 is treated as noise.

    Examples
    --------
    >>> px.cluster.silhouette([[0], [1], [4]], ["a", "a", "b"]).round(2).tolist()
    [0.75, 0.67, 0.0]
    """
    with Scheduler(workers, progress) as scheduler:
        problem = make_self_problem(X, measure, scheduler, "silhouette", sample_weight)
        offset = get_self_similarity(problem, "silhouette")
        weights = read_sample_weight(sample_weight, problem.reference)
        groups = read_clusters(problem, labels, noise, weights)
        scheduler.set_total(len(groups.order) ** 2 // 2)
        scores = np.full(len(problem.x), np.nan, problem.dtype)
        scores[groups.order] = compute_silhouettes(problem, scheduler, groups, offset, weights)
    return scores


def read_clusters(
    problem: Problem, labels: Any, noise: Hashable, weights: Array | None = None
) -> Groups:
    """Return the rows of `problem` grouped by `labels`, which must mark at least two clusters."""
    groups = Groups.from_required_labels(problem.reference, labels, noise)
    if len(groups.labels) < 2:
        raise ValueError(
            f"labels must mark at least 2 clusters, but mark {len(groups.labels)}"
            + " besides noise; with noise=None, every label is a cluster" * groups.has_noise
        )
    if weights is None or weights.all():
        return groups
    groups = restrict_groups(groups, np.flatnonzero(weights), len(weights))
    if len(groups.labels) < 2:
        raise ValueError(
            f"sample_weight must be positive in at least 2 clusters, but is in {len(groups.labels)}"
        )
    return groups


def compute_silhouettes(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups,
    offset: float,
    weights: Array | None = None,
) -> Array:
    """Return the score of each of `groups.order`. A distance is `offset` plus the signed value."""
    problem = problem.select_pairs(groups.order, groups.order)
    scale = problem.measure._sign * get_sum_scale(len(problem.x))
    copy_sums: Array | float = 0
    if weights is None:
        totals, other_totals = groups.sizes, np.repeat(groups.sizes - 1, groups.sizes)
    else:
        require_defined_pairs(problem, scheduler)
        weights = weights[groups.order]
        exponent = np.frexp(weights.max())[1]  # The engine needs weights of at most 1.
        weights, copy_weights = np.ldexp([weights, np.maximum(weights - 1, 0)], -exponent)
        self_values = compute_self_values(problem, scheduler, copy_weights > 0)
        copy_sums = copy_weights * abs(scale) * self_values
        totals = np.add.reduceat(weights, groups.offsets[:-1])
        other_totals = np.repeat(totals, groups.sizes) - weights + copy_weights
    intra_sums, nearest_means = _compute_group_sums(
        problem.prepare_reference(scheduler), scheduler, groups, weights, totals, scale
    )
    is_alone = other_totals == 0
    intra_means = (intra_sums + copy_sums) / (np.where(is_alone, 1, other_totals) * abs(scale))
    if problem.measure._sign < 0:
        intra_means = np.maximum(offset + intra_means, 0)
        nearest_means = np.maximum(offset + nearest_means, 0)
    return np.where(is_alone, 0, compute_relative_gaps(intra_means, nearest_means))


def compute_relative_gaps(inner: Array, outer: Array) -> Array:
    """Return (`outer` - `inner`) / max(|`inner`|, |`outer`|), or its sign where that is NaN."""
    with np.errstate(invalid="ignore"):
        ratios = (outer - inner) / np.maximum(np.abs(inner), np.abs(outer))
    return np.where(np.isnan(ratios), (outer > inner).astype(float) - (outer < inner), ratios)


def _compute_group_sums(
    problem: Problem,
    scheduler: Scheduler,
    groups: Groups,
    weights: Array | None,
    totals: Array,
    scale: float,
) -> tuple[Array, Array]:
    """Return each row's sum over the rest of its group, and its mean over the nearest other group.

    The sums are of values times `scale`, which has the measure's sign, and the means are of signed
    values. `totals` holds each group's sum of `weights`, or its size if that is None.

    The rows of `problem` are sorted by group. Each chunk is compared only with itself and the later
    rows, so its column sums supply the symmetric pairs. They become means for each group that ends
    in the chunk, and are carried over for the group that continues into the next chunk.
    """
    row_count, sizes = len(problem.x), groups.sizes
    row_groups = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
    intra_sums = np.empty(row_count)
    nearest_means = np.full(row_count, np.inf)
    carried_sums = np.zeros(row_count)
    chunk_size = (
        _MAX_CHUNK_SIZE
        if len(sizes) <= ROW_ALIGNMENT
        else min(_MAX_CHUNK_SIZE, _MAX_SUMS_PER_CHUNK / row_count)
    )
    for rows in split_rows(row_count, row_count / chunk_size):
        chunk, later_rows = slice(rows.start, rows.stop), slice(rows.stop, None)
        first_group = row_groups[rows.start]
        chunk_groups, divisors = row_groups[chunk] - first_group, totals[first_group:] * abs(scale)
        row_sums, column_sums = _compute_chunk_sums(
            problem, scheduler, rows, groups.offsets[first_group:], chunk_groups, scale, weights
        )
        row_sums[:, 0] += carried_sums[chunk]
        column_sums[0] += carried_sums[later_rows]
        intra_indices = np.arange(len(rows)), chunk_groups
        intra_sums[chunk] = row_sums[intra_indices]
        row_sums[intra_indices] = np.inf
        nearest_means[chunk] = np.minimum(nearest_means[chunk], (row_sums / divisors).min(axis=1))
        completed_count = len(column_sums) - int(
            groups.offsets[first_group + len(column_sums)] > rows.stop
        )
        means = column_sums[:completed_count] / divisors[:completed_count, None]
        nearest_means[later_rows] = np.minimum(
            nearest_means[later_rows], means.min(axis=0, initial=np.inf)
        )
        carried_sums[later_rows] = column_sums[completed_count:].sum(axis=0)
    return intra_sums, nearest_means


def _compute_chunk_sums(
    problem: Problem,
    scheduler: Scheduler,
    rows: range,
    group_offsets: Array,
    chunk_groups: Array,
    scale: float,
    weights: Array | None,
) -> tuple[Array, Array]:
    """Return the sums of `rows` by column group, and each later row's sums by `chunk_groups`."""
    row_count = len(problem.x)
    states = make_aggregate_states(len(rows), len(group_offsets) - 1, Aggregation.AVERAGE)
    column_sums = np.zeros((chunk_groups[-1] + 1, row_count - rows.stop))
    column_count = row_count - rows.start
    sum_rows_and_columns(
        problem.x, scheduler, rows, group_offsets, states, chunk_groups, column_sums, scale, weights
    )
    # With weights, the states do not count the defined pairs, so the caller has checked those.
    if weights is None and (has_undefined := states[..., 1].sum(axis=1) < column_count - 1).any():
        row = rows.start + int(has_undefined.argmax())
        is_undefined = np.isnan(problem.select_pairs([row]).compute_matrix(Scheduler(1))[0])
        is_undefined[row] = False
        raise make_undefined_pair_error(problem, row, int(is_undefined.argmax()))
    return compute_scaled_sums(states, scale), column_sums
