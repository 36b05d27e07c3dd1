"""Pickles every result object and the converted measures, each with a description of its contents.

Run it once for each new format, as `python make_results.py results/release_0_2.pickle`. Never
replace an older file: it proves that users' pickles still load.
"""

import pickle
import sys
from collections.abc import Mapping

import numpy as np
import polars as pl

import proxim as px
from proxim.sklearn import KMedoids

ROWS = [[0, 1], [1, 0.5], [0.25, 0.75], [5, 6], [6, 5.5], [7, 9]]
GROUPED_ROWS = [[9 * group + n % 5 / 7, n // 5 / 6] for group in range(3) for n in range(25)]
MIXED_ROWS = {"age": [10, 11, 12, 48, 49, 50], "town": ["x", "x", None, "y", "y", "x"]}
ROWS_OUTSIDE_RANGE = {"age": [90, -70, 30], "town": ["y", "z", None]}


def compute_results():
    """Yield each object to store, with the rows that `describe_value` applies it to."""
    frame = pl.DataFrame(ROWS, ["a", "b"], orient="row", strict=False)
    for rows in (ROWS, frame):
        yield px.nearest(rows, k=2), None
        yield px.within(rows, threshold=2), None
    yield px.within(ROWS, threshold=2)[0], None
    yield px.center(ROWS, how="centroid"), None
    yield px.center(ROWS, how="centroid", labels=[0, 0, 0, 2, 2, 2]), None
    yield px.center(MIXED_ROWS, "gower", how="medoid"), None
    yield px.check_axioms("sq_euclidean", ROWS), None
    yield px.check_axioms("manhattan", ROWS), None
    yield px.check_matrix([[0, 1, 9], [2, 0, 1], [9, 1, 0]]), None
    yield px.cluster.kmedoids(ROWS, n_clusters=2), None
    yield px.cluster.discover(GROUPED_ROWS), None
    yield px.cluster.sweep(GROUPED_ROWS), None
    yield px.standardize(ROWS), ROWS
    yield px.discretize(ROWS, 3), ROWS
    yield px.drop_incomplete(np.array([[1, 2], [np.nan, 3], [4, 5]])), None
    yield next(info for info in px.list_measures() if info.name == "manhattan"), None
    times = {"time": [px.NanosecondTime(nanoseconds) for nanoseconds in (1, 2, 86 * 10**12 + 7)]}
    yield px.Index(times, "gower"), times
    yield px.Bits.pack([[1, 0, 1], [0, 0, 1]]), None
    yield px.to_similarity("euclidean", scale=2, offset=3), ROWS
    yield px.to_similarity(px.Mahalanobis.fit(ROWS), "exponential", scale=2), ROWS
    yield px.to_dissimilarity("cosine_similarity"), ROWS
    yield px.to_dissimilarity(px.to_similarity("manhattan"), "reciprocal"), ROWS
    gower = px.Gower.fit(MIXED_ROWS)
    yield gower, ROWS_OUTSIDE_RANGE
    yield px.GowerSimilarity.fit(MIXED_ROWS), ROWS_OUTSIDE_RANGE
    yield px.to_similarity(gower, "complement"), ROWS_OUTSIDE_RANGE
    yield px.LogRange.fit(ROWS), [[-20, 0], [3, 3], [40, 2]]
    yield px.Index(MIXED_ROWS, "gower"), ROWS_OUTSIDE_RANGE
    yield px.Index(ROWS, px.to_similarity("euclidean")), ROWS
    yield KMedoids("gower", n_clusters=2).fit([[10], [11], [12], [48], [49], [50]]), [[90], [30]]


def describe_value(value, rows=None):
    """Return the public contents of `value`, and its outputs for `rows`, as built-in values."""
    if isinstance(value, px.Measure):
        values = None if rows is None else px.pairwise(rows, None, value).tolist()
        return {"kind": value.kind, "values": values}
    if isinstance(value, px.Index):
        return {"values": value.nearest(rows, k=len(value)).values.tolist()}
    if isinstance(value, px.Scaler | px.Binner):
        return {"values": value(rows).tolist()}
    if isinstance(value, KMedoids):
        return {"labels": value.labels_.tolist(), "values": value.transform(rows).tolist()}
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: describe_value(item, rows) for key, item in value.items()}
    if type(value).__module__.startswith("proxim"):
        return describe_result(value, rows)
    if isinstance(value, frozenset):
        return sorted(value)
    return (
        [describe_value(item, rows) for item in value] if isinstance(value, tuple | list) else value
    )


def describe_result(result, rows):
    attributes = {name: getattr(result, name) for name in dir(result) if name[0] != "_"}
    contents = {
        name: describe_value(value, rows)
        for name, value in attributes.items()
        if isinstance(value, px.Measure | px.Scaler | px.Binner | type) or not callable(value)
    }
    if isinstance(result, tuple):
        contents["length"] = len(result)
    if isinstance(result, px.Nearest | px.Within):
        contents["to_scipy"] = result.to_scipy().toarray().tolist()
        frame = result.to_frame()
        contents["library"] = type(frame).__module__.partition(".")[0]
        contents["to_frame"] = frame.to_numpy().tolist()
    if isinstance(result, px.cluster.Discovery):
        contents["labels_for"] = result.labels_for(2).tolist()
    if rows is not None and hasattr(result, "predict"):
        contents["predict"] = result.predict(rows).tolist()
    if isinstance(result, px.stats.Ordination):
        contents["transform"] = result.transform(rows).tolist()
    if isinstance(result, px.Violation):
        contents["text"] = str(result)
    return contents


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [(result, rows, describe_value(result, rows)) for result, rows in compute_results()],
            file,
            4,
        )
