"""Benchmarks of full distance matrices and single pairs."""

from collections.abc import Iterator
from functools import partial

import faiss
import gower_exp
import numkong
import numpy as np
from data import (
    insert_missing_values,
    load_fingerprints,
    make_mixed_frame,
    make_row_sets,
    make_rows,
)
from harness import Job
from rdkit import DataStructs
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import nan_euclidean_distances

import proxim as px

ROW_COUNT = 2000


def make_real_valued_jobs(threads: int) -> Iterator[Job]:
    pairwise = partial(px.pairwise, workers=threads)

    def make_scipy_job(
        name: str, target: float, feature_count: int, measure, *args, **options
    ) -> Job:
        X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, feature_count)
        peers = {"SciPy": partial(cdist, X, Y, *args, **options)}
        return Job(
            f"{name}, {feature_count} features", target, partial(pairwise, X, Y, measure), peers
        )

    for feature_count in (16, 128, 768):
        weights = make_rows(1, feature_count)[0]
        yield make_scipy_job("Manhattan", 5, feature_count, "manhattan", "cityblock")
        yield make_scipy_job("Chebyshev", 5, feature_count, "chebyshev", "chebyshev")
        yield make_scipy_job(
            "weighted Manhattan",
            5,
            feature_count,
            px.Manhattan(weights=weights),
            "cityblock",
            w=weights,
        )
        yield make_scipy_job(
            "weighted Euclidean",
            5,
            feature_count,
            px.Euclidean(weights=weights),
            "euclidean",
            w=weights,
        )
    X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, 128, "f4")
    peers = {"faiss": partial(faiss.pairwise_distances, X, Y, faiss.METRIC_L1)}
    yield Job("Manhattan, float32, 128 features", 2, partial(pairwise, X, Y, "manhattan"), peers)

    for name, compute_packed in (
        ("euclidean", numkong.euclideans_packed),
        ("cosine", numkong.angulars_packed),
    ):
        for feature_count, target in ((8, 3), (32, 3), (128, 2)):
            X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, feature_count)
            peers = {
                "SciPy": partial(cdist, X, Y, name),
                "scikit-learn": partial(pairwise_distances, X, Y, name),
                "NumKong": lambda X=X, Y=Y, compute_packed=compute_packed: compute_packed(
                    X, numkong.dots_pack(Y), threads=threads
                ),
            }
            yield Job(
                f"{name.title()}, {feature_count} features",
                target,
                partial(pairwise, X, Y, name),
                peers,
            )
        for feature_count, dtype in ((768, "float64"), (768, "float32"), (128, "float32")):
            X, Y = make_row_sets(ROW_COUNT, ROW_COUNT, feature_count, dtype)
            label = f"{name.title()}, {dtype}, {feature_count} features"
            peers = {"bare product": partial(np.matmul, X, Y.T)}
            yield Job(label, 0.9, partial(pairwise, X, Y, name), peers, ("bare product",))

    yield make_scipy_job("Minkowski, p = 3", 50, 32, px.Minkowski(3), "minkowski", p=3)
    yield make_scipy_job("Minkowski, p = 7", 50, 32, px.Minkowski(7), "minkowski", p=7)
    yield make_scipy_job("Minkowski, p = 1.5", 5, 32, px.Minkowski(1.5), "minkowski", p=1.5)
    yield make_scipy_job("Canberra", 4, 32, "canberra", "canberra")
    yield make_scipy_job("Jensen-Shannon", 4, 32, "jensenshannon", "jensenshannon")
    precision = np.linalg.inv(np.cov(make_rows(ROW_COUNT, 32).T))
    measure = px.Mahalanobis(precision=precision)
    yield make_scipy_job("Mahalanobis", 50, 32, measure, "mahalanobis", VI=precision)
    for feature_count in (8, 64):
        X = make_rows(ROW_COUNT, feature_count)
        proxim_call = partial(pairwise, X, condensed=True)
        yield Job(
            f"condensed Euclidean, {feature_count} features",
            4,
            proxim_call,
            {"SciPy": partial(pdist, X)},
        )


