"""The estimators give the same statistics for any split of the rows into chunks."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import proxim as px
from proxim.measures._binding import read_rows
from proxim.measures._fitting import finish_fit, start_fit

CHUNK_BOUNDARIES = [[0, 60], [0, 1, 2, 60], [0, 17, 40, 59, 60]]


def fit_in_chunks(measure, data, boundaries):
    dataset = read_rows(measure, data, "X")
    chunks = [dataset.take(slice(*bounds)) for bounds in itertools.pairwise(boundaries)]
    estimator, state = start_fit(measure, dataset.take(slice(0)), len(dataset), is_chunked=True)
    for summarize, merge, finalize in estimator.passes:
        summary, *others = (summarize(estimator.read_chunk(c, state), state) for c in chunks)
        for other in others:
            summary = merge([summary, other], state)
        state = finalize(summary, state)
    return finish_fit(state)


def make_incomplete_rows():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 5, (60, 3)).astype(float)
    rows[[1, 20, 45], [0, 1, 2]] = np.nan
    return rows


@pytest.mark.parametrize("boundaries", CHUNK_BOUNDARIES)
def test_merged_moments_match_numpy(boundaries):
    rows = make_incomplete_rows() + 1e6
    fitted = fit_in_chunks(px.StandardizedEuclidean(missing="mean"), rows, boundaries)
    assert_allclose(fitted.mean, np.nanmean(rows, axis=0), rtol=1e-14)
    assert_allclose(fitted.deviations, np.nanstd(rows, axis=0, ddof=1), rtol=1e-12)


@pytest.mark.parametrize("boundaries", CHUNK_BOUNDARIES)
def test_merged_covariance_matches_numpy_on_complete_rows(boundaries):
    rows = make_incomplete_rows()
    complete_rows = rows[~np.isnan(rows).any(axis=1)]
    fitted = fit_in_chunks(px.Mahalanobis(missing="conditional"), rows, boundaries)
    assert_allclose(fitted.mean, complete_rows.mean(axis=0), rtol=1e-14)
    assert_allclose(fitted.covariance, np.cov(complete_rows.T), rtol=1e-12)


@pytest.mark.parametrize("boundaries", CHUNK_BOUNDARIES)
def test_merged_modes_break_ties_by_the_smallest_symbol(boundaries):
    data = {"tie": ["b"] * 30 + ["a"] * 30, "majority": ["x"] * 16 + [None] * 27 + ["y"] * 17}
    assert fit_in_chunks(px.Hamming(missing="mean"), data, boundaries).mean == ("a", "y")


@pytest.mark.parametrize("boundaries", CHUNK_BOUNDARIES)
def test_merged_gower_scales_match_a_single_chunk(boundaries):
    data = {
        "number": [None, *range(100, 159)],
        "grade": [1, 5, 9] * 20,
        "town": ["Ayr", None, "Ely"] * 20,
        "date": np.datetime64("2020-01-01") + np.arange(60),
    }
    measure = px.Gower(kinds={"grade": "ordinal"})
    fitted = fit_in_chunks(measure, data, boundaries)
    assert [scale.range for scale in fitted.scales] == [58, 2, 0, 59 * 86400]
    assert fitted == px.fit(measure, data)
