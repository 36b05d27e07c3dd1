"""Compares proxim.cluster with SciPy, scikit-learn and naive loops over the full matrix."""

import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_samples

import proxim as px
from cluster.cases import (
    CASES,
    get_sign,
    make_normal_rows,
    parametrize_case_name,
    renumber_labels,
)
from proxim import cluster

LINKAGES = ["single", "complete", "average", "centroid", "ward"]
ALL_LINKAGES = [*LINKAGES, "weighted", "median"]
SEQUENTIAL_RULES = ["leader", "min", "max", "average", "centroid", "medoid", "median_center"]
EXAMPLE_POINTS = [(0, 0), (3, 8), (2, 2), (1, 1), (5, 3), (4, 8), (6, 3), (5, 4), (6, 4), (7, 5)]
CALLS = {
    **{f"linkage {how}": ("linkage", {"how": how}) for how in ALL_LINKAGES},
    **{
        f"sequential {how}": ("sequential", {"how": how, "threshold": 0.5})
        for how in SEQUENTIAL_RULES
    },
    "agglomerate": ("agglomerate", {"how": "average", "n_clusters": 2}),
    "connected": ("connected", {"threshold": 0.5}),
    "butina": ("butina", {"threshold": 0.5}),
    "dbscan": ("dbscan", {"threshold": 0.5}),
    "hdbscan": ("hdbscan", {}),
    "silhouette": ("silhouette", {}),
    "score_labels": ("score_labels", {}),
    "discover": ("discover", {}),
    "sweep": ("sweep", {"n_orders": 2}),
}


def run_clustering(name, X, measure="euclidean", **options):
    function, default_options = CALLS[name]
    takes_labels = function in ("silhouette", "score_labels")
    labels = {"labels": np.arange(len(X)) % 3} if takes_labels else {}
    result = getattr(cluster, function)(X, measure=measure, **default_options, **labels, **options)
    if function == "score_labels":
        return np.array(result[:-1])
    return result.labels if function in ("discover", "sweep") else result


CENTROID_CASE_NAMES = [
    name for name, (X, measure) in CASES.items()
    if measure.domain in ("real", "non-negative", "fuzzy") and isinstance(X, np.ndarray)
]  # fmt: skip


def choose_threshold(D, fraction):
    """Return a threshold near the quantile `fraction` of `D` that no mean is likely to equal."""
    values = np.unique(D[np.triu_indices(len(D), 1)].round(6))
    index = int(fraction * (len(values) - 1))
    return float(values[index] + (values[index + 1] - values[index]) / np.pi)


def impute_missing_values(X, measure):
    if measure.missing == "mean":
        return np.where(np.isnan(X), measure.mean, X)
    if measure.missing == "conditional":
        X, mean, S = X.copy(), measure.mean, measure.covariance
        for row in X:
            is_missing = np.isnan(row)
            gain = S[is_missing][:, ~is_missing] @ np.linalg.inv(S[~is_missing][:, ~is_missing])
            row[is_missing] = mean[is_missing] + gain @ (row - mean)[~is_missing]
    return X.astype(float)


def compute_mean(rows):
    non_missing_counts = (~np.isnan(rows)).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(non_missing_counts, non_missing_counts, np.nan)


# Tests of cluster.sequential


