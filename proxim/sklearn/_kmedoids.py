"""The k-medoids estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._neighbors.index import Index
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._preprocessing.incomplete import take_rows
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_pickle_path
from proxim._utils.validation import check_integer
from proxim.cluster import kmedoids
from proxim.cluster._nearly_empty import exclude_nearly_empty_rows
from proxim.cluster._validation import SPECIFY_MEASURE_ADVICE, reject_proximity_matrix
from proxim.measures._conversions import is_precomputed
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._registry import MeasureLike
from proxim.sklearn._base import ProgressEstimator, require_samples


@register_pickle_path("proxim.sklearn.KMedoids")
class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, ProgressEstimator):
    """K-medoids clustering, as in `proxim.cluster.kmedoids`.

    Parameters
    ----------
    measure
        A symmetric dissimilarity or similarity: a Measure or a name. Any unfitted statistics
        are fitted to the training rows.
    n_clusters
        The number of clusters.
    random_state
        A seed, a `RandomState` to draw it from, or None for NumPy's global `RandomState`.
    workers, progress
        As in `proxim.pairwise`.

    Attributes
    ----------
    labels_ : array
        The cluster of each training row, numbered in order of first appearance.
    medoid_indices_ : array
        The training row that is the medoid of each cluster.
    cluster_centers_
        The medoid rows, in the container type of the training input.
    inertia_ : float
        The loss.
    measure_ : Measure
        The measure, with its statistics.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from proxim.sklearn import KMedoids
    >>> model = KMedoids("manhattan", n_clusters=2).fit([[9], [0], [1], [7], [2], [8]])
    >>> model.cluster_centers_, model.predict([[3], [6]]).tolist()
    ([[8], [1]], [1, 0])
    """

    def __init__(
        self,
        measure: MeasureLike | None = None,
        *,
        n_clusters: int = 8,
        random_state: int | np.random.RandomState | None = 0,
        workers: int | None = None,
        progress: Progress = None,
    ) -> None:
        self.measure = measure
        self.n_clusters = n_clusters
        self.random_state = random_state
        self.workers = workers
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the medoids of `X`, and store a copy of them. `y` is not used."""
        measure, seed = self._resolve_measure(), self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        dataset = self._read_input(X, measure, reset=True)
        require_samples(dataset, check_integer(self.n_clusters, "n_clusters", 1), "n_clusters")
        if self.measure is None:
            reject_proximity_matrix(dataset, SPECIFY_MEASURE_ADVICE)
        fitted = fit_missing_statistics(measure, dataset)
        if fitted is not measure and fitted._excludes_nearly_empty:
            full_problem = Problem.from_datasets(fitted, dataset, dataset)
            scheduler = Scheduler(self.workers)
            fitted = exclude_nearly_empty_rows(full_problem, measure, scheduler)[0].measure
        measure = fitted
        if is_precomputed(measure):
            dataset = measure._align_columns(dataset)
            self._training_columns = dataset.names
        self.labels_, self.medoid_indices_, self.inertia_ = kmedoids(
            dataset,
            measure,
            n_clusters=self.n_clusters,
            seed=check_integer(seed, "random_state", 0),
            workers=self.workers,
            progress=self.progress,
        )
        self.measure_, self._n_features_out = measure, len(self.medoid_indices_)
        self.cluster_centers_ = take_rows(X, self.medoid_indices_)
        # Keep the order of the training rows, so that ties are broken as in fitting.
        medoids = dataset.take(np.sort(self.medoid_indices_))
        self._medoid_index = Index(
            self._select_medoid_columns(medoids), measure, workers=self.workers
        )
        return self

    def predict(self, X: Any) -> Array:
        """Return the cluster of each row's nearest medoid. Undefined pairs are ignored."""
        labels = self._find_nearest_medoids(X, 1)[1][:, 0]
        if len(undefined_rows := np.flatnonzero(labels == self._n_features_out)):
            raise ValueError(
                f"{self.measure_!r} is undefined for row {undefined_rows[0]} of X and every "
                "medoid; remove that row, fill its missing values, or choose another measure"
            )
        return labels

    def transform(self, X: Any) -> Array:
        """Return the float64 measure between each row and each medoid, or NaN if undefined."""
        values, labels = self._find_nearest_medoids(X, None)
        by_cluster = np.full((len(values), self._n_features_out + 1), np.nan)
        np.put_along_axis(by_cluster, labels, values, axis=1)
        return by_cluster[:, :-1].copy()

    def _select_medoid_columns(self, dataset: Dataset) -> Any:
        """Return the medoid columns of `dataset` if it is precomputed, otherwise `dataset`."""
        if not is_precomputed(self.measure_):
            return dataset
        dataset = dataset.align_columns(self._training_columns, None, "the training matrix")
        return dataset.to_numbers()[:, np.sort(self.medoid_indices_)]

    def _find_nearest_medoids(self, X: Any, k: int | None) -> tuple[Array, Array]:
        """Return the values and labels of the `k` nearest medoids, or of all if `k` is None.

        An entry without a neighbor has the label n_clusters.
        """
        check_is_fitted(self, "labels_")
        dataset, cluster_count = (
            self._read_input(X, self.measure_, reset=False),
            self._n_features_out,
        )
        # Index.nearest would exclude a medoid that is nearly empty relative to the other medoids.
        with Scheduler(self.workers, self.progress) as scheduler:
            problem = self._medoid_index._bind_queries(
                self._select_medoid_columns(dataset), scheduler
            )
            values, medoid_indices = find_nearest_neighbors(problem, scheduler, k or cluster_count)
        return values, np.append(np.argsort(self.medoid_indices_), cluster_count)[medoid_indices]
