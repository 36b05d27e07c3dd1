"""`Index.add` and `Index.remove` keep the results of a search of the live rows."""

import copy
import os
import pickle
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracles import assert_same
from samples import REGISTRY, parametrize_cases

import proxim as px
from neighbors.index_cases import (
    assert_searches_match,
    make_changed_index,
    make_frame,
    make_tables,
    take_rows,
)

TABLES = make_tables(66)


def get_segment_sizes(index):
    return [len(segment.dataset) for segment in index._get_snapshot().segments]


@pytest.mark.parametrize("kind", TABLES)
def test_changed_index_matches_live_rows(kind, small_segments):
    table, measure = TABLES[kind]
    index, live = make_changed_index(table, measure)
    assert get_segment_sizes(index) == [45, 12, 3]
    queries = take_rows(table, range(55, 66))
    assert_searches_match(index, table, live, queries)
    assert_same(pickle.loads(pickle.dumps(index)).nearest(queries, 9), index.nearest(queries, 9))
    index.remove(live[:30])
    assert get_segment_sizes(index) == [24]
    assert_searches_match(index, table, live[30:], queries)


@parametrize_cases(REGISTRY)
def test_every_measure_keeps_values_and_ties(case, rng, small_segments):
    table = case.make_rows(rng, 30, 6, "f4", missing_rate=0.15)[rng.integers(0, 30, 60)]
    index, live = make_changed_index(table, case.fit(table, missing=case.missing_policies[0]))
    values, indices = px.nearest(table, table[live], index.measure, k=20)
    assert_same(index.nearest(table, 20), (values, np.append(live, 60)[indices]))


@pytest.mark.parametrize("feature_count", [2, 40])
def test_random_changes_of_a_pruning_index(feature_count, rng):
    table = rng.normal(size=(9000, feature_count)).astype("f4")
    table[rng.random(9000) < 0.2] = table[0]
    index, is_live = px.Index(table[:5000]), np.arange(9000) < 5000
    while index.next_index < len(table):
        is_live[index.add(table[index.next_index :][: rng.integers(1, 500)])] = True
        index.remove(removed := rng.choice(np.flatnonzero(is_live), 250))
        is_live[removed] = False
        values, indices = px.nearest(table[:20], table[is_live], k=5)
        assert_same(index.nearest(table[:20], 5), (values, np.flatnonzero(is_live)[indices]))


def test_removing_the_first_copies_of_a_row_reveals_the_next(rng):
    table = rng.random((3000, 20))
    table[::3], table[1::6] = table[0], table[1]
    index = px.Index(table)
    for row in range(1, 120, 6):
        index.remove(row)
        live = index.indices
        values, indices = px.nearest(table[:3], table[live], k=5)
        assert_same(index.nearest(table[:3], 5), (values, live[indices]))


def test_work_follows_the_change(rng):
    table, totals = rng.random((24_000, 2)), {}
    index = px.Index(table[:20_000])
    for start in range(20_000, 24_000, 20):
        index.add(
            table[start : start + 20], progress=lambda _, n, key=start: totals.update({key: n})
        )
        assert len(get_segment_sizes(index)) <= 6
    assert max(totals.values()) <= 4000
    assert sum(totals.values()) < 15 * 4000
    index.remove(range(5000), progress=lambda _, n: totals.update(removal=n))
    assert totals["removal"] == 0


def test_nearly_empty_rows_depend_on_all_live_rows(rng):
    table = rng.integers(0, 2, (2800, 8)).astype(float)
    table[:1150, 4:] = table[2400:2600, 4:] = table[:300:50, 3:] = np.nan
    table[300:900] = table[300]  # surplus copies, whose removal is cached with the prepared rows
    measure, queries = px.Manhattan(missing="skip"), table[::50]
    index, finds_row_0 = px.Index(table[:2400], measure), []
    # The median row has 8 values and 4 in turn, so row 0, which has 3, is nearly empty and not.
    for stop, removed in [(2400, []), (2600, []), (2800, []), (2800, range(2600, 2800))]:
        index.add(table[index.next_index : stop])
        index.remove(removed)
        live = index.indices
        values, indices = px.nearest(queries, table[live], measure, k=3)
        assert_same(index.nearest(queries, 3), (values, np.append(live, stop)[indices]))
        assert get_segment_sizes(index)[0] == 2400
        finds_row_0.append(0 in indices)
    assert finds_row_0 == [False, True, False, True]


