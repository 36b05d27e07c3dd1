"""Sample calls of the public functions, which mypy checks in ci/lint.sh. They are never run.

Each `type: ignore` marks a call that mypy must reject, since an unused one is an error.
"""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import proxim as px

Array = NDArray[Any]


def check_result_types(X: Any, as_frame: bool) -> None:
    assert_type(px.pairwise(X), Array)
    assert_type(px.pairwise(X, X, "cosine", as_frame=False), Array)
    assert_type(px.pairwise(X, as_frame=True), Any)
    assert_type(px.pairwise(X, as_frame=as_frame), Any)
    assert_type(px.point_to_set(X, X, how="hyperplane"), Array)
    assert_type(px.between_sets(X, [0, 1], how="ward"), Array)
    assert_type(px.between_sets(X, [0, 1], how="ward", as_frame=True), Any)
    assert_type(px.cluster.linkage(X, how="single"), Array)
    assert_type(px.Index.load("index.proxim").add(X), NDArray[np.int64])


def check_numpy_integers(X: Any, count: np.int32) -> None:
    assert_type(px.nearest(X, k=count, workers=count), px.Nearest)
    assert_type(px.Index(X).nearest(X, count), px.Nearest)
    assert_type(px.cluster.kmeans(X, n_clusters=count, seed=count), px.cluster.KMeansResult)
    assert_type(px.cluster.hdbscan(X, min_cluster_size=count), Array)
    assert_type(px.Manhattan(missing="skip", min_shared=count), px.Manhattan)


def check_rejected_arguments(X: Any) -> None:
    px.nearest(X, k=1.5)  # type: ignore[arg-type]
    px.point_to_set(X, X, how="ward")  # type: ignore[call-overload]
    px.set_to_set(X, X, how="hyperplane")  # type: ignore[arg-type]
    px.center(X, how="min")  # type: ignore[arg-type]
    px.cluster.agglomerate(X, how="wards", n_clusters=2)  # type: ignore[arg-type]
    px.to_dissimilarity("cosine_similarity", "exponential")  # type: ignore[arg-type]
