"""Computes the medoids of sets whose members span multiple chunks."""

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.groups import NOISE
from proxim._kernels.interface import Aggregation
from proxim._pairwise.problem import Problem
from proxim._sets.centers import make_no_center_error
from proxim._sets.completeness import choose_medoid, restrict_members
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer
from proxim.dask._aggregates import AGGREGATE_DTYPE, finalize_blocks, make_state_block
from proxim.dask._chunks import (
    Chunk,
    map_chunk_pairs,
)
from proxim.dask._completeness import count_chunk_missing_values, find_max_missing_count
from proxim.dask._graph import delayed
from proxim.dask._groups import LabeledSets, group_members
from proxim.measures._base import Measure


def find_medoids(
    sets: LabeledSets, measure: Measure, fitted_measure: Delayed, workers: Integer
) -> Delayed:
    """Return a delayed Dataset of each set's medoid. A single task gathers one mean per member."""
    rows = sets.rows
    missing_counts, member_codes, codes = None, sets.codes, rows.split_row_values(sets.codes)
    if measure.missing == "skip":
        missing_counts = delayed(np.concatenate)(
            rows.make_chunk_tasks(count_chunk_missing_values, fitted_measure)
        )
    if (max_missing := find_max_missing_count(rows, measure, fitted_measure)) is not None:
        member_codes = delayed(_exclude_nearly_empty_rows)(sets.codes, missing_counts, max_missing)
        codes = da.from_delayed(member_codes, (len(rows),), np.int64).rechunk((rows.chunk_sizes,))
    parts = map_chunk_pairs(
        _aggregate_within_sets, rows, rows, fitted_measure, workers,
        column_count=1, dtype=AGGREGATE_DTYPE, chunked_arguments=(codes, "i", codes, "j"),
    )  # fmt: skip
    means = list(finalize_blocks(parts, "average").to_delayed(optimize_graph=False).ravel())
    medoid_indices = delayed(_choose_medoids)(
        means, member_codes, missing_counts, sets.names, fitted_measure
    )
    return rows.take_rows(medoid_indices)


def _exclude_nearly_empty_rows(codes: Array, missing_counts: Array, max_missing: int) -> Array:
    member_codes, is_candidate = np.full(len(codes), NOISE, np.int64), missing_counts <= max_missing
    for code, members in group_members(codes).items():
        member_codes[restrict_members(members, is_candidate)] = code
    return member_codes


def _aggregate_within_sets(
    x: Chunk, y: Chunk, x_codes: Array, y_codes: Array, measure: Measure, workers: Integer
) -> Array:
    problem, block = Problem.from_datasets(measure, x, y), make_state_block(len(x), 1, "average")
    queries = group_members(x_codes)
    with Scheduler(workers) as scheduler:
        if x is y:
            problem.check_values(scheduler)
        for group, columns in group_members(y_codes).items():
            if (rows := queries.get(group)) is not None:
                set_problem = problem.select_pairs(rows, columns)
                block["state"][rows] = set_problem.compute_aggregate_states(
                    scheduler, Aggregation.AVERAGE, skip_self=x is y
                )
    return block


def _choose_medoids(
    parts: list[Array],
    codes: Array,
    missing_counts: Array | None,
    names: list[str],
    measure: Measure,
) -> Array:
    means = np.concatenate(parts)
    medoid_indices = []
    for name, members in zip(names, group_members(codes).values(), strict=True):
        member_missing_counts = None if missing_counts is None else missing_counts[members]
        index = (
            choose_medoid(means[members, 0], measure._sign, member_missing_counts)
            if len(members) > 1
            else 0
        )
        if index is None:
            raise make_no_center_error(name, "medoid")
        medoid_indices.append(members[index])
    return np.array(medoid_indices)


def compare_to_members(x: Chunk, members: Dataset, measure: Measure, scheduler: Scheduler) -> Array:
    # Copy `members`, since a dataset caches compiled measures, which cannot be pickled.
    return Problem.from_datasets(measure, x, members.with_metadata()).compute_matrix(scheduler)
