"""Pickles the fitted scikit-learn estimators, with their outputs for the training rows.

Run it once for each new format, as `python make_estimators.py estimators/release_0_2.pickle`.
"""

import pickle
import sys

from proxim.sklearn import KMedoids, NeighborsTransformer

ROWS = [[0, 1], [1, 0.5], [0.25, 0.75], [5, 6], [6, 5.5], [7, 9]]

if __name__ == "__main__":
    medoids = KMedoids("mahalanobis", n_clusters=2).fit(ROWS)
    neighbors = NeighborsTransformer(measure="manhattan", n_neighbors=2).fit(ROWS)
    outputs = medoids.transform(ROWS).tolist(), neighbors.transform(ROWS).toarray().tolist()
    with open(sys.argv[1], "xb") as file:
        pickle.dump(((medoids, neighbors), ROWS, outputs), file, 4)
