"""Compares discover and sweep with the true labels of synthetic and real data."""

import itertools
import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, squareform
from scipy.stats import multivariate_t
from sklearn.datasets import (
    load_breast_cancer,
    load_digits,
    load_wine,
    make_circles,
    make_moons,
)
from sklearn.metrics import adjusted_rand_score

import proxim as px
from cluster.cases import CASES, get_sign, make_normal_rows, parametrize_case_name, renumber_labels
from proxim import cluster
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.cluster._discover import distances
from proxim.cluster._discover.graph_loops import AverageLinkage, estimate_densities, vote_labels
from proxim.cluster._discover.student_mixture import StudentMixture


def make_separated_blobs(cluster_count, feature_count, seed):
    rng, centers = np.random.default_rng(seed), []
    while len(centers) < cluster_count:
        center = rng.uniform(0, 24 * cluster_count ** (1 / feature_count), feature_count)
        if all(np.linalg.norm(center - other) > 15 for other in centers):
            centers.append(center)
    labels = rng.permutation(np.arange(30 * cluster_count) % cluster_count)
    return np.array(centers)[labels] + rng.normal(size=(len(labels), feature_count)), labels


def make_ring(row_count):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, row_count)
    return np.column_stack([np.cos(angles), np.sin(angles)]) + 0.08 * make_normal_rows(row_count, 2)


def make_gaussian_clusters(sizes, centers, scales=1):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centers = np.asarray(centers)[labels]
    scales = np.broadcast_to(scales, (len(sizes), centers.shape[1]))[labels]
    return centers + scales * make_normal_rows(*centers.shape), labels


def make_dense_core():
    rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    radii = np.sqrt(np.where(labels, rng.uniform(1.4, 16, 1000), rng.random(1000)))
    angles = rng.uniform(0, 2 * np.pi, 1000)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]), labels


def make_unrelated_categories(labels):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(make_normal_rows(len(labels), 2) + 8 * labels[:, None], columns=["a", "b"])
    return frame.assign(
        color=rng.choice(["red", "green", "blue"], len(labels)),
        size=rng.choice(["small", "large"], len(labels), p=[0.2, 0.8]),
        is_member=rng.random(len(labels)) < 0.5,
    )


MULTI_CLUSTER_DATASETS = {
    "dense core": make_dense_core(),
    "touching": make_gaussian_clusters([300, 300], [[0, 0], [5, 0]]),
    "touching and rounded": (
        make_gaussian_clusters([500, 500], [[0, 0], [5, 0]])[0].round(),
        np.arange(1000) // 500,
    ),
    "long": make_gaussian_clusters([250] * 3, [[0, 0], [0, 9], [0, 18]], [8, 1]),
    "curved": make_moons(400, noise=0.07, random_state=0),
    "nested": make_circles(500, noise=0.05, factor=0.5, random_state=0),
    "unequal sizes": make_gaussian_clusters([900, 25, 60], [[0, 0], [9, 0], [0, 9]]),
    "unequal densities": make_gaussian_clusters([150, 150], [[0, 0], [5, 0]], [[1], [0.1]]),
    "many": make_gaussian_clusters([40] * 36, 8 * np.array(list(np.ndindex(6, 6)))),
    "many features": make_gaussian_clusters([60] * 4, 9 * np.eye(4, 300)),
}
SINGLE_CLUSTER_DATASETS = {
    "round": make_normal_rows(500, 2),
    "long": make_normal_rows(500, 2) * [20, 1],
    "square": np.random.default_rng(0).random((500, 2)),
    "ring": make_ring(500),
    "skewed": np.exp(make_normal_rows(500)),
    "many features": make_normal_rows(150, 300),
    "rounded": (1.5 * make_normal_rows(2000, 2)).round(),
    "ratings": np.random.default_rng(0).integers(5, size=(600, 3)),
    "large": make_normal_rows(5000, 10),
    "one feature": make_normal_rows(500, 1),
    "binary feature": np.column_stack([make_normal_rows(600, 2), 9 * (np.arange(600) % 2)]),
    "binary features": np.random.default_rng(0).random((800, 4)) < 0.3,
    "repeated records": make_normal_rows(200, 2).repeat(5, axis=0),
}