def test_equal_rows_tie_across_segments(rng, small_segments):
    far_rows = 1e6 + rng.normal(size=(40, 3)) * [1, 1e3, 1]
    counters = [Counter({f"{9 - k}": rng.random() for k in range(3)}) for _ in range(40)]
    query = Counter({f"{k}": rng.random() for k in range(10)})
    for rows, other, X, measure in [
        (list(far_rows), -1e9 * np.ones(3), far_rows, px.Mahalanobis(np.diag([1, 3e5, 7]))),
        (counters, Counter({f"{7 - k}": 1 for k in range(8)}), [query], "manhattan"),
    ]:
        index = px.Index(rows, measure)
        index.add([other] * 7 + rows[:5])
        assert get_segment_sizes(index) == [40, 12]
        values = index.within(X, threshold=np.inf).values.reshape(len(X), -1)
        assert_same(values[:, 47:], values[:, :5])


def test_frame_queries_of_a_grown_vocabulary(small_segments):
    index = px.Index([Counter("ab")] * 9, "manhattan")
    index.add([Counter("bcc")])
    index.add({"c": [1], "b": [0], "a": [0]})
    assert index.nearest({"c": 2, "a": 0, "b": 1}, 3).values.tolist() == [[0, 2, 3]]
    with pytest.raises(ValueError, match="row 0, column 'z' is infinite"):
        index.nearest(Counter(z=np.inf))


BINARY = np.random.default_rng(0).random((20, 3)) < 0.5
LARGE = 2**60 + np.arange(60).reshape(20, 3) % 7


@pytest.mark.parametrize(
    ("Y", "rows", "measure", "keeps_storage"),
    [
        (BINARY.astype("f4"), [[1, 0, 0.5]], "euclidean", True),
        (BINARY.astype("f4"), [[1, 0, 0.1]], "euclidean", False),
        (BINARY.astype("i1"), [[1, 0, -128]], "euclidean", True),
        (BINARY.astype("i1"), np.array([[1, 0, 255]], "u1"), "euclidean", False),
        (BINARY.astype("i1"), [[1, 0, None]], px.Euclidean(missing="skip"), False),
        (BINARY, [[1, 0, 1]], "cosine", True),
        (BINARY, scipy.sparse.csr_array([[1, 0, 1]]), "cosine", True),
        (px.Bits.pack(BINARY), [[1, 0, 1]], "jaccard", True),
        (px.Bits.pack(BINARY), scipy.sparse.csr_array([[1, 0, 1]]), "jaccard", True),
        (px.Bits.pack(BINARY), [[1, np.nan, 1]], px.Jaccard(missing="skip"), False),
        (scipy.sparse.csr_array(BINARY), [[1, 0, 1]], "manhattan", True),
        (scipy.sparse.csr_array(BINARY), [[1, 0, 0.5]], "manhattan", False),
        (LARGE, [[0.5, 1, 2]], "hamming", False),
        (BINARY * 1.0, LARGE[:1] + 1, "hamming", False),
        ([["a", 1]] * 10 + [[2, 2]] * 10, [[2, None]], px.Hamming(missing="skip"), True),
        ([["a", 1]] * 20, [["b", 1.5], [2, 1]], "hamming", False),
        ([["a", None]] * 20, [["b", "c"]], px.Hamming(missing="skip"), False),
    ],
)
def test_rows_of_another_type_keep_their_values(Y, rows, measure, keeps_storage, small_segments):
    def convert_to_lists(data):
        data = data.unpack() if isinstance(data, px.Bits) else data
        return np.array(data.toarray() if hasattr(data, "nnz") else data, object).tolist()

    index, table = px.Index(Y, measure), convert_to_lists(Y) + convert_to_lists(rows)
    index.add(rows)
    assert len(get_segment_sizes(index)) == 1 + keeps_storage
    for X in (table, table[:1]):
        actual, expected = index.nearest(X, 21), px.nearest(X, table, measure, k=21)
        assert_same(actual.indices, expected.indices)
        np.testing.assert_allclose(actual.values, expected.values, 1e-12, 1e-12)


def test_records_are_matched_by_name(rng, small_segments):
    frame = make_frame(rng, 44)
    index = px.Index(frame[:40], "gower")
    index.add(frame[40:42][frame.columns[::-1]])
    index.add(frame.iloc[42].to_dict())
    index.add([{"town": "Rye", "price": 2}])
    frame.iloc[43, :-1], frame["is_new"] = None, frame["is_new"].astype("boolean")
    frame.loc["row 43", ["town", "price", "is_new"]] = "Rye", 2, None
    assert get_segment_sizes(index)[0] == 40
    assert_same(index.nearest(frame, 9), px.nearest(frame, frame, index.measure, k=9))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([f"row {row}" for row in range(60)]),
        pd.RangeIndex(100, 160),
        pd.date_range("2024", periods=60, tz="Asia/Tokyo"),
        pd.MultiIndex.from_product([list("abcdef"), range(10)]),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_frames_of_results_keep_labels(labels, rng, small_segments):
    table = pd.DataFrame(rng.random((60, 2)), labels)
    index, live = make_changed_index(table, "euclidean")
    for X, operands in [(table[:9], (table[:9], table.iloc[live])), (None, (table.iloc[live],))]:
        for actual, expected in [
            (index.nearest(X, 30), px.nearest(*operands, k=30)),
            (index.within(X, threshold=0.5), px.within(*operands, threshold=0.5)),
        ]:
            for result in (actual, pickle.loads(pickle.dumps(actual))):
                pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())
            assert actual.to_scipy().shape[1] == 60
    assert index.within(table[:1] + 9, threshold=0).to_frame().empty
    restored = pickle.loads(pickle.dumps(index))
    restored.add(table[:1] + 5)
    restored.add([[9, 9]])
    assert restored.nearest([[9, 9]], 2).to_frame()["neighbor"].tolist() == [61, labels[0]]


