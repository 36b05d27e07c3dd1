"""Tests `permanova` against scikit-bio and the analysis of variance."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from samples import REGISTRY, parametrize_cases
from scipy.stats import f_oneway
from workloads import make_sources

import proxim as px
from proxim.stats import _permanova, permanova
from stats.test_pcoa import UNBOUNDED_SIMILARITIES, compute_distances


def assert_matches_scikit_bio(result, D, labels, permutation_count):
    from skbio.stats import distance

    expected = distance.permanova(
        distance.DistanceMatrix(D), labels, permutations=permutation_count, seed=0
    )
    assert result.statistic == pytest.approx(expected["test statistic"], 1e-9)
    assert result.pvalue == expected["p-value"]


@parametrize_cases(REGISTRY)
def test_matches_scikit_bio(case, rng):
    X, labels = case.make_rows(rng, 30, 20), rng.integers(0, 3, 30)
    measure = case.fit(X)
    if "symmetry" not in measure.axioms or case.info.name in UNBOUNDED_SIMILARITIES:
        with pytest.raises(ValueError, match="permanova needs a"):
            permanova(X, labels, measure)
        return
    result = permanova(X, labels, case.info.measure(), n_permutations=49)
    assert_matches_scikit_bio(result, compute_distances(X, measure), labels, 49)


@pytest.mark.parametrize("group_count", [2, 7, 400])
def test_many_blocks_and_passes(group_count, monkeypatch, rng):
    monkeypatch.setattr(_permanova, "_BLOCK_COLUMN_COUNT", 301)
    monkeypatch.setattr(_permanova, "_MAX_BATCH_SIZE", 150)
    monkeypatch.setattr(_permanova, "_MAX_STORED_LABELS", 523 * 200)
    X, labels = rng.random((523, 3)) * np.arange(1, 524)[:, None], rng.integers(0, group_count, 523)
    result = permanova(X, labels, n_permutations=250, workers=3)
    assert_matches_scikit_bio(result, px.pairwise(X), labels, 250)
    assert permanova(X, labels, n_permutations=250, workers=1) == result


@pytest.mark.parametrize("name", ["sparse", "bits", "matrix", "condensed", "objects"])
def test_other_sources(name):
    (X, measure, _), labels = make_sources(250)[name], np.arange(250) % 3
    result = permanova(X, labels, measure, n_permutations=19)
    assert_matches_scikit_bio(result, px.pairwise(X, None, measure), labels, 19)


@pytest.mark.parametrize("scale", [1, 1e-250, 1e250])
def test_one_feature_gives_the_analysis_of_variance(scale, rng):
    x, labels = rng.normal(size=40), np.arange(40) % 4
    result = permanova(scale * x[:, None], labels, n_permutations=0)
    assert result.statistic == pytest.approx(f_oneway(*x.reshape(10, 4).T).statistic, 1e-11)
    assert result.r_squared == pytest.approx(x.reshape(10, 4).mean(axis=0).var() / x.var(), 1e-11)
    assert np.isnan(result.pvalue)


def test_ties_count_despite_rounding():
    x, labels, rng = np.array([0, 1, 2, 3, 1, 2, 3, 4]), np.arange(8) // 4, np.random.default_rng(5)
    sums = np.array([x @ rng.permutation(labels) for _ in range(999)])
    expected = Fraction(1 + int((abs(2 * sums - x.sum()) >= 2 * x @ labels - x.sum()).sum()), 1000)
    assert permanova(x[:, None] / 7, labels, seed=5).pvalue == float(expected)


def test_degenerate_distances():
    assert permanova([[0], [0], [1], [1]], list("aabb")).statistic == np.inf
    result = permanova([[1]] * 4, list("aabb"))
    assert np.isnan(result.statistic) and result.pvalue == 1


def test_noise_rows_are_left_out(rng):
    X, labels = rng.random((30, 2)), np.arange(30) % 3 - 1
    assert permanova(X, labels) == permanova(X[labels >= 0], labels[labels >= 0])
    assert permanova(X, labels, noise=None) == permanova(X, labels + 1)


def test_progress_can_cancel(rng):
    def cancel(done_count, total):
        if 0 < done_count < total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        permanova(rng.random((500, 2)), np.arange(500) % 2, n_permutations=10**9, progress=cancel)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("aaaa", {}, "at least 2 groups"),
        ("abcd", {}, "at least 2 rows"),
        ("aab", {}, "length 3"),
        ("aabb", {"n_permutations": -1}, "at least 0"),
        ("aabb", {"measure": "cosine"}, "undefined for rows 0 and 1"),
    ],
)
def test_invalid_arguments_raise(labels, options, message):
    with pytest.raises(ValueError, match=message):
        permanova(pd.DataFrame({"a": [0, 1, 2, 3]}), list(labels), **options)


def test_errors_describe_misplaced_arguments():
    X, labels = [[0], [1], [7], [8]], pd.Series(list("aabb"))
    with pytest.raises(TypeError, match="not of type Series; check the order of the arguments"):
        permanova(X, "manhattan", labels)
    with pytest.raises(ValueError, match=r"labels must be .*, not the string 'manhattan'"):
        permanova(X, "manhattan")
    with pytest.raises(ValueError, match=r"labels must be .*, but has the shape \(4, 1\)"):
        permanova(X, labels.to_frame())
