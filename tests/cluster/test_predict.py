"""`predict` on the result of `kmedoids`, against the best value in the matrix to the medoids."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import proxim as px
from cluster.cases import CASES, get_sign, make_normal_rows, parametrize_case_name
from proxim.cluster import kmedoids


def compute_length_difference(x, y):
    return abs(len(x) - len(y))


@parametrize_case_name
def test_predict_returns_nearest_medoid(case):
    X, measure = CASES[case]
    result = kmedoids(X[:40], measure, n_clusters=4)
    medoids = np.sort(result.medoids)
    values = get_sign(measure) * px.pairwise(X, X[:40], measure)[:, medoids]
    assert result.predict(X).tolist() == result.labels[medoids][values.argmin(axis=1)].tolist()


def test_predict_keeps_fitted_ranges(rng):
    table = pd.DataFrame({"size": rng.lognormal(size=200), "kind": rng.choice(list("abc"), 200)})
    table.loc[::9, "size"] = np.nan
    result = kmedoids(table, "gower", n_clusters=6)
    restored = pickle.loads(pickle.dumps(result))
    for candidate in (result, restored):
        assert candidate.predict(table[["kind", "size"]]).tolist() == result.labels.tolist()
        assert candidate.predict(table.iloc[7].to_dict()).tolist() == [result.labels[7]]
    refitted = px.nearest(table, table.iloc[result.medoids], "gower").indices[:, 0]
    assert (refitted != result.labels).any()


POINTS = make_normal_rows(30)
WORDS = ["a", "bb", "cccccccc", "ddddddddd", "e"]


@pytest.mark.parametrize(
    ("X", "measure", "queries"),
    [
        (px.pairwise(POINTS), "precomputed", None),
        (px.pairwise(POINTS, condensed=True), "precomputed", px.pairwise(POINTS)),
        (-px.pairwise(POINTS), px.Precomputed(kind="similarity"), None),
        (csr_array(POINTS * (POINTS > -0.5)), "manhattan", None),
        ([Counter(a=1 + n % 7, b=1 + n * n % 11) for n in range(20)], "cosine", None),
        (px.Bits.pack(make_normal_rows(30, 70) > 0), "jaccard", None),
        ({"lon": 90 * abs(POINTS[:, 0]), "lat": 20 * POINTS[:, 1]}, "great_circle", None),
        (WORDS, px.Custom(compute_length_difference, symmetric=True, objects=True), None),
    ],
)
def test_predict_reproduces_labels_after_pickling(X, measure, queries):
    result = pickle.loads(pickle.dumps(kmedoids(X, measure, n_clusters=3)))
    assert result.predict(X if queries is None else queries).tolist() == result.labels.tolist()


def test_predict_ignores_later_mutation():
    X = POINTS.copy()
    result = kmedoids(X, n_clusters=3)
    expected = result.labels.tolist()
    X[:], result.labels[:], result.medoids[:] = 0, 0, 0
    assert result.predict(POINTS).tolist() == expected


def test_predict_rejects_bad_rows():
    result = kmedoids(POINTS, "cosine", n_clusters=3)
    with pytest.raises(ValueError, match="undefined for row 1 of X and every cluster"):
        result.predict([[1, 2, 3], [0, 0, 0]])
    with pytest.raises(ValueError, match="X has 2 features, but the clustered data has 3"):
        result.predict([[1, 2]])
    result = kmedoids(px.pairwise(POINTS), "precomputed", n_clusters=3)
    with pytest.raises(ValueError, match="negative"):
        result.predict(-np.ones((1, 30)))


def test_result_with_unpicklable_function_keeps_its_fields():
    result = kmedoids(
        POINTS, px.Custom(lambda x, y: abs(x - y).sum(), symmetric=True), n_clusters=2
    )
    restored = pickle.loads(pickle.dumps(result))
    assert restored.labels.tolist() == result.labels.tolist()
    with pytest.raises(ValueError, match="cluster the rows again"):
        restored.predict(POINTS)
