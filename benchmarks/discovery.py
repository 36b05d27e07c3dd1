"""Scores `discover` and its peers on labeled clusters: `python benchmarks/discovery.py`.

The scores are taken over the rows that are not background noise. A row that a peer labels noise
gets the label of its nearest clustered row. Under a measure other than Euclidean and cosine, the
peers that need features get up to 20 coordinates from classical scaling.
"""

import argparse
import itertools
import warnings
from pathlib import Path

import discovery_data
import discovery_tables
import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

import proxim as px

MAX_MEDOID_COUNT = 10


def compute_coordinates(X, measure):
    if measure in ("euclidean", "cosine"):  # the rows of cosine sets have unit length
        return np.ascontiguousarray(X, float)
    values = px.pairwise(X, measure=measure)
    distances = 1 - values if measure.endswith("similarity") else values
    axis_count = min(20, len(X) // 4)  # further axes can have negative eigenvalues
    scaling = KernelPCA(axis_count, kernel="precomputed", random_state=0)
    return scaling.fit_transform(-(distances**2) / 2)


def cluster_by_medoid_silhouette(X, measure):
    partitions = (
        px.cluster.kmedoids(X, measure, n_clusters=cluster_count).labels
        for cluster_count in range(2, MAX_MEDOID_COUNT + 1)
    )
    return max(partitions, key=lambda labels: px.cluster.silhouette(X, labels, measure).mean())


def make_estimator(name, cluster_count):
    if name == "PLSCAN":
        from fast_plscan import PLSCAN

        return PLSCAN()
    if name == "EVoC":
        from evoc import EVoC

        return EVoC(random_state=0)
    if name == "HDBSCAN":
        return HDBSCAN(min_cluster_size=15, min_samples=5, copy=True)
    return KMeans(cluster_count, n_init=3, random_state=0)


def compute_peer_labels(name, X, measure, cluster_count):
    if name == "k-medoids":
        return cluster_by_medoid_silhouette(X, measure)
    X = compute_coordinates(X, measure)
    with warnings.catch_warnings(action="ignore"):
        labels = make_estimator(name, cluster_count).fit_predict(X).copy()
    if (is_noise := labels < 0).any() and not is_noise.all():
        nearest = px.nearest(X[is_noise], X[~is_noise], k=1).indices[:, 0]
        labels[is_noise] = labels[~is_noise][nearest]
    return labels


def score_labels(true_labels, labels):
    is_scored = true_labels >= 0
    scored_labels = true_labels[is_scored], labels[is_scored]
    return {
        "right count": len(set(labels)) == len(set(true_labels[is_scored])),
        "adjusted Rand index": adjusted_rand_score(*scored_labels),
        "adjusted mutual information": adjusted_mutual_info_score(*scored_labels),
    }


def parse_options():
    peers = ["HDBSCAN", "PLSCAN", "k-means", "k-medoids", "EVoC"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, help="score the .npz sets below it instead")
    parser.add_argument("--split", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--draws", type=int, default=2, help="sets from each generated family")
    parser.add_argument("--first-seed", type=int, default=200, help="tuning used those below 200")
    parser.add_argument("--kinds", nargs="+", help="score only these kinds of sets")
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers[:3])
    parser.add_argument("--cache", help="a directory that caches the peers' labels")
    return parser.parse_args()


def main():
    options = parse_options()
    run_peer, records = Memory(options.cache, verbose=0).cache(compute_peer_labels), []
    cases = itertools.chain(
        discovery_data.generate_cases(options.draws, options.first_seed, options.kinds),
        discovery_tables.load_real_cases(options.split),
    )
    if options.directory:
        cases = discovery_tables.load_directory_cases(options.directory)
    for kind, name, (X, true_labels, measure) in cases:
        if options.kinds and kind not in options.kinds:
            continue
        cluster_count, discovery = len(set(true_labels) - {-1}), px.cluster.discover(X, measure)
        results = {"discover": discovery.labels, "given the count": discovery.labels}
        if discovery.n_clusters != cluster_count:
            labels = px.cluster.discover(X, measure, n_clusters=cluster_count).labels
            results["given the count"] = labels
        results |= {peer: run_peer(peer, X, measure, cluster_count) for peer in options.peers}
        scores = {method: score_labels(true_labels, labels) for method, labels in results.items()}
        records += [{"kind": kind, "method": method} | scores[method] for method in scores]
        index = scores["discover"]["adjusted Rand index"]
        print(f"{name}: {cluster_count} groups, found {discovery.n_clusters}, index {index:.2f}")
    frame = pd.DataFrame(records)
    for column in frame.columns[2:]:
        means = frame.pivot_table(column, "kind", "method", sort=False).round(3)
        means["sets"] = frame[frame["method"] == "discover"]["kind"].value_counts()
        print(f"\nMean of the {column}\n{means.to_string()}")


if __name__ == "__main__":
    main()