def make_small_input_jobs(threads: int) -> Iterator[Job]:
    for feature_count in (8, 128):
        x, y = make_rows(2, feature_count)
        for name, measure, peer in (
            ("Euclidean", px.Euclidean(), numkong.euclidean),
            ("cosine", px.Cosine(), numkong.angular),
        ):
            proxim_call, peer_call = (
                ("f(x, y)", {"f": f, "x": x, "y": y}) for f in (measure, peer)
            )
            yield Job(
                f"one pair, {name}, {feature_count} features",
                2,
                proxim_call,
                {"NumKong": peer_call},
            )
    for n, m, feature_count, target in (
        (10, 10, 4, 1),
        (10, 10, 64, 1),
        (1, 10**6, 4, 1.5),
        (1, 10**6, 32, 1.5),
    ):
        X, Y = make_row_sets(n, m, feature_count)
        proxim_call, peers = (
            partial(px.pairwise, X, Y, workers=threads),
            {"SciPy": partial(cdist, X, Y)},
        )
        yield Job(f"{n} x {m:,} Euclidean, {feature_count} features", target, proxim_call, peers)


def make_discrete_jobs(threads: int) -> Iterator[Job]:
    pairwise = partial(px.pairwise, workers=threads)
    vectors, packed = load_fingerprints(2 * ROW_COUNT)
    X, Y = packed[:ROW_COUNT], packed[ROW_COUNT:]
    yield Job(
        "Tanimoto, 2,048 packed bits, float32 out",
        2,
        lambda: pairwise(px.Bits(X), px.Bits(Y), "tanimoto_distance", dtype=np.float32),
        {
            "NumKong": lambda: numkong.jaccards_packed(
                X, numkong.hammings_pack(Y), threads=threads
            ),
            "RDKit": lambda: [
                DataStructs.BulkTanimotoSimilarity(v, vectors[ROW_COUNT:], returnDistance=True)
                for v in vectors[:ROW_COUNT]
            ],
        },
    )
    A, B = (np.uint8(20 * values) for values in make_row_sets(ROW_COUNT, ROW_COUNT, 256))
    peers = {"SciPy": partial(cdist, A, B, "hamming")}
    yield Job("Hamming, 256 uint8 symbols", 20, partial(pairwise, A, B, "hamming"), peers)

    frame = make_mixed_frame(ROW_COUNT)
    objects = frame.astype(dict.fromkeys(frame.columns[10:], object))
    proxim_call = partial(pairwise, frame, measure="gower")
    name = "Gower, frame of 10 numeric and 10 string columns"
    yield Job(name, 50, proxim_call, {"gower_exp": partial(gower_exp.gower_matrix, objects)})
    numbers = px.standardize(frame.iloc[:, :10], "range").values
    category_codes = np.stack(
        [-1 - frame[column].factorize()[0] for column in frame.columns[10:]], axis=1
    )
    codes = np.ascontiguousarray(
        np.hstack([numbers, category_codes]), np.float32
    )  # faiss treats negative values as nominal
    peers = {"faiss": partial(faiss.pairwise_distances, codes, codes, faiss.METRIC_GOWER)}
    yield Job("the same, with the peer on ready codes", 10, proxim_call, peers)

    P, Q = map(insert_missing_values, make_row_sets(ROW_COUNT, ROW_COUNT, 32))
    peers = {
        "scikit-learn": partial(nan_euclidean_distances, P, Q),
        "faiss": lambda: np.sqrt(faiss.pairwise_distances(P, Q, faiss.METRIC_NaNEuclidean)),
    }
    proxim_call = partial(pairwise, P, Q, px.Euclidean(missing="skip"))
    yield Job("Euclidean, 32 features, 10% missing values", 10, proxim_call, peers)
