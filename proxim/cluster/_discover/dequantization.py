"""Dequantization: jitter on discrete features, so that equal values form no cluster by themselves.

A rounded feature is spread evenly over its rounding interval. A category, or a number with few
values, is weighted by how well the other columns predict it, and blurred by how much they do not.
"""

import math
from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.storages import make_dataset, replace_storage
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover.feature_table import FeatureTable, read_feature_table
from proxim.cluster._discover.row_selection import select_sample

_MAX_SAMPLE_SIZE = 10_000
_MIN_ROW_COUNT = 30  # fewer rows show neither rounding nor dependence
_MIN_ROUNDED_VALUES = 5  # a column with fewer distinct values is like a category
_MAX_CATEGORY_VALUES = 10  # for a numeric column whose values are unevenly spaced
_MIN_ROWS_PER_VALUE = 3
_MAX_STEP_RATIO = 1.01  # the maximum ratio of the median spacing to the minimum spacing
_MAX_MAGNITUDE = 1e290  # larger values could overflow when summed
_MAX_PROTOTYPE_COUNT = 10
_MAX_DIFFERENCE_RATIO = 0.4  # of the rates at which nearest and random rows differ in a column
_RIDGE = 0.01
_MIN_CATEGORY_WEIGHT = 0.01
_MAX_GAP_RATIO = 3  # to the standard deviation, so that a rare value does not blur its column
_CATEGORY_JITTER = 0.5  # in steps; two normal densities this wide have one mode


class Dequantized(NamedTuple):
    """The jittered `problem`, and per row the nearest jittered row, whose cluster it joins."""

    problem: Problem
    representatives: Array


def dequantize_features(problem: Problem, workers: int | None) -> Dequantized | None:
    """Return `problem` with its discrete features jittered, or None if that changes nothing."""
    if len(problem.x) < _MIN_ROW_COUNT or (table := read_feature_table(problem)) is None:
        return None
    sample_rows = select_sample(len(table.values), _MAX_SAMPLE_SIZE)
    sample = table.values[sample_rows]
    levels = [_find_levels(sample[:, block]) for block in table.blocks]
    steps = np.array([_get_rounding_step(values, len(sample)) for values in levels])
    level_counts = np.array([len(values) for values in levels])
    is_category = (
        (steps == 0)
        & (level_counts > 1)
        & (level_counts <= min(_MAX_CATEGORY_VALUES, len(sample) / _MIN_ROWS_PER_VALUE))
        & table.allows_categories
    )
    is_category |= [block.stop - block.start > 1 for block in table.blocks]
    if not (steps.any() or is_category.any()):
        return None
    is_dominant = _find_dominant_columns(problem, table, sample_rows, workers)
    is_all_discrete = (is_category | (steps > 0) | (level_counts == 1)).all()
    steps *= is_dominant
    is_category &= is_dominant | table.is_encoded
    if not (steps.any() or is_category.any()):
        return None
    values = np.array(table.values, float, order="C") + 0.0  # adding 0.0 turns -0.0 into 0.0
    records = values.view([("", np.void, values.strides[0])])[:, 0]
    _, first_rows, record_indices = np.unique(records, return_index=True, return_inverse=True)
    if _has_few_prototypes(len(first_rows), level_counts):
        return None
    # Among continuous features, equal rows are repeated records, and get equal jitter.
    jitter_rows = np.arange(len(values)) if is_all_discrete else first_rows[record_indices]
    if is_category.any():
        r_squares = _regress_columns(table, values, sample_rows)
    jitter = np.zeros(values.shape)
    # The generator is a fixed table of offsets, assigned regardless of the order of the columns.
    generator = np.random.default_rng(0)
    for index in np.lexsort(sample[:100, [block.start for block in table.blocks]]):
        columns = table.blocks[index]
        block = values[:, columns]
        if steps[index]:
            jitter[:, columns] = (
                steps[index] * generator.uniform(-0.5, 0.5, block.shape)[jitter_rows]
            )
        elif is_category[index]:
            r_square = r_squares[index]
            deviation = _CATEGORY_JITTER * math.sqrt(1 - r_square) if r_square else 1
            weight = max(math.sqrt(r_square), _MIN_CATEGORY_WEIGHT)
            offsets = generator.normal(0, deviation, block.shape)[jitter_rows]
            jitter[:, columns] = weight * _get_level_gaps(block, levels[index]) * offsets
            means = np.nanmean(block, axis=0)
            block[:] = means + weight * (block - means)
    exact_rows, jittered_rows = (
        make_dataset("X", rows) if table.is_encoded else replace_storage(problem.reference, rows)
        for rows in (values[first_rows], values + jitter)
    )
    search = Problem.from_query_and_reference(table.measure, exact_rows, jittered_rows)
    nearest_rows = find_nearest_neighbors(search, Scheduler(workers), 1).indices[:, 0]
    return Dequantized(search.restrict_to_reference(), nearest_rows[record_indices])


