"""Tests the validation of negative, triangular and malformed precomputed matrices."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import cosine_similarity

import proxim as px
from proxim import cluster
from proxim.sklearn import KMedoids, NeighborsTransformer

D = np.array([[0, 1, 7, 9], [1, 0, 8, 8], [7, 8, 0, 2], [9, 8, 2, 0.0]])
WITH_NEGATIVE_ENTRIES = np.where(D == 7, -1, D)
LABELS = [0, 0, 1, 1]
CONVERTERS = {
    "numpy": np.asarray,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": lambda matrix: pl.DataFrame(matrix, nan_to_null=True),
    "arrow": lambda matrix: pa.table(dict(zip("abcd", matrix.T, strict=True))),
}
CALLS = {
    "nearest": lambda X, measure: px.nearest(X, None, measure),
    "index": px.Index,
    "center": lambda X, measure: px.center(X, measure, how="medoid"),
    "silhouette": lambda X, measure: cluster.silhouette(X, LABELS, measure),
    "dbscan": lambda X, measure: cluster.dbscan(X, measure, threshold=2, min_samples=2),
    "plot": lambda X, measure: px.plot.matrix(X, LABELS, measure),
    "KMedoids": lambda X, measure: KMedoids(measure, n_clusters=2).fit(X),
    "transformer": lambda X, measure: NeighborsTransformer(measure, n_neighbors=1).fit(X),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_invalid_matrices_are_rejected(call, convert):
    is_upper = ~np.tri(4, dtype=bool)
    for matrix, message in [
        (WITH_NEGATIVE_ENTRIES, r"row 0, column \S+ is negative \(-1\)"),
        (np.where(D == 7, -1, D * 1e12).astype("f4"), "negative"),
        (WITH_NEGATIVE_ENTRIES * 1e-9, "negative"),
        (np.triu(D), "lower triangle of . is all 0"),
        (np.tril(D), "upper triangle of . is all 0"),
        (np.where(is_upper, np.nan, D), "upper triangle of . is empty"),
        (np.where(is_upper, D, np.nan), "lower triangle of . is empty.*fill_diagonal"),
        (np.where(D == 0, np.nan, D), "diagonal is empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(convert(matrix), "precomputed")


def test_similarity_triangle_is_rejected():
    with pytest.raises(ValueError, match="lower triangle"):
        px.nearest(np.triu(1 - D / 10), None, px.Precomputed(kind="similarity"))


def test_negative_condensed_and_query_cells_are_rejected():
    with pytest.raises(ValueError, match="X at position 1 is negative"):
        cluster.linkage(squareform(WITH_NEGATIVE_ENTRIES), "precomputed", how="average")
    for reference in (D, squareform(D)):
        with pytest.raises(ValueError, match="X at row 0, column 2 is negative"):
            px.nearest(WITH_NEGATIVE_ENTRIES[0], reference, "precomputed")
    with pytest.raises(ValueError, match="negative"):
        KMedoids("precomputed", n_clusters=2).fit(D).predict([[1, 1, -1, -1]])
    assert "bounded" in px.check_matrix(WITH_NEGATIVE_ENTRIES).violations


@pytest.mark.parametrize("kind", ["dissimilarity", "similarity"])
def test_declared_kind_keeps_negative_values(kind):
    matrix = np.where(D == 1, -1e-9, WITH_NEGATIVE_ENTRIES)
    assert_same(px.pairwise(matrix, None, px.Precomputed(kind=kind)), matrix)


@pytest.mark.parametrize("matrix", [WITH_NEGATIVE_ENTRIES, np.triu(D)])
def test_pickled_index_skips_matrix_validation(matrix):
    state = px.Index(D, "precomputed").__getstate__() | {"rows": matrix}
    index = px.Index.__new__(px.Index)
    index.__setstate__(pickle.loads(pickle.dumps(state)))
    assert_same(index.nearest(matrix, k=4).values, np.sort(matrix))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_negative_rounding_error_is_read_as_zero(dtype, rng):
    matrix = 1 - cosine_similarity(np.tile(rng.normal(size=(20, 30)), (3, 1)).astype(dtype))
    matrix.flags.writeable = False
    expected = np.maximum(matrix, 0)
    assert matrix.min() < 0
    for X in (matrix, squareform(matrix, checks=False)):
        for how in ("ward", "average"):
            tree = cluster.linkage(X, "precomputed", how=how)
            assert is_valid_linkage(tree)
            assert_same(tree, cluster.linkage(expected, "precomputed", how=how))
        assert_same(cluster.hdbscan(X, "precomputed"), cluster.hdbscan(expected, "precomputed"))
        assert_same(px.pairwise(matrix, X, "precomputed"), expected)
    assert px.check_matrix(matrix).is_measure


def test_rounded_zeros_of_opposite_sign_are_symmetric():
    matrix = [[0, -2e-16, 1], [1e-16, 0, 1], [1, 1, 0]]
    assert cluster.linkage(matrix, "precomputed", how="average")[:, 2].tolist() == [0, 1]


def test_valid_matrix_is_not_copied(rng):
    matrix = squareform(pdist(rng.random((600, 2))))
    tracemalloc.start()
    px.nearest(matrix, None, "precomputed", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("name", ["silhouette", "dbscan", "plot", "KMedoids"])
def test_matrices_are_not_read_as_features(name, convert):
    for matrix, kind in [
        (100 - 10 * D, "similarity"),
        (np.triu(100 - 10 * D), "similarity"),
        (WITH_NEGATIVE_ENTRIES, "distance"),
        (np.tril(D), "distance"),
    ]:
        with pytest.raises(ValueError, match=f"looks like a {kind} matrix"):
            CALLS[name](convert(matrix), None)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "call", [CALLS["nearest"], CALLS["KMedoids"], lambda X, _: px.check_matrix(X)]
)
def test_errors_identify_text_cells_and_id_columns(call, make_frame):
    for text, remedy in [("1,200", "thousands separator"), ("#DIV/0!", "replace it")]:
        with pytest.raises(TypeError, match=f"row 1, column 'a' is the text '{text}'.*{remedy}"):
            call(make_frame({"a": ["0", text], "b": [1, 0]}), "precomputed")
    remedy = {pd.DataFrame: "set_index", pl.DataFrame: "drop", pa.table: "drop_columns"}[make_frame]
    for ids in (["a", "b"], [7, 8]):
        with pytest.raises(ValueError, match=rf"\.{remedy}\('name'\)"):
            call(make_frame({"name": ids, "a": [0, 1], "b": [1, 0]}), "precomputed")


def test_scikit_bio_matrix_keeps_its_ids():
    matrix = pytest.importorskip("skbio").DistanceMatrix(D, list("abcd"))
    for result in (
        px.nearest(matrix, None, "precomputed"),
        px.Index(matrix, "precomputed").nearest(),
    ):
        assert result.to_frame()[["row", "neighbor"]].sum(axis=1).tolist() == [
            "ab",
            "ba",
            "cd",
            "dc",
        ]
    expected = pd.DataFrame(D, list("abcd"), list("abcd"))
    assert px.pairwise(matrix, None, "precomputed", as_frame=True).equals(expected)
    assert_same(px.nearest(matrix, matrix, "precomputed", k=4).values, np.sort(D))
    assert_same(px.Index(matrix, "precomputed").nearest(matrix, k=4).values, np.sort(D))
    assert (
        cluster.agglomerate(matrix, "precomputed", how="average", n_clusters=2).tolist() == LABELS
    )
    assert KMedoids("precomputed", n_clusters=2).fit(matrix).predict(matrix).tolist() == LABELS
    assert px.check_matrix(matrix).is_metric
    with pytest.raises(ValueError, match="another order"):
        cluster.silhouette(matrix, pd.Series(LABELS, list("dcba")), "precomputed")
    with pytest.raises(ValueError, match="looks like a distance matrix"):
        cluster.kmedoids(matrix, n_clusters=2)


CLUSTERING_CALLS = {
    "linkage": lambda X, *measure: cluster.linkage(X, *measure, how="average"),
    "agglomerate": lambda X, *measure: cluster.agglomerate(X, *measure, how="single", n_clusters=2),
    "connected": lambda X, *measure: cluster.connected(X, *measure, threshold=1),
    "sequential": lambda X, *measure: cluster.sequential(X, *measure, threshold=1),
    "silhouette": lambda X, *measure: cluster.silhouette(X, np.arange(len(X)) % 2, *measure),
    "kmedoids": lambda X, *measure: cluster.kmedoids(X, *measure, n_clusters=2),
    "discover": lambda X, *measure: cluster.discover(X, *measure),
    "sweep": lambda X, *measure: cluster.sweep(X, *measure),
}


@pytest.mark.parametrize("call", CLUSTERING_CALLS.values(), ids=CLUSTERING_CALLS)
def test_clustering_rejects_distance_matrix_as_features(call, rng):
    D = squareform(pdist(rng.random((40, 2))))
    for matrix in ([[0, 1, 5], [1, 0, 4], [5, 4, 0]], D.astype("f4"), pd.DataFrame(D), 1 / (1 + D)):
        with pytest.raises(ValueError, match="X looks like a .* matrix.*'precomputed'"):
            call(matrix)
    assert call(D, "euclidean") is not None and call(D, "precomputed") is not None


def test_condensed_matrix_error_suggests_precomputed():
    with pytest.raises(ValueError, match=r"matrix of 4 rows.*measure='precomputed'"):
        px.cluster.linkage(pdist(np.eye(4)), how="average")
