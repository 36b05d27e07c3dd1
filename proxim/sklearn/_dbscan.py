"""The DBSCAN estimator."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.cluster import DBSCAN as SklearnDBSCAN
from sklearn.utils.validation import check_non_negative, validate_data

from proxim._data.columns import Array
from proxim._data.storages import make_dataset
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import register_pickle_path
from proxim.cluster._density.dbscan import find_dbscan_clusters
from proxim.cluster._density.stored_graph import label_stored_graph
from proxim.cluster._labels import renumber_labels
from proxim.cluster._nearly_empty import read_subset
from proxim.measures._conversions import is_precomputed
from proxim.sklearn._base import read_weights, take_samples
from proxim.sklearn._metrics import MetricEstimator, extend_constraints


def _renumber_by_core_rows(clusters: Array, core_rows: Array) -> Array:
    """Return `clusters` numbered in order of their first core row, as scikit-learn does."""
    return renumber_labels(np.concatenate([clusters[core_rows], clusters]))[len(core_rows) :]


@register_pickle_path("proxim.sklearn.DBSCAN")
class DBSCAN(MetricEstimator, SklearnDBSCAN):
    """scikit-learn's `DBSCAN`, for any symmetric dissimilarity, in memory linear in the rows.

    With `metric="precomputed"`, X may be a sparse graph, whose absent pairs are beyond `eps`.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.

    Examples
    --------
    >>> from proxim.sklearn import DBSCAN
    >>> model = DBSCAN(eps=5, min_samples=3, metric=px.GreatCircle())  # in kilometres
    >>> model.fit_predict([[51.5, 0], [51.51, 0], [48.9, 2.4]], sample_weight=[1, 2, 2]).tolist()
    [0, 0, -1]
    """

    _parameter_constraints = extend_constraints(SklearnDBSCAN)
    _assumes_symmetry = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. `y` is not used."""
        measure, scheduler = self._make_measure(), Scheduler(self._get_workers())
        if is_precomputed(measure) and issparse(X):
            graph = validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32])
            check_non_negative(graph, "X, a precomputed graph of distances")
            weights = read_weights(sample_weight, make_dataset("X", np.empty((graph.shape[0], 1))))
            clusters, is_core = label_stored_graph(
                graph, scheduler, self.eps, self.min_samples, weights
            )
            core_rows = np.flatnonzero(is_core)
            components = graph[core_rows]
        else:
            dataset = self._read_input(X, measure, reset=True)
            weights = read_weights(sample_weight, dataset)
            subset = read_subset(dataset, measure, scheduler, "DBSCAN", weights)
            clusters, is_core = find_dbscan_clusters(subset, scheduler, self.eps, self.min_samples)
            measure, core_rows = subset.problem.measure, np.flatnonzero(is_core)
            components = take_samples(X, dataset, core_rows)
        self.measure_, self.core_sample_indices_ = measure, core_rows
        self.labels_ = _renumber_by_core_rows(clusters, core_rows)
        is_empty_and_sparse = issparse(components) and not len(core_rows)
        self.components_ = components.toarray() if is_empty_and_sparse else components
        return self
