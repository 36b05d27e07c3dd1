"""Compares both versions of DBSCAN and k-medoids with proxim.cluster.

Run it after `pip install --no-build-isolation --no-deps ./cython_package`.
"""

import anyclusters
import numba_clusters
import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import proxim as px

rng = np.random.default_rng(0)
true_labels = np.arange(300) % 3
points = rng.normal(size=(300, 3)) + 12 * np.eye(3)[true_labels]
people = pd.DataFrame(
    {
        "town": np.array(["Ayr", "Ely", "Rye"])[true_labels],
        "born": np.datetime64("1980-01-01") + (400 * points[:, 0]).astype("m8[D]"),
        "income": np.where(rng.random(300) < 0.1, np.nan, points[:, 1]),
    }
)
bits = (rng.random((3, 256)) < 0.3)[true_labels] ^ (rng.random((300, 256)) < 0.05)
CASES = [
    (points, px.Minkowski(p=3, weights=[1, 2, 0.5])),
    (points.astype(np.float32), "cosine_similarity"),
    (people, "gower"),
    (px.Bits.pack(bits), "jaccard"),
    (csr_array(bits * rng.random(256)), "cosine"),
    (px.pairwise(points, condensed=True), "precomputed"),
]


def assert_same_clusters(labels, expected):
    assert_array_equal(labels < 0, expected < 0)
    assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


for X, measure in CASES:
    threshold = float(np.median(px.nearest(X, measure=measure, k=4).values[:, -1]))
    expected_dbscan = px.cluster.dbscan(X, measure, threshold=threshold)
    expected_kmedoids = px.cluster.kmedoids(X, measure, n_clusters=3)
    for package in (anyclusters, numba_clusters):
        assert_same_clusters(package.dbscan(X, measure, threshold=threshold), expected_dbscan)
        labels, medoids = package.kmedoids(X, measure, n_clusters=3)
        assert_same_clusters(labels, expected_kmedoids.labels)
        assert_array_equal(np.sort(medoids), np.sort(expected_kmedoids.medoids))
print(f"Cython and Numba agree with proxim.cluster on {len(CASES)} tables")
