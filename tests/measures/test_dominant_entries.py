"""Tests Euclidean distances between sparse rows with columns far larger than their spread."""

import numpy as np
import pytest
import scipy.sparse as sp
from oracles import assert_same, select_nearest
from scipy.spatial.distance import cdist
from sparse_samples import BRUTE_FORCE, INVERTED_INDEX_PLAN

import proxim as px

pytestmark = pytest.mark.kernels

ROW_COUNT, FEATURE_COUNT = 1500, 80


def make_offset_rows(rng, offsets, has_integer_remainder):
    """Return one-hot rows, with one column around each of `offsets` between their columns."""
    rows = np.zeros((ROW_COUNT, FEATURE_COUNT))
    for start, category_count in ((0, 2), (20, 3), (40, 15), (60, 2)):
        rows[np.arange(ROW_COUNT), start + rng.integers(category_count, size=ROW_COUNT)] = 1
    if not has_integer_remainder:
        rows *= rng.uniform(0.5, 2, FEATURE_COUNT)
    for column, offset in zip((10, 30, 58, 70), offsets, strict=False):
        rows[:, column] = offset + rng.normal(size=ROW_COUNT) * 10.0 ** rng.integers(-9, 0)
    rows[100:110] = rows[:10]
    rows[::37, 10] = 0
    rows[::41, 75] = 300.5
    rows[::43, :10] = rows[::43, 11:] = 0
    return rows


@pytest.mark.parametrize("offsets", [(40.7,), (40.7, -74), (1.7e9, 40.7, -74), (50, 60, 70, 80)])
@pytest.mark.parametrize("has_integer_remainder", [True, False])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_offset_columns_are_accurate_in_every_plan(
    offsets, has_integer_remainder, is_weighted, rng, plans
):
    rows = make_offset_rows(rng, offsets, has_integer_remainder)
    weights = rng.uniform(0.5, 2, FEATURE_COUNT) if is_weighted else None
    measure, X, Y = px.Euclidean(weights=weights), sp.csr_array(rows[:60]), sp.csr_array(rows)
    plans.force_algorithms(BRUTE_FORCE)
    matrix = px.pairwise(X, Y, measure)
    np.testing.assert_allclose(matrix, cdist(rows[:60], rows, w=weights), rtol=1e-12, atol=0)
    assert_same(px.paired(X, Y[100:160], measure), matrix[:, 100:].diagonal())
    plans.force_algorithms(INVERTED_INDEX_PLAN)
    assert_same(px.pairwise(X, Y, measure), matrix)
    assert_same(px.pairwise(Y, X, measure).T, matrix)
    assert_same(px.nearest(X, Y, measure, k=5), select_nearest(matrix, measure, 5))