@pytest.mark.parametrize("removed_rows", [[], [2], [0, 1, 2, 3]])
@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(6),
        pd.Index(list("uvwxyz")),
        pd.Index([1, 2, 3, 4, np.nan, 6]),
        pd.CategoricalIndex(list("uvwxyz")),
        pd.date_range("2024", periods=6, unit="ns"),
        pd.date_range("2024", periods=6, tz="Asia/Tokyo"),
        pd.MultiIndex.from_product([list("ab"), range(3)]),
    ],
    ids=lambda labels: f"{type(labels).__name__}-{labels.dtype}",
)
def test_series_in_another_order_is_rejected(labels, removed_rows):
    frame = pd.DataFrame({"x": np.arange(6.0)}, labels)
    weights = frame.x + 1
    index = px.Index(frame[:5])
    index.add(frame[5:])
    index.remove(removed_rows)
    expected = np.delete(weights.to_numpy(), removed_rows).sum()
    for index_copy in (index, pickle.loads(pickle.dumps(index))):
        for aligned in (weights, weights.set_axis(range(100, 106))):
            assert index_copy.count_within([0], threshold=9, sample_weight=aligned) == expected
        for name, values in [("mask", weights > 2), ("sample_weight", weights)]:
            with pytest.raises(ValueError, match=rf"another order; use {name}.reindex\(Y.index"):
                index_copy.count_within([0], threshold=9, **{name: values.iloc[::-1]})
        with pytest.raises(ValueError, match="another order"):
            index_copy.within(threshold=weights.iloc[::-1])


def test_added_series_is_labeled_by_its_name():
    frame = pd.DataFrame({"x": [0, 1, 2], "y": [0, 0, 0]}, [2, 70, 80])
    index = px.Index(frame[:2])
    index.add(frame.loc[80])
    index.add(pd.Series({"y": 0, "x": 3}))
    assert index.nearest([[0, 0]], 4).to_frame()["neighbor"].tolist() == [2, 70, 80, 3]


def test_remove_accepts_dictionary_keys():
    index = px.Index([[0], [1], [2]])
    index.remove({2: "expired", 0: "expired"}.keys())
    assert index.indices.tolist() == [1]


def test_index_can_start_and_become_empty():
    index = px.Index(np.empty((0, 2)))
    assert index.add(np.empty((0, 2))).tolist() == []
    assert index.add(np.ones((2, 2), "f4")).tolist() == [0, 1]
    assert index.nearest().values.dtype == np.float32
    index.remove({1, 0})
    assert (len(index), index.next_index, index.indices.tolist()) == (0, 2, [])
    assert index.count_within([[1, 1]], threshold=9).tolist() == [0]
    assert index.within(threshold=9).indptr.tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="k=1 is more than the 0 candidates"):
        index.nearest([[1, 1]])
    index = copy.copy(index)
    assert index.add([3, 3]).tolist() == [2]
    assert index.nearest([[1, 1]]).indices.tolist() == [[2]]


@pytest.mark.parametrize("kind", ["float64", "bits", "objects"])
def test_added_rows_are_copied(kind, small_segments):
    table, measure = TABLES[kind]
    index, rows = px.Index(table, measure), take_rows(table, [1, 2])
    index.add(rows)
    expected = index.nearest(table, 68)
    values = getattr(rows, "packed", rows)
    values[0] = values[1]
    assert_same(pickle.loads(pickle.dumps(index)).nearest(table, 68), expected)


def test_copies_change_independently():
    index = px.Index([[0], [1]])
    other = copy.copy(index)
    other.add([[2]])
    index.remove(0)
    assert (index.indices.tolist(), other.indices.tolist()) == ([1], [0, 1, 2])


