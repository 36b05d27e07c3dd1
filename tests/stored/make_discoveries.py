"""Pickles results of `discover` that can predict, as `make_results.py` does for other results."""

import pickle
import sys

from make_results import GROUPED_ROWS, MIXED_ROWS, ROWS_OUTSIDE_RANGE, describe_value

import proxim as px

if __name__ == "__main__":
    results = (
        (px.cluster.discover(GROUPED_ROWS), [[20, 1], [-3, 0], [8, 8]]),
        (px.cluster.discover(MIXED_ROWS, "gower", n_clusters=2), ROWS_OUTSIDE_RANGE),
    )
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [(result, rows, describe_value(result, rows)) for result, rows in results], file, 4
        )
