"""Lloyd's iteration with a separate Mahalanobis distance for each group."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from proxim import _statistics
from proxim._data.columns import Array
from proxim._data.groups import NOISE, Groups
from proxim._data.readers.dispatch import read_dataset
from proxim._data.row_blocks import RowBlocks
from proxim._data.sparse import CsrRows
from proxim._data.value_checks import get_finite_rows
from proxim._pairwise.matrix import pairwise
from proxim._sets.centroids import compute_overall_mean
from proxim._statistics import Moments
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_integer
from proxim.cluster._labels import renumber_labels
from proxim.cluster._validation import reject_proximity_matrix
from proxim.measures._scaled import Mahalanobis

_RIDGE = 1e-8  # times the total covariance; added to a rank-deficient pooled covariance


def refine(
    X: Any,
    labels: Any,
    *,
    max_rounds: Integer = 300,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array:
    """Reassign each row to the nearest group by per-group Mahalanobis distance, until convergence.

    Means and covariances are refitted in each round. A group whose covariance is
    rank-deficient uses the pooled covariance. An empty group is removed.

    Parameters
    ----------
    X
        Numeric features, without missing values.
    labels
        The initial grouping: one hashable label per row. Noise rows keep the label -1.
    max_rounds
        The iteration limit. If labels still change, it warns and returns the last labels.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [23], [24]]
    >>> px.cluster.refine(X, [0, 0, 0, 1, 1, 1, 1, 1, 1]).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, 1]
    """
    check_integer(max_rounds, "max_rounds", 1)
    with Scheduler(workers, progress) as scheduler:
        dataset = read_dataset(X, "X")
        reject_proximity_matrix(dataset, "refine needs the features themselves")
        groups = Groups.from_required_labels(dataset, labels)
        advice = "fill it, or remove such rows with drop_incomplete"
        rows = get_finite_rows(dataset, allows_missing=False, missing_advice=advice)
        if isinstance(rows, CsrRows):  # the covariance matrix may be far larger than sparse rows
            _statistics.require_covariance_memory(dataset.feature_count)
        refined_labels = np.full(len(dataset), NOISE, np.int64)
        refined_labels[groups.order] = np.repeat(np.arange(len(groups.labels)), groups.sizes)
        clustered_rows = np.flatnonzero(refined_labels != NOISE)
        rows = rows[clustered_rows] if groups.has_noise else rows
        current_labels = refined_labels[clustered_rows]
        values = RowBlocks(rows, Moments.from_values(rows).compute_residuals, dataset.feature_count)
        total_covariance = _compute_scatter_matrix(values) / max(len(values) - 1, 1)
        scheduler.set_total(max_rounds * len(values) * len(groups.labels))
        for _ in range(max_rounds):
            new_labels = (
                _reassign_rows(values, current_labels, total_covariance, scheduler)
                if total_covariance.any()
                else current_labels
            )
            if (new_labels == current_labels).all():
                break
            current_labels = new_labels
        else:
            message = f"refine is not stable after max_rounds={max_rounds} rounds"
            warnings.warn(message, UserWarning, stacklevel=2)
    refined_labels[clustered_rows] = current_labels
    return renumber_labels(refined_labels)


def _compute_scatter_matrix(blocks: Iterable[Array]) -> Array:
    """Return the sum of the outer products of the rows in `blocks`, which are centered."""
    return functools.reduce(np.add, (block.T @ block for block in blocks))


def _compute_mean(rows: RowBlocks, scheduler: Scheduler) -> tuple[Array, Array]:
    """Return the mean of `rows`, as that of the means of its blocks, and its rounding error."""
    parts = [(*compute_overall_mean(block, None, scheduler), len(block)) for block in rows]
    means, errors, sizes = (np.array(field, float) for field in zip(*parts, strict=True))
    mean, mean_error = compute_overall_mean(means, sizes, scheduler)
    return mean, mean_error + np.average(errors, axis=0, weights=sizes)


def _compute_rank(covariance: Array) -> int:
    return len(_statistics.compute_spectrum(covariance, "covariance").values)


def _reassign_rows(
    values: RowBlocks, labels: Array, total_covariance: Array, scheduler: Scheduler
) -> Array:
    """Return the labels after one round of fitting the groups and assigning the rows.

    A group's rank is compared with that of `total_covariance`, so a redundant column has no effect.
    """
    groups, rank = Groups.from_codes(labels), _compute_rank(total_covariance)

    def fit_group(members: Array) -> tuple[Array, Array]:
        member_rows = values.take(members)
        mean, mean_error = _compute_mean(member_rows, scheduler)
        return mean, _compute_scatter_matrix(block - mean - mean_error for block in member_rows)

    pooled_covariance = sum(
        (fit_group(members)[1] for members in groups.list_members()),
        np.zeros_like(total_covariance),
    )
    pooled_covariance /= max(len(values) - len(groups.labels), 1)
    if _compute_rank(pooled_covariance) < rank:
        pooled_covariance += _RIDGE * total_covariance
    min_distances, new_labels = np.full(len(values), np.inf), labels.copy()
    for label, members in zip(groups.labels, groups.list_members(), strict=True):
        mean, scatter = fit_group(members)
        has_full_rank = len(members) > rank and _compute_rank(scatter) >= rank
        measure = Mahalanobis(
            scatter / (len(members) - 1) if has_full_rank else pooled_covariance, mean=mean
        )
        distances = np.vstack(
            [pairwise(block, mean[None], measure, workers=scheduler.workers) for block in values]
        )[:, 0]
        # On a tie, a row keeps its label.
        is_closer = (distances < min_distances) | ((distances == min_distances) & (labels == label))
        min_distances[is_closer], new_labels[is_closer] = distances[is_closer], label
        scheduler.record_progress(len(values))
    return new_labels
