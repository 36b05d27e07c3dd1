"""Generates test rows from a measure's domain, simplest first, for readable witnesses."""

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proxim._data.column_names import Names
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._utils.allocation import require_memory
from proxim.measures._base import Measure
from proxim.measures._custom import Custom
from proxim.measures._geodesic import GreatCircle
from proxim.measures._gower import _Gower
from proxim.measures._mixed import Scale
from proxim.measures._scaled import LogRange

Levels = Sequence[Any]

_ROW_COUNT = 100
# Three datasets of about 3 * _ROW_COUNT rows, each stored as an array and as lists.
_BYTES_PER_FEATURE = 8 * 3 * _ROW_COUNT * 6
_MAGNITUDES = (0.001, 0.01, 0.1, 0.3, 0.5, 1, 1.1, 2, 3, 7, 10, 100, 1000)
_NUMBERS: list[Levels] = [
    (0, 1, 2),
    (0, 1, 2, 4, -1),
    (0, *_MAGNITUDES, *(-v for v in _MAGNITUDES)),
]
# The feature values of each domain, one tuple per round, simplest first.
DOMAINS: dict[str, list[Levels]] = {
    "real": _NUMBERS,
    "non-negative": [(0, 1, 2), (0, 1, 2, 4, 9), (0, *_MAGNITUDES)],
    "positive": [(1, 2, 4), (1, 2, 4, 9, 0.5), _MAGNITUDES],
    "places": [(0, 1, 2), (0, 0.5, 1, -1, -2)],  # in units of 45 degrees
    "fuzzy": [(0, 0.5, 1), (0, 0.25, 0.5, 0.75, 1), (0, 0.01, 0.1, 0.3, 0.4, 0.6, 0.9, 0.99, 1)],
    "binary": [(0, 1)],
    "symbols": [(0, 1, 2), (0, 1, 2, 3, 4)],
    "mixed": _NUMBERS,
}


def generate_probes(
    measure: Measure, domain: str, features: int | None, seed: int
) -> Iterator[Dataset]:
    """Yield datasets for an unconverted `measure`. Those with missing values come last."""
    generator, names = np.random.default_rng(seed), _get_column_names(measure)
    feature_counts = _choose_feature_counts(measure, names, features)
    for missing in [()] if measure.missing == "raise" else [(), (None,)]:
        for values, feature_count in itertools.product(DOMAINS[domain], feature_counts):
            levels = [
                (*_adapt_levels(measure, values, index, names[index] if names else index), *missing)
                for index in range(feature_count)
            ]
            # Include `measure.mean` as a level, since an imputed missing value equals it.
            if missing and isinstance(measure.mean, tuple | np.ndarray):
                levels = [
                    (*column_levels, mean)
                    for column_levels, mean in zip(levels, measure.mean, strict=True)
                ]
            rows = [
                [column[code] for column, code in zip(levels, codes, strict=True)]
                for codes in _generate_codes([len(column) for column in levels], generator)
            ]
            yield read_dataset(rows, "the rows tried").with_metadata(names=names)


def _get_column_names(measure: Measure) -> Names | None:
    if measure.columns is not None or measure._feature_count is not None:
        return measure.columns
    by_name = [value for value in measure._arguments.values() if isinstance(value, Mapping)]
    names = tuple(dict.fromkeys(itertools.chain(*by_name)))
    if names and isinstance(measure, _Gower):  # its parameters may name only some of the columns
        names += tuple(f"other {number}" for number in range(measure.min_shared))
    return names or None


def _choose_feature_counts(
    measure: Measure, names: Names | None, features: int | None
) -> list[int]:
    kinds = measure.kinds if isinstance(measure, _Gower) else None
    if fixed := measure._feature_count or len(names or kinds or ()):
        if features not in (None, fixed):
            raise ValueError(f"features={features}, but {measure!r} is made for {fixed}")
        return [fixed]
    if features is not None:
        require_memory(features * _BYTES_PER_FEATURE, f"features={features}", "lower it, or give X")
        return [features]
    if isinstance(measure, Custom):  # many user functions fail if feature_count is 1
        return [2, 3]
    min_count = measure.min_shared
    return [min_count + extra for extra in (0, 1, 2, 3, 5)]


def _adapt_levels(measure: Measure, values: Levels, index: int, name: Hashable) -> Levels:
    """Return `values` mapped to the valid values of the feature at `index`."""
    if isinstance(measure, GreatCircle):  # two of the longitudes differ by 360 degrees
        turn = 360 if measure.angles == "degrees" else 2 * np.pi
        return [*(value * turn / 8 for value in values), *[turn] * index]
    if isinstance(periods := getattr(measure, "periods", None), tuple) and periods[index]:
        return [*(value * periods[index] / 4 for value in values), periods[index]]
    if isinstance(measure, LogRange) and isinstance(measure.ranges, np.ndarray):
        return [value * (float(measure.ranges[index]) / 4 or 1) for value in values]
    if (absent := getattr(measure, "absent", None)) is not None:
        return [absent, *(value for value in values if value != absent)]
    if not isinstance(measure, _Gower):
        return values
    if measure.scales is not None:
        return _map_levels_to_scale(measure.scales[index], values)
    kinds = measure.kinds or {}
    kind = kinds.get(name) if isinstance(kinds, Mapping) else kinds[index]
    return kind if isinstance(kind, tuple) else (0, 1) if kind == "presence" else values


def _map_levels_to_scale(scale: Scale, values: Levels) -> Levels:
    if scale.kind == "presence":
        return (0, 1)
    if scale.kind == "ordinal":
        return scale.levels[: len(values)] or (None,)
    steps = [value * (scale.range / 4 or 1) for value in values]
    if scale.content == "numbers":
        return [scale.origin + int(step) for step in steps] if scale.origin else steps
    time: Any = np.datetime64 if scale.content == "dates" else np.timedelta64
    return [time(scale.origin + int(step), "s") for step in steps]


def _generate_codes(level_counts: list[int], generator: np.random.Generator) -> list[Sequence[int]]:
    """Return rows of level indices, with `level_counts[i]` levels in column i.

    They are the Cartesian product if it has at most 1.3 * _ROW_COUNT rows, and otherwise
    near-duplicate and random rows.
    """
    if np.prod(level_counts, dtype=object) <= 1.3 * _ROW_COUNT:
        return list(itertools.product(*map(range, level_counts)))
    rows = [[min(1, level_count - 1) for level_count in level_counts]]
    # Rows that differ from rows[0] in one column detect an ignored feature.
    for column in generator.permutation(len(level_counts))[: 2 * _ROW_COUNT]:
        rows.append(rows[0].copy())
        rows[-1][column] = 0
    for _ in range(_ROW_COUNT // 2):
        column = generator.integers(len(level_counts))
        rows.append(rows[generator.integers(len(rows))].copy())
        rows[-1][column] = int(generator.integers(level_counts[column]))
    # Rows with every level of the first feature detect clipping.
    first_feature_sweep = [[code, *rows[0][1:]] for code in range(level_counts[0])]
    return [
        *rows,
        *generator.integers(level_counts, size=(_ROW_COUNT // 2, len(level_counts))).tolist(),
        *first_feature_sweep,
    ]
