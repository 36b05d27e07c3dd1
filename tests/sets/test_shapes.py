"""Tests the fitting of and distances to hyperplanes, hyperspheres and ellipsoids."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

import proxim as px

SHAPES = {"hyperplane": px.Hyperplane, "hypersphere": px.Hypersphere, "mahalanobis": px.Ellipsoid}
parametrize_shapes = pytest.mark.parametrize(("how", "shape"), SHAPES.items())


def test_distances_to_explicit_shapes(rng):
    X, vector = rng.normal(size=(9, 3)), np.array([1.0, 2, 2])
    for scale in (1, 1e300, 1e-300):
        actual = px.Hyperplane(vector * scale, 4 * scale).distance(X)
        np.testing.assert_allclose(actual, np.abs(X @ vector + 4) / 3, rtol=1e-12)
    radii = np.linalg.norm(X - vector, axis=1)
    np.testing.assert_allclose(px.Hypersphere(vector, 3).distance(X), abs(radii - 3), rtol=1e-12)
    np.testing.assert_allclose(px.Ellipsoid(vector, 4 * np.eye(3)).distance(X), radii / 2, 1e-12)


def test_plane_is_fitted_by_total_least_squares(rng):
    C = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3)) + 5
    min_variance = np.linalg.eigvalsh(np.cov(C.T, bias=True))[0]
    assert (px.Hyperplane.fit(C).distance(C) ** 2).mean() == pytest.approx(min_variance, 1e-10)
    assert px.Hyperplane.fit([[0, 1], [2, 1]]).distance([[7, 4]]).tolist() == [3]


def test_sphere_is_fitted_by_geometric_least_squares(rng):
    angles = rng.uniform(0, 2, 50)
    C = 3 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(size=(50, 2)) / 10
    solution = least_squares(
        lambda v: np.linalg.norm(C - v[:2], axis=1) - v[2], [0, 0, 3], xtol=1e-14, ftol=1e-14
    )
    sphere = px.Hypersphere.fit(C)
    assert [*sphere.center, sphere.radius] == pytest.approx(solution.x, abs=1e-6)


def test_ellipsoid_fit_uses_mean_and_covariance(rng):
    C, X = rng.normal(size=(2, 30, 3))
    differences = X - C.mean(axis=0)
    expected = np.sqrt((differences * np.linalg.solve(np.cov(C.T), differences.T).T).sum(axis=1))
    np.testing.assert_allclose(px.Ellipsoid.fit(C).distance(X), expected, rtol=1e-12)


@parametrize_shapes
@pytest.mark.parametrize(("scale", "offset"), [(2.0**900, 0), (2.0**-900, 0), (1, 2.0**31)])
def test_fits_at_large_offsets_and_extreme_magnitudes(how, shape, scale, offset, rng):
    C, X = np.round(rng.normal(size=(2, 30, 3)) * 256) / 256
    actual = shape.fit(C * scale + offset).distance(X * scale + offset)
    expected = shape.fit(C).distance(X)
    # A center is a float64 vector, so its precision is limited to np.spacing(offset).
    error_bound = 1e-12 + 4 * np.spacing(offset)
    np.testing.assert_allclose(
        actual / (1 if how == "mahalanobis" else scale), expected, 0, error_bound
    )


@parametrize_shapes
def test_point_to_set_fits_each_set(how, shape, rng):
    C, labels = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"]), np.arange(40) % 2
    actual = px.point_to_set(C[["b", "a"]], C, how=how, labels=labels)
    expected = [shape.fit(C[labels == label]).distance(C[["b", "a"]]) for label in (0, 1)]
    np.testing.assert_allclose(actual.T, expected, atol=1e-12)
    assert shape.fit(C).distance(C.astype("f4")).dtype == np.float32


def test_shape_parameters_are_matched_by_column_name():
    row = {"b": [0], "a": [3]}
    assert px.Hyperplane({"a": 1, "b": 0}).distance(row).tolist() == [3]
    assert px.Hypersphere({"a": 1, "b": 0}, 0, columns=["b", "a"]).distance(row).tolist() == [2]
    assert px.Ellipsoid({"a": 1, "b": 0}, np.diag([4, 1])).distance(row).tolist() == [1]


@parametrize_shapes
def test_degenerate_sets_are_rejected(how, shape):
    line = np.arange(9)[:, None] * [0.1, 0.2, 0.7]
    for C in (line, line[:1], line[[1] * 9]):
        with pytest.raises(ValueError, match="the set 'x' of C is degenerate"):
            px.point_to_set(line, C, how=how, labels=["x"] * len(C))
    with pytest.raises(ValueError, match="empty"):
        shape.fit(line[:0])
    with pytest.raises(ValueError, match="missing"):
        shape.fit([[0], [1], [None]])


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: px.Hyperplane([0, 0]), "non-zero"),
        (lambda: px.Hyperplane([1, 0], np.inf), "finite"),
        (lambda: px.Hyperplane([1, 0], columns=["a"]), "columns"),
        (lambda: px.Hypersphere([0, 0], -1), "radius"),
        (lambda: px.Hypersphere([0, 0], 1).distance([[1]]), "features"),
        (lambda: px.Ellipsoid([0, 0], np.ones((2, 2))), "singular"),
        (lambda: px.Ellipsoid([0, 0], None), "covariance"),
    ],
)
def test_invalid_parameters_are_rejected(construct, message):
    with pytest.raises((ValueError, TypeError), match=message):
        construct()


@pytest.mark.parametrize("shape", [px.Hyperplane, px.Hypersphere])
def test_deviations_that_overflow_float64_are_rejected(shape):
    X = [[1.7e308, 1, 2], [-1.7e308, 3, 1], [-1.7e308, 0, 5], [-1e308, 2, 2], [-1e308, 7, 1]]
    with pytest.raises(ValueError, match="further from their mean"):
        shape.fit(X)


@pytest.mark.parametrize("scales", [(1, 1, 1), (100, 1, 1), (30, 30, 1)])
def test_sphere_of_stretched_points_is_a_minimum(scales, rng):
    X = rng.normal(size=(3000, 3)) * scales
    sphere = px.Hypersphere.fit(X)

    def compute_deviations(center):
        radii = np.linalg.norm(X - center, axis=1)
        return radii - radii.mean()

    refined = least_squares(compute_deviations, sphere.center, xtol=1e-15, ftol=1e-15, gtol=1e-15)
    assert (sphere.distance(X) ** 2).sum() == pytest.approx(2 * refined.cost, rel=1e-9)
