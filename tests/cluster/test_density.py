"""Compares DBSCAN, HDBSCAN and the searches used by linkage with scikit-learn and SciPy."""

import numpy as np
import pytest
from plans import Algorithm
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score

import proxim as px
from cluster.cases import CASES, get_sign, make_normal_rows, parametrize_case_name
from proxim import cluster
from proxim._engine.cpu import HAS_INT8_KERNELS
from proxim._utils.scheduler import Scheduler
from proxim.cluster._hierarchical.minimum_spanning_tree import compute_single_linkage
from proxim.cluster._validation import make_self_problem

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")

NEGATIVE_MEASURE = px.Custom(lambda x, y: -1.0, symmetric=True)
PARALLEL_KD_TREE = Algorithm.KD_TREE | Algorithm.SORTED_QUERIES | Algorithm.PARALLEL_ON_X
FORCED_PLANS = [
    Algorithm(0),
    Algorithm.PARALLEL_ON_X,
    Algorithm.KD_TREE,
    PARALLEL_KD_TREE,
    PARALLEL_KD_TREE | Algorithm.PACKET_QUERY,
    Algorithm.SCALAR_QUANTIZER,
]


def renumber_non_noise_labels(labels):
    label_map = {}
    return [
        -1 if label < 0 else label_map.setdefault(label, len(label_map))
        for label in labels.tolist()
    ]


def make_noisy_blobs(row_count, feature_count, seed=0):
    """Return 7 Gaussian clusters of unequal variance, with 5% uniform noise."""
    rng = np.random.default_rng(seed)
    centers, members = rng.uniform(-12, 12, (7, feature_count)), rng.integers(0, 7, row_count)
    X = centers[members] + rng.normal(size=(row_count, feature_count)) * (
        0.3 + members[:, None] / 6
    )
    X[::20] = rng.uniform(-15, 15, X[::20].shape)
    return X


DATASETS = {
    "groups": make_noisy_blobs(1100, 3),
    "float32": make_noisy_blobs(500, 20).astype(np.float32),
    "grid": np.random.default_rng(0).integers(1, 30, (900, 2)),
    "duplicates": make_noisy_blobs(12, 2)[np.random.default_rng(0).integers(0, 12, 600)],
    "overflowing": np.sign(make_normal_rows(150, 2)) * 1.5e308
    + make_normal_rows(150, 2, 1) * 1e306,
}


def compute_signed_matrix(X, measure):
    return get_sign(measure) * px.pairwise(X, measure=measure).astype(float)


def compute_mutual_reachability(D, min_samples):
    neighbor_distances = np.sort(D[~np.eye(len(D), dtype=bool)].reshape(len(D), -1))
    core_distances = (
        neighbor_distances[:, min_samples - 2] if min_samples > 1 else np.full(len(D), -np.inf)
    )
    return np.maximum(D, np.maximum.outer(core_distances, core_distances))


def compute_kruskal_linkage(D):
    """Return the single linkage of `D`, with ties ordered by larger, then smaller row index."""
    row_indices, column_indices = np.tril_indices(len(D), -1)
    order = np.argsort(D[row_indices, column_indices], kind="stable")
    ranks = np.zeros(D.shape)
    ranks[row_indices[order], column_indices[order]] = np.arange(len(order))
    Z = hierarchy.linkage(squareform(ranks + ranks.T), "single")
    Z[:, 2] = D[row_indices, column_indices][order][Z[:, 2].astype(int)]
    return Z


def compute_spanning_tree(X, measure, min_samples, workers=None):
    scheduler = Scheduler(workers)
    return compute_single_linkage(
        make_self_problem(X, measure, scheduler, "test"), scheduler, min_samples
    )


