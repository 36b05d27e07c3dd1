"""Benchmarks of low-dimensional jobs on three shapes each, with sets of unequal size."""

from collections.abc import Iterator

import numpy as np
from data import make_row_sets, make_rows
from harness import Job

import proxim as px


def make_hausdorff_job(a_row_count: int, b_row_count: int) -> Job:
    from scipy.spatial.distance import directed_hausdorff

    A, B = make_row_sets(a_row_count, b_row_count, 3, kind="normal")
    return Job(
        f"Hausdorff, normal, {a_row_count:,} and {b_row_count:,} x 3",
        2,
        lambda: px.set_to_set(A, B, how="hausdorff"),
        {"SciPy": lambda: max(directed_hausdorff(A, B)[0], directed_hausdorff(B, A)[0])},
    )


def make_single_linkage_job(kind: str, row_count: int, feature_count: int) -> Job:
    from quitefastmst import mst_euclid

    X = make_rows(row_count, feature_count, kind=kind)
    return Job(
        f"single linkage, {kind}, {row_count:,} x {feature_count}",
        1.5 if feature_count == 2 else 2,
        lambda: px.cluster.linkage(X, how="single")[:, 2],
        {"quitefastmst": lambda: mst_euclid(X)[0]},
    )


def make_nearest_job(
    kind: str, query_count: int, row_count: int, feature_count: int, k: int
) -> Job:
    from pykdtree.kdtree import KDTree
    from quitefastmst import knn_euclid

    X, Y = make_row_sets(query_count, row_count, feature_count, kind=kind)
    return Job(
        f"{k} nearest, {kind}, {query_count:,} queries in {row_count:,} x {feature_count}",
        2,
        lambda: px.nearest(X, Y, k=k).values,
        {
            "quitefastmst": lambda: knn_euclid(Y, k, X)[0],
            "pykdtree": lambda: KDTree(Y).query(X, k)[0].reshape(-1, k),
        },
    )


def make_periodic_job(row_count: int, neighbor_count: int) -> Job:
    from vesin import NeighborList

    X, measure = make_rows(row_count, 3), px.Euclidean(periods=[1, 1, 1])
    radius = (neighbor_count / row_count / (4 / 3 * np.pi)) ** (1 / 3)

    def count_with_vesin() -> int:
        search = NeighborList(cutoff=radius, full_list=False)
        return 2 * len(search.compute(X, np.eye(3), True, "ijd", copy=False)[0])

    return Job(
        f"within a periodic box, about {neighbor_count} neighbours, uniform, {row_count:,} x 3",
        2,
        lambda: px.within(X, None, measure, threshold=radius).indptr[-1],
        {"vesin, half list": count_with_vesin},
    )


CASES = (
    (make_hausdorff_job, 30_000, 170_000),
    (make_hausdorff_job, 60_000, 9_000),
    (make_hausdorff_job, 14_000, 110_000),
    (make_single_linkage_job, "uniform", 130_000, 2),
    (make_single_linkage_job, "normal", 35_000, 2),
    (make_single_linkage_job, "clustered", 70_000, 2),
    (make_single_linkage_job, "uniform", 30_000, 6),
    (make_single_linkage_job, "clustered", 20_000, 6),
    (make_single_linkage_job, "normal", 16_000, 6),
    (make_nearest_job, "uniform", 40_000, 150_000, 2, 1),
    (make_nearest_job, "normal", 170_000, 30_000, 2, 1),
    (make_nearest_job, "clustered", 65_000, 85_000, 2, 1),
    (make_nearest_job, "normal", 35_000, 120_000, 3, 7),
    (make_nearest_job, "uniform", 90_000, 25_000, 3, 7),
    (make_nearest_job, "clustered", 45_000, 70_000, 3, 7),
    (make_periodic_job, 120_000, 8),
    (make_periodic_job, 45_000, 50),
    (make_periodic_job, 70_000, 20),
)


def make_unequal_shape_jobs(threads: int) -> Iterator[Job]:
    """Yield the jobs if `threads` is 1, because SciPy and vesin are single-threaded."""
    for make_job, *arguments in CASES if threads == 1 else ():
        yield make_job(*arguments)
