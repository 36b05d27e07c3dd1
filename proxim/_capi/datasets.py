"""Reads the dataset of a proxim_rows, and encodes it for the rows that it is compared with."""

import itertools
from typing import Any

import numpy as np

from proxim._capi.handles import DatasetOwner, register_dataset_factories
from proxim._data.bits import Bits
from proxim._data.objects import ObjectDataset
from proxim._data.storages import DenseDataset, make_dataset
from proxim._engine.sources.source import EncodedDataset
from proxim._neighbors.search import get_max_radius_pairs
from proxim._pairwise.custom_checks import check_custom_measure
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._binding import read_rows
from proxim.measures._conversions import is_precomputed
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._registry import MeasureLike, as_measure

_DATASET_IDS = itertools.count()


class _BufferPlaceholder(DenseDataset):
    """A placeholder for a buffer's rows, whose unknown values are never packed as bits."""

    def to_bits(self) -> None:
        return None


def _create_dataset_owner(X: Any, measure: MeasureLike) -> DatasetOwner:
    """Copy, check and pack `X`, and encode it for each format of buffer."""
    measure = as_measure(measure)
    dataset = read_rows(measure, X, "X")
    if not isinstance(dataset, ObjectDataset) and not is_precomputed(measure):
        dataset = dataset.copy()
    problem = Problem.from_datasets(fit_missing_statistics(measure, dataset), dataset, dataset)
    owner = DatasetOwner(problem, next(_DATASET_IDS), get_max_radius_pairs())
    problem.run_reduction(lambda _x, _y, scheduler: owner.prepare_rows(scheduler), Scheduler(1))
    check_custom_measure(problem)
    feature_count = problem.y.feature_count
    bits = Bits._from_packed(np.empty((0, (feature_count + 7) // 8), np.uint8), feature_count)
    samples = np.empty((0, feature_count)), np.empty((0, feature_count), np.float32), bits
    owner.set_buffer_encodings([_encode_for_buffer(problem, sample) for sample in samples])
    return owner


def _encode_for_buffer(problem: Problem, sample: Any) -> EncodedDataset | None:
    """Return the reference encoded against rows like `sample`, or None if those need encoding."""
    is_bits = isinstance(sample, Bits)
    queries = make_dataset("X", sample) if is_bits else _BufferPlaceholder("X", sample)
    try:
        bound = Problem.from_datasets(problem.measure, queries, problem.reference)
    except (ValueError, TypeError):
        return None
    array = sample.packed if is_bits else sample
    return bound.y if bound.x.array is array else None


def _bind_datasets(queries: Problem, reference: Problem) -> Problem | None:
    """Return the problem of `queries` against `reference`, or None if they are incompatible."""
    if queries.measure != reference.measure:
        return None
    try:
        return Problem.from_datasets(reference.measure, queries.reference, reference.reference)
    except (ValueError, TypeError):
        return None


register_dataset_factories(_create_dataset_owner, _bind_datasets)
