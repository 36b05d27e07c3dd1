"""The features of a dataset as a numeric matrix, for the measures that compare them one by one."""

from typing import NamedTuple

import numpy as np

from proxim._data.columns import Array
from proxim._data.storages import BitDataset, ColumnarDataset, DenseDataset, SparseDataset
from proxim._pairwise.problem import Problem
from proxim.measures._base import Measure
from proxim.measures._conversions import get_base_measure
from proxim.measures._minkowski import Euclidean
from proxim.measures._mixed import Scale, encode_column

_MAX_FEATURE_COUNT = 64  # among more features, no single one separates the rows
_MAX_LEVEL_COUNT = 20  # the rarer levels of a category get no indicator column
_LEVEL_DISTANCE = 0.5  # a binary column then has about the variance of a uniform one of range 1


class FeatureTable(NamedTuple):
    """A matrix, with NaN for missing values, that stands for the dataset under `measure`."""

    values: Array
    blocks: list[slice]  # the matrix columns of each feature; several are a category's indicators
    measure: Measure
    is_encoded: bool  # whether `measure` replaces the original one, and allows no missing value
    allows_categories: bool


def read_feature_table(problem: Problem) -> FeatureTable | None:
    """Return the features of `problem`, or None if its measure has no per-feature differences."""
    dataset, measure = problem.reference, get_base_measure(problem.measure)
    if not isinstance(dataset, DenseDataset | ColumnarDataset | SparseDataset | BitDataset):
        return None
    is_narrow = dataset.feature_count <= _MAX_FEATURE_COUNT
    if measure.domain in ("mixed", "symbols", "binary"):
        return _encode_features(problem, measure) if is_narrow else None
    if not (measure._is_translation_invariant or hasattr(measure, "periods")):
        return None
    if not is_narrow and not isinstance(dataset, DenseDataset | ColumnarDataset):
        return None
    blocks = [
        slice(index, index + 1)
        for index in range(dataset.feature_count)
        if index not in measure._ignored_columns
    ]
    values = dataset.to_numbers(measure._ignored_columns)
    return FeatureTable(values, blocks, problem.measure, False, is_narrow)


def _encode_features(problem: Problem, measure: Measure) -> FeatureTable:
    """Return the features as Gower's distance scales them, for the Euclidean distance."""
    dataset, parts = problem.reference, []
    scales = getattr(measure, "scales", None) or [Scale("nominal")] * dataset.feature_count
    weights = np.ones(len(scales)) if measure.weights is None else np.asarray(measure.weights)
    for index, scale in enumerate(scales):
        if index not in measure._ignored_columns:
            column = encode_column(dataset, index, scale, {})
            is_numeric = scale.range and not np.isnan(column).all()
            part = column[:, None] / scale.range if is_numeric else _encode_levels(column)
            parts.append(part * (weights[index] / weights.max()))
    stops = np.cumsum([part.shape[1] for part in parts]).tolist()
    blocks = [slice(stop - part.shape[1], stop) for stop, part in zip(stops, parts, strict=True)]
    return FeatureTable(np.hstack(parts), blocks, Euclidean(missing="mean"), True, True)


def _encode_levels(codes: Array) -> Array:
    """Return indicator columns for the levels in `codes`, with all levels equally far apart."""
    if (is_missing := np.isnan(codes)).all():
        return np.zeros((len(codes), 1))
    levels, first_rows, counts = np.unique(
        codes[~is_missing], return_index=True, return_counts=True
    )
    levels = levels[np.lexsort((first_rows, -counts))[:_MAX_LEVEL_COUNT]]
    indicators = (
        (codes[:, None] == levels) / 2**0.5
        if len(levels) > 2
        else np.isin(codes, levels[1:])[:, None]
    )
    return np.where(is_missing[:, None], np.nan, _LEVEL_DISTANCE * indicators)
