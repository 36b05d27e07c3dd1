"""In fitting, whole-number weights equal repeated rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import REGISTRY, parametrize_cases
from scipy.sparse import csr_array

import proxim as px


@parametrize_cases(REGISTRY)
def test_weights_equal_repeated_rows(case, rng):
    weights = rng.integers(0, 4, 40)
    for policy in ["raise"] * (case.info.domain != "mixed") + case.missing_policies:
        X = case.make_rows(rng, 40, 4, missing_rate=0.15 * (policy != "raise"))
        X[rng.random(X.shape) < 0.2 * (case.info.name != "aitchison")] = 0
        expected = px.pairwise(X, None, case.fit(X.repeat(weights, axis=0), missing=policy))
        for rows in (X, csr_array(X)):
            measure = case.fit(rows, missing=policy, sample_weight=weights)
            assert_allclose(px.pairwise(X, None, measure), expected, 1e-10, 1e-12)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (2**40, 1), (0, 2.0**900), (0, 2.0**-900)])
def test_deviations_match_numpy_at_any_magnitude(container, offset, scale, rng):
    X, weights = rng.integers(0, 9, (40_000, 3)).astype(float), 1 + rng.random(40_000)
    X[:, 2] = 7
    squares = weights @ (X - np.average(X, 0, weights)) ** 2 * [1, 1, 0]
    measure = px.fit("seuclidean", container((X + offset) * scale), sample_weight=weights)
    assert_allclose(measure.deviations, scale * np.sqrt(squares / (weights.sum() - 1)), 1e-12)


def test_covariance_matches_numpy(rng):
    X, weights = rng.normal(size=(30, 3)).astype("f4"), rng.integers(0, 9, 30)
    measure = px.Mahalanobis.fit(X, sample_weight=weights)
    assert_allclose(measure.covariance, np.cov(X.T.astype(float), fweights=weights), 1e-12)
    huge = px.Mahalanobis.fit(X, sample_weight=weights * 1e300)
    assert_allclose(huge.covariance, np.cov(X.T.astype(float), fweights=weights, ddof=0), 1e-12)


@pytest.mark.parametrize("weight", [1, 0.1, 1e-300])
def test_equal_weights_up_to_one_equal_no_weights(weight, rng):
    X = rng.normal(size=(10, 2))
    measure = px.fit("mahalanobis", X, sample_weight=np.full(10, weight))
    assert_allclose(measure.covariance, np.cov(X.T), 1e-12)


def make_table():
    return pd.DataFrame(
        {
            "age": [99, -5, 20, 30, None, 60],
            "town": ["Ayr", "Ayr", "Ayr", "Ely", "Rye", None],
            "date": pd.to_datetime(["1990", "2050", "2001", "2002", "2004", None]),
            "count": [0, 0, 1, 3, 2, 1],
        }
    )


@pytest.mark.parametrize("measure", ["gower", px.Hamming(missing="mean")], ids=str)
def test_tables_and_dask_frames_omit_rows_of_weight_zero(measure):
    table = make_table()
    expected = px.fit(measure, table.loc[table.index.repeat(table["count"])])
    assert px.fit(measure, table, sample_weight=table["count"]) == expected
    frame = dd.from_pandas(table, 3)
    assert px.dask.fit(measure, frame, sample_weight=frame["count"]).compute() == expected


@pytest.mark.parametrize("chunk_size", [10, 40])
@pytest.mark.parametrize("measure", ["gower", "log_range", px.Mahalanobis(missing="mean")], ids=str)
def test_dask_arrays_match_local_fit(measure, chunk_size, rng):
    X, weights = rng.normal(size=(40, 3)), rng.random(40) * (np.arange(40) >= 12)
    chunks = da.from_array(X, (chunk_size, -1))
    actual = px.dask.fit(measure, chunks, sample_weight=weights).compute()
    expected = px.fit(measure, X, sample_weight=weights)
    assert_allclose(px.pairwise(X, None, actual), px.pairwise(X, None, expected), 1e-12)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
@pytest.mark.parametrize("shape", [px.Hyperplane, px.Hypersphere, px.Ellipsoid])
def test_shapes_equal_those_of_repeated_rows(shape, container, rng):
    X, weights = rng.normal(size=(30, 3)), rng.integers(0, 5, 30)
    expected = shape.fit(X.repeat(weights, axis=0)).distance(X)
    assert_allclose(shape.fit(container(X), sample_weight=weights).distance(X), expected, 1e-8)


@pytest.mark.parametrize("measure", ["seuclidean", px.StandardizedEuclidean(missing="skip")])
def test_clustering_fits_with_its_weights(measure, rng):
    X, weights = rng.normal(size=(40, 5)), rng.integers(1, 3, 40)
    weights[X[:, 0].argmax()] = 60
    if measure != "seuclidean":  # The weighted median row has 2 values, so 1 value is sufficient.
        X[X[:, 0].argmax(), 2:] = X[:3, 1:] = np.nan
    rows, labels = np.arange(40).repeat(weights), np.arange(40) % 2
    options = {"measure": measure, "sample_weight": weights}
    assert_allclose(
        px.cluster.silhouette(X, labels, **options)[rows],
        px.cluster.silhouette(X[rows], labels[rows], measure),
        atol=1e-12,
    )
    assert_array_equal(
        px.cluster.dbscan(X, threshold=0.9, min_samples=4, **options)[rows],
        px.cluster.dbscan(X[rows], measure, threshold=0.9, min_samples=4),
    )
    assert px.cluster.kmedoids(X, n_clusters=1, **options).loss == pytest.approx(
        px.cluster.kmedoids(X[rows], measure, n_clusters=1).loss
    )
    expected = px.center(X[rows], measure, how="median_center").index
    assert px.center(X, how="median_center", **options).index == rows[expected]


@pytest.mark.parametrize("measure", ["seuclidean", "gower", px.Hamming(missing="mean")], ids=str)
def test_errors_give_the_original_row(measure):
    with pytest.raises(ValueError, match="row 2"):
        px.fit(measure, [[0], [1], [np.inf]], sample_weight=[0, 1, 1])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "negative"),
        ([1, np.inf, 1], "infinite"),
        ([1, 1], "length 2"),
        ([0, 0, 0], "zero for every row"),
        ([0, 1, 0], "at least 2 rows"),
        (pd.Series([1, 2, 3], index=[2, 1, 0]), "another order"),
    ],
)
def test_invalid_weights_raise(weights, message):
    with pytest.raises(ValueError, match=message):
        px.fit("seuclidean", pd.DataFrame({"a": [0, 1, 5]}), sample_weight=weights)
