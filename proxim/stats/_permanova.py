"""Anderson's one-way permutational analysis of variance, from the squared distances alone.

The sum of squares within a group is the sum of its pairs' squared distances over its size. That
identity needs no embedding, so it includes the axes of negative eigenvalues without a correction.
"""

import itertools
import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import NOISE, Groups, Noise
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.measures._registry import MeasureLike
from proxim.stats._distances import bind_distances, check_distances, compute_distances
from proxim.stats._group_sums import sum_within_groups

_BLOCK_ROW_COUNT, _BLOCK_COLUMN_COUNT = 256, 4096
_TASK_COLUMN_COUNT = 256
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 128, 2048  # labelings that share the tables of subset sums
_MAX_MASK_COUNT = 1 << 18  # A batch has one mask per labeling and group.
_MAX_PERMUTATIONS_PER_PASS = 1 << 14
_MAX_STORED_LABELS = 1 << 26  # Further permutations take another pass over the pairs.
_MIN_WORK_PER_THREAD = 1 << 22  # pairs times labelings
_TIE_TOLERANCE = 1e-12  # relative; equal sums of squares may differ by rounding


@register_result_format(
    "proxim.stats.PermanovaResult", statistic="statistic", pvalue="pvalue", r_squared="r_squared"
)
class PermanovaResult(NamedTuple):
    """The result of `permanova`.

    Attributes
    ----------
    statistic
        The pseudo-F ratio. It is NaN if all distances are 0.
    pvalue
        The fraction of the labelings, the given one included, whose statistic is at least as large.
        It is NaN without permutations.
    r_squared
        The fraction of the sum of squares that lies between the groups.
    """

    statistic: float
    pvalue: float
    r_squared: float