def extract_hdbscan_labels(Z, min_size):
    """Return the labels of `Z` by Campello's definition: tied edges are removed together."""
    n = len(Z) + 1
    members = [[row] for row in range(n)]
    for a, b in Z[:, :2].astype(int):
        members.append(members[a] + members[b])

    def split_node(node, height):
        if node < n or Z[node - n, 2] != height:
            return [node]
        return [part for child in Z[node - n, :2] for part in split_node(int(child), height)]

    def select_clusters(root, birth):
        """Return the maximum total stability under `root`, and the clusters that attain it."""
        stability, large_nodes = 0, [root]
        while len(large_nodes) == 1:
            node, height = large_nodes[0], float(Z[large_nodes[0] - n, 2])
            density = 1 / height if height > 0 else np.inf
            large_nodes = [
                part for part in split_node(node, height) if len(members[part]) >= min_size
            ]
            removed_count = len(members[node]) - (
                len(members[large_nodes[0]]) if len(large_nodes) == 1 else 0
            )
            stability += removed_count * (density - birth)
        child_results = [select_clusters(part, density) for part in large_nodes]
        total = sum(value for value, _ in child_results)
        if root != 2 * n - 2 and stability >= total:
            return stability, [root]
        return total, [node for _, nodes in child_results for node in nodes]

    labels = np.full(n, -1)
    for node in select_clusters(2 * n - 2, 0)[1]:
        labels[members[node]] = node
    return renumber_non_noise_labels(labels)


def compute_dbscan_labels(D, radius, min_samples):
    is_far = ((radius < D) & ~np.eye(len(D), dtype=bool)).astype(float)
    return renumber_non_noise_labels(
        DBSCAN(0.5, min_samples=min_samples, metric="precomputed").fit(is_far).labels_
    )


# Tests of cluster.dbscan


@pytest.mark.parametrize("min_samples", [1, 2, 5, 60])
@pytest.mark.parametrize(("feature_count", "threshold"), [(2, 0.25), (2, 1.0), (3, 0.9), (24, 5.0)])
def test_dbscan_equals_scikit_learn(feature_count, threshold, min_samples):
    X = make_noisy_blobs(4500, feature_count)
    expected = DBSCAN(threshold, min_samples=min_samples).fit(X).labels_
    actual = cluster.dbscan(X, threshold=threshold, min_samples=min_samples, workers=3)
    assert actual.dtype == np.int64
    assert actual.tolist() == renumber_non_noise_labels(expected)


@parametrize_case_name
def test_dbscan_of_every_measure(case):
    X, measure = CASES[case]
    D = compute_signed_matrix(X, measure)
    radius = np.sort(D[np.triu_indices(len(D), 1)])[70]
    actual = cluster.dbscan(X, measure, threshold=get_sign(measure) * radius, min_samples=4)
    assert actual.tolist() == compute_dbscan_labels(D, radius, 4)


@pytest.mark.parametrize("fraction", [0.004, 0.1])
@pytest.mark.parametrize("dataset_name", DATASETS)
def test_dbscan_under_every_plan(dataset_name, fraction, plans):
    X = DATASETS[dataset_name]
    D = compute_signed_matrix(X, px.Euclidean())
    radius = np.sort(D, axis=None)[int(fraction * D.size)]
    for min_samples in (1, 4, 55):
        expected = compute_dbscan_labels(D, radius, min_samples)
        for algorithms in FORCED_PLANS:
            plans.force_algorithms(algorithms)
            actual = cluster.dbscan(X, threshold=radius, min_samples=min_samples, workers=3)
            assert actual.tolist() == expected, algorithms


def test_dbscan_avoids_packet_query_on_high_density_data(plans):
    assert not cluster.dbscan(make_normal_rows(5000, 4) / 19, threshold=0.3).any()
    assert (
        plans.pop_used_algorithms() & (Algorithm.KD_TREE | Algorithm.PACKET_QUERY)
        == Algorithm.KD_TREE
    )


# Tests of the minimum spanning tree


