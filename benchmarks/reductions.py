"""Benchmarks of neighbor search, set distances, check_axioms and clustering."""

from collections.abc import Iterator
from functools import partial

import faiss
import fastcluster
import numpy as np
from data import load_shifted_digits, make_row_sets, make_rows
from embedding_search import load_sentence_embeddings, make_nearest_job
from harness import Job
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.spatial.distance import directed_hausdorff, pdist
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise_distances_chunked, silhouette_samples
from sklearn.neighbors import NearestNeighbors

import proxim as px
from proxim._engine.planner import PlanOverride
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

ROW_COUNT = 2000


def find_neighbors_with_sklearn(X: NDArray, Y: NDArray, metric: str) -> NDArray:
    return (
        NearestNeighbors(n_neighbors=10, algorithm="brute", metric=metric).fit(Y).kneighbors(X)[0]
    )


def find_ten_neighbors(X, Y, measure: str, threads: int) -> NDArray:
    return px.nearest(X, Y, measure, k=10, workers=threads).values


def make_brute_force_jobs(threads: int) -> Iterator[Job]:
    for name, feature_count, target in (("manhattan", 64, 8), ("euclidean", 16, 3)):
        X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, feature_count)
        proxim_call, peers = (
            partial(find_ten_neighbors, X, Y, name, threads),
            {"scikit-learn": partial(find_neighbors_with_sklearn, X, Y, name)},
        )
        yield Job(
            f"10 nearest, {name.title()}, {feature_count} features", target, proxim_call, peers
        )
    for bit_count in (256, 2048):
        A, B = (
            np.uint8(256 * values) for values in make_row_sets(ROW_COUNT, ROW_COUNT, bit_count // 8)
        )
        proxim_call = partial(find_ten_neighbors, px.Bits(A), px.Bits(B), "hamming_count", threads)
        peers = {"faiss": lambda A=A, B=B: faiss.knn_hamming(A, B, 10)[0]}
        yield Job(f"10 nearest, Hamming, {bit_count:,} packed bits", 2, proxim_call, peers)

    Q, C = make_row_sets(10_000, 10_000, 32, kind="clustered")
    labels = np.arange(len(C)) % 10
    mean_weights = np.eye(10)[labels] / np.bincount(labels)
    yield Job(
        "average to each of 10 sets, 10,000 x 32",
        8,
        partial(px.point_to_set, Q, C, how="average", labels=labels, workers=threads),
        {
            "scikit-learn": lambda: np.vstack(
                list(pairwise_distances_chunked(Q, C, reduce_func=lambda D, _: D @ mean_weights))
            )
        },
    )


def make_analysis_jobs(threads: int) -> Iterator[Job]:
    X = make_rows(10_000, 32, kind="clustered")
    labels = np.arange(len(X)) % 10
    proxim_call = partial(px.cluster.silhouette, X, labels, workers=threads)
    yield Job(
        "silhouette, 10,000 x 32",
        8,
        proxim_call,
        {"scikit-learn": partial(silhouette_samples, X, labels)},
    )
    for how in ("average", "single"):
        peers = {
            "fastcluster": lambda: fastcluster.linkage(pdist(X), "average", preserve_input=False)
        }
        if how == "single":
            peers = {"fastcluster": partial(fastcluster.linkage_vector, X, how)}
        proxim_call = partial(px.cluster.linkage, X, how=how, workers=threads)
        yield Job(f"{how} linkage, 10,000 x 32", 2, proxim_call, peers)

    points = make_rows(1000, 8)

    def check_triangles_with_numpy() -> bool:
        D = px.pairwise(points)
        return all((row <= (row[:, None] + D).min(axis=0) * (1 + 1e-12)).all() for row in D)

    yield Job(
        "all triples of 1,000 rows",
        50,
        lambda: px.check_axioms("euclidean", points, workers=threads).is_metric,
        {"NumPy loop": check_triangles_with_numpy},
    )


def make_quantized_search_jobs(threads: int) -> Iterator[Job]:
    def make_search_job(label: str, X: NDArray, Y: NDArray, name: str) -> Job:
        job = make_nearest_job(label, X, Y, name, threads)
        if name == "euclidean":  # this peer's cosine search is several times slower than the others
            job.peers["scikit-learn"] = partial(find_neighbors_with_sklearn, X, Y, name)
        return job

    for name in ("euclidean", "cosine"):
        for feature_count, kind in (
            (32, "normal"),
            (128, "normal"),
            (128, "clustered"),
            (768, "normal"),
        ):
            yield make_search_job(
                f"2,000 in 50,000 x {feature_count}, {kind}",
                *make_row_sets(ROW_COUNT, 50_000, feature_count, "f4", kind),
                name,
            )
    digits = load_digits().data.astype(np.float32)
    yield make_search_job("digits, 797 in 1,000 x 64", digits[1000:], digits[:1000], "euclidean")
    shifted = load_shifted_digits()
    yield make_search_job(
        "shifted digits, 2,000 in 42,925 x 64",
        shifted[:ROW_COUNT],
        shifted[ROW_COUNT:],
        "euclidean",
    )
    for label, X, Y in load_sentence_embeddings():
        yield make_search_job(f"2,000 in {label}", X, Y, "cosine")


def make_spatial_jobs(threads: int) -> Iterator[Job]:
    for kind in ("uniform", "clustered"):
        X, Y = make_row_sets(100_000, 100_000, 3, kind=kind)
        yield Job(
            f"10 nearest, 3 features, 100,000 in 100,000, {kind}",
            2,
            partial(find_ten_neighbors, X, Y, "euclidean", threads),
            {
                "cKDTree": lambda X=X, Y=Y: cKDTree(Y, balanced_tree=False).query(
                    X, 10, workers=threads
                )[0]
            },
        )
        directions = ((X, Y), (Y, X))
        yield Job(
            f"Hausdorff, 3 features, 100,000 rows each, {kind}",
            2,
            partial(px.set_to_set, X, Y, how="hausdorff", workers=threads),
            {
                "SciPy": lambda directions=directions: max(
                    directed_hausdorff(*sets)[0] for sets in directions
                ),
                "cKDTree": lambda directions=directions: max(
                    cKDTree(B, balanced_tree=False).query(A, workers=threads)[0].max()
                    for A, B in directions
                ),
            },
        )


def make_unprunable_jobs(threads: int) -> Iterator[Job]:
    """Yield searches that no index accelerates, with proxim's brute force as the peer."""

    def find_neighbors_by_brute_force(
        X: NDArray, Y: NDArray, measure: str, threads: int
    ) -> NDArray:
        scheduler = Scheduler(threads, plan_override=PlanOverride(indexes=()))
        return find_nearest_neighbors(
            Problem.from_query_and_reference(measure, X, Y), scheduler, 10
        ).values

    def split_into_tight_clusters(X: NDArray) -> NDArray:
        return X + np.float32(1000) * (X[:, :1] > 0)

    for label, query_count, feature_count, transform in (
        ("two tight clusters", ROW_COUNT, 64, split_into_tight_clusters),
        ("two tight clusters", 300, 256, split_into_tight_clusters),
        ("too many features for boxes", 30_000, 12, lambda X: X),
    ):
        X, Y = map(transform, make_row_sets(query_count, 30_000, feature_count, "f4", "normal"))
        arguments = (X, Y, "euclidean", threads)
        proxim_call, peers = (
            partial(find_ten_neighbors, *arguments),
            {"unpruned": partial(find_neighbors_by_brute_force, *arguments)},
        )
        yield Job(
            f"10 nearest, {label}, {query_count:,} in 30,000 x {feature_count}",
            0.87,
            proxim_call,
            peers,
        )
