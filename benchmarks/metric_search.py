"""Benchmarks of searches that only the triangle inequality can prune."""

from collections.abc import Iterator
from typing import Any

from data import load_table, make_surface_rows
from harness import Job

import proxim as px
from proxim._engine.planner import PlanOverride
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

ROW_COUNT, NEIGHBOR_COUNT = 100_000, 10


def make_scan_job(name: str, target: float, X: Any, measure: Any, workers: int) -> Job:
    """Return a job whose peer is proxim's own scan of all pairs."""

    def scan_all_pairs() -> Any:
        scheduler = Scheduler(workers, plan_override=PlanOverride(indexes=()))
        problem = Problem.from_query_and_reference(measure, X, None)
        return find_nearest_neighbors(problem, scheduler, NEIGHBOR_COUNT, skip_self=True).values

    return Job(
        f"{NEIGHBOR_COUNT} nearest, {name}",
        target,
        lambda: px.nearest(X, None, measure, k=NEIGHBOR_COUNT, workers=workers).values,
        {"proxim's scan": scan_all_pairs},
    )


def make_surface_job(dimension: int, feature_count: int, workers: int) -> Job:
    from scipy.spatial import cKDTree

    X = make_surface_rows(ROW_COUNT, dimension, feature_count)
    return Job(
        f"{NEIGHBOR_COUNT} nearest, {dimension}-dimensional surface in {feature_count} features",
        5,
        lambda: px.nearest(X, k=NEIGHBOR_COUNT, workers=workers).values,
        {"cKDTree": lambda: cKDTree(X).query(X, NEIGHBOR_COUNT + 1, workers=workers)[0][:, 1:]},
    )


def make_metric_search_jobs(workers: int) -> Iterator[Job]:
    flights = load_table("flights", ROW_COUNT)
    for name, table in {
        "diamonds": load_table("diamonds", ROW_COUNT),
        "flights": flights,
        "flights without flight and tail numbers": flights.drop(columns=["flight", "tailnum"]),
    }.items():
        yield make_scan_job(f"Gower, {name}", 10, table, "gower", workers)
    for dimension, feature_count in ((3, 17), (5, 40), (6, 64)):
        yield make_surface_job(dimension, feature_count, workers)
    X = make_surface_rows(ROW_COUNT, 4, 24) + 2
    for measure in ("manhattan", "canberra"):
        name = f"{measure.title()}, 4-dimensional surface in 24 features"
        yield make_scan_job(name, 8, X, measure, workers)