def compute_naive_sequential_labels(X, measure, threshold, how, max_clusters=np.inf):
    sign, D = get_sign(measure), px.pairwise(X, measure=measure).astype(float)
    points = impute_missing_values(X, measure) if how == "centroid" else None
    missing_counts = np.zeros(len(D))
    if measure.missing == "skip" and not isinstance(X, px.Bits):
        missing_counts = np.asarray(pd.isna(X)).sum(axis=1)

    def compute_proximity(row, members):
        if how == "centroid":
            return measure(points[row], compute_mean(points[members]))
        if how in ("min", "max", "average"):
            return getattr(np, how)(D[row, members])
        if how == "leader":
            return D[row, members[0]]
        member_distances = sign * D[np.ix_(members, members)]
        if how == "medoid":
            scores = member_distances.sum(
                axis=1, where=~np.eye(len(member_distances), dtype=bool)
            ).round(10)
        else:
            scores = np.sort(member_distances, axis=1)[:, (len(members) - 1) // 2]
        return D[row, members[np.lexsort((scores, missing_counts[members]))[0]]]

    clusters, labels = [[0]], [0]
    for row in range(1, len(D)):
        values = [round(sign * compute_proximity(row, members), 12) for members in clusters]
        best = int(np.argmin(values))
        if values[best] > sign * threshold and len(clusters) < max_clusters:
            best = len(clusters)
            clusters.append([])
        clusters[best].append(row)
        labels.append(best)
    return labels


@pytest.mark.parametrize(
    ("threshold", "how", "expected"),
    [
        (4, "leader", [0, 1, 0, 0, 2, 1, 2, 2, 2, 2]),
        (4, "centroid", [0, 1, 0, 0, 2, 1, 2, 2, 2, 2]),
        (5, "leader", [0, 1, 0, 0, 2, 1, 2, 2, 2, 2]),
        (5, "centroid", [0, 1, 0, 0, 0, 1, 0, 0, 0, 0]),
    ],
)
def test_sequential_matches_hand_computed_labels(threshold, how, expected):
    assert cluster.sequential(EXAMPLE_POINTS, threshold=threshold, how=how).tolist() == expected


@parametrize_case_name
def test_sequential_matches_naive_implementation(case):
    X, measure = CASES[case]
    D = px.pairwise(X, measure=measure)
    threshold = choose_threshold(D, 0.35 if get_sign(measure) > 0 else 0.65)
    for how in SEQUENTIAL_RULES:
        if how == "centroid" and case not in CENTROID_CASE_NAMES:
            continue
        if how == "average" and len(np.unique(D)) < 500:
            continue  # Rounding breaks ties between means; integers are tested below.
        actual = cluster.sequential(X, measure, threshold=threshold, how=how)
        assert actual.tolist() == compute_naive_sequential_labels(X, measure, threshold, how), how


@pytest.mark.parametrize("max_clusters", [None, 1, 4])
@pytest.mark.parametrize("how", SEQUENTIAL_RULES)
def test_sequential_with_ties_across_chunks(how, max_clusters):
    X = np.random.default_rng(2).integers(0, 9, (420, 2)) + np.arange(420)[:, None] // 60
    X = X + make_normal_rows(420, 2) / 9 if how == "centroid" else X
    actual = cluster.sequential(X, "manhattan", threshold=5, how=how, max_clusters=max_clusters)
    assert actual.tolist() == compute_naive_sequential_labels(
        X, px.Manhattan(), 5, how, max_clusters or np.inf
    )


@pytest.mark.parametrize("how", SEQUENTIAL_RULES)
def test_duplicates_form_one_cluster_at_zero_threshold(how):
    X = np.tile([[0.1, 0.7], [0.3, 1.1]], (40, 1))
    assert cluster.sequential(X, threshold=0, how=how).tolist() == [0, 1] * 40


# Tests of cluster.connected


@parametrize_case_name
def test_connected_matches_radius_graph_components(case):
    X, measure = CASES[case]
    values = np.sort(get_sign(measure) * px.pairwise(X, measure=measure)[np.triu_indices(60, 1)])
    threshold = get_sign(measure) * values[40]
    graph = px.within(X, measure=measure, threshold=threshold).to_scipy()
    graph.data[:] = 1
    expected = renumber_labels(connected_components(graph)[1])
    assert cluster.connected(X, measure, threshold=threshold).tolist() == expected
    merged = cluster.agglomerate(X, measure, how="single", threshold=threshold)
    assert merged.tolist() == expected


@pytest.mark.parametrize(("feature_count", "threshold"), [(2, 0.05), (40, 5.8)])
def test_connected_with_pruning_threads_and_any_row_order(feature_count, threshold):
    X, order = make_normal_rows(5000, feature_count), np.random.default_rng(0).permutation(5000)
    expected = connected_components(px.within(X, threshold=threshold).to_scipy())[1]
    assert 10 < expected.max() < 4900
    actual = cluster.connected(X[order], threshold=threshold, workers=3)
    assert actual.tolist() == renumber_labels(expected[order])


@pytest.mark.parametrize(
    "call",
    [
        lambda X: cluster.connected(X, threshold=100),
        lambda X: cluster.dbscan(X, threshold=100),
        lambda X: cluster.hdbscan(X, "canberra"),
        lambda X: cluster.linkage(X, how="single"),
        lambda X: cluster.linkage(X, how="ward"),
        lambda X: cluster.silhouette(X, np.arange(len(X)) // 2),
        lambda X: cluster.butina(X, threshold=3),
        lambda X: cluster.score_labels(X, np.arange(len(X)) < 9),
    ],
)
def test_peak_memory_is_below_matrix_size(call):
    X = make_normal_rows(6000)
    tracemalloc.start()
    call(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 3


# Tests of cluster.linkage and cluster.agglomerate


@pytest.mark.parametrize("row_count", [2, 3, 49, 700])
@pytest.mark.parametrize("how", ALL_LINKAGES)
def test_linkage_equals_scipy(how, row_count):
    X = make_normal_rows(row_count, 4)
    np.testing.assert_allclose(cluster.linkage(X, how=how), hierarchy.linkage(X, how), rtol=1e-11)


def assert_merges_closest_pair(Z, compute_proximities):
    """Assert that each merge in `Z` joins a closest pair of clusters, under any tie-breaking."""
    members = {row: [row] for row in range(len(Z) + 1)}
    for step, (a, b, height, size) in enumerate(Z):
        values, names = compute_proximities(list(members.values())), list(members)
        np.fill_diagonal(values, np.inf)
        assert height == pytest.approx(values.min(), rel=1e-6, abs=1e-9)
        assert height == pytest.approx(values[names.index(a), names.index(b)], rel=1e-6, abs=1e-9)
        members[len(Z) + 1 + step] = merged = members.pop(a) + members.pop(b)
        assert len(merged) == size


def make_pairwise_oracle(D, how):
    def compute_proximities(groups):
        order, sizes = np.concatenate(groups), np.array([len(group) for group in groups])
        reduce_segments = {"single": np.minimum, "complete": np.maximum, "average": np.add}[
            how
        ].reduceat
        starts = np.cumsum(sizes) - sizes
        values = reduce_segments(
            reduce_segments(D[np.ix_(order, order)], starts, axis=0), starts, axis=1
        )
        return values / np.outer(sizes, sizes) if how == "average" else values

    return compute_proximities


def make_ward_oracle(D):
    """Return the closed form of Ward's Lance-Williams recurrence for the distance matrix `D`."""

    def compute_proximities(groups):
        squares = make_pairwise_oracle(D**2, "average")(groups)
        sizes, variances = np.array([len(group) for group in groups]), squares.diagonal() / 2
        factors = 2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
        return np.sqrt(factors * (squares - np.add.outer(variances, variances)))

    return compute_proximities


def make_centroid_oracle(X, measure, how):
    def compute_proximities(groups):
        values = px.pairwise(
            np.array([compute_mean(X[group]) for group in groups]), measure=measure
        )
        sizes = np.array([len(group) for group in groups])
        factors = np.sqrt(2 * np.outer(sizes, sizes) / np.add.outer(sizes, sizes))
        return values * factors if how == "ward" else values

    return compute_proximities


@pytest.mark.parametrize("case", [name for name in CASES if get_sign(CASES[name][1]) > 0])
def test_linkage_merges_closest_pair(case):
    X, measure = CASES[case]
    D = px.pairwise(X, measure=measure).astype(float)
    np.fill_diagonal(D, 0)
    for how in LINKAGES if case in CENTROID_CASE_NAMES else [*LINKAGES[:3], "ward"]:
        Z = cluster.linkage(X, measure, how=how)
        assert hierarchy.is_valid_linkage(Z)
        if how in LINKAGES[:3]:
            assert_merges_closest_pair(Z, make_pairwise_oracle(D, how))
        elif how == "ward":
            assert_merges_closest_pair(Z, make_ward_oracle(D))
        else:
            assert_merges_closest_pair(
                Z, make_centroid_oracle(impute_missing_values(X, measure), measure, how)
            )


def test_weighted_linkage_equals_scipy_on_a_mixed_table():
    X, measure = CASES["gower"]
    expected = hierarchy.linkage(px.pairwise(X, None, measure, condensed=True), "weighted")
    np.testing.assert_allclose(cluster.linkage(X, measure, how="weighted"), expected, rtol=1e-11)


@pytest.mark.parametrize("case", ["manhattan", "cosine", "skip"])
def test_median_linkage_merges_closest_midpoints(case):
    X, measure = CASES[case]
    points = dict(enumerate(X))
    for step, (a, b, height, _) in enumerate(cluster.linkage(X, measure, how="median")):
        values = px.pairwise(list(points.values()), None, measure, condensed=True)
        assert [height, measure(points[a], points[b])] == pytest.approx([values.min()] * 2)
        points[len(X) + step] = compute_mean(np.array([points.pop(a), points.pop(b)]))


@pytest.mark.parametrize("how", LINKAGES)
def test_linkage_with_ties_and_duplicates(how):
    for seed in range(5):
        X = np.random.default_rng(seed).integers(0, 5, (40, 2)).astype(float)
        is_pairwise = how in LINKAGES[:3]
        oracle = (
            make_pairwise_oracle(squareform(pdist(X)), how)
            if is_pairwise
            else make_centroid_oracle(X, "euclidean", how)
        )
        assert_merges_closest_pair(cluster.linkage(X, how=how), oracle)


@pytest.mark.parametrize("how", ALL_LINKAGES)
def test_linkage_is_accurate_at_extreme_offsets_and_scales(how):
    X = (make_normal_rows(50) * 2**20).round() / 2**20
    expected = hierarchy.linkage(X, how)
    np.testing.assert_allclose(cluster.linkage(X + 1.7e9, how=how), expected, rtol=1e-11)
    for scale in (1e-200, 1e200):
        actual = cluster.linkage(X * scale, how=how)
        np.testing.assert_allclose(actual, expected * [1, 1, scale, 1], rtol=1e-11)


@pytest.mark.parametrize("how", ALL_LINKAGES)
def test_infinite_values_merge_last(how):
    Z = cluster.linkage([[0], [1], [1], [0]], "log_range", how=how)
    assert Z[:, 2].tolist() == [0, 0, np.inf]


@pytest.mark.parametrize("how", ALL_LINKAGES)
def test_agglomerate_cuts_the_hierarchy(how):
    X = make_normal_rows(80)
    Z = hierarchy.linkage(X, how)
    members = {row: [row] for row in range(80)}
    for step, (a, b, height, _) in enumerate(Z):
        members[80 + step] = members.pop(a) + members.pop(b)
        expected = np.empty(80)
        for label, rows in members.items():
            expected[rows] = label
        actual = cluster.agglomerate(X, how=how, n_clusters=len(members))
        assert actual.tolist() == renumber_labels(expected)
        if step < 78 and Z[step + 1, 2] > height == Z[: step + 1, 2].max():
            actual = cluster.agglomerate(X, how=how, threshold=(height + Z[step + 1, 2]) / 2)
            assert actual.tolist() == renumber_labels(expected)
    assert cluster.agglomerate(X, how=how, n_clusters=80).tolist() == list(range(80))


@pytest.mark.parametrize("how", LINKAGES[:4])
def test_agglomerate_accepts_similarity(how):
    X = make_normal_rows(70, 4)
    actual = cluster.agglomerate(X, "cosine_similarity", how=how, threshold=0.85)
    assert 3 < actual.max() < 60
    assert actual.tolist() == cluster.agglomerate(X, "cosine", how=how, threshold=0.15).tolist()


def test_thresholds_are_inclusive_also_in_float32():
    X = np.float32([[0], [0.1]])
    for how in LINKAGES:
        assert cluster.agglomerate(X, how=how, threshold=0.1).tolist() == [0, 0]
    for how in SEQUENTIAL_RULES:
        assert cluster.sequential(X, how=how, threshold=0.1).tolist() == [0, 0]


# Tests of cluster.silhouette


@pytest.mark.parametrize("cluster_count", [2, 10, 48, 49, 900])
def test_silhouette_equals_scikit_learn(cluster_count):
    X, labels = make_normal_rows(1900), np.random.default_rng(0).integers(0, cluster_count, 1900)
    # With `cluster_count` 48, the cluster boundaries coincide with the chunk boundaries of X.
    labels = np.arange(1900) // 480 if cluster_count == 48 else labels
    expected = silhouette_samples(squareform(pdist(X)), labels, metric="precomputed")
    np.testing.assert_allclose(cluster.silhouette(X, labels), expected, atol=1e-12)


@parametrize_case_name
def test_silhouette_of_every_measure(case):
    X, measure = CASES[case]
    labels = ["alone", *np.random.default_rng(0).choice(["a", "b", "c"], 59)]
    if measure.kind == "similarity" and measure.bounds[1] == np.inf:
        with pytest.raises(ValueError, match="to_dissimilarity"):
            cluster.silhouette(X, labels, measure)
        return
    D = px.pairwise(X, measure=measure if get_sign(measure) > 0 else px.to_dissimilarity(measure))
    np.fill_diagonal(D, 0)
    expected = silhouette_samples(D, labels, metric="precomputed")
    tolerance = 1e-6 if case == "float32" else 1e-12
    np.testing.assert_allclose(cluster.silhouette(X, labels, measure), expected, atol=tolerance)


def test_silhouette_of_zeros_and_infinities():
    assert cluster.silhouette([[1]] * 4, [0, 0, 1, 1]).tolist() == [0] * 4
    assert cluster.silhouette([[0], [0], [1], [1]], [0, 0, 1, 1], "log_range").tolist() == [1] * 4


# Tests of cluster.refine


def make_elongated_clusters():
    true_labels = np.arange(200) % 2
    X = make_normal_rows(200, 2) * [6, 0.3] + np.outer(true_labels, [0, 4])
    return X, true_labels, np.where(np.arange(200) % 23 == 5, 1 - true_labels, true_labels)


def test_refine_corrects_elongated_clusters_and_is_idempotent():
    X, true_labels, noisy_labels = make_elongated_clusters()
    actual = cluster.refine(X, np.array(["b", "a"])[noisy_labels])
    assert actual.tolist() == true_labels.tolist()
    assert cluster.refine(X, actual).tolist() == true_labels.tolist()


def test_refine_ignores_units_offsets_and_redundant_columns():
    X, true_labels, noisy_labels = make_elongated_clusters()
    with_redundant_columns = np.column_stack([X, np.full(200, 0.1), X.sum(axis=1)])
    for transformed in (X * [1e-200, 1e200], X + 1.7e9, with_redundant_columns):
        assert cluster.refine(transformed, noisy_labels).tolist() == true_labels.tolist()


def test_refine_uses_per_cluster_or_pooled_covariance():
    X, labels = make_normal_rows(63), np.repeat([0, 1, 2, 3], [30, 20, 3, 10])
    X[labels == 3, 2] = 0.5  # Cluster 3 has a constant feature, and cluster 2 has too few rows.
    groups = [X[labels == label] for label in range(4)]
    pooled = sum(np.cov(group.T) * (len(group) - 1) for group in groups) / (63 - 4)
    covariances = [np.cov(groups[0].T), np.cov(groups[1].T), pooled, pooled]
    squares = [
        np.einsum("ij,jk,ik->i", X - group.mean(axis=0), np.linalg.inv(S), X - group.mean(axis=0))
        for group, S in zip(groups, covariances, strict=True)
    ]
    with pytest.warns(UserWarning, match="not stable"):
        actual = cluster.refine(X, labels, max_rounds=1)
    assert actual.tolist() == renumber_labels(np.argmin(squares, axis=0))


def test_refine_preserves_clusters_separated_by_zero_variance_feature():
    labels = np.arange(40) % 2
    assert (
        cluster.refine(np.column_stack([make_normal_rows(40), labels]), labels).tolist()
        == labels.tolist()
    )
    assert cluster.refine(make_normal_rows(4), range(4)).tolist() == [0, 1, 2, 3]
    assert cluster.refine(np.ones((4, 2)), [5, 5, 2, 2]).tolist() == [0, 0, 1, 1]


# Behavior common to all functions


@pytest.mark.parametrize("name", CALLS)
def test_error_names_undefined_pair(name):
    X = make_normal_rows(6, 2) * 100
    X[2, 0] = X[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"undefined for .*rows 2 and 4 of X"):
        run_clustering(name, X, px.Euclidean(missing="skip"))
    partial_measure = px.Custom(
        lambda x, y: np.nan if x[0] + y[0] == 9 else 1 + x[0] * y[0],
        kind="dissimilarity",
        symmetric=True,
    )
    with pytest.raises(ValueError, match=r"undefined for .*rows 4 and 5 of X"):
        run_clustering(name, np.arange(6)[:, None], partial_measure)
    X = make_normal_rows(700)
    X[601] = 0
    with pytest.raises(ValueError, match=r"undefined for .*rows 0 and 601 of X"):
        run_clustering(name, X, "cosine")


def test_error_names_clusters_with_undefined_centroid():
    with pytest.raises(ValueError, match="means of the clusters that hold rows 0 and 2"):
        cluster.sequential([[1, 0], [-1, 0], [0, 1]], "cosine", threshold=2, how="centroid")


@pytest.mark.parametrize("name", CALLS)
def test_invalid_measures_and_values_raise(name):
    X = make_normal_rows(9)
    with pytest.raises(ValueError, match="symmetric"):
        run_clustering(name, X, lambda x, y: 1.0)
    with pytest.raises(ZeroDivisionError):
        run_clustering(name, X, px.Custom(lambda x, y: 1 / 0, symmetric=True))
    X[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        run_clustering(name, X)


@pytest.mark.parametrize("name", CALLS)
def test_result_is_independent_of_workers_and_progress(name):
    X, reports = make_normal_rows(100 if name == "sweep" else 1700, 24) / 14, []
    X.flags.writeable = False
    actual = run_clustering(
        name, X, "canberra", workers=3, progress=lambda *report: reports.append(report)
    )
    np.testing.assert_array_equal(actual, run_clustering(name, X, "canberra", workers=1))
    assert reports[-1][0] == reports[-1][1] > 0
    assert all(a[0] <= b[0] for a, b in itertools.pairwise(reports))


def test_empty_and_single_row_input():
    for row_count in (0, 1):
        X = np.ones((row_count, 2))
        for how in SEQUENTIAL_RULES:
            assert cluster.sequential(X, threshold=1, how=how).tolist() == [0] * row_count
        for how in LINKAGES:
            assert cluster.agglomerate(X, threshold=1, how=how).tolist() == [0] * row_count
    assert cluster.linkage([[1, 2]], how="ward").shape == (0, 4)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("connected", {"threshold": np.nan}, "threshold.*NaN"),
        ("sequential", {"threshold": np.nan}, "threshold.*NaN"),
        ("agglomerate", {"how": "ward", "threshold": np.nan}, "threshold.*NaN"),
        ("agglomerate", {"how": "ward"}, "exactly one"),
        ("agglomerate", {"how": "ward", "n_clusters": 2, "threshold": 1}, "exactly one"),
        ("agglomerate", {"how": "ward", "n_clusters": 0}, "n_clusters"),
        ("agglomerate", {"how": "ward", "n_clusters": 2.5}, "n_clusters"),
        ("agglomerate", {"how": "ward", "n_clusters": 11}, "only 10 rows"),
        ("agglomerate", {"how": "ward", "n_clusters": 2, "measure": "inner_product"}, "to_dissim"),
        ("linkage", {"how": "single", "measure": "inner_product"}, "to_dissimilarity"),
        ("linkage", {"how": "mean"}, "how must be"),
        ("linkage", {"how": "median", "measure": "gower"}, "mean vectors.*use 'weighted'"),
        ("linkage", {"how": "centroid", "measure": "hamming"}, "mean vectors"),
        ("linkage", {"how": "centroid", "measure": "gower"}, "mean vectors"),
        ("sequential", {"threshold": 1, "how": "centroid", "measure": "gower"}, "mean vectors"),
        ("sequential", {"threshold": 1, "how": "hyperplane"}, "one row"),
        ("sequential", {"threshold": 1, "max_clusters": 0}, "max_clusters"),
        ("silhouette", {"labels": [0] * 10}, "at least 2"),
        ("silhouette", {"labels": [0, 1]}, "length 2"),
        ("refine", {"labels": [0, 1]}, "length 2"),
        ("refine", {"labels": None}, "labels"),
        ("sweep", {"seed": None}, "seed"),
    ],
)
def test_invalid_arguments_raise(function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(cluster, function)(EXAMPLE_POINTS, **options)


def test_oversized_matrix_raises_memory_error():
    with pytest.raises(MemoryError, match="how='single'"):
        cluster.linkage(np.zeros((3_000_000, 1)), how="average")


def test_submodules_load_on_first_use():
    code = (
        "import sys, proxim as px; assert 'proxim.cluster' not in sys.modules;"
        "px.cluster.sweep, px.plot.sweep; assert not {'matplotlib', 'scipy'} & set(sys.modules);"
        "assert not hasattr(px, 'clusters')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("measure", ["euclidean", "manhattan", "cosine", "hamming"])
@pytest.mark.parametrize("how", LINKAGES[:3])
def test_linkage_fast_path_matches_general_path(how, measure, dtype):
    for row_count in (1, 2, 3, 40):
        X = (make_normal_rows(row_count).round(1) * 10 + 50).astype(dtype)
        general = cluster.linkage(X, measure, how=how, progress=lambda done, total: None)
        assert np.array_equal(cluster.linkage(X, measure, how=how), general)


def test_error_names_row_undefined_with_itself():
    X = [[1, 0], [1, 1], [0, 0], [0, 1]]
    with pytest.raises(ValueError, match="Row 2 is undefined even with itself"):
        px.cluster.connected(X, "cosine", threshold=0.1)
