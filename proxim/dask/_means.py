"""Weighted means of groups whose rows span several chunks, in a form that a tree reduction merges.

Unlike moments, they stay sparse for sparse rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import NOISE, Groups
from proxim._data.sparse import CsrRows
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import (
    Centroids,
    bind_numbers,
    compute_means,
    is_offset_invariant,
    read_float_rows,
    read_sparse_rows,
)
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure


class PartialMeans(NamedTuple):
    """The means of the groups that have weight in some chunks, with their rounding errors.

    Under missing="skip", the rows are widened: a missing value is 0, and the second half of the
    columns indicates it. Every column then has the same total weight.
    """

    codes: Array
    total_weights: Array
    means: Array | CsrRows
    mean_errors: Array | CsrRows


def summarize_means(problem: Problem, codes: Array, weights: Array | None) -> PartialMeans:
    """Return the means of the rows of `problem.y`, by their `codes`. NOISE rows are left out."""
    if problem.measure.missing == "skip":
        problem.check_values(Scheduler(1))
        problem = bind_numbers(_append_missing_indicators(problem))
    partial = _average_groups(problem, codes, np.ones(len(codes)) if weights is None else weights)
    means, errors, ignored = partial.means, partial.mean_errors, problem.measure._ignored_columns
    if isinstance(means, CsrRows) and isinstance(errors, CsrRows):
        return partial._replace(
            means=means.clear_columns(ignored), mean_errors=errors.clear_columns(ignored)
        )
    return partial


def _average_groups(problem: Problem, codes: Array, weights: Array) -> PartialMeans:
    groups = Groups.from_codes(np.where(weights > 0, codes.astype(np.int64), NOISE))
    total_weights = np.add.reduceat(weights[groups.order], groups.offsets[:-1])
    means, errors = compute_means(problem, Scheduler(1), groups, weights)
    return PartialMeans(np.array(groups.labels, np.int64), total_weights, means, errors)


def _double_values(rows: Array | CsrRows) -> Array | CsrRows:
    return replace(rows, values=2 * rows.values) if isinstance(rows, CsrRows) else 2 * rows


def merge_means(parts: list[PartialMeans]) -> PartialMeans:
    """Average the means and their errors together, which doubles each group's weight."""
    parts = [part for part in parts if len(part.codes)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    codes, weights, means, errors = zip(*parts, strict=True)
    stack_rows = CsrRows.vstack if isinstance(means[0], CsrRows) else np.vstack
    halves = _average_groups(
        bind_numbers(stack_rows(means + errors)), np.hstack(codes * 2), np.hstack(weights * 2)
    )
    return PartialMeans(
        halves.codes,
        halves.total_weights / 2,
        _double_values(halves.means),
        _double_values(halves.mean_errors),
    )


def finalize_means(partial: PartialMeans, measure: Measure) -> Array | CsrRows:
    """Return the means of the non-missing values, with NaN where a group has none."""
    return _divide_by_known_fractions(partial.means) if measure.missing == "skip" else partial.means


def finalize_sparse_centroids(partial: PartialMeans, measure: Measure) -> Centroids:
    means, errors = finalize_means(partial, measure), partial.mean_errors
    assert isinstance(errors, CsrRows)
    errors = errors.filter_entries(errors.indices < means.shape[1])
    has_errors = is_offset_invariant(measure) and len(errors.values)
    return Centroids(means, replace(errors, feature_count=means.shape[1]) if has_errors else None)


def _append_missing_indicators(problem: Problem) -> Array | CsrRows:
    measure = problem.measure
    if (rows := read_sparse_rows(measure, problem.y)) is None:
        values = read_float_rows(measure, problem.y, Scheduler(1))
        return np.hstack([np.nan_to_num(values), np.isnan(values)])
    rows = rows.clear_columns(measure._ignored_columns)
    is_missing = np.isnan(rows.values)
    indicators = replace(rows, values=is_missing.astype(float)).filter_entries(is_missing)
    return CsrRows.hstack([rows.filter_entries(~is_missing), indicators])


@np.errstate(divide="ignore", invalid="ignore")
def _divide_by_known_fractions(widened_means: Array | CsrRows) -> Array | CsrRows:
    group_count, feature_count = len(widened_means), widened_means.shape[1] // 2
    if not isinstance(widened_means, CsrRows):
        return widened_means[:, :feature_count] / (1 - widened_means[:, feature_count:])
    is_indicator, columns = np.divmod(widened_means.indices, feature_count)
    entries = np.column_stack([widened_means.get_entry_rows(), columns])
    cells, cell_indices = np.unique(entries, axis=0, return_inverse=True)
    halves = np.zeros((2, len(cells)))
    halves[is_indicator, cell_indices.ravel()] = widened_means.values
    means = halves[0] / (1 - halves[1])
    indptr = cells[:, 0].searchsorted(np.arange(group_count + 1))
    rows = CsrRows(indptr, cells[:, 1].copy(), means, feature_count, means.dtype)
    return rows.filter_entries(means != 0)
