"""k-medoids: PAM's greedy BUILD step, followed by FasterPAM's swaps from several starts."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from proxim._core import compute_matrix
from proxim._data.columns import Array
from proxim._neighbors.completeness import count_missing_per_row
from proxim._pairwise.problem import Problem
from proxim._utils.allocation import allocate_array
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.system_resources import get_memory_limit
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster._centers.fasterpam import Medoids
from proxim.cluster._chunks import apply_sign, iterate_row_chunks
from proxim.cluster._labels import renumber_labels
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._prediction import STORED_PREDICTOR, PredictMixin, Predictor
from proxim.cluster._self_values import compute_self_values
from proxim.cluster._validation import require_distinct_rows
from proxim.measures._registry import MeasureLike

_MAX_MATRIX_BYTES = 8 << 30
_VALUES_PER_CHUNK = 1 << 20
_TYPICAL_PASS_COUNT = 4  # per local search; only the progress report depends on it
_MIN_POOL_SIZE = 500
_TRIAL_PAIR_BUDGET = 1.5e7  # the total pair count of one pass, summed over all trials
_MIN_TRIAL_COUNT, _MAX_TRIAL_COUNT = 6, 32


class _PartitionFields(NamedTuple):
    labels: Array
    medoids: Array
    loss: float


@register_result_format(
    "proxim.cluster.Partition",
    labels="labels",
    medoids="medoids",
    loss="loss",
    predictor=STORED_PREDICTOR,
)
class Partition(PredictMixin, _PartitionFields):
    """The result of `kmedoids`. `predict` assigns new rows to their nearest medoid.

    Attributes
    ----------
    labels
        The cluster of each row, numbered in order of first appearance.
    medoids
        The row of X that is the medoid of each cluster.
    loss
        The sum of the values between the other rows and their medoids. For a similarity it is
        negated, so that lower is always better. Nearly empty rows are excluded.
    """


@reject_foreign_keywords
def kmedoids(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    n_clusters: Integer,
    sample_weight: Any = None,
    seed: Integer = 0,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Partition:
    """Select `n_clusters` rows (medoids) that minimize the sum of values to the nearest medoid.

    The result is a local optimum, as PAM's is: no swap of one medoid for another row improves it.
    Where missing values are skipped, a medoid is a complete row if its cluster has one.

    Parameters
    ----------
    measure
        A symmetric dissimilarity or similarity. If None, it is Euclidean, and an X that appears
        to be a distance matrix raises ValueError.
    n_clusters
        The number of medoids, from 1 to the number of distinct rows. No cluster is empty.
    sample_weight
        One non-negative number per row, which then counts that many times in the loss; a medoid
        counts one time less, with its value with itself. A row of weight 0 is never a medoid.
    seed
        The random seed for the initial medoids and for the order of the swap candidates.

    Examples
    --------
    >>> result = px.cluster.kmedoids([[9], [0], [1], [7], [2], [8]], n_clusters=2)
    >>> result.labels.tolist(), result.medoids.tolist(), result.loss
    ([0, 1, 1, 0, 1, 0], [5, 2], 4.0)
    >>> result.predict([[3], [6]]).tolist()
    [1, 0]
    """
    cluster_count = check_integer(n_clusters, "n_clusters", 1)
    rng = np.random.default_rng(check_integer(seed, "seed", 0))
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "kmedoids", sample_weight)
        subset.require_rows(cluster_count, "n_clusters")
        weights = subset.weights
        if weights is not None and cluster_count > (positive_count := np.count_nonzero(weights)):
            raise ValueError(
                f"n_clusters is {cluster_count}, but sample_weight is positive for only "
                f"{positive_count} of the clustered rows; lower n_clusters"
            )
        partition = _find_partition(subset.problem, scheduler, cluster_count, rng, weights)
    # The medoids are in the order of the rows, so that `predict` breaks ties as the search does.
    sorted_medoids = np.sort(partition.medoids)
    medoids = sorted_medoids if subset.kept_rows is None else subset.kept_rows[sorted_medoids]
    labels = subset.extend_labels(partition.labels)
    result = Partition(labels, medoids[np.argsort(labels[medoids])], partition.loss)
    return result._attach_predictor(
        Predictor.from_members(subset.problem, sorted_medoids, labels[medoids])
    )


def _find_partition(
    problem: Problem,
    scheduler: Scheduler,
    cluster_count: int,
    rng: np.random.Generator,
    weights: Array | None,
) -> Partition:
    """Return a partition in which every cluster that has a complete row has a complete medoid.

    A row with missing values is close to many rows, since fewer of its features can differ. So
    while a cluster violates the rule, the search repeats without its incomplete rows as candidates.
    Each round removes a candidate and leaves one in every cluster, so it terminates.
    """
    row_count = len(problem.x)
    if cluster_count == row_count and weights is None:
        require_distinct_rows(cluster_count, _count_distinct_rows(problem, scheduler))
        rows = np.arange(row_count, dtype=np.int64)
        return Partition(rows, rows.copy(), 0.0)
    missing_counts = count_missing_per_row(problem, scheduler)
    is_complete = is_candidate = np.ones(row_count, bool) if weights is None else weights > 0
    eligible_rows = np.flatnonzero(is_candidate)
    if missing_counts is not None:
        is_complete = is_candidate & (missing_counts == missing_counts[is_candidate].min())
    while True:
        partition = _search_medoids(problem, scheduler, cluster_count, rng, is_candidate, weights)
        medoid_problem = problem.select_pairs(partition.medoids, partition.medoids)
        if _count_distinct_rows(medoid_problem, scheduler) < cluster_count:
            eligible_problem = problem.select_pairs(eligible_rows, eligible_rows)
            require_distinct_rows(cluster_count, _count_distinct_rows(eligible_problem, scheduler))
        has_complete_row = np.bincount(partition.labels[is_complete], minlength=cluster_count) > 0
        if (is_complete[partition.medoids] == has_complete_row).all():
            return partition
        is_candidate = is_candidate & (is_complete | ~has_complete_row[partition.labels])


def _count_distinct_rows(problem: Problem, scheduler: Scheduler) -> int:
    """Return the number of distinct rows in the proximity matrix of `problem`."""
    chunks = iterate_row_chunks(problem, Scheduler(scheduler.workers), all_columns=True)
    # Adding 0.0 turns -0.0 into 0.0.
    return len({hash(values.tobytes()) for _, chunk in chunks for values in chunk + 0.0})


def _search_medoids(
    problem: Problem,
    scheduler: Scheduler,
    cluster_count: int,
    rng: np.random.Generator,
    is_candidate: Array,
    weights: Array | None,
) -> Partition:
    """Return the best partition that the search finds with medoids among `is_candidate`."""
    # Shuffle the rows: in sorted data, each swap would move a medoid by only one row.
    order = rng.permutation(len(is_candidate)).astype(np.int64)
    order = order[np.argsort(~is_candidate[order], kind="stable")]
    problem = problem.select_pairs(order, order)
    costs = None if weights is None else _WeightedCosts(problem, scheduler, weights[order])
    search = _MedoidSearch(problem, scheduler, order, cluster_count, costs)
    medoids = search.find_medoids(rng, int(is_candidate.sum()))
    if not medoids.is_finite:
        raise ValueError(
            f"{problem.measure!r} is infinite, or too large to add up, between some rows of X "
            f"and their best of n_clusters={cluster_count} medoids; remove such rows, "
            "scale the data, or choose another measure"
        )
    return search.make_partition(medoids)


class _WeightedCosts:
    """Transforms the matrix, so that the unweighted search minimizes the weighted loss.

    A row with weight w and signed self-value s costs w d at the value d from its medoid, and
    (w - 1) s as a medoid, where the search counts nothing. So its column becomes w (d - s) + s.
    Subtracting one row's s from all columns keeps the optimum, and the digits of small weights.
    """

    def __init__(self, problem: Problem, scheduler: Scheduler, weights: Array) -> None:
        self.weights, self.zero_weight_rows = weights, np.flatnonzero(weights == 0)
        self.self_values = compute_self_values(problem, scheduler, (weights > 0) & (weights != 1))
        self.offsets = self.self_values - self.self_values[0] - weights * self.self_values

    @np.errstate(over="ignore", invalid="ignore")
    def transform_chunk(self, chunk: Array) -> None:
        chunk *= self.weights
        chunk += self.offsets
        chunk[:, self.zero_weight_rows] = 0

    def compute_loss(self, medoid_rows: Array, min_values: Array) -> float:
        """Return the loss, given each row's signed value to its nearest medoid."""
        weights, values = self.weights.copy(), np.where(self.weights > 0, min_values, 0)
        weights[medoid_rows] -= 1
        values[medoid_rows] = self.self_values[medoid_rows]
        return float((weights * values).sum())


