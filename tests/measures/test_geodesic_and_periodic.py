"""Tests great-circle distances and measures with periodic features."""

import math
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import assert_same, check_entry_points
from samples import parametrize_dtype
from scipy.cluster.hierarchy import linkage
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import haversine_distances

import proxim as px
import proxim.dask
from proxim.sklearn import KMedoids

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("x", "y", "km"),
    [
        ([0, 179], [0, -179], 222.3901604671),
        ([51.5, -0.125], [48.875, 2.375], 341.8271396693),
        ([45, 7], [45, 7 + 2**-30], 7.322690940249e-8),
        ([10, 20], [-10, -160 + 2**-20], 20015.1143376),
        ([90, 3], [90, -70], 0),
        ([12, 180], [12, -180], 0),
    ],
)
def test_great_circle_matches_worked_examples(x, y, km):
    assert px.GreatCircle()(x, y) == pytest.approx(km, 1e-11, 0)
    assert px.pairwise([x], [y], "great_circle").item() == pytest.approx(km, 1e-11, 0)


@parametrize_dtype
@pytest.mark.parametrize("angles", ["degrees", "radians"])
def test_nearby_and_antipodal_points_match_oracle(angles, dtype, rng):
    measure = px.GreatCircle(angles=angles)
    for location in ([48, 11], [0, 180], [-89.999, 40], [-33, 300.5], [7, -140]):
        offsets = rng.normal(size=(12, 2)) * np.logspace(-11, 1, 12)[:, None]
        rows = np.vstack([location, location + offsets, (location + offsets) * [-1, 1] - [0, 180]])
        rows[:, 0] = rows[:, 0].clip(-89.9999, 89.9999)
        rows = (rows if angles == "degrees" else np.radians(rows)).astype(dtype)
        check_entry_points(measure, rows[:1], rows[1:])
        matrix = px.pairwise(rows, None, measure)
        assert_same(matrix, matrix.T)
        assert not matrix.diagonal().any()


def test_haversine_matches_scikit_learn(rng):
    X = rng.uniform(-1, 1, (50, 2)) * [np.pi / 2, np.pi]
    np.testing.assert_allclose(px.pairwise(X, None, "haversine"), haversine_distances(X), 1e-11)


def test_coordinate_columns_are_selected_by_name(rng):
    X = rng.uniform(-90, 90, (5, 2))
    expected = px.pairwise(X, None, "great_circle")
    mixed_case_frame = pd.DataFrame({"LNG": X[:, 1], "town": list("abcde"), "Lat": X[:, 0]})
    long_name_frame = pd.DataFrame({"longitude": X[:, 1], "latitude": X[:, 0]})
    for measure in (px.GreatCircle(), px.GreatCircle.fit(mixed_case_frame)):
        assert_same(px.pairwise(mixed_case_frame, long_name_frame, measure), expected)
        assert_same(px.pairwise(X, mixed_case_frame.iloc[:, ::-1], measure), expected)
        assert_same(
            px.Index(long_name_frame, measure).nearest(mixed_case_frame, 5).values,
            np.sort(expected),
        )
        assert measure(mixed_case_frame.iloc[0], long_name_frame.iloc[1]) == pytest.approx(
            expected[0, 1]
        )
        assert (
            px.center(mixed_case_frame, measure, how="medoid").index
            == expected.sum(axis=1).argmin()
        )
    xy_frame = pd.DataFrame({"x": X[:, 1], "y": X[:, 0]})
    assert_same(px.pairwise(xy_frame, None, px.GreatCircle(columns=["y", "x"])), expected)
    with pytest.raises(ValueError, match="no columns named 'lat' or 'latitude'"):
        px.pairwise(xy_frame, None, "great_circle")
    with pytest.raises(ValueError, match="2 columns named 'lat'"):
        px.pairwise(mixed_case_frame.assign(latitude=0), None, "great_circle")


