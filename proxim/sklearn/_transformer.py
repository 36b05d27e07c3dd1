"""The transformer from rows to the sparse graph of their neighbors."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from proxim._core import sort_by_value
from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._neighbors.index import Index
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_pickle_path
from proxim._utils.validation import check_integer, check_option, check_real
from proxim.measures._registry import MeasureLike, as_measure
from proxim.sklearn._base import ProgressEstimator, require_dissimilarity
from proxim.sklearn._graphs import make_graph


@register_pickle_path("proxim.sklearn.NeighborsTransformer")
class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ProgressEstimator):
    """Transforms rows into the sparse graph of their neighbours among the training rows.

    Each row of the graph is sorted by distance, with zeros stored explicitly, as estimators with
    `metric="precomputed"` expect. A training row is its own neighbour. Undefined pairs are absent,
    and a nearly empty training row is never a neighbour (see `min_shared`).

    Parameters
    ----------
    measure
        A dissimilarity: a Measure, a name or a callable. Any unfitted statistics are
        fitted to the training rows.
    n_neighbors
        The number of neighbours per row. In "distance" mode one more is stored, if available,
        since an estimator may discard the row itself.
    radius
        If given, the graph contains all neighbours at distance <= `radius`, and `n_neighbors`
        is not used. DBSCAN needs a radius of at least its `eps`.
    mode
        "distance", or "connectivity" to store ones.
    workers, progress
        As in `proxim.pairwise`.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.
    index_ : Index
        The training rows.
    n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from proxim.sklearn import NeighborsTransformer
    >>> graph = NeighborsTransformer("manhattan", radius=2).fit_transform([[0], [1], [5]])
    >>> graph.indices.tolist(), graph.data.tolist()
    ([0, 1, 1, 0, 2], [0.0, 1.0, 0.0, 1.0, 0.0])
    """

    def __init__(
        self,
        measure: MeasureLike = "euclidean",
        *,
        n_neighbors: int = 5,
        radius: float | None = None,
        mode: str = "distance",
        workers: int | None = None,
        progress: Progress = None,
    ) -> None:
        self.measure = measure
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.mode = mode
        self.workers = workers
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows of `X`, and fit the measure to them. `y` is not used."""
        require_dissimilarity(measure := as_measure(self.measure), "measure")
        check_option(self.mode, "mode", ("distance", "connectivity"))
        if self.radius is None:
            check_integer(self.n_neighbors, "n_neighbors", 1)
        elif check_real(self.radius, "radius") < 0:
            raise ValueError(f"radius must be non-negative, not {self.radius}")
        self.index_ = Index(self._read_input(X, measure, reset=True), measure, workers=self.workers)
        self.measure_ = self.index_.measure
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        return self

    def transform(self, X: Any) -> csr_matrix | csr_array:
        """Return the neighbor graph, of shape (rows of X, training rows), in float64.

        It is a `csr_matrix`, unless scikit-learn's `sparse_interface` is set to "sparray".
        """
        check_is_fitted(self)
        dataset = self._read_input(X, self.measure_, reset=False)
        values, indices, indptr = (
            self._find_k_neighbors(dataset)
            if self.radius is None
            else self._find_radius_neighbors(dataset, self.radius)
        )
        return make_graph(values, indices, indptr, self.n_samples_fit_, self.mode)

    def _find_k_neighbors(self, dataset: Dataset) -> tuple[Array, Array, Array]:
        sample_count = self.n_samples_fit_
        if self.n_neighbors > sample_count:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} exceeds the n_samples={sample_count} fitted"
            )
        k = min(self.n_neighbors + (self.mode == "distance"), sample_count)
        values, indices = self.index_.nearest(
            dataset, k, workers=self.workers, progress=self.progress
        )
        is_filled = indices < sample_count
        return values[is_filled], indices[is_filled], np.append(0, is_filled.sum(axis=1).cumsum())

    def _find_radius_neighbors(self, dataset: Dataset, radius: float) -> tuple[Array, Array, Array]:
        neighbors = self.index_.within(
            dataset, threshold=radius, workers=self.workers, progress=self.progress
        )
        sort_by_value(neighbors.values, neighbors.indices, neighbors.indptr, Scheduler())
        return neighbors.values, neighbors.indices, neighbors.indptr