@pytest.mark.parametrize("min_samples", [1, 5, 60])
@pytest.mark.parametrize("dataset_name", DATASETS)
def test_spanning_tree_is_identical_under_every_plan(dataset_name, min_samples, plans):
    X = DATASETS[dataset_name]
    expected = compute_kruskal_linkage(
        compute_mutual_reachability(compute_signed_matrix(X, px.Euclidean()), min_samples)
    )
    for algorithms in FORCED_PLANS:
        for workers in (1, 3):
            plans.force_algorithms(algorithms)
            np.testing.assert_array_equal(
                compute_spanning_tree(X, "euclidean", min_samples, workers), expected
            )
            assert plans.pop_used_algorithms() & Algorithm.KD_TREE == algorithms & Algorithm.KD_TREE


@parametrize_case_name
def test_spanning_tree_of_every_measure(case, plans):
    X, measure = CASES[case]
    D = compute_signed_matrix(X, measure)
    for min_samples in (1, 4):
        expected = compute_kruskal_linkage(compute_mutual_reachability(D, min_samples))
        for algorithms in FORCED_PLANS:
            plans.force_algorithms(algorithms)
            np.testing.assert_array_equal(compute_spanning_tree(X, measure, min_samples), expected)


def test_single_linkage_uses_kd_tree_and_matches_scipy(plans):
    X = make_noisy_blobs(4000, 2)
    actual = cluster.linkage(X, how="single")
    assert Algorithm.KD_TREE in plans.pop_used_algorithms()
    np.testing.assert_allclose(actual, hierarchy.linkage(X, "single"), rtol=1e-12)


@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
def test_single_linkage_uses_scalar_quantizer_in_high_dimensions(plans):
    X = make_normal_rows(4000, 16)
    actual = cluster.linkage(X, how="single")
    assert Algorithm.SCALAR_QUANTIZER in plans.pop_used_algorithms()
    np.testing.assert_allclose(actual, hierarchy.linkage(X, "single"), rtol=1e-12)


def test_single_linkage_by_brute_force_matches_default_plan(plans):
    X = make_noisy_blobs(8000, 2)
    expected = cluster.linkage(X, "manhattan", how="single")
    plans.force_algorithms(Algorithm.PARALLEL_ON_X)
    np.testing.assert_array_equal(cluster.linkage(X, "manhattan", how="single"), expected)


@pytest.mark.parametrize("how", ["ward", "centroid"])
def test_centroid_search_with_scalar_quantizer_matches_scipy(how, plans):
    X = make_normal_rows(1700, 200)
    plans.force_algorithms(Algorithm.SCALAR_QUANTIZER)
    np.testing.assert_allclose(cluster.linkage(X, how=how), hierarchy.linkage(X, how), rtol=1e-11)


def test_core_distances_across_several_batches():
    X = make_noisy_blobs(1600, 2)
    expected = compute_kruskal_linkage(
        compute_mutual_reachability(compute_signed_matrix(X, px.Euclidean()), 1500)
    )
    np.testing.assert_array_equal(compute_spanning_tree(X, "euclidean", 1500), expected)


# Tests of cluster.hdbscan


@pytest.mark.parametrize("min_cluster_size", [2, 5, 40])
@pytest.mark.parametrize("feature_count", [2, 6])
def test_hdbscan_equals_scikit_learn(feature_count, min_cluster_size):
    """For min_samples > 2 many edges tie, and scikit-learn breaks those ties differently."""
    X = make_noisy_blobs(2500, feature_count)
    for min_samples in (1, 2):
        sizes = {"min_cluster_size": min_cluster_size, "min_samples": min_samples}
        assert cluster.hdbscan(X, **sizes).tolist() == renumber_non_noise_labels(
            HDBSCAN(**sizes).fit(X).labels_
        )
    sklearn_model = HDBSCAN(min_cluster_size).fit(X)
    Z = compute_spanning_tree(X, "euclidean", min_cluster_size)
    np.testing.assert_allclose(Z[:, 2], sklearn_model._single_linkage_tree_["value"], rtol=1e-12)
    actual = cluster.hdbscan(X, min_cluster_size=min_cluster_size)
    assert actual.tolist() == extract_hdbscan_labels(Z, min_cluster_size)
    assert adjusted_rand_score(actual, sklearn_model.labels_) > 0.98


