"""Tests what the subclasses of scikit-learn's estimators share: parameters, checks and pickles."""

import inspect
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, neighbors
from sklearn.metrics import DistanceMetric
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from stored.make_estimator_subclasses import ROWS, compute_outputs, make_estimators
from utils.test_serialization import PublicNameUnpickler

import proxim as px
import proxim.sklearn as estimators
from proxim.sklearn import KNeighborsClassifier, NearestNeighbors

CLASSES = [
    cls
    for cls in map(vars(estimators).get, estimators.__all__)
    if cls.__bases__[-1].__module__.startswith("sklearn.")
]


def get_expected_failures(estimator):
    """Return the checks that scikit-learn's KMeans fails too. Ours draws the same initial rows."""
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    is_random = isinstance(estimator, estimators.KMeans)
    return dict.fromkeys(names if is_random else [], "the draws depend on the order of the rows")


@parametrize_with_checks(
    [cls() for cls in CLASSES] + [estimators.LocalOutlierFactor(novelty=True)],
    expected_failed_checks=get_expected_failures,
)
@pytest.mark.filterwarnings("ignore:n_neighbors=20 exceeds")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_parameters_and_attributes_include_those_of_scikit_learn(cls, rng):
    model, expected_model = cls(), cls.__bases__[-1]()
    assert model.get_params().items() >= expected_model.get_params().items()
    X, y = rng.random((30, 3)), np.arange(30) % 2
    if "copy" in expected_model.get_params():
        expected_model.set_params(copy=True)
    public_names = {name for name in dir(expected_model.fit(X, y)) if name[0] != "_"}
    assert public_names <= set(dir(model.fit(X, y)))
    for name, method in inspect.getmembers(type(expected_model), inspect.isfunction):
        if name in public_names:
            expected_names = list(inspect.signature(method).parameters)
            actual_names = list(inspect.signature(getattr(cls, name)).parameters)
            assert actual_names == expected_names or name == "set_params", name


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize(
    ("metric", "message"),
    [("cosine_similarity", "metric must be a dissimilarity"), ("euclid", "metric='euclid'")],
)
def test_invalid_metrics_raise(cls, metric, message):
    with pytest.raises(ValueError, match=message):
        cls(metric=metric).fit(np.eye(9), np.arange(9) % 2)


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1},
        {"p": 3, "metric_params": {"w": [1, 2, 3]}},
        {"p": None, "metric_params": {"p": 1.5}},
        {"p": np.inf},
        {"metric": "infinity"},
        {"metric": "l1"},
        {"metric": "nan_euclidean"},
        {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 4, 9])}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(3) + 0.5}},
        {"metric": "mahalanobis", "metric_params": {"V": np.eye(3) + 0.5}},
        {"metric": lambda x, y, scale: scale * abs(x - y).sum(), "metric_params": {"scale": 2}},
        {"metric": DistanceMetric.get_metric("canberra"), "algorithm": "ball_tree"},
    ],
)
def test_metric_parameters_equal_those_of_scikit_learn(options, rng):
    X = rng.random((40, 3))
    model, expected_model = (
        cls(**options).fit(X) for cls in (NearestNeighbors, neighbors.NearestNeighbors)
    )
    assert_allclose(model.kneighbors(), expected_model.kneighbors(), 1e-9)
    assert model.effective_metric_ == expected_model.effective_metric_
    assert model.effective_metric_params_.keys() == expected_model.effective_metric_params_.keys()


@pytest.mark.parametrize("metric", ["minkowski", px.Minkowski(4)])
def test_grid_search_over_measure_parameters(metric, rng):
    X = rng.random((60, 3))
    y = X[:, 0] > 0.5
    grid = {"knn__metric__p": [1, 3], "knn__metric__weights": [[1, 0.1, 0], [0, 1, 1]]}
    pipeline = Pipeline([("knn", KNeighborsClassifier(metric=metric))])
    results = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).cv_results_
    for parameters, score in zip(results["params"], results["mean_test_score"], strict=True):
        p, weights = parameters.values()
        expected_model = neighbors.KNeighborsClassifier(p=p, metric_params={"w": weights})
        assert score == cross_val_score(expected_model, X, y, cv=2).mean()
    assert pipeline[0].metric is metric


def test_nested_parameters_round_trip():
    model = NearestNeighbors(metric=px.Minkowski(3))
    measure = model.metric
    assert model.get_params()["metric__p"] == 3
    assert model.set_params(**model.get_params()).metric is measure
    model.set_params(metric="gower", metric__weights={"a": 2})
    assert clone(model).metric == px.Gower(weights={"a": 2})
    model.set_params(metric=px.to_dissimilarity("cosine_similarity"), metric__weights=[1, 2])
    assert model.metric == px.to_dissimilarity(px.CosineSimilarity(weights=[1, 2]))
    assert estimators.KMedoids("minkowski").set_params(measure__p=1).measure == px.Minkowski(1)
    with pytest.raises(TypeError, match=r"cannot set p of Cosine\(\)"):
        model.set_params(metric="cosine", metric__p=1)
    for metric in ("gower", "minkowski"):
        with pytest.raises(TypeError, match=rf"set weight of .*: {metric.title()} has no such"):
            model.set_params(metric=metric, metric__missing="skip", metric__weight=[1, 2])


@pytest.mark.parametrize("path", ["neighbors_1", "hierarchies_1", "kmeans_1", "dbscan_1"])
def test_stored_estimators_reproduce_their_outputs(path):
    stored = Path(__file__).parents[1] / "stored" / "estimators" / f"{path}.pickle"
    for model, outputs in pickle.loads(stored.read_bytes()):
        for actual, expected in zip(compute_outputs(model), outputs, strict=True):
            assert_allclose(actual, expected, 1e-12, err_msg=repr(model))


def test_round_trip_is_exact_and_uses_public_modules():
    for model in make_estimators():
        restored = PublicNameUnpickler(io.BytesIO(pickle.dumps(model))).load()
        for actual, expected in zip(compute_outputs(restored), compute_outputs(model), strict=True):
            assert_array_equal(actual, expected, strict=True)
        assert not [key for key in model.__getstate__() if key.startswith("_")]


@pytest.mark.parametrize("cls", CLASSES)
def test_fit_copies_the_rows_and_targets(cls):
    X, y = np.tile(ROWS, (3, 1)) + np.arange(24)[:, None] / 50, np.arange(24) % 2
    model = cls().fit(X, y)
    expected_outputs = compute_outputs(model)
    X[:], y[:] = 0, 0
    for actual, expected in zip(compute_outputs(model), expected_outputs, strict=True):
        assert_array_equal(actual, expected)
