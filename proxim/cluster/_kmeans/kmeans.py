"""`kmeans`: its arguments, its restarts and its result."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.readers.dispatch import read_dataset
from proxim._data.storages import make_dataset
from proxim._pairwise.problem import Problem
from proxim._sets.centroids import scale_weights
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_finite, check_integer, reject_foreign_keywords
from proxim.cluster._kmeans.containers import convert_centers
from proxim.cluster._kmeans.lloyd import Lloyd, RowSet, Solution
from proxim.cluster._kmeans.local_rows import LocalRows
from proxim.cluster._kmeans.objective import Objective, resolve_measure
from proxim.cluster._kmeans.seeding import count_candidates, select_seeds
from proxim.cluster._labels import renumber_labels
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._prediction import STORED_PREDICTOR, PredictMixin, Predictor
from proxim.measures._registry import MeasureLike, as_measure

_TYPICAL_ITERATION_COUNT = 30  # Only the progress report depends on it.


class _KMeansFields(NamedTuple):
    labels: Array
    centers: Any
    loss: float
    n_iter: int


@register_result_format(
    "proxim.cluster.KMeansResult",
    labels="labels",
    centers="centers",
    loss="loss",
    n_iter="n_iter",
    predictor=STORED_PREDICTOR,
)
class KMeansResult(PredictMixin, _KMeansFields):
    """The result of `kmeans`. `predict` assigns new rows to their nearest center.

    Attributes
    ----------
    labels
        The nearest center of each row. Clusters are numbered as the rows of `init`, or else in
        order of first appearance.
    centers
        One row per cluster, in the container type of X. Columns of weight zero have no center.
    loss
        The weighted sum of the rows' distances to their centers, which are squared under the
        Euclidean measures and Mahalanobis. A similarity s counts as 1 - s. Nearly empty rows are
        excluded.
    n_iter
        The number of iterations of the best run.
    """


class Options(NamedTuple):
    """The validated scalar arguments of `kmeans`."""

    cluster_count: int
    run_count: int
    max_iter: int
    tol: float
    seed: int

    @classmethod
    def from_arguments(
        cls, n_clusters: Integer, n_init: Integer, max_iter: Integer, tol: float, seed: Integer
    ) -> Self:
        return cls(
            check_integer(n_clusters, "n_clusters", 1),
            check_integer(n_init, "n_init", 1),
            check_integer(max_iter, "max_iter", 1),
            check_finite(tol, "tol"),
            check_integer(seed, "seed", 0),
        )


@reject_foreign_keywords
def kmeans(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    n_clusters: Integer,
    init: Any = None,
    n_init: Integer = 1,
    max_iter: Integer = 300,
    tol: float = 1e-4,
    seed: Integer = 0,
    sample_weight: Any = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> KMeansResult:
    """Find `n_clusters` centers by Lloyd's iteration, and assign each row to the nearest.

    A center is the mean under the Euclidean measures and Mahalanobis, the normalized mean under the
    cosines and correlation, the median under Manhattan, the mode under Hamming, and the median or
    mode of each column under Gower. For any other measure, use `kmedoids`.

    Parameters
    ----------
    measure
        If None, it is Euclidean, and an X that appears to be a distance matrix raises ValueError.
    n_clusters
        The number of centers, from 1 to the number of distinct rows. No cluster is empty.
    init
        The initial centers, as `n_clusters` rows. By default, greedy k-means++ draws them.
    n_init
        The number of runs, of which the one with the lowest loss is returned. `init` gives one run.
    max_iter
        The iteration limit. It is exceeded only to refill an empty cluster.
    tol
        As in scikit-learn, a run stops once the squared shifts of the centers sum to at most `tol`
        times the mean variance of the features. Other measures use their loss in place of squares.
    seed
        The random seed for k-means++.
    sample_weight
        One non-negative number per row. Whole numbers equal repeated rows.

    Examples
    --------
    >>> result = px.cluster.kmeans([[9], [0], [1], [7], [2], [8]], n_clusters=2)
    >>> result.labels.tolist(), result.centers.tolist(), result.loss
    ([0, 1, 1, 0, 1, 0], [[8.0], [1.0]], 4.0)
    >>> result.predict([[3], [6]]).tolist()
    [1, 0]
    """
    options = Options.from_arguments(n_clusters, n_init, max_iter, tol, seed)
    with Scheduler(workers, progress) as scheduler:
        return run_kmeans(
            X,
            read_dataset(X, "X"),
            measure,
            sample_weight,
            options,
            scheduler,
            lambda problem, weights: iterate_starts(problem, weights, init, options, scheduler),
            has_init=init is not None,
        )


def run_kmeans(
    X: Any,
    dataset: Dataset,
    measure: MeasureLike | None,
    sample_weight: Any,
    options: Options,
    scheduler: Scheduler,
    make_starts: Callable[[Problem, Array | None], Iterator[Dataset]],
    has_init: bool,
) -> KMeansResult:
    """Return the result of `kmeans` for `X`, which was read as `dataset`.

    `make_starts` takes the problem and the weights of the clustered rows, and yields the initial
    centers of each run. With `has_init`, the clusters keep the numbers of their initial centers.
    """
    base_measure = None if measure is None else resolve_measure(as_measure(measure))
    subset = read_subset(dataset, base_measure, scheduler, "kmeans", sample_weight)
    subset.require_rows(options.cluster_count, "n_clusters")
    problem, weights = subset.problem, subset.weights
    rows = LocalRows(problem, scale_weights(weights), scheduler)
    pass_count = min(options.max_iter + 1, _TYPICAL_ITERATION_COUNT)
    if not has_init:
        pass_count = options.run_count * (pass_count + count_candidates(options.cluster_count))
    scheduler.set_total(pass_count * len(rows) * options.cluster_count)
    starts = make_starts(problem, rows.weights)
    solution = find_best_solution(rows, starts, options)
    labels = solution.labels
    if subset.kept_rows is not None:
        predictor = _make_predictor(solution, problem, np.arange(options.cluster_count))
        labels = predictor.predict_labels(dataset, Scheduler(scheduler.workers))
    return make_result(solution, problem, weights, labels, not has_init, X, dataset)


def iterate_starts(
    problem: Problem, weights: Array | None, init: Any, options: Options, scheduler: Scheduler
) -> Iterator[Dataset]:
    """Yield the initial centers of each run: `init`, or rows of the self-join `problem`."""
    objective = Objective.from_measure(problem.measure)
    if init is not None:
        yield read_initial_centers(init, problem, objective, options.cluster_count)
        return
    rng = np.random.default_rng(options.seed)
    for _ in range(options.run_count):
        seeds = select_seeds(problem, objective, weights, options.cluster_count, rng, scheduler)
        yield problem.reference.take(seeds).share_values("the initial centers")


def read_initial_centers(
    init: Any, problem: Problem, objective: Objective, cluster_count: int
) -> Dataset:
    """Return the validated `init`, with the columns of `problem` but without their names."""
    if isinstance(init, str):
        raise TypeError(
            f"init must hold the initial centers, or be None for k-means++, not be {init!r}"
        )
    reference = problem.reference
    centers = read_dataset(init, "init").align_columns(
        reference.names, reference.feature_count, "X"
    )
    if len(centers) != cluster_count:
        raise ValueError(f"init has {len(centers)} rows, but n_clusters is {cluster_count}")
    centers = centers.with_metadata(is_counter=False)
    bound = Problem.from_datasets(objective.measure, centers, reference)
    bound.restrict_to_queries().check_values(Scheduler(1))
    centers = bound.queries
    if objective.has_means and reference.is_f32:  # The first iteration is then in float32 too.
        with np.errstate(over="ignore"):
            return make_dataset(
                "init", centers.to_matrix(objective.measure._ignored_columns).astype(np.float32)
            )
    return centers.share_values("init")


def find_best_solution(rows: RowSet, starts: Iterator[Dataset], options: Options) -> Solution:
    """Return the first of the solutions from `starts` that has the lowest loss."""
    lloyd = Lloyd(rows, options.max_iter, options.tol)
    best = lloyd.run_iterations(next(starts))
    for solution in map(lloyd.run_iterations, starts):
        # The tolerance keeps rounding from choosing between two orders of the same clusters.
        loss, best_loss = (lloyd.compute_scaled_loss(s.distances) for s in (solution, best))
        best = solution if loss < best_loss * (1 - 1e-9) else best
    return best


def _make_predictor(solution: Solution, problem: Problem, labels: Array) -> Predictor:
    return Predictor.from_dataset(problem.measure, problem.reference, solution.centers, labels)


@np.errstate(over="ignore")
def _compute_loss(solution: Solution, objective: Objective, weights: Array | None) -> float:
    distances = solution.distances.astype(float)
    if np.isinf(distances).any():
        raise ValueError(
            f"{objective.measure!r} overflows between a row of X and its center; scale the data"
        )
    costs = distances**objective.power
    return float(costs.sum() if weights is None else (costs * weights).sum(where=weights > 0))


def make_result(
    solution: Solution,
    problem: Problem,
    weights: Array | None,
    labels: Array,
    should_renumber: bool,
    X: Any,
    dataset: Dataset,
) -> KMeansResult:
    """Return the result of `solution`, with `labels` for all rows, and centers in the type of `X`.

    `problem` has the fitted measure and its columns. `dataset` was read from `X`.
    """
    objective, new_labels = (
        Objective.from_measure(problem.measure),
        np.arange(len(solution.centers)),
    )
    if should_renumber:
        renumbered = renumber_labels(labels)
        new_labels[labels] = renumbered
        labels = renumbered
    # The predictor keeps the order in which the iterations broke ties.
    predictor = _make_predictor(solution, problem, new_labels)
    centers = convert_centers(
        predictor.representatives.take(new_labels.argsort()), objective, X, dataset
    )
    loss = _compute_loss(solution, objective, weights)
    return KMeansResult(labels, centers, loss, solution.iteration_count)._attach_predictor(
        predictor
    )
