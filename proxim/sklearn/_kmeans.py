"""The k-means estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._data.storages import DenseDataset
from proxim._neighbors.search import find_nearest_neighbors
from proxim._pairwise.problem import Problem
from proxim._preprocessing.incomplete import take_rows
from proxim._utils.scheduler import Scheduler
from proxim._utils.serialization import StoredField, register_pickle_path
from proxim.cluster._kmeans.kmeans import KMeansResult, Options, read_initial_centers, run_kmeans
from proxim.cluster._kmeans.objective import Objective
from proxim.cluster._kmeans.seeding import select_seeds
from proxim.cluster._prediction import Predictor, reject_undefined_rows
from proxim.cluster._validation import TooFewDistinctRowsError
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike
from proxim.sklearn._base import read_weights, require_samples
from proxim.sklearn._metrics import MetricEstimator, extend_constraints

_RANDOM_RUN_COUNT = 10  # for n_init="auto", if `init` is "random" or a function


@register_pickle_path("proxim.sklearn.KMeans")
class KMeans(MetricEstimator, SklearnKMeans):
    """scikit-learn's `KMeans`, with a `metric` as in `proxim.cluster.kmeans`.

    A `random_state` draws the same initial centers as in scikit-learn. `cluster_centers_` is an
    array for numbers, and otherwise has the container type of X.

    Attributes
    ----------
    measure_ : Measure
        The measure, with its statistics.

    Examples
    --------
    >>> from proxim.sklearn import KMeans
    >>> model = KMeans(2, metric="manhattan", init=[[0], [50]]).fit([[0], [1], [9], [50]])
    >>> model.cluster_centers_.tolist(), model.predict([[30]]).tolist()
    ([[1.0], [50.0]], [1])
    """

    _parameter_constraints = extend_constraints(SklearnKMeans)
    _stored_fields: ClassVar = {"columns": StoredField("_training_columns")}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MeasureLike = "euclidean",
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.metric = metric
        super().__init__(
            n_clusters,
            init=init,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            verbose=verbose,
            random_state=random_state,
            copy_x=copy_x,
            algorithm=algorithm,
        )

    def _count_runs(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            default_count = 1 if self.init == "k-means++" else _RANDOM_RUN_COUNT
            return default_count if self.n_init == "auto" else self.n_init
        if self.n_init not in ("auto", 1):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=3,
            )
        return 1

    def _run_kmeans(
        self,
        X: Any,
        dataset: Dataset,
        measure: Measure,
        weights: Array | None,
        options: Options,
        init: Any,
    ) -> KMeansResult:
        """Return the result for `init`, consuming `random_state` as scikit-learn does."""
        rng, cluster_count = check_random_state(self.random_state), options.cluster_count
        is_dense = isinstance(dataset, DenseDataset)

        def make_start(problem: Problem, kept_weights: Array | None) -> Dataset:
            objective = Objective.from_measure(problem.measure)
            if callable(init):
                centers = init(
                    dataset.to_numbers() if is_dense else X, cluster_count, random_state=rng
                )
                return read_initial_centers(centers, problem, objective, cluster_count)
            if not isinstance(init, str):
                return read_initial_centers(init, problem, objective, cluster_count)
            masses = np.ones(len(problem.y)) if kept_weights is None else kept_weights
            if init == "k-means++" or np.count_nonzero(masses) < cluster_count:
                rows = select_seeds(
                    problem, objective, kept_weights, cluster_count, rng, Scheduler()
                )
            else:
                rows = rng.choice(len(masses), cluster_count, False, masses / masses.sum())
            return problem.reference.take(rows).share_values("the initial centers")

        return run_kmeans(
            dataset if is_dense else X,  # the container type of the centers
            dataset,
            measure,
            weights,
            options,
            Scheduler(),
            lambda *arguments: (make_start(*arguments) for _ in range(options.run_count)),
            has_init=True,
        )

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers of the rows of `X`. `y` is not used.

        If `X` has fewer distinct rows than `n_clusters`, it warns, and repeats the last center.
        """
        measure = self._make_measure()
        dataset = self._read_input(X, measure, reset=True)
        require_samples(dataset, self.n_clusters, "n_clusters")
        arguments = X, dataset, measure, read_weights(sample_weight, dataset)
        options = Options(self.n_clusters, self._count_runs(), self.max_iter, self.tol, seed=0)
        try:
            result = self._run_kmeans(*arguments, options, self.init)
        except TooFewDistinctRowsError as error:
            warnings.warn(
                f"Number of distinct clusters ({error.distinct_count}) found smaller than "
                f"n_clusters ({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
            options = options._replace(cluster_count=error.distinct_count, run_count=1)
            result = self._run_kmeans(*arguments, options, "k-means++")
        assert result._predictor is not None
        self.labels_, centers, self.inertia_, self.n_iter_ = result
        if options.cluster_count < self.n_clusters:
            centers = take_rows(
                centers, np.arange(self.n_clusters).clip(0, options.cluster_count - 1)
            )
        self.cluster_centers_ = centers.toarray() if issparse(centers) else centers
        self.measure_, self._training_columns = result._predictor.measure, dataset.names
        return self

    @property
    def _n_features_out(self) -> int:
        return len(self._read_centers())

    def _read_centers(self) -> Dataset:
        """Return `cluster_centers_`, which a user may have replaced, with the training names."""
        check_is_fitted(self, "measure_")
        centers = read_dataset(self.cluster_centers_, "cluster_centers_")
        return centers if centers.names else centers.with_metadata(names=self._training_columns)

    def predict(self, X: Any) -> Array:
        """Return the cluster of each row's nearest center."""
        centers = self._read_centers()
        predictor = Predictor(self.measure_, centers, np.arange(len(centers)))
        return predictor.predict_labels(self._read_input(X, self.measure_, False), Scheduler())

    def _bind_centers(self, X: Any) -> tuple[Problem, Objective]:
        centers = self._read_centers()
        queries = self._read_input(X, self.measure_, reset=False)
        problem = Problem.from_datasets(self.measure_, queries, centers)
        return problem, Objective.from_measure(self.measure_)

    def transform(self, X: Any) -> Array:
        """Return the distance from each row to each center, or NaN if it is undefined."""
        problem, objective = self._bind_centers(X)
        return objective.convert_to_distances(problem.compute_matrix(Scheduler()))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Call `fit` and then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negated loss of `X`, which `inertia_` is for the training rows."""
        problem, objective = self._bind_centers(X)
        values = find_nearest_neighbors(problem, Scheduler(), 1).values[:, 0].astype(float)
        costs = objective.convert_to_distances(values) ** objective.power
        weights = read_weights(sample_weight, problem.queries)
        if weights is not None:
            costs = np.where(weights > 0, costs, 0) * weights
        reject_undefined_rows(np.isnan(costs), self.measure_)
        return -float(costs.sum())
