"""Tests Gower and LogRange on rows outside the fitted ranges."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import proxim as px
from proxim._utils.serialization import FORMAT_VERSIONS

REFERENCE = {"x": [0, 5, 10]}


@pytest.mark.parametrize("measure", ["gower", "gower_similarity", "log_range"])
def test_query_beyond_range_finds_nearest_row(measure, make_frame):
    query, reference = make_frame({"x": [20]}), make_frame(REFERENCE)
    assert px.nearest(query, reference, measure).indices.tolist() == [[2]]
    assert px.Index(reference, measure).nearest(query).indices.tolist() == [[2]]


def test_kmedoids_predicts_nearest_cluster_beyond_range():
    pytest.importorskip("sklearn")
    model = px.sklearn.KMedoids("gower", n_clusters=2).fit([[10], [11], [12], [48], [49], [50]])
    assert model.predict([[90], [-90]]).tolist() == model.labels_[[5, 0]].tolist()


def test_log_range_is_undefined_where_the_mean_exceeds_one():
    actual = px.pairwise([[30, 0]], [[10, 0], [15, 0], [20, 0], [0, 0]], px.LogRange([10, 10]))
    np.testing.assert_allclose(actual, [[np.inf, -np.log10(0.25), -np.log10(0.5), np.nan]], 1e-12)
    assert px.LogRange([10, 10], clip=True)([30, 0], [0, 0]) == pytest.approx(-np.log10(0.5))


def compute_exact_gower(x, y, measure):
    total = total_weight = shared_count = 0
    max_term = 1 if measure.clip else np.inf
    for a, b, weight, scale in zip(
        x, y, map(Fraction, measure.weights), measure.scales, strict=True
    ):
        if np.isnan(a) or np.isnan(b):
            continue
        difference = abs(Fraction(a) - Fraction(b))
        term = (
            min(max_term, difference / Fraction(scale.range)) if scale.range else bool(difference)
        )
        total, shared_count = total + weight * term, shared_count + 1
        total_weight += weight * (scale.kind != "presence" or bool(a or b))
    return float(total / (total_weight or 1)) if shared_count >= measure.min_shared else np.nan


@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("last_kind", ["nominal", "presence"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("fitted_scale", "query_scale"), [(1, 5), (1e-300, 1e-5), (1e300, 1.7e308), (1, 1e307)]
)
def test_gower_matches_exact_arithmetic(clip, last_kind, container, fitted_scale, query_scale):
    rng = np.random.default_rng(0)

    def draw_rows(scale):
        numbers = rng.uniform(-1, 1, (12, 3)) * scale * rng.integers(2, size=(12, 3))
        return np.column_stack([numbers, rng.integers(9, size=12), rng.integers(2, size=12)])

    options = {"kinds": {3: "nominal", 4: last_kind}, "weights": [3, 0.1, 1, 2, 0.7], "clip": clip}
    training, X = draw_rows(fitted_scale), draw_rows(query_scale)
    X[rng.random(X.shape) < 0.15] = np.nan
    measure = px.Gower.fit(training, **options)
    expected = np.array([[compute_exact_gower(x, y, measure) for y in X] for x in X])
    assert (np.nanmax(expected) > 1) != clip
    np.testing.assert_allclose(px.pairwise(container(X), None, measure), expected, 1e-12)
    np.testing.assert_allclose([measure(X[0], y) for y in X], expected[0], 1e-12)
    for similarity in (
        px.GowerSimilarity.fit(training, **options),
        px.to_similarity(measure, "complement"),
    ):
        np.testing.assert_allclose(px.pairwise(X, None, similarity), 1 - expected, 1e-12, 1e-12)


def test_mean_is_finite_where_one_term_overflows():
    measure = px.Gower.fit([[0, 0], [1e-10, 1]], weights=[1e-20, 1])
    x, y = [1e308, 0], [-1e308, 1]
    assert measure(x, y) == pytest.approx(compute_exact_gower(x, y, measure), rel=1e-12)
    assert px.Gower.fit([[0], [1e-10]])([1e308], [0]) == np.inf


def test_gower_is_bounded_by_one_within_fitted_ranges():
    rng = np.random.default_rng(0)
    for _ in range(100):
        corners, weights = [np.zeros(5), rng.random(5)], rng.random(5)
        assert 1 - 1e-15 < px.pairwise(corners, None, px.Gower(weights=weights))[0, 1] <= 1


def test_constant_column_term_is_capped_at_one():
    assert px.Gower.fit([[3, 0], [3, 1]])([3, 0], [900, 0]) == 0.5


@pytest.mark.parametrize("cls", [px.Gower, px.GowerSimilarity, px.LogRange])
def test_formats_before_3_load_with_clip(cls, monkeypatch):
    measure = cls.fit(REFERENCE)
    assert not pickle.loads(pickle.dumps(measure)).clip
    monkeypatch.setitem(FORMAT_VERSIONS, "measure", 2)
    assert pickle.loads(pickle.dumps(measure)) == cls.fit(REFERENCE, clip=True)


def test_bounds_depend_on_clip():
    assert px.Gower(clip=True).bounds == px.GowerSimilarity(clip=True).bounds == (0, 1)
    assert (px.Gower().bounds, px.GowerSimilarity().bounds) == ((0, np.inf), (-np.inf, 1))
    with pytest.raises(TypeError, match="clip"):
        px.Gower(clip="no")
