"""Benchmarks of the tile kernels on sets of unequal size, with uneven feature counts."""

from collections.abc import Iterator
from functools import partial

import faiss
import numpy as np
from data import insert_missing_values, make_row_sets
from harness import Job
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import euclidean_distances, nan_euclidean_distances

import proxim as px

# The row counts of X and Y, and a factor on each job's feature count.
SHAPES = ((700, 2900, 1.0), (2300, 650, 0.9), (1150, 1730, 1.14))


def make_shape_jobs(row_count: int, column_count: int, scale: float, threads: int) -> Iterator[Job]:
    pairwise = partial(px.pairwise, workers=threads)

    def make_sets(feature_count: int, dtype: str = "f8", divisor: int = 1) -> tuple:
        X, Y = make_row_sets(
            row_count // divisor, column_count, round(scale * feature_count), dtype
        )
        return X, Y, f"{len(X):,} x {len(Y):,} x {X.shape[1]}"

    X, Y, shape = make_sets(50)
    for name in ("cityblock", "chebyshev"):
        peers = {"SciPy": partial(cdist, X, Y, name)}
        label = "Manhattan" if name == "cityblock" else "Chebyshev"
        yield Job(f"{label}, {shape}", 5, partial(pairwise, X, Y, label.lower()), peers)

    X, Y, shape = make_sets(40, divisor=12)
    for p, target in ((5, 50), (2.7, 5)):
        peers = {"SciPy": partial(cdist, X, Y, "minkowski", p=p)}
        call = partial(pairwise, X, Y, px.Minkowski(p))
        yield Job(f"Minkowski, p = {p}, {shape}", target, call, peers)

    X, Y, shape = make_sets(100)
    peers = {"scikit-learn": partial(euclidean_distances, X, Y)}
    yield Job(f"Euclidean, {shape}", 2, partial(pairwise, X, Y), peers)

    X, Y, shape = make_sets(785, "f4")
    for name, target in (("euclidean", 0.9), ("cosine", 0.95)):
        peers = {"bare product": partial(np.matmul, X, Y.T)}
        call = partial(pairwise, X, Y, name)
        yield Job(f"{name.title()}, float32, {shape}", target, call, peers, tuple(peers))

    *sets, shape = make_sets(40)
    X, Y = map(insert_missing_values, sets)
    peers = {"scikit-learn": partial(nan_euclidean_distances, X, Y)}
    call = partial(pairwise, X, Y, px.Euclidean(missing="skip"))
    yield Job(f"Euclidean, a tenth missing, {shape}", 10, call, peers)

    X, Y = make_row_sets(1, 700_000, 5 * column_count // 500)
    peers = {"SciPy": partial(cdist, X, Y)}
    yield Job(f"Euclidean, 1 x 700,000 x {X.shape[1]}", 1.5, partial(pairwise, X, Y), peers)

    *sets, shape = make_sets(200)
    X, Y = (np.uint8(256 * values) for values in sets)
    peers = {"bare float32 product": partial(np.matmul, X.astype("f4"), Y.astype("f4").T)}
    yield Job(f"Euclidean, uint8, {shape}", 1.5, partial(pairwise, X, Y), peers, tuple(peers))

    X, Y = (np.uint8(256 * values) for values in make_row_sets(row_count, 7 * column_count, 64))
    yield Job(
        f"10 nearest, Hamming, {len(X):,} x {len(Y):,} x 512 bits",
        2,
        lambda: px.nearest(px.Bits(X), px.Bits(Y), "hamming_count", k=10, workers=threads).values,
        {"faiss": lambda: faiss.knn_hamming(X, Y, 10)[0]},
    )


def make_matrix_shape_jobs(threads: int) -> Iterator[Job]:
    for shape in SHAPES:
        yield from make_shape_jobs(*shape, threads)