@parametrize_case_name
def test_hdbscan_of_every_measure(case):
    X, measure = CASES[case]
    offset = 0 if get_sign(measure) > 0 else measure.bounds[1]
    if offset == np.inf:
        with pytest.raises(ValueError, match="to_dissimilarity"):
            cluster.hdbscan(X, measure)
        return
    Z = compute_kruskal_linkage(compute_mutual_reachability(compute_signed_matrix(X, measure), 2))
    Z[:, 2] += offset
    actual = cluster.hdbscan(X, measure, min_cluster_size=3, min_samples=2)
    assert actual.tolist() == extract_hdbscan_labels(Z, 3)


def test_hdbscan_labels_equidistant_rows_as_noise_in_any_order(rng):
    topics = np.repeat([0, -1, 1], [10, 30, 10])
    words = np.c_[topics[:, None] == [0, 0, 1, 1], np.eye(50)]
    for order in (np.arange(50), topics.argsort(), rng.permutation(50)):
        assert cluster.hdbscan(words[order], "cosine").tolist() == renumber_non_noise_labels(
            topics[order]
        )


def test_hdbscan_clusters_duplicates_at_any_scale():
    labels = np.arange(60) % 3
    for scale in (1e-200, 1, 1e200):
        assert cluster.hdbscan(np.eye(3)[labels] * scale).tolist() == labels.tolist()
    assert cluster.hdbscan(labels[:, None] % 2, "log_range").tolist() == (labels % 2).tolist()


