"""Pickles the fitted subclasses of scikit-learn's estimators, with their outputs.

Run it once for each new format, as
`python make_estimator_subclasses.py estimators/neighbors_1.pickle [CLASS_NAME...]`.
"""

import pickle
import sys

import numpy as np

import proxim as px
from proxim import sklearn as estimators

ROWS = [[0, 1], [1, 0.5], [0.25, 0.75], [5, 6], [6, 5.5], [7, 9], [5.5, 7], [0.5, 2]]
TARGETS = [0, 0, 0, 1, 1, 2, 1, 0]


def make_estimators():
    """Return one fitted estimator of each class."""
    models = [
        estimators.NearestNeighbors(n_neighbors=2, metric="mahalanobis"),
        estimators.KNeighborsClassifier(3, weights="distance", p=1),
        estimators.KNeighborsRegressor(3, metric=px.Minkowski(3, weights=[1, 2])),
        estimators.LocalOutlierFactor(2, novelty=True),
        estimators.KNNImputer(n_neighbors=2, metric="gower"),
        estimators.DBSCAN(2, min_samples=3, metric="manhattan"),
        estimators.HDBSCAN(3, store_centers="both"),
        estimators.AgglomerativeClustering(3, metric="gower", linkage="average"),
        estimators.KMeans(2, metric="seuclidean", random_state=0),
    ]
    return [model.fit(ROWS, TARGETS) for model in models]


def compute_outputs(model):
    """Return the arrays that the fitted `model` gives for fixed queries."""
    queries = np.array([[0.5, 0.5], [6, 6], [30, 2]])
    if isinstance(model, estimators.KNNImputer):
        queries[[0, 1], [1, 0]] = np.nan
    names = "kneighbors", "predict", "predict_proba", "score_samples", "transform"
    outputs = [getattr(model, name)(queries) for name in names if hasattr(model, name)]
    if isinstance(model, estimators.HDBSCAN):
        model.reselect()
        outputs.append(model.dbscan_clustering(3, 2))
    names = "labels_", "probabilities_", "centroids_", "medoids_", "children_", "components_"
    outputs += [getattr(model, name) for name in names if hasattr(model, name)]
    return [np.array(output) for output in outputs]


if __name__ == "__main__":
    samples = [
        (model, [output.tolist() for output in compute_outputs(model)])
        for model in make_estimators()
        if type(model).__name__ in sys.argv[2:] or not sys.argv[2:]
    ]
    with open(sys.argv[1], "xb") as file:
        pickle.dump(samples, file, 4)
