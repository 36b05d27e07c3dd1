"""Searches each segment of a snapshot, and merges the results into those of its live rows."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from proxim._core import merge_top_k
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.readers.counts import extend_vocabulary, find_unknown_keys
from proxim._data.row_arguments import read_mask, read_row_numbers, read_sample_weight
from proxim._data.sparse import CsrRows
from proxim._engine.sources.completeness import compute_max_missing_count
from proxim._neighbors.completeness import count_features, count_missing_per_row, find_candidates
from proxim._neighbors.counts import count_neighbors
from proxim._neighbors.search import (
    Nearest,
    Within,
    attach_labels,
    check_k,
    find_nearest_neighbors,
    find_radius_neighbors,
    read_threshold,
)
from proxim._neighbors.segments.segment import Segment
from proxim._neighbors.segments.snapshot import Snapshot
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import allocate_array
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer, is_sequence


class _SegmentSearch(NamedTuple):
    """The arguments for one segment; see `find_nearest_neighbors`."""

    segment: Segment
    problem: Problem
    candidates: Array | None
    mask: Array | None


class SnapshotSearch:
    """The queries `X` bound to the rows of `snapshot` that are live and that `mask` allows.

    If `X` is None, the live rows are merged, which costs less than searching them, and are the
    queries. The result then has a row for every index, which is empty if that row was removed.
    """

    def __init__(self, snapshot: Snapshot, X: Any, mask: Any, scheduler: Scheduler) -> None:
        self._snapshot, self._scheduler, self._skip_self = snapshot, scheduler, X is None
        queries = None if X is None else snapshot.read_queries(X, "X")
        segments = [snapshot.merge_live_rows()] if X is None else snapshot.segments
        self._queries = snapshot.index_space if queries is None else queries
        self._check_length(mask, "mask")
        mask = read_mask(mask, snapshot.index_space)
        query_count = snapshot.live_count if queries is None else len(queries)
        scheduler.set_total(query_count * sum(len(segment.dataset) for segment in segments))
        problems = [self._bind_segment(segment, queries) for segment in segments]
        max_missing = _find_max_missing_count(segments, problems, scheduler)
        self._searches = []
        for segment, problem in zip(segments, problems, strict=True):
            candidates, is_eligible = _find_eligible_rows(segment, problem, max_missing, scheduler)
            is_allowed = None if mask is None else segment.select_stored(mask)
            # A user's function is checked on a sample of `reference`; the first segment is largest.
            problem.reference = problems[0].reference
            segment_mask = _intersect_masks(segment.is_live, is_eligible, is_allowed)
            self._searches.append(_SegmentSearch(segment, problem, candidates, segment_mask))

    def _bind_segment(self, segment: Segment, queries: Dataset | None) -> Problem:
        measure, last = self._snapshot.measure, self._snapshot.segments[-1].dataset
        if queries is None or segment.dataset.feature_count == last.feature_count:
            return segment.bind_queries(measure, queries, self._scheduler)
        # The segment lacks later Counter keys. Their order must be that of the last segment, since
        # the order of summation determines the last bits of a value.
        ranks = last.get_column_indices()
        keys = sorted(
            find_unknown_keys(queries, segment.dataset), key=lambda key: ranks.get(key, len(ranks))
        )
        queries, reference = extend_vocabulary(queries, segment.dataset, tuple(keys), True)
        positional_queries = queries.with_metadata(names=None, is_counter=False)
        problem = Problem.from_datasets(measure, positional_queries, reference)
        problem.queries = queries  # for the keys in error messages
        return problem.with_encoded(problem.x, segment.prepare_reference(problem, self._scheduler))

    def _check_length(self, values: Any, name: str) -> None:
        next_index = self._snapshot.next_index
        has_gaps = self._snapshot.live_count < next_index
        if has_gaps and is_sequence(values) and len(values) != next_index:
            raise ValueError(
                f"{name} has length {len(values)}, but needs {next_index} entries, the "
                "next_index of the Index: one for each row, including those that were removed"
            )

    def _read_threshold(self, threshold: Any) -> float | Array:
        segment, problem, _, _ = self._searches[0]
        if self._skip_self and is_sequence(threshold):
            self._check_length(threshold, "threshold")
            threshold = segment.select_stored(
                read_row_numbers(threshold, "threshold", self._queries)
            )
        return read_threshold(problem, threshold)

    def _expand_rows(self, results: Array, fill_value: float) -> Array:
        """Return the `results` of the queries. In a self-join, removed rows get `fill_value`."""
        if len(results) == len(self._queries):
            return results
        shape = len(self._queries), *results.shape[1:]
        expanded = allocate_array(shape, results.dtype, "the result", "pass the queries as X")
        expanded[...] = fill_value
        expanded[self._searches[0].segment.row_indices] = results
        return expanded

    def find_nearest(self, k: Integer, threshold: Any) -> Nearest:
        snapshot, skip_self = self._snapshot, self._skip_self
        threshold = None if threshold is None else self._read_threshold(threshold)
        k = check_k(k, snapshot.live_count - skip_self)

        def search_segment(search: _SegmentSearch) -> tuple[Array, Array]:
            segment, problem, candidates, mask = search
            segment_k = min(k, len(problem.y))
            values, positions = find_nearest_neighbors(
                problem, self._scheduler, segment_k, skip_self, candidates, threshold, mask
            )
            indices = segment.row_indices.take(positions, mode="clip")
            indices[positions == len(problem.y)] = snapshot.next_index
            if segment_k == k:
                return values, indices
            shape = len(values), k
            padded = np.full(shape, np.nan, values.dtype), np.full(shape, snapshot.next_index, "i8")
            padded[0][:, :segment_k], padded[1][:, :segment_k] = values, indices
            return padded

        results = map(search_segment, self._searches)
        values, indices = next(results)
        for other in results:
            merge_top_k(values, indices, *other, snapshot.measure._sign, snapshot.next_index)
        result = Nearest(
            self._expand_rows(values, np.nan), self._expand_rows(indices, snapshot.next_index)
        )
        return attach_labels(result, self._queries, snapshot.index_space, snapshot.next_index)

    def find_within(self, threshold: Any) -> Within:
        snapshot, threshold = self._snapshot, self._read_threshold(threshold)
        blocks: list[CsrRows] = []
        for segment, problem, candidates, mask in self._searches:
            pairs = find_radius_neighbors(
                problem, self._scheduler, threshold, self._skip_self, candidates, mask
            )
            if not blocks or len(pairs.indices):
                # With a feature_count of 0, hstack adds no offset to the indices.
                indices = segment.row_indices[pairs.indices]
                blocks.append(CsrRows(pairs.indptr, indices, pairs.values, 0, problem.dtype))
        merged = CsrRows.hstack(blocks)
        indptr = merged.indptr
        if self._skip_self:
            indptr = np.append(0, self._expand_rows(np.diff(indptr), 0).cumsum())
        shape = len(self._queries), snapshot.next_index
        result = Within(indptr, merged.indices, merged.values, shape)
        return attach_labels(result, self._queries, snapshot.index_space, snapshot.next_index)

    def count_within(self, threshold: Any, sample_weight: Any) -> Array:
        threshold = self._read_threshold(threshold)
        self._check_length(sample_weight, "sample_weight")
        weights = read_sample_weight(sample_weight, self._snapshot.index_space, True)
        counts = [
            count_neighbors(
                problem,
                self._scheduler,
                threshold,
                self._skip_self,
                candidates,
                None if weights is None else segment.select_stored(weights),
                mask,
            )
            for segment, problem, candidates, mask in self._searches
        ]
        return self._expand_rows(functools.reduce(np.add, counts), 0)


def _intersect_masks(*masks: Array | None) -> Array | None:
    """Return the conjunction of `masks`, in which None allows every row."""
    arrays = [mask for mask in masks if mask is not None]
    return functools.reduce(np.logical_and, arrays) if arrays else None


def _find_max_missing_count(
    segments: Sequence[Segment], problems: Sequence[Problem], scheduler: Scheduler
) -> int | None:
    """Return the limit for nearly empty rows over all live rows, or None if there is no limit."""
    if not problems[0].measure._excludes_nearly_empty:
        return None

    def compute_histogram(segment: Segment, problem: Problem) -> Array:
        if (missing_counts := count_missing_per_row(problem, scheduler)) is None:
            return np.array([segment.live_count])
        return np.bincount(segment.select_live(missing_counts))

    histograms = [
        segment.get_or_compute("histogram", functools.partial(compute_histogram, segment, problem))
        for segment, problem in zip(segments, problems, strict=True)
    ]
    total = np.zeros(max(map(len, histograms)), np.int64)
    for histogram in histograms:
        total[: len(histogram)] += histogram
    return compute_max_missing_count(total, count_features(problems[0]))


def _find_eligible_rows(
    segment: Segment, problem: Problem, max_missing: int | None, scheduler: Scheduler
) -> tuple[Array | None, Array | None]:
    """Return the rows with at most `max_missing` missing values, as candidates or as a mask.

    The prepared rows cache subsets of the candidates that the segment has on its own, so any other
    selection must be a mask. None selects all rows.
    """
    if max_missing is None or (missing_counts := count_missing_per_row(problem, scheduler)) is None:
        return None, None

    def select_rows() -> tuple[Array | None, Array | None]:
        is_eligible, candidates = missing_counts <= max_missing, find_candidates(problem, scheduler)
        candidate_count = len(is_eligible if candidates is None else candidates)
        is_same = np.count_nonzero(is_eligible) == candidate_count
        return (candidates, None) if is_same else (None, is_eligible)

    return segment.get_or_compute(("eligible rows", max_missing), select_rows)
