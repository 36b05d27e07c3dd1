"""Tests `pcoa` against scikit-bio and a full eigendecomposition."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import REGISTRY, parametrize_cases
from workloads import make_sources

import proxim as px
from proxim.stats import _pcoa, pcoa

UNBOUNDED_SIMILARITIES = ("inner_product", "fuzzy_similarity")


@pytest.fixture(params=["stored", "matrix-free"])
def both_solvers(request, monkeypatch):
    if request.param == "matrix-free":
        monkeypatch.setattr(_pcoa, "_MAX_MATRIX_BYTES", 0)


def compute_distances(X, measure):
    D = px.pairwise(X, None, measure).astype(float)
    D = D if measure.kind == "dissimilarity" else measure.bounds[1] - D
    np.fill_diagonal(D, 0)
    return D


def assert_eigenpairs(result, D, tolerance=1e-8):
    centering = np.eye(len(D)) - 1 / len(D)
    B = centering @ D**2 @ centering / -2
    expected = np.linalg.eigvalsh(B)[::-1][: len(result.eigenvalues)]
    coordinates, limit = result.coordinates, tolerance * expected[0]
    assert_allclose(result.eigenvalues, expected, 0, limit)
    assert_allclose(result.proportion_explained, expected / B.trace(), 0, tolerance)
    assert_allclose(coordinates.T @ coordinates, np.diag(expected.clip(0)), 0, limit)
    assert_allclose(B @ coordinates, coordinates * expected, 0, limit * abs(coordinates).max())


@pytest.mark.filterwarnings("ignore")
@parametrize_cases(REGISTRY)
def test_matches_scikit_bio(case, rng):
    from skbio import DistanceMatrix
    from skbio.stats.ordination import pcoa as skbio_pcoa

    X = case.make_rows(rng, 30, 20)
    measure = case.fit(X)
    if "symmetry" not in measure.axioms or case.info.name in UNBOUNDED_SIMILARITIES:
        with pytest.raises(ValueError, match="pcoa needs a"):
            pcoa(X, measure)
        return
    expected = skbio_pcoa(DistanceMatrix(compute_distances(X, measure)))
    result = pcoa(X, case.info.measure(), n_components=3)
    assert_allclose(result.eigenvalues, expected.eigvals[:3], 1e-10)
    if case.info.name != "mahalanobis":  # Its eigenvalues are equal, so any rotation is valid.
        assert_allclose(abs(result.coordinates), abs(expected.samples.iloc[:, :3]), 0, 1e-8)


@pytest.mark.parametrize("measure", [px.BrayCurtis(), px.Euclidean(), px.RussellRao()], ids=str)
def test_iteration_matches_full_decomposition(measure, both_solvers, rng):
    X = rng.integers(0, 2 if measure == px.RussellRao() else 9, (300, 40))
    result = pcoa(X, measure, n_components=4, workers=1)
    assert_eigenpairs(result, compute_distances(X, measure))
    assert_array_equal(pcoa(X, measure, n_components=4, workers=3).coordinates, result.coordinates)


def test_repeated_eigenvalues_keep_their_multiplicity():
    X = np.array(list(itertools.product(range(7), repeat=3)))
    assert_eigenpairs(pcoa(X, "manhattan", n_components=7), px.pairwise(X, None, "manhattan"))


@pytest.mark.parametrize("row_count", [20, 400])
def test_negative_eigenvalues_never_displace_positive_ones(row_count, rng):
    X = rng.normal(size=(row_count, 2)) * [1, 0.2]
    D = px.pairwise(X, None, "sqeuclidean")
    result = pcoa(X, "sqeuclidean", n_components=3)
    assert_eigenpairs(result, D)
    full = pcoa(X, "sqeuclidean", n_components=row_count)
    assert_eigenpairs(full, D)
    assert -full.eigenvalues[-1] > result.eigenvalues[1] > 0
    assert not full.coordinates[:, -1].any() and not full.transform(X)[:, -1].any()


def test_eigenvalues_that_accumulate_below_zero_converge(rng):
    D = px.pairwise(rng.random((400, 1))) ** 1.5
    assert_eigenpairs(pcoa(D, "precomputed", n_components=5), D, 1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("row_count", [5, 400])
def test_axes_beyond_the_rank_are_zero(row_count, dtype, rng):
    X = rng.normal(size=(row_count, 1)).astype(dtype)
    result = pcoa(X, n_components=3)
    assert_allclose(abs(result.coordinates[:, :1]), abs(X - X.mean()), 0, 1e-5)
    assert not result.eigenvalues[1:].any() and not result.coordinates[:, 1:].any()
    assert not pcoa(0 * X).coordinates.any()


def test_small_axis_beside_a_dominant_one(rng):
    X = rng.normal(size=(400, 3)) * [1e4, 1, 0.1]
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    assert_allclose(pcoa(X, n_components=3).eigenvalues, expected, 1e-5)


def test_transform_equals_principal_components(rng):
    from sklearn.decomposition import PCA

    X, Y = (pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")) for n in (300, 5))
    model, result = PCA(2).fit(X), pcoa(X)
    signs = np.sign((model.transform(X) * result.coordinates).sum(axis=0))
    X.iloc[:] = 0
    assert_allclose(result.transform(Y[list("dcba")]), signs * model.transform(Y), 0, 1e-9)
    with pytest.raises(ValueError, match="the data of pcoa has"):
        result.transform(Y[list("ab")])


@pytest.mark.parametrize("name", ["sparse", "bits", "matrix", "condensed", "objects"])
def test_other_sources(name, both_solvers):
    X, measure, _ = make_sources(290)[name]
    D = px.pairwise(X, None, measure)
    result = pcoa(X, measure)
    assert_eigenpairs(result, D)
    new_rows = D if name == "condensed" else X
    assert_allclose(result.transform(new_rows), result.coordinates, 0, 1e-8 * D.max())


def test_converted_matrix_is_not_stored(rng):
    S = px.pairwise(rng.random((100, 3)), None, "cosine_similarity")
    result = pcoa(S, px.to_dissimilarity(px.Precomputed(kind="similarity"), bound=1))
    data = pickle.dumps(result)
    assert len(data) < S.nbytes / 4
    assert_allclose(pickle.loads(data).transform(S), result.coordinates, 0, 1e-10)


def test_large_input_needs_no_matrix_and_reports_progress(rng):
    X, reports = rng.random((6000, 2)), []
    tracemalloc.start()
    result = pcoa(X, progress=lambda *report: reports.append(report))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 30e6
    assert_allclose(px.pairwise(result.coordinates[:50]), px.pairwise(X[:50]), 0, 1e-9)
    assert reports == sorted(reports) and reports[0][0] < reports[-1][0] == reports[-1][1]


@pytest.mark.parametrize(
    ("first_row", "measure", "message"),
    [
        ([0, 0], "cosine", "undefined for rows 0 and 1"),
        ([1.7e308, 1.7e308], "euclidean", "infinite for rows 0 and 1"),
        ([1e200, 0], "euclidean", "rescale X"),
        ([np.nan, 0], "euclidean", "row 0"),
        ([9, 9], px.to_dissimilarity("inner_product", bound=3), "never negative"),
    ],
)
def test_invalid_distances_raise(first_row, measure, message, both_solvers, rng):
    with pytest.raises(ValueError, match=message):
        pcoa(np.vstack([first_row, rng.random((300, 2))]), measure)


@pytest.mark.parametrize(("count", "message"), [(0, "at least 1"), (3, "only 2 rows")])
def test_invalid_component_count_raises(count, message):
    with pytest.raises(ValueError, match=message):
        pcoa([[0], [1]], n_components=count)
