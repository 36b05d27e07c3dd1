"""DBSCAN and k-medoids in Numba. Each compiles once, for any table under any measure."""

import numba
import numpy as np

from proxim.numba import Rows


@numba.njit(nogil=True, cache=True)
def expand_clusters(indptr, indices, min_samples):
    """Return labels from a depth-first search through core rows, from each unlabeled core row."""
    is_core = indptr[1:] - indptr[:-1] + 1 >= min_samples
    labels, cluster = np.full(len(is_core), -1), 0
    for start in np.flatnonzero(is_core):
        if labels[start] >= 0:
            continue
        labels[start], stack = cluster, [start]
        while stack:
            row = stack.pop()
            for neighbor in indices[indptr[row] : indptr[row + 1]]:
                if labels[neighbor] < 0:
                    labels[neighbor] = cluster
                    if is_core[neighbor]:
                        stack.append(neighbor)
        cluster += 1
    return labels


@numba.njit(nogil=True, cache=True)
def _dbscan(rows, threshold, min_samples):
    indptr, indices, _ = rows.within(threshold)
    return expand_clusters(indptr, indices, min_samples)


def dbscan(X, measure="euclidean", *, threshold, min_samples=5):
    """Return the cluster label of each row of `X`, with -1 for noise."""
    return _dbscan(Rows(X, measure), float(threshold), min_samples)


@numba.njit(nogil=True, cache=True)
def _kmedoids(rows, n_clusters, rounds):
    medoids = np.zeros(n_clusters, np.int64)
    for medoid_count in range(1, n_clusters):
        values = rows.nearest(1, rows.take(medoids[:medoid_count]))[0][:, 0]
        values = -values if rows.is_similarity else values
        medoids[medoid_count] = np.where(np.isnan(values), -np.inf, values).argmax()
    labels = rows.nearest(1, rows.take(medoids))[1][:, 0]
    for _ in range(rounds):
        previous_medoids = medoids.copy()
        for cluster in range(n_clusters):
            members = np.flatnonzero(labels == cluster)
            if len(members):
                medoids[cluster] = rows.medoid(members)
        if (medoids == previous_medoids).all():
            break
        labels = rows.nearest(1, rows.take(medoids))[1][:, 0]
    return labels, medoids


def kmedoids(X, measure="euclidean", *, n_clusters, rounds=100):
    """Return (labels, medoids) by alternating k-medoids with farthest-first initialization."""
    rows = Rows(X, measure)
    if not 1 <= n_clusters <= len(rows):
        raise ValueError(f"n_clusters must be from 1 to {len(rows)}")
    return _kmedoids(rows, n_clusters, rounds)
