"""scikit-learn estimators for any measure.

A class with the name of one of scikit-learn's is its subclass, and has its parameters, methods and
fitted attributes. Its `metric` also takes a dissimilarity of proxim, as a Measure or by name.
"""

# The classes only translate: `_base` reads the input, `_metrics` turns `metric` into a Measure, and
# the algorithms are in `proxim._neighbors` and `proxim.cluster`.

from proxim.sklearn._agglomerative import AgglomerativeClustering
from proxim.sklearn._dbscan import DBSCAN
from proxim.sklearn._hdbscan import HDBSCAN
from proxim.sklearn._imputer import KNNImputer
from proxim.sklearn._kmeans import KMeans
from proxim.sklearn._kmedoids import KMedoids
from proxim.sklearn._outliers import LocalOutlierFactor
from proxim.sklearn._predictors import KNeighborsClassifier, KNeighborsRegressor
from proxim.sklearn._search import NearestNeighbors
from proxim.sklearn._transformer import NeighborsTransformer

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "KMeans",
    "KMedoids",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "NeighborsTransformer",
]
