"""Finds the rows with too many missing values, relative to the median over all chunks."""

import numpy as np
from dask.delayed import Delayed

from proxim._data.columns import Array
from proxim._engine.sources.completeness import compute_max_missing_count
from proxim._neighbors.completeness import count_features, count_missing_per_row, select_rows
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.dask._chunks import Chunk, ChunkedDataset
from proxim.dask._graph import delayed, reduce_tree
from proxim.measures._base import Measure

Summary = tuple[Array, int]  # a histogram of the rows' missing counts, and the number of features


def find_max_missing_count(
    reference: ChunkedDataset, measure: Measure, fitted_measure: Delayed
) -> Delayed | None:
    """Return the maximum missing-value count of a neighbour, or None if there is no limit."""
    if not measure._excludes_nearly_empty:
        return None
    return delayed(_compute_max_missing_count)(
        reduce_tree(_merge_summaries, reference.make_chunk_tasks(_summarize_chunk, fitted_measure))
    )


def find_chunk_candidates(
    problem: Problem, scheduler: Scheduler, max_missing: int | None
) -> Array | None:
    """Return the indices of the reference chunk's rows with at most `max_missing` missing values.

    Return None if no row is excluded.
    """
    if max_missing is None:
        return None
    candidates = select_rows(count_missing_per_row(problem, scheduler), max_missing)
    if candidates is not None:
        problem.check_values(scheduler)  # the search does not validate the excluded rows
    return candidates


def count_chunk_missing_values(chunk: Chunk, measure: Measure) -> Array:
    return _count_row_missing_values(Problem.from_datasets(measure, chunk, chunk))


def _count_row_missing_values(problem: Problem) -> Array:
    missing_counts = count_missing_per_row(problem, Scheduler(1))
    return np.zeros(len(problem.y), np.int64) if missing_counts is None else missing_counts


def _summarize_chunk(chunk: Chunk, measure: Measure) -> Summary:
    problem = Problem.from_datasets(measure, chunk, chunk)
    return np.bincount(_count_row_missing_values(problem)), count_features(problem)


def _merge_summaries(summaries: list[Summary]) -> Summary:
    total = np.zeros(max(len(histogram) for histogram, _ in summaries), np.int64)
    for histogram, _ in summaries:
        total[: len(histogram)] += histogram
    return total, summaries[0][1]


def _compute_max_missing_count(summary: Summary) -> int:
    return compute_max_missing_count(summary[0].astype(np.int64), summary[1])
