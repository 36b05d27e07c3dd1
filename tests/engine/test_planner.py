"""Tests plan selection, plan descriptions and plan overrides."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracles import assert_same, select_nearest, select_within
from plans import Algorithm

import proxim as px
from proxim._core import ExtremeSearch, finalize_aggregates, make_aggregate_states
from proxim._engine.cpu import read_l2_cache_size
from proxim._engine.indexes.brute_force.index import set_l2_cache_size
from proxim._engine.planner import PlanOverride
from proxim._engine.prepared import PreparedDataset
from proxim._kernels.interface import Aggregation
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler


def search_with_override(X, Y, workers=1, **override):
    """Return the plans of a 3-nearest-neighbor search, after checking its result."""
    executed = []
    problem = Problem.from_query_and_reference("euclidean", X, Y)
    scheduler = Scheduler(workers, plan_override=PlanOverride(on_plan=executed.append, **override))
    values, indices = find_nearest_neighbors(problem, scheduler, 3)
    expected = select_nearest(px.pairwise(X[:20], Y), problem.measure, 3)
    assert_same((values[:20], indices[:20]), expected)
    return executed


def test_plan_describes_index_and_tasks(rng):
    X, Y = rng.random((2000, 2)), rng.random((6000, 2))
    (plan,) = search_with_override(X, Y, workers=2)
    assert (plan.index_name, plan.is_pruning) == ("kd_tree", True)
    assert plan.variants == ("sorted_queries", "packet_query")
    assert (plan.options, plan.thread_count) == (("parallel_on_x",), 2)
    assert plan.x_chunk_size <= plan.task_row_count < len(X)
    assert plan.y_chunk_size <= len(Y) <= plan.task_column_count
    (scan,) = search_with_override(X, Y, workers=2, indexes=())
    assert (scan.index_name, scan.is_pruning) == ("brute_force", False)
    assert 0 < plan.estimated_cost < scan.estimated_cost


def test_override_applies_only_to_its_scheduler(rng):
    X, Y = rng.random((30, 2)), rng.random((200, 2))
    overrides = [{"indexes": ["kd_tree"]}, {}] * 10
    with ThreadPoolExecutor(2) as pool:
        executed = pool.map(lambda override: search_with_override(X, Y, **override), overrides)
    assert [plan.index_name for (plan,) in executed] == ["kd_tree", "brute_force"] * 10


def test_index_that_fails_its_trial_is_replaced(rng, plans):
    X, Y = rng.random((200, 2)), rng.random((3000, 2))
    index, matrix = px.Index(Y), px.pairwise(X, Y)
    for threshold, expected_name in ((0.01, "kd_tree"), (2, "brute_force")):
        actual = index.within(X, threshold=threshold)
        assert plans.executed[-1].index_name == expected_name
        assert_same(actual, select_within(matrix, index.measure, threshold))


@pytest.mark.parametrize("argument", ["indexes", "variants", "options"])
def test_override_rejects_unknown_names(argument):
    with pytest.raises(ValueError, match=rf"{argument} has the unknown names \['grid'\]"):
        PlanOverride(**{argument: ["grid"]})


def test_planned_job_runs_once_and_only_on_request(rng, plans):
    X, Y = rng.random((50, 2)), rng.random((200, 2))
    problem = Problem.from_query_and_reference("euclidean", X, Y)
    states = make_aggregate_states(len(X), 1, Aggregation.MINIMUM)
    expected = px.pairwise(X, Y).min(axis=1)
    plans.force_algorithms(Algorithm.KD_TREE)
    job = ExtremeSearch(problem.x, problem.y, Scheduler(), Aggregation.MINIMUM, states)
    assert job.plan.index_name == "kd_tree"
    assert not plans.executed
    job.run()
    assert plans.executed == [job.plan]
    assert_same(finalize_aggregates(Aggregation.MINIMUM, states)[:, 0], expected)
    with pytest.raises(RuntimeError, match="has run already"):
        job.run()


def test_threads_share_a_prepared_dataset(rng, plans):
    X, Y = rng.random((5, 3)), rng.random((5000, 3))
    problem = Problem.from_query_and_reference("euclidean", X, Y)
    expected = select_nearest(px.pairwise(X, Y), problem.measure, 3)
    prepared = PreparedDataset(problem.y)

    def search_prepared_dataset(is_search):
        y = prepared.prepare_dataset(Scheduler(1), is_search)
        return find_nearest_neighbors(problem.with_encoded(problem.x, y), Scheduler(1), 3)

    plans.pop_used_algorithms()
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(search_prepared_dataset, [True, False] * 4):
            assert_same(actual, expected)
    index_names = sorted(plan.index_name for plan in plans.executed)
    assert index_names == ["brute_force"] * 4 + ["kd_tree"] * 4


@pytest.mark.parametrize("name", ["euclidean", "cosine", "manhattan"])
def test_results_do_not_depend_on_cache_size(name, rng, plans):
    X, Y = rng.normal(size=(60, 300)), rng.normal(size=(500, 300))

    def compute_results():
        return (
            px.pairwise(X, Y, name),
            px.pairwise(Y, None, name),
            *px.nearest(X, Y, name, k=3),
            px.point_to_set(X, Y, name, how="average"),
            px.sum_pairwise(X, Y, name),
            px.cluster.silhouette(Y, np.arange(len(Y)) % 3, name),
        )

    results = []
    try:
        for byte_count in (0, 64 * 1024, 256 * 1024):
            set_l2_cache_size(byte_count)
            results.append(compute_results())
    finally:
        set_l2_cache_size(read_l2_cache_size())
    for result in results[1:]:
        for actual, expected in zip(result, results[0], strict=True):
            np.testing.assert_array_equal(actual, expected)