class _MedoidSearch:
    """A multi-start search on the shuffled rows of `problem`. `order` holds their indices in X."""

    def __init__(
        self,
        problem: Problem,
        scheduler: Scheduler,
        order: Array,
        cluster_count: int,
        costs: _WeightedCosts | None,
    ) -> None:
        self.problem, self.scheduler, self.order = problem, scheduler, order
        self.row_count, self.cluster_count = len(order), cluster_count
        description = f"the table of {cluster_count:,} medoids by {self.row_count:,} rows"
        self.slot_values = allocate_array(
            (cluster_count, self.row_count), np.float64, description, "lower n_clusters"
        )
        self.costs, self.dtype = costs, np.dtype(np.float64) if costs else problem.dtype
        self.matrix = _try_allocate_matrix(self.row_count, self.dtype)

    def find_medoids(self, rng: np.random.Generator, candidate_count: int) -> Medoids:
        """Return locally optimal medoids among the first `candidate_count` rows.

        The loss of local optima can differ by several percent, so `trial_count` restarts run first,
        on `pool_size` candidates. They are initialized alternately with half of `best_medoids` and
        with random rows.
        """
        pool_size = min(candidate_count, max(_MIN_POOL_SIZE, 2 * self.cluster_count))
        trial_count = int(_TRIAL_PAIR_BUDGET / (pool_size * self.row_count))
        trial_count = min(max(trial_count, _MIN_TRIAL_COUNT), _MAX_TRIAL_COUNT)
        self.scheduler.set_total(
            _TYPICAL_PASS_COUNT * (trial_count * pool_size + self.row_count) * self.row_count
        )
        if self.matrix is not None:
            for start, chunk in self.compute_chunks():
                self.matrix[start : start + len(chunk)] = chunk
        greedy_rows = self.select_greedy_medoids(2 * trial_count, pool_size)
        initial_rows = self.append_random_rows(greedy_rows, pool_size, rng)
        best_medoids = self.run_local_search(initial_rows, pool_size)
        for trial in range(1, trial_count):
            kept_rows = rng.permutation(best_medoids.rows)[: trial % 2 * self.cluster_count // 2]
            initial_rows = self.append_random_rows(kept_rows, pool_size, rng)
            trial_medoids = self.run_local_search(initial_rows, pool_size)
            if trial_medoids.loss < best_medoids.loss - best_medoids.tolerance:
                best_medoids = trial_medoids
        return self.run_local_search(best_medoids.rows, candidate_count)

    def select_greedy_medoids(self, max_medoid_count: int, pool_size: int) -> Array:
        """Return up to `max_medoid_count` medoids by PAM's greedy BUILD step."""
        medoid_count = min(max_medoid_count, self.cluster_count)
        medoids, losses = Medoids(self.slot_values[:medoid_count], self.order), np.empty(pool_size)
        for slot in range(medoid_count):
            for start, chunk in self.iterate_chunks(pool_size):
                medoids.compute_addition_losses(chunk, start, losses)
            losses[medoids.rows[:slot]] = np.nan
            self.add_medoids(medoids, np.nanargmin(losses, keepdims=True), slot)
        return medoids.rows

    def append_random_rows(self, rows: Array, pool_size: int, rng: np.random.Generator) -> Array:
        """Return `rows`, extended to `cluster_count` with random indices below `pool_size`."""
        unused_rows = np.setdiff1d(np.arange(pool_size), rows)
        return np.append(
            rows, rng.choice(unused_rows, self.cluster_count - len(rows), replace=False)
        )

    def add_medoids(self, medoids: Medoids, rows: Array, slot: int) -> None:
        """Put the sorted `rows` into consecutive slots of `medoids`, from `slot` on."""
        for start, chunk in self.iterate_chunks(int(rows[-1]) + 1):
            for index in range(*rows.searchsorted([start, start + len(chunk)])):
                medoids.add_medoid(slot + index, rows[index], chunk[rows[index] - start])

    def compute_chunks(self) -> Iterator[tuple[int, Array]]:
        """Yield (start row, values) for all rows, with any weights applied."""
        for start, chunk in iterate_row_chunks(self.problem, self.scheduler, all_columns=True):
            if self.costs:
                self.costs.transform_chunk(chunk)
            yield start, chunk

    def iterate_chunks(self, stop: int) -> Iterator[tuple[int, Array]]:
        """Yield (start row, values) for the rows before `stop`, from the matrix or recomputed."""
        if self.matrix is not None:
            chunk_size = max(1, _VALUES_PER_CHUNK // self.row_count)
            for start in range(0, stop, chunk_size):
                chunk = self.matrix[start : min(start + chunk_size, stop)]
                self.scheduler.record_progress(chunk.size)
                yield start, chunk
            return
        for start, chunk in self.compute_chunks():
            yield start, chunk[: stop - start].astype(self.dtype, copy=False)
            if start + len(chunk) >= stop:
                return

    def run_local_search(self, initial_rows: Array, stop: int) -> Medoids:
        """Cycle through the rows before `stop` as swap candidates, until a cycle makes no swap."""
        medoids = Medoids(self.slot_values, self.order)
        self.add_medoids(medoids, np.sort(initial_rows), 0)
        last_swapped_row = stop
        while True:
            cycle_end, last_swapped_row = last_swapped_row, -1
            for start, chunk in self.iterate_chunks(stop):
                row = start
                while (swapped_row := medoids.apply_first_swap(chunk[row - start :], row)) >= 0:
                    last_swapped_row, row = swapped_row, swapped_row + 1
                if last_swapped_row < 0 and start + len(chunk) >= cycle_end:
                    return medoids

    def make_partition(self, medoids: Medoids) -> Partition:
        """Return the partition of `medoids`, whose values must still be in `slot_values`."""
        rows = self.order[medoids.rows]
        if self.costs:  # Rows are assigned by their unweighted values.
            medoid_problem = self.problem.select_pairs(medoids.rows)
            medoid_problem.run_reduction(compute_matrix, self.scheduler, self.slot_values)
            apply_sign(self.problem, self.slot_values)
        min_values = np.full(self.row_count, np.inf)
        nearest_slots = np.full(self.row_count, rows.argmin(), np.int64)
        for slot in np.argsort(rows):
            nearest_slots[self.slot_values[slot] < min_values] = slot
            np.minimum(min_values, self.slot_values[slot], out=min_values)
        nearest_slots[medoids.rows] = np.arange(self.cluster_count)
        slots = np.empty_like(nearest_slots)
        slots[self.order] = nearest_slots
        labels = renumber_labels(slots)
        loss = self.costs.compute_loss(medoids.rows, min_values) if self.costs else medoids.loss
        return Partition(labels, rows[np.argsort(labels[rows])], loss)


def _try_allocate_matrix(row_count: int, dtype: np.dtype[Any]) -> Array | None:
    """Return an uninitialized matrix for all pairs, or None if it exceeds the memory budget."""
    if row_count * row_count * dtype.itemsize <= min(get_memory_limit() / 4, _MAX_MATRIX_BYTES):
        with contextlib.suppress(MemoryError):
            return np.empty((row_count, row_count), dtype)
    return None