# Tests of cluster.discover


@pytest.mark.parametrize("name", MULTI_CLUSTER_DATASETS)
def test_discover_recovers_true_clusters(name):
    X, labels = MULTI_CLUSTER_DATASETS[name]
    result = cluster.discover(X)
    assert result.n_clusters == labels.max() + 1
    assert adjusted_rand_score(labels, result.labels) > 0.9


@pytest.mark.parametrize("name", SINGLE_CLUSTER_DATASETS)
def test_discover_returns_one_cluster_for_unimodal_data(name):
    result = cluster.discover(SINGLE_CLUSTER_DATASETS[name])
    assert result.n_clusters == 1
    assert not result.labels.any()


def test_uniform_noise_adds_no_clusters():
    X, labels = make_gaussian_clusters([150] * 3, [[0, 0], [9, 0], [0, 9]])
    result = cluster.discover(np.vstack([X, np.random.default_rng(0).uniform(-6, 15, (90, 2))]))
    assert result.n_clusters == 3
    assert adjusted_rand_score(labels, result.labels[: len(X)]) > 0.98


def test_handwritten_digits():
    X, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, cluster.discover(X).labels) > 0.75


@pytest.mark.parametrize(("load", "min_index"), [(load_breast_cancer, 0.6), (load_wine, 0.75)])
def test_real_classes_without_density_valley(load, min_index):
    X, classes = load(return_X_y=True)
    result = cluster.discover(X, px.StandardizedEuclidean())
    assert adjusted_rand_score(classes, result.labels) > min_index


def test_student_mixture_approaches_bayes_classifier():
    components = [
        multivariate_t(center, np.diag(variances), df=4, seed=seed)
        for seed, (center, variances) in enumerate([([0, 0, 0], [9, 1, 1]), ([4, 4, 0], [1, 1, 4])])
    ]
    X = np.vstack([component.rvs(1000) for component in components])
    expected = np.argmax([component.logpdf(X) for component in components], axis=0)
    initial_labels = (X[:, 0] + X[:, 1] > 4).astype(int)
    labels = StudentMixture.from_labels(X, initial_labels).compute_log_densities(X).argmax(axis=0)
    assert np.mean(initial_labels == expected) < 0.95 < 0.98 < np.mean(labels == expected)


@pytest.mark.parametrize("bandwidth", [0.125, 3.0])
def test_estimate_densities_matches_truncated_gaussian_sums(bandwidth, rng):
    values, masses = np.append(rng.normal(0.5, 1, 300), 1e100), rng.random(301)
    offsets = (values - np.linspace(0, 1, 15)[:, None]) / bandwidth
    expected = (np.exp(-(offsets**2) / 2) * (np.abs(offsets) < 4)) @ masses
    np.testing.assert_allclose(estimate_densities(values, masses, 15, bandwidth), expected, 1e-12)


def test_vote_labels_returns_most_common_label(rng):
    adjacency = csr_array(squareform(rng.random(1770) < 0.15))
    graph = SimpleNamespace(
        starts=adjacency.indptr.astype(np.int64), targets=adjacency.indices.astype(np.int32)
    )
    labels = rng.integers(-1, 3, 60)
    nodes = np.flatnonzero(labels >= 0)
    votes = ((adjacency + np.eye(60)) @ (labels[:, None] == np.arange(3)))[nodes]
    is_maximal = votes == votes.max(axis=1, keepdims=True)
    winners, indices = vote_labels(graph, nodes, labels), np.arange(len(nodes))
    assert is_maximal[indices, winners].all()
    assert (winners == labels[nodes]).tolist() == is_maximal[indices, labels[nodes]].tolist()


