"""Benchmarks of k-medoids. The peer's time includes its matrix, from the fastest library."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import kmedoids
from data import load_shifted_digits, make_mixed_frame, make_rows
from harness import Job
from numpy.typing import NDArray
from sklearn.metrics import pairwise_distances

import proxim as px

ROW_COUNT = 5000
MAX_LOSS_RATIO = 1.005


def compute_fasterpam_loss(compute_matrix: Callable[[], NDArray], k: int, threads: int) -> float:
    return kmedoids.fasterpam(compute_matrix(), k, random_state=0, n_cpu=threads).loss


def make_job(data_name: str, X: Any, measure: str, k: int, threads: int) -> Job:
    matrices = {"proxim": partial(px.pairwise, X, measure=measure, workers=threads)}
    if measure in ("euclidean", "cosine"):
        matrices["scikit-learn"] = partial(pairwise_distances, X, metric=measure)
    peers = {
        f"kmedoids, matrix by {name}": partial(compute_fasterpam_loss, compute_matrix, k, threads)
        for name, compute_matrix in matrices.items()
    }
    proxim_call = partial(px.cluster.kmedoids, X, measure, n_clusters=k, workers=threads)
    name = f"{k} medoids, {measure.title()}, {data_name}, {ROW_COUNT:,} x {X.shape[1]}"
    # The optima are local, so the losses need not agree, but proxim's must not be worse.
    ratio = proxim_call().loss / compute_fasterpam_loss(matrices["proxim"], k, 1)
    assert ratio <= MAX_LOSS_RATIO, f"{name}: the loss is {ratio:.4f} times the peer's"
    return Job(name, 2, proxim_call, peers, unchecked_peers=tuple(peers))


def make_kmedoids_jobs(threads: int) -> Iterator[Job]:
    yield make_job("uniform", make_rows(ROW_COUNT, 2), "euclidean", 5, threads)
    yield make_job(
        "clustered", make_rows(ROW_COUNT, 10, kind="clustered"), "manhattan", 50, threads
    )
    yield make_job("normal", make_rows(ROW_COUNT, 32, "f4", "normal"), "euclidean", 300, threads)
    yield make_job("digits", load_shifted_digits()[:ROW_COUNT], "euclidean", 10, threads)
    yield make_job("mixed", make_mixed_frame(ROW_COUNT), "gower", 8, threads)
    yield make_job("clustered", make_rows(ROW_COUNT, 768, "f4", "clustered"), "cosine", 20, threads)
