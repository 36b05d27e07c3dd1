"""Benchmarks of embedding search, in batches and by single query, and of 8-bit integer rows."""

import itertools
import os
from collections.abc import Iterator
from functools import partial

import faiss
import numkong
import numpy as np
from data import make_row_sets, make_rows
from harness import Call, Job
from numpy.typing import NDArray

import proxim as px

ROW_COUNT, QUERY_COUNT = 2000, 30


def load_sentence_embeddings() -> Iterator[tuple[str, NDArray, NDArray]]:
    """Yield (label, queries, reference rows) from the file in PROXIM_EMBEDDINGS, if it is set."""
    if path := os.environ.get("PROXIM_EMBEDDINGS"):
        vectors = np.load(path)
        yield (
            f"{len(vectors) - ROW_COUNT:,} x {vectors.shape[1]}, sentences",
            vectors[:ROW_COUNT],
            vectors[ROW_COUNT:],
        )


def make_anisotropic_rows(row_count: int, deviations: NDArray) -> NDArray:
    """Return normal rows with the standard `deviations` along randomly rotated axes."""
    feature_count = len(deviations)
    rotation = np.linalg.qr(make_rows(feature_count, feature_count, kind="normal"))[0]
    return make_rows(row_count, feature_count, "f4", "normal") @ (
        deviations[:, None] * rotation
    ).astype("f4")


def find_neighbors_with_faiss(X: NDArray, Y: NDArray, metric: str) -> NDArray:
    if metric == "euclidean":
        return np.sqrt(faiss.knn(X, Y, 10)[0])
    X, Y = X.copy(), Y.copy()
    faiss.normalize_L2(X)
    faiss.normalize_L2(Y)
    return 1 - faiss.knn(X, Y, 10, faiss.METRIC_INNER_PRODUCT)[0]


def make_nearest_job(label: str, X: NDArray, Y: NDArray, name: str, threads: int) -> Job:
    return Job(
        f"10 nearest, float32 {name}, {label}",
        2,
        lambda: px.nearest(X, Y, name, k=10, workers=threads).values,
        {
            "faiss": partial(find_neighbors_with_faiss, X, Y, name),
            "bare product": partial(np.matmul, X, Y.T),
        },
        ("bare product",),
    )


def make_inner_product_job(label: str, X: NDArray, Y: NDArray, threads: int) -> Job:
    return Job(
        f"10 largest inner products, float32, {len(X):,} in {label}",
        2,
        lambda: px.nearest(X, Y, "inner_product", k=10, workers=threads).values,
        {
            "faiss": lambda: faiss.knn(X, Y, 10, faiss.METRIC_INNER_PRODUCT)[0],
            "bare product": partial(np.matmul, X, Y.T),
        },
        ("bare product",),
    )


def make_batch_jobs(threads: int) -> Iterator[Job]:
    for feature_count in (128, 768):
        X, Y = make_row_sets(ROW_COUNT, 50_000, feature_count, "f4", "normal")
        yield make_inner_product_job(f"50,000 x {feature_count}, normal", X, Y, threads)
    for label, X, Y in load_sentence_embeddings():
        yield make_inner_product_job(label, X, Y, threads)


def make_int8_jobs(threads: int) -> Iterator[Job]:
    for dtype, feature_count in (("uint8", 128), ("int8", 384), ("uint8", 768)):
        X, Y = (
            np.uint8(256 * values).view(dtype)
            for values in make_row_sets(ROW_COUNT, ROW_COUNT, feature_count)
        )
        peers = {
            "NumKong": partial(numkong.cdist, X, Y, "euclidean", threads=threads),
            "NumKong, packed": lambda X=X, Y=Y: numkong.euclideans_packed(X, numkong.dots_pack(Y)),
            "bare float32 product": partial(np.matmul, X.astype("f4"), Y.astype("f4").T),
        }
        proxim_call = partial(px.pairwise, X, Y, workers=threads)
        yield Job(
            f"Euclidean, {dtype}, {feature_count} features",
            2,
            proxim_call,
            peers,
            ("bare float32 product",),
        )


def make_single_query_job(label: str, X: NDArray, Y: NDArray, threads: int) -> Job:
    feature_count, queries = Y.shape[1], X[:QUERY_COUNT, None]
    index = px.Index(Y, "sq_euclidean")
    panorama = faiss.index_factory(feature_count, f"PCA{feature_count},FlatL2Panorama8_1024")
    panorama.train(Y[:20_000])
    panorama.add(Y)
    return Job(
        f"10 nearest, {QUERY_COUNT} single queries in an Index of {label}",
        2,
        lambda: [index.nearest(x, 10, workers=threads).values for x in queries],
        {"faiss Panorama": lambda: [panorama.search(x, 10)[0] for x in queries]},
    )


