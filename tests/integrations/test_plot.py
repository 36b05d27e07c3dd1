"""Tests proxim.plot by inspecting the artists on the axes."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist, pdist

import proxim as px

LABELS = np.arange(40) % 2
X = np.random.default_rng(0).normal(size=(40, 2)) + 20 * np.eye(2)[LABELS]


@pytest.fixture
def ax():
    figure = Figure(figsize=(3, 3), dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="raw")


def test_evidence_draws_one_bar_per_split(ax):
    result = px.cluster.discover(X)
    bars = px.plot.evidence(result, ax=ax).patches
    assert len(bars) == len(result.evidence) > 1
    np.testing.assert_allclose([bar.get_center()[0] for bar in bars], np.arange(len(bars)) + 2)
    np.testing.assert_allclose([bar.get_y() + bar.get_height() for bar in bars], result.evidence)
    assert bars[0].get_facecolor() != bars[1].get_facecolor() == bars[-1].get_facecolor()
    assert ax.get_title().startswith("2 clusters")


def test_evidence_of_one_row(ax):
    assert px.plot.evidence(px.cluster.discover([[1]]), ax=ax).get_title() == "1 cluster"


@pytest.mark.parametrize(("measure", "origin"), [("euclidean", 0), ("cosine_similarity", 1)])
def test_sweep_draws_curve_and_selected_threshold(ax, measure, origin):
    result = px.cluster.sweep(X, measure)
    curve, threshold_line = px.plot.sweep(result, ax=ax).lines
    np.testing.assert_allclose(curve.get_xdata(), abs(result.thresholds - origin))
    assert curve.get_ydata().tolist() == result.counts.tolist()
    assert threshold_line.get_label() == "closest to the 2 clusters found"
    assert ax.get_xlabel() == ("1 - threshold" if origin else "threshold")


@pytest.mark.parametrize(
    ("rows", "measure"), [([[1]], "euclidean"), ([[0], [0.1], [1]], "log_range")]
)
def test_sweep_of_degenerate_data(ax, rows, measure):
    result = px.cluster.sweep(rows, measure)
    assert px.plot.sweep(result, ax=ax).lines[0].get_ydata()[-1] == 1


def test_matrix_is_ordered_by_label(ax):
    px.plot.matrix(X, np.array(["b", "a"])[LABELS], "manhattan", ax=ax)
    ordered = np.vstack([X[1::2], X[::2]])
    np.testing.assert_allclose(ax.images[0].get_array(), cdist(ordered, ordered, "cityblock"))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b"]


def test_matrix_subsamples_rows_and_masks_undefined_pairs(ax):
    rows = np.vstack([[0, 0], X])
    image = px.plot.matrix(rows, measure="cosine", max_rows=5, ax=ax).images[0].get_array()
    assert image.mask[0].all()
    np.testing.assert_allclose(image[1:, 1:], cdist(X[9::10], X[9::10], "cosine"), atol=1e-12)


@pytest.mark.parametrize("max_rows", [5, 40])
@pytest.mark.parametrize("is_precomputed", [False, True])
def test_embedding_preserves_planar_distances(ax, max_rows, is_precomputed):
    data, measure = (pdist(X), "precomputed") if is_precomputed else (X, None)
    labels = np.arange(40) % 3 - 1
    px.plot.embedding(data, labels, measure, max_rows=max_rows, ax=ax)
    points = np.vstack([artist.get_offsets() for artist in ax.collections])
    np.testing.assert_allclose(pdist(points), pdist(X[labels.argsort(kind="stable")]), atol=1e-9)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["noise", "0", "1"]
    assert len({tuple(artist.get_facecolor()[0]) for artist in ax.collections}) == 3


def test_embedding_of_a_table_with_many_labels(ax):
    table = {"x": X[:, 0], "kind": np.array(["a", "b"])[LABELS]}
    px.plot.embedding(table, np.arange(40), "gower_similarity", ax=ax)
    assert sum(len(artist.get_offsets()) for artist in ax.collections) == 40
    assert ax.get_legend() is None
    assert (
        ax.get_xlabel() == f"axis 1 ({px.stats.pcoa(table, 'gower').proportion_explained[0]:.0%})"
    )


def test_dendrogram_draws_each_merge_and_colors_clusters(ax):
    linkage = px.cluster.linkage(X, how="average")
    px.plot.dendrogram(linkage, LABELS, threshold=linkage[-2, 2], ax=ax)
    heights = [[link[1, 1] for link in artist.get_segments()] for artist in ax.collections]
    assert sorted(map(len, heights)) == [1, 19, 19]
    np.testing.assert_array_equal(np.sort(np.concatenate(heights)), linkage[:, 2])
    assert len({text.get_text() for text in ax.get_xticklabels()[:20]}) == 1


def test_dendrogram_truncates_a_deep_hierarchy(ax):
    linkage = px.cluster.linkage(np.arange(5000.0)[:, None] ** 2, how="single")
    names = [text.get_text() for text in px.plot.dendrogram(linkage, ax=ax).get_xticklabels()]
    assert len(names) == 50 and "(4951)" in names


@pytest.mark.parametrize(("measure", "order"), [("euclidean", 2), ("manhattan", 1)])
def test_contour_vertices_match_level(ax, measure, order):
    px.plot.contours({"a": 3, "b": -1}, measure, radius=2, levels=[1.5], ax=ax)
    points = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.linalg.norm(points - [3, -1], order, axis=1), 1.5, atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_contours_are_clipped_at_poles(ax):
    assert px.plot.contours([-1, 0], "haversine", ax=ax).get_xlim() == (-np.pi / 2, 0)
    ax.clear()
    px.plot.contours({"lon": 90, "lat": 89.5}, "great_circle", ax=ax)
    assert (ax.get_xlim(), ax.get_ylim()) == ((89, 91), (88.5, 90))


def test_contours_are_clipped_to_domain(ax):
    assert px.plot.contours([0.5, 2], "jensen_shannon", ax=ax).get_xlim() == (0, 1.5)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: px.plot.contours([0, 0, 0]), "2 features"),
        (lambda: px.plot.contours([0, 1], "jaccard"), "discrete"),
        (lambda: px.plot.contours([0, 1], "mahalanobis"), "fit"),
        (lambda: px.plot.contours([0, 1], radius=0), "radius"),
        (lambda: px.plot.contours([0, 2], "fuzzy_similarity"), "point at row 0"),
        (lambda: px.plot.matrix(X, [0, 1]), "length 2"),
        (lambda: px.plot.embedding([[1]]), "at least 2 rows"),
        (lambda: px.plot.embedding(np.insert(X, 1, 0, 0), None, "cosine", max_rows=3), "undefined"),
        (lambda: px.plot.dendrogram(X), "cluster.linkage"),
        (lambda: px.plot.dendrogram([[0, 1, np.inf, 2]]), "not finite"),
        (lambda: px.plot.dendrogram([[0, 1, 1, 2]], ["a"]), "length 1"),
        (lambda: px.plot.sweep(X), "cluster.sweep"),
        (lambda: px.plot.evidence(X), "cluster.discover"),
    ],
)
def test_invalid_arguments_raise(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()
