"""Tests the steps of HDBSCAN that follow the spanning tree, on trees of many rows."""

import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from proxim._utils.scheduler import Scheduler
from proxim.cluster._density.excess_of_mass import CondensedTree
from proxim.cluster._hierarchical.linkage_matrix import (
    EDGE_DTYPE,
    make_linkage_from_edges,
    make_linkage_matrix,
)


def make_path_edges(rng, row_count):
    """Return the edges of a path through the rows in random order, with many tied values."""
    rows, edges = rng.permutation(row_count), np.empty(row_count - 1, EDGE_DTYPE)
    edges["value"] = rng.integers(1, row_count // 10, row_count - 1)
    edges["index"] = np.maximum(rows[1:], rows[:-1]) * row_count + np.minimum(rows[1:], rows[:-1])
    return edges


def test_partitioned_sort_orders_edges_by_value_and_index(rng):
    edges = make_path_edges(rng, 150_000)
    expected = edges[np.lexsort((edges["index"], edges["value"]))]
    pairs = np.column_stack(np.divmod(expected["index"], 150_000))
    assert_array_equal(
        make_linkage_from_edges(edges), make_linkage_matrix(pairs, expected["value"].copy())
    )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_signal_handlers_run_throughout(rng):
    """Intervals are measured in CPU time, so they do not depend on system load."""
    edges, times = make_path_edges(rng, 1_500_000), []
    previous_handler = signal.signal(signal.SIGPROF, lambda *_: times.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        times.append(time.thread_time())
        CondensedTree(make_linkage_from_edges(edges), 5, Scheduler())
        times.append(time.thread_time())
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous_handler)
    assert np.diff(times).max() < 0.2
