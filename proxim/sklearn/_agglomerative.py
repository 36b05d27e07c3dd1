"""The agglomerative clustering estimator."""

from typing import Any, Self

import numpy as np
from sklearn.cluster import AgglomerativeClustering as SklearnAgglomerativeClustering

from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import register_pickle_path
from proxim._utils.validation import check_option
from proxim.cluster import _labels
from proxim.cluster._hierarchical.full_linkage import build_full_linkage
from proxim.cluster._hierarchical.methods import LINKAGE_METHODS
from proxim.cluster._nearly_empty import read_subset
from proxim.sklearn._base import require_samples, take_samples
from proxim.sklearn._metrics import MetricEstimator, extend_constraints, is_function


@register_pickle_path("proxim.sklearn.AgglomerativeClustering")
class AgglomerativeClustering(MetricEstimator, SklearnAgglomerativeClustering):
    """scikit-learn's `AgglomerativeClustering`, for any symmetric dissimilarity.

    `linkage` is any method of `proxim.cluster.linkage`, and `connectivity` must be None. A nearly
    empty row merges with its nearest row first, at distance 0. As in scikit-learn, a function as
    `metric` takes all of X and returns its matrix; wrap a function of two rows in `Custom`.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.

    Examples
    --------
    >>> from proxim.sklearn import AgglomerativeClustering
    >>> model = AgglomerativeClustering(metric="hamming", linkage="average")
    >>> model.fit_predict([["a", "b", "c"], ["x", "y", "z"], ["a", "b", "z"]]).tolist()
    [0, 1, 0]
    """

    _parameter_constraints = extend_constraints(SklearnAgglomerativeClustering, linkage=[str])

    def _check_tree_parameters(self) -> None:
        check_option(self.linkage, "linkage", LINKAGE_METHODS)
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("Exactly one of n_clusters and distance_threshold must be None")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError("compute_full_tree must be True if distance_threshold is set")
        if self.connectivity is not None:
            raise ValueError(
                "connectivity is not supported; pass None, or use scikit-learn's "
                "AgglomerativeClustering, with metric='precomputed' for a matrix from pairwise"
            )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the hierarchy of the rows of `X`, and cut it. `y` is not used."""
        measure: Any = self._make_measure()
        self._check_tree_parameters()
        rows = self._read_input(X, measure, reset=True)
        require_samples(rows, self.n_clusters or 1, "n_clusters")
        if is_function(self.metric):
            rows, measure = self.metric(take_samples(X, rows, np.arange(len(rows)))), "precomputed"
        subset = read_subset(rows, measure, scheduler := Scheduler(), "AgglomerativeClustering")
        matrix = build_full_linkage(subset, scheduler, self.linkage)
        self.measure_ = subset.problem.measure
        self.children_ = matrix[:, :2].astype(np.intp)
        self.n_leaves_, self.n_connected_components_ = len(matrix) + 1, 1
        self._discard_attributes("distances_")
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = matrix[:, 2].copy()
        self.labels_ = (
            _labels.cut_linkage_after_merges(matrix, self.n_leaves_ - self.n_clusters)
            if self.distance_threshold is None
            else _labels.cut_linkage_at_height(
                matrix, np.nextafter(float(self.distance_threshold), -np.inf)
            )
        )
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self
