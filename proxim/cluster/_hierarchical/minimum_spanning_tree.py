"""The minimum spanning tree in linear memory: Borůvka if an index prunes well, otherwise SLINK."""

import numpy as np

from proxim._data.columns import Array
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._chunks import apply_sign, iterate_small_row_chunks, split_rows
from proxim.cluster._duplicates import collapse_nearest_copies, compute_self_value
from proxim.cluster._hierarchical.boruvka import Boruvka, compute_neighbor_lists
from proxim.cluster._hierarchical.linkage_matrix import EDGE_DTYPE, make_linkage_from_edges
from proxim.cluster._hierarchical.slink import Slink
from proxim.cluster._undefined_pairs import can_have_undefined_pairs

_EXTRA_NEIGHBOR_COUNT = 4  # the neighbor list entries beyond `core_rank`
_MIN_LIST_LENGTH, _MAX_LIST_LENGTH = 8, 48
_VALUES_PER_CHUNK = 1 << 21


def compute_single_linkage(problem: Problem, scheduler: Scheduler, min_samples: int = 1) -> Array:
    """Return the single linkage matrix of two or more rows, with signed values as heights.

    No row merges below its core distance, within which it has `min_samples` rows, itself included.
    """
    if (collapsed := collapse_nearest_copies(problem, scheduler, min_samples)) is None:
        return make_linkage_from_edges(_compute_edges(problem, scheduler, min_samples))
    kept_rows, row_count = collapsed.kept_rows, len(problem.x)
    kept_edges = _compute_edges(problem.select_pairs(kept_rows, kept_rows), scheduler, min_samples)
    higher_rows, lower_rows = kept_rows[np.array(np.divmod(kept_edges["index"], len(kept_rows)))]
    kept_edges["index"] = higher_rows * row_count + lower_rows
    removed_rows, copies = collapsed.find_removed_rows()
    copy_edges = np.empty(len(removed_rows), EDGE_DTYPE)
    copy_edges["value"] = compute_self_value(problem)
    copy_edges["index"] = removed_rows * row_count + copies
    return make_linkage_from_edges(np.concatenate([kept_edges, copy_edges]))


def _compute_edges(problem: Problem, scheduler: Scheduler, min_samples: int) -> Array:
    """Return the unsorted edges of the tree, as EDGE_DTYPE."""
    row_count, core_rank = len(problem.x), min_samples - 1
    list_length = core_rank + _EXTRA_NEIGHBOR_COUNT
    if not _MIN_LIST_LENGTH <= list_length <= _MAX_LIST_LENGTH:
        list_length = _MIN_LIST_LENGTH
    list_length = min(list_length, row_count - 1)
    scheduler.set_total((2 + (core_rank > 0)) * problem.pair_count)
    indexed_problem = problem.prepare_reference(scheduler, as_index=True)
    lists_contain_cores = 0 < core_rank <= list_length
    neighbor_lists = edges = core_distances = None
    if not can_have_undefined_pairs(problem, scheduler):  # a search would skip undefined pairs
        neighbor_lists = compute_neighbor_lists(
            indexed_problem.x, scheduler, list_length, lists_contain_cores
        )
    if neighbor_lists and lists_contain_cores:
        core_distances = problem.measure._sign * neighbor_lists[0][:, core_rank - 1]
    elif core_rank:
        core_distances = _compute_core_distances(indexed_problem, scheduler, core_rank)
    if neighbor_lists:
        values, indices = apply_sign(problem, neighbor_lists[0]), neighbor_lists[1]
        boruvka = Boruvka(indexed_problem.x, scheduler, values, indices, core_distances)
        edges = boruvka.compute_edges()
    if edges is None:
        edges = _compute_slink_edges(problem, scheduler, core_distances)
    return edges


def _compute_core_distances(problem: Problem, scheduler: Scheduler, core_rank: int) -> Array:
    """Return the signed value from each row to its neighbor of rank `core_rank`, counted from 1."""
    row_count = len(problem.x)
    core_distances = np.empty(row_count)
    for row_range in split_rows(row_count, row_count * core_rank / _VALUES_PER_CHUNK):
        rows = np.arange(row_range.start, row_range.stop)
        values, indices = find_nearest_neighbors(
            problem.select_pairs(rows), scheduler, core_rank + 1
        )
        # Under some measures a row is not its own nearest neighbor.
        includes_self = (indices[:, :core_rank] == rows[:, None]).any(axis=1)
        core_distances[rows] = np.where(
            includes_self, values[:, core_rank], values[:, core_rank - 1]
        )
    return apply_sign(problem, core_distances)


def _compute_slink_edges(
    problem: Problem, scheduler: Scheduler, core_distances: Array | None
) -> Array:
    """Return the tree's edges by SLINK, under mutual reachability if there are `core_distances`."""
    slink = Slink(len(problem.x))
    for start, chunk in iterate_small_row_chunks(problem, scheduler, _VALUES_PER_CHUNK):
        if core_distances is not None:
            np.maximum(chunk, core_distances[: chunk.shape[1]], out=chunk)
            np.maximum(chunk, core_distances[start : start + len(chunk), None], out=chunk)
        slink.add_rows(chunk, start)
        scheduler.record_progress(3 * chunk.size)  # adding a value takes longer than computing it
    return slink.get_edges()
