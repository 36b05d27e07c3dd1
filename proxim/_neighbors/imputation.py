"""Nearest-neighbor imputation: computes the value of each missing cell from its donors."""

import numpy as np

from proxim._data._conversion_loops import encode_symbols
from proxim._data.columns import Array, Column, read_column
from proxim._data.dataset import Dataset
from proxim._data.filling import Fill, contains_numbers, find_missing_cells
from proxim._neighbors.donors import find_donors
from proxim._neighbors.weighting import (
    Weighting,
    compute_neighbor_weights,
    compute_weighted_means,
    find_majority_neighbors,
    find_median_neighbors,
)
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure
from proxim.measures._conversions import get_base_measure

_TIME_CONTENTS = ("dates", "durations", "periods", "times of day")


def impute_columns(
    problem: Problem,
    scheduler: Scheduler,
    queries: Dataset,
    reference: Dataset,
    k: int,
    weighting: Weighting,
) -> dict[int, Fill]:
    """Return the values for the missing cells of `queries`, by column.

    `problem` ranks the rows of `reference`, and need not use all of its columns. If no donor of a
    cell has a weight, all values of its column count equally. A column that has no value in
    `reference` is all zero.
    """
    problem.check_values(scheduler)
    is_missing, has_value = find_missing_cells(queries), ~find_missing_cells(reference)
    is_empty = ~has_value.any(axis=0)
    zeros = Fill(np.arange(len(queries)), read_column(np.zeros(len(queries))))
    fills = dict.fromkeys(np.flatnonzero(is_empty).tolist(), zeros)
    for index, (distances, donors) in find_donors(
        problem, scheduler, k, is_missing & ~is_empty, has_value
    ):
        all_donors = np.flatnonzero(has_value[:, index])
        weights = compute_neighbor_weights(distances, weighting)
        weights = np.where(np.isnan(distances) | np.isnan(weights), 0, weights)
        donors = np.where(donors < len(reference), donors, all_donors[0])
        has_weight = weights.any(axis=1)
        groups = [(donors[has_weight], weights[has_weight])]
        if not has_weight.all():
            groups.append((all_donors[None], np.ones((1, len(all_donors)))))
        positions = np.where(has_weight, has_weight.cumsum() - 1, -1)
        values = _combine_donors(problem.measure, reference, index, groups).take(positions)
        fills[index] = Fill(np.flatnonzero(is_missing[:, index]), values)
    return fills


def _combine_donors(
    measure: Measure, reference: Dataset, index: int, groups: list[tuple[Array, Array]]
) -> Column:
    """Return one value of column `index` per row of the (donors, weights) in `groups`."""
    column = reference.get_columns()[index]
    is_categorical = _is_categorical(measure, reference, index)
    if contains_numbers(column) and not is_categorical:
        means = [
            compute_weighted_means(column.values[donors].astype(float), weights)
            for donors, weights in groups
        ]
        return read_column(np.concatenate(means))
    selected_rows = []
    for donors, weights in groups:
        if column.content in _TIME_CONTENTS and not is_categorical:
            ranks = find_median_neighbors(column.values[donors], weights)
        else:
            codes = encode_symbols(column.take(donors.ravel()).to_symbols(), {})
            ranks = find_majority_neighbors(codes.astype(np.int64).reshape(donors.shape), weights)
        selected_rows.append(donors[np.arange(len(donors)), ranks])
    return column.take(np.concatenate(selected_rows))


def _is_categorical(measure: Measure, reference: Dataset, index: int) -> bool:
    """Return whether column `index` of `reference` holds categories, by its type or `measure`."""
    column = reference.get_columns()[index]
    if column.is_category or measure.domain in ("symbols", "binary"):
        return True
    if measure.domain != "mixed":
        return False
    gower = get_base_measure(measure)
    if gower.columns is not None and reference.names is not None:
        index = gower.columns.index(reference.names[index])
    if index in gower._ignored_columns:  # It has no kind.
        return column.content == "booleans"
    return bool(vars(gower)["scales"][index].kind != "numeric")
