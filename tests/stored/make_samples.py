"""Pickles one instance of every fittable class, with its output values.

Run it once for each new pickle format, as `python make_samples.py format_2.pickle`. Never
replace an older file: it proves that users' pickles still load.
"""

import datetime
import operator
import pickle
import sys

import numpy as np
import scipy.sparse

import proxim as px

NUMBERS = {"a": [0, 1, 0.25, 0.5, 1], "b": [1, 0.5, 0.75, 0, 0.125]}
BINARY = {"a": [0, 1, 1, 0, 1], "b": [1, 1, 0, 0, 1]}
MIXED = {
    "number": [1.5, None, 4],
    "word": ["x", "y", "x"],
    "size": ["S", "L", "M"],
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 9)],
}


def compute_sample_output(sample, rows):
    """Return the output of the measure, index, transform or shape `sample` for `rows`."""
    if isinstance(sample, px.Measure):
        return px.pairwise(rows, None, sample)
    if isinstance(sample, px.Index):
        return sample.nearest(rows, k=2).values
    return sample(rows) if callable(sample) else sample.distance(rows)


def make_samples():
    for info in px.list_measures():
        if info.domain == "mixed":
            kinds = {"size": ["S", "M", "L"]}
            yield info.measure.fit(MIXED, kinds=kinds, weights={"word": 2}), MIXED
            continue
        rows = BINARY if info.domain == "binary" else NUMBERS
        options = {"missing": "conditional" if info.domain == "real" else "mean"}
        if info.domain == "places":
            yield info.measure(2, "radians", columns=("b", "a")), NUMBERS
            continue
        if info.domain == "positive":
            options["pseudocount"] = 0.5
        if info.measure._takes_weights:
            options["weights"] = {"b": 3, "a": 1}
        yield info.measure.fit(rows, **options), {"b": [None, 1, 0], "a": [1, 1, 1]}
    yield px.Minkowski(3, periods={"a": 0.75}, missing="skip", min_shared=2), NUMBERS
    yield px.Precomputed(kind="similarity"), [[1, 0.5], [0.5, 1]]
    yield px.Custom(operator.sub, objects=True), [1, 5, 2]
    yield px.Index(NUMBERS, "mahalanobis"), NUMBERS
    yield px.Index(np.eye(3), px.Minkowski(3)), [[1, 2, 3]]
    yield px.Index(MIXED, "gower"), MIXED
    yield px.Index(px.Bits.pack(BINARY), "jaccard"), BINARY
    yield px.Index(scipy.sparse.csr_array(np.eye(3, 100)), "cosine"), np.tri(2, 100).tolist()
    cities = {"lon": [13.4, 2.3, -0.1], "lat": [52.5, 48.9, 51.5]}
    yield px.Index(cities, "great_circle"), cities
    yield px.standardize(NUMBERS).transform, BINARY
    yield px.discretize(NUMBERS, 3).transform, NUMBERS
    for shape in (px.Hyperplane, px.Hypersphere, px.Ellipsoid):
        yield shape.fit(NUMBERS), BINARY


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [
                (sample, rows, compute_sample_output(sample, rows).tolist())
                for sample, rows in make_samples()
            ],
            file,
            4,
        )
