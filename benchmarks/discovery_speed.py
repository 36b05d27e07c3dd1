"""Benchmarks of the time of `discover`. discovery.py scores its results."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Job
from sklearn.cluster import HDBSCAN

import proxim as px


def make_discovery_jobs(threads: int) -> Iterator[Job]:
    rng = np.random.default_rng(0)
    X = rng.normal(5 * rng.normal(size=(20, 10))[rng.integers(20, size=10_000)])
    peers = {"scikit-learn's HDBSCAN": partial(HDBSCAN(15, copy=True).fit_predict, X)}
    discover = partial(px.cluster.discover, X, workers=threads)
    yield Job("discover, 20 groups, 10,000 x 10", None, discover, peers, tuple(peers))
    if path := os.environ.get("PROXIM_EMBEDDINGS"):
        from evoc import EVoC

        X = np.load(path)
        EVoC().fit(X[:2000])  # compiles its functions
        peers = {"EVoC": partial(EVoC().fit_predict, X)}
        discover = partial(px.cluster.discover, X, "cosine", workers=threads)
        name = f"discover, sentences, {len(X):,} x {X.shape[1]}"
        yield Job(name, 1, discover, peers, tuple(peers))
