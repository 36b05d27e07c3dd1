"""Benchmarks of weighted sums, counts, and the analyses in `proxim.stats`."""

import warnings
from collections.abc import Iterator

import numpy as np
from data import make_rows
from harness import Job
from numpy.typing import NDArray
from scipy.spatial import cKDTree
from scipy.stats import gaussian_kde
from skbio import DistanceMatrix
from skbio.stats.distance import permanova
from skbio.stats.ordination import pcoa
from sklearn.metrics.pairwise import rbf_kernel

import proxim as px


def make_density_job(row_count: int, threads: int) -> Job:
    X = make_rows(row_count, 4, kind="normal")
    density = gaussian_kde(X.T)
    normalizer = row_count * np.sqrt(np.linalg.det(2 * np.pi * density.covariance))

    def sum_kernels() -> NDArray:
        whitened = X @ np.linalg.cholesky(density.inv_cov)
        kernel = px.to_similarity("sqeuclidean", "exponential", scale=2)
        return px.sum_pairwise(whitened, None, kernel, workers=threads)

    peers = {"gaussian_kde": lambda: normalizer * density(X.T)}
    return Job(f"Gaussian kernel sum, {row_count:,} x 4", 8, sum_kernels, peers)


def make_product_job(row_count: int, threads: int) -> Job:
    X, weights = make_rows(row_count, 128), make_rows(row_count, 32, kind="normal")
    kernel = px.to_similarity("sqeuclidean", "exponential", scale=128)
    return Job(
        f"Gaussian kernel times 32 weight columns, {row_count:,} x 128",
        2,
        lambda: px.sum_pairwise(X, None, kernel, sample_weight=weights, workers=threads),
        {"scikit-learn": lambda: rbf_kernel(X) @ weights},
    )


def make_count_job(row_count: int, threads: int) -> Job:
    X, radius = make_rows(row_count, 3), (330 / row_count * 3 / (4 * np.pi)) ** (1 / 3)

    def count_with_tree() -> NDArray:
        return cKDTree(X).query_ball_point(X, radius, return_length=True, workers=threads) - 1

    return Job(
        f"count_within, about 300 neighbours, {row_count:,} x 3",
        3,
        lambda: px.count_within(X, threshold=radius, workers=threads),
        {"cKDTree": count_with_tree},
    )


def make_community_distances(row_count: int) -> NDArray:
    """Return the Bray-Curtis matrix of counts of 100 species along two gradients."""
    rng = np.random.default_rng(0)
    sites, optima = rng.random((row_count, 2)) * [2, 1], rng.random((100, 2)) * [2, 1]
    counts = rng.poisson(1 + 20 * np.exp(-4 * px.pairwise(sites, optima, "sqeuclidean")))
    return px.pairwise(counts, None, "bray_curtis")


def make_permanova_job(row_count: int, group_count: int, threads: int) -> Job:
    D, labels = make_community_distances(row_count), np.arange(row_count) % group_count
    matrix = DistanceMatrix(D)

    def run_peer() -> list[float]:
        result = permanova(matrix, labels, seed=0, engine="numba")
        return [result["test statistic"], result["p-value"]]

    return Job(
        f"PERMANOVA, matrix of {row_count:,} rows, {group_count} groups, 999 permutations",
        2,
        lambda: px.stats.permanova(D, labels, "precomputed", workers=threads)[:2],
        {"scikit-bio": run_peer},
    )


def make_pcoa_job(row_count: int, threads: int) -> Job:
    D = make_community_distances(row_count)
    matrix = DistanceMatrix(D)

    def run_peer() -> NDArray:
        with warnings.catch_warnings(action="ignore"):
            return np.abs(pcoa(matrix, method="eigh", dimensions=2).samples.to_numpy())

    return Job(
        f"PCoA, matrix of {row_count:,} rows, 2 axes",
        20,
        lambda: np.abs(px.stats.pcoa(D, "precomputed", workers=threads).coordinates),
        {"scikit-bio, exact": run_peer},
    )


def make_sum_jobs(threads: int) -> Iterator[Job]:
    yield make_density_job(10_000, threads)
    yield make_product_job(10_000, threads)
    yield make_count_job(100_000, threads)
    yield make_permanova_job(3000, 2, threads)
    yield make_permanova_job(3000, 5, threads)
    yield make_pcoa_job(4000, threads)