@reject_foreign_keywords
def permanova(
    X: Any,
    labels: Any,
    measure: MeasureLike | None = None,
    *,
    n_permutations: Integer = 999,
    seed: Integer = 0,
    noise: Hashable = Noise.AUTO,
    workers: Integer | None = None,
    progress: Progress = None,
) -> PermanovaResult:
    """Test whether the groups of rows defined by `labels` differ, by permuting the labels.

    The test assumes independent rows. Groups that differ only in their spread can also give a small
    p-value, especially if their sizes differ.

    Parameters
    ----------
    measure
        As in `pcoa`.
    noise
        The label of rows that are left out, as in `cluster.silhouette`. With None, -1 is a group.

    Examples
    --------
    >>> result = px.stats.permanova([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> round(result.statistic, 6), round(result.pvalue, 1)
    (73.5, 0.1)
    """
    permutation_count = check_integer(n_permutations, "n_permutations", 0)
    rng = np.random.default_rng(check_integer(seed, "seed", 0))
    with Scheduler(workers, progress) as scheduler:
        problem = bind_distances(X, measure, scheduler, "permanova")
        groups = Groups.from_required_labels(problem.reference, labels, noise)
        row_count, group_count = len(groups.order), len(groups.labels)
        if not 1 < group_count < row_count:
            raise ValueError(
                f"labels put {row_count} rows in {group_count} group(s), but permanova needs at "
                "least 2 groups, and one with at least 2 rows"
            )
        codes = np.full(len(problem.x), NOISE)
        codes[groups.order] = np.arange(group_count).repeat(groups.sizes)
        if groups.has_noise:
            rows = np.flatnonzero(codes != NOISE)
            problem, codes = problem.select_pairs(rows, rows), codes[rows]
        scheduler.set_total(
            sum(len(rows) * len(columns) for rows, columns in _iterate_blocks(row_count))
            * (permutation_count + 1)
        )
        extreme_count = 0
        for labelings in _iterate_labelings(codes, permutation_count, rng):
            total, within = _sum_squares(problem, scheduler, labelings, groups.sizes)
            extreme_count += int((within[1:] <= within[0] * (1 + _TIE_TOLERANCE)).sum())
    between = total - within[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = between / within[0] * (row_count - group_count) / (group_count - 1)
        r_squared = between / total
    pvalue = (extreme_count + 1) / (permutation_count + 1) if permutation_count else math.nan
    return PermanovaResult(float(statistic), pvalue, float(r_squared))


def _iterate_labelings(
    codes: Array, permutation_count: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield arrays whose first row is `codes`, and whose other rows are permutations of it."""
    step = max(min(_MAX_STORED_LABELS // len(codes), _MAX_PERMUTATIONS_PER_PASS), _MIN_BATCH_SIZE)
    for start in range(0, permutation_count or 1, step):
        shape = 1 + min(step, permutation_count - start), len(codes)
        labelings = np.empty(shape, np.min_scalar_type(codes.max()))
        labelings[0] = codes
        for labeling in labelings[1:]:
            labeling[:] = rng.permutation(codes)
        yield labelings


def _iterate_blocks(row_count: int) -> Iterator[tuple[range, range]]:
    """Yield the rows and columns of blocks that cover the lower triangle of the matrix."""
    for start in range(0, row_count, _BLOCK_ROW_COUNT):
        stop = min(start + _BLOCK_ROW_COUNT, row_count)
        for columns in itertools.pairwise([*range(0, stop, _BLOCK_COLUMN_COUNT), stop]):
            yield range(start, stop), range(*columns)


def _sum_squares(
    problem: Problem, scheduler: Scheduler, labelings: Array, group_sizes: Array
) -> tuple[float, Array]:
    """Return the total sum of squares, and that within the groups of each of `labelings`.

    Both are in units of a power of two near the largest distance, so that squares stay in range.
    """
    total, within, unit = 0.0, np.zeros(len(labelings)), 0.0
    for rows, columns in _iterate_blocks(len(problem.x)):
        block = compute_distances(problem, scheduler, rows, columns)
        maximum = check_distances(problem, block, rows.start, columns.start, "permanova")
        if maximum and (block_unit := math.ldexp(0.5, math.frexp(maximum)[1])) > unit:
            factor, unit = (unit / block_unit) ** 2, block_unit
            total, within = total * factor, within * factor
        if columns.stop > rows.start:
            block = np.tril(block, rows.start - columns.start)
        block /= unit or 1
        block *= block
        total += block.sum()
        row_codes, column_codes = (labelings[:, r.start : r.stop] for r in (rows, columns))
        within += _sum_block(block, row_codes, column_codes, 1 / group_sizes, scheduler)
    return total / len(problem.x), within


def _sum_block(
    squares: Array,
    row_codes: Array,
    column_codes: Array,
    group_weights: Array,
    scheduler: Scheduler,
) -> Array:
    """Return the contribution of a block of `squares` to each labeling's sum within groups."""
    step = min(max(_MAX_MASK_COUNT // len(group_weights), _MIN_BATCH_SIZE), _MAX_BATCH_SIZE)
    batches = [
        (
            np.ascontiguousarray(row_codes[start : start + step].T),
            column_codes[start : start + step],
        )
        for start in range(0, len(row_codes), step)
    ]

    def sum_columns(start: int) -> Array:
        columns, sums = np.s_[:, start : start + _TASK_COLUMN_COUNT], []
        for batch_rows, batch_columns in batches:
            sums.append(
                sum_within_groups(
                    squares[columns], batch_rows, batch_columns[columns], group_weights
                )
            )
            scheduler.record_progress(squares[columns].size * len(batch_columns))
        return np.concatenate(sums)

    max_thread_count = squares.size * len(row_codes) // _MIN_WORK_PER_THREAD
    thread_count = min(scheduler.get_max_thread_count(), max_thread_count)
    starts = range(0, squares.shape[1], _TASK_COLUMN_COUNT)
    return np.sum(scheduler.map(sum_columns, starts, thread_count), axis=0)
