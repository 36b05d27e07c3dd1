"""Checks proxim at sizes too large for the tests. It needs about 11 GB of memory, on Linux.

python ci/scale.py
"""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

import proxim as px
from proxim import cluster
from proxim.numba import Rows

rng = np.random.default_rng(0)


def read_memory_megabytes(field: str) -> float:
    """Return `field` of /proc/self/status in megabytes."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def profile_call(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """Return the seconds of `call`, its growth of peak memory in megabytes, and its result."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    initial_megabytes, start = read_memory_megabytes("VmRSS"), time.perf_counter()
    result = call()
    return time.perf_counter() - start, read_memory_megabytes("VmHWM") - initial_megabytes, result


def check_two_billion_results() -> None:
    row_count = 70_000
    X = rng.random((row_count, 4), np.float32)
    seconds, _, condensed = profile_call(lambda: px.pairwise(X, condensed=True))
    assert len(condensed) == row_count * (row_count - 1) // 2 > 2**31
    for i in (0, 45_000, 45_500, 65_537, row_count - 1000, row_count - 2):
        start = i * (2 * row_count - i - 1) // 2
        expected = np.linalg.norm(X[i + 1 :].astype(float) - X[i], axis=1)
        np.testing.assert_allclose(
            condensed[start : start + row_count - i - 1], expected, rtol=1e-5
        )
    print(f"{len(condensed):,} condensed results in {seconds:.1f} s, with correct values")
    seconds, megabytes, neighbors = profile_call(lambda: px.nearest(condensed, None, "precomputed"))
    np.testing.assert_array_equal(neighbors.indices, px.nearest(X).indices)
    print(f"nearest in those results: {seconds:.1f} s, {megabytes:.0f} MB")


def check_streaming_reductions() -> None:
    X, Y = rng.random((2, 100_000, 32))
    calls = {
        "nearest, k=10": lambda: px.nearest(X, Y, k=10),
        "nearest, Manhattan": lambda: px.nearest(X, Y, "manhattan"),
        "point_to_set, average": lambda: px.point_to_set(X, Y, how="average"),
        "center, medoid": lambda: px.center(Y, how="medoid"),
        "center, median_center": lambda: px.center(Y, how="median_center"),
    }
    for name, call in calls.items():
        seconds, megabytes, _ = profile_call(call)
        print(
            f"100,000 x 100,000 x 32, {name}: {seconds:.1f} s, {megabytes:.0f} MB with the result"
        )
        assert megabytes < 200


def make_dense_rows(row_count: int) -> Any:
    return rng.random((row_count, 32))


def make_planar_points(row_count: int) -> Any:
    """Return points of constant density, so that a fixed radius has a constant neighbor count."""
    return rng.random((row_count, 2)) * row_count**0.5


def make_coordinates(row_count: int) -> Any:
    return rng.uniform(-80, 80, (row_count, 2))


def make_embeddings(row_count: int) -> Any:
    return rng.standard_normal((row_count, 128), np.float32)


def make_uint8_rows(row_count: int) -> Any:
    return rng.integers(0, 256, (row_count, 128), np.uint8)


def make_sparse_rows(row_count: int) -> Any:
    columns = rng.integers(0, 50_000, 20 * row_count)
    indptr = np.arange(0, len(columns) + 1, 20)
    return csr_array((rng.random(len(columns)), columns, indptr), (row_count, 50_000))


def make_fingerprints(row_count: int) -> Any:
    return px.Bits(np.bitwise_and.reduce(rng.integers(0, 256, (5, row_count, 256), np.uint8)))


def make_condensed_matrix(row_count: int) -> Any:
    return px.pairwise(rng.random((row_count, 4), np.float32), condensed=True)


def make_objects(row_count: int) -> Any:
    return rng.random(row_count).tolist()


def query_index(X: Any, measure: Any) -> Any:
    return px.Index(X, measure).nearest(X[:200], k=10)


def search_with_c_api(X: Any) -> Any:
    rows = Rows(X)
    return rows.nearest(10), rows.within(1.0)