def _find_dominant_columns(
    problem: Problem, table: FeatureTable, sample_rows: Array, workers: int | None
) -> Array:
    """Return, per column, whether nearest rows differ in it far less often than random rows."""
    nearest_rows = find_nearest_neighbors(
        problem.select_pairs(sample_rows, sample_rows), Scheduler(workers), 1, skip_self=True
    ).indices[:, 0]
    sample = table.values[sample_rows][:, [block.start for block in table.blocks]].astype(float)
    # The index is out of range for a row that has no defined pair.
    near_rates = (np.abs(sample - sample[nearest_rows.clip(max=len(sample) - 1)]) > 0).mean(axis=0)
    random_rates = (np.abs(sample - np.random.default_rng(0).permutation(sample)) > 0).mean(axis=0)
    return near_rates < _MAX_DIFFERENCE_RATIO * random_rates


def _find_levels(block: Array) -> Array:
    """Return the sorted distinct values of a column, or the maximum of each indicator column."""
    if block.shape[1] > 1:
        return np.nanmax(block, axis=0)
    values = np.unique(block).astype(float)
    values = values[~np.isnan(values)]
    return values if np.abs(values).max(initial=0) < _MAX_MAGNITUDE else np.zeros(1)


def _get_rounding_step(levels: Array, row_count: int) -> float:
    """Return the spacing of `levels` if they are evenly spaced and repeated, or else 0."""
    if not _MIN_ROUNDED_VALUES <= len(levels) <= row_count / _MIN_ROWS_PER_VALUE:
        return 0.0
    steps = np.diff(levels)
    return steps.min() if np.median(steps) < _MAX_STEP_RATIO * steps.min() else 0.0


def _get_level_gaps(block: Array, levels: Array) -> Array:
    """Return the distance from each value of `block` to its adjacent `levels`."""
    scale = np.abs(levels).max()
    max_gaps = _MAX_GAP_RATIO * scale * np.nanstd(block / scale, axis=0)
    if block.shape[1] > 1:
        return np.asarray(np.minimum(math.sqrt(2) * levels, max_gaps))
    return np.asarray(np.minimum(np.interp(block, levels, np.gradient(levels)), max_gaps))


def _has_few_prototypes(distinct_count: int, level_counts: Array) -> bool:
    """Return whether the rows are copies of a few, rather than all combinations of some levels."""
    return distinct_count <= _MAX_PROTOTYPE_COUNT and (
        np.count_nonzero(level_counts > 1) == 1 or distinct_count < math.prod(level_counts.tolist())
    )


def _regress_columns(table: FeatureTable, values: Array, sample_rows: Array) -> Array:
    """Return, per column, the fraction of its variance that a ridge regression on the others fits.

    What chance would fit is subtracted. If `table` is encoded, the fitted values replace the
    missing entries of `values`.
    """
    is_missing = np.isnan(values)
    known_counts = np.maximum(len(values) - is_missing.sum(axis=0), 1)
    means = np.nansum(values / known_counts, axis=0)
    scores = np.where(is_missing, 0, values - means)
    ranges = np.abs(scores).max(axis=0)
    scores /= np.where(ranges > 0, ranges, 1)
    deviations = scores.std(axis=0)
    scores /= np.where(deviations > 0, deviations, 1)
    sample, deviations = scores[sample_rows], deviations * ranges
    correlations = sample.T @ sample / len(sample)
    precision = np.linalg.inv(correlations + _RIDGE * np.eye(len(correlations)))
    r_squares = np.zeros(len(table.blocks))
    for index, block in enumerate(table.blocks):
        if not deviations[block].any():
            continue
        coefficients = precision[:, block] @ np.linalg.inv(precision[block, block])
        variances = (deviations[block] / deviations[block].max()) ** 2
        residual = (coefficients * (correlations @ coefficients)).sum(axis=0) @ variances
        predictor_count = len(correlations) - len(variances)
        chance = (predictor_count + 3 * math.sqrt(2 * predictor_count)) / len(sample)
        chance = min(chance, 0.5)
        r_squares[index] = 1 - residual / variances.sum() / (1 - chance)
        if table.is_encoded and (rows := np.flatnonzero(is_missing[:, block.start])).size:
            values[rows, block] = means[block] - scores[rows] @ coefficients * deviations[block]
    return r_squares.clip(0, 1)
