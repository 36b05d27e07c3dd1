"""Pickles clustering results that can predict, as `make_results.py` does for other results."""

import pickle
import sys

from make_results import GROUPED_ROWS, MIXED_ROWS, ROWS, ROWS_OUTSIDE_RANGE, describe_value
from scipy.sparse import csr_array

import proxim as px


def compute_results():
    yield px.cluster.kmeans(GROUPED_ROWS, n_clusters=3), [[20, 1], [-3, 0], [8, 8]]
    yield px.cluster.kmeans(MIXED_ROWS, "gower", n_clusters=2), ROWS_OUTSIDE_RANGE
    yield px.cluster.kmedoids(MIXED_ROWS, "gower", n_clusters=2), ROWS_OUTSIDE_RANGE
    yield px.cluster.kmedoids(csr_array(ROWS), "cosine", n_clusters=2), [[0, 9], [9, 0]]
    yield px.cluster.kmedoids(px.pairwise(ROWS), "precomputed", n_clusters=2), [[9, 9, 9, 1, 1, 1]]


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [(result, rows, describe_value(result, rows)) for result, rows in compute_results()],
            file,
            4,
        )