class Job(NamedTuple):
    make_data: Callable[[int], Any]
    row_count: int  # the row count of the small input
    call: Callable[[Any], Any]
    time_exponent: int  # time is expected to be O(row_count ** time_exponent)
    max_megabytes: int = 100  # the memory limit at 10 * row_count, including the result


ABSOLUTE_DIFFERENCE = px.Custom(lambda a, b: abs(a - b), symmetric=True, objects=True)
JOBS = {
    "pairwise": Job(make_dense_rows, 2000, lambda X: px.pairwise(X, X[::-1]), 2, 3300),
    "nearest": Job(make_dense_rows, 2000, lambda X: px.nearest(X, k=10), 2),
    "within": Job(make_dense_rows, 2000, lambda X: px.within(X, threshold=1.3), 2),
    "between_sets": Job(
        make_dense_rows,
        2000,
        lambda X: px.between_sets(X, np.arange(len(X)) % 10, how="average"),
        2,
    ),
    "connected": Job(make_dense_rows, 2000, lambda X: cluster.connected(X, threshold=3), 2),
    "single linkage": Job(make_dense_rows, 2000, lambda X: cluster.linkage(X, how="single"), 2),
    "average linkage": Job(
        make_dense_rows, 2000, lambda X: cluster.linkage(X, how="average"), 2, 3300
    ),
    "kmedoids": Job(make_dense_rows, 2000, lambda X: cluster.kmedoids(X, n_clusters=10), 2, 3300),
    "plane, nearest": Job(make_planar_points, 100_000, lambda X: px.nearest(X, k=10), 1, 400),
    "plane, dbscan": Job(
        make_planar_points, 100_000, lambda X: cluster.dbscan(X, threshold=1.2), 1, 300
    ),
    "plane, hdbscan": Job(make_planar_points, 50_000, cluster.hdbscan, 1, 400),
    "plane, C API": Job(make_planar_points, 100_000, search_with_c_api, 1, 600),
    "coordinates": Job(
        make_coordinates, 100_000, lambda X: px.nearest(X, None, px.GreatCircle()), 1, 300
    ),
    "embeddings": Job(make_embeddings, 50_000, lambda X: query_index(X, "cosine"), 1, 800),
    "inner products": Job(
        make_embeddings, 50_000, lambda X: query_index(X, "inner_product"), 1, 800
    ),
    "bytes": Job(make_uint8_rows, 50_000, lambda X: query_index(X, "euclidean"), 1, 800),
    "sparse": Job(make_sparse_rows, 10_000, lambda X: px.nearest(X, None, "cosine", k=10), 2, 300),
    "fingerprints": Job(make_fingerprints, 50_000, lambda X: query_index(X, "jaccard"), 1, 600),
    "precomputed": Job(
        make_condensed_matrix, 2000, lambda D: px.nearest(D, None, "precomputed", k=10), 2
    ),
    "objects": Job(make_objects, 300, lambda X: px.nearest(X, None, ABSOLUTE_DIFFERENCE), 2),
}


def check_scaling() -> None:
    """Assert each job's memory limit at ten times its rows, and print its time.

    Time depends on the caches and on the load, so it is not asserted.
    """
    over_memory_limit = []
    for name, job in JOBS.items():
        small, large = (
            partial(job.call, job.make_data(row_count))
            for row_count in (job.row_count, 10 * job.row_count)
        )
        small_seconds = min(profile_call(small)[0] for _ in range(3))
        large_seconds, megabytes = profile_call(large)[:2]
        print(
            f"{name}, {10 * job.row_count:,} rows: {large_seconds:.2f} s, {megabytes:.0f} MB; "
            f"{large_seconds / small_seconds:.0f} times the small input's time, "
            f"expected {10**job.time_exponent}"
        )
        if megabytes > job.max_megabytes:
            over_memory_limit.append(name)
    assert not over_memory_limit, over_memory_limit


if __name__ == "__main__":
    check_streaming_reductions()
    check_scaling()
    check_two_billion_results()