def test_pickled_index_preserves_longitude_first_order():
    towns = pd.DataFrame({"lon": [2.35, -0.12], "lat": [48.85, 51.5]})
    index = pickle.loads(pickle.dumps(px.Index(towns, "great_circle")))
    assert not index.nearest(towns).values.any()
    with pytest.raises(ValueError, match="Y has its longitude first"):
        index.nearest(towns.to_numpy())


def test_invalid_coordinates_are_rejected():
    X = np.array([[10.0, 20], [-122, 37]])
    for call in (
        px.Index,
        lambda X, measure: px.nearest(X, None, measure),
        lambda X, measure: measure(*X),
    ):
        with pytest.raises(ValueError, match=r"column 0 is -122.*longitude comes first"):
            call(X, px.GreatCircle())
    with pytest.raises(ValueError, match=r"row 0, column 0 is 10.*in degrees"):
        px.pairwise(X, None, "haversine")
    with pytest.raises(ValueError, match="3 features, but GreatCircle needs two"):
        px.GreatCircle()(np.ones(3), np.ones(3))
    X[1] = 5, np.nan
    with pytest.raises(ValueError, match="row 1, column 1 is missing"):
        px.pairwise(X, None, "great_circle")
    check_entry_points(px.GreatCircle(missing="skip"), X, X)


@parametrize_dtype
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 2.5, 40, math.inf])
def test_periodic_minkowski_matches_oracle(p, dtype, rng):
    periods = [24, None, 0.1, math.inf, 360]
    rows = rng.normal(size=(6, 5)) * [[1], [10], [300], [1e12], [1], [1]]
    rows[4], rows[5] = [12 - 1e-6, 1, 0.1, 1, 360 - 1e-4], [-12, 1, -1e-9, 1, 1e-10]
    rows = rows.astype(dtype)
    check_entry_points(px.Minkowski(p, periods=periods), rows, rows)
    check_entry_points(px.Minkowski(p, periods=periods), rows * 1e-30, rows[:2] * 1e20)
    rows[0, 0] = rows[2, 1] = np.nan
    measure = px.Minkowski(p, periods=periods, weights=[2, 1, 0, 0.5, 3], missing="skip")
    check_entry_points(measure, rows, rows)


def test_periodic_search_matches_scipy_kd_tree(rng):
    X = rng.random((300, 3)) * [1, 2, 3]
    for measure_class in (px.Euclidean, px.Manhattan, px.Chebyshev):
        values, indices = KDTree(X, boxsize=[1, 2, 3]).query(X, 5, p=measure_class.p)
        actual = px.nearest(X, X, measure_class(periods=[1, 2, 3]), k=5)
        np.testing.assert_allclose(actual.values, values, 1e-12)
        assert_same(actual.indices, indices)


def test_periods_are_matched_by_column_name():
    x, y = {"hour": 23, "size": 0}, {"size": 4, "hour": 2}
    for periods in ({"hour": 24}, pd.Series({"size": math.inf, "hour": 24})):
        assert px.SqEuclidean(periods=periods)(x, y) == 25
    assert px.Euclidean(periods={"hour": 24}, weights={"size": 0, "hour": 4})(x, y) == 6
    assert px.Manhattan(periods=[1, 2])([True, True], [False, False]) == 1
    assert not px.check_axioms(px.Euclidean(periods=[24, None])).violations.keys() - {"identity"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.Euclidean(periods=24), "one period per feature"),
        (lambda: px.Euclidean(periods=[0]), "periods must be positive"),
        (lambda: px.Euclidean(periods=[np.nan]), "periods must be a number"),
        (lambda: px.Euclidean(periods=[1], weights=[1, 2]), "periods has 1 entries"),
        (lambda: px.Euclidean(periods=[1])([1, 2], [1, 2]), "has 2 features"),
        (lambda: px.Euclidean(periods={"a": 1})({"b": 1}, {"b": 1}), "periods names"),
        (lambda: px.Euclidean(periods={"a": 1})([1], [1]), "periods are given by name"),
        (lambda: px.Euclidean(periods=[1], missing="mean"), "no meaning"),
        (lambda: px.center([[1]], px.Euclidean(periods=[1]), how="centroid"), "mean vectors"),
        (lambda: px.center([[1, 2]], "great_circle", how="centroid"), "mean vectors"),
        (lambda: px.set_to_set([[0]], [[1]], px.Euclidean(periods=[3]), how="ward"), "ward"),
        (lambda: px.GreatCircle(0), "radius"),
        (lambda: px.GreatCircle(angles="turns"), "angles"),
    ],
)
def test_invalid_periodic_and_geographic_options_are_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("measure", [px.GreatCircle(), px.Euclidean(periods=[180, 360])], ids=repr)
def test_single_linkage_wraps_at_antimeridian(measure, rng):
    X = rng.uniform([-60, 170], [60, 190], (4000, 2))
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    heights = linkage(px.pairwise(X, None, measure, condensed=True), "single")[:, 2]
    assert_same(np.asarray(px.cluster.linkage(X, measure, how="single"))[:, 2], heights)


