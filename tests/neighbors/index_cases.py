"""One table of each kind that an Index takes, and the comparison with a search of its live rows."""

import datetime
import decimal
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from oracles import assert_same

import proxim as px


def count_unshared_letters(a, b):
    return len(set(a) ^ set(b))


def compute_manhattan(x, y):
    return np.abs(x - y).sum()


def make_frame(rng, row_count):
    def choose(values):
        return np.array(values, object)[rng.integers(0, len(values), row_count)]

    hours = pd.to_timedelta(rng.integers(0, 9, row_count), "h")
    columns = {
        "count": pd.array(choose([1, 2, 5, None]), "Int64"),
        "price": choose([0.5, 1.5, 4, np.nan]).astype(float),
        "town": choose(["Ayr", "Ely", "Łódź", None]),
        "size": pd.Categorical(choose(["S", "M", "L", None]), ["S", "M", "L"], ordered=True),
        "seen": pd.Timestamp("2024-03-31", tz="Europe/Paris") + hours,
        "duration": hours,
        "month": pd.PeriodIndex(choose(["2024-01", "2024-05", None]), freq="M"),
        "opens": choose([datetime.time(8), datetime.time(9, 30), None]),
        "fee": choose([decimal.Decimal("0.1"), decimal.Decimal(2**70), pd.NA]),
        "is_new": choose([True, False]).astype(bool),
    }
    return pd.DataFrame(columns, index=[f"row {row}" for row in range(row_count)])


def make_tables(row_count):
    """Return the rows and the measure of each kind. The rows have many ties."""
    rng = np.random.default_rng(0)
    integers = rng.integers(0, 4, (row_count, 5))
    incomplete = np.where(rng.random(integers.shape) < 0.3, np.nan, integers)
    words = ["".join(rng.choice(list("abcdefgh"), 4)) for _ in range(row_count)]
    sparse = scipy.sparse.csr_array(integers[:, rng.integers(0, 5, 40)] * (rng.random(40) < 0.3))
    letters = {f"letter {i}": [word[i] for word in words] for i in range(4)}
    # The vocabulary grows with the row index.
    keys = rng.integers(0, 5 + np.arange(row_count)[:, None], (row_count, 6))
    return {
        "float64": (integers / 3, "euclidean"),
        "float32": (np.asfortranarray(integers / 3, "f4"), "cosine_similarity"),
        "big-endian": (integers.astype(">f8"), px.to_similarity("manhattan")),
        "int8": (integers.astype("i1"), "inner_product"),
        "booleans": (integers > 1, "cosine"),
        "fitted": (rng.normal(size=(20, 3))[rng.integers(0, 20, row_count)], "mahalanobis"),
        "missing": (incomplete, px.Manhattan(missing="skip")),
        "pandas": (make_frame(rng, row_count), "gower"),
        "polars": (pl.DataFrame(letters, dict.fromkeys(letters, pl.Categorical)), "hamming"),
        "places": (pd.DataFrame(integers[:, :2] * 20.0, columns=["lon", "lat"]), "great_circle"),
        "sparse": (sparse, "cosine"),
        "counters": ([Counter(f"key {key}" for key in row) for row in keys], "ruzicka"),
        "bits": (px.Bits.pack(rng.random((row_count, 21)) < 0.3), "tanimoto_similarity"),
        "function": (integers[:, :2], px.Custom(compute_manhattan, missing="mean")),
        "objects": (words, px.Custom(count_unshared_letters, objects=True, is_metric=True)),
    }


def take_rows(table, indices):
    if isinstance(table, list):
        return [table[index] for index in indices]
    return table.iloc[indices] if isinstance(table, pd.DataFrame) else table[np.asarray(indices)]


def assert_searches_match(index, table, live, queries, k=4):
    """Compare every search of `index` with the functions on the rows `live` of `table`."""
    Y, measure, next_index = take_rows(table, live), index.measure, index.next_index
    assert_same(index.indices, live)
    assert len(index) == len(live)
    rng = np.random.default_rng(1)
    mask, weights = rng.random(next_index) < 0.7, rng.integers(0, 5, next_index)
    for X in (queries, None):
        operands = (Y, None, measure) if X is None else (X, Y, measure)
        rows = live if X is None else slice(None)
        last_values = px.nearest(*operands, k=k).values[:, -1]
        threshold = float(np.nanmedian(last_values))
        thresholds = np.full(next_index if X is None else len(last_values), threshold)
        thresholds[rows] = np.where(np.isnan(last_values), threshold, last_values)
        for limits, live_limits in [
            ({"threshold": threshold}, {"threshold": threshold}),
            ({"threshold": thresholds, "mask": mask},
             {"threshold": thresholds[rows], "mask": mask[live]}),
            ({}, {}),
        ]:  # fmt: skip
            actual = index.nearest(X, k, **limits)
            expected = px.nearest(*operands, k=k, **live_limits)
            assert_same(actual.values[rows], expected.values)
            assert_same(actual.indices[rows], np.append(live, next_index)[expected.indices])
            assert (np.delete(actual.indices, rows, axis=0) == next_index).all()
            if not limits:
                continue
            actual, expected = index.within(X, **limits), px.within(*operands, **live_limits)
            assert actual.shape == (len(thresholds), next_index)
            assert_same(np.diff(actual.indptr)[rows], np.diff(expected.indptr))
            assert_same((actual.values, actual.indices), (expected.values, live[expected.indices]))
            assert_same(index.count_within(X, **limits), np.diff(actual.indptr))
        assert_same(
            index.count_within(X, threshold=threshold, sample_weight=weights)[rows],
            px.count_within(*operands, threshold=threshold, sample_weight=weights[live]),
        )


def make_changed_index(table, measure):
    """Return an Index to which 60 rows of `table` were added in parts, and its live rows."""
    index = px.Index(take_rows(table, range(45)), measure)
    assert_same(index.add(take_rows(table, range(45, 57))), np.arange(45, 57))
    assert_same(index.add(take_rows(table, range(57, 60))), np.arange(57, 60))
    index.remove(removed := [0, 7, 8, 44, 45, 59])
    return index, np.delete(np.arange(60), removed)
