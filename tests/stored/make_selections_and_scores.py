"""Pickles the results of `select_farthest` and `score_labels`, as `make_results.py` does.

Run it as `python make_selections_and_scores.py results/selections_and_scores.pickle`.
"""

import pickle
import sys

from make_results import ROWS, describe_value

import proxim as px

if __name__ == "__main__":
    results = (
        px.select_farthest(ROWS, n_samples=3),
        px.cluster.score_labels(ROWS, [0, 0, 0, 1, 1, 1]),
    )
    with open(sys.argv[1], "xb") as file:
        pickle.dump([(result, None, describe_value(result)) for result in results], file, 4)
