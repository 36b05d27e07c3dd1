"""Tests Counter rows, in which a missing key has the count 0."""

import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import proxim as px
from proxim.measures._alignment import ZERO_COLUMN_INVARIANT
from proxim.sklearn import KMedoids

REFERENCE = [Counter(text) for text in ("abbc", "cdd", "aaae", "bde", "abcde")]
QUERIES = [Counter(text) for text in ("axx", "eyb", "cb", "zxa")]
VOCABULARY = "abcdexyz"


def to_matrix(counters, keys=VOCABULARY):
    return np.array([[counter[key] for key in keys] for counter in counters], float)


def test_cosine_of_two_texts():
    first_counts, second_counts = (
        Counter(["red", "apple", "pie"]),
        Counter(["red", "fire", "truck"]),
    )
    for actual in (
        px.CosineSimilarity()(first_counts, second_counts),
        px.pairwise([first_counts, second_counts], None, "cosine_similarity")[0, 1],
        px.paired([first_counts], [second_counts], "cosine_similarity")[0],
        px.nearest(first_counts, [second_counts], "cosine_similarity").values[0, 0],
    ):
        assert actual == pytest.approx(1 / 3, rel=1e-12)


@pytest.mark.parametrize("info", px.list_measures(), ids=lambda info: info.name)
def test_unknown_query_keys_give_the_dense_value_or_an_error(info):
    queries, reference = QUERIES, REFERENCE
    if info.domain == "binary":
        queries, reference = ([Counter(set(row)) for row in rows] for rows in (queries, reference))
    if info.measure.__name__ not in ZERO_COLUMN_INVARIANT:
        with pytest.raises(ValueError, match="keys|columns|features"):
            px.pairwise(queries, reference, info.name)
        return
    expected = px.pairwise(to_matrix(queries), to_matrix(reference), info.name)
    np.testing.assert_allclose(px.pairwise(queries, reference, info.name), expected, 1e-12, 1e-12)
    index = pickle.loads(pickle.dumps(px.Index(pd.Series(reference), info.name)))
    best = expected.min(axis=1) if info.kind == "dissimilarity" else expected.max(axis=1)
    actual = [index.nearest(query).values[0, 0] for query in queries]
    np.testing.assert_allclose(actual, best, 1e-12, 1e-12)
    assert_same(index.nearest(queries).values[:, 0], np.array(actual))


def test_columns_option_defines_vocabulary():
    actual = px.pairwise(QUERIES, REFERENCE, px.Hamming(columns=list(VOCABULARY)))
    assert_same(actual, cdist(to_matrix(QUERIES), to_matrix(REFERENCE), "hamming"))
    assert px.Wasserstein(columns=range(5))(Counter([4]), Counter([1])) == 3
    with pytest.raises(ValueError, match="ordered bins"):
        px.pairwise([Counter([4]), Counter([1])], None, "wasserstein")


def test_counters_align_with_frames_and_dicts():
    expected = cdist(to_matrix(REFERENCE), to_matrix(REFERENCE), "cityblock")
    frame = pd.DataFrame(to_matrix(REFERENCE, "edcba"), columns=list("edcba"))
    assert_same(px.pairwise(REFERENCE[:2], frame, "manhattan"), expected[:2])
    assert_same(px.pairwise(frame, REFERENCE, "manhattan"), expected)
    assert px.pairwise([Counter("aa"), {"a": 1, "b": 3}], None, "manhattan")[0, 1] == 4
    assert px.nearest(Counter(), REFERENCE, "manhattan").values.tolist() == [[3]]
    with pytest.raises(ValueError, match="no keys"):
        px.Euclidean()(Counter(), Counter())
    with pytest.raises(ValueError, match="row 0, column 'x' is -1"):
        px.nearest(Counter(x=-1), REFERENCE, "ruzicka")


@pytest.mark.parametrize("how", ["min", "average", "centroid", "hausdorff"])
def test_sets_of_counters(how):
    expected = px.set_to_set(to_matrix(QUERIES), to_matrix(REFERENCE), how=how)
    assert px.set_to_set(QUERIES, REFERENCE, how=how) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("how", ["hyperplane", "hypersphere", "mahalanobis"])
def test_shapes_of_counters(how, rng):
    rows = [Counter(a=a, b=b, c=c) for a, b, c in rng.integers(1, 20, (30, 3)).tolist()]
    matrix = csr_array(to_matrix(rows, "abc"))
    expected = px.point_to_set(matrix[:2], matrix, how=how)
    np.testing.assert_allclose(px.point_to_set(rows[:2], rows, how=how), expected, 1e-12, 1e-12)


def test_estimators_accept_counters():
    model = KMedoids("cosine", n_clusters=2, random_state=0)
    expected = model.fit(to_matrix(REFERENCE)).transform(to_matrix(QUERIES))
    np.testing.assert_allclose(model.fit(REFERENCE).transform(QUERIES), expected, 1e-12, 1e-12)


def test_large_vocabulary_stays_sparse():
    rows = [Counter(range(10 * row, 10 * row + 11)) for row in range(2000)]
    tracemalloc.start()
    result = px.Index(rows, "jaccard_similarity").nearest(Counter(range(-300, 5)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.indices[0, 0], result.values[0, 0]) == (0, 5 / 311)
    assert peak < 2e7  # dense rows would take 320 MB
