"""Benchmarks of k-means, for 20 iterations from the same start, and of centroids by label.

For the rows of real embeddings, set PROXIM_EMBEDDINGS to the output of embeddings.py.
"""

import os
from collections.abc import Iterator

import faiss
import numpy as np
from data import load_shifted_digits, load_table, make_rows
from harness import Job
from kmodes.kprototypes import KPrototypes
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from superkmeans import SuperKMeans

import proxim as px

ITERATION_COUNT = 20
MIN_SUPERKMEANS_FEATURE_COUNT = 32


def make_kmeans_job(data_name: str, X: NDArray, k: int, threads: int) -> Job:
    """Compare the losses. SuperKMeans is approximate and takes no start, so it is only timed."""
    X = np.ascontiguousarray(X, np.float32)
    init = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
    options = {"n_clusters": k, "init": init, "max_iter": ITERATION_COUNT, "tol": 0}

    def run_faiss() -> float:
        model = faiss.Kmeans(X.shape[1], k, niter=ITERATION_COUNT, max_points_per_centroid=len(X))
        model.train(X, init_centroids=init)
        return model.index.search(X, 1)[0].sum(dtype=float)

    def run_superkmeans() -> NDArray:
        return SuperKMeans(
            k, X.shape[1], hierarchical=False, iters=ITERATION_COUNT, sampling_fraction=1.0,
            max_points_per_cluster=len(X), early_termination=False, n_threads=threads,
        ).train(X)  # fmt: skip

    peers = {"scikit-learn": lambda: KMeans(**options).fit(X).inertia_, "faiss": run_faiss}
    if X.shape[1] >= MIN_SUPERKMEANS_FEATURE_COUNT:
        peers["SuperKMeans"] = run_superkmeans
    return Job(
        f"k-means, {k} centers, {data_name}, {len(X):,} x {X.shape[1]}",
        2,
        lambda: px.cluster.kmeans(X, **options, workers=threads).loss,
        peers,
        unchecked_peers=("faiss", "SuperKMeans"),  # faiss splits a cluster to fill an empty one
    )


def make_prototypes_job(threads: int) -> Job:
    """kmodes minimizes another loss, from its own start, so it is only timed."""
    table = load_table("diamonds", 3000)
    numbers = table.select_dtypes("number")
    scaled = table.assign(**(numbers - numbers.min()) / (numbers.max() - numbers.min()))
    categorical = [index for index, name in enumerate(table) if name not in numbers]
    model = KPrototypes(8, max_iter=10, n_init=1, random_state=0)
    return Job(
        "k-prototypes, 8 centers, 10 iterations, diamonds, 3,000 x 10",
        100,
        lambda: px.cluster.kmeans(table, "gower", n_clusters=8, max_iter=10, workers=threads),
        {"kmodes": lambda: model.fit(scaled, categorical=categorical)},
        unchecked_peers=("kmodes",),
    )


def make_centroids_job(dtype: str, threads: int) -> Job:
    X = make_rows(60_000, 384, dtype)
    labels = np.random.default_rng(0).integers(100, size=len(X))

    def multiply_one_hot() -> NDArray:
        one_hot = csr_array((np.ones(len(X), dtype), (labels, np.arange(len(X)))))
        return one_hot @ X / np.bincount(labels)[:, None]

    return Job(
        f"centroids of 100 sets, {X.dtype}, 60,000 x 384",
        0.7,
        lambda: px.center(X, how="centroid", labels=labels, workers=threads).point,
        {"SciPy's one-hot product": multiply_one_hot},
    )


def make_center_jobs(threads: int) -> Iterator[Job]:
    for row_count, feature_count, k in [(200_000, 8, 50), (100_000, 50, 200), (50_000, 384, 500)]:
        for kind in ("clustered", "normal") if feature_count < 100 else ("clustered",):
            yield make_kmeans_job(kind, make_rows(row_count, feature_count, "f4", kind), k, threads)
    for name in ("diamonds", "flights"):
        table = load_table(name, 100_000).select_dtypes("number")
        yield make_kmeans_job(name, px.standardize(table.to_numpy(float)).values, 50, threads)
    yield make_kmeans_job("digits", load_shifted_digits(), 200, threads)
    if path := os.environ.get("PROXIM_EMBEDDINGS"):
        embeddings = np.load(path)[:50_000]
        yield make_kmeans_job("sentences", embeddings, len(embeddings) // 100, threads)
    yield make_prototypes_job(threads)
    for dtype in ("f4", "f8"):
        yield make_centroids_job(dtype, threads)
