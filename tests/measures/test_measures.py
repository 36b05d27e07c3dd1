"""Tests the parameters, axioms, fitted statistics and missing-value policies of measures."""

import copy
import pickle
import statistics

import numpy as np
import pandas as pd
import pytest
from oracles import Expected, assert_same
from samples import CASES, REGISTRY, parametrize_cases

import proxim as px

FITTED_MEASURE_NAMES = ["seuclidean", "mahalanobis", "log_range", "gower", "gower_similarity"]


@parametrize_cases(CASES)
def test_measures_are_immutable_values(case, rng):
    X = pd.DataFrame(case.make_rows(rng, 20, 3, missing_rate=0.05), columns=list("abc"))
    weights = np.array([1.0, 0, 3]) if case.supports_weights else None
    measure = case.fit(X, weights=weights, missing=case.missing_policies[-1])
    expected = px.pairwise(X, None, measure)
    if case.supports_weights:
        weights[:] = 5
        assert not measure.weights.flags.writeable
    for duplicate in (
        measure,
        pickle.loads(pickle.dumps(measure)),
        copy.deepcopy(measure),
        measure.fit(X),
    ):
        assert (duplicate, hash(duplicate), repr(duplicate)) == (
            measure,
            hash(measure),
            repr(measure),
        )
        assert_same(px.pairwise(X, None, duplicate), expected)
    assert measure != case.info.measure()
    with pytest.raises(AttributeError, match="immutable"):
        measure.missing = "raise"


@parametrize_cases(REGISTRY)
def test_class_name_indicates_kind(case):
    name = case.info.measure.__name__
    assert getattr(px, name) is case.info.measure
    assert (case.info.kind == "similarity") == name.endswith(("Similarity", "InnerProduct"))


@parametrize_cases(CASES)
def test_declared_axioms_hold(case, rng):
    X = np.unique(case.make_rows(rng, 40, 5), axis=0)
    measure = case.fit(X)
    matrix = px.pairwise(X, None, measure)
    differences = (matrix - matrix[0, 0]) * (1 if measure.kind == "dissimilarity" else -1)
    with np.errstate(divide="ignore"):
        lengths = matrix if measure.kind == "dissimilarity" else 1 / matrix
    is_satisfied = {
        "bounded": np.isfinite(matrix).all(),
        "self": np.ptp(np.diag(matrix)) < 1e-12 and differences.min() > -1e-12,
        "symmetry": (matrix == matrix.T).all(),
        "identity": "self" not in measure.axioms
        or (differences > 0).sum() == len(X) * (len(X) - 1),
        "triangle": (lengths[:, None] <= lengths[:, :, None] + lengths + 1e-12).all(),
    }
    assert {axiom for axiom, satisfied in is_satisfied.items() if satisfied} >= measure.axioms


def test_axioms_depend_on_parameters():
    metric_axioms = px.Euclidean().axioms
    assert px.Minkowski(1).is_metric
    assert px.Minkowski(0.99).axioms == metric_axioms - {"triangle"}
    assert px.Euclidean(weights=[1, 0]).axioms == metric_axioms - {"identity"}
    assert px.Euclidean(weights={"a": 1, "b": 0}).axioms == metric_axioms - {"identity"}
    assert px.Mahalanobis([[1, 1], [1, 1]]).axioms == metric_axioms - {"identity"}
    assert px.StandardizedEuclidean([1, 0]).axioms == metric_axioms - {"identity"}
    assert not px.TverskySimilarity(1, 0.5).is_measure
    assert not px.FuzzySimilarity().is_measure


def test_repr_shows_parameters():
    assert repr(px.Minkowski(3, weights=[1, 2])) == "Minkowski(p=3.0, weights=[1.0, 2.0])"
    assert repr(px.Cosine(weights=np.ones(99))) == "Cosine(weights=<99 values>)"