def make_single_query_jobs(threads: int) -> Iterator[Job]:
    axis = np.arange(1, 385)
    for label, deviations in (
        ("deviations 1/k", 1 / axis),
        ("variances 1/k", axis**-0.5),
        ("deviations exp(-k/60)", np.exp(-axis / 60)),
    ):
        X, Y = np.split(make_anisotropic_rows(200_000 + QUERY_COUNT, deviations), [QUERY_COUNT])
        yield make_single_query_job(f"200,000 x 384, {label}", X, Y, threads)
    for label, X, Y in load_sentence_embeddings():
        yield make_single_query_job(label, X, Y, threads)


def make_neighbor_graph_job(X: NDArray, threads: int) -> Job:
    """Return an exact search of `X` against itself. The peer is approximate, and so unchecked."""
    from pynndescent import NNDescent  # The import compiles functions, which is slow.

    def build_graph(rows: NDArray) -> NDArray:
        return NNDescent(
            rows, metric="cosine", n_neighbors=16, n_jobs=threads, random_state=0
        ).neighbor_graph[1]

    build_graph(X[:1500])  # The first call compiles the rest.
    return Job(
        f"15 nearest, float32 cosine, among {len(X):,} x {X.shape[1]}, sentences",
        1,
        partial(px.nearest, X, None, "cosine", k=15, workers=threads),
        {"PyNNDescent": partial(build_graph, X)},
        ("PyNNDescent",),
    )


def make_unequal_shape_jobs(threads: int) -> Iterator[Job]:
    """Yield batches and single queries at three shapes each, and a search without a reference."""
    for name, query_count, row_count, feature_count in (
        ("euclidean", 1920, 30_000, 48),
        ("cosine", 1300, 43_000, 200),
        ("euclidean", 1920, 30_000, 700),
    ):
        X, Y = make_row_sets(query_count, row_count, feature_count, "f4", "normal")
        label = f"{query_count:,} in {row_count:,} x {feature_count}, normal"
        yield make_nearest_job(label, X, Y, name, threads)
    for query_count, row_count, feature_count in (
        (1100, 70_000, 72),
        (1920, 30_000, 128),
        (1500, 37_000, 400),
    ):
        X, Y = make_row_sets(query_count, row_count, feature_count, "f4", "normal")
        yield make_inner_product_job(f"{row_count:,} x {feature_count}, normal", X, Y, threads)
    for label, row_count, deviations in (
        ("variances 1/k", 60_000, np.arange(1, 385) ** -0.5),
        ("deviations exp(-k/60)", 60_000, np.exp(-np.arange(1, 385) / 60)),
        ("deviations k^-0.7", 90_000, np.arange(1, 257) ** -0.7),
    ):
        X, Y = np.split(make_anisotropic_rows(row_count + QUERY_COUNT, deviations), [QUERY_COUNT])
        yield make_single_query_job(f"{row_count:,} x {len(deviations)}, {label}", X, Y, threads)
    for _, X, Y in load_sentence_embeddings():
        yield make_neighbor_graph_job(np.vstack([X, Y]), threads)


def make_avx2_jobs(threads: int) -> Iterator[Job]:
    """Yield jobs only if the SIMD target is AVX2. report.py shows how to restrict BLAS to it."""
    simd_target = {"avx2": "AVX2", "avx2_vnni": "AVX-VNNI"}.get(px.get_config()["simd"])
    for name, target in (("cosine", 0.95), ("euclidean", 0.85)) if simd_target == "AVX2" else ():
        X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, 768, "f4")
        yield make_matmul_job(
            f"{simd_target}: {name.title()}, float32, 768 features",
            target,
            partial(px.pairwise, X, Y, name, workers=threads),
            X,
            Y,
        )
    normal = (
        (f"50,000 x {n}, normal", *make_row_sets(ROW_COUNT, 50_000, n, "f4", "normal"))
        for n in (128, 768)
    )
    for label, X, Y in itertools.chain(normal, load_sentence_embeddings()) if simd_target else ():
        yield make_matmul_job(
            f"{simd_target}: 10 nearest, float32 cosine, 2,000 in {label}",
            1.7 if simd_target == "AVX2" else 2.5,
            partial(px.nearest, X, Y, "cosine", k=10, workers=threads),
            X,
            Y,
        )


def make_matmul_job(name: str, target: float, proxim_call: Call, X: NDArray, Y: NDArray) -> Job:
    return Job(
        name, target, proxim_call, {"bare product": partial(np.matmul, X, Y.T)}, ("bare product",)
    )