def test_overlapping_groups_approach_nearest_true_center():
    centers = 3.6 * np.array(list(np.ndindex(3, 3)))
    X, _ = make_gaussian_clusters([150] * 9, centers)
    result = cluster.discover(X)
    assert result.n_clusters == 9
    assert adjusted_rand_score(cdist(X, centers).argmin(axis=1), result.labels) > 0.9
    assert result.labels_for(9).tolist() == result.labels.tolist()
    assert (np.diff(result.evidence) <= 0).all()


@pytest.mark.parametrize("row_count", [300, 3000])
@pytest.mark.parametrize("cluster_count", [1, 3])
def test_unrelated_categories_add_no_clusters(row_count, cluster_count):
    labels = np.arange(row_count) % cluster_count
    result = cluster.discover(make_unrelated_categories(labels), "gower")
    assert result.labels.tolist() == labels.tolist()


@pytest.mark.filterwarnings("error")
def test_degenerate_columns_add_no_clusters():
    labels = np.arange(200) % 2
    frame = make_unrelated_categories(labels).assign(empty=np.nan, constant=1.0, text="same")
    assert cluster.discover(frame, "gower").labels.tolist() == labels.tolist()
    X = frame[["a", "b", "is_member"]].to_numpy(float) * [1, 1, 10]
    for scale in (1e-200, 1e200):
        assert cluster.discover(X * scale).labels.tolist() == labels.tolist()


@pytest.mark.parametrize("measure", ["hamming", "jaccard", "gower", "euclidean"])
def test_opposite_answers_form_two_clusters(measure):
    labels = np.arange(1000) % 2
    answers = (labels[:, None] == np.arange(10) % 2) ^ (make_normal_rows(1000, 10) > 1.3)
    result = cluster.discover(answers, measure)
    assert result.n_clusters == 2
    assert adjusted_rand_score(labels, result.labels) > 0.95
    assert len(np.unique(np.c_[answers, result.labels], axis=0)) == len(np.unique(answers, axis=0))


@pytest.mark.parametrize("name", ["curved", "nested", "long", "unequal sizes", "touching"])
def test_true_n_clusters_recovers_true_clusters(name):
    X, labels = MULTI_CLUSTER_DATASETS[name]
    result = cluster.discover(X, n_clusters=labels.max() + 1)
    assert adjusted_rand_score(labels, result.labels) > 0.9


def test_n_clusters_separates_groups_without_evidence():
    X, _ = make_gaussian_clusters([200, 200], [[0, 0], [2.4, 0]])
    assert cluster.discover(X).n_clusters == 1
    assert adjusted_rand_score(X[:, 0] > 1.2, cluster.discover(X, n_clusters=2).labels) > 0.6


@pytest.mark.parametrize("cluster_count", [1, 2, 7, 50, 200])
def test_n_clusters_is_exact(cluster_count):
    X = make_separated_blobs(7, 3, seed=0)[0]
    result = cluster.discover(X, n_clusters=cluster_count)
    assert result.n_clusters == result.labels.max() + 1 == cluster_count
    assert result.labels_for(cluster_count).tolist() == renumber_labels(result.labels)
    assert cluster_count not in result.alternatives


@parametrize_case_name
def test_n_clusters_and_predict_with_every_measure(case):
    X, measure = CASES[case]
    result = cluster.discover(X, measure, n_clusters=3)
    assert result.n_clusters == len(set(result.labels)) == 3
    nearest_rows = px.nearest(X, X, measure).indices[:, 0]
    assert result.predict(X).tolist() == result.labels[nearest_rows].tolist()