@pytest.mark.parametrize("name", FITTED_MEASURE_NAMES)
def test_query_result_is_independent_of_batch(name, rng):
    X, Y = 5 * rng.normal(size=(30, 4)), rng.normal(size=(20, 4))
    matrix = px.pairwise(X, Y, name)
    assert_same(px.pairwise(X, Y, px.Index(Y, name).measure), matrix)
    assert_same(px.pairwise(X[3:4], Y, name), matrix[3:4])
    best_ufunc = np.fmax if name.endswith("similarity") else np.fmin
    assert_same(px.nearest(X[3:4], Y, name).values[0], best_ufunc.reduce(matrix[3:4], axis=1))
    assert_same(px.point_to_set(X, Y, name, how="max"), np.fmax.reduce(matrix, axis=1))
    with pytest.raises(ValueError, match=r"\.fit"):
        px.paired(X, X, name)
    with pytest.raises(ValueError, match=r"\.fit"):
        px.set_to_set(X, Y, name, how="min")
    with pytest.raises(ValueError, match=r"\.fit"):
        type(px.Index(Y, name).measure)()(X[0], X[1])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e300, 0), (1e-300, 0)])
def test_fitted_statistics_are_accurate(scale, offset, rng):
    X = np.round(rng.normal(size=(50, 3)) * 1024) / 1024
    transformed = X * scale + offset
    deviations = [statistics.stdev(column) for column in transformed.T.tolist()]
    np.testing.assert_allclose(
        px.StandardizedEuclidean.fit(transformed).deviations, deviations, 1e-14
    )
    assert_same(px.LogRange.fit(transformed).ranges, np.ptp(transformed, axis=0))
    Expected(px.Mahalanobis(np.cov(X.T)), X[:3], X[3:6]).check_values(
        px.pairwise(transformed, None, "mahalanobis")[:3, 3:6]
    )
    transformed[::7, 1] = np.nan
    means = [statistics.mean(column[~np.isnan(column)].tolist()) for column in transformed.T]
    np.testing.assert_allclose(px.Euclidean.fit(transformed, missing="mean").mean, means, 1e-13)


def test_covariance_rank_is_scale_invariant(rng):
    X = rng.normal(size=(30, 3))
    X[:, 2] = X[:, 0] + X[:, 1]
    actual = px.pairwise(X * [1e-9, 1, 1e9], None, "mahalanobis")
    np.testing.assert_allclose(actual, px.pairwise(X[:, :2], None, "mahalanobis"), rtol=1e-12)


def test_symbols_are_imputed_with_mode():
    measure = px.HammingCount.fit(
        [["a", 2], ["b", 7], ["b", 7], [None, 2], [None, 7]], missing="mean"
    )
    assert measure.mean == ("b", 7)
    assert [measure([None, None], y) for y in (["b", 7], ["a", 7], ["a", 2])] == [0, 1, 2]
    assert px.Jaccard.fit([[1, 0], [1, 1], [0, 0]], missing="mean").mean.tolist() == [1, 0]


@pytest.mark.kernels
@pytest.mark.parametrize("noise", [1, 1e-2, 0])
def test_conditional_imputation_matches_oracle(noise, rng):
    """Cover the code paths for independent, nearly collinear and exactly collinear features."""
    X = rng.normal(size=(200, 4))
    X[:, 2] = X[:, 0] - 2 * X[:, 1] + noise * X[:, 2]
    measure = px.Manhattan.fit(X, missing="conditional")
    np.testing.assert_allclose(measure.covariance, np.cov(X.T), atol=1e-13)
    rows = X[:4].copy()
    rows[0, 2] = rows[1, 0] = rows[2, 1:3] = rows[3] = np.nan
    Expected(measure, rows, X[4:7]).check_values(px.pairwise(rows, X[4:7], measure))
    if not noise:
        assert measure([*X[0, :3], np.nan], X[0]) == pytest.approx(
            measure([*X[0, :2], None, None], X[0])
        )


