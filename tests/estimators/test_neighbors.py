"""Compares the neighbor estimators with scikit-learn's, on features or on a matrix of values."""

import numpy as np
import pandas as pd
import pytest
from cluster.cases import CASES
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import neighbors
from sklearn.pipeline import make_pipeline

import proxim as px
from proxim.sklearn import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    NeighborsTransformer,
)

WEIGHTS = ["uniform", "distance", lambda distances: np.exp(-distances)]


@pytest.fixture
def rows(rng):
    """Return training rows, and queries of which the first is a training row."""
    train, test = rng.random((80, 4)), rng.random((30, 4))
    test[0] = train[7]
    return train, test


@pytest.mark.parametrize("container", [np.array, csr_array])
def test_searches_equal_those_of_scikit_learn(rows, container):
    train, test = map(container, rows)
    model, expected_model = (
        cls(radius=0.6, p=1).fit(train) for cls in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    for X in (test, None):
        assert_allclose(model.kneighbors(X), expected_model.kneighbors(X), 1e-12)
        results = (m.radius_neighbors(X, sort_results=True) for m in (model, expected_model))
        for actual, expected in zip(*results, strict=True):
            assert actual.dtype == object and list(map(len, actual)) == list(map(len, expected))
            assert_allclose(np.concatenate(actual), np.concatenate(expected), 1e-12)
        for method in ("kneighbors_graph", "radius_neighbors_graph"):
            for mode in ("distance", "connectivity"):
                actual = getattr(model, method)(X, mode=mode)
                expected = getattr(expected_model, method)(X, mode=mode)
                assert (type(actual), actual.nnz) == (type(expected), expected.nnz)
                assert_allclose(actual.toarray(), expected.toarray(), 1e-12)


@pytest.mark.parametrize("case", CASES)
def test_neighbors_under_every_measure(case):
    X, measure = CASES[case]
    if measure.kind == "similarity":
        with pytest.raises(ValueError, match="to_dissimilarity"):
            NearestNeighbors(metric=measure).fit(X)
        return
    matrix = px.pairwise(X, measure=measure)
    distances, indices = NearestNeighbors(n_neighbors=3, metric=measure).fit(X).kneighbors(X)
    assert_array_equal(indices, matrix.argsort(axis=1, kind="stable")[:, :3])
    assert_array_equal(distances, np.sort(matrix)[:, :3].astype(float), strict=True)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("target_shape", [(80,), (80, 2)])
def test_predictions_equal_those_of_scikit_learn(rows, rng, weights, target_shape):
    train, test = rows
    labels, values = rng.choice(list("abc"), target_shape), rng.random(target_shape)
    model, expected_model = (
        cls(4, weights=weights).fit(train, labels)
        for cls in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    for X in (test, None):
        assert_array_equal(model.predict(X), expected_model.predict(X), strict=True)
        assert_allclose(model.predict_proba(X), expected_model.predict_proba(X), 1e-12)
    actual, expected = (
        cls(4, weights=weights).fit(train, values).predict(test)
        for cls in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    assert_allclose(actual, expected, 1e-12)


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_outlier_factors_equal_those_of_scikit_learn(rows, contamination):
    train, test = rows[0] ** -0.5, rows[1] ** -1
    model, expected_model = (
        cls(6, contamination=contamination, novelty=True).fit(train)
        for cls in (LocalOutlierFactor, neighbors.LocalOutlierFactor)
    )
    assert_allclose(model.negative_outlier_factor_, expected_model.negative_outlier_factor_, 1e-12)
    assert_allclose(model.decision_function(test), expected_model.decision_function(test), 1e-10)
    assert_array_equal(model.predict(test), expected_model.predict(test))
    actual, expected = (
        m.set_params(novelty=False).fit_predict(train) for m in (model, expected_model)
    )
    assert_array_equal(actual, expected)
    assert -1 in actual


def test_mixed_frame_equals_its_matrix(penguins):
    frame, species = penguins
    train, test, gower = frame[::2], frame[1::2].dropna(), px.Gower.fit(frame[::2])
    matrices = px.pairwise(train, None, gower), px.pairwise(test, train, gower)
    model = KNeighborsClassifier(metric="gower", weights="distance").fit(train, species[::2])
    expected_model = neighbors.KNeighborsClassifier(metric="precomputed", weights="distance")
    expected = expected_model.fit(matrices[0], species[::2]).predict_proba(matrices[1])
    assert_allclose(model.predict_proba(test[test.columns[::-1]]), expected)
    assert list(model.feature_names_in_) == list(frame.columns)
    model = LocalOutlierFactor(metric="gower", novelty=True).fit(train)
    expected_model = neighbors.LocalOutlierFactor(metric="precomputed", novelty=True)
    expected = expected_model.fit(matrices[0]).score_samples(matrices[1])
    assert_allclose(model.score_samples(test), expected)


@pytest.mark.parametrize("cls", [KNeighborsClassifier, KNeighborsRegressor])
def test_precomputed_matrices_and_graphs(cls, rows):
    (train, test), y = rows, np.arange(80) % 3
    expected = cls().fit(train, y).predict(test)
    pipeline = make_pipeline(NeighborsTransformer(), cls(metric="precomputed")).fit(train, y)
    assert_allclose(pipeline.predict(test), expected)
    assert_allclose(pipeline[1].predict(px.pairwise(test, train)), expected)
    assert_allclose(pipeline[1].predict(None), cls().fit(train, y).predict(None))
    model = cls(metric="precomputed").fit(px.pairwise(train), y)
    assert_allclose(model.predict(px.pairwise(test, train)), expected)
    assert_allclose(model.predict(pipeline[0].transform(test)), expected)
    with pytest.raises(ValueError, match="X has 79 features"):
        model.predict(pipeline[0].transform(test)[:, 1:])


def test_fitted_estimators_and_trees_stand_for_their_rows(rows, penguins):
    expected = NearestNeighbors().fit(rows[0])
    for X in (expected, neighbors.KDTree(rows[0])):
        assert_array_equal(NearestNeighbors().fit(X).kneighbors(), expected.kneighbors())
    model = NearestNeighbors(metric=px.Gower()).fit(penguins[0])
    graph = neighbors.kneighbors_graph(model, 5, metric=px.Gower(), include_self=True)
    assert_array_equal(graph.toarray(), model.kneighbors_graph(penguins[0]).toarray())


def test_row_without_enough_defined_neighbors_raises():
    model = KNeighborsClassifier(2, metric="cosine").fit(np.eye(3), [0, 1, 1])
    with pytest.raises(ValueError, match="n_neighbors is 2, but row 1 of X has only 0 neighbors"):
        model.predict([[1, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.zeros_like}, "weights is 0 for all neighbors of row 0"),
        ({"weights": np.ravel}, r"weights returned the shape \(6,\)"),
        ({"n_neighbors": 4}, "n_neighbors = 4, n_samples_fit = 3"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"algorithm": "fastest"}, "algorithm"),
    ],
)
def test_invalid_parameters_raise(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(2).set_params(**options).fit(np.eye(3), [0, 1, 2]).predict(np.eye(3))


@pytest.mark.parametrize("model_class", [KNeighborsClassifier, KNeighborsRegressor])
def test_targets_in_another_index_order_are_rejected(model_class):
    X, y = pd.DataFrame({"x": [0.0, 1, 2]}, index=[5, 6, 7]), pd.Series([3, 2, 1], index=[7, 6, 5])
    model = model_class(1)
    with pytest.raises(ValueError, match=r"y.reindex\(X.index\)"):
        model.fit(X, y)
    assert model.fit(X, y.reindex(X.index)).predict(X).tolist() == [1, 2, 3]
    assert model.fit(X.to_numpy().tolist(), y).predict([[0]]).tolist() == [3]
