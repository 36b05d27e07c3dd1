"""The minimum, maximum or average over each set, merged across chunks."""

import functools

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from proxim._core import (
    finalize_aggregates,
    make_aggregate_states,
    merge_aggregates,
)
from proxim._data.columns import Array
from proxim._data.groups import NOISE, Groups
from proxim._pairwise.problem import Problem
from proxim._sets.rules import AGGREGATIONS
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer
from proxim.dask._chunks import (
    Chunk,
    ChunkedDataset,
    get_result_dtype,
    map_chunk_pairs,
    merge_column_blocks,
)
from proxim.dask._completeness import find_chunk_candidates
from proxim.dask._groups import LabeledSets
from proxim.measures._base import Measure

AGGREGATE_DTYPE = np.dtype([("state", np.float64, 3)])


def aggregate_sets(
    x: ChunkedDataset,
    sets: LabeledSets,
    measure: Delayed,
    how: str,
    max_missing: Delayed | None,
    workers: Integer,
) -> da.Array:
    set_count, dtype = len(sets.names), get_result_dtype(x, sets.rows)
    blocks = map_chunk_pairs(
        _aggregate_block, x, sets.rows, measure, how, set_count, max_missing, workers,
        column_count=set_count, dtype=AGGREGATE_DTYPE,
        chunked_arguments=(sets.rows.split_row_values(sets.codes), "j"),
    )  # fmt: skip
    return finalize_blocks(blocks, how).astype(dtype)


def _aggregate_block(
    x: Chunk,
    y: Chunk,
    codes: Array,
    measure: Measure,
    how: str,
    set_count: int,
    max_missing: int | None,
    workers: Integer,
) -> Array:
    problem = Problem.from_datasets(measure, x, y)
    block = make_state_block(len(x), set_count, how)
    with Scheduler(workers) as scheduler:
        if (candidates := find_chunk_candidates(problem, scheduler, max_missing)) is not None:
            codes = np.where(np.isin(np.arange(len(y)), candidates), codes.astype(np.int64), NOISE)
        groups = Groups.from_codes(codes)
        problem = problem.select_pairs(columns=groups.selection)
        if groups.labels:  # A chunk may contain only noise.
            block["state"][:, groups.labels] = problem.compute_aggregate_states(
                scheduler, AGGREGATIONS[how], groups.offsets
            )
    return block


def make_state_block(row_count: int, set_count: int, how: str) -> Array:
    block = np.empty((row_count, set_count), AGGREGATE_DTYPE)
    block["state"] = make_aggregate_states(row_count, set_count, AGGREGATIONS[how])
    return block


def finalize_blocks(blocks: da.Array, how: str) -> da.Array:
    merged_block = merge_column_blocks(blocks, functools.partial(_merge_blocks, how=how))
    return merged_block.map_blocks(_finalize_block, how, meta=np.empty((0, 0)))


def _get_states(block: Array) -> Array:
    """Return the states of `block`, aligned: a block from another process may be unaligned."""
    return np.require(block["state"], requirements=["C", "A"])


def _merge_blocks(blocks: list[Array], how: str) -> Array:
    merged_block = blocks[0].copy()
    for block in blocks[1:]:
        merge_aggregates(AGGREGATIONS[how], merged_block["state"], _get_states(block))
    return merged_block


def _finalize_block(block: Array, how: str) -> Array:
    return finalize_aggregates(AGGREGATIONS[how], _get_states(block))