@parametrize_cases(REGISTRY)
def test_unsupported_policies_and_weights_are_rejected(case):
    for missing in {"skip", "mean", "conditional", "drop"} - set(case.missing_policies):
        with pytest.raises(ValueError, match="missing"):
            case.info.measure(missing=missing)
    if not case.supports_weights:
        with pytest.raises(TypeError, match="weights"):
            case.info.measure(weights=[1, 2])


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: px.Minkowski(0), "p must"),
        (lambda: px.Minkowski(np.nan), "p must"),
        (lambda: px.Minkowski("2"), "p must"),
        (lambda: px.FuzzySimilarity(np.nan), "q must"),
        (lambda: px.TverskySimilarity(-1), "alpha"),
        (lambda: px.Euclidean(weights=[1, -1]), "weights must be non-negative"),
        (lambda: px.Euclidean(weights=[1, np.nan]), "weights"),
        (lambda: px.Euclidean(weights=[1, np.inf]), "weights"),
        (lambda: px.Euclidean(weights=[0, 0]), "weights are all zero"),
        (lambda: px.Euclidean(weights=[[1, 1]] * 2), "weights"),
        (lambda: px.Euclidean(weights=[1, 1])([1], [2]), "features"),
        (lambda: px.Euclidean(weights={"a": 1})([1], [2]), "weights are given by name"),
        (lambda: px.Euclidean(weights={"a": 1})({"b": 1}, {"b": 2}), "weights lacks"),
        (lambda: px.Euclidean(columns=3), "columns"),
        (lambda: px.Euclidean(mean=[1]), "no use for mean"),
        (lambda: px.Euclidean(missing="mean")([1], [2]), r"\.fit"),
        (lambda: px.Euclidean.fit([[1, None]], missing="mean"), "only missing values in column 1"),
        (lambda: px.Mahalanobis([[1, 2], [2, 1]]), "indefinite"),
        (lambda: px.Mahalanobis([[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: px.Mahalanobis(np.ones((2, 3))), "square"),
        (lambda: px.Mahalanobis(np.eye(2), np.eye(2)), "not both"),
        (lambda: px.Mahalanobis(np.eye(2), units=[1, 0]), "units"),
        (lambda: px.Mahalanobis.fit([[1, 2]]), "2 rows"),
        (lambda: px.Mahalanobis.fit(np.zeros((2, 10**6))), "too large for memory"),
        (lambda: px.StandardizedEuclidean([1, -1]), "deviations"),
        (lambda: px.StandardizedEuclidean([1e307], weights=[1e-79]), "weights are too small"),
        (lambda: px.Mahalanobis.fit([[0], [1e-320]]), "too small"),
        (lambda: px.LogRange.fit(np.empty((0, 2))), "empty"),
        (lambda: px.LogRange.fit([[-1e308], [1e308]]), "ranges"),
        (lambda: px.DiscreteTanimotoDistance()(["a"], ["b"]), "absent="),
        (lambda: px.DiscreteTanimotoDistance(absent=np.nan), "absent"),
        (lambda: px.Hamming(missing="mean", mean=["a", None]), "mean"),
        (lambda: px.Jaccard(missing="mean", mean=[0.5, 1])([None, 1], [1, 1]), "fill"),
    ],
)
def test_invalid_parameters_are_rejected(construct, message):
    with pytest.raises((ValueError, TypeError), match=message):
        construct()


def test_zero_weight_column_accepts_any_type():
    frame = pd.DataFrame({"id": ["x", "y"], "a": [0, 3], "b": [0, 4]})
    measure = px.Euclidean(weights={"id": 0, "a": 1, "b": 1})
    assert px.pairwise(frame, None, measure)[0, 1] == 5
    assert px.point_to_set(frame, frame, measure, how="centroid").tolist() == [2.5, 2.5]
    assert_same(px.center(frame, measure, how="centroid").point, np.array([np.nan, 1.5, 2]))
    measure = px.Euclidean(weights=[0, 1])
    assert px.center(frame[["a", "b"]], measure, how="centroid").point.tolist() == [1.5, 2]


def test_imputed_mean_is_not_rounded_to_float32():
    X = np.array([[1e5], [1e5 + 1], [1e5 + 1], [np.nan]], "f4")
    assert px.pairwise(X, None, px.Euclidean(missing="mean"))[3, 1] == np.float32(1 / 3)


@pytest.mark.parametrize("row_count", [12, 30])
def test_mahalanobis_needs_more_rows_than_features(row_count, rng):
    with pytest.raises(ValueError, match=f"{row_count} rows of 30 .* covariance="):
        px.pairwise(rng.normal(size=(row_count, 30)), measure="mahalanobis")
