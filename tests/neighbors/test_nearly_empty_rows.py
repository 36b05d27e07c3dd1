"""Checks that searches exclude nearly empty rows, and that medoids prefer complete rows."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import proxim as px
import proxim.dask
from proxim.numba import Rows
from proxim.sklearn import KMedoids, NeighborsTransformer

SKIPPING_EUCLIDEAN = px.Euclidean(missing="skip")
NEARLY_EMPTY = [0, 1, 2, 17]  # Rows 0-2 are the majority of the first 5-row Dask chunk.
OTHER_ROWS = np.setdiff1d(np.arange(30), NEARLY_EMPTY)
LIBRARIES = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def make_rows():
    rows = np.random.default_rng(0).normal(size=(30, 6)) + 6 * (np.arange(30) % 2)[:, None]
    rows[NEARLY_EMPTY, 2:] = np.nan
    rows[0, 0] = 40  # An outlier that would widen a fitted range.
    rows[5, 3:] = rows[8, 5] = np.nan  # Row 5 has exactly half the median known-feature count.
    return rows


def list_skipping_measures():
    for info in px.list_measures():
        if info.measure.domain in ("real", "mixed") and "skip" in info.measure._policies:
            try:
                yield info.measure.fit(make_rows(), missing="skip")
            except (TypeError, ValueError):  # unsupported parameters or feature count
                continue
    yield px.to_similarity(SKIPPING_EUCLIDEAN, how="reciprocal")


def compute_neighbor_matrix(rows, measure, skip_self):
    """Return sign * value, with NaN for every pair that the search excludes."""
    matrix = measure._sign * px.pairwise(rows, None, measure)
    matrix[:, NEARLY_EMPTY] = np.nan
    if skip_self:
        np.fill_diagonal(matrix, np.nan)
    return matrix


def sort_neighbors(matrix, k):
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.where(np.isnan(np.take_along_axis(matrix, indices, 1)), matrix.shape[1], indices)


@pytest.mark.parametrize("skip_self", [True, False])
@pytest.mark.parametrize("measure", list(list_skipping_measures()), ids=lambda m: type(m).__name__)
def test_searches_exclude_nearly_empty_rows(measure, skip_self):
    rows = make_rows()
    reference, queries = (None, None) if skip_self else (rows, rows)
    matrix = compute_neighbor_matrix(rows, measure, skip_self)
    index, prepared = px.Index(rows, measure), Rows(rows, measure)
    prepared_reference = None if skip_self else prepared
    for k in (1, 3, 29):
        expected = sort_neighbors(matrix, k)
        values, indices = px.nearest(rows, reference, measure, k=k)
        assert_array_equal(indices, expected)
        assert_array_equal(measure._sign * values, np.sort(matrix, axis=1)[:, :k])
        assert_array_equal(index.nearest(queries, k).indices, expected)
        assert_array_equal(prepared.nearest(k, prepared_reference), (values, indices))
    signed_threshold = np.nanmedian(matrix)
    threshold, is_close = measure._sign * signed_threshold, matrix <= signed_threshold
    for actual in (
        px.within(rows, reference, measure, threshold=threshold),
        index.within(queries, threshold=threshold),
        px.Within(*prepared.within(threshold, prepared_reference), matrix.shape),
    ):
        assert_array_equal(actual.indices, np.nonzero(is_close)[1])
        assert_array_equal(np.diff(actual.indptr), is_close.sum(axis=1))
        assert_array_equal(measure._sign * actual.values, matrix[is_close])


@pytest.mark.parametrize("convert", [csr_array, np.float32, pd.DataFrame, pl.DataFrame])
def test_containers_give_the_same_neighbors(convert):
    expected = sort_neighbors(compute_neighbor_matrix(make_rows(), SKIPPING_EUCLIDEAN, True), 2)
    assert_array_equal(
        px.nearest(convert(make_rows()), None, SKIPPING_EUCLIDEAN, k=2).indices, expected
    )


@pytest.mark.parametrize("measure", [SKIPPING_EUCLIDEAN, px.Gower()], ids=repr)
def test_dask_uses_the_median_of_the_whole_reference(measure):
    rows = make_rows()
    chunked = da.from_array(rows, (5, -1))
    frame = dd.from_pandas(pd.DataFrame(rows).add_prefix("x"), chunksize=3)
    expected = px.nearest(rows, None, measure, k=4).indices
    for data in (chunked, frame):
        assert_array_equal(proxim.dask.nearest(data, None, measure, k=4).indices, expected)
    threshold = np.median(px.pairwise(rows, None, measure))
    actual = proxim.dask.within(chunked, None, measure, threshold=threshold).compute()
    assert_array_equal(actual.indices, px.within(rows, None, measure, threshold=threshold).indices)
    for how in ("min", "medoid"):
        for labels in (None, np.minimum(np.arange(30) // 2, 3)):
            assert_allclose(
                proxim.dask.point_to_set(chunked, chunked, measure, how=how, labels=labels),
                px.point_to_set(rows, rows, measure, how=how, labels=labels),
                rtol=1e-12,
            )


def test_estimators_exclude_nearly_empty_rows():
    rows = make_rows()
    graph = NeighborsTransformer(SKIPPING_EUCLIDEAN, n_neighbors=3).fit_transform(rows)
    assert set(graph.indices) == set(OTHER_ROWS)
    model = KMedoids("gower", n_clusters=2).fit(rows)
    expected = px.cluster.kmedoids(rows, "gower", n_clusters=2)
    assert_array_equal(model.medoid_indices_, expected.medoids)
    assert model.inertia_ == expected.loss


@pytest.mark.parametrize("measure_class", [px.Gower, px.Euclidean])
def test_explicit_min_shared_disables_exclusion(measure_class):
    rows = make_rows()
    measure = pickle.loads(pickle.dumps(measure_class.fit(rows, missing="skip", min_shared=1)))
    assert measure != measure_class.fit(rows, missing="skip")
    for variant in (measure, px.to_similarity(measure, how="reciprocal")):
        assert px.nearest(rows, rows, variant).indices[17, 0] == 17
        assert Rows(rows, variant).nearest(29)[1].max() < 30
    assert len(px.cluster.linkage(rows, measure, how="single")) == 29


def test_zero_weight_columns_are_not_counted_as_missing():
    measure = px.Euclidean(missing="skip", weights=[1, 1, 0, 0, 0, 0])
    assert_array_equal(px.nearest(make_rows(), make_rows(), measure).indices[:, 0], range(30))


def test_infinite_value_in_excluded_row_is_rejected():
    rows = make_rows()
    rows[17, 0] = np.inf
    with pytest.raises(ValueError, match="row 17"):
        px.nearest(rows[3:5], rows, SKIPPING_EUCLIDEAN)


def test_nearest_member_of_a_set_is_not_nearly_empty():
    rows, labels = make_rows(), np.minimum(np.arange(30) // 2, 2)
    matrix = compute_neighbor_matrix(rows, SKIPPING_EUCLIDEAN, False)
    expected = np.column_stack([np.fmin.reduce(matrix[:, labels == n], axis=1) for n in range(3)])
    assert_array_equal(
        px.point_to_set(rows, rows, SKIPPING_EUCLIDEAN, how="min", labels=labels), expected
    )
    assert_array_equal(
        px.point_to_set(rows, rows, SKIPPING_EUCLIDEAN, how="min"), np.nanmin(matrix, axis=1)
    )
    assert_array_equal(
        Rows(rows, SKIPPING_EUCLIDEAN).point_to_set(None, [2, 3], "min"), expected[:, 1]
    )


@pytest.mark.parametrize(
    ("how", "quantile"), [("min", None), ("chamfer", None), ("hausdorff", None), ("hausdorff", 0.5)]
)
def test_sets_are_compared_without_nearly_empty_rows(how, quantile):
    rows, labels, options = make_rows(), np.arange(30) % 2, {"how": how, "quantile": quantile}
    expected = px.between_sets(rows[OTHER_ROWS], labels[OTHER_ROWS], SKIPPING_EUCLIDEAN, **options)
    assert_allclose(
        px.set_to_set(rows[::2], rows[1::2], SKIPPING_EUCLIDEAN, **options), expected[0, 1], 1e-12
    )
    if how == "min":
        members = np.arange(30).reshape(-1, 2).T
        assert Rows(rows, SKIPPING_EUCLIDEAN).set_to_set(*members, how) == expected[0, 1]
    labels[:2] = 2  # Set 2 contains only nearly empty rows.
    expected = np.pad(expected, (0, 1), constant_values=np.nan)
    assert_allclose(px.between_sets(rows, labels, SKIPPING_EUCLIDEAN, **options), expected, 1e-12)


@pytest.mark.parametrize("how", ["medoid", "median_center"])
def test_center_is_the_best_complete_member(how):
    rows = np.random.default_rng(2).normal(size=(21, 6))
    rows[0], rows[1] = [0] * 5 + [np.nan], [0] + [np.nan] * 5
    matrix = np.delete(px.pairwise(rows, None, SKIPPING_EUCLIDEAN), 1, axis=1)[2:]
    scores = matrix.sum(axis=1) if how == "medoid" else np.sort(matrix, axis=1)[:, 9]
    expected = 2 + scores.argmin()
    assert px.center(rows, SKIPPING_EUCLIDEAN, how=how).index == expected
    if how == "medoid":
        assert Rows(rows, SKIPPING_EUCLIDEAN).medoid() == expected
    labels = np.arange(21) == 1  # A set of nearly empty rows still has a center.
    assert px.center(rows, SKIPPING_EUCLIDEAN, how=how, labels=labels).index.tolist() == [
        expected,
        1,
    ]


CLUSTERINGS = {
    "connected": lambda X: px.cluster.connected(X, "gower", threshold=0.15),
    "dbscan": lambda X: px.cluster.dbscan(X, "gower", threshold=0.1, min_samples=3),
    "hdbscan": lambda X: px.cluster.hdbscan(X, "gower"),
    "sequential": lambda X: px.cluster.sequential(X, "gower", threshold=0.15),
    "agglomerate": lambda X: px.cluster.agglomerate(X, "gower", how="single", n_clusters=4),
    "cut": lambda X: px.cluster.agglomerate(X, "gower", how="average", threshold=0.1),
    "kmedoids": lambda X: px.cluster.kmedoids(X, "gower", n_clusters=4).labels,
    "discover": lambda X: px.cluster.discover(X, "gower").labels,
    "labels_for": lambda X: px.cluster.discover(X, "gower").labels_for(2),
    "sweep": lambda X: px.cluster.sweep(X, "gower", n_orders=2).labels,
}


@pytest.mark.parametrize("name", CLUSTERINGS)
def test_clustering_assigns_nearly_empty_rows_after_fitting(name):
    rows, cluster = make_rows(), CLUSTERINGS[name]
    labels, expected = cluster(rows), cluster(rows[OTHER_ROWS])
    expected = expected[px.pairwise(rows, rows[OTHER_ROWS], "gower").argmin(axis=1)]
    assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)
    assert_array_equal(labels == -1, expected == -1)
    assert list(dict.fromkeys(labels[labels >= 0])) == list(range(labels.max() + 1))


def test_errors_report_original_row_indices():
    rows = make_rows()
    with pytest.raises(ValueError, match=r"nearly empty rows \(at positions 0, 1, 2, 17\)"):
        px.cluster.linkage(rows, SKIPPING_EUCLIDEAN, how="average")
    with pytest.raises(ValueError, match="only 26 rows that are not nearly empty"):
        px.cluster.kmedoids(rows, SKIPPING_EUCLIDEAN, n_clusters=27)
    rows[20, :3] = np.nan
    with pytest.raises(ValueError, match="undefined for rows 5 and 20"):
        px.cluster.connected(rows, SKIPPING_EUCLIDEAN, threshold=1)
    rows[20] = np.nan
    with pytest.raises(ValueError, match="Row 20 has 0 known columns"):
        px.cluster.connected(rows, SKIPPING_EUCLIDEAN, threshold=1)


@pytest.mark.parametrize("library", LIBRARIES)
def test_nearly_empty_row_is_not_chosen_as_medoid(library):
    table = library({
        "age": [20, 22, 24, 26, 60, 62, 64, 66, None],
        "income": [10, 11, 12, 13, 50, 51, 52, 53, None],
        "sex": list("fmfmfmfmf"),
    })  # fmt: skip
    expected = [0, 0, 0, 0, 1, 1, 1, 1, 0]
    assert px.cluster.kmedoids(table, "gower", n_clusters=2).labels.tolist() == expected
    assert KMedoids("gower", n_clusters=2).fit(table).labels_.tolist() == expected


def test_cluster_without_complete_rows_keeps_its_medoid():
    rows = np.random.default_rng(1).normal(size=(30, 4)) + 20 * (np.arange(30) // 10)[:, None]
    rows[0] = 0, 0, np.nan, np.nan
    rows[20:, 3] = np.nan
    actual = px.cluster.kmedoids(rows, SKIPPING_EUCLIDEAN, n_clusters=3)
    assert_array_equal(actual.labels, np.arange(30) // 10)
    assert np.isnan(rows[actual.medoids]).sum(axis=1).tolist() == [0, 0, 1]


def test_sequential_does_not_choose_an_incomplete_medoid():
    # Row 0 ties with row 1 as the medoid. It lacks the feature in which row 2 differs.
    rows = [[0, 0, np.nan], [0, 0, 0], [0, 0, 9]]
    for how in ("medoid", "median_center"):
        assert px.cluster.sequential(rows, SKIPPING_EUCLIDEAN, threshold=1, how=how).tolist() == [
            0,
            0,
            1,
        ]


@pytest.mark.parametrize("how", ["medoid", "median_center"])
@pytest.mark.parametrize(
    "measure",
    [SKIPPING_EUCLIDEAN, px.to_similarity(SKIPPING_EUCLIDEAN, how="reciprocal")],
    ids=repr,
)
def test_sequential_centers_have_the_fewest_missing_values(measure, how):
    rng = np.random.default_rng(3)
    rows = rng.normal(size=(80, 6))
    rows[:, :3][rng.random((80, 3)) < 0.4] = np.nan
    missing_counts = np.isnan(rows).sum(axis=1)
    values = measure._sign * px.pairwise(rows, None, measure)
    signed_threshold = np.quantile(values, 0.4)

    def find_center(members):
        block = values[np.ix_(members, members)]
        lower_medians = np.sort(block, axis=1)[:, (len(members) - 1) // 2]
        scores = block.sum(axis=1).round(10) if how == "medoid" else lower_medians
        return members[np.lexsort((scores, missing_counts[members]))[0]]

    expected = [0]
    for row in range(1, len(rows)):
        clusters = [np.flatnonzero(np.equal(expected, label)) for label in range(max(expected) + 1)]
        to_centers = values[row, [find_center(members) for members in clusters]]
        is_close = to_centers.min() <= signed_threshold
        expected.append(to_centers.argmin() if is_close else len(clusters))
    threshold = measure._sign * signed_threshold
    assert_array_equal(px.cluster.sequential(rows, measure, threshold=threshold, how=how), expected)