def test_too_few_rows_are_noise():
    for row_count in (0, 1, 3):
        X = make_normal_rows(row_count)
        assert cluster.dbscan(X, threshold=9, min_samples=10**30).tolist() == [-1] * row_count
        assert cluster.dbscan(X, threshold=9, min_samples=1).tolist() == [0] * row_count
        assert (
            cluster.hdbscan(X, min_cluster_size=10**30, min_samples=1).tolist() == [-1] * row_count
        )


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("dbscan", {"threshold": np.nan}, "threshold.*NaN"),
        ("dbscan", {"threshold": 1, "min_samples": 0}, "min_samples"),
        ("dbscan", {"threshold": 1, "min_samples": 2.5}, "min_samples"),
        ("dbscan", {"eps": 1}, "threshold"),
        ("hdbscan", {"min_cluster_size": 1}, "min_cluster_size"),
        ("hdbscan", {"min_samples": 0}, "min_samples"),
        ("hdbscan", {"min_samples": 11}, "min_samples is 11, but X has only 10 rows"),
        ("hdbscan", {"min_cluster_size": 11}, "min_cluster_size is 11"),
        ("hdbscan", {"measure": NEGATIVE_MEASURE}, "never negative"),
        ("linkage", {"measure": NEGATIVE_MEASURE, "how": "ward"}, "never negative"),
    ],
)
def test_invalid_arguments_raise(function, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(cluster, function)(make_normal_rows(10), **options)


@pytest.mark.parametrize("source", ["square", "condensed", "objects"])
def test_precomputed_and_object_inputs_match_dense_input(source):
    X = make_noisy_blobs(150, 2)
    D = px.pairwise(X)
    data, measure = {
        "square": (D, "precomputed"),
        "condensed": (squareform(D), "precomputed"),
        "objects": (
            list(range(150)),
            px.Custom(lambda i, j: D[i, j], objects=True, symmetric=True),
        ),
    }[source]
    actual = cluster.dbscan(data, measure, threshold=0.8)
    assert actual.tolist() == cluster.dbscan(X, threshold=0.8).tolist()
    assert cluster.hdbscan(data, measure).tolist() == cluster.hdbscan(X).tolist()
    for how in ("single", "ward"):
        actual = cluster.linkage(data, measure, how=how)
        np.testing.assert_allclose(actual, hierarchy.linkage(X, how), rtol=1e-11)


@pytest.mark.parametrize(
    "algorithms",
    [Algorithm(0), Algorithm.INVERTED_INDEX | Algorithm.BIT_SLICED_INDEX | Algorithm.PARALLEL_ON_X],
)
@pytest.mark.parametrize("name", ["cosine", "euclidean", "jaccard", "tanimoto_similarity"])
def test_sparse_rows_and_fingerprints(name, algorithms, plans):
    rng = np.random.default_rng(0)
    bits = (rng.random((9, 600)) < 0.04)[rng.integers(0, 9, 700)]
    bits = bits & (rng.random(bits.shape) < 0.8) | (rng.random(bits.shape) < 0.004)
    is_real = name in ("cosine", "euclidean")
    X = sparse.csr_array(bits * rng.uniform(1, 2, bits.shape)) if is_real else px.Bits.pack(bits)
    measure = px.fit(name, X)
    D = compute_signed_matrix(X, measure)
    radius = np.sort(D, axis=None)[5000]
    plans.force_algorithms(algorithms)
    for min_samples in (1, 6):
        expected = compute_kruskal_linkage(compute_mutual_reachability(D, min_samples))
        np.testing.assert_array_equal(compute_spanning_tree(X, measure, min_samples, 3), expected)
        threshold = get_sign(measure) * radius
        actual = cluster.dbscan(X, measure, threshold=threshold, min_samples=min_samples, workers=3)
        assert actual.tolist() == compute_dbscan_labels(D, radius, min_samples)
    assert bool(
        plans.pop_used_algorithms() & (Algorithm.INVERTED_INDEX | Algorithm.BIT_SLICED_INDEX)
    ) == bool(algorithms)


@pytest.mark.parametrize("feature_count", [20, 300])
def test_ward_of_sparse_rows(feature_count):
    X = np.maximum(make_normal_rows(200, feature_count), 0)
    actual = cluster.linkage(sparse.csr_array(X), how="ward")
    np.testing.assert_allclose(actual, hierarchy.linkage(X, "ward"), rtol=1e-11)


def test_distance_matrix_as_features_raises():
    D = px.pairwise(make_normal_rows(20))
    with pytest.raises(ValueError, match="looks like a distance matrix"):
        cluster.dbscan(D, threshold=1)
    with pytest.raises(ValueError, match="looks like a distance matrix"):
        cluster.hdbscan(D)


# Tests of Ward linkage


@pytest.mark.parametrize("dataset_name", ["groups", "float32", "grid", "duplicates"])
def test_ward_is_identical_under_every_plan(dataset_name, plans):
    X = DATASETS[dataset_name]
    expected = cluster.linkage(X, how="ward", workers=1)
    if dataset_name in ("groups", "float32"):
        np.testing.assert_allclose(expected, hierarchy.linkage(X.astype(float), "ward"), rtol=1e-11)
    for algorithms in FORCED_PLANS:
        plans.force_algorithms(algorithms)
        np.testing.assert_array_equal(cluster.linkage(X, how="ward", workers=3), expected)


@pytest.mark.parametrize("measure", ["euclidean", "standardized_euclidean", "mahalanobis"])
def test_ward_is_accurate_for_distant_clusters(measure):
    X = make_normal_rows(90) + make_normal_rows(5, seed=1)[np.arange(90) % 5] * [1.7e9, -3e8, 0]
    expected = hierarchy.linkage(px.pairwise(X, measure=measure, condensed=True), "ward")
    np.testing.assert_allclose(cluster.linkage(X, measure, how="ward"), expected, rtol=1e-11)


def test_ward_has_no_inversions_where_all_heights_are_equal():
    Z = cluster.linkage(np.repeat(np.eye(30) / 9, 9, axis=0), how="ward")
    assert hierarchy.is_valid_linkage(Z)
    assert hierarchy.is_monotonic(Z)
    np.testing.assert_allclose(Z[240:, 2], 2**0.5 / 3, rtol=1e-12)


def test_ward_under_gower_equals_scipy_on_the_same_distances():
    X, measure = CASES["gower"]
    expected = hierarchy.linkage(px.pairwise(X, measure=measure, condensed=True), "ward")
    np.testing.assert_allclose(cluster.linkage(X, measure, how="ward"), expected, rtol=1e-11)
