"""Pickles the results of `proxim.stats`, as `make_results.py` does for other results."""

import pickle
import sys

from make_results import MIXED_ROWS, ROWS, ROWS_OUTSIDE_RANGE, describe_value

import proxim as px


def compute_results():
    yield px.stats.pcoa(MIXED_ROWS, "gower"), ROWS_OUTSIDE_RANGE
    yield px.stats.pcoa(px.pairwise(ROWS), "precomputed"), [[9, 9, 9, 1, 1, 1]]
    yield px.stats.permanova(ROWS, list("aaabbb")), None


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [(result, rows, describe_value(result, rows)) for result, rows in compute_results()],
            file,
            4,
        )
