"""Checks that precomputed matrices and functions of objects match results from features."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics import pairwise_distances, silhouette_samples
from sklearn.model_selection import cross_val_predict

import proxim as px
from proxim import cluster
from proxim.sklearn import KMedoids, NeighborsTransformer

ROW_COUNT = 130
LABELS = np.arange(ROW_COUNT) % 3
CALLS = {
    "pairwise": lambda X, measure: px.pairwise(X, None, measure),
    "condensed": lambda X, measure: px.pairwise(X, None, measure, condensed=True),
    "nearest": lambda X, measure: tuple(px.nearest(X, None, measure, k=4)),
    "within": lambda X, measure: px.within(X, None, measure, threshold=60),
    "medoid": lambda X, measure: px.center(X, measure, how="medoid").index,
    "median center": lambda X, measure: px.center(X, measure, how="median_center").index,
    **{
        f"between {how}": lambda X, measure, how=how: px.between_sets(X, LABELS, measure, how=how)
        for how in ("min", "average", "medoid", "hausdorff", "chamfer")
    },
    **{
        f"to {how}": lambda X, measure, how=how: px.point_to_set(
            X, X, measure, how=how, labels=LABELS
        )
        for how in ("max", "average", "medoid")
    },
    **{
        f"{how} linkage": lambda X, measure, how=how: cluster.linkage(X, measure, how=how)
        for how in ("single", "complete", "average")
    },
    "connected": lambda X, measure: cluster.connected(X, measure, threshold=60),
    "sequential": lambda X, measure: cluster.sequential(X, measure, threshold=300, how="average"),
    "silhouette": lambda X, measure: cluster.silhouette(X, LABELS, measure),
    "kmedoids": lambda X, measure: tuple(cluster.kmedoids(X, measure, n_clusters=3)),
    "discover": lambda X, measure: cluster.discover(X, measure).labels,
}


@pytest.fixture
def points(rng):
    """Return integer-valued rows, whose sums are exact in any order."""
    return (rng.integers(0, 200, (ROW_COUNT, 3)) + 400 * (LABELS[:, None] == [0, 1, 2])).astype(
        float
    )


def compute_text_manhattan(a, b):
    return sum(abs(int(x) - int(y)) for x, y in zip(a.split(), b.split(), strict=True))


def format_rows(points):
    return [" ".join(map(str, row)) for row in points.astype(int).tolist()]


def write_memory_map(D, directory):
    np.save(directory / "D.npy", D)
    return np.load(directory / "D.npy", mmap_mode="r")


def make_shuffled_frame(D, _):
    names = [f"row {n}" for n in range(len(D))]
    return pd.DataFrame(D, names, names).sample(frac=1, axis=1, random_state=0)


MATRIX_CONVERTERS = {
    "square": lambda D, directory: D,
    "condensed": lambda D, directory: squareform(D),
    "integers": lambda D, directory: np.asfortranarray(D, ">i2"),
    "condensed list": lambda D, directory: squareform(D).astype(int).tolist(),
    "memory map": write_memory_map,
    "condensed memory map": lambda D, directory: write_memory_map(squareform(D), directory),
    "shuffled frame": make_shuffled_frame,
    "ids from a CSV": lambda D, directory: pd.DataFrame(D).rename(columns=str).iloc[:, ::-1],
    "polars": lambda D, directory: pl.DataFrame(D),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_matrix_formats_match_feature_results(call, points, tmp_path, both_plans):
    expected, D = call(points, "manhattan"), cdist(points, points, "cityblock")
    for convert in MATRIX_CONVERTERS.values():
        assert_same(call(convert(D, tmp_path), "precomputed"), expected)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_object_function_matches_feature_results(call, points, both_plans):
    measure = px.Custom(compute_text_manhattan, objects=True, symmetric=True)
    assert_same(call(format_rows(points), measure), call(points, "manhattan"))


@pytest.mark.parametrize(
    "name", [name for name in CALLS if name != "silhouette" and "linkage" not in name]
)
def test_precomputed_similarities_and_conversions_match_feature_results(name, points):
    measure, D = (
        px.to_similarity("manhattan", "complement", bound=2000),
        cdist(points, points, "cityblock"),
    )
    expected = CALLS[name](points, measure)
    assert_same(CALLS[name](2000 - D, px.Precomputed(kind="similarity")), expected)
    converted = px.to_similarity("precomputed", "complement", bound=2000)
    assert_same(CALLS[name](squareform(D), converted), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_precomputed_queries_match_feature_results(dtype, points, both_plans):
    X, Y = points[:125].astype(dtype), points[125:].astype(dtype)
    for queries, reference in ((X, Y), (Y, X)):
        Q, D = (cdist(rows, reference, "cityblock").astype(dtype) for rows in (queries, reference))
        expected = px.nearest(queries, reference, "manhattan", k=3)
        for matrix in (D, squareform(D)):
            assert_same(px.pairwise(Q, matrix, "precomputed"), Q)
            assert_same(px.nearest(Q, matrix, "precomputed", k=3), expected)
            assert_same(px.nearest(Q[0], matrix, "precomputed", k=3)[1], expected[1][:1])
            assert_same(px.point_to_set(Q, matrix, "precomputed", how="min"), Q.min(axis=1))
        index = pickle.loads(pickle.dumps(px.Index(D, "precomputed")))
        assert_same(index.nearest(Q, k=3), expected)


def test_asymmetric_matrix_is_not_transposed(rng, both_plans):
    D = rng.random((60, 60)) * (1 - np.eye(60))
    m = px.Custom(lambda i, j: D[i, j], objects=True)
    for name in ("pairwise", "nearest", "medoid"):
        assert_same(CALLS[name](D, "precomputed"), CALLS[name](range(60), m))
    labels = np.arange(60) % 2
    expected = [
        [D[a::2, b::2].min(1).mean() + D[a::2, b::2].min(0).mean() for b in (0, 1)] for a in (0, 1)
    ]
    for X, measure in ((D, "precomputed"), (range(60), m)):
        assert_same(px.pairwise(X, None, measure), D)
        np.testing.assert_allclose(px.between_sets(X, labels, measure, how="chamfer"), expected)
    with pytest.raises(
        ValueError, match=r"symmetric measure, but X\[0, 1\] is .* and X\[1, 0\] is"
    ):
        cluster.linkage(D, "precomputed", how="average")


def test_asymmetry_from_rounding_is_accepted(rng):
    X = rng.normal(size=(300, 5))
    D = pairwise_distances(X)
    assert (D != D.T).any()
    assert_same(px.pairwise(D, None, "precomputed"), np.triu(D) + np.triu(D, 1).T)
    actual = cluster.linkage(D, "precomputed", how="average")
    np.testing.assert_allclose(actual, linkage(pdist(X), "average"), 1e-9)


SQUARE = np.array([[0, 1, 2], [1, 0, 3], [2, 3, 0.0]])
LENGTH_DIFFERENCE = px.Custom(lambda a, b: abs(len(a) - len(b)), objects=True, symmetric=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.nearest(SQUARE[:2], None, "precomputed"), "X must be a square .* 2 rows"),
        (lambda: px.nearest([1.0, 2], None, "precomputed"), "X has 2 values"),
        (lambda: px.nearest([1, None, 2], None, "precomputed"), "X at position 1 is missing"),
        (
            lambda: px.nearest([[0, 1], [np.nan, 0]], None, "precomputed"),
            "the lower triangle of X is empty",
        ),
        (lambda: px.nearest([[1, np.nan, 0]], SQUARE, "precomputed"), "X at row 0, column 1"),
        (lambda: px.nearest([[1, 2]], SQUARE, "precomputed"), "X has 2 features, but Y has 3"),
        (lambda: px.nearest(1 - SQUARE / 3, None, "precomputed"), "kind='similarity'"),
        (lambda: px.nearest([1, 2, 3], None, px.Precomputed(kind="similarity")), "square matrix"),
        (lambda: px.center(SQUARE, "precomputed", how="centroid"), "no meaning"),
        (lambda: px.point_to_set(SQUARE, SQUARE, "precomputed", how="hyperplane"), "no meaning"),
        (lambda: px.set_to_set(SQUARE, SQUARE, "precomputed", how="min"), "between_sets"),
        (lambda: px.paired(SQUARE, SQUARE, "precomputed"), "index the matrix"),
        (lambda: px.Precomputed()([1, 2], [3, 4]), "index the matrix"),
        (lambda: px.nearest(SQUARE[[1, 0, 2]], None, "precomputed"), "in the same order"),
        (lambda: px.nearest(csr_array(SQUARE), None, "precomputed"), "a value for every pair"),
        (lambda: px.Index([1, 2, 3], "precomputed"), "use nearest"),
        (lambda: KMedoids(n_clusters=2).fit(SQUARE), "precomputed"),
        (lambda: px.Precomputed(kind="distance"), "kind"),
        (lambda: px.plot.matrix(SQUARE), "precomputed"),
        (lambda: px.nearest("tea", ["a", "b"], LENGTH_DIFFERENCE), r"pass \[X\]"),
        (lambda: px.pairwise(pd.DataFrame({"a": ["x"]}), None, LENGTH_DIFFERENCE), "frame"),
        (lambda: px.pairwise({"a", "b"}, None, LENGTH_DIFFERENCE), "not a set"),
        (lambda: px.center(["a", "b"], LENGTH_DIFFERENCE, how="centroid"), "no meaning"),
        (lambda: px.Custom(max, objects=True, missing="mean"), "missing has no meaning"),
        (lambda: px.check_axioms(LENGTH_DIFFERENCE), "give some as X"),
        (lambda: px.pairwise(["a", "b"], None, px.Custom(max, objects=True)), "one number"),
    ],
)
def test_invalid_matrices_and_objects_are_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_objects_are_passed_by_identity():
    objects, recorded_pairs = [{1}, None, np.arange(3), "text", (1, 2)], []
    measure = px.Custom(lambda a, b: recorded_pairs.append((a, b)) or 1, objects=True)
    assert px.paired(objects, objects[::-1], measure).tolist() == [1] * 5
    assert [(id(a), id(b)) for a, b in recorded_pairs] == [
        (id(a), id(b)) for a, b in zip(objects, objects[::-1], strict=True)
    ]
    assert LENGTH_DIFFERENCE("tea", [1]) == 2
    assert px.set_to_set(["a", "bb"], ["cccc"], LENGTH_DIFFERENCE, how="hausdorff") == 3
    for container in (list, np.array, pd.Series, pl.Series, pa.array):
        assert px.center(container(["a", "bbb", "cc"]), LENGTH_DIFFERENCE, how="medoid") == (
            "cc",
            2,
        )
    assert px.pairwise([], ["a"], LENGTH_DIFFERENCE).shape == (0, 1)
    with pytest.raises(ZeroDivisionError):
        px.nearest(range(500), None, px.Custom(lambda a, b: 1 / (a + b - 700), objects=True))


def test_medoid_point_is_matrix_row():
    for D in (SQUARE, squareform(SQUARE)):
        assert_same(px.center(D, "precomputed", how="medoid").point, SQUARE[0])
        assert_same(px.plot.matrix(D, None, "precomputed").images[0].get_array().data, SQUARE)


@pytest.mark.parametrize("rows", [[{1}, {1, 2}], ["a", "tea"], [1, 20], [None, (1, 2)]])
def test_counterexample_repr_shows_original_objects(rows):
    first_length = px.Custom(lambda a, b: len(repr(a)), objects=True)
    for measure in (first_length, px.to_similarity(first_length)):
        violation_text = repr(
            px.check_axioms(measure, rows, kind=measure.kind).violations["symmetry"]
        )
        assert all(f"row {index}: {row!r}" in violation_text for index, row in enumerate(rows))


def test_check_axioms_on_objects_and_matrices():
    report = px.check_axioms(LENGTH_DIFFERENCE, ["a", "bb", "cc", "bb"])
    assert set(report.violations) == {"identity"}
    assert report.violations["identity"].rows == ("bb", "cc")
    symmetric_difference = px.Custom(lambda a, b: len(a ^ b), objects=True)
    assert px.check_axioms(symmetric_difference, [{1}, {1, 2}, {2, 1}, {3}]).is_metric
    assert set(px.check_axioms("precomputed", SQUARE**2).violations) == {"triangle"}


def test_estimators_accept_precomputed_matrices(points):
    D = cdist(points, points, "cityblock")
    actual, expected = (
        cross_val_predict(KMedoids(measure, n_clusters=3), X, cv=3)
        for X, measure in ((D, "precomputed"), (points, "manhattan"))
    )
    assert_same(actual, expected)
    shuffled, model = make_shuffled_frame(D, None), KMedoids("precomputed", n_clusters=3)
    assert_same(model.fit(shuffled).predict(shuffled), model.fit(D).labels_)
    graphs = [
        NeighborsTransformer(measure).fit_transform(X)
        for X, measure in ((D, "precomputed"), (points, "manhattan"))
    ]
    assert_same(graphs[0].toarray(), graphs[1].toarray())


def test_silhouette_excludes_noise(points):
    labels = np.where(np.arange(ROW_COUNT) % 7, LABELS, -1)
    actual, is_clustered = cluster.silhouette(points, labels, noise=-1), labels >= 0
    assert np.isnan(actual[~is_clustered]).all()
    np.testing.assert_allclose(
        actual[is_clustered], silhouette_samples(points[is_clustered], labels[is_clustered])
    )
    assert_same(cluster.silhouette(points, labels), actual)
    with pytest.raises(ValueError, match="at least 2 clusters, but mark 1"):
        cluster.silhouette(points, np.minimum(labels, 0), noise=-1)
