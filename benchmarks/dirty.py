"""Times the searches and clustering methods on dirty variants of each table, against clean data.

python benchmarks/dirty.py [--rows N] [--match TEXT]
"""

import argparse
import functools
import itertools
import re
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from data import load_table, make_rows, make_surface_rows
from harness import format_duration, measure_min_seconds
from threadpoolctl import threadpool_limits

import proxim as px

MAX_RATIO = 2
REPORTED_ROW_COUNT = 5


def replace_with_copies(table: pd.DataFrame, fraction: float) -> pd.DataFrame:
    is_copy = np.random.default_rng(0).random(len(table)) < fraction
    return table.iloc[np.where(is_copy, 0, np.arange(len(table)))].reset_index(drop=True)


def scale_first_column(table: pd.DataFrame, factor: float, row_step: int) -> pd.DataFrame:
    """Return `table` with every `row_step`-th value of its first column multiplied by `factor`."""
    factors = np.where(np.arange(len(table)) % row_step, 1, factor)
    return table.assign(**{table.columns[0]: table.iloc[:, 0] * factors})


VARIANTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "a fifth copies": lambda table: replace_with_copies(table, 0.2),
    "half copies": lambda table: replace_with_copies(table, 0.5),
    "a few missing": lambda table: scale_first_column(table, np.nan, 1000),
    "sorted": lambda table: table.sort_values(table.columns[0], ignore_index=True),
    "dominant column": lambda table: scale_first_column(table, 1000, 1),
    "outlier": lambda table: scale_first_column(table, 1e6, len(table)),
}
# Each takes the table, the measure and a threshold. `within` is timed with queries that avoid the
# copies, since the size of its result would otherwise be quadratic. The methods that are quadratic
# on any data get a part of the rows.
CALLS: dict[str, Callable[[Any, px.Measure, float], Any]] = {
    "nearest": lambda X, measure, _: px.nearest(X, None, measure, k=10),
    "Index": lambda X, measure, _: px.Index(X, measure).nearest(X[::10], 10),
    "within": lambda X, measure, t: px.within(X.drop_duplicates(), X, measure, threshold=t),
    "min to a set": lambda X, measure, _: px.point_to_set(X[::2], X[1::2], measure, how="min"),
    "count_within": lambda X, measure, t: px.count_within(X, None, measure, threshold=t),
    "max to a set": lambda X, measure, _: px.point_to_set(X[::2], X[1::2], measure, how="max"),
    "select_farthest": lambda X, measure, _: px.select_farthest(X, measure, n_samples=200),
    "butina": lambda X, measure, t: px.cluster.butina(X, measure, threshold=t),
    "kmeans": lambda X, measure, _: px.cluster.kmeans(X, measure, n_clusters=10, max_iter=10),
    "kmedoids": lambda X, measure, _: px.cluster.kmedoids(X[::10], measure, n_clusters=10),
    "average linkage": lambda X, measure, _: px.cluster.linkage(X[::10], measure, how="average"),
    "connected": lambda X, measure, t: px.cluster.connected(X, measure, threshold=t),
    "dbscan": lambda X, measure, t: px.cluster.dbscan(X, measure, threshold=t),
    "hdbscan": lambda X, measure, _: px.cluster.hdbscan(X, measure),
    "single linkage": lambda X, measure, _: px.cluster.linkage(X, measure, how="single"),
    "discover": lambda X, measure, _: px.cluster.discover(X[::4], measure),
    "Ward": lambda X, measure, _: px.cluster.linkage(X.dropna(), how="ward"),
}


def make_tables(row_count: int) -> dict[str, tuple[pd.DataFrame, type[px.Measure]]]:
    def make_frame(rows: Any) -> pd.DataFrame:
        return pd.DataFrame(rows).add_prefix("x")

    return {
        "normal, 3 features": (make_frame(make_rows(row_count, 3, kind="normal")), px.Euclidean),
        "surface, 24 features": (make_frame(make_surface_rows(row_count, 3, 24)), px.Cosine),
        "diamonds": (load_table("diamonds", row_count), px.Gower),
    }


def time_call(call: Callable[..., Any], X: pd.DataFrame, measure_class: type[px.Measure]) -> float:
    """Return the seconds of `call`, with a threshold that gives a typical row 10 neighbors."""
    has_missing = X.isna().any(axis=None)
    measure = measure_class.fit(X, missing="skip" if has_missing else "raise")
    distinct_rows = X.drop_duplicates()
    radii = px.nearest(distinct_rows.sample(100, random_state=0), distinct_rows, measure, k=11)
    threshold = float(np.median(radii.values[:, -1]))
    return measure_min_seconds(functools.partial(call, X, measure, threshold), 0.005)


def measure_case(
    row_count: int, table_name: str, call_name: str, variant: str
) -> tuple[float, float]:
    """Return the seconds of one case, and the growth of this process's peak memory in MB."""
    threadpool_limits(1)
    table, measure_class = make_tables(row_count)[table_name]
    table = VARIANTS[variant](table)
    initial_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = time_call(CALLS[call_name], table, measure_class)
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_peak) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--match", default="", help="a regular expression for 'call, table'")
    options = parser.parse_args()
    threadpool_limits(1)
    print(f"| call, table | clean | {' | '.join(VARIANTS)} |\n|---|{'--:|' * (len(VARIANTS) + 1)}")
    results = []
    for (table_name, (table, measure_class)), (call_name, call) in itertools.product(
        make_tables(options.rows).items(), CALLS.items()
    ):
        is_supported = call_name != "Ward" or measure_class is px.Euclidean
        if not is_supported or not re.search(options.match, name := f"{call_name}, {table_name}"):
            continue
        clean_seconds = time_call(call, table, measure_class)
        cells = [name, format_duration(clean_seconds)]
        for variant, make_variant in VARIANTS.items():
            seconds = time_call(call, make_variant(table), measure_class)
            results.append((seconds / clean_seconds, seconds, (table_name, call_name, variant)))
            cells.append(f"{seconds / clean_seconds:.1f}")
        print(f"| {' | '.join(cells)} |", flush=True)
    missed_count = sum(ratio > MAX_RATIO for ratio, *_ in results)
    print(f"\n{missed_count} of {len(results)} take over {MAX_RATIO} times as long. The worst:")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for ratio, seconds, case in sorted(results, reverse=True)[:REPORTED_ROW_COUNT]:
            large_seconds, megabytes = pool.submit(measure_case, 10 * options.rows, *case).result()
            print(
                f"- {', '.join(case)}: {ratio:.1f}, {format_duration(seconds)}; with 10 times the "
                f"rows, {format_duration(large_seconds)} and {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    main()