def test_query_and_reference_may_use_different_coordinate_aliases():
    cities = {"latitude": [52.5, 48.9], "longitude": [13.4, 2.3], "people": [3, 2]}
    query = {"lon": 2.3, "lat": 48.9}
    for actual in (
        px.nearest(query, cities, "great_circle"),
        px.Index(cities, "great_circle").nearest(query),
    ):
        assert (actual.values.item(), actual.indices.item()) == (0, 1)


def test_long_is_alias_of_longitude():
    expected = px.pairwise([[1, 3], [2, 5]], None, "great_circle")
    for columns in ({"Long": [3, 5]}, {"long": [0, 1], "lon": [3, 5]}):
        assert_same(px.pairwise(columns | {"lat": [1, 2]}, None, "great_circle"), expected)


def test_array_query_against_longitude_first_frame_is_rejected():
    towns = pd.DataFrame({"lon": [2.35, -0.12], "lat": [48.85, 51.5]})
    with pytest.raises(ValueError, match="Y has its longitude first, and X has no column names"):
        px.Index(towns, "great_circle").nearest(towns.to_numpy())
    ordered = towns[["lat", "lon"]]
    assert not px.paired(ordered, ordered.to_numpy(), "great_circle").any()


CALLS = {
    "one pair": lambda X, measure: measure(*X),
    "pairwise": lambda X, measure: px.pairwise(X, None, measure),
    "query": lambda X, measure: px.nearest(X[1], X[:1], measure),
    "index": px.Index,
    "pandas": lambda X, measure: px.Index(pd.DataFrame(X, columns=["lat", "long"]), measure),
    "polars": lambda X, measure: px.Index(pl.DataFrame({"lon": X[:, 1], "lat": X[:, 0]}), measure),
    "dbscan": lambda X, measure: px.cluster.dbscan(X, measure, threshold=1),
    "KMedoids": lambda X, measure: KMedoids(measure, n_clusters=1).fit(X),
    "dask": lambda X, measure: proxim.dask.pairwise(da.from_array(X), None, measure).compute(),
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_longitudes_beyond_one_period_are_rejected(call, dtype):
    for longitude in (-999, 9999, 360.001):
        with pytest.raises(ValueError, match="longitude beyond one turn in degrees"):
            call(np.array([[0, 0], [1, longitude]], dtype), px.GreatCircle())
    with pytest.raises(ValueError, match="probably in degrees"):
        call(np.array([[0, 0], [1.35, 103.8]], dtype), px.GreatCircle(1, "radians"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("name", "full_turn"), [("great_circle", 360), ("haversine", 2 * np.pi)])
def test_longitude_of_one_full_period_is_accepted(name, full_turn, dtype):
    assert px.pairwise(np.array([[0, full_turn], [0, -full_turn]], dtype), None, name).max() < 1e-6
