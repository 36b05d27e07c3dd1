"""Benchmarks of single linkage, DBSCAN, HDBSCAN and Ward against specialized libraries."""

import os
from collections.abc import Iterator
from functools import partial

import fastcluster
import numpy as np
import quitefastmst
from data import make_rows
from harness import Job
from numpy.typing import NDArray
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import proxim as px


def make_single_linkage_job(kind: str, feature_count: int, threads: int) -> Job:
    X = make_rows(50_000, feature_count, kind=kind)
    quitefastmst.omp_set_num_threads(threads)
    return Job(
        f"single linkage, {kind}, 50,000 x {feature_count}",
        1.2 if feature_count == 2 else 2,
        lambda: px.cluster.linkage(X, how="single", workers=threads)[:, 2],
        {"quitefastmst": lambda: quitefastmst.mst_euclid(X)[0]},
    )


def make_labeling_job(
    name: str, target: float, proxim_call: partial, peers: dict[str, partial]
) -> Job:
    """Return a job after comparing its labels with those of `peers` by adjusted Rand index.

    Label numbers and tie-breaking differ between libraries, so the labels need not be equal.
    """
    for peer, call in peers.items():
        agreement = adjusted_rand_score(proxim_call(), call())
        assert agreement > 0.98, f"{name}: the adjusted Rand index with {peer} is {agreement:.3f}"
    return Job(name, target, proxim_call, dict(peers), unchecked_peers=tuple(peers))


def make_hdbscan_job(feature_count: int, min_cluster_size: int, threads: int) -> Job:
    import fast_hdbscan
    import numba

    numba.set_num_threads(threads)
    X = make_rows(50_000, feature_count, kind="clustered")
    # fast_hdbscan does not count the row itself.
    models = {
        "fast_hdbscan": fast_hdbscan.HDBSCAN(min_cluster_size=min_cluster_size, min_samples=9)
    }
    if feature_count == 2:  # with more features, this peer takes minutes
        models["scikit-learn"] = HDBSCAN(
            min_cluster_size, min_samples=10, copy=True, n_jobs=threads
        )
    return make_labeling_job(
        f"HDBSCAN, clustered, 50,000 x {feature_count}",
        4,
        partial(
            px.cluster.hdbscan,
            X,
            min_cluster_size=min_cluster_size,
            min_samples=10,
            workers=threads,
        ),
        {name: partial(model.fit_predict, X) for name, model in models.items()},
    )


def make_dbscan_job(kind: str, feature_count: int, neighbor_count: int, threads: int) -> Job:
    os.environ["PARLAY_NUM_THREADS"] = str(threads)
    from dbscan import DBSCAN

    def run_peer(X: NDArray, threshold: float) -> NDArray:
        return DBSCAN(X, eps=threshold, min_samples=5)[0]

    X = make_rows(100_000, feature_count, kind=kind)
    threshold = float(np.median(px.nearest(X[:500], X, k=neighbor_count).values[:, -1]))
    return make_labeling_job(
        f"DBSCAN, {kind}, 100,000 x {feature_count}, about {neighbor_count} neighbours",
        2,
        partial(px.cluster.dbscan, X, threshold=threshold, workers=threads),
        {"dbscan": partial(run_peer, X, threshold)},
    )


def make_ward_job(kind: str, threads: int) -> Job:
    X = make_rows(10_000, 8, kind=kind)
    return Job(
        f"Ward, {kind}, 10,000 x 8",
        2,
        partial(px.cluster.linkage, X, how="ward", workers=threads),
        {"fastcluster": partial(fastcluster.linkage_vector, X, "ward")},
    )


def make_clustering_jobs(threads: int) -> Iterator[Job]:
    for feature_count in (2, 5, 8, 16, 64):
        yield make_single_linkage_job("normal", feature_count, threads)
        yield make_single_linkage_job("clustered", feature_count, threads)
    for feature_count in (2, 4, 8):
        yield make_hdbscan_job(feature_count, 50, threads)
    for feature_count in (2, 3):
        yield make_dbscan_job("uniform", feature_count, 10, threads)
        yield make_dbscan_job("clustered", feature_count, 20, threads)
        yield make_dbscan_job("clustered", feature_count, 500, threads)
    yield make_ward_job("normal", threads)
    yield make_ward_job("clustered", threads)
