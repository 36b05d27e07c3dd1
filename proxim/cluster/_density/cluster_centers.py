"""The centers of density-based clusters, with each row weighted by its strength of membership."""

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._neighbors.completeness import count_missing_per_row, find_candidates
from proxim._pairwise.problem import Problem
from proxim._pairwise.sums import multiply_pairwise
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure

_VALUES_PER_CHUNK = 1 << 21


def _list_members(labels: Array) -> list[Array]:
    """Return the ascending rows of each cluster, without the noise."""
    stops = np.bincount(labels + 1).cumsum()
    return np.split(labels.argsort(kind="stable"), stops[:-1])[1:]


def compute_centroids(dataset: Dataset, labels: Array, weights: Array) -> Array:
    """Return each cluster's weighted mean, skipping missing values."""
    centroids = np.empty((labels.max() + 1, dataset.feature_count))
    for label, members in enumerate(_list_members(labels)):
        totals, total_weights = np.zeros((2, dataset.feature_count))
        chunk_count = min(
            1 + len(members) * dataset.feature_count // _VALUES_PER_CHUNK, len(members)
        )
        for rows in np.array_split(members, chunk_count):  # Sparse rows are densified.
            values = dataset.take(rows).to_numbers()
            totals += weights[rows] @ np.nan_to_num(values)
            total_weights += weights[rows] @ ~np.isnan(values)
        centroids[label] = totals / np.where(total_weights > 0, total_weights, np.nan)
    return centroids


def find_medoids(
    dataset: Dataset, measure: Measure, labels: Array, weights: Array, workers: int | None
) -> Array:
    """Return each cluster's row with the least weighted sum of distances to its members.

    Where missing values are skipped, only the most complete rows of a cluster are candidates, and
    nearly empty rows do not count as members.
    """
    problem, scheduler = Problem.from_datasets(measure, dataset, dataset), Scheduler(workers)
    missing_counts = count_missing_per_row(problem, scheduler)
    if (kept_rows := find_candidates(problem, scheduler)) is not None:
        labels = np.where(np.isin(np.arange(len(labels)), kept_rows), labels, -1)
    medoids = np.empty(labels.max() + 1, np.int64)
    for label, members in enumerate(_list_members(labels)):
        candidates = members
        if missing_counts is not None:
            candidates = members[missing_counts[members] == missing_counts[members].min()]
        sums = multiply_pairwise(
            problem.select_pairs(candidates, members), scheduler, weights[members]
        )
        medoids[label] = candidates[sums.argmin()]
    return medoids
