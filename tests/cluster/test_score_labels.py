"""`score_labels` equals scikit-learn, and plain implementations on the full matrix."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics
from workloads import make_sources

import proxim as px
from cluster.cases import CASES, make_normal_rows, parametrize_case_name
from proxim.cluster import score_labels


def make_blobs(row_count=300, feature_count=3, cluster_count=4):
    labels = np.random.default_rng(1).integers(0, cluster_count, row_count)
    return make_normal_rows(row_count, feature_count) + 3 * labels[:, None], labels


def compute_plain_dunn(D, labels):
    is_same = labels[:, None] == labels
    return D[~is_same].min() / D[is_same & ~np.eye(len(D), dtype=bool)].max()


def compute_plain_dbcv(D, labels, dimension):
    core_distances, internal_rows, sparseness = np.zeros(len(D)), {}, {}
    for label in set(labels.tolist()):
        rows = np.flatnonzero(labels == label)
        inner = D[np.ix_(rows, rows)] * (1 - np.eye(len(rows)))
        sums = (np.where(inner > 0, inner, np.inf) ** -dimension).sum(axis=1)
        core_distances[rows] = cores = (sums / (len(rows) - 1)) ** (-1 / dimension)
        reachability, tree, edges = np.maximum(inner, np.maximum.outer(cores, cores)), [0], []
        while outside := sorted(set(range(len(rows))) - set(tree)):
            length, j, i = min((reachability[i, j], j, i) for j in outside for i in tree)
            tree.append(j)
            edges.append((i, j, length))
        is_internal = np.bincount([row for edge in edges for row in edge[:2]]) > 1
        internal_edges = [edge for edge in edges if is_internal[list(edge[:2])].all()]
        sparseness[label] = max(edge[2] for edge in internal_edges or edges)
        internal_rows[label] = rows[is_internal]
    reachability, total = np.maximum(D, np.maximum.outer(core_distances, core_distances)), 0
    for label, rows in internal_rows.items():
        others = np.concatenate([internal_rows[key] for key in internal_rows if key != label])
        separation = reachability[np.ix_(rows, others)].min()
        validity = (separation - sparseness[label]) / max(separation, sparseness[label])
        total += validity * np.mean(labels == label)
    return total


def compute_plain_center_scores(to_centers, between_centers, to_overall, labels):
    distances, sizes = to_centers[np.arange(len(labels)), labels], np.bincount(labels)
    scatters, clusters = np.bincount(labels, distances) / sizes, range(len(sizes))
    worst_ratios = [
        max((scatters[i] + scatters[j]) / between_centers[i, j] for j in clusters if j != i)
        for i in clusters
    ]
    between_mean_square = sizes @ to_overall.ravel() ** 2 / (len(sizes) - 1)
    return np.mean(worst_ratios), between_mean_square / (
        distances @ distances / (len(labels) - len(sizes))
    )


@pytest.mark.parametrize("cluster_count", [2, 5, 500])
def test_scores_equal_scikit_learn(cluster_count):
    X, labels = make_blobs(900, cluster_count=cluster_count)
    scores = score_labels(X, labels)
    assert scores.center == "centroid"
    assert scores.silhouette == pytest.approx(metrics.silhouette_score(X, labels))
    assert scores.davies_bouldin == pytest.approx(metrics.davies_bouldin_score(X, labels))
    assert scores.calinski_harabasz == pytest.approx(metrics.calinski_harabasz_score(X, labels))
    assert scores.dunn == pytest.approx(compute_plain_dunn(px.pairwise(X), labels))


@parametrize_case_name
def test_every_measure_equals_plain_implementation(case):
    X, measure = CASES[case]
    labels, is_similarity = np.arange(60) % 3, measure.kind == "similarity"
    if is_similarity and np.isinf(measure.bounds[1]):
        with pytest.raises(ValueError, match="score_labels needs a dissimilarity"):
            score_labels(X, labels, measure)
        return

    def compute_distances(A, B=None):
        values = px.pairwise(A, B, measure).astype(float)
        return measure.bounds[1] - values if is_similarity else values

    D, scores = compute_distances(X), score_labels(X, labels, measure, n_features=3)
    if scores.center == "centroid":
        centers = px.center(X, measure, how="centroid", labels=labels).point
        overall = px.center(X, measure, how="centroid").point[None]
        values = [compute_distances(rows, centers) for rows in (X, centers, overall)]
    else:
        medoids = px.center(X, measure, how="medoid", labels=labels).index
        overall = px.center(X, measure, how="medoid").index
        values = D[:, medoids], D[np.ix_(medoids, medoids)], D[overall, medoids]
    expected = (
        px.cluster.silhouette(X, labels, measure).mean(),
        compute_plain_dunn(D, labels),
        *compute_plain_center_scores(*values, labels),
        compute_plain_dbcv(D, labels, 3),
    )
    assert scores[:5] == pytest.approx(expected, rel=1e-4 if case == "float32" else 1e-9)


@pytest.mark.parametrize("name", make_sources(2))
def test_every_source_equals_its_matrix_for_any_workers(name, both_plans):
    X, measure, _ = make_sources(110)[name]
    labels = np.arange(110) // 50
    scores = score_labels(X, labels, measure, n_features=3, workers=1)
    assert score_labels(X, labels, measure, n_features=3, workers=3) == scores
    expected = score_labels(px.pairwise(X, None, measure), labels, "precomputed", n_features=3)
    assert expected.center == "medoid"
    fields = [0, 1, 4] if scores.center == "centroid" else range(5)
    assert [scores[i] for i in fields] == pytest.approx([expected[i] for i in fields], abs=1e-6)


def test_dbcv_prefers_rings_that_the_silhouette_rejects(rng):
    angles, rings = rng.uniform(0, 2 * np.pi, 400), np.arange(400) % 2
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 2 * rings[:, None])
    by_ring, by_half = score_labels(X, rings), score_labels(X, X[:, 0] > 0)
    assert by_ring.dbcv > 0.5 > 0 > by_half.dbcv
    assert by_ring.silhouette < by_half.silhouette


def test_default_dimension_is_feature_count_or_infinite():
    X, labels = make_blobs(80, 4)
    D = px.pairwise(X[:, :3])
    weighted_dbcv = score_labels(X, labels, px.Euclidean(weights=[1, 1, 1, 0])).dbcv
    assert weighted_dbcv == pytest.approx(compute_plain_dbcv(D, labels, 3))
    assert score_labels(D, labels, "precomputed", n_features=10**9).dbcv == pytest.approx(
        score_labels(D, labels, "precomputed").dbcv, abs=1e-6
    )


@pytest.mark.parametrize("measure", ["euclidean", "precomputed"])
def test_noise_lowers_only_dbcv(measure):
    X, labels = make_blobs(100)
    X_kept = X[20:]
    if measure == "precomputed":
        X, X_kept = px.pairwise(X), px.pairwise(X_kept)
    expected = score_labels(X_kept, labels[20:], measure)
    expected = expected._replace(dbcv=0.8 * expected.dbcv)
    labels[:20] = -1
    assert score_labels(X, labels, measure) == pytest.approx(expected)
    assert score_labels(X, labels + 1, measure, noise=0) == pytest.approx(expected)


def test_singletons_are_noise_for_dbcv():
    X, labels = make_blobs(100)
    as_noise = score_labels(X, np.append([-1, -1], labels[2:]))
    assert score_labels(X, np.append([8, 9], labels[2:])).dbcv == as_noise.dbcv
    assert score_labels([[0], [1], [2], [50]], [0, 0, 0, 1]).dbcv == 0


def test_duplicates_give_limits_instead_of_nan():
    assert score_labels([[0], [0], [5], [5]], [0, 0, 1, 1])[:5] == (1, np.inf, 0, np.inf, 1)
    assert score_labels([[3]] * 4, [0, 0, 1, 1])[:5] == (0, 0, np.inf, 0, 0)
    X, labels = make_blobs(40)
    X, labels = np.repeat(X, 2, axis=0), np.repeat(labels, 2)
    expected = compute_plain_dbcv(px.pairwise(X), labels, 3)
    assert score_labels(X, labels).dbcv == pytest.approx(expected)


def test_scores_do_not_depend_on_scale_or_offset():
    X, labels = make_blobs(90, 400)
    X = (X * 2**20).round() / 2**20
    expected = score_labels(X, labels)
    for transformed in (X * 2.0**-700, X * 2.0**700, X + 1.7e9):
        assert score_labels(transformed, labels)[:5] == pytest.approx(expected[:5], rel=1e-10)


def test_unused_sparse_columns_change_nothing():
    X, labels = make_blobs(200, cluster_count=40)
    rows = csr_array(X)
    wide = csr_array((rows.data, rows.indices * 2**22, rows.indptr), shape=(200, 2**24))
    assert score_labels(wide, labels, n_features=3) == pytest.approx(score_labels(X, labels))


def test_undefined_mean_selects_medoids():
    X = [[1, 0.125], [1, -0.125], [-1, 0.125], [-1, -0.125]]
    scores = score_labels(X, [0, 0, 1, 1], "cosine")
    assert scores.center == "medoid"
    assert np.isfinite(scores[:5]).all()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0, 0, 0], {}, "at least 2 clusters"),
        ([0, 0, -1, -1], {}, "at least 2 clusters, but mark 1 besides noise"),
        ([0, 1, 2, -1], {}, "every row in a cluster of its own"),
        ([0, 0, 1], {}, "labels"),
        ([0, 0, 1, 1], {"n_features": 0}, "n_features must be at least 1"),
        (
            [0, 0, 1, 1],
            {"measure": px.Custom(lambda x, y: abs(x - y).sum() - 2, symmetric=True)},
            "never negative",
        ),
    ],
)
def test_invalid_arguments_raise(labels, options, message):
    with pytest.raises(ValueError, match=message):
        score_labels([[0], [1], [5], [7]], labels, **options)
