"""Pickles indexes of rows that release 0.2.0 accepted and later releases reject.

Run it with release 0.2.0, as `python make_formerly_valid_indexes.py formerly_valid/indexes.pickle`.
"""

import pickle
import sys

import numpy as np
from scipy.sparse import csr_array

import proxim as px

COORDINATES = np.array([[10, 400], [-20, -999], [35, 720], [0, 15]])
QUERIES = [[12.5, 38], [-18, 80]]
DISTANCES = np.array([[0, 1, 9], [1, 0, 7], [9, 7, 0.0]])


def make_indexes():
    """Yield each index with its queries."""
    for rows in (COORDINATES, COORDINATES + 0.25, COORDINATES.astype("f4"), csr_array(COORDINATES)):
        yield px.Index(rows, "great_circle"), QUERIES
    columns = {"lon": [400, -999, None, 15], "lat": [10, -20, 35, 0]}
    yield px.Index(columns, px.GreatCircle(missing="skip")), {"lat": [12.5], "lon": [38]}
    yield px.Index(COORDINATES, px.to_similarity("great_circle")), QUERIES
    for rows in (np.radians(COORDINATES), np.array([[1, 7], [0, -20], [-1, 2]])):
        yield px.Index(rows, "haversine"), np.radians(QUERIES)
    for matrix in (np.where(DISTANCES == 7, -1, DISTANCES), np.triu(DISTANCES)):
        yield px.Index(matrix, "precomputed"), matrix


if __name__ == "__main__":
    samples = [
        (index, queries, [tuple(index.nearest(X, k=2)) for X in (queries, None)])
        for index, queries in make_indexes()
    ]
    with open(sys.argv[1], "xb") as file:
        pickle.dump(samples, file, 4)