def raise_interrupt(done, total):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda i: i.add([[1] * 5, [np.nan] * 5]), ValueError, "rows at row 1, column 0 is miss"),
        (lambda i: i.add([[1, 2]]), ValueError, "rows has 2 features, but Y has 5"),
        (lambda i: i.add([["a"] * 5]), TypeError, "rows has symbols"),
        (lambda i: i.add(np.ones((99, 5)), progress=raise_interrupt), KeyboardInterrupt, None),
        (lambda i: i.remove([1], progress=raise_interrupt), KeyboardInterrupt, None),
        (lambda i: i.remove([1, 7]), ValueError, "has 7, but that row was already removed"),
        (lambda i: i.remove([1, 60]), ValueError, "has 60, but .* below next_index, which is 60"),
        (lambda i: i.remove(-1), ValueError, "has -1, but"),
        (lambda i: i.remove([1, None]), ValueError, "missing value at position 1"),
        (lambda i: i.remove([1.0]), TypeError, "must be integers"),
        (lambda i: i.remove("row 1"), TypeError, "must be integers"),
        (lambda i: i.remove(np.ones(60, bool)), TypeError, "np.flatnonzero"),
        (lambda i: i.nearest(mask=np.ones(len(i), bool)), ValueError, "needs 60 entries"),
        (lambda i: i.nearest(k=54), ValueError, "more than the 53 candidates"),
    ],
)
def test_failed_call_changes_nothing(change, error, message, small_segments):
    table, measure = TABLES["float64"]
    index, _ = make_changed_index(table, measure)
    expected = index.nearest(table, 54)
    with pytest.raises(error, match=message):
        change(index)
    assert_same(index.nearest(table, 54), expected)
    assert index.add(table[:1]).tolist() == [60]


def test_add_rejects_what_a_query_may_not_hold(rng):
    index = px.Index(frame := make_frame(rng, 20), "gower")
    for changes, message in [
        ({"size": "XL"}, "not among its levels"),
        ({"town": 1}, "different types in column 'town'"),
        ({"seen": pd.Timestamp("2024")}, "give the naive times their zone"),
        ({"extra": 1}, "has the columns"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            index.add(frame.assign(**changes))
    assert len(index) == 20


def test_precomputed_index_cannot_change():
    index = px.Index(1 - np.eye(3), "precomputed")
    with pytest.raises(TypeError, match="build a new Index"):
        index.add([[1, 1, 1]])
    with pytest.raises(TypeError, match="mask="):
        index.remove(0)


def test_searches_see_whole_changes_of_concurrent_writers():
    index = px.Index(np.zeros((500, 1)))

    def add_and_remove_batches(writer):
        batches = []
        for step in range(30):
            batches.append(index.add(np.full((10, 1), 1 + 30 * writer + step)))
            if step % 3 == 2:
                index.remove(batches[-2])
        return np.concatenate(batches)

    def collect_batch_sizes():
        sizes = set()
        while not all(writer.done() for writer in writers) or not sizes:
            values = index.within([[0]], threshold=np.inf).values
            sizes.update(np.unique(values, return_counts=True)[1].tolist())
        return sizes

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(add_and_remove_batches, writer) for writer in range(3)]
        readers = [pool.submit(collect_batch_sizes) for _ in range(2)]
    assert all(reader.result() <= {10, 500} for reader in readers)
    assert_same(np.sort(np.concatenate([w.result() for w in writers])), np.arange(500, 1400))
    assert len(index) == 1100


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_unfinished_add_blocks_neither_searches_nor_a_forked_child():
    index, has_started, may_finish = px.Index([[0], [1]]), threading.Event(), threading.Event()

    def block_writer(done, total):
        has_started.set()
        may_finish.wait(60)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(index.add, [[5]], progress=block_writer)
        try:
            assert has_started.wait(60)
            assert index.nearest([[5]]).indices.tolist() == [[1]]
            if hasattr(os, "fork"):
                if not (child := os.fork()):
                    try:
                        signal.alarm(60)
                        os._exit(int(index.add([[7]]).tolist() != [2]))
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            may_finish.set()
    assert index.nearest([[5]]).indices.tolist() == [writer.result().tolist()] == [[2]]


def test_index_of_objects_saves_calls_of_a_metric(rng):
    calls = []

    def compute_distance(x, y):
        calls.append(None)
        return abs(x - y)

    points = (rng.normal(size=3000) + 1j * rng.normal(size=3000)).tolist()
    index = px.Index(points[:2900], px.Custom(compute_distance, objects=True, is_metric=True))
    index.add(points[2900:])
    index.remove(5)
    index.nearest([0j])  # checks the declaration
    calls.clear()
    result = index.nearest(points[:10], 3)
    assert len(calls) < 10 * 3000 / 3
    distances = np.abs(np.subtract.outer(points[:10], points))
    distances[:, 5] = np.inf
    assert_same(result.indices, distances.argsort()[:, :3])
