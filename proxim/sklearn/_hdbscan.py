"""The HDBSCAN estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.cluster import HDBSCAN as SklearnHDBSCAN
from sklearn.utils.validation import check_is_fitted

from proxim._data.columns import Array
from proxim._data.filling import contains_numbers
from proxim._data.readers.dispatch import read_dataset
from proxim._data.storages import ColumnarDataset
from proxim._neighbors.index import Index
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim._utils.validation import check_integer, check_real
from proxim.cluster._density.cluster_centers import compute_centroids, find_medoids
from proxim.cluster._density.density_tree import DensityTree, Memberships, SelectionOptions
from proxim.cluster._nearly_empty import read_subset
from proxim.measures._conversions import is_precomputed
from proxim.sklearn._base import require_samples, take_samples
from proxim.sklearn._metrics import MetricEstimator, extend_constraints
from proxim.sklearn._search import require_neighbors

_SELECTION_PARAMETERS = (
    "min_cluster_size",
    "max_cluster_size",
    "cluster_selection_method",
    "cluster_selection_epsilon",
    "allow_single_cluster",
)


@register_pickle_path("proxim.sklearn.HDBSCAN")
class HDBSCAN(MetricEstimator, SklearnHDBSCAN):
    """scikit-learn's `HDBSCAN`, for any symmetric dissimilarity, with `predict` and `reselect`.

    The clusters are those of `proxim.cluster.hdbscan`. `alpha` must be 1.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.
    index_ : Index
        The training rows.

    Examples
    --------
    >>> from proxim.sklearn import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3).fit([[0], [1], [2], [20], [22], [24]])
    >>> model.labels_.tolist(), model.predict([[23], [90]]).tolist()
    ([0, 0, 0, 1, 1, 1], [1, -1])
    >>> model.reselect(cluster_selection_epsilon=25, allow_single_cluster=True).labels_.tolist()
    [0, 0, 0, 0, 0, 0]
    """

    min_samples: int | None

    _parameter_constraints = extend_constraints(SklearnHDBSCAN)
    _assumes_symmetry = True
    _stored_fields: ClassVar = {
        "tree": StoredField("_tree", DensityTree.to_state, DensityTree.from_state),
        "memberships": StoredField("_memberships", Memberships.to_state, Memberships.from_state),
        "rows": StoredField("_center_rows"),
    }

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the tree of the rows of `X`, and select its clusters. `y` is not used."""
        measure, workers = self._make_measure(), self._get_workers()
        options = self._make_selection_options({})
        if self.alpha != 1:
            raise ValueError(f"alpha={self.alpha} is not supported; pass alpha=1")
        if self.store_centers and is_precomputed(measure):
            raise ValueError(
                "Cannot store centers when using a precomputed distance matrix; pass "
                "store_centers=None"
            )
        dataset = self._read_input(X, measure, reset=True)
        columns = dataset.get_columns() if isinstance(dataset, ColumnarDataset) else ()
        if self.store_centers in ("centroid", "both") and not all(map(contains_numbers, columns)):
            raise ValueError(
                f"store_centers={self.store_centers!r} needs numbers in every column of X; pass "
                "store_centers='medoid'"
            )
        name = "min_cluster_size" if self.min_samples is None else "min_samples"
        require_samples(dataset, min_samples := getattr(self, name), name)
        subset = read_subset(dataset, measure, scheduler := Scheduler(workers), "HDBSCAN")
        subset.require_rows(min_samples, name)
        self._tree = DensityTree.build(subset, scheduler, min_samples)
        self.measure_ = subset.problem.measure
        self.index_ = Index(dataset, self.measure_, workers=workers)
        self._center_rows = (
            take_samples(X, dataset, np.arange(len(dataset))) if self.store_centers else None
        )
        self._select_clusters(options)
        return self

    def reselect(self, **parameters: Any) -> Self:
        """Set `parameters`, and select the clusters again without recomputing the tree.

        They are any of `min_cluster_size`, `max_cluster_size`, `cluster_selection_method`,
        `cluster_selection_epsilon` and `allow_single_cluster`. The tree depends on `min_samples`,
        so that is set to its value in `fit` if it would otherwise change.
        """
        check_is_fitted(self, "labels_")
        if other_names := sorted(parameters.keys() - _SELECTION_PARAMETERS):
            raise TypeError(
                f"reselect takes only {', '.join(_SELECTION_PARAMETERS)}; to change "
                f"{other_names[0]}, call set_params and fit"
            )
        self._select_clusters(self._make_selection_options(parameters))
        self.set_params(**parameters)
        if (self.min_samples or self.min_cluster_size) != self._tree.min_samples:
            self.min_samples = self._tree.min_samples
        return self

    def _make_selection_options(self, changes: dict[str, Any]) -> SelectionOptions:
        parameters = {name: getattr(self, name) for name in _SELECTION_PARAMETERS}
        return SelectionOptions.from_parameters(**parameters | changes)

    def _select_clusters(self, options: SelectionOptions) -> None:
        self._memberships = self._tree.select_clusters(Scheduler(), options)
        self.labels_ = self._memberships.labels.copy()
        self.probabilities_ = self._memberships.compute_probabilities()
        self._discard_attributes("centroids_", "medoids_")
        if self._center_rows is None:
            return
        dataset = read_dataset(self._center_rows, "X")
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = compute_centroids(dataset, self.labels_, self.probabilities_)
        if self.store_centers in ("medoid", "both"):
            medoids = find_medoids(
                dataset, self.measure_, self.labels_, self.probabilities_, self._get_workers()
            )
            self.medoids_ = take_samples(self._center_rows, dataset, medoids)

    def predict(self, X: Any) -> Array:
        """Return the cluster that each row would join without changing the tree, or -1 for noise.

        A row joins the tree through one of its `2 * min_samples` nearest training rows. The
        training rows get their own labels.
        """
        check_is_fitted(self, "labels_")
        min_samples = self._tree.min_samples
        distances, indices = self.index_.nearest(
            self._read_input(X, self.measure_, reset=False),
            min(2 * min_samples, len(self.index_)),
            workers=self._get_workers(),
        )
        require_neighbors(distances[:, :min_samples], self.measure_, "min_samples")
        return self._memberships.predict_labels(distances, indices, min_samples)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Return the clusters of core rows that are linked below `cut_distance`, or -1."""
        check_is_fitted(self, "labels_")
        return self._tree.cut_below(
            check_real(cut_distance, "cut_distance"),
            check_integer(min_cluster_size, "min_cluster_size", 1),
        )