def test_n_clusters_keeps_copies_together():
    X = np.array(list(np.ndindex(2, 2, 2))).repeat(20, axis=0)
    assert cluster.discover(X, n_clusters=8).labels.tolist() == (np.arange(160) // 20).tolist()
    with pytest.raises(ValueError, match="only 8 distinct rows"):
        cluster.discover(X, n_clusters=9)


@pytest.mark.parametrize("n_clusters", [0, 61, 2.5, True])
def test_invalid_n_clusters_raises(n_clusters):
    with pytest.raises((ValueError, TypeError), match="n_clusters"):
        cluster.discover(make_normal_rows(60), n_clusters=n_clusters)


def test_predict_follows_curved_clusters_after_pickling():
    X, labels = make_moons(600, noise=0.07, random_state=0)
    result = pickle.loads(pickle.dumps(cluster.discover(X[:400])))
    assert [*result.labels, *result.predict(X[400:])] == renumber_labels(labels)


def test_graph_linkage_matches_scipy_average_linkage(rng):
    weights = squareform(rng.random(780) * (rng.random(780) < 0.3))
    graph = csr_array(weights)
    merger = AverageLinkage(
        graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
    )
    affinities = merger.merge_all_groups(np.ones(40, np.int64))[1]
    expected = 1 - linkage(1 - squareform(weights), "average")[:, 2]
    np.testing.assert_allclose(np.sort(affinities)[::-1], expected, rtol=1e-9)


def test_approximate_neighbors_have_high_recall(monkeypatch):
    monkeypatch.setattr(distances, "_MAX_EXACT_PAIR_COUNT", 0)
    X, rows = make_normal_rows(1500, 6) @ make_normal_rows(6, 80, seed=1), np.arange(1500)
    shifted = distances.ShiftedDistances(
        Problem.from_query_and_reference("euclidean", X, None), Scheduler()
    )
    indices, lengths = shifted.find_neighbors(rows, rows, 10, Scheduler())
    matrix = cdist(X, X) + np.diag(np.full(1500, np.inf))
    np.testing.assert_allclose(lengths, np.take_along_axis(matrix, indices, 1), rtol=1e-12)
    assert np.mean(lengths < 1.000001 * np.sort(matrix)[:, 9:10]) > 0.9


def test_mixed_frame_with_missing_values():
    X, labels = make_gaussian_clusters([70] * 3, [[0, 0], [8, 8], [0, 8]])
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": np.array(list("xyz"))[labels]})
    frame.loc[::15, "b"] = np.nan
    for measure in ("gower", "gower_similarity"):
        assert cluster.discover(frame, measure).labels.tolist() == labels.tolist()


@pytest.mark.parametrize(
    "measure", ["inner_product", "sq_euclidean", px.to_similarity("euclidean", how="exponential")]
)
def test_discover_with_euclidean_variants(measure):
    X, labels = make_separated_blobs(4, 2, seed=0)
    assert cluster.discover(100 * X, measure).labels.tolist() == renumber_labels(labels)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_discover_is_scale_invariant(scale):
    X = MULTI_CLUSTER_DATASETS["touching"][0]
    result, scaled = cluster.discover(X), cluster.discover(X * scale)
    assert scaled.labels.tolist() == result.labels.tolist()
    np.testing.assert_allclose(scaled.evidence, result.evidence, rtol=1e-6)


def test_infinite_distances_separate_clusters():
    labels = np.arange(120) % 2
    measure = px.Custom(
        lambda x, y: np.inf if x[0] != y[0] else px.Euclidean()(x, y), symmetric=True
    )
    result = cluster.discover(np.column_stack([labels, make_normal_rows(120)]), measure)
    assert result.labels.tolist() == labels.tolist()
    assert np.isfinite(result.evidence).all()


def test_alternatives_include_coarser_partition():
    X, labels = make_gaussian_clusters(
        [50] * 6, [[x + offset, 0] for offset in (0, 500) for x in (0, 12, 24)]
    )
    result = cluster.discover(X)
    assert result.labels.tolist() == labels.tolist()
    assert 2 in result.alternatives
    assert result.labels_for(2).tolist() == (labels // 3).tolist()


@parametrize_case_name
def test_labels_for_returns_nested_partitions(case):
    X, measure = CASES[case]
    result = cluster.discover(X, measure)
    cuts = [
        result.labels_for(cluster_count) for cluster_count in range(1, len(result.evidence) + 2)
    ]
    for cluster_count, (coarse, fine) in enumerate(itertools.pairwise(cuts), 2):
        assert fine.tolist() == renumber_labels(fine)
        assert len(set(zip(coarse, fine, strict=True))) == fine.max() + 1 == cluster_count
    assert cuts[result.n_clusters - 1].tolist() == result.labels.tolist()
    assert set(result.alternatives) <= set(range(1, len(cuts) + 1)) - {result.n_clusters}
    assert (np.diff(result.evidence) <= 0).all()


def test_duplicates_form_separate_cluster():
    X = np.vstack([make_normal_rows(300, 2), np.full((60, 2), 9)])
    assert cluster.discover(X).labels.tolist() == [0] * 300 + [1] * 60


@pytest.mark.parametrize("function", [cluster.discover, cluster.sweep])
def test_tiny_and_empty_datasets(function):
    for row_count in range(1, 5):
        assert function(np.arange(row_count)[:, None]).labels.tolist() == [0] * row_count
        assert function(np.ones((row_count, 2))).labels.tolist() == [0] * row_count
    with pytest.raises(ValueError, match="empty"):
        function(np.empty((0, 2)))


@pytest.mark.parametrize(("cluster_count", "message"), [(0, "n_clusters"), (50, "agglomerate")])
def test_labels_for_rejects_out_of_range_count(cluster_count, message):
    with pytest.raises(ValueError, match=message):
        cluster.discover(make_normal_rows(60)).labels_for(cluster_count)


def test_large_interleaved_dataset_has_bounded_memory():
    labels = np.arange(30_000) % 6
    X = 12 * np.eye(6)[labels] + make_normal_rows(len(labels), 6)
    tracemalloc.start()
    result = cluster.discover(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.labels.tolist() == labels.tolist()
    assert peak < 150e6  # the matrix would take 7 GB


# Tests of cluster.sweep


def test_sweep_selects_threshold_matching_discover():
    X, labels = MULTI_CLUSTER_DATASETS["curved"]
    result = cluster.sweep(X)
    assert result.labels.tolist() == cluster.discover(X).labels.tolist() == renumber_labels(labels)
    on_plateau = (result.plateau[0] <= result.thresholds) & (result.thresholds <= result.plateau[1])
    assert result.threshold in result.thresholds[on_plateau]
    assert len(set(result.counts[on_plateau])) == 1
    X, labels = make_separated_blobs(4, 2, seed=0)
    threshold = cluster.sweep(X).threshold
    assert cluster.sequential(X, threshold=threshold).tolist() == renumber_labels(labels)


@pytest.mark.parametrize("feature_count", [2, 6])
@pytest.mark.parametrize("cluster_count", range(2, 9))
def test_sweep_finds_separated_blobs(cluster_count, feature_count):
    X, labels = make_separated_blobs(cluster_count, feature_count, seed=cluster_count)
    result = cluster.sweep(X)
    assert result.n_clusters == cluster_count
    assert result.labels.tolist() == renumber_labels(labels)
    assert result.plateau[0] <= result.threshold <= result.plateau[1]
    assert result.counts[result.thresholds == result.threshold].tolist() == [cluster_count]


@pytest.mark.parametrize("seed", range(4))
def test_sweep_distinguishes_unimodal_from_bimodal_with_equal_moments(seed):
    bimodal = make_normal_rows(200, 2, seed) + np.outer(np.arange(200) % 2, [10, 0])
    unimodal = make_normal_rows(200, 2, seed + 50)
    unimodal -= unimodal.mean(axis=0)
    unimodal = unimodal @ np.linalg.inv(np.linalg.cholesky(np.cov(unimodal.T))).T
    unimodal = unimodal @ np.linalg.cholesky(np.cov(bimodal.T)).T + bimodal.mean(axis=0)
    np.testing.assert_allclose(np.cov(unimodal.T), np.cov(bimodal.T))
    assert cluster.sweep(bimodal).n_clusters == 2
    result = cluster.sweep(unimodal)
    assert result.n_clusters == 1
    assert not result.labels.any()


@parametrize_case_name
def test_sweep_thresholds_are_monotonic_and_end_at_one_cluster(case):
    X, measure = CASES[case]
    result = cluster.sweep(X, measure, n_orders=3)
    assert (np.diff(get_sign(measure) * result.thresholds) > 0).all()
    assert result.counts[0] > result.counts[-1] == 1
    assert result.labels.tolist() == renumber_labels(result.labels)
    assert result.labels.max() + 1 == result.n_clusters


@pytest.mark.parametrize("noise", [1e-4, 1e-12])
@pytest.mark.parametrize("cluster_count", [1, 2, 5])
def test_sweep_ignores_near_duplicates(cluster_count, noise):
    X, labels = make_separated_blobs(cluster_count, 2, seed=cluster_count)
    result = cluster.sweep(np.vstack([X, X + noise * make_normal_rows(len(X), 2)]))
    assert result.labels.tolist() == renumber_labels(labels) * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("measure", ["euclidean", px.to_similarity("euclidean")])
def test_sweep_of_float32_does_not_warn(measure):
    X, labels = make_separated_blobs(3, 2, seed=0)
    assert cluster.sweep(X.astype(np.float32), measure).labels.tolist() == renumber_labels(labels)


def test_sweep_finds_two_row_clusters():
    assert cluster.sweep([[0], [1], [50], [51], [100], [101]]).n_clusters == 3


def test_sweep_on_fingerprints_and_duplicates():
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    bits = (rng.random((3, 256)) < 0.3)[labels] ^ (rng.random((90, 256)) < 0.03)
    result = cluster.sweep(px.Bits.pack(bits), "tanimoto_similarity")
    assert result.labels.tolist() == labels.tolist()
    assert cluster.sweep(np.eye(3)[labels]).labels.tolist() == labels.tolist()
    assert cluster.sweep(np.ones((9, 2))).n_clusters == 1


@pytest.mark.parametrize("options", [{}, {"offset": 0}, {"how": "exponential"}])
def test_sweep_with_converted_measure(options):
    X, labels = make_separated_blobs(3, 2, seed=0)
    result = cluster.sweep(X, px.to_similarity("euclidean", **options))
    assert result.labels.tolist() == renumber_labels(labels)


def test_sweep_is_deterministic_per_seed():
    original, repeated, reseeded = (
        cluster.sweep(make_normal_rows(60), seed=seed) for seed in (1, 1, 2)
    )
    assert original.agreement.tolist() == repeated.agreement.tolist() != reseeded.agreement.tolist()


@pytest.mark.parametrize("spread", [4, 8, 16])
def test_rounded_feature_adds_no_clusters(spread, rng):
    X = np.c_[rng.normal(0, spread, 600).round(), rng.normal(0, 0.3, 600)]
    assert px.cluster.discover(X).n_clusters == 1
    true_labels = np.arange(600) % 2
    X[:, 0] += 10 * spread * true_labels
    result = px.cluster.discover(X)
    assert result.labels.tolist() == true_labels.tolist()
    np.testing.assert_allclose(px.cluster.discover(X[:, ::-1]).evidence, result.evidence, 1e-12)
    assert px.cluster.discover(csr_array(X)).labels.tolist() == true_labels.tolist()
    periodic = px.Euclidean(periods=[20 * spread, None])
    assert px.cluster.discover(X, periodic).labels.tolist() == true_labels.tolist()
