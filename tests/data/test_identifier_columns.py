"""Row identifiers are rejected as features."""

import pickle

import numpy as np
import pytest

import proxim as px

IDENTIFIER_NAMES = ["id", "ID", "Index", "rownames", "Unnamed: 0", "__index_level_0__", ""]
MESSAGE = "looks like a row identifier"


def make_columns(name="id", row_count=12):
    x, y = np.random.default_rng(0).random((2, row_count)).tolist()
    return {name: list(range(row_count)), "x": x, "y": y}


@pytest.mark.parametrize("name", IDENTIFIER_NAMES)
def test_identifier_names_are_rejected(make_frame, name):
    with pytest.raises(ValueError, match=f"column {name!r} of X {MESSAGE}.*weights"):
        px.pairwise(make_frame(make_columns(name)))


@pytest.mark.parametrize("info", px.list_measures(), ids=lambda info: info.name)
def test_every_measure_rejects_identifier_feature(info):
    columns = make_columns()
    if info.domain == "places":
        columns = {"id": columns["id"], "lat": columns["x"], "lon": columns["y"]}
        assert px.pairwise(columns, None, info.name).shape == (12, 12)
        return
    with pytest.raises(ValueError, match=MESSAGE):
        px.pairwise(columns, None, info.name)


CALLS = {
    "nearest": lambda X: px.nearest(X),
    "within": lambda X: px.within(X, threshold=1),
    "paired": lambda X: px.paired(X, X),
    "converted": lambda X: px.paired(X, X, px.to_similarity("manhattan")),
    "callable": lambda X: px.pairwise(X, None, lambda a, b: 0.0),
    "other_weights": lambda X: px.pairwise(X, None, px.Gower(weights={"x": 2})),
    "index": px.Index,
    "fit": lambda X: px.fit("gower", X),
    "class_fit": px.Gower.fit,
    "set_to_set": lambda X: px.set_to_set([[0, 0, 0]], X, how="min"),
    "center": lambda X: px.center(X, how="medoid"),
    "check_axioms": lambda X: px.check_axioms("euclidean", X),
    "kmedoids": lambda X: px.cluster.kmedoids(X, n_clusters=2),
    "discover": px.cluster.discover,
    "shape": px.Hyperplane.fit,
    "standardize": px.standardize,
    "discretize": px.discretize,
    "discretize_edges": lambda X: px.discretize(X, edges=[0.5]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_entry_points_reject_identifiers(call):
    with pytest.raises(ValueError, match=MESSAGE):
        call(make_columns())


@pytest.mark.parametrize("estimator_name", ["KMedoids", "NeighborsTransformer"])
def test_estimators_reject_identifiers(estimator_name):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("sklearn")
    with pytest.raises(ValueError, match=MESSAGE):
        getattr(px.sklearn, estimator_name)().fit(pandas.DataFrame(make_columns()))


@pytest.mark.parametrize("measure", ["euclidean", "gower", px.to_similarity("seuclidean")], ids=str)
def test_dask_detects_identifiers_across_partitions(measure):
    dataframe, pandas = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    frame = pandas.DataFrame(make_columns(row_count=24))
    with pytest.raises(ValueError, match=MESSAGE):
        px.dask.pairwise(dataframe.from_pandas(frame, 4), None, measure).compute()
    frame["id"] %= 12
    actual = px.dask.pairwise(dataframe.from_pandas(frame, 2), None, measure).compute()
    np.testing.assert_allclose(actual, px.pairwise(frame, None, measure), 1e-12)


@pytest.mark.parametrize(
    ("measure", "weights"),
    [
        (px.Gower(weights={"id": 0}), [0, 1, 1]),
        (px.Gower(weights={"id": 2}), [2, 1, 1]),
        (px.Gower(weights=[0, 1, 1]), [0, 1, 1]),
        (px.Gower(kinds={"id": "numeric"}), None),
        (px.Gower(kinds=["numeric"] * 3), None),
    ],
)
def test_declared_identifier_is_accepted(make_frame, measure, weights):
    columns = make_columns()
    rows = np.transpose(list(columns.values()))
    expected = np.average(np.abs(rows[:, None] - rows) / np.ptp(rows, axis=0), 2, weights)
    np.testing.assert_allclose(px.pairwise(make_frame(columns), None, measure), expected, 1e-12)


def test_only_reference_is_checked_for_identifiers():
    queries, reference = make_columns(), {name: cells[:9] for name, cells in make_columns().items()}
    rows = np.transpose(list(queries.values()))
    expected = np.abs(rows[:, None] - rows[:9]).sum(axis=2)
    np.testing.assert_allclose(px.pairwise(queries, reference, "manhattan"), expected, 1e-12)
    fitted = px.fit("manhattan", reference)
    np.testing.assert_allclose(px.pairwise(reference, queries, fitted), expected.T, 1e-12)


def test_subsets_are_not_rechecked_for_identifiers():
    columns, labels = make_columns(row_count=24) | {"id": [*range(12)] * 2}, [0] * 12 + [1] * 12
    rows = np.transpose(list(columns.values()))
    actual, expected = (
        px.point_to_set(rows, C, how="hyperplane", labels=labels) for C in (columns, rows)
    )
    np.testing.assert_allclose(actual, expected, 1e-12, 1e-12)


def test_medoids_are_not_rechecked_for_identifiers():
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("sklearn")
    frame = pandas.DataFrame(make_columns(row_count=24)).assign(id=np.arange(24) // 2 * 100)
    model = px.sklearn.KMedoids(n_clusters=12).fit(frame)
    assert pickle.loads(pickle.dumps(model)).predict(frame).tolist() == [k // 2 for k in range(24)]
