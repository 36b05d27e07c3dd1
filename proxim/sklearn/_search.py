"""`NearestNeighbors`, and the search that it shares with the other neighbor estimators."""

import itertools
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, eye_array, issparse
from sklearn.neighbors import BallTree, KDTree, sort_graph_by_row_values
from sklearn.neighbors import NearestNeighbors as SklearnNearestNeighbors
from sklearn.utils.validation import check_is_fitted, validate_data

from proxim._core import sort_by_value
from proxim._data.columns import Array, make_object_array
from proxim._data.storages import DenseDataset
from proxim._neighbors.index import Index
from proxim._neighbors.search import Within
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim._utils.validation import check_integer, check_option, check_real
from proxim.measures._base import Measure
from proxim.measures._conversions import is_precomputed
from proxim.sklearn._graphs import make_graph
from proxim.sklearn._metrics import MetricEstimator, extend_constraints


def require_neighbors(distances: Array, measure: Measure, name: str) -> None:
    """Raise a ValueError if a row of `distances` ends in NaN. Parameter `name` is its length."""
    if (is_short := np.isnan(distances[:, -1])).any():
        row = int(is_short.argmax())
        raise ValueError(
            f"{name} is {distances.shape[1]}, but row {row} of X has only "
            f"{np.count_nonzero(~np.isnan(distances[row]))} neighbors for which {measure!r} is "
            "defined, as when a row is all zero or all missing; remove that row, fill its missing "
            f"values, lower {name}, or choose another metric"
        )


class NeighborEstimator(MetricEstimator):
    """An estimator that searches its training rows.

    A sparse precomputed graph already holds the result of a search, so scikit-learn reads it.
    """

    n_neighbors: Any

    _stored_fields: ClassVar = {"graph": StoredField("_training_graph")}

    @property
    def _fit_X(self) -> Any:
        """The training rows, which scikit-learn's `kneighbors_graph` reads under this name."""
        if self.index_ is None:
            return self._training_graph
        dataset = self.index_._dataset
        return dataset.matrix if isinstance(dataset, DenseDataset) else dataset

    def _fit_index(self, X: Any, measure: Measure) -> None:
        """Store a copy of the training rows `X`, and fit `measure` to them."""
        if isinstance(X, NeighborEstimator | BallTree | KDTree):
            X = X._fit_X if isinstance(X, NeighborEstimator) else np.asarray(X.data)
        if is_precomputed(measure) and issparse(X):
            graph = sort_graph_by_row_values(X, copy=True, warn_when_not_sorted=False).copy()
            SklearnNearestNeighbors(metric="precomputed").fit(graph)  # validates the graph
            validate_data(self, graph, skip_check_array=True)
            self.index_: Any = None
            self._training_graph, self.measure_, row_count = graph, measure, graph.shape[0]
        else:
            dataset = self._read_input(X, measure, reset=True)
            self.index_ = Index(dataset, measure, workers=self._get_workers())
            self._training_graph, self.measure_, row_count = None, self.index_.measure, len(dataset)
        self.effective_metric_, self.effective_metric_params_ = self._get_effective_metric()
        self.n_samples_fit_ = row_count

    def _is_graph_query(self, X: Any) -> bool:
        check_is_fitted(self, "n_samples_fit_")
        return self.index_ is None or (is_precomputed(self.measure_) and issparse(X))

    def _make_graph_search(self, X: Any) -> SklearnNearestNeighbors:
        """Return scikit-learn's search for the queries `X`, if `_is_graph_query(X)`."""
        search = SklearnNearestNeighbors(metric="precomputed")
        if X is None:
            return search.fit(self._training_graph)
        validate_data(self, X, reset=False, skip_check_array=True)
        return search.fit(eye_array(self.n_samples_fit_, format="csr"))  # only its size is used

    def _read_queries(self, X: Any) -> Any:
        return None if X is None else self._read_input(X, self.measure_, reset=False)

    def _find_neighbors(self, X: Any, neighbor_count: int) -> tuple[Array, Array]:
        """Return the result of `kneighbors`, with the distances in the precision of the input."""
        is_graph_query = self._is_graph_query(X)
        neighbor_count = check_integer(neighbor_count, "n_neighbors", 1)
        if is_graph_query:
            return self._make_graph_search(X).kneighbors(X, neighbor_count)
        queries = self._read_queries(X)
        if neighbor_count > self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {neighbor_count}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if X is None else len(queries)}"
            )
        distances, indices = self.index_.nearest(
            queries, neighbor_count, workers=self._get_workers()
        )
        require_neighbors(distances, self.measure_, "n_neighbors")
        return distances, indices

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the float64 distances and the indices of the neighbors of `X`, nearest first.

        Without `X`, the training rows are the queries, and none is its own neighbor.
        """
        distances, indices = self._find_neighbors(
            X, self.n_neighbors if n_neighbors is None else n_neighbors
        )
        return (distances.astype(float, copy=False), indices) if return_distance else indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _split_rows(values: Array, indptr: Array) -> Array:
    """Return an object array of the slices of `values` between the offsets `indptr`."""
    bounds = itertools.pairwise(indptr.tolist())
    return make_object_array([values[start:stop] for start, stop in bounds])


@register_pickle_path("proxim.sklearn.NearestNeighbors")
class NearestNeighbors(NeighborEstimator, SklearnNearestNeighbors):
    """scikit-learn's `NearestNeighbors`, for any dissimilarity.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.
    index_ : Index
        The training rows, or None if they were a sparse precomputed graph.

    Examples
    --------
    >>> from proxim.sklearn import NearestNeighbors
    >>> people = {"age": [20, 30, 60], "town": ["Ayr", "Ely", "Ely"]}
    >>> NearestNeighbors(n_neighbors=1, metric="gower").fit(people).kneighbors()[1].tolist()
    [[1], [2], [1]]
    """

    _parameter_constraints = extend_constraints(SklearnNearestNeighbors)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the rows of `X`, and fit the measure to them. `y` is not used."""
        self._fit_index(X, self._make_measure())
        return self

    def _find_radius_neighbors(self, X: Any, radius: Any, sort_results: bool) -> Within:
        is_graph_query, radius = self._is_graph_query(X), self.radius if radius is None else radius
        if not np.ndim(radius):
            radius = check_real(radius, "radius")
        if is_graph_query:
            search = self._make_graph_search(X)
            graph = search.radius_neighbors_graph(X, radius, "distance", sort_results)
            return Within(graph.indptr, graph.indices.astype(np.int64), graph.data, graph.shape)
        workers = self._get_workers()
        result = self.index_.within(self._read_queries(X), threshold=radius, workers=workers)
        if sort_results:
            sort_by_value(result.values, result.indices, result.indptr, Scheduler(workers))
        return result

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return object arrays of each row's distances and indices within `radius`, inclusive."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True")
        result = self._find_radius_neighbors(X, radius, sort_results)
        indices = _split_rows(result.indices, result.indptr)
        if not return_distance:
            return indices
        return _split_rows(result.values.astype(float, copy=False), result.indptr), indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> csr_matrix | csr_array:
        """Return the graph of the neighbors within `radius`, of distances or of ones by `mode`."""
        check_option(mode, "mode", ("distance", "connectivity"))
        result = self._find_radius_neighbors(X, radius, sort_results and mode == "distance")
        return make_graph(result.values, result.indices, result.indptr, self.n_samples_fit_, mode)
