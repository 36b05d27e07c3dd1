"""Tests the validation of custom functions: the default `kind`, and undefined pairs."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import proxim as px
import proxim.dask
from proxim import cluster
from proxim.sklearn import KMedoids, NeighborsTransformer

X = np.random.default_rng(0).normal(size=(12, 4))
LABELS = np.arange(12) % 2
CALLS = {
    "nearest": lambda measure: px.nearest(X[0], pd.DataFrame(X), measure),
    "within": lambda measure: px.within(X, None, measure, threshold=0.5),
    "index": lambda measure: px.Index(X, measure).nearest(X),
    "converted": lambda measure: px.nearest(X, None, px.to_similarity(measure, "exponential")),
    "medoid": lambda measure: px.center(X, measure, how="medoid"),
    "hausdorff": lambda measure: px.set_to_set(X[:1], X, measure, how="hausdorff"),
    "chamfer": lambda measure: px.between_sets(X, LABELS, measure, how="chamfer"),
    "linkage": lambda measure: cluster.linkage(X, measure, how="average"),
    "dbscan": lambda measure: cluster.dbscan(X, measure, threshold=0.5),
    "KMedoids": lambda measure: KMedoids(measure, n_clusters=2).fit(X),
    "transformer": lambda measure: NeighborsTransformer(measure).fit_transform(X),
    "dask": lambda measure: proxim.dask.nearest(X, da.from_array(X, 6), measure).values.compute(),
}


def compute_correlation(x, y):
    return np.corrcoef(x, y)[0, 1]


def compute_cosine_distance(x, y):
    return 1 - x @ y / np.sqrt((x @ x) * (y @ y))


@pytest.mark.parametrize("function", [compute_correlation, np.dot])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_undeclared_similarity_is_rejected(call, function):
    with pytest.raises(ValueError, match="kind='similarity'"):
        call(px.Custom(function, symmetric=True))
    call(px.Custom(function, symmetric=True, kind="dissimilarity"))


def test_pickle_preserves_whether_kind_was_declared():
    assumed, declared = (px.Custom(np.dot, kind=kind) for kind in (None, "dissimilarity"))
    with pytest.raises(ValueError, match="kind="):
        px.nearest(X, None, pickle.loads(pickle.dumps(assumed)))
    actual = px.nearest(X, X, pickle.loads(pickle.dumps(declared))).indices[:, 0]
    assert actual.tolist() == px.pairwise(X, None, assumed).argmin(axis=1).tolist()


@pytest.mark.parametrize(
    "function", [compute_cosine_distance, lambda x, y: -x @ y, lambda x, y: x[0] - y[0]]
)
def test_dissimilarities_are_accepted(function):
    for rows in (X, np.outer(np.arange(1, 13) / 7, X[0])):
        expected = [min(function(x, y) for y in rows) for x in rows]
        np.testing.assert_allclose(
            px.nearest(rows, rows, function).values[:, 0], expected, 0, 1e-12
        )


def test_index_samples_its_function_once():
    calls = []
    index = px.Index(X, lambda x, y: calls.append(1) or abs(x - y).sum())
    for _ in range(3):
        index.nearest(X[0])
    assert len(calls) == 25 + 3 * len(X)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rows", [None, X + 1, pd.DataFrame(X + 1)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: distance if (distance := abs(x - y).sum()) < 3 else np.nan,
        lambda x, y: abs(np.sqrt(x) - np.sqrt(y)).sum(),
        lambda x, y: abs(x - y).sum() or np.nan,
    ],
)
def test_nan_for_ordinary_rows_is_a_violation(function, rows):
    report = px.check_axioms(function, rows)
    assert not report.is_metric and not report.is_measure
    pair = [
        list(row.values()) if isinstance(row, dict) else row
        for row in report.violations["bounded"].rows
    ]
    assert np.isnan(function(*np.array(pair, float)))
    with pytest.raises(ValueError, match=r"is undefined \(NaN\) for some pairs"):
        report.raise_if_not_metric()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("measure", ["cosine", compute_cosine_distance])
@pytest.mark.parametrize("rows", [None, np.vstack([X, np.zeros(4)])])
def test_zero_row_may_be_undefined(measure, rows):
    report = px.check_axioms(measure, rows)
    assert report.is_measure and report.undefined_pairs


@pytest.mark.parametrize("features", [2**31, 10**30])
def test_too_many_features_are_rejected(features):
    with pytest.raises(ValueError, match=f"features={features} needs"):
        px.check_axioms("euclidean", features=features)
