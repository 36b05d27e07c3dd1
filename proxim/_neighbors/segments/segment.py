"""An immutable run of the rows of an Index, with its prepared form."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._engine.prepared import widen_index
from proxim._engine.sources.source import EncodedDataset
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure

T = TypeVar("T")


class Segment:
    """Rows of an Index. The prepared form is cached in `dataset`, so it survives a removal.

    Attributes
    ----------
    dataset
        The stored rows, including those that were removed since the segment was written.
    row_indices
        The ascending index of each stored row in the Index. By default, they start at 0.
    is_live
        Whether each stored row is still in the Index, or None if all are.
    """

    def __init__(
        self, dataset: Dataset, row_indices: Array | None = None, is_live: Array | None = None
    ) -> None:
        self.dataset, self.is_live = dataset, is_live
        self.live_count = len(dataset) if is_live is None else int(np.count_nonzero(is_live))
        self._cache: dict[Hashable, Any] = {}
        if row_indices is not None:
            self.row_indices = row_indices

    @functools.cached_property
    def row_indices(self) -> Array:
        return np.arange(len(self.dataset), dtype=np.int64)

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, which may depend on `is_live`."""
        return self._cache[key] if key in self._cache else self._cache.setdefault(key, compute())

    def select_live(self, values: Array) -> Array:
        """Return the entries of the live rows in `values`, which has one per stored row."""
        return values if self.is_live is None else values[self.is_live]

    def select_stored(self, values: Array) -> Array:
        """Return the entries of the stored rows in `values`, which has one per row index."""
        indices = self.row_indices
        if len(indices) and indices[-1] - indices[0] + 1 == len(indices):
            return values[indices[0] : indices[-1] + 1]
        return values[indices]

    def find_live_rows(self, indices: Array) -> Array:
        """Return the position in `dataset` of each of the row `indices`, or -1 if not live."""
        if not self.live_count:
            return np.full(len(indices), -1)
        positions = np.minimum(self.row_indices.searchsorted(indices), len(self.dataset) - 1)
        is_present = self.row_indices[positions] == indices
        if self.is_live is not None:
            is_present &= self.is_live[positions]
        return np.where(is_present, positions, -1)

    def remove_rows(self, positions: Array) -> "Segment":
        """Return a segment in which the rows at `positions` in `dataset` are not live."""
        is_live = np.ones(len(self.dataset), bool) if self.is_live is None else self.is_live.copy()
        is_live[positions] = False
        return Segment(self.dataset, self.row_indices, is_live)

    def bind_queries(
        self, measure: Measure, queries: Dataset | None, scheduler: Scheduler
    ) -> Problem:
        """Return the problem of `queries`, or of the stored rows, against the prepared rows."""
        dataset = self.dataset
        problem = Problem.from_datasets(measure, dataset if queries is None else queries, dataset)
        y = self.prepare_reference(problem, scheduler)
        return problem.with_encoded(y if queries is None else problem.x, y)

    def prepare_reference(self, problem: Problem, scheduler: Scheduler) -> EncodedDataset:
        """Return `problem.y` with its index, which is cached for each encoding and precision."""
        y = problem.y  # The dataset keeps y.array alive, so its id is not reused.
        key = "index", y.compiled_measure, id(y.array)
        indexes: dict[bool, EncodedDataset] = self.dataset.get_or_compute(key, dict)
        if y.is_f32 not in indexes:
            widened = widen_index(indexes[True]) if True in indexes and not y.is_f32 else None
            indexed = problem.prepare_reference(scheduler, True).y if widened is None else widened
            indexes.setdefault(y.is_f32, indexed)
        return indexes[y.is_f32]
