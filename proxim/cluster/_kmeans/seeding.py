"""Initial centers by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from proxim._data.columns import Array
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._kmeans.objective import Objective, compute_typical_magnitude

_TIE_TOLERANCE = 1e-9  # relative; it makes the choice independent of the order of summation
_UNIT_SAMPLE_SIZE = 64


def count_candidates(cluster_count: int) -> int:
    """Return the number of candidates for each center, which is scikit-learn's."""
    return 2 + int(math.log(cluster_count))


def _draw_rows(masses: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` indices, drawn in proportion to `masses`, or uniformly if all are 0."""
    cumulative_masses = np.cumsum(masses if masses.any() else np.ones(len(masses)))
    return cumulative_masses[:-1].searchsorted(rng.random(count) * cumulative_masses[-1], "right")


def select_seeds(
    problem: Problem,
    objective: Objective,
    weights: Array | None,
    cluster_count: int,
    rng: np.random.Generator,
    scheduler: Scheduler,
) -> Array:
    """Return the indices of `cluster_count` rows of the self-join `problem`.

    Each is the best of a few candidates, which are drawn in proportion to their weighted costs.
    """
    prepared = problem.prepare_reference(scheduler) if cluster_count > 2 else problem
    weights = np.ones(len(problem.y)) if weights is None else weights

    def compute_distances(rows: Array) -> Array:
        return objective.convert_to_distances(prepared.select_pairs(rows).compute_matrix(scheduler))

    seeds = np.empty(cluster_count, np.int64)
    seeds[:1] = _draw_rows(weights, 1, rng)
    distances = compute_distances(seeds[:1])[0]
    unit = compute_typical_magnitude(distances[:: len(distances) // _UNIT_SAMPLE_SIZE + 1])
    distances[np.isnan(distances)] = np.fmax.reduce(distances, initial=unit)
    costs = objective.compute_costs(distances, unit)
    for slot in range(1, cluster_count):
        candidates = _draw_rows(costs * weights, count_candidates(cluster_count), rng)
        trial_distances = compute_distances(candidates)
        np.fmin(trial_distances, distances, out=trial_distances)
        trial_costs = objective.compute_costs(trial_distances, unit)
        losses = np.einsum("ij,j->i", trial_costs, weights)
        best = np.argmax(losses <= losses.min() * (1 + _TIE_TOLERANCE))
        seeds[slot], distances, costs = candidates[best], trial_distances[best], trial_costs[best]
    return seeds
